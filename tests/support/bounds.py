"""Random annotations and JSON values for tools and typed answers. Pydantic and jsonschema are the judges."""

import dataclasses
import datetime as dt
import enum
import json
import typing
from collections import Counter
from decimal import Decimal
from random import Random
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import annotated_types as at
import attrs
import jsonschema
import pydantic
import typing_extensions
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, TypeAdapter

from callboard.actors import Agent, Call, Scripted, tool
from callboard.runtime import simulate

Size = enum.Enum("Size", {"small": "s", "large": "l"})
NUMBERS = [-500, -1, 0, 1, 2, 3, 4, 5, 6, 10, 11]
WORDS = ["", "a", "ab", "abc", "abcdef", "A1", " ab "]
JUNK = [None, True, "yes", "5", "null", 2.0, 2.5, "", [], {}, [1], {"x": 1}]
DAYS = ["2019-12-31", "2020-01-01", "2024-02-29"]


def even(number):
    if number % 2:
        raise ValueError("must be even")
    return number


PLAIN = [
    (int, NUMBERS),
    (float, [-0.5, 0.0, 2.5]),
    (str, WORDS),
    (bool, [True, False]),
    (dt.date, DAYS),
    (Decimal, ["0.10", "-3"]),
    (UUID, [str(UUID(int=7))]),
    (Size, ["s", "l"]),
    (Literal["x", "y"], ["x", "y"]),
]
# These have no bound either, but Pydantic writes them in another way than the library does.
WRITTEN_OTHERWISE = [(dt.datetime, ["2020-01-01T10:00:00"]), (dt.timedelta, ["PT90S"]), (bytes, ["YWJj"])]
BOUNDED = [
    (Annotated[int, at.Gt(0)], NUMBERS),
    (Annotated[int, at.Interval(ge=1, lt=5)], NUMBERS),
    (Annotated[int, at.MultipleOf(3)], NUMBERS),
    (Annotated[int, at.Predicate(lambda it: it != 3)], NUMBERS),
    (Annotated[int, Field(ge=1, le=5, description="Stars.")], NUMBERS),
    (Annotated[int | None, Field(lt=3)], [*NUMBERS, None]),
    (Annotated[int, AfterValidator(even)], NUMBERS),
    (Annotated[int, AfterValidator(lambda it: it * 2)], NUMBERS),
    (Annotated[int, BeforeValidator(lambda it: len(it) if isinstance(it, str) else it), at.Le(3)], NUMBERS + WORDS),
    (pydantic.PositiveInt, NUMBERS),
    (pydantic.StrictInt, NUMBERS),
    (pydantic.NonNegativeFloat, [-0.5, 0.0, 2.5]),
    (pydantic.condecimal(gt=0, decimal_places=2), ["0.10", "0.105", "-3"]),
    (Annotated[str, at.Len(1, 3)], WORDS),
    (Annotated[str, Field(pattern="^[a-z]+$")], WORDS),
    (pydantic.constr(strip_whitespace=True, max_length=2), WORDS),
    (Annotated[str, PlainSerializer(lambda it: "*" * len(it))], WORDS),
    (Annotated[dt.date, at.Ge(dt.date(2020, 1, 1))], DAYS),
    (pydantic.HttpUrl, ["https://example.org/a", "ftp://example.org", "nowhere"]),
]
RECORDS = ["model", "dataclass", "pydantic dataclass", "TypedDict", "NamedTuple", "attrs"]


class Kind(NamedTuple):
    annotation: Any
    sample: Any  # a function of a Random


class Types:
    """Makes annotations. One seed gives the same again `for_judge`, in classes that Pydantic reads by itself."""

    def __init__(self, seed, *, for_judge=False, bounded=True):
        self.random, self.for_judge, self.bounded, self.used = Random(seed), for_judge, bounded, Counter()

    def any(self, depth=3, must_bound=True):
        must_bound = must_bound and self.bounded
        forms = ["leaf"] * 3 + (["list", "dict", "tuple", "set", "optional", "union", *RECORDS] if depth else [])
        form = self.random.choice(forms)
        self.used[form] += 1
        if form == "leaf":
            bounded = must_bound or (self.bounded and self.random.random() < 0.3)
            plain = PLAIN if self.bounded else PLAIN + WRITTEN_OTHERWISE
            hint, values = self.random.choice(BOUNDED if bounded else plain)
            return Kind(hint, lambda random: random.choice(values))
        if form in RECORDS:
            return self.record(form, depth)
        hint, sample = inner = self.any(0 if form == "set" else depth - 1, must_bound)
        if form == "list":
            sized = self.bounded and self.random.random() < 0.3
            hint = Annotated[list[hint], at.Len(1, 2)] if sized else list[hint]
            return Kind(hint, lambda random: [sample(random) for _ in range(random.randrange(4))])
        if form == "dict":
            return Kind(dict[str, hint], lambda random: {key: sample(random) for key in "pq"[: random.randrange(3)]})
        if form == "set":
            return Kind(frozenset[hint], lambda random: [sample(random)])
        if form == "optional":
            return Kind(typing.Optional[hint], lambda random: random.choice([None, sample(random)]))  # noqa: UP045
        if form == "tuple":
            other = self.any(depth - 1, False)
            return Kind(tuple[hint, other.annotation], lambda random: [sample(random), other.sample(random)])
        if not self.bounded:
            return inner
        one, other = self.record("model", depth), self.record("model", depth)
        return Kind(one.annotation | other.annotation, lambda random: random.choice([one, other]).sample(random))

    def record(self, form, depth):
        self.used["classes"] += 1
        name, random = f"C{self.used['classes']}", self.random
        if not self.bounded and form == "pydantic dataclass":
            form = "model"
        kinds = {key: self.any(depth - 1, key == "a") for key in "abc"[: random.randint(1, 3)]}
        hints = {key: it.annotation for key, it in kinds.items()}
        samples, extra = {key: it.sample for key, it in kinds.items()}, None
        if self.bounded and form != "NamedTuple":
            extra = random.choice(["alias", "exclude", "default", "factory", *([] if form == "attrs" else [None])])
            self.used[extra or "no extra"] += 1
        if extra:
            options = {"alias": {"alias": "from"}, "exclude": {"exclude": True}, "default": {"default": 2}}
            hints["z"] = Annotated[int, Field(gt=0, **options.get(extra, {"default_factory": lambda: 4}))]
            samples["from" if extra == "alias" else "z"] = lambda random: random.choice([-1, 1, 2, 3])
        if form == "model":
            settings = pydantic.ConfigDict(extra=random.choice(["ignore", "forbid"]))
            cls = pydantic.create_model(name, __config__=settings, **{key: (it, Field()) for key, it in hints.items()})
        elif form == "TypedDict":
            maker = random.choice([typing, typing_extensions])
            readable = self.for_judge or not self.bounded  # a model's own fields must be, and any may be in one
            cls = (typing_extensions if readable or depth < 3 else maker).TypedDict(name, hints)
        elif form == "NamedTuple":
            cls = NamedTuple(name, list(hints.items()))
            return Kind(cls, lambda random: [it(random) for it in samples.values()])
        elif form == "attrs" and depth == 3 and not self.for_judge:
            cls = attrs.define(type(name, (), {"__annotations__": hints}))
        else:
            cls = dataclasses.make_dataclass(name, hints.items())
            cls = pydantic.dataclasses.dataclass(cls) if form == "pydantic dataclass" else cls
        return Kind(cls, lambda random: {key: it(random) for key, it in samples.items()})


