"""What a search gives back, and how it tells a departure in words."""

from collections import Counter

from attrs import field, frozen

from ..._effects import Input
from ..._errors import describe_error
from ..._transcript import Transcript, printable
from ._schedule import NETWORK_FAULTS, Departure, Partition
from ._scheduler import SearchScheduler
from ._strategy import Move


@frozen
class Failure:
    """A run that failed, shrunk. `simulate(main, ..., schedule=failure.schedule)` makes it again.

    `departures` tells, in words, where it differs from the default run.
    """

    error: BaseException
    schedule: str
    departures: tuple[str, ...]
    transcript: Transcript = field(repr=False)
    default_transcript: Transcript = field(repr=False)

    def __str__(self) -> str:
        return "\n".join([describe_error(self.error), *getattr(self.error, "__notes__", ())])


@frozen
class Report:
    """What a search found.

    `runs` counts up to the first failure. `complete` means that an exhaustive search left nothing untried.
    """

    runs: int
    complete: bool
    failure: Failure | None

    def __str__(self) -> str:
        if self.failure is not None:
            return str(self.failure)
        runs = f"{self.runs:,} run{'s' * (self.runs != 1)}"
        return f"No failure in {runs}, {'which is all there are' if self.complete else 'though there may be others'}."


def in_words(departure: Departure, scheduler: SearchScheduler) -> str:
    kind, name, detail = departure
    moves = {move.name: move for move in (*scheduler.moves, *scheduler.left)}
    place, _, number = name.rpartition("#")
    again = "" if number == "1" else f" (time {number})"
    what = _what(moves[name], moves) if name in moves else place + again
    if kind == "hold":
        return printable(_passing(moves[name], detail, scheduler, moves) if name in moves else _task(name, scheduler))
    if kind in NETWORK_FAULTS:
        return printable(_mishap(departure, what, _short(moves[name].step.owner.path)))
    to = f" {'to' if kind == 'late' else 'for'} {_short(moves[name].step.owner.path)}" if name in moves else ""
    return printable(
        {
            "choose": f"{what} was alternative {int(detail) + 1 if kind == 'choose' else 0}",
            "late": f"{what}{to} was {detail} s late",
            "slow": f"{what}{to} took {detail} s longer",
            "error": f"the effect {what} {f'got HTTP {detail}' if detail else 'failed'} without acting",
            "timeout": f"{what}{to} was lost to a timeout{', after the effect had acted' * (name in moves)}",
            "unreadable": f"{place} gave an unreadable reply{again}",
            "cut_off": f"{place} gave a reply that was cut off{again}",
            "crash": f"there was a crash of {what}",
            "resume": f"the process died during the effect {what}, and the run was resumed",
        }[kind]
    )


def _mishap(fault: Departure, message: str, receiver: str) -> str:
    if fault.kind == "drop":
        return f"{message} was lost on its way to {receiver}"
    if fault.kind == "duplicate":
        return f"{message} was sent to {receiver} twice" + f", and the copy took {fault.detail} s" * bool(fault.detail)
    seconds, paths = Partition.read(fault.detail)
    *others, last = map(_short, paths)
    group = f"{', '.join(others)} and {last} were" if others else f"{last} was"
    return f"{group} cut off from the rest for {seconds} s, as {message} was on its way to {receiver}"


def _passing(held: Move, until: str, scheduler: SearchScheduler, moves: dict[str, Move]) -> str:
    """Names a step that passed the held one: if there is one, a step that it does not commute with."""
    ran = scheduler.moves
    before = ran[: ran.index(held)] if held in ran else ran
    passers = [move for move in before if move.rank > held.rank and move.channel != held.channel]
    rivals = [move for move in passers if move.touched & held.touched]
    first = moves[until] if until in moves and (moves[until] in rivals or not rivals) else None
    first = first or next(iter(rivals or passers[::-1]), None)
    owner = _short(held.step.owner.path)
    if first is None:
        return f"{_what(held, moves)} was held back from {owner}"
    where = "" if first.step.owner is held.step.owner else f" reached {owner}"
    return f"{_what(first, moves)} reached {_short(first.step.owner.path)} before {_what(held, moves)}{where}"


def _what(move: Move, moves: dict[str, Move]) -> str:
    """The step, with its sender and its number only if it could be taken for another."""
    step, text = move.step, move.step.describe()
    alike = Counter(m.step.sender for m in moves.values() if m.step.owner is step.owner and m.step.describe() == text)
    if alike[step.sender] > 1:
        text += f" {step.request.id.rpartition(':')[2]}" if isinstance(step, Input) else f" {move.name.split('#')[-1]}"
    return f"{text} from {_short(step.sender.path)}" if step.sender and len(alike) > 1 else text


def _task(name: str, scheduler: SearchScheduler) -> str:
    order = next((order for _, order in scheduler.groups if name in order[1:]), None)
    if order is None:
        return f"{name} was held back"
    return f"{_short(order[order.index(name) - 1])} ran before {_short(name)}".replace(":task ", "'s task ")


def _short(path: str) -> str:
    return path.removeprefix("main/")
