"""What every pattern promises."""

import asyncio
import random
from decimal import Decimal

import anyio
import pytest
from attrs import frozen
from support.teams import BUILDERS, build, respond, stock, tags

from callboard import patterns
from callboard.actors import (
    Agent,
    Budget,
    Handoff,
    Member,
    Pattern,
    Scripted,
    ScriptExhausted,
    Usage,
    settle,
    with_policies,
)
from callboard.runtime import effect, explore, live, record, replay, simulate

TASK = "Look into @owls"


@pytest.fixture(params=BUILDERS)
def kind(request):
    return request.param


def run_clean(team, task=TASK):
    """Runs a team, and checks that nothing of it is left while its caller lives on."""

    async def main():
        outcome = await team(task)
        await settle()
        record("returned")
        await asyncio.sleep(100)
        return outcome

    run = simulate(main)
    (returned,) = run.transcript.filter("returned")
    assert [event.kind for event in run.transcript if event.seq > returned.seq] == ["end"]
    assert len(run.transcript.filter("spawn")) == len(run.transcript.filter("stop"))
    assert returned.time == run.result.ended
    return run


def assert_usage_adds_up(run):
    usage, turns = run.result.usage, [event.data for event in run.transcript.filter("turn")]
    assert usage.turns == len(turns)
    assert usage.tokens == sum(turn["usage"]["output_tokens"] for turn in turns) == 10 * usage.model_calls
    assert usage.usd == Decimal("0.01") * usage.model_calls
    assert sum(usage.by_agent.values(), Usage()) == Usage(
        usage.turns, usage.model_calls, output_tokens=usage.tokens, usd=usage.usd
    )
    assert {name: own.turns for name, own in usage.agents} == {
        turn["agent"]: sum(other["agent"] == turn["agent"] for other in turns) for turn in turns
    }


def assert_keeps_its_work(run, outcome):
    """Once any worker has something, the answer is that work, and never a choice, a plan or a review."""
    if any(event.data["name"] == "look" for event in run.transcript.filter("tool")):
        assert "work " in outcome.text
        assert "bookkeeping" not in outcome.text
    else:
        assert outcome.answer is None


def own_range(member):
    if isinstance(member, Agent):
        return (2, 2) if member.tools else (1, 1)
    return member.turn_range(own_range)


def test_the_suite_covers_every_pattern():
    exported = [getattr(patterns, name) for name in patterns.__all__]
    kinds = {each.__name__ for each in exported if isinstance(each, type) and issubclass(each, Pattern)}
    assert kinds <= set(BUILDERS)


def test_it_finishes_with_a_detail_and_its_usage_adds_up(kind):
    team = build(kind)
    run = run_clean(team)
    assert (run.result.stop, run.result.reason, tags(run.result.text)) == ("done", "", "@owls")
    assert type(run.result.detail).__name__.endswith("Detail")
    assert not run.transcript.filter(["flag", "dead_letter", "failure"])
    assert_usage_adds_up(run)
    fewest, most = team.turn_range(own_range)
    assert fewest <= run.result.usage.turns <= most


def test_two_runs_give_the_same_bytes(kind):
    team = build(kind)
    assert len({simulate(each, TASK).transcript.to_jsonl() for each in (team, team, build(kind))}) == 1


@pytest.mark.parametrize("delay", [0, 1.5])
def test_two_callers_at_once_see_nothing_of_each_other(kind, delay):
    team = build(kind)

    async def later(task):
        await asyncio.sleep(delay)
        return await team(task)

    async def both():
        return await asyncio.gather(team("About @owls"), later("About @bats"))

    run = simulate(both)
    assert {tags(str(event.data)) for event in run.transcript.filter("turn")} == {"@owls", "@bats"}
    for outcome, task in zip(run.result, ["About @owls", "About @bats"], strict=True):
        alone = simulate(team, task).result
        assert (outcome.answer, outcome.usage) == (alone.answer, alone.usage)
        assert outcome.ended - outcome.started == alone.ended


@pytest.mark.parametrize("outer", BUILDERS)
def test_it_nests_in_every_other(kind, outer):
    team = build(outer, first=build(kind, prefix="inner_", name="inner"))
    run = run_clean(team)
    assert (run.result.stop, tags(run.result.text)) == ("done", "@owls")
    assert {event.data["stop"] for event in run.transcript.filter("finish")} == {"done"}
    assert "inner_first" in run.result.usage.by_agent
    assert_usage_adds_up(run)
    fewest, most = team.turn_range(own_range)
    assert fewest <= run.result.usage.turns <= most


def test_functions_can_do_the_work(kind):
    async def second(text):
        return "work by a coroutine"

    outcome = run_clean(build(kind, first=lambda text: "work by a function", second=second)).result
    assert (outcome.stop, set(outcome.usage.by_agent)) == ("done", {"lead"})


@pytest.mark.parametrize(
    "wrap", [lambda function: function, lambda function: patterns.Pipeline([function], name="lead")]
)
def test_a_function_or_a_pattern_can_lead(kind, wrap):
    expected = simulate(build(kind), TASK)
    lines = iter([turn.reply for turn in expected.transcript.turns() if turn.agent == "lead"])

    def lead(text):
        line = next(lines)
        return Handoff(line.split()[-1]) if line.startswith("hand off") else line

    outcome = run_clean(build(kind, lead=wrap(lead))).result
    assert (outcome.stop, outcome.answer) == ("done", expected.result.answer)


