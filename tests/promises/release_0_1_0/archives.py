"""The frozen files. `tar xf` opens an archive."""

import io
import tarfile
from functools import cache
from pathlib import Path


def path_of(archive):
    return Path(__file__).parent / "frozen" / f"{archive}.tar.xz"


@cache
def read(archive):
    """Each file's bytes, by name."""
    with tarfile.open(path_of(archive)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def unpack(archive, folder):
    for name, data in read(archive).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def write(archive, files):
    """Raises `FileExistsError` rather than replace one."""
    with tarfile.open(path_of(archive), "x:xz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
