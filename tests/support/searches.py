"""Random small programs of actors, and the outcomes that a search finds in them.

A program is data. Each message carries the acts that its receiver performs, so every program ends. Its actors share
nothing but the library's own things, which is all that the exhaustive search asks of them.
"""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from random import Random

from attrs import frozen

from callboard.actors import (
    Actor,
    Agent,
    Budget,
    Mailbox,
    OneOf,
    Ref,
    Restart,
    Scripted,
    Stopped,
    Topic,
    on,
    sender,
    settle,
    spawn,
    spending,
)
from callboard.runtime import CallboardError, StandIn, effect, explore, now


@frozen(repr=False)
class Act:
    kind: str
    target: str = "self"  # an actor's name, "self", "sender", "child" or "cousin"
    seconds: int = 0
    then: "Do | None" = None

    def __repr__(self):
        return f"Act({self.kind!r}, {self.target!r}, {self.seconds}{f', {self.then}' if self.then else ''})"


@frozen
class Do:
    """A message for a plain handler."""

    number: int
    acts: tuple[Act, ...] = ()


@frozen
class Await(Do):
    """A message for a handler that is a task."""


@frozen
class Role:
    name: str
    parent: str = "main"
    on_failure: str | Restart = "stop"
    mailbox: Mailbox | None = None
    on_stop: tuple[Act, ...] = ()


@frozen
class Program:
    roles: tuple[Role, ...]
    main: tuple[Act, ...]
    faults: tuple[str, ...] = ()
    max_faults: int = 1
    turns: int | None = None  # the budget of all its agents


SIMPLE = ["stop", "stop self", "fail", "watch", "alive", "later", "timer", "topic", "family"]
FEATURES = [
    *SIMPLE, "ask", "timed ask", "restart", "spawn", "repeat", "sleep", "stash", "mailbox", "settle", "timed settle",
    "tasks", "background", "on_stop", "effect", "agent", "early end", "late", "crash", "effect faults",
]  # fmt: skip
_ACTS = {
    "stop self": ["stop self"],
    "watch": ["watch", "watch", "unwatch", "stop"],
    "alive": ["alive", "stop"],
    "timer": ["timer", "timer", "cancel"],
    "topic": ["subscribe", "subscribe", "publish", "publish", "unsubscribe"],
    "family": ["stop", "stop self"],
    "ask": ["ask", "ask", "ask", "stop"],
    "timed ask": ["timed ask", "timed ask", "stop"],
    "restart": ["fail"],
    "stash": ["stash", "unstash"],
    "mailbox": ["tell", "tell", "stop"],
    "on_stop": ["spawn", "spawn", "spawn"],
    "effect faults": ["effect", "unsafe effect"],
    "effect": ["effect", "slow effect"],
    **{feature: [] for feature in ("early end", "late", "crash")},
}
_SENDS = {"tell", "later", "timer", "repeat", "publish", "spawn", "ask", "timed ask", "tasks", "background"}
_WAITS = {"ask", "timed ask", "sleep", "settle", "timed settle", "tasks", "agent"}
_WAITS |= {"effect", "slow effect", "unsafe effect"}


def message(number, acts):
    return (Await if any(it.kind in _WAITS for it in acts) else Do)(number, acts)


