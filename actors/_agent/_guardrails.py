"""Guardrails: checks on what goes into an agent, and on what comes out."""

from collections.abc import Awaitable, Callable, Iterable, Set
from typing import Any, Literal, NamedTuple, get_args

from attrs import Factory, field, frozen

from ...runtime import CallboardError
from ...runtime._core import describe_error, is_fatal, record_event, snapshot
from .. import _stored as stored
from .._replies._actions import Choice, Plan, Review, Verdict
from ._budget import Scope, call_aside
from ._outcome import Outcome, Stop
from ._view import Note

Place = Literal["task", "call", "result", "answer"]

_DECISIONS = (Choice, Plan, Review, Verdict)  # what members tell their pattern, and not its user


@frozen
class Ruling:
    """What a check returns if it does not pass a note. `Guardrail.rewrite`, `send_back` and `stop` make one."""

    kind: Literal["rewrite", "send_back", "stop"]
    reason: str
    value: Any = None


def _places(on: str | Iterable[str]) -> tuple[Place, ...]:
    places = tuple(on) if isinstance(on, Iterable) and not isinstance(on, str) else (on,)
    if not places or any(it not in get_args(Place) for it in places):
        raise ValueError(f"on is one of {', '.join(get_args(Place))}, or a list of them, not {on!r}.")
    return tuple(it for it in get_args(Place) if it in places)


def _reason(reason: str) -> str:
    if not isinstance(reason, str) or not reason.strip():
        raise TypeError(f"Give a reason in words, not {reason!r}.")
    return reason


