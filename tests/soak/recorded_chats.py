"""Plays recorded chats through one agent, with a journaled run for each message, against a server on loopback.

    recorded_chats.py FILE [PROTOCOL]

FILE is gzipped JSON: a list of objects whose `traj` holds a chat's messages as Chat Completions has them, as τ-bench
publishes them. The server gives the recorded replies, and the tools the recorded results. Between messages the
conversation is stored as JSON. Every request must hold every earlier tool result, every run must replay, and
the journal may take three times the text.
"""

import asyncio
import gzip
import json
import sys
import tempfile
from collections import Counter, deque
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.model_server import KEY, ModelServer, Say

from callboard.actors import Agent, Conversation, Model, Price, Tool
from callboard.runtime import Journal, current_effect, decode, effect, encode, live, replay


@effect
async def backend(name: str, arguments: dict) -> str:
    return current_effect().deps.popleft()


def calls_in(message):
    return [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls") or []]


def results_in(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


async def play(chat, agent, server, journal, counts):
    replies = [place for place, message in enumerate(chat) if message["role"] == "assistant"]
    server.answers.extend(Say(chat[place]["content"] or "", calls_in(chat[place])) for place in replies)
    results, conversation = deque(results_in(chat)), Conversation(keep="all")
    for text in [message["content"] for message in chat[:-1] if message["role"] == "user"]:
        run = await live(agent, text, conversation, journal=journal, deps=results)
        again = replay(journal.transcript(run.id), agent, text, conversation)
        counts.update(runs=1, done=run.result.done, replayed=again.transcript.to_jsonl() == run.transcript.to_jsonl())
        conversation = decode(json.loads(json.dumps(encode(run.result.conversation))), Conversation)
    assert not results and not server.answers, "a recorded reply or result was not used"
    for seen, place in zip(server.requests, [*replies, len(chat)], strict=False):  # a chat may end on a tool's result
        counts.update(requests=1, whole=not seen.refused and list(seen.results.values()) == results_in(chat[:place]))
    server.requests.clear()


async def main(file, protocol="openai"):
    chats, counts = [it["traj"] for it in json.loads(gzip.decompress(Path(file).read_bytes()))], Counter()
    names = sorted({name for chat in chats for message in chat for name, _ in calls_in(message)})
    tools = [Tool(it, it, {"type": "object"}, lambda arguments, it=it: backend(it, arguments)) for it in names]
    with ModelServer(default="Goodbye.") as server, tempfile.TemporaryDirectory() as folder:
        model = Model(f"{protocol}:any", base_url=server.base_url(protocol), api_key=KEY, price=Price(1, 1))
        agent = Agent("desk", model, instructions=chats[0][0]["content"], tools=tools, max_turns=40)
        with Journal(f"{folder}/runs.db").kept_open() as journal:
            for chat in chats:
                await play(chat, agent, server, journal, counts)
        size = Path(journal).stat().st_size
    text = sum(len((message.get("content") or "").encode()) for chat in chats for message in chat)
    print(
        f"{len(chats)} chats. Of {counts['runs']} runs, {counts['done']} were done and {counts['replayed']} replayed."
    )
    print(f"Of {counts['requests']} requests, {counts['whole']} held every earlier tool result.")
    print(f"The journal takes {size / 1e6:.1f} MB, which is {size / text:.2f} times the messages' text.")
    is_right = counts["runs"] == counts["done"] == counts["replayed"] and counts["requests"] == counts["whole"]
    return not (is_right and size <= 3 * text)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
