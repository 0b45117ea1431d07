"""What passes between a live run and its caller: answers, messages and a cancellation in, and events out."""

import asyncio
import datetime as dt
import inspect
import math
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any

from ... import _advice as advice
from ... import _stored as stored
from ..._effects import Asking, Cancellation, EffectRequest, Input, Key, Question, Receiving
from ..._errors import AnswerError, CallboardError
from ..._journal import Claim, Waits, check_same_answer
from ..._kernel import Kernel
from ..._threads import in_thread
from ..._transcript import Event
from ..._values import snapshot
from .._recorded import Attempt
from ._post import StoredMail

OnQuestion = Callable[[Question], Any]


class Remote:
    """Give one to `live(remote=...)` to follow the run, send into it, answer it or cancel it while it runs.

        remote = Remote()
        running = asyncio.create_task(live(main, remote=remote))
        remote.send("B2")  # for `await receive(str)`
        async for event in remote.events():
            if event.kind == "flag":
                remote.cancel("Closing time.")

    It serves one call of `live`. All but `events` may be used from any thread. A message is durable only once the run
    has received it, whereas that of a `RunHandle` is durable at once.

    A cancelled run ends after its `finally` blocks have run. To cancel a waiting run, resume it with a `Remote` that is
    cancelled already.
    """

    def __init__(self) -> None:
        self._inbox, self._used = Inbox(attended=True), False

    def events(self) -> AsyncIterator[Event]:
        """The events from now until `live` returns."""
        return self._inbox.follow()

    def send(self, message: object) -> None:
        """Queues a message for `receive`. It is recorded when the run takes it."""
        self._inbox.send(message)

    @property
    def unread(self) -> tuple[Any, ...]:
        """The messages that the run has not taken."""
        return self._inbox.unread()

    @property
    def questions(self) -> tuple[Question, ...]:
        """The questions that are open now, or were when `live` returned."""
        return self._inbox.questions()

    def answer(self, question_id: str, answer: object) -> None:
        """Answers an open question, or raises `AnswerError`."""
        self._inbox.answer(question_id, answer)

    def cancel(self, reason: str = "It was cancelled by its caller.") -> None:
        """Ends the run for good, with the status "cancelled". It does nothing once `live` has returned."""
        self._inbox.cancel(reason)


def inbox_of(remote: Remote | None) -> "Inbox":
    if remote is None:
        return Inbox(attended=False)
    if not isinstance(remote, Remote):
        raise TypeError(f"remote takes a Remote(), not {remote!r}.")
    if remote._used:
        raise ValueError("This Remote has served a run already. Make a new one for each call of live().")
    remote._used = True
    return remote._inbox


