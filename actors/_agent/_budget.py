"""Budgets, and the chain of accounts through which a child's spending reaches every budget above it."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from attrs import evolve, field, frozen

from ...runtime import CallboardError, now
from ...runtime._core import check_count, check_seconds, fail_run, snapshot, touch
from .. import _stored as stored
from ._scope import SCOPE
from ._usage import FREE, Usage, dollars, shares, total


class BudgetExceeded(CallboardError):
    """A budget has no room for the next turn or call."""


@stored.budget
@frozen(kw_only=True)
class Budget:
    """The most that an agent, a pattern or a run may use, with all that is below it."""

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

    __slots__ = ("_accounts", "agent", "job", "usage")

    def __init__(self, agent: str, accounts: list["Account"]) -> None:
        self.agent, self._accounts, self.usage, self.job = agent, accounts, _NOTHING, SCOPE.get().job

    def settle(self, usage: Usage) -> None:
        """Replaces the estimate with what was really used, unless an outcome has reported the estimate already."""
        usage = _checked(usage)
        if not any(account.closed for account in self._accounts):
            self._replace(usage)

    def _replace(self, usage: Usage) -> None:
        for account in self._accounts:
            if account.spent:
                touch(account)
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


class Account:
    """What has been spent at one place in a team, and below it."""

    __slots__ = ("bills", "budget", "closed", "name", "parent", "refusal", "spent")

    def __init__(self, parent: "Account | None", budget: Budget | None = None, name: str = "") -> None:
        self.parent, self.budget, self.name = parent, budget, name
        self.bills: list[Bill] = []
        self.closed = False  # whether an outcome has reported it
        self.refusal = ""  # why a budget here or above turned down something below
        self.spent: dict[str, Decimal | int] = {}
        if budget is not None:
            caps = ("turns", "model_calls", "tokens", "usd")
            self.spent = {cap: FREE if cap == "usd" else 0 for cap in caps if getattr(budget, cap) is not None}

    @property
    def usage(self) -> Usage:
        agents = shares([(bill.agent, bill.usage) for bill in self.bills if bill.usage.turns or bill.usage != _NOTHING])
        return total([usage for _, usage in agents], agents)

    def carry_over(self, usage: Usage) -> None:
        """Counts earlier spending against this budget."""
        Bill("", [self]).settle(usage)

    def reserve(self, agent: str, usage: Usage) -> Bill:
        chain: list[Account] = []
        account: Account | None = self
        while account is not None:
            if not account.closed:
                chain.append(account)
            if account.spent and (refusal := account._refuse(agent, usage)):
                for below in chain:
                    below.refusal = below.refusal or refusal
                raise BudgetExceeded(refusal)
            account = account.parent
        bill = Bill(agent, chain)
        bill._replace(usage)
        for account in chain:
            account.bills.append(bill)
        return bill

    def _refuse(self, agent: str, usage: Usage) -> str:
        touch(self)
        for name, spent in self.spent.items():
            cap, wanted = getattr(self.budget, name), getattr(usage, name)
            if wanted is None:
                error = CallboardError(
                    f"{self.name} has a cap of ${cap}, but the price of {agent}'s model is unknown. "
                    "Give the model a price, or cap tokens instead."
                )
                fail_run(error)
                raise error
            if wanted and spent + wanted > cap:
                return f"The budget of {self.name} allows {name}={cap}: {spent} used, and {agent} needs {wanted} more."
        return ""


def spend(usage: Usage) -> Bill:
    """Reserves `usage` against every budget above the caller, or raises `BudgetExceeded`.

    A policy that calls a model reserves its estimate first, and settles the bill afterwards.
    """
    scope = SCOPE.get()
    if scope.account is None:
        raise CallboardError("spend() works only in a policy, a tool or a member of a team, or under spending().")
    return scope.account.reserve(scope.name, _checked(usage))


@contextmanager
def spending(budget: Budget | None = None) -> Iterator[Account]:
    """Puts every team that is called in the block under one budget. What it gives has their `.usage`."""
    check_budget(budget)
    scope, start = SCOPE.get(), now()
    account, deadline = Account(scope.account, budget, "the run"), scope.deadline
    if budget is not None and budget.seconds is not None:
        deadline = min(deadline, start + budget.seconds)
    token = SCOPE.set(evolve(scope, account=account, deadline=deadline))
    try:
        yield account
    finally:
        SCOPE.reset(token)
