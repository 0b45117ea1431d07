"""Ways to coordinate a team, each a protocol between actors."""

from . import _files, _grid, _parts
from ._ensemble import Ensemble, EnsembleDetail, Reading
from ._files import *  # noqa: F403
from ._grid import *  # noqa: F403
from ._overlap import Overlap, check_overlap
from ._parts import *  # noqa: F403
from ._votes import consensus_vote, weighted_vote

__all__: list[str] = []
__all__ += ["Ensemble", "EnsembleDetail", "Overlap", "Reading", "check_overlap", "consensus_vote", "weighted_vote"]
__all__ += _files.__all__
__all__ += _grid.__all__
__all__ += _parts.__all__
