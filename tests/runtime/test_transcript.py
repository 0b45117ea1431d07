import hashlib
import json
import re
import warnings
from contextlib import suppress

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.probes import Probe, Work
from support.properties import seeded

from callboard.actors import Agent, Scripted, spawn
from callboard.runtime import RecordingError, Transcript, record, simulate


async def main(word="naïve"):
    probe = spawn(Probe, name="echo")
    await probe.ask(Work("first", 1.5))
    return await probe.ask(Work(word))


@pytest.fixture
def transcript():
    return simulate(main).transcript


def test_a_transcript_is_a_header_and_numbered_events_with_causes(transcript):
    header, *events = map(json.loads, transcript.to_jsonl().splitlines())
    assert header == {"callboard": "transcript", "format": 1, "behaviour": 1, "seed": 0, "args": []}
    assert events[2] == {
        "seq": 3,
        "time": 1_500_000_000,
        "actor": "main",
        "kind": "reply",
        "cause": 2,
        "data": {"sender": "main/echo", "value": "first"},
    }
    assert transcript.digest == hashlib.sha256(transcript.to_jsonl()).hexdigest()


def test_filter_takes_kinds_and_names(transcript):
    assert [event.kind for event in transcript.filter(actor="echo")] == ["spawn", "message", "message", "stop"]
    assert [event.seq for event in transcript.filter(["reply", "spawn"], actor="main")] == [3, 5]


def test_the_text_form_is_readable_and_safe_for_a_terminal():
    text = str(simulate(main, "\x1b[2J\u202e").transcript)
    assert "   4     1.500s  main/echo  message  sender='main' message=Work(label='\\x1b[2J\\u202e'" in text


def test_diff_names_the_first_event_that_differs(transcript):
    assert transcript.diff(simulate(main).transcript) is None
    difference = transcript.diff(simulate(main, "other").transcript)
    assert (difference.seq, [cause.seq for cause in difference.causes]) == (4, [2, 3])
    assert "Event 4 differs, at main/echo: message.label: 'naïve' != 'other'" in str(difference)
    assert "seed: 0 != 1" in str(transcript.diff(simulate(main, seed=1).transcript))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
    ],
)
def test_a_file_reads_back_however_it_was_saved(transcript, tmp_path, save):
    (tmp_path / "run.jsonl").write_bytes(save(transcript.to_jsonl().decode()))
    assert Transcript.read(tmp_path / "run.jsonl").to_jsonl() == transcript.to_jsonl()


def test_a_file_cut_in_mid_character_opens_up_to_the_cut_and_says_so(transcript):
    data = transcript.to_jsonl()
    with pytest.warns(UserWarning, match="cut off in mid-line; read its first 3 events"):
        cut = Transcript.from_jsonl(data[: data.index("ï".encode()) + 1])
    assert (cut.truncated, cut.events) == (True, transcript.events[:3])


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: b"", "not a Callboard transcript"),
        (lambda data: b"\x89PNG\xff", "not UTF-8"),
        (lambda data: b"SQLite format 3\0", "is a journal"),
        (lambda data: data.replace(b'"format":1', b'"format":2'), "has format 2.*Upgrade"),
        (lambda data: data.replace(b'"seq":3,', b'"seq":3'), "damaged at event 3, line 4"),
        (lambda data: data.replace(b'"seq":3,', b'"seq":9,'), "damaged at event 3"),
        (lambda data: data.replace(b'"value":"first"', b'"value":{"$text":5}'), "damaged at event 3"),
    ],
)
def test_a_bad_file_gets_a_clear_error(transcript, damage, complaint):
    with pytest.raises(RecordingError, match=complaint):
        Transcript.from_jsonl(damage(transcript.to_jsonl()))


def test_a_conversation_grows_in_proportion_to_its_turns():
    def talk(turns):
        said = ()
        for turn in range(turns):
            said += (f"{turn:04} " * 40,)
            record("said", so_far=said)

    short, long = (simulate(talk, turns).transcript for turns in (20, 200))
    assert len(long.to_jsonl()) < 11 * len(short.to_jsonl())
    assert long.to_jsonl().count(b"0007 " * 40) == 1
    assert long.filter("said")[-1].data["so_far"][7] == "0007 " * 40


def test_a_run_can_stream_to_a_file_or_keep_only_its_digest(tmp_path):
    async def chatter():
        for n in range(5000):
            record("count", n=n, text="long " * 20)
            await anyio.sleep(1)

    kept, path = simulate(chatter).transcript, tmp_path / "run.jsonl"
    streamed, digested = simulate(chatter, record=path).transcript, simulate(chatter, record="digest").transcript
    assert kept.digest == streamed.digest == digested.digest
    assert path.read_bytes() == streamed.to_jsonl() == kept.to_jsonl()
    with pytest.raises(RecordingError, match="only its digest"):
        digested.to_jsonl()


def test_no_address_reaches_a_transcript():
    def main(thing):
        raise ValueError(f"bad {thing}")

    transcript = simulate(main, object(), check=False).transcript
    assert transcript.header["args"] == [{"$opaque": "object"}]
    assert transcript.events[-1].data["error"] == "ValueError: bad <object object>"


def test_the_librarys_own_kinds_cannot_be_recorded():
    with pytest.raises(ValueError, match="'result' cannot be an event's kind"):
        simulate(record, "result")


def test_a_growing_text_is_written_once_and_read_back_whole():
    opening = "é😀" * 600
    texts = [opening + "line\n" * n + "Now answer." for n in range(0, 2000, 100)]
    texts += [opening, opening[:1001], opening + "\ud800", opening + "x", opening + "xy"]

    def main():
        for text in texts:
            record("prompt", text=text)

    data = simulate(main).transcript.to_jsonl()
    assert [event.data["text"] for event in Transcript.from_jsonl(data).filter("prompt")] == texts
    assert len(data) < sum(map(len, texts)) / 4


def test_a_few_lines_that_stand_for_billions_of_parts_are_refused(transcript):
    lines = [transcript.to_jsonl().decode().partition("\n")[0]]
    for n in range(1, 60):
        halves = [{"$seq": [1000 * side + n, n - 1, 2 * (n > 1), [0] * (n == 1)]} for side in (1, 2)]
        event = {"seq": n, "time": 0, "actor": "main", "kind": "x", "cause": None}
        lines.append(json.dumps({**event, "data": {"it": {"$seq": [n, 0, 0, halves]}}}))
    with pytest.raises(RecordingError, match="larger value than any run can record"):
        Transcript.from_jsonl("\n".join(lines))


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(RecordingError, match="over 2 GiB"):
        Transcript.read(tmp_path / "huge.jsonl")


SAMPLE = simulate(Agent("clerk", Scripted(["long " * 20])), "long " * 20).transcript
PIECES = [b"", b"0", b"-1", b"null", b"[]", b"{}", b'""', b"1e999", b"\xff", b"\n", b'{"$text":1}', b'{"$set":3}']


@seeded(300)
@given(st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from(PIECES)), min_size=1, max_size=3))
def test_a_damaged_transcript_reads_in_full_or_is_refused(edits):
    tokens = re.findall(rb'"[^"]*"|\w+|\[\]|\W', SAMPLE.to_jsonl())
    for place, piece in edits:
        tokens[place % len(tokens)] = piece
    with warnings.catch_warnings(action="ignore"), suppress(RecordingError):
        read = Transcript.from_jsonl(b"".join(tokens))
        assert len(str(read).split("\n")) == max(1, len(read) + read.truncated)
        assert len(read.turns()) <= 1
        assert (read.diff(SAMPLE) is None) == (read == SAMPLE)
