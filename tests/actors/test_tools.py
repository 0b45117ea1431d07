import datetime as dt
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import anyio
import jsonschema
import pydantic
import pytest
from attrs import frozen

from callboard.actors import Agent, Budget, Call, Handoff, Pattern, Reply, Scripted, Tool, Toolset, tool
from callboard.runtime import MissingStandIn, effect, live, now, replay, simulate


@dataclass
class Box:
    kilos: float


@dataclass
class Parcel:
    boxes: list[Box]


class Country(pydantic.BaseModel):
    code: str


class Address(pydantic.BaseModel):
    country: Country


def ship(parcel: Parcel, label: Path, speed: Literal["slow", "fast"] = "slow", note: str | None = None):
    """Ships a parcel.

    Args:
        parcel: What to ship,
            box by box.
        speed (str): How soon.
    """
    return repr((parcel, label.name, speed, note))


def results(calls, tools, **options):
    """The kind and text of what the policy is told of one turn's calls."""
    agent = Agent("clerk", Scripted([calls, lambda view: [(n.kind, n.text) for n in view.history[1:]]]), tools=tools)
    return simulate(agent, "Go", **options).result.answer


def test_a_schema_comes_from_the_types_and_the_docstring():
    made = tool(ship)
    assert (made.name, made.description) == ("ship", "Ships a parcel.")
    assert made.schema["required"] == ["parcel", "label"]
    assert made.schema["properties"] == {
        "parcel": {"$ref": "#/$defs/Parcel", "description": "What to ship, box by box."},
        "label": {"type": "string"},
        "speed": {"enum": ["fast", "slow"], "type": "string", "description": "How soon.", "default": "slow"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
    }
    with pytest.raises(jsonschema.ValidationError, match="'heavy' is not of type 'number'"):
        jsonschema.validate({"parcel": {"boxes": [{"kilos": "heavy"}]}, "label": "a"}, made.schema)


@pytest.mark.parametrize(
    "docstring",
    [
        "Finds.\n\n:param str word: What to\n    find.\n:returns: It.",
        "Finds.\n\nParameters\n----------\nword : str\n    What to\n    find.",
        "Finds.\n\nArgs:\n  word:\n    What to find.",
    ],
)
def test_docstring_styles(docstring):
    def find(word: str, limit: Annotated[int, "How many."]): ...

    find.__doc__ = docstring
    made = tool(find)
    assert made.description == "Finds."
    assert [it["description"] for it in made.schema["properties"].values()] == ["What to find.", "How many."]


def test_postponed_annotations_give_the_same_schema_and_call():
    def postponed(
        parcel: "Parcel", label: "Path", speed: "Literal['slow', 'fast']" = "slow", note: "str | None" = None
    ):
        return ship(parcel, label, speed, note)

    postponed.__doc__ = ship.__doc__
    assert tool(postponed).schema == tool(ship).schema
    call = Call.raw("ship", '{"parcel": {"boxes": [{"kilos": "2"}]}, "label": "out/a.pdf", "speed": null}')
    expected = [("result", "(Parcel(boxes=[Box(kilos=2.0)]), 'a.pdf', 'slow', None)")]
    assert results(call, [ship]) == results(call, [tool(postponed, name="ship")]) == expected


def test_a_local_class_and_nested_pydantic_models_are_parameters_too():
    @dataclass
    class Slot:
        day: dt.date

    def book(slot: "Slot", to: Address, /):
        return f"{slot.day:%d} {to.country.code}"

    good = {"slot": {"day": "2030-01-02"}, "to": {"country": {"code": "NO"}}}
    jsonschema.validate(good, tool(book).schema)
    typed = Call("book", slot=Slot(dt.date(2030, 1, 2)), to=Address(country=Country(code="NO")))
    assert results([Call("book", **good), typed], [book]) == [("result", "02 NO")] * 2


def unresolved(order: "Missing"): ...  # noqa: F821
def unfillable(lock: anyio.Lock): ...
def variadic(*words: str): ...


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([unresolved], "unresolved.*Missing"),
        ([unfillable], "unfillable.*Lock cannot be read from JSON"),
        ([variadic], "Name each parameter"),
        ([lambda word: word], "no name"),
        (["search"], "typed function"),
        (ship, "must be a list"),
        ([ship, ship], "two tools named 'ship'"),
    ],
)
def test_a_bad_tool_is_refused_where_it_is_defined(tools, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Agent("clerk", Scripted([]), tools=tools)


def test_what_a_partial_fixes_is_out_of_the_models_reach():
    def orders(status: str, user: str):
        return user

    told = results(
        [Call("orders", status="open"), Call("orders", status="open", user="b")], [functools.partial(orders, user="a")]
    )
    assert told[0] == ("result", "a")
    assert "There is no parameter 'user'. It takes: status." in told[1][1]


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ('{"cents": 4', "cut off"),
        ("[4]", "must be a JSON object"),
        ("", "cents is missing"),
        ({"cents": "a lot"}, "cents: Expected `int`, got `str`"),
        ({"cents": 4, "tip": 1}, "no parameter 'tip'"),
    ],
)
def test_wrong_arguments_reach_neither_the_tool_nor_a_person(arguments, why):
    @tool(approval=True)
    async def refund(cents: int):
        raise AssertionError("it ran")

    ((kind, text),) = results(Call.raw("refund", arguments), [refund])  # a question would have no stand-in
    assert kind == "error"
    assert why in text


