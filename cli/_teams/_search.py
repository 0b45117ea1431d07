"""The work of `explore`: what counts as a team's failure, and the search for one, here or on workers."""

from operator import itemgetter
from typing import Any

from attrs import evolve, frozen

from ...runtime import Failure, Report, Run, Transcript, explore, simulate
from ...runtime._core import choose
from .._errors import BadInput
from .._stored import RunResult, RunSettings, UnexpectedStop, explored_call, recorded_settings
from ._program import TeamProgram
from ._results import request_in

_ANY_REQUEST = "A request."


def settings_to_explore(given: RunSettings, request: str | None, recorded: Transcript | None) -> RunSettings:
    if recorded is None:
        return evolve(given, request=_ANY_REQUEST if request is None else request)
    own = recorded_settings(recorded.header["args"])
    if request is not None or (own and evolve(given, environment={}, variables={}) != RunSettings()):
        raise BadInput("The recording holds the request, the model, the script and the caps. Leave those out.")
    if (asked := request_in(recorded.header["args"])) is None:
        raise BadInput("The recording is of a run that was given no request. Explore it from Python.")
    return own or evolve(given, request=asked)


@frozen
class Expecting:
    """A program for which any other stop is a failure."""

    program: TeamProgram
    stops: tuple[str, ...]

    @explored_call
    async def __call__(self, settings: RunSettings) -> RunResult:
        result = await self.program(settings)
        if result["stop"] not in self.stops:
            wanted, reason = " or ".join(self.stops), " ".join(result["reason"].split())
            raise UnexpectedStop(f"The team's stop is {result['stop']}, not {wanted}. {reason}".rstrip())
        return result


def _either_way(text: str) -> bool:
    return not choose(f"the answer to {text!r}", 2)


def _outside(recording: Transcript | None) -> dict[str, Any]:
    """Where the answers to effects come from. Without a recording, an approval is both given and refused."""
    return {"stand_ins": {"question": _either_way}} if recording is None else {"reuse": recording}


def search(
    main: Expecting, settings: RunSettings, recording: Transcript | None, same_answer: bool, **options: Any
) -> Report:
    """`options` go to `explore`."""
    same: Any = same_answer and itemgetter("answer")
    return explore(main, settings, check=False, same_result=same, **_outside(recording), **options)


def repeat(main: Expecting, settings: RunSettings, recording: Transcript | None, schedule: str, same: bool) -> Report:
    """The one run that a schedule names."""

    def once(schedule: str | None) -> Run[Any]:
        return simulate(main, settings, schedule=schedule, check=False, **_outside(recording))

    run, usual = once(schedule), once(None)
    error = run.error
    if same and error is None and usual.error is None and run.result["answer"] != usual.result["answer"]:
        answers = run.result["answer"], usual.result["answer"]
        error = AssertionError("The answer is {!r}, but by default {!r}.".format(*answers))
    return Report(1, False, None if error is None else Failure(error, schedule, (), run.transcript, usual.transcript))
