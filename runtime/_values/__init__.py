"""Values: what can be recorded, its copy, and its encoding."""

from ._codec import SharingEncoder, decode, decode_loosely, encode, plain
from ._convert import convert
from ._shapes import Token, local_names, shape_of, type_hints
from ._snapshot import MAX_PARTS, forget_measures, snapshot, snapshot_or_opaque

__all__ = [
    "MAX_PARTS", "SharingEncoder", "Token", "convert", "decode", "decode_loosely", "encode", "forget_measures",
    "local_names", "plain", "shape_of", "snapshot", "snapshot_or_opaque", "type_hints",
]  # fmt: skip
