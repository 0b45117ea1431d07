"""Runs a test that is marked `callboard`, and reports its failure."""

import os
import shlex
from collections.abc import Callable
from typing import Any

import pytest

from ...runtime import Transcript, explore, simulate
from ...runtime._core import advice
from .._text import clipped

_FOR_ONE_RUN = ("seed", "stand_ins", "reuse", "max_steps", "schedule")
_EVENTS_SHOWN, _WIDTH = 15, 200


def on_the_kernel(test: Callable[..., Any], marker: pytest.Mark, item: pytest.Function) -> Callable[..., None]:
    def run_test(**fixtures: Any) -> None:
        __tracebackhide__ = True

        def main() -> Any:
            __tracebackhide__ = True
            return test(**fixtures)

        options = _options(marker, item.config)
        flags = [f"--callboard-seed={options['seed']}"] if options.get("seed") else []
        if "schedule" in options or options.keys() <= set(_FOR_ONE_RUN):
            run = simulate(main, check=False, **{name: options[name] for name in _FOR_ONE_RUN if name in options})
            error, transcript, schedule = run.error, run.transcript, options.get("schedule")
        elif failure := explore(main, check=False, **options).failure:
            error, transcript, schedule = failure.error, failure.transcript, failure.schedule
        else:
            return
        if error is not None:
            report(item, error, transcript, *([f"--callboard-schedule={schedule}"] if schedule else flags))
            raise error

    return run_test


def _options(marker: pytest.Mark, config: pytest.Config) -> dict[str, Any]:
    if len(marker.args) > 1:
        raise TypeError("The callboard marker takes the number of runs, then keywords: callboard(200, faults=True).")
    options = dict(zip(["runs"], marker.args, strict=False), **marker.kwargs)
    if (runs := config.getoption("callboard_runs")) is not None and options.keys() - set(_FOR_ONE_RUN):
        options["runs"] = runs
    if (seed := config.getoption("callboard_seed")) is not None:
        options["seed"] = seed
    if (schedule := config.getoption("callboard_schedule")) is not None:
        options["schedule"] = schedule
    if "schedule" in options:  # it has its own
        options.pop("seed", None)
    return options


def command(item: pytest.Item, *flags: str) -> str:
    file = os.path.relpath(item.path, item.config.invocation_params.dir)
    return shlex.join(["pytest", f"{file}::{item.nodeid.partition('::')[2]}", *flags])


def report(item: pytest.Item, error: BaseException, transcript: Transcript, *flags: str) -> None:
    """Adds the last events to the test's report, and the command that repeats it to the error."""
    error.__notes__ = [note for note in getattr(error, "__notes__", ()) if not note.startswith(advice.AGAIN)]
    error.add_note(f"{advice.AGAIN} with: {command(item, *flags)}")
    text = "\n".join(clipped(str(event), _WIDTH) for event in transcript.events[-_EVENTS_SHOWN:])
    item.add_report_section("call", "last events", text)
