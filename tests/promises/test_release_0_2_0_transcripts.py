"""What release 0.2.0 added to transcripts still opens, is still written the same, and replays."""

import json

import pytest
from promises.release_0_1_0.models import Acts, refund
from promises.release_0_2_0 import archives, models, searches
from promises.release_0_2_0.record import ANSWERS, SCENES
from support.model_server import ModelServer

from callboard.cli import view
from callboard.runtime import Transcript, live_sync, replay, simulate

FOUND = json.loads(archives.read("searches")["found.json"])
ARCHIVES = "simulations", "searches", "models", "sqlite"


def frozen(archive, name):
    return Transcript.from_jsonl(archives.read(archive)[f"{name}.jsonl"])


def names_in(archive):
    return [name.removesuffix(".jsonl") for name in archives.read(archive) if name.endswith(".jsonl")]


def assert_same(transcript, archive, name):
    if difference := frozen(archive, name).diff(transcript):
        pytest.fail(difference.describe("0.2.0", "today"), pytrace=False)
    assert transcript.to_jsonl() == archives.read(archive)[f"{name}.jsonl"]


def test_no_frozen_run_has_lost_its_program():
    assert (names_in("simulations"), names_in("models")) == (list(SCENES), list(models.RUNS))
    assert tuple(FOUND) == searches.FAULTS


@pytest.mark.parametrize("archive", ARCHIVES)
def test_every_transcript_opens_whole(archive):
    for name in names_in(archive):
        transcript = frozen(archive, name)
        _, *lines = map(json.loads, archives.read(archive)[f"{name}.jsonl"].splitlines())
        assert [(it.seq, it.actor, it.kind, list(it.data)) for it in transcript.events] == [
            (it["seq"], it["actor"], it["kind"], list(it["data"])) for it in lines
        ]
        assert len(transcript.turns()) == sum(it["kind"] == "turn" and not it["data"].get("error") for it in lines)
        assert all(it.agent in view(transcript).html for it in transcript.turns()[:1])


@pytest.mark.parametrize("name", SCENES)
def test_a_simulation_gives_the_same_bytes(name):
    assert_same(SCENES[name]().transcript, "simulations", name)


@pytest.mark.parametrize("name", SCENES)
def test_a_simulation_replays(name):
    assert_same(replay(frozen("simulations", name), *SCENES[name].args).transcript, "simulations", name)


@pytest.mark.parametrize("fault", FOUND)
def test_a_schedule_gives_the_same_bytes(fault):
    run = simulate(searches.replicates, schedule=FOUND[fault]["schedule"], check=False)
    assert_same(run.transcript, "searches", fault)


@pytest.mark.parametrize("fault", FOUND)
def test_a_search_finds_the_same_schedule(fault):
    found, transcript = searches.search(fault)
    assert found == FOUND[fault]
    assert_same(transcript, "searches", fault)


def test_a_fork_gives_the_same_bytes():
    assert_same(searches.original().transcript, "searches", "original")
    assert_same(searches.pretending(frozen("searches", "original")).transcript, "searches", "fork")


def test_a_fork_replays():
    assert_same(replay(frozen("searches", "fork"), searches.clerk, searches.TASK).transcript, "searches", "fork")


@pytest.mark.parametrize(("order", "result", "done"), [("A17", "Really refunded.", []), ("B2", "Refunded.", ["B2"])])
def test_a_fork_of_a_fork_knows_what_was_done_and_what_was_pretended(order, result, done):
    run = searches.forked(frozen("searches", "fork"), order, allow=[refund], deps=(acts := Acts()))
    assert [it.data["result"] for it in run.transcript.filter("tool")] == [result]
    assert acts == [f"refund {it}" for it in done]


@pytest.mark.parametrize("name", models.RUNS)
def test_a_recording_replays(name):
    assert_same(replay(frozen("models", name), *models.RUNS[name]).transcript, "models", name)


def events_without_times(transcript, *kinds):
    def timeless(data):
        return {name: part for name, part in data.items() if name not in ("started", "duration")}

    # Parallel requests end in either order.
    return sorted(json.dumps([it.kind, timeless(it.encoded)]) for it in transcript.filter(kinds))


@pytest.mark.parametrize("name", models.RUNS)
def test_recorded_answers_are_reused(name):
    recorded = frozen("models", name)
    run = simulate(*models.RUNS[name], reuse=recorded, seed=1)
    kinds = "effect", "result", "turn", "tool", "finish"
    assert events_without_times(run.transcript, *kinds) == events_without_times(recorded, *kinds)


# The others have listed prices, which change.
@pytest.mark.slow
@pytest.mark.parametrize("name", [f"{protocol}-whole" for protocol in models.MODELS])
def test_the_same_replies_of_a_server_are_recorded_the_same(name, monkeypatch):
    with ModelServer(ANSWERS[models.researches]) as server:
        for variable, value in server.environ.items():
            monkeypatch.setenv(variable, value)
        run = live_sync(*models.RUNS[name], deps=Acts(), seed=1)
    kinds = "effect", "result", "turn", "finish"
    assert events_without_times(run.transcript, *kinds) == events_without_times(frozen("models", name), *kinds)
