"""`worker`, and the commands that start, steer and look after its runs, on both stores."""

import asyncio
import datetime as dt
import json
import runpy
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.command import COMMAND, callboard, data, folder, hear_ctrl_c, refusal, write  # noqa: F401
from support.model_server import ModelServer, Status

from callboard.runtime import Journal

APP = """\
import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from callboard.actors import Agent, Model
from callboard.runtime import current_effect, effect, previous_result, question, receive, wall_sleep


@dataclass
class Order:
    cents: int


@effect
async def till() -> str:
    return current_effect().deps


@effect
async def slow() -> str:
    print("In flight.", flush=True)
    while not Path("go").exists():
        await asyncio.sleep(0.01)
    with Path("acts.txt").open("a") as file:
        file.write("acted")
    return "acted"


@asynccontextmanager
async def deps():
    yield "till 4"
    Path("closed").touch()


async def charge(order: Order):
    return f"{order.cents} at {await till()}"


async def chat(text):
    last = await previous_result(dict)
    return f"{last['answer'] if last else ''}{text}"


async def listen(text):
    try:
        return [await receive(str), await receive(dict[str, int])]
    finally:
        await tidy()


@effect
def tidy() -> None:
    Path("tidied").touch()


async def nap(text):
    await wall_sleep(float(text))
    return "awake"


async def ask(text):
    return await question("Your name?", str, expires=3600)


async def act(text):
    return await slow()


echo = Agent("echo", lambda view: f"{view.task}!")
real = Agent("real", Model("openai:any", retries=0))
teams = {"billing": charge, "parrot": echo}
number = 4
"""


@pytest.fixture(autouse=True)
def app(folder):  # noqa: F811
    write({"app.py": APP})


def statuses(address):
    return {run.id: run.status for run in Journal(address).runs()}


def work(address, *words, until):
    """Runs the worker in this process, and sends it SIGTERM once these runs have these statuses.

    Gives its standard output, and the lines that it logged.
    """
    ended = threading.Event()

    def stop():
        deadline = time.monotonic() + 60  # only so that a broken test does not hang
        while not (ended.is_set() or time.monotonic() > deadline or until.items() <= statuses(address).items()):
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    before = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with ThreadPoolExecutor(1) as thread:
            stopping = thread.submit(stop)
            try:
                result = callboard("worker", address, *words)
            finally:
                ended.set()
            stopping.result()
    finally:
        signal.signal(signal.SIGTERM, before)
    assert until.items() <= statuses(address).items(), result.output
    return result.stdout, [line for line in result.stderr.splitlines() if not line.startswith("Stopping")]


def start(address, team, request, run_id, *words):
    result = callboard("run", team, request, "--journal", address, "--run-id", run_id, "--detach", *words)
    assert result.stdout == f"{run_id}\n"


def answer_of(address, run_id):
    return data("show", address, "--run-id", run_id)["answer"]


def ids(address, *words):
    return [row["id"] for row in data("runs", address, *words)["runs"]]


@pytest.mark.slow
def test_a_worker_takes_runs_of_python_and_of_the_command_under_one_name(address):
    journal = Journal(address)
    start(address, "parrot=app:echo", "Hi", "command")
    start(address, "team.yml", "Which?", "file", "--script", "script.yml")
    start(address, "app:nap", "0", "unserved")
    asyncio.run(journal.start("parrot", "Ho", run_id="python"))
    asyncio.run(journal.start("billing", runpy.run_path("app.py")["Order"](40), run_id="typed"))
    assert ids(address, "--status", "queued") == ["command", "file", "unserved", "python", "typed"]

    done = dict.fromkeys(("command", "file", "python", "typed"), "done")
    result = work(address, "app:teams", "team.yml", "--deps", "app:deps", "--at-once", 2, until=done)
    assert result == (f"Ready: serving billing, judge, parrot from {journal.path}.\n", [])
    assert [answer_of(address, it) for it in done] == ["Hi!", "Go annual.", "Ho!", "40 at till 4"]
    assert statuses(address)["unserved"] == "queued" and Path("closed").exists()
    assert data("replay", address, "team.yml", "--run-id", "file")["same"]


