"""An agent, and its work on one job: take a turn, run the tools, read the answer."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from attrs import evolve, field, frozen
from typing_extensions import TypeForm

from ...runtime._core import advice, check_count, describe_error, is_answered_by_hand, snapshot
from .. import _stored as stored
from .._replies._actions import Call, Citation, Handoff, Reply, as_text, reply_in
from .._replies._reader import read_reply, reply_schema
from .._replies._schemas import type_name
from .._replies._text import Unreadable
from ._budget import ONE_TURN, SCOPE, Budget, BudgetExceeded, Scope, Usage, check_budget
from ._by_hand import by_hand
from ._calls import Caller, Calls
from ._conversation import call_ids, seen_by, unused, with_id
from ._generics import A, unstated
from ._guardrails import Guardrail, as_guardrails
from ._job import Job
from ._outcome import Outcome, Stop
from ._seat import Team
from ._tools import Tool, Toolset, any_outdated, as_tool, with_servers
from ._view import Note, View
from ._worker import Worker

Policy = Callable[[View], Any]


def _policy(policy: Policy | str) -> Policy:
    if isinstance(policy, str) or (not callable(policy) and hasattr(policy, "request_stream")):  # or Pydantic AI's
        from .. import Model  # models are built on agents, and load on first use

        return Model(policy)
    if not callable(policy):
        raise TypeError(f"A policy is a function of a View, a Scripted([...]) or a model's name, not {policy!r}.")
    return policy


def _tools(tools: Iterable[Tool | Toolset | Callable[..., Any]]) -> tuple[Tool | Toolset, ...]:
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise TypeError(f"tools must be a list, as in tools=[search], not {tools!r}.")
    return tuple(tool if isinstance(tool, Toolset) else as_tool(tool) for tool in tools)


@frozen
class Agent(Team[A]):
    """Takes turns until its policy gives an answer, running the tools that the policy calls for.

    Inside a run, `await agent(task)` gives an `Outcome`. Each call has actors of its own, so calls may overlap.

    - `policy` is a function of a `View`, a `Scripted`, a `Model` or a model's name.
    - `role` and `instructions` are its persona, which the policy sees in every turn. `instructions` may be a
      function, which is called for each request and may await an effect, such as one that reads the date.
    - `description` is what a router, a supervisor or a calling agent is told about it.
    - `tools` are typed functions, effects, agents, patterns, `Tool`s or `Toolset`s.
    - `output` is the type of its answer, unless a pattern asks for another. A type that a model could not give, or
      that could not be recorded, is refused. If it is left out, the policy's own value is passed on as it is, so a
      type checker takes the answer for `Any`. Write `output=str` to have it taken for text.
    - `max_turns` bounds one request. The agent then stops with "limit", and its tools' results are the answer. The
      calls of the last turn are not run, since nothing could read their results, unless all are `final`.
    - `max_reasks` is how often it is asked again after a reply that is unreadable, cut off or sent back.
    - `budget` is a `Budget`, and `guardrails` a list of `Guardrail`s.

    The calls of one turn run concurrently. Each gets exactly one result, in the order of the calls. Of several
    handoffs in one reply, the first to a known target is taken.
    """

    name: str
    policy: Policy = field(converter=_policy)
    role: str = field(default="", kw_only=True)
    description: str = field(default="", kw_only=True)
    instructions: str | Callable[[], str | Awaitable[str]] = field(default="", kw_only=True)
    tools: tuple[Tool | Toolset, ...] = field(default=(), kw_only=True, converter=_tools)
    output: TypeForm[A] = field(default=unstated(str), kw_only=True)  # with str, a policy's own value passes as it is
    max_turns: int = field(default=10, kw_only=True)
    max_reasks: int = field(default=2, kw_only=True)
    budget: Budget | None = field(default=None, kw_only=True, converter=check_budget)
    guardrails: tuple[Guardrail, ...] = field(default=(), kw_only=True, converter=as_guardrails, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ValueError(f"An agent needs a name, as in Agent('critic', policy), not {self.name!r}.")
        check_count("max_turns", self.max_turns)
        check_count("max_reasks", self.max_reasks, 0)
        if self.output is not str:
            try:
                reply_schema(self.output)
            except TypeError as error:
                raise TypeError(f"The output of {self.name} is not a type that a model can give. {error}") from None
        names = [tool.name for tool in self.tools if isinstance(tool, Tool)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{self.name} has two tools named {twice[0]!r}. Rename one with tool(f, name=...).")

    @property
    def _worker_class(self) -> type[Worker]:
        return AgentWorker


@stored.worker
class AgentWorker(Worker):
    member: Agent

    def __init__(self, member: Agent, scope: Scope, tools: Sequence[Tool]) -> None:
        super().__init__(member, scope, tools)
        self._history: list[Note] = []
        self._recorded: list[Note] = []  # the history, as the transcript holds it
        self._turns = 0
        self._conversation: tuple[Note, ...] = ()  # as much of it as this agent is shown

    @stored.agent_work
    async def run(self, job: Job) -> Outcome:
        agent, history, since, reasks = self.member, self._history, len(self._history), 0
        job.detail = lambda: tuple(history[since:])
        instructions = agent.instructions if type(agent.instructions) is str else await _said(agent.instructions)
        tools = await self._find_tools() if agent.tools or self.lent_tools else {}
        caller = Caller(job, history, self._join_conversation(job), self.record)
        for turns_left in reversed(range(agent.max_turns)):
            if tools and any_outdated(tools):
                tools = await self._find_tools()
            reply, value = await self._turn(job, with_servers(instructions, tools), tools, since)
            if not reply.complete:
                caller.skip(reply.calls, "Not run: the reply was cut off.", self._turns)
                outcome, correction = self._unreadable(advice.GIVE_SHORTER, reasks)
            elif not reply.calls:
                outcome, correction = await self._read(job, value, job.expects or agent.output, reasks)
                job.provenance.from_agent(outcome.answer)
            elif not ((handoff := _handoff_in(reply, job)) or turns_left or _all_final(reply.calls, tools)):
                caller.skip(reply.calls, "Not run: no turn is left in which to read the result.", self._turns)
                continue
            else:
                await caller.run(reply, tools, handoff, self._turns)
                if caller.ending:
                    return caller.ending
                if handoff and not caller.ends_team:
                    job.provenance.handed_off(handoff.note)
                    return Outcome(handoff)
                if caller.final is None:
                    continue
                outcome, correction = await self._read_result(job, caller.final, caller.ends_team, reasks)
            if correction is not None:
                history.append(correction)
            if correction is None or (reasks := reasks + 1) > agent.max_reasks:
                return outcome
        return Outcome(None, Stop.LIMIT, f"{agent.name} used its {agent.max_turns} turns (max_turns).")

    async def _read(self, job: Job, value: Any, expects: Any, reasks: int) -> tuple[Outcome, Note | None]:
        """The outcome if this is its last word, and what to tell it if it should answer again."""
        try:
            answer = read_reply(value, expects, job.request.options)
        except Unreadable as problem:
            return self._unreadable(str(problem), reasks)
        if not job.guard.covers("answer"):
            return Outcome(answer), None
        checked = await self.check_answer(job, answer, expects)
        correction = Note("guardrail", "correction", checked.sent_back) if checked.sent_back else None
        return checked.ending or Outcome(checked.note.value), correction

    def _unreadable(self, problem: str, reasks: int) -> tuple[Outcome, Note | None]:
        reason = f"{self.member.name} gave no readable reply in {reasks + 1} tries. {problem}"
        return Outcome(None, Stop.FAILED, reason), Note("reader", "correction", problem)

    async def _read_result(self, job: Job, result: Note, ends_team: bool, reasks: int) -> tuple[Outcome, Note | None]:
        """`_read`, for a final tool. An answer for the team is text, whatever the agent was asked for."""
        expects = str if ends_team and not job.called else job.expects or self.member.output
        outcome, correction = await self._read(job, _answer_in(result, expects), expects, reasks)
        job.provenance.from_tools(outcome.answer)
        if ends_team and outcome.done:
            job.end_team(evolve(outcome, reason=f"{job.name} ended the work with {result.sender}."))
        return outcome, correction

    def _join_conversation(self, job: Job) -> list[Note]:
        """Gives the list in which to keep what this agent is to be shown again in the next task."""
        scope, inputs = SCOPE.get(), job.request.inputs
        if not (scope.conversation or scope.kept_work):
            return []
        path = "/".join(scope.path[1:] or scope.path)
        self._conversation = seen_by(path, scope.conversation)
        kept = scope.kept_work.work_of(path) if scope.kept_work else []
        kept += inputs if any(note.kind == "handoff" for note in inputs) else ()
        return kept

    async def _find_tools(self) -> dict[str, Tool]:
        """Those of its own that the patterns above it allow, and those that its pattern has lent it."""
        allowed, tools = SCOPE.get().allowed, dict[str, Tool]()
        for source in self.member.tools:
            for tool in (source,) if isinstance(source, Tool) else await source.tools():
                if tool.name in tools:
                    raise ValueError(f"{self.member.name} has two tools named {tool.name!r}. Rename or leave out one.")
                if allowed is None or tool.name in allowed:
                    tools[tool.name] = tool
        return tools | {tool.name: tool for tool in self.lent_tools}

    async def _turn(self, job: Job, instructions: str, tools: dict[str, Tool], since: int) -> tuple[Reply, Any]:
        """Uses the policy once. Gives its reply, and the text or value in it."""
        agent, request, account, kernel = self.member, job.request, job.account, self.cell.kernel
        started, first_bill = kernel.now / 1e9, len(account.bills)
        bill = account.reserve(job.name, ONE_TURN)
        self._turns += 1
        view = View(
            agent=agent.name,
            task=request.task,
            persona=_persona(agent.role, instructions),
            instruction=request.instruction,
            inputs=request.inputs,
            history=tuple(self._history),
            since=since,
            conversation=self._conversation,
            expects=job.expects or agent.output,
            options=request.options,
            handoffs=request.handoffs,
            tools=tuple(tools.values()),
            turn=self._turns,
            attachments=SCOPE.get().attachments,
        )
        text, error, refused = None, None, False
        citations: tuple[Citation, ...] = ()
        try:
            policy = by_hand if is_answered_by_hand(kernel, view.turn) else agent.policy
            action = (kernel.explored and self._injected_fault(job, view)) or policy(view)
            reply, value = self._as_reply(await action if inspect.isawaitable(action) else action)
            text = in_words(reply)
            if citations := reply.citations:
                job.cite(citations)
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
                self._turns -= 1
            else:
                # Without the values behind the texts, which would be copied again in every turn.
                recorded = self._recorded
                for note in view.history[len(recorded) :]:
                    recorded.append(note if note.value is None else evolve(note, value=None))
                values = (
                    job.name, view.turn, started, view.persona, snapshot(view.conversation), view.task,
                    view.instruction, snapshot(view.inputs), tuple(recorded), type_name(view.expects), view.options,
                    tuple(tools), text, error, job.own_share(account.bills[first_bill:]),
                )  # fmt: skip
                self.record(stored.TURN, values, view.attachments, citations)
        self._history.append(Note(job.name, "reply", text, reply if reply.calls or reply.opaque else None))
        return reply, value

    def _injected_fault(self, job: Job, view: View) -> Reply | None:
        """It takes the policy's place, so that a script keeps its line for the next turn."""
        if view.expects is not str and self.cell.kernel.fault("unreadable", job.name):
            return Reply("Hmm, let me think about that.")
        return Reply("Well, the", complete=False) if self.cell.kernel.fault("cut_off", job.name) else None

    def _as_reply(self, action: Any) -> tuple[Reply, Any]:
        if type(action) is str:
            return Reply(action), action
        if (action := snapshot(action)) is None:
            raise TypeError(
                f"The policy of {self.member.name} returned None. Return text, a value, a Call or a Handoff."
            )
        if (reply := reply_in(action)) is not None:
            return evolve(reply, calls=_numbered(reply.calls, self._turns, call_ids(self._conversation))), reply.text
        return Reply(as_text(action)), action


