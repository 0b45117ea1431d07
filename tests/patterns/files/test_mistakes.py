import codecs
import pickle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.files import ROOT, assert_problems, build, parse, problems
from support.properties import seeded

from callboard.patterns import TeamFile, TeamFileError, TeamFileWarning, parse_script
from callboard.patterns._tables._yaml import _composer

DEBATE = """\
agents:
  - id: pro
    systemPromptTemplate: |
      Argue, café style.
      Be brief.
  - id: con
  - id: chair
    orchestration:
      mode: debate
      participants: [pro, con]
      rounds: 3
"""


def test_every_mistake_is_reported_at_once():
    text = """
        agents:
          - id: pro
            skils: [law]
          - id: con
        \tmaxTurns: 0
          - id: pro
          - id: chair
            role: one
            role: two
            orchestration:
              mode: debat
              participants: [pro, conn]
              rounds: many
    """
    assert_problems(
        problems(parse, text),
        (3, "Did you mean 'skills'?"),
        (5, "A tab cannot indent"),
        (5, "a whole number, 1 or more"),
        (6, "'pro' is repeated from line 2"),
        (9, "'role' is repeated from line 8"),
        (11, "Did you mean 'debate'?"),
        (12, "Did you mean 'con'?"),
        (13, "but is 'many'"),
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("rounds: 3", "rounds: 2.5", 11, "whole number"),
        ("rounds: 3", "rounds:", 11, "but is empty"),
        ("rounds: 3", "rounds: ${ROUNDS}", 11, "Only text can come from the environment"),
        ("rounds: 3", "maxSubAgents: 3", 11, "to mode meta-controller"),
        ("rounds: 3", "moderator: maybe", 11, "true or false"),
        ("rounds: 3", "stances: {por: for}", 11, "Did you mean 'pro'?"),
        ("rounds: 3", "budget:\n        maxCostUsdPerTask: 1,50", 12, "a number such as 1.5"),
        ("rounds: 3", "budget: {usd: 1, maxCostUsdPerTask: 2}", 11, "by another name"),
        ("      rounds: 3", "    rounds: 3", 11, "under orchestration"),
        ("participants", "particpants", 10, "Did you mean 'participants'?"),
        ("      participants: [pro, con]\n", "", 9, "needs the key 'participants'"),
        ("      mode: debate\n", "", 9, "needs the key 'mode'"),
        ("rounds: 3", "options: [a, b]", 11, "free text"),
        ("rounds: 3", "decide: vote\n      options: [a, A]", 12, "different names"),
        ("rounds: 3", "decide: winner\n      moderator: false", 11, "needs a moderator"),
        ("rounds: 3", "moderator: false\n      decide: winner", 11, "needs a moderator"),
        ("rounds: 3", "timeout: 0", 11, "above zero"),
        ("[pro, con]", "pro, con", 10, "a list"),
        ("[pro, con]", "[]", 9, "at least one participant"),
        ("[pro, con]", "[pro, pro]", 10, "twice"),
        ("[pro, con]", "[pro, chair]", 10, "cycle: chair -> chair"),
        ("[pro, con]", "[pro, con", 11, "starts on line 10"),
        ("id: con", "id: con\n    parentId: char", 7, "Did you mean 'chair'?"),
        ("id: con", "id: con\n    role: Note: careful", 7, "put it in quotes"),
        ("id: con", "id: con\n    role: 'open", 7, "Close the quote"),
        ("id: con", "id: con\n    role: !!python/name:os.getcwd x", 7, "is not read"),
        ("id: con", "id: con\n    role: *nothing", 7, "Define the anchor"),
        ("id: con", "id: con\n    role: \x1b[1m", 7, "cannot hold the character"),
        ("id: con", "id: con\n    model: opnai:small", 7, "Did you mean 'openai'?"),
        ("id: con", "id: con\n    model: {provider: olama, modelId: m}", 7, "Did you mean 'ollama'?"),
        ("id: con", "id: con\n    model:\n      name: openai:m\n      endpoint: here", 9, "must be a URL"),
        ("id: con", "id: con\n    fileAccess: {restricted: true}", 7, "does not enforce"),
        ("Be brief.", "{{#if short}}Be brief.", 3, "never closed"),
        ("Be brief.", "{{/if}}", 3, "has no {{#if"),
        ("Be brief.", "{{#each rules}}", 3, "not supported"),
        ("Be brief.", "Use ${OPENAI_API_KEY}.", 3, "looks like a key"),
        ("agents:", "entry: char\nagents:", 1, "Did you mean 'chair'?"),
        ("agents:", "tools: {search: search.py}\nagents:", 1, "module:function"),
        ("agents:", "mcpServers: {shop: {}}\nagents:", 1, "either command or url"),
        ("agents:", "mcpServers: {'a://b': {command: x}}\nagents:", 1, "MCPTools('files', command)."),
        ("agents:", "approval: {requireApproval: [{agent: cn}]}\nagents:", 1, "Did you mean 'con'?"),
        ("agents:", "tools: {refund: a:b}\napproval: {requireApproval: [{tool: refnd}]}\nagents:", 2, "guards nothing"),
        ("agents:", "agent:", 1, "Did you mean 'agents'?"),
        ("rounds: 3\n", "rounds: 3\n---\nagents: []", 13, "second YAML document"),
        (DEBATE, "", 1, "needs the key 'agents'"),
        (DEBATE, "agents: []", 1, "no agents"),
        (DEBATE, "- id: a", 1, "must be a mapping"),
    ],
)
def test_one_mistake_gives_one_problem(old, new, line, words):
    assert old in DEBATE
    assert_problems(problems(TeamFile.parse, DEBATE.replace(old, new)), (line, words))


