"""What any release has stored goes on opening. A folder is named for its formats and behaviour, and never changes."""

import datetime as dt
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from support.samples import ORDERS, TERMS, mended_shop, shop

from callboard.cli import view
from callboard.runtime import Journal, ReplayError, Transcript, live_sync, replay, simulate

SAMPLES = sorted(Path(__file__).parent.glob("format-*"))
TODAY = simulate(int).transcript.header


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


def resume(folder, name, main=shop, **options):
    acts = []
    return live_sync(main, ORDERS[name], journal=folder / "runs.db", run_id=name, deps=acts, **options), acts


def test_todays_format_and_behaviour_have_samples():
    assert f"format-{TODAY['format']}-behaviour-{TODAY['behaviour']}" in [folder.name for folder in SAMPLES]


def test_the_journal_lists_its_runs(folder):
    done, failed, waiting = runs = Journal(folder / "runs.db").runs()
    assert [(run.id, run.status, run.args) for run in runs] == [(name, name, (it,)) for name, it in ORDERS.items()]
    assert (done.main, failed.error) == ("shop", "LookupError: There is no such order.")
    assert [question.text for question in waiting.questions] == ['May clerk call refund with {"order": "B2"}?']


@pytest.mark.parametrize("name", ORDERS)
def test_a_transcript_opens_whole(folder, name):
    path = folder / f"{name}.jsonl"
    transcript = Transcript.read(path)
    assert len(str(transcript).splitlines()) == len(path.read_bytes().splitlines()) - 1
    assert transcript.diff(Journal(folder / "runs.db").transcript(name)) is None
    assert ORDERS[name] in view(transcript).html


def test_turns_and_values_are_read(folder):
    transcript = Transcript.read(folder / "done.jsonl")
    assert [(turn.agent, turn.reply) for turn in transcript.turns()] == [
        ("triage", "refunds"),
        ("clerk", 'call refund {"order": "A17"}'),
        ("clerk", f"Refunded A17. {TERMS}"),
        ("critic", "revise: say more"),
        ("clerk", f"Refunded A17. {TERMS * 2}"),
        ("critic", "approve"),
    ]
    order = transcript.filter("result")[0].data["value"]
    assert (order["total"], order["placed"]) == (Decimal("40.50"), dt.date(2026, 3, 1))
    assert (order["tags"], order["parcels"]) == ({"gift", "fragile"}, {1: b"\xff"})


@pytest.mark.parametrize("name", ORDERS)
def test_a_run_replays_under_its_own_behaviour(folder, name):
    """If this parts, the library's messages have changed, and so have users' golden files."""
    path = folder / f"{name}.jsonl"
    if Transcript.read(path).header["behaviour"] == TODAY["behaviour"]:
        run = replay(path, shop, ORDERS[name], check=False)
        assert (run.status, run.transcript.to_jsonl()) == (name, path.read_bytes())
    else:
        with pytest.raises(ReplayError, match="behaviour"):
            replay(path, shop, ORDERS[name])


def test_recorded_answers_are_reused(folder):
    assert simulate(shop, "A17", reuse=folder / "done.jsonl").result == f"Refunded A17. {TERMS * 2}"


def test_a_finished_run_gives_its_result(folder):
    run, acts = resume(folder, "done")
    assert (run.result, acts) == (f"Refunded A17. {TERMS * 2}", [])


def test_a_waiting_run_takes_its_answer(folder):
    (question,) = Journal(folder / "runs.db").run("waiting").questions
    run, acts = resume(folder, "waiting", answers={question.id: True})
    assert (run.result, acts) == (f"Refunded B2. {TERMS * 2}", ["refund B2"])


def test_a_failed_run_fails_again_until_it_is_mended(folder):
    run, acts = resume(folder, "failed", check=False)
    assert (type(run.error), acts) == (LookupError, [])
    run, acts = resume(folder, "failed", mended_shop)
    assert (run.result, acts) == ("Please check the number.", [])
