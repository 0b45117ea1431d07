import runpy
from dataclasses import dataclass
from pathlib import Path

import anyio
import pytest
from attrs import frozen

from callboard.actors import Agent, Budget, Call, Choice, Member, Pattern, Scripted, ScriptExhausted, with_policies
from callboard.runtime import live, replay, simulate


@frozen
class Relay(Pattern):
    writer: Member
    editor: Member

    async def run(self, task, context):
        draft = await context.ask(self.writer, task)
        return await context.ask(self.editor, task, instruction="Edit it.", inputs=[draft.note("draft")])


@frozen
class Race(Pattern):
    members: tuple

    async def run(self, task, context):
        outcomes = await context.gather([context.ask(member, task) for member in self.members], until=bool)
        return [(outcome.member, outcome.stop) for outcome in outcomes]


def price(plan: str) -> int:
    return {"annual": 90}[plan]


writer = Agent("writer", Scripted([Call("price", plan="annual"), "it is $90"], latency=2.0, tokens=10), tools=[price])
editor = Agent("editor", lambda view: view.last("draft").text.upper())


def test_a_pattern_of_ones_own_gets_usage_and_turns():
    run = simulate(Relay(writer, editor), "How much?")
    outcome = run.result
    assert (outcome.answer, outcome.stop, outcome.ended) == ("IT IS $90", "done", 4.0)
    assert (outcome.usage.turns, outcome.usage.tokens, outcome.usage.by_agent["editor"].turns) == (3, 20, 1)
    assert [turn.reply for turn in run.transcript.turns()] == [
        'call price {"plan": "annual"}',
        "it is $90",
        "IT IS $90",
    ]


@pytest.mark.parametrize(
    ("budget", "stop", "answer"), [(Budget(turns=2), "budget", "it is $90"), (Budget(seconds=3), "timeout", "90")]
)
def test_stopping_early_keeps_the_work_so_far(budget, stop, answer):
    outcome = simulate(Relay(Relay(writer, editor), editor, budget=budget), "How much?").result
    assert (outcome.stop, outcome.answer, outcome.usage.turns) == (stop, answer, 2)


def test_gather_cancels_the_rest_and_reports_in_declared_order():
    run = simulate(Race((writer, str.upper)), "Go")
    assert (run.result.answer, run.time) == ([("writer", "failed"), ("upper", "done")], 0)


def test_a_dataclass_is_a_pattern_too():
    @dataclass(frozen=True)
    class Solo(Pattern):
        member: Member

        async def run(self, task, context):
            return await context.ask(self.member, task)

    swapped = with_policies(Solo(writer), {"writer": Scripted(["free"])})
    assert simulate(swapped, "How much?").result.answer == "free"


def test_a_script_that_runs_out_fails_the_run():
    with pytest.raises(ScriptExhausted, match="editor was asked for reply 1"):
        simulate(with_policies(Relay(writer, editor), {"editor": Scripted([])}), "How much?")


def test_a_team_runs_live_and_replays():
    team = Relay(Agent("writer", Scripted(["hi"], latency=0.01)), editor)
    run = anyio.run(live, team, "Greet")
    assert replay(run.transcript, team, "Greet").transcript.to_jsonl() == run.transcript.to_jsonl()


def pattern(body, **options):
    """A pattern whose `run` is `body(context)`."""

    @frozen
    class Custom(Pattern):
        async def run(self, task, context):
            return await body(context)

    return Custom(**options)


def test_a_member_remembers_its_turns_in_one_call_and_its_script_in_one_run():
    member = Agent("a", Scripted([lambda view, n=n: f"{n}:{len(view.history)}" for n in range(4)]))

    async def twice(context):
        return [(await context.ask(member, "Go")).answer for _ in range(2)]

    async def main():
        return [(await pattern(twice)("Go")).answer for _ in range(2)]

    assert simulate(main).result == simulate(main).result == [["0:0", "1:1"], ["2:0", "3:1"]]


@pytest.mark.parametrize("member", [Agent("a", Scripted(["hm", "[1, 2]"])), lambda task: "[1, 2]"])
def test_any_member_can_be_asked_for_any_type(member):
    run = simulate(pattern(lambda context: context.ask(member, "Count", expects=list[int])), "Go")
    assert run.result.answer == [1, 2]


def test_an_unreadable_reply_is_asked_for_again_a_bounded_number_of_times():
    router = Agent("router", Scripted(["**sales**"], cycle=True))
    run = simulate(pattern(lambda context: context.ask(router, "Which?", expects=Choice, options=["a", "b"])), "Go")
    assert (run.result.stop, run.result.answer) == ("failed", None)
    assert [turn.reply for turn in run.transcript.turns()] == ["**sales**"] * 3
    assert run.result.detail[1].text.endswith("Give exactly one of: a, b.")


def test_a_member_never_has_more_tools_than_those_above_it_allow():
    def one(): ...
    def two(): ...
    def three(): ...

    lister = Agent("a", lambda view: [tool.name for tool in view.tools], tools=[one, two, three])
    inner = pattern(lambda context: context.ask(context.spawn(lister, allow=["two", "three"], tools=[price]), "Go"))
    outer = pattern(lambda context: context.ask(context.spawn(inner, allow=["one", "two"]), "Go"))
    assert simulate(outer, "Go").result.answer == ["two", "price"]


