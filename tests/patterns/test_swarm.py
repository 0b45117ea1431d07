import pytest
from attrs import evolve
from support.cast import always, one_turn_each, says, turns_of

from callboard.actors import Agent, Call, Handoff, Scripted
from callboard.patterns import Pipeline, Swarm
from callboard.runtime import simulate


def order(id: str) -> str:
    return f"order {id} is late"


def path(outcome):
    return [f"{hop.source}>{hop.target}" for hop in outcome.detail.hops]


def relay(**options):
    script = Scripted([Call("order", id="A1"), Handoff("billing", "wants a refund")])
    members = [Agent("triage", script, tools=[order]), says("billing", Handoff("shipping", "where is it?"))]
    return Swarm([*members, says("shipping", "Tomorrow.")], **options)


def test_the_receiver_sees_only_the_task_and_the_note():
    run = simulate(relay(), "My parcel")
    assert (run.result.answer, run.result.stop, run.result.detail.holder) == ("Tomorrow.", "done", "shipping")
    (turn,) = turns_of(run, "shipping")
    assert (turn.task, turn.inputs) == ("My parcel", (("billing", "handoff", "where is it?"),))


def test_it_can_share_every_note_and_finding():
    (turn,) = turns_of(simulate(relay(share="all"), "My parcel"), "shipping")
    assert [text for _, _, text in turn.inputs] == ["order A1 is late", "wants a refund", "where is it?"]


def test_passing_back_and_forth_stalls_within_a_few_hops_and_names_the_cycle():
    team = Swarm([always("billing", Handoff("shipping", "yours")), always("shipping", Handoff("billing", "no, yours"))])
    outcome = simulate(team, "Help").result
    assert (outcome.stop, outcome.usage.turns, outcome.answer) == ("stalled", 3, "yours\nno, yours")
    assert "billing -> shipping -> billing" in outcome.reason
    assert outcome.detail.cycle == ("billing", "shipping", "billing")
    assert path(outcome) == ["billing>shipping", "shipping>billing", "billing>shipping"]


def test_a_cycle_whose_notes_keep_changing_meets_the_default_cap():
    def passes(name, target):
        return Agent(name, lambda view: Handoff(target, f"try {view.turn}"))

    team = Swarm([passes("door", "a"), passes("a", "b"), passes("b", "c"), passes("c", "a")])
    outcome = simulate(team, "Help").result
    assert (outcome.stop, outcome.detail.cycle) == ("limit", ("a", "b", "c", "a"))
    assert team.turn_range(one_turn_each) == (1, outcome.usage.turns) == (1, 7)


@pytest.mark.parametrize("news", [Handoff("shipping", "it is order A1"), [Call("order", id="A1"), Handoff("shipping")]])
def test_going_back_with_new_information_is_allowed(news):
    billing = Agent("billing", Scripted([Handoff("shipping"), news]), tools=[order])
    outcome = simulate(Swarm([billing, says("shipping", Handoff("billing", "which?"), "Found.")]), "Help").result
    assert (outcome.answer, outcome.stop, len(outcome.detail.hops)) == ("Found.", "done", 3)


def test_every_call_of_a_reply_gets_one_result_and_the_first_handoff_is_taken():
    triage = Agent("triage", Scripted([[Call("order", id="A1"), Handoff("billing")]]), tools=[order])
    billing = says("billing", [Handoff("shipping"), Handoff("triage")])
    run = simulate(Swarm([triage, billing, says("shipping", "Done.")]), "Help")
    results = sorted(
        (event.data["agent"], event.data["id"], event.data["ok"]) for event in run.transcript.filter("tool")
    )
    assert results == [
        ("billing", "call_1_1", True),
        ("billing", "call_1_2", False),
        ("triage", "call_1_1", True),
        ("triage", "call_1_2", True),
    ]
    assert path(run.result) == ["triage>billing", "billing>shipping"]


def test_an_agent_is_told_when_a_target_is_not_its_own():
    first = says("a", Handoff("c"), lambda view: view.last("error").text)
    outcome = simulate(Swarm([first, says("b"), says("c")], {"a": ["b"]}), "Help").result
    assert "Cannot hand off to 'c'. Targets: b." in outcome.answer


def test_functions_and_patterns_are_members_too():
    def door(text):
        return Handoff("pipeline" if text.startswith("known") else "nobody")

    team = Swarm([door, Pipeline([always("clerk", "hello"), str.upper])])
    assert simulate(team, "known").result.answer == "HELLO"
    lost = simulate(team, "other").result
    assert (lost.stop, lost.reason) == ("failed", "door cannot hand off to 'nobody'. Targets: pipeline.")


def test_the_next_task_can_start_with_the_holder():
    run = simulate(evolve(relay(), start="shipping"), "And now?")
    assert [turn.agent for turn in run.transcript.turns()] == ["shipping"]


def test_the_range_follows_the_targets():
    assert relay(handoffs={"triage": ["billing"], "billing": ["shipping"]}).turn_range(one_turn_each) == (1, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"handoffs": {"triage": ["biling"]}}, "A target of triage is 'biling'.*Did you mean 'billing'"),
        ({"handoffs": {"sales": []}}, "A key of handoffs is 'sales'"),
        ({"handoffs": {"triage": ["triage"]}}, "itself"),
        ({"handoffs": {"triage": "billing"}}, "Give a list"),
        ({"handoffs": ["billing"]}, "handoffs maps"),
        ({"start": "sales"}, "start is 'sales'"),
        ({"share": "full"}, "not one of: note, all"),
        ({"max_handoffs": 0}, "max_handoffs"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        relay(**options)


def test_members_are_checked_when_it_is_built():
    with pytest.raises(ValueError, match="at least one member"):
        Swarm([])
    with pytest.raises(ValueError, match="Two members"):
        Swarm([says("a"), says("a")])
