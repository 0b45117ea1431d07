from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, StrEnum
from types import MappingProxyType
from typing import Any

from attrs import evolve, field, frozen

from ..actors import Context, Member, Note, Outcome, Pattern, Stop, Verdict, member_names, read_vote
from ._parts._building import RangeOf, TurnRange, all_of, check_timeout, listed, mistake
from ._parts._stops import Message, carrying
from ._stored import flag, record_vote, stored

_VOTE = 'End your report with a line "Vote: X", where X is one of: {}.'
_COMBINE = "Combine the reports into one answer."
_JUDGE = "Weigh the reports and the tally, and give your verdict."


@stored
class Reading(StrEnum):
    """How a verdict stands to the votes."""

    AGREES = "agrees with the majority"
    JUSTIFIED = "justified departure"
    UNEXPLAINED = "unexplained override"
    NO_MAJORITY = "no majority"


@stored
@frozen
class EnsembleDetail:
    """An ensemble's reports, votes and verdict.

    `reports` and `votes` are in declared order, and a vote of None is an abstention.

    `tally` counts directions. `majority` is the one with more than half of the votes cast.
    """

    reports: tuple[Outcome, ...]
    # Pairs, so that the detail is immutable and travels up a team without being copied.
    ballots: tuple[tuple[str, str | None], ...] = ()
    counts: tuple[tuple[str, int], ...] = ()
    majority: str | None = None
    verdict: Verdict | None = None
    reading: Reading | None = None

    @property
    def votes(self) -> dict[str, str | None]:
        return dict(self.ballots)

    @property
    def tally(self) -> dict[str, int]:
        return dict(self.counts)

    @property
    def flagged(self) -> bool:
        return self.reading is Reading.UNEXPLAINED


def _scale(scale: Mapping[Any, Any] | Iterable[Any] | None) -> Mapping[str, str] | None:
    if scale is None:
        return None
    if isinstance(scale, str) or not isinstance(scale, Iterable):
        raise TypeError(f"A scale is a list of values, or a dict from each value to its direction, not {scale!r}.")
    pairs = list(scale.items()) if isinstance(scale, Mapping) else [(value, value) for value in scale]
    directions = {_label(value): _label(direction) for value, direction in pairs}
    if len(pairs) < 2 or len({value.casefold() for value in directions}) < len(pairs):
        raise mistake(f"A scale needs two or more values that differ by more than case, not {scale!r}.", "scale")
    return MappingProxyType(directions)


def _label(value: Any) -> str:
    if isinstance(value, Enum):
        value = value.value if isinstance(value.value, str) else value.name
    if type(value) not in (str, int) or not str(value).strip():
        raise mistake(f"The values of a scale are words or whole numbers, not {value!r}.", "scale")
    return str(value)


