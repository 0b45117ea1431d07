"""Whose words a text is. A conversation must not give a tool's as the team's, nor keep what a guardrail took out."""

import inspect
import json
from typing import Any, TypeVar

from attrs import evolve

from .. import _stored as stored
from .._replies._actions import as_text
from .._replies._attachments import Attachment
from ._outcome import Outcome, Stop
from ._view import Note

T = TypeVar("T")

# A model reads these as the user's messages, so they say what they are.
_OUTPUT = "[That was answered with a tool's output:]\n"
_WITHHELD = "[A guardrail withheld this message.]"


class Provenance:
    """Shared by a job and all below it."""

    __slots__ = ("_from_agents", "_from_tools", "_handoff_notes", "_rewritten", "_unchecked")

    def __init__(self) -> None:
        self._from_tools: list[str] = []
        self._from_agents: list[str] = []
        self._handoff_notes: list[str] = []
        self._rewritten: dict[str, list[str]] = {}
        self._unchecked: set[str] = set()

    def from_tools(self, answer: T) -> T:
        """Notes that what tools gave stands as an agent's answer."""
        if answer is not None:
            self._from_tools.append(as_text(answer))
        return answer

    def made_of(self, task: str, answer: Any) -> None:
        """What a plain function makes of a tool's output is still that."""
        if self._from_tools and not inspect.iscoroutine(answer) and self._is_among(task, self._from_tools):
            self.from_tools(answer)

    def handed_off(self, note: str) -> None:
        """Such a note may be a swarm's best work, but was not written for its user."""
        self._handoff_notes.append(note)

    def _is_among(self, text: str, parts: list[str]) -> bool:
        return text not in self._from_agents and any(_quotes(text, it) for it in parts)

    def from_agent(self, answer: Any) -> None:
        if (self._from_tools or self._handoff_notes) and answer is not None:  # it may quote them
            self._from_agents.append(as_text(answer))

    def to_be_checked(self, task: str) -> None:
        """The work may be cut short before a guardrail has had its say."""
        self._unchecked.add(task)

    def checked(self, task: str, new: str | None) -> None:
        """`new` is None if a guardrail let none of it through."""
        self._unchecked.discard(task)
        if new != task:
            self._rewritten.setdefault(task, []).append(_WITHHELD if new is None else new)

    def task_note(self, task: str, attachments: tuple[Attachment, ...]) -> Note:
        task = _WITHHELD if task in self._unchecked else task
        for _ in self._rewritten:  # a member may have rewritten what its pattern had
            forms = self._rewritten.get(task, [task])
            task = _WITHHELD if _WITHHELD in forms else min(forms)
        return Note("user", "task", task, attachments=() if task is _WITHHELD else attachments)

    def answer_note(self, outcome: Outcome, keeps_all: bool) -> Note:
        note = outcome.note("answer")
        from_tools = self._is_among(
            note.text, self._from_tools if outcome.done else self._from_tools + self._handoff_notes
        )
        if outcome.done:
            return evolve(note, kind="output", text=_OUTPUT + note.text) if from_tools else note
        no_answer = outcome.answer is None or outcome.stop is Stop.FAILED
        if from_tools or outcome.stop is Stop.BLOCKED or (keeps_all and no_answer):
            return Note(outcome.member, "stop", f"[The work on that stopped ({outcome.stop}) without an answer.]")
        return note


def _quotes(text: str, part: str) -> bool:
    return bool(part) and (part in text or json.dumps(part, ensure_ascii=False)[1:-1] in text)


def _as_released(outcome: Outcome) -> Outcome:
    """A run in which a member stopped early keeps its bytes, though the first release took any work for an answer."""
    after = outcome.conversation
    if after is None or after.keep == "all" or outcome.stop is Stop.BLOCKED:
        return outcome
    by_final_tool = outcome.done and isinstance(outcome.detail, tuple)
    if by_final_tool or not after.notes or after.notes[-1].kind not in ("stop", "output"):
        return outcome
    return evolve(outcome, conversation=evolve(after, notes=(*after.notes[:-1], outcome.note("answer"))))


stored.outcome.at_end = _as_released
