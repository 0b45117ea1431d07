"""Where a driver may answer in place of code that is no effect: a plain tool, or an agent's policy."""

import copy
from collections.abc import Callable
from typing import Any

from .._kernel import KernelAPI, running_kernel
from ._boundary import Boundary
from ._effects import Effect


def stood_in(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """What to call for the tool `name`: its function, or an effect in its place if the run has a stand-in for it."""
    kernel = running_kernel()
    if kernel is None or (isinstance(function, Effect) and function.name == name):
        return function
    if not kernel.local(Boundary).driver.stands_in(name, kernel.current.path):
        return function
    if not isinstance(function, Effect):
        return Effect(function, name=name)
    renamed = copy.copy(function)
    renamed.name = name
    return renamed


def is_answered_by_hand(kernel: KernelAPI, turn: int) -> bool:
    """Asked at the start of each of an agent's turns."""
    return kernel.local(Boundary).driver.answers_turn(kernel.current.path, turn)
