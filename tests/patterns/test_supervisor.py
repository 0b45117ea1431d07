import pytest
from support.crews import always, flags, one_turn, says, turns_of

from callboard.actors import Agent, Budget, Handoff, Review
from callboard.patterns import Pipeline, Supervisor
from callboard.runtime import simulate

researcher = always("researcher", "It costs $90.", tokens=5)
writer = Agent("writer", lambda view: f"Dear customer: {view.last('handoff').text}")


def test_it_hands_out_work_until_done():
    boss = says("boss", "researcher: find the price", Handoff("writer", "say it is $90"), "done", tokens=1)
    run = simulate(Supervisor(boss, [researcher, writer]), "How much?")
    outcome = run.result
    assert (outcome.answer, outcome.stop, outcome.detail.turns) == ("Dear customer: say it is $90", "done", 3)
    assert [(post.sender, post.recipient, post.kind) for post in outcome.detail.posts] == [
        ("boss", "researcher", "handoff"),
        ("researcher", "boss", "result"),
        ("boss", "writer", "handoff"),
        ("writer", "boss", "result"),
        ("boss", "user", "done"),
    ]
    assert sum(post.model_calls for post in outcome.detail.posts) == outcome.usage.model_calls == 4
    assert turns_of(run, "boss")[1].inputs == (
        ("boss", "handoff", "researcher: find the price"),
        ("researcher", "result", "It costs $90."),
    )


def test_a_note_may_mention_another_worker():
    boss = says("boss", "researcher: find what the writer needs, and say when it is done", "done")
    posts = simulate(Supervisor(boss, [researcher, writer]), "How much?").result.detail.posts
    assert (posts[0].recipient, posts[0].content) == (
        "researcher",
        "find what the writer needs, and say when it is done",
    )


def test_a_worker_sees_only_the_task_and_its_note():
    views = []
    spy = Agent("spy", lambda view: views.append(view) or f"report {len(views)}")
    boss = says("boss", "spy: first note", "researcher: a secret", "spy: second note", "done")
    simulate(Supervisor(boss, [spy, researcher]), "The task")
    assert views[1].text == "The task\n\n[handoff from boss]\nsecond note"


def test_one_that_never_finishes_stops_at_max_turns():
    boss = Agent("boss", lambda view: f"writer: attempt {view.turn}")
    team = Supervisor(boss, [writer], max_turns=4)
    outcome = simulate(team, "Write").result
    assert (outcome.stop, outcome.detail.turns, outcome.answer) == ("limit", 4, "Dear customer: attempt 4")
    assert team.turn_range(one_turn) == (1, outcome.usage.turns)


def test_the_same_lookup_with_the_same_answer_is_a_stall():
    boss = always("boss", "researcher: find the price")
    outcome = simulate(Supervisor(boss, [researcher]), "How much?").result
    assert (outcome.stop, outcome.answer, outcome.detail.turns) == ("stalled", "It costs $90.", 3)
    patient = simulate(Supervisor(boss, [researcher], stall_window=None), "How much?").result
    assert (patient.stop, patient.detail.turns) == ("limit", 10)


def test_the_same_answer_to_different_notes_is_no_stall():
    boss = says("boss", *(f"clerk: file form {n}" for n in range(5)), "done")
    assert simulate(Supervisor(boss, [always("clerk", "ok")]), "File them").result.stop == "done"


def test_make_handoff_rejects_an_unknown_target():
    team = Supervisor(says("boss"), [researcher, writer])
    assert team.make_handoff("writer", "go") == Handoff("writer", "go")
    with pytest.raises(ValueError, match="Did you mean 'writer'"):
        team.make_handoff("writter", "go")


def test_a_supervisor_that_keeps_naming_nobody_fails_with_the_work_so_far():
    boss = says("boss", "researcher", "lawyer", "lawyer", "lawyer")
    outcome = simulate(Supervisor(boss, [researcher]), "How much?").result
    assert (outcome.stop, outcome.answer) == ("failed", "It costs $90.")
    assert "boss" in outcome.reason