@frozen(eq=False)
class Guardrail:
    """A check, plain or async, on a task, on each tool call or result, or on an answer.

    It is given a `Note`, and returns None to pass it, or what `rewrite`, `send_back` or `stop` gives. By `on`, the
    note is:

    - "task": from the sender "user", with no `value`.
    - "call": from the tool. `value` has the arguments as an approval's rule gets them, and `text` is their JSON.
    - "result": from the tool, with its result as `value`. For an exception, `kind` is "error".
    - "answer": from the member, with its answer as `value`.

    Checks run in their order, and each sees the last one's rewrite. Every decision, a pass too, is a `guardrail`
    event. All the calls of a turn are checked before any runs or a person is asked.

    If a check raises, returns anything else, or rewrites to what does not fit, the agent stops as "failed". The
    error's text is in the event, and not in the outcome's `reason`, which other agents may read.

    A check may await an agent as a judge, which spends from the same budgets. Raise if the judge's outcome is not
    `done`, so that the agent fails and the run can be retried. `with_policies` and `--script` do not reach such a
    judge, or any other agent that a function calls.

    Under a check on answers, unchecked work is not given after an early stop, so the answer may be None. A model's
    text is not streamed under such a check, or inside a tool whose result is checked. An effect of your own that
    streams is not held back. A conversation keeps the task and the answer as the guardrails left them, with a
    placeholder for a task that was refused or never checked. The transcript still holds the unchecked text, and the
    command shows it as it shows any turn.

    `help(Pattern)` has the rules for guardrails on a whole team.
    """

    check: Callable[[Note], Ruling | Awaitable[Ruling | None] | None] = field()
    on: tuple[Place, ...] = field(default="answer", converter=_places)
    name: str = field(default=Factory(lambda it: getattr(it.check, "__name__", "guardrail"), True), kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not callable(self.check) or hasattr(self.check, "guardrails"):
            raise TypeError(
                f"A check is a function of a Note, not a {type(self.check).__name__}. "
                "To have an agent judge, await it in an async def."
            )

    @staticmethod
    def rewrite(value: Any, reason: str = "") -> Ruling:
        """Goes on with this in its place: text, a typed answer or result, or all of a call's arguments.

        A task takes text, and keeps all its attachments. A call takes a dict or JSON, which is checked again, and
        the agent is told of the change. An answer is read as the expected type, or else as the original's type. A
        result or an answer keeps the attachments whose labels are still in its text.
        """
        if value is None:
            raise TypeError("Give rewrite() what is to take the place of the original, not None.")
        return Ruling("rewrite", reason and _reason(reason), value)

    @staticmethod
    def send_back(reason: str) -> Ruling:
        """Refuses the note, and gives the reason to whoever can try again.

        A call is not run, and a result is withheld. The agent reads the reason instead. After an answer, the agent
        answers again, up to `max_reasks` times, and is then "blocked". After a task, the member is "blocked" at
        once, and whoever asked it reads the reason.
        """
        return Ruling("send_back", _reason(reason))

    @staticmethod
    def stop(reason: str) -> Ruling:
        """The agent or the pattern that has this guardrail stops as "blocked", with no answer.

        If it is an agent's own, the calls that have begun finish, and open questions are withdrawn. If it is a
        pattern's, the members are cancelled at once.
        """
        return Ruling("stop", _reason(reason))


def as_guardrails(guardrails: Iterable[Guardrail]) -> tuple[Guardrail, ...]:
    listed = tuple(guardrails) if isinstance(guardrails, Iterable) and not isinstance(guardrails, Set) else None
    if listed is None or not all(isinstance(it, Guardrail) for it in listed):
        raise TypeError(f"guardrails must be a list, as in [Guardrail(check, on='answer')], not {guardrails!r}.")
    return listed


class _NoRuling(CallboardError):
    """A check returned something else."""


class Checked(NamedTuple):
    """A note as the guardrails left it. Unless they passed it, `ending` is how the member stops if it must."""

    note: Note
    ending: Outcome | None = None
    sent_back: str = ""  # the reason, if the member may try again
    stopped_by: Guardrail | None = None


@frozen
class Guard:
    """The guardrails of one job: its member's own, and then those of the patterns above it."""

    member: str = ""
    own: tuple[Guardrail, ...] = ()
    inherited: tuple[Guardrail, ...] = ()

    def covers(self, place: Place) -> bool:
        return self is not UNGUARDED and bool(self._on(place))  # every turn and call asks

    def _on(self, place: Place) -> list[Guardrail]:
        return [it for it in dict.fromkeys((*self.own, *self.inherited)) if place in it.on]

    def on_answer(self, expects: Any) -> "Guard":
        return self.own_only() if expects in _DECISIONS else self

    def own_only(self) -> "Guard":
        return Guard(self.member, self.own)

    async def check(self, place: Place, note: Note, reread: Callable[[Any], Note]) -> Checked:
        """`reread` makes a note of a rewritten value. A check that fails has passed nothing."""
        for guardrail in self._on(place):
            try:
                ruling = await _ruling(guardrail, note)
                note = reread(snapshot(ruling.value)) if ruling and ruling.kind == "rewrite" else note
            except Exception as error:
                if is_fatal(error):
                    raise
                self._record(guardrail, place, note, Ruling("stop", f"It failed. {describe_error(error)}"))
                # Other agents read a reason, and an error may quote what was being checked.
                why = str(error) if isinstance(error, _NoRuling) else f"Its event has the {type(error).__name__}."
                reason = f"The guardrail {guardrail.name} failed on the {place}. {why}"
                return Checked(note, Outcome(None, Stop.FAILED, reason))
            self._record(guardrail, place, note, ruling)
            if ruling and ruling.kind != "rewrite":
                reason = f"The guardrail {guardrail.name} refused the {place}: {ruling.reason}"
                ending, stops = Outcome(None, Stop.BLOCKED, reason), ruling.kind == "stop"
                return Checked(note, ending, stopped_by=guardrail) if stops else Checked(note, ending, ruling.reason)
        return Checked(note)

    def _record(self, guardrail: Guardrail, place: Place, note: Note, ruling: Ruling | None) -> None:
        decision, reason = (ruling.kind, ruling.reason) if ruling else ("pass", "")
        text = note.text if decision == "rewrite" else None
        record_event(stored.GUARDRAIL, self.member, guardrail.name, place, note.call_id, decision, reason, text)


UNGUARDED = Guard()


def guard_of(member: str, own: object, scope: Scope) -> Guard:
    listed = own if isinstance(own, (list, tuple)) else ()  # a user's pattern may have such a field for another use
    return Guard(member, tuple(it for it in listed if isinstance(it, Guardrail)), scope.guardrails)


async def _ruling(guardrail: Guardrail, note: Note) -> Ruling | None:
    ruling = await call_aside(guardrail.check, snapshot(note))  # or an agent that judges would be checked by itself
    if ruling is not None and not isinstance(ruling, Ruling):
        raise _NoRuling(
            f"It returned a {type(ruling).__name__}. Return None to pass, or else "
            "Guardrail.rewrite(value), Guardrail.send_back(reason) or Guardrail.stop(reason)."
        )
    return ruling
