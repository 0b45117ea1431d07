"""Where two runs part, in what was said or done. difference.js shows it.

Events are paired by who did what, not by their place, so it does not matter which of two calls ended first.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from attrs import define

from ...runtime import Event, encode
from ...runtime._core import BY_HAND
from .._hosted_calls import HostedCalls
from .._teams._labels import role_of
from ._values import Values, inside

Fields = dict[str, Any]

# By class, the fields that two runs of one program need not share.
NOISE = {
    "Outcome": ("usage", "started", "ended", "detail", "conversation"),
    "Note": ("call_id",),
    "Call": ("id",),
    "Handoff": ("id",),
    "Reply": ("opaque",),
    "Entry": ("seq",),
    "Post": ("seq",),
    "HTTPResponse": ("headers",),
}
_MACHINERY = frozenset({"start", "stop", "chunk", "retry", "incomplete"})
# A turn tells what a model said. The others give the time, or what was true at the time.
_UNTOLD = ("model_call", "external", BY_HAND, "model_price", "wall_time", "wall_sleep")
_ASKED = ("task", "instruction", "conversation", "inputs", "attachments")
_CALL = re.compile(r"(?:^| )(call \S+) (?:with )?(?=\{)", re.MULTILINE)  # in a reply, or in a request for approval
_SAID = {
    "turn": ("reply", "error"),
    "tool": ("arguments", "result", "error"),
    "finish": ("stop", "answer", "reason"),
    "guardrail": ("on", "decision", "reason", "text"),
    "board": ("key", "value"),
    "message": ("message",),
    "reply": ("value", "error"),
    "dead_letter": ("message", "reason"),
    "result": ("value", "error"),
    "abandon": (),
}


@define(eq=False)
class Deed:
    """An event, with no noise."""

    event: Event
    place: Hashable  # who did it, and of what kind it is; only deeds of one place are paired
    said: Fields
    given: Fields  # what it answers
    setup: Fields  # of a turn: how its agent was made
    is_lent: bool = False  # an effect that was given the answer to a request in other words
    partner: "Deed | None" = None
    differs: bool = True


class Side(NamedTuple):
    """One run's half of a finding. Where the other half has the same fields, the page marks how they differ."""

    seq: int
    fields: Fields


Finding = tuple[Side | None, Side | None]


class Findings(NamedTuple):
    parting: Finding  # the first that was said or done otherwise
    changes: list[Finding]  # in what the agents were given, and not as a result of the parting
    order: Finding  # before the parting, the first message that a plain actor took out of turn


def compare_runs(left: Sequence[Event], right: Sequence[Event]) -> Findings:
    row = Values(NOISE, sort_keys=True).add
    ours, theirs = list(_deeds(left)), list(_deeds(right))
    _pair(ours, theirs, row)
    ours_alike, theirs_alike = _alike(ours), _alike(theirs)
    common = ours_alike, set(theirs_alike)
    return Findings(
        _parting(ours[len(ours_alike) :], theirs[len(theirs_alike) :], len(ours_alike) - len(theirs_alike)),
        [*_by_hand(left, right), *_changes(ours, len(ours_alike), {*theirs[: len(theirs_alike) + 1]}, row)],
        _order(*common),
    )


def _some(data: Fields, names: Sequence[str]) -> Fields:
    return {name: data[name] for name in names if name in data}


def _without(data: Any, *names: str) -> Fields:
    return {name: it for name, it in data.items() if name not in names} if type(data) is dict else {"value": data}


