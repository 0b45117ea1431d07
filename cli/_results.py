"""How a run ended, as its recording tells it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..runtime import Difference, RecordingError, Transcript, decode
from ..runtime._core import describe_error
from ._program import Result
from ._settings import recorded_settings
from ._story import Tally, as_words

_LISTENING = ("question", "interrupted", "receive")


@contextmanager
def reading() -> Iterator[None]:
    """A recording that was edited can be sound JSON and still lack a field. It also serves as a decorator."""
    try:
        yield
    except RecordingError:
        raise
    except (LookupError, TypeError, AttributeError) as error:
        raise RecordingError(f"The recording is damaged ({describe_error(error)}). Restore it from a copy.") from None


@reading()
def result_in(transcript: Transcript) -> Result:
    """Beside an outcome's stops, `stop` can be "cancelled", or "waiting" or "interrupted" if the run has no end."""
    tally, events = Tally(), transcript.events
    for event in events:
        tally.add(event)
    result = Result(answer=None, stop="interrupted", reason="", usage=tally.totals)
    if not events or events[-1].kind != "end":
        asked = {it.data.get("id") for it in transcript.filter("effect") if it.data.get("name") in _LISTENING}
        ended = {it.data.get("id") for it in transcript.filter(("result", "abandon"))}
        return {**result, "stop": "waiting"} if asked - ended else result
    end = events[-1].data
    if end.get("status") != "done":
        return {**result, "stop": str(end.get("status")), "reason": as_words(end.get("error"))}
    value = end.get("result")
    if isinstance(value, dict) and recorded_settings(transcript.header["args"]) is not None:
        return Result(answer=value["answer"], stop=value["stop"], reason=value["reason"], usage=value["usage"])
    if isinstance(value, dict) and value.get("$") == "Outcome":
        answer = None if value["answer"] is None else as_words(value["answer"])
        return {**result, "answer": answer, "stop": value["stop"], "reason": value["reason"]}
    return {**result, "answer": None if value is None else as_words(value), "stop": "done"}


def request_in(args: Sequence[Any]) -> str | None:
    """The request in a header's arguments, whether the command or Python started the run."""
    if settings := recorded_settings(args):
        return settings.request
    return args[0] if args and isinstance(args[0], str) else None


def difference_data(difference: Difference | None, left: str, right: str) -> dict[str, Any]:
    """For JSON, in which `left` and `right` name the two sides."""
    if difference is None:
        return {}
    sides = {name: event and str(event) for name, event in ((left, difference.left), (right, difference.right))}
    return {"seq": difference.seq, "where": difference.where, **sides}


def plain_arguments(args: Sequence[Any]) -> tuple[Any, ...]:
    try:
        return tuple(decode(arg) for arg in args)
    except RecordingError:
        raise RecordingError(
            "The run was started from Python, with arguments that are not plain data. Go on with it from Python."
        ) from None
