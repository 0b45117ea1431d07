"""The acts that a fork need not do, since a recording says what came of them.

A fork's header says where its events do not tell what was done to the world, so that a fork of it knows too.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from ... import _stored as stored
from ..._effects import EffectRequest, Key
from ..._transcript import Transcript, printable
from ..._values import by_digest
from .._recorded import Attempt, attempts_in, done_before
from ._matching import Asked


class RecordedActs:
    """Each serves once. Another caller's will do, since the world does not care who asked."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._all: dict[str, list[Attempt]] = {}  # by the effect's name
        self._left: dict[str, dict[str, dict[Attempt, None]]] = {}  # and then by caller
        for attempt in attempts:
            self._all.setdefault(attempt.name, []).append(attempt)
            self._left.setdefault(attempt.name, {}).setdefault(attempt.start.actor, {})[attempt] = None

    def take(self, request: EffectRequest) -> Attempt | None:
        asked, callers = Asked(request), self._left.get(request.effect.name, {})
        others = (it for left in callers.values() for it in left if asked.is_same(it))
        found = next(filter(asked.is_same, callers.get(request.owner.path, ())), None)
        if found := found or min(others, key=lambda it: it.start.seq, default=None):
            self.spend(found)
        return found

    def spend(self, attempt: Attempt) -> None:
        self._left.get(attempt.name, {}).get(attempt.start.actor, {}).pop(attempt, None)

    def left(self) -> Iterator[Attempt]:
        return (it for name, made in self._all.items() for it in made if it in self._left[name][it.start.actor])

    def explain(self, request: EffectRequest) -> str:
        """Why there is none to take."""
        asked, name = Asked(request), request.effect.name
        if not (attempts := self._all.get(name)):
            return f"The recording has no call of {name}."
        if same := next(filter(asked.is_same, attempts), None):
            return f"That call is {whereabouts(same)}, and this is one more."
        nearest = min(attempts, key=lambda it: len(it.changes(asked.encoded)))
        changes = "; ".join(nearest.changes(asked.encoded)[:3])
        return printable(f"The nearest is {whereabouts(nearest)}, and differs (recorded != new): {changes}.")


def whereabouts(attempt: Attempt) -> str:
    return f"at event {attempt.start.seq}" if attempt.start.seq else "in the run that the recording was forked from"


def done_and_pretended(recording: Transcript, attempts: dict[Key, Attempt]) -> tuple[list[Attempt], list[Attempt]]:
    """`attempts` are those of its events. A fork has more that were done before it, and some that never were."""
    done, pretended = done_before(recording), recording.header.get(stored.FORK, {}).get("pretended", ())
    own = attempts.items()
    return [*(it for key, it in own if [*key] not in pretended), *done], [it for key, it in own if [*key] in pretended]


def with_those_of(done: list[Attempt], others: Sequence[Transcript]) -> list[Attempt]:
    """Recordings of one family share acts, so each is taken as often as the one that has most of it."""
    if not others:  # counting would write out every request, prompts too
        return done
    done, counts = list(done), Counter(map(_request_in, done))
    for other in others:
        own = Counter[str]()
        for attempt in done_and_pretended(other, attempts_in(other.events))[0]:
            own[request := _request_in(attempt)] += 1
            done += [attempt] * (own[request] > counts[request])
        counts |= own
    return done


def _request_in(attempt: Attempt) -> str:
    return json.dumps([attempt.name, by_digest(attempt.arguments), attempt.identity], sort_keys=True)


def lineage(done: Iterable[Attempt], pretended: Collection[Key]) -> dict[str, Any] | None:
    """For a fork's header. None if its events tell all."""
    acts = [
        [{"actor": it.actor, "kind": it.kind, "data": it.encoded} for it in (act.start, *act.chunks, act.end) if it]
        for act in done
    ]
    return {"done": acts, "pretended": list(map(list, pretended))} if acts or pretended else None
