"""Every kind of stop, from every source: the page, `show` and `runs` tell the same, and the truth."""

# ruff: noqa: F811

import asyncio
import contextlib
import runpy
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from promises.release_0_1_0 import archives
from support import scenes
from support.command import callboard, data, folder, write  # noqa: F401
from support.model_server import ModelServer, Say, Status
from support.viewing import browser, in_a_thread, off_the_main_thread, part, show, tab  # noqa: F401

from callboard.actors import Agent, Budget, Model, Scripted
from callboard.cli._main import main as the_command
from callboard.cli._teams._results import stop_and_reason
from callboard.cli._viewer._data import page_data
from callboard.patterns import DistanceGrid, GridMap, Pipeline
from callboard.runtime import Journal, Transcript, live_sync, receive, simulate

TEAMS = """
import asyncio

import httpx

from callboard.actors import Agent, Budget, Call, Guardrail, Handoff, Model, Scripted, Verdict, hosted
from callboard.patterns import Ensemble, Pipeline, Swarm
from callboard.runtime import record


def says(name, *lines, **options):
    return Agent(name, Scripted(lines, cycle=True), **options)


def look() -> str:
    return "Nothing."


async def dawdle(view):
    await asyncio.sleep(60)


fine, broken = says("fine", "All well."), Agent("broken", lambda view: 1 / 0)
verdict = Ensemble([says("ada", "Vote: buy")], says("chair", Verdict("buy", "Cheap.")), scale=["buy", "sell"])
budget = Pipeline([says("first", "A draft."), fine], budget=Budget(turns=1))
timeout = Agent("slow", dawdle, budget=Budget(seconds=0.01))
limit = says("looker", Call("look"), tools=[look], max_turns=2)
stalled = Swarm([says("a", Handoff("b")), says("b", Handoff("a"))])
blocked = says("rude", "Go away.", guardrails=[Guardrail(lambda note: Guardrail.stop("Rude."), name="manners")])
absent = Ensemble([fine, broken], says("chair", "One of two."))
refused = Agent("clerk", Model("openai:local", base_url="URL"))


async def flagged(task):
    record("flag", text="Check the sum.")
    return "42 euros."


async def raises(task):
    raise KeyError(task)


async def text_only(task):
    return (await broken(task)).text


@hosted
async def guest(task):
    said = {"role": "user", "content": task}
    async with httpx.AsyncClient() as client:
        (await client.post("URL/chat/completions", json={"model": "local", "messages": [said]})).raise_for_status()
"""
LOOK = "Done, but needs a look"
# By team: its stop, the page's word and tone, who is named beside the reason, some of that, and the answer.
ENDINGS = {
    "fine": ("done", "Done", "good", None, None, "All well."),
    "verdict": ("done", "Done", "good", None, None, "buy · Cheap."),
    "flagged": ("done", LOOK, "warn", None, None, "42 euros."),
    "absent": ("done", LOOK, "warn", None, None, "One of two."),
    "budget": ("budget", "Out of budget", "warn", "fine", "turns=1", "A draft."),
    "timeout": ("timeout", "Timed out", "warn", "slow", "did not finish", None),
    "limit": ("limit", "Hit its limit", "warn", "looker", "2", "Nothing."),
    "stalled": ("stalled", "Stalled", "warn", "swarm", "a -> b", None),
    "blocked": ("blocked", "Blocked", "warn", "rude", "Rude.", None),
    "broken": ("failed", "Failed", "bad", "broken", "ZeroDivisionError", None),
    "refused": ("failed", "Failed", "bad", "clerk", "401", None),
    "raises": ("failed", "Failed", "bad", "main", "KeyError", None),
    "text_only": ("failed", "Failed", "bad", "broken", "ZeroDivisionError", None),
    "guest": ("failed", "Failed", "bad", "main", "401", None),
}
FIRST_SIGHT = """summary => {
    const text = (selector) => summary.querySelector(selector)?.textContent ?? null;
    const pill = summary.querySelector(".pill");
    return [pill.textContent, pill.classList[1], text(".why .name"), text(".why > .prose"), text(".answer")];
}"""


def first_sight(page):
    return part(page, "Summary").evaluate(FIRST_SIGHT)


def command(*words):
    """Its exit code is tested elsewhere."""
    return CliRunner().invoke(the_command, words, catch_exceptions=False)


def by_command(name):
    command("run", f"teams:{name}", "Hi", "--record", "run.jsonl")
    return "run.jsonl"


