"""The `callboard` command, the viewer, batches and the pytest plugin."""

from typing import TYPE_CHECKING

__all__ = ["BatchComparison", "BatchReport", "Page", "batch", "compare_batches", "view"]

if TYPE_CHECKING:
    from ._api import BatchComparison, BatchReport, batch, compare_batches
    from ._viewer._page import Page, view
else:
    # `callboard --help` and every start of pytest import this package, and need none of the library.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module("._viewer._page" if name in ("Page", "view") else "._api", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
