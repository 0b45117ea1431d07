"""Pydantic checks, describes and serialises its own types, in tools and in answers."""

import datetime as dt
import json
import subprocess
import sys
import threading
from collections import Counter, OrderedDict, UserList, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Annotated, Generic, Literal, NotRequired, TypedDict, TypeVar

import attrs
import msgspec
import pydantic
import pytest
from annotated_types import Gt, MaxLen, MinLen, Timezone
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, PlainSerializer, PositiveInt
from support.bounds import echo_tool, faults

from callboard.actors import Agent, Call, External, Outcome, Scripted, Unreadable, read_reply, tool
from callboard.runtime import AnswerError, live_sync, question, receive, simulate

T = TypeVar("T")


def results(function, *calls):
    made = function if hasattr(function, "schema") else tool(function)
    script = [[Call.raw(made.name, it) for it in calls], "ok"]
    run = simulate(Agent("a", Scripted(script), tools=[made]), "Go")
    return [it.data["result"].rpartition("its arguments. ")[2] for it in run.transcript.filter("tool")]


def test_generated_types_are_taken_shown_and_written_as_pydantic_would():
    covered = Counter()
    assert [fault for seed in range(70) for fault in faults(seed, covered)] == []
    assert min(covered[it] for it in ("accepted", "refused", "alias", "exclude", "TypedDict", "attrs", "union")) > 5


@dataclass
class Refund:
    cents: Annotated[int, Gt(0)]


@attrs.frozen
class Stars:
    count: PositiveInt
    notes: tuple[str, ...] = ()


class Line(TypedDict):
    cents: PositiveInt
    note: NotRequired[str]


@dataclass
class Basket:
    lines: list[Line]
    stars: Stars | None = None


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]


class Box(BaseModel, Generic[T]):
    item: T


class Locker(BaseModel):
    code: Annotated[str, PlainSerializer(lambda it: "**" + it[-2:])]
    cost: int = Field(0, exclude=True)


@pytest.mark.parametrize(
    ("annotation", "good", "value", "bad", "problem"),
    [
        (PositiveInt, 5, 5, -500, "Input should be greater than 0."),
        (PositiveInt, "5", 5, "all", "Expected `int`, got `str`."),
        (list[Refund], [{"cents": 1}], [Refund(1)], [Refund(-1)], "cents: Input should be greater than 0."),
        (Stars, Stars(1), Stars(1), Stars(0), "count: Input should be greater than 0."),
        (
            Basket,
            {"lines": [{"cents": 1}], "stars": {"count": 2}},
            Basket([{"cents": 1}], Stars(2)),
            {"lines": [{"cents": 0}]},
            "lines.0.cents: Input should be greater than 0.",
        ),
        (
            Annotated[Cat | Dog, Field(discriminator="kind")],
            {"kind": "dog"},
            Dog(kind="dog"),
            {"kind": "cat", "lives": []},
            "cat.lives: Input should be a valid integer.",
        ),
        (Box[PositiveInt], {"item": 1}, Box(item=1), {"item": 0}, "item: Input should be greater than 0."),
        (list[Locker], [Locker(code="4821", cost=3)], [Locker(code="4821", cost=3)], [{}], "code: Field required"),
        (Counter[str], {"tea": 2}, Counter(tea=2), {"tea": "many"}, "Expected `int`, got `str`"),
        (OrderedDict[str, int], {"b": 1, "a": 2}, OrderedDict(b=1, a=2), [1], "Expected `object`, got `array`"),
        (deque[int], [1], deque([1]), ["one"], "Expected `int`, got `str`"),
        (Cat, Cat(kind="cat"), Cat(kind="cat"), Cat.model_construct(kind="cow"), "kind: Input should be 'cat'."),
        (Annotated[list[Dog], msgspec.Meta(min_length=1)], [{"kind": "dog"}], [Dog(kind="dog")], [], "Expected `arr"),
    ],
)
def test_a_value_is_checked_wherever_it_comes_in(annotation, good, value, bad, problem):
    got = []
    assert results(echo_tool(annotation, got), {"x": good}, {"x": bad})[1].startswith(f"x: {problem}")
    assert got == [value] and isinstance(got[0], Box if isinstance(value, Box) else type(value))
    assert read_reply(good, annotation) == value
    with pytest.raises(Unreadable, match=problem):
        read_reply(bad, annotation)
    assert simulate(question, "Well?", annotation, stand_ins={"question": good}).result == value
    if not isinstance(bad, BaseModel):
        with pytest.raises(AnswerError):
            simulate(receive, annotation, stand_ins={"receive": bad})


