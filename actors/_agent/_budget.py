"""What work uses, and the chain of accounts through which its spending reaches every budget above it."""

import asyncio
import inspect
import math
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from decimal import Decimal, InvalidOperation
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import field, fields, frozen

from ...runtime import CallboardError, now
from ...runtime._core import (
    advice,
    check_count,
    check_seconds,
    current_kernel,
    fail_run,
    pay_again,
    run_variable,
    snapshot,
)
from .. import _stored as stored
from .._replies._attachments import Attachment, unique

if TYPE_CHECKING:
    from ._conversation import KeptWork
    from ._guardrails import Guardrail
    from ._job import Job
    from ._view import Note

FREE = Decimal(0)


def dollars(amount: Decimal | float | str | None) -> Decimal | None:
    if amount is None or amount is FREE:
        return amount
    try:
        exact = amount if isinstance(amount, Decimal) else Decimal(str(amount))
    except InvalidOperation:
        exact = Decimal("NaN")
    if not exact.is_finite() or exact < 0:
        raise ValueError(f"An amount of dollars must be a number, zero or more, not {amount!r}.")
    return exact


@stored.usage
@frozen(repr=False, slots=False)
class Usage:
    """What a piece of work used.

    `usd` is None if any call's price is unknown. Cached tokens are part of the input, reasoning of the output.
    """

    turns: int = 0
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    usd: Decimal | None = field(default=FREE, converter=dollars)
    agents: tuple[tuple[str, "Usage"], ...] = ()

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def by_agent(self) -> dict[str, "Usage"]:
        return dict(self.agents)

    def __repr__(self) -> str:
        """Without what is zero, and without the agents' shares, which `by_agent` has."""
        figures = {it.name: getattr(self, it.name) for it in fields(Usage) if it.name != "agents"}
        return f"Usage({', '.join(f'{name}={figure!r}' for name, figure in figures.items() if figure != 0)})"

    def __add__(self, other: "Usage") -> "Usage":
        return total([self, other], shares([*self.agents, *other.agents]))


def total(parts: Sequence[Usage], agents: tuple[tuple[str, Usage], ...] = ()) -> Usage:
    if len(parts) == 1 and not (agents or parts[0].agents):
        return parts[0]
    turns = calls = read = written = cached = reasoning = 0
    usd: Decimal | None = FREE
    for part in parts:
        turns += part.turns
        calls += part.model_calls
        read += part.input_tokens
        written += part.output_tokens
        cached += part.cached_tokens
        reasoning += part.reasoning_tokens
        if part.usd is not FREE:
            usd = None if usd is None or part.usd is None else usd + part.usd
    return Usage(turns, calls, read, written, cached, reasoning, usd, agents)


def shares(parts: Iterable[tuple[str, Usage]]) -> tuple[tuple[str, Usage], ...]:
    """Each agent's total, by name, so that the order in which they spent does not show."""
    grouped: dict[str, list[Usage]] = {}
    for agent, part in parts:
        grouped.setdefault(agent, []).append(part)
    return tuple([(agent, total(grouped[agent])) for agent in sorted(grouped)])


class BudgetExceeded(CallboardError):
    """A budget has no room for the next turn or call."""


@stored.budget
@frozen(kw_only=True)
class Budget:
    """The most that an agent, a pattern or a run may use, with all that is below it.

    A call's cost is reserved before it starts, and a call that is cancelled is charged what it reserved. A budget
    that refuses a call stops its owner with "budget", and nothing around it. `seconds` stops it with "timeout".

    A member's budget spans all its requests in one call of the team, except that `seconds` is for each request. The
    budget of a team that is given a conversation covers the whole chat. Under a cap on `usd`, a call whose price is
    unknown fails the run.
    """

    turns: int | None = None
    model_calls: int | None = None
    tokens: int | None = None
    usd: Decimal | None = field(default=None, converter=dollars)
    seconds: float | None = None

    def __attrs_post_init__(self) -> None:
        for name in ("turns", "model_calls", "tokens"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 0)
        if self.seconds is not None:
            check_seconds("seconds", self.seconds)


def check_budget(budget: Budget | None) -> Budget | None:
    if budget is not None and not isinstance(budget, Budget):
        raise TypeError(f"A budget is a Budget, such as Budget(usd=5) or Budget(tokens=10_000), not {budget!r}.")
    return budget


