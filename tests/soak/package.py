"""Builds the sdist and the wheel, and uses each from a clean environment outside the checkout, as a user would.

`python package.py [wheel] [sdist] [git]`; with no word, all three. The git form installs what is committed.
"""

import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = """
import sys

import actors
from callboard.actors import Agent, Outcome, Scripted
from callboard.patterns import Ensemble
from callboard.runtime import simulate

team = Ensemble([Agent("a", Scripted(["yes"], latency=2))], aggregator=Agent("chair", Scripted(["Yes."])))
outcome: Outcome = simulate(team, "Well?").result
assert (outcome.answer, outcome.ended, actors.MINE) == ("Yes.", 2, True)
heavy = {"click", "msgspec", "openai", "rich", "sqlite3", "structlog", "yaml"} & set(sys.modules)
assert not heavy, heavy
"""
MISTAKE = PROGRAM + 'wrong: int = simulate(team, "Well?").result\n'


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def use(source, home):
    venv.create(home / "env", with_pip=True)
    python, callboard = home / "env/bin/python", home / "env/bin/callboard"
    run(python, "-m", "pip", "install", "--constraint", ROOT / "constraints.txt", source, cwd=home)
    files = {"actors.py": "MINE = True\n", "program.py": PROGRAM, "mistake.py": MISTAKE, "map": "####\n#PA#\n####\n"}
    for name, text in files.items():
        (home / name).write_text(text)
    run(python, "program.py", cwd=home)
    for example, expected in {"committee.py": "majority", "warehouse.py": "9 ticks", "support_desk.py": "vCPU"}.items():
        shutil.copy(ROOT / "examples" / example, home)
        assert expected in run(python, example, cwd=home), example
    assert '"verified": true' in run(callboard, "grid", "map", "--json", "--record", "grid.jsonl", cwd=home)
    run(callboard, "view", "grid.jsonl", "-o", "grid.html", cwd=home)
    checkers = {"mypy": [sys.executable, "-m", "mypy", "--strict", "--python-executable", python]}
    if shutil.which("pyright"):
        checkers["pyright"] = ["pyright", "--pythonpath", python]
    for name, command in checkers.items():
        run(*command, "program.py", cwd=home)
        complaint = subprocess.run([*command, "mistake.py"], cwd=home, capture_output=True, text=True).stdout
        assert "Outcome" in complaint, f"{name} does not see the types: {complaint}"
    return " and ".join(checkers)


def main(kinds):
    with tempfile.TemporaryDirectory() as folder:
        dist = Path(folder, "dist")
        run(sys.executable, "-m", "build", "--outdir", dist, ROOT, cwd=folder)  # the wheel is built from the sdist
        sources = {"wheel": next(dist.glob("*.whl")), "sdist": next(dist.glob("*.gz")), "git": f"git+{ROOT.as_uri()}"}
        for kind in kinds or sources:
            checkers = use(sources[kind], Path(folder, kind))
            print(f"The {kind} form installs and works, and its types reach {checkers}.")


if __name__ == "__main__":
    main(sys.argv[1:])
