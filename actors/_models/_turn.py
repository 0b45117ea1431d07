"""A model's turn, in the kernel: fit the prompt, reserve the cost, call, retry, and fall back."""

import asyncio
import re
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ...runtime._core import current_kernel, record_event
from .. import _stored as stored
from .._agent._budget import SCOPE, BudgetExceeded, Usage, reserving
from .._agent._view import View
from .._replies._actions import Reply
from ._billing import caches_for_an_hour
from ._endpoint import UNRECORDED, Endpoint
from ._errors import ModelError, malformed
from ._price import Tiers, cost
from ._prompt import PAUSED, Completion, Message, Prompt, prompt_of, reply_of, size, tokens_in
from ._reservation import reservation
from ._secrets import with_secrets
from ._trimming import length, trimmed

if TYPE_CHECKING:
    from ._model import Model

_LONGEST_WAIT = 60.0
_MOST_PAUSES = 10
_WHOLE = {"stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use", "eos", "eos_token"}
_USED_UP = {"length", "max_tokens"}
_CUT_OFF = {*_USED_UP, PAUSED, "model_length", "model_context_window_exceeded", "schema_enforcement_failed"}
_REFUSED = {"refusal": "the model refused", "content_filter": "the provider's filter stopped the reply"}
_NO_TEMPERATURE = re.compile(r"(?=.*temperature).*(unsupported|not support|deprecated)", re.I | re.S)
_SAY_SOMETHING = Message("user", "Your reply was empty. Give your answer now, or call a tool.")


async def answer(model: "Model", view: View) -> Reply:
    try:
        return await _Attempts(model, view).run()
    except ModelError as error:
        error.args = (f"{model.name}: {error}",)
        # A missing key or extra is a mistake that a fallback would only hide.
        if model.fallback is None or error.kind == "setup":
            raise
        record_event(stored.FLAG, f"{view.agent} fell back on {model.fallback.name}. {error}")
    return await answer(model.fallback, view)


class _LookedUp(dict[tuple[Any, ...], Any]):
    """Prices and attachments' sizes. For each actor, so that who looks one up does not depend on who comes first."""


