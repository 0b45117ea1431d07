"""The fixtures that keep files beside a test: golden files and recordings."""

import asyncio
import difflib
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from zlib import crc32

import pytest

from ...runtime import RecordingError, ReplayError, Run, Transcript, Turn, live, replay
from ...runtime._core import printable
from ._marker import command, report

_DIFF_LINES = 60


class _Files:
    def __init__(self, item: pytest.Item, wrote: str) -> None:
        """`wrote` is the property under which the test's report lists each file that is written."""
        self._item, self._wrote = item, wrote
        self._written: dict[Path, bytes] = {}

    def _path(self, folder: str, name: str, suffix: str) -> Path:
        item = self._item
        stem = ".".join(filter(None, [*item.nodeid.split("::", 1)[1].split("::"), name]))
        safe = re.sub(r"[^\w.-]+", "-", stem, flags=re.ASCII).strip("-")[:100]
        if safe != stem:  # two tests must not get one file
            safe += f"-{crc32(stem.encode(errors='backslashreplace')):08x}"
        return item.path.parent / folder / item.path.stem / f"{safe}{suffix}"

    def _write(self, path: Path, data: bytes) -> None:
        __tracebackhide__ = True
        if self._written.setdefault(path, data) != data:
            raise AssertionError(f"This test has two different values for {path.name}. Give each its own name=.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        self._item.user_properties.append((self._wrote, str(path)))


class GoldenFixture(_Files):
    def __call__(self, value: Run[Any] | Transcript | Sequence[Turn] | str, name: str = "") -> None:
        __tracebackhide__ = True
        value = value.transcript if isinstance(value, Run) else value
        path = self._path("golden", name, ".jsonl" if isinstance(value, Transcript) else ".txt")
        data = _as_bytes(value)
        stored = _plain(path.read_bytes()) if path.exists() else None
        if stored == _plain(data):
            self._written.setdefault(path, data)
            return
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        if self._item.config.getoption("callboard_update") or (stored is None and not in_ci):
            self._write(path, data)
            return
        problem = "is missing." if stored is None else f"differs.\n{_difference(stored, value, _plain(data))}"
        update = command(self._item, "--callboard-update")
        raise AssertionError(f"The golden file {path} {problem}\nIf this run is right, store it with: {update}")


class RecordingFixture(_Files):
    def __call__(
        self, main: Callable[..., Any], /, *args: Any, name: str = "", check: bool = True, **options: Any
    ) -> Run[Any]:
        """`options` are those of `live`, and matter only while recording."""
        __tracebackhide__ = True
        path, record = self._path("recordings", name, ".jsonl"), command(self._item, "--callboard-record")
        if self._item.config.getoption("callboard_record") and path not in self._written:
            with ThreadPoolExecutor(1) as thread:  # the test may have a loop running
                made = thread.submit(lambda: asyncio.run(live(main, *args, check=check, **options))).result()
            self._write(path, made.transcript.to_jsonl())
        if not path.exists():
            raise AssertionError(f"There is no recording {path}. Make it, with real calls, by: {record}")
        limit = {key: value for key, value in options.items() if key == "max_steps"}
        run: Run[Any] = replay(path, main, *args, check=False, **limit)
        if isinstance(run.error, ReplayError):
            run.error.add_note(f"If the change is meant, record again with: {record}")
        if run.error is not None and (check or isinstance(run.error, ReplayError)):
            report(self._item, run.error, run.transcript)
            raise run.error
        return run


def _as_bytes(value: object) -> bytes:
    if isinstance(value, Transcript):
        return value.to_jsonl()
    if isinstance(value, (list, tuple)) and all(isinstance(turn, Turn) for turn in value):
        value = "\n".join(map(_turn_text, value))
    if not isinstance(value, str):
        raise TypeError(f"golden takes a run, a transcript, its turns() or a text, not a {type(value).__name__}.")
    return value.encode(errors="backslashreplace")


def _turn_text(turn: Turn) -> str:
    fields = [("task", turn.task), *[("instruction", turn.instruction)] * bool(turn.instruction)]
    fields += [*((f"{kind} from {sender}", text) for sender, kind, text in turn.inputs), ("reply", turn.reply)]
    lines = [f"  {label}: " + text.replace("\n", "\n    | ") for label, text in fields]
    return "\n".join([turn.agent, *lines, ""])


def _plain(data: bytes) -> str:
    """The text, whatever an editor or a checkout did to its encoding and line ends."""
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").rstrip("\n")


def _difference(stored: str, value: object, text: str) -> str:
    if isinstance(value, Transcript):
        try:
            if difference := Transcript.from_jsonl(stored + "\n").diff(value):
                return difference.describe("golden", "this run")
        except RecordingError as error:
            return str(error)
    lines = list(difflib.unified_diff(stored.split("\n"), text.split("\n"), "golden", "this run", lineterm=""))
    more = [f"... and {len(lines) - _DIFF_LINES} more lines"] * (len(lines) > _DIFF_LINES)
    return "\n".join([*map(printable, lines[:_DIFF_LINES]), *more])
