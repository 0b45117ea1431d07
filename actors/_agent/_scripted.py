"""A policy that follows a script."""

import asyncio
import copy
import inspect
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, Literal

from ...runtime import CallboardError
from ...runtime._core import advice, check_count, check_seconds, current_kernel
from .._replies._actions import as_text
from ._budget import Usage, dollars, spend
from ._view import View


class ScriptExhausted(CallboardError):
    """A scripted agent was asked once more than its script allows."""


class OneOf:
    """A line of a script that could be any of these replies. A plain run takes the first; `explore` tries them all."""

    def __init__(self, *replies: Any) -> None:
        if not replies:
            raise ValueError("OneOf needs at least one reply.")
        self.replies = replies


class _Places(dict[tuple["Scripted", str], int]):
    """How many of a script's replies each agent has used."""


class PassedOver(Counter[str]):
    """How many of each agent's turns were answered by hand, in a fork. Each replaces a line of its script."""


class Scripted:
    """A policy that follows a script.

    It gives one reply for each turn. A reply is anything that a policy may return, an exception to raise, a
    function of the view or a `OneOf`. An agent keeps its place for the whole run, and the next run starts from the
    top. A turn past the end fails the run with `ScriptExhausted`, unless `cycle` starts the script again.

    `latency`, `tokens` and `usd` are one figure for every turn, or a list with one for each reply.
    `tokens="length"` charges a token for every four characters read and written, and counts only the label of an
    attachment. A turn that has tokens or a price counts as a model call. `usd=None` is a price that is unknown.
    """

    def __init__(
        self,
        replies: Iterable[Any],
        *,
        latency: float | Sequence[float] = 0.0,
        tokens: int | Sequence[int] | Literal["length"] = 0,
        usd: Decimal | float | Sequence[Decimal | float | None] | None = 0,
        cycle: bool = False,
    ) -> None:
        if isinstance(replies, (str, Mapping, Set)) or not isinstance(replies, Iterable):
            raise TypeError(f"Scripted takes a list of replies, as in Scripted([{replies!r}]).")
        self.replies, self._cycle = tuple(replies), cycle
        self._latency, self._tokens = self._each("latency", latency), self._each("tokens", tokens)
        self._usd = [dollars(amount) for amount in self._each("usd", usd)]
        for seconds, count in zip(self._latency, self._tokens, strict=True):
            check_seconds("latency", seconds)
            if count != "length":
                check_count("tokens", count, 0)

    def _each(self, name: str, figure: Any) -> Sequence[Any]:
        if not isinstance(figure, (list, tuple)):
            return [figure] * len(self.replies)
        if len(figure) != len(self.replies):
            raise ValueError(f"{name} has {len(figure)} figures for {len(self.replies)} replies. Give one for each.")
        return tuple(figure)

    async def __call__(self, view: View) -> Any:
        kernel = current_kernel("A script")
        places, key = kernel.local(_Places), (self, view.agent)
        if kernel.explored:
            kernel.touch(key)
        own = places.get(key, 0)
        used = own + kernel.local(PassedOver).get(view.agent, 0)
        if used >= len(self.replies) and not (self._cycle and self.replies):
            error = ScriptExhausted(
                f"{view.agent} was asked for reply {used + 1}, but its script has {len(self.replies)}. "
                f"{advice.ADD_REPLY} It was asked: {view.text[-300:]!r}"
            )
            kernel.fail(error, kernel.current)
            raise error
        line = used % len(self.replies)
        reply, tokens, usd = self.replies[line], self._tokens[line], self._usd[line]
        if isinstance(reply, OneOf):
            reply = reply.replies[kernel.choose(f"{view.agent}'s reply {used + 1}", len(reply.replies))]
        if tokens == "length":
            written = 0 if callable(reply) or isinstance(reply, BaseException) else _length(reply)
            spend(Usage(model_calls=1, input_tokens=estimate_tokens(view.text), output_tokens=written, usd=usd))
        elif tokens or usd != 0:
            spend(Usage(model_calls=1, output_tokens=tokens, usd=usd))
        places[key] = own + 1
        if self._latency[line]:
            await asyncio.sleep(self._latency[line])
        if isinstance(reply, BaseException):
            raise _fresh(reply)
        if isinstance(reply, type) and issubclass(reply, BaseException):
            raise reply
        if callable(reply):
            reply = reply(view)
            reply = await reply if inspect.isawaitable(reply) else reply
            if tokens == "length":
                spend(Usage(output_tokens=_length(reply)))
        return reply

    def __repr__(self) -> str:
        return f"Scripted({list(self.replies)!r})"


def _fresh(error: BaseException) -> BaseException:
    """A copy, since raising adds a traceback and notes to an exception, and a script outlives its run."""
    cls = type(error)
    try:
        twin = copy.copy(error)
    except Exception:
        twin = cls.__new__(cls)
    twin.args, twin.__cause__ = error.args, error.__cause__  # __init__ seldom takes what it passed on as args
    vars(twin).update(vars(error))
    if hasattr(error, "__notes__"):
        twin.__notes__ = list(error.__notes__)
    return twin


def _length(reply: Any) -> int:
    return estimate_tokens(as_text(reply))


def estimate_tokens(text: str) -> int:
    return (len(text) + 3) // 4
