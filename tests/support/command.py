"""Runs the command: in this process, as a real one, or at a terminal."""

import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from callboard.cli._main import main

COMMAND = [sys.executable, "-m", "callboard.cli"]

DEBATE = """\
agents:
  - id: pro
  - id: con
  - id: judge
    systemPromptTemplate: Decide.
    orchestration: {mode: debate, participants: [pro, con], rounds: 1}
"""
SCRIPT = "pro: [Cheaper.]\ncon: [Riskier.]\njudge: [Go annual.]\n"

SHOP = """\
from pathlib import Path

from callboard.actors import Agent, Call, Scripted, tool
from callboard.runtime import effect


@effect
def book(room: str) -> str:
    with Path("booked.txt").open("a") as file:
        file.write(room + "\\n")
    return f"booked {room}"


async def pay(euros: int) -> str:
    return f"paid {euros}"


script = [Call("book", room="A"), Call("pay", euros=40), lambda view: view.history[-1].text]
clerk = Agent("clerk", Scripted(script), tools=[book, tool(pay, approval=True)])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A folder with a team and its script. What a command imports from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "CALLBOARD_")) or name in ("NO_COLOR", "FORCE_COLOR"):
            monkeypatch.delenv(name)
    write({"team.yml": DEBATE, "script.yml": SCRIPT, "shop.py": SHOP})
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def write(files):
    for name, text in files.items():
        Path(name).write_text(text, encoding="utf-8")


def callboard(*words, code=0, **options):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def data(*words, **options):
    return json.loads(callboard(*words, "--json", **options).stdout)


def refusal(*words, **options):
    result = callboard(*words, code=2, **options)
    assert result.stdout == ""
    return result.stderr


class Terminal:
    """The command in a process of its own, on a pseudo-terminal. The waits only keep a broken test from hanging."""

    def __init__(self, *words, **environment):
        import pty

        self._fd, theirs = pty.openpty()
        environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "LINES": "24", **environment}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen([*COMMAND, *words], env=environment, preexec_fn=hear_ctrl_c, **streams)
        os.close(theirs)
        self._seen, self._place = b"", 0

    @property
    def text(self):
        return self._seen.decode(errors="replace")

    def _read(self):
        assert select.select([self._fd], [], [], 120)[0], self.text
        try:
            more = os.read(self._fd, 65536)
        except OSError:
            return False
        self._seen += more
        return bool(more)

    def expect(self, text):
        while (place := self._seen.find(text.encode(), self._place)) < 0:
            assert self._read(), self.text
        self._place = place + len(text)

    def type(self, text):
        os.write(self._fd, text.encode())

    def wait(self):
        while self._read():
            pass
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)


def hear_ctrl_c():
    """A suite that runs in the background inherits a SIGINT that is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
