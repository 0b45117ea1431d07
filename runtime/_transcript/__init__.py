"""A run's events, as they are collected, stored and compared."""

from ._events import Event, EventReader, changes, difference, identity_of, printable, read_header, show, with_cursor
from ._stops import STOPS, stop_of
from ._transcript import Keep, Recorder, Transcript, TranscriptFile, as_bytes, check_header, lines_of

__all__ = [
    "Event", "EventReader", "Keep", "Recorder", "STOPS", "Transcript", "TranscriptFile", "as_bytes", "changes",
    "check_header", "difference", "identity_of", "lines_of", "printable", "read_header", "show", "stop_of",
    "with_cursor",
]  # fmt: skip
