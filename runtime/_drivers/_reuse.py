"""The answers of earlier runs, found again by who asked and what."""

import json
import os
import re
from collections import deque
from collections.abc import Iterable
from typing import Any, cast

from .._effects import EffectRequest
from .._stored import INTERRUPTED
from .._transcript import Transcript, printable
from .._values import encode
from ._recorded import Attempt, Recording, as_transcript, attempts_in

Reuse = Recording | Iterable[Recording]

_NUMBER = re.compile(r"#\d+")


def recordings(reuse: Reuse | None, may_be_missing: bool = False) -> tuple[Transcript, ...] | None:
    if reuse is None:
        return None
    several = isinstance(reuse, Iterable) and not isinstance(reuse, (Transcript, str))
    return tuple(
        as_transcript(it)
        for it in cast(Iterable[Recording], reuse if several else [reuse])
        if not (may_be_missing and isinstance(it, (str, os.PathLike)) and not os.path.exists(it))
    )


class RecordedAnswers:
    """A caller that makes one request twice gets the answers in their recorded order, each once."""

    def __init__(self, transcripts: Iterable[Transcript]) -> None:
        self._all = [
            attempt
            for transcript in transcripts
            for attempt in attempts_in(transcript.events).values()
            if attempt.end is not None and (attempt.result or {}).get("error") != INTERRUPTED["error"]
        ]
        self._left: dict[tuple[str, str, str], deque[Attempt]] = {}
        for attempt in self._all:
            self._left.setdefault(_key(attempt.start.actor, attempt.name, attempt.arguments), deque()).append(attempt)

    def take(self, request: EffectRequest) -> Attempt | None:
        # Under another schedule, "worker" and "worker#2" can change places.
        left = self._left.get(_key(request.owner.path, request.effect.name, encode(request.arguments)))
        if not left:
            return None
        attempt = next((attempt for attempt in left if attempt.start.actor == request.owner.path), left[0])
        left.remove(attempt)
        return attempt

    def explain(self, request: EffectRequest) -> str:
        """Why there is no answer, with the differences from the nearest request that has one."""
        from difflib import SequenceMatcher

        caller, name, arguments = request.owner.path, request.effect.name, encode(request.arguments)
        key = _key(caller, name, arguments)
        if key in self._left:
            return "The recording has this request, but fewer times than it is now made."
        unused = {attempt for left in self._left.values() for attempt in left}
        words = re.findall(r"\w+", key[2])

        def nearness(attempt: Attempt) -> tuple[bool, float, bool]:
            theirs = _key(attempt.start.actor, name, attempt.arguments)
            ratio = SequenceMatcher(None, words, re.findall(r"\w+", theirs[2])).quick_ratio()
            return theirs[0] == key[0], ratio, attempt in unused

        nearest = max((attempt for attempt in self._all if attempt.name == name), key=nearness, default=None)
        if nearest is None:
            return f"The recording has no finished call of {name}."
        lines = nearest.changes(arguments)[:5] if nearest.arguments != arguments else []
        if _NUMBER.sub("", nearest.start.actor) != key[0]:
            lines.insert(0, f"caller: {nearest.start.actor} != {caller}")
        heading = f"The nearest is event {nearest.start.seq}, which differs (recorded != new):"
        return "\n  ".join([heading, *map(printable, lines)])


def _key(caller: str, name: str, arguments: Any) -> tuple[str, str, str]:
    return _NUMBER.sub("", caller), name, json.dumps(arguments, sort_keys=True)
