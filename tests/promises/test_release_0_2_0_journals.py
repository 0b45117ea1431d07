"""The journals that release 0.2.0 left open whole, and their runs go on without repeating a finished act."""

import asyncio
import json
from datetime import datetime
from functools import partial
from typing import Any

import pytest
from promises.release_0_1_0.models import Acts
from promises.release_0_2_0 import archives, models, service
from promises.release_0_2_0.record import SIGNATURE, listing
from promises.release_0_2_0.service import MAINS, reaches, serving
from support.model_server import ModelServer
from support.postgres import sql

from callboard.actors import Outcome
from callboard.runtime import AnswerError, Journal, live_sync, question, rehearse, replay


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def frozen(request):
    return archives.read(request.param)


@pytest.fixture
def journal(frozen, request, tmp_path):
    if "runs.db" in frozen:
        (tmp_path / "runs.db").write_bytes(frozen["runs.db"])
        return Journal(tmp_path / "runs.db")
    sql(url := request.getfixturevalue("postgres_url"), frozen["dump.sql"].decode())
    return Journal(url)


@pytest.fixture
def acts():
    return Acts()


@pytest.fixture
def server(monkeypatch):
    with ModelServer(["All done."]) as server:
        for variable, value in server.environ.items():
            monkeypatch.setenv(variable, value)
        yield server


@pytest.fixture
def work(journal, acts):
    """Lets a worker bring a run to its end, after `first` has been done with its handle."""

    async def work(run_id, first=None, end="done", name=None, expects=Any):
        handle = journal.handle(run_id)
        if first:
            await first(handle)
        async with serving(journal, name or run_id, acts):
            await reaches(handle, end)
        return await handle.result(expects) if end == "done" else None

    return lambda *args, **options: asyncio.run(work(*args, **options))


def answers(answer):
    async def give(handle):
        (asked,) = (await handle.info()).questions
        await handle.answer(asked.id, answer)

    return give


def seconds(walls):
    return [datetime.fromisoformat(it).timestamp() for it in walls]


def assert_whole(journal, frozen):
    runs, today = json.loads(frozen["runs.json"]), listing(journal)
    assert list(today) == list(runs)
    for run_id, facts in runs.items():
        # Versions of SQLite round the last microsecond differently.
        assert seconds(today[run_id].pop("walls")) == pytest.approx(seconds(facts.pop("walls")), rel=0, abs=2e-6)
        assert today[run_id] == facts
        assert journal.transcript(run_id).to_jsonl() == frozen[f"{run_id}.jsonl"]


def test_every_run_opens_whole(journal, frozen):
    assert_whole(journal, frozen)


def test_a_copy_is_whole(journal, frozen, tmp_path):
    journal.copy_to(copy := Journal(tmp_path / "copy.db"))
    assert_whole(copy, frozen)
    assert asyncio.run(copy.handle("inbox").unread()) == ["B"]


@pytest.mark.parametrize("run_id", ["stopped", "revised-done", "outage", "retried"])
def test_a_run_that_ended_replays_and_does_nothing_again(run_id, journal, frozen, acts):
    assert replay(journal.transcript(run_id), MAINS[run_id]).transcript.to_jsonl() == frozen[f"{run_id}.jsonl"]
    main = partial(MAINS[run_id])
    main.__name__ = run_id  # the name under which it was started
    run = live_sync(main, journal=journal, run_id=run_id, deps=acts)
    assert (run.transcript.to_jsonl(), acts) == (frozen[f"{run_id}.jsonl"], [])


def test_a_result_is_read_as_it_was_returned(journal):
    outcome = asyncio.run(journal.handle("stopped").result(Outcome))
    assert [note.kind for note in outcome.conversation.notes] == ["task", "stop"]


def test_packed_runs_share_a_text_until_the_last_is_deleted(journal, frozen):
    journal.delete("chat-1")
    run = replay(journal.transcript("chat-2"), service.chat, "Is it on its way?")
    assert run.transcript.to_jsonl() == frozen["chat-2.jsonl"]
    assert service.LETTER.strip() in run.result.conversation.notes[0].text


def test_a_session_goes_on(work, journal, acts):
    asyncio.run(answers({"arguments": {"order": "B2"}})(journal.handle("chat-3")))
    outcome = work("chat-4", name="chat", expects=Outcome)
    assert (outcome.answer, acts) == ("I have 8 notes and ['receipt.gif', 'terms.pdf'].", ["refund B2"])


FINISH = ["refund A17", "notify last"]

