import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.races import RACES, race

from callboard.runtime import ReplayError, explore, simulate


def find(name, seed=0, busy=False, **options):
    return explore(race, name, False, busy, seed=seed, faults=RACES[name].faults, check=False, **options).failure


@pytest.mark.parametrize("name", RACES)
def test_a_race_hides_in_the_default_order_and_is_found_shrunk_and_repeated(name):
    default = simulate(race, name, False, False)
    for seed, busy in [*((seed, False) for seed in range(5)), (0, True)]:
        failure = find(name, seed, busy)
        assert 1 <= len(failure.departures) <= RACES[name].depth + 1
        again = simulate(race, name, False, busy, schedule=failure.schedule, check=False)
        assert (type(again.error), again.transcript) == (type(failure.error), failure.transcript)
    assert find(name).default_transcript == default.transcript


@pytest.mark.parametrize("name", RACES)
def test_a_fixed_twin_is_not_accused(name):
    assert explore(race, name, True, runs=100, faults=RACES[name].faults).runs == 100


@pytest.mark.parametrize("name", [name for name in RACES if name != "three philosophers"])
def test_the_exhaustive_search_finds_the_race_and_clears_its_twin(name):
    assert find(name, strategy="exhaustive", max_faults=1).departures
    assert explore(race, name, True, strategy="exhaustive", faults=RACES[name].faults, max_faults=1).complete


def test_failures_repeat_in_a_fresh_process():
    failures = {name: find(name, seed=5, busy=True) for name in RACES}
    code = (
        "import json, sys; from support.races import race; from callboard.runtime import simulate\n"
        "for name, schedule in json.load(sys.stdin).items():\n"
        "    print(simulate(race, name, False, True, schedule=schedule, check=False).transcript.digest)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        input=json.dumps({name: failure.schedule for name, failure in failures.items()}),
        env={**os.environ, "PYTHONHASHSEED": "77", "PYTHONPATH": str(Path(__file__).parents[1])},
        text=True,
    )
    assert output.split() == [failure.transcript.digest for failure in failures.values()]


def test_the_error_is_raised_with_the_story_and_the_line_that_repeats_it():
    with pytest.raises(AssertionError, match="flushed too early") as raised:
        explore(race, "write after flush")
    *_, story, again = raised.value.__notes__
    assert story.endswith("except that:\n  - Flush reached writer before Write")
    line = "simulate(race, 'write after flush', schedule='seed(0); hold(main>main/writer:Write#1)')"
    assert again == f"Run it again with {line}."
    with pytest.raises(AssertionError, match="flushed too early"):
        eval(line)


def test_a_schedule_that_no_longer_fits_says_so():
    with pytest.raises(ReplayError, match=r"no longer fits.*hold\(main>main/writer:Write#1\)"):
        simulate(race, "write after flush", True, schedule=find("write after flush").schedule)


@pytest.mark.parametrize(
    "text", ["", "hold(a#1)", "seed(0); hold(a", "seed(0); melt(a#1)", "seed(0); late(a#1)", "seed(0); late(a#1, nan)"]
)
def test_a_damaged_schedule_is_refused(text):
    with pytest.raises(ValueError, match="Cannot read the schedule"):
        simulate(race, "dropped go", schedule=text)
