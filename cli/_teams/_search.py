"""The work of `explore`: what counts as a team's failure, and the search for one, here or on workers."""

import sys
from concurrent.futures import Executor
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from attrs import evolve, frozen

from ...runtime import Failure, Report, Run, Transcript, explore, simulate
from ...runtime._core import choose
from .._errors import BadInput
from .._stored import RunResult, RunSettings, UnexpectedStop, explored_call, recorded_settings
from ._program import OnWarning, Progress, TeamProgram
from ._results import attachments_in, request_in
from ._source import TeamSource

_ANY_REQUEST = "A request."


def find_failure(
    request: str | None,
    recorded: Transcript | None,
    workers: AbstractContextManager[Executor | None],
    progress: Progress,
    warn: OnWarning,
    *,
    source: TeamSource,
    settings: RunSettings,
    allow: tuple[str, ...],
    schedule: str | None,
    **options: Any,
) -> Report:
    """The workers are opened only for a search, which a `schedule` makes needless."""
    settings = _settings(settings, request, recorded)
    program = TeamProgram(source, settings, offline=True, on_warning=warn)
    if recorded is None and program.has_models:
        raise BadInput("explore calls no model. Give --script FILE without --model, or --reuse FILE.")
    main = Expecting(program, tuple(dict.fromkeys(("done", *allow))))
    try:
        if schedule is not None:
            with redirect_stdout(sys.stderr):
                return _repeat(main, settings, recorded, schedule, options["same_answer"])
        with workers as executor, progress(options["runs"]) as advance, redirect_stdout(sys.stderr):
            options |= {"progress": advance, "executor": executor}
            return search(main, settings, recorded, **options)
    except ValueError as error:
        raise BadInput(error) from None


def _settings(given: RunSettings, request: str | None, recorded: Transcript | None) -> RunSettings:
    if recorded is None:
        return evolve(given, request=_ANY_REQUEST if request is None else request)
    own = recorded_settings(recorded.header["args"])
    if (
        request is not None
        or given.attachments
        or (own and evolve(given, environment={}, variables={}) != RunSettings())
    ):
        raise BadInput("The recording holds the request, the model, the script and the caps. Leave those out.")
    if (asked := request_in(recorded.header["args"])) is None:
        raise BadInput("The recording is of a run that was given no request. Explore it from Python.")
    return own or evolve(given, request=asked, attachments=attachments_in(recorded.header["args"]))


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


def _answer(result: RunResult) -> Any:
    return (result["answer"], *result["answer_attachments"]) if "answer_attachments" in result else result["answer"]


def _either_way(text: str) -> bool:
    return not choose(f"the answer to {text!r}", 2)


def _outside(main: Expecting, recording: Transcript | None) -> dict[str, Any]:
    """Where the answers to effects come from. Without a recording, an approval is both given and refused."""
    people = {"question": _either_way} if recording is None else {}
    return {"stand_ins": people | main.program.stand_ins, "reuse": recording}


def search(
    main: Expecting, settings: RunSettings, recording: Transcript | None, same_answer: bool, **options: Any
) -> Report:
    """`options` go to `explore`."""
    same: Any = same_answer and _answer
    return explore(main, settings, check=False, same_result=same, **_outside(main, recording), **options)


def _repeat(main: Expecting, settings: RunSettings, recording: Transcript | None, schedule: str, same: bool) -> Report:
    """The one run that a schedule names."""

    def once(schedule: str | None) -> Run[Any]:
        return simulate(main, settings, schedule=schedule, check=False, **_outside(main, recording))

    run, usual = once(schedule), once(None)
    error = run.error
    if same and error is None and usual.error is None and _answer(run.result) != _answer(usual.result):
        answers = _answer(run.result), _answer(usual.result)
        error = AssertionError("The answer is {!r}, but by default {!r}.".format(*answers))
    return Report(1, False, None if error is None else Failure(error, schedule, (), run.transcript, usual.transcript))
