"""The default: the random strategies take turns, since each finds quickly what another finds slowly."""

from ._pct import PCT
from ._pos import POS
from ._sampling import Sampling
from ._uniform import Uniform

TURNS: dict[str, tuple[type[Sampling], ...]] = {
    "mix": (POS, PCT, POS, PCT, Uniform),
    "uniform": (Uniform,),
    "pct": (PCT,),
    "pos": (POS,),
}
