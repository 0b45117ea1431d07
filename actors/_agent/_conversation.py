"""A conversation, and what one task adds to it."""

import json
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

from attrs import evolve, field, frozen

from ...runtime._core import check_count, snapshot
from .. import _stored as stored
from .._replies._actions import Call, Handoff, Reply, as_text
from ._budget import Usage
from ._view import Note


@stored.conversation
@frozen
class Conversation:
    """The tasks and answers so far, and what they cost. Give it to a team with its next task.

    By default it keeps only those. A typed answer keeps its value, so name its class when you read it back, as in
    `decode(data, Conversation | Report)`.

    With `keep="all"` it also has each agent's tool calls, results and the handoffs to it, and each pattern's
    `memory`. Notes are then only text and attachments. An agent is shown only its own work: a note's `owner` has
    its name, after those of the patterns between it and the team. A call that a timeout or a budget cut short is
    kept, with a result which says that it was not run, or may have been.

    Each task ends with a note of one of three kinds. A model reads the last two as the user's message.

    - "answer": the answer, or after an early stop an agent's own words, such as a draft. With `keep="answers"` it
      is empty if there was nothing.
    - "output": the answer was a tool's output, such as that of a `final` tool. A first line says so.
    - "stop": the work was blocked, or stopped with only tools' results or handoffs' notes. With `keep="all"`, also
      if it failed or has nothing. The note does not give the reason.

    Beyond `max_tasks` or `max_tokens`, the oldest tasks are dropped with all that belongs to them. The latest
    always stays. Tokens are estimated at four bytes of text each, over all agents' notes.

    With `team(task, conversation, summariser=member)`, they become a "summary" note instead. The summariser is
    asked when a task finds the conversation past its bound. It sums up the earlier summary and all but the latest
    half of the bound, so that not every task pays for one. It spends from the team's budget, as part of the
    outcome's `usage`, and is not streamed. If it fails, nothing is dropped: the run records a `flag`, and the next
    task tries again.
    """

    notes: tuple[Note, ...] = ()
    usage: Usage = field(factory=Usage)
    keep: Literal["answers", "all"] = field(default="answers", kw_only=True, repr=False)
    max_tasks: int | None = field(default=None, kw_only=True, repr=False)
    max_tokens: int | None = field(default=None, kw_only=True, repr=False)
    memory: tuple[tuple[str, str, Any], ...] = field(default=(), kw_only=True, repr=False)  # pattern, key and value

    _note_values: ClassVar[Reply]  # `decode` makes only the classes that an annotation leads to

    def __attrs_post_init__(self) -> None:
        if self.keep not in ("answers", "all"):
            raise ValueError(f"keep is 'answers' or 'all', not {self.keep!r}.")
        for name in ("max_tasks", "max_tokens"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))


class KeptWork:
    """What members do on one task of a conversation that keeps all. Each is known by its path below the team."""

    def __init__(self, earlier: Conversation) -> None:
        self._earlier = earlier
        self._work: list[tuple[str, list[Note]]] = []
        self._memories: dict[str, dict[str, Any]] = {}

    def work_of(self, agent: str) -> list[Note]:
        """Where one job keeps its notes. They may be read at any moment, so each call needs a result from the start."""
        self._work.append((agent, notes := list[Note]()))
        return notes

    def memory_of(self, pattern: str) -> dict[str, Any]:
        if pattern not in self._memories:
            self._memories[pattern] = {key: snapshot(it) for owner, key, it in self._earlier.memory if owner == pattern}
        return self._memories[pattern]

    def memory(self) -> tuple[tuple[str, str, Any], ...]:
        untouched = [entry for entry in self._earlier.memory if entry[0] not in self._memories]
        own = [(owner, key, snapshot(it)) for owner, memory in self._memories.items() for key, it in memory.items()]
        return tuple(sorted([*untouched, *own], key=lambda entry: entry[:2]))

    def notes(self) -> list[Note]:
        """By agent, so that who finished first does not show."""
        kept: list[Note] = []
        for agent in sorted({agent for agent, _ in self._work}):
            notes = [as_kept(note, agent) for owner, job in self._work if owner == agent for note in job]
            kept += _with_own_ids(notes, call_ids(seen_by(agent, self._earlier.notes)))
        return kept


def continued(earlier: Conversation, task: Note, work: KeptWork | None, answer: Note, usage: Usage) -> Conversation:
    if work is None:
        return evolve(earlier, notes=(*earlier.notes, task, answer), usage=earlier.usage + usage)
    notes = (*earlier.notes, task, *work.notes(), as_kept(answer))
    return evolve(earlier, notes=notes, usage=earlier.usage + usage, memory=work.memory())


def seen_by(agent: str, notes: tuple[Note, ...]) -> tuple[Note, ...]:
    return tuple(note for note in notes if note.owner in ("", agent))


def call_ids(notes: Iterable[Note]) -> set[str]:
    return {note.call_id for note in notes if note.call_id}


def unused(id: str, taken: set[str]) -> str:
    stem, count = id, 1
    while id in taken:
        id = f"{stem}_{(count := count + 1)}"
    return id


def as_kept(note: Note, owner: str = "") -> Note:
    """Without the user's classes, so that the conversation can be read back without them."""
    if note.kind == "reply" and isinstance(reply := note.value, Reply):
        return evolve(note, owner=owner, value=evolve(reply, calls=map(_as_data, reply.calls)))
    return evolve(note, owner=owner, value=None)


def _as_data(call: Call | Handoff) -> Call | Handoff:
    if isinstance(call, Handoff) or isinstance(call.arguments, str):
        return call
    return Call.raw(call.name, json.loads(as_text(call.arguments, whole=True)), call.id)


def with_id(call: Call | Handoff, id: str) -> Call | Handoff:
    return Call.raw(call.name, call.arguments, id) if isinstance(call, Call) else evolve(call, id=id)


def _with_own_ids(notes: list[Note], taken: set[str]) -> Iterable[Note]:
    """Jobs of one agent that overlapped have numbered their calls alike, which providers refuse."""
    ids: dict[str, str] = {}
    for note in notes:
        if isinstance(reply := note.value, Reply):
            for call in reply.calls:
                ids[call.id] = unused(call.id, taken)
                taken.add(ids[call.id])
            if any(ids[call.id] != call.id for call in reply.calls):  # and what is opaque may name the old ids
                note = evolve(note, value=Reply(reply.text, [with_id(call, ids[call.id]) for call in reply.calls]))
        yield evolve(note, call_id=ids.get(note.call_id, ""))
