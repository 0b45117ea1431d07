"""One request to one member, and the work so far, which its asker can read if it has to cut it short."""

from typing import Any

from attrs import frozen

from ...runtime import now
from ...runtime._core import describe_error, fail_run, is_fatal, snapshot
from .. import _stored as stored
from .._actor._ref import Ask
from .._replies._actions import Handoff
from ._budget import Account, Bill
from ._outcome import CANCELLED, Outcome, Stop
from ._usage import Usage, total
from ._view import Note


@stored.response
@frozen
class Response:
    """The asker takes the rest of the outcome from the job, or each level would record all those below it again."""

    answer: Any
    stop: Stop


@stored.request
@frozen
class Request(Ask[Response]):
    task: str
    instruction: str = ""
    inputs: tuple[Note, ...] = ()
    expects: str | None = None  # the type's name, since `list[str]` cannot travel; the job has the type
    options: tuple[str, ...] = ()
    handoffs: tuple[str, ...] = ()


class Job:
    __slots__ = ("account", "children", "detail", "expects", "kept", "name", "outcome", "parent", "started")

    def __init__(self, name: str, account: Account, parent: "Job | None", expects: Any) -> None:
        self.name, self.account, self.parent = name, account, parent
        self.expects = expects  # None leaves it to the member
        self.started = now()
        self.children: list[Job] = []  # those that were asked for work, not for a choice or a review
        self.kept: Any = None
        self.detail: Any = None
        self.outcome: Outcome | None = None

    def own_share(self, bills: list[Bill]) -> Usage:
        """Without what a team that was called from here spent, since its own turns record that."""
        return total([bill.usage for bill in bills if bill.job is self])

    def best(self) -> Any:
        answer = _built(self.kept) if self.outcome is None else self.outcome.answer
        if answer is None and self.outcome is None:
            answer = next((found for child in reversed(self.children) if (found := child.best()) is not None), None)
        return None if isinstance(answer, Handoff) else answer

    def finish(self, result: Outcome) -> Outcome:
        """The member's own result, with what the library knows filled in. The first call stands."""
        if self.outcome is None:
            answer, stop, reason, detail = result.answer, result.stop, result.reason, result.detail
            if self.account.refusal:
                stop, reason = Stop.BUDGET, self.account.refusal
            try:
                if answer is None and stop is not Stop.DONE:
                    answer = self.best()
                if detail is None:
                    detail = _built(self.detail)
            except Exception as error:
                if is_fatal(error):
                    fail_run(error)
                stop = Stop.FAILED if stop is Stop.DONE else stop
                reason = f"{reason} What {self.name} kept is lost. {describe_error(error)}".lstrip()
            self.account.closed = True
            self.outcome = Outcome(answer, stop, reason, detail, self.account.usage, self.name, self.started, now())
            self.kept = self.detail = None  # they hold the member's whole state
            self.children.clear()
        return self.outcome

    def interrupt(self) -> Outcome:
        """Ends a job that was cancelled, for the reason for which the job above it ended."""
        above = self.parent
        while above is not None and above.outcome is None:
            above = above.parent
        if above is not None and above.outcome is not None and above.outcome.stop is Stop.TIMEOUT:
            return self.finish(Outcome(None, Stop.TIMEOUT, above.outcome.reason))
        return self.finish(CANCELLED)


def _built(kept: Any) -> Any:
    return snapshot(kept() if callable(kept) else kept)
