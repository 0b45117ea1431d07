"""Ways to coordinate a team, each a protocol between actors."""

from . import _files, _grid, _parts
from ._files import *  # noqa: F403
from ._grid import *  # noqa: F403
from ._parts import *  # noqa: F403

__all__: list[str] = []
__all__ += _files.__all__
__all__ += _grid.__all__
__all__ += _parts.__all__