def test_the_error_reads_like_a_compilers_and_can_be_pickled():
    with pytest.raises(TeamFileError) as raised:
        TeamFile.parse("agents:\n  - id: a\n    rol: x\n", "desk.yml")
    assert str(raised.value) == "desk.yml:3:5: Unknown key 'rol'. Did you mean 'role'?"
    assert pickle.loads(pickle.dumps(raised.value)).problems == raised.value.problems


def test_a_cycle_is_named_in_order():
    text = "agents:\n- {id: a, parentId: c}\n- {id: b, parentId: a}\n- {id: c, parentId: b}"
    ((_, message),) = problems(parse, text)
    assert any(cycle in message for cycle in ("a -> b -> c -> a", "b -> c -> a -> b", "c -> a -> b -> c"))


def test_it_works_without_libyaml(monkeypatch, request):
    monkeypatch.delattr("yaml.CBaseLoader", raising=False)
    _composer.cache_clear()
    request.addfinalizer(_composer.cache_clear)
    assert parse(DEBATE).entry == "chair"
    test_every_mistake_is_reported_at_once()
    assert_problems(problems(parse, "[" * 5000), (1, "40 levels"))


def test_ids_stay_text():
    ids = ["no", "010", "1.10", "null", "on", "2024-01-01", "1e3"]
    text = "agents:\n" + "".join(f"- id: {id}\n" for id in ids)
    team = build(text + f"- id: x\n  orchestration: {{mode: debate, participants: [{', '.join(ids)}]}}")
    assert [member.name for member in team.participants] == ids


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + DEBATE.encode(),
        DEBATE.replace("\n", "\r\n").encode(),
        DEBATE.encode("utf-16"),
        DEBATE.encode("utf-16-be"),
        DEBATE.replace("systemPromptTemplate", "system_prompt_template").encode(),
        DEBATE.replace("systemPromptTemplate", "instructions").replace("debate", "Debate").encode(),
        DEBATE.replace("rounds: 3", 'rounds: "3"\n\t\n\t# a comment').encode(),
        f"```yaml\n{DEBATE}```\n".encode(),
        DEBATE.replace(": ", ":\xa0").replace("  ", "\xa0\xa0").encode(),
        f"---\n{DEBATE}---\n".encode(),
        ("base: &base {rounds: 3, mode: swarm}\n" + DEBATE.replace("rounds: 3", "<<: *base")).encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(data, tmp_path):
    (tmp_path / "team.yml").write_bytes(data)
    assert repr(TeamFile.read(tmp_path / "team.yml").build(policies={})) == repr(build(DEBATE))


