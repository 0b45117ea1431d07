"""The first example works wherever it is pasted, and reaches for nothing."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parent.parent / "examples" / "first_actor.py"
PRINTS = "The total is 2, after 3600 virtual seconds."


def paste():
    runpy.run_path(str(EXAMPLE), run_name="__main__")


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_in_an_async_test(capsys, anyio_backend):
    paste()
    printed = capsys.readouterr().out
    assert PRINTS in printed
    assert "the same bytes: True" in printed


def test_in_an_async_web_handler(capsys):
    fastapi = pytest.importorskip("fastapi")
    from fastapi.testclient import TestClient

    app = fastapi.FastAPI()

    @app.get("/")
    async def handler():
        paste()

    with TestClient(app) as client:
        assert client.get("/").status_code == 200
    assert PRINTS in capsys.readouterr().out


def test_in_a_notebook():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel()
    messages = []
    try:
        reply = client.execute_interactive(EXAMPLE.read_text(), output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok"
    assert PRINTS in "".join(message["content"].get("text", "") for message in messages)


GUARD = """
import os, runpy, sys
def guard(event, args):
    if event.startswith("socket."):
        print(event, flush=True)
        os._exit(3)
sys.addaudithook(guard)
import callboard.actors, callboard.patterns, callboard.runtime
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def test_importing_and_running_opens_no_socket(tmp_path):
    def guarded(script):
        return subprocess.run([sys.executable, "-c", GUARD, script], capture_output=True, text=True)

    assert PRINTS in (result := guarded(EXAMPLE)).stdout
    assert result.returncode == 0
    (tmp_path / "control.py").write_text("import socket; socket.socket()")
    assert guarded(tmp_path / "control.py").returncode == 3
