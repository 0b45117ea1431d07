"""The warning for a live run's own code that acts on the world."""

import asyncio
import bdb
import importlib
import logging.handlers
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import pytest

from callboard.actors import Actor, Agent, Call, Scripted, on, spawn
from callboard.runtime import effect, live, live_sync, replay, simulate
from callboard.runtime._drivers._live import _stray_io


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_stray_io, "_places", set())
    Path("old").write_text("text")


def warnings_of(start, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start(*args, **options)
    return [it for it in caught if "outside any effect" in str(it.message)]


def connect():
    with socket.socket() as client:
        client.connect(connect.address)


ACTS = {
    "writes a file outside any effect: open('new')": lambda: Path("new").write_text("text"),
    "writes a file outside any effect: open('old')": lambda: os.close(os.open("old", os.O_RDWR)),
    "writes a file outside any effect: open('copy')": lambda: shutil.copy("old", "copy"),
    "removes a file outside any effect: os.remove('old')": lambda: os.remove("old"),
    "renames a file outside any effect: os.rename('old')": lambda: os.replace("old", "new"),
    "makes a folder outside any effect: os.mkdir('new')": lambda: os.makedirs("new"),
    "opens a database outside any effect: sqlite3.connect('new')": lambda: sqlite3.connect("new").close(),
    "opens a socket outside any effect: socket.connect(('127.0.0.1'": connect,
    "starts a process outside any effect: subprocess.Popen(": lambda: subprocess.run([sys.executable, "-Sc", ""]),
    "starts a process outside any effect: os.system(...)": lambda: os.system("exit"),
}


@pytest.mark.parametrize("said", ACTS)
def test_a_plain_tool_that_acts_is_named_with_the_call_and_the_fix(said):
    def save() -> str:
        ACTS[said]()
        return "saved"

    with socket.create_server(("127.0.0.1", 0)) as server:
        connect.address = server.getsockname()
        (warning,) = warnings_of(live_sync, Agent("clerk", Scripted([Call("save"), "done"]), tools=[save]), "Go")
    text = str(warning.message)
    assert (text.startswith("save > "), "main/clerk" in text, said in text, "@effect" in text) == (True,) * 4
    assert (warning.category, warning.filename) == (RuntimeWarning, __file__)


def write():
    Path("new").write_text("text")


class Scribe(Actor):
    @on
    def note(self, message: str):
        write()


async def office():
    for _ in range(3):
        spawn(Scribe).tell("note")
        write()
        await asyncio.sleep(0)
    await asyncio.sleep(0.001)


def test_each_place_is_named_once():
    caught = warnings_of(lambda: [live_sync(office), live_sync(office)])
    assert [str(it.message).partition(" (")[0] for it in caught] == ["office > write", "Scribe.note > write"]


def test_the_warning_changes_no_transcript_even_as_an_error():
    async def host():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context["exception"]))
        return await live(write)

    errors = []
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert asyncio.run(host()).transcript == simulate(write).transcript
    assert [type(error) for error in errors] == [RuntimeWarning]


def test_effects_followers_the_journal_and_other_drivers_raise_none():
    async def in_the_loop():
        write()

    async def main():
        await effect(write)()
        await effect(in_the_loop)()
        simulate(write)

    options = {"journal": "runs.db", "record": "run.jsonl", "on_event": lambda _: write()}
    assert warnings_of(live_sync, main, **options) == []
    assert warnings_of(lambda: replay(simulate(office).transcript, office)) == []


def test_reading_imports_logging_warnings_tracebacks_and_debuggers_raise_none(monkeypatch):
    class Own(logging.Handler):
        def emit(self, record):
            write()

    def main():
        Path("old").read_text()
        Path(os.devnull).write_text("text")
        sqlite3.connect(":memory:").close()
        importlib.import_module("writes_when_imported")
        log = logging.Logger("test")
        log.handlers = [
            logging.handlers.RotatingFileHandler("log", maxBytes=1, backupCount=2),
            logging.handlers.DatagramHandler(*listener.getsockname()),
            Own(),
        ]
        for _ in range(3):
            log.error("line")
        for handler in log.handlers:
            handler.close()
        with warnings.catch_warnings():
            warnings.showwarning = lambda *_: write()
            warnings.warn("careful", stacklevel=1)
        traceback.format_stack()
        bdb.Bdb().runcall(write)

    Path("writes_when_imported.py").write_text("open('made', 'w').close()")
    monkeypatch.syspath_prepend(os.getcwd())
    tracer = sys.gettrace()
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        try:
            assert warnings_of(live_sync, main) == []
        finally:
            sys.settrace(tracer)
            del sys.modules["writes_when_imported"]
    assert {"made", "log.2", "new"} <= set(os.listdir())


def test_no_hook_is_installed_before_the_first_live_run_and_one_after():
    code = """
import sys
hooks = []
sys.addaudithook(lambda event, args: event == "sys.addaudithook" and hooks.append(event))
from callboard.runtime import live_sync, simulate
for start in (simulate, live_sync, live_sync):
    start(int)
    print(len(hooks))
"""
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"0", b"1", b"1"]
