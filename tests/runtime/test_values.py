import dataclasses
import datetime as dt
import enum
import json
import math
import time
import typing
import zoneinfo
from decimal import Decimal
from pathlib import Path

import attrs
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded

from callboard.runtime import RecordingError, Transcript, Unrecordable, decode, encode, record, simulate


@attrs.frozen
class Cat:
    _secret: typing.Any


@attrs.frozen
class Dog:
    _secret: typing.Any


@dataclasses.dataclass
class Box:
    content: typing.Any


class Pair(typing.NamedTuple):
    left: typing.Any
    right: typing.Any


class Colour(enum.StrEnum):
    RED = "red"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


Known = Cat | Dog | Box | Pair | Colour | Access
texts = st.text(st.characters() | st.sampled_from(["\ud83d", "\ude00", "$", "\u2028", "\n"]), max_size=6)
keys = st.one_of(
    st.none(),
    st.booleans(),
    st.integers() | st.just(10**50),
    texts | texts.map(lambda text: text * 90) | st.sampled_from(["$", "$text", "$tuple"]),
    st.binary(max_size=4),
    st.sampled_from([Colour.RED, Access.READ | Access.WRITE, Path("a/b")]),
    st.dates() | st.datetimes() | st.times() | st.timedeltas() | st.uuids(),
)
values = st.recursive(
    keys | st.floats() | st.decimals(allow_nan=False),
    lambda inner: st.one_of(
        st.lists(inner, max_size=5),
        st.lists(inner, max_size=5).map(tuple),
        st.dictionaries(keys, inner, max_size=3),
        st.sets(keys, max_size=3) | st.frozensets(keys, max_size=3),
        *(st.builds(cls, inner) for cls in (Cat, Dog, Box)),
        st.builds(Pair, inner, inner),
    ),
    max_leaves=12,
)


def exact(value):
    """A form that tells apart what == does not: 1 and True, 0.0 and -0.0, and that matches NaN."""
    if isinstance(value, (set, frozenset)):
        return type(value), sorted(map(repr, value))
    if isinstance(value, (list, tuple)):
        return type(value), [exact(item) for item in value]
    if isinstance(value, dict):
        return dict, exact(list(value.items()))
    if isinstance(value, (Cat, Dog, Box)):
        return type(value), exact(value.content if isinstance(value, Box) else value._secret)
    return type(value), repr(value)


@seeded(200)
@given(values)
def test_a_value_survives_the_trip_through_json(value):
    assert exact(decode(json.loads(json.dumps(encode(value), allow_nan=False)), Known)) == exact(value)


@seeded(60)
@given(st.lists(values, max_size=7), st.lists(st.integers(0, 7), max_size=5))
def test_values_survive_the_sharing_in_a_transcript(items, cuts):
    sent = [items, *(["x", *items[:cut], cut] for cut in cuts), *(tuple(items[:cut]) for cut in cuts)]
    data = simulate(lambda: [record("value", it=value) for value in sent]).transcript.to_jsonl()
    events = Transcript.from_jsonl(data).filter("value")
    assert exact([decode(event.encoded["it"], Known) for event in events]) == exact(sent)
    assert all(str(event) for event in events)


def test_the_encoding_is_canonical():
    assert encode([(1,), {3, 1, 2}, {1: b"a"}, math.inf, Decimal("1.50"), Cat(None), Colour.RED]) == [
        {"$tuple": [1]},
        {"$set": [1, 2, 3]},
        {"$dict": [[1, {"$bytes": "YQ=="}]]},
        {"$float": "inf"},
        {"$decimal": "1.50"},
        {"$": "Cat", "_secret": None},
        {"$enum": ["Colour", "red"]},
    ]


def test_a_time_keeps_its_zone_and_its_side_of_a_clock_change():
    moment = dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"))
    assert repr(decode(encode(moment))) == repr(moment)


class Line(pydantic.BaseModel, extra="allow"):
    cents: int


class Invoice(pydantic.BaseModel):
    lines: list[Line]


class Money:
    def __init__(self, cents):
        self.cents = cents

    def __to_record__(self):
        return self.cents

    @classmethod
    def __from_record__(cls, cents):
        return cls(cents)


def test_pydantic_models_and_classes_with_the_hook_are_values():
    invoice = Invoice(lines=[Line(cents=5, memo="extra")])
    assert decode(encode(invoice), Invoice) == invoice
    assert decode(encode([Money(7)]), list[Money])[0].cents == 7


def test_classes_come_from_the_annotation_and_never_from_the_data():
    with pytest.raises(RecordingError, match="holds a Dog, which its annotation does not name"):
        decode(encode(Dog(1)), Cat)
    with pytest.raises(RecordingError, match="Popen"):
        decode({"$": "subprocess.Popen", "args": "true"})


def test_a_field_added_since_the_recording_takes_its_default():
    @attrs.frozen
    class Cat:
        _secret: int
        lives: int = 9

    assert decode({"$": "Cat", "_secret": 1}, Cat) == Cat(1, 9)


def test_what_cannot_be_recorded_is_refused_with_its_place_and_a_fix():
    with pytest.raises(Unrecordable, match=r"Box\.content\['a'\]\[1\]: struct_time .* tuple\(\.\.\.\)"):
        encode(Box({"a": [0, time.gmtime(0)]}))
    loop = []
    loop.append(loop)
    with pytest.raises(Unrecordable, match="contains itself"):
        encode(loop)


@pytest.mark.parametrize("cls", [tuple, list])
def test_a_value_that_is_too_large_or_too_deep_is_refused(cls):
    doubled = deep = cls([0] * 1000)
    for _ in range(60):
        doubled = cls([doubled, doubled])
    with pytest.raises(Unrecordable, match="more than 5,000,000 parts"):
        encode(doubled)
    for _ in range(99):
        deep = cls([deep])
    assert decode(encode(deep)) == deep
    with pytest.raises(Unrecordable, match="nested more than 100 deep"):
        encode(cls([deep]))


def test_a_long_tuple_that_grew_by_something_mutable_is_copied():
    def main():
        start, last = tuple(Cat(n) for n in range(30)), []
        record("before", it=start)
        record("after", it=(*start, last))
        last.append("changed")

    assert simulate(main).transcript.filter("after")[0].data["it"][-1] == []


TAGS = ["$", "$tuple", "$set", "$dict", "$enum", "$int", "$str", "$bytes", "$datetime", "$timedelta", "$path", "left"]
garbage = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "Cat", "Pair", "Colour", "red", "2026-01-01[x]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(TAGS), inner, max_size=2),
    max_leaves=8,
)


@seeded(300)
@given(garbage)
def test_any_json_decodes_to_something_recordable_or_is_refused(data):
    try:
        value = decode(data, Known)
    except RecordingError as error:
        assert str(error).endswith(".") or "does not fit" in str(error)
    else:
        assert exact(decode(encode(value), Known)) == exact(value)
