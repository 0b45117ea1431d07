"""Chats: what each agent is shown again, how that is bounded, and what may not enter it."""

import json
from dataclasses import dataclass

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cast import always, flags, says, turns_of
from support.chats import assert_whole, explore_chat
from support.properties import seeded
from support.teams import BUILDERS, build, respond, tags

from callboard.actors import Agent, Budget, Call, Conversation, External, Handoff, Note, Pattern, Scripted, tool
from callboard.patterns import CritiqueRevise, Pipeline, Router, Swarm
from callboard.runtime import Journal, StandIn, decode, effect, encode, live_sync, simulate

ALL = Conversation(keep="all")


def stored(conversation):
    back = decode(json.loads(json.dumps(encode(conversation))), Conversation)
    assert back == conversation
    return back


def chat(team, tasks, conversation=ALL, **options):
    """One run for each task, as a service makes them."""
    runs = []
    for task in tasks:

        async def main(task=task, conversation=conversation):
            return await team(task, conversation, **options)

        runs.append(simulate(main))
        conversation = stored(runs[-1].result.conversation)
    return runs


def kinds(conversation):
    return [note.kind for note in conversation.notes]


def find(order: str) -> dict:
    return {"order": order, "card": "4242"}


def finder(name="desk", **options):
    def policy(view):
        return f"{name} found it." if view.history[view.since :] else Call("find", order=view.task)

    return Agent(name, policy, **{"tools": [find], **options})


def shown_to(agent, run):
    return next(event.data["conversation"] for event in run.transcript.filter("turn") if event.data["agent"] == agent)


@pytest.mark.parametrize("kind", BUILDERS)
def test_each_agent_sees_its_own_earlier_results_and_no_others(kind):
    views = []

    def policy(view):
        views.append(view)
        action = respond(attrs.evolve(view, conversation=()))
        return Call("look", about=f"{view.agent} {tags(view.task)}") if isinstance(action, Call) else action

    inner = build("Ensemble", prefix="inner_", name="inner", policy=policy)
    team, conversation, earlier = build(kind, second=inner, policy=policy), ALL, {}
    for task in ("@owls", "@bats", "@elks"):
        [run] = chat(team, [task], conversation)
        for view in views:
            own = [note.text for note in view.conversation if note.kind == "result" and note.sender == "look"]
            assert sorted(own) == sorted(earlier.get(view.agent, []))
            assert_whole(view.conversation + view.history)
        for event in run.transcript.filter("tool"):
            if event.data["name"] == "look":
                earlier.setdefault(event.data["agent"], []).append(event.data["result"])
        conversation, views[:] = run.result.conversation, []
    assert earlier and len(earlier["first"]) >= 3


def test_agents_of_one_name_in_two_patterns_are_told_apart():
    routes = {it: Pipeline([finder("agent")], name=it) for it in ("chat", "email")}
    runs = chat(Router(Agent("triage", lambda view: view.task), routes), ["chat", "email", "chat"])
    results = [note["text"] for note in shown_to("agent", runs[2]) if note["kind"] == "result"]
    assert results == ['{"order": "chat", "card": "4242"}']


def test_the_default_keeps_only_tasks_and_answers():
    assert kinds(chat(finder(), ["A1", "A2"], Conversation())[1].result.conversation) == ["task", "answer"] * 2


@dataclass
class Order:
    id: str


def test_a_conversation_that_keeps_all_is_stored_without_the_users_classes():
    def place(order: Order) -> Order:
        return order

    desk = Agent("desk", Scripted([Call("place", order=Order("A1")), Order("A1")]), tools=[place], output=Order)
    [run] = chat(desk, ["Place it"])
    assert [note.text for note in run.result.conversation.notes[2:]] == ['{"id": "A1"}'] * 2


def swarm(**options):
    triage = Agent("triage", lambda view: Handoff("billing", "It is order A17."))
    return Swarm([triage, Agent("billing", lambda view: "Billing here.")], **options)


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: Pipeline([it])], ids=["alone", "nested"])
def test_a_swarm_goes_on_with_whoever_held_the_conversation(wrap):
    _, second, third = chat(wrap(swarm(start="triage")), ["Hello", "And?", "Well?"])
    assert [turn.agent for run in (second, third) for turn in run.transcript.turns()] == ["billing", "billing"]
    assert "It is order A17." in [note["text"] for note in shown_to("billing", third)]


