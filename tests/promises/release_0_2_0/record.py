"""In tests/, `python -m promises.release_0_2_0.record ARCHIVE...` makes archives. Run it only under the release.

The frozen ones were made under libfaketime, on 2 January 2020. So their short waits are over on any machine, and their
long ones last until 2118.
"""

import asyncio
import json
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from promises.release_0_1_0.commands import callboard
from promises.release_0_1_0.models import Acts
from support.model_server import ModelServer, Say, Status
from support.postgres import Postgres

from callboard.runtime import AnswerError, Journal, ResumeError, live, live_sync

from . import archives, batches, hosting, models, searches, service, teams, values
from .service import reaches, serving

SCENES = teams.SCENES | values.SCENES | hosting.SCENES

A17 = {"order": "A17"}
SIGNATURE = "c2lnbmVkIGJ5IHRoZSBtb2RlbA=="
LOOKS = Say("Let me look.", [("look_up", A17)], signature=SIGNATURE, tokens=(120, 30), reasoning=20)
CITED = [("https://example.com/returns", "Returns", "thirty days")]

# What the server says to each function.
ANSWERS = {
    models.researches: [
        LOOKS,
        Say(calls=[("scan", {"name": "terms"})]),
        Say("Within thirty days.", tokens=(400, 8), cached=100, cache_written=50, cache_written_1h=20, citations=CITED),
    ],
    models.refunds: [LOOKS, Say(calls=[("refund", A17)])],
    hosting.buyer: [Status(429), Say(calls=[("stock", {"item": "tea"})]), "It is in stock."],
}


def as_json(data):
    return json.dumps(data, indent=1).encode()


def simulations():
    return {f"{name}.jsonl": scene().transcript.to_jsonl() for name, scene in SCENES.items()}


def found():
    files, facts = {}, {}
    for fault in searches.FAULTS:
        facts[fault], transcript = searches.search(fault)
        files[f"{fault}.jsonl"] = transcript.to_jsonl()
    original = searches.original().transcript
    forks = {"original.jsonl": original.to_jsonl(), "fork.jsonl": searches.pretending(original).transcript.to_jsonl()}
    return files | forks | {"found.json": as_json(facts)}


def model_runs():
    files = {}
    for name, (main, *args) in models.RUNS.items():
        with ModelServer(ANSWERS[main]) as server:
            os.environ.update(server.environ)
            files[f"{name}.jsonl"] = live_sync(main, *args, deps=Acts(), seed=1).transcript.to_jsonl()
            assert len(server.requests) == len(ANSWERS[main]), name
    return files


async def _fill(journal, server):
    async def work(handle, status, name=None, main=None, acts=None):
        async with serving(journal, name or handle.id, Acts() if acts is None else acts, main):
            return await reaches(handle, status)

    async def begin(name, *args, to="waiting", **options):
        await work(handle := await journal.start(name, *args, run_id=name), to, **options)
        return handle

    async def cut_off(handle, act):
        async with serving(journal, handle.id, acts := Acts(act)):
            while act not in acts:
                await asyncio.sleep(0.01)

    async def deploy(name, *args):
        await live(service.MAINS[name], *args, journal=journal, run_id=name, deps=Acts())

    tasks = [service.LETTER, teams.PHOTO], "Is it on its way?", ["Refund it.", teams.TERMS], "Thanks."
    chat = [await journal.start("chat", it, session="chat", run_id=f"chat-{n}") for n, it in enumerate(tasks, 1)]
    await work(chat[2], "waiting", "chat")
    await begin("stopped", to="done")

    inbox = await journal.start("inbox", run_id="inbox")
    await inbox.send("A", key="a")
    await work(inbox, "waiting")
    await inbox.send("B", key="b")

    async with serving(journal, "misanswered", Acts()):
        await reaches(handle := await journal.start("misanswered", run_id="misanswered"), "waiting")
        with suppress(AnswerError):
            await handle.answer("main:question:1", ["many"])
        await reaches(handle, "waiting")

    await begin("waiting", 99 * service.YEARS)
    await begin("expired", 3600)
    await begin("asleep", 99 * service.YEARS)
    await begin("overdue", 3600)
    await (await begin("answered")).answer("main:question:1", True)
    await (await begin("cancelling")).cancel("Enough.")
    await (handle := await begin("cancelled")).cancel("Enough.")
    await work(handle, "cancelled")
    await journal.start("queued", run_id="queued", seed=7)

    for name in ("aside", "accepted"):
        await (handle := await begin(name, main=service.asks)).answer("main:question:1", True)
        await work(handle, "aside", main=service.asks_otherwise)
    await handle.resume(accept=["main:notify:1"])

    for name in ("revised", "revised-done", "owing"):
        handle = await begin(name, main=service.before_the_deploy)
        if name == "revised":
            await deploy(name)
            continue
        await handle.answer("main:question:1", True)
        await (cut_off(handle, "notify added") if name == "owing" else work(handle, "done"))

    await begin("rehearsed", main=service.before_the_deploy)
    with suppress(ResumeError):
        await deploy("rehearsed")

    outage = Acts()
    outage.outage = True
    await begin("outage", to="done", acts=outage)
    await (await begin("retrying", to="done", acts=outage)).resume(retry=True)
    await (handle := await begin("retried", to="done", acts=outage)).resume(retry=True)
    await work(handle, "done")

    await cut_off(await journal.start("in-doubt", run_id="in-doubt"), "take south")
    for name, model in models.MODELS.items():
        server.will(*ANSWERS[models.refunds])
        await begin(name, model)
    server.will(*ANSWERS[models.refunds])
    await begin("switched", models.MODELS["gemini"], main=models.refunds)
    await deploy("switched", models.MODELS["gemini"])
    server.will(*ANSWERS[hosting.buyer])
    await begin("hosted", True)
    await journal.start("orphan", run_id="orphan")


