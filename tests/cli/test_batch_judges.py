"""A judge's calls are recorded, held to the batch's caps, and paid for once."""

import asyncio
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from attrs import evolve
from support.batches import CHAINS, TEAMS, calls, column, numbered, results, write_requests
from support.command import COMMAND, callboard, data, folder, hear_ctrl_c, write  # noqa: F401
from support.model_server import ModelServer, Say, Status

from callboard.actors import Agent, Model, Price, Usage, hosted, spend
from callboard.cli import batch
from callboard.patterns import Pipeline
from callboard.runtime import effect, live, live_sync, question

# Each makes three calls at a cent, as a row of CHAINS does.
CHECKS = """\
from chains import chain
from callboard.runtime import live_sync

async def awaiting(answer, row):
    return (await chain(answer)).done

def blocking(answer, row):
    return live_sync(chain, answer).result.done
"""
JUDGED = "batch", "teams:shouter", "in.jsonl", "--out", "out", "--score"


@pytest.fixture(autouse=True)
def teams(folder):  # noqa: F811
    write({"teams.py": TEAMS, "chains.py": CHAINS, "checks.py": CHECKS})


@pytest.fixture
def server():
    pytest.importorskip("openai")
    with ModelServer(default=lambda seen: Say("no" if "R2" in seen.text else "yes", tokens=(0, 10))) as server:
        yield server


def model_judge(server, instructions="Be strict.", **options):
    """A call costs a cent, and reserves two."""
    options = {"price": Price(input=0, output=1000), "max_output_tokens": 20, **options}
    return Agent("judge", Model("openai:any", base_url=server.base_url("openai"), **options), instructions=instructions)


def repeated():
    return {name: count for name, count in Counter(name for name, _ in calls()).items() if count > 1}


def as_written(way, judge):
    async def awaiting(answer, row):
        return await judge(answer)

    def guarded(answer, row):
        with suppress(BaseException):
            return live_sync(judge, answer).result.answer == "yes"
        return 0

    return {
        "agent": judge,
        "async": awaiting,
        "lambda": lambda answer, row: judge(answer),
        "live_sync": guarded,
        "asyncio.run": lambda answer, row: asyncio.run(live(judge, answer)).result,
    }[way]


@pytest.mark.parametrize("way", ["agent", "async", "lambda", "live_sync", "asyncio.run"])
def test_however_it_is_written_a_judge_is_recorded_capped_and_paid_once(server, way):
    score = as_written(way, model_judge(server))
    report = batch("teams:payer", numbered(4), "out", score=score, max_usd="0.075")
    assert column("score") == [1, 0, None, None] and "higher --max-usd" in results()[3]["score_error"]
    assert (report.usage["usd"], report.judge_usage["usd"], report.lost_usd, report.done) == (0.04, 0.02, 0, False)
    for cap in ("0.075", "1", None, "0"):
        report = batch("teams:payer", numbered(4), "out", score=score, max_usd=cap)
        assert len(server.requests) == (2 if cap == "0.075" else 4)
    assert (report.score, report.judge_usage["usd"], report.lost_usd, len(calls())) == (0.75, 0.04, 0, 4)
    assert "judge's cost $0.04 (4 model calls)" in " ".join(str(report).split()) and not Path("out/running").exists()
    (recording,) = results()[1]["judge_recordings"]
    assert data("show", Path("out", recording))["answer"] == "no"
    callboard("view", Path("out", recording))
    assert "RunInterrupted" not in Path("out", results()[2]["judge_recordings"][0]).read_text()


def test_a_panel_that_the_cap_stops_half_way_goes_on_from_there(server):
    panel = Pipeline([evolve(model_judge(server, name), name=name) for name in ("first", "second", "third")])
    for cap in ["0.035"] * 6:
        assert batch(str.upper, ["a"], "out", score=panel, max_usd=cap).score_errors == 1
    report = batch(str.upper, ["a"], "out", score=panel, max_usd="1")
    assert (report.score, report.judge_usage["usd"], len(server.requests)) == (1, 0.03, 3)
    assert report.lost_usd <= 0.01  # of the last call before the stop, only the reservation was known


@pytest.mark.parametrize("change", [{"instructions": "Be kind."}, {"temperature": 0.5}])
def test_a_changed_judge_scores_again_and_the_old_ones_cost_stays_spent(server, change):
    batch("teams:actor", ["a"], "out", score=model_judge(server), trials=2)
    for _ in range(2):
        report = batch("teams:actor", ["a"], "out", score=model_judge(server, **change), trials=2)
    assert (len(server.requests), len(calls()), report.judge_usage["usd"], report.lost_usd) == (4, 2, 0.02, 0.02)