def _deeds(events: Sequence[Event]) -> Iterator[Deed]:
    hosted, servants = HostedCalls(), _servants(events)
    effects = {_id(it): it for it in events if it.kind == "effect"}
    lent = {_id(it) for it in events if it.kind == "result" and it.encoded.get("lent")}
    models: dict[str, Fields] = {}  # by actor, what its coming turn has asked of which model
    for event in events:
        kind, data, call = event.kind, event.encoded, hosted.follow(event)
        if kind in _MACHINERY or _is_a_members(event):
            continue
        if kind in ("message", "reply") and servants & {event.actor, _text(data.get("sender"))}:
            continue
        name, given, setup = data.get("name"), {}, {}
        said = _some(data, _SAID[kind]) if kind in _SAID else data
        if kind in ("effect", "result", "abandon") and (effect := effects.get(_id(event))):
            name, arguments = effect.encoded.get("name"), effect.encoded.get("arguments")
            if name == "model_call" and kind == "effect":
                models[event.actor] = _model_setup(arguments)
            if name in _UNTOLD or (call and call.name != "http"):
                continue
            given = _without(arguments, "idempotency_key")
            if name == "question":
                given["text"] = _with_calls_parsed(given.get("text"))
            if data.get("attempt") != 1:  # an act that is tried again may be done twice
                given["attempt"] = data.get("attempt")
            said, given = (given, {}) if kind == "effect" else (said, given)
        elif kind == "turn":
            name, given = data.get("agent"), _some(data, ("task", "instruction", "turn"))
            said["reply"] = _with_calls_parsed(data.get("reply"))
            if data.get("expects") != "str":
                said["reply"] = _parsed(said["reply"])
            setup = {"instructions": data.get("persona"), "tools": data.get("tools")}
            setup |= {"model": call.target} if call else models.pop(event.actor, {})
        elif kind in ("message", "reply", "dead_letter"):
            given = {"sender": role_of(_text(data.get("sender")))}
        elif kind == "tool":
            given = {"arguments": _parsed(data.get("arguments"))}
            said |= given
        elif kind == "finish" and data.get("stop") == "timeout":  # its reason holds a duration
            said = _without(said, "reason")
        elif kind == "end" and {"answer", "stop", "usage"} <= _without(data.get("result")).keys():  # the command's
            said = _without(data["result"], "usage", *NOISE["Outcome"], "$")
        place = role_of(event.actor), "result" if kind == "abandon" else kind, _text(name)
        yield Deed(event, place, said, given, setup, kind == "effect" and _id(event) in lent)


def _parsed(data: Any) -> Any:
    """A text that is a JSON object, as its value: its spacing and the order of its keys say nothing."""
    if type(data) is str and data.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return encode(json.loads(data))
    return data


def _with_calls_parsed(text: Any) -> Any:
    """A text that names calls, as a list of its words and its calls."""
    parts: list[Any] = []
    end = 0
    with suppress(ValueError, RecursionError):  # then the rest stays text
        while call := _CALL.search(_text(text), end):
            arguments, after = json.JSONDecoder().raw_decode(text, call.end())
            parts += [text[end : call.start()].strip(), {call[1]: encode(arguments)}]
            end = after
    return list(filter(None, [*parts, text[end:].strip()])) if parts else text


def _text(data: Any) -> str:
    return data if type(data) is str else ""


def _id(event: Event) -> str:
    return _text(event.encoded.get("id"))


def _servants(events: Sequence[Event]) -> set[str]:
    """Patterns' boards and the like. Their logs are in order of arrival, and other events tell what is in them."""
    members = {it.actor for it in events if it.kind == "start"}
    born = (it.actor for it in events if it.kind == "spawn" and it.encoded.get("type") in ("Board", "Bus", "Quota"))
    return {path for path in born if path.rpartition("/")[0] in members}


def _is_a_members(event: Event) -> bool:
    """Whether it only brings an agent or a pattern its work, or takes the answer back. Its own events tell that."""
    data = event.encoded
    if event.kind == "message":
        return inside(data.get("message"), "$") == "Request" and "handoffs" in data["message"]
    if event.kind == "reply":
        return inside(data.get("value"), "$") == "Response" and "stop" in data["value"]
    return event.kind == "spawn" and data.get("type") == "Worker"


def _model_setup(arguments: Any) -> Fields:
    prompt = _without(inside(arguments, "prompt"))
    return {**_without(arguments, "prompt"), "tool descriptions": prompt.get("tools"), "effort": prompt.get("effort")}


