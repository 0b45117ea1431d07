"""A run, told as its departures from the default run: the text that stands for it, and the strategy that follows it."""

import re
from collections.abc import Iterable
from heapq import heappop, heappush
from typing import NamedTuple
from urllib.parse import quote, unquote

from ._strategy import Details, Move, Strategy

FAULTS = ("late", "slow", "error", "timeout", "unreadable", "cut_off", "crash", "resume")
NETWORK_FAULTS = ("drop", "duplicate", "partition")  # these break a promise of the library's, so True leaves them out

_NUMBER = r"\d+(\.\d+)?(e[+-]\d+)?"
_DETAILS = dict.fromkeys(FAULTS, "") | {"hold": ".*", "choose": r"[1-9]\d*", "late": _NUMBER, "slow": _NUMBER}
_DETAILS["error"] = r"(\d{3})?"
_DETAILS |= {"drop": "", "duplicate": f"({_NUMBER})?", "partition": rf"{_NUMBER}( main/\S+)+"}
_TERM = re.compile(r"(\w+)\(([^(),]+)(?:,([^(),]+))?\)")
_LONGEST_HOLD = 10_000  # steps; an actor that polls for the held message must get it in the end


class Departure(NamedTuple):
    """One thing done otherwise than by default, to the step or choice named `subject`.

    The detail of a "hold" names the step that goes first; without one, all that can do. That of
    "choose" is the alternative's index, that of "late" and "slow" the seconds, and that of "error" an HTTP status.
    That of "duplicate" is the copy's delay, if it has one, and that of "partition" a `Partition`.
    """

    kind: str
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        # What is left unescaped is safe between quotes, in a shell and in Python.
        parts = (quote(part, " />:#", errors="surrogatepass") for part in (self.subject, self.detail) if part)
        return f"{self.kind}({', '.join(parts)})"


class Partition(NamedTuple):
    """For how long which actors, with all below them, are cut off from the rest."""

    seconds: str
    paths: tuple[str, ...]

    @staticmethod
    def read(detail: str) -> "Partition":
        seconds, *paths = detail.split(" ")
        return Partition(seconds, tuple(map(unquote, paths)))

    def __str__(self) -> str:
        return " ".join([self.seconds, *(path.replace("%", "%25").replace(" ", "%20") for path in self.paths)])


def write_schedule(seed: int, departures: Iterable[Departure]) -> str:
    return "; ".join([f"seed({seed})", *map(str, departures)])


def read_schedule(text: str) -> tuple[int, list[Departure]]:
    if not isinstance(text, str):
        raise TypeError(f"schedule must be text, such as report.failure.schedule, not a {type(text).__name__}.")
    first, *terms = (term.strip() for term in text.split(";"))
    if not (seed := re.fullmatch(r"seed\((-?\d+)\)", first)):
        raise _unreadable(first)
    departures = []
    for term in filter(None, terms):
        found = _TERM.fullmatch(term)
        if not found or found[1] not in _DETAILS:
            raise _unreadable(term)
        subject, detail = (unquote((part or "").strip(), errors="surrogatepass") for part in found.groups()[1:])
        if not re.fullmatch(_DETAILS[found[1]], detail, re.DOTALL):
            raise _unreadable(term)
        departures.append(Departure(found[1], subject, detail))
    return int(seed[1]), departures


def _unreadable(term: str) -> ValueError:
    return ValueError(
        f"Cannot read the schedule at {term!r}. Copy all of it from the report; it starts with seed(...)."
    )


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
            if move.step.withdrawn or (hold := self._unmet(move.name, self._ran)) is None:
                self.used.update(self._held.get("", {}).values())
                return move
            self._held.setdefault(hold.detail, {})[move] = hold
        waiting = [(move, until) for until, moves in self._held.items() for move in moves]
        move, until = min(waiting, key=lambda pair: (not pair[0].step.withdrawn, pair[1] != "", pair[0].rank))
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
