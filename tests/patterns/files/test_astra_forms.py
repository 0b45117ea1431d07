"""The forms that Open Astra's own files use."""

import os
import random

import jsonschema
import pytest
from support.files import SHARED, as_an_editor_reads, assert_problems, build, needs_shared, parse, problems
from support.models import run

from callboard.actors import Approval, MCPTools, tool
from callboard.patterns import TeamFile, TeamFileError, load_team, parse_script, team_file_schema
from callboard.runtime import replay, simulate

SHORT = """\
license: {key: "${NO_SUCH_LICENSE}"}
settings: {defaultAgent: nurse, defaultProvider: ollama, defaultModel: "tiny:1b"}
approval:
  requireApproval: [$risky]
  autoApprove: [look]
mcpServers: []
toolGroups:
  reading: [look]
  risky: [order]
  all: [$reading, $risky]
defaults:
  session: {idleTimeoutMinutes: 5}
  maxTurns: 4
  tools: {allow: [$reading], deny: []}
agents:
  nurse:
    systemPrompt: !include prompts/nurse.md
    tools: {allow: [$all]}
  porter:
    model: {provider: groq, modelId: big, capabilities: [vision]}
  cleaner:
"""
LONG = """\
entry: nurse
settings: {provider: ollama, model: "tiny:1b"}
approval: {require_approval: [{tool: order}]}
agents:
  - {id: nurse, instructions: "Help on {{ward}}.\\n", tools: [look, order], max_turns: 4}
  - {id: porter, model: {provider: groq, name: big}, tools: [look], max_turns: 4}
  - {id: cleaner, tools: [look], max_turns: 4}
"""


async def act() -> str:
    return "Done."


def quietly(file, entry=None, tools=("look", "order"), **options):
    tools = tools if isinstance(tools, dict) else dict.fromkeys(tools, act)
    return file.build(entry, tools=tools, on_warning=[].append, **{"policies": {}, **options})


def guarded(agent):
    return {each.name: each.approval is not None for each in agent.tools}


@pytest.fixture
def ward(tmp_path):
    (tmp_path / "ward" / "prompts").mkdir(parents=True)
    (tmp_path / "ward" / "prompts" / "nurse.md").write_bytes("Help on {{ward}}.\r\n".encode("utf-8-sig"))
    (tmp_path / "ward" / "team.yml").write_text(SHORT)
    (tmp_path / "ward-secret.md").write_text("Not for the team.")
    return tmp_path / "ward"


def test_the_short_forms_give_the_team_that_the_long_ones_do(ward):
    def seen(file, id):
        agent = quietly(file, id, policies=None, variables={"ward": "B"})
        return agent.name, agent.instructions, guarded(agent), agent.max_turns, agent.policy.name, agent.policy.base_url

    short, long = TeamFile.read(ward / "team.yml"), parse(LONG)
    for id in (None, *long.agents):
        assert seen(short, id) == seen(long, id)
    assert seen(short, None)[:4] == ("nurse", "Help on B.\n", {"look": False, "order": True}, 4)
    assert [it.message.partition("ignored: ")[2] for it in short.warnings] == ["license, session, capabilities."]


def test_the_schema_takes_them():
    listed = "mcpServers: [{name: a, transport: stdio, command: b}]"
    text = SHORT.replace("mcpServers: []", listed)
    jsonschema.validate(as_an_editor_reads(text), team_file_schema())


@needs_shared
def test_the_sample():
    file = TeamFile.read(SHARED / "teams" / "gateway" / "astra.yml")
    desk = quietly(file, tools=["note_write", "note_search", "waive_fine"])
    assert desk.instructions == (SHARED / "teams" / "gateway" / "prompts" / "desk.md").read_text()
    assert guarded(desk) == {"note_write": False, "note_search": False, "waive_fine": True}
    assert len(file.warnings) == 1


