"""Every outcome of a simple program of `searches`, worked out from the manual's rules, without the library.

It knows plain handlers, the features in `SIMPLE`, and a `main` that only sends, sleeps and settles.
"""

from copy import copy
from typing import NamedTuple


class Letter(NamedTuple):
    sender: str
    receiver: str
    content: object  # a `Do`, or who has stopped and whether it failed
    due: int | None = None  # None unless it was delayed
    key: bool | None = None  # of a timer


class World:
    def __init__(self, program):
        self.roles = {role.name: role for role in program.roles}
        self.time, self.script, self.waits_for, self.post = 0, list(program.main), None, []
        self.living, self.watches, self.subscribers, self.failed, self.seen = [], [], [], [], []
        self.cast("main")

    def branch(self):
        other = copy(self)
        vars(other).update({name: list(it) for name, it in vars(self).items() if isinstance(it, list)})
        return other

    def cast(self, parent):
        for name in self.children(parent):
            self.living.append(name)
            self.see(name, "born")
            self.cast(name)

    def children(self, parent):
        return [name for name, role in self.roles.items() if role.parent == parent]

    def path(self, name):
        return name if name == "main" else f"{self.path(self.roles[name].parent)}/{name}"

    def see(self, name, *what):
        self.seen.append((self.path(name), (self.time, *what)))

    def stop(self, name):
        if name in self.living:
            self.living.remove(name)
            for child in reversed(self.children(name)):
                self.stop(child)
            self.see(name, "stop")
            self.post = [it for it in self.post if it.receiver != name or it.key is None]
            for watcher, watched in self.watches:
                if watched == name:
                    self.notify(watcher, name)

    def notify(self, watcher, name):
        if watcher in self.living:
            self.post.append(Letter(name, watcher, (self.path(name), name in self.failed)))

    def fail(self, name):
        self.failed.append(name)
        self.stop(name)
        if self.roles[name].on_failure == "escalate":
            self.fail(self.roles[name].parent)

    def perform(self, me, act, origin="main"):
        other = {"self": me, "sender": origin}.get(act.target, act.target)
        other, key = "a" if other == "main" else other, act.target < "b"
        if act.kind in ("timer", "cancel"):
            self.post = [it for it in self.post if (it.receiver, it.key) != (me, key)]
        match act.kind:
            case "tell":
                self.post.append(Letter(me, other, act.then))
            case "later":
                self.post.append(Letter(me, other, act.then, self.time + act.seconds))
            case "timer":
                self.post.append(Letter(me, me, act.then, self.time + act.seconds, key))
            case "alive":
                self.see(me, "alive", self.path(other), other in self.living)
            case "watch" if other not in self.living:
                self.notify(me, other)
            case "watch" if (me, other) not in self.watches:
                self.watches.append((me, other))
            case "unwatch" if (me, other) in self.watches:
                self.watches.remove((me, other))
            case "subscribe" if other not in self.subscribers:
                self.subscribers.append(other)
            case "unsubscribe" if other in self.subscribers:
                self.subscribers.remove(other)
            case "publish":
                self.post += [Letter(me, it, act.then) for it in self.subscribers if it in self.living]
            case "stop" if other != me:
                self.stop(other)
        return act.kind == "stop" and other == me

    def deliver(self, index):
        sender, me, content, *_ = self.post.pop(index)
        if me not in self.living:
            return
        if isinstance(content, tuple):
            self.see(me, "stopped", *content)
            return
        self.see(me, "heard", content.number)
        stops = False
        for act in content.acts:
            if act.kind == "fail":
                self.fail(me)
                return
            stops |= self.perform(me, act, sender)
        if stops:
            self.stop(me)

    def go_on(self):
        """Runs `main` until it waits. False means that it has ended."""
        if self.waits_for is not None:
            self.see("main", "settle" if self.waits_for == "settle" else "sleep", None)
        while self.script:
            if (act := self.script.pop(0)).kind in ("settle", "sleep"):
                self.waits_for = "settle" if act.kind == "settle" else self.time + act.seconds
                return True
            self.perform("main", act)
        for name in self.living[::-1]:
            self.stop(name)
        return False

    def has_settled(self):
        """A timer is waited for even if its handler had brought its own actor down before setting it."""
        return all(it.due is not None and it.key is None and it.receiver not in self.living for it in self.post)

    def deliverable(self):
        """The first letter of each pair, and the first of each pair's delayed ones that are due."""
        first = {}
        for index, it in enumerate(self.post):
            if it.due in (None, self.time):
                first.setdefault((it.sender, it.receiver, it.due), index)
        return list(first.values())

    def outcome(self):
        paths = sorted({path for path, _ in self.seen})
        return tuple((path, tuple(what for who, what in self.seen if who == path)) for path in paths)


def outcomes(program):
    found, worlds = set(), []

    def wake_main(world):
        worlds.append(world) if world.go_on() else found.add(world.outcome())

    wake_main(World(program))
    while worlds:
        world = worlds.pop()
        if world.waits_for == "settle" and world.has_settled():
            wake_main(world)
            continue
        for index in (choices := world.deliverable()):
            worlds.append(world.branch())
            worlds[-1].deliver(index)
        if world.waits_for == world.time:
            wake_main(world)
        elif not choices:
            world.time += 1
            worlds.append(world)
    return found
