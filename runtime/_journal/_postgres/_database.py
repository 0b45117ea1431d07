"""A journal in PostgreSQL: connecting to it, creating its tables, and waiting for it while it is away."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from ..._errors import CallboardError, RecordingError
from .. import _tables as tables
from .._database import FORMAT, Change, Rows, Sql, log, too_new, unavailable
from .._rows import whole_run
from .._writer import PATIENCE, gave_up
from ._commit import commit_query, see_written, written_query
from ._statements import Statements
from ._url import without_password

if TYPE_CHECKING:
    import psycopg

_TYPES = {"int": "bigint", "real": "float8", "bytes": "bytea", "narrow": ""}
_SCHEMA = [
    f"CREATE TABLE runs (number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, {tables.RUNS.format_map(_TYPES)})",
    f"CREATE TABLE events ({tables.EVENTS.format_map(_TYPES)})",
    f"CREATE TABLE results ({tables.RESULTS.format_map(_TYPES)}, rowid bigint GENERATED ALWAYS AS IDENTITY)",
    "CREATE INDEX results_by_run ON results (run)",
    *tables.to_format_2(_TYPES),
    "ALTER TABLE runs SET (fillfactor = 80)",  # every commit updates a run's row, which is cheap within its page
    "CREATE TABLE format (version int NOT NULL)",
    f"INSERT INTO format VALUES ({FORMAT})",
]
_CREATE = f"""DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'callboard') THEN CREATE SCHEMA callboard; END IF;
    IF NOT EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = ('callboard', 'format')) THEN
        {"; ".join(_SCHEMA)};
    END IF;
