"""Other frameworks' agents, run on the kernel."""

from ._hosted import hosted

__all__ = ["hosted"]
