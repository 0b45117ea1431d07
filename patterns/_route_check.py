"""Checks a router's choices against a table, without running what it chooses."""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from attrs import field, frozen

from ..actors import Outcome, Usage
from ..runtime import Run, simulate
from ._parts._building import check_known
from ._router import Dispatcher, MetaController, Router, route_name
from ._stored import stored

_NO_CHOICE = "(no choice)"


@stored
@frozen
class RouteResult:
    """One request of a table. `chosen` is None if no choice could be read, even if a fallback would serve it."""

    request: str
    expected: str
    chosen: str | None
    reasoning: str = ""
    usage: Usage = field(factory=Usage, repr=False)

    @classmethod
    def of(cls, request: str, expected: str, outcome: Outcome) -> "RouteResult":
        """From the outcome of `router.choose(request)`, however and wherever that was run."""
        if not outcome.done:
            return cls(request, expected, None, outcome.reason, outcome.usage)
        chosen = None if outcome.detail.fallback else outcome.answer
        return cls(request, expected, chosen, outcome.detail.reasoning, outcome.usage)


def _results(results: Iterable[RouteResult]) -> tuple[RouteResult, ...]:
    return tuple(results)


@stored
@frozen(repr=False)
class RouteReport:
    """The results of a table, added up. `str()` gives them as text."""

    results: tuple[RouteResult, ...] = field(converter=_results)

    @property
    def misroutes(self) -> tuple[RouteResult, ...]:
        return tuple(result for result in self.results if result.chosen != result.expected)

    @property
    def accuracy(self) -> float:
        return (len(self.results) - len(self.misroutes)) / len(self.results) if self.results else 0.0

    @property
    def confusions(self) -> dict[tuple[str, str | None], int]:
        """How often each (expected, chosen) went wrong, the commonest first."""
        return dict(Counter((miss.expected, miss.chosen) for miss in self.misroutes).most_common())

    @property
    def usage(self) -> Usage:
        return sum((result.usage for result in self.results), Usage())

    def __repr__(self) -> str:
        return f"<RouteReport: {len(self.misroutes)} of {len(self.results)} misrouted>"

    def __str__(self) -> str:
        misroutes, total = self.misroutes, len(self.results)
        lines = [f"{total - len(misroutes)} of {total} routed as intended ({self.accuracy:.1%})."]
        if misroutes:
            lines.append("Misroutes:")
            for miss in misroutes:
                lines.append(f"  {miss.request!r}: expected {miss.expected}, got {miss.chosen or _NO_CHOICE}")
                lines.append(f"    reasoning: {miss.reasoning!r}" if miss.reasoning else "    no reasoning given")
            lines.append("Confusions:")
            lines += [f"  {n} x {meant} -> {got or _NO_CHOICE}" for (meant, got), n in self.confusions.items()]
        return "\n".join(lines)


def check_routes(
    team: Router | MetaController,
    table: Mapping[str, str | Enum] | Iterable[tuple[str, str | Enum]],
    *,
    min_accuracy: float = 1.0,
    check: bool = True,
    **options: Any,
) -> RouteReport:
    """Simulates only the choice for each (request, intended route), in order and in one run.

    Below `min_accuracy` it raises `AssertionError` with the report, unless `check` is False.
    Other options, such as `seed` and `stand_ins`, go to `simulate`.
    """
    __tracebackhide__ = True
    if not isinstance(team, Dispatcher):
        raise TypeError(f"check_routes takes a Router or a MetaController, not a {type(team).__name__}.")
    if not 0 <= min_accuracy <= 1:
        raise ValueError(f"min_accuracy is a share from 0 to 1, such as 0.9, not {min_accuracy!r}.")
    rows = _rows(table, team.options)

    @stored
    async def choose_each() -> list[RouteResult]:
        return [RouteResult.of(request, expected, await team.choose(request)) for request, expected in rows]

    options.setdefault("record", "digest")
    run: Run[list[RouteResult]] = simulate(choose_each, **options)
    report = RouteReport(run.result)
    if check and report.accuracy < min_accuracy:
        raise AssertionError(str(report))
    return report


def _rows(table: Any, routes: tuple[str, ...]) -> list[tuple[str, str]]:
    rows = []
    for number, row in enumerate(table.items() if isinstance(table, Mapping) else table, 1):
        if not (isinstance(row, (tuple, list)) and len(row) == 2 and isinstance(row[0], str)):
            raise TypeError(f"Row {number} of the table must be (request, intended route), not {row!r}.")
        check_known(f"The route of row {number}", route_name(row[1]), routes)
        rows.append((row[0], route_name(row[1])))
    if not rows:
        raise ValueError("The table has no requests, so the check could not fail. Give it at least one.")
    return rows
