"""A batch's folder, and the form of all that is stored in it. Every release must be able to go on with one.

The database says what is done and spent; the files of results are written from that.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from ...actors import Usage
from .._errors import BadInput
from .._stored import RunSettings, totals
from .._teams._source import TeamSource
from ._code import differing
from ._inputs import InputRow
from ._trials import STRIDE, name_of_run, number_of, row_and_trial

FORMAT = 2  # a folder with one trial a row keeps format 1, so the release that knows no trials can go on with it
TICK = 0.1  # seconds between looks at a spool, or at a run that has another owner

RESULTS, SHEET = "results.jsonl", "results.csv"
RESULT_KEYS = {"row", "request", "answer", "stop", "reason", "usage", "seconds"}  # the least that a result has
NOT_REACHED = "The batch reached its cap first."
_DATABASE, _RECORDINGS, _SPOOLS = "batch.db", "recordings", "running"
_LATER_COLUMNS = ("stop", "reason", "turns", "model_calls", "tokens", "usd", "seconds", "digest", "recording")
_PER_FOLDER = 1000
_TABLES = (
    "facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "inputs (row INTEGER PRIMARY KEY, request TEXT NOT NULL, expected TEXT NOT NULL, fields TEXT)",
    # `short` and `acted` are as in a `RowUpdate`.
    "results (row INTEGER PRIMARY KEY, stop TEXT, usd TEXT, short INTEGER, acted INTEGER, result TEXT NOT NULL)",
    "chunks (name TEXT PRIMARY KEY, share TEXT NOT NULL, local INTEGER NOT NULL)",
    "answers (row INTEGER PRIMARY KEY, typed TEXT)",
)
# Each trial of each row, with its result if it has one. In all tables but `inputs`, a row is a trial's number.
_NUMBER = f"inputs.row + (trial - 1) * {STRIDE}"
_RUNS = f"inputs CROSS JOIN temp.trials LEFT JOIN results ON results.row = {_NUMBER}"
_AFTER = "inputs.row >= :row AND (inputs.row > :row OR trial > :trial)"  # early 3.12s warn of numbered places

_locked_here: list["BatchFolder"] = []  # a process that closes a database, however it opened it, loses its lock


def _place(number: int) -> dict[str, int]:
    return dict(zip(("row", "trial"), row_and_trial(number), strict=True))


def recording_of(number: int) -> str:
    return f"{_RECORDINGS}/{_stem(number)}.jsonl"


def judges_recording_of(number: int, nth: int) -> str:
    """A plain score function may start several runs."""
    return f"{_RECORDINGS}/judge/{_stem(number)}{f'-{nth}' if nth > 1 else ''}.jsonl"


def _stem(number: int) -> str:
    return f"{row_and_trial(number)[0] // _PER_FOLDER:03}/{name_of_run(number, 6)}"


def sheet_columns(expects: bool, scores: bool, trials: bool) -> list[str]:
    wanted = {"trial": trials, "request": True, "answer": True}
    wanted |= {"expected": expects, "score": expects or scores, "score_error": scores}
    return ["row", *(name for name in wanted if wanted[name]), *_LATER_COLUMNS]


def no_run(reason: str, stop: str = "failed", usage: Usage | None = None) -> dict[str, Any]:
    """The result of a row that has no run."""
    used = totals(Usage() if usage is None else usage)
    return {"answer": None, "stop": stop, "reason": reason, "usage": used, "seconds": None, "digest": None}


def option_digests(source: TeamSource, settings: RunSettings, seed: int) -> dict[str, str]:
    """A digest of each thing that shapes a row's result, and so must not change in mid-batch."""
    team = source.name.rpartition(":")[2] if source.text is None else source.text
    options = {**settings.__to_record__(), "seed": seed, "tools": list(source.tools), "team": team}
    options["base_url"] = options.pop("own_server", False)
    # Those that are not set are left out, so that a later release can add more.
    given = {name.replace("_", "-"): value for name, value in options.items() if value or type(value) is int}
    return {name: hashlib.sha256(ascii(value).encode()).hexdigest() for name, value in given.items()}


