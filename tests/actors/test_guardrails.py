"""Guardrails on tasks, calls, results and answers."""

import asyncio
from dataclasses import dataclass

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from support.cast import always, flags, says, turns_of
from support.pictures import png
from support.properties import seeded
from support.teams import BUILDERS, build, respond

from callboard.actors import Agent, Attachment, Budget, Call, Conversation, Guardrail, Pattern, Scripted, Verdict, tool
from callboard.patterns import CritiqueRevise, Ensemble, Pipeline, Router
from callboard.runtime import encode, simulate

PLACES = ["task", "call", "result", "answer"]


def deciding(decision, word="SECRET"):
    """A check that objects to the word."""

    def check(note):
        if word not in note.text:
            return None
        return Guardrail.rewrite(note.text.replace(word, "***")) if decision == "rewrite" else decision("Not that.")

    return check


def decisions(run):
    return [(event.data["on"], event.data["decision"]) for event in run.transcript.filter("guardrail")]


def desk(*guardrails, task="", call="", result="", answers=("Done.",), **options):
    """Runs an agent that meets these texts. Gives the run, what its tool got, and all that it was shown."""
    got, shown = [], []

    def send(text: str) -> str:
        got.append(text)
        return f"sent {result}"

    async def policy(view, script=Scripted([Call("send", text=call), *answers], cycle=True)):  # noqa: B008
        shown.extend([view.task, *(note.text for note in view.history if note.kind != "reply")])
        return await script(view)

    agent = Agent("desk", policy, tools=[send], guardrails=guardrails, **options)
    return simulate(agent, f"Do {task}", Conversation(keep="all")), got, "\n".join(shown)


def test_every_decision_is_recorded_also_a_pass():
    run, _, _ = desk(Guardrail(deciding("rewrite"), PLACES, name="mask"), result="SECRET")
    assert decisions(run) == [("task", "pass"), ("call", "pass"), ("result", "rewrite"), ("answer", "pass")]
    assert run.transcript.filter("guardrail")[2].data == {
        "agent": "desk", "name": "mask", "on": "result", "id": "call_1_1", "decision": "rewrite", "reason": "",
        "text": "sent ***",
    }  # fmt: skip


def test_a_rewrite_takes_the_place_of_each():
    mask = Guardrail(deciding("rewrite"), PLACES)
    run, got, shown = desk(mask, task="SECRET", call="SECRET", result="SECRET", answers=["It is SECRET."])
    assert (got, run.result.answer) == (["***"], "It is ***.")
    assert "SECRET" not in shown and "A guardrail changed the arguments" in shown
    assert [note.kind for note in run.result.conversation.notes if "SECRET" in note.text] == ["reply"]  # its own call


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("how", ["stop", "raise", "wrong value"])
def test_what_is_stopped_or_cannot_be_checked_goes_no_further(place, how):
    check = {"stop": deciding(Guardrail.stop), "raise": lambda note: 1 / 0, "wrong value": lambda note: False}[how]
    texts = {"answers": ["SECRET"]} if place == "answer" else {place: "SECRET"}
    run, got, shown = desk(Guardrail(check, place, name="rail"), **texts)
    assert (run.result.stop, run.result.answer) == ("blocked" if how == "stop" else "failed", None)
    assert run.result.reason.startswith("The guardrail rail") and decisions(run) == [(place, "stop")]
    assert "SECRET" not in f"{got} {shown} {encode(run.result.conversation)}"


@pytest.mark.parametrize("place", ["call", "result"])
def test_a_call_or_a_result_that_is_sent_back_is_an_error_with_the_reason(place):
    run, got, shown = desk(Guardrail(deciding(Guardrail.send_back), place), **{place: "SECRET"})
    assert run.result.answer == "Done." and len(got) == (place == "result")
    assert shown.endswith("Not that.") and "SECRET" not in shown


def test_an_answer_is_sent_back_until_max_reasks():
    rail = Guardrail(deciding(Guardrail.send_back))
    run, _, shown = desk(rail, answers=["SECRET", "Fine."])
    assert run.result.answer == "Fine." and shown.endswith("Not that.")
    run, _, _ = desk(rail, answers=["SECRET"] * 3, max_reasks=1)
    assert (run.result.stop, run.result.answer, run.result.usage.turns) == ("blocked", None, 3)


@dataclass
class Report:
    title: str


@pytest.mark.parametrize(("new", "answer"), [(Report("B"), Report("B")), ('{"title": "B"}', Report("B")), ("B", None)])
def test_a_typed_answer_keeps_its_type_or_is_no_answer(new, answer):
    rail = Guardrail(lambda note: Guardrail.rewrite(new) if note.value == Report("A") else None)
    assert desk(rail, answers=['{"title": "A"}'], output=Report)[0].result.answer == answer


def test_no_call_of_a_turn_runs_if_one_is_stopped():
    ran = []

    def send(text: str) -> None:
        ran.append(text)

    script = Scripted([[Call("send", text="fine"), Call("send", text="SECRET")]])
    run = simulate(Agent("desk", script, tools=[send], guardrails=[Guardrail(deciding(Guardrail.stop), "call")]), "Go")
    assert ran == [] and [event.data["ok"] for event in run.transcript.filter("tool")] == [False, False]