def test_a_run_that_began_here_is_answered_without_its_team_and_ends_on_a_worker(address):
    callboard("run", "hotel=shop:clerk", "A room.", "--journal", address, "--run-id", "A", code=1)
    assert data("resume", address, "hotel=shop:clerk", "--check")["resumes"] == 1
    assert "Answer yes or no" in refusal("answer", address, "perhaps", "--detach")
    assert "nothing to put back" in refusal("resume", address, "--detach")
    assert data("answer", address, "yes", "--set", "euros=30", "--detach") == {"run_id": "A"}
    work(address, "hotel=shop:clerk", until={"A": "done"})
    assert answer_of(address, "A").endswith("paid 30") and Path("booked.txt").read_text() == "A\n"


def test_a_run_keeps_its_served_name_when_it_is_resumed_here(address):
    asyncio.run(Journal(address).start("desk", "Hi", run_id="A"))
    said = callboard("resume", address, "desk=app:ask", code=1).stderr
    assert "desk=app:ask ANSWER" in said and data("runs", address)["runs"][0]["team"] == "desk"


@pytest.mark.slow
def test_messages_and_a_cancellation_wait_in_the_journal(address):
    for run_id in ("A", "B"):
        start(address, "app:listen", "Hi", run_id)
    for _ in range(2):
        callboard("send", address, "{not JSON", "--run-id", "A", "--key", "first")
    assert "not JSON" in refusal("send", address, "{not JSON", "--run-id", "A", "--data")
    assert "no run 'C'" in refusal("send", address, "Hi", "--run-id", "C")
    assert "no run 'C'" in refusal("cancel", address, "--run-id", "C")
    assert len(asyncio.run(Journal(address).handle("A").unread())) == 1
    work(address, "app:listen", until={"A": "waiting", "B": "waiting"})

    callboard("cancel", address, "--run-id", "B", "--reason", "Closing time.")
    work(address, "app:listen", until={"B": "cancelled"})
    assert "has ended" in refusal("send", address, "Late", "--run-id", "B")
    assert "Closing time." in data("show", address, "--run-id", "B")["reason"] and Path("tidied").exists()
    callboard("send", address, '{"cents": 5}', "--run-id", "A", "--data")
    work(address, "app:listen", until={"A": "done"})
    assert answer_of(address, "A") == ["{not JSON", {"cents": 5}]


@pytest.mark.slow
def test_a_session_goes_in_order_and_is_listed_in_pages_and_deleted(address):
    for run_id in "abc":
        start(address, "app:chat", run_id, run_id, "--session", "ann")
    start(address, "app:chat", "x", "x", "--session", "bob")
    work(address, "app:chat", until={"c": "done", "x": "done"})
    assert (answer_of(address, "c"), answer_of(address, "x")) == ("abc", "x")
    told = callboard("show", address, "--run-id", "b").stdout + callboard("show", address, "--run-id", "a").stdout
    assert "read the result of the session's last run" in told and "found no earlier result" in told

    first = data("runs", address, "--session", "ann", "--limit", 2)
    assert [(row["id"], row["session"]) for row in first["runs"]] == [("a", "ann"), ("b", "ann")]
    listing = callboard("runs", address, "--session", "ann", "--limit", 2).stdout
    assert "\n  session: ann\n" in listing and listing.endswith(f"--after {first['next']}\n")
    assert data("delete", address, "--run-id", "b") == {"deleted": 1}  # the cursor outlives its run
    last = data("runs", address, "--session", "ann", "--limit", 1, "--after", first["next"])
    assert ([row["id"] for row in last["runs"]], last["next"]) == (["c"], None)

    start(address, "app:chat", "y", "y")
    assert "Say which runs" in refusal("delete", address)
    assert "not an age" in refusal("delete", address, "--older-than", "30")
    assert ids(address, "--older-than", "1h") == [] and data("delete", address, "--older-than", "1h") == {"deleted": 0}
    assert callboard("delete", address, "--session", "ann").stdout == "Deleted 2 runs.\n"
    assert data("delete", address, "--older-than", "0s") == {"deleted": 1} and ids(address) == ["y"]
    assert data("delete", address, "--status", "queued") == {"deleted": 1}


