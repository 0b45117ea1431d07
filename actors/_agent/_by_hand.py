"""The policy of a turn whose answer is put in by hand, in a fork. The answer comes as an effect, so that it replays."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from ...runtime import Effect
from ...runtime._core import BY_HAND, Traits, current_kernel, fail_run
from .._replies._actions import Reply, as_text, reply_in
from ._scripted import PassedOver
from ._view import View


async def by_hand(view: View) -> Reply:
    ask: Effect[[int], Reply] = Traits(adapts=partial(_stand_in, view))(Effect(_answer, name=BY_HAND))
    try:
        return await ask(view.turn)
    finally:
        current_kernel("An answer by hand").local(PassedOver)[view.agent] += 1


def _answer(turn: int) -> Reply:
    raise NotImplementedError  # only a fork or a replay has it called, and they answer it


def _stand_in(view: View, given: Any) -> Callable[[int], Any]:
    """`given` is as a line of a script."""

    async def answer(turn: int) -> Reply:
        action = given(view) if callable(given) else given
        action = await action if inspect.isawaitable(action) else action
        if isinstance(action, Exception):
            raise action
        if action is None:
            fail_run(TypeError(f"{view.agent} cannot answer None. Give text, a value, a Call or a Handoff."))
        return reply_in(action) or Reply(as_text(action, whole=view.expects is not str))

    return answer