@pytest.mark.parametrize(
    ("old", "new", "place", "words"),
    [
        ("defaultAgent: nurse", "defaultAgent: nurze", (2, 26), "Did you mean 'nurse'?"),
        ("license:", "entry: porter\nlicense:", (1, 8), "different agents"),
        ("[$all]", "[$al]", (18, 21), "Did you mean '$all'?"),
        ("reading: [look]", "reading: [look, $all]", (10, 9), "cycle: $reading -> $all -> $reading"),
        ("[$risky]\n", "[ordr]\n", (4, 21), "Did you mean 'order'?"),
        ("maxTurns: 4", "maxTruns: 4", (13, 3), "Did you mean 'maxTurns'?"),
        ("maxTurns: 4", "parentId: nurse", (13, 3), "belongs to one agent"),
        ("maxTurns: 4", "fileAccess: {}", (13, 3), "does not enforce"),
        ("  cleaner:", "  cleaner: {quotas: 1}", (21, 13), "does not enforce"),
        ("  cleaner:", "  cleaner: {name: Bo}", (21, 19), "display_name"),
        ("  cleaner:", "  cleaner: sweeps", (21, 12), "must be a mapping"),
        ("  cleaner:", "  id: cleaner", None, "Put a - before id"),
        ("nurse.md", "nurze.md", (17, 19), "Did you mean 'prompts/nurse.md'?"),
        ("!include", "!inclde", (17, 19), "Did you mean !include"),
        ("prompts/nurse.md", "", (17, 19), "needs a path"),
        ("prompts/nurse.md", '"a\\0b"', (17, 19), "needs a path"),
        ("prompts/nurse.md", "prompts", (17, 19), "is not a file"),
        ("prompts/nurse.md", "../ward-secret.md", (17, 19), "in or below"),
        ("prompts/nurse.md", "prompts\\..\\..\\ward-secret.md", (17, 19), "in or below"),
        ("prompts/nurse.md", "/nowhere.md", (17, 19), "in or below"),
        ("prompts/nurse.md", "C:nowhere.md", (17, 19), "in or below"),
        ("modelId: big", "modelId: !include big", (20, 38), "goes only in"),
        ("modelId: big", "modelId: big, settings: {a: [!include b]}", (20, 58), "goes only in"),
        ("mcpServers: []", "mcpServers: [{command: a}]", (6, 14), "needs the key 'name'"),
        ("mcpServers: []", "mcpServers: [{name: a, transport: sse, url: 'http://a'}]", (6, 35), "Use one of: stdio"),
        ("mcpServers: []", "mcpServers: [{name: a, transport: http, command: a}]", (6, 35), "needs a url"),
        ("mcpServers: []", "mcpServers: [{name: a, command: a}, {name: a, command: b}]", (6, 44), "repeated"),
        ("[]\ntoolGroups:", "[{name: shop, command: a}]\ntoolGroups:\n  g: ['mcp:shp:pay']", (8, 7), "mean 'shop'?"),
        ("[]\ntoolGroups:", "[{name: shop, command: a}]\ntoolGroups:\n  g: ['mcp:shop:p*']", (8, 7), "matches nothing"),
    ],
)
def test_a_mistake_has_its_place_and_a_fix(ward, old, new, place, words):
    assert old in SHORT
    with pytest.raises(TeamFileError) as raised:
        TeamFile.parse(SHORT.replace(old, new, 1), str(ward / "team.yml"))
    (found,) = [it for it in raised.value.problems if words in it.message]
    assert place is None or (len(raised.value.problems), found.line, found.column) == (1, *place)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"x" * 1_000_001, "larger than the limit"),
        (b"caf\xe9", "Save it as UTF-8"),
        (b"{{#if a}}", "In prompts/nurse.md: '{{#if a}}' is never closed"),
        (b"${WARD_API_KEY}", "looks like a key"),
        (b"\n", "is empty"),
    ],
    ids=["large", "latin", "template", "key", "empty"],
)
def test_an_included_text_is_checked(ward, data, words):
    (ward / "prompts" / "nurse.md").write_bytes(data)
    assert_problems(problems(TeamFile.read, ward / "team.yml"), (17, words))
    assert_problems(problems(load_team, ward / "team.yml"), (17, words))


def test_each_use_of_an_included_text_counts_towards_the_limit(ward):
    (ward / "big.md").write_text("x" * 900_000)
    text = "defaults: {role: !include big.md}\nagents: {a: , b: , c: , d: , e: }"
    assert_problems(problems(TeamFile.parse, text, str(ward / "team.yml")), (1, "4,000,000 characters"))


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_a_link_is_followed_only_within_the_folder(ward):
    def read(path):
        return TeamFile.parse(f"agents: [{{id: a, role: !include {path}}}]", str(ward.parent / "alias" / "team.yml"))

    (ward.parent / "alias").symlink_to(ward)
    (ward / "in.md").symlink_to(ward / "prompts" / "nurse.md")
    (ward / "out.md").symlink_to(ward.parent / "ward-secret.md")
    (ward / "up").symlink_to(ward.parent)
    (ward / "loop").symlink_to(ward / "loop")
    os.mkfifo(ward / "pipe")
    assert quietly(read("in.md")).role == "Help on {{ward}}.\n"
    refused = {"out.md": "A link leads", "up/ward-secret.md": "A link leads", "loop": "no file", "pipe": "not a file"}
    for path, words in refused.items():
        assert_problems(problems(read, path), (1, words))


