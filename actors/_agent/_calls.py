"""An agent's tool calls, each through its stages: guardrails, a person's approval, the tool, and guardrails again."""

import asyncio
import functools
import json
import threading
from collections.abc import Callable
from typing import Any

from attrs import define, evolve

from ...runtime import now
from ...runtime._core import Approving, describe_error, fail_run, is_fatal, record_event, snapshot
from .. import _stored as stored
from .._replies._actions import Call, Handoff, Reply, as_text, shown_in
from .._replies._attachments import Attachment, unique
from ._approval import is_needed
from ._budget import SCOPE, Account, BudgetExceeded, Usage
from ._job import Job
from ._outcome import Outcome, Stop
from ._tools import Tool, checked_arguments, from_typed, typed_arguments
from ._view import Note

Calls = tuple[Call | Handoff, ...]

_NOT_BEGUN = "The work was stopped before this call was run."
_UNFINISHED = "The work was stopped before this call had a result, so it may or may not have been carried out."


@define
class _Pending:
    """One call on its way."""

    call: Call | Handoff  # as it stands, after any change
    note: Note  # its result so far
    place: int = 0  # of that among the notes that are kept
    refusal: Exception | None = None
    changed_by: str = ""
    invoked: bool = False
    hidden_error: str = ""
    ending: Outcome | None = None  # if it stops the agent
    waiting: asyncio.Timeout | None = None  # while a person is asked

    def change(self, arguments: dict[str, Any], by: str) -> None:
        self.call, self.changed_by = Call.raw(self.note.sender, arguments, self.call.id), by

    def told(self) -> Note:
        """Its result for the agent, which would otherwise believe in the arguments that it gave."""
        if not (self.changed_by and self.invoked and isinstance(self.call, Call)):
            return self.note
        arguments = as_text(self.call.arguments, whole=True)
        return evolve(self.note, text=f"{self.changed_by} changed the arguments to {arguments}.\n{self.note.text}")


