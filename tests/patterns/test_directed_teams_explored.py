"""What these patterns promise holds in every order of messages, and under faults."""

import pytest
from support.crews import always

from callboard.actors import Agent, Call, Plan
from callboard.patterns import Blackboard, BlackboardController, Delegation, Ensemble, Grant, Orchestrator, Supervisor
from callboard.runtime import explore


def executor(name):
    return Agent(name, lambda view: view.task.upper() + "!" * len(view.all("feedback")))


def pricer(name, price):
    return Agent(name, lambda view: "ok" if view.history else Call("write_board", key="price", value=price))


def lead(name, plan):
    return Agent(name, lambda view: plan if view.expects is Plan else " ".join(note.text for note in view.inputs))


boss = Agent("boss", lambda view: ["a", "b", "done"][min(len(view.all("result") + view.all("contribution")), 2)])
critic = Agent("critic", lambda view: "approve" if view.last("draft").text.endswith("!") else "revise: louder")
crew = [executor("a"), executor("b")]
orchestrator = Orchestrator(always("planner", "- x\n- y\n- z"), crew, critic)
grants = dict.fromkeys("ab", Grant(write=["price"]))
delegation = Delegation(lead("lead", "a: x\nb: y"), [pricer("a", 1), pricer("b", 2)], grants=grants, board="prices")

TEAMS = {
    "orchestrator": (orchestrator, "X!\n\nY!\n\nZ!"),
    "supervisor": (Supervisor(boss, crew), "GO"),
    "map": (Supervisor(always("boss", "approve"), crew).map, "GO"),
    "controller": (BlackboardController(boss, crew), "GO"),
    "delegation": (delegation, "x ok y ok Conflict on 'price': lead/a wrote 1; lead/b wrote 2"),
}


@pytest.mark.parametrize("name", TEAMS)
def test_the_answer_and_the_turns_are_the_same_in_every_order(name):
    team, answer = TEAMS[name]

    async def main():
        outcome = await team("go")
        assert (outcome.stop, outcome.answer) == ("done", answer)
        return outcome.usage.turns

    assert explore(main, runs=12, faults=["late"], same_result=True).failure is None


@pytest.mark.parametrize("name", TEAMS)
def test_a_fault_becomes_an_outcome_that_says_why(name):
    endings = set()

    async def main():
        outcome = await TEAMS[name][0]("go")
        assert outcome.done or outcome.reason
        endings.add((outcome.stop, outcome.reason, outcome.usage.turns))

    explore(main, runs=20, faults=["crash", "unreadable", "cut_off"])
    assert len(endings) > 1, "no fault had any effect"


def test_no_crash_gets_a_subtask_done_twice_or_called_done_too_soon():
    async def main():
        outcome = await orchestrator("go")
        if outcome.done:
            assert outcome.answer == "X!\n\nY!\n\nZ!"
        if "critic" in outcome.usage.by_agent and "failed" not in outcome.reason:
            assert outcome.usage.by_agent["critic"].turns <= 6

    assert explore(main, runs=20, faults=["crash"]).failure is None


def test_controllers_at_work_together_open_one_board():
    twins = [
        Delegation(lead(name, "a: x"), [pricer("a", n)], grants={"a": grants["a"]}, board="b")
        for n, name in enumerate("pq")
    ]
    team = Ensemble(twins, always("chair", "ok"))

    async def main():
        reports = (await team("go")).detail.reports
        assert any(report.detail.conflicts for report in reports)

    assert explore(main, runs=12).failure is None


def test_of_three_claims_exactly_one_wins_and_three_appends_all_stay():
    async def main():
        board = Blackboard()

        def claimant(name):
            async def work(task):
                won = await board.claim("job", name)
                if won:
                    await board.complete("job", name, name)
                await board.append("items", name, name)
                return won

            return work

        outcome = await Ensemble([claimant(name) for name in "abc"], always("chair", "ok"))("go")
        assert [report.answer for report in outcome.detail.reports].count(True) == 1
        assert sorted(await board.read("items")) == ["a", "b", "c"]
        winners.add(await board.read("job"))

    winners = set()
    explore(main, runs=40)
    assert winners == {"a", "b", "c"}