class Inbox:
    """`attended` says that the caller holds its `Remote`."""

    def __init__(self, attended: bool) -> None:
        self.attended = attended
        self._lock = threading.RLock()  # a signal handler may cancel
        self._wake: Callable[[], object] = lambda: None
        self._closed = self._may_wait = False
        self.post = StoredMail(None)
        self.hands_back = False  # its worker is stopping
        self._followers: list[asyncio.Queue[Event | None]] = []
        self._on_question: OnQuestion | None = None
        self._one_prompt = asyncio.Lock()
        self._asked: dict[str, tuple[EffectRequest, Asking, Question]] = {}
        self._began: dict[str, float] = {}  # by id, the waits that an earlier process began
        self._asked_at: dict[str, dt.datetime | None] = {}
        self._deadlines: dict[EffectRequest, tuple[float, float]] = {}  # with when each wait began, until it is over
        self._answers: list[Input] = []
        self._early_answers: dict[str, Any] = {}  # to questions that the new code has yet to reach
        self._mail: deque[Any] = deque()
        self._receivers: dict[EffectRequest, Receiving] = {}
        self._on_its_way: dict[EffectRequest, Any] = {}  # mail that has been collected, and not yet delivered
        self._cancel_reason: str | None = None
        self._dead_end: str | None = None  # why the run waits for what cannot come
        self._cancelled = False

    # The caller's side.

    def follow(self) -> AsyncIterator[Event]:
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self._followers.append(queue)
        if self._closed:
            queue.put_nowait(None)

        async def events() -> AsyncIterator[Event]:
            try:
                while event := await queue.get():
                    yield event
            finally:
                self._followers.remove(queue)

        return events()

    def send(self, message: object) -> None:
        with self._lock:
            if self._closed:
                raise CallboardError("live() has returned, so nothing can be sent. Resume the run with a new Remote.")
            self._mail.append(snapshot(message))
        self._wake()

    def unread(self) -> tuple[Any, ...]:
        with self._lock:
            return tuple(self._mail)

    def questions(self) -> tuple[Question, ...]:
        with self._lock:
            return tuple(question for _, _, question in self._asked.values())

    def answer(self, question_id: str, answer: object) -> None:
        with self._lock:
            if self._closed:
                raise AnswerError("live() has returned. Answer a waiting run with live(..., answers={id: answer}).")
            if question_id not in self._asked:
                raise AnswerError(f"{question_id!r} is not an open question. Open: {', '.join(self._asked) or 'none'}.")
            request, effect, _ = self._asked[question_id]
            self._answers.append(effect.answer(request, answer))
            del self._asked[question_id]
        self._wake()

    def cancel(self, reason: str) -> None:
        self._cancel_reason = self._cancel_reason or str(reason) or "It was cancelled."
        self._wake()

    # The run's side, in the order of its life.

    def open(
        self, wake: Callable[[], object], on_question: OnQuestion | None, claim: Claim | None, may_wait: bool
    ) -> None:
        """A run that `may_wait` returns as "waiting" when only people, mail or the wall can move it."""
        self._wake, self._on_question, self._may_wait = wake, on_question, may_wait
        self.post = StoredMail(claim)

    def remember(self, questions: Iterable[Question], waits: Waits) -> None:
        self._began, self._asked_at = dict(waits), {question.id: question.asked_at for question in questions}

    def _now(self) -> dt.datetime:
        return dt.datetime.fromtimestamp(self.post.now(), dt.UTC)

    def take_answers(self, answers: Mapping[str, Any], past: Callable[[Key], Attempt | None], coming: bool) -> None:
        """Checks all that the caller gave to `live`, before any has an effect. Open questions may still be `coming`."""
        now, still_open = self._now(), ", ".join(self._asked) or "none"
        for question_id, answer in answers.items():
            attempt = past((question_id, 1))
            if question_id in self._asked:
                expiry = self._asked[question_id][2].expires_at
                if expiry is not None and expiry <= now:
                    raise AnswerError(
                        f"{question_id} expired at {expiry:%Y-%m-%d %H:%M:%S} UTC. Resume without an answer to it."
                    )
                self.answer(question_id, answer)
            elif attempt and attempt.result and attempt.name in (stored.QUESTION, stored.REPORT):
                check_same_answer(question_id, attempt.result, answer)
            elif coming and attempt and not attempt.end and attempt.name in (stored.QUESTION, stored.REPORT):
                self._early_answers[question_id] = answer
            else:
                raise AnswerError(f"{question_id!r} is not an open question of this run. Open: {still_open}.")

    def begin(self, request: EffectRequest) -> None:
        """Takes a request that waits for a person, a message or a time."""
        effect, began = request.effect, self._began.get(request.id) or self.post.now()
        assert isinstance(effect, Receiving)
        if isinstance(effect, Asking):
            asked_at = self._asked_at.get(request.id) or dt.datetime.fromtimestamp(began, dt.UTC)
            began = asked_at.timestamp()
            with self._lock:
                self._asked[request.id] = request, effect, effect.question(request, asked_at)
        else:
            self._receivers[request] = effect
        if (deadline := effect.deadline(began)) is not None:
            self._deadlines[request] = began, deadline
        ends_by_itself = request.kind == "sleep" or (request.kind == "receive" and deadline is not None)
        if not (self._may_wait or self.attended or self.prompts(request) or ends_by_itself):
            self._dead_end = self._dead_end or f"{request.owner.path} " + (
                f"asked {request.arguments['text']!r}, and nobody can answer. {advice.HOW_TO_WAIT}"
                if request.kind == "question"
                else f"waits in receive(), and nobody can send. {advice.GIVE_REMOTE}"
            )

    def abandon(self, request: EffectRequest) -> None:
        with self._lock:
            if not self._closed:  # a waiting run's questions outlast its tasks
                self._asked.pop(request.id, None)
            self._receivers.pop(request, None)
            self.post.abandon(request)
            if request in self._on_its_way:
                self._mail.appendleft(self._on_its_way.pop(request))

    def prompts(self, request: EffectRequest) -> bool:
        return self._on_question is not None and request.kind == "question"

    async def prompt(self, request: EffectRequest) -> None:
        """Puts the question to `on_question`."""
        ask = self._on_question
        if ask is None or request.id not in self._asked:
            return
        question = self._asked[request.id][2]
        if inspect.iscoroutinefunction(ask):
            answer = ask(question)
        else:
            async with self._one_prompt:  # a terminal takes one question at a time
                answer = await in_thread(lambda: ask(question))
        answer = await answer if inspect.isawaitable(answer) else answer
        if request.id in self._asked:
            self.answer(request.id, answer)

    def collect(self) -> list[Input]:
        """The answers, messages and expiries since the last call, in the order in which they came about."""
        steps: list[Input] = []
        if not (self._asked or self._answers or self._receivers):
            return steps
        with self._lock:
            for request, effect, _ in list(self._asked.values()):
                if request.future.done():
                    del self._asked[request.id]
                elif step := self.post.answer_for(request, effect) or self._expiry(request, effect):
                    del self._asked[request.id]
                    steps.append(step)
                elif request.id in self._early_answers:
                    self.answer(request.id, self._early_answers.pop(request.id))
            steps += self._answers
            self._answers.clear()
            for request, receiving in list(self._receivers.items()):
                if request.future.done():
                    del self._receivers[request]
                elif step := self._mail_for(request, receiving) or self._expiry(request, receiving):
                    del self._receivers[request]
                    steps.append(step)
        return sorted(steps, key=self._when)

    def _when(self, step: Input) -> float:
        """A run that no worker had for a time may find many at once."""
        if (letter := self.post.on_its_way(step.request)) is not None:
            return letter.sent_at
        deadline = self._deadline(step.request)
        return deadline if self.post.has_passed(deadline) else math.inf

    def _deadline(self, request: EffectRequest) -> float:
        return self._deadlines[request][1] if request in self._deadlines else math.inf

    def _expiry(self, request: EffectRequest, effect: Receiving) -> Input | None:
        return effect.expiry(request) if self.post.has_passed(self._deadline(request)) else None

    def _mail_for(self, request: EffectRequest, receiving: Receiving) -> Input | None:
        if request.kind == "sleep":
            return None
        if step := self.post.message_for(request, receiving, self._deadline(request)):
            return step
        for index, message in enumerate(self._mail):
            try:
                step = receiving.answer(request, message)
            except AnswerError:  # it is of another type
                continue
            del self._mail[index]
            self._on_its_way[request] = message
            return step
        return None

    def delivered(self, request: EffectRequest) -> None:
        self._on_its_way.pop(request, None)

    def seconds_to_expiry(self) -> float | None:
        # The loop's clock may not count a machine's sleep, so the wall is read every minute.
        return None if (deadline := self.next_deadline()) is None else min(60.0, deadline - self.post.now())

    def next_deadline(self) -> float | None:
        if not self._deadlines:
            return None
        waiting = (it for it in self._deadlines if it in self._receivers or it.id in self._asked)
        return min(map(self._deadline, waiting), default=None)

    def waits(self, is_coming: Callable[[str], bool]) -> Waits:
        """For the journal. One is kept until its end is an event, and while changed code is still on its way to it."""
        if not (self._deadlines or self._began):
            return ()
        self._deadlines = {request: it for request, it in self._deadlines.items() if not request.future.done()}
        self._began = {name: began for name, began in self._began.items() if is_coming(name)}
        return tuple((self._began | {request.id: began for request, (began, _) in self._deadlines.items()}).items())

    @property
    def cancelling(self) -> bool:
        return not self._cancelled and bool(self._cancel_reason or self.post.cancel_reason or self._dead_end)

    def cancellation(self, kernel: Kernel) -> Cancellation:
        """The step that ends a run which is `cancelling`."""
        self._cancelled, reason = True, self._cancel_reason or self.post.cancel_reason
        return Cancellation(kernel, reason or self._dead_end or "", failed=not reason)

    def can_wait(self, requests: Iterable[EffectRequest]) -> bool:
        """Whether a later process could answer all of these, and this one is not meant to."""
        kinds = {"question": self._on_question is None, "receive": not self.attended, "sleep": True}
        return self._may_wait and all(kinds.get(request.kind) for request in requests)

    def close_if_empty(self) -> bool:
        """False if another thread has just brought something."""
        with self._lock:
            if self._answers or self.cancelling:
                return False
            self.close()
            return True

    def close(self) -> None:
        with self._lock:
            self._closed, self._wake = True, lambda: None

    def publish(self, event: Event | None) -> None:
        """None ends the followers' streams."""
        for queue in self._followers:
            queue.put_nowait(event)

    def leftovers(self) -> str:
        """What the caller gave that the run did not take."""
        if early := ", ".join(self._early_answers):
            return f"The run has not come to {early} under this code, so the answer was not used."
        unread = len(self.unread())
        return f"The run did not take {unread} of the messages sent; see Remote.unread." if unread else ""
