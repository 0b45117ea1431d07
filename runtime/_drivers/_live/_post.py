"""The mail that other processes have left for a run in its journal.

A letter is marked as taken in the commit that has the event of its delivery, so no crash can lose or double it.
"""

import math
import time
from typing import Any

from ..._effects import EffectRequest, Input, Receiving
from ..._errors import AnswerError, RecordingError
from ..._journal import Claim, Letter
from ..._values import decode, decode_loosely


class StoredMail:
    def __init__(self, claim: Claim | None) -> None:
        self._claim, self.now = claim, claim.now if claim else time.time
        self.has_news = False
        self.seen = 0
        self.cancel_reason: str | None = None
        self._complete_until = -math.inf if claim else math.inf  # no letter that it lacks was sent before this time
        self._messages: dict[int, Letter] = {}
        self._answers: dict[str, Letter] = {}
        self._on_their_way: dict[EffectRequest, Letter] = {}
        self._misfits: list[tuple[Letter, str]] = []

    def has_passed(self, deadline: float) -> bool:
        """Whether it is too late for any letter that has not been fetched."""
        return deadline <= self._complete_until and (self._claim is not None or deadline <= self.now())

    def must_fetch(self, deadline: float | None) -> bool:
        return self.has_news or (deadline is not None and self._complete_until < deadline <= self.now())

    async def fetch(self) -> None:
        assert self._claim is not None
        self.has_news = False
        letters, self.seen, self._complete_until = await self._claim.mail(self.seen)
        for letter in letters:
            self._file(letter)

    def _file(self, letter: Letter) -> None:
        if letter.kind == "cancel":
            self.cancel_reason = decode(letter.body)
        elif letter.kind == "answer":
            self._answers[letter.key] = letter
        else:
            self._messages[letter.seq] = letter

    def answers(self) -> dict[str, Any]:
        """For a rehearsal, which does not know their classes."""
        return {question_id: decode_loosely(letter.body) for question_id, letter in self._answers.items()}

    def answer_for(self, request: EffectRequest, effect: Receiving) -> Input | None:
        if (letter := self._answers.pop(request.id, None)) is None:
            return None
        try:
            return self._open(letter, request, effect)
        except (AnswerError, RecordingError) as error:
            self._misfits.append((letter, str(error)))
            return None

    def message_for(self, request: EffectRequest, effect: Receiving, deadline: float) -> Input | None:
        for letter in (it for it in self._messages.values() if it.sent_at < deadline):
            try:
                step = self._open(letter, request, effect)
            except (AnswerError, RecordingError):  # it is of another type
                continue
            del self._messages[letter.seq]
            return step
        return None

    def _open(self, letter: Letter, request: EffectRequest, effect: Receiving) -> Input:
        step = effect.answer(request, decode(letter.body, request.returns))
        self._on_their_way[request] = letter
        return step

    def on_its_way(self, request: EffectRequest) -> Letter | None:
        return self._on_their_way.get(request)

    def abandon(self, request: EffectRequest) -> None:
        if letter := self._on_their_way.pop(request, None):
            self._file(letter)
            self._messages = dict(sorted(self._messages.items()))

    def taken(self) -> list[int]:
        """The letters that have become events since the last call."""
        delivered = [it for it in self._on_their_way if it.future.done() and not it.future.cancelled()]
        return [self._on_their_way.pop(request).seq for request in delivered]

    async def return_misfits(self) -> None:
        while self._claim is not None and self._misfits:
            await self._claim.refuse(*self._misfits.pop())