def test_a_member_that_is_asked_twice_at_once_does_both_at_once():
    member = Agent("a", Scripted(["1", "2"], latency=3))
    run = simulate(pattern(lambda context: context.gather(context.ask(member, task) for task in "xy")), "Go")
    assert ([outcome.answer for outcome in run.result.answer], run.time) == (["1", "2"], 3)


def test_what_is_kept_stands_as_it_was_when_the_time_ran_out():
    async def body(context):
        found = ["a"]
        context.keep(found, lambda: len(found))
        found.append("b")
        try:
            await anyio.sleep(9)
        finally:
            found.append("late")

    outcome = simulate(pattern(body, budget=Budget(seconds=1)), "Go").result
    assert (outcome.stop, outcome.answer, outcome.detail) == ("timeout", ["a", "b"], 2)


def test_cancelling_the_caller_stops_every_member():
    async def main():
        with anyio.move_on_after(1):
            await Race((Relay(writer, editor), Relay(writer, editor)))("Go")
        await anyio.sleep(60)

    transcript = simulate(main).transcript
    assert transcript.turns() == []
    assert [event.time for event in transcript.filter("stop")] == [1] * len(transcript.filter("spawn"))


async def misspells(context):
    return (await context.ask(str.upper, "Go")).anwser


async def counts_on_an_answer(context):
    return (await context.ask(Agent("a", Scripted([OSError("It is down.")])), "Go")).answer.upper()


async def forgets_to_await(context):
    return context.ask(editor, "Go")


async def keeps_an_object(context):
    context.keep(object())
    raise OSError("down")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda context: anyio.sleep(0), "custom returned None"),
        (lambda context: context.ask(editor, "Go", inputs=["a draft"]), "An input must be a Note"),
        (lambda context: context.ask(editor, "Go", options="ab"), "options must be a list of names"),
        (lambda context: context.ask("editor", "Go"), "A member is an Agent"),
        (misspells, "no attribute 'anwser'"),
        (forgets_to_await, r"returned ask\(...\) without awaiting it"),
    ],
)
def test_a_slip_in_a_patterns_own_code_fails_the_run(body, reason):
    with pytest.raises((TypeError, AttributeError), match=reason):
        simulate(pattern(body), "Go")


def test_a_pattern_that_is_written_wrongly_is_told_how():
    class Signed(Pattern):
        def __init__(self, worker):
            self.worker = worker

    with pytest.raises(TypeError, match="Mark the class @attrs.frozen"):
        Signed(editor)
    with pytest.raises(TypeError, match="run must be an async def"):
        type("Hasty", (Pattern,), {"run": lambda self, task, context: task})
    with pytest.raises(TypeError, match=r"such as Budget\(usd=5\)"):
        Pattern(budget=5)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda context: context.ask(lambda task: task.anwser, "Go"), "no attribute 'anwser'"),
        (lambda context: context.ask(Agent("a", lambda view: None), "Go"), "The policy of a returned None"),
        (lambda context: context.ask(lambda task: object(), "Go"), "Cannot record"),
        (counts_on_an_answer, "It is down. Then custom raised AttributeError"),
        (keeps_an_object, "OSError: down"),
    ],
)
def test_any_other_error_becomes_a_failure_that_names_it(body, reason):
    outcome = simulate(pattern(body), "Go").result
    assert outcome.stop == "failed"
    assert reason in outcome.reason


def test_a_failed_assertion_in_a_policy_fails_the_run():
    def policy(view):
        raise AssertionError("saw too much")

    with pytest.raises(AssertionError, match="saw too much"):
        simulate(Race((Agent("a", policy),)), "Go")


class Refused(Exception):
    def __init__(self, code, *, by):
        super().__init__(f"{by} said {code}")


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Refused(429, by="it"), "Refused: it said 429"),
        (FileNotFoundError(2, "Gone", "a.txt"), "FileNotFoundError: [Errno 2] Gone: 'a.txt'"),
        (TimeoutError, "TimeoutError"),
    ],
)
def test_a_script_can_raise(error, reason):
    outcome = simulate(Agent("a", Scripted([error])), "Go").result
    assert (outcome.stop, outcome.reason) == ("failed", reason)


def test_a_scripts_exception_carries_nothing_from_run_to_run():
    error = AssertionError("scripted")
    error.add_note("mine")
    agent = Agent("a", Scripted([error]))
    first, second = (simulate(agent, "Go", check=False).error for _ in range(2))
    assert first.__notes__ == second.__notes__
    assert (error.__notes__, error.__traceback__) == (["mine"], None)


def test_swapping_policies_leaves_the_team_as_it_was_and_refuses_an_unknown_name():
    team = Relay(Relay(writer, editor), editor)
    swapped = with_policies(team, {"editor": Scripted(["one", "two"])})
    assert (simulate(swapped, "Go").result.answer, simulate(team, "Go").result.answer) == ("two", "IT IS $90")
    with pytest.raises(ValueError, match="no agent named 'edtor'. Its agents are: writer, editor"):
        with_policies(team, {"edtor": Scripted([])})


def test_an_output_type_that_no_reply_can_fill_is_refused_when_the_agent_is_built():
    with pytest.raises(TypeError, match="The output of a is not a type that a model can give"):
        Agent("a", Scripted([]), output=anyio.Lock)


def test_the_example_of_a_pattern_of_ones_own(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/own_pattern.py"), run_name="__main__")
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "as it is done It is 391. $0.021, 4.5 s",
        "with one cent budget It is 381. $0.001, 0.5 s",
        "with two seconds timeout It is 381. $0.021, 2 s",
        "in a pipeline done IT IS 391. $0.021, 4.5 s",
    ]
