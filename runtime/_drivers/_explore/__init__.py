"""The driver that tries other orders and faults."""

from ._invariant import invariant
from ._report import Failure, Report
from ._search import explore
from ._twice import Nondeterminism, run_twice

__all__ = ["Failure", "Nondeterminism", "Report", "explore", "invariant", "run_twice"]
