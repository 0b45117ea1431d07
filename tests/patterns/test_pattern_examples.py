import runpy
import sys
from pathlib import Path

import pytest
from support.model_server import ModelServer, Status, sensible

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def printed(capsys, monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("pipeline", ["researcher limit", "14:21 release 88 was rolled back.", "done, in 5 turns"]),
        ("critique_revise", ["done after 2 rounds, with: Storage", "limit after 3 rounds, with: On 3 March"]),
        ("router", ["-> generalist", "-> researcher", "-> coder", "3 of 4 routed", "1 x generalist -> coder"]),
        ("debate", ["Verdict (7 turns, 7 s): Go managed", "Winner: operator.", "Vote: managed (", "auditor: own"]),
        ("swarm", ["done: Sorry: A17 was lost.", "stalled:", "The cycle is shipping -> billing -> shipping."]),
        (
            "meta_controller",
            ["direct_answer, 1 + 1", "search_agent, 1 + 2", "multi_step_planning, 1 + 5", "debate, 1 + 3", "4 of 4"],
        ),
    ],
)
def test_an_example_prints_what_it_shows(printed, name, lines):
    out = printed(name)
    assert [line for line in lines if line not in out] == []


def test_the_support_desk_ships_three_replies_and_holds_the_unexplained_override(printed):
    *tickets, check = printed("support_desk").split("\n\n")
    routes = ["direct_answer", "search_agent", "multi_step_planning", "debate"]
    assert [f"route    {route}." in ticket for route, ticket in zip(routes, tickets, strict=True)] == [True] * 4
    assert ["SHIPPED" in ticket for ticket in tickets] == [True, False, True, True]
    assert ["FLAGGED" in ticket for ticket in tickets] == [False, True, False, False]
    assert "faithfulness: hold, tone: ship, policy: hold\n  verdict  ship (unexplained override)" in tickets[1]
    assert check == "Route check: 4 of 4 routed as intended (100.0%).\n"
    assert max(len(line) for ticket in tickets for line in ticket.splitlines()) <= 80


def test_the_support_desk_runs_live_on_a_model(printed):
    def answer(seen):
        return "Fine.\x1b[2J\nVote: ship" if seen.schema is None else sensible(seen)

    with ModelServer(default=answer) as server:
        out = printed("support_desk", "--model", "openai:any", "--base-url", server.base_url("openai"))
    assert (out.count("SHIPPED (6 turns"), len(server.requests)) == (4, 4 * 6 + 4)
    assert "1 of 4 routed as intended" in out  # this model always takes the first option
    assert "\x1b" not in out


def test_the_support_desk_ships_nothing_that_was_not_graded(printed):
    def answer(seen):
        return "Looks fine to me." if seen.schema is None else sensible(seen)

    with ModelServer([Status(401, "Bad key")], default=answer) as server:
        out = printed("support_desk", "--model", "openai:any", "--base-url", server.base_url("openai"))
    assert (out.count("HELD"), out.count("tone: abstained")) == (4, 3)
    assert "Bad key" in " ".join(out.split())