class Bill:
    """One reservation. It counts as spent from the start, so a call that never reports back is paid for."""

    __slots__ = ("_accounts", "agent", "own", "usage")

    def __init__(self, agent: str, accounts: list["Account"]) -> None:
        self.agent, self._accounts, self.usage = agent, accounts, _NOTHING
        self.own = (job := SCOPE.get().job) and job.account  # not the job, which would wait for the collector

    @property
    def is_capped(self) -> bool:
        """Whether its tokens or dollars count against a cap."""
        return any(account.spent.keys() & {"tokens", "usd"} for account in self._accounts)

    def settle(self, usage: Usage) -> None:
        """Replaces the estimate with what was really used, unless an outcome has reported the estimate already."""
        usage = _checked(usage)
        if not any(account.closed for account in self._accounts):
            self.replace(usage)

    def count_lost(self, account: "Account", estimate: Usage) -> None:
        """A crash has cut the call short. Nobody knows what that one cost, and the next needs room of its own."""
        if self.usage is estimate:  # or it has been settled, and this is another call
            account.reserve(self.agent, estimate)

    def replace(self, usage: Usage) -> None:
        for account in self._accounts:
            if account.spent:
                current_kernel("Spending").touch(account)
                for name in account.spent:
                    account.spent[name] += (getattr(usage, name) or 0) - (getattr(self.usage, name) or 0)
        self.usage = usage


def _checked(usage: Usage) -> Usage:
    if not isinstance(usage, Usage):
        raise TypeError(f"Spending is a Usage, such as Usage(model_calls=1, output_tokens=200), not {usage!r}.")
    if min(usage.turns, usage.model_calls, usage.input_tokens, usage.output_tokens) < 0:
        raise ValueError(f"Spending cannot be negative: {usage!r}.")
    return snapshot(usage)  # here, so that no total needs it


_NOTHING = Usage()
ONE_TURN = Usage(turns=1)


@lru_cache(maxsize=1024)
def _one_turn_of(agent: str) -> Usage:
    """What most jobs of a scripted team use."""
    return total([ONE_TURN], ((agent, ONE_TURN),))


class Account:
    """What has been spent at one place in a team, and below it."""

    __slots__ = ("bills", "budget", "closed", "in_flight", "name", "parent", "refusal", "spent", "waiting")

    def __init__(self, parent: "Account | None", budget: Budget | None = None, name: str = "") -> None:
        self.parent, self.budget, self.name = parent, budget, name
        self.bills: list[Bill] = []
        self.closed = False  # whether an outcome has reported it
        self.refusal = ""  # why a budget here or above turned down something below
        self.spent: dict[str, Decimal | int] = {}
        if budget is not None:
            self.in_flight: list[Bill] = []  # estimates under a cap here, for calls that have not ended
            self.waiting: list[asyncio.Event] = []  # calls that lack room until one of those ends
            caps = ("turns", "model_calls", "tokens", "usd")
            self.spent = {cap: FREE if cap == "usd" else 0 for cap in caps if getattr(budget, cap) is not None}

    @property
    def usage(self) -> Usage:
        spent = [(bill.agent, bill.usage) for bill in self.bills if bill.usage.turns or bill.usage != _NOTHING]
        if len(spent) == 1 and spent[0][1] is ONE_TURN:
            return _one_turn_of(spent[0][0])
        agents = shares(spent)
        return total([usage for _, usage in agents], agents)

    def close(self) -> Usage:
        self.closed = True
        return self.usage

    def carry_over(self, usage: Usage) -> None:
        """Counts earlier spending against this budget."""
        Bill("", [self]).settle(usage)

    def reserve(self, agent: str, usage: Usage) -> Bill:
        chain: list[Account] = []
        account: Account | None = self
        while account is not None:
            if not account.closed:
                chain.append(account)
            if account.spent and (refusal := account.refusal_of(agent, usage)):
                for below in chain:
                    below.refusal = below.refusal or refusal
                raise BudgetExceeded(refusal)
            account = account.parent
        bill = Bill(agent, chain)
        bill.replace(usage)
        for account in chain:
            account.bills.append(bill)
        return bill

    def capped(self) -> Iterator["Account"]:
        """Those with a cap, from this one up."""
        account: Account | None = self
        while account is not None:
            if account.spent:
                yield account
            account = account.parent

    def crowded(self, usage: Usage) -> "Account | None":
        """One in which only estimates leave no room for `usage`. There is none if it fits, or never will."""
        found = None
        for account in self.capped():
            current_kernel("Spending").touch(account)
            for name, spent in account.spent.items():
                wanted = getattr(usage, name)
                if wanted and (lacking := spent + wanted - getattr(account.budget, name)) > 0:
                    estimated = sum(getattr(bill.usage, name) or 0 for bill in account.in_flight)
                    if name not in ("tokens", "usd") or estimated < lacking:
                        return None
                    found = found or account
        return found

    def refusal_of(self, agent: str, usage: Usage) -> str:
        current_kernel("Spending").touch(self)
        for name, spent in self.spent.items():
            cap, wanted = getattr(self.budget, name), getattr(usage, name)
            if wanted is None:
                unknown = f"{self.name} has a cap of ${cap}, but the price of {agent}'s model is unknown."
                error = CallboardError(f"{unknown} {advice.GIVE_PRICE}.")
                fail_run(error)
                raise error
            if wanted and spent + wanted > cap:
                allows = advice.ALLOWS.format(budget=self.name, name=name, cap=cap)
                return f"The budget of {allows} {spent} used, and {agent} needs {wanted} more."
        return ""


