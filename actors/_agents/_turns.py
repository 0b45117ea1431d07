"""An agent's loop for one request: take a turn, run the tools, read the answer."""

import asyncio
import inspect
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ...runtime import now
from ...runtime._core import describe_error, fail_run, fault, is_fatal, snapshot
from ._actions import Call, Handoff, Reply, as_text
from ._budget import Account, Bill, BudgetExceeded
from ._job import Job, Request
from ._outcome import Outcome, Stop
from ._reading._reader import read_reply
from ._reading._text import Unreadable
from ._scope import SCOPE
from ._seat import Worker
from ._tools import Tool
from ._usage import Usage, total
from ._values import type_name
from ._view import Note, View

if TYPE_CHECKING:
    from ._agent import Agent

_ONE_TURN = Usage(turns=1)


class TurnLoop:
    def __init__(self, agent: "Agent", request: Request, job: Job, worker: Worker) -> None:
        self.agent, self.request, self.job, self.worker = agent, request, job, worker
        self.history, self.since = worker.history, len(worker.history)
        self.expects = job.expects or agent.output
        self.instructions = ""
        self.tools: dict[str, Tool] = {}
        self.findings: list[list[Note]] = []  # a list for each call, which holds its result once it has one
        job.detail = lambda: tuple(self.history[self.since :])

    async def run(self) -> Outcome:
        agent, reasks = self.agent, 0
        said = agent.instructions() if callable(agent.instructions) else agent.instructions
        self.instructions = await said if inspect.isawaitable(said) else said
        if agent.tools or self.worker.seat._tools:
            await self._find_tools()
        for turns_left in reversed(range(agent.max_turns)):
            reply, value = await self._turn()
            if reply.calls and reply.complete:
                handoff = await self._run_calls(reply.calls, turns_left > 0)
                if handoff is not None:
                    return Outcome(handoff)
                continue
            try:
                if not reply.complete:
                    self._skip(reply.calls, "Not run: the reply was cut off.")
                    raise Unreadable("The reply was cut off. Give a shorter one.")
                return Outcome(read_reply(value, self.expects, self.request.options))
            except Unreadable as problem:
                self.history.append(Note("reader", "correction", str(problem)))
                if (reasks := reasks + 1) > agent.max_reasks:
                    return Outcome(
                        None, Stop.FAILED, f"{agent.name} gave no readable reply in {reasks} tries. {problem}"
                    )
        return Outcome(None, Stop.LIMIT, f"{agent.name} used its {agent.max_turns} turns (max_turns).")

    async def _find_tools(self) -> None:
        allowed = SCOPE.get().allowed
        for source in self.agent.tools:
            for tool in (source,) if isinstance(source, Tool) else await source.tools():
                if tool.name in self.tools:
                    raise ValueError(f"{self.agent.name} has two tools named {tool.name!r}. Rename or leave out one.")
                if allowed is None or tool.name in allowed:
                    self.tools[tool.name] = tool
        self.tools.update((tool.name, tool) for tool in self.worker.seat._tools)

    async def _turn(self) -> tuple[Reply, Any]:
        """Uses the policy once. Gives its reply, and the text or value in it."""
        agent, account, started = self.agent, self.job.account, now()
        first_bill = len(account.bills)
        bill = account.reserve(self.job.name, _ONE_TURN)
        self.worker.turns += 1
        view = self._view()
        text, error, refused = None, None, False
        try:
            action = self._injected_fault() or agent.policy(view)
            reply, value = self._as_reply(await action if inspect.isawaitable(action) else action)
            text = "\n".join(filter(None, [reply.text, *map(_call_text, reply.calls)])) if reply.calls else reply.text
        except asyncio.CancelledError:
            error = "It was cancelled."
            raise
        except Exception as raised:
            error = describe_error(raised)
            refused = isinstance(raised, BudgetExceeded) and account.bills[-1] is bill
            raise
        finally:
            if refused:  # a turn that could not pay never started
                bill.settle(Usage())
                self.worker.turns -= 1
            else:
                self._record_turn(view, started, text, error, self._own(account.bills[first_bill:]))
        self.history.append(Note(self.job.name, "reply", text, reply if reply.calls or reply.opaque else None))
        return reply, value

    def _record_turn(self, view: View, started: float, reply: str | None, error: str | None, usage: Usage) -> None:
        # Without the values behind the texts, which would be copied again in every turn.
        recorded = self.worker.recorded
        recorded += [it if it.value is None else evolve(it, value=None) for it in view.history[len(recorded) :]]
        self._record(
            "turn",
            agent=self.job.name,
            turn=view.turn,
            started=started,
            persona=view.persona,
            conversation=view.conversation,
            task=view.task,
            instruction=view.instruction,
            inputs=view.inputs,
            history=tuple(recorded),
            expects=type_name(view.expects),
            options=view.options,
            tools=tuple(self.tools),
            reply=reply,
            error=error,
            usage=usage,
        )

    def _view(self) -> View:
        agent, request = self.agent, self.request
        return View(
            agent=agent.name,
            task=request.task,
            persona="\n".join(filter(None, [agent.role and f"Your role: {agent.role}", self.instructions])),
            instruction=request.instruction,
            inputs=request.inputs,
            history=tuple(self.history),
            since=self.since,
            conversation=SCOPE.get().conversation,
            expects=self.expects,
            options=request.options,
            handoffs=request.handoffs,
            tools=tuple(self.tools.values()),
            turn=self.worker.turns,
        )

    def _injected_fault(self) -> Reply | None:
        if self.worker.ref._cell.kernel.scheduler is None:
            return None
        # It takes the policy's place, so that a script keeps its line for the next turn.
        if self.expects is not str and fault("unreadable", self.job.name):
            return Reply("Hmm, let me think about that.")
        return Reply("Well, the", complete=False) if fault("cut_off", self.job.name) else None

    def _as_reply(self, action: Any) -> tuple[Reply, Any]:
        if type(action) is str:
            return Reply(action), action
        if (action := snapshot(action)) is None:
            raise TypeError(
                f"The policy of {self.agent.name} returned None. Return text, a value, a Call or a Handoff."
            )
        calls = action if isinstance(action, (list, tuple)) else [action]
        if calls and all(isinstance(call, (Call, Handoff)) for call in calls):
            action = Reply(calls=calls)
        if isinstance(action, Reply):
            return action.numbered(self.worker.turns), action.text
        return Reply(as_text(action)), action

    async def _run_calls(self, calls: tuple[Call | Handoff, ...], more_turns: bool) -> Handoff | None:
        """Gives every call exactly one result. Of several handoffs, the first to a known target is taken."""
        targets = self.request.handoffs
        handoff = next((call for call in calls if isinstance(call, Handoff) and call.target in targets), None)
        if handoff is None and not more_turns:
            self._skip(calls, "Not run: no turn is left in which to read the result.")
            return None
        self.job.kept = self._found
        tasks = [asyncio.create_task(self._run_call(call, handoff)) for call in calls]
        try:
            self.history += await asyncio.gather(*tasks)
        except BudgetExceeded as refusal:  # the history may be read again, and needs a result for every call
            for call, task in zip(calls, tasks, strict=True):
                ended = task.done() and not task.cancelled() and task.exception() is None
                self.history.append(task.result() if ended else Note(_name(call), "error", str(refusal), None, call.id))
            raise
        finally:
            for task in tasks:
                task.cancel()
        return handoff

    def _found(self) -> str | None:
        """The tools' results, which are the work so far."""
        return "\n".join(note.text for notes in self.findings for note in notes) or None

    def _own(self, bills: list[Bill]) -> Usage:
        """Without what a team that was called from here spent, since its own turns record that."""
        return total([bill.usage for bill in bills if bill.job is self.job])

    def _skip(self, calls: tuple[Call | Handoff, ...], why: str) -> None:
        for call in calls:
            self.history.append(Note(_name(call), "error", why, None, call.id))
            self._record_call(call, self.history[-1], now(), Usage())

    async def _run_call(self, call: Call | Handoff, taken: Handoff | None) -> Note:
        started, account, finding = now(), Account(self.job.account), list[Note]()
        SCOPE.set(evolve(SCOPE.get(), account=account))
        self.findings.append(finding)
        note = Note(_name(call), "error", "It was cancelled.", None, call.id)
        try:
            value = snapshot(await self._result(call, taken))
            note = Note(_name(call), "result", _encodable(as_text(value)), value, call.id)
            finding += [note] if isinstance(call, Call) else []
        except Exception as error:
            note = evolve(note, text=_encodable(describe_error(error)))
            if is_fatal(error):
                fail_run(error)  # at once, so that no other call acts after it
            if is_fatal(error) or (isinstance(error, BudgetExceeded) and self.job.account.refusal):
                raise
        finally:
            self._record_call(call, note, started, self._own(account.bills))
        return note

    def _record_call(self, call: Call | Handoff, note: Note, started: float, usage: Usage) -> None:
        self._record(
            "tool",
            agent=self.job.name,
            turn=self.worker.turns,
            started=started,
            id=call.id,
            name=note.sender,
            arguments=call.arguments if isinstance(call, Call) else {"target": call.target, "note": call.note},
            ok=note.kind == "result",
            result=note.text,
            usage=usage,
        )

    async def _result(self, call: Call | Handoff, taken: Handoff | None) -> Any:
        if isinstance(call, Call):
            if call.name not in self.tools:
                raise LookupError(f"There is no tool {call.name!r}. The tools are: {', '.join(self.tools) or 'none'}.")
            return await self.tools[call.name].call(self.job.name, call.arguments)
        if call is taken:
            return f"Handed off to {call.target}."
        if taken is not None:
            raise LookupError(f"Only one handoff is taken, and that was to {taken.target}.")
        raise LookupError(f"Cannot hand off to {call.target!r}. Targets: {', '.join(self.request.handoffs) or 'none'}.")

    def _record(self, kind: str, /, **fields: Any) -> None:
        cell = self.worker.ref._cell
        cell.cause = cell.kernel.record(cell, kind, **fields)


def _encodable(text: str) -> str:
    """Output that was not UTF-8 holds lone surrogates, which no request or log can carry."""
    return text.encode(errors="backslashreplace").decode()


def _name(call: Call | Handoff) -> str:
    return call.name if isinstance(call, Call) else "handoff"


def _call_text(call: Call | Handoff) -> str:
    if isinstance(call, Call):
        return f"call {call.name} {as_text(call.arguments)}"
    return f"hand off to {call.target}: {call.note}" if call.note else f"hand off to {call.target}"
