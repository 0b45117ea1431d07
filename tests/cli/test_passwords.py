"""A URL's password opens the database, and reaches nothing that the command prints or writes."""

import shutil
import signal
import subprocess
import traceback
from pathlib import Path
from urllib.parse import quote

import click
import pytest
from click.testing import CliRunner
from support.command import COMMAND, callboard, data, folder, hear_ctrl_c, refusal, write  # noqa: F401
from support.postgres import PASSWORD
from support.proxy import Proxy

from callboard.cli import view
from callboard.cli._main import _COMMANDS, main
from callboard.cli._passwords import as_typed, redacted
from callboard.runtime import Journal

SECRET = "hunter2"
# In an order in which each has something to do, with its exit code.
WITH_A_JOURNAL = [
    ("run shop:clerk Room --journal URL --run-id A", 1),
    ("run shop:clerk Room --journal=URL --run-id B --json", 1),
    ("run shop:clerk Room --journal URL --run-id C --detach", 0),
    ("runs URL", 0),
    ("runs URL --json", 0),
    ("runs URL --status failed", 0),
    ("resume URL shop:clerk --check", 0),
    ("resume URL shop:clerk --run-id A --record a.jsonl", 1),
    ("resume URL shop:clerk", 2),
    ("resume URL --detach --run-id absent", 2),
    ("answer URL shop:clerk yes --run-id A", 0),
    ("answer URL no --run-id B --detach", 0),
    ("send URL Hi --run-id B", 0),
    ("cancel URL --run-id C", 0),
    ("show URL --run-id A", 0),
    ("show URL --run-id absent", 2),
    ("view URL --run-id A --run-id B", 0),
    ("replay URL shop:clerk --run-id A", 0),
    ("diff URL --run-id A --run-id B", 1),
    ("explore shop:clerk --reuse URL --run-id A --runs 2", 0),
    ("copy URL copy.db", 0),
    ("delete URL --run-id A", 0),
    ("copy copy.db URL", 0),
    ("batch shop:clerk in.csv --out out --journal URL", 1),
    ("worker URL shop:clerk --deps shop:absent", 2),
]


def told(words):
    """The exit code, and all that a person would see."""
    result = CliRunner().invoke(main, words)
    crash = "" if isinstance(result.exception, SystemExit | None) else traceback.format_exception(result.exception)
    return result.exit_code, result.output + "".join(crash)


def written():
    return "".join(f"{it}{it.read_bytes() if it.is_file() else ''}" for it in Path().rglob("*"))


def in_the_query(url):
    return f"{url.replace(f':{PASSWORD}', '')}?password={PASSWORD}&sslmode=disable"


@pytest.mark.slow
@pytest.mark.parametrize("spelt", [str, in_the_query])
def test_every_command_takes_a_url_and_keeps_its_password(postgres_url, spelt, monkeypatch):
    url = spelt(postgres_url)
    assert SECRET in url
    write({"in.csv": "request\nRoom\n"})
    for line, expected in WITH_A_JOURNAL:
        code, text = told([word.replace("URL", url) for word in line.split()])
        assert code == expected and SECRET not in text, (line, text)
    for run in Journal(url).runs()[1:]:  # `view` takes a journal of one run
        Journal(url).delete(run.id)
    assert SECRET not in view(url).html + view(Journal(url)).html

    assert SECRET not in written()
    shutil.rmtree("out")
    wrong = url.replace(PASSWORD, quote(f"{SECRET} '\\/@", safe=""))
    for tracebacks in ("", "1"):
        monkeypatch.setenv("CALLBOARD_TRACEBACK", tracebacks)
        for line, _ in WITH_A_JOURNAL:
            code, text = told([word.replace("URL", wrong) for word in line.split()])
            assert code != 0 and "authentication failed" in text and SECRET not in text, (line, text)
    assert SECRET not in written()


def test_the_command_that_is_suggested_works_with_pgpassword(postgres_url, monkeypatch):
    said = callboard("run", "shop:clerk", "Room", "--journal", postgres_url, code=1).stderr
    variable, _, *words = said.splitlines()[-1].split()
    assert variable == "PGPASSWORD=..." and SECRET not in said
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert data(*words)["answer"] == "paid 40"


