"""One request to one member, and the work on it so far."""

from collections.abc import Callable, Iterator
from typing import Any

from attrs import astuple, frozen

from ...runtime._core import KernelAPI, describe_error, fail_run, is_fatal, snapshot
from .. import _stored as stored
from .._actor._ref import Carrier, Ref
from .._replies._actions import Citation, Handoff
from .._replies._attachments import Attachment
from ._budget import Account, Bill, Usage, total
from ._guardrails import UNGUARDED, Checked, Guard, Place
from ._outcome import CANCELLED, Outcome, Stop
from ._provenance import Provenance
from ._view import Note


@stored.request
@frozen(slots=False)
class Request:
    task: str
    instruction: str = ""
    inputs: tuple[Note, ...] = ()
    expects: str | None = None  # the type's name, since `list[str]` cannot be recorded; the job has the type
    options: tuple[str, ...] = ()
    handoffs: tuple[str, ...] = ()
    attachments: tuple[Attachment, ...] = ()


@stored.job
class Job(Carrier):
    """One request to one member, and the work so far, which its asker can read if it has to cut it short."""

    __slots__ = (
        "_children", "_cited", "_cited_below", "_interrupted", "_parent", "_started", "account",
        "called", "calls_tools", "detail", "ended_from_below", "expects", "guard", "held", "kept", "kernel", "name",
        "outcome", "provenance", "worker",
    )  # fmt: skip

    request: Request

    def __init__(
        self,
        kernel: KernelAPI,
        name: str,
        request: Request,
        expects: Any,
        account: Account,
        parent: "Job | None",
        provenance: Provenance,
    ) -> None:
        self.kernel, self._started = kernel, kernel.now / 1e9
        self.name, self.request, self.account, self._parent = name, request, account, parent
        self.expects = expects  # None leaves it to the member
        self.kept: Any = None  # this and `detail` may be functions that build them
        self.detail: Any = None
        self.provenance, self.guard = provenance, UNGUARDED
        self.held = False  # whether only what a guardrail has passed may stand as its answer
        self.worker: Ref | None = None
        self.called = False  # whether its member was called, and not asked by a pattern
        self.ended_from_below = False
        self.calls_tools = False  # and so whoever works below it works for a tool
        self.outcome: Outcome | None = None
        self._children: list[Job] = []  # those that were asked for work, not for a choice or a review
        self._interrupted: dict[BaseException, Outcome] | None = None
        self._cited: tuple[Citation, ...] = ()
        self._cited_below: tuple[Citation, ...] = ()
        if parent is not None and expects in (None, str):
            parent._children.append(self)

    def own_share(self, bills: list[Bill]) -> Usage:
        """Without what a team that was called from here spent, since its own turns record that."""
        return total([bill.usage for bill in bills if bill.own is self.account])

    def cite(self, citations: tuple[Citation, ...]) -> None:
        """The jobs above hear at once, since one may be cut short before this ends."""
        self._cited += citations
        for above in _upward(self._parent):
            above._cited_below += citations

    def _citations(self) -> tuple[Citation, ...]:
        """Those from below are sorted, since even the order of asking can depend on who finished first."""
        return tuple(dict.fromkeys([*self._cited, *sorted(self._cited_below, key=astuple)]))

    def finish(self, result: Outcome, overrule: bool = False) -> Outcome:
        """The member's own result, with what the library knows filled in. The first stands, unless overruled."""
        if overrule:
            self.outcome = None
        if self.outcome is None:
            answer, stop, reason, detail = result.answer, result.stop, result.reason, result.detail
            if self.account.refusal:
                stop, reason = Stop.BUDGET, self.account.refusal
            try:
                if result.stop is Stop.BLOCKED:
                    answer = None
                elif answer is None and stop is not Stop.DONE:
                    answer = self._best_work()
                if detail is None:
                    detail = _built(self.detail)
            except Exception as error:
                if is_fatal(error):
                    fail_run(error)
                stop = Stop.FAILED if stop is Stop.DONE else stop
                reason = f"{reason} What {self.name} kept is lost. {describe_error(error)}".lstrip()
            if result.citations:
                self.cite(snapshot(result.citations))
            usage, ended = self.account.close(), self.kernel.now / 1e9
            citations = self._citations() if self._cited or self._cited_below else ()
            self.outcome = Outcome(
                answer, stop, reason, detail, usage, self.name, self._started, ended, None, citations
            )
            self.kept = self.detail = None  # they hold the member's whole state
            self._children.clear()
        return self.outcome

    async def check(
        self, place: Place, note: Note, reread: Callable[[Any], Note], guard: Guard | None = None
    ) -> Checked:
        checked = await (guard or self.guard).check(place, note, reread)
        if checked.ending and checked.stopped_by in self.guard.inherited:  # it stops its owner, as a budget does
            owners = [job for job in _upward(self) if checked.stopped_by in job.guard.own]
            self._end_up_to(owners[-1] if owners else self, checked.ending)
        return checked

    def end_team(self, result: Outcome) -> None:
        """For a tool that ends the work of the team that was called."""
        self._end_up_to(next((job for job in _upward(self) if job.called), self), result)

    @property
    def team_has_ended(self) -> bool:
        return any(job.ended_from_below for job in _upward(self))

    def _end_up_to(self, top: "Job", result: Outcome) -> None:
        """Makes this the outcome of every job from here to `top`, and stops all who work for that one."""
        for job in _upward(self):
            job.ended_from_below = job is not self
            job.finish(result)
            if job is top:
                break
        if top is not self and top.worker is not None:
            top.worker.stop()

    def _best_work(self) -> Any:
        answer = self.outcome.answer if self.outcome else None if self.held else self.work_so_far()
        return None if isinstance(answer, Handoff) else answer

    def work_so_far(self) -> Any:
        answer = _built(self.kept)
        return self.work_below() if answer is None and not self.calls_tools else answer

    def work_below(self) -> Any:
        return next((found for child in reversed(self._children) if (found := child._best_work()) is not None), None)

    def passed_below(self, text: str) -> bool:
        """Whether a member gave this as its answer, and so has had it checked."""
        return any(it.held and it.outcome and it.outcome.done and it.outcome.text == text for it in self._children)

    def interrupt(self) -> Outcome:
        """Ends a job that was cancelled, for the reason for which the job above it ended."""
        ended = next((above.outcome for above in _upward(self._parent) if above.outcome is not None), None)
        if ended is not None and ended.stop is Stop.TIMEOUT:
            return self.finish(Outcome(None, Stop.TIMEOUT, ended.reason))
        return self.finish(CANCELLED)

    def note_interrupted(self, cancellation: BaseException, outcome: Outcome) -> None:
        """Keeps what a member that this job asked had done and spent, for the `gather` that cancelled it."""
        self._interrupted = self._interrupted or {}
        self._interrupted[cancellation] = outcome

    def interrupted_by(self, cancellation: BaseException) -> Outcome:
        return self._interrupted.pop(cancellation, CANCELLED) if self._interrupted else CANCELLED


def _upward(job: Job | None) -> Iterator[Job]:
    while job is not None:
        yield job
        job = job._parent


def _built(kept: Any) -> Any:
    return snapshot(kept() if callable(kept) else kept)
