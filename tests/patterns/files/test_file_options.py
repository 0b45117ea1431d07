"""Guardrails, rules for approvals, tools' options, agents as tools and conversations, as a team file states them."""

import json
import random
import sys
from fractions import Fraction

import jsonschema
import pytest
from attrs import frozen
from support.files import as_an_editor_reads, assert_problems, build, parse, problems

from callboard.actors import Agent, Approval, Call, Conversation, Guardrail, Scripted, Tool, Toolset, tool
from callboard.patterns import TeamFile, parse_script, team_file_schema
from callboard.runtime import replay, simulate

FILE = """\
tools:
  pay: {final: true, errors: hide}
  ask: {agent: expert, description: Knows the rules.}
approval:
  requireApproval:
    - {tool: pay, when: {usd: {over: 100}}}
guardrails:
  - {check: polite, on: [task, answer]}
conversation: {keep: all, maxTasks: 1, summariser: scribe}
agents:
  expert: {tools: [pay]}
  clerk: {tools: [pay, ask]}
  scribe:
"""


@frozen
class Order:
    total: float


async def pay(usd: float = 500, to: str = "Ann", order: Order | None = None) -> str:
    return f"Paid {usd}."


def polite(note):
    return Guardrail.stop("Rude.") if "rude" in note.text else None


def asked(approval, calls, paying=pay, **options):
    """For each call, whether a person was asked. The person refuses."""
    text = f"approval: {{expires: 1, requireApproval: {approval}}}\nagents: {{a: {{tools: ['*']}}}}"
    script = {"a": Scripted([[Call("pay", **it) for it in calls], "Done."])}
    team = parse(text).build(tools={"pay": paying}, policies=script, on_warning=[].append, **options)
    events = sorted(
        (it.data for it in simulate(team, "Go.", stand_ins={"question": False}).transcript if it.kind == "tool"),
        key=lambda it: int(it["id"][7:]),
    )
    assert all(it["ok"] or "approval" in it["result"] for it in events)
    return [not it["ok"] for it in events]


def test_the_file_gives_the_transcript_that_python_does():
    script = "{clerk: [{call: ask, arguments: {task: Pay.}}, Done.], expert: [{call: pay, arguments: {usd: 9}}]}"
    policies, rail = parse_script(script), Guardrail(polite, ["task", "answer"])
    paying = tool(pay, final=True, errors="hide", approval=lambda usd: usd > 100)
    expert = Agent("expert", policies["expert"], instructions="You are expert.", tools=[paying], guardrails=[rail])
    tools = [paying, tool(expert, name="ask", description="Knows the rules.")]
    clerk = Agent("clerk", policies["clerk"], instructions="You are clerk.", tools=tools, guardrails=[rail])
    team = build(FILE, script, tools=[pay], checks={"polite": polite})
    run = simulate(clerk, "Go.")
    assert replay(run.transcript, team, "Go.").result.answer == "Done."
    assert [(it.description, it.final, it.errors) for it in team.tools] == [
        (it.description, it.final, it.errors) for it in tools
    ]
    jsonschema.validate(as_an_editor_reads(FILE), team_file_schema())


def test_a_conversation_has_the_files_options():
    file = parse(FILE)
    assert (file.conversation, file.summariser, file.entry) == (
        Conversation(keep="all", max_tasks=1),
        "scribe",
        "clerk",
    )
    assert parse("conversation: {maxTasks: 1, summarizer: a}\nagents: {a: , b: }").entry == "b"
    assert (parse("agents: {a: }").conversation, parse("agents: {a: }").summariser) == (Conversation(), None)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("errors: hide", "errors: hid", 2, "Did you mean 'hide'?"),
        ("{final: true, errors: hide}", "{}", 2, "needs a module:function"),
        ("agent: expert", "agent: expret", 3, "Did you mean 'expert'?"),
        ("agent: expert", "function: expert", 3, "write {agent: expert}"),
        ("agent: expert", "agent: expert, function: a:b", 3, "Keep one"),
        ("over: 100", "ovr: 100", 6, "Did you mean 'over'?"),
        ("over: 100", "over: $100", 6, "with no unit"),
        ("over: 100", "over: 100, under: 0", 6, "write two items"),
        ("over: 100", "over: null", 6, "needs a test"),
        ("over: 100", "oneOf: []", 6, "needs a test"),
        ("{usd: {over: 100}}", "{}", 6, "needs a test"),
        ("{usd: {over: 100}}", "usd > 100", 6, "{amount: {over: 100}}"),
        ("{usd: {over: 100}}", "{usd: 100}", 6, "keys such as over"),
        ("tool: pay, when", "when", 6, "needs a tool or an agent"),
        ("[task, answer]", "anser", 8, "Did you mean 'answer'?"),
        ("[task, answer]", "[]", 8, "checks nothing"),
        ("check: polite", "check: checks.polite", 8, "module:function"),
        ("maxTasks: 1, ", "", 9, "needs a bound"),
        ("summariser: scribe", "summariser: scrib", 9, "Did you mean 'scribe'?"),
        ("expert: {tools: [pay]}", "expert: {tools: [ask]}", 11, "cycle: expert -> expert. Take this tool"),
        ("expert: {tools: [pay]}", "expert: {skills: [ask]}", 11, "cycle"),
        ("expert: {tools: [pay]}", "expert: {orchestration: {mode: pipeline, steps: [clerk]}}", 11, "cycle"),
        ("agents:", "defaults: {guardrails: [polite]}\nagents:", 10, "at the top"),
    ],
)
def test_mistakes(old, new, line, words):
    found = problems(parse, FILE.replace(old, new, 1))
    assert len(found) == 1 and words in found[0][1] and (found[0][0] == line or words == "cycle"), found


