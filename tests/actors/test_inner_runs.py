"""A run that is started from inside another is the same as one started alone, and costs the outer one nothing."""

from contextvars import ContextVar

import pytest

from callboard.actors import Agent, Budget, Call, Conversation, Note, Scripted, spending
from callboard.patterns import Delegation
from callboard.runtime import CallboardError, Secret, current_effect, effect, explore, live_sync, replay, simulate


def look() -> str:
    return "seen"


def controller(plan):
    return Agent("boss", Scripted([plan, "Done."]))


WORKER = Agent("w", Scripted([Call("look"), lambda view: view.text], tokens=100, latency=30), tools=[look])
INNER = Delegation(controller("1. w: one"), [WORKER])


def explored(alone):
    runs = []

    async def main():
        runs.append(await INNER("Go"))

    explore(main, runs=2)
    return runs[0]


@pytest.mark.parametrize(
    "start",
    [lambda _: simulate(INNER, "Go").result, lambda alone: replay(alone.transcript, INNER, "Go").result, explored],
)
def test_it_has_no_budget_deadline_conversation_or_limit_of_the_outer_run(start):
    alone, outcomes = simulate(INNER, "Go"), []

    def policy(view):
        outcomes.append(start(alone))
        return "ok"

    outer = Delegation(controller("1. a: think"), [Agent("a", policy)], allow=[], max_sub_agents=1)

    async def main():
        with spending(Budget(tokens=10, seconds=5)) as account:
            outcome = await outer("Plan", Conversation((Note("user", "task", "Earlier"),)))
        return outcome.stop, account.usage.tokens, account.usage.turns

    assert simulate(main).result == ("done", 0, 3)
    assert outcomes == [alone.result] and alone.result.usage.tokens == 200


@pytest.mark.parametrize("peek", [current_effect, lambda: Secret("key").value])
def test_its_code_is_not_in_the_effect_that_started_it(peek):
    @effect
    def rehearse() -> str:
        try:
            simulate(peek)
        except CallboardError as error:
            return str(error)
        return "seen"

    assert "only in" in live_sync(rehearse).result


def test_it_sees_the_programs_own_context_variables():
    tenant = ContextVar("tenant")

    def main():
        tenant.set("acme")
        return simulate(tenant.get).result

    assert simulate(main).result == "acme"
