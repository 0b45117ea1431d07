from decimal import Decimal

import anyio
import pytest
from support.crews import always, flags, one_turn, says, turns_of

from callboard.actors import Agent, Budget, Call, Plan, Subtask
from callboard.patterns import Conflict, Delegation, Ensemble, Grant, Pipeline
from callboard.runtime import simulate


def controller(*lines, name="lead"):
    """Plans as told, and answers with all that it was shown."""

    def policy(view):
        if view.expects is Plan:
            return "\n".join(lines)
        return " | ".join(f"{note.kind}: {note.text}" for note in view.inputs if note.kind != "subtask")

    return Agent(name, policy)


def echo(name, **options):
    return always(name, lambda view: view.text.upper(), **options)


def caller(name, *calls, **options):
    """Makes the calls, and answers with their results."""
    return says(name, list(calls), lambda view: ", ".join(note.text for note in view.history[1:]), **options)


def write(key, value):
    return Call("write_board", key=key, value=value)


def search() -> str:
    return "found"


def delete() -> str:
    return "deleted"


def test_sub_agents_run_at_once_and_report_in_the_order_of_the_plan():
    lead = controller("market: size", "finance: costs", "market: rivals")
    team = Delegation(lead, [echo("market", latency=5), echo("finance", latency=1)], max_sub_agents=3)
    run = simulate(team, "A report")
    outcome = run.result
    assert (outcome.answer, outcome.stop, run.time) == ("result: SIZE | result: COSTS | result: RIVALS", "done", 5)
    assert [event.data["author"] for event in run.transcript.filter("board")] == ["finance", "market", "market#2"]
    assert (outcome.usage.by_agent["market"].turns, team.turn_range(one_turn)) == (2, (3, outcome.usage.turns))


def test_the_controller_is_told_who_can_do_what():
    analyst = Agent("analyst", lambda view: "ok", description="Knows the figures.")
    run = simulate(Delegation(controller("analyst: go"), [analyst]), "A report")
    assert "- analyst: Knows the figures." in turns_of(run, "lead")[0].instruction


@pytest.mark.parametrize("plan", ["1. size\n2. costs", Plan(["size"]), Plan([Subtask("size", "nobody")])])
def test_a_subtask_is_never_given_to_a_guessed_specialist(plan):
    outcome = simulate(Delegation(always("lead", plan), [says("market"), says("finance")]), "A report").result
    assert (outcome.stop, list(outcome.usage.by_agent)) == ("failed", ["lead"])


def test_max_sub_agents_drops_nothing_silently():
    run = simulate(Delegation(controller("a: one", "a: two", "a: three"), [echo("a")], max_sub_agents=2), "Go")
    assert (run.result.stop, run.result.answer) == ("limit", "result: ONE | result: TWO | dropped: three")
    assert flags(run) == [run.result.reason] == ["'three' was dropped: it is beyond max_sub_agents=2."]
    assert [subtask.stop for subtask in run.result.detail.subtasks] == ["done", "done", "limit"]


@pytest.mark.parametrize(("cap", "hired"), [(1, 0), (2, 1), (3, 2)])
def test_max_sub_agents_counts_those_of_delegations_below(cap, hired):
    inner = Delegation(controller("a: one", "a: two", name="deputy"), [echo("a")], name="inner")
    run = simulate(Delegation(controller("inner: all"), [Pipeline([inner], name="inner")], max_sub_agents=cap), "Go")
    assert len(turns_of(run, "a")) == hired
    assert sum("was dropped" in text and "stopped" not in text for text in flags(run)) == 2 - hired


def test_the_cost_cap_is_for_each_task():
    team = Delegation(controller("a: one", "a: two", "a: three"), [echo("a", usd=0.4)], budget=Budget(usd=1))

    async def twice():
        return [await team("Go"), await team("Again")]

    for outcome in simulate(twice).result:
        assert (outcome.stop, outcome.answer, outcome.usage.usd) == ("budget", "ONE\n\nTWO", Decimal("0.8"))