def test_rules_ask_exactly_when_a_judge_says_so():
    chance, amounts = random.Random(3), ["-5", "0", "99.99", "100", "100.01", "1e3"]
    tests = {"over": (1,), "at_least": (0, 1), "under": (-1,), "at_most": (-1, 0)}
    calls = [{"usd": usd, "to": to} for usd in amounts for to in ("Ann", "Bo")]

    def holds(item, call):
        test, bound, names = item
        gap = Fraction(call["usd"]) - Fraction(bound)
        return (gap > 0) - (gap < 0) in tests[test] and all((call["to"] == "Ann") == (it == "one_of") for it in names)

    for _ in range(25):
        count, own = chance.randint(1, 3), chance.choice([False, False, True, lambda to, other=1: to == "Bo"])
        items = [
            (
                chance.choice([*tests]),
                chance.choice(amounts),
                chance.sample(["one_of", "not_one_of"], chance.randrange(2)),
            )
            for _ in range(count)
        ]
        written = [
            chance.choice([{"tool": "pay"}, {"agent": "a"}, {"tool": "*"}])
            | {"when": {"usd": {test: bound}} | ({"to": {names[0]: ["Ann"]}} if names else {})}
            for test, bound, names in items
        ]
        expected = [
            any(holds(item, call) for item in items) or (own(call["to"]) if callable(own) else own) for call in calls
        ]
        paying = tool(pay, approval=own and Approval(1, when=own if callable(own) else None))
        assert asked(json.dumps(written), [it | {"usd": float(it["usd"])} for it in calls], paying) == expected


async def small(usd):
    return usd < 5


@pytest.mark.parametrize(
    ("when", "call", "expected"),
    [
        ("{usd: {over: 100}}", {}, True),
        ("{usd: {over: 100}}", {"usd": "900"}, True),
        ("{usd: {over: 100}, cents: {over: 1}}", {"usd": 1}, True),
        ("{to: {over: 100}}", {"to": "NaN"}, True),
        ("{to: {one_of: [ann]}}", {"to": " ANN"}, True),
        ("{to: {not_one_of: [ann]}}", {"to": "Ann"}, True),
        ("{usd: {one_of: [7]}}", {"usd": 7.0}, True),
        ("{usd: {not_one_of: [7]}}", {"usd": 7.0}, False),
        ("{order.total: {over: 100}}", {"order": {"total": 5}}, False),
        ("{order.total: {over: 100}}", {"order": {"total": 500}}, True),
        ("{order.total: {over: 100}}", {}, True),
        ("small", {"usd": 1}, True),
        ("small", {"usd": 9}, False),
        ("misspelt", {"usd": 9}, True),
        ("not_given", {"usd": 9}, True),
    ],
)
def test_what_a_rule_cannot_judge_is_asked(when, call, expected):
    checks = {"small": small, "misspelt": lambda uds=0: uds > 100}
    assert asked(f"[{{tool: pay, when: {when}}}]", [call], checks=checks) == [expected]


def test_an_item_without_a_rule_always_holds():
    assert asked("[{tool: pay, when: {usd: {over: 100}}}, pay]", [{"usd": 1}]) == [True]
    assert asked("[pay]", [{"usd": 1}], tool(pay, approval=lambda usd: usd > 5)) == [True]


def test_a_misspelt_argument_gets_a_warning():
    told = []
    build(FILE.replace("usd:", "usdd:"), tools=[pay], checks={"polite": polite}, on_warning=told.append)
    assert [(it.line, it.column, it.message.endswith("Did you mean 'usd'?")) for it in told] == [(6, 26, True)]


