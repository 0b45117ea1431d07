"""A live run is recorded as the server saw it, and replays without the server."""

from functools import partial
from itertools import product

import pytest
from support.model_server import KEY, ModelServer

from callboard.runtime import Journal, live_sync, replay
from frameworks import model
from frameworks.processes import replay_in_fresh_processes
from frameworks.shop import ACTS, NOWHERE, TASK, Ledger, whole_desk
from frameworks.subjects import load


def record(folder, main_for, protocol, stream):
    """Makes a live run, and holds it against the server's log. The server is gone afterwards."""
    ledger, journal = Ledger(folder), folder / "runs.db"
    with ModelServer(default=model.on_server) as server:
        main = main_for(server.url, KEY)
        run = live_sync(main, TASK, journal=journal, run_id="A17", deps=ledger, record=folder / "run.jsonl")
    seen = server.requests
    assert {(it.provider, it.stream, it.refused) for it in seen} == {(protocol, stream, "")}
    assert ledger.counts() == ACTS

    answer, *usage = run.result
    assert answer.startswith("Finished: ") and "pay A17" in answer
    assert usage == [len(seen), *map(sum, zip(*map(model.tokens_for, seen), strict=True))]

    turns = run.transcript.turns()
    assert [turn.agent for turn in turns] == ["desk"] * len(seen)
    assert turns[0].task == TASK
    for decision in (model.decision_for(it.body) for it in seen):
        words = [decision] if isinstance(decision, str) else [word for call in decision for word in call if word]
        turns.remove(next(turn for turn in turns if all(word in turn.reply for word in words)))

    assert all(KEY in str(it.headers) for it in seen)
    assert (
        KEY.encode() not in Journal(journal).transcript("A17").to_jsonl()
    )  # in the file, a finished run is compressed
    assert [file.name for file in folder.iterdir() if KEY.encode() in file.read_bytes()] == []

    for same in (main, main_for(NOWHERE, "sk-another-key")):
        assert replay(folder / "run.jsonl", same, TASK).transcript.digest == run.transcript.digest
    assert ledger.counts() == ACTS
    return run


def test_a_live_run_replays_in_a_warm_process_and_in_a_fresh_one(subject, tmp_path):
    recordings, digests = [], []
    for stream, inside in product([False, True], repeat=2):
        (folder := tmp_path / f"{stream}-{inside}").mkdir()
        run = record(folder, partial(whole_desk, subject, stream=stream, inside=inside), load(subject).PROTOCOL, stream)
        recordings.append((str(folder / "run.jsonl"), stream, inside))
        digests.append(run.transcript.digest)
    assert replay_in_fresh_processes(subject, recordings) == digests


def on_anthropic(url, key):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(base_url=url, api_key=key)
    return AnthropicModel("claude-sonnet-5", provider=provider, settings={"max_tokens": 1024})  # or it always streams


def on_gemini(url, key):
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    return GoogleModel("gemini-3-flash-preview", provider=GoogleProvider(base_url=url, api_key=key))


def on_chat_completions(url, key):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel("gpt-4.1", provider=OpenAIProvider(f"{url}/v1", key))


@pytest.mark.parametrize(
    ("protocol", "model_for"), [("anthropic", on_anthropic), ("google", on_gemini), ("openai", on_chat_completions)]
)
def test_pydantic_ai_on_its_other_protocols(protocol, model_for, stream, tmp_path):
    def main_for(url, key):
        return whole_desk("pydantic_ai", url, key, stream, model=model_for(url, key))

    record(tmp_path, main_for, protocol, stream)
