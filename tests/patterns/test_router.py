from enum import Enum, StrEnum, auto

import pytest
from attrs import evolve
from support.cast import always, flags, one_turn_each, says, turns_of

from callboard.actors import Agent, Budget, Call, Choice, Handoff, Scripted, with_policies
from callboard.patterns import Debate, MetaController, Pipeline, Router
from callboard.runtime import simulate

ROUTES = {name: always(name, f"{name} answers") for name in ("legal", "billing_eu", "billing", "finance")}


def desk(*replies, **options):
    return Router(says("triage", *replies), ROUTES, **options)


def test_a_router_into_a_debate_takes_six_turns():
    def price(plan: str) -> int:
        return 90

    pro = Agent("pro", Scripted(["Cheaper.", "Still cheaper."], latency=2.0))
    con = Agent("con", lambda view: f"Against: {view.task}")
    clerk = Agent("clerk", Scripted([Call("price", plan="annual"), "It is $90."]), tools=[price])
    debate = Debate([pro, con], moderator=Agent("judge", Scripted(["Go annual."])), rounds=2)
    team = Router(Agent("triage", Scripted(["plans"])), routes={"plans": debate, "other": clerk})
    outcome = simulate(team, "Monthly or annual?").result
    assert (outcome.answer, outcome.stop, outcome.usage.turns) == ("Go annual.", "done", 6)
    assert len(outcome.detail.outcome.detail.statements) == 4
    assert team.turn_range(one_turn_each) == (2, 6)
    assert simulate(with_policies(team, {"triage": Scripted(["other"])}), "Price?").result.answer == "It is $90."


def test_one_routing_turn_then_the_specialist_alone_and_the_reasoning_is_recorded():
    run = simulate(desk(Choice("billing", "It is about money.")), "Refund?")
    assert [turn.agent for turn in run.transcript.turns()] == ["triage", "billing"]
    (turn,) = turns_of(run, "billing")
    assert (turn.task, turn.instruction, turn.inputs) == ("Refund?", "", ())
    assert (run.result.answer, run.result.detail.reasoning) == ("billing answers", "It is about money.")
    assert [event.data for event in run.transcript.filter("route")] == [
        {"choice": "billing", "reasoning": "It is about money.", "options": tuple(ROUTES), "fallback": False}
    ]


def test_a_specialist_cannot_pass_it_on():
    stubborn = says("billing", Handoff("legal"), lambda view: view.last("error").text)
    run = simulate(Router(says("triage", "billing"), {**ROUTES, "billing": stubborn}), "Refund?")
    assert "Cannot hand off to 'legal'" in run.result.answer
    assert not turns_of(run, "legal")
    outcome = simulate(Router(says("triage", "x"), {"x": lambda text: Handoff("legal")}), "Refund?").result
    assert (outcome.stop, outcome.answer) == ("failed", None)


@pytest.mark.parametrize(
    "reply",
    [
        "  billing\n",
        "Billing",
        '"billing"',
        "**billing**",
        '["billing"]',
        "「billing」。",
        "ｂｉｌｌｉｎｇ",
        "BILLING.",
    ],
)
def test_a_dressed_up_name_is_read_in_one_turn_and_the_raw_reply_kept(reply):
    outcome = simulate(desk(reply), "Refund?").result
    assert (outcome.detail.choice, outcome.detail.replies, outcome.usage.turns) == ("billing", (reply,), 2)


@pytest.mark.parametrize("reply", ["billing or legal", "not billing", "<think>Surely legal, since"])
def test_two_names_a_negated_one_or_an_open_reasoning_block_is_asked_again(reply):
    outcome = simulate(desk(reply, "finance"), "Refund?").result
    assert (outcome.detail.choice, outcome.detail.replies) == ("finance", (reply, "finance"))


def test_names_in_a_reasoning_block_do_not_count():
    assert simulate(desk("<think>Legal? Legal, or not Legal.</think>Finance"), "Tax?").result.detail.choice == "finance"