class RowUpdate(TypedDict):
    """The latest on one row, and a line of a spool. With no `need` or `result`, it is about to make a call."""

    row: int
    usd: str  # spent, or reserved for calls under way
    need: NotRequired[str]  # what such a row should be given
    short: NotRequired[bool]  # its allowance was too small
    acted: NotRequired[bool]  # it began an effect other than a repeatable model call
    unrepeatable: NotRequired[bool]  # the call is marked repeatable=False
    result: NotRequired[dict[str, Any]]
    transcript: NotRequired[str]
    typed: NotRequired[str]  # the answer, packed with its classes
    counted: NotRequired[str]  # of a row that was resumed: how much of its `usd` the batch has counted before
    resumes: NotRequired[bool]  # it is short or has failed, but its run can go on from the journal
    doubts: NotRequired[list[str]]  # its run waits on these questions, about effects that must not repeat


def charge(update: RowUpdate) -> Decimal:
    """What it adds to the batch's spending. Below zero if a row that was cut off turns out to have cost less."""
    return Decimal(update["usd"]) - Decimal(update.get("counted", 0))


class StoredRow(NamedTuple):
    number: int
    request: str
    expected: Any
    fields: Any
    result: dict[str, Any] | None


class CutOff(TypedDict):
    """A row whose run is to be resumed from the journal."""

    usd: str  # counted as spent for it, which is the most that it can have spent
    doubts: list[str]  # as in the `RowUpdate` with which it failed


class Unwritable(OSError):
    """The batch's trouble, which must not pass for a row's."""


class Recalled(Exception):
    """The batch has taken the chunk back."""