def test_a_tab_inside_a_text_is_no_mistake():
    text = DEBATE.replace("Be brief.", "\tBe brief.")
    assert "\n\tBe brief." in TeamFile.parse(text).build("pro", policies={}).instructions
    assert_problems(problems(TeamFile.parse, text.replace("  - id: pro", "\t- id: pro")), (2, "A tab"))


def test_a_file_that_cannot_be_read_says_why(tmp_path):
    assert_problems(problems(TeamFile.read, tmp_path / "none.yml"), (0, "Check the path"))
    (tmp_path / "old.yml").write_bytes(DEBATE.encode("cp1252"))
    assert_problems(problems(TeamFile.read, tmp_path / "old.yml"), (4, "Save it as UTF-8"))


def levels(count, width=1):
    steps = lambda n: ", ".join(f"a{n + 1}_{k}" for k in range(width))  # noqa: E731
    lines = [
        f"- {{id: a{n}_{k}, orchestration: {{mode: pipeline, steps: [{steps(n)}]}}}}"
        for n in range(count)
        for k in range(width)
    ]
    return "\n".join(["agents:", *lines, *(f"- id: a{count}_{k}" for k in range(width))])


def doubling(first, form):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {form.replace('@', f'*a{n}')}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param("#" * 1_000_001, "1,000,000 characters", id="size"),
        pytest.param("[" * 500_000, "40 levels", id="nesting"),
        pytest.param(doubling("x", "[@]"), "40 levels", id="nesting by aliases"),
        pytest.param(doubling("x", "[@, @]"), "100,000 values", id="aliases"),
        pytest.param(doubling("{k: v}", "{<<: [@, @, @]}"), "100,000 values", id="merges"),
        pytest.param(doubling("x" * 500_000, "[@, @]"), "4,000,000 characters", id="long aliases"),
        pytest.param("agents: &a [*a]", "never end", id="alias in itself"),
        pytest.param("agents:\n" + "".join(f"- id: a{n}\n" for n in range(1001)), "1,000 agents", id="agents"),
        pytest.param(levels(17), "16 levels", id="levels"),
        pytest.param(levels(14, 2), "10,000 members", id="members"),
        pytest.param("".join(f"k{n}: v\n" for n in range(5000)), "Stopped after 200", id="mistakes"),
    ],
)
def test_a_file_beyond_a_limit_is_refused(text, words):
    assert words in problems(TeamFile.parse, text)[-1][1]


def test_more_than_two_levels_get_a_warning():
    assert parse(levels(2)).warnings == ()
    assert "a0_0 > a1_0 > a2_0" in parse(levels(3)).warnings[0].message
    with pytest.warns(TeamFileWarning, match="16 levels deep"):
        assert build(levels(16)).name == "a0_0"


def test_a_restriction_can_be_waived_and_still_warns():
    text = "agents:\n- id: a\n  fileAccess: {}\n  quotas: {}"
    assert_problems(problems(parse, text, waive=["file_access"]), (4, "quotas restricts"))
    assert [each.line for each in parse(text, waive=["fileAccess", "quotas"]).warnings] == [3, 4]


def test_the_entry_is_the_one_leader_that_no_other_uses_or_is_named():
    two = DEBATE + "  - {id: desk, orchestration: {mode: pipeline, steps: [pro]}}\n"
    assert (parse(DEBATE).entry, parse("agents: [{id: a}]").entry, parse(two).entry) == ("chair", "a", None)
    assert parse(two.replace("[pro]", "[chair]")).entry == "desk"
    assert_problems(problems(build, two), (12, "chair, desk"))
    assert (build(two, entry="desk").name, build(two + "entry: chair").name) == ("desk", "chair")
    assert_problems(problems(build, two, entry="dsk"), (0, "Did you mean 'desk'?"))


