"""Batches and searches on real workers, and what happens when a process dies."""

import os
import pickle
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.batches import TEAMS, calls, column, dask_cluster, numbered, write_requests
from support.command import COMMAND, callboard, data, folder, hear_ctrl_c, refusal, write  # noqa: F401

from callboard.cli import batch
from callboard.cli._batch import _workers
from callboard.cli._batch._code import library, run_checked, team_code
from callboard.cli._errors import BadInput
from callboard.cli._teams._source import TeamSource

pytestmark = pytest.mark.slow  # they start processes

ACT = "batch", "teams:actor", "in.jsonl", "--out", "out"

SEARCHED = """\
from callboard.actors import Agent
from callboard.patterns import Router
from callboard.runtime._core import choose

desk = Router(Agent("desk", lambda view: "ab"[len(view.task) % 2]), routes={"a": str.upper, "b": str.lower})
rare = Agent("rare", lambda view: str(1 / sum(choose("a coin", 2) != 1 for _ in range(8))))
"""


@pytest.fixture(autouse=True)
def teams(folder):  # noqa: F811
    table = "".join(f"{'x' * size},a\n" for size in range(1, 251))
    write({"teams.py": TEAMS, "searched.py": SEARCHED, "table.csv": f"request,route\n{table}"})


def runs_of_each():
    return Counter(request for request, _ in calls())


def searches(*where):
    explored = data("explore", "searched:rare", "--strategy", "uniform", "--seed", "3", *where, code=1)
    return explored, data("routes", "searched:desk", "table.csv", *where, code=1)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "Ctrl-C"])
def test_a_stopped_batch_goes_on_and_repeats_no_finished_row(number):
    write_requests(requests := ["a", "b", "hang", "c"])
    Path("hold").touch()
    command = [*COMMAND, *ACT, "--max-in-flight", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        first = process.stderr.readline()
        process.send_signal(number)
        said = process.stderr.read()
    assert first == "hanging\n"
    if number == signal.SIGINT:
        assert process.returncode == 1 and "the same command goes on" in said and "Traceback" not in said
    Path("hold").unlink()
    callboard(*ACT)
    assert column("answer") == [request.upper() for request in requests]
    assert runs_of_each() == {"a": 1, "b": 1, "hang": 2, "c": 1}
    assert len(set(calls())) == 4  # the effect that was repeated kept its key


def test_what_a_killed_batch_spent_counts_against_its_cap():
    write_requests(["a", "die", *numbered(9)])
    Path("fuse").touch()
    words = "batch", "teams:payer", "in.jsonl", "--out", "out", "--max-usd", "0.065", "--max-in-flight", "1"
    assert subprocess.run([*COMMAND, *words]).returncode == -signal.SIGKILL
    report = data(*words, code=1)
    assert (len(calls()), report["stops"]["done"], report["lost_usd"]) == (6, 5, 0.01)


def test_an_effect_that_must_not_repeat_is_not_repeated_unless_that_is_asked_for():
    write_requests(["a", "die", "b"])
    Path("fuse").touch()
    words = "batch", "teams:careful", "in.jsonl", "--out", "out", "--max-in-flight", "1"
    assert subprocess.run([*COMMAND, *words]).returncode == -signal.SIGKILL
    callboard(*words, code=1)
    assert column("answer") == ["A", None, "B"] and "repeatable=False" in column("reason")[1]
    assert runs_of_each() == {"a": 1, "die": 1, "b": 1}
    callboard(*words, "--retry-failed")


def test_a_row_that_kills_every_worker_fails_alone():
    write_requests(["a", "poison", "b"])
    report = data(*ACT, "--workers", "1", "--max-in-flight", "1", code=1)
    assert column("answer") == ["A", None, "B"] and "Its worker died" in report["problems"][0]
    assert runs_of_each() == {"a": 1, "poison": 3, "b": 1}


def digests(out, **where):
    """On workers, the row in the middle kills the first that it gets."""
    write({"shouts.txt": "", "fuse": ""} if where else {"shouts.txt": ""})
    assert batch("teams:shouter", [*numbered(30), "die", *numbered(60)[30:]], out, **where).done
    assert not Path("fuse").exists()
    assert len(Path("shouts.txt").read_text().split()) <= 61 + 2  # each worker may lose the row that it was on
    return column("digest", out)


def test_a_pool_that_loses_a_worker_gives_the_same_digests():
    alone = digests("process")
    assert digests("pool", workers=2) == alone and len(set(alone)) == 61


def test_searches_give_the_same_reports_in_a_pool():
    explored, routed = searches()
    assert explored["runs"] > 101 and routed["correct"] == 125  # each is past a worker's first share
    assert searches("--workers", "2") == (explored, routed)


def test_a_dask_cluster_gives_the_same_though_a_worker_is_killed_and_refuses_other_code():
    pytest.importorskip("distributed")
    with dask_cluster() as address:
        assert digests("dask", cluster=address) == digests("process")
        assert searches("--cluster", address) == searches()
        capped = "routes", "searched:desk", "table.csv", "--max-turns", "210"
        assert data(*capped, "--cluster", address, code=1) == data(*capped, code=1)

        write_requests(["a"])
        write({"searched.py": SEARCHED + "# changed since the workers imported it\n"})
        del sys.modules["searched"]
        said = refusal("batch", "searched:desk", "in.jsonl", "--out", "out", "--cluster", address)
        assert said.count("has other code in searched.py") == 2 and "The worker 1 (process" in said

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_workers, "library", lambda: ("99.0", ""))
            assert f"The worker 0 has Callboard {library()[0]}, not 99.0" in refusal(
                *ACT[:-1], "v", "--cluster", address
            )


