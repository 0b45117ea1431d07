"""In tests/, `python -m promises.release_0_1_0.record ARCHIVE...` makes archives. Run it only under the release."""

import asyncio
import json
import os
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from support.model_server import DROP, ModelServer, Say, Status

from callboard.runtime import Journal, Remote, live

from . import archives, commands, models, races


def scenes(module):
    made = import_module(f"{__package__}.{module}").SCENES
    return {f"{name}.jsonl": scene().transcript.to_jsonl() for name, scene in made.items()}


def searches(_):
    files, found = {}, {}
    for name, (_, search) in races.SEARCHES.items():
        found[name], transcript = search()
        files[f"{name}.jsonl"] = transcript.to_jsonl()
    counts = {name: count() for name, count in races.COUNTS.items()}
    return files | {"found.json": json.dumps(found, indent=1).encode(), "counts.json": json.dumps(counts).encode()}


A17 = {"order": "A17"}
LOOKS = Say("Let me look.", [("look_up", A17)], signature="signed-by-the-model", tokens=(120, 30), reasoning=20)

# What the server says in each run of `models`.
ANSWERS = {
    "tools": [
        LOOKS,
        Say(calls=[("look_up", {"order": "lost"}), ("notify", A17), ("nothing", {}), ("refund", {"order": 17.5})]),
        Say("Refunded — sorry.", tokens=(200, 8), cached=100, cache_written=50),
    ],
    "stream": [LOOKS, Say("It is ref", end="error"), Say("It is refunded.", tokens=(200, 8), cached=100)],
    "typed": [
        '{"name": "refunds", "reasoning": "Money."}',
        Say('{"topic": "bil', finish="length"),
        '{"topic": "weather"}',
        '{"topic": "billing", "cents": 4000}',
        '{"approved": true, "feedback": "", "score": 0.9}',
    ],
    "retry": [Status(429, headers={"retry-after-ms": 2}), DROP, Say("Refunded.", tokens=None)],
    "errors": [Status(404, "No such model"), "The other one answers.", Say(refusal="I will not.")],
    "conversation": ["Hi.", "Hi again.", Status(400, "prompt is too long", "context_length_exceeded"), "Who are you?"],
    "handoff": [Say(calls=[("handoff", {"target": "clerk", "note": "A refund."})]), LOOKS, "Refunded."],
    "cancelled": [Say("Half", end="hang")],
    "waiting": [LOOKS, lambda seen: Say(calls=[(seen.tools[-1], A17)])],
    "in_a_call": [LOOKS, Say(end="hang")],
    "in_an_act": [LOOKS, Say(calls=[("notify", A17)])],
    "in_a_single_act": [LOOKS, Say(calls=[("refund", A17)])],
}
STUCK = {"in_an_act": "notify A17", "in_a_single_act": "refund A17"}


async def _live(journal, run_id):
    kind = run_id.partition("-")[2]
    acts, remote = models.Acts(STUCK.get(kind)), Remote()
    options = {"journal": journal, "run_id": run_id, "deps": acts, "check": False}
    if kind == "cancelled":
        options |= {"remote": remote, "on_event": lambda event: event.kind == "chunk" and remote.cancel("Enough.")}
    with ModelServer(ANSWERS.get(kind, ())) as server:
        os.environ.update(server.environ)
        run = asyncio.create_task(live(*models.RUNS[run_id], **options))
        while not (run.done() or acts.stuck in acts or (kind == "in_a_call" and not server.answers)):
            await asyncio.sleep(0.01)
        run.cancel()
        with suppress(asyncio.CancelledError):
            await run
        assert len(server.requests) == len(ANSWERS.get(kind, ())), run_id


def model_runs(_):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for run_id in models.RUNS:
            asyncio.run(_live(folder / "runs.db", run_id))
            Journal(folder / "runs.db").transcript(run_id).write(folder / f"{run_id}.jsonl")
        return _files_in(folder)


def project(_):
    with tempfile.TemporaryDirectory() as name, ModelServer() as server:
        folder = Path(name)
        for file, text in commands.FILES.items():
            (folder / file).write_text(text)
        (folder / "fuse").touch()
        for batch in ("python", "file"):
            commands.callboard(folder, *commands.BATCHES[batch], code=9)
            (folder / "acts.txt").unlink()
        (folder / "fuse").unlink()
        commands.callboard(folder, *commands.BATCHES["capped"], "--max-usd", "0.04", code=1)
        books, pays = Say("One moment.", [("book", A17)]), Say(calls=[("pay", A17)])
        server.will(books, "Booked.", '{"approved": true}', books, pays)
        for file, team in commands.RECORDED.items():
            commands.callboard(folder, "run", *team, "A17", "--record", file, environ=server.environ)
        for run_id, team in commands.WAITING.items():
            words = "run", *team, "A17", "--journal", "runs.db", "--run-id", run_id
            commands.callboard(folder, *words, code=1, environ=server.environ)
        (folder / "acts.txt").unlink()
        return _files_in(folder)


def _files_in(folder):
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    kept = (path for path in paths if not path.name.endswith((".pyc", "-lock")))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in kept}


MAKERS = {
    **dict.fromkeys(["patterns", "parts", "agents", "failures"], scenes),
    "races": searches,
    "models": model_runs,
    "commands": project,
}

if __name__ == "__main__":
    for archive in sys.argv[1:]:
        if archives.path_of(archive).exists():
            sys.exit(f"{archive} is frozen, and is never recorded again.")
        archives.write(archive, MAKERS[archive](archive))
