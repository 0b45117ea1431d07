"""The faults that meet an effect as it begins."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ... import _stored as stored
from ..._effects import Boundary, Driver, EffectRequest, Input
from ..._kernel import Reads
from .._stand_ins import Simulator
from ._strategy import EVERYTHING, WORLD

if TYPE_CHECKING:
    from ._scheduler import SearchScheduler


class FaultInjector(Driver):
    """Wraps the simulator, to make an effect fail, or the process die, as the effect begins."""

    def __init__(self, boundary: Boundary, simulator: Simulator, scheduler: "SearchScheduler") -> None:
        self._open, self._simulator, self._scheduler = boundary.open, simulator, scheduler

    def begin(self, request: EffectRequest) -> None:
        scheduler = self._scheduler
        if request.kind != "model_call":
            scheduler.touch(WORLD)
        if not request.can_fail:
            self._simulator.begin(request)
        elif (fault := self._own_fault(request)) is not None:
            self._simulator.answer_with(request, fault)
        elif "error" not in request.traits.faults and scheduler.fault("error", request.id):
            error = ConnectionError(f"An injected failure of {request.effect.name}.")
            scheduler.kernel.schedule(request.failure(error), 0)
        else:
            self._simulator.begin(request)
            if scheduler.injects("resume") and self._can_go_on() and scheduler.fault("resume", request.id):
                self._die_and_resume()

    def _own_fault(self, request: EffectRequest) -> Callable[..., Any] | None:
        """It takes the place of the answer, which is left for the caller's next try."""
        for kind, forms in request.traits.faults.items():
            if (form := self._scheduler.fault_among(kind, request.id, list(forms))) is not None:
                return forms.get(form)
        return None

    def abandon(self, request: EffectRequest) -> None:
        self._simulator.abandon(request)

    def stands_in(self, name: str, actor: str) -> bool:
        return self._simulator.stands_in(name, actor)

    def _can_go_on(self) -> bool:
        """After an effect that is unsafe to repeat, the run asks a person. Without a stand-in, nobody answers."""
        unsafe = [it for it in self._open.values() if not (it.effect.repeatable or it.waits)]
        for request in unsafe:
            self._scheduler.touch(Reads(request.owner))
        return not unsafe or self._simulator.stand_in_for(stored.REPORT) is not None

    def _die_and_resume(self) -> None:
        """A resume rebuilds the very state that the kernel has now, so all that is lost is what was in flight."""
        self._scheduler.touch(EVERYTHING)
        clock = self._scheduler.kernel.clock
        kept = [step for step in clock.inputs if not isinstance(step, Input) or step.request.waits]
        clock.inputs.clear()
        clock.inputs.extend(kept)
        for request in [request for request in self._open.values() if not request.waits]:
            self.abandon(request)
            clock.schedule(Input(request, "result", stored.INTERRUPTED), 0)
