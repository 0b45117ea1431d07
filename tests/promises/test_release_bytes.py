"""A program that ran under release 0.1.0 gives the same bytes today, and `explore` finds in it what it found then."""

import json

import pytest
from promises.release_0_1_0 import agents, archives, failures, parts, patterns, races

from callboard.runtime import Transcript

SCENES = {"patterns": patterns.SCENES, "parts": parts.SCENES, "agents": agents.SCENES, "failures": failures.SCENES}
FOUND, COUNTS = (json.loads(archives.read("races")[name]) for name in ("found.json", "counts.json"))


def assert_same(transcript, archive, name):
    frozen = archives.read(archive)[f"{name}.jsonl"]
    if difference := Transcript.from_jsonl(frozen).diff(transcript):
        pytest.fail(difference.describe("0.1.0", "today"), pytrace=False)
    assert transcript.to_jsonl().splitlines(keepends=True) == frozen.splitlines(keepends=True)


def test_no_frozen_run_has_lost_its_program():
    for archive, scenes in SCENES.items():
        assert [f"{name}.jsonl" for name in scenes] == list(archives.read(archive))
    assert (list(races.SEARCHES), list(races.COUNTS)) == (list(FOUND), list(COUNTS))


@pytest.mark.parametrize(("archive", "name"), [(archive, name) for archive in SCENES for name in SCENES[archive]])
def test_a_simulation_gives_the_same_bytes(archive, name):
    assert_same(SCENES[archive][name]().transcript, archive, name)


@pytest.mark.parametrize("name", FOUND)
def test_a_schedule_gives_the_same_bytes(name):
    main, _ = races.SEARCHES[name]
    assert_same(races.follow(main, FOUND[name]["schedule"]).transcript, "races", name)


@pytest.mark.parametrize("name", FOUND)
def test_a_search_finds_the_same_schedule(name):
    _, search = races.SEARCHES[name]
    found, transcript = search()
    assert found == FOUND[name]
    assert_same(transcript, "races", name)


@pytest.mark.parametrize("name", COUNTS)
def test_a_complete_search_takes_as_many_runs(name):
    assert races.COUNTS[name]() == COUNTS[name]