def test_a_run_that_is_refused_is_set_aside_with_the_reason_and_put_back(address):
    callboard("run", "shop:clerk", "A room.", "--journal", address, "--run-id", "A", code=1)
    callboard("answer", address, "yes", "--detach")
    write({"changed.py": Path("shop.py").read_text().replace('room="A"', 'room="B"')})
    _, [logged] = work(address, "changed:clerk", until={"A": "aside"})
    assert "aside" in logged
    listing = callboard("runs", address, "--status", "aside").stdout
    assert "set aside: " in listing and "book" in listing and "--detach" in listing

    [verdict] = data("resume", address, "changed:clerk", "--check", code=1)["runs"]
    accept = [word for it in verdict["ids"] for word in ("--accept", it)]
    assert accept[1] in listing and "accept=" not in listing
    assert data("resume", address, "--detach", *accept) == {"run_id": "A"} and statuses(address) == {"A": "queued"}
    work(address, "changed:clerk", until={"A": "done"})
    assert Path("booked.txt").read_text() == "A\nB\n"


@pytest.mark.slow
def test_a_worker_needs_the_runs_server_and_retries_after_its_outage(address):
    with ModelServer([Status(503), "Hello."]) as server:
        url = "--base-url", server.base_url("openai")
        start(address, "app:real", "Hi", "A", *url)
        _, [logged] = work(address, "app:real", until={"A": "aside"})
        assert "--base-url" in logged
        callboard("resume", address, "--detach")
        work(address, "app:real", *url, until={"A": "done"})
        assert ids(address, "--stop", "failed") == ["A"]
        callboard("resume", address, "--detach", "--retry")
        work(address, "app:real", *url, until={"A": "done"})
    assert answer_of(address, "A") == "Hello." and data("replay", address, "app:real")["same"]


@pytest.mark.slow
def test_a_team_file_serves_a_run_of_python_with_the_workers_variables(address):
    write({"desk.yml": "agents:\n  - {id: desk, model: 'openai:any', instructions: 'You work in {{town}}.'}\n"})
    asyncio.run(Journal(address).start("desk", "Where?", run_id="A"))
    with ModelServer(["Here."]) as server:
        work(address, "desk.yml", "--var", "town=Ely", "--base-url", server.base_url("openai"), until={"A": "done"})
    assert answer_of(address, "A") == "Here." and "You work in Ely." in str(server.requests)


def test_a_run_says_until_when_it_sleeps(address):
    result = callboard("run", "app:nap", 3 * 86400, "--journal", address, "--run-id", "A", "--json", code=1)
    wakes_at, ending = Journal(address).run("A").wakes_at.astimezone(dt.UTC), json.loads(result.stdout)
    assert (ending["stop"], ending["wakes_at"]) == ("waiting", wakes_at.isoformat())
    assert f"Sleeping until {wakes_at:%Y-%m-%d %H:%M:%S} UTC" in result.stderr
    assert f"\n  wakes at: {wakes_at:%Y-%m-%d %H:%M}\n" in callboard("runs", address).stdout
    told = callboard("show", address).stdout
    assert (
        "main  sleeps for 3 days" in result.stderr
        and "main  sleeps for 3 days" in told
        and "Its stop is waiting" in told
    )

    asked = data("run", "app:ask", "Hi", "--journal", address, "--run-id", "B", code=1)
    assert "wakes_at" not in asked and "wakes_at" not in data("runs", address)["runs"][1]
    start(address, "app:nap", "0.01", "C")
    work(address, "app:nap", until={"C": "done"})
    assert "main  woke" in callboard("show", address, "--run-id", "C").stdout


