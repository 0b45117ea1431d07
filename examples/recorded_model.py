"""One team on a script and on a real model. The model's run is a recording, so it needs no server, key or SDK.

The recording is of SmolLM2-135M-Instruct on llama.cpp: a model that proves the protocol, not the prose.
"""

from itertools import zip_longest
from pathlib import Path
from textwrap import shorten

from callboard.actors import Agent, Model, Scripted, with_policies
from callboard.patterns import CritiqueRevise
from callboard.runtime import Transcript, replay, simulate

TASK = "Write one sentence that tells customers that the shop is closed on Monday."
RECORDING = Path(__file__).parent / "recordings" / "notice.jsonl"

scripted = CritiqueRevise(
    Agent("writer", Scripted(["We are closed soon.", "We are closed on Monday."]), role="You write short notices."),
    Agent("critic", Scripted(["revise: Name the day.", "approve"]), role="You check notices."),
    max_rounds=2,
)


def real(base_url: str | None = None) -> CritiqueRevise:
    model = Model("openai:smol", base_url=base_url, temperature=0, max_output_tokens=120)
    return with_policies(scripted, {"writer": model, "critic": model})


def main() -> None:
    runs = {"script": simulate(scripted, TASK), "model": replay(RECORDING, real(), TASK)}
    for number, turns in enumerate(zip_longest(*(run.transcript.turns() for run in runs.values())), 1):
        print(f"Turn {number}")
        for source, turn in zip(runs, turns, strict=True):
            print(f"  {source:<7}{shorten(f'{turn.agent}: {turn.reply}', 100) if turn else '-'}")
    for source, run in runs.items():
        usage = run.result.usage
        print(f"The {source}: {run.result.stop}, {usage.turns} turns, {usage.tokens} tokens, {run.time:.1f} s")
    print("The replay has the recording's bytes:", runs["model"].transcript == Transcript.read(RECORDING))


if __name__ == "__main__":
    main()
