"""Takes a live run's events to the journal, and from there to a file and to whoever follows them."""

import asyncio
import json
import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from ..._effects import Input, Key, Question
from ..._journal import FINAL, Claim, Ending, EventBatch, History, RunState, Waits
from ..._stored import NOTE, time_in
from ..._transcript import Event, EventReader, Recorder, TranscriptFile, as_bytes, identity_of, lines_of, stop_of
from ..._values import encode, result_if_altered

_PATIENCE = 5.0  # seconds for which a run that has stopped waits to hear what became of its last commit


class Standing(NamedTuple):
    """How a run stands after its latest events."""

    status: str
    questions: tuple[Question, ...] = ()
    error: str | None = None
    result: Any = None
    waits: Waits = ()
    wake_at: float | None = None
    mail_seen: int = 0
    mail_taken: Sequence[int] = ()


class EventLog:
    """No event is shown before it is durable, so a crash never makes anyone see one twice."""

    def __init__(
        self,
        recorder: Recorder,
        claim: Claim | None,
        record: str | os.PathLike[str] | None,
        followers: list[Callable[[Event], object]],
    ) -> None:
        self._recorder, self._claim, self._followers = recorder, claim, followers
        self._file = None if record is None else TranscriptFile(record)
        self._state: RunState | None = None  # as the journal has it
        self._revision, self._seq = 1, 0
        self.is_journaled = claim is not None
        self._known: list[str] = []  # the lines that the journal had already
        self._unwritten: list[str] = []
        self._chunks: dict[Key, list[dict[str, Any]]] = {}
        self._earlier_walls: list[float] = []
        self._shown_before: Counter[tuple[str, ...]] = Counter()  # under an earlier revision
        self._unshown: list[str] = []
        self._in_flight: EventBatch | None = None
        self._is_scheduled = False  # if so, the journal must hear how the run stands, though that has not changed
        self._earliest_wall = 0.0

    @cached_property
    def _reader(self) -> EventReader:
        return EventReader(self._recorder.header)

    def gather(self) -> None:
        self._unwritten += self._recorder.drain()

    def events(self) -> Sequence[Event]:
        """All so far, durable or not."""
        self.gather()
        return self._recorder.finish().events

    def rejoin(self, history: History, rewound: bool) -> bool:
        """After the run has caught up. False if its lines are not the journal's, and start a revision."""
        self.gather()
        lines = self._unwritten
        before, run, self._revision = history.revisions[-1], history.run, len(history.revisions)
        self._state = RunState(
            self._recorder.header, self._revision, run.status, run.questions, run.error, history.waits
        )
        self._is_scheduled = history.is_scheduled
        self._earliest_wall = max(history.walls, default=0) + 1e-5  # so followers know the rewritten events
        if lines[: len(before)] == lines_of(before)[1:]:
            self._seq, self._known, self._unwritten = len(before), lines[: len(before)], lines[len(before) :]
            return True
        self._revision += 1
        times = [event.time_ns for event in before]
        places = (bisect_left(times, time_in(line)) for line in lines)
        self._earlier_walls = [history.walls[place] for place in places if place < len(times)]
        if self._followers:
            self._shown_before = Counter(identity_of(event) for event in before if event.kind != "end")
            if rewound:  # the turn that ends now is not the one that failed
                self._shown_before &= Counter(map(identity_of, map(EventReader(self._state.header).read, lines)))
        return False

    def start(self) -> None:
        known, self._known = self._known, []
        if self._file is not None:
            self._file.write(as_bytes([self._recorder.header, *known]))
        for line in known if self._followers else ():
            self._reader.read(line)  # later lines refer to texts in these

    async def commit(self, standing: Standing) -> None:
        """Makes the events since the last call durable, with the run's state after them."""
        if self._claim is None and self._file is None and not self._followers:
            return
        lines, self._unwritten = self._unwritten + self._recorder.drain(), []
        if self._claim is not None:
            header = self._state.header if self._state else self._recorder.header
            status, questions, error, result, waits, wake_at, seen, taken = standing
            ending = self._ending(header, result) if status == "done" else Ending()
            state = RunState(header, self._revision, status, questions, error, waits, wake_at, ending)
            changed = self._is_scheduled or state != self._state or _tools(state) != _tools(self._state)
            if lines or changed:
                wall, self._is_scheduled = max(self._claim.now(), self._earliest_wall), False
                batch = EventBatch(state, changed, self._seq + 1, lines, wall, self._earlier_walls, seen, taken)
                self._state, self._seq, self._earlier_walls = state, self._seq + len(lines), []
                self._in_flight = batch
                await self._claim.append(batch)
                self._in_flight = None
        self._unshown = lines

    def _ending(self, header: str, result: Any) -> Ending:
        whole = "".join(json.dumps(encode(it)) for it in result_if_altered(result))
        return Ending(*stop_of(header, lines_of(self._recorder.finish())[1:]), whole or None)

    def store_input(self, step: Input) -> asyncio.Future[None] | None:
        """None if there is nothing to wait for. Chunks go with their result, since they may not be events yet."""
        if self._claim is None or (self._state and self._state.status in FINAL):
            return None
        key = step.request.key
        if step.kind == "chunk":
            self._chunks.setdefault(key, []).append(step.data)
            return None
        chunks = self._chunks.pop(key, None)
        return self._claim.store_result(key, step.data | {"chunks": chunks} if chunks else step.data)

    def note(self, note: dict[str, Any]) -> None:
        if self._claim is not None and not (self._state and self._state.status in FINAL):
            # If it fails, so does the next commit.
            self._claim.store_result(NOTE, note).add_done_callback(lambda stored: stored.exception())

    async def close(self) -> None:
        try:
            with suppress(Exception):  # the run has stopped for another reason, which is the one to report
                if self._claim and (batch := self._in_flight):  # it is durable if a write after it succeeds
                    nothing = batch._replace(state_changed=False, first_seq=self._seq + 1, lines=())
                    await asyncio.wait_for(self._claim.append(nothing), _PATIENCE)
                    self._unshown = list(batch.lines)
                self.show()
        finally:
            if self._file is not None:
                self._file.close()

    def show(self) -> None:
        """Gives out the events of the last commit."""
        lines, self._unshown = self._unshown, []
        if self._file is not None and lines:
            self._file.write(as_bytes(lines))
        for line in lines if self._followers else ():
            event = self._reader.read(line)
            if self._shown_before and self._shown_before[identity := identity_of(event)] > 0:
                self._shown_before[identity] -= 1
                continue
            for follower in self._followers:
                follower(event)


def _tools(state: RunState) -> list[str | None]:
    """Questions are equal without them, and a row of the first release has none."""
    return [question.tool for question in state.questions]