def test_a_bounded_decimal_keeps_its_digits():
    assert read_reply("0.10000000000000000001", Annotated[Decimal, Gt(0)]) == Decimal("0.10000000000000000001")


def test_a_person_may_give_a_strict_date_as_text():
    day = Annotated[dt.date, pydantic.Strict()]
    assert simulate(question, "When?", day, stand_ins={"question": "2020-01-01"}).result == dt.date(2020, 1, 1)


@dataclass
class Animal:
    name: str


@dataclass
class Parrot(Animal):
    words: int


class Lion(Cat):
    mane: bool


@pytest.mark.parametrize(("base", "it"), [(Animal, Parrot("Po", 3)), (Cat, Lion(kind="cat", mane=True))])
def test_an_instance_of_a_subclass_arrives_whole(base, it):
    assert read_reply(it, base) == it
    assert read_reply({"a": [it]}, dict[str, list[base]]) == {"a": [it]}


def test_a_field_gives_a_parameter_its_default_alias_and_bounds():
    def ship(
        sender: str = Field(alias="from", description="Who."),
        boxes: int = Field(1, gt=0, validation_alias=AliasChoices("boxes", "n")),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        label: str = Field(default_factory=lambda data: f"{data['sender']}-{data['boxes']}"),
        speed: Annotated[int, Field(default="2", validate_default=True)] = Field(le=3),
    ):
        tags.append("x")
        return [sender, boxes, tags, label, speed]

    schema = tool(ship).schema
    assert schema["required"] == ["from"]
    assert schema["properties"]["from"] == {"type": "string", "description": "Who."}
    assert schema["properties"]["boxes"] == {"type": "integer", "exclusiveMinimum": 0, "default": 1}
    calls = [{"from": "A"}, {"from": "B", "n": 2, "tags": None}, {"from": "C", "boxes": 0, "speed": 4}, {"sender": "D"}]
    assert results(ship, *calls) == [
        '["A", 1, ["x"], "A-1", 2]',
        '["B", 2, ["x"], "B-2", 2]',
        "boxes: Input should be greater than 0. speed: Input should be less than or equal to 3.",
        "from is missing. There is no parameter 'sender'. It takes: from, boxes, tags, label, speed.",
    ]


def test_a_function_that_validates_its_own_calls_is_not_validated_twice():
    @pydantic.validate_call
    def pay(cents: Annotated[int, Gt(0), AfterValidator(lambda it: it * 100)], to: str = Field("desk")):
        return [cents, to]

    assert results(pay, {"cents": 2}, {"cents": 0}) == ['[200, "desk"]', "cents: Input should be greater than 0."]


def test_two_classes_of_one_name_each_show_their_own_bounds():
    def holder(limit):
        inner = pydantic.create_model("Amount", cents=(int, Field(le=limit)))
        return pydantic.create_model("Holder", amount=(inner, ...))

    def pay(small: holder(5), large: holder(500)): ...

    schema = tool(pay).schema
    names = [it["properties"]["amount"]["$ref"].rpartition("/")[2] for it in schema["properties"].values()]
    assert [schema["$defs"][name]["properties"]["cents"]["maximum"] for name in names] == [5, 500]


class Packed(msgspec.Struct):
    cents: PositiveInt


class Mixed(BaseModel):
    cents: Annotated[int, msgspec.Meta(gt=0)]


