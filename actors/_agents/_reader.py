"""Reads a typed value out of a reply's text."""

from collections.abc import Sequence
from typing import Any

from ...runtime import CallboardError
from ._actions import Choice, Review, Verdict, as_text


class Unreadable(CallboardError, ValueError):
    """A reply does not clearly hold what was asked for. The message is written for whoever replied."""


def read_reply(reply: Any, expects: Any, options: Sequence[str] = ()) -> Any:
    """The value of type `expects` that a reply holds. It never guesses."""
    if expects is str:
        return reply
    value = reply if type(reply) is expects else _parse(as_text(reply).strip(), expects)
    name = value.name if expects is Choice else value.value if expects is Verdict else None
    if name is not None and options and name not in options:
        raise Unreadable(f"{name!r} is not one of: {', '.join(options)}.")
    return value


def _parse(text: str, expects: Any) -> Any:
    import msgspec

    if not text.startswith("{"):
        word, _, rest = text.partition(":")
        if expects in (Choice, Verdict):
            return expects(word.strip(), rest.strip())
        if expects is Review and word.lower() in ("approve", "revise"):
            return Review(word.lower() == "approve", rest.strip())
    try:
        return msgspec.json.decode(text, type=expects)
    except msgspec.DecodeError as error:
        raise Unreadable(f"{error}.") from None


def reply_schema(expects: Any, options: Sequence[str] = ()) -> dict[str, Any]:
    """The JSON Schema of a reply, for a provider."""
    import msgspec

    schema = msgspec.json.schema(expects)
    if "$ref" in schema:
        schema = {**schema["$defs"].pop(schema.pop("$ref").rpartition("/")[2]), **schema}
    if options and expects in (Choice, Verdict):
        schema["properties"]["name" if expects is Choice else "value"]["enum"] = list(options)
    return schema


def format_hint(expects: Any, options: Sequence[str] = ()) -> str:
    return "" if expects is str else f"Reply with JSON that fits this schema: {as_text(reply_schema(expects, options))}"


def read_vote(report: Any, options: Sequence[str]) -> str | None:
    """The option that a report's closing vote line names, or None."""
    label, _, value = as_text(report).strip().rpartition("\n")[2].partition(":")
    return value.strip() if label.lower() == "vote" and value.strip() in options else None
