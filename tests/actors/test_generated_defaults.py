"""A tool's call says which of its arguments' parts a default factory made up."""

from dataclasses import dataclass, field
from typing import Annotated
from uuid import UUID, uuid4

import attrs
import msgspec
import pydantic
import pytest
from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from callboard.actors import Agent, Call, Scripted, tool
from callboard.runtime import simulate
from callboard.runtime._core import generated

ID = str(UUID(int=1))


class Modelled(BaseModel):
    title: str = ""
    own_id: UUID = Field(default_factory=uuid4)


@dataclass
class Plain:
    title: str = ""
    own_id: UUID = field(default_factory=uuid4)


@pydantic.dataclasses.dataclass
class Checked:
    title: str = ""
    own_id: UUID = Field(default_factory=uuid4)


@attrs.define
class Defined:
    title: str = ""
    own_id: UUID = attrs.Factory(uuid4)


class Packed(msgspec.Struct):
    title: str = ""
    own_id: UUID = msgspec.field(default_factory=uuid4)


class Keyed(TypedDict, total=False):
    title: str
    own_id: Annotated[UUID, Field(default_factory=uuid4)]


class Renamed(msgspec.Struct):
    own_id: UUID = msgspec.field(default_factory=uuid4, name="key")


class Camel(BaseModel, alias_generator=to_camel):
    first_part: Plain
    rest: list[Modelled] = Field(alias="more")


def paths(annotation, data):
    seen = []

    async def file(x: annotation):
        seen.append(generated.get())

    simulate(Agent("a", Scripted([Call("file", x=data), "ok"]), tools=[file]), "Go")
    (found,) = seen
    assert found is None or found[0] is file
    return found and found[1]


@pytest.mark.parametrize("cls", [Modelled, Plain, Checked, Defined, Packed, Keyed])
def test_only_what_the_call_left_out_counts(cls):
    assert paths(cls, {}) == {("x", "own_id")}
    assert paths(cls, {"own_id": ID}) is None
    data = {"k": [{"own_id": ID}, {"title": "Late"}]}
    assert paths(dict[str, list[cls]] | None, data) == {("x", "k", 1, "own_id")}


@pytest.mark.parametrize("cls", [Modelled, Plain, Checked, Defined, Packed])
def test_an_instance_that_the_program_made_does_not_count(cls):
    assert paths(list[cls], [cls()]) is None


def test_fields_are_found_under_their_other_names():
    assert paths(Renamed, {"key": ID}) is None
    assert paths(dict[int, Renamed], {"7": {}}) == {("x", 7, "own_id")}
    assert paths(Camel, {"firstPart": {"ownId": ID}, "more": [{}]}) == {("x", "rest", 0, "own_id")}
    assert paths(pydantic.RootModel[list[Modelled]], [{}]) == {("x", "root", 0, "own_id")}


def test_a_parameter_counts_and_the_question_for_approval_does_not_show_it():
    seen, asked = [], []

    async def file(ticket: Modelled, key: UUID = Field(default_factory=uuid4), tries: int = Field(1)):  # noqa: B008
        seen.append(generated.get()[1])

    script = Scripted([Call("file", ticket={"title": "Late"}), "ok"])
    agent = Agent("a", script, tools=[tool(file, approval=True)])
    simulate(agent, "Go", stand_ins={"question": lambda text: not asked.append(text)})
    assert seen == [{("ticket", "own_id"), ("key",)}]
    assert asked == ['May a call file with {"ticket": {"title": "Late"}}?']
