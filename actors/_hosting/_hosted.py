"""`@hosted`: where a run's own code ends and another framework's begins."""

import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from ...runtime._core import as_guest, is_fatal, running_kernel
from .._agent._budget import BudgetExceeded
from .._models._price import Price, as_price
from ._guest import Hosted, Prices, Repeatable, admitted
from ._patches import patch

P = ParamSpec("P")
T = TypeVar("T")


class _Hoster(Protocol):
    def __call__(self, function: Callable[P, Awaitable[T]], /) -> Callable[P, Coroutine[Any, Any, T]]: ...


@overload
def hosted(function: Callable[P, Awaitable[T]], /) -> Callable[P, Coroutine[Any, Any, T]]: ...
@overload
def hosted(*, price: Price | Mapping[str, Price] | None = None, repeatable: Repeatable | None = None) -> _Hoster: ...
def hosted(function: Any = None, /, *, price: Any = None, repeatable: Repeatable | None = None) -> Any:
    """Marks an async function that uses another framework, or a provider's SDK. Outside a run it changes nothing.

    Inside it, each request of an async httpx or httpx2 client is an effect, wherever the client was made. A POST to any
    address in the protocol of Chat Completions, Responses, Anthropic's Messages or Gemini is the effect "model", and a
    turn under the function's name. Any other is "http". A hop to a thread runs in place, and `random` and `uuid4`
    repeat. A sync client, a socket, a subprocess or a thread of your own is refused. Writing a file is not: `live` only
    warns, and each replay writes it again. Async tools can await effects, `question`, `receive` and `wall_sleep`.
    Inside an effect, the mark changes nothing.

    An MCP server with sessions keeps the run from waiting, and its session is lost in a resume. WebSockets, which
    realtime and voice use, are not supported. Bodies are recorded decoded. `random` and `uuid4` differ between live
    runs, but their seed is recorded, so they are not fit for secrets.

    `price` is that of its models, or one for each by name, where the list of prices lacks them. A call reserves 1,600
    tokens for each file, and none for a history that the provider keeps. A pattern's guardrails see the function's task
    and answer, but not its tools.

    `repeatable` is given httpx's request, and says whether it may be sent again after a crash: True, False, or None to
    go by its method. If it may not, a person is asked. The answer False sends it, {"result": {"status": 201, "body":
    {...}}} is given to the client as the response, and True stands for a 200 with the body {}. If a model's stream was
    cut off by the crash, the client sees only the new attempt.

    When its run leaves to wait, the function is cancelled, and the resume begins it again. Under changed code, a
    model's recorded answer is lent to a request with the same history and protocol. If several agents had that history,
    it goes only to one that has kept the words that told them apart. Requests that differ only in a header count as
    equal, and equal ones of parallel tasks match in the order in which the tasks were made. Random draws depend on the
    task and on the name of the function that draws, so renaming that, or the hosted function, changes the ids that it
    makes. So does a search that gives a pool's work to another task.

    The stand-in for "model" is a `Scripted`, a function of the `View`, or a dict of those by hosted function's name. A
    latency past the client's timeout is a timeout. An error that no client could get fails the run. A fault that
    `explore` injects uses up no line of a script, and no recorded answer. The fault "timeout" reaches the client as its
    own timeout, and an "http" request has then acted.
    """
    prices = _prices(price)
    if repeatable is not None and (not callable(repeatable) or inspect.iscoroutinefunction(repeatable)):
        raise TypeError("repeatable is a plain function, as in lambda request: request.url.path == '/search' or None.")
    if function is None:
        return functools.partial(hosted, price=price, repeatable=repeatable)
    marked = Hosted(_name_of(function), _line_of(function), prices, repeatable)

    @functools.wraps(function)
    async def host(*args: Any, **kwargs: Any) -> Any:
        if running_kernel() is None:
            return await function(*args, **kwargs)
        patch()
        async with admitted(marked, (*args, *kwargs.values())) as guest:
            try:
                with as_guest(guest):
                    return await function(*args, **kwargs)
            except Exception as error:
                if guest.over_budget is None or isinstance(error, BudgetExceeded) or is_fatal(error):
                    raise
                raise BudgetExceeded(guest.over_budget) from error  # its client has made a lost connection of that

    vars(host)["__hosted__"] = marked.name  # for the command; `functools.wraps` passes it on
    return host


def _line_of(function: Any) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{os.path.basename(code.co_filename)}, line {code.co_firstlineno}" if code else ""


def _name_of(function: Any) -> str:
    name = str(getattr(function, "__name__", None) or type(function).__name__).strip("<>")
    if not callable(function):
        raise TypeError(f"@hosted marks a function, not {function!r}. Give options by name, as in @hosted(price=...).")
    if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError(f"{name} is a generator, and cannot be hosted. Host the async def that loops over it.")
    if not any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function), type(function).__call__))):
        raise TypeError(
            f"{name} must be an async def to be hosted. "
            "Use the framework's async form in it, such as `await agent.run(...)` or `await graph.ainvoke(...)`."
        )
    return name


def _prices(price: Any) -> Prices:
    given = price.items() if isinstance(price, Mapping) else [(None, price)]
    return {model: checked for model, it in given if (checked := as_price(it))}
