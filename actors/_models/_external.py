"""An agent from another framework, or any other function that does I/O, as a policy."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from attrs import evolve, field, frozen, validators

from ...runtime import Effect
from ...runtime._core import Traits, check_seconds
from .._agent._budget import Usage, reserving
from .._agent._view import View
from .._replies._actions import as_text
from .._replies._attachments import Attachment, unique
from ._lending import same_text
from ._price import Price, as_price, cost


@frozen(eq=False)
class External:
    """A policy that gives the prompt to `function`, outside the kernel, and records its answer.

    The function is plain or async, and returns the answer or `(answer, Usage(...))`. If it has a parameter
    `attachments=()`, it is given the images and PDFs that the agent sees. Without one, it fails if there are any.

    `estimate` is reserved before each call, and stands if the function reports no usage. Tokens cost `price` unless
    the usage states dollars. A dollar cap needs an estimate with dollars, or with tokens and a `price`.

    `timeout` bounds a call. With `repeatable=False`, a resume does not repeat a call that was in flight at a crash.
    """

    function: Callable[[str], Any] = field(validator=validators.is_callable())
    estimate: Usage = field(default=Usage(model_calls=1), kw_only=True, validator=validators.instance_of(Usage))
    price: Price | None = field(default=None, kw_only=True, converter=as_price)
    timeout: float | None = field(default=None, kw_only=True)
    repeatable: bool = field(default=True, kw_only=True)

    def __attrs_post_init__(self) -> None:
        check_seconds("timeout", self.timeout or 0)

    async def __call__(self, view: View) -> str:
        body, files = partial(self._body, view.expects is not str), self._files(view)
        call: Effect[..., tuple[str, Usage | None]] = Effect(
            body, name="external", timeout=self.timeout, repeatable=self.repeatable, model_call=True
        )
        Traits(lends=partial(same_text, view))(call)
        async with reserving(self._priced(self.estimate)) as bill:
            # In parts, which a recording holds only once.
            answer, usage = await call(tuple(view.text.split("\n\n")), **files)
            if usage is not None:
                bill.settle(self._priced(evolve(usage, turns=0, model_calls=usage.model_calls or 1, agents=())))
        return answer

    def _files(self, view: View) -> dict[str, Any]:
        """The keyword that gives the function the attachments, if there are any."""
        notes = (*view.conversation, *view.inputs, *view.history)
        if not (attachments := unique([*view.attachments, *(it for note in notes for it in note.attachments)])):
            return {}
        if "attachments" not in inspect.signature(self.function).parameters:
            fix = "Give it a parameter attachments=(), as in def ask(prompt, attachments=())."
            raise TypeError(f"The function of an External cannot take {attachments[0]}. {fix}")
        return {"attachments": attachments}

    async def _body(
        self, typed: bool, prompt: tuple[str, ...], attachments: tuple[Attachment, ...] = ()
    ) -> tuple[str, Usage | None]:
        files = {"attachments": attachments} if attachments else {}
        try:
            # Within a body, an effect only runs its function: in a thread, if that is a plain def.
            result: Any = await Effect(partial(self.function, "\n\n".join(prompt), **files), name="external")()
        except Exception as error:
            if type(error).__module__ == "builtins":
                raise
            raise RuntimeError(f"{type(error).__name__}: {error}") from error  # a replay may not have its class
        reported = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Usage)
        answer, usage = result if reported else (result, None)
        if answer is None:
            raise TypeError("The function of an External returned None. Return the answer, or (answer, Usage(...)).")
        return as_text(answer, whole=typed), usage  # a typed answer is read back from this text

    def _priced(self, usage: Usage) -> Usage:
        if usage.usd:
            return usage
        free = self.price is not None and not (self.price.input or self.price.output)
        known = self.price is not None and (usage.tokens or free)
        return evolve(usage, usd=cost(((0, self.price),), usage) if self.price and known else None)