@pytest.mark.parametrize(("cap", "each"), [("turns", 1), ("tokens", 10), ("usd", Decimal("0.01"))])
def test_a_budget_stops_it_anywhere_with_the_work_so_far(kind, cap, each):
    for turns in range(simulate(build(kind), TASK).result.usage.turns):
        run = run_clean(build(kind, budget=Budget(**{cap: turns * each})))
        assert (run.result.stop, getattr(run.result.usage, cap)) == ("budget", turns * each)
        assert cap in run.result.reason
        assert_keeps_its_work(run, run.result)
        assert_usage_adds_up(run)


def moments(kind):
    return [second + 0.5 for second in range(int(simulate(build(kind), TASK).time))]


def test_a_timeout_stops_it_anywhere_with_the_work_so_far(kind):
    for seconds in moments(kind):
        run = run_clean(build(kind, budget=Budget(seconds=seconds)))
        assert (run.result.stop, run.result.ended) == ("timeout", seconds)
        assert type(run.result.detail).__name__.endswith("Detail")
        assert_keeps_its_work(run, run.result)
        assert_usage_adds_up(run)


@frozen
class Cancels(Pattern):
    member: Member
    after: float

    async def run(self, task, context):
        asks = [context.ask(self.member, task), context.ask(lambda _: asyncio.sleep(self.after, "now"), task)]
        return (await context.gather(asks, until=bool))[:1]


def test_cancellation_stops_it_anywhere_with_the_work_so_far(kind):
    for seconds in moments(kind):
        run = run_clean(Cancels(build(kind), seconds))
        (cancelled,) = run.result.answer
        assert (cancelled.stop, cancelled.reason, cancelled.ended) == ("failed", "It was cancelled.", seconds)
        assert cancelled.usage == run.result.usage
        assert_keeps_its_work(run, cancelled)
        assert_usage_adds_up(run)


def test_its_stop_ends_nothing_around_it(kind):
    turns = simulate(build(kind), TASK).result.usage.turns
    team = patterns.Pipeline([build(kind, budget=Budget(turns=turns - 1)), stock("next")])
    outcome = run_clean(team).result
    assert ([step.stop for step in outcome.detail.steps], outcome.stop) == (["budget", "done"], "done")


def broken(error):
    return Scripted([error], cycle=True)


@pytest.mark.parametrize("member", ["lead", "first"])
def test_a_failing_member_is_reported_by_name_with_its_cause(kind, member):
    run = run_clean(with_policies(build(kind), {member: broken(OSError("disk full"))}))
    reports = (
        [event.data["text"] for event in run.transcript.filter("flag")] if run.result.done else [run.result.reason]
    )
    assert any(member in text and "OSError: disk full" in text for text in reports)
    assert not (member == "lead" and run.result.done)


def test_it_is_not_done_if_no_worker_did_anything(kind):
    workers = {place: stock(place, broken(OSError())) for place in ("first", "second")}
    outcome = run_clean(build(kind, **workers)).result
    assert (outcome.stop, outcome.answer) == ("failed", None)


@pytest.mark.parametrize("member", ["lead", "first"])
@pytest.mark.parametrize(
    ("policy", "error"), [(broken(AssertionError()), AssertionError), (Scripted([]), ScriptExhausted)]
)
def test_a_mistake_in_a_test_fails_the_run(kind, member, policy, error):
    with pytest.raises(error):
        simulate(with_policies(build(kind), {member: policy}), TASK)


def test_two_members_with_one_name_are_refused_when_it_is_built(kind):
    with pytest.raises(ValueError, match="Two members are named 'first'"):
        build(kind, lead=stock("first"))


def test_its_whole_outcome_is_the_same_in_any_order(kind):
    report = explore(build(kind), TASK, runs=20, same_result=True, check=False)
    assert report.failure is None


def test_no_fault_of_a_member_fails_the_run_or_leaves_an_early_stop_unexplained(kind):
    team = build(kind)

    async def main():
        outcome = await team(TASK)
        assert outcome.answer is not None if outcome.done else outcome.reason

    assert explore(main, runs=30, faults=["late", "unreadable", "cut_off", "crash"], check=False).failure is None


def test_it_runs_live_with_real_latency_and_replays_to_the_same_bytes(kind):
    latencies, calls = random.Random(kind), []

    @effect
    async def model(agent: str) -> float:
        calls.append(agent)
        await anyio.sleep(seconds := latencies.uniform(0, 0.004))
        return seconds

    async def policy(view):
        await model(view.agent)
        return respond(view)

    team = build(kind, policy=policy)

    async def both():
        return [outcome.stop for outcome in await asyncio.gather(team("About @owls"), team("About @bats"))]

    for _ in range(3):
        calls.clear()
        run = anyio.run(live, both)
        assert replay(run.transcript, both).transcript.to_jsonl() == run.transcript.to_jsonl()
        assert (run.result, len(calls)) == (["done", "done"], len(run.transcript.turns()))
