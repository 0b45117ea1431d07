import os
import runpy
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def server(folder):
    """A real process, which is killed at the end."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, "-m", "uvicorn", "web_app:app", "--fd", str(fd), "--log-level", "warning"]
        environment = {**os.environ, "DESK_FOLDER": str(folder)}
        with subprocess.Popen(command, cwd=EXAMPLES, env=environment, pass_fds=[fd]) as process:
            try:
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield client
            finally:
                process.kill()


def test_an_approval_outlives_a_killed_server(tmp_path):
    with server(tmp_path) as client:
        (asked,) = client.post("/tickets/17", json={"text": "Please refund A17"}).json()["questions"]
        assert client.post("/tickets/18", json={"text": "Hello"}).json()["answer"] == "I can help with refunds."
    assert not (tmp_path / "ledger.txt").exists()
    with server(tmp_path) as client:
        assert list(client.get("/waiting").json()) == ["17"]
        assert client.post("/tickets/17", json={"text": "Please refund B2"}).status_code == 409
        assert client.post("/tickets/17/answers", json={asked: "maybe"}).status_code == 422
        assert client.post("/tickets/99/answers", json={asked: True}).status_code == 404
        for _ in range(2):
            assert client.post("/tickets/17/answers", json={asked: True}).json()["answer"] == "Order A17 is refunded."
        assert client.get("/waiting").json() == {}
    assert len((tmp_path / "ledger.txt").read_text().splitlines()) == 1


def test_the_example_prints_one_refund(capsys):
    runpy.run_path(str(EXAMPLES / "web_app.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == 'waiting: May clerk call refund with {"order": "A17"}?'
    assert lines[2:] == [*["done: Order A17 is refunded."] * 2, "Ledger: 17:main/router/clerk:refund:1 A17"]
