"""The work of `routes`: a router's choices for a table, a share at a time, here or on workers.

A share is 200 requests, and the workers divide --max-in-flight among them. Under a cap, one share runs at a time. A
scripted router stays in the command's process.
"""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import redirect_stdout
from typing import Any

from attrs import evolve

from ...actors import Budget, ModelError, Scripted, Stop, Usage, spending
from ...patterns import MetaController, Router, RouteReport, RouteResult, read_route_table
from ...runtime import Run, live, now, simulate
from ...runtime._core import stored_name
from .._errors import BadInput, explain
from .._stored import RunSettings
from .._teams._program import OnWarning, Priced, Progress, TeamProgram, agents_of, budget_of
from .._teams._source import TeamSource
from ._workers import Workers, open_workers

Rows = Sequence[tuple[str, str]]
Routed = tuple[list[RouteResult], str]  # the results, and why it ended early if it did

_SHARE = 200  # requests in one run; fixed, so that the report is the same on any number of workers
_HOPELESS = 8  # failures of a model in a row


def check_table(
    progress: Progress,
    warn: OnWarning,
    *,
    source: TeamSource,
    settings: RunSettings,
    base_url: str | None,
    table: str,
    workers: int | None,
    cluster: str | None,
    max_in_flight: int,
    seed: int,
    **columns: Any,
) -> tuple[RouteReport, int, str]:
    """The report, the number of rows in the table, and why it ended early if it did."""
    program, budget = TeamProgram(source, settings, base_url, on_warning=warn), budget_of(settings)
    rows = list(read_route_table(table, routes=_router_of(program).options, **columns))
    with (
        open_workers(source, workers, cluster, spends=budget is not None) as executor,
        progress(len(rows)) as advance,
        redirect_stdout(sys.stderr),
    ):
        results, why = choose_all(
            program, rows, budget=budget, at_once=max_in_flight, seed=seed, advance=advance, executor=executor
        )
    return RouteReport(results), len(rows), why


def _router_of(program: TeamProgram) -> Router | MetaController:
    if not isinstance(program.team, (Router, MetaController)):
        raise BadInput(
            f"{program.name} is not a router. routes takes a Router or a MetaController: "
            "in a team file, mode specialization or strategy, which --entry can name."
        )
    return program.team


def choose_all(
    program: TeamProgram,
    rows: Rows,
    *,
    budget: Budget | None = None,
    at_once: int = 8,
    seed: int = 0,
    advance: Callable[[int], object] = lambda done: None,
    executor: Executor | None = None,
) -> Routed:
    """The budget and `at_once` hold for the whole table. A scripted router gives its replies in the table's order."""
    team = _router_of(program)
    chooser = team.router if isinstance(team, Router) else team.controller
    if any(isinstance(agent.policy, (Scripted, Priced)) for agent in agents_of(chooser)):
        return choose_share(program, rows, budget, 1, seed, advance)
    shares = [rows[start : start + _SHARE] for start in range(0, len(rows), _SHARE)]
    results: list[RouteResult] = []

    def in_turn() -> Iterator[Routed]:
        left, began = budget, time.monotonic()
        for share in shares:
            if executor is None:
                yield choose_share(program, share, left, at_once, seed, lambda done: advance(len(results) + done))
            else:
                yield executor.submit(choose_share, program, share, left, at_once, seed).result()
            left = budget and _less(budget, sum((it.usage for it in results), Usage()), time.monotonic() - began)

    def side_by_side(executor: Executor) -> Iterator[Routed]:
        ahead: deque[Future[Routed]] = deque()
        lanes = min(executor.size if isinstance(executor, Workers) else 1, at_once)
        try:
            for share in shares:
                ahead.append(executor.submit(choose_share, program, share, None, at_once // lanes, seed))
                if len(ahead) == lanes:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            for future in ahead:
                future.cancel()

    # Under a budget each share gets what those before it left, so that workers do not change where it runs out.
    for found, why in in_turn() if executor is None or budget is not None else side_by_side(executor):
        results += found
        advance(len(results))
        if why:
            return results, why
    return results, ""


def choose_share(
    program: TeamProgram,
    rows: Rows,
    budget: Budget | None,
    at_once: int,
    seed: int,
    advance: Callable[[int], object] = lambda done: None,
) -> Routed:
    """One run, so that its requests share a connection and a budget."""
    team, found, stops = _router_of(program), dict[int, RouteResult](), list[str]()
    failures = 0

    async def lane(waiting: Iterator[tuple[int, tuple[str, str]]], account: Any) -> None:
        nonlocal failures
        for number, (request, expected) in waiting:
            if stops:
                return
            outcome = await team.choose(request)
            if outcome.stop is Stop.BUDGET and account.refusal:
                stops.append("The table's budget has no room for another request.")
                return
            if outcome.stop is Stop.TIMEOUT and budget and budget.seconds is not None and now() >= budget.seconds:
                stops.append("The table's time is up.")
                return
            found[number] = RouteResult.of(request, expected, outcome)
            advance(len(found))
            failures = failures + 1 if stored_name(ModelError) in found[number].reasoning else 0
            if failures >= _HOPELESS:
                stops.append(found[number].reasoning)

    async def main() -> None:
        found.clear()
        waiting = iter(enumerate(rows))
        with spending(budget) as account:
            await asyncio.gather(*(lane(waiting, account) for _ in range(min(at_once, len(rows)))))

    run: Run[None] | None = None
    if not program.has_models:
        run = simulate(main, seed=seed, check=False, record="digest", max_steps=None, stand_ins=program.stand_ins)
    if run is None or program.needs_the_world(run):
        run = asyncio.run(live(main, seed=seed, check=False, max_steps=None))
    why = explain(run.error) if run.error else next(iter(stops), "")
    return [found[number] for number in sorted(found)], why


def _less(budget: Budget, usage: Usage, seconds: float) -> Budget:
    used = {"turns": usage.turns, "tokens": usage.tokens, "usd": usage.usd or 0, "seconds": seconds}
    caps = {name: max(0, cap - used[name]) for name in used if (cap := getattr(budget, name)) is not None}
    return evolve(budget, **caps)
