import runpy
from decimal import Decimal
from pathlib import Path

import anyio
import pytest
from support.accounts import assert_usage_adds_up

from callboard.actors import Agent, Budget, Call, Scripted, Verdict
from callboard.patterns import Debate, Ensemble, Pipeline, check_overlap, consensus_vote, weighted_vote
from callboard.runtime import now, simulate

SCALE = {"Strong Buy": "Buy", "Buy": "Buy", "Hold": "Hold", "Sell": "Sell", "Strong Sell": "Sell"}
ECHO = Agent("chair", lambda view: [(note.sender, note.kind, note.text) for note in view.inputs])


def says(name, *replies, latency=1.0, **options):
    return Agent(name, Scripted(replies, latency=latency), **options)


def committee(votes, *verdicts, **options):
    members = [says(f"m{n}", f"My report.\nVote: {vote}") for n, vote in enumerate(votes)]
    return Ensemble(members, aggregator=says("chair", *verdicts), scale=SCALE, **options)


def test_members_work_at_once_and_apart_and_report_in_declared_order():
    members = [says(name, lambda view: view.text, latency=wait, role=name) for name, wait in (("a", 3), ("b", 1))]
    run = simulate(Ensemble(members, aggregator=says("chair", ECHO.policy, latency=2)), "Well?")
    assert run.result.answer == [("a", "report", "Your role: a\n\nWell?"), ("b", "report", "Your role: b\n\nWell?")]
    assert (run.result.stop, run.time) == ("done", 5)


@pytest.mark.parametrize(
    ("votes", "verdict", "reading"),
    [
        (["Buy", "Buy", "Hold"], "Buy", "agrees with the majority"),
        (["Strong Buy", "Buy", "Hold"], "Strong Buy", "agrees with the majority"),
        (["Buy"] * 3, Verdict("Hold", "Wait.", "A lawsuit."), "justified departure"),
        (["Buy"] * 3, Verdict("Hold", "Wait."), "unexplained override"),
        (["Buy"] * 3, '{"value": "Hold", "reason": "N/A"}', "unexplained override"),
        (["Buy", "Hold", "Sell"], "Sell", "no majority"),
        (["Buy", "Buy", "Hold", "Sell"], "Buy", "no majority"),
        (["?", "?"], "Buy", "no majority"),
    ],
)
def test_the_reading(votes, verdict, reading):
    run = simulate(committee(votes, verdict), "Buy?")
    (vote,) = run.transcript.filter("vote")
    assert run.result.detail.reading == vote.data["reading"] == reading
    assert run.result.detail.flagged == bool(run.transcript.filter("flag")) == (reading == "unexplained override")


def test_an_unreadable_vote_is_shown_as_an_abstention():
    run = simulate(committee(["Strong Buy", "Buy or Sell", "buy"], "Buy"), "Buy?")
    assert run.result.detail.tally == {"Buy": 2, "Hold": 0, "Sell": 0}
    assert run.transcript.filter("vote")[0].data["ballots"] == (("m0", "Strong Buy"), ("m1", None), ("m2", "Buy"))
    first, *_, last = run.transcript.turns()
    assert "Strong Buy, Buy, Hold, Sell, Strong Sell" in first.instruction
    assert last.inputs[-1][2] == "m0: Strong Buy, m1: abstained, m2: Buy\nTally: Buy 2, Hold 0, Sell 0\nMajority: Buy"


def test_a_verdict_off_the_scale_is_asked_for_again_and_then_fails_with_the_reports():
    assert simulate(committee(["Buy"], "Moon", "Buy"), "Buy?").result.answer == Verdict("Buy")
    outcome = simulate(committee(["Buy"], *["Moon"] * 3), "Buy?").result
    assert (outcome.stop, outcome.answer, outcome.detail.votes) == (
        "failed",
        "m0: My report.\nVote: Buy",
        {"m0": "Buy"},
    )


def test_a_short_branch_does_not_wait_for_a_long_one():
    team = Ensemble([Pipeline([says("a", "1"), says("b", "2")]), says("slow", "3", latency=20)], aggregator=ECHO)
    run = simulate(team, "Go")
    assert ([report.ended for report in run.result.detail.reports], run.time) == ([2, 20], 20)


FIVE = [says("a", "A"), says("b", OSError("down"), latency=2), says("c", "C", latency=1e9), says("d", "D")]
FIVE.append(says("e", "E", latency=3))


@pytest.mark.parametrize(
    ("options", "stop", "time", "stops"),
    [
        ({}, "done", 10, "done failed timeout done done"),
        ({"quorum": 3}, "done", 10, "done failed timeout done done"),
        ({"quorum": 4}, "failed", 10, "done failed timeout done done"),
        ({"fail_fast": True}, "failed", 2, "done failed failed done failed"),
    ],
)
def test_one_member_raises_and_one_hangs(options, stop, time, stops):
    run = simulate(Ensemble(FIVE, aggregator=ECHO, timeout=10, **options), "Go")
    assert (run.result.stop, run.time) == (stop, time)
    assert [(it.member, it.stop) for it in run.result.detail.reports] == list(zip("abcde", stops.split(), strict=True))
    if stop == "done":
        assert run.result.answer[1] == ("b", "failure", "No report (failed). OSError: down")
        assert len(run.transcript.filter("flag")) == 2
    else:
        assert "OSError: down" in run.result.reason
        assert run.result.answer.startswith("a: A\n\nd: D")
    assert_usage_adds_up(run)