SOURCES = [(ROOT / "examples" / name).read_text("utf-8") for name in ("help_desk.yml", "help_desk.script.yml")]
PIECES = [
    *"[]{}:,-?&*!|>'\"#%@\t\n \\\0é\ud800\u2028",
    "null",
    "~",
    "<<: ",
    "&a ",
    "*a",
    "${X}",
    "{{#if a}}",
    "{{else}}",
]
PIECES += ["[]", "{}", "-1", "9" * 5000, "1e99", "- ", "parentId: desk", "model: x", "tools: ", "call: ", "one_of: "]


@st.composite
def damaged(draw):
    lines = draw(st.sampled_from([DEBATE, *SOURCES])).split("\n")
    for _ in range(draw(st.integers(1, 3))):
        at, other = (draw(st.integers(0, len(lines) - 1)) for _ in range(2))
        piece, line, cut = draw(st.sampled_from(PIECES)), lines[at], draw(st.integers(0, 40))
        key = line.partition(":")[0]
        swapped = f"{key}:{lines[other].partition(':')[2]}"
        lines[at] = draw(
            st.sampled_from([f"{key}: {piece}", swapped, "", lines[other], line[:cut] + piece + line[cut:]])
        )
    return "\n".join(lines)


@seeded(300)
@given(damaged() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example(DEBATE)
def test_any_text_gives_a_team_or_a_team_file_error(text):
    for read in (parse_script, lambda text: TeamFile.parse(text).build(policies={}, on_warning=str)):
        try:
            assert read(text) is not None
        except TeamFileError as error:
            assert error.problems
            assert all(0 <= each.line <= len(text.splitlines()) + 1 and each.message for each in error.problems)


@pytest.mark.parametrize(
    ("mode", "first", "second", "line"),
    [
        ("router", "routes: {x: a}", "fallback: z", 7),
        ("router", "routes: {x: a}", "descriptions: {z: y}", 7),
        ("delegation", "specialists: [a]", "grants: {z: {}}", 7),
        ("ensemble", "members: [a]", "scale: [x]", 7),
        ("ensemble", "members: [a]", "scale: {' ': x, y: z}", 7),
        ("ensemble", "quorum: 2", "members: [a]", 6),
        ("ensemble", "members: [a]", "quorum: 2", 6),
        ("swarm", "members: [a]", "start: z", 7),
        ("swarm", "members: [a]", "handoffs: {z: [a]}", 7),
        ("orchestrator", "executors: [a]", "scheduler: [z]", 7),
        ("orchestrator", "executors: [a]", "scheduler: [a]", 7),
        ("blackboard-controller", "specialists: [a]", "preconditions: {z: [a]}", 7),
        ("debate", "participants: [a]", "stances: {participants: x}", 7),  # a name is not taken for a key
    ],
)
def test_a_patterns_own_refusal_is_reported_at_its_key(mode, first, second, line):
    text = f"agents:\n- id: a\n- id: b\n  orchestration:\n    mode: {mode}\n    {first}\n    {second}"
    assert [at for at, _ in problems(parse, text)] == [line]


def test_fail_fast_with_a_quorum_is_reported_at_fail_fast():
    text = "agents:\n- id: a\n- id: b\n- id: c\n- id: d\n  orchestration:\n    mode: ensemble\n    quorum: 2\n"
    assert_problems(problems(parse, f"{text}    members: [a, b, c]\n    fail_fast: true"), (10, "Choose one"))


def test_a_cycle_keeps_the_comma_in_an_id():
    text = "agents: [{id: 'a, b', orchestration: {mode: pipeline, steps: ['a, b']}}]"
    assert_problems(problems(parse, text), (1, "cycle: a, b -> a, b."))
