"""All that the command writes into a transcript: a run's one argument, its result, and one kind of failure."""

from collections.abc import Sequence
from typing import Any, Self, TypedDict

from attrs import field, fields, frozen

from ..actors import Usage
from ..runtime import RecordingError, decode

_NAME = "RunSettings"


@frozen
class RunSettings:
    """A stored format, down to the class's name. No key, address or path belongs here.

    Only what differs from its default is recorded, so a field added later leaves old recordings' bytes as they are.
    """

    request: str = ""
    entry: str | None = None
    variables: dict[str, str] = field(factory=dict, hash=False)
    environment: dict[str, str] = field(factory=dict, hash=False)  # each ${NAME} that a prompt holds anyway
    waive: list[str] = field(factory=list, hash=False)
    model: str | None = None
    own_server: bool = False  # whether --base-url was given; a resume must not fall back on the provider's address
    max_output_tokens: int | None = None
    price: dict[str, str] | None = field(default=None, hash=False)  # dollars for a million, by Price's field names
    script: str | None = None  # the file's text
    max_usd: str | None = None
    max_tokens: int | None = None
    max_turns: int | None = None
    max_seconds: float | None = None

    def __to_record__(self) -> dict[str, Any]:
        names = [it.name for it in fields(RunSettings)]
        return {name: getattr(self, name) for name in names if getattr(self, name) != getattr(_DEFAULTS, name)}

    @classmethod
    def __from_record__(cls, value: dict[str, Any]) -> Self:
        return cls(**value)


_DEFAULTS = RunSettings()


def recorded_settings(args: Sequence[Any]) -> RunSettings | None:
    """The settings in a header's arguments, or None if the run was started from Python."""
    if not (len(args) == 1 and isinstance(args[0], dict) and args[0].get("$") == _NAME):
        return None
    import msgspec

    given = decode(args[0].get("value"))
    if isinstance(given, dict) and (unknown := [name for name in given if not hasattr(_DEFAULTS, str(name))]):
        raise RecordingError(f"The run has the setting {unknown[0]!r}, which this release lacks. Upgrade Callboard.")
    try:
        return msgspec.convert(given, RunSettings)
    except msgspec.ValidationError as error:
        raise RecordingError(f"The run's settings are damaged ({error}). Restore the file from a copy.") from None


class Totals(TypedDict):
    turns: int
    model_calls: int
    tokens: int
    input_tokens: int
    output_tokens: int
    usd: float | None


class RunResult(TypedDict):
    """Plain data, so that it is read from a recording without the team's code."""

    answer: Any
    stop: str
    reason: str
    usage: Totals


def totals(usage: Usage) -> Totals:
    return Totals(
        turns=usage.turns,
        model_calls=usage.model_calls,
        tokens=usage.tokens,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        usd=None if usage.usd is None else float(usage.usd),
    )


class UnexpectedStop(AssertionError):
    """A team did not stop as it should. The transcript of an explored run holds this class's name."""