GOOD = {
    "team": "shop:clerk", "teams": "shop:clerk", "journal": "runs.db", "file": "runs.db", "a": "runs.db",
    "inputs": "in.csv", "first": "out", "second": "out",
}  # fmt: skip
OWN_TEXT = ("request", "message", "text", "reason")


@pytest.mark.slow
@pytest.mark.parametrize("name", _COMMANDS)
def test_a_url_in_any_wrong_place_is_not_quoted(name, monkeypatch):
    """No store has this scheme, so nothing is connected to."""
    monkeypatch.setenv("CALLBOARD_TRACEBACK", "1")
    write({"in.csv": "request\nHi\n"})
    callboard("run", "shop:clerk", "Room", "--journal", "runs.db", code=1)
    url = f"postgresql+psycopg://app:{SECRET}\\'é/@/runs"
    parameters = main.get_command(click.Context(main), name).params
    arguments = [it.name for it in parameters if isinstance(it, click.Argument)]
    needed = [word for it in parameters if it.required and it.name not in arguments for word in (it.opts[0], "out")]
    needed += ["--deps", "shop:absent"] * (name == "worker")  # or it would go on for ever

    def words(wrong=None):
        return [name, *(url if it == wrong else GOOD.get(it, "yes") for it in arguments), *needed]

    lines = [[url], [*words(), url], [*words(), f"--absent={url}"]]
    lines += [words(it) for it in arguments if it not in OWN_TEXT]
    for option in (it for it in parameters if isinstance(it, click.Option) and it.name not in OWN_TEXT):
        lines.append([*words(), f"{option.opts[-1]}={url}"])
    assert [(line, text) for line in lines if SECRET in (text := told(line)[1])] == []
    assert SECRET not in written()


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        ("postgres://app:p@ss/w:rd?#@db:5432/runs", "postgres://app@db:5432/runs"),
        ("postgres://me@cloud:pass@db/runs", "postgres://me@cloud@db/runs"),
        ("postgres://db:5432/runs?password=a@b&c", "postgres://db:5432/runs"),
        ("postgres://db/runs?sslpassword=a&user=app&password=b", "postgres://db/runs?user=app"),
        ("desk=postgres:/app:pass@db", "desk=postgres:/app@db"),
        ("host=db password = 'a b' dbname=runs", "host=db"),
        *((it, it) for it in ("postgres://app@[::1]:5432/runs", "teams/desk.py:team", "password=1.db")),
    ],
)
def test_a_password_is_found_however_it_is_written(word, shown):
    assert (redacted(word), as_typed(redacted(word))) == (shown, word)


def test_what_is_nearly_a_url_does_not_become_a_file():
    for journal in (f"host=db password={SECRET}", f"postgresql:/app:{SECRET}@db"):
        assert SECRET not in refusal("run", "shop:clerk", "Room", "--journal", journal)
    assert SECRET not in written()


def test_a_users_own_text_stays_as_it_was_typed():
    text = "https://ann:pass@example.org/?password=1"
    write({"mine.py": "from callboard.runtime import *\nasync def team(it): return [it, await question('?', str)]"})
    for run_id, words in ((text, ["mine:team"]), ("B", ["--detach"])):
        callboard("run", "mine:team", text, "--journal", "runs.db", f"--run-id={run_id}", code=1)
        callboard("answer", "runs.db", *words, text, "--run-id", run_id)
        result = data("resume", "runs.db", "mine:team", "--run-id", run_id)
        assert (result["run_id"], result["answer"]) == (run_id, [text, text])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "code"), [("runs URL", 1), ("run shop:clerk Room --journal URL", 1), ("worker URL shop:clerk", 0)]
)
def test_a_database_that_is_away_is_one_line_and_ctrl_c_ends_the_wait(postgres_url, line, code):
    with Proxy(postgres_url) as proxy:
        proxy.away = True
        command = [*COMMAND, *line.replace("URL", proxy.url).split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "preexec_fn": hear_ctrl_c}
        with subprocess.Popen(command, **pipes) as process:
            try:
                first = process.stderr.readline()
                process.send_signal(signal.SIGINT)
                assert (process.wait(30), process.stdout.read()) == (code, "")
                rest = process.stderr.read()
            finally:
                process.kill()
    assert Journal(proxy.url).path in first and SECRET not in first + rest
    assert len(rest.strip().splitlines()) <= 1, rest