def test_a_specialists_own_cap_covers_all_its_sub_agents():
    capped = echo("a", usd=0.4, budget=Budget(usd=0.5))
    outcome = simulate(Delegation(controller("a: one", "a: two"), [capped]), "Go").result
    assert [subtask.stop for subtask in outcome.detail.subtasks] == ["done", "budget"]


@pytest.mark.parametrize(
    ("outer", "inner", "works"),
    [
        ({}, {}, ["found", "deleted"]),
        ({}, {"grants": {"a": Grant(tools=["search"])}}, ["found"]),
        ({}, {"allow": ["search"], "grants": {"a": Grant(tools=["delete"])}}, []),
        ({"allow": ["search"]}, {"allow": ["search", "delete"]}, ["found"]),
        (
            {"grants": {"inner": Grant(tools=["search"])}},
            {"grants": {"a": Grant(tools=["delete", "search"])}},
            ["found"],
        ),
    ],
)
def test_tools_only_narrow_downwards(outer, inner, works):
    agent = caller("a", Call("search"), Call("delete"), tools=[search, delete])
    below = Delegation(controller("a: go", name="deputy"), [agent], name="inner", **inner)
    run = simulate(Delegation(controller("inner: go"), [below], **outer), "Go")
    assert [event.data["result"] for event in run.transcript.filter("tool") if event.data["ok"]] == works


def tool_results(run):
    return [event.data["result"].partition(":")[0] for event in run.transcript.filter("tool")]


def test_a_sub_agent_reaches_only_its_keys():
    granted = says(
        "a",
        write("price/eu", 9),
        write("secret", 1),
        Call("read_board", key="price/eu"),
        Call("read_board", key="price/us"),
        "ok",
    )
    grants = {"a": Grant(read=["price/eu"], write=["price/*"])}
    run = simulate(Delegation(controller("a: go"), [granted], grants=grants), "Go")
    assert tool_results(run) == ["Written.", "PermissionError", "9", "PermissionError"]
    assert run.result.answer == "result: ok | board: price/eu: 9"
    ungranted = simulate(Delegation(controller("a: go"), [caller("a", write("price/eu", 9))]), "Go")
    assert tool_results(ungranted) == ["LookupError"]


def test_board_keys_only_narrow_downwards():
    agent, everything = caller("a", write("price", 1), write("secret", 2)), Grant(read=["*"], write=["*"])
    inner = Delegation(controller("a: go", name="deputy"), [agent], name="inner", board="b", grants={"a": everything})
    outer = Delegation(controller("inner: go"), [inner], board="b", grants={"inner": Grant(write=["price"])})
    run = simulate(outer, "Go")
    assert sorted(tool_results(run)) == ["PermissionError", "Written."]


@pytest.mark.parametrize("first_is_slow", [True, False])
def test_different_values_under_one_key_reach_the_controller_as_a_conflict(first_is_slow):
    a = caller("a", write("price", 10), write("unit", "usd"), latency=1 + first_is_slow)
    b = caller("b", write("price", 12), write("unit", "usd"), write("own", 1), write("own", 2), latency=1.5)
    grants = dict.fromkeys("ab", Grant(write=["*"]))
    run = simulate(Delegation(controller("a: one", "b: two"), [a, b], grants=grants), "Go")
    assert run.result.detail.conflicts == (Conflict("price", (("a", 10), ("b", 12))),)
    assert flags(run) == ["Conflict on 'price': a wrote 10; b wrote 12"]
    assert run.result.answer.endswith(f"board: own: 2 | board: unit: usd | conflict: {flags(run)[0]}")


def test_a_conflict_shows_a_nested_controller_no_value_that_it_may_not_read():
    price = Grant(write=["price"])
    below = [caller("a", write("price", 1), latency=1)]
    inner = Delegation(controller("a: go", name="deputy"), below, name="inner", board="b", grants={"a": price})
    crew, grants = [inner, caller("b", write("price", "secret"))], {"inner": price, "b": price}
    run = simulate(Delegation(controller("inner: one", "b: two"), crew, board="b", grants=grants), "Go")
    assert flags(run) == [
        "Conflict on 'price': deputy/a wrote 1; lead/b wrote (hidden)",
        "Conflict on 'price': lead/b wrote secret; deputy/a wrote 1",
    ]
    assert [event.data["key"] for event in run.transcript.filter("board") if "deputy" in event.data["key"]] == []


