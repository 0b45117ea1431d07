import json
import re
import runpy

import jsonschema
import pytest
from attrs import evolve
from support.files import ROOT, SHARED, as_an_editor_reads, build, needs_shared, parse

from callboard import patterns as p
from callboard.actors import Agent, Budget, Call, Handoff, Pattern, Scripted, ScriptExhausted
from callboard.patterns import TeamFile, TeamFileWarning, load_team, parse_script, team_file_schema
from callboard.runtime import simulate


def look() -> str:
    return "Seen."


def team_file(orchestration):
    tools = ", tools: [look]" if "search" in orchestration else ""
    return f"agents: [{{id: a}}, {{id: b}}, {{id: lead, orchestration: {{mode: {orchestration}}}{tools}}}]"


def named(pattern):
    return evolve(pattern, name="lead")


CASES = {
    "debate, participants: [a, b], rounds: 1, stances: {a: for}": (
        lambda lead, a, b: p.Debate([a, b], lead, rounds=1, stances={"a": "for"}, name="lead"),
        ["Verdict."],
    ),
    "debate, participants: [a, b], moderator: false": (lambda lead, a, b: p.Debate([a, b], name="lead"), []),
    "specialization, specialists: {x: a, y: b}, fallback: x": (
        lambda lead, a, b: p.Router(lead, {"x": a, "y": b}, fallback="x", name="lead"),
        ["y"],
    ),
    "meta-controller, specialists: [a, b], maxSubAgents: 4, blackboard: r, grants: {a: {write: [k]}}, "
    "budget: {maxCostUsdPerTask: 1.50}": (
        lambda lead, a, b: p.Delegation(
            lead,
            [a, b],
            max_sub_agents=4,
            board="r",
            grants={"a": p.Grant(write=["k"])},
            budget=Budget(usd=1.50),
            name="lead",
        ),
        ["a: one\nb: two", "Joined."],
    ),
    "strategy, strategies: {quick: a, slow: b}, descriptions: {quick: Cheap.}": (
        lambda lead, a, b: p.MetaController(
            lead, {"quick": a, "slow": b}, descriptions={"quick": "Cheap."}, name="lead"
        ),
        ["quick"],
    ),
    "ensemble, members: [a, b], quorum: 2, timeout: 5": (
        lambda lead, a, b: p.Ensemble([a, b], lead, quorum=2, timeout=5, name="lead"),
        ["Both."],
    ),
    "critique-revise, writer: a, max_rounds: 2": (
        lambda lead, a, b: p.CritiqueRevise(a, lead, max_rounds=2, name="lead"),
        ["revise: why?", "approve"],
    ),
    "pipeline, steps: [a, b, a]": (lambda lead, a, b: p.Pipeline([a, b, a], name="lead"), []),
    "swarm, members: [a, b], handoffs: {lead: [b]}, share: all": (
        lambda lead, a, b: p.Swarm([lead, a, b], {"lead": ["b"]}, share="all", name="lead"),
        [Handoff("b", "Yours.")],
    ),
    "supervisor, workers: [a, b], stallWindow: null": (
        lambda lead, a, b: p.Supervisor(lead, [a, b], stall_window=None, name="lead"),
        ["a: go", "a: go", "a: go", "a: go", "done"],
    ),
    "orchestrator, executors: [a, b], scheduler: {lead: 3, b: 2, a: 1}": (
        lambda lead, a, b: p.Orchestrator(
            lead, [a, b], lead, scheduler=p.PriorityScheduler({"lead": 3, "b": 2, "a": 1}), name="lead"
        ),
        ["1. one", "approve"],
    ),
    "blackboard-controller, specialists: [a, b], preconditions: {b: [a]}": (
        lambda lead, a, b: p.BlackboardController(
            lead, [a, b], preconditions={"b": lambda board: "a" in board}, name="lead"
        ),
        ["a", "b", "done"],
    ),
    "direct-answer": (lambda lead, a, b: named(p.direct_answer(lead)), ["Now."]),
    "search-agent": (lambda lead, a, b: named(p.search_agent(lead, [look])), [Call("look"), "Found."]),
    "multi-step-planning, worker: a, maxSteps: 2": (
        lambda lead, a, b: named(p.multi_step_planning(lead, a, max_steps=2)),
        ["1. one\n2. two", "Joined."],
    ),
}


@pytest.mark.parametrize("orchestration", CASES)
def test_a_file_and_python_give_one_transcript(orchestration):
    make, replies = CASES[orchestration]
    policies = {
        "lead": Scripted(replies, usd=0.01),
        "a": Scripted(["A."], cycle=True),
        "b": Scripted(["B."], cycle=True),
    }
    ours = parse(team_file(orchestration)).build(policies=policies, tools=[look])
    theirs = make(*(Agent(id, policy, instructions=f"You are {id}.") for id, policy in policies.items()))
    run = simulate(ours, "Task.")
    assert run.result.stop == "done"
    assert type(ours) is type(theirs)
    assert run.transcript.to_jsonl() == simulate(theirs, "Task.").transcript.to_jsonl()


def test_every_pattern_has_a_mode():
    public = [getattr(p, name) for name in p.__all__]
    made = {type(build(team_file(orchestration), tools=[look])) for orchestration in CASES}
    assert {each for each in public if isinstance(each, type) and issubclass(each, Pattern)} - made == set()