@stored
@frozen
class Ensemble(Pattern[Any, EnsembleDetail]):
    """Asks all members at once. None sees another's work; the aggregator sees all of it, in declared order.

    With a `scale`, such as `{"Strong Buy": "Buy", "Buy": "Buy", "Sell": "Sell"}`, each report ends
    with a vote and the answer is a `Verdict`. `timeout` is for each member. It fails as soon as fewer than
    `quorum` members can still report, or, with `fail_fast`, as soon as one cannot.

    A scale is a list of values, or a mapping from each value to its direction, and a vote is a last line "Vote: X".
    Code compares the verdict with the majority: `detail.reading` says how they stand, and `detail.flagged` is true for
    an override that gives no reason.
    """

    members: tuple[Member, ...] = field(converter=listed)
    aggregator: Member
    scale: Mapping[str, str] | None = field(default=None, kw_only=True, converter=_scale, hash=False)
    timeout: float | None = field(default=None, kw_only=True)
    quorum: int = field(default=1, kw_only=True)
    fail_fast: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not self.members:
            raise ValueError("An Ensemble needs at least one member.")
        member_names([*self.members, self.aggregator])
        if type(self.quorum) is not int or not 1 <= self.quorum <= len(self.members):
            said = f"quorum must be from 1 to the {len(self.members)} members, not {self.quorum!r}."
            raise mistake(said, "quorum", "members")
        if self.fail_fast and self.quorum not in (1, len(self.members)):
            said = "fail_fast needs every member to report, so it cannot go with a quorum. Choose one."
            raise mistake(said, "fail_fast")
        check_timeout(self.timeout)

    async def run(self, task: str, context: Context) -> Outcome:
        *names, lead = member_names([*self.members, self.aggregator])
        needed = len(names) if self.fail_fast else self.quorum
        reports = await self._collect(task, context, names, needed)
        detail, work = self._count(reports), _work(reports)
        context.keep(work, detail)
        missing = [f"{report.member} ({report.stop}): {report.reason}" for report in reports if not _reported(report)]
        if len(names) - len(missing) < needed:
            problem = f"{needed} of {len(names)} members had to report. No report from {' '.join(missing)}"
            late = all(report.stop is Stop.TIMEOUT for report in reports if not _reported(report))
            return Outcome(work, Stop.TIMEOUT if late else Stop.FAILED, problem, detail)
        for text in missing:
            flag(f"No report from {text}")
        result = await context.ask(
            context.spawn(self.aggregator, name=lead),
            task,
            instruction=_JUDGE if self.scale else _COMBINE,
            inputs=[*map(_note, reports), *([Note(self.name, "tally", _tally_text(detail))] if self.scale else [])],
            expects=Verdict if self.scale else None,
            options=self.scale or (),
        )
        if self.scale:
            detail = self._judge(detail, result)
        if result.done:
            return Outcome(result.answer, detail=detail)
        answer = work if result.answer is None else result.answer
        return Outcome(answer, result.stop, f"{lead}: {result.reason}", detail)

    def turn_range(self, of: RangeOf) -> TurnRange:
        return all_of(*map(of, self.members), of(self.aggregator))

    async def _collect(self, task: str, context: Context, names: list[str], needed: int) -> list[Outcome]:
        instruction = _VOTE.format(", ".join(self.scale)) if self.scale else ""
        ended: dict[str, Outcome] = {}
        spare = len(names) - needed

        def so_far() -> list[Outcome]:
            return [ended[name] for name in names if name in ended]

        @stored
        async def report(member: Member, name: str) -> Outcome:
            nonlocal spare
            seat = context.spawn(member, name=name)
            ended[name] = await context.ask(seat, task, instruction=instruction, timeout=self.timeout)
            spare -= not _reported(ended[name])
            return ended[name]

        context.keep(lambda: _work(so_far()), lambda: self._count(so_far()))
        reports = await context.gather(map(report, self.members, names), until=lambda _: spare < 0)
        return [it if it.member else evolve(it, member=name) for it, name in zip(reports, names, strict=True)]

    def _count(self, reports: Sequence[Outcome]) -> EnsembleDetail:
        if not self.scale:
            return EnsembleDetail(tuple(reports))
        votes = {it.member: read_vote(it.answer, list(self.scale)) if _reported(it) else None for it in reports}
        cast = [self.scale[vote] for vote in votes.values() if vote is not None]
        tally = {direction: cast.count(direction) for direction in self.scale.values()}
        majority = next((direction for direction, count in tally.items() if 2 * count > len(cast)), None)
        return EnsembleDetail(tuple(reports), tuple(votes.items()), tuple(tally.items()), majority)

    def _judge(self, detail: EnsembleDetail, result: Outcome) -> EnsembleDetail:
        if not result.done or self.scale is None:
            record_vote(detail.ballots, None, "no verdict", result.reason)
            return detail
        verdict: Verdict = result.answer
        if detail.majority is None:
            reading = Reading.NO_MAJORITY
        elif self.scale[verdict.value] == detail.majority:
            reading = Reading.AGREES
        else:
            reading = Reading.JUSTIFIED if verdict.reason.strip() else Reading.UNEXPLAINED
        record_vote(detail.ballots, verdict.value, reading.value, verdict.reason)
        if reading is Reading.UNEXPLAINED:
            text = f"{result.member} ruled {verdict.value} against a majority for {detail.majority}, with no reason."
            flag(f"Unexplained override: {text}")
        return evolve(detail, verdict=verdict, reading=reading)


def _reported(report: Outcome) -> bool:
    """A member that stopped at a cap of its own still reports what it has."""
    return report.answer is not None and report.stop not in (Stop.FAILED, Stop.TIMEOUT)


def _note(report: Outcome) -> Note:
    if not _reported(report):
        return Note(report.member, "failure", f"No report ({report.stop}). {report.reason}")
    note = report.note("report")
    return note if report.done else evolve(note, text=f"(Unfinished. {report.reason})\n{note.text}")


def _work(reports: Sequence[Outcome]) -> Message | None:
    given = list(filter(_reported, reports))
    return carrying("\n\n".join(f"{it.member}: {it.text}" for it in given), (it.answer for it in given)) or None


def _tally_text(detail: EnsembleDetail) -> str:
    votes = ", ".join(f"{name}: {vote or 'abstained'}" for name, vote in detail.votes.items())
    counts = ", ".join(f"{direction} {count}" for direction, count in detail.tally.items())
    return f"{votes}\nTally: {counts}\nMajority: {detail.majority or 'none'}"