def test_a_tools_error_is_checked_like_its_result():
    def send() -> None:
        raise OSError("password SECRET")

    rail = Guardrail(deciding("rewrite"), "result")
    run = simulate(Agent("desk", Scripted([Call("send"), "Sorry."]), tools=[send], guardrails=[rail]), "Go")
    assert (run.result.detail[1].kind, run.result.detail[1].text) == ("error", "OSError: password ***")


def test_an_agent_can_judge_and_is_paid_for():
    judge = Agent("judge", Scripted([lambda view: "SECRET" in view.task], tokens=5, cycle=True), output=bool)

    async def judged(note):
        return Guardrail.stop("Unsafe.") if (await judge(note.text)).answer else None

    team = Pipeline([says("a", "fine"), says("b", "SECRET")], guardrails=[Guardrail(judged, ["task", "answer"])])
    run = simulate(team, "Go")
    assert (run.result.stop, run.result.answer) == ("blocked", None)
    assert run.result.usage.by_agent["judge"].tokens == 5 * len(decisions(run))


def test_a_team_checks_its_task_and_its_answer_once_and_no_choice():
    team = Router(says("triage", "a"), {"a": says("a", "Hi.")}, guardrails=[Guardrail(lambda note: None, PLACES)])
    run = simulate(team, "Go")
    assert [(it.data["agent"], it.data["on"]) for it in run.transcript.filter("guardrail")] == [
        ("router", "task"),
        ("a", "answer"),
    ]


def test_a_task_that_a_member_refused_or_rewrote_does_not_come_back_in_the_conversation():
    for decision, kept in (("rewrite", "My ***"), (Guardrail.stop, "[A guardrail withheld this message.]")):
        member = attrs.evolve(says("a", "Hi."), guardrails=[Guardrail(deciding(decision), "task")])
        assert simulate(Pipeline([member]), "My SECRET").result.conversation.notes[0].text == kept


def test_a_task_whose_check_was_cut_short_does_not_enter_the_conversation():
    rail = Guardrail(lambda note: asyncio.sleep(60), "task")
    run, _, _ = desk(rail, task="SECRET", budget=Budget(seconds=5))
    assert run.result.stop == "timeout" and "SECRET" not in str(encode(run.result.conversation))


@attrs.frozen
class Composing(Pattern):
    async def run(self, task, context):
        context.keep("a SECRET draft")
        await context.ask(always("slow", "SEC", latency=2), task)
        return "SEC" + "RET"


@pytest.mark.parametrize(("seconds", "answer"), [(9, "***"), (1, None)])
def test_what_a_pattern_composes_or_keeps_is_checked_or_withheld(seconds, answer):
    team = Composing(guardrails=[Guardrail(deciding("rewrite"))], budget=Budget(seconds=seconds))
    assert simulate(team, "Go").result.answer == answer


def test_a_draft_that_has_passed_is_still_the_best_work():
    rail = Guardrail(deciding("rewrite"))
    team = CritiqueRevise(always("writer", "SECRET"), always("critic", "revise: no"), max_rounds=1, guardrails=[rail])
    assert (lambda it: (it.stop, it.answer))(simulate(team, "Go").result) == ("limit", "***")


def test_an_agents_guardrails_are_its_own_and_a_patterns_reach_the_agents_in_tools():
    def lead(**options):
        return Agent(
            "lead", Scripted([Call("helper", task="SECRET"), "Done."]), tools=[says("helper", "Ok.")], **options
        )

    rail = {"guardrails": [Guardrail(deciding("rewrite"), "task")]}
    assert turns_of(simulate(lead(**rail), "Go"), "helper")[0].task == "SECRET"
    assert turns_of(simulate(Pipeline([lead()], **rail), "Go"), "helper")[0].task == "***"


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_teams_guardrail_stops_the_whole_team_at_once(kind):
    rail = Guardrail(deciding(Guardrail.stop, "work in hand"), "result")
    run = simulate(Pipeline([build(kind, guardrails=[rail], name="inner"), str.upper]), "Go")
    assert (run.result.stop, run.result.answer) == ("blocked", None) and "Not that." in run.result.reason
    assert run.time == next(it.time for it in run.transcript.filter("guardrail") if it.data["decision"] == "stop")