@pytest.mark.parametrize(
    ("annotation", "why"),
    [
        (Annotated[str, Gt(0)], "gt=0 cannot apply to a value of type str"),
        (Annotated[list[int], Field(le=3)], "le=3 cannot apply to a value of type list"),
        (list[Annotated[int | None, MinLen(1)]], "min_length=1 cannot apply to a value of type int"),
        (Annotated[int, Field(pattern="a")], "pattern='a' cannot apply"),
        (Annotated[Path, Gt(0)], "cannot apply to a value of type Path"),
        (Annotated[Dog, Gt(0)], "cannot apply to a value of type Dog"),
        (Annotated[int, Gt("a")], "cannot read it"),
        (Annotated[dt.datetime, Timezone(None)], "does not enforce Timezone"),
        (Annotated[list[PositiveInt], msgspec.Meta(max_length=2)], "does not enforce msgspec.Meta"),
        (Mixed, "does not enforce msgspec.Meta"),
        (Packed, "cannot read it"),
    ],
)
def test_a_constraint_that_nothing_would_enforce_is_refused(annotation, why):
    with pytest.raises(TypeError, match=why):
        echo_tool(annotation, [])
    with pytest.raises(TypeError, match=why):
        Agent("a", Scripted([]), output=annotation)
    with pytest.raises(TypeError, match=why):
        simulate(question, "Well?", annotation)
    with pytest.raises(TypeError, match=why):
        simulate(receive, annotation)


def test_a_bound_may_follow_a_validator_that_changes_the_type():
    assert read_reply(["abc"], list[Annotated[str, MaxLen(5), AfterValidator(len), Gt(2)]]) == [3]


class Lazy(BaseModel):
    numbers: Iterable[int]


class Opaque:
    pass


class Holds(BaseModel, arbitrary_types_allowed=True):
    thing: Opaque

    @classmethod
    def model_json_schema(cls):
        return {"type": "object"}


@pytest.mark.parametrize("output", [Lazy, Holds])
def test_an_output_that_could_never_be_recorded_is_refused(output):
    with pytest.raises(TypeError, match="be recorded"):
        Agent("a", Scripted([]), output=output)


def python(code, **env):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env or None)
    return done.stdout.strip() + done.stderr


def test_pydantic_is_loaded_only_for_a_constraint_and_missed_if_absent():
    said = python("""
import sys, typing, annotated_types
from callboard.actors import Agent, Call, Scripted, tool
from callboard.runtime import simulate
def plain(x: list[int]) -> int: return 1
simulate(Agent("a", Scripted([Call("plain", x=[1]), "1"]), tools=[plain], output=int), "Go")
assert "pydantic" not in sys.modules
sys.modules["pydantic"] = None
def noted(x: typing.Annotated[int, annotated_types.Unit("m")]): ...
def bounded(x: typing.Annotated[int, annotated_types.Gt(0)]): ...
tool(noted)
try:
    tool(bounded)
except TypeError as error:
    print(error)
""")
    assert said.endswith("Only Pydantic enforces this type's constraints. Install it, or use msgspec.Meta.")


class Dated(BaseModel):
    at: dt.datetime = dt.datetime(2020, 1, 1)
    where: Path = Path("a")
    same: int = Field(1, alias="same")
    type: str = "serialization"


class Mail(Dated):
    sender: str = Field("desk", serialization_alias="from")


class Total(BaseModel):
    each: int

    @pydantic.computed_field
    def total(self) -> int:
        return self.each * 3


class Trimmed(BaseModel):
    secret: str = "s"

    def model_dump(self, **options):
        return super().model_dump(**options, exclude={"secret"})


@dataclass
class Quote:
    price: int
    cost: Annotated[int, Field(exclude=True)]


@attrs.frozen
class Card:
    number: Annotated[str, PlainSerializer(lambda _: "****")]


PLAIN = {"at": "2020-01-01 00:00:00", "where": "a", "same": 1, "type": "serialization"}