def test_a_tool_that_needs_approval_and_is_no_effect_gets_a_warning():
    def refund(cents: int): ...

    with pytest.warns(UserWarning, match="refund needs approval, but is not marked @effect") as caught:
        tool(refund, approval=True)
    assert caught[0].filename == __file__


def test_a_call_takes_a_name():
    with pytest.raises(TypeError, match=r"as in Call\('results', \.\.\.\)"):
        Call(results)


@pytest.mark.parametrize("allowed", [True, False])
def test_a_person_decides_whether_a_tool_runs(allowed):
    ran, asked = [], []

    async def refund(cents: int):
        ran.append(cents)

    def person(text, *_, **__):
        asked.append(text)
        return allowed

    told = results(Call("refund", cents=4), [tool(refund, approval=True)], stand_ins={"question": person})
    assert asked == ['May clerk call refund with {"cents": 4}?']
    assert (ran, told[0][0]) == (([4], "result") if allowed else ([], "error"))


@pytest.mark.parametrize(("value", "text"), [([], "[]"), (0, "0"), (False, "false"), (None, "null"), ("", "")])
def test_an_empty_result_is_a_success_and_no_arguments_are_needed(value, text):
    def count():
        return value

    assert results(Call.raw("count", ""), [count]) == [("result", text)]


def test_output_that_is_not_utf8_can_be_sent_on_and_replayed():
    @effect
    def cat() -> str:
        return b"caf\xe9".decode(errors="surrogateescape")

    agent = Agent("clerk", Scripted([Call("cat"), lambda view: view.text.encode().decode()[-9:]]), tools=[cat])
    run = anyio.run(live, agent, "Read it")
    assert run.result.answer == "caf\\udce9"
    assert replay(run.transcript, agent, "Read it").transcript == run.transcript
    with pytest.raises(MissingStandIn):
        simulate(agent, "Read it")


async def wait(seconds: float):
    await anyio.sleep(seconds)
    return now()


def test_the_calls_of_a_turn_run_together_and_errors_go_back_in_order():
    def broken():
        raise OSError("the disk is full")

    assert results(
        [Call("wait", seconds=3), Call("broken"), Call("nope"), Call("wait", seconds=1)], [wait, broken]
    ) == [
        ("result", "3.0"),
        ("error", "OSError: the disk is full"),
        ("error", "LookupError: There is no tool 'nope'. The tools are: wait, broken."),
        ("result", "1.0"),
    ]


def test_a_failed_assertion_in_a_tool_fails_the_run_and_cancels_its_siblings():
    written = []

    async def check():
        await anyio.sleep(1)
        raise AssertionError("rejected")

    async def write():
        await anyio.sleep(5)
        written.append(now())

    with pytest.raises(AssertionError, match="rejected"):
        results([Call("write"), Call("check")], [check, write])
    assert written == []


def test_max_turns_keeps_the_findings():
    script = Scripted([Call("wait", seconds=1)], cycle=True)
    run = simulate(Agent("researcher", script, tools=[wait], max_turns=4), "Dig")
    assert (run.result.stop, run.result.answer, run.result.usage.turns) == ("limit", "1.0\n2.0\n3.0", 4)
    assert [event.data["ok"] for event in run.transcript.filter("tool")] == [True, True, True, False]


def test_a_timeout_keeps_the_results_that_came_and_records_the_rest_as_cancelled():
    script = Scripted([[Call("wait", seconds=9), Call("wait", seconds=1)]])
    run = simulate(Agent("researcher", script, tools=[wait], budget=Budget(seconds=2)), "Dig")
    assert (run.result.stop, run.result.answer) == ("timeout", "1.0")
    assert [event.data["result"] for event in run.transcript.filter("tool")] == ["1.0", "It was cancelled."]


@frozen
class Desk(Pattern):
    agent: Agent

    async def run(self, task, context):
        return await context.ask(self.agent, task, handoffs=["billing", "shipping"])


def test_every_call_gets_one_result_and_the_first_known_handoff_is_taken():
    calls = [Call.raw("wait", {"seconds": 1}, "x"), Call.raw("wait", {"seconds": 1}, "x")]
    calls += [Handoff("legal"), Handoff("shipping"), Handoff("billing")]
    outcome = simulate(Desk(Agent("front", Scripted([calls]), tools=[wait])), "Help").result
    reply, *told = outcome.detail
    assert outcome.answer.target == "shipping"
    assert [note.call_id for note in told] == list(dict.fromkeys(call.id for call in reply.value.calls))
    assert [note.kind for note in told] == ["result", "result", "error", "result", "error"]


def test_the_calls_of_a_cut_off_reply_are_not_run():
    told = results(Reply(calls=[Call("wait", seconds=1)], complete=False), [wait])
    assert [kind for kind, _ in told] == ["error", "correction"]


class Server(Toolset):
    async def tools(self):
        async def invoke(arguments):
            return json.dumps(arguments)

        return [Tool("wait", "", {"type": "object", "required": ["q"]}, invoke)]


def test_a_toolset_gives_its_tools_at_run_time():
    told = results([Call("wait", q=1), Call("wait")], [Server()])
    assert told[0] == ("result", '{"q": 1}')
    assert "q is missing" in told[1][1]
    assert "two tools named 'wait'" in simulate(Agent("a", str, tools=[wait, Server()]), "Go").result.reason
