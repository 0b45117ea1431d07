"""The frameworks read the clock and make ids all the time. Only the user's line is blamed."""

import inspect
import itertools
import os
import random
import secrets
import time
import uuid
from datetime import datetime

import pytest
from support.model_server import KEY

from callboard.actors import hosted
from callboard.runtime import Nondeterminism, explore
from frameworks import model
from frameworks.shop import NOWHERE, TASK
from frameworks.subjects import Setup, load

SOURCES = {
    "datetime.now": lambda: datetime.now(),
    "time.time": lambda: time.time(),
    "os.urandom": lambda: os.urandom(8).hex(),
    "secrets.token_hex": lambda: secrets.token_hex(),
}


def causes(subject, stream, in_prompt=str, in_result=str):
    def look_up(order: str) -> str:
        """Finds an order."""
        return f"look_up {order} is done ({uuid.uuid4()}, {random.random()}) {in_result()}"

    build = load(subject).build

    @hosted
    async def main():
        return await build(Setup(NOWHERE, KEY, stream, [look_up]))(f"{TASK} {in_prompt()}")

    with pytest.raises(Nondeterminism) as caught:
        explore(main, runs=1, stand_ins={"model": model.stand_in})
    return str(caught.value).partition("Likely cause: ")[2].split(". Or: ")


@pytest.mark.parametrize("place", ["in_prompt", "in_result"])
def test_only_the_users_line_is_named(subject, stream, place):
    for name, source in SOURCES.items():
        (cause,) = causes(subject, stream, **{place: source})
        assert cause.startswith(f"{name}() in test_nondeterminism.py, line {inspect.getsourcelines(source)[1]},")


def test_state_that_outlives_a_run_comes_before_the_frameworks_own_clock(subject, stream):
    assert causes(subject, stream, in_result=itertools.count().__next__)[0].startswith("state that outlives a run")
