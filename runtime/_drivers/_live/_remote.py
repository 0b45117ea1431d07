"""The caller's line to a live run."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any

from ..._effects._boundary import Input, Request
from ..._effects._question import Asking, Question
from ..._errors import AnswerError, CallboardError
from ..._transcript._events import Event
from ..._values._snapshot import snapshot


class Remote:
    """Give one to `live(remote=...)` to follow the run, send into it, answer it or cancel it while it runs.

    It serves one call of `live`. All but `events` may be used from any thread.
    """

    def __init__(self) -> None:
        self._guard = threading.RLock()  # a signal handler may cancel
        self._wake: Callable[[], object] = lambda: None
        self._used = self._over = False
        self._followers: list[asyncio.Queue[Event | None]] = []
        self._mail: deque[Any] = deque()
        self._asked: dict[str, tuple[Request, Question]] = {}
        self._answers: list[Input] = []
        self._cancel: str | None = None

    def events(self) -> AsyncIterator[Event]:
        """The events from now until `live` returns."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self._followers.append(queue)
        if self._over:
            queue.put_nowait(None)

        async def follow() -> AsyncIterator[Event]:
            try:
                while event := await queue.get():
                    yield event
            finally:
                self._followers.remove(queue)

        return follow()

    def send(self, message: object) -> None:
        """Queues a message for `receive`. It is recorded when the run takes it."""
        with self._guard:
            if self._over:
                raise CallboardError("live() has returned, so nothing can be sent. Resume the run with a new Remote.")
            self._mail.append(snapshot(message))
        self._wake()

    @property
    def unread(self) -> tuple[Any, ...]:
        """The messages that the run has not taken."""
        with self._guard:
            return tuple(self._mail)

    @property
    def questions(self) -> tuple[Question, ...]:
        """The questions that are open now, or were when `live` returned."""
        with self._guard:
            return tuple(question for _, question in self._asked.values())

    def answer(self, question_id: str, answer: object) -> None:
        """Answers an open question, or raises `AnswerError`."""
        with self._guard:
            if self._over:
                raise AnswerError("live() has returned. Answer a waiting run with live(..., answers={id: answer}).")
            if question_id not in self._asked:
                raise AnswerError(f"{question_id!r} is not an open question. Open: {', '.join(self._asked) or 'none'}.")
            request = self._asked[question_id][0]
            assert isinstance(request.effect, Asking)
            self._answers.append(request.effect.answer(request, answer))
            del self._asked[question_id]
        self._wake()

    def cancel(self, reason: str = "It was cancelled by its caller.") -> None:
        """Ends the run for good, with the status "cancelled". It does nothing once `live` has returned."""
        self._cancel = self._cancel or str(reason) or "It was cancelled."
        self._wake()

    def _attach(self) -> None:
        if self._used:
            raise ValueError("This Remote has served a run already. Make a new one for each call of live().")
        self._used = True

    def _close(self) -> None:
        with self._guard:
            self._over, self._wake = True, lambda: None

    def _publish(self, event: Event | None) -> None:
        for queue in self._followers:
            queue.put_nowait(event)
