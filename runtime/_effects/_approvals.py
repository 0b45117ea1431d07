"""The question whether a tool may be called, and the answers that it takes."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from .. import _stored as stored
from .._values import convert
from ._effects import Asking, Effect, refuse_in_body

_FORMS = 'Answer True, False, {"arguments": all of them, edited} or {"reason": why not}.'


class Approving(Asking):
    """`arguments` are JSON data, as `check` gives edited ones unless it raises. Only the text is recorded."""

    expects = "bool"

    def __init__(
        self, tool: str, arguments: dict[str, Any], check: Callable[[dict[str, Any]], object], expires: float | None
    ) -> None:
        refuse_in_body("question()")
        super().__init__(stored.QUESTION, bool | dict[str, Any], expires)
        self._tool, self._arguments, self._check = tool, arguments, check

    def details(self) -> dict[str, Any]:
        return {"tool": self._tool, "arguments": copy.deepcopy(self._arguments)}

    def fit(self, value: Any) -> Any:
        match value:
            case {"arguments": dict(arguments)} if len(value) == 1:
                return {"arguments": self._check(arguments)}
            case {"reason": str(reason)} if len(value) == 1:
                return {"reason": reason}
        return convert(value, bool)

    def _problem(self, value: Any, error: Exception) -> str:
        if isinstance(value, dict) and list(value) == ["arguments"] and isinstance(value["arguments"], dict):
            return f"cannot take these arguments for {self._tool}: {error}"
        return f"{super()._problem(value, error)}. {_FORMS}"

    def hold_for(self, call: Callable[[], Any]) -> None:
        """`call` is a partial of an effect that has an `identity`. The answer holds for that identity alone."""
        args, kwargs = tuple[Any, ...](), dict[str, Any]()
        while isinstance(call, functools.partial):
            args, kwargs, call = (*call.args, *args), call.keywords | kwargs, call.func
        if isinstance(call, Effect):
            [identity] = call._identity_of(call._signature.named(args, kwargs))
            self.identity = lambda _: identity
