"""The run-twice check: finds code that does not repeat, and names the likely cause."""

import importlib.util
import io
import os
import pickle
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, TypeVarTuple

from ..._errors import CallboardError
from ..._kernel import MAX_STEPS, running_kernel
from ..._transcript import Transcript
from .._recorded import Reuse, recordings
from .._stand_ins import StandIns
from ._program import Program

Ts = TypeVarTuple("Ts")

_CLOCK = "reads the wall clock. Use now(), or an @effect"
_RANDOM = "draws from a stream that the run does not own. Use rng()"
_UNIQUE = "is new in every run. Make ids from rng() or a counter, or in an @effect"
_SETS = (
    "the order of a set of texts, or hash(), which differ from process to process. "
    "Sort the set, or use a dict as an ordered one"
)
_UNKNOWN = (
    "state that outlives a run (make it inside main), the order of a set of objects (sort it), "
    "or asyncio.as_completed on bare coroutines (give it tasks)"
)
_HASH_SEEDS = ("1", "2", "3", "4")  # a small set often has the same order under two of them
_WAY_OUT = "Define main and its stand-ins at the top level of a file, or pass fresh_process=False."


class Nondeterminism(CallboardError):
    """The same code, arguments and seed gave two different runs."""


def run_twice(
    main: Callable[[*Ts], object],
    /,
    *args: *Ts,
    seed: int = 0,
    stand_ins: StandIns | None = None,
    reuse: Reuse | None = None,
    max_steps: int | None = MAX_STEPS,
    fresh_process: bool = True,
) -> None:
    """Simulates `main(*args)` more than once, and raises `Nondeterminism` at the first event that differs.

    The order of a set of texts changes only between processes, so it is run in new ones too. For that
    it must be importable, and its arguments picklable.
    """
    program = Program(main, args, seed, stand_ins, max_steps, recordings(reuse))
    first = program.follow([])[0].transcript
    if error := compare_with_rerun(program, first):
        raise error
    for other in transcripts_elsewhere(program) if fresh_process else ():
        if error := _compare(program, first, other, _SETS):
            raise error


def compare_with_rerun(program: Program, first: Transcript) -> Nondeterminism | None:
    return _compare(program, first, program.follow([])[0].transcript, _UNKNOWN)


def _compare(program: Program, first: Transcript, second: Transcript, otherwise: str) -> Nondeterminism | None:
    difference = first.diff(second)
    if difference is None:
        return None
    suspects = [text for seq, text in _watch(program) if seq < difference.seq]
    causes = list(dict.fromkeys(reversed(suspects)))[:3]
    if otherwise is _SETS or not causes:
        causes.append(otherwise)
    return Nondeterminism(
        f"Two runs with one seed differ. {difference.describe('first', 'second')}\n"
        f"Likely cause: {'. Or: '.join(causes)}."
    )


def _watch(program: Program) -> list[tuple[int, str]]:
    """Runs it once more, and notes each call that cannot repeat, with the number of events before it."""
    calls: list[tuple[int, str]] = []

    def note(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and (advice := _advice(function)) and (kernel := running_kernel()):
            name, caller = function.__qualname__, frame
            if function.__module__ == "time":
                name = f"time.{name}"
            while (module := caller.f_globals.get("__name__", "")) in ("random", "uuid", "secrets") and caller.f_back:
                name, caller = f"{module}.{caller.f_code.co_name}", caller.f_back
            if not module.startswith(("callboard.", "asyncio.", "anyio.", "logging", "structlog.", "_pytest.")):
                place = f"{os.path.basename(caller.f_code.co_filename)}, line {caller.f_lineno}"
                calls.append((kernel.seq, f"{name.replace('Random.', 'random.')}() in {place}, {advice}"))

    profiler = sys.getprofile()
    sys.setprofile(note)
    try:
        program.follow([])
    finally:
        sys.setprofile(profiler)
    return calls


def _advice(function: Any) -> str:
    name, holder = function.__name__, getattr(function, "__self__", None)
    if function.__module__ == "time" and name.startswith(("time", "monotonic", "perf_counter", "process_time")):
        return _CLOCK
    if name in ("now", "utcnow", "today") and getattr(holder, "__module__", "") == "datetime":
        return _CLOCK
    if holder is random.random.__self__:  # type: ignore[attr-defined]
        return _RANDOM
    return _UNIQUE if function in (os.urandom, os.getpid, id) else ""


def transcripts_elsewhere(program: Program) -> Iterator[Transcript]:
    files = {name: vars(module).get("__file__") for name, module in list(sys.modules.items()) if module}
    try:
        job = pickle.dumps((sys.path, files, pickle.dumps(program)))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise CallboardError(f"The program cannot be sent to a new process ({error}). {_WAY_OUT}") from None
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run.jsonl")
        for seed in _HASH_SEEDS:
            command = [sys.executable, "-c", f"from {__name__} import serve; serve()", str(out)]
            child = subprocess.run(command, input=job, env={**os.environ, "PYTHONHASHSEED": seed}, capture_output=True)
            if child.returncode:
                last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise CallboardError(f"The program could not be run in a new process ({last}). {_WAY_OUT}")
            yield Transcript.read(out)


def serve() -> None:
    sys.path[:], files, program = pickle.load(sys.stdin.buffer)

    class Loader(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            # A script, or a test that pytest loaded by its path, cannot be imported by name.
            alias = "__mp_main__" if module == "__main__" else module
            try:
                importlib.import_module(alias)
            except ImportError:
                spec = importlib.util.spec_from_file_location(alias, files.get(module))
                if spec is None or spec.loader is None:
                    raise
                sys.modules[alias] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(sys.modules[alias])
            found: Any = sys.modules[alias]
            for part in name.split("."):
                found = getattr(found, part)
            return found

    Loader(io.BytesIO(program)).load().follow([])[0].transcript.write(sys.argv[1])
