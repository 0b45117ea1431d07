"""Where a live run's questions wait for their answers, and its messages for `receive`."""

import asyncio
import datetime as dt
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..._effects._body import in_thread
from ..._effects._boundary import Cancellation, Input, Key, Request
from ..._effects._question import Asking, Listening, Question
from ..._errors import AnswerError
from ..._kernel._kernel import Kernel
from ..._transcript._events import show
from ..._values._decode import decode_loosely
from ..._values._encode import encode
from .._attempts import Attempt
from ._remote import Remote

OnQuestion = Callable[[Question], Any]


class Desk:
    """It keeps its state in a `Remote`, which is the caller's if there is one."""

    def __init__(self, remote: Remote | None, on_question: OnQuestion | None, journaled: bool) -> None:
        self.remote, self._attended = remote or Remote(), remote is not None
        self._on_question, self._journaled = on_question, journaled
        self._asked_at: dict[str, dt.datetime | None] = {}
        self._given: dict[str, Any] = {}  # answers to questions that the new code has yet to reach
        self._listeners: list[Request] = []
        self._taken: dict[Request, Any] = {}
        self._stop: str | None = None
        self._cancelled = False
        self._one_prompt = asyncio.Lock()

    def remember(self, questions: Iterable[Question]) -> None:
        self._asked_at = {question.id: question.asked_at for question in questions}

    def begin(self, request: Request) -> None:
        effect = request.effect
        if isinstance(effect, Asking):
            with self.remote._guard:
                question = effect.question(request, self._asked_at.get(request.id) or dt.datetime.now(dt.UTC))
                self.remote._asked[request.id] = request, question
        else:
            self._listeners.append(request)
        if not (self._journaled or self._attended or self.prompts(request)):
            self._stop = self._stop or (
                f"{request.owner.path} asked {request.arguments['text']!r}, and nobody can answer. Give live() a "
                "journal, so that the run can wait, or on_question= or remote=."
                if isinstance(effect, Asking)
                else f"{request.owner.path} waits in receive(), and nobody can send. Give live() a remote=."
            )

    def abandon(self, request: Request) -> None:
        with self.remote._guard:
            self.remote._asked.pop(request.id, None)
            if request in self._taken:  # its message had not reached it
                self.remote._mail.appendleft(self._taken.pop(request))

    def delivered(self, request: Request) -> None:
        self._taken.pop(request, None)

    def prompts(self, request: Request) -> bool:
        return self._on_question is not None and isinstance(request.effect, Asking)

    def keeps_running(self, request: Request) -> bool:
        """Whether what the request waits for is to come in this process."""
        return self.prompts(request) or (self._attended and not isinstance(request.effect, Asking))

    async def prompt(self, request: Request) -> None:
        """Puts the question to `on_question`."""
        ask, remote = self._on_question, self.remote
        if ask is None or request.id not in remote._asked:
            return
        question = remote._asked[request.id][1]
        if inspect.iscoroutinefunction(ask):
            answer = ask(question)
        else:
            async with self._one_prompt:  # a terminal takes one question at a time
                answer = await in_thread(lambda: ask(question))
        answer = await answer if inspect.isawaitable(answer) else answer
        if request.id in remote._asked:
            remote.answer(request.id, answer)

    def take_answers(self, answers: Mapping[str, Any], past: Mapping[Key, Attempt], reachable: bool) -> None:
        """Checks all that the caller gave, before any has an effect."""
        now, still_open = dt.datetime.now(dt.UTC), ", ".join(self.remote._asked) or "none"
        for question_id, answer in answers.items():
            attempt = past.get((question_id, 1))
            if question_id in self.remote._asked:
                expiry = self.remote._asked[question_id][1].expires_at
                if expiry is not None and expiry <= now:
                    raise AnswerError(
                        f"{question_id} expired at {expiry:%Y-%m-%d %H:%M:%S} UTC. Resume without an answer to it."
                    )
                self.remote.answer(question_id, answer)
            elif attempt and attempt.result and attempt.name in ("question", "interrupted"):
                _check_same(question_id, attempt.result, answer)
            elif reachable and question_id in self._asked_at:
                self._given[question_id] = answer
            else:
                raise AnswerError(f"{question_id!r} is not an open question of this run. Open: {still_open}.")

    def cancellation(self, kernel: Kernel) -> Cancellation | None:
        """The step that ends the run, once, if the caller cancelled it or it waits for what cannot come."""
        if self._cancelled or not (reason := self.remote._cancel or self._stop):
            return None
        self._cancelled = True
        return Cancellation(kernel, reason, failed=not self.remote._cancel)

    def attend(self) -> list[Input]:
        """The answers, messages and expiries since the last call."""
        remote, steps = self.remote, list[Input]()
        if not (remote._asked or remote._answers or self._listeners):
            return steps
        now = dt.datetime.now(dt.UTC)
        with remote._guard:
            for request, question in list(remote._asked.values()):
                assert isinstance(request.effect, Asking)
                if request.future.done():
                    del remote._asked[request.id]
                elif question.expires_at is not None and question.expires_at <= now:
                    del remote._asked[request.id]
                    steps.append(request.effect.expiry(request))
                elif request.id in self._given:
                    remote.answer(request.id, self._given.pop(request.id))
            steps += remote._answers
            remote._answers.clear()
            for request in self._listeners:
                if not request.future.done() and (step := self._message_for(request)):
                    steps.append(step)
            self._listeners = [it for it in self._listeners if not it.future.done() and it not in self._taken]
        return steps

    def _message_for(self, request: Request) -> Input | None:
        assert isinstance(request.effect, Listening)
        for index, message in enumerate(self.remote._mail):
            try:
                step = request.effect.answer(request, message)
            except AnswerError:
                continue
            del self.remote._mail[index]
            self._taken[request] = message
            return step
        return None

    def shut(self) -> bool:
        """Takes nothing more, unless another thread has just brought something."""
        with self.remote._guard:
            if self.remote._answers or (self.remote._cancel and not self._cancelled):
                return False
            self.remote._close()
            return True

    def leftovers(self) -> str:
        """What the caller gave that the run did not take."""
        if self._given:
            return f"The run has not come to {', '.join(self._given)} under this code, so the answer was not used."
        unread = len(self.remote.unread)
        return f"The run did not take {unread} of the messages sent; see Remote.unread." if unread else ""

    def seconds_to_expiry(self) -> float | None:
        if expiries := [question.expires_at for question in self.remote.questions if question.expires_at]:
            # The loop's clock may not count a machine's sleep, so the wall is read every minute.
            return min(60.0, (min(expiries) - dt.datetime.now(dt.UTC)).total_seconds())
        return None


def _check_same(question_id: str, result: dict[str, Any], answer: Any) -> None:
    """The same answer again is harmless, as when a request is retried."""
    if "value" not in result:
        raise AnswerError(f"{question_id} expired before it was answered.")
    before, given = _bare(decode_loosely(result["value"])), _bare(decode_loosely(encode(answer)))
    if before != given or isinstance(before, bool) != isinstance(given, bool):
        raise AnswerError(f"{question_id} has been answered already, with {show(before)}.")


def _bare(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _bare(item) for key, item in value.items() if key != "$"}
    return [_bare(item) for item in value] if isinstance(value, (list, tuple)) else value
