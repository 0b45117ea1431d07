import pytest
from support.crews import always, flags, one_turn, says, turns_of

from callboard.actors import Agent, Budget, Review, Scripted, with_policies
from callboard.patterns import Orchestrator, Pipeline, PriorityScheduler, RoundRobinScheduler
from callboard.runtime import simulate

planner = always("planner", "1. intro\n2. body\n3. end")
one_step = always("planner", "1. intro")
easy, harsh = always("critic", "approve"), always("critic", "revise: more")


def executor(name, latency=1):
    return always(name, lambda view: view.task.upper(), latency=latency)


def growing(name):
    return Agent(name, lambda view: f"{view.last('draft').text}+" if view.last("draft") else view.task)


def who(outcome):
    return [subtask.member for subtask in outcome.detail.subtasks]


def test_the_final_board_is_right_and_no_subtask_is_done_twice():
    run = simulate(Orchestrator(planner, [executor("slow", 20), executor("fast")], easy), "An essay")
    outcome = run.result
    assert (outcome.answer, outcome.stop, outcome.usage.turns) == ("INTRO\n\nBODY\n\nEND", "done", 7)
    assert outcome.detail.board == {
        "plan": ("intro", "body", "end"),
        **{f"result/{n}": text for n, text in enumerate(["INTRO", "BODY", "END"], 1)},
        **{f"review/{n}": Review(True) for n in (1, 2, 3)},
    }
    written = {event.data["key"]: event.data["value"] for event in run.transcript.filter("board")}
    assert [written[f"result/{n}"] for n in (1, 2, 3)] == ["INTRO", "BODY", "END"]
    assert [turn.task for turn in turns_of(run, "fast") + turns_of(run, "slow")] == ["body", "end", "intro"]
    assert (who(outcome), run.time) == (["slow", "fast", "fast"], 20)


def test_a_rejected_draft_goes_back_with_the_feedback():
    run = simulate(Orchestrator(one_step, [growing("ann")], says("critic", "revise: longer", "approve")), "An essay")
    assert (run.result.answer, run.result.stop, run.result.detail.subtasks[0].revisions) == ("intro+", "done", 1)
    assert turns_of(run, "ann")[1].inputs == (
        ("user", "goal", "An essay"),
        ("ann", "draft", "intro"),
        ("critic", "feedback", "longer"),
    )


@pytest.mark.parametrize("revisions", [0, 2])
def test_max_revisions_caps_each_subtask(revisions):
    team = Orchestrator(planner, [growing("ann")], harsh, max_revisions=revisions, max_subtasks=3)
    outcome = simulate(team, "An essay").result
    assert (outcome.stop, outcome.answer.split()) == ("limit", [w + "+" * revisions for w in ("intro", "body", "end")])
    assert team.turn_range(one_turn) == (3, outcome.usage.turns)


def test_a_stall_halts_it_early():
    outcome = simulate(Orchestrator(one_step, [executor("ann")], harsh, max_revisions=50), "An essay").result
    assert (outcome.stop, outcome.answer, outcome.usage.by_agent["ann"].turns) == ("stalled", "INTRO", 3)


def test_the_scheduler_says_who_claims_first():
    ann, bob = executor("ann"), executor("bob")
    for scheduler, first in [
        (None, "ann"),
        (PriorityScheduler([(ann, 1), (bob, 2), (one_step, 3), (easy, 0)]), "bob"),
        (RoundRobinScheduler(["ann", "planner", "bob"]), "bob"),
        (RoundRobinScheduler(["ann", "bob", "planner"]), "ann"),
    ]:
        team = Orchestrator(one_step, [ann, bob], easy, scheduler=scheduler)
        swapped = with_policies(team, {"planner": Scripted(["1. other"])})
        assert [who(simulate(each, "An essay").result) for each in (team, team, swapped)] == [[first]] * 3


def test_an_executor_that_was_passed_before_the_plan_still_works_alongside():
    team = Orchestrator(
        planner,
        [executor("ann"), executor("bob")],
        easy,
        scheduler=RoundRobinScheduler(["ann", "planner", "bob"]),
    )
    assert who(simulate(team, "An essay").result)[:2] == ["bob", "ann"]


@pytest.mark.parametrize("fails_at", [0.5, 30])
def test_a_failed_executors_subtask_goes_to_another(fails_at):
    broken = always("broken", RuntimeError("no network"), latency=fails_at)
    run = simulate(Orchestrator(planner, [broken, executor("bob")], easy), "An essay")
    assert (run.result.answer, run.result.stop, who(run.result)) == ("INTRO\n\nBODY\n\nEND", "done", ["bob"] * 3)
    assert "no network" in run.result.reason
    assert "'intro' is open again" in flags(run)[0]


def test_it_fails_with_the_work_so_far_when_no_executor_is_left():
    outcome = simulate(Orchestrator(planner, [says("ann", "INTRO", RuntimeError("no network"))], easy), "?").result
    assert (outcome.stop, outcome.answer) == ("failed", "INTRO")
    assert [subtask.stop for subtask in outcome.detail.subtasks] == ["done", "failed", "failed"]
    assert "no network" in outcome.reason


def test_work_without_a_review_is_kept_and_not_called_done():
    outcome = simulate(Orchestrator(one_step, [executor("ann")], always("critic", RuntimeError("down"))), "?").result
    assert (outcome.stop, outcome.answer, "down" in outcome.reason) == ("failed", "INTRO", True)


def test_subtasks_beyond_the_cap_are_reported():
    run = simulate(Orchestrator(planner, [executor("ann")], easy, max_subtasks=2), "An essay")
    assert (run.result.stop, run.result.answer, who(run.result)) == ("limit", "INTRO\n\nBODY", ["ann", "ann", ""])
    assert flags(run) == ["'end' was dropped: it is beyond max_subtasks=2."]


@pytest.mark.parametrize(("budget", "stop"), [(Budget(turns=4), "budget"), (Budget(seconds=1.5), "timeout")])
def test_a_budget_stops_it_with_the_results_so_far(budget, stop):
    run = simulate(Orchestrator(planner, [executor("ann"), executor("bob")], easy, budget=budget), "An essay")
    assert (run.result.stop, run.result.answer) == (stop, "INTRO\n\nBODY")


def test_functions_and_patterns_stand_anywhere():
    team = Orchestrator(Pipeline([lambda _: "- a\n- b"]), [lambda text: text[0] * 2], lambda _: "approve")
    assert simulate(team, "Double").result.answer == "aa\n\nbb"


def test_one_agent_can_plan_and_review():
    lead = says("lead", "1. intro", "approve")
    assert simulate(Orchestrator(lead, [executor("ann")], lead), "An essay").result.stop == "done"


@pytest.mark.parametrize(
    ("names", "options", "words"),
    [
        ([], {}, "at least one executor"),
        (["ann", "ann"], {}, "Two members"),
        (["critic"], {}, "Two members"),
        (["ann"], {"max_revisions": -1}, "max_revisions"),
        (["ann"], {"max_subtasks": 0}, "max_subtasks"),
        (["ann"], {"scheduler": RoundRobinScheduler}, "scheduler is a"),
        (["ann"], {"scheduler": RoundRobinScheduler(["planner"])}, "leaves out 'ann'"),
        (["ann"], {"scheduler": RoundRobinScheduler(["planner", "ann", "anne"])}, "'anne'"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(names, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Orchestrator(planner, list(map(executor, names)), easy, **options)