def test_a_team_file_judges_and_the_teams_options_leave_it_alone(server, monkeypatch):
    for name, value in server.environ.items():
        monkeypatch.setenv(name, value)
    write({"judge.yml": "settings: {model: 'openai:gpt-4o-mini'}\nagents: [{id: judge}]"})
    assert batch("team.yml", ["a"], "out", script="script.yml", score="judge.yml").score == 1
    assert "Go annual." in server.requests[0].text and len(server.requests) == 1


def test_a_scripts_made_up_cost_counts_once():
    judge = Agent("judge", lambda view: spend(Usage(usd="0.01")) and "yes")
    for cap, scored in (("0.025", 2), ("0.025", 2), ("0.03", 3), ("0", 3)):
        report = batch(str.upper, numbered(3), "out", score=judge, max_usd=cap)
        assert (report.scored, report.judge_usage["usd"], report.lost_usd) == (scored, scored / 100, 0)


def test_it_judges_while_a_loop_is_running_as_in_a_notebook():
    async def cell():
        return batch("teams:actor", ["a"], "out", score="checks:blocking")

    assert asyncio.run(cell()).judge_usage["usd"] == 0.03


def test_another_use_of_the_same_ruling_is_free(server):
    judge = model_judge(server)
    for weight in (1, 5):

        async def score(answer, row, weight=weight):
            return weight * ((await judge(answer)).answer == "yes")

        assert batch(str.upper, ["a"], "out", score=score).score == weight
    assert len(server.requests) == 1 and data("show", "out/recordings/judge/000/000001.jsonl")["answer"] == "5"


def test_a_change_to_an_effects_body_scores_again_with_other_keys():
    write_requests(["a"])
    data(*JUDGED, "checks:awaiting")
    write({"chains.py": CHAINS.replace("name.upper()", "name.lower()")})
    del sys.modules["chains"], sys.modules["checks"]
    for _ in range(2):
        data(*JUDGED, "checks:awaiting")
    assert len(calls()) == len(set(calls())) == 6


@pytest.mark.parametrize(
    "policy", ["External(rule)", "External(partial(rule))", "lambda view: Effect(partial(rule))('')"]
)
def test_a_change_to_a_wrapped_function_scores_again(policy):
    write_requests(["a"])
    imports = "from functools import partial\nfrom callboard.actors import *\nfrom callboard.runtime import Effect"
    for ruling, score in [("yes", 1), ("no", 0)]:
        rule = f"def rule(prompt):\n    return {ruling!r}"
        write({"ruler.py": f"{imports}\n{rule}\njudge = Agent('judge', {policy})\n"})
        sys.modules.pop("ruler", None)
        assert data(*JUDGED, "ruler:judge")["score"] == score


@pytest.mark.parametrize("way", ["agent", "asyncio.run"])
@pytest.mark.parametrize("mishap", [Status(400), "Perhaps."])
def test_a_judge_that_failed_is_asked_again_only_under_retry_failed(server, mishap, way):
    score = as_written(way, model_judge(server))
    server.will(mishap)
    for _ in range(2):
        report = batch(str.upper, ["a", "b"], "out", score=score, max_in_flight=1)
        assert column("score") == [None, 1] and "--retry-failed" in results()[0]["score_error"]
    report = batch(str.upper, ["a", "b"], "out", score=score, retry_failed=True)
    assert report.done and len(server.requests) == 3


@pytest.mark.parametrize("blocking", [False, True])
def test_an_outage_inside_a_function_is_an_error_and_only_the_failed_call_is_made_again(server, blocking):
    first, second = model_judge(server, retries=0), evolve(model_judge(server, "Be kind.", retries=0), name="other")

    async def awaiting(answer, row):
        return [(await judge(answer)).answer for judge in (first, second)] == ["yes", "yes"]

    def plain(answer, row):
        return [live_sync(judge, answer).result.answer for judge in (first, second)] == ["yes", "yes"]

    def go(**options):
        return batch(str.upper, ["a"], "out", score=plain if blocking else awaiting, min_score=0, **options)

    server.will(Say("yes", tokens=(0, 10)), Status(503))
    assert [(it.passed, it.score_errors) for it in (go(), go())] == [(False, 1)] * 2
    mended = go(retry_failed=True)
    assert (mended.score, len(server.requests), mended.judge_usage["usd"], mended.lost_usd) == (1, 3, 0.02, 0)