def test_failing_fast_stops_a_sibling_before_it_writes():
    written = []

    async def write():
        await anyio.sleep(5)
        written.append(now())

    members = [says("check", ValueError("no")), says("writer", Call("write"), "ok", latency=0, tools=[write])]

    async def main(fail_fast):
        await Ensemble(members, aggregator=ECHO, fail_fast=fail_fast)("Go")
        await anyio.sleep(60)
        return list(written)

    assert (simulate(main, True).result, simulate(main, False).result) == ([], [5])


def test_a_timeout_keeps_the_reports_and_votes_so_far():
    members = [says("slow", "Vote: Sell", latency=9), says("quick", "Vote: Buy")]
    outcome = simulate(Ensemble(members, aggregator=ECHO, scale=SCALE, budget=Budget(seconds=2)), "Go").result
    assert (outcome.stop, outcome.answer, outcome.detail.votes) == ("timeout", "quick: Vote: Buy", {"quick": "Buy"})


def test_plain_functions_are_members():
    outcome = simulate(Ensemble([str.upper, lambda t: t, lambda t: t * 2], aggregator=ECHO), "Go").result
    assert [(name, text) for name, _, text in outcome.answer] == [
        ("upper", "GO"),
        ("function", "Go"),
        ("function_2", "GoGo"),
    ]


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        ([], {}, "at least one member"),
        ([says("a"), says("a")], {}, "Two members are named 'a'"),
        (says("a"), {}, "Give a list"),
        (["a"], {}, "A member is an Agent"),
        (FIVE, {"quorum": 6}, "quorum must be from 1 to the 5"),
        (FIVE, {"quorum": 2, "fail_fast": True}, "Choose one"),
        (FIVE, {"timeout": 0}, "above zero"),
        (FIVE, {"scale": ["Buy", "buy"]}, "differ by more than case"),
        (FIVE, {"scale": "Buy"}, "list of values"),
    ],
)
def test_a_mistake_is_refused_when_the_team_is_built(members, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Ensemble(members, aggregator=ECHO, **options)


def test_overlap_from_outcomes_and_from_a_transcript():
    run = simulate(Ensemble([says("a", "A", latency=2), says("b", "B")], aggregator=says("chair", "ok")), "Go")
    found = check_overlap(run.result.detail.reports)
    assert found
    assert found == check_overlap(run.transcript, ["a", "b"])
    assert found.timeline(4) == "a |####| 0 to 2 s\nb |##  | 0 to 1 s"
    with pytest.raises(ValueError, match="No member named 'c'.*a, b, chair"):
        check_overlap(run.transcript, ["a", "c"])
    with pytest.raises(ValueError, match="two or more"):
        check_overlap(run.transcript, ["a"])


def test_members_that_run_one_after_another_do_not_overlap():
    found = check_overlap(simulate(Pipeline([says("a", "A"), says("b", "B")]), "Go").transcript, ["a", "b"])
    assert (bool(found), str(found)) == (False, "b started at 1 s, and a had ended at 1 s.")


def test_a_member_that_took_no_time_gets_a_hint():
    outcome = simulate(Ensemble([says("a", "A"), says("b", "B", latency=0)], aggregator=ECHO), "Go").result
    found = check_overlap(outcome.detail.reports)
    assert not found
    assert str(found).startswith("b took no time, so no overlap can show. Give a latency")


def test_overlap_is_checked_round_by_round():
    debate = Debate([says("a", "1", "2"), says("b", "1", "2", latency=[1, 0])], moderator=ECHO, rounds=2)
    assert str(check_overlap(simulate(debate, "Go").transcript, ["a", "b"])).startswith("Round 2: b took no time")


@pytest.mark.parametrize(
    ("ballots", "winner"),
    [
        ([("a", 1), ("b", 2.5)], "b"),
        ([("a", 0.3), ("b", 0.1), ("b", 0.2)], "a"),
        ([("b", 0.1), ("a", 0.3), ("b", 0.2)], "b"),
        ([("a", 0.3), ("b", 0.1 + 0.2)], "a"),
        ([("a", 1e-20), ("b", 2e-20)], "b"),
        ([("a", 10**20), ("b", 10**20 + 1)], "b"),
        ([("a", 0), ("b", 0)], "a"),
        ([(["a"], Decimal(1)), (["b"], 1), (["b"], 1)], ["b"]),
    ],
)
def test_weighted_vote(ballots, winner):
    assert weighted_vote(ballots) == winner


def test_consensus_vote_gives_a_tie_to_the_earliest_ballot():
    assert (consensus_vote(["b", "a", "a"]), consensus_vote(iter(["b", "a", "a", "b"]))) == ("a", "b")


@pytest.mark.parametrize("ballots", [[], [("a", -1)], [("a", float("nan"))], [("a", float("inf"))]])
def test_a_vote_that_cannot_be_counted_is_an_error(ballots):
    with pytest.raises(ValueError, match=r"no ballots|zero or more"):
        weighted_vote(ballots)


def test_the_committee_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/committee.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "value  |##############################          | 0 to 6 s" in printed
    assert "All 3 were at work together from 0 s to 3 s." in printed
    assert "Reading: agrees with the majority" in printed
    assert "Flagged: Unexplained override" in printed