@pytest.mark.parametrize(("own", "files"), [(False, "allow"), (True, "deny"), (True, "allow")])
def test_silence_allows_only_if_both_would(own, files):
    text = FILE.replace("approval:", f"approval:\n  expires: 5\n  default: {files}")
    team = build(text, tools=[tool(pay, approval=Approval(9, own))], checks={"polite": polite})
    assert (team.tools[0].approval.default, team.tools[0].approval.when) == (own and files == "allow", None)


def test_rules_and_options_reach_a_servers_tools():
    class Bank(Toolset):
        async def tools(self):
            async def invoke(arguments):
                raise OSError("The vault's code is 7.")

            return [Tool("pay", "", {"type": "object", "properties": {"usd": {}}}, invoke)]

    text = """
        tools: {bank: {errors: hide}}
        approval: {expires: 1, requireApproval: [{tool: bank, when: {usd: {over: 100}}}]}
        agents: {a: {tools: [bank]}}
    """
    script = "a: [{call: pay, arguments: {usd: 1}}, {call: pay, arguments: {usd: '900'}}, Done.]"
    run = simulate(build(text, script, tools={"bank": Bank()}), "Go.", stand_ins={"question": False})
    failed, refused = (it.data["result"] for it in run.transcript if it.kind == "tool")
    assert "vault" not in failed and "approval" not in failed and "approval" in refused


@pytest.mark.parametrize(
    "keys",
    [
        "guardrails: [polite]\nagents: {line: {orchestration: {mode: pipeline, steps: [a, b]}}, a: , b: }",
        "guardrails: &g [{check: polite}]\nagents: {line: {orchestration: {mode: pipeline, steps: [a, b]}}, a: , b: }",
        "agents: {line: {guardrails: [polite], orchestration: {mode: pipeline, steps: [a, b]}}, a: , b: }",
        "agents: {line: {orchestration: {mode: pipeline, steps: [a, b], guardrails: [polite]}}, a: , b: }",
        "agents: {line: {orchestration: {mode: pipeline, steps: [a, b]}}, a: {guardrails: [polite]}, b: }",
    ],
)
def test_a_guardrail_holds_wherever_it_is_stated(keys):
    run = simulate(build(keys, "{a: [A rude word.], b: [Fine.]}", checks={"polite": polite}), "Go.")
    assert (run.result.stop, [it.agent for it in run.transcript.turns()]) == ("blocked", ["a"])


def test_a_check_that_is_missing_passes_nothing():
    text = "guardrails: [polit]\nagents: {a: {model: 'openai:m'}}"
    assert_problems(problems(build, text, None, checks={"polite": polite}), (1, "Did you mean 'polite'?"))
    assert simulate(build(text, "a: [Hi.]", on_warning=[].append), "Go.").result.stop == "failed"
    assert_problems(problems(build, text.replace("polit", "no_such_module:f")), (1, "there is no module"))
    assert_problems(problems(build, text.replace("polit", "json:nothing"), eager=True), (1, "json has no nothing"))


def test_checks_beside_the_file_are_imported_when_they_are_needed(tmp_path):
    code = "from callboard.actors import Guardrail\n\ndef shout(note):\n    return Guardrail.rewrite(note.text.upper())"
    (tmp_path / "ward_checks.py").write_text(code)
    text = "guardrails: ['ward_checks:shout']\nagents: {a: }"
    team = TeamFile.parse(text, str(tmp_path / "team.yml")).build(policies=parse_script("a: [hi]"))
    assert "ward_checks" not in sys.modules
    assert simulate(team, "Go.").result.answer == "HI"
    del sys.modules["ward_checks"]


def test_what_binds_the_caller_binds_an_agent_that_is_its_tool():
    text = """
        tools: {ask: {agent: expert}}
        approval: {requireApproval: [p]}
        agents:
          boss: {tools: [ask, p, q, r]}
          clerk: {parentId: boss, tools: {allow: [ask], deny: [q]}}
          expert: {tools: ["*"]}
    """
    (clerk,) = build(text, tools=dict.fromkeys("pqrs", pay)).specialists
    assert {it.name: bool(it.approval) for it in clerk.tools[0].invoke.member.tools} == {"p": True, "r": False}


def test_an_agents_id_alone_is_no_tool():
    text, told = "entry: a\nagents: [{id: a, tools: [b], skills: [c]}, {id: b}, {id: c}]", []
    assert build(text, on_warning=told.append).tools == () and "b: {agent: b}" in told[0].message
    assert [it.description for it in build(text, tools={"b": tool(pay, description="Python's.")}).tools] == [
        "Python's."
    ]
