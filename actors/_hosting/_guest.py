"""One call of a hosted function."""

import asyncio
import hashlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from attrs import define, evolve, frozen

from ...runtime import CallboardError, Effect
from ...runtime._core import (
    Traits,
    author,
    callers,
    current_guest,
    current_kernel,
    fail_run,
    is_fatal,
    package_of,
    running_kernel,
    users_line,
)
from .. import _stored as stored
from .._agent._budget import SCOPE
from .._models._price import Price
from ._family import Branch, Family, Siblings

Prices = Mapping[str | None, Price]  # by the model's name; None stands for any
Repeatable = Callable[[Any], bool | None]

_SALT = os.urandom(16)  # of the process, so that a rehearsal and the run that follows it draw one seed
_INTO_AN_EFFECT = "Move that work into a function marked @effect."
_FIXES = {
    "A sync HTTP client": f"Use the async client, as in `await AsyncOpenAI().responses.create(...)`. {_INTO_AN_EFFECT}",
    "A socket": f"Only the requests of an async httpx or httpx2 client are recorded. {_INTO_AN_EFFECT}",
    "A subprocess": f"{_INTO_AN_EFFECT} An MCP server can be reached over HTTP instead.",
    "A thread": f"{_INTO_AN_EFFECT} If it only computes, use asyncio.to_thread, which runs in place.",
    "A wait for another thread": "There is none, since sync tools run in place. Use an async def and asyncio's queues.",
    "A second event loop": "Make the function that needs it an async def, and await the work.",
}


@frozen
class Hosted:
    """A function that is marked, and its options."""

    name: str
    line: str
    prices: Prices
    repeatable: Repeatable | None

    def within(self, outer: "Hosted") -> "Hosted":
        return evolve(self, prices={**outer.prices, **self.prices}, repeatable=self.repeatable or outer.repeatable)


@define(eq=False)
class Guest:
    function: Hosted
    loop: asyncio.AbstractEventLoop
    family: Family
    over_budget: str | None = None  # why its latest call of a model was refused

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def caller(self) -> str:
        """Tells apart the equal requests of parallel tasks."""
        return self.family.name + self.family.branch.place

    @property
    def agent(self) -> str:
        """Its name in turns and in usage. A pattern numbers members that have one name."""
        member = SCOPE.get().name
        return member if re.fullmatch(rf"{re.escape(self.name)}_\d+", member) else self.name

    def adopt(self, task: Any) -> None:
        if running_kernel() is None:
            return
        parent = self.family.branch
        # Neither a task that only some runs have, nor one that the collector makes, may shift the others.
        stray = task.hidden or _is_finalising()
        self.family.branches[task] = parent if stray else parent.fork(task)

    def excuses(self, error: BaseException) -> bool:
        """A framework's own, which asyncio would only log, and its user could not mend."""
        return not is_fatal(error) and all(author(it) != "user" for it, _ in traceback.walk_tb(error.__traceback__))

    def refuse(self, what: str) -> NoReturn:
        frames = list(callers(sys._getframe()))
        line = users_line(frames[0]) or self.function.line  # a task that a framework has made may have none
        packages = dict.fromkeys(package_of(it) for it in frames if author(it) == "package")
        through = f", through {' and '.join(list(packages)[:2])}" if packages else ""
        error = CallboardError(
            f"{what} cannot be used in the hosted function {self.name} ({line}{through}), because the run would "
            f"not see it, and could not repeat it. {_FIXES.get(what, _INTO_AN_EFFECT)}"
        )
        fail_run(error)  # a framework would hand it to its model as a tool's error, and go on
        raise error


def _is_finalising() -> bool:
    """A `__del__` cannot await, so the search ends at the first coroutine. A framework's stack of them is deep."""
    for frame in callers(sys._getframe(2)):
        if (code := frame.f_code).co_name == "__del__" or code.co_flags & inspect.CO_COROUTINE:
            return code.co_name == "__del__"
    return False


def guest_here() -> Guest | None:
    return current_guest()  # type: ignore[return-value]


class _Admitted(dict[tuple[str, ...], Siblings]):
    """Each actor's calls of a hosted function with the same texts and numbers."""


@asynccontextmanager
async def admitted(function: Hosted, arguments: tuple[Any, ...]) -> AsyncIterator[Guest]:
    kernel, name = current_kernel("A hosted function"), function.name
    if (outer := guest_here()) is not None:
        yield Guest(function.within(outer.function), kernel.loop, outer.family)
        return
    path, call = kernel.current.path, digest(name, *(it for it in arguments if type(it) in (str, int)))
    calls = kernel.local(_Admitted).setdefault((path, call), Siblings())
    calls.add(family := Family())
    family.name, which = digest(call, calls.abreast)[:6], (path, call, calls.born)

    def draw(function: str) -> str:
        return digest(_SALT, kernel.name, which)

    try:
        seed = local_effect(draw, stored.HOSTED_SEED, lambda: digest(kernel.seed, which), family.name)
        family.seed = await seed(name)
        if task := asyncio.current_task():
            family.branches[task] = Branch()
        yield Guest(function, kernel.loop, family)
    finally:
        family.end()


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def local_effect(
    body: Callable[..., Any], name: str, simulated: Callable[[], Any], caller: str = ""
) -> Effect[..., Any]:
    """One that reaches nothing outside the process, but whose result must not change under a replay."""
    identity = (lambda *_: caller) if caller else None
    traits = Traits(local=True, lends=lambda recorded, new: False, simulated=simulated, loose_identity=bool(caller))
    return traits(Effect(body, name=name, model_call=True, identity=identity))
