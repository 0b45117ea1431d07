"""`python pages.py PAGE.md` runs a page's code blocks in the present folder.

A fence with title="NAME" is saved as that file. Other Python blocks share one namespace. In a console
block, the `callboard`, `pytest` and `python` lines run, and must exit with 0 unless they end in "# exits with N".
"""

import ast
import asyncio
import inspect
import re
import subprocess
import sys
import types
from pathlib import Path

FENCE = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```', re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:echo .*\| *)?(?:callboard|pytest|python) (?:.*\\\n)*.*)", re.M)


def blocks(page):
    """(language, file name, code) for each block that does something. Python keeps its line numbers."""
    text = Path(page).read_text("utf-8")
    return [
        (match[1], match[2], match[3] if match[2] else "\n" * text.count("\n", 0, match.start(3)) + match[3])
        for match in FENCE.finditer(text)
        if match[1] == "python" or match[2] or (match[1] == "console" and COMMAND.search(match[3]))
    ]


def run(page):
    module = sys.modules["manual"] = types.ModuleType("manual")
    del module.__spec__  # from Python 3.15, a traceback warns of a module whose spec is None
    sys.path.insert(0, "")
    with asyncio.Runner() as runner:
        for language, name, code in blocks(page):
            if name:
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(code, "utf-8")
            elif language == "python":
                result = eval(compile(code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
                if inspect.iscoroutine(result):
                    runner.run(result)
            else:
                for command in COMMAND.findall(code):
                    expected = re.search(r"# exits with (\d)", command)
                    status = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL).returncode
                    assert status == (int(expected[1]) if expected else 0), f"{command} exited with {status}"


if __name__ == "__main__":
    run(sys.argv[1])
