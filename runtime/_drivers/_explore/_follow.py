"""The strategy that follows a schedule."""

from collections.abc import Iterable
from heapq import heappop, heappush

from ._schedule import Departure
from ._strategy import Details, Move, Strategy

_LONGEST_HOLD = 10_000  # steps; an actor that polls for the held message must get it in the end


class Follow(Strategy):
    """Takes the default at every choice, but for the departures."""

    def __init__(self, departures: Iterable[Departure]) -> None:
        super().__init__()
        self.used: set[Departure] = set()  # those that made a difference
        self._holds: dict[str, list[Departure]] = {}
        self._others: dict[tuple[str, str], Departure] = {}
        for departure in departures:
            if departure.kind == "hold":
                self._holds.setdefault(departure.subject, []).append(departure)
            else:
                self._others[departure.kind, departure.subject] = departure
        self._ran: dict[str, None] = {}
        self._held: dict[str, dict[Move, Departure]] = {}  # by what they wait for
        self._longest = 0  # steps for which something has been held with no end named

    def _unmet(self, name: str, ran: dict[str, None]) -> Departure | None:
        return next((hold for hold in self._holds.get(name, ()) if hold.detail not in ran), None)

    def take(self) -> Move:
        move = self._next()
        self._ran[move.name] = None
        for waiter, hold in self._held.pop(move.name, {}).items():
            self.used.add(hold)
            self.offer(waiter)
        return move

    def _next(self) -> Move:
        self._longest = self._longest + 1 if "" in self._held else 0
        overdue = self._longest > _LONGEST_HOLD
        while self._heap and not overdue:
            move = heappop(self._heap)[1]
            if move.dead or (hold := self._unmet(move.name, self._ran)) is None:
                self.used.update(self._held.get("", {}).values())
                return move
            self._held.setdefault(hold.detail, {})[move] = hold
        waiting = [(move, until) for until, moves in self._held.items() for move in moves]
        move, until = min(waiting, key=lambda pair: (not pair[0].dead, pair[1] != "", pair[0].rank))
        del self._held[until][move]
        if not self._held[until]:
            del self._held[until]
        return move

    def order(self, tasks: list[str]) -> list[str]:
        heap, placed = list(enumerate(tasks)), dict[str, None]()
        held: dict[str, list[tuple[int, str, Departure]]] = {}
        while heap:
            index, name = heappop(heap)
            if (hold := self._unmet(name, placed)) is not None:
                held.setdefault(hold.detail, []).append((index, name, hold))
                continue
            placed[name] = None
            self.used.update(hold for _, _, hold in held.get("", ()))
            for index, waiter, hold in held.pop(name, ()):
                self.used.add(hold)
                heappush(heap, (index, waiter))
        return [*placed, *(name for name in tasks if name not in placed)]

    def choose(self, name: str, count: int) -> int:
        departure = self._others.get(("choose", name))
        if departure is None or int(departure.detail) >= count:
            return 0
        self.used.add(departure)
        return int(departure.detail)

    def fault(self, kind: str, name: str, details: Details) -> str | None:
        departure = self._others.get((kind, name))
        if departure is None:
            return None
        self.used.add(departure)
        return departure.detail
