"""Keeps a run's attachments in a table of their own, since its header, results and revisions would each hold them."""

import re
from collections.abc import Mapping

from .._stored import BLOB
from .._values import EncodedBlob

# No text can hold this, since its quotes would be escaped, and no user's key is written with a "$" ahead.
_OPENING = f'{{"{BLOB}":["'
_SPELT_OUT = re.compile(re.escape(_OPENING) + r'([0-9a-f]{64})","([^"]*)"\]\}')


def has_blobs(line: str) -> bool:
    return _OPENING in line


def without_blobs(line: str, blobs: dict[str, str]) -> str:
    """Moves their base64 to `blobs`."""

    def move(found: re.Match[str]) -> str:
        blobs[found[1]] = found[2]
        return f'{_OPENING}{found[1]}",""]}}'

    return _SPELT_OUT.sub(move, line) if has_blobs(line) else line


class StoredBlobs:
    def __init__(self, rows: Mapping[str, str]) -> None:
        self._rows, self._checked = rows, dict[str, str]()

    def put_back(self, line: str) -> str:
        """Raises `LookupError` if one is missing, and `ValueError` if it has changed."""
        return _SPELT_OUT.sub(self._spelt_out, line) if has_blobs(line) else line

    def _spelt_out(self, found: re.Match[str]) -> str:
        if (digest := found[1]) not in self._checked:
            self._checked[digest] = EncodedBlob([digest, self._rows[digest]]).blob.base64
        return f'{_OPENING}{digest}","{self._checked[digest]}"]}}'
