"""Where two transcripts part."""

from collections.abc import Iterator, Sequence
from typing import Any

from attrs import frozen

from ._events import Event, printable, show

_SHOWN = 300


@frozen
class Difference:
    """The first event that differs. A side is None if it had ended; both are if only the headers differ."""

    seq: int
    left: Event | None
    right: Event | None
    where: str
    causes: tuple[Event, ...] = ()

    def describe(self, left: str = "left", right: str = "right") -> str:
        event = self.left or self.right
        if event is None:
            return f"The events are the same, but the headers differ: {self.where}"
        width = max(len(left), len(right)) + 1
        lines = [printable(f"Event {self.seq} differs, at {event.actor}: {self.where}")]
        for label, side in ((left, self.left), (right, self.right)):
            lines.append(f"  {label + ':':<{width}} {_clip(str(side)) if side else '(no more events)'}")
        if self.causes:
            lines += ["What led there:", *(f"  {_clip(str(cause))}" for cause in self.causes)]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.describe()


def difference(before: Sequence[Event], left: Event | None, right: Event | None) -> Difference:
    """Describes the place where two runs part, after the events that they share."""
    event = left or right
    assert event is not None
    causes: list[Event] = []
    while event.cause and 0 < event.cause <= len(before) and len(causes) < 5:
        event = before[event.cause - 1]
        causes.insert(0, event)
    where = next(changes(_fields(left), _fields(right)), "a value's type") if left and right else "one run has ended"
    return Difference(len(before) + 1, left, right, where, tuple(causes))


def _fields(event: Event) -> dict[str, Any]:
    return {"kind": event.kind, "actor": event.actor, **event.data, "time": event.time, "cause": event.cause}


def changes(left: Any, right: Any, path: str = "") -> Iterator[str]:
    """Each place where two loosely decoded values differ, as "path: left != right"."""
    if isinstance(left, dict) and isinstance(right, dict) and left.get("$") == right.get("$"):
        for key in {**left, **right}:
            yield from changes(left.get(key), right.get(key), f"{path}.{key}" if path else str(key))
    elif isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            yield from changes(*pair, path=f"{path}[{index}]")
    elif (ours := show(left)) != (theirs := show(right)):
        same = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), len(ours))
        start = max(0, min(same, len(theirs)) - 40)
        yield f"{path}: " + " != ".join("..." * bool(start) + _clip(text[start:], 100) for text in (ours, theirs))


def _clip(text: str, width: int = _SHOWN) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