def spend(usage: Usage) -> Bill:
    """Reserves `usage` against every budget above the caller, or raises `BudgetExceeded`.

    A policy or a tool that costs money calls `bill = spend(Usage(...))` with its estimate first, and
    `bill.settle(Usage(...))` with the real figures afterwards.
    """
    scope = SCOPE.get()
    if scope.account is None:
        raise CallboardError("spend() works only in a policy, a tool or a member of a team, or under spending().")
    bill = scope.account.reserve(scope.name, _checked(usage))
    pay_again.set(partial(bill.count_lost, scope.account, bill.usage))
    return bill


@asynccontextmanager
async def reserving(estimate: Usage) -> AsyncIterator[Bill]:
    """`spend`, around a call. If only the estimates of other calls leave it no room, it waits for them to end."""
    account = SCOPE.get().account
    while account is not None and (crowded := account.crowded(estimate)):
        crowded.waiting.append(room := asyncio.Event())
        await room.wait()
    bill = spend(estimate)
    capped = list(account.capped()) if account else []
    for above in capped:
        above.in_flight.append(bill)
    try:
        yield bill
    finally:
        for above in capped:
            above.in_flight.remove(bill)
            while above.waiting:
                above.waiting.pop(0).set()


@contextmanager
def spending(budget: Budget | None = None) -> Iterator[Account]:
    """Puts every team that is called in the block under one budget. What it gives has their `.usage`."""
    check_budget(budget)
    scope, start = SCOPE.get(), now()
    account, deadline = Account(scope.account, budget, advice.THE_RUN), scope.deadline
    if budget is not None and budget.seconds is not None:
        deadline = min(deadline, start + budget.seconds)
    token = SCOPE.set(scope._replace(account=account, deadline=deadline))
    try:
        yield account
    finally:
        SCOPE.reset(token)


class Scope(NamedTuple):
    """What a member inherits from all that is above it, also through tools and plain functions."""

    name: str = "main"
    account: "Account | None" = None
    job: "Job | None" = None
    attachments: tuple["Attachment", ...] = ()
    path: tuple[str, ...] = ()  # the members from the team that was given the conversation down to here
    allowed: frozenset[str] | None = None  # the tools that may be used; None for all
    conversation: tuple["Note", ...] = ()
    deadline: float = math.inf
    kept_work: "KeptWork | None" = None  # if the conversation keeps all
    guardrails: tuple["Guardrail", ...] = ()  # of the patterns above
    checked_task: str | None = None  # one that those have passed
    invoked: tuple[set[str], ...] = ()  # for each agent above that is a tool, the tools that have run below it
    muted: bool = False  # whether a model's text must not be streamed

    def of_job(self, job: "Job") -> "Scope":
        attachments = unique(self.attachments + given) if (given := job.request.attachments) else self.attachments
        path = (*self.path, job.name) if self.kept_work else ()
        # These are the first five fields. `_replace` is several times as slow, and every job comes here.
        return Scope(job.name, job.account, job, attachments, path, *self[5:])


SCOPE: ContextVar[Scope] = run_variable("scope", Scope())


async def call_aside(function: Callable[[Any], Any], argument: object, **changes: Any) -> Any:
    """For a check or a summary, which costs money like the team's work, but is no part of it."""
    token = SCOPE.set(SCOPE.get()._replace(job=None, kept_work=None, guardrails=(), muted=True, **changes))
    try:
        result = function(argument)
        return await result if inspect.isawaitable(result) else result
    finally:
        with suppress(ValueError):  # an abandoned run's tasks are closed from outside their contexts
            SCOPE.reset(token)
