"""Opens the recording that a command is given."""

import os

from ..runtime import Transcript


def open_recording(path: str | os.PathLike[str]) -> Transcript:
    """Raises `RecordingError` if the file cannot be used."""
    return Transcript.read(path)