class _Attempts:
    def __init__(self, model: "Model", view: View) -> None:
        self.model, self.view, self.endpoint = model, view, Endpoint(model)
        self.shown, self.prompt = view, prompt_of(view, model)
        self.settings = with_secrets({name: it for name, it in model.settings.items() if name not in UNRECORDED})
        if model.temperature is not None:
            self.settings["temperature"] = model.temperature
        self.max_output: int = self.settings.get("max_tokens", model.max_output_tokens)
        self.paused: list[Completion] = []
        self.job = SCOPE.get().job if view.expects is str else None  # until a reply is whole, its text is the work kept
        self.kept_before: Any = self.job and self.job.kept

    async def run(self) -> Reply:
        model, failures = self.model, 0
        if model.max_context_tokens is not None:
            await self._shorten(model.max_context_tokens)
            if (needed := tokens_in(await self._weight(self.prompt))) > model.max_context_tokens:
                raise self._too_long(f"It has about {needed} tokens; max_context_tokens is {model.max_context_tokens}.")
        tiers = ((0, model.price),) if model.price else await self._look_up(self.endpoint.price, model.name)
        while True:
            try:
                return self._read(await self._whole_turn(tiers))
            except ModelError as error:
                wait = 0.0
                if error.kind != "unavailable":
                    await self._mend(error)
                elif (failures := failures + 1) > model.retries:
                    error.args = (f"{error} Gave up after {failures} attempts.",) if model.retries else error.args
                    raise
                else:
                    own = model.backoff * 2 ** min(failures - 1, 30)
                    wait = min(_LONGEST_WAIT, own if error.retry_after is None else error.retry_after)
                record_event(stored.RETRY, self.view.agent, model.name, float(wait), str(error))
            await asyncio.sleep(wait)

    async def _look_up(self, effect: Any, *arguments: Any) -> Any:
        kernel = current_kernel("A model")
        known, key = kernel.local(_LookedUp), (self.model, kernel.current.path, *arguments)
        if key not in known:
            known[key] = await effect(*arguments)
        return known[key]

    async def _file_tokens(self, prompt: Prompt) -> int:
        return sum([await self._look_up(self.endpoint.tokens, self.model.name, it) for it in prompt.attachments])

    async def _whole_turn(self, tiers: Tiers) -> Completion:
        """Each time that the provider pauses, it is sent its reply so far, in a call that is paid for like any."""
        while True:
            prompt = self.prompt
            if self.paused:
                prompt = prompt.followed_by(Message("assistant", self._said(), opaque=_joined(self.paused).opaque))
            try:
                completion = await self._attempt(prompt, tiers)
            except BudgetExceeded:
                raise
            except Exception:
                self._keep_what_is_whole()
                raise
            if completion.finish != PAUSED or not completion.opaque or completion.calls:
                whole, self.paused = _joined([*self.paused, completion]), []
                self._keep_what_is_whole()
                return whole
            self.paused.append(completion)
            self._keep_what_is_whole()
            if len(self.paused) > _MOST_PAUSES:
                fix = "Narrow the task, or set max_uses on the native tool."
                raise ModelError(f"the provider paused {len(self.paused)} times in one turn. {fix}", "rejected")

    def _keep_what_is_whole(self) -> None:
        if self.job is not None:
            self.job.kept = self._said() or self.kept_before

    async def _attempt(self, prompt: Prompt, tiers: Tiers) -> Completion:
        came, files = list[str](), await self._file_tokens(prompt)

        def estimate(written: str) -> Usage:
            return Usage(input_tokens=tokens_in(prompt.size) + files, output_tokens=tokens_in(size(written)))

        async with reserving(self._reservation(prompt, files, tiers)) as bill:
            try:
                done = await self._call(prompt, came)
            except BudgetExceeded:  # the call was lost in a crash, and there is no room for another
                raise
            except Exception as error:
                usage = Usage()
                if isinstance(error, ModelError) and error.billed:
                    usage = evolve(estimate("".join(came)), **error._tokens_used)
                bill.settle(evolve(usage, model_calls=1, usd=cost(tiers, usage)))
                if isinstance(error, ConnectionError):  # from a stand-in, or injected by a search
                    raise ModelError(str(error), "unavailable") from None
                raise
            counted = done.usage and (done.usage.tokens or not bill.is_capped)  # zero would switch a cap off
            usage = (counted and done.usage) or estimate(done.text + "".join(call.arguments for call in done.calls))
            bill.settle(evolve(usage, model_calls=1, usd=await self._cost(done, usage, tiers)))
        return done

    async def _cost(self, done: Completion, usage: Usage, tiers: Tiers) -> Decimal | None:
        lent = done.model not in ("", self.model.name)
        if done.usd is not None and (lent or self.model.price is None):
            return done.usd
        if lent:
            tiers = await self._look_up(self.endpoint.price, done.model) or tiers
        return cost(tiers, usage, done.cache_written, done.cache_written_1h, done.searches)

    async def _call(self, prompt: Prompt, came: list[str]) -> Completion:
        def on_chunk(text: str) -> None:
            came.append(text)
            if self.job is not None:
                self.job.kept = self._said() + text if len(came) == 1 else self.job.kept + text

        try:
            return await self.endpoint.call.stream(on_chunk, self.model.name, prompt, self.max_output, self.settings)
        except asyncio.CancelledError:  # the reservation stands, since nobody knows what the provider will charge
            if came:
                record_event(stored.INCOMPLETE, self.view.agent, "".join(came))
            raise

    def _said(self) -> str:
        return "".join(piece.text for piece in self.paused)

    def _reservation(self, prompt: Prompt, files: int, tiers: Tiers) -> Usage:
        uses = [(tool["kind"], tool.get("max_uses")) for tool in self.model.native_tools]
        limit = _longest_reply(self.settings, self.max_output)
        return reservation(prompt, files, uses, limit, tiers, caches_for_an_hour(self.model))

    def _read(self, completion: Completion) -> Reply:
        finish, said = completion.finish, completion.text.strip()
        if finish in _REFUSED:
            reason = f": {said[:300]}" if said and finish == "refusal" else "."
            raise ModelError(_REFUSED[finish] + reason, "refused")
        if finish not in _WHOLE and finish not in _CUT_OFF:
            raise malformed(f"the reply ended with {finish[:40]!r}, and so may not be whole")
        if said or completion.calls or finish in _CUT_OFF - _USED_UP:
            return reply_of(completion, self.prompt, self.view, self.model.name, finish in _WHOLE)
        if finish in _USED_UP:  # asking again would only pay for the same again
            cause = f"its reasoning used up all {self.max_output} of max_output_tokens before any answer."
            raise ModelError(f"{cause} Raise max_output_tokens, or lower effort.", "rejected")
        # After a tool's result a model may hold that all is said, and would hold it again.
        if (last := self.prompt.since[-1:]) and (last[0].call_id or last[0] == _SAY_SOMETHING):
            self.prompt = self.prompt.followed_by(_SAY_SOMETHING)
        raise malformed("the reply was empty")

    async def _mend(self, error: ModelError) -> None:
        """Changes the request so that the server may take it, or raises."""
        if error.kind == "too_long":
            if not await self._shorten(tokens_in(await self._weight(self.prompt)) * 3 // 4):
                # Only the text is recorded, and a stand-in's may begin in any way.
                raise self._too_long(str(error).replace("the", "The", 1)) from None
        elif error.status == 400 and "temperature" in self.settings and _NO_TEMPERATURE.match(str(error)):
            del self.settings["temperature"]
            record_event(stored.FLAG, f"{self.model.name} takes no temperature, so {self.view.agent} asks without one.")
        else:
            raise error

    async def _shorten(self, tokens: int) -> bool:
        """Applies the caller's rule until the prompt fits, or shrinks no more. True if it shrank at all."""
        model = self.model
        left = before = await self._weight(self.prompt)
        while model.trim is not None and tokens_in(left) > tokens:
            shown = trimmed(self.shown, model.trim)
            weight = await self._weight(prompt := prompt_of(shown, model))
            if (length(shown), weight) >= (length(self.shown), left):
                break
            self.shown, self.prompt, left = shown, prompt, weight
        return left < before

    async def _weight(self, prompt: Prompt) -> int:
        """Its size, with each attachment as the text that would make as many tokens."""
        return prompt.size + 4 * await self._file_tokens(prompt)

    def _too_long(self, detail: str) -> ModelError:
        fix = "Shorten the task and inputs" if self.model.trim else "Give a rule, as in trim=lambda notes: notes[1:]"
        return ModelError(f"the prompt is too long. {detail} {fix}, or use a model that takes more.", "too_long")


def _longest_reply(settings: dict[str, Any], max_output: int) -> int:
    """Settings can raise the limit under each protocol's own name for it, and ask Gemini for several replies."""
    gemini = settings.get("generationConfig") or settings.get("generation_config") or {}
    given = {name.replace("_", "").lower(): it for name, it in (settings | gemini).items() if isinstance(it, int)}
    return max(max_output, given.get("maxoutputtokens", 0)) * max(1, given.get("candidatecount", 1))


def _joined(pieces: list[Completion]) -> Completion:
    """The pieces of a turn that was paused, as one reply."""
    if len(pieces) == 1:
        return pieces[0]
    kept = [piece.opaque for piece in pieces if piece.opaque]
    opaque = kept[0] | {"parts": [part for piece in kept for part in piece["parts"]]}
    citations = tuple(dict.fromkeys(citation for piece in pieces for citation in piece.citations))
    return evolve(pieces[-1], text="".join(piece.text for piece in pieces), opaque=opaque, citations=citations)
