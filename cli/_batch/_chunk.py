"""What passes between a batch and its workers: a chunk of rows one way, and notes on them the other."""

import json
import os
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NotRequired, TypedDict

from attrs import frozen

from .._program import Program
from .._settings import RunSettings


@frozen(kw_only=True)
class Chunk:
    program: Program
    settings: RunSettings
    seed: int
    batch_id: str
    rows: tuple[tuple[int, str], ...]  # number and request
    slots: int  # its share of the calls in flight
    usd: Decimal | None  # its share of the cap
    need: Decimal | None  # the least with which to start a row; None until a row has shown it
    spool: str
    local: bool  # whether the worker is sure to see the spool
    lane: str  # no two chunks that are out at one time have the same
    serial: int  # rises with each chunk


class Note(TypedDict):
    """The latest on one row. With no `need` or `result`, it is about to make a call."""

    row: int
    usd: str  # spent, or reserved for calls under way
    need: NotRequired[str]  # what such a row should be given
    short: NotRequired[bool]  # its allowance was too small
    acted: NotRequired[bool]  # it began an effect other than a repeatable model call
    unrepeatable: NotRequired[bool]  # the call is marked repeatable=False
    result: NotRequired[dict[str, Any]]
    transcript: NotRequired[str]


def wants_more(note: Note) -> bool:
    """Whether to run the row again with more money. Nobody has asked for a row that acted to act twice."""
    return note.get("short", False) and not note.get("acted", False)


class Recalled(Exception):
    """The batch has taken the chunk back."""


def no_run(reason: str, stop: str = "failed") -> dict[str, Any]:
    """The result of a row that has no run."""
    usage = {"turns": 0, "model_calls": 0, "tokens": 0, "input_tokens": 0, "output_tokens": 0, "usd": 0.0}
    return {"answer": None, "stop": stop, "reason": reason, "usage": usage, "seconds": None, "digest": None}


class Spool:
    """A file through which a worker that shares the batch's disk reports at once, so that its death loses little.

    The batch makes it, and takes the chunk back by renaming it.
    """

    def __init__(self, path: str) -> None:
        self.path, self._read = path, 0

    def check(self) -> None:
        if not os.path.exists(self.path):
            raise Recalled

    def write(self, note: Note | None) -> None:
        """If this returns, the batch is sure to read the note. None only shows that the worker sees the file."""
        try:
            with open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "wb") as file:
                file.write(json.dumps(note).encode() + b"\n")
        except FileNotFoundError:
            raise Recalled from None
        self.check()

    @property
    def seen(self) -> bool:
        return self._read > 0

    def news(self) -> Iterator[Note]:
        if not os.path.exists(self.path):
            return
        with open(self.path, "rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):  # half written, for now or for good
                    return
                try:
                    note = json.loads(line)
                except ValueError:  # torn by a power cut; its row is run again
                    note = None
                if note is not None:
                    yield note
                self._read += len(line)  # only now, so that Ctrl-C in the caller loses no note

    def recall(self) -> None:
        path, self.path = self.path, f"{self.path.removesuffix('.closed')}.closed"
        if os.path.exists(path):
            os.replace(path, self.path)

    def remove(self) -> None:
        if os.path.exists(self.path):
            os.remove(self.path)
