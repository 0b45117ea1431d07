"""One journaled run is killed ten times. The judges are the server's log and the tools' ledger."""

import json
import os
import random
import signal
import sqlite3
from collections import Counter
from contextlib import closing

from support.model_server import KEY, Say

from callboard.runtime import Journal, live_sync, replay
from frameworks import model
from frameworks.processes import forked
from frameworks.shop import ACTS, TASK, Ledger, whole_desk

KILLS = 10
LOST = "These words are lost"


def call_of(event):
    """What an `effect` event asks for, as the judges know it: a decision of the model's, or a line of the ledger."""
    name, arguments = event.data["name"], event.data["arguments"]
    if name == "model":
        return model.decision_for(arguments["body"])
    return f"{name} {arguments['order']}" if "order" in arguments else None


def finished_calls(path):
    """The calls whose results are durable, read as docs/formats.md says."""
    transcript = Journal(path).transcript("A17")
    ids = {event.data["id"] for event in transcript.filter("result") if "value" in event.data}
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        ids |= {
            id
            for (line,) in db.execute("SELECT line FROM results")
            for id, _, it in [json.loads(line)]
            if "value" in it
        }
    return {call_of(event) for event in transcript.filter("effect") if event.data["id"] in ids} - {None}


def places_in(transcript, stream, chance):
    """(moment, call) for wherever a run can be killed and still have work to do."""
    places = []
    for decision in (call_of(event) for event in transcript.filter("effect") if event.data["name"] == "model"):
        places += [(moment, decision) for moment in ("request", *["stream"] * stream)]
        if not isinstance(decision, str):
            places.append(("result", decision))
            if acts := [act for call in decision if call[1] and (act := " ".join(call)) in ACTS]:
                places += [(moment, chance.choice(acts)) for moment in ("tool", "result")]
    return places


def choose_among(places, chance):
    """Every kind of moment is among them."""
    while True:
        chosen = chance.sample(places, KILLS)
        if {moment for moment, _ in chosen} == {moment for moment, _ in places}:
            return chosen


def live_until(places, main_for, server, folder):
    """Resumes the run in a child, which is killed at the first of the places that it comes to. Gives that place."""
    note, stalled = folder / "place", folder / "stalled"
    stalled.unlink(missing_ok=True)

    def arrive(place, pid=None):
        if place in places:
            with note.open("a") as file:
                print(places.index(place), file=file)
            os.kill(pid or os.getpid(), signal.SIGKILL)

    def answer(seen):
        decision = model.decision_for(seen.body)
        if ("request", decision) in places:
            arrive(("request", decision), int((folder / "pid").read_text()))
        elif ("stream", decision) in places:
            return Say(LOST, end="hang")
        return model.on_server(seen)

    def work():
        (folder / "pid").write_text(str(os.getpid()))
        journal = folder / "runs.db"
        calls = {}

        def watch(event):
            if event.kind == "effect":
                calls[event.data["id"]] = call_of(event)
            elif event.kind == "chunk" and "lost" in str(event.data["value"]):
                arrive(("stream", calls.get(event.data["id"])))
            elif event.kind == "result" and "value" in event.data:
                arrive(("result", calls.get(event.data["id"])))

        ledger = Ledger(folder, during=lambda act: arrive(("tool", act)))
        return live_sync(main_for(), TASK, journal=journal, run_id="A17", deps=ledger, on_event=watch).status

    server.default = answer
    with forked(work) as (child, result):
        assert (result(), child.exitcode) == (None, -signal.SIGKILL), f"The run came to none of {places}."
    server.default = model.on_server
    place = places[int(note.read_text().split()[0])]
    note.unlink()
    return place


def test_ten_kills_repeat_no_finished_call(subject, stream, server, tmp_path):
    def main_for():
        return whole_desk(subject, server.url, KEY, stream, inside=stream)

    def made():
        return Counter(model.decision_for(seen.body) for seen in server.requests) + ledger.counts()

    (tmp_path / "calm").mkdir()
    calm = live_sync(main_for(), TASK, deps=Ledger(tmp_path / "calm"))
    needed = Counter(model.decision_for(seen.body) for seen in server.requests) + ACTS
    assert set(needed.values()) == {1}
    server.requests.clear()

    ledger, journal, settled = Ledger(tmp_path), tmp_path / "runs.db", {}
    chance = random.Random(f"{subject} {stream}")
    possible = places_in(calm.transcript, stream, chance)
    places = choose_among(possible, chance)
    for _ in range(KILLS):
        places.remove(place := live_until(places, main_for, server, tmp_path))
        finished = finished_calls(journal)
        assert (place[1] in finished) == (place[0] == "result"), place
        # A parallel call may have finished unseen, and its places will not come again.
        ahead = [it for it in possible if it[1] not in finished]
        places = [it if it in ahead else chance.choice(ahead) for it in places]
        settled = {call: made()[call] for call in finished} | settled
        assert [file.name for file in tmp_path.glob("runs.db*") if KEY.encode() in file.read_bytes()] == []

    run = live_sync(main_for(), TASK, journal=journal, run_id="A17", deps=ledger)
    assert run.result[0] == calm.result[0]
    assert settled and {call: made()[call] for call in settled} == settled
    assert made().keys() == needed.keys() and made().total() > needed.total()
    assert not any(LOST in seen.text for seen in server.requests)
    assert sorted(it.reply for it in run.transcript.turns()) == sorted(it.reply for it in calm.transcript.turns())
    assert replay(run.transcript, main_for(), TASK).transcript.digest == run.transcript.digest
