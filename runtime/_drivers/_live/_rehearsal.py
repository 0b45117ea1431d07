"""Runs changed code against a recording, on a kernel that is thrown away, to learn whether it may really run.

No act is done: a new one gets a blank result. A new model call is left to whoever drives the rehearsal.
"""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import suppress
from heapq import heappop, heappush
from itertools import count, takewhile
from typing import Any

from attrs import frozen

from ... import _stored as stored
from ..._effects import Boundary, EffectRequest, Input, Key, Receiving
from ..._errors import AnswerError
from ..._kernel import Kernel, Step
from ..._values import blank
from . import _refusals as refusals
from ._matching import Asked
from ._past import Past, RecordedCall, as_attempt
from ._resume import Recovery

# So much may pass without a recorded act being reached. Then the code is taken never to come to one.
_PATIENCE = 2000  # new acts, and timers
_MODEL_CALLS = 100
_TRIES = 32  # rehearsals with other blanks

Steps = Generator["Rehearsal | None", None, "Rehearsal"]  # a rehearsal is yielded when it wants its model calls made


@frozen
class Script:
    """What is to be rehearsed. `start` gives a new kernel with the code started in it."""

    start: Callable[[], Kernel]
    accepted: Collection[str]
    answers: Mapping[str, Any]


class Undecided(Exception):
    """Only a model's answer can tell."""


def rehearse(script: Script, past: Past, call_models: bool) -> Steps:
    """Gives a rehearsal that accounts for the recording, or raises `Refusal`. Models are called only if need be."""
    try:
        return (yield from _search(script, past, False))
    except Undecided:
        if not call_models:
            raise
    return (yield from _search(script, past, True))


def _search(script: Script, past: Past, call_models: bool) -> Steps:
    """Tries other values for the blanks that have several, first those that may mend the best rehearsal so far."""
    ties, tries, best, wanted = count(2), 0, None, None
    untried: list[tuple[int, int, tuple[int, ...], int]] = [(0, 0, (), 0)]
    while untried and tries < _TRIES:
        _, tie, prefix, others = heappop(untried)
        rehearsal = Rehearsal(script, past, call_models, prefix, others)
        passed = yield from rehearsal.play()
        if passed and not rehearsal.guessed:
            return rehearsal
        if passed or not rehearsal.is_renamed():
            request = rehearsal.guessed if passed else rehearsal.wanted
            wanted = wanted or (request and (rehearsal.matcher.first_new_question or refusals.unanswered(request)))
        owed, choices = len(rehearsal.owed), rehearsal.choices
        best, tries = (rehearsal, 0) if best is None or owed < len(best.owed) else (best, tries + 1)
        if choices and not tie:
            heappush(untried, (0, 1, (), 1))
        turn = rehearsal.choices_before_parting()
        for index in [*range(turn, len(choices)), *reversed(range(turn))][:_TRIES]:
            for other in range(choices[index][1]) if index >= len(prefix) else ():
                if other != choices[index][0]:
                    heappush(untried, (owed, next(ties), (*(it for it, _ in choices[:index]), other), others))
    if wanted is not None:
        raise Undecided(wanted)
    assert best is not None and best.refusal is not None
    raise best.refusal