def generate(seed, features=FEATURES):
    """A program of a few of the features: with all at once, no two would often meet."""
    draw = Random(seed).random

    def pick(options):
        return options[int(draw() * len(options))]

    chosen = sorted({pick(features) for _ in range(pick([1, 2, 3, 3, 4]))})
    kinds = ["tell", *(kind for feature in chosen for kind in _ACTS.get(feature, [feature]))]
    names, numbers, left = "abcd"[: pick([2, 3, 3, 4])], iter(range(100)), pick([4, 5, 6, 7, 8])
    hub = pick(names)  # steps race more often if they have one actor in mind

    def mail(depth):
        nonlocal left
        count = min(left, pick([1, 1, 2, 2, 3] if depth == 0 else [0, 0, 1, 1, 2]))
        left -= count
        acts = tuple(act(pick(kinds), depth + 1) for _ in range(count))
        return message(next(numbers), acts)

    def act(kind, depth):
        target = pick([*names, *names, hub, hub, hub, "sender", *["child"] * 2 * ("spawn" in kinds)])
        if kind == "stop self":
            return Act("stop")
        seconds = pick([1, 1, 2] if kind in ("later", "repeat") else [0, 0, 1, 1, 2])
        return Act(kind, target, seconds, mail(depth) if kind in _SENDS else None)

    def role(index, name):
        nested = index and {"family", "settle", "timed settle"} & {*chosen} and draw() < 0.6
        rules = ["stop", *["escalate"] * bool(nested), *[Restart(2, backoff=pick([0, 1]))] * 3 * ("restart" in chosen)]
        bound = Mailbox(pick([1, 1, 2]), pick(["refuse", "drop_newest", "drop_oldest"]))
        last = Act(pick(["alive", "alive", "tell", "stop"]), pick(names), 0, Do(next(numbers)))
        return Role(
            name,
            pick(names[:index]) if nested else "main",
            pick(rules),
            bound if "mailbox" in chosen and draw() < 0.7 else None,
            (last,) if "on_stop" in chosen and draw() < 0.7 else (),
        )

    roles = tuple(role(index, name) for index, name in enumerate(names))
    starts = ["tell", "tell", "later"] if {"later", "sleep", "timer", "repeat", "timed ask"} & {*chosen} else ["tell"]
    first = sorted([*names, pick(names)], key=lambda _: draw())[: pick([2, 3, 3])]
    main = [Act(pick(starts), name, 1, mail(0)) for name in first]
    if "early end" in chosen:
        main.append(Act(pick(["sleep", "timed ask", "timed settle"]), pick(names), pick([0, 1, 2]), mail(1)))
    else:
        main.append(pick([Act("settle"), Act("settle"), Act("sleep", seconds=9)]))
    if draw() < 0.3:
        main += [Act("tell", pick(names), 0, mail(1)), Act("sleep", seconds=9)]
    faults = [fault for fault in ("late", "crash") if fault in chosen]
    faults += [pick(["slow", "error", "timeout", "resume", "resume"])] * ("effect faults" in chosen)
    turns = pick([1, 2, None]) if "agent" in chosen else None
    return Program(roles, tuple(main), tuple(faults), pick([1, 1, 2]), turns)


def features_used(program):
    """Those that are in the program itself, and not just in the draw."""
    acts = list(program.main)
    for it in acts:
        acts += it.then.acts if it.then else ()
    inner, roles = acts[len(program.main) :], program.roles
    kinds = {"stop self" if (it.kind, it.target) == ("stop", "self") else it.kind for it in inner}
    others = {
        "topic": "publish" in kinds,
        "family": any(role.parent != "main" for role in roles),
        "restart": "fail" in kinds and any(isinstance(role.on_failure, Restart) for role in roles),
        "mailbox": any(role.mailbox for role in roles),
        "on_stop": any(role.on_stop for role in roles),
        "early end": program.main[-1].kind != "settle" and program.main[-1].seconds < 9,
        "effect faults": kinds & EFFECTS.keys() and {*program.faults} - {"late", "crash"},
    }
    return kinds | {*program.faults} | {name for name, used in others.items() if used}


TOPIC = Topic("news")
CLERK = Agent("clerk", Scripted(["first", OneOf("second", "other")], latency=[0, 1], cycle=True))


@effect(retries=1)
async def count(seconds: int) -> int: ...


@effect
async def count_slowly(seconds: int) -> int: ...


@effect(repeatable=False)
async def count_once(seconds: int) -> int: ...


EFFECTS = {"effect": count, "slow effect": count_slowly, "unsafe effect": count_once}


class Stage:
    """One run: what each actor saw, and the addresses of those that `main` began with."""

    def __init__(self, program):
        self.program, self.refs, self.seen, self.counted = program, {}, defaultdict(list), 0

    def cast(self, parent):
        for role in self.program.roles:
            if role.parent == parent and role.name not in self.refs:
                self.refs[role.name] = self.spawn(role)

    def spawn(self, role):
        return spawn(Player, self, role, name=role.name, on_failure=role.on_failure, mailbox=role.mailbox)

    def count(self):
        self.counted += 1
        return self.counted

    def outcome(self):
        return tuple(sorted((path, tuple(seen)) for path, seen in self.seen.items()))