def test_a_replay_needs_no_included_file(ward):
    options = {"tools": {"look": act, "order": act}, "variables": {"ward": "B"}, "on_warning": [].append}
    file = TeamFile.read(ward / "team.yml")
    (ward / "prompts" / "nurse.md").unlink()
    done = simulate(file.build(policies=parse_script("nurse: [Yes.]"), **options), "Here?")
    again = load_team(
        ward / "team.yml", policies=parse_script("nurse: [Yes.]"), environment=file.environment(), **options
    )
    assert replay(done.transcript, again, "Here?").result.answer == "Yes."


def test_a_script_includes_nothing():
    assert_problems(problems(parse_script, "a: [!include b.md]"), (1, "is not read"))


def test_an_agent_takes_each_part_of_tools_and_budget_that_it_does_not_set():
    file = parse("""
        defaults: {tools: {allow: [look], deny: [order]}, budget: {usd: 1, turns: 9}, instructions: Be brief.}
        agents:
          a: {tools: [look, order], budget: {turns: 2}}
          b: {tools: {allow: [order], deny: []}}
          line: {orchestration: {mode: pipeline, steps: [a]}}
    """)
    a, b = quietly(file, "a"), quietly(file, "b")
    assert (list(guarded(a)), list(guarded(b)), a.budget.usd, a.budget.turns) == (["look"], ["order"], 1, 2)
    assert file.warnings == ()


def test_a_key_that_defines_an_anchor_is_still_the_users_own():
    own = "defaults: &base {role: Clerk}\nsession: &s 1\nconversation: &c x\nguardrails: &g Be kind.\n"
    file = parse(own + "agents: [{<<: *base, id: a, instructions: *g}, {id: b}]")
    assert (quietly(file, "a").role, quietly(file, "b").role, file.warnings) == ("Clerk", "", ())
    assert build("x-base: &base {role: Clerk}\ndefaults: *base\nagents: [{id: b}]").role == "Clerk"


def test_a_dollar_is_part_of_a_name_where_there_are_no_groups():
    file = parse("agents: [{id: a, tools: [$pay]}]")
    assert list(guarded(quietly(file, tools=["$pay"]))) == ["$pay"] and "no toolGroups" in file.warnings[0].message


def test_a_name_alone_guards_both_of_open_astras_spellings():
    file = parse("""
        approval: {requireApproval: [run_shell, agent_spawn]}
        agents: {a: {tools: [run-shell, agent-spawn]}, b: {parentId: a}}
    """)
    assert guarded(quietly(file, tools=["run-shell"]).controller) == {"run-shell": True}
    assert ["does not wait for a person" in it.message for it in file.warnings] == [True]


def test_auto_approve_lifts_only_a_wider_item_and_never_a_tools_own():
    chance, names = random.Random(1), ["p", "q", "r"]
    for _ in range(60):
        asked, auto = (chance.sample([*names, "*"], chance.randrange(3)) for _ in range(2))
        own = chance.choice(names)
        file = parse(f"approval: {{requireApproval: {asked}, autoApprove: {auto}}}\nagents: {{a: {{tools: {names}}}}}")
        tools = {name: tool(act, approval=name == own and Approval()) for name in names}
        expected = {name: name == own or name in asked or ("*" in asked and name not in auto) for name in names}
        assert guarded(quietly(file, tools=tools)) == expected


SHOP = """
    mcpServers: [{name: shop, transport: http, url: URL}]
    approval: {requireApproval: ["mcp:shop:*"], autoApprove: ["mcp:shop:add"]}
    agents:
      clerk:
        tools: {allow: ["mcp:shop:*"], deny: ["mcp:shop:crash"]}
"""


def test_a_listed_servers_tools_are_named_after_it():
    script = "clerk: [[{call: 'mcp:shop:add', arguments: {a: 1, b: 2}}, {call: 'mcp:shop:token'}], Done.]"
    from support.mcp_server import server, serving

    with serving(server.streamable_http_app()) as address:
        url = f"{address}/mcp"
        done = run(build(SHOP.replace("URL", url), script), on_question=lambda question: False)
    calls = {it.data["name"]: it.data["result"] for it in done.transcript if it.kind == "tool"}
    assert calls["mcp:shop:add"] == "3" and "approval" in calls["mcp:shop:token"]
    offered = next(it.data["tools"] for it in done.transcript if it.kind == "turn")
    assert "mcp:shop:refund" in offered and "mcp:shop:crash" not in offered
    # The caller's server takes the same names, or the file's rules would miss its tools.
    given = build(SHOP.replace("URL", url), script, tools=[MCPTools("shop", command=["absent"])])
    assert replay(done.transcript, given, "Hello?").result.answer == "Done."
