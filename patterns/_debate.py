import re
from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

from attrs import field, frozen

from ..actors import Attachment, Choice, Context, Member, Note, Outcome, Pattern, Seat, Stop, member_names, read_vote
from ..runtime._core import check_count
from ._parts._building import RangeOf, TurnRange, all_of, check_known, check_timeout, listed, mistake, repeated
from ._parts._stops import Message, carrying, cause, ended_by, flag_if_stopped, stopped_by, usable
from ._stored import flag, record_vote, stored

_VOTE_LINE = re.compile(r"\bvote[*_ ]*:(.*)", re.IGNORECASE)


@stored
@frozen
class Statement:
    round: int  # from 1
    speaker: str
    text: str


@stored
@frozen
class DebateDetail:
    """What was said in a debate, and how it was decided."""

    statements: tuple[Statement, ...]  # by round, and then in declared order
    failures: tuple[str, ...] = ()
    ballots: tuple[tuple[str, str | None], ...] = ()  # None for an abstention
    winner: str | None = None


def _stances(stances: Mapping[str, str]) -> Mapping[str, str]:
    if not isinstance(stances, Mapping):
        raise TypeError("stances maps a participant's name to its side, as in {'pro': 'for the annual plan'}.")
    return MappingProxyType(dict(stances))


@stored
@frozen
class Debate(Pattern[Any, DebateDetail]):
    """In each round all participants speak at once, and each sees every earlier round. Then, by `decide`:

    - "verdict", the default with a moderator: the moderator writes the answer.
    - "winner": the moderator's answer is a `Choice` among `options`, or else among the participants.
    - "vote", the default without one: the last statements end with a vote, among `options` if there are any, and
      a tie goes to the earliest. A moderator writes the result up. With none, the answer is the winning option, or
      without options the first statement on the winning side.

    A participant that fails, or takes over `timeout` seconds, is flagged and misses that round.

    `stances` maps a participant's name to the side that it must argue. A vote is a last line "Vote: X", and a tie is
    flagged. `detail` has `statements`, `failures`, `ballots` and `winner`.
    """

    participants: tuple[Member, ...] = field(converter=listed)
    moderator: Member | None = None
    rounds: int = 2
    stances: Mapping[str, str] = field(factory=dict, converter=_stances, kw_only=True, hash=False)
    decide: Literal["verdict", "winner", "vote"] | None = field(default=None, kw_only=True)
    options: tuple[str, ...] = field(default=(), converter=listed, kw_only=True)
    timeout: float | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not self.participants:
            raise ValueError("A Debate needs at least one participant.")
        check_count("rounds", self.rounds)
        speakers = self._names()[: len(self.participants)]
        for name in self.stances:
            check_known("A key of stances", name, speakers, "stances")
        check_known("decide", self._rule, ["verdict", "winner", "vote"])
        if self.moderator is None and self._rule != "vote":
            said = f"decide={self.decide!r} needs a moderator. Give one, or use decide='vote'."
            raise mistake(said, "decide", "moderator")
        if self.options and self._rule == "verdict":
            said = "A verdict is free text. To choose among options, use decide='winner' or decide='vote'."
            raise mistake(said, "options")
        names = {option.casefold() for option in self.options if isinstance(option, str) and option.strip()}
        if len(names) != len(self.options):
            raise mistake(f"options must be different names, not {list(self.options)}.", "options")
        check_timeout(self.timeout)

    async def run(self, task: str, context: Context) -> Outcome:
        seats = [context.spawn(member, name=name) for member, name in zip(self._members, self._names(), strict=True)]
        speakers = seats[: len(self.participants)]
        log = _DebateLog([seat.name for seat in speakers])
        context.keep(log.latest, log.detail)

        @stored
        async def speak(seat: Seat, round: int) -> Outcome:
            brief = self._brief(seat.name, round)
            said = await context.ask(seat, task, instruction=brief, inputs=log.notes, timeout=self.timeout)
            flag_if_stopped(said)
            log.rounds[-1][seat.name] = said
            return said

        for round in range(1, self.rounds + 1):
            log.rounds.append({})
            said = await context.gather([speak(seat, round) for seat in speakers])
            if context.out_of_budget:  # half a round must not be put to the vote
                return Outcome(None, Stop.BUDGET)
            if not any(map(usable, said)):
                return stopped_by(said[0])
            log.notes += tuple(each.note("statement") for _, each in log.in_order(round) if usable(each))

        if self._rule == "vote":
            return await self._count(task, context, log, seats[len(speakers) :])
        if self._rule == "verdict":
            brief = "The debate is over. Weigh what each side said, and give your answer to the task."
            return ended_by(await context.ask(seats[-1], task, instruction=brief, inputs=log.notes))
        options = self.options or list(dict.fromkeys(each.speaker for each in log.statements()))
        brief = f"The debate is over. Choose the winner, and say why: {', '.join(options)}."
        pick = await context.ask(seats[-1], task, instruction=brief, inputs=log.notes, expects=Choice, options=options)
        if not pick.done:
            return stopped_by(pick)
        log.winner = pick.answer.name
        return Outcome(pick.answer)

    async def _count(self, task: str, context: Context, log: "_DebateLog", moderators: list[Seat]) -> Outcome:
        last = {said.member: said.note("statement") for _, said in log.in_order(self.rounds) if usable(said)}
        log.ballots = _ballots(log.speakers, last, self.options)
        tally = Counter(vote for _, vote in log.ballots if vote is not None).most_common()  # ties stay in order
        log.winner = tally[0][0] if tally else None
        tied = len(tally) > 1 and tally[0][1] == tally[1][1]
        reading = "no votes" if not tally else "a tie, which goes to the earliest ballot" if tied else "most votes"
        record_vote(log.ballots, log.winner, reading, "")
        if not tally:
            return Outcome(None, Stop.FAILED, f"No statement of the last round voted for: {', '.join(self.options)}.")
        if tied:
            flag(f"The vote was {reading}.")
        first = next(voter for voter, vote in log.ballots if vote == log.winner)
        answer = log.winner if self.options else carrying(last[first].text, [last[first].attachments])
        if not moderators:
            return Outcome(answer)
        context.keep(answer)
        notes = [*log.notes, Note(self.name, "tally", "\n".join(f"{vote}: {n}" for vote, n in tally))]
        brief = "The votes are counted, and the first in the tally has won. Give that answer, with its best reasons."
        return ended_by(await context.ask(moderators[0], task, instruction=brief, inputs=notes))

    def turn_range(self, of: RangeOf) -> TurnRange:
        arguing = repeated(all_of(*map(of, self.participants)), self.rounds, self.rounds)
        return arguing if self.moderator is None else all_of(arguing, of(self.moderator))

    @property
    def _members(self) -> tuple[Member, ...]:
        return self.participants if self.moderator is None else (*self.participants, self.moderator)

    @property
    def _rule(self) -> str:
        return self.decide or ("vote" if self.moderator is None else "verdict")

    def _names(self) -> list[str]:
        return member_names(self._members)

    def _brief(self, speaker: str, round: int) -> str:
        parts = [f"You are {speaker}, in round {round} of {self.rounds} of a debate."]
        if speaker in self.stances:
            parts.append(f"Your stance: {self.stances[speaker]}")
        parts.append("Make your case." if round == 1 else "Answer what the others said, and concede what is right.")
        if round == self.rounds and self._rule == "vote":
            vote = f"one of: {', '.join(self.options)}" if self.options else "your final answer in a few words"
            parts.append(f"End with a line 'Vote: ' and {vote}.")
        return "\n".join(parts)


