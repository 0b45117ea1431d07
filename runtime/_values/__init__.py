"""Values: what can be recorded, its copy, and its encoding."""

from ._adapters import adapter_of
from ._annotations import check_recordable
from ._blobs import Blob, BlobReader, EncodedBlob, attachment_label, by_digest, is_attachment
from ._classes import beside, label, labelled
from ._codec import BlobEncoder, SharingEncoder, encode, plain, sealed, verbatim
from ._convert import convert
from ._defaults import blank, is_as_recorded, put_back
from ._ending import recorded_result, result_if_altered
from ._reader import decode, decode_as, decode_loosely
from ._results import encode_result, read_result
from ._shapes import Token, annotated_part, local_names, shape_of, type_hints
from ._snapshot import MAX_PARTS, forget_measures, snapshot, snapshot_or_opaque
from ._state import Lost, set_state, state_of

__all__ = [
    "Blob", "BlobEncoder", "BlobReader", "EncodedBlob", "Lost", "MAX_PARTS", "SharingEncoder", "Token", "adapter_of",
    "annotated_part", "attachment_label", "beside", "blank", "by_digest", "check_recordable", "convert", "decode",
    "decode_as", "decode_loosely", "encode", "encode_result", "forget_measures", "is_as_recorded", "is_attachment",
    "label", "labelled", "local_names", "plain", "put_back", "read_result", "recorded_result", "result_if_altered",
    "sealed", "set_state", "shape_of", "snapshot", "snapshot_or_opaque", "state_of", "type_hints", "verbatim",
]  # fmt: skip
