import pytest
from support.cast import always, flags, one_turn_each, says, turns_of

from callboard.actors import Agent, Budget, Choice
from callboard.patterns import Debate
from callboard.runtime import simulate

judge = always("judge", "Go annual.")


def speaker(name, latency=1.0):
    return always(name, lambda view: f"{name}{view.turn}", latency=latency)


@pytest.mark.parametrize(("count", "rounds"), [(2, 1), (2, 3), (5, 2)])
def test_it_takes_n_times_r_plus_one_turns_and_a_round_is_made_at_once(count, rounds):
    team = Debate([speaker(f"p{n}") for n in range(count)], judge, rounds)
    run = simulate(team, "Plan?")
    assert (run.result.answer, run.result.usage.turns, run.time) == ("Go annual.", count * rounds + 1, rounds)
    assert team.turn_range(one_turn_each) == (count * rounds + 1,) * 2


def test_each_sees_all_earlier_rounds_in_declared_order_and_no_part_of_its_own():
    run = simulate(Debate([speaker("a", 5), speaker("b", 0)], judge, rounds=3), "Plan?")
    said = ["a1", "b1", "a2", "b2", "a3", "b3"]
    for name in "ab":
        assert [[text for _, _, text in turn.inputs] for turn in turns_of(run, name)] == [[], said[:2], said[:4]]
    assert [text for _, _, text in turns_of(run, "judge")[0].inputs] == said
    assert [(each.round, each.speaker) for each in run.result.detail.statements[1:3]] == [(1, "b"), (2, "a")]


def test_a_stance_is_shown_only_to_its_holder():
    run = simulate(Debate([speaker("a"), speaker("b")], judge, 1, stances={"a": "for annual"}), "Plan?")
    assert ["for annual" in turns_of(run, name)[0].instruction for name in "ab"] == [True, False]


@pytest.mark.parametrize(("options", "name"), [((), "b"), (["monthly", "annual"], "annual")])
def test_a_moderator_picks_a_typed_winner(options, name):
    team = Debate([speaker("a"), speaker("b")], says("judge", f"{name}: cheaper"), decide="winner", options=options)
    outcome = simulate(team, "Plan?").result
    assert (outcome.answer, outcome.detail.winner, outcome.usage.turns) == (Choice(name, "cheaper"), name, 5)


def voters():
    return [
        says("a", "Vote: annual", "I concede.\nVote: monthly"),
        says("b", "Vote: annual", "Cheaper.\nVote: annual"),
        says("c", "Vote: annual", "Cash is short.\n**Vote:** Monthly."),
    ]


def test_without_a_moderator_the_last_round_is_put_to_a_vote():
    team = Debate([*voters(), always("d", "No idea.")], options=["annual", "monthly"])
    run = simulate(team, "Plan?")
    ballots = (("a", "monthly"), ("b", "annual"), ("c", "monthly"), ("d", None))
    assert (run.result.answer, run.result.detail.ballots, run.result.usage.turns) == ("monthly", ballots, 8)
    assert run.transcript.filter("vote")[0].data["ballots"] == ballots
    assert ["Vote" in turn.instruction for turn in turns_of(run, "a")] == [False, True]
    assert team.turn_range(one_turn_each) == (8, 8)


def test_without_options_the_first_statement_on_the_winning_side_is_the_answer():
    outcome = simulate(Debate(voters()), "Plan?").result
    assert (outcome.answer, outcome.detail.winner) == ("I concede.\nVote: monthly", "monthly")
    bare = Debate([says("a", "41"), says("b", "42"), says("c", " 42. ")], rounds=1)
    assert simulate(bare, "Six sevens?").result.answer == "42"


def test_a_statement_that_is_only_an_option_is_a_vote_for_it():
    team = Debate([says("a", "Yes"), says("b", "no"), says("c", "No.")], rounds=1, options=["yes", "no"])
    assert simulate(team, "Ship?").result.detail.ballots == (("a", "yes"), ("b", "no"), ("c", "no"))


def test_a_tie_goes_to_the_earliest_ballot_and_is_flagged():
    run = simulate(Debate([speaker("a", 5), speaker("b", 0)], rounds=1), "Plan?")
    assert (run.result.answer, flags(run)) == ("a1", ["The vote was a tie, which goes to the earliest ballot."])


def test_no_readable_vote_is_a_failure_that_keeps_the_statements():
    outcome = simulate(Debate([speaker("a"), speaker("b")], options=["yes", "no"]), "Ship?").result
    assert (outcome.stop, outcome.answer, outcome.detail.winner) == ("failed", "a: a2\nb: b2", None)


def test_a_moderator_writes_up_the_count():
    chair = Agent("chair", lambda view: view.last("tally").text)
    outcome = simulate(Debate(voters(), chair, decide="vote", options=["annual", "monthly"]), "Plan?").result
    assert (outcome.answer, outcome.detail.winner, outcome.usage.turns) == ("monthly: 2\nannual: 1", "monthly", 7)


def test_one_that_fails_or_is_late_misses_the_round_and_is_reported():
    members = [says("a", OSError("down"), "back"), says("b", "late", "prompt", latency=[99, 1]), speaker("c")]
    run = simulate(Debate(members, judge, timeout=5), "Plan?")
    assert (run.result.stop, run.time) == ("done", 6)
    assert [each.text for each in run.result.detail.statements] == ["c1", "back", "prompt", "c2"]
    assert flags(run) == ["a failed: OSError: down", "b stopped (timeout): b did not finish in 5 s."]
    assert run.result.detail.failures == tuple(f"In round 1, {text}" for text in flags(run))


def test_a_round_in_which_nobody_speaks_ends_it():
    outcome = simulate(Debate([says(name, "hi", OSError("down")) for name in "ab"], says("judge")), "Plan?").result
    assert (outcome.stop, outcome.answer) == ("failed", "a: hi\nb: hi")


def test_a_timeout_in_mid_round_keeps_what_had_been_said():
    team = Debate([speaker("a", 4), speaker("b", 1)], judge, budget=Budget(seconds=6))
    outcome = simulate(team, "Plan?").result
    assert (outcome.stop, outcome.answer, len(outcome.detail.statements)) == ("timeout", "a: a1\nb: b2", 3)


def test_a_budget_that_ends_the_last_round_records_no_vote():
    run = simulate(Debate(voters(), budget=Budget(turns=4)), "Plan?")
    assert (run.result.stop, run.result.detail.winner, run.transcript.filter("vote")) == ("budget", None, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"participants": []}, "at least one participant"),
        ({"participants": [speaker("a"), speaker("a")]}, "Two members"),
        ({"moderator": speaker("a")}, "Two members"),
        ({"rounds": 0}, "rounds must be"),
        ({"stances": {"judge": "for"}}, "A key of stances is 'judge'"),
        ({"stances": ["for", "against"]}, "stances maps"),
        ({"decide": "votes"}, "Did you mean 'vote'"),
        ({"decide": "winner", "moderator": None}, "needs a moderator"),
        ({"options": ["yes", "no"]}, "A verdict is free text"),
        ({"options": ["yes", "Yes"], "decide": "vote"}, "different names"),
        ({"timeout": 0}, "timeout must be"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Debate(**{"participants": [speaker("a"), speaker("b")], "moderator": judge, **options})
