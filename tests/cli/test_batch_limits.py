"""The dollar cap and the calls in flight, which hold for a whole batch."""

import threading
import time
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from pathlib import Path

import pytest
from support.batches import TEAMS, calls, column, numbered, results, write_requests
from support.command import callboard, data, folder, write  # noqa: F401
from support.model_server import ModelServer, Say

from callboard.actors import Price
from callboard.cli import batch
from callboard.cli._batch import _job, _routing, _workers
from callboard.cli._batch._chunk import Chunk

PAY = "batch", "teams:payer", "in.jsonl", "--out", "out"  # a cent a row, or 40 if it is "dear"


@pytest.fixture(autouse=True)
def teams(folder):  # noqa: F811
    write({"teams.py": TEAMS})


def test_a_cap_is_used_up_but_not_passed_and_a_higher_one_goes_on():
    write_requests(numbered(30))
    for _ in range(2):
        report = data(*PAY, "--max-usd", "0.205", code=1)
        assert (report["stops"], report["usage"]["usd"], len(calls())) == ({"done": 20, "budget": 10}, 0.2, 20)
    assert results()[-1]["reason"] == "The batch reached its cap first."
    assert data(*PAY, "--max-usd", "0.25", code=1)["stops"]["done"] == 25
    assert data(*PAY)["usage"]["usd"] == 0.3
    assert sorted(request for request, _ in calls()) == sorted(numbered(30))


def test_a_cap_of_nothing_calls_nothing():
    write_requests(numbered(3))
    assert data(*PAY, "--max-usd", "0", code=1)["stops"] == {"budget": 3}
    assert not Path("calls.txt").exists()


def test_a_priced_script_stops_at_the_cap_with_the_digests_that_it_has_without_one():
    write({"script.yml": "pro: [a]\ncon: [b]\njudge: [{reply: c, usd: 0.01}]\n"})
    capped = batch("team.yml", numbered(9), "capped", script="script.yml", max_usd="0.055")
    batch("team.yml", numbered(9), "out", script="script.yml")
    assert capped.stops == {"done": 5, "budget": 4}
    assert column("digest", "capped")[:5] == column("digest")[:5]


def test_a_row_that_outgrows_its_share_gets_a_larger_one():
    write_requests(["a", "dear", *numbered(20)])
    assert data(*PAY, "--max-usd", "1")["usage"]["usd"] == 0.61


def test_a_row_that_outgrows_its_share_after_acting_is_run_again_only_when_asked():
    write_requests(["a", "act-dear", *numbered(20)])
    for _ in range(2):
        assert data(*PAY, "--max-usd", "1", code=1)["stops"] == {"done": 21, "budget": 1}
    assert "--retry-failed" in column("reason")[1]
    assert [request for request, _ in calls()].count("act-dear") == 1
    data(*PAY, "--max-usd", "2", "--retry-failed")


class Losing(Executor):
    """Its worker dies as it finishes the first chunk that has several rows."""

    lost = False

    def submit(self, function, /, *args):
        future, result = Future(), function(*args)
        if not self.lost and isinstance(result, list) and len(result) > 1:
            self.lost = True
            future.set_exception(BrokenExecutor())
        else:
            future.set_result(result)
        return future


@pytest.fixture
def no_shared_disk(monkeypatch):
    monkeypatch.setattr(_job, "Chunk", lambda **fields: Chunk(**{**fields, "spool": "on-another-machine"}))


def test_without_a_shared_disk_an_effect_that_must_not_repeat_is_not_begun(no_shared_disk):
    report = batch("teams:careful", ["a"], "out", executor=Losing())
    assert "repeatable=False was not begun" in report.problems[0] and not Path("calls.txt").exists()


def test_without_a_shared_disk_a_lost_chunks_whole_share_counts_as_spent(no_shared_disk):
    report = batch("teams:payer", numbered(60), "out", executor=Losing(), workers=2, max_usd="0.42")
    assert report.lost_usd == 0.105 and report.stops == {"done": 31, "budget": 29}
    assert len(set(calls())) < len(calls()) <= 42


class Crowd:
    """Counts a server's calls in flight. The first are held until there are `size`, to show that so many can be."""

    def __init__(self, size):
        self.size, self.now, self.peak = size, 0, 0
        self._changed = threading.Condition()

    def __call__(self, seen):
        with self._changed:
            self.now += 1
            self.peak = max(self.peak, self.now)
            self._changed.notify_all()
            assert self._changed.wait_for(lambda: self.peak >= self.size, 60)
        time.sleep(0.02)  # room for a call too many to arrive
        with self._changed:
            self.now -= 1
        return "Yes."


def test_calls_in_flight_are_limited_over_all_workers_and_inside_a_row():
    pytest.importorskip("openai")
    fan = "agents: [{id: a}, {id: b}, {id: c}, {id: chair, orchestration: {mode: ensemble, members: [a, b, c]}}]"
    write({"team.yml": fan})
    crowd = Crowd(3)
    with ModelServer(default=crowd) as server, ThreadPoolExecutor(2) as executor:
        model = {"model": "openai:any", "base_url": server.base_url("openai"), "price": Price(input=1, output=1)}
        report = batch("team.yml", numbered(8), "out", executor=executor, max_in_flight=3, **model)
    assert report.done and (crowd.peak, len(server.requests)) == (3, 32)


def test_routes_divides_its_calls_in_flight_among_the_workers(monkeypatch):
    pytest.importorskip("openai")
    desk = "agents: [{id: a}, {id: b}, {id: desk, orchestration: {mode: specialization, specialists: {x: a, y: b}}}]"
    write({"team.yml": desk, "table.csv": "request,route\n" + "Hello,x\n" * 16})
    monkeypatch.setattr(_routing, "_SHARE", 4)
    monkeypatch.setattr(_workers, "_Pool", lambda source, size: _workers.Workers(source, executor, size))
    crowd = Crowd(4)
    with ModelServer(default=lambda seen: crowd(seen) and "x") as server, ThreadPoolExecutor(2) as executor:
        model = "--model", "openai:any", "--base-url", server.base_url("openai"), "--price", "1"
        callboard("routes", "team.yml", "table.csv", *model, "--workers", "2", "--max-in-flight", "4")
    assert crowd.peak == 4


def test_a_cap_holds_over_all_workers_by_the_providers_count():
    pytest.importorskip("openai")
    write({"team.yml": "agents: [{id: clerk}]"})
    with ModelServer(default=Say("Yes.", tokens=(0, 10))) as server, ThreadPoolExecutor(2) as executor:
        model = {"model": "openai:any", "base_url": server.base_url("openai"), "max_output_tokens": 10}
        cent_a_call = Price(input=0, output=1000)
        report = batch("team.yml", numbered(40), "out", executor=executor, max_usd="0.255", price=cent_a_call, **model)
    assert (len(server.requests), report.stops["done"], report.usage["usd"]) == (25, 25, 0.25)
