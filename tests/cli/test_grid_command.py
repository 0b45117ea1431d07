import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.grids import SMALL, WAREHOUSE, public_maps

from callboard.cli._main import main
from callboard.cli._render._terminal import progress_bar
from callboard.cli._text import safe
from callboard.runtime import Transcript


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


def grid(text, *arguments, **options):
    Path("floor.txt").write_text(text, encoding="utf-8")
    return CliRunner(**options).invoke(main, ["grid", "floor.txt", *arguments], catch_exceptions=False)


def test_it_draws_the_field_and_the_paths():
    result = grid(WAREHOUSE)
    assert (result.exit_code, result.stderr) == (0, "")
    for line in ["# 6 7 8 7 6 #", "# > > P < < #", "A takes 4 moves.", "Verified against breadth-first search."]:
        assert line in result.stdout.splitlines()
    assert "Stable after 9 ticks" in result.stdout


def test_json():
    data = json.loads(grid("A.P#B", "--from", "1,0", "--from", "(2, 0)", "--json").stdout)
    assert (data["ticks"], data["settled"], data["verified"]) == (3, True, True)
    assert [(path["name"], path["moves"]) for path in data["paths"]] == [("A", 2), ("B", None), ("1,0", 1), ("2,0", 0)]
    assert data["paths"][0]["cells"] == [[0, 0], [1, 0], [2, 0]]


def test_station_replaces_the_maps_own():
    assert "A takes 3 moves" in grid("AP..", "--station", "3,0").stdout


def test_max_ticks_says_that_it_stopped():
    result = grid(WAREHOUSE, "--max-ticks", "3", "--json")
    data = json.loads(result.stdout)
    assert (result.exit_code, data["ticks"], data["settled"], data["verified"]) == (1, 3, False, False)
    assert "--max-ticks 3" in result.stderr


@pytest.mark.parametrize("name", ["run.jsonl", "memory", "digest"])
def test_record(name):
    grid(WAREHOUSE, "--record", name)
    transcript = Transcript.read(name)
    assert [len(transcript.filter(kind)) for kind in ("grid", "cell", "path")] == [1, 18, 4]
    assert transcript.filter("path")[2].data == {"name": "C", "cells": ((3, 3), (3, 4), (3, 5))}
    grid(WAREHOUSE, "--record", "again.jsonl")
    assert Path("again.jsonl").read_bytes() == Path(name).read_bytes()


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        ("####\n#P#\n####", [], "floor.txt, line 2, column 4: the map is ragged"),
        ("\n#A#\n###", [], "no station from line 2, column 1 to line 3, column 3"),
        (WAREHOUSE, ["--from", "2,3"], "line 4, column 3: the start (2,3) is on a wall"),
        ("type octile\nheight 1\nwidth 2\nmap\n.@", ["--station", "1,0"], "line 5, column 2: the station"),
        (WAREHOUSE, ["--from", "-1,3"], "outside the map"),
        (WAREHOUSE, ["--from", "3"], "as in 3,5"),
        (WAREHOUSE, ["--record", "floor.txt"], "would overwrite floor.txt"),
        (WAREHOUSE, ["--record", "no/such/folder"], "there is no folder no/such"),
        (WAREHOUSE, [], "old.jsonl, which is not a transcript"),
        ("P\x1b[2J", [], r"'\x1b'"),
    ],
)
def test_bad_input_exits_with_2_and_loses_nothing(text, arguments, words):
    Path("old.jsonl").write_text("kept")
    result = grid(text, "--record", "old.jsonl", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr and "\x1b" not in result.stderr
    assert (Path("old.jsonl").read_text(), Path("floor.txt").read_text()) == ("kept", text)


def test_a_missing_file_is_named_safely():
    result = CliRunner().invoke(main, ["grid", "no\x1b]0;such"])
    assert result.exit_code == 2 and r"Cannot read the map no\x1b]0;such" in result.stderr


def test_an_item_that_the_terminal_cannot_show():
    assert r"\u0416 takes 1 move." in grid("PЖ", charset="latin-1").stdout


@pytest.mark.parametrize(("width", "height"), [(600, 2), (2, 600), (50, 50)])
def test_a_large_field_fits_the_terminal(width, height):
    text = "P" + (("." * width + "\n") * height)[1:]
    drawing = grid(text, "--from", f"{width - 1},{height - 1}").stdout.split("\n\n")[0].splitlines()[2:]
    assert len(drawing) <= 40 and max(map(len, drawing)) <= 80
    assert drawing[0][0] == "P" and drawing[-1][-1] == "@"


@pytest.mark.parametrize("row", [row for row in public_maps() if row.free < SMALL], ids=lambda row: row.name)
def test_the_small_public_maps(row):
    data = json.loads(CliRunner().invoke(main, ["grid", *row.arguments, "--json"]).stdout)
    assert (data["ticks"], data["paths"][0]["moves"], data["verified"]) == (row.ticks, row.moves, True)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_goes_to_standard_error_on_a_terminal_only(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    with progress_bar("[Cells]", 10) as advance:
        advance(7)
    out, err = capsys.readouterr()
    assert out == ""
    assert ("[Cells]" in err and "7/10" in err) if terminal else err == ""


def test_safe_text_keeps_lines_and_spells_out_controls():
    assert safe("a\tb\né\x1b[0m\r\x9b\u202e") == "a\tb\né" + r"\x1b[0m\r\x9b\u202e"
