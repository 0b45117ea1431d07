"""A journal lists its runs by why their work stopped."""

import asyncio
import contextlib

import pytest
from promises.release_0_1_0 import archives
from support.tables import change

from callboard.actors import Agent, Outcome, Stop
from callboard.patterns import Pipeline
from callboard.runtime import live_sync, question

LONG = "It is down. " * 100
fine = Agent("fine", lambda view: "Fine.")


def broken(why, name="broken"):
    def policy(view):
        raise ConnectionError(why)

    return Agent(name, policy)


async def dawdle(view):
    await asyncio.sleep(60)


async def only_text(task):
    return (await broken(LONG)(task)).text


async def made_good(task):
    await broken("down")(task)
    return (await fine(task)).text


async def side_by_side(task):
    return [it.text for it in await asyncio.gather(broken("down")(task), Pipeline([fine, str.upper])(task))]


async def race(task):
    loser = asyncio.create_task(Agent("slow", dawdle)(task))
    text = (await fine(task)).text
    loser.cancel()
    return text


async def gave_up(task):
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.01):
            return await Agent("slow", dawdle)(task)
    return "Try later."


async def twice(task):
    await broken(f"{LONG}one")(task)
    return await broken(f"{LONG}two")(task)


async def raises(task):
    raise KeyError(task)


@pytest.mark.parametrize(
    ("main", "status", "stop", "reason"),
    [
        (fine, "done", "done", ""),
        (broken("down"), "done", "failed", "ConnectionError: down"),
        (broken('é\ud800"$text' * 20), "done", "failed", "ConnectionError: " + 'é\ud800"$text' * 20),
        (twice, "done", "failed", f"ConnectionError: {LONG}two"),
        (only_text, "done", "failed", f"ConnectionError: {LONG}"),
        (made_good, "done", "done", ""),
        (side_by_side, "done", "failed", "ConnectionError: down"),
        (race, "done", "done", ""),
        (gave_up, "done", "done", ""),
        (lambda task: {"stop": "Oslo", "reason": "a bus"}, "done", "done", ""),
        (raises, "failed", "failed", "KeyError: 'Hi'"),
        (question, "waiting", None, ""),
    ],
    ids=range(12),
)
def test_a_run_has_the_stop_of_its_work(journal, main, status, stop, reason):
    live_sync(main, "Hi", journal=journal, check=False)
    [run] = journal.runs()
    assert (run.status, run.stop, run.reason.strip()) == (status, stop, reason.strip())


def test_runs_are_found_by_every_stop(journal):
    for stop in Stop:
        live_sync(lambda stop=stop: Outcome(None, stop), journal=journal, run_id=stop.value)
    assert [[run.id for run in journal.runs("done", stop)] for stop in Stop] == [[stop] for stop in Stop]
    assert journal.runs("failed", "failed") == []
    with pytest.raises(ValueError, match="stop is one of done, limit, .*not 'fail'"):
        journal.runs(stop="fail")


def test_a_damaged_ending_is_not_listed_as_another_stop(journal):
    live_sync(broken("down"), "Hi", journal=journal)
    change(journal, "UPDATE runs SET stop = NULL")  # as in format 1
    change(journal, """UPDATE events SET line = replace(line, '"failed"', '"done"')""")
    [run] = journal.runs()
    assert run.stop is None and "damaged" in run.reason


@pytest.mark.parametrize("journal", ["sqlite"], indirect=True)
def test_the_first_releases_runs_have_the_stops_that_their_transcripts_end_with(journal, tmp_path):
    (tmp_path / "runs.db").write_bytes(archives.read("models")["runs.db"])
    ends = {run.id: journal.transcript(run.id).events[-1].data.get("result") for run in journal.runs("done")}
    wanted = {name: (it["stop"], it["reason"]) for name, it in ends.items() if isinstance(it, dict)}
    assert {run.id: (run.stop, run.reason) for run in journal.runs() if run.id in wanted} == wanted
    assert wanted and {run.stop for run in journal.runs("waiting")} == {None}
