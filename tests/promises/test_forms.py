"""What a transcript holds of the library's classes is what their layers' `_stored.py` say, and no more or less."""

import importlib
import pkgutil
import re

import attrs
import pytest
from promises.release_0_1_0 import archives

import callboard
from callboard.actors import Agent, Approval, Model, Pattern, Tool
from callboard.patterns import Pipeline
from callboard.runtime import Transcript, decode, encode, record, simulate
from callboard.runtime._core import Form, stored_name
from callboard.runtime._stored import form_of


def library_classes():
    for layer in ("runtime", "actors", "patterns", "cli"):
        package = importlib.import_module(f"{callboard.__name__}.{layer}")
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.endswith("__main__"):
                things = vars(importlib.import_module(found.name)).values()
                yield from (it for it in things if isinstance(it, type) and it.__module__ == found.name)


CLASSES = list(library_classes())
CLASS = re.compile(r"class (\w+)")
STORED = re.compile(rb'(?:"\$":|"spawn","cause":\w+,"data":{"type":)"(\w+)"')


def test_a_form_lists_every_field_of_its_class():
    records = [cls for cls in CLASSES if attrs.has(cls) and form_of(cls) and form_of(cls).fields]
    assert len(records) > 80
    assert [cls for cls in records if {*form_of(cls).fields} != {*attrs.fields_dict(cls)}] == []


def test_every_class_of_ours_in_a_frozen_run_has_a_form():
    names = set()
    for archive in ("agents", "failures", "models", "parts", "patterns", "races", "commands"):
        for data in archives.read(archive).values():
            names.update(name.decode() for name in STORED.findall(data))
    theirs = {name for file in archives.path_of("").parents[1].glob("*.py") for name in CLASS.findall(file.read_text())}
    assert {"Message", "Worker", "Claim"} <= names
    assert names - theirs - {stored_name(cls) for cls in CLASSES if form_of(cls)} == set()


def written(value):
    return simulate(lambda: record("sent", value=value)).transcript.to_jsonl()


@attrs.frozen
class Letter:
    to: str
    text: str = ""


@pytest.mark.parametrize("fields", ["to text stamp?", "to text"], ids=["listed", "forgotten"])
def test_a_renamed_class_with_a_new_field_keeps_its_bytes_and_loses_nothing(fields):
    @Form("Letter", fields)
    @attrs.frozen
    class Renamed:
        text: str
        to: str
        stamp: int = 0

    assert written(Renamed("Hello", "A")) == written(Letter("A", "Hello"))
    assert decode(encode(Letter("A", "Hello")), Renamed) == Renamed("Hello", "A")
    for stamp in (5, False):
        (event, _) = Transcript.from_jsonl(written(Renamed("Hello", "A", stamp)))
        assert repr(decode(event.encoded["value"], Renamed)) == repr(Renamed("Hello", "A", stamp))


@pytest.mark.parametrize(("fields", "misfit"), [("to text gone", "gone"), ("text", "to")])
def test_a_class_that_no_longer_fits_its_form_is_refused(fields, misfit):
    changed = Form("Letter", fields)(attrs.make_class("Changed", {"to": attrs.field(), "text": attrs.field()}))
    with pytest.raises(TypeError, match=f"Changed.{misfit} does not fit the stored form Letter"):
        encode(changed("A", "Hello"))


@attrs.frozen
class Plain(Pattern):
    n: int = 1


@attrs.frozen
class Own(Pattern):
    guardrails: tuple = ("a",)


@attrs.frozen
class Invoke:
    async def __call__(self, arguments): ...


def test_a_team_that_is_a_runs_argument_has_the_bytes_that_the_first_release_gave_it():
    model, tools = Model("openai:any", fallback="anthropic:other"), [Tool("t", "", {}, Invoke(), Approval(5))]
    run = simulate(lambda *teams: None, Pipeline([Agent("a", model, tools=tools)]), Plain(), Own())
    assert run.transcript.digest == "2a48df65b0fb57cb06e6ececc55299e54a233de3dcd2c3950bd9241d00d39850"
