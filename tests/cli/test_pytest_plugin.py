import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PLUGIN = "callboard.cli._pytest_plugin"


@pytest.fixture
def run(tmp_path):
    """Runs pytest, with the plugin beside anyio's, in a project of its own."""

    def run(*args, **env):
        plugins = ["-p", PLUGIN, "-p", "anyio.pytest_plugin", "-p", "no:cacheprovider"]
        env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CI": "", "COLUMNS": "200", **env}
        command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-W", "error", *plugins, *args]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout

    return run


def test_the_package_declares_the_plugin():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["pytest11"] == {"callboard": PLUGIN}


def test_it_imports_none_of_the_library_until_it_is_used(run, tmp_path):
    (tmp_path / "test_idle.py").write_text(
        "import sys\ndef test_idle():\n"
        f"    assert {{m for m in sys.modules if m.startswith('callboard.')}} == {{'callboard.cli', '{PLUGIN}'}}\n"
    )
    assert "1 passed" in run()


MARKED = """
import asyncio, anyio, pytest
from callboard.runtime import effect, now, rng

pytestmark = pytest.mark.anyio
runs = []

@pytest.fixture
def anyio_backend():
    return "asyncio"

@effect
async def price() -> int: ...

async def test_anyio_keeps_its_own_tests():
    assert isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop)

class TestInAClass:
    @pytest.mark.parametrize("hours", [1, 24])
    @pytest.mark.callboard(stand_ins={price: 9})
    async def test_clock(self, hours, tmp_path):
        await anyio.sleep(hours * 3600)
        assert (now(), await price(), tmp_path.is_dir()) == (hours * 3600, 9, True)

@pytest.mark.callboard
async def test_skip():
    pytest.skip("not today")

@pytest.mark.callboard
async def test_seed():
    assert rng().random() == __import__("random").Random("7:main").random()

@pytest.mark.callboard(1000)
async def test_runs():
    runs.append(1)

def test_the_option_set_the_runs():
    assert len(runs) == 5 + 1  # and the run-twice check
"""


def test_the_marker_runs_on_the_kernel_beside_anyio_and_obeys_the_options(run, tmp_path):
    (tmp_path / "test_marked.py").write_text(MARKED)
    assert "6 passed, 1 skipped" in run("--callboard-seed=7", "--callboard-runs=5")


RACY = """
import asyncio, pytest
from callboard.runtime import record

@pytest.mark.callboard(runs=100, seed=3)
async def test_order():
    done = []
    async def work(name):
        await asyncio.sleep(1)
        record("worked", name=name)
        done.append(name)
    await asyncio.gather(work("a"), work("b"))
    assert done == ["a", "b"]
"""


def test_a_failure_under_xdist_prints_the_last_events_and_a_command_that_repeats_it(run, tmp_path):
    (tmp_path / "test_racy.py").write_text(RACY)
    found = run("-p", "xdist.plugin", "-n", "1")
    assert "1 failed" in found and "It is the default run, except that" in found
    assert re.search(r"last events.*worked  name='b'.*worked  name='a'", found, re.DOTALL)
    _, *args = shlex.split(re.search(r"Run it again with: (.*)", found)[1])
    again = run(*args)
    assert "assert ['b', 'a'] == ['a', 'b']" in again and "Found in run" not in again


CUT_OFF = """
import pytest
from callboard.actors import Actor, on, spawn

class Echo(Actor):
    @on
    def echo(self, message: str):
        return message

@pytest.mark.callboard(faults=["partition"])
async def test_echo():
    assert await spawn(Echo, name="far echo").ask("hello", timeout=1) == "hello"
"""


@pytest.mark.slow
def test_the_command_that_is_printed_repeats_a_partition(run, tmp_path):
    (tmp_path / "test_cut_off.py").write_text(CUT_OFF)
    found = run()
    assert "far echo was cut off from the rest" in found
    _, *args = shlex.split(re.search(r"Run it again with: (.*)", found)[1])
    again = run(*args)
    assert "a partition cut it off" in again and "did not answer" in again and "Found in run" not in again


HOSTED = """
import httpx, pytest
from callboard.actors import hosted

ANSWER = {"choices": [{"message": {"role": "assistant", "content": "Real."}, "finish_reason": "stop"}]}
sent = []

@hosted
async def desk(task):
    transport = httpx.MockTransport(lambda request: sent.append(1) or httpx.Response(200, json=ANSWER))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        body = {"model": "m", "messages": [{"role": "user", "content": task}]}
        return (await client.post("/v1/chat/completions", json=body)).json()["choices"][0]["message"]["content"]

@pytest.mark.callboard(runs=5, stand_ins={"model": "Scripted."})
@hosted
async def test_a_hosted_test(tmp_path):
    assert await desk("Well?") == "Scripted." and tmp_path.is_dir()

def test_recorded(recording, golden, request):
    run = recording(desk, "Well?")
    golden(run.transcript.turns())
    assert (run.result, len(sent)) == ("Real.", request.config.getoption("callboard_record"))

@pytest.mark.callboard(faults=["cut_off"], stand_ins={"model": "Scripted."})
async def test_cut_off():
    await desk("Well?")
"""


