"""What every pattern promises in any order and under any fault, as a program to explore."""

import asyncio

from support.teams import BUILDERS, build, respond, tags

from callboard.actors import Budget, Choice, OneOf, Review, Scripted, Usage, settle, spend
from callboard.runtime import StandIn, effect, explore
from callboard.runtime._core import current_kernel

KINDS = list(BUILDERS)
# Each limit falls on an instant at which turns end, so that it races with them.
SETTINGS = {
    "plain": {},
    "nested": {},
    "few turns": {"budget": Budget(turns=3)},
    "little time": {"budget": Budget(seconds=3)},
}


@effect(model_call=True, timeout=30)
async def model(agent: str) -> None: ...


def otherwise(view):
    """The reply that takes the other way."""
    if view.expects is Choice:
        # A lead that is done before any work has been asked for answers in its own words.
        return Choice(view.options[-1], "my own answer" if view.options[-1] == "done" else "bookkeeping")
    return Review(False, "bookkeeping") if view.expects is Review else respond(view)


SCRIPT = Scripted([OneOf(respond, respond, otherwise)], cycle=True)


async def policy(view):
    spend(Usage(model_calls=1, output_tokens=10))
    await model(view.agent)
    return await SCRIPT(view)


def team_for(kind, setting):
    inner = KINDS[(KINDS.index(kind) + 1) % len(KINDS)]
    first = build(inner, prefix="inner_", name="inner", policy=policy) if setting == "nested" else None
    return build(kind, first=first, policy=policy, **SETTINGS[setting])


def recorded_so_far(kernel):
    """Each event's kind and values, without the cost of encoding them."""
    items = iter(kernel.entries)
    heads = zip(items, items, items, items, strict=True)
    return [(kind, [next(items) for _ in fields]) for _, _, (kind, *fields), _ in heads]


async def two_callers(team):
    kernel, tasks = current_kernel("The test"), ["@owls", "@bats"]
    outcomes = await asyncio.gather(*(team(f"Look into {task}") for task in tasks))
    await settle()
    assert list(kernel.owners) == [kernel.root], "an actor outlived its call"
    turns = kernel.seq
    await asyncio.sleep(1000)
    assert len(kernel.loop.tasks) == 1, "a task outlived its call"
    kinds = [kind for kind, _ in recorded_so_far(kernel)]
    assert set(kinds[turns:]) <= {"dead_letter"}, "work went on after the call"
    assert sum(outcome.usage.turns for outcome in outcomes) == kinds.count("turn"), "turns were not counted"
    calls = sum(outcome.usage.model_calls for outcome in outcomes)
    assert calls == kinds.count("effect"), "model calls were not counted"  # also those that a crash lost
    for outcome, task in zip(outcomes, tasks, strict=True):
        assert tags(outcome.text) in ("", task), "one caller saw the other's work"
        assert outcome.answer is not None if outcome.done else outcome.reason, "an outcome does not explain itself"
        assert "bookkeeping" not in outcome.text, "a choice or a review became the answer"
        assert not any(bug in outcome.reason for bug in BUGS), f"the pattern itself broke: {outcome.reason}"
        if team.budget is not None:
            assert outcome.usage.turns <= (team.budget.turns or 10**6), "it overspent"
            assert outcome.ended <= (team.budget.seconds or 10**6), "it overran"


BUGS = ("AttributeError", "IndexError", "KeyError", "TypeError", "ValueError", "RuntimeError", "InvalidState")


def explore_pattern(kind, setting, **options):
    stand_ins = {model: StandIn(None, latency=1)}
    return explore(two_callers, team_for(kind, setting), faults=True, max_faults=3, stand_ins=stand_ins, **options)
