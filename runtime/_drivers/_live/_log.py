"""Takes a live run's events to the journal, and from there to a file and to whoever follows them."""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from ..._effects._boundary import Input
from ..._effects._question import Question
from ..._errors import RecordingError
from ..._journal import FINAL, Claim, History
from ..._transcript._events import Event, EventReader
from ..._transcript._recorder import Recorder


class Keeper:
    """Nothing is shown or started before it is durable, so a crash never makes anyone see an event twice."""

    def __init__(
        self,
        recorder: Recorder,
        claim: Claim | None,
        record: str | os.PathLike[str] | None,
        followers: list[Callable[[Event], object]],
        on_error: Callable[[BaseException], object],
    ) -> None:
        self._recorder, self._claim, self._record = recorder, claim, record
        self._followers, self._on_error = followers, on_error
        self._reader, self._file = EventReader(), list[BinaryIO]()
        self._known: list[str] = []  # lines that the journal has already
        self._unwritten: list[str] = []
        self._walls: list[float] = []
        self._had: Counter[tuple[str, ...]] = Counter()
        self._finished = False

    def rejoin(self, history: History, lines: list[str]) -> bool:
        """Takes the lines with which the run caught up. False if they are not the journal's."""
        assert self._claim is not None
        before = history.revisions[-1]
        if lines[: len(before)] == before._lines[1:]:
            self._known, self._unwritten = lines[: len(before)], lines[len(before) :]
            return True
        self._claim.revise()
        times, read = [event.time_ns for event in before], EventReader().read
        places = (bisect_left(times, read(line).time_ns) for line in lines)
        self._walls = [history.walls[place] for place in places if place < len(times)]
        self._unwritten = lines
        self._had = Counter(_identity(event) for event in before if event.kind != "end")
        return False

    def start(self) -> None:
        if self._record is not None:
            self._to_file([self._recorder.header, *self._known])
        for line in self._known if self._followers else ():
            self._reader.read(line)  # later lines refer to texts in these
        self._known = []

    def keep(self, status: str, questions: tuple[Question, ...], error: str | None, then: Callable[[], object]) -> None:
        """Writes the events since the last call, and then calls `then`."""
        if self._claim is None and self._record is None and not self._followers:
            then()
            return
        lines, walls = self._unwritten + self._recorder.drain(), self._walls
        self._unwritten, self._walls, self._finished = [], [], status in FINAL

        def durable() -> None:
            try:
                self._show(lines)
            except BaseException as error:
                self._followers, self._record = [], None
                self._on_error(error)
            then()

        if self._claim is None:
            durable()
        else:
            self._claim.write(lambda: self._recorder.header, lines, walls, (status, questions, error), durable)

    def keep_result(self, step: Input, then: Callable[[], object]) -> None:
        if self._claim is None or self._finished:
            then()
        else:
            self._claim.write_result(step.request.key, step.data, then)

    def _show(self, lines: list[str]) -> None:
        if self._record is not None and lines:
            self._to_file(lines)
        for line in lines if self._followers else ():
            event = self._reader.read(line)
            if self._had and self._had[identity := _identity(event)] > 0:
                self._had[identity] -= 1
                continue
            for follower in self._followers:
                follower(event)

    def _to_file(self, lines: Sequence[str]) -> None:
        assert self._record is not None
        try:
            self._file = self._file or [open(self._record, "wb")]  # noqa: SIM115
            self._file[0].write("\n".join([*lines, ""]).encode())
            self._file[0].flush()
        except OSError as error:
            raise RecordingError(f"Cannot write the transcript to {self._record}: {error.strerror}.") from error

    def close(self) -> None:
        while self._file:
            with suppress(OSError):  # the write that failed has been reported
                self._file.pop().close()


def _identity(event: Event) -> tuple[Any, ...]:
    """What makes an event the same one after the code has changed."""
    return event.kind, event.actor, repr(event.encoded.get("id")), repr(event.encoded.get("attempt"))
