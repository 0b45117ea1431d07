"""Why a resume cannot go on, in words that name both sides."""

from collections.abc import Iterable, Mapping, Sequence

from ..._advice import ACCEPT
from ..._effects import EffectRequest
from ..._errors import ResumeError, describe_error
from ..._journal import History, StoredRun
from ..._kernel import Kernel
from ..._transcript import printable
from .._recorded import Attempt
from ._past import RecordedCall, as_attempt

LISTED = 5


class Refusal(Exception):
    """Whoever knows what has been done meanwhile makes the `error` of it. `accept=ids` would overrule it."""

    def __init__(self, reason: str, calls: Iterable[RecordedCall] = (), then: str = "") -> None:
        self.reason, self.ids, self._then = printable(reason), tuple(call.id for call in calls), then

    def error(self, acts: Sequence[str] = (), model_calls: int = 0) -> ResumeError:
        done = f"This call began {_listed(acts)}, and stopped before its next act." if acts else "Nothing was done."
        if model_calls:
            done = f"{done if acts else 'No act was done.'} Its model calls ({model_calls}) are kept in the journal."
        other = f"{ACCEPT.format(list(self.ids))} {self._then}" if self.ids else "start anew under another run id"
        advice = f"Resume it with the code that began it, or {other}."
        error = ResumeError(f"The run cannot be resumed. {self.reason} {printable(done)} {printable(advice)}")
        error.ids = self.ids
        error.__cause__ = self.__cause__
        return error


def refuse_failure(kernel: Kernel, history: History, same: bool) -> None:
    """After catching up. `same` says that the code made the journal's own events."""
    if kernel.error and not same and history.run.status != "failed":
        raise Refusal(f"The new code fails where the old did not: {describe_error(kernel.error)}.") from kernel.error


def given_up(call: RecordedCall) -> Refusal:
    reason = f"{call.id} finished, but the new code gives it up before its result comes."
    return Refusal(reason, [call], "to go on without that result")


def too_few_attempts(call: RecordedCall, debts: Iterable[RecordedCall]) -> Refusal:
    return Refusal(
        f"The run did {call} at attempt {max(call.attempts)}, but the new code gives up sooner, and would take it for "
        "undone. Keep its retries, retry_on, repeatable and timeouts until this run has ended.",
        debts,
        "to go on as if it had failed",
    )


def unanswered(request: EffectRequest) -> str:
    return f"{request.owner.path} makes a model call that the journal has no answer to."


def lent(call: RecordedCall, request: EffectRequest) -> Refusal:
    return Refusal(
        f"The model's answer {call.id} was lent to a reworded request, and now {request.owner.path} makes the very "
        "request that it answers. So the other one may have been another question.",
        [call],
        "to have the model asked that other one",
    )


def twin(call: RecordedCall, request: EffectRequest) -> Refusal:
    return Refusal(
        f"The run has done {call}, which the new code left out, and {request.owner.path} would now do the same. "
        "If an agent was renamed, that would be the same act twice.",
        [call],
        "to do it again",
    )


def left_out(
    debts: Sequence[RecordedCall],
    added: Sequence[EffectRequest] = (),
    *,
    misfits: Mapping[str, str],
    answered: bool = False,
    had_failed: bool = False,
    error: BaseException | None = None,
    new_question: str = "",
) -> Refusal:
    new = [as_attempt(request) for request in added[: 10 * LISTED]]
    when = " before it failed, perhaps to clean up" * had_failed
    parts = [f"The run came to {_listed(debts)}{when}, which the new code does not reach."]
    if misfit := next((it.id for it in debts if it.id in misfits), None):
        parts.append(f"The result of {misfit} no longer fits its type: {misfits[misfit].rstrip('.')}.")
    parts += ["A person's answer is never left out."] * answered
    parts += [new_question] * bool(new_question)
    if new and not misfit:
        parts.append(f"The new code would do {_listed(new)}.")
        parts.append(_changed(debts, new) or "If an agent or an effect was renamed, that would be the same act twice.")
    if error is not None:
        parts.append(f"The new code fails on the way: {describe_error(error)}.")
    if len(new) + (error is not None) > 1:
        parts.append("Each new act was rehearsed with a blank result.")
    refusal = Refusal(" ".join(parts), debts, "to go on without those, and do whatever is new")
    refusal.__cause__ = error
    return refusal


def retry_blocked(failure: RecordedCall, later: Sequence[RecordedCall]) -> ResumeError:
    return _no_retry(
        f"After {failure.id} failed, the run went on to {_listed(later)}, which a retry cannot take back.",
        later,
        "To go on all the same, {}. What those gave is used only if the very same is asked again.",
    )


def retry_changed(missed: Sequence[RecordedCall]) -> ResumeError:
    return _no_retry(
        f"The run came to {_listed(missed)}, which this code does not reach in the same way.",
        missed,
        "Retry it with the code that began it, or {} to go on without those.",
    )


def retry_unaffordable(failure: RecordedCall, lost: int) -> ResumeError:
    return _no_retry(
        f"The attempts that failed and may have been charged for ({lost}) count at their reservation, "
        f"and then a budget has no room to make {failure.id} again.",
        (),
        "Raise the budget, or start anew under another run id.",
    )


def _no_retry(reason: str, calls: Sequence[RecordedCall], advice: str) -> ResumeError:
    ids = list(dict.fromkeys(call.id for call in calls))
    advice = advice.format(ACCEPT.format(ids))
    error = ResumeError(printable(f"The run cannot be retried. {reason} Nothing was done. {advice}"))
    error.ids = tuple(ids)
    return error


def nothing_to_retry(run: StoredRun) -> str:
    why = {"cancelled": "it was cancelled", "done": "no failed model call ended its work"}
    then = "It is returned as it ended." if run.status in why else "It is resumed as usual."
    default = "no failed model call stopped it"
    return f"The run {run.id!r} has nothing to retry: {why.get(run.status, default)}. {then}"


def _changed(debts: Sequence[RecordedCall], new: Sequence[Attempt]) -> str:
    pairs = [(call, call.request, it) for call in debts[:LISTED] for it in new if it.name == call.request.name]
    for call, old, it in pairs:
        if (it.arguments, it.identity) == (old.arguments, old.identity) and it.start.actor != old.start.actor:
            return f"{it.start.actor} would do {call.id} again: an agent was renamed, or its calls are in a new order."
    for call, old, it in pairs:
        if it.start.actor == old.start.actor and (it.arguments, it.identity) != (old.arguments, old.identity):
            changes = "; ".join(old.changes(it.arguments, it.identity)[:LISTED])
            hint = " If the code is the same, make that value in an effect." * (it is new[0])
            return f"Its call of {it.name} differs from {call.id} (recorded != new): {changes}.{hint}"
    return ""


def _listed(things: Sequence[object]) -> str:
    more = f" and {len(things) - LISTED} more" * (len(things) > LISTED)
    return ", ".join(map(str, things[:LISTED])) + more
