"""What the command does with a team file's included texts, checks and rules."""

from pathlib import Path

from support.command import callboard, data, folder, refusal, write  # noqa: F401

from callboard.cli._batch._code import team_code
from callboard.cli._teams._source import TeamSource

TEAM = """\
tools: {pay: "shop:pay"}
approval: {requireApproval: [pay]}
agents:
  clerk: {systemPrompt: !include clerk.md, tools: [pay]}
"""


def test_a_run_goes_on_and_replays_when_the_file_has_changed_or_gone():
    write(
        {"team.yml": TEAM, "clerk.md": "Pay bills.", "script.yml": "clerk: [{call: pay, arguments: {euros: 4}}, Paid.]"}
    )
    callboard("run", "team.yml", "Pay.", "--script", "script.yml", "--journal", "runs.db", code=1)
    write({"clerk.md": "{{#if broken}}"})
    callboard("resume", "runs.db", "team.yml", code=1)
    Path("clerk.md").unlink()
    assert data("answer", "runs.db", "team.yml", "yes")["answer"] == "Paid."
    assert data("replay", "runs.db", "team.yml")["same"]
    assert "team.yml:4:25: There is no file 'clerk.md'" in refusal("check", "team.yml")


def test_a_batchs_rows_hold_the_text_and_it_never_mixes_two():
    write({"team.yml": TEAM, "clerk.md": "Pay bills.", "script.yml": "clerk: [Paid.]", "in.csv": "text\nPay.\n"})
    batch = "batch", "team.yml", "in.csv", "--script", "script.yml", "--out", "out", "--workers", "1"
    callboard(*batch)
    write({"clerk.md": "Pay nothing."})
    assert "other options" in refusal(*batch)
    Path("clerk.md").unlink()
    assert data("replay", next(Path("out", "recordings").rglob("*.jsonl")), "team.yml")["same"]


OPTIONS = """\
tools:
  pay: {function: "shop:pay", final: true, errors: hide}
  ask: {agent: expert}
mcpServers: [{name: bank, command: absent}]
approval:
  requireApproval: [{tool: pay, when: {euros: {over: 100}}}, {tool: "mcp:bank:wire", when: "rules:large"}]
guardrails: [{check: "checks:polite", on: [task, answer]}]
conversation: {keep: all, maxTasks: 9}
agents:
  clerk: {tools: [pay, ask]}
  expert: {tools: [bank]}
"""


def test_check_shows_the_options_and_runs_no_code():
    write({"team.yml": OPTIONS, "checks.py": "raise SystemExit", "rules.py": "raise SystemExit"})
    told = data("check", "team.yml")
    (expert,) = told["team"]["members"]
    assert told["team"]["notes"] == [
        "tools: pay (needs approval when euros over 100, final, errors hide), ask",
        "guardrails: polite (task, answer)",
        "conversation: keep all, max_tasks 9",
    ]
    assert (expert["place"], expert["name"], told["turns"]) == ("tool ask", "expert", None)
    assert expert["notes"][0] == "tools: bank, mcp:bank:wire (needs approval when rules:large)"
    assert sorted(team_code(TeamSource.find("team.yml"))) == ["checks.py", "rules.py", "shop.py"]
