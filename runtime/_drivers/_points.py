"""Where a fork leaves its recording: at an event, or at a turn that is named as in "clerk:2"."""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate

from attrs import frozen

from .. import _stored as stored
from .._effects import Key
from .._transcript import Event, printable
from ._recorded import OF_A_CALL, Attempt, attempts_in, key_of, unnumbered

_BETWEEN_TURNS = ("start", "turn", "tool", "guardrail", "finish")


@frozen
class Point:
    """The recording answers the calls that it has `kept`. An answer by hand is for the `turn`, or for the `call`."""

    seq: int
    attempts: dict[Key, Attempt]  # all of the recording's
    kept: dict[Key, Attempt]
    turn: Event | None = None
    call: Attempt | None = None


def locate(events: Sequence[Event], at: int | str, by_hand: bool = False) -> Point:
    """Raises `ValueError` if the recording has no such place, or nothing there that could be answered by hand."""
    attempts, turn, call = attempts_in(events), None, None
    if isinstance(at, str):
        turn = _named_turn(events, at)
    elif type(at) is not int:
        raise TypeError(f"at is an event's seq, or a turn's name such as 'clerk:2', not {at!r}.")
    elif not 0 <= at <= len(events) + 1:
        raise ValueError(f"The recording has {len(events):,} events, and so no event {at}.")
    elif by_hand:
        turn, call = _answerable(events, attempts, at)
    calls = calls_by_turn(events)[turn.seq] if turn else []
    if calls and _is_hosted(calls[0]):  # there, the turn is the call
        turn, call = None, attempts[key_of(calls[0])]
    seq = call.start.seq if call else min(it.seq for it in (*calls, turn)) if turn else int(at)
    cancelled = next((it.seq for it in events if it.kind == "cancel"), math.inf)  # a fork goes on where that ended it

    def stands(attempt: Attempt) -> bool:
        """What others began while the turn went on owes nothing to it. A call that was under way has been paid for."""
        bound = min(cancelled, turn.seq if turn and attempt.start not in calls else seq)
        return attempt.start.seq < bound and attempt.end is not None and (attempt.end.seq < bound or attempt.finished)

    kept = {key: attempt for key, attempt in attempts.items() if stands(attempt)}
    return Point(int(min(seq, cancelled)), attempts, kept, *((turn, call) if by_hand else ()))


def _answerable(events: Sequence[Event], attempts: dict[Key, Attempt], at: int) -> tuple[Event | None, Attempt | None]:
    event = events[at - 1] if 0 < at <= len(events) else None
    if event and _is_turn(event):
        return event, None
    if event and event.kind == "tool":
        name, cause = str(event.data.get("name")), events[(event.cause or at) - 1]
        call = attempts.get(key_of(cause)) if cause.kind == "result" else None
        if call and f".{call.name}".endswith(f".{name}"):
            return None, call
        raise ValueError(
            printable(f"Event {at} is a call of the tool {name}, which has no effect of its name just before it. ")
            + "Fork at the effect that it made, or give the tool a stand-in."
        )
    call = attempts.get(key_of(event)) if event and event.kind in OF_A_CALL else None
    if event is None or call is None:
        raise ValueError(f"Event {at} is no turn, effect or question, so it takes no answer. Name one of those.")
    if call.name not in stored.OF_A_POLICY:
        return None, call
    if turn := next((it for it in events[at:] if _is_turn(it) and it.actor == event.actor), None):
        return turn, None
    raise ValueError(f"Event {at} is of a turn that never ended. Fork there without an answer, or at an earlier turn.")


def calls_by_turn(events: Sequence[Event]) -> dict[int, list[Event]]:
    """By the seq of each turn, its `effect` events, without those that only look something up."""
    found: dict[int, list[Event]] = {}
    since: dict[str, list[Event]] = {}  # for each member, its own and those below it since it was last between turns
    # One actor's hosted calls may overlap. Their turns come in the order in which they ended.
    hosted, ended = dict[str, list[Event]](), defaultdict[str, deque[str]](deque)
    for event in events:
        actor, name = event.actor, str(event.encoded.get("id"))
        if event.kind == "effect" and event.encoded["name"] not in stored.LOOK_UPS:
            for path in since.keys() & accumulate(actor.split("/"), "{}/{}".format):
                since[path].append(event)
            if _is_hosted(event):
                hosted.setdefault(name, []).append(event)
                ended[actor] = deque(it for it in ended[actor] if it != name)
        elif event.kind in ("result", "abandon") and name in hosted:
            ended[actor].append(name)
        elif _is_turn(event) and ended.get(actor):
            found[event.seq] = hosted[ended[actor].popleft()]
        elif event.kind in _BETWEEN_TURNS:
            if _is_turn(event):
                found[event.seq] = [it for it in since.get(actor, ()) if it.time >= event.data["started"]]
            since[actor] = []
    return found


def _is_hosted(effect: Event) -> bool:
    return effect.encoded["name"] == stored.HOSTED_MODEL and stored.IDENTITY in effect.encoded


def _is_turn(event: Event) -> bool:
    """A user's own event may have that kind."""
    return event.kind == "turn" and {"agent", "turn", "started", "reply"} <= event.encoded.keys()


def turn_names(events: Sequence[Event]) -> dict[int, str]:
    """By the seq of each turn: its agent, with as much of its path as tells it from others, and its number."""
    turns = _turns_by_path(events)
    uses = Counter(ending for path in turns for ending in _endings(path))
    names = {path: next((it for it in _endings(path) if uses[it] == 1), path) for path in turns}
    return dict(sorted((it.seq, f"{names[path]}:{n}") for path in turns for n, it in enumerate(turns[path], 1)))


def _turns_by_path(events: Sequence[Event]) -> dict[str, list[Event]]:
    """A member that is asked anew has a new actor, so the actors' numbers are left out."""
    turns: dict[str, list[Event]] = {}
    for event in filter(_is_turn, events):
        path, agent = unnumbered(event.actor), str(event.encoded["agent"])
        turns.setdefault(path if path.endswith(f"/{agent}") else f"{path}/{agent}", []).append(event)
    return turns


def _endings(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in reversed(range(len(parts))))


def _named_turn(events: Sequence[Event], name: str) -> Event:
    turns, found = _turns_by_path(events), re.fullmatch(r"(.*):([0-9]{1,9})", name, re.DOTALL)
    who, number = (found[1], int(found[2])) if found else (name, None)
    paths = [who] if who in turns else [path for path in turns if who in _endings(path)]
    if len(paths) == 1:
        own = turns[paths[0]]
        if number is None and len(own) == 1:
            return own[0]
        if number and number <= len(own):
            return own[number - 1]
        problem = f"{who} took {len(own)} turn{'s' * (len(own) > 1)}. Name one, from {who}:1 to {who}:{len(own)}."
    elif not turns:
        problem = f"The recording has no turns, and so none named {name!r}. Give an event's number."
    else:
        from difflib import get_close_matches

        names = turn_names(events)
        firsts = [names[turns[path][0].seq] for path in paths or turns]
        listed = ", ".join(firsts[:10] if paths else get_close_matches(name, firsts, 10, 0))
        problem = f"{'Several agents are' if paths else 'No agent that ended a turn is'} named {who!r}."
        problem += f" Write as in {listed}, or give an event's number."
    raise ValueError(printable(problem))
