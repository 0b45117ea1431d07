"""A chat service: this web process and the worker in web_worker.py, which share nothing but a journal.

    export CHAT_JOURNAL=chats.db  # or postgresql://...
    uvicorn web_app:app --timeout-graceful-shutdown 1  # a stream may last an hour, and browsers reconnect
    python web_worker.py

Or run this file, to see a chat go through a deploy on loopback. Nobody logs in here: a real service checks that a chat
is the caller's, and that only staff reach /approvals.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import httpx
from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi import Path as InPath
from fastapi.sse import EventSourceResponse, ServerSentEvent

from callboard.runtime import AnswerError, Event, Journal, ResumeError, RunHandle

journal = Journal(os.environ.get("CHAT_JOURNAL", "chats.db"))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with journal.kept_open():
        yield


app = FastAPI(lifespan=lifespan)
Name = Annotated[str, InPath(pattern=r"^[\w-]{1,64}$")]


@app.put("/chats/{chat}/messages/{message}", status_code=202)
async def post_message(chat: Name, message: Name, text: Annotated[str, Body(embed=True)]) -> None:
    """The client names each message, so one that is sent twice starts one run."""
    try:
        await journal.start("reply", chat, text, run_id=f"{chat}/{message}", session=chat)
    except ResumeError:
        raise HTTPException(409, "Another message has that name.") from None


@app.get("/chats/{chat}/messages")
def list_messages(chat: Name) -> list[str]:
    """In order, with the reminders that have come due. A page that opens follows each."""
    return [run.id.removeprefix(f"{chat}/") for run in journal.runs(session=chat)]


async def find_run(chat: Name, message: Name) -> RunHandle:
    run = journal.handle(f"{chat}/{message}")
    try:
        await run.info()
    except LookupError:
        raise HTTPException(404, "There is no such message.") from None
    return run


@app.get("/chats/{chat}/messages/{message}/events", response_class=EventSourceResponse)
async def follow_message(
    run: Annotated[RunHandle, Depends(find_run)], last_event_id: Annotated[int, Header(ge=0)] = 0
) -> AsyncIterator[ServerSentEvent]:
    """Until it has had `end`, a browser reconnects, to any web process, with the last id that it got."""
    with suppress(ResumeError):  # the run is set aside, until an operator puts it back
        async for event in run.events(after=last_event_id):
            if shown := for_customer(event):
                yield ServerSentEvent(event=shown[0], data=shown[1], id=str(event.cursor))


def for_customer(event: Event) -> tuple[str, str] | None:
    """All else stays private: events hold prompts, tools' results, errors and what staff wrote."""
    match event.kind, event.data:
        case "say", {"who": who, "text": text}:
            return who, text
        case "effect", {"name": "question"}:
            return "status", "A colleague is checking this."
        case "end", {"status": status}:
            return "end", status
    return None


@app.get("/approvals")
def approvals() -> list[dict[str, str]]:
    """Without any question whether a crash's payment was made, to which false means "make it now"."""
    waiting = [(run, question) for run in journal.runs("waiting") for question in run.questions]
    return [{"run": run.id, "id": it.id, "text": it.text} for run, it in waiting if it.tool]


@app.post("/approvals", status_code=202)
async def approve(run: Annotated[str, Body()], id: Annotated[str, Body()], answer: Annotated[Any, Body()]) -> None:
    """The answer is true, false or {"reason": ...}. The same one twice is harmless."""
    try:
        await journal.handle(run).answer(id, answer)
    except AnswerError as error:
        raise HTTPException(422, str(error)) from None
    except LookupError:
        raise HTTPException(404, "There is no such run.") from None


# The rest is the demonstration.


@contextmanager
def process(folder: str, *arguments: str | Path, **options: Any) -> Iterator[None]:
    environment = {**os.environ, "CHAT_JOURNAL": f"{folder}/chats.db", "CHAT_LEDGER": f"{folder}/ledger.txt"}
    with subprocess.Popen([sys.executable, *arguments], cwd=Path(__file__).parent, env=environment, **options) as child:
        try:
            yield
        finally:
            child.terminate()


@contextmanager
def web_process(folder: str) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        with (
            process(folder, "-m", "uvicorn", "web_app:app", f"--fd={fd}", "--log-level=warning", pass_fds=[fd]),
            httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
        ):
            yield client


def show(client: httpx.Client, message: str, last_id: str = "0") -> str:
    """Prints a message's stream, and hangs up when that ends or has to wait. Gives the last id."""
    with client.stream("GET", f"/chats/kim/messages/{message}/events", headers={"Last-Event-ID": last_id}) as response:
        lines = response.iter_lines()
        while True:
            event = dict(line.split(": ", 1) for line in iter(lines.__next__, ""))
            if event.get("event") in ("customer", "desk", "status"):
                print(f"  {event['event']}: {json.loads(event['data'])}")
            if event.get("event") in ("status", "end"):
                return event["id"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, web_process(folder) as client:
        old, new = Path(__file__).with_name("web_worker.py"), Path(folder, "new_worker.py")
        new.write_text(old.read_text().replace("Anything else?", "Glad to help!"))
        with process(folder, old):
            print("Kim writes two messages, and a bad connection sends each twice.")
            for message, text in {"m1": "Where is order A17?", "m2": "Refund it, and remind me in 1 second."}.items():
                for _ in range(2):
                    client.put(f"/chats/kim/messages/{message}", json={"text": text}).raise_for_status()
                last_id = show(client, message)
        print("The worker gets SIGTERM, and one with new wording takes over.")
        with process(folder, new):
            [approval] = client.get("/approvals").json()
            print(approval["text"], "A colleague clicks yes, twice. Kim reconnects.")
            for _ in range(2):
                client.post("/approvals", json={**approval, "answer": True}).raise_for_status()
            show(client, "m2", last_id)
            while len(messages := client.get("/chats/kim/messages").json()) < 3:
                time.sleep(0.1)
            show(client, messages[-1])
        print("Ledger:", Path(folder, "ledger.txt").read_text(), end="")


if __name__ == "__main__":
    main()