async def _die(journal):
    async with serving(journal, "orphan", acts := Acts("notify B")):
        while acts.stuck not in acts:
            await asyncio.sleep(0.01)
        os._exit(0)


def _doomed_worker(address):
    asyncio.run(_die(address))


FACTS = "status", "main", "args", "seed", "error", "started_at", "updated_at", "stop", "reason", "session", "wakes_at"
QUESTION_FACTS = "id", "text", "effect", "asked_at", "expires_at", "tool", "arguments"


def listing(journal):
    """What the journal says of each run, as JSON data."""

    def facts(run):
        questions = [{name: getattr(it, name) for name in QUESTION_FACTS} for it in run.questions]
        return {name: getattr(run, name) for name in FACTS} | {"questions": questions}

    runs = {run.id: facts(run) | {"walls": journal.wall_times(run.id)} for run in journal.runs()}
    return json.loads(json.dumps(runs, default=str))


def _journal_at(address):
    with ModelServer() as server:
        os.environ.update(server.environ)
        asyncio.run(_fill(journal := Journal(address), server))
    worker = multiprocessing.get_context("spawn").Process(target=_doomed_worker, args=(address,))
    worker.start()
    worker.join()
    files = {f"{run.id}.jsonl": journal.transcript(run.id).to_jsonl() for run in journal.runs()}
    return files | {"runs.json": as_json(listing(journal))}


def sqlite():
    with tempfile.TemporaryDirectory() as folder:
        files = _journal_at(str(path := Path(folder, "runs.db")))
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return files | {"runs.db": path.read_bytes()}


def postgres():
    with Postgres() as server:
        files = _journal_at(url := server.new_database())
        dump = subprocess.check_output([server.programs / "pg_dump", "--inserts", "--no-owner", url])
    statements = [line for line in dump.splitlines(keepends=True) if not line.startswith((b"--", b"\\", b"\n"))]
    return files | {"dump.sql": b"".join(statements)}


def project():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in batches.FILES.items():
            (folder / file).write_text(text)
        for words, act in batches.BATCHES.values():
            callboard(folder, *words, code=9, environ={"DIE_AT_ACT": str(act)})
            (folder / "acts.txt").unlink()
        kept = (it for it in sorted(folder.rglob("*")) if it.is_file() and not it.name.endswith((".pyc", "-lock")))
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in kept}


MAKERS = {
    "simulations": simulations,
    "searches": found,
    "models": model_runs,
    "sqlite": sqlite,
    "postgres": postgres,
    "batches": project,
}

if __name__ == "__main__":
    for archive in sys.argv[1:]:
        if archives.path_of(archive).exists():
            sys.exit(f"{archive} is frozen, and is never recorded again.")
        archives.write(archive, MAKERS[archive]())
