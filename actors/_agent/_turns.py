"""An agent's loop for one request: take a turn, run the tools, read the answer."""

import asyncio
import inspect
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ...runtime import now
from ...runtime._core import describe_error, fault, snapshot
from .._replies._actions import Call, Handoff, Reply, as_text
from .._replies._reader import read_reply
from .._replies._schemas import type_name
from .._replies._text import Unreadable
from ._budget import BudgetExceeded
from ._calls import Caller, find_tools, in_words, numbered
from ._job import Job, Request
from ._outcome import Outcome, Stop
from ._scope import SCOPE
from ._seat import Worker
from ._tools import Tool
from ._usage import Usage
from ._view import Note, View

if TYPE_CHECKING:
    from ._agent import Agent

_ONE_TURN = Usage(turns=1)
_TURN = (
    "turn", "agent", "turn", "started", "persona", "conversation", "task", "instruction", "inputs", "history",
    "expects", "options", "tools", "reply", "error", "usage",
)  # fmt: skip


class TurnLoop:
    def __init__(self, agent: "Agent", request: Request, job: Job, worker: Worker) -> None:
        self.agent, self.request, self.job, self.worker = agent, request, job, worker
        self.history, self.since = worker.history, len(worker.history)
        self.expects = job.expects or agent.output
        self.instructions = ""
        self.tools: dict[str, Tool] = {}
        job.detail = lambda: tuple(self.history[self.since :])

    async def run(self) -> Outcome:
        agent, reasks = self.agent, 0
        said = agent.instructions() if callable(agent.instructions) else agent.instructions
        self.instructions = await said if inspect.isawaitable(said) else said
        if agent.tools or self.worker.seat._tools:
            self.tools = await find_tools(agent.name, agent.tools, self.worker.seat._tools)
        caller = Caller(self.tools, self.request.handoffs, self.job, self.worker)
        for turns_left in reversed(range(agent.max_turns)):
            reply, value = await self._turn()
            if reply.calls and reply.complete:
                handoff = await caller.run(reply.calls, turns_left > 0)
                if handoff is not None:
                    return Outcome(handoff)
                continue
            try:
                if not reply.complete:
                    caller.skip(reply.calls, "Not run: the reply was cut off.")
                    raise Unreadable("The reply was cut off. Give a shorter one.")
                return Outcome(read_reply(value, self.expects, self.request.options))
            except Unreadable as problem:
                self.history.append(Note("reader", "correction", str(problem)))
                if (reasks := reasks + 1) > agent.max_reasks:
                    return Outcome(
                        None, Stop.FAILED, f"{agent.name} gave no readable reply in {reasks} tries. {problem}"
                    )
        return Outcome(None, Stop.LIMIT, f"{agent.name} used its {agent.max_turns} turns (max_turns).")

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
            text = "\n".join(filter(None, [reply.text, *map(in_words, reply.calls)])) if reply.calls else reply.text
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
                self._record_turn(view, started, text, error, self.job.own_share(account.bills[first_bill:]))
        self.history.append(Note(self.job.name, "reply", text, reply if reply.calls or reply.opaque else None))
        return reply, value

    def _record_turn(self, view: View, started: float, reply: str | None, error: str | None, usage: Usage) -> None:
        # Without the values behind the texts, which would be copied again in every turn.
        recorded = self.worker.recorded
        recorded += [it if it.value is None else evolve(it, value=None) for it in view.history[len(recorded) :]]
        cell = self.worker.ref._cell
        cell.cause = cell.kernel.record_snapshots(
            cell,
            _TURN,
            self.job.name, view.turn, started, view.persona, snapshot(view.conversation), view.task, view.instruction,
            snapshot(view.inputs), tuple(recorded), type_name(view.expects), view.options, tuple(self.tools), reply,
            error, usage,
        )  # fmt: skip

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
            return evolve(action, calls=numbered(action.calls, self.worker.turns)), action.text
        return Reply(as_text(action)), action
