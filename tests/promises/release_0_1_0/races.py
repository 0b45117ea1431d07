"""Racy programs, and what `explore` makes of them."""

import anyio

from callboard.actors import Actor, Budget, Call, OneOf, Ref, on, settle, spawn
from callboard.patterns import Blackboard, CritiqueRevise, Ensemble
from callboard.runtime import StandIn, current_effect, effect, explore, simulate

from .agents import Own
from .cast import always, says


class Log(Actor):
    def __init__(self):
        self.lines = []

    @on
    def write(self, line: str) -> list[str]:
        self.lines.append(line)
        return self.lines


class Relay(Actor):
    @on
    def relay(self, log: Ref) -> None:
        log.tell(self.ref.name)


def expect(holds, text):
    if not holds:
        raise AssertionError(text)


async def relays(strict):
    log = spawn(Log)
    for name in "abc":
        spawn(Relay, name=name).tell(log)
    await settle()
    lines = await log.ask("end")
    expect(not strict or lines != ["c", "b", "a", "end"], "backwards")


async def parallel_tools(strict):
    board = Blackboard()

    async def sign(name: str) -> int:
        return (await board.write("last", name, name)).seq

    await says("clerk", [Call("sign", name="a"), Call("sign", name="b")], "Signed.", tools=[sign])("Sign.")
    expect(not strict or await board.read("last") == "b", "a signed last")


async def first_answer(strict):
    async def first(task, context):
        asks = [context.ask(says(name, name), task) for name in "ab"]
        return next(it for it in await context.gather(asks, until=bool) if it.done)

    outcome = await Own(first)("Race.")
    expect(not strict or outcome.answer == "a", "b won")


async def shared_budget(strict):
    team = Ensemble([says(name, name) for name in "ab"], says("chief", "c"), budget=Budget(model_calls=1))
    outcome = await team("Vote.")
    expect(not strict or "a" in outcome.usage.by_agent, "a was left out")


async def review(strict):
    outcome = await CritiqueRevise(always("writer", "Draft."), always("critic", OneOf("approve", "revise")), 2)("Go.")
    expect(not strict or outcome.done, "not approved")


@effect(retries=1, timeout=5)
async def charge(cents: int) -> str:
    raise NotImplementedError


async def checkout(strict):
    clerk = always("clerk", Call("charge", cents=40), "Charged.", tools=[charge])
    with anyio.move_on_after(60) as scope:
        outcome = await Ensemble([clerk], always("chief", "Buy"), scale=["Buy", "Sell"], timeout=30)("Charge.")
    if strict:
        expect(not scope.cancelled_caught and (outcome.ended, outcome.usage.turns) == (4, 3), "disturbed")
        expect(outcome.detail.reports[0].detail[1].text == "attempt 1", "charged twice")


STAND_INS = {charge: StandIn(lambda cents: f"attempt {current_effect().attempt}", 1)}
FAULTS = ("late", "slow", "error", "timeout", "unreadable", "cut_off", "crash", "resume")


def search(main, **options):
    def found():
        report = explore(main, True, check=False, stand_ins=STAND_INS, **options)
        failure = report.failure
        facts = {"runs": report.runs, "schedule": failure.schedule, "departures": list(failure.departures)}
        return facts, failure.transcript

    return main, found


def count(main, strategy="exhaustive", **options):
    def counted():
        report = explore(main, False, check=False, strategy=strategy, stand_ins=STAND_INS, **options)
        return {"runs": report.runs, "complete": report.complete, "failed": report.failure is not None}

    return counted


def follow(main, schedule):
    return simulate(main, True, schedule=schedule, check=False, stand_ins=STAND_INS)


PROGRAMS = relays, parallel_tools, first_answer, shared_budget, review

SEARCHES = {
    **{
        f"{main.__name__}-{strategy}": search(main, strategy=strategy, seed=3)
        for main in PROGRAMS
        for strategy in ("mix", "uniform", "pct", "pos", "exhaustive")
    },
    **{f"checkout-{fault}": search(checkout, faults=[fault]) for fault in FAULTS},
    **{f"checkout-all-{seed}": search(checkout, faults=True, seed=seed) for seed in (0, 1)},
}

COUNTS = {
    **{main.__name__: count(main) for main in PROGRAMS},
    "relays-unreduced": count(relays, "unreduced"),
    "checkout-faults": count(checkout, faults=True, max_faults=1),
}
