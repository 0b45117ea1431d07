"""How one part reads another's error without a copy of its sentence: by a field, or by the name of its words."""

from typing import Any

# These reach the command as text alone, most by way of a transcript, so none may change.
AGAIN = "Run it again"
ALLOWS, THE_RUN = "{budget} allows {name}={cap}:", "the run"
CANCELLED = "It was cancelled."  # the reason of a member whose caller no longer wanted it
CUT_OFF = "cut off"
GIVE_SHORTER = f"The reply was {CUT_OFF}. Give a shorter one."
GIVE_KEY_OR_URL = " or pass api_key=; for a local server, pass base_url="
GIVE_KEY = "pass api_key=."
CHECK_URL = "Check base_url"
CHECK_NAME = "Check the model's name and base_url."
GIVE_PRICE = "Give the model a price, or cap tokens instead"
NAME_COLUMN = "Call it {!r}, or say which it is."
ADD_REPLY = "Add a reply, or pass cycle=True."
HOW_TO_WAIT = "Give live() a journal, so that the run can wait, or on_question= or remote=."
GIVE_REMOTE = "Give live() a remote=."
GIVE_MODEL = "Give a model or a script for the run,"
GIVE_VARIABLE = "Give it among the variables."
ACCEPT = "pass accept={}"
STAND_IN = "Give it an answer with stand_ins={{{0!r}: value}}."
ALLOW_OR_STAND_IN = "Give it an answer with stand_ins={{{0!r}: value}}, or run it for real with allow=[{0!r}]."
ALLOW = "To let it, pass allow=[{0!r}]."
GIVE_TOOL = "Define it under tools, or pass it in."


def with_fields(error: Exception, **fields: object) -> Exception:
    """A subclass would show in tracebacks, and a plain attribute in the record of an effect's error."""
    vars(error)["__fields__"] = fields
    return error


def field(error: BaseException, name: str, default: Any = None) -> Any:
    return vars(error).get("__fields__", {}).get(name, default)