def test_a_judge_that_is_added_pays_only_for_itself(server):
    first, second = model_judge(server, stream=True), evolve(model_judge(server, "Be kind."), name="other")
    for panel in [first], [first, second]:

        async def score(answer, row, panel=panel):
            return all([(await judge(answer)).answer == "yes" for judge in panel])

        report = batch(str.upper, ["a"], "out", score=score, max_usd=1)
    assert (report.score, len(server.requests), report.judge_usage["usd"], report.lost_usd) == (1, 2, 0.02, 0)


def test_under_a_cap_a_judge_of_unknown_price_is_not_called(server):
    report = batch(str.upper, ["a"], "out", score=model_judge(server, price=None), max_usd=1)
    assert "price of the judge's model is unknown" in report.problems[0] and not server.requests
    assert batch(str.upper, ["a"], "out", score=model_judge(server, price=None)).judge_usage["usd"] is None


def test_a_hosted_function_judges_with_its_own_client(server):
    @hosted(price=Price(input=0, output=1000))
    async def score(answer, row, trial):
        client = pytest.importorskip("openai").AsyncOpenAI(base_url=server.base_url("openai"), api_key="none")
        reply = await client.chat.completions.create(model="any", messages=[{"role": "user", "content": answer}])
        return reply.choices[0].message.content

    for _ in range(2):
        report = batch(str.upper, numbered(2), "out", score=score)
    assert (report.score, report.judge_usage["usd"], len(server.requests)) == (0.5, 0.02, 2)


def test_judges_fill_the_calls_in_flight_but_never_beside_rows_and_results_keep_their_order():
    flying, seen, full = [], [], asyncio.Event()

    @effect
    async def call(name: str) -> int:
        flying.append(name)
        seen.append(list(flying))
        if name.startswith("judge"):
            full.set() if len(flying) == 3 else await asyncio.wait_for(full.wait(), 60)
        await asyncio.sleep(0.15 if name in ("r4", "judge r1 0") else 0)
        flying.remove(name)
        return int(name.split()[-2:][0][1:])

    async def score(answer, row):
        return max(await asyncio.gather(*(call(f"judge {row['text']} {it}") for it in range(2))))

    batch(call, numbered(4), "out", score=score, max_in_flight=3)
    assert column("score") == [1, 2, 3, 4] and max(map(len, seen)) == 3
    assert all(len({name[0] for name in names}) == 1 for names in seen)


def test_a_judge_that_asks_a_person_is_an_error_and_pays_nothing_to_ask_again():
    async def score(answer, row):
        await sys.modules["teams"].model(answer)
        return await question("Is it good?", bool)

    for retry, paid in ((False, 1), (False, 1), (True, 2)):
        report = batch("teams:shouter", ["a"], "out", score=score, retry_failed=retry)
        assert "Is it good?" in report.problems[0] and len(calls()) == paid


@pytest.mark.parametrize("scorer", ["checks:awaiting", "checks:blocking"])
@pytest.mark.parametrize("seed", range(2))
def test_through_crashes_and_rising_caps_only_lost_calls_are_made_again_and_no_cap_is_passed(scorer, seed):
    write_requests(list("abcd"))
    random, crashes, cents, report = Random(seed), 0, 0, {"score_errors": 1}
    while report["score_errors"]:
        if random.random() < 0.6:
            write({f"{random.choice('ABCD')}-{random.randint(1, 3)}.crash": ""})
        cents += random.randint(0, 4)
        try:
            words = *JUDGED, scorer, "--max-usd", cents / 100, "--max-in-flight", 1, "--min-score", 2
            report = data(*words, code=1)
        except BaseException as error:
            assert type(error).__name__ == "Crash"
            crashes += 1
        assert not Path("calls.txt").exists() or len(calls()) <= cents
    assert crashes and (len(set(calls())), len(calls())) == (12, 12 + crashes)
    assert (report["score"], report["judge_usage"]["usd"], report["lost_usd"]) == (1, 0.12, crashes / 100)


@pytest.mark.slow
@pytest.mark.parametrize("scorer", ["checks:awaiting", "checks:blocking"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "Ctrl-C"])
def test_a_batch_that_is_stopped_while_it_judges_pays_again_only_for_the_call_in_flight(scorer, number):
    write_requests(["a", "b", "c"])
    Path("B-2.hold").touch()
    words = *JUDGED, scorer, "--max-in-flight", "1"
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        first = process.stderr.readline()
        process.send_signal(number)
        said = process.stderr.read()
    assert first == "holding\n" and "Traceback" not in said
    Path("B-2.hold").unlink()
    report = data(*words)
    assert repeated() == {"B/2": 2} and (report["judge_usage"]["usd"], report["lost_usd"]) == (0.09, 0.01)
