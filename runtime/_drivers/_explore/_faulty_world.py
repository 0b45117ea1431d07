"""Wraps a simulated world, to make an effect fail or the process die as the effect begins."""

from typing import TYPE_CHECKING

from ..._effects._boundary import Door, Input, Request
from ..._effects._exceptions import encode_exception
from ._strategy import EVERYTHING

if TYPE_CHECKING:
    from ._scheduler import Conductor


class FaultyWorld:
    def __init__(self, door: Door, conductor: "Conductor") -> None:
        self._door, self._world, self._conductor = door, door.world, conductor

    def begin(self, request: Request) -> None:
        conductor, effect = self._conductor, request.effect
        if not effect.model_call:
            conductor.touch("the world")  # stand-ins may keep state, as what they stand for does
        if effect._listens:
            self._world.begin(request)
        elif conductor.fault("error", request.id):
            error = encode_exception(ConnectionError(f"An injected failure of {effect.name}."), effect)
            self._door.kernel.clock.schedule(Input(request, "result", error), 0)
        else:
            self._world.begin(request)
            if conductor.injects("resume") and self._can_go_on() and conductor.fault("resume", request.id):
                self._die_and_resume()

    def abandon(self, request: Request) -> None:
        self._world.abandon(request)

    def _can_go_on(self) -> bool:
        """After an effect that is unsafe to repeat, the run asks a person. Without a stand-in, nobody answers."""
        in_flight = [request.effect for request in self._door.open.values()]
        return all(effect.repeatable or effect._listens for effect in in_flight) or self._door.stands_in("interrupted")

    def _die_and_resume(self) -> None:
        """A resume rebuilds the very state that the kernel has now, so all that is lost is what was in flight."""
        self._conductor.touch(EVERYTHING)
        inputs = self._door.kernel.clock.inputs
        kept = [step for step in inputs if not isinstance(step, Input) or step.request.effect._listens]
        inputs.clear()
        inputs.extend(kept)
        self._door.interrupt()
