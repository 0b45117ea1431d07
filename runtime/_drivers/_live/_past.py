"""What a journal says that a run has asked for and got, under all the versions of its code."""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import define

from ... import _stored as stored
from ..._effects import EffectRequest, Key
from ..._journal import History
from ..._transcript import Event
from ..._values import encode
from .._recorded import Attempt, attempts_in

Note = dict[str, Any]
Place = tuple[int, int]  # in the recorded order: 0 for the transcript or 1 for what comes after it, and a seq


@define(eq=False)
class RecordedCall:
    """One recorded call of an effect. Its `request` is as the latest code made it, and `original` as it was sent."""

    id: str
    request: Attempt
    original: Attempt
    attempts: dict[int, Attempt]
    part: int = 1  # of its places

    @property
    def last(self) -> Attempt:
        return self.attempts[max(self.attempts)]

    @property
    def failed(self) -> bool:
        """Whether it ended in an error, or was given up."""
        return self.last.end is not None and not self.last.finished

    def __str__(self) -> str:
        return f"{self.request} as {self.id}"


class ModelCalls(dict[str, bool]):
    """By an effect's name, whether it only costs money. Its events do not say, and the new code may not have it."""

    def __init__(self) -> None:
        super().__init__({stored.MODEL_CALL: True, stored.MODEL_PRICE: True})
        self.news: dict[str, bool] = {}

    def see(self, request: EffectRequest) -> None:
        name = request.effect.name
        if request.kind == "model_call" or name in self:
            only_costs = not request.acts and self.get(name, True)
            if only_costs != self.get(name):
                self[name] = self.news[name] = only_costs

    def note(self) -> Note:
        news, self.news = self.news, {}
        return {"model_calls": news}


class Past:
    """`revisions` are the run's transcripts, the latest last. `rows` are its stored results, and its notes.

    A resume must account for the calls that are `due`: those of the transcript, and those that an earlier resume
    was still `owed` when its process ended. The other calls have been left out, or were made only in a rehearsal.
    """

    def __init__(self, revisions: Sequence[Sequence[Event]], rows: Iterable[Sequence[Any]] = ()) -> None:
        self._revisions, self._rows, self.events = revisions, list[Sequence[Any]](), revisions[-1]
        self.end = self.events[-1].time_ns if self.events else 0
        self.failed = bool(self.events) and self.events[-1].kind == "end"
        self.calls: dict[str, RecordedCall] = {}
        self.owed: list[str] = []
        self.model_calls = ModelCalls()
        self.free = {stored.MODEL_PRICE}  # the names of those that only look something up
        self.highest: dict[str, int] = {}  # the last occurrence that has been used, by the rest of an id
        self._results: dict[Key, dict[str, Any]] = {}
        for row in rows:
            if (key := (row[0], row[1])) == stored.NOTE:
                self.learn(row[2])
            else:
                self._rows.append(row)
                self._results.setdefault(key, row[2])
        for events in revisions:
            self.latest = attempts_in(events)
            for key, attempt in self.latest.items():
                self._add(key, attempt, self._results.get(key)).request = attempt
        for name, number in self.latest:
            if number == 1:
                self.calls[name].part = 0
        self.due = {name: self.calls[name] for name in (*(key[0] for key in self.latest), *self.owed)}

    def with_revision(self, events: Sequence[Event]) -> "Past":
        return Past([*self._revisions, events], self._rows)

    def _add(self, key: Key, attempt: Attempt, arrived: dict[str, Any] | None) -> RecordedCall:
        name, number = key
        if (call := self.calls.get(name)) is None:
            call = self.calls[name] = RecordedCall(name, attempt, attempt, {})
            stem, _, occurrence = name.rpartition(":")
            if occurrence.isdecimal() and int(occurrence) > self.highest.get(stem, 0):
                self.highest[stem] = int(occurrence)
        earlier = call.attempts.get(number)
        if earlier is None and call.attempts and number > max(call.attempts):
            call.original = attempt
        if attempt.result is None and arrived is not None:
            attempt.result = {field: it for field, it in arrived.items() if field != "chunks"}
            attempt.unseen = arrived.get("chunks", [])[len(attempt.chunks) :]
        if earlier is not None and attempt.end is None and earlier.result is not None:  # it was still catching up
            attempt.result = earlier.result
            attempt.unseen = [*(it.encoded for it in earlier.chunks), *earlier.unseen][len(attempt.chunks) :]
        call.attempts[number] = attempt
        return call

    def learn(self, note: Note) -> None:
        self._rows.append([*stored.NOTE, note])
        self.owed = note.get("owed", self.owed)
        self.model_calls.update(note.get("model_calls", {}))
        if fields := note.get("rehearsed"):
            attempt = Attempt(Event(0, 0, note["actor"], "effect", None, fields))
            self._add((fields["id"], fields["attempt"]), attempt, note["result"])

    def attempt(self, key: Key) -> Attempt | None:
        call = self.calls.get(key[0])
        return call.attempts.get(key[1]) if call else None

    def acts(self, call: RecordedCall) -> bool:
        return not self.model_calls.get(call.request.name)

    def place(self, call: RecordedCall, event: Event) -> Place:
        return call.part, event.seq

    def frontier(self) -> set[Key]:
        """The recording's end: the attempts that were open there, or else the last to get a result."""
        attempts = [(call, number, it) for call in self.due.values() for number, it in call.attempts.items()]
        if still_open := {(call.id, number) for call, number, it in attempts if it.end is None and it.start.seq}:
            return still_open
        ends = [(self.place(call, it.end), call.id, number) for call, number, it in attempts if it.end is not None]
        return {max(ends)[1:]} if ends else set()

    def after_lost_chunks(self) -> list[str]:
        """The calls that were made after a stream began that the crash cut short."""
        lost = (it for it in self.latest.values() if it.chunks and it.end is None and it.result is None)
        first = min((it.chunks[0].seq for it in lost if it.name != stored.MODEL_CALL), default=len(self.events))
        return [name for (name, number), it in self.latest.items() if number == 1 and it.start.seq > first]


def past_of(history: History) -> Past:
    return Past([transcript.events for transcript in history.revisions], history.results)


def as_attempt(request: EffectRequest) -> Attempt:
    """The request as an event would have it."""
    values = *request.key, request.effect.name, request.arguments, *request.identity
    fields = zip((*stored.EFFECT[1:], stored.IDENTITY), map(encode, values), strict=False)
    return Attempt(Event(0, 0, request.owner.path, "effect", None, dict(fields)))


def rehearsed(request: EffectRequest, result: dict[str, Any] | None = None) -> Note:
    """The note of a model call that a rehearsal makes: first without its result, and then with it."""
    start = as_attempt(request).start
    return {"rehearsed": start.encoded, "actor": start.actor, "result": result}
