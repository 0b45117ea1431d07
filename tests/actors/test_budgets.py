import asyncio
from decimal import Decimal

import anyio
import pytest
from attrs import frozen
from hypothesis import given
from hypothesis import strategies as st
from support.accounts import assert_usage_adds_up
from support.properties import seeded

from callboard.actors import Agent, Budget, Call, Choice, Pattern, Scripted, Usage, spend, spending
from callboard.patterns import Ensemble, Pipeline
from callboard.runtime import CallboardError, simulate


def agent(name, tokens=0, latency=1.0, usd=0, **options):
    return Agent(name, Scripted([name], tokens=tokens, latency=latency, usd=usd, cycle=True), **options)


@frozen
class Chain(Pattern):
    members: tuple

    async def run(self, task, context):
        return [(await context.ask(member, task)).stop for member in self.members]


def family(**options):
    return Chain((agent("parent", 20), Chain((agent("child", 200), Chain((agent("grandchild", 2000),))))), **options)


def test_spending_adds_up_through_every_level():
    run = simulate(family(), "Go")
    assert {name: it.tokens for name, it in run.result.usage.by_agent.items()} == {
        "parent": 20,
        "child": 200,
        "grandchild": 2000,
    }
    assert run.result.usage.tokens == 2220
    assert_usage_adds_up(run)


def test_a_cap_binds_all_below_it():
    run = simulate(family(budget=Budget(tokens=500)), "Go")
    assert (run.result.stop, run.result.usage.tokens, run.result.usage.turns) == ("budget", 220, 2)
    assert run.result.reason == "The budget of chain allows tokens=500: 220 used, and grandchild needs 2000 more."
    assert_usage_adds_up(run)


def test_a_members_own_budget_ends_only_that_member_and_spans_its_requests():
    thrifty = agent("thrifty", 10, budget=Budget(tokens=15))
    outcome = simulate(Chain((thrifty, thrifty, agent("next", 10))), "Go").result
    assert (outcome.stop, outcome.answer) == ("done", ["done", "budget", "done"])


def test_asking_again_counts():
    outcome = simulate(Agent("a", Scripted(["hm", "1"], tokens=5), output=int), "Go").result
    assert (outcome.answer, outcome.usage.model_calls, outcome.usage.tokens) == (1, 2, 10)


def test_agents_that_share_a_policy_spend_the_same_in_each_run():
    shared = Scripted(["yes"], tokens=25, usd=0.1)
    team = Chain(tuple(Agent(name, shared) for name in "abcd"))
    for _ in range(2):
        usage = simulate(team, "Go").result.usage
        assert (usage.tokens, usage.usd) == (100, Decimal("0.4"))


@pytest.mark.parametrize("budget", [Budget(model_calls=3), Budget(turns=3), Budget(tokens=39), Budget(usd=0.3)])
def test_of_ten_voters_only_those_start_that_can_be_paid_for(budget):
    voters = [agent(f"v{n}", 10, usd=0.1) for n in range(10)]
    run = simulate(Ensemble(voters, aggregator=agent("chair"), budget=budget), "Go")
    assert (run.result.stop, run.result.answer) == ("budget", "v0: v0\n\nv1: v1\n\nv2: v2")
    assert (run.result.usage.turns, run.result.usage.model_calls) == (3, 3)
    assert_usage_adds_up(run)


def test_an_unknown_price_is_never_zero():
    assert simulate(Chain((agent("a", usd=1), agent("b", usd=None))), "Go").result.usage.usd is None
    with pytest.raises(CallboardError, match="cap of \\$5, but the price of b's model is unknown"):
        simulate(Chain((agent("b", usd=None),), budget=Budget(usd=5)), "Go")


def test_a_settled_bill_frees_what_was_not_used():
    def policy(view):
        spend(Usage(output_tokens=100, usd=0.5)).settle(Usage(output_tokens=10, usd=0.25))
        return "ok"

    member = Agent("a", policy)
    outcome = simulate(Chain((member,) * 4, budget=Budget(tokens=120)), "Go").result
    assert (outcome.stop, outcome.usage.tokens, outcome.usage.usd) == ("budget", 30, Decimal("0.75"))


def test_a_cancelled_call_is_paid_for_as_reserved():
    async def policy(view):
        bill = spend(Usage(output_tokens=100))
        try:
            await anyio.sleep(9)
        finally:
            bill.settle(Usage(output_tokens=1))

    run = simulate(Chain((Agent("a", policy),), budget=Budget(seconds=2)), "Go")
    assert (run.result.stop, run.result.usage.tokens) == ("timeout", 100)
    assert_usage_adds_up(run)