def by_command_in_a_journal(name):
    command("run", f"teams:{name}", "Hi", "--journal", f"{name}.db")
    return f"{name}.db"


def by_python_in_a_journal(name):
    live_sync(runpy.run_path("teams.py")[name], "Hi", journal=f"{name}.db", check=False)
    return f"{name}.db"


def as_a_batchs_row(name):
    command("batch", f"teams:{name}", "rows.csv", "--out", name)
    [recording] = Path(name).glob("recordings/*/*.jsonl")
    return str(recording)


@pytest.mark.slow
@pytest.mark.parametrize("record", [by_command, by_command_in_a_journal, by_python_in_a_journal, as_a_batchs_row])
def test_each_stop_is_told_at_first_sight(show, record):
    told = {}
    with ModelServer(default=Status(401, "Bad key")) as server:
        write({"teams.py": TEAMS.replace("URL", server.base_url("openai")), "rows.csv": "request\nHi\n"})
        for name, (*_, reason, _) in ENDINGS.items():
            file = in_a_thread(record, name)
            stop = data("show", file)["stop"]
            if file.endswith(".db"):
                assert [run["stop"] for run in data("runs", file)["runs"]] == [stop], name
            word, tone, who, why, answer = first_sight(show(file))
            told[name] = stop, word, tone, who, reason if reason and reason in (why or "") else why, answer
    assert told == ENDINGS


def test_a_function_that_hides_its_teams_stop_keeps_its_exit_code_and_is_told_on():
    write({"teams.py": TEAMS.replace("URL", "http://127.0.0.1:9")})
    told = in_a_thread(callboard, "run", "teams:text_only", "Hi").stderr
    assert "its team had stopped (failed).\n  ZeroDivisionError" in told


async def holds_a_failure():
    failed = await Agent("broken", lambda view: 1 / 0)("Hi")
    return {"tries": [failed, await Agent("fine", Scripted(["All well."]))("Hi")]}


async def unsettled(width):
    await DistanceGrid(GridMap.parse("P" + "." * width)).settle(max_ticks=2)


@pytest.mark.parametrize(
    ("main", "args", "stop", "reason"),
    [(holds_a_failure, (), "failed", "ZeroDivisionError"), (unsettled, (1500,), "limit", "had not settled")],
)
def test_a_stop_is_found_inside_a_result_and_behind_a_large_grid(main, args, stop, reason):
    found, why = stop_and_reason(simulate(main, *args).transcript)
    assert found == stop and reason in why


@pytest.mark.slow
def test_a_member_that_its_caller_cancelled_is_no_failure_and_its_cost_is_a_reservation(show):
    async def main():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await Agent("slow", Scripted(["Late."], latency=9, usd=0.04))("Hi")
        return ""

    simulate(main).transcript.write("run.jsonl")
    page = show("run.jsonl")
    assert first_sight(page) == [LOOK, "warn", None, None, "(empty)"]
    expect(page.locator(".flags .did")).to_have_text("was cancelled")
    expect(part(page, "Summary")).to_contain_text("1 turn with a call that is counted at its reservation")
    page.locator(".row", has_text="reserved: 0 tokens · $0.04").click()
    expect(page.locator("aside")).to_contain_text("counted at its reservation")
    told = callboard("show", "run.jsonl").stdout
    assert "slow  was cancelled" in told and "counted at its reservation" in told and "failed" not in told


@pytest.mark.slow
def test_only_a_call_that_never_told_its_cost_is_at_its_reservation():
    def turns(reply, timeout=60, seconds=None):
        with ModelServer(default=reply) as server:
            model = Model("openai:local", base_url=server.base_url("openai"), timeout=timeout, retries=0, stream=True)
            run = off_the_main_thread(Agent("clerk", model, budget=Budget(seconds=seconds)), "Hi")
        return len(page_data([("Run", run.transcript)])["runs"][0]["reserved"])

    hangs = Say(end="hang")
    assert [turns(Say("Hi.")), turns(Status(401)), turns(hangs, timeout=0.2), turns(hangs, seconds=1)] == [0, 0, 1, 1]


@pytest.mark.slow
def test_a_reason_is_not_told_with_its_prefix_twice(show):
    async def stands_still():
        await asyncio.Event().wait()

    page = show(simulate(stands_still, check=False))
    assert first_sight(page)[3].startswith("Deadlock: the run") and "Deadlock: Deadlock" not in page.inner_text("body")
    expect(page.locator(".step")).to_have_text(["#0", "#1"])
    team = Pipeline([Pipeline([Agent("clerk", Scripted([OSError("Down.")]))], name="desk")])
    assert first_sight(show(simulate(team, "Hi")))[2:4] == ["clerk", "OSError: Down."]


