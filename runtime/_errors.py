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
    """A journaled run cannot go on with this code or these arguments. `accept=error.ids` overrules it, if any."""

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
    """An effect raised an exception that is neither built in nor listed in `raises`."""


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
