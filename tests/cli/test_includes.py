"""A team file's included texts are held by what the command records."""

from pathlib import Path

from support.command import callboard, data, folder, refusal, write  # noqa: F401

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