async def _said(instructions: Any) -> Any:
    said = instructions() if callable(instructions) else instructions
    return await said if inspect.isawaitable(said) else said


def _persona(role: str, instructions: str) -> str:
    return "\n".join(filter(None, [role and f"Your role: {role}", instructions])) if role or instructions else ""


def _handoff_in(reply: Reply, job: Job) -> Handoff | None:
    return next((it for it in reply.calls if isinstance(it, Handoff) and it.target in job.request.handoffs), None)


def _all_final(calls: Calls, tools: dict[str, Tool]) -> bool:
    return all(isinstance(call, Call) and call.name in tools and tools[call.name].final for call in calls)


def _answer_in(result: Note, expects: Any) -> Any:
    if expects is not str:
        return result.text if result.value is None else result.value
    return [result.text, *result.attachments] if result.attachments else result.text


def _numbered(calls: Calls, turn: int, earlier: set[str]) -> Calls:
    """With an id of its own on every call."""
    by_id: dict[str, Call | Handoff] = {}
    for index, call in enumerate(calls, 1):
        id = call.id if call.id and call.id not in by_id else f"call_{turn}_{index}"
        by_id[id] = with_id(call, unused(id, earlier))
    return tuple(by_id.values())


def in_words(reply: Reply) -> str:
    return "\n".join(filter(None, [reply.text, *map(_call_in_words, reply.calls)])) if reply.calls else reply.text


def _call_in_words(call: Call | Handoff) -> str:
    if isinstance(call, Call):
        return f"call {call.name} {as_text(call.arguments, whole=True)}"
    return f"hand off to {call.target}: {call.note}" if call.note else f"hand off to {call.target}"