class Spool:
    """A file through which a worker that shares the batch's disk reports at once, so that its death loses little.

    The batch makes it, and takes the chunk back by renaming it.
    """

    def __init__(self, path: str) -> None:
        self.path, self._read = path, 0

    def check(self) -> None:
        if not os.path.exists(self.path):
            raise Recalled

    def write(self, update: RowUpdate | None) -> None:
        """If this returns, the batch is sure to read the update. None only shows that the worker sees the file."""
        try:
            with open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "wb") as file:
                file.write(json.dumps(update).encode() + b"\n")
        except FileNotFoundError:
            raise Recalled from None
        self.check()

    @property
    def seen(self) -> bool:
        return self._read > 0

    def news(self) -> Iterator[RowUpdate]:
        if not os.path.exists(self.path):
            return
        with open(self.path, "rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):  # half written, for now or for good
                    return
                try:
                    update = json.loads(line)
                except ValueError:  # torn by a power cut; its row is run again
                    update = None
                if update is not None:
                    yield update
                self._read += len(line)  # only now, so that Ctrl-C in the caller loses no update

    def recall(self) -> None:
        path, self.path = self.path, f"{self.path.removesuffix('.closed')}.closed"
        if os.path.exists(path):
            os.replace(path, self.path)

    def remove(self) -> None:
        Path(self.path).unlink(missing_ok=True)


def owns(out: str | os.PathLike[str], path: str | os.PathLike[str]) -> bool:
    """Whether the batch in `out` writes at this path."""
    names = _DATABASE, f"{_DATABASE}-wal", f"{_DATABASE}-shm", RESULTS, SHEET, _RECORDINGS, _SPOOLS
    return any(Path(os.path.realpath(path)).is_relative_to(os.path.realpath(Path(out, name))) for name in names)


class Peeked(NamedTuple):
    rows: int
    lost_usd: Decimal  # spent, and not by a run of the team that has a result
    scorer: str | None = None


def peek(out: str | os.PathLike[str]) -> Peeked | None:
    """Takes no lock and writes nothing in the folder, so a batch may be running there. None if it cannot be read."""
    path = Path(os.path.realpath(Path(out, _DATABASE)))
    for folder in _locked_here[:]:
        if folder.database == path:
            return Peeked(folder.size, Decimal(0)) if folder.size else None
    with suppress(OSError, sqlite3.Error), tempfile.TemporaryDirectory() as aside:
        address = f"{path.as_uri()}?immutable=1"
        if os.path.exists(log := f"{path}-wal"):  # which only a writer can read
            shutil.copyfile(log, Path(aside, f"{_DATABASE}-wal"))
            address = shutil.copyfile(path, Path(aside, _DATABASE)).as_uri()
        with closing(sqlite3.connect(address, uri=True)) as db:
            scorers = (json.loads(it) for (it,) in db.execute("SELECT value FROM facts WHERE name = 'scorer'"))
            return Peeked(db.execute("SELECT count(*) FROM inputs").fetchone()[0], _lost_usd(db), next(scorers, None))
    return None


def _lost_usd(db: sqlite3.Connection) -> Decimal:
    spent = sum(Decimal(json.loads(it)) for (it,) in db.execute("SELECT value FROM facts WHERE name = 'spent'"))
    return spent - sum((Decimal(usd) for (usd,) in db.execute("SELECT usd FROM results")), Decimal(0))


class BatchFolder:
    """Holds the folder's lock until it is closed, or its process dies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.size, self.trials = Path(path), 0, 1
        self.judges_journal = self.path / _SPOOLS / "judges.db"
        if self.path.is_file():
            raise BadInput(f"{path} is a file. Give --out a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        taken = [name for name in (RESULTS, SHEET, _RECORDINGS, _SPOOLS) if (self.path / name).exists()]
        if taken and not (self.path / _DATABASE).exists():
            raise BadInput(f"{path} has a {taken[0]} of its own, and no {_DATABASE}. Give --out another folder.")
        self._db = sqlite3.connect(self.path / _DATABASE, timeout=0.5)
        self.database = Path(os.path.realpath(self.path / _DATABASE))
        _locked_here.append(self)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        try:
            for pragma in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
                self._db.execute(f"PRAGMA {pragma}")
            self._db.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            raise BadInput(f"Another batch is running in {self.path}. Wait for it, or use another folder.") from None
        if (found := self._db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise BadInput(f"The batch in {self.path} is from a later release. Upgrade Callboard.")
        self._db.execute(f"PRAGMA user_version = {found or 1}")
        for table in _TABLES:
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        self.commit()

    def close(self) -> None:
        self._db.close()
        _locked_here.remove(self)

    def commit(self) -> None:
        self._db.commit()

    def fact(self, name: str, default: Any = None) -> Any:
        found = self._db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return default if found is None else json.loads(found[0])

    def remember(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def start_or_resume(
        self, options: dict[str, Any], code: dict[str, str], inputs: Iterable[InputRow], fields: bool, trials: int
    ) -> int:
        """Starts the batch, or makes sure that it is the one that was started here. Gives the number of rows."""
        begun = self.fact("id") is not None
        if begun and (other := differing(self.fact("options"), options)):
            raise self._another(f"other options ({other})")
        if begun and (other := differing(self.fact("code"), code)):
            raise self._another(f"other code ({other})")
        self._set_trials(trials)
        self._db.execute("DELETE FROM inputs")
        digest, rows = hashlib.sha256(), 0
        for rows, row in enumerate(inputs, 1):
            request, expected = json.dumps(row.request), json.dumps(row.expected, default=str)
            values = json.dumps(row.values, default=str) if fields else None
            self._db.execute("INSERT INTO inputs VALUES (?, ?, ?, ?)", (rows, request, expected, values))
            digest.update(request.encode())
            for trial in range(1, 0 if row.request else trials + 1):
                self.save(RowUpdate(row=number_of(rows, trial), usd="0", result=no_run("The row has no request.")))
        if begun and self.fact("requests") != digest.hexdigest():
            raise self._another("other requests")
        if not begun:
            facts = {"id": os.urandom(8).hex(), "options": options, "code": code, "requests": digest.hexdigest()}
            for name, value in facts.items():
                self.remember(name, value)
        self.commit()
        self.size = rows
        return rows

    def _set_trials(self, trials: int) -> None:
        if trials < (had := self.fact("trials", 1)):
            raise BadInput(
                f"{self.path} holds {had} trials of each row. Give --trials {had} or more, or another --out."
            )
        if trials > had:
            self.remember("trials", trials)
            self._db.execute(f"PRAGMA user_version = {FORMAT}")
        self._db.execute("CREATE TEMP TABLE trials (trial INTEGER PRIMARY KEY)")
        self._db.executemany("INSERT INTO temp.trials VALUES (?)", zip(range(1, trials + 1)))
        self.trials = trials

    def _another(self, what: str) -> BadInput:
        return BadInput(f"{self.path} holds a batch with {what}. Give the same to go on with it, or another --out.")

    def forget(self, *, failed: bool) -> None:
        """Drops the result that the cap cut short, and if asked the failed ones. What they cost stays spent."""
        self._db.execute("DELETE FROM results WHERE short AND NOT acted")
        if failed:
            asked = "SELECT row FROM inputs WHERE request != ?"
            again = f"(short OR stop = 'failed') AND row % {STRIDE} IN ({asked})"
            self._db.execute(f"DELETE FROM results WHERE {again}", ['""'])

    def finished(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM results").fetchone()[0])

    def unfinished(self, after: int, most: int) -> list[tuple[int, str]]:
        query = f"SELECT {_NUMBER}, request FROM {_RUNS} WHERE {_AFTER} AND stop IS NULL"
        found = self._db.execute(f"{query} ORDER BY inputs.row, trial LIMIT :most", _place(after) | {"most": most})
        return [(row, json.loads(request)) for row, request in found]

    def requests(self, rows: Iterable[int]) -> list[tuple[int, str]]:
        """Of those of the rows that have no result."""
        query = f"SELECT request FROM {_RUNS} WHERE inputs.row = ? AND trial = ? AND stop IS NULL"
        return [(row, json.loads(it)) for row in rows for (it,) in self._db.execute(query, row_and_trial(row))]

    def is_short(self, row: int) -> bool:
        return self._db.execute("SELECT 1 FROM results WHERE row = ? AND short", (row,)).fetchone() is not None

    def save(self, update: RowUpdate) -> None:
        if "transcript" in update:
            path, data = self.path / recording_of(update["row"]), update["transcript"].encode()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        result, short, acted = update["result"], update.get("short", False), update.get("acted", False)
        values = update["row"], result["stop"], update["usd"], short, acted, json.dumps(result)
        self._db.execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)", values)
        self._db.execute("REPLACE INTO answers VALUES (?, ?)", (update["row"], update.get("typed")))

    def typed_answer(self, row: int) -> str | None:
        return next((it for (it,) in self._db.execute("SELECT typed FROM answers WHERE row = ?", (row,))), None)

    def rows(self, after: int) -> Iterator[StoredRow]:
        """In the order of the inputs, with each row's trials together."""
        query = f"SELECT {_NUMBER}, request, expected, fields, result FROM {_RUNS} WHERE {_AFTER}"
        for number, *texts in self._db.execute(f"{query} ORDER BY inputs.row, trial", _place(after)):
            yield StoredRow(number, *(text and json.loads(text) for text in texts))

    def assign(self, name: str, share: Decimal | None, local: bool) -> Spool:
        """Stores a chunk's share before any worker has it."""
        self._db.execute("INSERT INTO chunks VALUES (?, ?, ?)", (name, str(share or 0), local))
        self.commit()
        spool = self._spool(name)
        Path(spool.path).parent.mkdir(exist_ok=True)
        Path(spool.path).touch()
        return spool

    def _spool(self, name: str) -> Spool:
        return Spool(os.path.abspath(self.path / _SPOOLS / name))

    def tidy(self) -> None:
        with suppress(OSError):  # a spool is left for the next start
            (self.path / _SPOOLS).rmdir()

    def assigned(self) -> list[tuple[str, Decimal, bool, Spool]]:
        found = self._db.execute("SELECT name, share, local FROM chunks").fetchall()
        return [(name, Decimal(share), bool(local), self._spool(name)) for name, share, local in found]

    @property
    def spent(self) -> Decimal:
        """By every chunk that is back, or lost."""
        return Decimal(self.fact("spent", "0"))

    @property
    def lost_usd(self) -> Decimal:
        return _lost_usd(self._db)

    def settle(self, name: str, usd: Decimal, **facts: object) -> None:
        """Counts a chunk once, even if Ctrl-C has it settled twice. The `facts` change with it, or not at all."""
        self.commit()
        with self._db:
            if self._db.execute("DELETE FROM chunks WHERE name = ?", (name,)).rowcount:
                for fact, value in {"spent": str(self.spent + usd), **facts}.items():
                    self.remember(fact, value)
