"""A live row of a batch that has a journal. It goes on from wherever an earlier worker left it."""

import asyncio
import datetime as dt
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial
from typing import Any

from attrs import evolve

from ...runtime import (
    CallboardError,
    Effect,
    RecordingError,
    Remote,
    ReplayError,
    ResumeError,
    Run,
    RunInUse,
    StoredRun,
    Transcript,
    live,
    replay,
    simulate,
)
from .._hosted_calls import HostedCalls
from .._stored import RunResult, RunSettings
from .._teams._results import result_in
from ._folder import TICK, CutOff, Recalled, RowUpdate, Unwritable, no_run
from ._journal import Allowance, BatchJournal
from ._row import Chunk, RowRun, known_usd, more_than

_ENDED = ("done", "failed", "cancelled")
_MODEL_CALLS = ("model_call", "model_price", "attachment_tokens")  # a recording does not say which effects are such
_IN_DOUBT = "It was cut off in an effect with repeatable=False. If that one may repeat, give --retry-failed."
_OUTGROWN = "Its part of the batch's cap ran out."
_WALL_SECONDS = 60.0  # the loop's clock may not count a machine's sleep


class JournaledRow(RowRun):
    """What a resumed run has spent before is `counted` already, and its allowance is that and the chunk's part.

    A run's arguments hold its first allowance for good. Its recording in the folder has the last, so that it replays.
    """

    def __init__(
        self, chunk: Chunk, number: int, request: str, part: Decimal | None, journal: BatchJournal, spooled: bool
    ) -> None:
        super().__init__(chunk, number, request, part)
        self._journal, self._part, self._spooled = journal, part, spooled
        self._cut_off = chunk.cut_off.get(number, CutOff(usd="0", doubts=[]))
        self._counted = Decimal(0)
        self._past: Transcript | None = None  # if the run was there already
        self._called = False  # whether it has let a call begin
        self._model_calls = set(_MODEL_CALLS)
        self._returns_short = False

    async def _live(self) -> RowUpdate:
        try:
            while (update := await self._attempt()) is None:
                await asyncio.sleep(TICK)
        except RecordingError as error:
            raise Unwritable(str(error).removesuffix(".")) from None
        return update

    async def _attempt(self) -> RowUpdate | None:
        """None while the run has another owner, as a worker that is dead or frozen is for a time."""
        await self._check_recall()
        stored = await asyncio.to_thread(self._journal.find, self._run_id)
        try:
            if stored is None:
                return await self._go_on(self._capped, {})
            return None if stored.status == "running" else await self._resume(stored)
        except ResumeError as error:
            if not isinstance(error, RunInUse) and stored is not None:
                raise
            # After a call, it is this worker that has lost the run, and the batch deals the row out again.
            return self._spent(self._peak) if self._called else None

    async def _check_recall(self) -> None:
        if not self._spooled and await asyncio.to_thread(self._journal.is_recalled, self._chunk.name):
            raise Recalled

    async def _resume(self, stored: StoredRun) -> RowUpdate:
        past = self._past = await asyncio.to_thread(self._journal.journal.transcript, stored.id)
        allowances = await asyncio.to_thread(self._journal.allowances, stored)
        first = self._with(allowances[0].usd)
        so_far = next(filter(None, (self._replayed(past, first, it.usd) for it in reversed(allowances))), None)
        # Code that does not repeat itself may pay for everything again, so then what was counted is written off.
        self._counted = self._peak = Decimal(self._cut_off["usd"] if so_far else 0)
        usd = None if self._part is None else self._counted + self._part
        if so_far is not None:
            before = self._allowance
            if before is not None and self._went_past_refusal(past):  # with more, it would go another way
                usd = before if usd is None else min(usd, before)
            is_more = before is not None and (usd is None or usd > before)
            if stored.status in _ENDED and not (_has_outgrown(so_far) and is_more):
                return self._ended(so_far, first, so_far.time)
            if self._usd > self._counted:  # it must be counted before anything is added to it
                return self._spent(self._usd)
            if not (is_more or usd == before or self._replayed(past, first, usd)):
                return self._wanting()
        given = Allowance(usd, self._counted, self._chunk.name)
        await asyncio.to_thread(self._journal.allow, stored, allowances, given)
        self._allowance = usd
        self._tell(self._spent(self._peak))
        return await self._go_on(first, {it.id: False for it in stored.questions if it.id in self._cut_off["doubts"]})

    def _returning(self, result: RunResult) -> RunResult:
        """A run that is done cannot be resumed, so one that its allowance has stopped fails instead."""
        if self._allowance is not None and self._was_refused(result["reason"]) and not self._returns_short:
            raise CallboardError(_OUTGROWN)
        return result

    def _went_past_refusal(self, transcript: Transcript) -> bool:
        lines = transcript.to_jsonl().decode().split("\n")
        seq = next((seq for seq, line in enumerate(lines) if self._was_refused(line)), len(lines))
        return any(event.seq > seq for event in transcript.filter("effect"))

    def _replayed(self, transcript: Transcript, first: RunSettings, usd: Decimal | None) -> Run[RunResult] | None:
        """None if the run was not made under this allowance, or by this code. Otherwise its spending is known."""
        accounts, self._accounts, self._allowance = self._accounts, [], usd
        run = replay(transcript, partial(self._main, instead=self._capped), first, check=False)
        if isinstance(run.error, ReplayError):
            self._accounts = accounts
            return None
        return run

    async def _go_on(self, first: RunSettings, answers: dict[str, Any]) -> RowUpdate:
        main = self._journal.named(self._main, instead=self._capped)

        async def resume(**options: Any) -> Run[RunResult]:
            self._accounts = []
            journal, seed = self._journal.journal, self._seed
            return await live(main, first, journal=journal, run_id=self._run_id, seed=seed, check=False, **options)

        began = asyncio.get_running_loop().time() - (self._past.events[-1].time if self._past else 0)
        run = await resume(answers=answers)
        while run.status == "waiting":
            if doubts := [it.id for it in run.questions if it.effect]:  # it waits in the journal for --retry-failed
                result = no_run(_IN_DOUBT, usage=self._usage)
                return self._spent(self._usd) | {"result": result, "resumes": True, "doubts": doubts}
            wakes_at = (await asyncio.to_thread(self._journal.journal.run, self._run_id)).wakes_at
            if run.questions or wakes_at is None:
                (remote := Remote()).cancel(_nobody_for(run))
                run = await resume(remote=remote)
            else:
                left = (wakes_at - dt.datetime.now(dt.UTC)).total_seconds()
                await asyncio.sleep(min(left, _WALL_SECONDS) if left > 0 else TICK)  # the database's clock may lag
                run = await resume()
        if len(self._accounts) != 1:  # it was rehearsed, or another owner has ended it
            self._replayed(run.transcript, first, self._allowance)
        return self._ended(run, first, asyncio.get_running_loop().time() - began)

    @asynccontextmanager
    async def _admitted(self, effect: Effect[..., Any], slots: asyncio.Semaphore) -> AsyncIterator[None]:
        """The journal has the call already, so it counts as made even while it waits for a slot."""
        if (usd := max(known_usd(account.usage) for account in self._accounts)) > self._peak:
            self._peak = usd
            self._tell(self._spent(usd))
        if not self._called:  # now that the run is in the journal, where a batch that recalls the chunk will look
            await self._check_recall()
        self._called = True
        if effect.model_call and effect.repeatable:
            self._model_calls.add(effect.name)
        async with slots:
            yield

    def _spent(self, usd: Decimal) -> RowUpdate:
        update = RowUpdate(row=self._number, usd=str(usd))
        return update if self._past is None else update | {"counted": str(self._counted)}

    def crashed(self, error: BaseException) -> RowUpdate:
        return super().crashed(error) | self._spent(max(self._usd, self._peak))

    def _wanting(self) -> RowUpdate:
        """It has no result, and is to be resumed with more money, since it cannot even come to where it was."""
        need = more_than(self._part or Decimal(0))
        return self._spent(self._counted) | {"need": need, "short": True, "resumes": True}

    def _ended(self, run: Run[RunResult], first: RunSettings, seconds: float) -> RowUpdate:
        resumes = _has_outgrown(run) and not self._went_past_refusal(run.transcript)
        if _has_outgrown(run):
            run = self._as_returned(run, first)
        if (past := self._past) is not None:
            run = evolve(run, transcript=self._with_last_allowance(run.transcript))
            self._acted |= self._has_acted(past)
            if _calls(past) - _calls(run.transcript):  # it went another way, and its cost leaves those out
                self._counted = Decimal(0)
        self._acted &= not resumes
        update = self._live_update(run, seconds) | self._spent(self._usd)
        if past is not None and not update.get("short"):
            del update["need"]  # with its lost calls, it says little about other rows
        return update | {"resumes": True} if resumes else update

    def _has_acted(self, past: Transcript) -> bool:
        hosted = HostedCalls()
        return any(
            call.name == "http" if (call := hosted.follow(it)) else it.data["name"] not in self._model_calls
            for it in past.filter("effect")
        )

    def _as_returned(self, run: Run[RunResult], first: RunSettings) -> Run[RunResult]:
        """An outgrown run, as it is without a journal. This replay parts from it only where it failed."""
        self._returns_short = True
        whole = replay(run.transcript, partial(self._main, instead=self._capped), first, check=False).transcript
        self._accounts.pop()
        if (result := result_in(whole))["stop"] == "interrupted" or _calls(whole) != _calls(run.transcript):
            return run  # its code does not repeat itself
        return evolve(run, result=result, error=None, transcript=whole)

    def _with_last_allowance(self, transcript: Transcript) -> Transcript:
        empty = simulate(lambda settings: None, self._capped, seed=self._seed).transcript
        header, events = empty.to_jsonl().partition(b"\n")[0], transcript.to_jsonl().partition(b"\n")[2]
        return Transcript.from_jsonl(b"\n".join([header, events]))


def _has_outgrown(run: Run[RunResult]) -> bool:
    return type(run.error) is CallboardError and str(run.error) == _OUTGROWN


def _calls(transcript: Transcript) -> set[tuple[str, int]]:
    return {(event.data["id"], event.data["attempt"]) for event in transcript.filter("effect")}


def _nobody_for(run: Run[RunResult]) -> str:
    if run.questions:
        return f"It asked {run.questions[0].text!r}, and nobody can answer."
    return "It waits in receive(), and nobody can send."
