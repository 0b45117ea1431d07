"""The driver that tries other orders and faults."""

from ._report import Failure, Report
from ._search import explore
from ._twice import Nondeterminism, run_twice

__all__ = ["Failure", "Nondeterminism", "Report", "explore", "run_twice"]
