"""The driver whose clock follows the wall, and whose effects really run. Start with `drive`."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable
from contextlib import nullcontext
from contextvars import copy_context
from functools import partial
from weakref import WeakKeyDictionary

from attrs import define

from ..._effects import BodyRunner, Boundary, Driver, EffectRequest, Input, effect_gate, scrub
from ..._errors import describe_error
from ..._kernel import Kernel, Step, status_of, warn
from ..._transcript import printable
from ._inbox import Inbox
from ._log import EventLog
from ._resume import Recovery

_SLICE = 0.005  # seconds for which one run may keep the caller's loop
_GRACE = 5.0  # seconds that a cancelled body gets to clean up
_TURNS = 8  # runs that get a turn in one pass of the loop


@define
class _Arrival:
    time: int
    step: Step
    durable: bool


class LiveDriver(Driver):
    def __init__(self, kernel: Kernel, bodies: BodyRunner, inbox: Inbox, log: EventLog) -> None:
        self.problem: BaseException | None = None  # stops the run where it is, as a crash would
        self._kernel, self._boundary = kernel, Boundary(kernel, self)
        self._bodies, self._inbox, self._log = bodies, inbox, log
        self._recovery: Recovery | None = None
        self._loop, self._context = asyncio.get_running_loop(), copy_context()
        self._began = 0
        self._new: list[EffectRequest] = []
        self._abandoned: list[EffectRequest] = []
        self._tasks: dict[EffectRequest, asyncio.Task[None]] = {}
        self._arrivals: deque[_Arrival] = deque()
        self._woken = False
        self._sleep: asyncio.Future[None] | None = None

    def begin(self, request: EffectRequest) -> None:
        if self._recovery is not None and self._recovery.begin(request):
            self._bodies.ran_earlier(request)
            return
        if request.waits:
            self._inbox.begin(request)
        if not request.waits or self._inbox.prompts(request):
            self._new.append(request)

    def abandon(self, request: EffectRequest) -> None:
        if self._recovery is not None:
            self._recovery.abandon(request)
        if request.waits:
            self._inbox.abandon(request)
        self._abandoned.append(request)

    async def catch_up(self, recovery: Recovery) -> list[str]:
        """Runs the code through what earlier processes did, and gives the lines that it made."""
        self._recovery, lines, pause = recovery, list[str](), 0.0
        for _ in recovery.catch_up(self._boundary):
            if time.monotonic() > pause:
                lines += self._kernel.recorder.drain()
                await asyncio.sleep(0)
                await take_turn()
                pause = time.monotonic() + _SLICE
        return lines + self._kernel.recorder.drain()

    async def drive(self) -> str:
        """Runs until the end, or until only people can move the run. Gives its status."""
        kernel, inbox = self._kernel, self._inbox
        await take_turn()
        self._began = time.monotonic_ns() - kernel.now
        while True:
            self._woken = False
            idle = self._advance()
            answers = inbox.collect() if idle and not (self._arrivals or kernel.ended) else []
            requests, self._new = self._new, []

            # The journal has a request before its body starts, and before its answer.
            status, error = "running", None
            if kernel.ended:
                inbox.close()
                status = status_of(kernel.error)
                error = None if kernel.error is None else printable(describe_error(kernel.error))
            elif idle and not answers and self._waits_for_people() and inbox.close_if_empty():
                status = "waiting"
            await self._log.commit(status, () if kernel.ended else inbox.questions(), error)

            if requests and status == "running" and self._is_behind():  # the commit was slow, and one may be withdrawn
                self._advance()
                self.wake()
            self._log.show()
            if status != "running":
                return status
            for request in requests:
                self._launch(request)
            for answer in answers:
                self._arrive(answer)
            await (self._rest() if idle else asyncio.sleep(0))
            await take_turn()
            if self.problem is not None:
                raise self.problem

    def _advance(self) -> bool:
        """Pumps the kernel, and lets in what has arrived, each after the timers due before it. True if it is idle."""
        kernel, arrivals, pause = self._kernel, self._arrivals, time.monotonic() + _SLICE
        idle = kernel.ended
        while not idle:
            if self._inbox.cancelling:
                self._arrive(self._inbox.cancellation(kernel))
            if not kernel.pump(arrivals[0].time if arrivals else self._elapsed()):
                break
            if kernel.ended or (arrivals and not arrivals[0].durable):
                idle = True  # the clock waits for the journal, so that a slow commit trips no timeout
            elif arrivals:
                self._admit(arrivals.popleft())
                if arrivals and time.monotonic() > pause:
                    break
            elif self._boundary.nothing_can_come() and not self._inbox.cancelling:
                kernel.stand_still()
            else:
                idle = not self._inbox.cancelling
        if self._recovery is not None:
            self._recovery.check()
        while self._abandoned:
            if task := self._tasks.get(self._abandoned.pop()):
                task.cancel()
        return idle

    def _admit(self, arrival: _Arrival) -> None:
        if not arrival.step.withdrawn:
            if isinstance(arrival.step, Input):
                self._inbox.delivered(arrival.step.request)
            self._boundary.admit(arrival.step, arrival.time)

    def _waits_for_people(self) -> bool:
        requests = self._boundary.open.values()
        return (
            bool(requests)
            and not self._arrivals
            and self._inbox.can_wait(requests)
            and not any(step.is_work for step in self._kernel.clock.waiting())
        )

    def _is_behind(self) -> bool:
        due = self._kernel.clock.next_time()
        return self._inbox.cancelling or (due is not None and due <= self._elapsed())

    def _elapsed(self) -> int:
        return time.monotonic_ns() - self._began

    def _launch(self, request: EffectRequest) -> None:
        if not (request.future.done() or self._kernel.ended or self.problem):
            task = self._tasks[request] = self._loop.create_task(self._perform(request), context=self._context.copy())
            task.add_done_callback(partial(self._tasks.pop, request))

    async def _perform(self, request: EffectRequest) -> None:
        try:
            if request.waits:
                await self._inbox.prompt(request)
            else:
                gate = effect_gate.get()
                effect_gate.set(None)  # a run that the body starts is part of this call
                async with gate(request.effect) if gate else nullcontext():
                    self._arrive(await self._bodies.perform(request, self._arrive))
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self._stop(error)

    def _arrive(self, step: Step) -> None:
        """A result is stored at once, and the run sees it when it is durable."""
        stored = self._log.store_result(step) if isinstance(step, Input) and step.kind == "result" else None
        self._arrivals.append(arrival := _Arrival(self._elapsed(), step, durable=stored is None))
        if stored is None:
            self.wake()
        else:
            stored.add_done_callback(partial(self._stored, arrival))

    def _stored(self, arrival: _Arrival, stored: asyncio.Future[None]) -> None:
        if error := stored.exception():
            self._stop(error)
        else:
            arrival.durable = True
            self.wake()

    def _stop(self, problem: BaseException) -> None:
        self.problem = self.problem or problem
        self.wake()

    async def _rest(self) -> None:
        """Until a timer is due, a question expires or something arrives."""
        if self._woken:
            await asyncio.sleep(0)
            return
        delays = []
        if not self._arrivals:
            if (due := self._kernel.clock.next_time()) is not None:
                delays.append(min((due - self._elapsed()) / 1e9, 86_400))
            if (expiry := self._inbox.seconds_to_expiry()) is not None:
                delays.append(expiry)
        timer = self._loop.call_later(min(delays), self.wake) if delays else None
        self._sleep = self._loop.create_future()
        try:
            await self._sleep
        finally:
            if timer is not None:
                timer.cancel()

    def wake(self) -> None:
        self._woken = True
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    async def close(self) -> None:
        """Leaves no task behind, and gives up the run."""
        try:
            if tasks := list(self._tasks.values()):
                for task in tasks:
                    if not task.cancelling():
                        task.cancel()
                if (await asyncio.wait(tasks, timeout=_GRACE))[1]:
                    warn(self._kernel.root, "effect ignores its cancellation", effects=[it.id for it in self._tasks])
                    for task in tasks:
                        task.cancel()
            for error in await self._bodies.resources.close():
                warn(self._kernel.root, "resource failed", error=scrub(describe_error(error), self._bodies.secrets))
        finally:
            await self._log.close()


class _Throttle:
    """One commit can wake a thousand runs. They go a few at a time, and the loop polls its sockets in between."""

    def __init__(self) -> None:
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def turn(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._taken:
            loop.call_soon(self._next_pass)
        if self._taken < _TURNS:
            self._taken += 1
        else:
            self._waiting.append(loop.create_future())
            await self._waiting[-1]

    def _next_pass(self) -> None:
        self._taken = 0
        while self._waiting and self._taken < _TURNS:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_result(None)
                self._taken += 1
        if self._taken:
            asyncio.get_running_loop().call_soon(self._next_pass)


_throttles: WeakKeyDictionary[asyncio.AbstractEventLoop, _Throttle] = WeakKeyDictionary()


def take_turn() -> Awaitable[None]:
    loop = asyncio.get_running_loop()
    return (_throttles.get(loop) or _throttles.setdefault(loop, _Throttle())).turn()