class Caller:
    """Runs the calls of one job, and gives each exactly one result in the agent's `history`.

    `kept` gets the same notes for the conversation. After a turn's calls, `ending` is set if one of them
    has stopped the agent, and `final` if one gave its answer.
    """

    def __init__(self, job: Job, history: list[Note], kept: list[Note], record: Callable[..., None]) -> None:
        self._job, self._history, self._kept, self._record = job, history, kept, record
        self._findings: list[list[Note]] = []  # a list for each call, which holds its result once it has one
        self._kernel = job.kernel
        self._calls: list[_Pending] = []  # of the latest turn
        self.final: Note | None = None
        self.ends_team = False  # whether that is the whole team's answer

    @property
    def ending(self) -> Outcome | None:
        return next((it.ending for it in self._calls if it.ending), None)

    async def run(self, reply: Reply, tools: dict[str, Tool], taken: Handoff | None, turn: int) -> None:
        job, self._tools, self._taken, self._turn = self._job, tools, taken, turn
        job.kept, job.calls_tools = self._work_so_far, True
        calls = self._calls = [_Pending(call, _error(call, "It was cancelled.")) for call in reply.calls]
        for pending in calls if job.guard.covers("call") else ():  # all, before any can act
            await self._screen(pending)
            if self.ending:
                return self.skip(reply.calls, "Not run: a guardrail stopped the work.", turn)
        self._kept.append(self._history[-1])
        for pending in calls:
            pending.place = len(self._kept)
            self._kept.append(_error(pending.call, _NOT_BEGUN))
        tasks = self._tasks = [asyncio.create_task(self._run_one(pending)) for pending in calls]
        try:
            self._history += await asyncio.gather(*tasks)
        except BudgetExceeded as refusal:  # the history may be read again
            for call, task in zip(reply.calls, tasks, strict=True):
                ended = task.done() and not task.cancelled() and task.exception() is None
                self._history.append(task.result() if ended else _error(call, str(refusal)))
            raise
        finally:
            for task in tasks:
                task.cancel()
        finals = [it for it in calls if it.invoked and it.note.kind == "result" and tools[it.note.sender].final]
        final = max(finals, key=self._ends_team, default=None)
        self.final, self.ends_team = (final.note, self._ends_team(final)) if final else (None, False)

    def skip(self, calls: Calls, why: str, turn: int) -> None:
        self._turn = turn
        for call in calls:
            self._history.append(note := _error(call, why))
            self._record_call(_Pending(call, note), now(), Usage())

    def _end(self, pending: _Pending, ending: Outcome) -> None:
        """Calls that have begun to act are left to finish, but nobody is kept at a question that no longer matters."""
        pending.ending = ending
        for other in self._calls:
            if other.waiting and not other.waiting.expired():
                other.waiting.reschedule(asyncio.get_running_loop().time())

    def _work_so_far(self) -> Any:
        """What the tools have given, or else a team that one of them is asking."""
        job, results = self._job, [note for notes in self._findings for note in notes]
        unchecked = job.guard.covers("result")
        return job.provenance.from_tools(_joined(results) or (None if unchecked else job.work_below()))

    @stored.tool_task
    async def _run_one(self, pending: _Pending) -> Note:
        job, started, account, finding = self._job, now(), Account(self._job.account), list[Note]()
        scope = SCOPE.get()  # a team in a tool has its own task
        SCOPE.set(scope._replace(account=account, attachments=(), muted=scope.muted or job.guard.covers("result")))
        self._findings.append(finding)
        try:
            note = await self._attempt(pending)
            if pending.invoked and job.guard.covers("result"):
                note = await self._screen_result(pending, note)
            pending.note = note
            finding += [pending.note] if pending.invoked and pending.note.kind == "result" else []
            self._kept[pending.place] = pending.told()
        except asyncio.CancelledError:
            if pending.invoked and job.team_has_ended:
                text = f"The team's work ended during {job.name}'s call of {pending.note.sender}, which may have acted."
                record_event(stored.FLAG, text)
            raise
        finally:
            self._record_call(pending, started, job.own_share(account.bills))
        return pending.told()

    async def _attempt(self, pending: _Pending) -> Note:
        try:
            value = snapshot(await self._result(pending))
            invoke = self._tools[pending.note.sender].invoke if pending.invoked else None
            return _result_note(pending.note, value, getattr(invoke, "returns", Any))
        except Exception as error:
            if is_fatal(error):
                fail_run(error)  # at once, so that no other call acts after it
            if is_fatal(error) or (isinstance(error, BudgetExceeded) and self._job.account.refusal):
                pending.note = _error(pending.call, _encodable(describe_error(error)))
                raise
            return self._failure(pending, error)
        except BaseException as error:
            if self._kernel.closing or _ends_more_than_the_call(error):
                raise
            return self._failure(pending, error)

    def _failure(self, pending: _Pending, error: BaseException) -> Note:
        text, name = _encodable(describe_error(error)), pending.note.sender
        errors = self._tools[name].errors if pending.invoked else "show"
        if errors == "stop":
            reason = f"{name} failed. Its tool event has the error."  # other agents read a reason
            self._end(pending, Outcome(None, Stop.FAILED, reason))
        if errors != "show":
            pending.hidden_error, text = text, f"{name} failed."
        return _error(pending.call, text)

    @stored.tool_result
    async def _result(self, pending: _Pending) -> object:
        call, tools, taken = pending.call, self._tools, self._taken
        if isinstance(call, Call):
            if call.name not in tools:
                raise LookupError(f"There is no tool {call.name!r}. The tools are: {', '.join(tools) or 'none'}.")
            if self._ends_team(pending):  # last, so that it neither cuts off the others nor waits for them afterwards
                others = [task for task, it in zip(self._tasks, self._calls, strict=True) if not self._ends_team(it)]
                if others:
                    await asyncio.wait(others)
            arguments = await self._approved(pending, tools[call.name])
            self._refuse_after_ending(call.name)
            pending.invoked, self._kept[pending.place] = True, _error(call, _UNFINISHED)
            for invoked in SCOPE.get().invoked:
                invoked.add(call.name)
            return await tools[call.name].invoke(arguments)
        if call is taken:
            return f"Handed off to {call.target}."
        if taken is not None:
            raise LookupError(f"Only one handoff is taken, and that was to {taken.target}.")
        targets = ", ".join(self._job.request.handoffs) or "none"
        raise LookupError(f"Cannot hand off to {call.target!r}. Targets: {targets}.")

    def _ends_team(self, pending: _Pending) -> bool:
        tool = self._tools.get(pending.call.name) if isinstance(pending.call, Call) else None
        return tool is not None and tool.final == "team"

    def _refuse_after_ending(self, tool: str) -> None:
        if self.ending:
            raise PermissionError(f"{tool} was not run: the work was stopped.")

    # People.

    async def _approved(self, pending: _Pending, tool: Tool) -> dict[str, Any]:
        """The arguments with which the tool may run. Raises if it may not."""
        arguments, approval = _arguments(pending, tool), tool.approval
        if approval is None or (
            approval.when and not await is_needed(approval.when, tool.name, typed_arguments(tool, arguments))
        ):
            return arguments
        while (edited := await self._ask(pending, tool, arguments)) is not None:
            pending.change(edited, "A person")
            await self._screen(pending)
            if (arguments := _arguments(pending, tool)) == edited:  # or else the person has yet to see these
                break
        return arguments

    async def _ask(self, pending: _Pending, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """Gives the arguments if the person has changed them."""
        assert tool.approval is not None
        # As they were given, so that the person sees hidden fields too, and no default that differs after a resume.
        given = as_text(arguments, whole=True)
        ask = Approving(tool.name, json.loads(given), functools.partial(_edited, tool), tool.approval.expires)
        if plan := getattr(tool.invoke, "plan", None):
            ask.hold_for(plan(arguments))
        self._refuse_after_ending(tool.name)
        try:
            async with asyncio.timeout(None) as pending.waiting:
                answer = await ask(f"May {self._job.name} call {tool.name} with {given}?")
        except TimeoutError:
            answer = tool.approval.default
        finally:
            pending.waiting = None
        self._refuse_after_ending(tool.name)
        match answer:
            case True:
                return None
            case {"arguments": dict(edited)}:
                return None if as_text(edited) == given else edited
            case {"reason": reason} if reason.strip():
                raise PermissionError(f"{tool.name} was not run: a person refused it, and said: {reason}")
        raise PermissionError(f"{tool.name} was not run: it needs a person's approval, and did not get it.")

    # Guardrails.

    async def _screen(self, pending: _Pending) -> None:
        call = pending.call
        if not isinstance(call, Call) or (tool := self._tools.get(call.name)) is None:
            return

        def note_of(arguments: dict[str, Any]) -> Note:
            return Note(tool.name, "call", as_text(arguments, whole=True), typed_arguments(tool, arguments), call.id)

        try:
            arguments = _arguments(pending, tool)
        except Exception as error:
            pending.refusal = error
            return

        def reread(value: Any) -> Note:
            nonlocal arguments
            given = from_typed(tool, value, arguments) if isinstance(value, dict) else value
            return note_of(arguments := checked_arguments(tool, given))

        note = note_of(arguments)
        checked = await self._job.check("call", note, reread)
        if checked.sent_back:
            pending.refusal = PermissionError(f"{tool.name} was not run: {checked.sent_back}")
        elif checked.ending:
            self._end(pending, checked.ending)
        elif checked.note.text != note.text:
            pending.change(arguments, "A guardrail")

    async def _screen_result(self, pending: _Pending, note: Note) -> Note:
        def reread(value: Any) -> Note:
            new = _result_note(note, value, Any)
            return evolve(new, kind=note.kind, attachments=new.attachments or shown_in(new.text, note.attachments))

        checked = await self._job.check("result", note, reread)
        if checked.ending is None:
            return checked.note
        if not checked.sent_back:
            self._end(pending, checked.ending)
        text = f"{note.sender} was called, but what it gave is withheld. {checked.sent_back}".strip()
        return Note(note.sender, "error", text, None, note.call_id)

    def _record_call(self, pending: _Pending, started: float, usage: Usage) -> None:
        call, note, fields = pending.call, pending.told(), stored.TOOL
        arguments = call.arguments if isinstance(call, Call) else {"target": call.target, "note": call.note}
        ok = note.kind == "result"
        values = self._job.name, self._turn, started, call.id, note.sender, snapshot(arguments), ok, note.text, usage
        if pending.hidden_error:
            self._record((*fields, stored.HIDDEN_ERROR), (*values, pending.hidden_error), note.attachments)
        else:
            self._record(fields, values, note.attachments)


def _arguments(pending: _Pending, tool: Tool) -> dict[str, Any]:
    assert isinstance(pending.call, Call)
    if pending.refusal:
        raise pending.refusal
    try:
        return checked_arguments(tool, pending.call.arguments)
    except ValueError as problem:
        raise ValueError(f"{tool.name} was not run, because of its arguments. {problem}") from None


def _edited(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """As JSON data, which is what a journal gives back."""
    data: dict[str, Any] = json.loads(as_text(arguments, whole=True))
    checked_arguments(tool, snapshot(data))
    return data


def _ends_more_than_the_call(error: BaseException) -> bool:
    """A real cancellation, a crash, or a test's failure, as against what a tool merely raised."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_ends_more_than_the_call, error.exceptions))
    if isinstance(error, asyncio.CancelledError):
        return (task := asyncio.current_task()) is None or task.cancelling() > 0
    if isinstance(error, (SystemExit, KeyboardInterrupt)):
        return threading.current_thread() is threading.main_thread()  # where signals land
    return isinstance(error, AssertionError) or any(it.__module__ == "_pytest.outcomes" for it in type(error).__mro__)


def _joined(results: list[Note]) -> str | list[str | Attachment] | None:
    text, attachments = "\n".join(it.text for it in results), unique(it for note in results for it in note.attachments)
    return [text, *attachments] if attachments else text or None


def _result_note(note: Note, value: Any, annotation: Any) -> Note:
    text = _encodable(as_text(value, annotation))
    return evolve(note, kind="result", text=text, value=value, attachments=shown_in(text, value))


def _error(call: Call | Handoff, text: str) -> Note:
    return Note(call.name if isinstance(call, Call) else "handoff", "error", text, None, call.id)


def _encodable(text: str) -> str:
    """Output that was not UTF-8 holds lone surrogates, which no request or log can carry."""
    return text.encode(errors="backslashreplace").decode()
