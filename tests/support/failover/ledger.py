"""What really happened, in a file outside the journal. Every process appends whole lines, so they have one order."""

import json
import os
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace


class Ledger:
    def __init__(self, folder):
        self.folder, self.path = Path(folder), Path(folder, "ledger")
        self.path.touch()
        self.entries, self.by_run, self.offset = [], defaultdict(list), 0

    def note(self, kind, **facts):
        line = json.dumps({"kind": kind, "pid": os.getpid(), "time": time.time(), **facts})
        with open(self.path, "ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def read(self, kind=None, **facts):
        """The entries that have these facts. Each has its `place` in the file."""
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            for line in file.read().split(b"\n")[:-1]:
                self.entries.append(entry := SimpleNamespace(place=len(self.entries), **json.loads(line)))
                self.by_run[getattr(entry, "run", None)].append(entry)
                self.offset += len(line) + 1
        entries = self.by_run[facts["run"]] if "run" in facts else self.entries
        return [it for it in entries if kind in (None, it.kind) and facts.items() <= vars(it).items()]