def test_a_name_that_does_not_exist_fails_and_never_takes_the_first_route():
    run = simulate(desk("sales", "sales", "sales"), "Buy?")
    assert (run.result.stop, run.result.answer, run.result.detail.choice) == ("failed", None, None)
    assert (run.result.detail.replies, list(run.result.usage.by_agent)) == (("sales",) * 3, ["triage"])
    correction = run.transcript.filter("turn")[1].data["history"][-1]["text"]
    assert all(name in correction for name in ROUTES)


@pytest.mark.parametrize("replies", [["sales"] * 3, [ConnectionError("down")]])
def test_the_stated_fallback_is_taken_visibly(replies):
    run = simulate(desk(*replies, fallback="finance"), "Buy?")
    assert (run.result.answer, run.result.stop, run.result.detail.fallback) == ("finance answers", "done", True)
    assert flags(run)[0].startswith("Fell back to finance, because triage failed")
    assert run.transcript.filter("route")[0].data["fallback"] is True


def test_a_spent_budget_is_no_reason_to_fall_back():
    run = simulate(desk("sales", fallback="finance", budget=Budget(turns=1)), "Buy?")
    assert (run.result.stop, run.result.detail.choice, flags(run)) == ("budget", None, [])


def test_the_router_is_told_what_each_route_is_for():
    def abacus(text):
        """Does sums.

        Not for the router's eyes.
        """

    routes = {**ROUTES, "legal": evolve(ROUTES["legal"], description="Contracts."), "sums": abacus}
    run = simulate(Router(says("triage", "legal"), routes, descriptions={"billing": "Invoices."}), "Sign?")
    assert turns_of(run, "triage")[0].instruction.splitlines()[1:] == [
        "- legal: Contracts.",
        "- billing_eu",
        "- billing: Invoices.",
        "- finance",
        "- sums: Does sums.",
    ]


def test_a_function_routes_by_the_request_alone():
    team = Router(lambda request: "legal" if "legal" in request else "billing", ROUTES)
    assert [simulate(team, text).result.detail.choice for text in ("Refund?", "Is it legal?")] == ["billing", "legal"]


def test_a_pattern_can_route():
    team = Router(Pipeline([always("thinker", "FINANCE"), str.lower]), ROUTES)
    assert simulate(team, "Tax?").result.answer == "finance answers"


def test_choose_runs_only_the_choice():
    outcome = simulate(desk("legal: a contract").choose, "Sign?").result
    assert (outcome.answer, outcome.detail.reasoning, outcome.usage.turns) == ("legal", "a contract", 1)


def test_two_routes_may_share_a_member():
    team = Router(says("triage", "b"), {"a": ROUTES["legal"], "b": ROUTES["legal"]})
    assert simulate(team, "Sign?").result.detail.outcome.member == "legal"


class Way(StrEnum):
    QUICK = auto()
    LOUD = auto()


class Numbered(Enum):
    QUICK = 1
    LOUD = 2


@pytest.mark.parametrize(
    ("keys", "reply"), [(["quick", "loud"], "loud"), (Way, Way.LOUD), (Way, "LOUD"), (Numbered, "LOUD")]
)
def test_strategies_are_keyed_by_names_or_an_enum(keys, reply):
    team = MetaController(says("controller", reply), dict(zip(keys, [ROUTES["legal"], str.upper], strict=True)))
    run = simulate(team, "hello")
    assert (run.result.answer, run.result.usage.turns) == ("HELLO", 1)
    assert run.transcript.filter("route")[0].data["choice"].lower() == "loud"


@pytest.mark.parametrize("kind", [Router, MetaController])
@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({}, {}, "at least one"),
        ([str.upper], {}, "Give a mapping"),
        ({"loud": None}, {}, "'loud' has None to run"),
        ({"loud": "upper"}, {}, "'loud' has 'upper' to run"),
        ({Way.QUICK: str.upper}, {}, "'loud' is in the enum but has nothing"),
        ({"": str.upper}, {}, "A route's name"),
        ({"Loud": str.upper, "loud": str.lower}, {}, "No reply could tell"),
        ({"a": says("triage")}, {}, "Two members"),
        (ROUTES, {"fallback": "finanse"}, "Did you mean 'finance'"),
        (ROUTES, {"descriptions": {"sales": "Selling."}}, "A key of descriptions is 'sales'"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(kind, table, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(says("triage"), table, **options)
