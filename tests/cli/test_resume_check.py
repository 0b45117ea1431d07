"""`callboard resume --check` as a gate before a deploy, and `--accept` after it."""

import sys
from pathlib import Path

from support.command import SHOP, callboard, data, folder, refusal, write  # noqa: F401

CHECK = "resume", "runs.db", "shop:clerk", "--check"


def start(*run_ids):
    for run_id in run_ids:
        callboard("run", "shop:clerk", "Book it.", "--journal", "runs.db", "--run-id", run_id, code=1)


def deploy(old, new):
    write({"shop.py": SHOP.replace(old, new)})
    del sys.modules["shop"]


def test_the_check_passes_harmless_code_and_changes_nothing():
    start("one", "two")
    callboard("answer", "runs.db", "shop:clerk", "yes", "--run-id", "two")
    before = Path("runs.db").read_bytes()
    deploy("tools=[book", 'instructions="Be brief.", tools=[book')
    assert callboard(*CHECK).stdout == "one: resumes\nUnfinished runs: 1. 0 would be refused, and 0 undecided.\n"
    assert (Path("runs.db").read_bytes(), Path("booked.txt").read_text()) == (before, "A\nA\n")


def test_the_check_fails_if_a_run_would_be_refused_and_accept_overrules():
    start("one")
    deploy('room="A"', 'room="B"')
    said = callboard(*CHECK, code=1).stdout
    assert said.startswith("one: refused") and "--accept main/clerk:book:1" in said
    (run,) = data(*CHECK, code=1)["runs"]
    assert (run["status"], run["ids"], "'A' != 'B'" in run["reason"]) == ("refused", ["main/clerk:book:1"], True)
    assert "give --accept main/clerk:book:1" in refusal("answer", "runs.db", "shop:clerk", "yes")
    assert data(*CHECK, "--accept", "main/clerk:book:1")["resumes"] == 1
    assert Path("booked.txt").read_text() == "A\n"
    assert callboard("answer", "runs.db", "shop:clerk", "yes", "--accept", "main/clerk:book:1").stdout == "paid 40\n"
    assert Path("booked.txt").read_text() == "A\nB\n"


def test_the_gate_does_not_open_for_a_wrong_path_or_team():
    assert "There is no journal" in refusal(*CHECK)
    start("one")
    deploy('Agent("clerk"', 'Agent("cashier"')
    assert "is of clerk, but shop:clerk gives cashier" in refusal(*CHECK)