def spoilt(data, random):
    """With one part of another type, left out, or too many."""
    if isinstance(data, (dict, list)) and data and random.random() < 0.8:
        data = data.copy()
        key, luck = random.choice(list(data) if isinstance(data, dict) else range(len(data))), random.random()
        if luck < 0.2:
            del data[key]
        elif luck < 0.3 and isinstance(data, dict):
            data["more"] = 1
        else:
            data[key] = spoilt(data[key], random)
        return data
    return random.choice(JUNK)


def leaves(data):
    parts = data.values() if isinstance(data, dict) else data
    return [leaf for it in parts for leaf in leaves(it)] if isinstance(data, (dict, list)) else [data]


def echo_tool(annotation, got):
    def echo(x):
        got.append(x)
        return x

    echo.__annotations__ = {"x": annotation, "return": annotation}
    return tool(echo)


def faults(seed, covered):
    """How the library differs from the judges on one annotation, and a few values."""
    types, random, got = Types(seed), Random(seed), []
    annotation, sample = types.any()
    judge = TypeAdapter(Types(seed, for_judge=True).any().annotation)
    covered.update(types.used)
    try:
        echo = echo_tool(annotation, got)
        answering = Agent("a", lambda view: [data], output=list[annotation], max_reasks=0)
    except TypeError as error:
        yield f"{annotation} is refused: {error}"
        return
    ours, theirs = (jsonschema.Draft202012Validator(it) for it in (echo.schema, judge.json_schema()))
    for attempt in range(4):
        data = spoilt(sample(random), random) if attempt == 3 else sample(random)
        case = f"{json.dumps(data)} as {annotation}"
        try:
            right = [judge.validate_json(json.dumps(data))]
        except pydantic.ValidationError:
            right = []
        covered["accepted" if right else "refused"] += 1
        got.clear()
        run = simulate(Agent("a", Scripted([Call.raw("echo", json.dumps({"x": data})), "ok"]), tools=[echo]), "Go")
        if repr(got) != repr(right):
            yield f"The tool got {got}, not {right}, for {case}"
        elif right:
            text = run.transcript.filter("tool")[0].data["result"]
            form = judge.dump_python(*right, mode="json", by_alias=True)
            read = text if isinstance(form, str) else json.loads(text)
            # A named tuple keeps its fields' names, which Pydantic drops.
            if leaves(read) != leaves(form) if types.used["NamedTuple"] else read != form:
                yield f"The result reads {text}, not {form}, for {case}"
        if repr(answer := simulate(answering, "Go").result.answer or []) != repr(right):
            yield f"The answer is {answer}, not {right}, for {case}"
        if attempt < 3 and ours.is_valid({"x": data}) != theirs.is_valid(data):
            yield f"The schema {echo.schema} is wrong about {case}"


def shown(seed):
    """All that a model is shown, and the transcript, for an annotation with no constraint. It must never change."""
    types, random, texts = Types(seed, bounded=False), Random(seed), []
    annotation, sample = types.any()
    # Beside a model, a plain part is read by Pydantic, which converts other things than msgspec does.
    one_reader = not types.used["model"] + types.used["pydantic dataclass"] or hasattr(annotation, "model_fields")
    data = spoilt(sample(random), random) if one_reader and seed % 2 else sample(random)

    def policy(view):
        texts.append(view.text)
        return Call.raw("echo", json.dumps({"x": data})) if view.turn == 1 else json.dumps([data])

    echo = echo_tool(annotation, [])
    run = simulate(Agent("a", policy, tools=[echo], output=list[annotation], max_reasks=1), "Go")
    return json.dumps([str(annotation), echo.schema, texts, run.result.text, run.transcript.digest])
