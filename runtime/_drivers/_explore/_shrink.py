"""Turns a failing run into the fewest departures from the default run that fail in the same way."""

from collections.abc import Callable, Hashable, Iterator
from itertools import combinations, pairwise

from ._program import Program, Trial
from ._schedule import Departure, Partition
from ._scheduler import SearchScheduler

_EFFORT = 1_000_000  # steps in all; counted and not timed, so that a seed always gives one result
_RUN_COST = 100


def shrink(program: Program, found: Trial, fails: Callable[[Trial], bool]) -> list[Departure] | None:
    """None means that the failure cannot be brought about again."""
    shrinker, scheduler = _Shrinker(program, fails), found.scheduler
    fixed = [*scheduler.departures, *_task_holds(scheduler)]
    # The partial order leaves bystanders free. The total one is for actors that share memory.
    for holds in ([], _partial_order(scheduler), _total_order(scheduler)):
        if shrinker.attempt([*fixed, *holds]):
            return shrinker.minimize()
    return None


def _task_holds(scheduler: SearchScheduler) -> list[Departure]:
    return [Departure("hold", then, first) for _, order in scheduler.groups for first, then in pairwise(order)]


def _partial_order(scheduler: SearchScheduler) -> list[Departure]:
    holds, last = [], dict[Hashable, str]()
    for move in scheduler.moves:
        holds += [
            Departure("hold", move.name, name) for name in sorted({last[it] for it in move.touched & last.keys()})
        ]
        last.update(dict.fromkeys(move.touched, move.name))
    return holds + [Departure("hold", move.name) for move in scheduler.left]


def _total_order(scheduler: SearchScheduler) -> list[Departure]:
    holds = [Departure("hold", then.name, first.name) for first, then in pairwise(scheduler.moves)]
    return holds + [Departure("hold", move.name, last.name) for last in scheduler.moves[-1:] for move in scheduler.left]


class _Shrinker:
    def __init__(self, program: Program, fails: Callable[[Trial], bool]) -> None:
        self._program, self._fails = program, fails
        self._effort = _EFFORT
        self._best: list[Departure] = []
        self._tried: set[frozenset[Departure]] = set()

    def attempt(self, departures: list[Departure]) -> bool:
        if (key := frozenset(departures)) in self._tried:
            return False
        self._tried.add(key)
        trial, used = self._program.follow(departures)
        self._effort -= trial.kernel.steps + _RUN_COST
        if not self._fails(trial):
            return False
        # A schedule with an idle departure would be refused, so only one without counts.
        if len(used) < len(departures):
            return self.attempt(used)
        self._best = used
        return True

    def minimize(self) -> list[Departure]:
        while self._effort > 0:
            for candidate in _simpler(self._best):
                if self._effort <= 0 or self.attempt(candidate):
                    break
            else:
                break
        return self._best


def _simpler(departures: list[Departure]) -> Iterator[list[Departure]]:
    """Shorter schedules, the boldest first."""
    size = len(departures)
    while size:
        for start in range(0, len(departures), size):
            yield departures[:start] + departures[start + size :]
        size = (size + 1) // 2 if size > 1 else 0
    # Many short holds often do the work of one long one.
    holds = [departure for departure in departures if departure.kind == "hold"]
    others = [departure for departure in departures if departure.kind != "hold"]
    longest = list(dict.fromkeys(Departure("hold", hold.subject) for hold in holds))
    for count in range(1, min(len(holds), 3)):
        for some in combinations(longest, count):
            yield [*others, *some]
    for one, other in combinations(holds, 2):
        rest = [departure for departure in departures if departure not in (one, other)]
        for subject, until in ((one, other), (other, one)):
            for detail in ("", until.detail, until.subject):
                yield [*rest, Departure("hold", subject.subject, detail)]
    for index, departure in enumerate(departures):
        for detail in _milder(departure):
            yield [*departures[:index], departure._replace(detail=detail), *departures[index + 1 :]]


def _milder(fault: Departure) -> Iterator[str]:
    """A copy with no delay, or a partition with one actor fewer."""
    if fault.kind == "duplicate" and fault.detail:
        yield ""
    elif fault.kind == "partition":
        seconds, paths = Partition.read(fault.detail)
        yield from (str(Partition(seconds, some)) for some in combinations(paths, len(paths) - 1) if some)