class Rehearsal(Recovery):
    """The recording's end is withheld at first, so whatever the code adds until then is ahead of it."""

    def __init__(self, script: Script, past: Past, call_models: bool, prefix: tuple[int, ...], others: int) -> None:
        super().__init__(past, script.accepted, past.frontier())
        self._answers, self._call_models, self._prefix, self._others = script.answers, call_models, prefix, others
        self._kernel = script.start()
        self._boundary = Boundary(self._kernel, self)
        self._added: list[EffectRequest] = []
        self._since_progress = self._calls_since_progress = 0
        self.choices: list[tuple[int, int]] = []  # which value each blank took, and of how many
        self._choices_before: dict[str, int] = {}  # how many had been made when each recorded act was reached
        self.foreseen: list[tuple[EffectRequest, int]] = []  # each act to be done, and how much was reached before it
        self.calls: dict[EffectRequest, None] = {}  # the model calls that wait to be made
        self.wanted: EffectRequest | None = None  # one that could not be
        self.guessed: EffectRequest | None = None  # one that was given another caller's answer
        self.owed: dict[str, RecordedCall] = {}  # the debts at its end

    def play(self) -> Generator["Rehearsal | None", None, bool]:
        try:
            yield from self._run()
            self.owed = self.debts()
            if self.owed and not self._may_leave_out():
                self.refusal = self._refusal()
        except refusals.Refusal:
            self.owed = self.debts()
        finally:
            self._kernel.abandon()
        return self.refusal is None

    def _run(self) -> Iterator["Rehearsal | None"]:
        kernel, waiting = self._kernel, self._boundary.open
        while True:
            yield from self.catch_up(self._boundary)
            if kernel.ended:
                return
            if self.calls:
                yield self
            elif not self.owes() or self.wanted or self._since_progress > _PATIENCE:
                return
            elif not waiting or any(step.is_work for step in kernel.clock.waiting()):
                self._since_progress += 1
                self.pass_time()
            elif self._may_leave_out():
                return
            else:
                for request in list(waiting.values()):
                    self._release(request)

    def begin(self, request: EffectRequest) -> None:
        debt = request.acts and request.key in self.unreached
        answered = self.answers(request)
        if debt:
            self._since_progress = self._calls_since_progress = 0
            self._choices_before[request.id] = len(self.choices)
        if answered or not self.owes():
            return
        if request.acts:
            self.foreseen.append((request, len(self.reached)))
        if self.past.attempt(request.key) is not None:
            return
        if request.acts:
            before = self.past.attempt((request.id, request.attempt - 1))
            after_a_crash = before is not None and (before.lost or before.result is None)
            self._added += [request] * (not after_a_crash)
            self._give_blank(request)
        else:
            self._ask_model(request)

    def abandon(self, request: EffectRequest) -> None:
        super().abandon(request)
        self.calls.pop(request, None)

    def _ask_model(self, request: EffectRequest) -> None:
        if request.traits.local:
            self._send(request, request.success(request.effect.body(**request.arguments), ()))
        elif self._call_models:
            self._calls_since_progress += 1
            if self._calls_since_progress > _MODEL_CALLS:
                self._since_progress = _PATIENCE + 1
            else:
                self.calls[request] = None
        elif result := self._answer_to_another(request):  # enough to refuse a renamed agent, at no cost
            self.guessed = self.guessed or request
            self._send(request, Input(request, "result", result))
        else:
            self.wanted = self.wanted or request

    def _answer_to_another(self, request: EffectRequest) -> dict[str, Any] | None:
        asked, name = Asked(request), request.effect.name
        calls = (it for it in self.past.due.values() if it.request.name == name and (it.id, 1) not in self.reached)
        others = (it for it in calls if it.last.finished and it.request.start.actor != request.owner.path)
        return next((it.last.result for it in others if asked.is_same(it.original)), None)

    def is_renamed(self) -> bool:
        """Whether a caller asks a model what another once did, and then does what that other did."""
        if self.guessed is None:
            return False
        acts = [Asked(it) for it in self._added if it.owner is self.guessed.owner]
        debts = [it.request for it in self.owed.values() if it.request.start.actor != self.guessed.owner.path]
        return any(act.request.effect.name == it.name and act.is_same(it) for act in acts for it in debts)

    def _release(self, request: EffectRequest) -> None:
        attempt = self.past.attempt(request.key)
        if attempt is not None and attempt.result is not None:
            self._send(request, Input(request, "result", attempt.result))
        elif not request.acts:
            self._send(request, Input(request, "result", stored.INTERRUPTED))
        else:
            with suppress(AnswerError, KeyError):
                if isinstance(request.effect, Receiving):
                    return self._send(request, request.effect.answer(request, self._answers[request.id]))
            self._give_blank(request)

    def _give_blank(self, request: EffectRequest) -> None:
        self._since_progress += 1
        if self._since_progress <= _PATIENCE:
            value = False if request.effect.name == stored.REPORT else blank(request.returns, self._choose)
            self._send(request, _Blank(request, value))

    def _send(self, request: EffectRequest, step: Step) -> None:
        self.new.discard(request)
        self._kernel.schedule(step, 0)

    def _choose(self, options: int) -> int:
        index = len(self.choices)
        choice = min(self._prefix[index] if index < len(self._prefix) else self._others, options - 1)
        self.choices.append((choice, options))
        return choice

    def choices_before_parting(self) -> int:
        """How many were made before the last recorded act that it reached without skipping one."""
        reached = takewhile(lambda name: name not in self.owed, self.past.due)
        return max((self._choices_before.get(name, 0) for name in reached), default=0)

    def _may_leave_out(self) -> bool:
        if self._added or self.wanted or self._kernel.error or self.past.failed or self._answered():
            return False
        if self._cut_short():
            return False
        if self._since_progress > _PATIENCE and any(key not in self.reached for key in self.withheld):
            return False
        return all((name, 1) in self.past.latest and name not in self.matcher.misfits for name in self.debts())

    def _answered(self) -> bool:
        """Whether what a person said is among the debts."""
        calls = [it for it in self.debts().values() if it.request.name in stored.FROM_PEOPLE]
        return any(it.last.finished or it.id in self._answers for it in calls)

    def _cut_short(self) -> list[RecordedCall]:
        """The debts that the code makes, but tries too few times to come to an attempt that may have acted."""
        begun = (it for it in self.debts().values() if (it.id, 1) in self.reached)
        return [it for it in begun if it.last.finished or it.last.lost or it.last.result is None]

    def _refusal(self) -> refusals.Refusal:
        if cut_short := self._cut_short():
            return refusals.too_few_attempts(cut_short[0], self.owed.values())
        return refusals.left_out(
            list(self.owed.values()),
            self._added or [it for it, _ in self.foreseen if not it.waits],
            misfits=self.matcher.misfits,
            answered=self._answered(),
            had_failed=self.past.failed,
            error=None if self.past.failed else self._kernel.error,
            new_question=self.matcher.first_new_question,
        )

    # For whoever makes its model calls.

    def seconds_to_timer(self) -> float | None:
        due = self._kernel.clock.next_time()
        return None if due is None else (due - self._kernel.now) / 1e9

    def pass_time(self) -> None:
        self._kernel.pump(self._kernel.clock.next_time() or 0)

    def answered(self, request: EffectRequest) -> None:
        """The past has learnt the call's result."""
        if self.calls.pop(request, False) is None:
            self.new.discard(request)
            self.answers(request)


