"""What every agent and pattern gives back."""

from enum import StrEnum
from typing import Generic

from attrs import field, frozen

from .. import _stored as stored
from .._replies._actions import Citation, as_citations, as_text, shown_in
from ._budget import Usage
from ._conversation import Conversation
from ._generics import A, D, or_none
from ._view import Note


class Stop(StrEnum):
    """Why an agent or a pattern stopped."""

    DONE = "done"
    LIMIT = "limit"  # the pattern's own cap
    BUDGET = "budget"
    TIMEOUT = "timeout"
    STALLED = "stalled"
    FAILED = "failed"
    BLOCKED = "blocked"  # by a guardrail


def _as_stop(stop: Stop | str) -> Stop:
    return stop if type(stop) is Stop else Stop(stop)


@stored.outcome
@frozen
class Outcome(Generic[A, D]):
    """What an agent or a pattern gives back.

    - `answer` is the answer, and `text` the same as text. After an early stop it is the best work so far, which may
      be of another type, or None. So look at `done` first.
    - `stop` says how the work ended, and `reason` why.
    - `detail` is a pattern's own record, or an agent's notes of this request. After an early stop it may be None.
    - `usage` is what it spent. `member`, `started` and `ended` say who worked, and when.
    - `conversation` goes with the next task, as in `team(task, outcome.conversation)`.
    - `citations` has each source once. An agent's own come first, in order, as do those of an `Outcome` that a
      pattern's `run` returns. Those of all members and tools below follow, sorted by URL, title and text, so that
      the order does not depend on who finished first.

    For a type checker it is `Outcome[Answer, Detail]`, and a type that is left out is `Any`. The answer's type
    comes from `output=` or `expects=`. A built-in pattern states only its detail's type. `simulate`, `live`,
    `live_sync` and `replay` pass the types on to `result`. The type arguments also name the classes for `decode`,
    and so for an effect that returns an outcome.

    A checker needs an annotation from you in three cases:

    - Under mypy, a variable holds outcomes or teams of different types in turn: `outcome: Outcome`, `team:
      Pattern`.
    - A list holds members of different types, whose answers you read: `agents: list[Agent]`.
    - A type for `output` or `expects` is chosen at run time: `kind: Any`.
    """

    answer: A = field(converter=or_none)
    """Look at `done` first: only then is it sure to have its type, the first in `Outcome[Report, Detail]`."""
    stop: Stop = field(default=Stop.DONE, converter=_as_stop)
    reason: str = ""
    detail: D = field(default=None, converter=or_none)
    """A pattern's own record, or an agent's notes. It is None if the member stopped before it began."""
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    member: str = ""
    started: float = 0.0
    ended: float = 0.0
    conversation: Conversation | None = field(default=None, repr=False)  # set when a team is called directly
    # An agent's own, in order, and then those of all below it, sorted.
    citations: tuple[Citation, ...] = field(default=(), converter=as_citations, repr=False)

    @property
    def done(self) -> bool:
        return self.stop is Stop.DONE

    @property
    def text(self) -> str:
        answer: object = self.answer
        return answer if type(answer) is str else "" if answer is None else as_text(answer)

    def note(self, kind: str) -> Note:
        """The answer, as an input for another member."""
        text, answer = self.text, self.answer
        if isinstance(answer, str):
            return Note(self.member, kind, text)
        return Note(self.member, kind, text, answer, attachments=shown_in(text, answer))


CANCELLED = Outcome(None, Stop.FAILED, "It was cancelled.")
