"""What every driver gives back."""

from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

from attrs import field, frozen

from ._kernel import Kernel
from ._transcript import Transcript

T = TypeVar("T")


@frozen
class Run(Generic[T]):
    """A run's result and its transcript. `result` is None unless `status` is "done"."""

    status: Literal["done", "failed"]
    result: T
    error: BaseException | None
    time: float
    transcript: Transcript = field(repr=False)


def conclude(kernel: Kernel, check: bool, again: str) -> Run[Any]:
    """The ended kernel's `Run`. `again` says how to repeat it, should it have failed."""
    error = kernel.error
    run = Run(
        "done" if error is None else "failed", kernel.result, error, kernel.clock.now / 1e9, kernel.recorder.finish()
    )
    if error is not None:
        error.add_note(again)
        if check:
            raise error
    return run


def call_text(driver: str, main: Callable[..., Any], args: tuple[Any, ...], **options: object) -> str:
    shown = [text if len(text := repr(arg)) <= 60 else "..." for arg in args]
    name = getattr(main, "__name__", None) or getattr(main, "name", None) or "main"
    return f"{driver}({', '.join([name, *shown, *(f'{k}={v!r}' for k, v in options.items() if v is not None)])})"