# By run id: what is done first, the result, and the acts that remain.
UNFINISHED = {
    "queued": (None, ["Notified."] * 3, ["notify A", "notify B", "notify C"]),
    "orphan": (None, ["Notified."] * 3, ["notify B", "notify C"]),
    "waiting": (answers(True), "Refunded.", FINISH),
    "answered": (None, "Refunded.", FINISH),
    "misanswered": (answers([1, 2]), 3, []),
    "expired": (None, "Expired.", ["notify last"]),
    "overdue": (None, "Notified.", ["notify last"]),
    "accepted": (None, "Refunded.", ["notify another", "refund A17"]),
    "owing": (None, "Refunded.", ["notify added", "refund A17"]),
}


@pytest.mark.parametrize("run_id", UNFINISHED)
def test_a_worker_does_only_what_remains(run_id, work, acts):
    first, result, left = UNFINISHED[run_id]
    assert (work(run_id, first), acts) == (result, left)


def test_mail_is_delivered_once(work, acts):
    async def send(handle):
        for message in ("A", "B", "C", "end"):
            await handle.send(message, key=message.lower())

    assert (work("inbox", send), acts) == (["A", "B", "C"], ["notify B", "notify C"])


def test_a_cancellation_in_the_mail_ends_its_run(work, journal, acts):
    work("cancelling", end="cancelled")
    assert (journal.run("cancelling").error, acts) == ("Cancelled: Enough.", ["notify last"])


def test_an_expired_question_takes_no_answer(journal):
    with pytest.raises(AnswerError, match="expired"):
        asyncio.run(journal.handle("expired").answer("main:question:1", True))


def test_a_sleeper_keeps_its_date(journal, acts):
    wakes_at = journal.run("asleep").wakes_at
    run = live_sync(service.sleeps, 99 * service.YEARS, journal=journal, run_id="asleep", deps=acts)
    assert (run.status, journal.run("asleep").wakes_at, acts) == ("waiting", wakes_at, [])


def test_a_run_that_was_set_aside_still_has_its_answer(work, acts):
    assert (work("aside", lambda handle: handle.resume()), acts) == ("Refunded.", FINISH)


def test_a_second_revision_goes_on(journal, frozen, acts):
    yes = {"main:question:1": True}
    run = live_sync(service.after_the_deploy, journal=journal, run_id="revised", deps=acts, answers=yes)
    assert (run.result, acts) == ("Refunded.", ["refund A17"])
    assert run.transcript.to_jsonl().startswith(frozen["revised.jsonl"])


def test_an_answer_that_a_refused_rehearsal_paid_for_is_kept(journal, acts):
    options = {"journal": journal, "run_id": "rehearsed", "deps": acts}
    run = live_sync(service.after_a_bad_deploy, accept=["main:notify:1"], **options)
    assert (run.status, acts) == ("waiting", ["notify Thank you."])


def test_a_model_call_is_known_for_one_when_the_code_no_longer_has_it(journal, acts):
    async def thoughtless():
        await service.notify("added")
        await service.notify("A17")
        return await question("Refund?", bool)

    run = live_sync(thoughtless, journal=journal, run_id="rehearsed", deps=acts)
    assert (run.status, acts) == ("waiting", ["notify added"])


def test_an_act_that_is_owed_cannot_be_replaced(journal):
    async def forgetful():
        await service.notify("another")

    (check,) = rehearse(journal, forgetful, run_id="owing")
    assert check.status == "refused"
    assert "main:notify:1" in check.ids


@pytest.mark.parametrize("run_id", ["outage", "retrying"])
def test_a_retry_makes_only_the_failed_call(run_id, work, acts):
    first = (lambda handle: handle.resume(retry=True)) if run_id == "outage" else None
    assert (work(run_id, first, expects=Outcome).answer, acts) == ("Thank you.", ["model"])


def test_an_act_that_must_not_repeat_waits_for_a_person(work, acts):
    work("in-doubt", end="waiting")
    assert (work("in-doubt", answers({"result": "by hand"})), acts) == (["north", "by hand", "west"], ["take west"])


def test_a_hosted_function_goes_on(work, journal, frozen, acts, server):
    assert (work("hosted", answers(True)), acts, server.requests) == ("Paid.", ["POST /payments"], [])
    assert journal.transcript("hosted").to_jsonl().startswith(frozen["hosted.jsonl"])


@pytest.mark.slow
@pytest.mark.parametrize("run_id", [*models.MODELS, "switched"])
def test_a_model_is_sent_its_history_in_one_call(run_id, journal, frozen, acts, server):
    stored = journal.run(run_id)
    yes = {stored.questions[0].id: True}
    run = live_sync(MAINS[run_id], *stored.args, journal=journal, run_id=run_id, deps=acts, answers=yes)
    (request,) = server.requests
    assert (run.result, acts, len(request.results), len(list(request.files))) == ("All done.", ["refund A17"], 2, 1)
    assert (SIGNATURE in request.text) == (run_id != "switched")
    assert run.transcript.to_jsonl().startswith(frozen[f"{run_id}.jsonl"])
