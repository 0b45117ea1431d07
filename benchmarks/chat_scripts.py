"""The conversations that chats.py plays, and their model: `python chat_scripts.py N` serves it, and prints its port.

They are τ-bench's, of GPT-4o as an airline's agent, if those lie beside the checkout. Otherwise they are made from a
seed, in the same shape.
"""

import gzip
import json
import random
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

RECORDED = Path(__file__).resolve().parents[2] / "shared/data/tau-airline/gpt-4o-airline.json.gz"
Message = dict[str, Any]  # as Chat Completions has it

# Lengths in characters, and counts, at even steps through those of the recorded conversations.
QUESTIONS = (3, 3, 4, 5, 6, 6, 7, 7, 8, 9)
CALLS_BEFORE_AN_ANSWER = (0, 0, 0, 0, 0, 1, 1, 1, 2, 6)
QUESTION_SIZES = (30, 45, 55, 65, 80, 95, 105, 125, 150, 210)
ANSWER_SIZES = (100, 150, 190, 230, 275, 320, 390, 490, 600, 800)
ARGUMENT_SIZES = (25, 25, 25, 25, 30, 45, 55, 120, 250, 470)
RESULT_SIZES = (5, 45, 340, 620, 630, 630, 670, 770, 860, 1450)
INSTRUCTIONS_SIZE, TOOLS = 6150, 13
WORDS = ("the", "flight", "to", "is", "booked", "your", "seat", "and", "a", "bag", "on", "May", "20", "fare.\n")


class Script(NamedTuple):
    instructions: str
    messages: list[Message]  # the last is an answer

    def texts(self, role: str) -> list[str]:
        return texts_of(role, self.messages)

    @property
    def replies(self) -> list[Message]:
        return [message for message in self.messages if message["role"] == "assistant"]

    @property
    def calls(self) -> list[Message]:
        return [call for reply in self.replies for call in reply.get("tool_calls") or ()]


def texts_of(role: str, messages: list[Message]) -> list[str]:
    return [message["content"] for message in messages if message["role"] == role]


def scripts(n: int) -> list[Script]:
    found = recorded(n) if RECORDED.exists() else [made_up(random.Random(seed)) for seed in range(n)]
    for script in found:  # the recorded ids repeat, which some frameworks refuse
        for number, call in enumerate(script.calls):
            call["id"] = f"call_{number:024}"
    return found


def recorded(n: int) -> list[Script]:
    trials = json.loads(gzip.decompress(RECORDED.read_bytes()))
    found = []
    for trial in trials[:: max(1, len(trials) // n)][:n]:
        system, *messages = trial["traj"]
        if messages[-1]["role"] == "user":  # a farewell, which got no answer
            messages.pop()
        elif messages[-1]["role"] == "tool":
            messages.append({"role": "assistant", "content": "A colleague will take over."})
        found.append(Script(system["content"], messages))
    return found


def made_up(chance: random.Random) -> Script:
    def prose(size: int) -> str:
        return " ".join(chance.choices(WORDS, k=size))[:size].strip()

    def fields(size: int) -> str:
        return json.dumps({f"field_{i}": f"HAT{chance.randrange(10**6):06}" for i in range(round(size / 25))})

    messages: list[Message] = []
    for _ in range(chance.choice(QUESTIONS)):
        messages.append({"role": "user", "content": prose(chance.choice(QUESTION_SIZES))})
        for _ in range(chance.choice(CALLS_BEFORE_AN_ANSWER)):
            function = {"name": f"tool_{chance.randrange(TOOLS)}", "arguments": fields(chance.choice(ARGUMENT_SIZES))}
            call = {"type": "function", "function": function}
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "content": fields(chance.choice(RESULT_SIZES))})
        messages.append({"role": "assistant", "content": prose(chance.choice(ANSWER_SIZES))})
    return Script(
        "".join(random.Random(0).choices([f"{word} " for word in WORDS], k=2000))[:INSTRUCTIONS_SIZE], messages
    )


def respond(script: Script, sent: list[Message]) -> tuple[int, Message]:
    """The next reply, but only to a request that holds the result of every earlier call."""
    turn = sum(message["role"] == "assistant" for message in sent)
    reply = script.replies[turn]
    earlier = script.messages[: next(i for i, message in enumerate(script.messages) if message is reply)]
    if any(texts_of(role, sent) != texts_of(role, earlier) for role in ("user", "tool")):
        return 400, {"error": {"message": f"Request {turn + 1} lacks an earlier question or tool result."}}
    choice = {"index": 0, "message": reply, "finish_reason": "tool_calls" if reply.get("tool_calls") else "stop"}
    usage = {"prompt_tokens": 3000, "completion_tokens": 80, "total_tokens": 3080}
    return 200, {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def serve(played: list[Script]) -> None:
    class Model(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1  # so that the head and the body leave together

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            status, answer = respond(played[int(request["model"].removeprefix("script-"))], request["messages"])
            self.send_response_only(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body := json.dumps(answer).encode())))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    serve(scripts(int(sys.argv[1])))
