from decimal import Decimal

import genai_prices
import pytest
from support.model_server import Say, Status
from support.models import Together, run

from callboard.actors import Agent, Budget, Model, Price
from callboard.runtime import CallboardError

LISTED = {"openai": "gpt-4o-mini", "anthropic": "claude-sonnet-4-5"}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("read", [1000, 300_000], ids=["short", "long"])
def test_tokens_are_the_providers_and_the_price_is_the_listed_one(server, provider, model, stream, read):
    written = 100 if provider == "anthropic" else 0
    server.will(Say("Hi.", tokens=(read, 200), cached=600, cache_written=written, reasoning=50))
    usage = run(Agent("a", model(LISTED[provider], stream=stream))).result.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.reasoning_tokens) == (
        read,
        200,
        600,
        50,
    )
    counts = genai_prices.Usage(input_tokens=read, output_tokens=200, cache_read_tokens=600, cache_write_tokens=written)
    assert usage.usd == genai_prices.calc_price(counts, LISTED[provider], provider_id=provider).total_price


def test_a_callers_price_comes_first(server, provider, model):
    server.will(Say("Hi.", tokens=(1000, 200), cached=600))
    usage = run(Agent("a", model(LISTED[provider], price=Price(2, 10, cache_read=0.5)))).result.usage
    assert usage.usd == Decimal("0.0031")


def test_an_unknown_price_is_null_and_under_a_cap_an_error_before_any_call(server, model):
    with pytest.raises(CallboardError, match="price of a's model is unknown"):
        run(Agent("a", model(), budget=Budget(usd=1)))
    assert server.requests == []
    assert run(Agent("a", model())).result.usage.usd is None
    assert run(Agent("a", model(price=(0, 0)), budget=Budget(usd=0))).result.usage.usd == 0


def test_a_server_that_does_not_count_is_estimated(server, model):
    server.will(Say("word " * 80, tokens=None))
    usage = run(Agent("a", model(price=(1, 1))), "word " * 400).result.usage
    assert (500 <= usage.input_tokens <= 520, usage.output_tokens) == (True, 100)


def test_a_childs_spending_counts_against_every_budget_above_it(server, model):
    def family(budget=None):
        grandchild = Agent("grandchild", model(max_output_tokens=2000))

        async def deeper(task: str) -> str:
            return (await grandchild(task)).text

        child = Agent("child", model(max_output_tokens=100), tools=[deeper])

        async def delegate(task: str) -> str:
            return (await child(task)).text

        return Agent("parent", model(max_output_tokens=10), tools=[delegate], budget=budget)

    start = [Status(500), Say(calls=[("delegate", {"task": "Go"})], tokens=(5, 5))]
    start.append(Say(calls=[("deeper", {"task": "Go"})], tokens=(50, 50)))
    server.will(*start, Say("C", tokens=(1000, 1000)), Say("B", tokens=(50, 50)), Say("A", tokens=(5, 5)))
    usage = run(family()).result.usage
    assert {name: own.tokens for name, own in usage.agents} == {"parent": 20, "child": 200, "grandchild": 2000}
    assert (usage.tokens, usage.model_calls) == (2220, 6)

    server.will(*start)
    capped = run(family(Budget(tokens=500))).result
    assert (capped.stop, capped.usage.tokens <= 500) == ("budget", True)
    assert (list(capped.usage.by_agent), len(server.requests)) == (["child", "parent"], 6 + capped.usage.model_calls)


def test_agents_that_share_a_model_are_counted_for_each_run(server, model):
    server.default, shared = Say("Yes.", tokens=(20, 5)), model()
    team = Together(tuple(Agent(f"v{n}", shared) for n in range(4)))
    assert [run(team).result.usage.tokens for _ in range(2)] == [100, 100]


@pytest.mark.parametrize("budget", [Budget(model_calls=3), Budget(tokens=350), Budget(usd="0.00039")], ids=str)
def test_ten_voters_with_budget_for_three_make_three_calls(server, model, budget):
    server.default = Say("Yes.", tokens=(10, 100))
    shared = model(price=(1, 1), max_output_tokens=100)
    outcome = run(Together(tuple(Agent(f"v{n}", shared) for n in range(10)), budget=budget)).result
    assert (len(server.requests), outcome.stop, outcome.usage.usd) == (3, "budget", Decimal("0.00033"))


def test_a_dollar_cap_holds_for_text_that_makes_many_tokens(server):
    task = "語" * 1000
    server.default = Say("Yes.", tokens=(3000, 1))
    voter = Model("openai:small", price=(1, 1), max_output_tokens=1)
    outcome = run(Together(tuple(Agent(f"v{n}", voter) for n in range(10)), budget=Budget(usd="0.007")), task).result
    assert outcome.usage.usd == Decimal("0.006002")
