"""The line that `Nondeterminism` blames."""

import copy
import dataclasses
import email.utils
import importlib.util
import inspect
import itertools
import logging
import os
import random
import secrets
import tempfile
import time
import uuid
from datetime import datetime

import pytest

from callboard.actors import Agent, Call, Scripted, hosted
from callboard.runtime import Nondeterminism, effect, explore, record, rng, run_twice, simulate

FRAMEWORK = """
import asyncio, time, uuid
from callboard.runtime import record

def stamp():
    return time.time_ns()

async def trace():
    return stamp(), uuid.uuid4(), id(object())

async def run(prompt):
    await trace()
    text = prompt()
    await asyncio.gather(trace(), trace())
    record("sent", text=text)

async def run_with_a_stamp():
    record("sent", text=stamp())
"""


@pytest.fixture
def framework(tmp_path):
    (path := tmp_path / "site-packages" / "framework.py").parent.mkdir()
    path.write_text(FRAMEWORK)
    module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location("framework", path))
    spec.loader.exec_module(module)
    return module


def blamed(main, *args, **options):
    with pytest.raises(Nondeterminism) as caught:
        explore(main, *args, **options)
    return str(caught.value).partition("Likely cause: ")[2].split(". Or: ")


def line(function, offset=0):
    return f"test_explore_causes.py, line {inspect.getsourcelines(function)[1] + offset},"


@dataclasses.dataclass
class Note:
    written: datetime = dataclasses.field(default_factory=datetime.now)


class Moment(datetime): ...


SOURCES = {
    "datetime.now": lambda: f"It is {datetime.now()}.",
    "Moment.now": lambda: str(Moment.now()),
    "time.time": lambda: time.time(),
    "time.clock_gettime_ns": lambda: time.clock_gettime_ns(time.CLOCK_REALTIME),
    "os.urandom": lambda: os.urandom(8).hex(),
    "secrets.token_hex": lambda: secrets.token_hex(),
    "secrets.token_urlsafe": lambda: secrets.token_urlsafe(),
    "uuid.uuid1": lambda: uuid.uuid1(node=1).hex,
    "random.random": lambda: random.Random().random(),
    "random.getrandbits": lambda stream=random.Random(1): stream.getrandbits(64),  # noqa: B008
    "random.sample": lambda: random.sample(range(10**9), 3),
    "email.utils.make_msgid": lambda: email.utils.make_msgid(domain="example.com"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_the_users_line_is_named_and_no_other_though_a_framework_reads_the_clock_before_and_after(framework, name):
    (cause,) = blamed(lambda: framework.run(SOURCES[name]))
    assert cause.startswith(f"{name}() in {line(SOURCES[name])}")


def test_a_default_that_generated_code_makes_is_traced_to_the_line_that_asked_for_it():
    async def main():
        return str(Note())

    assert blamed(main) == [f"datetime.now() in {line(main, 1)} reads the wall clock. Use now(), or an @effect."]


def test_a_temporary_name_is_traced_through_pythons_own_modules(tmp_path):
    async def main():
        return tempfile.mkdtemp(dir=tmp_path)

    assert blamed(main)[0].startswith(f"tempfile.mkdtemp() in {line(main, 1)}")


def test_a_packages_plain_function_is_named_at_the_users_line(framework):
    async def main():
        await framework.run(lambda: framework.stamp())

    assert blamed(main)[0].startswith(f"framework.stamp() in {line(main, 1)} reads the wall clock")


def test_what_is_harmless_does_not_hide_state_that_outlives_a_run(framework, caplog):
    numbers = itertools.count()

    async def main():
        logging.getLogger("app").error("It begins.")
        copy.deepcopy([[rng().random(), random.Random(1).random()]])
        await framework.run(numbers.__next__)
        time.time()  # after the event that differs

    state, package = blamed(main)
    assert state.startswith("state that outlives a run") and package == "a clock or a random value inside framework."
    assert caplog.records


def test_a_program_that_is_installed_is_still_the_users(framework):
    assert blamed(framework.run_with_a_stamp)[0].startswith("time.time_ns() in framework.py, line 6,")


def test_a_tool_and_a_stand_in_are_the_users_code_too():
    def ticket() -> str:
        return secrets.token_hex()

    @effect
    async def fetch() -> float: ...

    def fake():
        return time.time()

    agent = Agent("clerk", Scripted([Call("ticket"), "Done."]), tools=[ticket])
    assert blamed(agent, "A ticket.")[0].startswith(f"secrets.token_hex() in {line(ticket, 1)}")
    with pytest.raises(Nondeterminism, match=f"Likely cause: time.time.. in {line(fake, 1)}"):
        run_twice(lambda: fetch(), stand_ins={fetch: fake}, fresh_process=False)


def test_a_cause_that_only_a_fault_leads_to_is_named():
    failures = itertools.count()

    @effect
    async def fetch() -> int: ...

    async def main():
        try:
            await fetch()
        except ConnectionError:
            record("retried", after=random.uniform(1, 2))
            assert next(failures)

    (cause,) = blamed(main, faults=["error"], stand_ins={fetch: 1})
    assert cause.startswith(f"random.uniform() in {line(main, 4)}")


@pytest.mark.parametrize("name", ["uuid.uuid4", "random.random", "random.gauss", "random.randint"])
def test_chance_repeats_in_a_hosted_function_and_is_still_named_outside_it(name):
    def draw():
        return str(vars(uuid if "uuid" in name else random)[name.partition(".")[2]](*[0, 2**60] * ("int" in name)))

    @hosted
    async def inside():
        return draw(), time.time()

    async def outside():
        return draw()

    simulate(inside)
    (cause,) = blamed(inside)
    assert cause.startswith("time.time()") and blamed(outside)[0].startswith(f"{name}() in {line(draw, 1)}")
