"""Queues a new run, once."""

from typing import Any

from .._errors import ResumeError
from .._transcript import Recorder, changes, printable, read_header
from .._values import decode_loosely, snapshot
from ._blobs import without_blobs
from ._checks import without_secrets
from ._database import Database, Sql
from ._queue import NEXT_TURN, session_lock
from ._runs import read_listed
from ._store import StoredRun
from ._writer import PATIENCE, shared


async def start_run(
    database: Database, run_id: str, name: str, args: tuple[Any, ...], session: str | None, seed: int
) -> None:
    header, blobs = without_secrets(Recorder(seed, snapshot(args)).header), dict[str, str]()
    values = {"id": run_id, "main": name, "header": without_blobs(header, blobs), "session": session}
    statements = [
        f"""INSERT INTO runs (id, main, header, started_at, revision, status, questions, session, turn, hold, due)
        VALUES (:id, :main, :header, :now, 1, 'running', '[]', :session, {NEXT_TURN}, 'queued', :now)
        ON CONFLICT DO NOTHING""",
        *(
            f"INSERT INTO blobs SELECT number, :digest{index}, :blob{index} FROM runs "
            "WHERE id = :id AND header = :header ON CONFLICT DO NOTHING"
            for index in range(len(blobs))
        ),
        "SELECT main, session, header = :header FROM runs WHERE id = :id",
    ]
    for index, (digest, text) in enumerate(blobs.items()):
        values |= {f"digest{index}": digest, f"blob{index}": text}
    async with shared(database) as writer:
        [found] = (await writer.run(Sql(statements, values, True, session_lock(session)), PATIENCE))[-1]
        writer.nudge()
        if found != (name, session, True):
            _check_same_start(await read_listed(writer, run_id), name, read_header(header), session)


def _check_same_start(run: StoredRun, name: str, header: dict[str, Any], session: str | None) -> None:
    before = {"name": run.main, "args": list(run.args), "seed": run.seed, "session": run.session}
    now = {"name": name, "args": header["args"], "seed": header["seed"], "session": session}
    if before != now:
        changed = next(changes(decode_loosely(before), decode_loosely(now)), "a value's type")
        raise ResumeError(
            f"The run {run.id!r} was started otherwise (recorded != new): {printable(changed)}. "
            "Give another run_id to start a new run."
        )
