"""Choosing one specialist or one strategy, and checking those choices against a table."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from enum import Enum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

from attrs import evolve, field, frozen
from attrs.converters import optional

from ..actors import Agent, Attachment, Choice, Context, Handoff, Member, Outcome, Pattern, Stop, Usage
from ..runtime import simulate
from ._parts._building import RangeOf, TurnRange, all_of, check_known, menu, one_of, shared_names, summary
from ._parts._stops import cause, ended_by, notes_of, stopped_by
from ._stored import flag, record_route, stored

_NO_CHOICE = "(no choice)"

if TYPE_CHECKING:  # a router that is done has run a member, so a checker need not insist on a test for None
    _OutcomeIfRun = Outcome | Any
else:
    _OutcomeIfRun = Outcome | None


@stored
@frozen
class RouteDetail:
    """The choice of a router or a meta-controller, and what came of it.

    `fallback` says whether the fallback was taken, `replies` are the router's raw replies, and `outcome` is the chosen
    member's.
    """

    choice: str | None = None  # None if nothing was chosen, and there is no fallback
    reasoning: str = ""
    fallback: bool = False
    replies: tuple[str, ...] = ()  # the chooser's, as it wrote them
    outcome: _OutcomeIfRun = None  # of the member that was chosen


def _route_name(key: object) -> str:
    if isinstance(key, Enum):
        return key.value if isinstance(key.value, str) else key.name
    if not isinstance(key, str) or not key.strip():
        raise ValueError(f"A route's name is some text or a member of an enum, not {key!r}.")
    return key


def _by_name(table: Mapping[Any, Any]) -> Mapping[str, Any]:
    if not isinstance(table, Mapping):
        raise TypeError(f"Give a mapping by name, as in {{'billing': ...}}, not a {type(table).__name__}.")
    names: dict[str, str] = {}
    for name in map(_route_name, table):
        if (folded := name.strip().casefold()) in names:
            raise ValueError(f"No reply could tell {names[folded]!r} from {name!r}. Rename one.")
        names[folded] = name
    return MappingProxyType(dict(zip(names.values(), table.values(), strict=True)))


def _registry(table: Mapping[Any, Member]) -> Mapping[str, Member]:
    members = _by_name(table)
    promised = [_route_name(each) for key in table if isinstance(key, Enum) for each in type(key)]
    for name in [*members, *promised]:
        if not callable(members.get(name)):
            found = f"has {members[name]!r}" if name in members else "is in the enum but has nothing"
            raise ValueError(f"{name!r} {found} to run. Give it an agent, a pattern or a function.")
    return members


@frozen(kw_only=True)
class Dispatcher(Pattern[Any, RouteDetail]):
    """What `Router` and `MetaController` share."""

    fallback: str | None = field(default=None, converter=optional(_route_name))
    descriptions: Mapping[str, str] = field(factory=dict, converter=_by_name, hash=False)

    _question: ClassVar[str]

    def _parts(self) -> tuple[Member, Mapping[str, Member]]:
        raise NotImplementedError

    def __attrs_post_init__(self) -> None:
        chooser, members = self._parts()
        if not members:
            raise ValueError(f"A {type(self).__name__} needs at least one name to choose.")
        shared_names([chooser, *members.values()])
        if self.fallback is not None:
            check_known("fallback", self.fallback, members)
        for name in self.descriptions:
            check_known("A key of descriptions", name, members, "descriptions")

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(self._parts()[1])

    @stored
    async def run(self, task: str, context: Context) -> Outcome:
        chooser, members = self._parts()
        choice = await self._choose(task, context)
        if not choice.done:
            return choice
        name = shared_names([chooser, *members.values()])[1 + self.options.index(choice.answer)]
        outcome = await context.ask(context.spawn(members[choice.answer], name=name), task)
        context.keep(None, evolve(choice.detail, outcome=outcome))
        if isinstance(outcome.answer, Handoff):
            return Outcome(None, Stop.FAILED, f"{name} tried to hand off, but must answer. To allow it, use a Swarm.")
        return ended_by(outcome)

    @stored
    async def choose(self, request: str | Attachment | Sequence[str | Attachment]) -> Outcome[str, RouteDetail]:
        """Makes the choice and runs nothing else. The answer is the name that was chosen."""
        # The name of a route is not the answer that a check was written for.
        guardrails = [evolve(it, on=on) for it in self.guardrails if (on := set(it.on) - {"answer"})]
        return await _ChoiceOnly(self._choose, name=self.name, budget=self.budget, guardrails=guardrails)(request)

    async def _choose(self, task: str, context: Context) -> Outcome:
        chooser, members = self._parts()
        context.keep(None, RouteDetail())
        choices = {name: self.descriptions.get(name) or summary(member) for name, member in members.items()}
        # A keyword rule would find its keywords in the menu, so a plain function reads the request alone.
        asked = chooser if isinstance(chooser, (Agent, Pattern)) else lambda _: chooser(task)
        seat, instruction = context.spawn(asked, name=shared_names([chooser])[0]), f"{self._question}\n{menu(choices)}"
        reply = await context.ask(seat, task, instruction=instruction, expects=Choice, options=choices)

        raw = tuple(note.text for note in notes_of(reply, "reply"))
        if reply.done:
            detail = RouteDetail(reply.answer.name, reply.answer.reasoning, False, raw)
        elif self.fallback is not None and not context.out_of_budget and reply.stop is not Stop.BLOCKED:
            detail = RouteDetail(self.fallback, cause(reply), True, raw)
            flag(f"Fell back to {self.fallback}, because {cause(reply)}")
        else:
            context.keep(None, RouteDetail(replies=raw))
            return stopped_by(reply)
        record_route(detail.choice, detail.reasoning, self.options, detail.fallback)
        context.keep(None, detail)
        return Outcome(detail.choice, detail=detail)

    def turn_range(self, of: RangeOf) -> TurnRange:
        chooser, members = self._parts()
        return all_of(of(chooser), one_of(*map(of, members.values())))


@stored
@frozen
class _ChoiceOnly(Pattern):
    choose: Callable[[str, Context], Awaitable[Outcome]]

    async def run(self, task: str, context: Context) -> Outcome:
        return await self.choose(task, context)


@stored
@frozen
class Router(Dispatcher):
    """The router picks one of `routes`, whose member answers the request directly and cannot pass it on.

    A route is described to the router by `descriptions`, or else by its member's description. If no reply can be
    read, the route named by `fallback` is taken and flagged; with none, the stop is `failed`.

    A route with no description is described by its member's `role`, or by a function's docstring. The router replies
    with a route's name, and may add ": <reason>". A plain function as the router is given the request alone, and
    returns a name. `detail` is a `RouteDetail`.
    """

    router: Member
    routes: Mapping[str, Member] = field(converter=_registry, hash=False)

    _question = "Do not answer the request. Choose the one route that should handle it, and say why:"

    def _parts(self) -> tuple[Member, Mapping[str, Member]]:
        return self.router, self.routes


@stored
@frozen
class MetaController(Dispatcher):
    """The controller picks one of `strategies`, each a whole way of working, and that one does the task.

    They are keyed by names, or by every member of an enum. `descriptions` and `fallback` are as for `Router`.

    Any member can be a strategy. `direct_answer`, `search_agent`, `multi_step_planning` and `debate` are ready-made,
    and one agent can serve all four. `detail` is a `RouteDetail`, and `check_routes` checks the choice.
    """

    controller: Member
    strategies: Mapping[str, Member] = field(converter=_registry, hash=False)

    _question = "Do not answer the request. Choose the cheapest strategy that will answer it well, and say why:"

    def _parts(self) -> tuple[Member, Mapping[str, Member]]:
        return self.controller, self.strategies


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
    """The results of a table, added up. `str()` gives them as text.

    To check a router on a real model, run its `choose` live. The results can come from any number of runs or processes:

        results = [
            RouteResult.of(text, route, (await live(desk.choose, text)).result) for text, route in table.items()
        ]
        print(RouteReport(results))
    """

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

    The report has every misroute with its reasoning, the accuracy and the confusions. A fallback counts as a misroute.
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
    run = simulate(choose_each, **options)
    report = RouteReport(run.result)
    if check and report.accuracy < min_accuracy:
        raise AssertionError(str(report))
    return report


def _has_attachment(request: object) -> bool:
    return any(isinstance(part, Attachment) for part in (request if isinstance(request, (tuple, list)) else [request]))


def _rows(table: Any, routes: tuple[str, ...]) -> list[tuple[str, str]]:
    rows = []
    for number, row in enumerate(table.items() if isinstance(table, Mapping) else table, 1):
        if isinstance(row, (tuple, list)) and row and _has_attachment(row[0]):
            raise TypeError(
                f"Row {number} of the table has an attachment, and check_routes takes only text. "
                "For that request, use simulate(team.choose, [text, attachment])."
            )
        if not (isinstance(row, (tuple, list)) and len(row) == 2 and isinstance(row[0], str)):
            raise TypeError(f"Row {number} of the table must be (request, intended route), not {row!r}.")
        check_known(f"The route of row {number}", _route_name(row[1]), routes)
        rows.append((row[0], _route_name(row[1])))
    if not rows:
        raise ValueError("The table has no requests, so the check could not fail. Give it at least one.")
    return rows
