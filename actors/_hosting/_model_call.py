"""A request that calls a model: it is paid for, it is a turn, and a resume may lend its answer."""

import asyncio
import json
import weakref
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from types import ModuleType
from typing import Any

from attrs import evolve

from ...runtime import CallboardError, decode, effect, now
from ...runtime._core import current_kernel, describe_error, fail_run, record_event, sealed
from .. import _stored as stored
from .._agent._budget import FREE, SCOPE, Account, Bill, BudgetExceeded, Usage, reserving
from .._agent._view import View
from .._models._api import Tally
from .._models._billing import with_counts
from .._models._price import Listing, Price, Tiers, cost
from .._models._prompt import Completion, size, tokens_in
from .._models._reservation import reservation
from ._guest import Guest, local_effect
from ._http_call import Faults, HTTPCall, OnChunk, caller_of, whole
from ._protocols import PROTOCOLS, ModelProtocol, events_in
from ._protocols._protocol import Json, Stage
from ._responses import HTTPResponse, RequestFailed
from ._stand_ins import StandInModel
from ._views import said_in, view_of

_LONGEST_REPLY = 4096  # tokens that are reserved for a call that states no limit
_FILE_TOKENS = 1600  # and for each image or document
_FREE = ((0, Price(0, 0)),)
_ADVICE = "It asks a real model: run it with live(), reuse a recording, or give stand_ins={'model': Scripted([...])}."


def as_model_call(guest: Guest, httpx: ModuleType, transport: Any, request: Any) -> "ModelCall | None":
    try:
        body = json.loads(request.content) if request.method == "POST" else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(body, dict):
        return None
    for protocol in PROTOCOLS:
        if target := protocol.target(request.url.path, body):
            return ModelCall(guest, httpx, transport, request, protocol, *target, body)
    return None


class _KnownPrices(dict[tuple[str, str, bool], Tiers]):
    """By actor and model, so that who looks one up does not depend on who comes first."""


class _Unlisted(set[tuple[str, str]]):
    """The providers' models that this run has not found in the list of prices."""


class _Histories(dict[int, tuple[object, Any]]):
    """Of recorded requests, by their `id`. A resume compares each with many new ones."""