@pytest.mark.parametrize(
    ("value", "form"),
    [
        (Dated(), PLAIN),
        (Mail(), {**PLAIN, "at": "2020-01-01T00:00:00", "from": "desk"}),
        ({"in": [Box(item=Locker(code="4821", cost=3))]}, {"in": [{"item": {"code": "**21"}}]}),
        (Total(each=2), {"each": 2, "total": 6}),
        (pydantic.RootModel[list[int]]([1]), [1]),
        (Trimmed(), {}),
        (Quote(90, 31), {"price": 90}),
        (Card("4821"), {"number": "****"}),
        (Box[pydantic.SecretStr](item="key"), {"item": "**********"}),
        ([Counter("aa"), defaultdict(int, b=1), OrderedDict(c=3)], [{"a": 2}, {"b": 1}, {"c": 3}]),
    ],
)
def test_a_model_reads_a_value_in_its_own_form(value, form):
    def look():
        return value

    assert results(look, {}) == [json.dumps(form)] == [Outcome(value).note("answer").text]


def test_a_set_in_pydantics_form_is_in_order():
    class Tagged(Locker):
        tags: set[str]
        groups: set[frozenset[int]]

    tags, groups = {f"tag{n:02}" for n in range(30)}, {frozenset({8, 1}), frozenset({16, 0})}
    form = json.loads(Outcome(Tagged(code="4821", tags=tags, groups=groups)).text)
    assert form == {"code": "**21", "tags": sorted(tags), "groups": [[0, 16], [1, 8]]}


def test_a_computed_set_is_in_order_and_an_order_that_was_chosen_stands():
    class Text(BaseModel):
        line: str
        pages: Annotated[set[int], PlainSerializer(lambda it: sorted(it), when_used="json")]

        @pydantic.computed_field(alias="byLine")
        def words(self) -> dict[int, frozenset[str]]:
            return {1: frozenset(self.line.split())}

        @pydantic.computed_field
        def backwards(self) -> list[str]:
            return self.line.split()[::-1]

    class Book(BaseModel):
        texts: list[Text]

    words = [f"word{n:02}" for n in range(30)]
    line = " ".join(words)
    (form,) = json.loads(Outcome(Book(texts=[Text(line=line, pages={2, 10})])).text)["texts"]
    assert form == {"line": line, "pages": [2, 10], "byLine": {"1": words}, "backwards": words[::-1]}


def test_a_model_with_a_set_may_hold_what_pickle_refuses():
    class Tagged(Locker):
        tags: list[set[str]]
        rates: object
        _lock: object = pydantic.PrivateAttr(default_factory=threading.Lock)
        _first: object = None

    tags = {f"tag{n:02}" for n in range(30)}
    value = Tagged(code="4821", tags=[tags], rates=MappingProxyType({"mon": 1}))
    value._first = value.tags
    assert json.loads(Outcome(value).text) == {"code": "**21", "tags": [sorted(tags)], "rates": {"mon": 1}}


def test_a_person_who_approves_sees_every_field():
    async def lock(locker: Locker): ...

    asked = []
    script = Scripted([Call("lock", locker=Locker(code="4821", cost=3)), "ok"])
    agent = Agent("a", script, tools=[tool(lock, approval=True)])
    simulate(agent, "Go", stand_ins={"question": lambda text: not asked.append(text)})
    assert asked == ['May a call lock with {"locker": {"code": "4821", "cost": 3}}?']


def test_an_external_answer_is_whole_as_a_value_and_masked_as_text():
    locker = Locker(code="4821", cost=3)
    answers = [live_sync(Agent("a", External(lambda _: locker), output=it), "Go").result.answer for it in (Locker, str)]
    assert answers == [locker, '{"code": "**21"}']


def test_a_reply_may_use_any_name_that_pydantic_knows_a_field_by():
    class Named(BaseModel, populate_by_name=True):
        full_name: str = Field(alias="fullName")

    class Chosen(BaseModel):
        full_name: str = Field(validation_alias=AliasChoices("name", "full_name"))

    for cls in (Named, Chosen):
        assert read_reply('Here: {"full_name": "x"}', cls).full_name == "x"


@pytest.mark.parametrize("wrap", [lambda it: SimpleNamespace(it=it), lambda it: UserList([it])])
def test_an_excluded_field_is_hidden_in_any_container(wrap):
    class Quote(BaseModel):
        cents: int = 1
        our_cost: int = Field(310, exclude=True)

    def quote():
        return wrap(Quote())

    assert results(quote, {})[0] in ('{"it": {"cents": 1}}', '[{"cents": 1}]')
