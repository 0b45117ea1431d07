"""Past each limit in docs/limits.md the refusal is clear, and comes within a cap on memory and processor time."""

import asyncio
import json
import subprocess
import sys
from functools import reduce

import pytest

from callboard.actors import Actor, Agent, Choice, Unreadable, read_reply, spawn
from callboard.patterns import GridMap, MapError, TeamFile, TeamFileError, read_rows
from callboard.runtime import CallboardError, RecordingError, StepLimit, Transcript, Unrecordable, encode, simulate

HEADER = '{"callboard":"transcript","format":1,"behaviour":1,"seed":0,"args":[]}\n'


def nested(depth, wrap=lambda inner: [inner]):
    return reduce(lambda inner, _: wrap(inner), range(depth), 0)


def file(start, size):
    with open("file.csv", "wb") as sparse:
        sparse.write(start.encode())
        sparse.truncate(size)
    return "file.csv"


def doubling_transcript():
    shared = [{"$seq": [1, 0, 0, ["a"]]}]
    shared += [{"$seq": [n, 0, 0, [{"$seq": [0, n - 1, 2, []]}] * 2]} for n in range(2, 60)]
    events = ({"seq": n, "time": 0, "actor": "main", "kind": "x", "cause": None} for n in range(1, 60))
    lines = (json.dumps({**event, "data": {"x": value}}) for event, value in zip(events, shared, strict=True))
    return Transcript.from_jsonl(HEADER + "\n".join([*lines, ""]))


async def spin():
    while True:
        await asyncio.sleep(0)


async def ask_myself(view):
    return (await MIRROR(view.task)).text


MIRROR = Agent("mirror", ask_myself)
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
AGENTS = "agents:\n" + "".join(f"  - id: a{n}\n" for n in range(1001))
CASES = {
    "a deep value": (lambda: encode(nested(101)), Unrecordable, "more than 100 deep"),
    "a very deep value": (lambda: encode(nested(5000, lambda it: (it,))), Unrecordable, "more than 100 deep"),
    "a wide value": (lambda: encode([0] * 5_000_001), Unrecordable, "more than 5,000,000 parts"),
    "a value that doubles": (lambda: encode(nested(60, lambda it: (it, it))), Unrecordable, "5,000,000 parts"),
    "a huge transcript": (lambda: Transcript.read(file(HEADER, 3 << 30)), RecordingError, "over 2 GiB"),
    "a transcript that doubles": (doubling_transcript, RecordingError, "a larger value than any run can record"),
    "a deep transcript": (lambda: Transcript.from_jsonl(HEADER + "[" * 10**6 + "\n"), RecordingError, "damaged"),
    "a deep reply": (lambda: read_reply('{"name":' * 10**5, Choice, ["a", "b"]), Unreadable, "."),
    "a huge team file": (lambda: TeamFile.read(file("agents:", 3 << 30)), TeamFileError, "1,000,000"),
    "a deep team file": (lambda: TeamFile.parse("agents: " + "[" * 10**5), TeamFileError, "40"),
    "a team file that doubles": (lambda: TeamFile.parse(ALIASES), TeamFileError, "100,000"),
    "too many agents": (lambda: TeamFile.parse(AGENTS), TeamFileError, "1,000"),
    "a huge row": (lambda: list(read_rows(file("request\n" + "a" * 17_000_000, 3 << 30))), TeamFileError, "16,000,000"),
    "a huge map": (lambda: GridMap.read(file("P", 3 << 30)), MapError, "larger than the limit"),
    "a map that claims to be huge": (lambda: GridMap.empty(10**5, 10**5), MapError, "1,048,576"),
    "a team that calls itself": (lambda: simulate(MIRROR, "Go"), CallboardError, "nested 2,000 deep"),
    "a run that never ends": (lambda: simulate(spin, max_steps=100_000), StepLimit, "raise max_steps"),
}


def test_what_is_at_a_limit_is_taken():
    assert encode(nested(100)) == nested(100)
    assert GridMap.empty(1024, 1024).width == 1024
    assert simulate(Agent("echo", lambda view: view.task), "a" * 10**7, record="digest").result.answer == "a" * 10**7


def test_only_living_actors_count_towards_their_limit(monkeypatch):
    monkeypatch.setattr("callboard.runtime._kernel._interface.MAX_OWNERS", 10)  # the real number takes gigabytes
    assert len(simulate(lambda: [spawn(Actor).stop() or spawn(Actor) for _ in range(10)]).result) == 10
    with pytest.raises(CallboardError, match="has 10 living actors"):
        simulate(lambda: [spawn(Actor) for _ in range(11)])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
@pytest.mark.slow
def test_every_refusal_comes_under_a_cap(tmp_path):
    result = subprocess.run([sys.executable, __file__], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout.splitlines()) == (0, list(CASES)), result.stderr


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    for name, (attempt, error, words) in CASES.items():
        with pytest.raises(error, match=words):
            attempt()
        print(name, flush=True)
