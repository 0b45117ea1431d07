"""What to call an actor, so that two of one name can be told apart."""

import re
from collections import Counter
from collections.abc import Iterable

from ...runtime import Event

_NUMBER = re.compile(r"#\d+(?=/|$)")


def role_of(path: str) -> str:
    """A member that is asked anew has a new actor, which differs only in its number."""
    return _NUMBER.sub("", path[:2000])


class Labels:
    """Follows a run. A label is as much of a role's end as no other has, such as "chat/agent"."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        # A team file's pattern has the name of the agent that leads it, and nobody takes the one for the other.
        self._is_pattern: dict[str, bool] = {}
        self._uses = Counter[tuple[bool, str]]()
        for event in events:
            self.follow(event)

    def follow(self, event: Event) -> None:
        cls = event.encoded.get("type")
        is_first = event.kind == "start" or (event.kind == "spawn" and cls != "Worker")
        if is_first and (role := role_of(event.actor)) not in self._is_pattern:
            is_pattern = self._is_pattern[role] = event.kind == "start" and cls not in ("Agent", "Function")
            self._uses.update((is_pattern, ending) for ending in _endings(role))

    def of(self, path: str) -> str:
        role = role_of(path)
        if (is_pattern := self._is_pattern.get(role)) is None:
            return role.rpartition("/")[2]
        return next((ending for ending in _endings(role) if self._uses[is_pattern, ending] == 1), role)

    def longer(self) -> dict[str, str]:
        """By role, the labels that are more than a name."""
        return {role: label for role in self._is_pattern if "/" in (label := self.of(role))}


def _endings(role: str) -> list[str]:
    names = role.split("/")
    return ["/".join(names[-length:]) for length in range(1, min(len(names), 40) + 1)]