def test_a_swarm_starts_afresh_if_not_all_is_kept_or_the_holder_is_gone():
    assert turns_of(chat(swarm(), ["Hello", "And?"], Conversation())[1], "triage")
    held = chat(swarm(), ["Hello"])[0].result.conversation
    assert chat(Swarm([says("sales", "Sales here.")]), ["And?"], held)[0].result.answer == "Sales here."


@attrs.frozen
class Counting(Pattern):
    async def run(self, task, context):
        context.memory.setdefault("seen", []).append(task)
        return " ".join(context.memory["seen"])


def test_a_pattern_has_a_memory_that_leaves_the_earlier_conversation_alone():
    first, second = chat(Counting(), ["a", "b"])
    assert second.result.answer == "a b"
    assert chat(Counting(), ["c"], first.result.conversation)[0].result.answer == "a c"
    assert chat(Counting(), ["a", "b"], Conversation())[1].result.answer == "b"


@effect
def pay(order: str) -> str: ...


def test_a_call_that_was_cut_short_is_kept_with_a_result_that_says_so():
    script = Scripted([[Call("pay", order="A1"), Call("find", order="A1")]])
    desk = Agent("desk", script, tools=[pay, find], budget=Budget(seconds=5))
    notes = simulate(desk, "Pay", ALL, stand_ins={pay: StandIn("paid", 60)}).result.conversation.notes
    assert [note.kind for note in notes] == ["task", "reply", "error", "result", "stop"]
    assert "may or may not" in notes[2].text
    assert_whole(notes)


def test_one_that_still_waited_for_approval_is_kept_as_not_run():
    desk = Agent(
        "desk", Scripted([Call("pay", order="A1")]), tools=[tool(pay, approval=True)], budget=Budget(seconds=5)
    )
    notes = simulate(desk, "Pay", ALL, stand_ins={"question": StandIn(True, 60)}).result.conversation.notes
    assert notes[2].text == "The work was stopped before this call was run."


# A failure is not an answer.


def failing(**options):
    return Agent("desk", Scripted([Call("find", order="A1"), ConnectionError("down")]), tools=[find], **options)


@attrs.frozen
class Joining(Pattern):
    member: Agent

    async def run(self, task, context):
        return {"said": (await context.ask(self.member, task)).text}


def looping(**options):
    return Agent("desk", Scripted([Call("find", order="A1")], cycle=True, latency=1), tools=[find], **options)


LEAKS = {
    "failed": failing(),
    "limit": looping(max_turns=2),
    "budget": looping(budget=Budget(turns=1)),
    "timeout": looping(budget=Budget(seconds=1.5)),
    "timeout above": Pipeline([looping()], budget=Budget(seconds=1.5)),
    "passed on": Pipeline([looping(max_turns=2), lambda text: f"Here: {text}"]),
    "edited": Pipeline([looping(max_turns=2), str.upper]),
    "handed off": Swarm([says("triage", Handoff("billing", "Card 4242")), says("billing", OSError("down"))]),
    "put in JSON": Joining(failing()),
    "final": finder(tools=[tool(find, final=True)]),
    "below a tool": Agent("lead", Scripted([Call("desk", task="Go")]), tools=[looping()], budget=Budget(seconds=1.5)),
}


@pytest.mark.parametrize("conversation", [None, Conversation(), ALL], ids=["first", "answers", "all"])
@pytest.mark.parametrize("name", LEAKS)
def test_a_tools_output_is_never_the_assistants_words(name, conversation):
    outcome = simulate(LEAKS[name], "A1", conversation).result
    assert "4242" in outcome.text
    last = outcome.conversation.notes[-1]
    assert (last.kind, "4242" in last.text) == (("output", True) if outcome.done else ("stop", False))


@pytest.mark.parametrize("name", ["failed", "passed on", "put in JSON"])
def test_nor_is_it_when_a_finished_run_is_read_from_its_journal(name, tmp_path):
    first, again = (live_sync(LEAKS[name], "A1", journal=tmp_path / "runs.db", run_id="r").result for _ in range(2))
    assert again.conversation == first.conversation and "answer" not in kinds(again.conversation)


def test_an_agents_own_words_stay_an_answer():
    quoting = Pipeline([looping(max_turns=2), Agent("writer", lambda view: f"I found {view.text}")])
    unapproved = CritiqueRevise(always("writer", "A draft."), always("critic", "revise: more"), max_rounds=1)
    for team in (quoting, unapproved):
        outcome = simulate(team, "Go", ALL).result
        assert outcome.conversation.notes[-1] == Note(team.name, "answer", outcome.text)


