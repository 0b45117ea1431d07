"""All that the runtime puts in a transcript or a journal. Users keep those files, so nothing here may change.

docs/formats.md and docs/journal-format.md say what it means.
"""

from json.encoder import encode_basestring as quote
from typing import Any

from ._forms import Form

FORMAT = 1  # the transcript's layout
BEHAVIOUR = 1  # the library's own messages and their order

Fields = tuple[str, ...]  # of an event: its kind, and then the names of its data

EFFECT = ("effect", "id", "attempt", "name", "arguments")
CHUNK = ("chunk", "id", "attempt", "value")
RESULT = ("result", "id", "attempt", "value")
ERROR_RESULT = ("result", "id", "attempt", "error")
ABANDON = ("abandon", "id", "attempt")
CANCEL = ("cancel", "reason", "failed")
END = ("end", "status", "result")
ERROR_END = ("end", "status", "error")

# The result of an attempt that was in flight when its process ended.
INTERRUPTED = {"error": {"type": "RunInterrupted", "text": "The run was interrupted while this was in flight."}}

# The names of the library's effects.
QUESTION, REPORT, RECEIVE = "question", "interrupted", "receive"

question = Form("Question", "id text expects effect asked_at expires_at")  # also in a journal's row
cancelled = Form("Cancelled")

# Coroutines, as a deadlock's report and a schedule name them.
run_main = Form("run_main")
effect_call = Form("Effect._call")


def header(seed: int, args: list[Any]) -> dict[str, Any]:
    return {"callboard": "transcript", "format": FORMAT, "behaviour": BEHAVIOUR, "seed": seed, "args": args}


def line_template(fields: Fields) -> str:
    """An event's line, with a place for its seq, time, actor and cause, and for each of its data."""
    kind, *names = (quote(name).replace("%", "%%") for name in fields)
    data = ",".join(f"{name}:%s" for name in names)
    return f'{{"seq":%d,"time":%d,"actor":%s,"kind":{kind},"cause":%s,"data":{{{data}}}}}'