class _DebateLog:
    """What has been said. It is read in declared order, whoever finished first."""

    def __init__(self, speakers: list[str]) -> None:
        self.speakers = speakers
        self.rounds: list[dict[str, Outcome]] = []
        self.notes: tuple[Note, ...] = ()  # the statements of the rounds that have ended
        self.ballots: tuple[tuple[str, str | None], ...] = ()
        self.winner: str | None = None

    def in_order(self, first: int = 1) -> list[tuple[int, Outcome]]:
        rounds = enumerate(self.rounds[first - 1 :], first)
        return [(round, said[name]) for round, said in rounds for name in self.speakers if name in said]

    def statements(self) -> tuple[Statement, ...]:
        return tuple(Statement(round, said.member, said.text) for round, said in self.in_order() if usable(said))

    def latest(self) -> Message | None:
        """Each speaker's latest statement, which is the work so far until there is a decision."""
        last = {said.member: said for _, said in self.in_order() if usable(said)}.values()
        return carrying("\n".join(f"{it.member}: {it.text}" for it in last), (it.answer for it in last)) or None

    def detail(self) -> DebateDetail:
        failures = tuple(f"In round {round}, {cause(said)}" for round, said in self.in_order() if not said.done)
        return DebateDetail(self.statements(), failures, self.ballots, self.winner)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip(".!'\"`*")


def _ballots(voters: list[str], said: Mapping[str, Note], options: Sequence[str]) -> tuple[tuple[str, str | None], ...]:
    spellings: dict[str, str] = {}
    namesakes: dict[str, dict[tuple[Attachment, ...], str]] = {}  # votes in the same words, for different files
    bare = {_plain(option): option for option in options}

    def vote(voter: str) -> str | None:
        statement = said[voter].text
        if options:
            return read_vote(statement, options) or bare.get(_plain(statement))
        text = [statement, *_VOTE_LINE.findall(statement)][-1].strip(" \t\r\n*_")
        spelt = spellings.setdefault(_plain(text), text)
        if files := tuple(it for it in said[voter].attachments if str(it) in text):
            others = namesakes.setdefault(spelt, {})
            return others.setdefault(files, f"{spelt} (from {voter})" if others else spelt)
        return spelt or None

    return tuple((voter, vote(voter) if voter in said else None) for voter in voters)
