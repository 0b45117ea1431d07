"""A policy in a model's place, which answers in the protocol that it was asked in."""

import asyncio
import inspect
import json
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ...runtime import MissingStandIn
from ...runtime._core import current_kernel, fail_run
from .._agent._budget import SCOPE, Account, Usage
from .._models._errors import ModelError
from .._models._prompt import Completion
from ._guest import digest
from ._responses import HTTPResponse, RequestFailed
from ._views import completion_of

if TYPE_CHECKING:
    from ._model_call import ModelCall

Answer = tuple[Any, Usage]  # what the policy gave or raised, and what it spent

_STATUSES = {"setup": 401, "unavailable": 503, "rejected": 400, "too_long": 400, "refused": 400}
_EVENTS = {"content-type": "text/event-stream"}


class _Unheard(dict[str, asyncio.Task[Answer]]):
    """Answers whose callers gave up before they came, by request. A search's delay must not use up a script's line."""


class _Answered(Counter[tuple[str, str]]):
    """How often each request has been answered, so that no two answers share ids."""


class StandInModel:
    """For one call. The policy is asked once, however many attempts the call's effect makes."""

    def __init__(self, call: "ModelCall") -> None:
        self._call, self._kernel = call, current_kernel("A hosted function")
        self._task: asyncio.Task[Answer] | None = None
        self._key = self._number = ""
        self._answered_at: int | None = None
        self.spent: Usage | None = None  # once it has answered

    async def response(self, given: Any) -> Any:
        call = self._call
        if self._task is None:
            self._task = self._begin(self._policy_in(given))
        action, spent = await asyncio.shield(self._task)
        self.spent = spent
        if isinstance(action, ModelError):
            status = action.status or _STATUSES[action.kind]
            headers = {} if action.retry_after is None else {"retry-after": f"{action.retry_after:g}"}
            return call.httpx.Response(status, headers=headers, json=call.error_body(status, str(action)))
        if hasattr(action, "status_code"):
            return call.copy_of(action)
        try:
            if isinstance(action, Exception):
                raise action
            completion = completion_of(action, call.prompt, call.protocol.required_tools(call.body), self._number)
        except Exception as error:
            raise call.passed_on(error) from None
        written = evolve(completion, usage=spent), call.model, self._number
        if not call.stream:
            return call.httpx.Response(200, json=call.protocol.write(*written))
        return call.httpx.Response(200, headers=_EVENTS, content=_one_by_one(call.protocol.write_stream(*written)))

    def _policy_in(self, given: Any) -> Any:
        """A mapping has one for each hosted function."""
        if not isinstance(given, Mapping):
            return given
        agent, name = self._call.agent, self._call.guest.name
        if agent not in given and name not in given:
            error = MissingStandIn(f"The stand-in for 'model' has no entry for {name}. It has {list(given)}.")
            fail_run(error)
            raise error
        return given.get(agent, given.get(name))

    def _begin(self, policy: Any) -> asyncio.Task[Answer]:
        call, kernel = self._call, self._kernel
        self._key = digest(kernel.current.path, call.agent, json.dumps(call.body))
        asked, unheard = kernel.local(_Answered), kernel.local(_Unheard).pop(self._key, None)
        asked[key := (self._key, call.caller)] += unheard is None
        self._number = digest(key, asked[key])[:12]
        self._answered_at = None if unheard is None else kernel.now
        return unheard or kernel.start_task(self._consult(policy), kernel.current, copy_context(), lambda _: None, True)

    async def _consult(self, policy: Any) -> Answer:
        account = Account(None)  # the call has reserved its cost, and will settle it
        SCOPE.set(SCOPE.get()._replace(account=account))
        try:
            if isinstance(policy, type) and issubclass(policy, Exception):
                raise policy
            action = policy(self._call.view) if callable(policy) else policy
            action = await action if inspect.isawaitable(action) else action
        except Exception as error:
            action = error
        self._answered_at = None if isinstance(action, Exception) else self._kernel.now
        return action, account.usage

    def went_unheard(self, hung_up: bool) -> None:
        """The caller has given up. If it hung up in the middle of a stream that was not late, that was its choice."""
        if self._task is None or self._answered_at is None:
            return
        if self._kernel.now > self._answered_at or not hung_up:
            self._kernel.local(_Unheard)[self._key] = self._task

    def close(self) -> None:
        if self._task is not None and not self._kernel.ended:
            self._task.cancel()

    def cut_off(self, *_: Any, **__: Any) -> None:
        """A fault: the connection breaks in the middle of an answer."""
        call = self._call
        written = Completion("Well, the answer is", usage=Usage()), call.model, "cut"
        if call.stream:
            events = call.protocol.write_stream(*written)
            start = events[: 1 + next(index for index, it in enumerate(events) if "the " in it)]
            response = HTTPResponse(200, _EVENTS, body="".join(start))
        else:
            response = HTTPResponse(
                200, {"content-type": "application/json"}, body=json.dumps(call.protocol.write(*written))[:40]
            )
        raise RequestFailed("An injected break in the connection.", "RemoteProtocolError", response)


async def _one_by_one(events: list[str]) -> AsyncIterator[bytes]:
    for event in events:
        yield event.encode()
