import math
from collections.abc import Sequence
from typing import Any

from attrs import field, frozen

from ..actors import Attachment, Choice, Context, Handoff, Member, Note, Outcome, Pattern, Review, Stop, member_names
from ..runtime._core import check_count
from ._parts._board import Blackboard, Entry, detect_stall
from ._parts._building import RangeOf, TurnRange, all_of, check_known, listed, one_of, repeated
from ._parts._bus import MessageBus, Post
from ._parts._crew import DONE, check_crew, check_not_done, conclude, report, roster, seat_crew, sentences
from ._parts._stops import cause, flag_if_stopped, stopped_by, usable
from ._stored import flag, record_route, stored

_DECIDE = """Choose the worker who should act next, or "done" if the latest result answers the task.
The worker sees only the task and your reasoning, so put there all that it needs.
{roster}"""
_SCORE = "Review this answer, and give it a score from 0 to 1."


@stored
@frozen
class SupervisorDetail:
    """A supervisor's record. `turns` counts the supervisor's decisions, and `posts` is what went over the bus."""

    turns: int
    posts: tuple[Post, ...]


@stored
@frozen
class MapDetail:
    """Each worker's outcome and score, in declared order. A score is None if there was no answer, or no review."""

    outcomes: tuple[Outcome, ...]
    scores: tuple[float | None, ...]
    winner: str | None


@stored
@frozen
class Supervisor(Pattern[Any, SupervisorDetail]):
    """The supervisor reads all work so far, and replies "<worker>: <note>" or "done". The latest result is the answer.

    A worker sees only the task and its note. It is stalled once `stall_window` handoffs in a row
    have each repeated an earlier one and got the same result; None turns that off.

    `max_turns` caps the supervisor's decisions. `critic` is only for `map`, which asks all workers at once.
    """

    supervisor: Member
    workers: tuple[Member, ...] = field(converter=listed)
    max_turns: int = field(default=10, kw_only=True)
    stall_window: int | None = field(default=2, kw_only=True)
    critic: Member | None = field(default=None, kw_only=True)  # for `map`

    def __attrs_post_init__(self) -> None:
        check_not_done(check_crew(self, "worker", self.workers, self.supervisor, self.critic or self.supervisor))
        check_count("max_turns", self.max_turns)
        if self.stall_window is not None:
            check_count("stall_window", self.stall_window)

    def make_handoff(self, target: str, note: str = "") -> Handoff:
        """A reply for the supervisor's policy to give. An unknown target is a ValueError."""
        check_known("The target of the handoff", target, member_names(self.workers))
        return Handoff(target, note)

    async def map(self, task: str | Attachment | Sequence[str | Attachment]) -> Outcome[Any, MapDetail]:
        """Gives one task to all workers at once. The critic, or else the supervisor, scores each, and the best wins."""
        critic = self.critic or self.supervisor
        return await Map(self.workers, critic, name=self.name, budget=self.budget, guardrails=self.guardrails)(task)

    def turn_range(self, of: RangeOf) -> TurnRange:
        decision, work = of(self.supervisor), one_of(*map(of, self.workers))
        return all_of(repeated(decision, 1, self.max_turns), repeated(work, 0, self.max_turns))

    async def run(self, task: str, context: Context) -> Outcome:
        workers, (supervisor,) = seat_crew(context, self.workers, self.supervisor)
        state: list[Note] = []
        posts: list[Post] = []
        writes: list[Entry] = []
        troubles: list[str] = []
        answer, turns = None, 0
        context.keep(None, lambda: SupervisorDetail(turns, tuple(posts)))
        brief, options = _DECIDE.format(roster=roster(self.workers)), [*workers, DONE]
        with Blackboard() as board, MessageBus() as bus:
            while turns < self.max_turns:
                decision = await context.ask(
                    supervisor, task, instruction=brief, inputs=state, expects=Choice, options=options, handoffs=workers
                )
                if not decision.done:
                    return stopped_by(decision)
                turns += 1
                said = decision.answer
                name, note = (said.target, said.note) if isinstance(said, Handoff) else (said.name, said.reasoning)
                record_route(name, note, options)
                calls = decision.usage.model_calls
                if name == DONE:
                    posts.append(await bus.post(supervisor.name, "user", DONE, note, model_calls=calls))
                    return conclude(answer, note, troubles)

                posts.append(await bus.post(supervisor.name, name, "handoff", note, model_calls=calls))
                handoff = [Note(supervisor.name, "handoff", note)] if note else []
                work = await context.ask(workers[name], task, inputs=handoff, remember=False)
                if usable(work):
                    context.keep(answer := work.answer)
                if not work.done:
                    troubles.append(cause(work))
                result, calls = report(work, "result"), work.usage.model_calls
                state += [Note(supervisor.name, "handoff", _title(name, note)), result]
                posts.append(await bus.post(name, supervisor.name, result.kind, result.text, model_calls=calls))
                given = [result.text, *result.attachments] if result.attachments else result.text
                writes.append(await board.write(_title(name, note), given, name))
                if self.stall_window and detect_stall(writes, self.stall_window):
                    why = f"{supervisor.name} keeps handing out the same work, and {name} gives the same result."
                    return Outcome(answer, Stop.STALLED, sentences(why, *troubles))
        why = f"{supervisor.name} did not say done in {turns} turns (max_turns)."
        return Outcome(answer, Stop.LIMIT, sentences(why, *troubles))


def _title(worker: str, note: str) -> str:
    return f"{worker}: {note}" if note else worker


@stored
@frozen
class Map(Pattern[Any, MapDetail]):
    """The highest score wins, and of equals the first worker. A review without a score counts as 1 or 0."""

    workers: tuple[Member, ...]
    critic: Member

    async def run(self, task: str, context: Context) -> Outcome:
        workers, (critic,) = seat_crew(context, self.workers, self.critic)
        outcomes: list[Outcome] = []
        scores: dict[str, float] = {}

        def best() -> Any:
            work = [outcome for outcome in outcomes if usable(outcome)]
            return max(work, key=lambda outcome: scores.get(outcome.member, -math.inf)).answer if work else None

        def detail() -> MapDetail:
            winner = max(scores, key=scores.__getitem__, default=None)
            return MapDetail(tuple(outcomes), tuple(scores.get(outcome.member) for outcome in outcomes), winner)

        context.keep(best, detail)
        outcomes += await context.gather(context.ask(seat, task, remember=False) for seat in workers.values())
        troubles = [cause(outcome) for outcome in outcomes if not outcome.done]
        for outcome in outcomes:  # one at a time, so that the critic's turns come in declared order
            flag_if_stopped(outcome)
            if not usable(outcome):
                continue
            inputs = [outcome.note("candidate")]
            review = await context.ask(critic, task, instruction=_SCORE, inputs=inputs, expects=Review, remember=False)
            if review.done:
                score = review.answer.score
                scores[outcome.member] = float(review.answer.approved if score is None else score)
            else:
                troubles.append(cause(review))
                flag(f"The answer of {outcome.member} has no score. {troubles[-1]}")
        return Outcome(best(), Stop.DONE if scores else Stop.FAILED, sentences(*troubles))
