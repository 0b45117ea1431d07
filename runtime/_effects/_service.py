"""The effects of a run that outlives its process: sleeping by the wall, and reading its session's last result."""

import datetime as dt
from typing import Any, TypeVar, overload

from .. import _stored as stored
from .._errors import RecordingError, check_seconds
from .._values import decode_as
from ._body import read_previous
from ._boundary import EffectRequest, Input
from ._effects import LONGEST_WAIT, Effect, Receiving, Traits, refuse_in_body

T = TypeVar("T")


def _sleeps(seconds: float | None = None, until: dt.datetime | None = None) -> None:
    """The signature of `wall_sleep`."""


class Sleeping(Receiving):
    _kind = "sleep"

    def __init__(self, seconds: float | None, until: dt.datetime | None) -> None:
        super().__init__(_sleeps, stored.WALL_SLEEP, type(None), seconds)
        self.until = until

    def deadline(self, began: float) -> float | None:
        if self.until is None:
            return super().deadline(began)
        return wall if (wall := self.until.timestamp()) - began < LONGEST_WAIT else None

    def expiry(self, request: EffectRequest) -> Input:
        return Input(request, "result", {"value": None})


async def wall_sleep(until: float | dt.timedelta | dt.datetime) -> None:
    """Waits for so many seconds of wall time, or until a date. A journaled run leaves memory meanwhile.

    It takes a number, a `timedelta`, or a `datetime` with its zone. Over 100 years is for ever. Time is by the
    database's clock, and a restart does not begin the sleep again. Its length is recorded, so changing that is a change
    of code.

    A sleep counts from when the code reaches it, so an outage shifts those that follow. To keep to a timetable, sleep
    until a date. A run that wakes late gets its mail and its deadlines in the order in which they came about.

    Under `live` with a journal, the run returns as "waiting". A worker goes on with it, or the same call does after
    `StoredRun.wakes_at`. In a simulation it is virtual time, and a date counts from the last that `wall_time` gave, or
    from its stand-in.
    """
    refuse_in_body("wall_sleep()")
    if not isinstance(until, dt.datetime):
        seconds = max(0.0, until.total_seconds()) if isinstance(until, dt.timedelta) else until
        if not isinstance(seconds, (int, float)):
            raise TypeError(f"wall_sleep takes seconds, a timedelta or a datetime, not {seconds!r}.")
        check_seconds("The length of a wall_sleep", seconds)
        await Sleeping(seconds, None)(seconds=float(seconds))
    elif until.utcoffset() is None:
        raise ValueError(f"{until} has no time zone, and workers' zones may differ. Give it one, such as datetime.UTC.")
    else:
        await Sleeping(None, until)(until=until)


@overload
async def previous_result() -> Any: ...
@overload
async def previous_result(expects: type[T], /) -> T | None: ...
@overload
async def previous_result(expects: Any, /) -> Any: ...
async def previous_result(expects: Any = Any, /) -> Any:
    """The result of the latest run of this one's session that is done, or None. `expects` must name its classes.

    For typed answers, that is `Outcome[Report]`. It is an effect: in a simulation it is None, unless it has a stand-in.
    """
    refuse_in_body("previous_result()")

    async def read() -> Any:
        data = await read_previous()
        try:
            return decode_as(data, expects)
        except RecordingError as error:
            raise TypeError(
                f"previous_result() cannot read the session's last result. {error} Old results must stay readable: "
                "give a new field a default, and keep the old classes in the type. Or start another session."
            ) from None

    reading = Traits(of_journal=True)(Effect[[], Any](read, name=stored.PREVIOUS_RESULT))
    reading._returns = expects
    return await reading()
