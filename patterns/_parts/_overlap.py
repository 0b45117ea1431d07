"""The check that members really worked at the same time."""

from collections.abc import Iterable

from attrs import frozen

from ...actors import Outcome
from ...runtime import Transcript
from .._stored import stored

Window = tuple[str, float, float]  # a member, its start and its end


@stored
@frozen(repr=False)
class Overlap:
    """True if all the windows were open at once. `reason` says when, or why not."""

    passed: bool
    reason: str
    windows: tuple[Window, ...]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.reason

    def __repr__(self) -> str:
        return f"<Overlap: {self.reason}>"

    def timeline(self, width: int = 40) -> str:
        """A line for each window, with a bar."""
        first = min(start for _, start, _ in self.windows)
        span = max(end for _, _, end in self.windows) - first or 1.0
        names = [name if name.isprintable() else ascii(name) for name, _, _ in self.windows]
        margin, lines = max(map(len, names)), []
        for name, (_, start, end) in zip(names, self.windows, strict=True):
            left = min(round((start - first) / span * width), width - 1)
            bar = "#" * max(1, round((end - first) / span * width) - left) if end > start else "."
            lines.append(f"{name:<{margin}} |{' ' * left + bar:<{width}}| {start:g} to {end:g} s")
        return "\n".join(lines)


def check_overlap(source: Iterable[Outcome] | Transcript, names: Iterable[str] | None = None) -> Overlap:
    """Whether the latest start is strictly before the earliest end, among outcomes or a transcript's named members.

    Members that worked several times are compared round by round. With one name, all its windows are compared.

    Give it `outcome.detail.reports` of an `Ensemble`, for example. Members that took no time fail it, so give their
    scripts a `latency`.
    """
    if isinstance(source, Transcript):
        if names is None:
            raise TypeError("Name the members to compare, as in check_overlap(run.transcript, ['pro', 'con']).")
        windows = _windows(source)
    elif isinstance(source, Iterable) and not isinstance(source, str):
        windows = [(outcome.member, outcome.started, outcome.ended) for outcome in source]
    else:
        raise TypeError(
            f"check_overlap takes a transcript, or outcomes such as detail.reports, not {type(source).__name__}."
        )
    rounds = [windows] if names is None else _rounds(windows, [names] if isinstance(names, str) else list(names))
    if not rounds or len(rounds[0]) < 2:
        raise ValueError("An overlap needs two or more members, or one that worked more than once.")
    shown = tuple(window for windows in rounds for window in windows)
    found = [_compare(windows) for windows in rounds]
    if len(found) > 1:
        found = [(passed, f"Round {number}: {reason}") for number, (passed, reason) in enumerate(found, 1)]
    faults = [reason for passed, reason in found if not passed]
    return Overlap(not faults, " ".join(faults or [reason for _, reason in found]), shown)


def _windows(transcript: Transcript) -> list[Window]:
    windows: list[Window] = []
    open_at: dict[str, int] = {}
    for event in transcript.filter(["start", "finish"]):
        if event.kind == "start":
            open_at[event.actor] = len(windows)
            windows.append((event.data["name"], event.time, transcript.events[-1].time))
        elif (place := open_at.pop(event.actor, None)) is not None:
            windows[place] = (*windows[place][:2], event.time)
    return windows


def _rounds(windows: list[Window], names: list[str]) -> list[list[Window]]:
    own = {name: [window for window in windows if window[0] == name] for name in names}
    if absent := [name for name in own if not own[name]]:
        present = ", ".join(dict.fromkeys(name for name, _, _ in windows)) or "none"
        raise ValueError(f"No member named {absent[0]!r} worked in this run. Those that did: {present}.")
    if len(own) == 1:
        return list(own.values())
    return [list(group) for group in zip(*own.values(), strict=False)]


def _compare(windows: list[Window]) -> tuple[bool, str]:
    if instant := [name for name, start, end in windows if end <= start]:
        hint = "Give a latency, as in Scripted([...], latency=1.0)."
        return False, f"{', '.join(instant)} took no time, so no overlap can show. {hint}"
    late, start, _ = max(windows, key=lambda window: window[1])
    early, _, end = min(windows, key=lambda window: window[2])
    if start < end:
        return True, f"All {len(windows)} were at work together from {start:g} s to {end:g} s."
    return False, f"{late} started at {start:g} s, and {early} had ended at {end:g} s."