class Performer:
    """The acts, for `main` and for actors."""

    ref = child = cousin = None

    def see(self, *what):
        self.stage.seen[self.ref.path if self.ref else "main"].append((now(), *what))

    def find(self, name, origin):
        known = {"self": self.ref, "sender": origin, "child": self.child, "cousin": self.cousin, **self.stage.refs}
        return known[name] or known["a"]

    def perform(self, act, origin=None):
        target = self.find(act.target, origin)
        try:
            match act.kind:
                case "tell" | "later":
                    target.tell(act.then, after=act.seconds * (act.kind == "later"))
                case "stop":
                    target.stop()
                case "fail":
                    raise ValueError(self.ref.path)
                case "alive":
                    self.see("alive", target.path, target.alive)
                case "watch" | "unwatch":
                    getattr(self, act.kind)(target)
                case "timer" | "repeat":
                    self.set_timer(act.target < "b", act.then, act.seconds, repeat=act.kind == "repeat")
                case "cancel":
                    self.cancel_timer(act.target < "b")
                case "subscribe" | "unsubscribe":
                    getattr(TOPIC, act.kind)(target)
                case "publish":
                    TOPIC.publish(act.then)
                case "spawn":
                    last = (Act("alive", "cousin"),)
                    self.child = self.stage.spawn(Role("child", on_stop=last * bool(self.role.on_stop)))
                    self.see("spawned", self.child.path)
                    self.child.tell(act.then) if act.seconds else target.tell(self.child)
                case "stash":
                    if not self.stashed:
                        self.stashed = True
                        self.stash()
                case "unstash":
                    self.unstash()
                case "background":
                    asyncio.ensure_future(self.in_background(act, origin))
                case _:
                    raise AssertionError(f"There is no act {act.kind}.")
        except CallboardError as error:
            self.see(act.kind, type(error).__name__)

    async def in_background(self, act, origin):
        await asyncio.sleep(act.seconds)
        self.see("woke", act.then.number)
        with suppress(ValueError):
            await self.perform_all(act.then.acts, origin)

    async def perform_all(self, acts, origin=None):
        for act in acts:
            if act.kind not in _WAITS:
                self.perform(act, origin)
                continue
            try:
                self.see(act.kind, await self.wait(act, origin))
            except (CallboardError, TimeoutError, ConnectionError) as error:
                self.see(act.kind, type(error).__name__)

    async def wait(self, act, origin):
        match act.kind:
            case "ask" | "timed ask":
                timeout = act.seconds if act.kind == "timed ask" else None
                return await self.find(act.target, origin).ask(act.then, timeout=timeout)
            case "sleep":
                await asyncio.sleep(act.seconds)
            case "settle" | "timed settle":
                async with asyncio.timeout(act.seconds if act.kind == "timed settle" else 20):
                    await settle()
            case "tasks":
                await asyncio.gather(*(self.perform_all([it], origin) for it in act.then.acts), return_exceptions=True)
            case "agent":
                with spending(Budget(seconds=act.seconds or None)):
                    outcome = await CLERK("Go.")
                return outcome.answer, str(outcome.stop), outcome.usage.turns
            case _:
                return await EFFECTS[act.kind](act.seconds)


class Player(Performer, Actor):
    def __init__(self, stage, role):
        self.stage, self.role, self.stashed, self.beats = stage, role, False, Counter()
        self.see("born")
        stage.cast(role.name)

    def hear(self, message):
        self.see("heard", message.number)
        self.beats[message.number] += 1
        if self.beats[message.number] > 1:  # so that a repeating timer ends
            self.cancel_timer(True)
            self.cancel_timer(False)
        return sender()

    @on
    def do(self, message: Do):
        origin = self.hear(message)
        for act in message.acts:
            self.perform(act, origin)
        return self.beats.total()

    @on
    async def do_and_wait(self, message: Await):
        await self.perform_all(message.acts, self.hear(message))
        return self.beats.total()

    @on
    def meet(self, message: Ref):
        """Passes a stranger's address down to its own child, so that the two cousins know of each other."""
        self.see("met", message.path)
        self.cousin = message
        if self.child and self.child is not message:
            self.child.tell(message)

    @on
    def stopped(self, message: Stopped):
        self.see("stopped", message.actor.path, message.error is not None)

    def on_stop(self):
        self.see("stop")
        for act in self.role.on_stop:
            self.perform(act)


def search(program, strategy, runs):
    """The outcome of each run in turn, and the report."""
    stages = []

    async def main():
        stages.append(stage := Stage(program))
        performer = Performer()
        performer.stage = stage
        with spending(Budget(turns=program.turns)):
            stage.cast("main")
            await performer.perform_all(program.main)

    async def slowly(seconds):
        await asyncio.sleep(seconds)
        return stages[-1].count()

    def at_once(seconds):
        return stages[-1].count()

    stand_ins = {count: at_once, count_slowly: slowly, count_once: StandIn(at_once, 1)}
    options = {"faults": program.faults, "max_faults": program.max_faults, "stand_ins": stand_ins}
    report = explore(main, strategy=strategy, runs=runs, check=False, **options)
    return [stage.outcome() for stage in stages], report


def compare(program, runs):
    """What the exhaustive search got wrong, if anything, and both reports. None if the unreduced one is too long."""
    everything, whole = search(program, "unreduced", runs)
    if not (whole.complete or whole.failure):
        return None
    found, reduced = search(program, "exhaustive", 100 * runs)
    if whole.failure or not reduced.complete:
        agree = whole.failure and reduced.failure
        return "" if agree else f"Unreduced: {whole}\nExhaustive: {reduced}", whole, reduced
    odd = sorted(set(everything) ^ set(found), key=repr)
    return odd and f"{len(odd)} of {len(set(everything))} outcomes differ, such as {odd[0]}", whole, reduced