async def wait(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return f"waited {seconds}"


def test_it_does_not_wait_for_a_slow_call_but_flags_it():
    first = Agent("a", Scripted([[Call("wait", seconds=0.5), Call("wait", seconds=10)]]), tools=[wait])
    second = Agent("b", Scripted([Call("wait", seconds=0)], latency=1), tools=[wait])
    rail = Guardrail(deciding(Guardrail.stop, "0.5"), "result")
    run = simulate(Ensemble([first, second], says("lead", "Summed."), timeout=5, guardrails=[rail]), "Go")
    assert (run.result.stop, run.time) == ("blocked", 0.5)
    assert flags(run) == ["The team's work ended during a's call of wait, which may have acted."]


def test_a_withheld_result_is_not_the_best_work():
    rail, script = Guardrail(deciding(Guardrail.send_back), "result"), Scripted([Call("helper", task="Go")], cycle=True)
    lead = Agent("lead", script, tools=[says("helper", "SECRET")], max_turns=2, guardrails=[rail])
    assert simulate(lead, "Go").result.answer is None


def test_and_nothing_around_it():
    inner = Pipeline([says("a", "SECRET")], guardrails=[Guardrail(deciding(Guardrail.stop))])
    assert simulate(Ensemble([inner, says("b", "Fine.")], says("lead", "Summed.")), "Go").result.answer == "Summed."


def refusing(name):
    return Agent(name, respond, guardrails=[Guardrail(lambda note: Guardrail.stop("No."), "task")])


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_team_whose_workers_are_all_blocked_is_blocked(kind):
    outcome = simulate(build(kind, first=refusing("first"), second=refusing("second")), "Go").result
    assert (outcome.stop, outcome.answer) == ("blocked", None)


def test_a_router_that_is_blocked_does_not_fall_back():
    assert simulate(Router(refusing("triage"), {"a": str.upper}, fallback="a"), "Go").result.stop == "blocked"


def test_a_patterns_other_ways_in_are_guarded_too():
    rails = [Guardrail(deciding(Guardrail.stop), PLACES)]
    assert simulate(build("Supervisor", guardrails=rails).map, "SECRET").result.stop == "blocked"
    assert simulate(build("Router", guardrails=rails).choose, "SECRET").result.stop == "blocked"


def test_a_failed_checks_error_is_not_read_by_other_agents():
    helper = attrs.evolve(says("helper", "SECRET"), guardrails=[Guardrail(lambda note: int(note.text))])
    run = simulate(Agent("lead", Scripted([Call("helper", task="Go"), lambda view: view.text]), tools=[helper]), "Go")
    assert "SECRET" not in run.result.answer and "SECRET" in run.transcript.filter("guardrail")[0].data["reason"]


class Quote(BaseModel):
    title: str
    cost: int = Field(0, exclude=True)


PHOTO = Attachment(png(), name="a.png")
REWRITTEN = [
    (Report("SECRET"), Report("***")),
    (Verdict("a", "SECRET"), Verdict("a", "***")),
    (Quote(title="SECRET", cost=5), Quote(title="***", cost=5)),
    ({"k": ["SECRET"]}, {"k": ["***"]}),
    (["SECRET", PHOTO], [f"***\n{PHOTO}", PHOTO]),
    ([Report("SECRET")], None),
]


@pytest.mark.parametrize(("given", "answer"), REWRITTEN)
def test_a_rewritten_text_is_a_value_of_the_same_kind_or_no_answer(given, answer):
    team = Pipeline([lambda task: given], guardrails=[Guardrail(deciding("rewrite"))])
    assert simulate(team, "Go").result.answer == answer


LIMITS = [None, Budget(turns=2), Budget(turns=4), Budget(seconds=1.5), Budget(seconds=3.5)]
DECISIONS = ["rewrite", Guardrail.send_back, Guardrail.stop]


@seeded(80)
@given(*map(st.sampled_from, (list(BUILDERS), list(BUILDERS), PLACES, DECISIONS, LIMITS)), st.integers(2, 3))
def test_in_any_team_the_word_never_gets_past_its_guardrail(outer, inner, place, decision, budget, max_turns):
    past = []

    def look(about: str) -> str:
        past.extend([about] * (place == "call"))
        return "SECRET finding"

    def policy(view):
        results = [note.text for note in view.history if note.call_id]
        past.extend({"task": [view.task], "result": results}.get(place, []))
        if isinstance(action := respond(view), Call):
            return Call("look", about="SECRET")
        return f"SECRET {action}" if isinstance(action, str) and place == "answer" else action

    script = Scripted([policy], latency=1, cycle=True)
    worker = lambda name: Agent(name, script, tools=[tool(look)], max_turns=max_turns)  # noqa: E731
    nested = build(inner, first=worker("in1"), second=worker("in2"), prefix="inner_", name="inner", policy=script)
    rail = Guardrail(deciding(decision), place)
    team = build(outer, first=nested, second=worker("second"), policy=script, budget=budget, guardrails=[rail])
    outcome = simulate(team, "SECRET task").result
    past += {"task": [outcome.conversation.notes[0].text], "call": []}.get(place, [outcome.text])
    assert "SECRET" not in " ".join(past)


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="on is one of task, call, result, answer"):
        Guardrail(print, on="output")
    with pytest.raises(TypeError, match="await it in an async def"):
        Guardrail(says("judge"))
    with pytest.raises(TypeError, match=r"\[Guardrail\(check"):
        Agent("desk", str, guardrails=[print])


def test_a_users_pattern_may_have_a_field_of_that_name():
    @attrs.frozen
    class Mine(Pattern):
        guardrails: int

        async def run(self, task, context):
            return str(self.guardrails)

    assert simulate(Mine(3), "Go").result.answer == "3"
