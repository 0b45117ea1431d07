"""The runtime's exceptions, the checks of arguments that every layer makes, and how an exception is recorded."""

import re

from . import _stored as stored
from ._stored import stored_name

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class CallboardError(Exception):
    """The base of every error that the library raises on its own account."""


class Deadlock(CallboardError):
    """The run, or a cycle of actors in it, can never move again."""


class StepLimit(CallboardError):
    """The run did not stop moving within `max_steps`."""


class Unrecordable(CallboardError, TypeError):
    """A value has no place in a transcript."""


class RecordingError(CallboardError, ValueError):
    """A transcript or journal cannot be read or written."""


class ReplayError(CallboardError):
    """The code no longer does what the recording says."""


class ResumeError(CallboardError):
    """A journaled run cannot go on with this code or these arguments. `accept=error.ids` overrules it, if any.

    It is also raised if `retry=True` cannot take a failure back, or finds no such run. A retry is first rehearsed with
    the failed calls left unanswered, so a refusal calls no model and changes nothing. It is refused in these cases:

    - Acts or answers followed from the last failure, or the code no longer reaches what was recorded. With `accept`,
      the run goes on, and repeats none of those whose request is the same.
    - The budgets have no room. Each failure that may have been charged for counts at the reservation of the call that
      is made again. A request that cost nothing, such as one answered with 503, no longer counts.
    """

    ids: tuple[str, ...] = ()


class RunInUse(ResumeError):
    """Another call, in this process or another, owns the run."""


class AnswerError(CallboardError, ValueError):
    """An answer is of the wrong type, or its question is not open."""


@stored.cancelled
class Cancelled(CallboardError):
    """The run was cancelled from outside."""


class MissingStandIn(CallboardError):
    """A simulated run reached an effect for which it has no answer."""


class EffectError(CallboardError):
    """An effect raised an exception that is neither built in nor listed in `raises`.

    Those others reach the caller as themselves. They are rebuilt from the recording without their `__init__`, and have
    no traceback, cause or notes. If its `__str__` needs something that could not be recorded, an exception arrives as a
    subclass that gives the recorded text.

    A response of httpx or requests in such an exception keeps its status, its body, and its headers other than cookies
    and keys. A request keeps only its method and URL. A URL with a query or a user's name is kept only if the error's
    text shows it already.
    """


def error_text(error: BaseException) -> str:
    """The exception's message, without the addresses that default reprs put in it."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe_error, error.exceptions))
    if isinstance(error, AssertionError):
        # pytest rewrites what follows the first line, and differently with each flag.
        return _ADDRESS.sub("", str(error).partition("\n")[0])
    return _ADDRESS.sub("", str(error))


def describe_error(error: BaseException) -> str:
    name, text = stored_name(type(error)), error_text(error)
    return f"{name}: {text}" if text else name


def is_fatal(error: BaseException) -> bool:
    """Whether an error must fail the run, since a test that survived it would pass by mistake."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_fatal, error.exceptions))
    return isinstance(error, AssertionError) or not isinstance(error, Exception)


def check_count(name: str, value: object, least: int = 1) -> None:
    if type(value) is not int or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_seconds(name: str, seconds: float) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)) or not seconds >= 0:
        raise ValueError(f"{name} must be a number of seconds, zero or more, not {seconds!r}.")