def _pair(ours: list[Deed], theirs: list[Deed], row: Callable[[Any], int]) -> None:
    """The most alike first, and among equals in order."""
    for parts in ("setup", "given", "said"), ("given", "said"), ("given",), ("said",), ():
        waiting: dict[Hashable, deque[Deed]] = defaultdict(deque)
        for deeds in theirs, ours:
            for deed in (it for it in deeds if it.partner is None):
                alike = waiting[deed.place, *(row(getattr(deed, part)) for part in parts)]
                if deeds is theirs:
                    alike.append(deed)
                elif alike:
                    deed.partner = other = alike.popleft()
                    other.partner = deed
                    deed.differs = other.differs = row(deed.said) != row(other.said) and not _is_reworded(deed, other)


def _is_reworded(deed: Deed, other: Deed) -> bool:
    """Whether they are requests that a fork took for the same, and so a change and no parting."""
    return deed.is_lent or other.is_lent


def _alike(deeds: list[Deed]) -> list[Deed]:
    """Those before the first that differs."""
    return deeds[: next((index for index, deed in enumerate(deeds) if deed.differs), len(deeds))]


def _said(deed: Deed | None) -> Side | None:
    return None if deed is None else Side(deed.event.seq, deed.said)


def _parting(ours: list[Deed], theirs: list[Deed], lead: int) -> Finding:
    """Each list begins with its run's first difference, and ours has `lead` more deeds before it."""
    left, right = next(iter(ours), None), next(iter(theirs), None)
    if left and right:
        # What only one run did may be the cause of the other's first difference, so it wins a tie.
        if (lead, left.partner is not None) <= (0, right.partner is not None):
            right = left.partner or right
        else:
            left = right.partner or left
    return _said(left), _said(right)


def _by_hand(left: Sequence[Event], right: Sequence[Event]) -> Iterator[Finding]:
    def answers(events: Sequence[Event]) -> dict[str, Side]:
        ids = {_id(it) for it in events if it.kind == "effect" and it.encoded.get("name") == BY_HAND}
        return {_id(it): Side(it.seq, {}) for it in events if it.kind == "result" and _id(it) in ids}

    ours, theirs = answers(left), answers(right)
    yield from ((ours.get(it), theirs.get(it)) for it in ours | theirs if it not in ours or it not in theirs)


def _changes(ours: list[Deed], parting: int, early: set[Deed], row: Callable[[Any], int]) -> Iterator[Finding]:
    """Each is told once. `parting` is an index into `ours`, and `early` has the other run's deeds up to its own."""
    told: set[Hashable] = set()
    for index, deed in enumerate(ours):
        if (other := deed.partner) is None:
            continue
        left, right = (it.said if _is_reworded(deed, other) else it.setup for it in (deed, other))
        if ("model" in left) != ("model" in right):  # a script or a person took the model's place
            left, right = (_some(it, ("instructions", "tools")) for it in (left, right))
        if deed.event.kind == "turn" and index <= parting and other in early:  # later, they follow from the parting
            left, right = left | _some(deed.event.encoded, _ASKED), right | _some(other.event.encoded, _ASKED)
        new = []
        for name in left | right:
            rows = row(left.get(name)), row(right.get(name))
            if rows[0] != rows[1] and not told & (keys := {(deed.place, name), (name, *rows)}):
                told |= keys
                new.append(name)
        if new:
            yield (
                Side(deed.event.seq, {it: left.get(it) for it in new}),
                Side(other.event.seq, {it: right.get(it) for it in new}),
            )


def _order(ours: list[Deed], theirs: set[Deed]) -> Finding:
    taken: dict[str, list[tuple[Deed, Deed]]] = defaultdict(list)
    for deed in ours:
        if deed.event.kind == "message" and deed.partner:
            taken[deed.event.actor].append((deed, deed.partner))
    swaps = (
        (first, overtaker)
        for pairs in taken.values()
        for (first, late), (_, overtaker) in pairwise(pairs)
        if overtaker.event.seq < late.event.seq and overtaker in theirs
    )
    first, overtaker = min(swaps, key=lambda it: it[0].event.seq, default=(None, None))
    return _said(first), _said(overtaker)
