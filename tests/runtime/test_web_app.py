"""The chat service of the examples, through real processes and HTTP."""

import asyncio
import json
import os
import runpy
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import httpx
import pytest

from callboard.runtime import Journal

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
CHECKING = "status: A colleague is checking this."
DONE = "end: done"
NO_APPROVAL = {"Approval(expires=3600)": "False"}
NEW_WORDING = {"Help with orders.": "Be brief.", "Anything else?": "Glad to help!"}
# The refund says that it has begun, and goes on only when it is told to.
SLOW_PAYMENT = {"    with open(": "    print('paying', flush=True)\n    input()\n    with open("}


class Service:
    def __init__(self, address, folder):
        self.journal, self.folder, self.ledger = Journal(address), folder, folder / "ledger.txt"
        self.environment = {**os.environ, "CHAT_JOURNAL": address, "CHAT_LEDGER": str(self.ledger)}

    @contextmanager
    def process(self, *arguments, **options):
        """It is killed at the end."""
        with subprocess.Popen([sys.executable, *arguments], cwd=EXAMPLES, env=self.environment, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def web(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
            with (
                self.process("-m", "uvicorn", "web_app:app", f"--fd={fd}", "--log-level=warning", pass_fds=[fd]),
                httpx.Client(base_url=url, timeout=60, trust_env=False) as self.client,
            ):
                yield

    def worker(self, edits=None):
        source = (EXAMPLES / "web_worker.py").read_text()
        for old, new in (edits or {}).items():
            assert source.count(old) == 1
            source = source.replace(old, new)
        (script := self.folder / "worker.py").write_text(source)
        return self.process(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def post(self, message, text, chat="kim"):
        return self.client.put(f"/chats/{chat}/messages/{message}", json={"text": text}).status_code

    def messages(self):
        return self.client.get("/chats/kim/messages").json()

    def approvals(self):
        return self.client.get("/approvals").json()

    def answer(self, approval, answer):
        return self.client.post("/approvals", json={**approval, "answer": answer}).status_code

    @contextmanager
    def stream(self, message, after=None, chat="kim"):
        """Gives an iterator of what is said, and notes each id in `ids`."""
        headers = {"Last-Event-ID": after} if after else {}
        with self.client.stream("GET", f"/chats/{chat}/messages/{message}/events", headers=headers) as response:
            assert response.headers["Content-Type"].startswith("text/event-stream")
            self.ids = []
            yield self.parse(response.iter_lines())

    def parse(self, lines):
        pings = 0
        while fields := dict(line.split(": ", 1) for line in iter(lines.__next__, "")):
            if "" in fields:
                assert (pings := pings + 1) < 4, "The stream is stuck."
            else:
                self.ids.append(fields["id"])
                yield f"{fields['event']}: {json.loads(fields['data'])}"

    def read(self, message, count=None, after=None, chat="kim"):
        """Without a count, until the server ends the stream."""
        with self.stream(message, after, chat) as said:
            return list(islice(said, count))


def eventually(look):
    for _ in range(3000):
        if found := look():
            return found
        time.sleep(0.02)
    raise AssertionError("It never happened.")


@pytest.fixture
def service(address, tmp_path):
    return Service(address, tmp_path)


def test_a_chat_outlives_killed_processes(service):
    with service.web(), service.worker():
        for message, text in {"m1": "Where is A17?", "m2": "Please refund it.", "m3": "And now?"}.items():
            assert [service.post(message, text) for _ in range(2)] == [202, 202]
        assert service.messages() == ["m1", "m2", "m3"]
        service.post("m1", "Please refund it.", chat="lee")
        assert service.read("m1") == [
            "customer: Where is A17?",
            "desk: Order A17 is due on Friday. Anything else?",
            DONE,
        ]
        assert service.read("m2", 2) == ["customer: Please refund it.", CHECKING]
        last_id = service.ids[-1]
        [approval] = eventually(service.approvals)
        assert approval["text"] == 'May desk call refund with {"order": "A17"}?'
        # Lee's chat neither waits for Kim's, nor knows of it.
        assert service.read("m1", chat="lee")[1] == "desk: Which order is it about?"
        assert service.journal.run("kim/m3").status == "queued"
    assert not service.ledger.exists()

    with service.web(), service.worker():
        assert service.approvals() == [approval]
        assert service.post("m2", "Please refund B2.") == 409
        assert service.post("m%00", "Hello.") == 422
        assert service.answer(approval, "maybe") == 422
        assert service.answer({**approval, "run": "kim/m9"}, True) == 404
        assert service.client.get("/chats/lee/messages/m2/events").status_code == 404
        assert service.client.get("/chats/kim/messages/m2/events", headers={"Last-Event-ID": "-1"}).status_code == 422
        assert [service.answer(approval, True) for _ in range(2)] == [202, 202]
        assert service.read("m2", after=last_id) == ["desk: Order A17 is refunded. Anything else?", DONE]
        assert service.read("m3") == ["customer: And now?", "desk: Order A17 is due on Friday. Anything else?", DONE]
        assert [service.answer(approval, True), service.answer(approval, False)] == [202, 422]
        assert service.approvals() == []

        service.post("m4", "Refund B2.")
        service.answer(*eventually(service.approvals), {"reason": "It looks like fraud."})
        assert service.read("m4") == ["customer: Refund B2.", CHECKING, "desk: Sorry, I cannot do that.", DONE]
    assert service.ledger.read_text() == "kim/m2:main/desk:refund:1 A17\n"
    notes = service.journal.transcript("kim/m3").filter("turn")[0].data["conversation"]
    assert [note["text"] for note in notes if note["kind"] == "result"][-1] == "Order A17 is refunded."


def test_a_deploy_in_mid_run_and_reminders(service):
    with service.web():
        service.post("m1", "Remind me in 259200 seconds of A17.")
        service.post("m2", "Refund it, and remind me in 1 second.")
        with service.stream("m2") as stream:
            with service.worker(SLOW_PAYMENT) as old:
                said = list(islice(stream, 2))
                service.answer(*eventually(service.approvals), True)
                assert old.stdout.readline() == "paying\n"
                old.terminate()
                old.communicate("\n", timeout=60)
                assert old.returncode == 0
            assert service.journal.run("kim/m2").status != "done"
            assert len(service.ledger.read_text().splitlines()) == 1

            with service.worker(NEW_WORDING):
                said += stream
                ids = service.ids
                [reminder] = eventually(lambda: service.messages()[2:])
                assert service.read(reminder) == ["desk: Here is your reminder about order A17.", DONE]
                service.post("m3", "Where is it?")
                assert service.read("m3")[1] == "desk: Order A17 is due on Friday. Glad to help!"
        assert said == [
            "customer: Refund it, and remind me in 1 second.",
            CHECKING,
            "desk: Order A17 is refunded. I will remind you. Glad to help!",
            DONE,
        ]
        for seen, last_id in enumerate([None, *ids]):
            assert service.read("m2", after=last_id) == said[seen:]
        assert service.messages() == ["m1", "m2", reminder, "m3"]
    assert service.ledger.read_text() == "kim/m2:main/desk:refund:1 A17\n"
    [sleeper] = service.journal.runs("waiting")
    assert (sleeper.main, sleeper.args) == ("remind", ("kim", "A17", 259200))


def test_a_deploy_that_drops_the_approval_is_rolled_back(service):
    with service.web():
        with service.worker():
            service.post("m1", "Refund A17.")
            [approval] = eventually(service.approvals)
        with service.worker(NO_APPROVAL):
            service.answer(approval, False)
            assert service.read("m1") == ["customer: Refund A17.", CHECKING]
        assert service.journal.run("kim/m1").status == "aside"
        with service.worker():
            asyncio.run(service.journal.handle("kim/m1").resume())
            assert service.read("m1", after=service.ids[-1]) == ["desk: Sorry, I cannot do that.", DONE]
    assert not service.ledger.exists()


def test_the_example_prints_one_refund(capsys, monkeypatch):
    monkeypatch.delenv("CHAT_JOURNAL", raising=False)
    runpy.run_path(str(EXAMPLES / "web_app.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert [line.strip() for line in lines if line.startswith(" ")] == [
        "customer: Where is order A17?",
        "desk: Order A17 is due on Friday. Anything else?",
        "customer: Refund it, and remind me in 1 second.",
        CHECKING,
        "desk: Order A17 is refunded. I will remind you. Glad to help!",
        "desk: Here is your reminder about order A17.",
    ]
    assert lines[-4].startswith('May desk call refund with {"order": "A17"}?')
    assert lines[-1] == "Ledger: kim/m2:main/desk:refund:1 A17"