class _Blank(Step):
    """It goes round the recording, which would hold a blank to the checks of its class."""

    is_input = True

    def __init__(self, request: EffectRequest, value: Any) -> None:
        self.owner, self.sender, self._request, self._value = request.owner, None, request, value

    def run(self) -> None:
        future: asyncio.Future[Any] = self._request.future
        if not future.done():
            del self.owner.kernel.local(Boundary).open[self._request.key]
            future.set_result(self._value)


class Course:
    """What a rehearsal that passed has shown of the way to the recording's end."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        self._way: list[Key] = list(rehearsal.reached)
        self._checked = 0
        self._acts: dict[str, deque[int]] = {}
        for request, reached in rehearsal.foreseen:
            self._acts.setdefault(_signature(request), deque()).append(reached)

    def has(self, request: EffectRequest, recovery: Recovery) -> bool:
        """Whether the real run comes to this act as the rehearsal did, with no recorded act skipped on the way."""
        if not (places := self._acts.get(_signature(request))):
            return False
        place = places.popleft()
        unreached = (recovery.unreached.get(key) for key in self._way[self._checked : place])
        if any(call and recovery.past.acts(call) for call in unreached):
            return False
        self._checked = max(self._checked, place)
        return True


def _signature(request: EffectRequest) -> str:
    it = as_attempt(request)
    return json.dumps([it.start.actor, it.name, it.arguments, it.identity])
