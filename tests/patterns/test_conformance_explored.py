"""What every pattern promises, in other orders and with faults. `make soak-patterns` makes many more runs."""

import pytest
from support.explored import KINDS, SETTINGS, explore_pattern

from callboard.actors import Agent, Scripted
from callboard.patterns import Ensemble, Pipeline
from callboard.runtime import explore


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_keeps_its_promises(kind, setting):
    assert explore_pattern(kind, setting, runs=4).runs == 4


@pytest.mark.parametrize("options", [{"strategy": "exhaustive"}, {"faults": ["late"], "runs": 100}])
def test_a_short_and_a_long_branch_are_published_once_and_together(options):
    def step(name):
        return Agent(name, Scripted([f"by {name}"]))

    async def main():
        published = []

        def publish(view):
            published.append([note.text for note in view.inputs])
            return "published"

        team = Ensemble([step("short"), Pipeline([step("a"), step("b"), step("c")])], Agent("publisher", publish))
        assert (await team("Write")).done
        assert published == [["by short", "by c"]]

    report = explore(main, **options)
    assert report.runs > 1 and report.complete == ("strategy" in options)
