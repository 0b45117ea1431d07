"""The `callboard` command, the viewer, batches and the pytest plugin."""

from typing import TYPE_CHECKING

__all__ = ["Page", "view"]

if TYPE_CHECKING:
    from ._viewer._page import Page, view
else:
    # `callboard --help` and every start of pytest import this package, and need none of the library.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._viewer import _page

        return getattr(_page, name)
