"""A refund desk behind FastAPI. A refund waits for approval in the journal, so the server may restart meanwhile.

Serve it with `uvicorn web_app:app`, or run this file to see a request go through a restart on loopback.
"""

import json
import os
import socket
import tempfile
import threading
import urllib.request
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from anyio import to_thread
from fastapi import Body, FastAPI, HTTPException

from callboard.actors import Agent, Call, Scripted, View, tool
from callboard.patterns import Router
from callboard.runtime import AnswerError, Journal, ResumeError, current_effect, effect, live


@effect
def refund(order: str) -> str:
    """Pays an order's price back."""
    call = current_effect()
    with call.deps.open("a") as ledger:  # a payment service would take the key, and ignore a repeat
        print(call.key, order, file=ledger)
    return f"Order {order} is refunded."


def serve_customer(view: View) -> Call | str:
    return view.history[-1].text if view.history else Call("refund", order=view.task.split()[-1])


desk = Router(
    Agent("triage", lambda view: "refunds" if "refund" in view.task.lower() else "other"),
    routes={
        "refunds": Agent("clerk", serve_customer, tools=[tool(refund, approval=True)]),
        "other": Agent("greeter", Scripted(["I can help with refunds."])),
    },
)


def make_app(folder: Path) -> FastAPI:
    journal = Journal(folder / "runs.db")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with journal.kept_open():
            for run in journal.runs("interrupted"):  # what a crash left
                await advance(run.id, *run.args)
            yield

    app = FastAPI(lifespan=lifespan)

    async def advance(ticket: str, text: str, answers: dict[str, Any] | None = None) -> dict[str, Any]:
        try:
            run = await live(desk, text, journal=journal, run_id=ticket, answers=answers, deps=folder / "ledger.txt")
        except AnswerError as error:
            raise HTTPException(422, str(error)) from None
        except ResumeError as error:
            raise HTTPException(409, str(error)) from None
        questions = {question.id: question.text for question in run.questions}
        return {"status": run.status, "questions": questions, "answer": run.result.text if run.result else None}

    @app.post("/tickets/{ticket}")
    async def open_ticket(ticket: str, text: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
        return await advance(ticket, text)

    @app.post("/tickets/{ticket}/answers")
    async def answer(ticket: str, answers: dict[str, Any]) -> dict[str, Any]:
        try:
            stored = await to_thread.run_sync(journal.run, ticket)
        except LookupError:
            raise HTTPException(404, "There is no such ticket.") from None
        return await advance(ticket, stored.args[0], answers)

    @app.get("/waiting")
    def waiting() -> dict[str, list[str]]:
        return {run.id: [question.text for question in run.questions] for run in journal.runs("waiting")}

    return app


app = make_app(Path(os.environ.get("DESK_FOLDER", ".")))


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(make_app(folder), log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def post(url: str, data: dict[str, Any]) -> Any:
    request = urllib.request.Request(url, json.dumps(data).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return json.load(response)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        with serving(Path(name)) as url:
            reply = post(f"{url}/tickets/17", {"text": "Please refund A17"})
        print(f"{reply['status']}:", *reply["questions"].values())
        print("The server restarts, and a person approves. They click twice.")
        answers = dict.fromkeys(reply["questions"], True)
        with serving(Path(name)) as url:
            for _ in range(2):
                reply = post(f"{url}/tickets/17/answers", answers)
                print(f"{reply['status']}:", reply["answer"])
        print("Ledger:", Path(name, "ledger.txt").read_text(), end="")


if __name__ == "__main__":
    main()
