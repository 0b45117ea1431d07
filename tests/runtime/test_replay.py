import anyio
import pytest
from support.shop import model, refund, shop

from callboard.runtime import ReplayError, StandIn, Transcript, live_sync, record, replay, simulate

STAND_INS = {model: StandIn(str.upper, 2), refund: StandIn("ok", 3600)}


def version(prompt="Be brief.", pause=0, then=lambda: None):
    async def main(order):
        draft = await model(prompt)
        await anyio.sleep(pause)
        record("drafted", text=draft)
        result = await refund(order)
        then()
        return result

    return main


@pytest.fixture
def recorded():
    return simulate(version(), "A", stand_ins=STAND_INS).transcript


def test_a_saved_live_run_replays_with_no_effect_run(tmp_path):
    run = live_sync(version(), "A", deps=(log := []), record=tmp_path / "run.jsonl")
    again = replay(tmp_path / "run.jsonl", version(), "A")
    assert (again.result, again.transcript.to_jsonl(), len(log)) == ("refunded A", run.transcript.to_jsonl(), 2)


def test_the_first_difference_is_shown_and_nothing_after_it_runs(recorded):
    with pytest.raises(ReplayError) as caught:
        replay(recorded, version("Be kind.", then=pytest.fail), "A")
    heading, before, after = str(caught.value).splitlines()
    assert heading.endswith("Event 1 differs, at main: arguments.prompt: 'Be brief.' != 'Be kind.'")
    assert (before.split()[0], after.split()[0]) == ("recorded:", "new:")


@pytest.mark.parametrize(
    ("main", "order", "message"),
    [
        (version(pause=9000), "A", r"(?s)Event 3 differs, at main: time: 2.0 != 9002.0.*What led there.*result"),
        (version(), "B", r"arguments are not the recorded ones: args\[0\]: 'A' != 'B'"),
        (version(then=lambda: record("more")), "A", "kind: 'end' != 'more'"),
        (lambda order: anyio.sleep_forever(), "A", "Event 1 differs"),
    ],
)
def test_every_kind_of_change_is_found(recorded, main, order, message):
    with pytest.raises(ReplayError, match=message):
        replay(recorded, main, order)


def test_a_failed_run_fails_again_and_a_new_failure_is_the_cause(recorded):
    broken = version(then=lambda: 1 / 0)
    failed = simulate(broken, "A", stand_ins=STAND_INS, check=False).transcript
    with pytest.raises(ZeroDivisionError):
        replay(failed, broken, "A")
    assert replay(failed, broken, "A", check=False).transcript == failed
    assert isinstance(replay(recorded, broken, "A", check=False).error.__cause__, ZeroDivisionError)


def test_a_recording_cut_at_any_line_replays_up_to_the_cut(recorded):
    lines = recorded.to_jsonl().splitlines(keepends=True)
    for count in range(1, len(lines)):
        with pytest.warns(UserWarning, match="cut off"):
            cut = Transcript.from_jsonl(b"".join(lines[:count]) + lines[count][:20])
        run = replay(cut, version(), "A")
        assert (run.status, run.result, run.transcript.to_jsonl()) == ("interrupted", None, b"".join(lines[:count]))


def test_a_waiting_run_replays_as_waiting(tmp_path):
    run = replay(live_sync(shop, "A", journal=tmp_path / "runs.db").transcript, shop, "A")
    assert (run.status, [question.text for question in run.questions]) == ("waiting", ["Refund A?"])


def test_another_behaviour_is_named_and_its_answers_still_serve(recorded):
    old = Transcript.from_jsonl(recorded.to_jsonl().replace(b'"behaviour":1', b'"behaviour":0'))
    with pytest.raises(ReplayError, match="behaviour 0"):
        replay(old, version(), "A")
    assert simulate(version(), "A", reuse=old).result == "ok"