def test_teams_called_from_tools_and_policies_count_once():
    async def consult():
        spend(Usage(output_tokens=1))
        return (await agent("expert", 10)("Well?")).answer

    async def policy(view):
        await agent("aide", 100)("Well?")
        return Call("consult") if view.turn == 1 else "ok"

    run = simulate(Agent("boss", policy, tools=[consult]), "Go")
    assert {name: it.tokens for name, it in run.result.usage.by_agent.items()} == {"aide": 200, "boss": 1, "expert": 10}
    assert_usage_adds_up(run)


def test_a_tool_that_cannot_pay_ends_its_agent():
    def search():
        spend(Usage(usd=2))

    outcome = simulate(Agent("a", Scripted([Call("search")]), tools=[search], budget=Budget(usd=1)), "Go").result
    assert (outcome.stop, outcome.usage.turns) == ("budget", 1)
    assert [note.kind for note in outcome.detail] == ["reply", "error"]


@pytest.mark.parametrize(
    ("budget", "stops", "tokens"),
    [(Budget(tokens=25), ["done", "done", "budget"], 20), (Budget(seconds=1.5), ["done", "timeout", "timeout"], 20)],
)
def test_spending_puts_a_whole_run_under_one_budget(budget, stops, tokens):
    async def main():
        with spending(budget) as account:
            found = [(await agent("a", 10)("Go")).stop for _ in range(3)]
        return found, account.usage.tokens, (await agent("a", 10)("Go")).stop

    assert simulate(main).result == (stops, tokens, "done")


def test_two_callers_of_one_team_have_a_budget_each():
    team = agent("a", 10, budget=Budget(tokens=10))

    async def main():
        return [(it.stop, it.usage.tokens) for it in await asyncio.gather(team("One"), team("Two"))]

    assert simulate(main).result == [("done", 10)] * 2


def test_a_conversation_carries_its_history_and_spending():
    team = Agent("a", Scripted([lambda view: view.text], tokens=10, cycle=True), budget=Budget(tokens=25))
    first = simulate(team, "One").result
    second = simulate(team, "Two", first.conversation).result
    assert second.answer == "[task from user]\nOne\n\n[answer from a]\nOne\n\nTwo"
    assert (second.usage.tokens, second.conversation.usage.tokens) == (10, 20)
    assert simulate(team, "Three", second.conversation).result.stop == "budget"


@pytest.mark.parametrize("reply", ["12345678", lambda view: "12345678"])
def test_a_script_can_be_charged_by_length(reply):
    usage = simulate(Agent("a", Scripted([reply], tokens="length")), "x" * 40).result.usage
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens) == (1, 10, 2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Budget(tokens=-1),
        lambda: Budget(turns=1.5),
        lambda: Budget(usd=float("nan")),
        lambda: Budget(seconds=-1),
        lambda: Usage(usd=-1),
        lambda: Scripted(["a"], tokens=[1, 2]),
        lambda: Scripted(["a"], latency=-1),
    ],
)
def test_a_bad_figure_is_refused(build):
    with pytest.raises(ValueError, match=r"must be|Give one for each"):
        build()


budgets = st.none() | st.builds(
    Budget,
    tokens=st.none() | st.integers(0, 60),
    turns=st.none() | st.integers(0, 6),
    seconds=st.sampled_from([None, 1, 3]),
)
leaves = st.tuples(st.sampled_from(["ok", ValueError("no"), Call("none"), Choice("a")]), st.integers(0, 2), budgets)
trees = st.recursive(
    leaves, lambda it: st.tuples(st.lists(it, min_size=2, max_size=3), st.integers(0, 2), budgets), max_leaves=8
)


def build(tree, name="t"):
    content, figure, budget = tree
    if not isinstance(content, list):
        return Agent(
            name, Scripted([content], latency=figure, tokens=7, usd=0.01, cycle=True), budget=budget, max_turns=2
        )
    *members, last = (build(it, f"{name}{n}") for n, it in enumerate(content))
    if figure == 0:
        return Chain((*members, last), name=name, budget=budget)
    return Ensemble(members, aggregator=last, name=name, budget=budget, fail_fast=figure == 1, timeout=2)


@seeded(150)
@given(trees)
def test_in_any_team_usage_adds_up_and_the_budget_holds(tree):
    run, budget = simulate(build(tree), "Go"), tree[2] or Budget()
    assert_usage_adds_up(run)
    assert budget.tokens is None or run.result.usage.tokens <= budget.tokens
    assert budget.turns is None or run.result.usage.turns <= budget.turns
    assert budget.seconds is None or run.time <= budget.seconds


def test_a_lone_bill_for_one_turn_keeps_its_tokens():
    def member(task):
        spend(Usage(turns=1, output_tokens=5))
        return task

    assert simulate(Pipeline([member]), "Go.").result.usage.tokens == 5