def test_a_copy_goes_on_where_the_file_left_off(address):
    callboard("run", "shop:clerk", "A room.", "--journal", "old.db", "--run-id", "A", code=1)
    callboard("run", "app:echo", "Hi", "--journal", "old.db", "--run-id", "B")
    assert data("copy", "old.db", address) == {"copied": 2}
    assert data("runs", address) == data("runs", "old.db")
    assert data("diff", "old.db", address, "--run-id", "B")["first_event"] is None
    assert data("answer", address, "shop:clerk", "yes")["answer"] == "paid 40"
    assert Path("booked.txt").read_text() == "A\n"
    assert "would overwrite" in refusal("copy", "old.db", "./old.db")
    assert "team.yml" in refusal("copy", "old.db", "team.yml") and data("check", "team.yml")["ok"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("worker runs.db app:number", "is of type int"),
        ("worker runs.db app:echo echo=app:chat", "Two teams would be served as echo"),
        ("worker runs.db all=app:teams", "Leave out all="),
        ("worker runs.db app:echo --var a=b", "for a team file"),
        ("worker runs.db app:echo --base-url nowhere", "--base-url"),
        ("worker runs.db app:echo --deps app", "module:name"),
        ("worker runs.db app:echo --deps app:absent", "has no 'absent'"),
        ("worker runs.db app:echo --lease 0.01", "0.1 seconds"),
        (f"runs runs.db --session {'k' * 501}", "may have 500"),
        ("worker runs.db script.yml", "script.yml"),
        ("worker team.yml app:echo", "team.yml"),
        ("worker mysql://db/runs app:echo", "postgresql://"),
        ("run app:echo Hi --detach", "Give --journal"),
        ("run app:echo Hi --journal runs.db --session ann", "Give --detach"),
        ("run app:echo Hi --journal runs.db --detach --record run.jsonl", "Leave out --record"),
        ("resume runs.db", "Missing argument 'TEAM'"),
        ("resume runs.db app:echo --detach", "Leave out TEAM"),
        ("resume runs.db --detach --check", "Leave out --check"),
        ("answer runs.db app:echo", "Missing argument 'ANSWER'"),
        ("answer runs.db app:echo yes --detach", "Leave out TEAM"),
        ("send absent.db Hi --run-id A", "There is no journal"),
    ],
)
def test_bad_input_is_refused(words, said):
    assert said in refusal(*words.split())


@pytest.mark.slow
@pytest.mark.parametrize("signals", [[signal.SIGTERM], [signal.SIGINT], [signal.SIGTERM, signal.SIGINT]], ids=len)
def test_one_signal_lets_an_effect_finish_and_a_second_does_not(address, signals):
    start(address, "app:act", "Hi", "A")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "preexec_fn": hear_ctrl_c}
    with subprocess.Popen([*COMMAND, "worker", address, "app:act", "--grace", "600", "--json"], **pipes) as worker:
        try:
            assert json.loads(worker.stdout.readline())["names"] == ["act"]
            assert worker.stderr.readline() == "In flight.\n"
            worker.send_signal(signals[0])
            assert worker.stderr.readline().startswith("Stopping")
            if drains := len(signals) == 1:
                Path("go").touch()
            else:
                worker.send_signal(signals[1])
            assert (worker.wait(60), worker.stdout.read(), worker.stderr.read()) == (0 if drains else 1, "", "")
        finally:
            worker.kill()
    assert Path("acts.txt").exists() == drains
    Path("go").touch()
    work(address, "app:act", until={"A": "done"})
    assert Path("acts.txt").read_text() == "acted"
