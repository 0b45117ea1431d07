"""Holds a resumed run to its rehearsal, makes a rehearsal's model calls, and keeps account of what was done."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing

from ..._effects import BodyRunner, EffectRequest, Input
from ..._errors import Cancelled
from ..._journal import StoredRun
from ..._kernel import Kernel
from ..._transcript import Event
from . import _refusals as refusals
from ._past import Note, Past, as_attempt, rehearsed
from ._rehearsal import Course, Rehearsal, Script, rehearse
from ._resume import Recovery
from ._retry import RetrySearch, Rewinding
from ._turns import Pacer


class Deploy:
    """One call of `live` that resumes a run, whose code may have changed. `store` makes a note durable."""

    def __init__(
        self, script: Script, past: Past, bodies: BodyRunner, store: Callable[[Note], "asyncio.Future[None]"]
    ) -> None:
        self.recovery = Recovery(past, script.accepted)
        self._script, self._past, self._bodies, self._store_note = script, past, bodies, store
        self._course: Course | None = None
        self._acts: list[str] = []
        self._model_calls = 0

    async def rewind(self, run: StoredRun) -> bool:
        """Renews `recovery`, so that the model calls that stopped the run are made again. False if none did."""
        search, pacer = RetrySearch(self._script, self._past, run), Pacer()
        with closing(search.steps()) as steps:
            for _ in steps:
                await pacer.pause()
        if search.found is not None:
            self.recovery = Rewinding(self._past, self._script.accepted, search.found)
        return search.found is not None

    async def rehearse(self) -> Kernel:
        """For code that has not reached every recorded act. Gives a kernel for the real run, and renews `recovery`."""
        past = self._past
        rehearsal = await self._rehearse(past)
        self._course, self.recovery = Course(rehearsal), Recovery(past, self._script.accepted)
        self.recovery.leave_out({call.id: None for call in rehearsal.unreached.values()})
        self.recovery.leave_out(past.after_lost_chunks())  # the next attempt may bring other chunks
        return self._script.start()

    async def note_debts(self) -> None:
        """The transcript is about to be rewritten without them, and the process may end before they are reached."""
        recovery = self.recovery
        still = (it for it in self._past.owed if (it, 1) in recovery.reached and (it, 1) not in self._past.latest)
        coming = (call.id for call in recovery.unreached.values() if self._course is not None)
        owed = list(dict.fromkeys([*still, *coming]))
        if owed != self._past.owed:
            await self._note({"owed": owed})

    async def check(
        self, kernel: Kernel, requests: Sequence[EffectRequest], events: Callable[[], Sequence[Event]]
    ) -> None:
        """Raises `Refusal` unless these may be done, or the run may end. `events` gives its transcript so far."""
        recovery = self.recovery
        if recovery.refusal is not None:
            raise recovery.refusal
        if self._course is None or isinstance(kernel.error, Cancelled):
            return
        if not recovery.owes():
            self._course = None
        elif kernel.ended:
            raise refusals.left_out([*recovery.debts().values()], misfits=recovery.matcher.misfits, error=kernel.error)
        elif not all([self._course.has(it, recovery) for it in requests if it.acts]):  # noqa: C419 (each is counted)
            known = set(self._past.calls)
            self._course = Course(await self._rehearse(self._past.with_revision(events())))
            for name, call in self._past.calls.items():
                if name not in known and 1 in call.attempts:  # not a second try of one that the run has in flight
                    recovery.matcher.add(call)

    def began(self, request: EffectRequest) -> None:
        if request.acts and not request.waits:
            self._acts.append(str(as_attempt(request)) if len(self._acts) < refusals.LISTED else "")
        self._model_calls += not (request.acts or request.traits.local)

    def error(self, refusal: refusals.Refusal) -> Exception:
        return refusal.error(self._acts, self._model_calls)

    async def _rehearse(self, past: Past) -> Rehearsal:
        steps, pacer = rehearse(self._script, past, call_models=True), Pacer()
        tasks: dict[EffectRequest, asyncio.Task[None]] = {}
        try:
            while True:
                try:
                    rehearsal = next(steps)
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
                await (pacer.pause() if rehearsal is None else self._wait_for_models(rehearsal, tasks))
        finally:
            steps.close()
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)

    async def _wait_for_models(self, rehearsal: Rehearsal, tasks: dict[EffectRequest, "asyncio.Task[None]"]) -> None:
        """Until one answers, or a timer of the rehearsal's is due."""
        for request in tasks.keys() - rehearsal.calls.keys():
            tasks[request].cancel()
        for request in rehearsal.calls:
            if request not in tasks:
                call = self._call_model(request, rehearsal.past)
                tasks[request] = asyncio.create_task(call, context=request.context)
        running = [tasks[request] for request in rehearsal.calls]
        done, _ = await asyncio.wait(running, timeout=rehearsal.seconds_to_timer(), return_when="FIRST_COMPLETED")
        if not done:
            rehearsal.pass_time()
        for request in [it for it in rehearsal.calls if tasks.get(it) in done]:
            tasks.pop(request).result()
            rehearsal.answered(request)

    async def _call_model(self, request: EffectRequest, past: Past) -> None:
        await self._note(rehearsed(request), past)
        self.began(request)
        inputs: list[Input] = []
        await self._bodies.perform_gated(request, inputs.append)
        *chunks, result = (it.data for it in inputs)
        await self._note(rehearsed(request, result | {"chunks": chunks}), past)

    async def _note(self, note: Note, *others: Past) -> None:
        await self._store_note(note)
        for past in {self._past, *others}:
            past.learn(note)
