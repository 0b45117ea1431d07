"""One call of a hosted function."""

import asyncio
import hashlib
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from attrs import define

from ...runtime import CallboardError, Effect
from ...runtime._core import Traits, callers, current_guest, current_kernel, fail_run, running_kernel, users_line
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
    "A thread": f"Use asyncio.to_thread, which runs in place. {_INTO_AN_EFFECT}",
    "A second event loop": "Make the function that needs it an async def, and await the work.",
}


@define(eq=False)
class Guest:
    name: str
    loop: asyncio.AbstractEventLoop
    family: Family
    prices: Prices
    repeatable: Repeatable | None
    over_budget: str | None = None  # why its latest call of a model was refused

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
        stray = task.hidden or any(it.f_code.co_name == "__del__" for it in callers(sys._getframe()))
        self.family.branches[task] = parent if stray else parent.fork(task)

    def refuse(self, what: str) -> NoReturn:
        line = users_line(sys._getframe())
        error = CallboardError(
            f"{what} cannot be used in the hosted function {self.name}{line and f' ({line})'}, because the run would "
            f"not see it, and could not repeat it. {_FIXES.get(what, _INTO_AN_EFFECT)}"
        )
        fail_run(error)  # a framework would hand it to its model as a tool's error, and go on
        raise error


def guest_here() -> Guest | None:
    return current_guest()  # type: ignore[return-value]


class _Admitted(dict[tuple[str, ...], Siblings]):
    """Each actor's calls of a hosted function with the same texts and numbers."""


@asynccontextmanager
async def admitted(
    name: str, arguments: tuple[Any, ...], prices: Prices, repeatable: Repeatable | None
) -> AsyncIterator[Guest]:
    kernel = current_kernel("A hosted function")
    if (outer := guest_here()) is not None:
        yield Guest(name, kernel.loop, outer.family, {**outer.prices, **prices}, repeatable or outer.repeatable)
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
        yield Guest(name, kernel.loop, family, prices, repeatable)
    finally:
        family.ended = True


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def local_effect(
    body: Callable[..., Any], name: str, simulated: Callable[[], Any], caller: str = ""
) -> Effect[..., Any]:
    """One that reaches nothing outside the process, but whose result must not change under a replay."""
    identity = (lambda *_: caller) if caller else None
    traits = Traits(local=True, lends=lambda recorded, new: False, simulated=simulated, loose_identity=bool(caller))
    return traits(Effect(body, name=name, model_call=True, identity=identity))