END $$"""
_ABOUT = """SELECT pg_backend_pid(), current_setting('server_encoding'),
    EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = ('callboard', 'format'))"""
# Without these, a server that has vanished is noticed after many minutes.
_DEFAULTS = {
    "connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "keepalives_count": 3,
    "tcp_user_timeout": 10_000, "fallback_application_name": "callboard",
}  # fmt: skip
# A shutdown, a start, a server that a failover has made a standby, and a pooler that has no server.
_PASSING = ("57P01", "57P02", "57P03", "57P05", "25006", "08P01", "08000", "08003", "08006")
# A failed connection has no such code. These are the words of a server or a pooler that answers, but cannot serve yet.
_BUSY = re.compile(r"too many|connection slots|no more connections|try again|connect to server|_timeout|conn crashed")
_PAUSE = 0.1
_REFUSALS = 3  # by a server that is up, after which the mistake is taken to be the caller's

_announced: dict[str, float] = {}  # the databases that have been said to be away, and since when


class PostgresServer:
    has_locks = False
    doubt = 0.5  # a dropped connection looks like a death
    linger = 1.0

    def __init__(self, url: str) -> None:
        self.name, self.address = without_password(url), url
        _options(url)

    def connect(self) -> "ServerConnection":
        return ServerConnection(self, creates=True)

    @contextmanager
    def reading(self) -> Iterator["ServerConnection"]:
        with closing(ServerConnection(self, creates=False)) as connection:
            connection.is_wanted = lambda: connection.away_for() < PATIENCE
            yield connection

    def check_exists(self) -> None:
        """Connecting makes no database, and its tables are no harm."""


def _options(url: str) -> dict[str, Any]:
    try:
        import psycopg
    except ImportError as error:
        advice = 'Install it from Callboard\'s folder, with: pip install ".[postgres]"'
        raise CallboardError(f"A journal in PostgreSQL needs psycopg. {advice}") from error
    try:
        return _DEFAULTS | psycopg.conninfo.conninfo_to_dict(url) | {"client_encoding": "utf8"}
    except (psycopg.Error, ValueError):
        pass  # it quotes the URL
    raise ValueError("The journal's URL has an option that PostgreSQL does not know, or a badly written part.")


class ServerConnection:
    def __init__(self, server: PostgresServer, creates: bool) -> None:
        self.away: str | None = None
        self.is_wanted: Callable[[], bool] = lambda: True
        self._server, self._creates = server, creates
        self._db: psycopg.Connection[Any] | None = None
        self._statements: Statements | None = None
        self._has_worked = self._is_direct = False
        self._owner: int | None = None
        self._serial, self._away_since = 0, 0.0

    def open(self) -> None:
        self._patiently(lambda: None)

    def run(self, query: Sql) -> list[Rows]:
        return self._patiently(lambda: self._send(query))  # type: ignore[no-any-return]

    def read_run(self, run_id: str) -> list[Rows]:
        return self.run(whole_run(run_id))

    def commit(self, changes: Sequence[Change]) -> None:
        self._serial += 1
        written = self.run(commit_query(changes, self._serial))[-1]
        if len(written) < len(changes):  # its first copy may have written them
            written += self.run(written_query(changes, self._serial))[0]
        see_written(changes, written)

    def lock(self, run_id: str) -> bool:
        return True

    def unlock(self, run_id: str) -> None:
        """It has no such locks."""

    def sign(self, owner: int | None) -> bool:
        """Behind a pooler, the lock would stay with a connection that others use."""
        self.close()
        self._owner = owner
        self.open()
        return self._is_direct

    def scrub(self) -> None:
        """The server's files are its operator's."""

    def close(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            db.close()

    def away_for(self) -> float:
        return time.monotonic() - self._away_since if self.away else 0.0

    def _send(self, query: Sql) -> list[Rows]:
        assert self._statements is not None
        return self._statements.run(query)

    def _patiently(self, work: Callable[[], Any]) -> Any:
        import psycopg

        failures = refusals = 0
        while True:
            try:
                if self._db is None:
                    self._connect()
                result = work()
                self._is_back()
                return result
            except (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure):
                continue
            except psycopg.Error as error:
                why, connecting = self._describe(error), self._db is None
                if not (self._db is None or self._db.broken or error.sqlstate in _PASSING):
                    problem = f"Cannot use the journal {self._server.name}: {why}"
                    break
            self.close()
            if connecting and not self._has_worked and self._server_is_up(why):
                if (refusals := refusals + 1) == _REFUSALS:
                    problem = f"Cannot connect to the journal {self._server.name}: {why} Check its URL."
                    break
            elif (failures := failures + 1) > 1:  # a connection that was only dropped is not worth a word
                if not self.is_wanted():
                    raise gave_up(self._server.name, why, round(self.away_for()))
                self._is_away(why)
                time.sleep(_PAUSE)
        raise unavailable(problem)  # with no context, whose frames would hold the password

    def _connect(self) -> None:
        import psycopg

        options = _options(self._server.address)
        self._db = db = psycopg.connect(
            autocommit=True, prepare_threshold=None, cursor_factory=psycopg.ClientCursor, **options
        )
        self._statements = Statements(db)
        try:
            [[(pid, encoding, has_tables)]] = self._send(Sql([_ABOUT]))
            self._check(encoding, has_tables)
            self._is_direct = pid == db.info.backend_pid
            if self._is_direct:
                self._statements.keep_state()
                if self._owner is not None:
                    db.execute("SELECT pg_advisory_lock_shared(%s)", [self._owner])
        except BaseException as error:
            was_broken = db.broken
            self.close()
            if not isinstance(error, psycopg.Error) or was_broken or error.sqlstate in _PASSING:
                raise
            raise RecordingError(f"Cannot use the journal {self._server.name}: {self._describe(error)}") from None
        self._has_worked = True

    def _check(self, encoding: str, has_tables: bool) -> None:
        name = self._server.name
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise RecordingError(f"The database {name} is in {encoding}. Create one with ENCODING 'UTF8'.")
        if not (has_tables or self._creates):
            raise RecordingError(f"There is no journal in {name}. Check the URL; the first run creates one.")
        if not has_tables:
            self._send(Sql([_CREATE], writes=True, lock="format"))
        if (version := self._send(Sql(["SELECT max(version) FROM format"]))[0][0][0]) > FORMAT:
            raise too_new(name, version)

    def _server_is_up(self, why: str) -> bool:
        from psycopg import conninfo, pq

        if _BUSY.search(why):
            return False
        ping = pq.PGconn.ping(conninfo.make_conninfo(**_options(self._server.address)).encode())
        return ping in (pq.Ping.OK, pq.Ping.NO_ATTEMPT)

    def _describe(self, error: "psycopg.Error") -> str:
        """Its first line alone: the rest quotes the statement, with users' text in it."""
        text = error.diag.message_primary or str(error).strip().partition("\n")[0]
        return f"{text.rpartition('failed: ')[2].removeprefix('FATAL:').strip().rstrip('.')}."

    def _is_away(self, why: str) -> None:
        now = time.monotonic()
        self._away_since, self.away = self._away_since if self.away else now, why
        if _announced.setdefault(self._server.address, now) is now:
            log.warning("The journal %s is away, and is being waited for: %s", self._server.name, why)

    def _is_back(self) -> None:
        self.away = None
        if _announced and (since := _announced.pop(self._server.address, None)):
            log.info("The journal %s is back, after %.0f s.", self._server.name, time.monotonic() - since)
