"""The driver whose clock follows the wall, and whose effects really run."""

import asyncio
import time
from collections import deque
from contextlib import nullcontext
from contextvars import copy_context
from functools import partial

from attrs import define

from ..._effects._body import Outside, call_from_thread, effect_gate
from ..._effects._boundary import Door, Input, Request
from ..._effects._question import Question
from ..._effects._secret import scrub
from ..._errors import Cancelled, describe_error
from ..._kernel._inside import warn
from ..._kernel._kernel import Kernel
from ..._kernel._owner import Step
from ..._kernel._tasks import Timer
from ..._transcript._events import printable
from ._inbox import Desk
from ._log import Keeper
from ._pace import pace_of
from ._resume import Past

_SLICE = 0.005  # seconds for which one run may keep the caller's loop
_GRACE = 5.0  # seconds that a cancelled body gets to clean up


@define
class _Arrival:
    time: int
    step: Step
    durable: bool = True


class LiveWorld:
    keeper: Keeper

    def __init__(self, kernel: Kernel, outside: Outside, desk: Desk, can_wait: bool) -> None:
        self.kernel, self.door, self.desk = kernel, Door(kernel, self), desk
        self.past: Past | None = None
        self.problem: BaseException | None = None  # stops the run where it is, as a crash would
        self.questions: tuple[Question, ...] = ()
        self._outside, self._can_wait = outside, can_wait
        self._loop, self._context = asyncio.get_running_loop(), copy_context()
        self._began = 0
        self._new: list[Request] = []
        self._dropped: list[Request] = []
        self._bodies: dict[Request, asyncio.Task[None]] = {}
        self._arrivals: deque[_Arrival] = deque()
        self._sleep: asyncio.Future[None] | None = None
        desk.remote._wake = lambda: call_from_thread(self._loop, self._wake)

    def begin(self, request: Request) -> None:
        if self.past is not None and self.past.begin(request):
            return
        if request.effect._listens:
            self.desk.begin(request)
        if not request.effect._listens or self.desk.prompts(request):
            self._new.append(request)

    def abandon(self, request: Request) -> None:
        if self.past is not None:
            self.past.abandon(request)
        if request.effect._listens:
            self.desk.abandon(request)
        self._dropped.append(request)

    def stop(self, problem: BaseException) -> None:
        self.problem = self.problem or problem
        self._wake()

    async def catch_up(self, past: Past) -> list[str]:
        """Runs the code through what earlier processes did, and gives the lines that it made."""
        self.past, lines, pace, pause = past, list[str](), pace_of(self._loop), 0.0
        for _ in past.catch_up(self.door):
            if time.monotonic() > pause:
                lines += self.kernel.recorder.drain()
                await asyncio.sleep(0)
                await pace.turn()
                pause = time.monotonic() + _SLICE
        return lines + self.kernel.recorder.drain()

    async def drive(self) -> str:
        """Runs until the end, or until only people can move the run. Gives its status."""
        kernel, pace = self.kernel, pace_of(self._loop)
        await pace.turn()
        self._began = time.monotonic_ns() - kernel.clock.now
        while True:
            idle = self._advance()
            if kernel.ended:
                error = kernel.error
                status = "done" if error is None else "cancelled" if isinstance(error, Cancelled) else "failed"
                return self._publish(status, None if error is None else printable(describe_error(error)))
            if idle and self._waits_for_people() and self.desk.shut():
                return self._publish("waiting")
            self._publish("running")
            await (self._rest() if idle else asyncio.sleep(0))
            await pace.turn()
            if self.problem is not None:
                raise self.problem

    def _elapsed(self) -> int:
        return time.monotonic_ns() - self._began

    def _advance(self) -> bool:
        """Pumps the kernel, and lets in what has arrived, each after the timers due before it. True if it is idle."""
        kernel, arrivals, pause = self.kernel, self._arrivals, time.monotonic() + _SLICE
        if cancellation := self.desk.cancellation(kernel):
            self._arrive(cancellation)
        while kernel.pump(arrivals[0].time if arrivals else self._elapsed()):
            if kernel.ended:
                return True
            if not arrivals:
                if cancellation := self.desk.cancellation(kernel):
                    self._arrive(cancellation)
                elif answers := self.desk.attend():
                    self._publish("running")  # the journal must have a request before its result
                    for answer in answers:
                        self._arrive(answer)
                elif self.door.open or kernel.clock.next_time() is not None:
                    return True
                else:
                    kernel.stand_still()
            elif not arrivals[0].durable:
                return True  # the clock waits, so that a slow commit trips no timeout
            else:
                self._admit(arrivals.popleft())
                if time.monotonic() > pause and arrivals:
                    break
        return False

    def _admit(self, arrival: _Arrival) -> None:
        step = arrival.step
        if isinstance(step, Input):
            if step.request.future.done():
                return
            self.desk.delivered(step.request)
        self.door.admit(step, arrival.time)

    def _arrive(self, step: Step) -> None:
        arrival = _Arrival(self._elapsed(), step)
        self._arrivals.append(arrival)

        def durable() -> None:
            arrival.durable = True
            self._wake()

        if isinstance(step, Input) and step.kind == "result":
            arrival.durable = False
            self.keeper.keep_result(step, durable)
        else:
            self._wake()

    def _publish(self, status: str, error: str | None = None) -> str:
        if self.past is not None:
            self.past.check()
        new, self._new = self._new, []
        while self._dropped:
            if body := self._bodies.get(self._dropped.pop()):
                body.cancel()
        if self.kernel.ended:
            self.desk.remote._close()
        self.questions = () if self.kernel.ended else self.desk.remote.questions
        self.keeper.keep(status, self.questions, error, lambda: self._launch(new))
        return status

    def _launch(self, requests: list[Request]) -> None:
        for request in requests:
            if not (request.future.done() or self.kernel.ended or self.problem):
                task = self._loop.create_task(self._perform(request), context=self._context.copy())
                self._bodies[request] = task
                task.add_done_callback(partial(self._bodies.pop, request))

    async def _perform(self, request: Request) -> None:
        try:
            if request.effect._listens:
                await self.desk.prompt(request)
            else:
                gate = effect_gate.get()
                effect_gate.set(None)  # a run that the body starts is part of this call
                async with gate(request.effect) if gate else nullcontext():
                    self._arrive(await self._outside.perform(request, self._arrive))
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self.stop(error)

    def _waits_for_people(self) -> bool:
        requests = self.door.open.values()
        return (
            self._can_wait
            and not self._arrivals
            and all(request.effect._listens and not self.desk.keeps_running(request) for request in requests)
            and bool(requests)
            and not any(map(_is_work, self.kernel.clock.waiting()))
        )

    async def _rest(self) -> None:
        if self.problem or (self._arrivals and self._arrivals[0].durable):
            return
        delays = []
        if not self._arrivals:
            if (when := self.kernel.clock.next_time()) is not None:
                delays.append(min((when - self._elapsed()) / 1e9, 86_400))
            if (expiry := self.desk.seconds_to_expiry()) is not None:
                delays.append(expiry)
        timer = self._loop.call_later(min(delays), self._wake) if delays else None
        self._sleep = self._loop.create_future()
        try:
            await self._sleep
        finally:
            if timer is not None:
                timer.cancel()

    def _wake(self) -> None:
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    async def close(self) -> None:
        """Leaves no task behind."""
        if bodies := list(self._bodies.values()):
            for body in bodies:
                if not body.cancelling():
                    body.cancel()
            if (await asyncio.wait(bodies, timeout=_GRACE))[1]:
                warn(self.kernel.root, "effect ignores its cancellation", effects=[it.id for it in self._bodies])
                for body in bodies:
                    body.cancel()
        for error in await self._outside.resources.close():
            warn(self.kernel.root, "resource failed", error=scrub(describe_error(error), self._outside.secrets))


def _is_work(step: Step) -> bool:
    """Whether a timer is something to do, such as a sleep's end, and neither a timeout nor a repeating beat."""
    if isinstance(step, Timer):
        name = getattr(step.callback, "__name__", "")
        library = str(getattr(step.callback, "__module__", "")).startswith(("asyncio", "anyio", "callboard"))
        return not (library and ("timeout" in name or name in ("_release_waiter", "_expire")))
    return getattr(step, "holds", True)
