"""A release's frozen files. `tar xf` opens an archive."""

import io
import tarfile
from functools import cache


@cache
def _members(path):
    with tarfile.open(path) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


class Archives:
    def __init__(self, folder):
        self.folder = folder

    def path_of(self, archive):
        return self.folder / f"{archive}.tar.xz"

    def read(self, archive):
        """Each file's bytes, by name."""
        return _members(self.path_of(archive))

    def unpack(self, archive, folder):
        for name, data in self.read(archive).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder

    def write(self, archive, files):
        """Raises `FileExistsError` rather than replace one."""
        with tarfile.open(self.path_of(archive), "x:xz") as tar:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