@pytest.mark.slow
def test_a_hosted_function_is_explored_recorded_and_compared(run, tmp_path):
    (tmp_path / "test_hosted.py").write_text(HOSTED)
    assert "1 failed, 2 passed" in run("--callboard-record")
    assert (tmp_path / "golden/test_hosted/test_recorded.txt").read_text() == "desk\n  task: Well?\n  reply: Real.\n"
    found = run(CI="true")
    assert "1 failed, 2 passed" in found and "gave a reply that was cut off" in found
    _, *args = shlex.split(re.search(r"Run it again with: (.*)", found)[1])
    assert "RemoteProtocolError" in run(*args)


GOLDEN = """
import os, pytest
from callboard.actors import Agent, Scripted
from callboard.runtime import simulate

run = simulate(Agent("clerk", Scripted([os.environ["REPLY"]])), "Price?")

def test_bytes(golden):
    golden(run)

@pytest.mark.parametrize("label", ["a/b", "a:b"])
def test_turns(golden, label):
    golden(run.transcript.turns())
"""


@pytest.mark.slow
def test_golden_files_are_written_compared_and_rewritten(run, tmp_path):
    (tmp_path / "test_g.py").write_text(GOLDEN)
    missing = run(REPLY="$90", CI="true")
    assert "3 failed" in missing and "is missing" in missing and not (tmp_path / "golden").exists()

    first = run(REPLY="$90")
    files = sorted((tmp_path / "golden" / "test_g").iterdir())
    assert "3 passed" in first and len(files) == 3 and all(str(file) in first for file in files)
    assert files[1].read_text() == "clerk\n  task: Price?\n  reply: $90\n"

    changed = run(REPLY="$95")
    assert "3 failed" in changed and "-  reply: $90" in changed and "+  reply: $95" in changed
    assert "reply: '$90' != '$95'" in changed and "test_g.py::test_bytes --callboard-update" in changed

    assert "3 passed" in run("--callboard-update", REPLY="$95")
    for file in files:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert "3 passed" in run(REPLY="$95", CI="true")


RECORDED = """
import os, pytest
from callboard.runtime import effect

@effect
def model(prompt: str) -> str:
    with open("calls", "a") as calls:
        calls.write("call;")
    return prompt.upper()

async def main():
    return await model(os.environ["PROMPT"])

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_model(recording, anyio_backend):
    assert recording(main).result == "HI"
"""


def test_a_recording_calls_out_only_on_the_flag(run, tmp_path):
    (tmp_path / "test_r.py").write_text(RECORDED)
    assert "There is no recording" in run(PROMPT="hi") and not (tmp_path / "calls").exists()
    assert "1 passed" in run("--callboard-record", PROMPT="hi")
    assert "1 passed" in run(PROMPT="hi")
    parted = run(PROMPT="hello")
    assert "'hi' != 'hello'" in parted and "record again with: pytest" in parted
    assert (tmp_path / "calls").read_text() == "call;"


BESIDE_ASYNCIO = """
import asyncio, pytest
from callboard.runtime import now

@pytest.mark.asyncio
async def test_pytest_asyncio_keeps_its_own_tests():
    assert isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop)

@pytest.mark.callboard
async def test_clock(tmp_path):
    await asyncio.sleep(3600)
    assert (now(), tmp_path.is_dir()) == (3600, True)

@pytest.mark.asyncio
class TestInAClass:
    @pytest.mark.parametrize("hours", [1, 24])
    @pytest.mark.callboard(5)
    async def test_explored(self, hours):
        await asyncio.sleep(hours * 3600)
        assert now() == hours * 3600

@pytest.mark.callboard
async def test_that_fails():
    assert now() == 1
"""


@pytest.mark.parametrize("mode", ["auto", "strict"])
def test_the_marker_runs_on_the_kernel_beside_pytest_asyncio(run, tmp_path, mode):
    pytest.importorskip("pytest_asyncio")
    (tmp_path / "test_beside.py").write_text(BESIDE_ASYNCIO)
    options = [f"--asyncio-mode={mode}", "-o", "asyncio_default_fixture_loop_scope=function"]
    found = run("-p", "pytest_asyncio.plugin", *options)
    assert "1 failed, 4 passed" in found and "assert 0.0 == 1" in found
