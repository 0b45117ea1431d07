"""What to call an actor, so that two of one name can be told apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from ...runtime import Event

_NUMBER = re.compile(r"#\d+(?=/|$)")


def role_of(path: str) -> str:
    """A member that is asked anew has a new actor, which differs only in its number."""
    return _NUMBER.sub("", path[:2000])


def name_of(path: str) -> str:
    return role_of(path).rpartition("/")[2]


class Labels:
    """Follows a run. A label is as much of a role's end as no other has, such as "chat/agent".

    Agents of one role are numbered, as in "agent (2)", if their first turns show that they were made differently.
    """

    def __init__(self, events: Iterable[Event] = ()) -> None:
        # A team file's pattern has the name of the agent that leads it, and nobody takes the one for the other.
        self._is_pattern: dict[str, bool] = {}
        self._uses = Counter[tuple[bool, str]]()
        self.members: list[str] = []
        self._unseen: dict[str, dict[str, Any]] = {}  # by path, what is known of an agent before its first turn
        self._agents = Counter[str]()  # by role, how many it has
        self._setups: dict[tuple[str, str], dict[int, dict[str, Any]]] = defaultdict(dict)  # by role, persona, number
        self._numbers: dict[str, int] = {}  # by path, from 2
        for event in events:
            self.follow(event)

    def follow(self, event: Event) -> None:
        cls = event.encoded.get("type")
        is_first = event.kind == "start" or (event.kind == "spawn" and cls != "Worker")
        if is_first and (role := role_of(event.actor)) not in self._is_pattern:
            is_pattern = self._is_pattern[role] = event.kind == "start" and cls not in ("Agent", "Function")
            self._uses.update((is_pattern, ending) for ending in _endings(role))
        if event.kind == "start":
            self.members.append(event.actor)
            if cls == "Agent":
                self._unseen[event.actor] = {}
        elif event.actor in self._unseen:
            self._learn(event.actor, event.kind, event.encoded)

    def _learn(self, path: str, kind: str, data: dict[str, Any]) -> None:
        if kind == "effect" and data.get("name") == "model_call" and type(data.get("arguments")) is dict:
            self._unseen[path].setdefault("model", data["arguments"].get("model"))
        elif kind == "turn":
            role, setup = role_of(path), self._unseen.pop(path) | {"tools": data.get("tools")}
            known = self._setups[role, persona if type(persona := data.get("persona")) is str else ""]
            if (number := next((it for it in known if _agree(known[it], setup)), None)) is None:
                number = self._agents[role] = self._agents[role] + 1
            known[number] = known.get(number, {}) | setup
            if number > 1:
                self._numbers[path] = number

    def of(self, path: str) -> str:
        label = self._of_role(role_of(path))
        return f"{label} ({self._numbers[path]})" if path in self._numbers else label

    def numbered(self) -> dict[str, str]:
        """By path, the labels that have a number."""
        return {path: self.of(path) for path in self._numbers}

    def _of_role(self, role: str) -> str:
        if (is_pattern := self._is_pattern.get(role)) is None:
            return role.rpartition("/")[2]
        return next((ending for ending in _endings(role) if self._uses[is_pattern, ending] == 1), role)

    def longer(self) -> dict[str, str]:
        """By role, the labels that are more than a name."""
        return {role: label for role in self._is_pattern if "/" in (label := self._of_role(role))}


def _agree(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """A part that only one of two has, such as the model of a turn that was answered by hand, tells nothing."""
    return all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())


def _endings(role: str) -> list[str]:
    names = role.split("/")
    return ["/".join(names[-length:]) for length in range(1, min(len(names), 40) + 1)]
