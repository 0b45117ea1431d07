"""The benchmarks' actors get no special treatment, and every workload runs and checks its result."""

import asyncio
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from support.probes import dead_letters

from callboard.actors import ActorFailed, Unhandled, settle, spawn
from callboard.runtime import Journal, StepLimit, Unrecordable, explore, rehearse, simulate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")

if sys.platform == "linux":
    sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
    import floors
    import ours
    import players

    PLAYERS = [players.Player, players.AsyncPlayer, players.WaitingPlayer]
else:
    PLAYERS = []

each_player = pytest.mark.parametrize("player", PLAYERS)


@pytest.mark.parametrize("case", ours.CASES if PLAYERS else [], ids=" ".join)
def test_a_workload_runs_and_reports_a_rate(case):
    ours.RESULT.clear()
    ours.CASES[case](1000 if case[0] == "timers" else 6)
    assert ours.RESULT["per_s"] > 0


@pytest.mark.parametrize("case", floors.CASES if PLAYERS else [], ids=" ".join)
def test_a_floor_runs_and_reports_a_rate(case):
    floors.RESULT.clear()
    floors.CASES[case](3)
    assert floors.RESULT["per_s"] > 0


@each_player
def test_every_ball_is_recorded_in_order_with_its_cause(player):
    balls = simulate(players.rally, player, 50).transcript.filter("message")[2:]
    assert [event.data["message"]["value"] for event in balls] == list(range(1, 51))
    assert [event.cause for event in balls[1:]] == [event.seq for event in balls[:-1]]


@each_player
def test_the_rally_holds_in_every_order(player):
    async def main():
        assert await players.rally(player, 4) == [4]

    report = explore(main, strategy="exhaustive")
    assert (report.complete, report.failure) == (True, None)


@each_player
def test_a_ball_is_a_value(player):
    async def main():
        seen, load = [], [2]
        ref = spawn(player, [1], seen)
        with pytest.raises(Unrecordable, match=r"Ball\.value"):
            ref.tell(players.Ball(object()))
        ref.tell(players.Ball(load))
        load.append(3)
        await settle()
        return seen

    assert simulate(main).result == [[2]]


@each_player
def test_a_failure_is_never_silent(player):
    async def main(message, rule):
        ref = spawn(player, 5, [], on_failure=rule)
        ref.tell(message)
        with pytest.raises(ActorFailed):
            await ref.ask(players.Ball(9))

    with pytest.raises(Unhandled):
        simulate(main, "no ball", "escalate")
    with pytest.raises(TypeError):
        simulate(main, players.Ball("no number"), "escalate")
    run = simulate(main, players.Ball("no number"), "stop")
    assert dead_letters(run) == [({"$": "Ball", "value": 9}, "the actor has stopped")]


@each_player
def test_an_endless_rally_meets_the_limit(player):
    with pytest.raises(StepLimit, match="main/a"):
        simulate(players.rally, player, 10**9, max_steps=300)


@pytest.mark.slow
def test_the_copies_of_a_sleeping_run_are_real_runs(address):
    import service
    import service_runs

    async def main():
        async with service.service(address) as (journal, _):
            await service.put_to_sleep(journal, 2)
        service.multiply_sleepers(address, 6)
        return await service.claim_times([address], 2)

    assert asyncio.run(main())[0] > 0
    runs = [run for run in Journal(address).runs("waiting") if run.wakes_at]
    assert len(runs) == 6
    assert [check.status for check in rehearse(address, service_runs.sleeper, run_id=runs[-1].id)] == ["resumes"]


@pytest.mark.slow
def test_each_of_our_engines_reports_a_rate(address, monkeypatch):
    import service_engines

    monkeypatch.setattr(service_engines, "SECONDS", {2: 0})
    for engine in ("ours_live", "ours_served", "ours_served_apart"):
        assert asyncio.run(service_engines.measure(engine, address))[2]["per_s"] > 0
    assert {run.status for run in Journal(address).runs()} == {"done"}


def test_the_chats_model_refuses_a_request_without_an_earlier_result():
    import chat_scripts

    script = chat_scripts.made_up(random.Random(0))
    whole = script.messages[:-1]
    assert chat_scripts.respond(script, whole)[0] == 200
    for lost in (message for message in whole if message["role"] == "tool"):
        assert chat_scripts.respond(script, [it for it in whole if it is not lost])[0] == 400
    assert script.calls


@pytest.mark.slow
@pytest.mark.parametrize("player", ["callboard", "callboard-journal", "hosted-messages", "hosted-chats"])
def test_chats_are_played_whole_and_report_a_rate(player):
    pytest.importorskip("pydantic_ai")
    printed = subprocess.check_output([sys.executable, Path(ours.__file__).with_name("chats.py"), player, "1"])
    assert json.loads(printed)["per_s"] > 0