@pytest.mark.parametrize(("version", "said"), [("99.0", "not 99.0"), (None, "another build of Callboard")])
def test_a_worker_with_another_callboard_says_who_it_is_before_it_unpickles(version, said):
    with pytest.raises(BadInput, match=rf"process {os.getpid()} on .*{said}"):
        run_checked((version or library()[0], "another digest"), {}, b"no pickle", b"no pickle")


def test_the_code_that_is_checked_takes_in_a_teams_own_imports_and_its_tools():
    write({"desk.py": "import json\nfrom shop import clerk\n"})
    source = TeamSource("desk:clerk")
    code = team_code(source)
    assert set(code) == {"desk.py", "shop.py"}
    assert set(team_code(TeamSource("team.yml", "tools: {pay: 'shop:pay'}", ("teams:act",)))) == {"shop.py", "teams.py"}
    with pytest.raises(BadInput, match="has other code in shop.py"):
        run_checked(library(), {**code, "shop.py": ""}, pickle.dumps(source), pickle.dumps((int, (), {})))


def test_workers_and_a_cluster_do_not_go_together_and_an_address_needs_a_port():
    pytest.importorskip("distributed")
    write_requests(["a"])
    assert "not both" in refusal(*ACT, "--workers", "2", "--cluster", "tcp://127.0.0.1")
    assert "not a scheduler's address" in refusal(*ACT, "--cluster", "")


def test_what_passes_between_releases_keeps_its_pickled_name():
    for thing, module in (
        (run_checked, "_batch._code"),
        (_workers._refusal, "_batch._workers"),
        (BadInput, "_terminal"),
    ):
        assert pickle.dumps(thing, 0).startswith(f"ccallboard.cli.{module}\n{thing.__name__}\n".encode())
    assert str(pickle.loads(pickle.dumps(BadInput("No.")))) == "No."


def test_the_code_that_is_checked_takes_in_late_imports_and_folders_without_an_init():
    Path("helpers").mkdir()
    write({"desk.py": "def team(request):\n    import helpers.late\n"})
    write({"helpers/late.py": "from . import text\n", "helpers/text.py": "", "helpers/unused.py": ""})
    assert set(team_code(TeamSource("desk:team"))) == {"desk.py", "helpers/late.py", "helpers/text.py"}


def test_a_batch_needs_nothing_of_the_terminal():
    code = """
import sys, callboard.cli._batch._job, callboard.cli._batch._routing, callboard.cli._batch._report
assert not {"click", "rich", "callboard.cli._render", "callboard.cli._commands"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
