"""One choice, and then one member: of a specialist (`Router`) or of a whole strategy (`MetaController`)."""

from collections.abc import Awaitable, Callable, Mapping
from enum import Enum
from types import MappingProxyType
from typing import Any, ClassVar

from attrs import evolve, field, frozen
from attrs.converters import optional

from ..actors import Agent, Choice, Context, Handoff, Member, Outcome, Pattern, Stop
from ._parts._building import RangeOf, TurnRange, all_of, check_known, menu, one_of, shared_names, summary
from ._parts._stops import cause, ended_by, notes_of, stopped_by
from ._stored import flag, record_route, stored


@stored
@frozen
class RouteDetail:
    """The choice of a router or a meta-controller, and what came of it."""

    choice: str | None = None  # None if nothing was chosen, and there is no fallback
    reasoning: str = ""
    fallback: bool = False
    replies: tuple[str, ...] = ()  # the chooser's, as it wrote them
    outcome: Outcome | None = None  # of the member that was chosen


def route_name(key: object) -> str:
    if isinstance(key, Enum):
        return key.value if isinstance(key.value, str) else key.name
    if not isinstance(key, str) or not key.strip():
        raise ValueError(f"A route's name is some text or a member of an enum, not {key!r}.")
    return key


def _by_name(table: Mapping[Any, Any]) -> Mapping[str, Any]:
    if not isinstance(table, Mapping):
        raise TypeError(f"Give a mapping by name, as in {{'billing': ...}}, not a {type(table).__name__}.")
    names: dict[str, str] = {}
    for name in map(route_name, table):
        if (folded := name.strip().casefold()) in names:
            raise ValueError(f"No reply could tell {names[folded]!r} from {name!r}. Rename one.")
        names[folded] = name
    return MappingProxyType(dict(zip(names.values(), table.values(), strict=True)))


def _registry(table: Mapping[Any, Member]) -> Mapping[str, Member]:
    members = _by_name(table)
    promised = [route_name(each) for key in table if isinstance(key, Enum) for each in type(key)]
    for name in [*members, *promised]:
        if not callable(members.get(name)):
            found = f"has {members[name]!r}" if name in members else "is in the enum but has nothing"
            raise ValueError(f"{name!r} {found} to run. Give it an agent, a pattern or a function.")
    return members


@frozen(kw_only=True)
class Dispatcher(Pattern):
    """What `Router` and `MetaController` share."""

    fallback: str | None = field(default=None, converter=optional(route_name))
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
            check_known("A key of descriptions", name, members)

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
    async def choose(self, request: str) -> Outcome:
        """Makes the choice and runs nothing else. The answer is the name that was chosen."""
        return await _ChoiceOnly(self._choose, name=self.name, budget=self.budget)(request)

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
        elif self.fallback is not None and not context.out_of_budget:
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
    """

    controller: Member
    strategies: Mapping[str, Member] = field(converter=_registry, hash=False)

    _question = "Do not answer the request. Choose the cheapest strategy that will answer it well, and say why:"

    def _parts(self) -> tuple[Member, Mapping[str, Member]]:
        return self.controller, self.strategies
