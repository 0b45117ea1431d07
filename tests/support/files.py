"""Team files from text."""

import re
from pathlib import Path
from textwrap import dedent

import pytest
import yaml

from callboard.patterns import TeamFile, TeamFileError, parse_script

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def parse(text, **options):
    return TeamFile.parse(dedent(text).lstrip("\n"), **options)


def build(text, script="{}", **options):
    """Under a script, unless that is None."""
    return parse(text).build(policies=script and parse_script(dedent(script)), **options)


def as_an_editor_reads(text):
    """In YAML 1.2, where `on` is text, and with the tag that the manual says to declare."""
    return yaml.safe_load(re.sub(r"\bon:", '"on":', text.replace("!include ", "")))


def problems(function, *args, **options):
    with pytest.raises(TeamFileError) as raised:
        function(*args, **options)
    return [(problem.line, problem.message) for problem in raised.value.problems]


def assert_problems(found, *expected):
    """Each is a line, and words that its message holds."""
    assert [line for line, _ in found] == [line for line, _ in expected], found
    for (_, message), (_, words) in zip(found, expected, strict=True):
        assert words in message
