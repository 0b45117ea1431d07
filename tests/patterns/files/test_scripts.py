from decimal import Decimal

import pytest
from attrs import frozen
from support.files import assert_problems, problems

from callboard.actors import Agent, Choice, Plan, Review, Subtask
from callboard.patterns import Delegation, Router, Swarm, parse_script, read_script
from callboard.runtime import explore, simulate


def agent(replies, **options):
    return Agent("a", parse_script(f"a: {replies}")["a"], **options)


def test_replies_stay_text(tmp_path):
    (tmp_path / "script.yml").write_bytes("no: [no, 010, null, 1.10, '']\r\n010: yes".encode("utf-16"))
    script = read_script(tmp_path / "script.yml")
    assert {id: each.replies for id, each in script.items()} == {
        "no": ("no", "010", "null", "1.10", ""),
        "010": ("yes",),
    }


@frozen
class Ticket:
    code: str
    urgent: bool
    hours: float


@pytest.mark.parametrize(
    ("reply", "output", "answer"),
    [
        ("Note: this has a colon", str, "Note: this has a colon"),
        ("revise: why?", Review, Review(False, "why?")),
        ("{approved: false, feedback: no, score: 3}", Review, Review(False, "no", 3)),
        ("{name: no, reasoning: 010}", Choice, Choice("no", "010")),
        ("[First, Second]", Plan, Plan(["First", "Second"])),
        ("{code: 010, urgent: true, hours: 2}", Ticket, Ticket("010", True, 2)),
        ("{code: 42, urgent: false, hours: 1.5}", Ticket, Ticket("42", False, 1.5)),
        ("{reply: {call: me}}", dict[str, str], {"call": "me"}),
        ("{items: [1, two]}", str, '{"items": [1, "two"]}'),
    ],
)
def test_a_mapping_is_read_as_what_the_turn_expects(reply, output, answer):
    assert simulate(agent(f"\n- {reply}", output=output), "Go.").result.answer == answer


@pytest.mark.parametrize("plan", ["b: Dig", "{steps: [{task: Dig, assignee: b}]}", "[b: Dig]"])
def test_a_plan(plan):
    team = Delegation(agent(f"\n- {plan}\n- End."), [Agent("b", lambda view: "Gold.")])
    assert [Subtask(each.task, each.member) for each in simulate(team, "Go.").result.detail.subtasks] == [
        Subtask("Dig", "b")
    ]


def test_an_argument_is_text_where_the_tool_takes_text():
    def refund(order: str, cents: int, tags: list[str] | None = None) -> str:
        return repr((order, cents, tags))

    calls = "{call: refund, arguments: {order: 17, cents: 40, tags: [1]}}, "
    calls += "{call: refund, arguments: {order: no, cents: 1}}"
    history = simulate(agent(f"[{calls}, Done.]", tools=[refund]), "Go.").result.detail
    assert [note.text for note in history if note.kind == "result"] == ["('17', 40, ['1'])", "('no', 1, None)"]


def test_a_handoff_and_an_error():
    swarm = Swarm([agent("[{handoff: b, note: Yours.}]"), Agent("b", lambda view: view.inputs[-1].text)])
    assert "Yours." in simulate(swarm, "Go.").result.answer
    assert simulate(agent("[{raise: The line is down.}]"), "Go.").result.reason == "RuntimeError: The line is down."


def test_latency_tokens_and_price_for_all_or_for_one():
    a = agent("{latency: 2, tokens: 10, usd: 0.01, cycle: true, replies: [x, {reply: y, latency: 5, usd: 0.5}]}")

    async def thrice():
        return [await a("Go.") for _ in range(3)]

    figures = [(it.answer, it.ended - it.started, it.usage.tokens, it.usage.usd) for it in simulate(thrice).result]
    assert figures == [("x", 2, 10, Decimal("0.01")), ("y", 5, 10, Decimal("0.5")), ("x", 2, 10, Decimal("0.01"))]


def test_explore_tries_each_alternative():
    desk, seen = Router(agent("[{one_of: [x, {name: y}]}]"), {"x": str.upper, "y": str.lower}), set()

    async def main():
        seen.add((await desk("Go")).answer)

    explore(main, strategy="exhaustive")
    assert seen == {"GO", "go"}


def test_every_mistake_in_a_script_is_reported_at_once():
    text = """judg: [Yes.]
clerk:
  - cal: price
  - call: price
    argumnts: {}
  -
  - {reply: Slow., latency: long}
  - one_of: []
clerk: []
critic: {replys: [approve]}
"""
    assert_problems(
        problems(parse_script, text, agents=["judge", "clerk", "critic"]),
        (1, "Did you mean 'judge'?"),
        (3, "'call'?"),
        (5, "Did you mean 'arguments'?"),
        (6, "A reply is empty"),
        (7, "a number"),
        (8, "one or more replies"),
        (9, "repeated from line 2"),
        (10, "Did you mean 'replies'?"),
    )
    assert_problems(problems(parse_script, "- Hello."), (1, "maps each agent's id"))
