"""The run-twice check: finds code that does not repeat."""

import importlib.util
import io
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVarTuple

from ..._errors import CallboardError
from ..._kernel import MAX_STEPS
from ..._transcript import Transcript
from .._recorded import Reuse, recordings
from .._stand_ins import StandIns
from ._causes import SETS, STATE, likely_causes
from ._program import Program

Ts = TypeVarTuple("Ts")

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

    The error names the line of yours that probably caused it, by reading the wall clock, the global `random`, `uuid4`
    or `secrets`. What a framework reads for itself is mentioned only if your code has no such line.

    The order of a set of texts changes only between processes, so `main` is run in new ones too, unless `fresh_process`
    is False. For that it must be importable, and its arguments picklable.
    """
    program = Program(main, args, seed, stand_ins, max_steps, recordings(reuse))
    first = program.follow([])[0].transcript
    if error := compare_with_rerun(program, first):
        raise error
    for other in transcripts_elsewhere(program) if fresh_process else ():
        if error := _compare(program, first, other, SETS):
            raise error


def compare_with_rerun(program: Program, first: Transcript) -> Nondeterminism | None:
    return _compare(program, first, program.follow([])[0].transcript, STATE)


def _compare(program: Program, first: Transcript, second: Transcript, otherwise: str) -> Nondeterminism | None:
    difference = first.diff(second)
    if difference is None:
        return None
    causes = likely_causes(program, otherwise, before=difference.seq)
    return Nondeterminism(f"Two runs with one seed differ. {difference.describe('first', 'second')}\n{causes}")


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