def test_the_supervisor_is_told_of_a_failure_and_can_go_round_it():
    broken = always("broken", RuntimeError("no network"))
    run = simulate(Supervisor(says("boss", "broken", "researcher", "done"), [broken, researcher]), "How much?")
    assert (run.result.stop, run.result.answer) == ("done", "It costs $90.")
    assert "no network" in run.result.reason
    assert "no network" in flags(run)[0]
    assert turns_of(run, "boss")[1].inputs[-1][:2] == ("broken", "failure")
    assert simulate(Supervisor(says("boss", "broken", "done"), [broken]), "How much?").result.stop == "failed"


def test_a_workers_own_budget_counts_across_handoffs():
    capped = always("capped", "found", budget=Budget(turns=1))
    outcome = simulate(Supervisor(says("boss", "capped: a", "capped: b", "done"), [capped]), "Go").result
    assert (outcome.answer, outcome.usage.by_agent["capped"].turns) == ("found", 1)
    assert "budget" in outcome.reason


def test_functions_and_patterns_stand_anywhere():
    def boss(prompt):
        return "done" if "[result from pipeline]" in prompt else "pipeline"

    assert simulate(Supervisor(boss, [Pipeline([str.upper])]), "go").result.answer == "GO"


def test_a_function_can_reply_with_a_handoff():
    def boss(prompt):
        return "done" if "[result from" in prompt else team.make_handoff("writer", "hello")

    team = Supervisor(boss, [writer])
    assert simulate(team, "Greet").result.answer == "Dear customer: hello"


def test_the_transcript_grows_in_step_with_the_turns():
    def size(turns):
        boss = Agent("boss", lambda view: f"writer: attempt {view.turn}")
        return len(simulate(Supervisor(boss, [writer], max_turns=turns), "Write").transcript.to_jsonl())

    assert size(100) < 4.3 * size(25)


def test_map_asks_all_at_once_and_the_best_score_wins():
    workers = [always(name, name.upper(), latency=seconds) for name, seconds in [("a", 3), ("b", 2), ("c", 1)]]
    critic = says("critic", "approve\nScore: 0.2", "revise: close\nScore: 0.9", Review(True, score=0.9))
    run = simulate(Supervisor(says("boss"), workers, critic=critic).map, "A slogan")
    outcome = run.result
    assert (outcome.answer, outcome.stop, outcome.usage.turns, run.time) == ("B", "done", 6, 3)
    assert (outcome.detail.scores, outcome.detail.winner) == ((0.2, 0.9, 0.9), "b")


def test_map_takes_plain_reviews_and_passes_over_a_failure():
    workers = [always("a", "A"), always("broken", RuntimeError("no network")), always("c", "C")]
    outcome = simulate(Supervisor(says("boss", "revise: dull", "approve"), workers).map, "A slogan").result
    assert (outcome.answer, outcome.detail.scores) == ("C", (0, None, 1))
    assert "no network" in outcome.reason


@pytest.mark.parametrize(("seconds", "answer", "scores"), [(1.5, "A", ()), (4.5, "B", (0, 1, None))])
def test_map_that_runs_out_of_time_keeps_the_best_so_far(seconds, answer, scores):
    workers = [always("a", "A", latency=1), always("b", "B", latency=2), always("c", "C", latency=2)]
    boss = says("boss", "revise: dull", "approve", "approve", latency=1)
    outcome = simulate(Supervisor(boss, workers, budget=Budget(seconds=seconds)).map, "A slogan").result
    assert (outcome.stop, outcome.answer, outcome.detail.scores) == ("timeout", answer, scores)


def test_map_without_any_score_fails_and_keeps_an_answer():
    outcome = simulate(Supervisor(always("boss", RuntimeError("down")), [researcher]).map, "How much?").result
    assert (outcome.stop, outcome.answer, outcome.detail.winner) == ("failed", "It costs $90.", None)


@pytest.mark.parametrize(
    ("workers", "options", "words"),
    [
        ([], {}, "at least one worker"),
        (writer, {}, "Give a list"),
        ([writer, writer], {}, "Two members are named 'writer'"),
        ([says("boss")], {}, "Two members are named 'boss'"),
        ([says("Done")], {}, "cannot be named 'done'"),
        (["writer"], {}, "A member is"),
        ([writer], {"max_turns": 0}, "max_turns"),
        ([writer], {"stall_window": 0}, "stall_window"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(workers, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Supervisor(says("boss"), workers, **options)
