"""The call that a live run makes. A rehearsal makes it more than once."""

import inspect
from collections.abc import Callable
from itertools import chain, repeat
from typing import Any

from attrs import evolve, frozen

from ..._errors import ResumeError
from ..._journal import StoredRun
from ..._kernel import Kernel, LiveKernel
from ..._transcript import Recorder
from ..._values import annotated_part, decode, type_hints
from .._recorded import argument_changes
from .._run import copies, name_of


@frozen
class MainCall:
    main: Callable[..., Any]
    args: tuple[Any, ...]
    run_id: str
    seed: int | None
    max_steps: int | None

    @property
    def name(self) -> str:
        return name_of(self.main)

    def start(self) -> Kernel:
        seed = 0 if self.seed is None else self.seed
        kernel = LiveKernel(Recorder(seed, self.args), seed, self.max_steps, self.run_id)
        kernel.start(self.main, self.args)
        return kernel

    def start_again(self) -> Kernel:
        return evolve(self, args=copies(self.args)).start()

    def resuming(self, run: StoredRun) -> "MainCall":
        """With that run's seed, and its arguments as they are now. Raises `ResumeError` if it is another call."""
        changed = argument_changes(list(run.args), self.args, new_defaults=True)
        if self.seed not in (None, run.seed):
            changed = f"seed: {run.seed} != {self.seed}"
        if changed:
            raise ResumeError(
                f"The run {run.id!r} was started with other arguments (recorded != new): {changed}. "
                "Give the same ones to resume it, or another run_id to start a new run."
            )
        return evolve(self, args=copies(self.args), seed=run.seed)

    def arguments_of(self, run: StoredRun) -> tuple[Any, ...]:
        """A run's arguments, read by main's annotations. Raises `RecordingError`."""
        names = list(inspect.signature(self.main).parameters)
        return tuple(map(decode, run.args, map(self.hint, chain(names, repeat(names[-1] if names else "*")))))

    def hint(self, name: str) -> Any:
        """The annotation of one of main's parameters, or of its "return"."""
        try:
            return type_hints(annotated_part(self.main), only=name).get(name, Any)
        except (TypeError, AttributeError):  # a built-in has none
            return Any