class ModelCall(HTTPCall):
    name = stored.HOSTED_MODEL
    calls_a_model = True

    def __init__(
        self,
        guest: Guest,
        httpx: ModuleType,
        transport: Any,
        request: Any,
        protocol: ModelProtocol,
        model: str,
        stream: bool,
        body: Json,
    ) -> None:
        super().__init__(guest, httpx, transport, request)
        self.protocol, self.model, self.stream = protocol, model, stream
        self.body = sealed(self.redactor.data(body))
        self.agent, self.prompt = guest.agent, protocol.prompt(self.body)
        self.price = guest.function.prices.get(model) or guest.function.prices.get(None)
        self._longest = protocol.longest_reply(self.body, _LONGEST_REPLY)
        self._hourly = b'"1h"' in request.content
        self._tiers: Tiers = ()
        self._unlisted = current_kernel("A hosted function").local(_Unlisted)
        self._heard: list[str] = []  # of a stream
        self._stand_in = StandInModel(weakref.proxy(self))  # or each request would wait for the collector

    @cached_property
    def view(self) -> View:
        return view_of(self.agent, self.prompt)

    async def run(self, on_chunk: OnChunk) -> HTTPResponse:
        scope, agent, started = SCOPE.get(), self.agent, now()
        account = Account(scope.account)
        SCOPE.set(scope._replace(name=agent, account=account))  # in a task of its own
        try:
            if scope.job is None and started >= scope.deadline:  # a job is cancelled at its deadline
                raise BudgetExceeded(f"The budget's seconds were over before {agent} could call its model.")
            response, completion = await self._paid_for(account, on_chunk)
        except BudgetExceeded as error:
            self.guest.over_budget = str(error)
            raise
        except asyncio.CancelledError:
            self._record(started, None, "It was cancelled.", account)
            raise
        except Exception as error:
            self._record(started, None, describe_error(error), account)
            raise
        self._record(started, said_in(completion), None, account)
        return response

    async def _paid_for(self, account: Account, on_chunk: OnChunk) -> tuple[HTTPResponse, Completion]:
        """An attempt that fails is a model call, and no turn. One that is cancelled costs all that was reserved."""
        estimate = await self._reservation(account)
        turn = account.reserve(self.agent, Usage(turns=1))
        try:
            async with reserving(estimate) as bill:
                self.guest.over_budget = None
                try:
                    response = await self._call(on_chunk)
                except BudgetExceeded:  # the call was lost in a crash, and there is no room for another
                    raise
                except Exception as error:
                    bill.settle(self._cost_of_failure(error))
                    raise
                completion = response.completion or self._read(response, None)[0]  # a person may have reported it
                bill.settle(self._cost(completion, bill))
        except Exception:
            turn.settle(Usage())
            raise
        return response, completion

    async def _call(self, on_chunk: OnChunk) -> HTTPResponse:
        def hear(chunk: Any) -> None:
            self._heard += [chunk] if isinstance(chunk, str) else []
            on_chunk(chunk)

        ask = self.fitted(self._call_model, True, _ADVICE, self._asks_the_same)
        try:
            return whole(await ask.stream(hear, self.protocol.name, self.model, self.stream, self.body))
        except (asyncio.CancelledError, TimeoutError) as error:
            self._stand_in.went_unheard(hung_up=bool(self._heard) and not isinstance(error, TimeoutError))
            raise
        finally:
            self._stand_in.close()

    @effect(name=name, raises=RequestFailed, model_call=True, identity=caller_of)
    async def _call_model(self, protocol: str, model: str, stream: bool, body: Any) -> HTTPResponse | None:
        return await self.really()

    def _asks_the_same(self, recorded: dict[str, Any], new: dict[str, Any]) -> bool:
        if "body" not in recorded or any(recorded.get(name) != new[name] for name in ("protocol", "stream")):
            return False
        known = current_kernel("A hosted function").local(_Histories)
        if id(recorded) not in known:
            known[id(recorded)] = recorded, self.protocol.history(decode(recorded["body"]))
        return bool(known[id(recorded)][1] == self._history)

    @cached_property
    def _history(self) -> Any:
        return self.protocol.history(self.body)

    def _record(self, started: float, reply: str | None, error: str | None, account: Account) -> None:
        view = view_of(self.agent, self.prompt, bare=True)
        earlier, since = view.conversation, view.history
        tools, usage = tuple(tool.name for tool in self.prompt.tools), evolve(account.usage, agents=())
        values = view.agent, view.turn, started, view.persona, earlier, view.task, "", (), since, "str", (), tools
        if not current_kernel("A hosted function").ended:
            record_event(stored.TURN, *values, reply, error, usage)

    # Money.

    async def _reservation(self, account: Account) -> Usage:
        in_dollars, prompt = any("usd" in it.spent for it in account.capped()), self.prompt
        tiers = self._tiers = ((0, self.price),) if self.price else await self._look_up(in_dollars)
        if in_dollars and not tiers:
            error = CallboardError(
                f"{self.guest.name} is under a cap on dollars, but the price of {self.model!r} is unknown. "
                "Give it, as in @hosted(price=Price(0.15, 0.60)), or cap tokens instead."
            )
            fail_run(error)
            raise error
        files = sum(it.text.count(label) for it in prompt.messages for label in ("[image]", "[file]")) * _FILE_TOKENS
        native = [(kind, None) for kind in prompt.native_tools]
        return reservation(prompt, files, native, self._longest, tiers, self._hourly)

    def _cost(self, completion: Completion, bill: Bill) -> Usage:
        if (usage := completion.usage) and (usage.tokens or not bill.is_capped):  # zero would switch a cap off
            return evolve(usage, model_calls=1, usd=completion.usd)
        return self._estimate(tokens_in(size(said_in(completion))), completion.usd)

    def _cost_of_failure(self, error: Exception) -> Usage:
        failed = isinstance(error, RequestFailed) and error.billed
        if isinstance(error, TimeoutError) or (failed and "Timeout" in getattr(error, "error", "")):
            return self._estimate(self._longest)  # a provider may finish a reply for which nobody waits
        if not failed:
            return Usage(model_calls=1)
        so_far, _ = self.protocol.read_stream(events_in("".join(self._heard) + getattr(error, "rest", "")))
        return self._estimate(tokens_in(size(said_in(so_far))))

    def _estimate(self, written: int, usd: Decimal | None = None) -> Usage:
        usage = Usage(model_calls=1, input_tokens=tokens_in(self.prompt.size), output_tokens=written)
        return evolve(usage, usd=usd or cost(self._tiers, usage))

    async def _look_up(self, capped: bool) -> Tiers:
        """A simulation needs the list only under a cap. Else a golden file would change with every new list."""

        def listed(model: str) -> Tiers:
            return self._listing().tiers(self._hourly, "web_search" in self.prompt.native_tools)

        kernel = current_kernel("A hosted function")
        known, key = kernel.local(_KnownPrices), (kernel.current.path, self.model, capped)
        if key not in known:
            look_up = local_effect(listed, stored.HOSTED_PRICE, lambda: listed(self.model) if capped else _FREE)
            known[key] = await look_up(self.model)
        return known[key]

    def _listing(self, service_tier: str | None = None) -> Listing:
        context = {name: it for name in ("service_tier", "speed") if isinstance(it := self.body.get(name), str)}
        url = str(self.request.url.copy_with(userinfo=b"", query=None))
        context |= {"service_tier": service_tier} if service_tier else {}
        return Listing(self.protocol.provider, self.model, url, context, self._unlisted)

    # The far side.

    def is_stream(self, head: HTTPResponse) -> bool:
        unlabelled = self.stream and head.is_success and "json" not in head.headers.get("content-type", "")
        return unlabelled or super().is_stream(head)

    def stage(self, line: str) -> Stage:
        events = events_in(line)
        return self.protocol.stage(events[0]) if events else super().stage(line)

    def judged(self, response: HTTPResponse, streamed: str | None) -> HTTPResponse:
        if not response.is_success:
            raise RequestFailed(f"The server answered {response.status}.", response=response)
        completion, tally = self._read(response, streamed)
        if not completion.finish:
            if streamed is None:
                raise RequestFailed("The response holds no finished reply.", response=response)
            raise RequestFailed("The reply ended unfinished.", rest=response.body)
        completion = with_counts(completion, tally)
        return evolve(response, completion=evolve(completion, usd=self._dollars(completion, tally)))

    def _read(self, response: HTTPResponse, streamed: str | None) -> tuple[Completion, Tally]:
        answer: Any = events_in(streamed or "")
        with suppress(ValueError, RecursionError):
            answer = json.loads(response.content) if streamed is None else answer
        events = [it for it in (answer if isinstance(answer, list) else [answer]) if isinstance(it, dict)]
        read = self.protocol.read(answer) if isinstance(answer, dict) else self.protocol.read_stream(events)
        # Small servers leave out the reason, and their clients do not mind.
        ended = (streamed is None or "[DONE]" in streamed[-20:]) and not any(it.get("error") for it in events)
        if ended and not read[0].finish and (read[0].text or read[0].calls):
            return evolve(read[0], finish="stop"), read[1]
        return read

    def _dollars(self, done: Completion, tally: Tally) -> Decimal | None:
        spent = self._stand_in.spent
        if done.usage is None or (spent is not None and (spent.usd != FREE or self.price is None)):
            return None if spent is None else spent.usd
        if self.price is not None:
            return cost(((0, self.price),), done.usage, done.cache_written, done.cache_written_1h, done.searches)
        return self._listing(tally.service_tier).total(tally.counts) if tally.usd is None else tally.usd

    def reach(self, given: Any) -> Any:
        return given

    async def stand_in(self, given: Any) -> Any:
        return await self._stand_in.response(given)

    def faults(self) -> Faults:
        async def stall(*_: Any, **__: Any) -> None:
            await asyncio.sleep(self.timeout or 0)
            raise RequestFailed("An injected timeout.", "ReadTimeout")

        return super().faults() | {"timeout": {"": stall}, "cut_off": {"": self._stand_in.cut_off}}

    def error_body(self, status: int, message: str) -> Any:
        return self.protocol.write_error(status, message)