def pair(first_board, second_board, **options):
    first = Delegation(controller("a: dig", name="first"), [always("a", "gold", latency=1)], board=first_board)
    return [first, Delegation(controller("b: sell", name="second"), [echo("b")], board=second_board, **options)]


@pytest.mark.parametrize(("boards", "shared"), [(("x", "x"), True), (("x", "y"), False), ((None, None), False)])
def test_controllers_that_name_one_board_share_it(boards, shared):
    run = simulate(Pipeline(pair(*boards)), "Go")
    assert turns_of(run, "second")[0].inputs == (("board", "board", "first/dig: gold"),) * shared
    assert turns_of(run, "b")[0].inputs == ()


def test_a_sub_agent_of_any_kind_is_shown_the_keys_that_it_may_read():
    run = simulate(Pipeline(pair("x", "x", grants={"b": Grant(read=["first/*"])})), "Go")
    assert turns_of(run, "b")[0].inputs == (("board", "board", "first/dig: gold"),)


def test_a_shared_board_outlives_the_controller_that_opened_it():
    quick = Delegation(controller("a: dig", name="quick"), [always("a", "gold")], board="x")
    slow = Delegation(controller("b: sell", name="slow"), [echo("b", latency=9)], board="x")
    outcome = simulate(Ensemble([quick, slow], always("chair", "ok")), "Go").result
    assert outcome.detail.reports[1].answer == "result: SELL | board: quick/dig: gold"


def test_separate_tasks_never_share_a_board():
    team = Pipeline(pair("x", "x"))

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(team, "One")
            await anyio.sleep(0.5)
            group.start_soon(team, "Two")
        await team("Three")

    run = simulate(main)
    assert [turn.inputs for turn in turns_of(run, "first") if "Split" in turn.instruction] == [()] * 3
    assert len({event.actor for event in run.transcript.filter("board")}) == 3


def test_a_failure_reaches_the_controller_and_the_caller():
    broken = always("broken", RuntimeError("no network"))
    outcome = simulate(Delegation(controller("broken: one", "a: two"), [broken, echo("a")]), "Go").result
    assert outcome.answer == "failure: broken failed: RuntimeError: no network | result: TWO"
    assert (outcome.stop, "no network" in outcome.reason) == ("done", True)
    alone = simulate(Delegation(controller("broken: one"), [broken]), "Go").result
    assert (alone.stop, alone.usage.turns) == ("failed", 2)


def test_the_results_are_kept_if_the_controller_fails_at_the_end():
    outcome = simulate(Delegation(says("lead", "a: one\na: two", RuntimeError("down")), [echo("a")]), "Go").result
    assert (outcome.stop, outcome.answer) == ("failed", "ONE\n\nTWO")


def test_functions_and_patterns_stand_anywhere():
    lead = Pipeline([lambda prompt: "upper: go" if "Split the task" in prompt else str("\nGO\n" in prompt)])
    assert simulate(Delegation(lead, [str.upper]), "Shout").result.answer == "True"


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Delegation(says("lead"), []), "at least one specialist"),
        (lambda: Delegation(says("lead"), [says("a"), says("a")]), "Two members"),
        (lambda: Delegation(says("lead"), [says("a")], max_sub_agents=0), "max_sub_agents"),
        (lambda: Delegation(says("lead"), [says("a")], grants={"b": Grant()}), "'b', which is not one of"),
        (lambda: Delegation(says("lead"), [says("a")], grants={"a": ["search"]}), "names to Grants"),
        (lambda: Delegation(says("lead"), [says("a")], board=""), "board is a name"),
        (lambda: Delegation(says("lead"), [says("a")], allow="search"), "list of names"),
        (lambda: Grant(tools=[search]), "by name"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        build()
