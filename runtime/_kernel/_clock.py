"""Virtual time, in integer nanoseconds, and the steps that wait for it."""

import math
from collections import deque
from heapq import heapify, heappop, heappush

from .._errors import check_seconds
from ._interface import Step


def nanoseconds(seconds: float) -> int | None:
    """None stands for never."""
    if seconds != seconds:
        raise ValueError("A delay or deadline is NaN. Give a number of seconds.")
    scaled = seconds * 1_000_000_000
    return None if scaled == math.inf else round(scaled) if scaled > 0 else 0


def duration(name: str, seconds: float) -> int | None:
    """The argument `name`, checked, in nanoseconds."""
    check_seconds(name, seconds)
    return nanoseconds(seconds)


class Clock:
    """Steps with one deadline come due in the order in which they were set."""

    def __init__(self) -> None:
        self.now = 0
        self.seconds = 0.0
        self.due: deque[Step] = deque()
        self.inputs: deque[Step] = deque()
        self._steps: dict[int, dict[Step, None]] = {}
        self._times: list[int] = []

    def schedule(self, step: Step, delay: int | None) -> None:
        if delay is None:
            step.time = -1
        elif delay <= 0:
            step.time = self.now
            (self.inputs if step.is_input else self.due).append(step)
        elif (when := self.now + delay) in self._steps:
            step.time = when
            self._steps[when][step] = None
        else:
            step.time = when
            self._steps[when] = {step: None}
            heappush(self._times, when)

    def cancel(self, step: Step) -> None:
        steps = self._steps.get(step.time)
        if steps is not None:
            steps.pop(step, None)
            if not steps:
                del self._steps[step.time]
                if len(self._times) > 2 * len(self._steps) + 1000:
                    self._times = list(self._steps)
                    heapify(self._times)

    def next_time(self) -> int | None:
        times = self._times
        while times and times[0] not in self._steps:
            heappop(times)
        return times[0] if times else None

    def jump(self, until: float) -> bool:
        """Moves to the next deadline, if there is one that is not past `until`."""
        times = self._times
        while times and times[0] <= until:
            if steps := self._steps.pop(when := heappop(times), None):
                self.now, self.seconds = when, when / 1e9
                for step in steps:
                    (self.inputs if step.is_input else self.due).append(step)
                return True
        return False

    def advance(self, when: int) -> None:
        """Moves to `when`, which must not be past `next_time()`."""
        if when > self.now and not self.jump(when):
            self.now, self.seconds = when, when / 1e9

    def waiting(self) -> list[Step]:
        """The steps that are not yet due, soonest first."""
        return [step for when in sorted(self._steps) for step in self._steps[when]]
