"""A secret that a body was shown before the run stopped."""

import copy
import functools
import subprocess
import sys
import types
from pathlib import Path

import pytest
from support.shop import Crash

from callboard.runtime import Secret, current_effect, effect, live_sync, question
from callboard.runtime._effects import _earlier_secrets

YES = {"main:question:1": True}
settings = types.ModuleType("settings")
KEY = None


class Client:
    def __init__(self, key):
        self.keys = {"live": [key]}

    @effect
    async def connect(self) -> str:
        return self.keys["live"][0].value


def read_global():
    return KEY.value


def as_argument(text):
    return lambda: effect(name="use")(lambda key: key.value)(Secret(text)), None


def as_global(text):
    global KEY
    KEY = Secret(text)
    return effect(name="use")(lambda: read_global()), None


def in_a_module(text):
    settings.key = copy.deepcopy(Secret(text))
    return effect(name="use")(lambda: settings.key.value), None


def in_a_closure(text):
    def use():
        key = Secret(text)  # made inside the run, and gone before it waits
        return effect(name="use")(lambda: key.value)()

    return use, None


def in_a_partial(text):
    return effect(name="use")(functools.partial(lambda key: key.value, Secret(text))), None


def in_self(text):
    return Client(Secret(text)).connect, None


def in_deps(text):
    return effect(name="use")(lambda: current_effect().deps.keys["live"][0].value), Client(Secret(text))


PLACES = [as_argument, as_global, in_a_module, in_a_closure, in_a_partial, in_self, in_deps]


@pytest.fixture(autouse=True)
def _forget():
    yield
    global KEY
    KEY = settings.key = None


def attempt(place, text, path, crash=False, **options):
    """Each makes its secret anew, as a new process would."""
    use, deps = place(text)

    @effect
    async def stop() -> None:
        if crash:
            raise Crash

    async def main():
        await use()
        await stop()
        await question("Go on?", bool)
        return await effect(name="status")(lambda: f"connected with {text}")()

    return live_sync(main, journal=path, run_id="a", deps=deps, **options)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("text", ["hunter2", "sk-live-9f8e7d6c5b4a"])
def test_a_secret_that_was_revealed_before_a_crash_and_a_wait_is_blanked_after_them(tmp_path, place, text):
    with pytest.raises(Crash):
        attempt(place, text, tmp_path / "runs.db", crash=True)
    attempt(place, text, tmp_path / "runs.db")
    assert attempt(place, text, tmp_path / "runs.db", answers=YES).result == "connected with [secret]"
    assert not any(text.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_it_is_blanked_in_a_new_process(tmp_path):
    attempt(as_global, "hunter2", path := tmp_path / "runs.db")
    code = "from runtime.test_secrets_resumed import *\n"
    code += "print(attempt(as_global, 'hunter2', sys.argv[1], answers=YES).result)"
    done = subprocess.run([sys.executable, "-c", code, path], cwd=Path(__file__).parent.parent, capture_output=True)
    assert done.stdout.strip() == b"connected with [secret]"


def out_of_reach(text):
    global KEY
    KEY = Secret(text)
    return effect(name="use")(lambda: None), None


@pytest.mark.parametrize(("text", "shown"), [("connected", "connected"), ("sk-live-9f8e7d6c5b4a", "[secret]")])
def test_a_secret_that_is_out_of_the_runs_reach_is_blanked_only_if_it_is_too_long_for_chance(tmp_path, text, shown):
    attempt(out_of_reach, text, tmp_path / "runs.db")
    assert attempt(out_of_reach, text, tmp_path / "runs.db", answers=YES).result == f"connected with {shown}"


def test_a_search_that_is_too_long_ends_on_the_safe_side(tmp_path, monkeypatch):
    monkeypatch.setattr(_earlier_secrets, "_MOST_OBJECTS", 2)
    attempt(in_deps, "hunter2", tmp_path / "runs.db")
    assert attempt(in_deps, "hunter2", tmp_path / "runs.db", answers=YES).result == "connected with [secret]"
