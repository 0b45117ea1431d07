"""Batches with a journal, whose processes are really killed."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.batches import CHAINS, FAR_COMMAND, Provider, calls, dask_cluster, lost_calls, numbered, write_requests
from support.command import COMMAND, callboard, data, folder, hear_ctrl_c, write  # noqa: F401
from support.model_server import ModelServer
from support.postgres import PASSWORD

pytestmark = pytest.mark.slow

CHAIN = "batch", "chains:chain", "in.jsonl", "--out", "out", "--max-in-flight", "1", "--max-usd", "1"


@pytest.fixture(autouse=True)
def chains(folder):  # noqa: F811
    write({"chains.py": CHAINS})
    write_requests(["a", "b"])


def assert_only_the_lost_call_was_made_again(report):
    assert [name for name, _ in calls()] == ["a/1", "a/2", "a/3", "b/1", "b/2", "b/2", "b/3"]
    assert (report["usage"]["usd"], report["lost_usd"]) == (0.07, 0)


@pytest.mark.parametrize(
    ("address", "number"),
    [("sqlite", signal.SIGKILL), ("postgres", signal.SIGKILL), ("sqlite", signal.SIGINT)],
    indirect=["address"],
)
def test_a_batch_that_is_stopped_and_started_again_resumes_its_rows(address, number):
    Path("b-2.hold").touch()
    command = [*COMMAND, *CHAIN, "--journal", address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        first = process.stderr.readline()
        process.send_signal(number)
        said = process.stderr.read()
    assert first == "holding\n" and "Traceback" not in said
    Path("b-2.hold").unlink()
    assert_only_the_lost_call_was_made_again(data(*CHAIN, "--journal", address))


def test_a_pool_that_loses_a_worker_resumes_its_rows():
    Path("b-2.kill").touch()
    assert_only_the_lost_call_was_made_again(data(*CHAIN, "--journal", "runs.db", "--workers", "1"))


def test_the_rows_of_a_killed_dask_worker_resume_and_pay_for_no_finished_call_again(address):
    """On PostgreSQL the workers do not see the folder either."""
    distributed = pytest.importorskip("distributed")
    pytest.importorskip("openai")
    write_requests(numbered(4))
    victims = []

    def kill_at_the_first_verdict(number):
        while "Decide." in provider.prompts[number - 1] and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    provider = Provider(kill_at_the_first_verdict)
    with (
        open("dask.log", "w") as log,
        dask_cluster(log=log) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        ModelServer(default=provider) as server,
    ):
        victims += client.run(os.getpid).values()
        words = "batch", "team.yml", "in.jsonl", "--out", "out", "--cluster", cluster, "--journal", address
        command = FAR_COMMAND if "://" in address else COMMAND
        options = *provider.options(server), "--max-usd", "5", "--json"
        ended = subprocess.run([*command, *words, *options], capture_output=True, text=True)
        seen_by_dask = client.run_on_scheduler(lambda dask_scheduler: repr(dask_scheduler.transition_log))
    assert ended.returncode == 0 and not victims, ended.stderr
    report, lost = json.loads(ended.stdout), lost_calls()
    assert provider.repaid == 0 and len(set(provider.prompts)) == 12 < len(provider.prompts) <= 12 + lost
    assert (report["usage"]["usd"], report["lost_usd"]) == ((12 + 2 * lost) / 100, 0)
    for recording in Path("out/recordings/000").iterdir():
        callboard("replay", recording, "team.yml")
    assert "run_checked" in seen_by_dask and PASSWORD not in seen_by_dask + ended.stdout + ended.stderr
    assert [it for it in Path().rglob("*") if it.is_file() and PASSWORD.encode() in it.read_bytes()] == []