def test_runs_says_that_a_waiting_run_may_have_been_cancelled():
    off_the_main_thread(scenes.mailer(), "Write.", journal="runs.db", run_id="A17")
    assert "cancelled" not in callboard("runs", "runs.db").stdout
    in_a_thread(callboard, "cancel", "runs.db", "--run-id", "A17")
    assert "it may have been answered or cancelled already" in callboard("runs", "runs.db").stdout


@pytest.mark.slow
def test_outcomes_inside_a_result_are_shown_as_outcomes(show):
    off_the_main_thread(holds_a_failure, journal="runs.db")
    assert Journal("runs.db").runs()[0].stop == "failed"
    assert data("show", "runs.db")["answer"].endswith("by zero', 'answer': None}, 'All well.']}")
    page = show("runs.db")
    assert first_sight(page)[:3] == ["Failed", "bad", "broken"]
    page.locator(".answer summary").first.click()
    expect(part(page, "Summary").locator(".answer .pill")).to_have_text(["Failed", "Done"])


@pytest.mark.slow
@pytest.mark.parametrize(("ticks", "stop", "word"), [("2", "limit", "Hit its limit"), ("20", "done", "Done")])
def test_a_grid_is_done_only_if_it_settled(show, ticks, stop, word):
    write({"floor.map": "P....A\n"})
    in_a_thread(command, "grid", "floor.map", "--max-ticks", ticks, "--record", "grid.jsonl")
    told = first_sight(show("grid.jsonl"))
    assert (data("show", "grid.jsonl")["stop"], told[0], "not settled" in told[-1]) == (stop, word, stop != "done")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*cut off in mid-line")
def test_a_run_with_no_end_says_what_it_lacks(show):
    async def listens():
        return await receive(str)

    cut = Transcript.from_jsonl(scenes.desk().transcript.to_jsonl()[:-20])
    for run, word, why in [
        (off_the_main_thread(listens, journal="a.db"), "Waiting", "sent a message"),
        (off_the_main_thread(scenes.mailer(), "Write.", journal="b.db"), "Waiting", "a person answers"),
        (cut, "Unfinished", "cut off"),
    ]:
        told = first_sight(show(run))
        assert told[:2] == [word, "warn"] and why in told[3]


@pytest.mark.slow
def test_the_releases_recordings_are_told_truly(show):
    wanted = {
        "commands/script.jsonl": ("Done", "Booked."),
        "commands/capped/recordings/000/000003.jsonl": ("Out of budget", None),
        "agents/cap_on_seconds.jsonl": ("Timed out", ...),
        "failures/cycle.jsonl": ("Failed", None),
        "models/openai-errors.jsonl": ("Failed", ...),
        "models/openai-cancelled.jsonl": ("Cancelled", None),
        "models/openai-waiting.jsonl": ("Waiting", None),
        "models/openai-in_an_act.jsonl": ("Unfinished", None),
        "patterns/ensemble_override.jsonl": (LOOK, ...),
        "patterns/swarm_stalls.jsonl": ("Stalled", ...),
        "patterns/critique_limit.jsonl": ("Hit its limit", ...),
    }
    for name, (word, answer) in wanted.items():
        archive, _, file = name.partition("/")
        told = first_sight(show(Transcript.from_jsonl(archives.read(archive)[file])))
        assert told[0] == word and answer in (..., told[-1]), name


def test_the_releases_journal_lists_the_stops_that_its_transcripts_have(folder):
    (folder / "runs.db").write_bytes(archives.read("models")["runs.db"])
    journal = Journal("runs.db")
    listed = {run.id: run.stop or run.status for run in journal.runs()}
    assert listed == {name: stop_and_reason(journal.transcript(name))[0] for name in listed}
    assert {"done", "failed", "waiting", "cancelled"} <= set(listed.values())


@pytest.mark.slow
def test_the_support_desks_held_reply_is_no_answer(show):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "support_desk.py"))
    shipped, held = (in_a_thread(simulate, example["desk"], request) for request in list(example["ROUTES"])[:2])
    assert first_sight(show(shipped)) == ["Done", "good", None, None, "A vCPU is one hardware thread of a core."]
    word, _, who, why, answer = first_sight(show(held))
    assert (word, who, answer) == ("Blocked", "support_desk", None)
    assert why.startswith("Held for a person, and not sent.") and "a free month" in why