# Bounds.

TASKS = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 60)), min_size=1, max_size=8)


def busy(view):
    calls, length = map(int, view.task.split()[1:])
    return "é" * length if view.history or not calls else [Call("find", order=view.task)] * calls


@seeded(25)
@given(TASKS, st.none() | st.integers(1, 4), st.none() | st.integers(1, 300))
def test_a_bound_keeps_the_most_whole_tasks_that_fit(tasks, max_tasks, max_tokens):
    desk, texts = Agent("desk", busy, tools=[find]), [f"{n} {calls} {size}" for n, (calls, size) in enumerate(tasks)]
    whole = chat(desk, texts)[-1].result.conversation
    bounded = chat(desk, texts, attrs.evolve(ALL, max_tasks=max_tasks, max_tokens=max_tokens))[-1].result.conversation
    said = [(note.kind, note.text) for note in whole.notes]
    ends = [said[place:] for place, (kind, _) in enumerate(said) if kind == "task"][-(max_tasks or 99) :]
    fitting = [end for end in ends if sum(len(text.encode()) for _, text in end) <= 4 * (max_tokens or 9999)]
    assert [(note.kind, note.text) for note in bounded.notes] == (fitting or ends[-1:])[0]
    assert bounded.usage == whole.usage
    assert_whole(bounded.notes)


def test_a_summary_takes_the_place_of_the_oldest_half_and_is_paid_for():
    summariser = Agent("scribe", Scripted([lambda view: tags(view.task)], tokens=7))
    tasks = [f"@t{n}" for n in range(9)]
    runs = chat(finder(), tasks, attrs.evolve(ALL, max_tasks=4), summariser=summariser)
    assert [len(turns_of(run, "scribe")) for run in runs] == [0, 0, 0, 0, 0, 1, 0, 0, 1]
    summary, *rest = (last := runs[-1].result.conversation).notes
    assert (summary.kind, tags(summary.text)) == ("summary", " ".join(tasks[:6]))
    assert [note.text for note in rest if note.kind == "task"] == tasks[6:]
    assert last.usage.tokens == 14 == sum(run.result.usage.tokens for run in runs)
    assert not shown_to("scribe", runs[5])


def broken(text):
    raise OSError("down")


@pytest.mark.parametrize(
    "summariser", [says("scribe", ConnectionError("down")), says("scribe", "A", tokens=999), broken, lambda text: " "]
)
def test_without_a_summary_nothing_is_lost(summariser):
    desk = finder(budget=Budget(tokens=100))
    run = chat(desk, ["A1", "A2", "A3"], Conversation(max_tasks=1), summariser=summariser)[2]
    assert run.result.done and kinds(run.result.conversation) == ["task", "answer"] * 3
    assert "kept whole" in flags(run)[0]


def test_a_chat_is_listed_by_its_teams_stop_and_retried_with_its_stored_arguments(tmp_path):
    replies, journal = [], Journal(tmp_path / "runs.db")
    desk, scribe = (
        Agent("desk", External(lambda prompt: replies.pop())),
        Agent("scribe", External(lambda prompt: "Sum.")),
    )

    async def message(task: str, conversation: Conversation) -> str:
        return (await desk(task, conversation, summariser=scribe)).text

    earlier = attrs.evolve(chat(finder(), ["A1", "A2"])[1].result.conversation, max_tasks=1)
    assert turns_of(live_sync(message, "And?", earlier, journal=journal, run_id="r"), "scribe")
    [stopped] = journal.runs(stop="failed")
    replies.append("Here.")
    assert live_sync(message, *stopped.args, journal=journal, run_id="r", retry=True).result == "Here."


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="keep is 'answers' or 'all'"):
        Conversation(keep="tools")
    with pytest.raises(ValueError, match="max_tokens must be a whole number"):
        Conversation(max_tokens=0)
    with pytest.raises(ValueError, match="needs a conversation with a bound"):
        chat(finder(), ["A1"], summariser=str.upper)


@pytest.mark.parametrize("kind", ["Swarm", "Ensemble"])
def test_a_guarded_chat_holds_in_any_order_and_under_any_fault(kind):
    assert explore_chat(kind, runs=15).runs == 15
