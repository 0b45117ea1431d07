"""The frozen files. `tar xf` opens an archive."""

from pathlib import Path

from support.archives import Archives

_frozen = Archives(Path(__file__).parent / "frozen")
path_of, read, unpack, write = _frozen.path_of, _frozen.read, _frozen.unpack, _frozen.write
