"""Keeps a run's waiting steps in their channels, so that whatever a strategy picks is a legal order."""

from collections import deque
from collections.abc import Collection, Hashable, Sequence
from itertools import count, takewhile
from operator import attrgetter
from typing import Any

from ..._effects import Boundary, Input
from ..._kernel import Callback, Owner, Reads, Step, Updates, Use, WaitsFor, nanoseconds, starts_or_wakes
from ..._stored import form_of
from .._stand_ins import Simulator
from ._injector import FaultInjector
from ._network import Network
from ._schedule import NETWORK_FAULTS, Departure
from ._strategy import WORLD, Details, Move, Strategy

# A rank is a queue's base plus a serial number: messages, then what is due, then inputs.
_MAIL, DUE, _INPUTS = 0, 1 << 60, 2 << 60
DEADLINES = "the deadlines"


class SearchScheduler:
    """The scheduler of one run. After `patience` steps it falls back on the default order, which is fair."""

    def __init__(
        self, strategy: Strategy, faults: Collection[str] = (), max_faults: int = 0, patience: int | None = None
    ) -> None:
        self.strategy = self._picker = strategy
        self._faults, self._faults_left, self._patience = faults, max_faults, patience
        self.mail = 0
        self.moves: list[Move] = []  # those that ran
        self.left: list[Move] = []  # those that could have, and did not
        self.groups: list[tuple[list[str], list[str]]] = []  # reordered tasks, before and after
        self.departures: list[Departure] = []  # all but those of order
        self.clean_up: dict[Owner, set[Hashable]] = {}  # what each owner touched as the run closed
        self.delayed_until = 0
        self._channels: dict[Hashable, deque[Move]] = {}
        self._parked: dict[Hashable, list[Move]] = {}
        self._counts: dict[str, int] = {}
        self._serial = count()
        self._current: Move | None = None
        self._time = self._placed = 0
        self._network = Network(self) if any(kind in faults for kind in NETWORK_FAULTS) else None

    def attach(self, boundary: Boundary, simulator: Simulator) -> None:
        self.kernel = self.strategy.kernel = boundary.kernel
        self.kernel.explore_with(self)
        boundary.driver = FaultInjector(boundary, simulator, self)

    @property
    def lost_patience(self) -> bool:
        return self._picker is not self.strategy

    def next_step(self) -> Step | None:
        kernel, clock = self.kernel, self.kernel.clock
        if clock.now != self._time:
            self._time, self._current = clock.now, None
            self.strategy.barrier(None)
        if kernel.pending:
            while kernel.pending:
                self._admit(kernel.pending.popleft(), _MAIL)
            if not self.mail and any(not settler.load for settler, _ in kernel.settling):
                # All of it was made late. The kernel must look at `settle` again before the clock moves.
                kernel.loop.call_soon(lambda: None)
                return None
        while clock.due:
            self._admit(clock.due.popleft(), DUE)
        while clock.inputs and not kernel.loop.ready:
            self._admit(clock.inputs.popleft(), _INPUTS)
        if not self._channels:
            return None
        if len(self.moves) == self._patience and not self.lost_patience:
            self._picker = Strategy()
            for queue in self._channels.values():
                self._picker.offer(queue[0])
        move = self._picker.take()
        self.mail -= move.rank < DUE
        if move.step.withdrawn:
            self.left.append(move)
        else:
            self.moves.append(move)
            self._current = move
        queue = self._channels[move.channel]
        queue.popleft()
        if queue:
            self._picker.offer(queue[0])
        else:
            del self._channels[move.channel]
        return move.step if self._network is None else self._network.carry(move)

    def _name(self, label: str) -> str:
        number = self._counts[label] = self._counts.get(label, 0) + 1
        return f"{label}#{number}"

    def _admit(self, step: Step, base: int) -> None:
        if isinstance(step, _DelayEnd):
            self._end_delay(step)
            return
        sender = step.sender
        source: Hashable
        if sender is not None:
            source, label = (sender, step.owner), f"{sender.path}>{step.owner.path}:{step.describe()}"
            if step.is_copy:
                source = step  # so that later messages can pass it
            elif base == _MAIL:
                self.touch(sender)  # not always the owner of the step in hand
        elif isinstance(step, Input):  # its chunks keep their order
            source, label = step.request, f"{step.request.id}:{step.kind}"
        else:
            source, label = step, f"{step.owner.path}:timer"
        move = Move(step, self._name(label), base + next(self._serial), (source, base), self._current)
        if self._faults and base != DUE and source not in self._parked:
            self._maybe_delay(move, source)
        if self._parked and source in self._parked:
            self._parked[source].append(move)
        else:
            self._enqueue(move)

    def _enqueue(self, move: Move) -> None:
        self.mail += move.rank < DUE
        if queue := self._channels.get(move.channel):
            queue.append(move)
        else:
            self._channels[move.channel] = deque([move])
            self._picker.offer(move)

    def _maybe_delay(self, move: Move, source: Hashable) -> None:
        step, seconds = move.step, None
        if isinstance(step, Input):
            seconds = None if step.request.traits.simulated else self.inject("slow", move.name, self.delays)
            if seconds is None and step.kind == "result" and step.request.can_fail:
                self._maybe_time_out(step, move.name)
        elif step.sender is not step.owner and step.owner.alive:
            seconds = self.inject("late", move.name, self.delays)
        if seconds is not None:
            self._parked[source] = []
            delay_end, clock = _DelayEnd(step, source), self.kernel.clock
            clock.schedule(delay_end, nanoseconds(float(seconds)))
            self.delayed_until = max(self.delayed_until, delay_end.time)

    def _maybe_time_out(self, step: Input, name: str) -> None:
        """The effect has acted, but its caller is not told so."""
        if "timeout" not in step.request.traits.faults and self.inject("timeout", name) is not None:
            step.data = step.request.failure(TimeoutError(f"An injected timeout of {step.request.effect.name}.")).data

    def delays(self) -> list[str]:
        """For each deadline that is set, soonest first, a delay that misses it."""
        self.touch(Reads(DEADLINES))
        clock = self.kernel.clock
        gaps = dict.fromkeys(f"{(step.time - clock.now) * 1.5e-9:.3g}" for step in clock.waiting())
        return [f"{float(gap):g}" for gap in gaps] or ["1", "100"]

    def _end_delay(self, delay_end: "_DelayEnd") -> None:
        delay_end.owner.hold(-delay_end.load)
        for move in self._parked.pop(delay_end.source):
            # One channel for all that waited, so that none passes another.
            move.rank, move.channel = delay_end.base + next(self._serial), (delay_end.source, delay_end.base)
            self._enqueue(move)

    def give_back(self) -> None:
        kernel, waiting = self.kernel, [move for queue in self._channels.values() for move in queue]
        waiting += [move for moves in self._parked.values() for move in moves]
        self.left += waiting
        queues = kernel.pending, kernel.clock.due, kernel.clock.inputs
        for move in sorted(waiting, key=attrgetter("rank"), reverse=True):
            queues[move.rank // DUE].appendleft(move.step)
        self._channels, self._parked, self.mail, self._current = {}, {}, 0, None

    def settled(self, owner: Owner) -> None:
        self._current = None
        self.strategy.barrier(owner)

    def order_callbacks(self, ready: deque[Callback]) -> None:
        if self._placed:
            self._placed -= 1
        elif len(ready) > 1 and _is_free(ready[0]) and _is_free(ready[1]) and not self.kernel.closing:
            group = {self._name(_task_label(handle)): handle for handle in takewhile(_is_free, ready)}
            names = list(group)
            if (order := self.strategy.order(names)) != names:
                self.groups.append((names, order))
                for _ in names:
                    ready.popleft()
                ready.extendleft(group[name] for name in reversed(order))
            self._placed = len(names) - 1
        if self._current is not None:
            self._current.touched.add(ready[0].owner)
        if (task := ready[0].task) is not None and task.hidden and task.on_done:  # an async stand-in goes on
            self.touch(Updates(WORLD))

    def choose(self, label: str, count: int) -> int:
        if count < 2 or self.kernel.closing:
            return 0
        name = self._name(label)
        if index := self.strategy.choose(name, count):
            self.departures.append(Departure("choose", name, str(index)))
        return index

    def fault(self, kind: str, label: str) -> bool:
        return self.fault_among(kind, label, ("",)) is not None

    def fault_among(self, kind: str, label: str, forms: Sequence[str]) -> str | None:
        if kind not in self._faults:
            return None
        return self.inject(kind, self._name(f"{kind} {label}").partition(" ")[2], lambda: forms)

    def injects(self, kind: str) -> bool:
        return kind in self._faults and self._faults_left > 0 and not self.kernel.closing

    def inject(self, kind: str, name: str, details: Details = lambda: ("",)) -> str | None:
        if not self.injects(kind):
            return None
        if (detail := self.strategy.fault(kind, name, details)) is not None:
            self._faults_left -= 1
            self.departures.append(Departure(kind, name, detail))
        return detail

    def touch(self, shared: Hashable) -> None:
        if (move := self._current) is None:
            if self.kernel.closing:
                self.clean_up.setdefault(self.kernel.current, set()).add(shared)
        elif isinstance(shared, WaitsFor):
            move.waits.append(shared)
        else:
            (move.used if isinstance(shared, Use) else move.touched).add(shared)


def _is_free(handle: Callback) -> bool:
    """Whether it starts or wakes a task. asyncio promises an order for the rest: callbacks, and sleep(0)."""
    return handle.task is not None and not handle.task.hidden and starts_or_wakes(handle.task, handle.args)


def _task_label(handle: Any) -> str:
    coroutine = handle.task.get_coro()
    form = form_of(getattr(coroutine, "cr_code", object))
    return f"{handle.owner.path}:task {form.name.rpartition('.')[2] if form else coroutine.__name__}"


class _DelayEnd(Step):
    """The end of a delay. A message that is on its way holds up `settle`."""

    __slots__ = ("base", "load", "source")

    def __init__(self, step: Step, source: Hashable) -> None:
        self.owner, self.sender, self.source = step.owner, None, source
        self.base, self.load = (_INPUTS, 0) if step.is_input else (_MAIL, 1)
        self.owner.hold(self.load)

    def drop(self) -> bool:
        self.owner.hold(-self.load)
        return True