def test_a_parent_is_a_controller_unless_it_may_not_spawn():
    text = "agents:\n- {id: boss, spawn: {allowedTargets: [a]}}\n- {id: a}\n- {id: b, parentId: boss}"
    assert [member.name for member in build(text).specialists] == ["a", "b"]
    assert type(build(text.replace("spawn: {", "spawn: {enabled: false, "), entry="boss")) is Agent


def test_the_lower_of_two_caps_holds():
    text = "agents: [{id: a}, {id: b, budget: {usd: 1, turns: 9}, orchestration: {mode: swarm, budget: {usd: 2}}}]"
    assert build(text).budget == Budget(usd=1, turns=9)


def test_an_agent_without_a_policy_fails_the_run_only_if_it_is_asked():
    text = team_file("specialization, specialists: {x: a, y: b}")
    assert simulate(build(text, "{lead: [x], a: [Hello.]}"), "Hi").result.answer == "Hello."
    with pytest.raises(ScriptExhausted, match="b was asked"):
        simulate(build(text, "{lead: [y], a: [Hello.]}"), "Hi")


SAMPLES = {
    "debate": ("{buyer: [a, b, c], operator: [d, e, f], chair: [End.]}", 7, 0),
    "specialization": ("{front-desk: [outage], responder: [End.]}", 2, 0),
    "meta-controller": (
        "{editor: [{market-writer: Size it, finance-writer: Cost it}, End.], market-writer: a, finance-writer: b}",
        4,
        0,
    ),
    "nested": ("{intake: project, lead: ['risk-review: Safe?', End.], risk-review: a, optimist: b, sceptic: c}", 6, 1),
    "platform": ("{organiser: ['scout: Find a room', End.], scout: [Room 4.]}", 3, 6),
}


@needs_shared
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs_under_a_script(name):
    (script, turns, warnings), told = SAMPLES[name], []
    team = load_team(SHARED / "teams" / f"{name}.yml", policies=parse_script(script), on_warning=told.append)
    outcome = simulate(team, "Task.").result
    assert (outcome.answer, outcome.stop, outcome.usage.turns, len(told)) == ("End.", "done", turns, warnings)


@needs_shared
def test_the_platform_sample_means_what_it_says():
    def find_rooms() -> str: ...
    def book_room() -> str: ...
    async def send_mail() -> str: ...

    file = TeamFile.read(SHARED / "teams" / "platform.yml")
    with pytest.warns(TeamFileWarning, match="logLevel, tier"):
        team = file.build(tools=[find_rooms, book_room, send_mail], variables={"venue": "Oslo", "date": "Monday"})
    organiser, (scout,) = team.controller, team.specialists
    assert file.display_names == {"organiser": "Event Organiser", "scout": "scout"}
    assert organiser.instructions.endswith(
        'Monday.\nIt is held at Oslo.\nGive each cost as {"item": "...", "eur": 0}.\n'
    )
    gates = {tool.name: tool.approval and (tool.approval.expires, tool.approval.default) for tool in organiser.tools}
    assert gates == {"find_rooms": None, "send_mail": (600, False)}
    assert [tool.name for tool in scout.tools] == ["find_rooms"]
    assert (organiser.policy.name, organiser.policy.base_url) == ("openai:gpt-4o-mini", None)
    assert (scout.policy.name, scout.policy.temperature) == ("openai:llama3.2", 0.1)


def errors(text):
    return list(jsonschema.Draft202012Validator(team_file_schema()).iter_errors(as_an_editor_reads(text)))


def test_the_published_schema_is_current():
    jsonschema.Draft202012Validator.check_schema(team_file_schema())
    published = json.loads((ROOT / "docs" / "team.schema.json").read_text("utf-8"))
    assert published == team_file_schema(), "Write json.dumps(team_file_schema(), indent=1) there."


def test_the_schema_takes_every_team_in_the_docs_and_examples():
    pages = "\n".join(page.read_text("utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    texts = re.findall(r"```yaml[^\n]*\n(.*?)```", pages, re.S)
    texts += [file.read_text("utf-8") for file in (ROOT / "examples").glob("*.yml")]
    teams = [text for text in texts if re.search("^agents:", text, re.M) and "mistake" not in text]
    assert len(teams) > 2
    assert [error.message for text in [*teams, *map(team_file, CASES)] for error in errors(text)] == []


@needs_shared
@pytest.mark.parametrize("name", SAMPLES)
def test_the_schema_takes_a_sample(name):
    assert errors((SHARED / "teams" / f"{name}.yml").read_text("utf-8")) == []


@pytest.mark.parametrize("keys", ["debat", "debate", "swarm, rounds: 2", "swarm, maxHandoffs: 0", "swarm, budget: 1"])
def test_the_schema_refuses_a_mistake(keys):
    assert errors(team_file(keys))


def test_the_manual_names_every_key_and_mode():
    def names(schema):
        if isinstance(schema, dict):
            for name, part in schema.get("properties", {}).items():
                if name.islower() and part.get("description") not in ("Ignored.", None):
                    yield name
            yield from (mode for mode in schema.get("enum", ()))
        for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
            yield from names(part)

    page = (ROOT / "docs" / "team-files.md").read_text("utf-8").lower().replace("_", "")
    assert {name for name in names(team_file_schema()) if f"`{name.replace('_', '')}`" not in page} == set()


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "help_desk.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert "triage: refund" in out and "Order A17 is refunded" in out and "done after 6 turns" in out
    assert "Did you mean 'critique-revise'?" in out
