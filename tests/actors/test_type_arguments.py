"""What type arguments do at run time. tests/typing has what they do for a checker."""

import dataclasses
import pickle
from typing import Generic, TypeVar, get_args

import attrs
import pytest

from callboard.actors import Agent, Outcome, Pattern, Scripted, Stop
from callboard.runtime import RecordingError, decode, effect, encode, live_sync, replay, simulate

T = TypeVar("T")


@attrs.frozen
class Report:
    title: str


@attrs.frozen
class Tries:
    count: int


def test_an_agent_is_the_same_with_its_type_stated():
    bare, stated = (cls("a", Scripted(['{"title": "t"}']), output=Report) for cls in (Agent, Agent[Report]))
    assert not hasattr(stated, "__dict__")
    first, second = simulate(bare, "task"), simulate(stated, "task")
    assert second.result.answer == Report("t")
    assert first.transcript.digest == second.transcript.digest


def test_an_outcome_is_the_same_with_its_types_stated():
    bare, stated = Outcome(Report("t")), Outcome[Report](Report("t"))
    assert (stated, repr(stated), encode(stated)) == (bare, repr(bare), encode(bare))
    assert pickle.loads(pickle.dumps(stated)) == bare
    assert not hasattr(stated, "__dict__")
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        stated.answer = None


@pytest.mark.parametrize("decorator", [attrs.frozen, dataclasses.dataclass(frozen=True), lambda cls: cls])
@pytest.mark.parametrize(
    "bases", [(Pattern[str],), (Pattern[T, Tries],), (Generic[T], Pattern), (Pattern, Generic[T])], ids=range(4)
)
def test_a_pattern_is_the_same_with_its_types_stated(decorator, bases):
    def made(*bases):
        class Echo(*bases):
            async def run(self, task, context):
                return task

        return decorator(Echo)

    run = simulate(made(*bases)[str](), "task")
    assert run.result.answer == "task"
    assert run.transcript.digest == simulate(made(Pattern)(), "task").transcript.digest


def test_a_users_generic_pattern_keeps_its_arguments():
    class Mine(Pattern, Generic[T]):
        pass

    assert get_args(Mine[int]) == (int,)


def test_an_outcomes_arguments_lead_to_its_classes():
    outcome, failed = Outcome([Report("t")], detail=Tries(2)), Outcome(None, Stop.FAILED)
    assert decode(encode(outcome), Outcome[list[Report], Tries]) == outcome
    assert decode(encode(failed), Outcome[Report]) == failed
    with pytest.raises(RecordingError, match="holds a Tries"):
        decode(encode(outcome), Outcome[list[Report]])


def test_an_effect_and_a_main_may_return_a_typed_outcome(tmp_path):
    @effect
    async def fetch() -> Outcome[Report]:
        return Outcome(Report("t"))

    async def main() -> Outcome[Report]:
        return await fetch()

    first, again = (live_sync(main, journal=tmp_path / "runs.db", run_id="r") for _ in range(2))
    assert first.result == again.result == replay(first.transcript, main).result == Outcome(Report("t"))
