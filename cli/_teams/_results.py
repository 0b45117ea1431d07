"""How a run ended, and where two runs differ, as their recordings tell it."""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

from ...actors import Attachment
from ...runtime import Difference, Event, Question, RecordingError, StoredRun, Transcript, decode
from ...runtime._core import (
    calls_by_turn,
    describe_error,
    is_attachment,
    label_and_digest,
    show,
    stop_in,
    values_in,
    with_digests,
)
from .._stored import RunResult, recorded_settings
from .._text import answer_text

_LISTENING = ("question", "interrupted", "receive", "wall_sleep")

Turns = dict[tuple[str, int], dict[str, str]]


def as_words(value: object) -> str:
    return value if isinstance(value, str) else show(value)


class UsageTally:
    """The spending that the events so far report."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._sums = dict.fromkeys(("turns", "model_calls", "input_tokens", "output_tokens"), 0)
        self._usd: Decimal | None = Decimal(0)
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        usage = event.data.get("usage") if event.kind in ("turn", "tool") else None
        if isinstance(usage, dict):
            for name in self._sums:
                self._sums[name] += usage.get(name, 0)
            usd = usage.get("usd")
            self._usd = None if self._usd is None or usd is None else self._usd + usd

    @property
    def totals(self) -> Any:
        tokens = self._sums["input_tokens"] + self._sums["output_tokens"]
        return {**self._sums, "tokens": tokens, "usd": None if self._usd is None else float(self._usd)}


def usage_of_turns(transcript: Transcript, wanted: Callable[[list[Event]], bool]) -> Any:
    """The totals of the turns whose `effect` events are `wanted`."""
    events = transcript.events
    return UsageTally(events[seq - 1] for seq, calls in calls_by_turn(events).items() if wanted(calls)).totals


@contextmanager
def _reading() -> Iterator[None]:
    """A recording that was edited can be sound JSON and still lack a field."""
    try:
        yield
    except RecordingError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise RecordingError(f"The recording is damaged ({describe_error(error)}). Restore it from a copy.") from None


def still_awaited(transcript: Transcript) -> set[str]:
    """The names of the effects that wait for a person, a message or a time, and have no result yet."""
    asked: dict[str, str] = {}
    for event in transcript.filter(("effect", "result", "abandon")):
        if type(key := event.encoded.get("id")) is str:
            asked.pop(key, None)
            if event.kind == "effect" and event.encoded.get("name") in _LISTENING:
                asked[key] = event.encoded["name"]
    return set(asked.values())


def stop_and_reason(transcript: Transcript) -> tuple[str, str]:
    """How a run ended, for all that show it. Of one that is done, it is what a journal lists.

    Beside an outcome's stops, it can be "cancelled", or "waiting" or "interrupted" if the run has no end.
    """
    events = transcript.events
    if not events or events[-1].kind != "end":
        return "waiting" if still_awaited(transcript) else "interrupted", ""
    with _reading():
        if events[-1].encoded.get("status") == "done":
            return stop_in(transcript)
        return str(events[-1].data.get("status")), as_words(events[-1].data.get("error"))


def ending_in(transcript: Transcript) -> RunResult:
    """The run's result, with the stop of its work."""
    stop, reason = stop_and_reason(transcript)
    result = result_in(transcript)
    return result if stop == result["stop"] else {**result, "stop": stop, "reason": reason}


@_reading()
def result_in(transcript: Transcript) -> RunResult:
    """What the run's caller got. A function that returns only a team's text is "done", however the team stopped."""
    events = transcript.events
    result = RunResult(answer=None, stop="done", reason="", usage=UsageTally(events).totals)
    if not events or events[-1].kind != "end" or (end := events[-1].data).get("status") != "done":
        stop, reason = stop_and_reason(transcript)
        return {**result, "stop": stop, "reason": reason}
    value = end.get("result")
    if isinstance(value, dict) and recorded_settings(transcript.header["args"]) is not None:
        result = RunResult(answer=value["answer"], stop=value["stop"], reason=value["reason"], usage=value["usage"])
        return _with_citations(_with_attachments(result, value.get("answer_attachments", ())), value)
    if isinstance(value, dict) and value.get("$") == "Outcome":
        answer = None if value["answer"] is None else as_words(value["answer"])
        result = _with_attachments(result, _digests_in(value["answer"]))
        return _with_citations({**result, "answer": answer, "stop": value["stop"], "reason": value["reason"]}, value)
    result = _with_attachments(result, _digests_in(value))
    return {**result, "answer": None if value is None else as_words(_brief(value))}


def _brief(value: Any) -> Any:
    """An outcome inside a result is told by its answer and its stop, without its times, usage and detail."""
    if isinstance(value, dict) and value.get("$") == "Outcome" and {"answer", "stop", "reason"} <= value.keys():
        answer = _brief(value["answer"])
        return (
            answer if value["stop"] == "done" else {"stop": value["stop"], "reason": value["reason"], "answer": answer}
        )
    if isinstance(value, dict):
        return {name: _brief(it) for name, it in value.items()}
    return list(map(_brief, value)) if isinstance(value, (list, tuple)) else value


def _with_attachments(result: RunResult, digests: Iterable[str]) -> RunResult:
    return {**result, "answer_attachments": found} if (found := list(dict.fromkeys(digests))) else result


def _digests_in(value: Any) -> Iterator[str]:
    """Of the attachments in loosely decoded data."""
    for it in values_in(value):
        if isinstance(it, dict) and is_attachment(it):
            yield label_and_digest(show(it), it["data"])


def _with_citations(result: RunResult, recorded: dict[str, Any]) -> RunResult:
    citations = [{name: str(it[name]) for name in ("url", "title", "text")} for it in recorded.get("citations", ())]
    return {**result, "citations": citations} if citations else result


def request_in(args: Sequence[Any]) -> str | None:
    """The request in a header's arguments, whether the command or Python started the run."""
    if settings := recorded_settings(args):
        return settings.request
    if parts := _parts_of_task(args):
        return "\n\n".join(part for part in parts if isinstance(part, str))
    return args[0] if args and isinstance(args[0], str) else None


def attachments_in(args: Sequence[Any]) -> list[Attachment]:
    """Those that came with that request."""
    if settings := recorded_settings(args):
        return settings.attachments
    return [decode(part) for part in _parts_of_task(args) if not isinstance(part, str)]


def _parts_of_task(args: Sequence[Any]) -> list[Any]:
    """Of a first argument that is an attachment, or a list of text and attachments."""
    task = args[0].get("$tuple", [args[0]]) if args and isinstance(args[0], dict) else args[0] if args else None
    others = [part for part in task if not isinstance(part, str)] if isinstance(task, list) else []
    return list(task or ()) if others and all(isinstance(it, dict) and is_attachment(it) for it in others) else []


def difference_data(difference: Difference | None, left: str, right: str) -> dict[str, Any]:
    """For JSON, in which `left` and `right` name the two sides."""
    if difference is None:
        return {}
    sides = {name: event and str(event) for name, event in ((left, difference.left), (right, difference.right))}
    return {"seq": difference.seq, "where": difference.where, **sides}


def question_data(question: Question) -> dict[str, Any]:
    expiry = question.expires_at and question.expires_at.isoformat()
    call = {} if question.tool is None else {"tool": question.tool, "arguments": question.arguments}
    return {"id": question.id, "text": question.text, "expects": question.expects, "expires_at": expiry, **call}


def sleeps_until(run: StoredRun) -> dt.datetime | None:
    """When a waiting run wakes by itself, unless that is only a question's expiry, which the question tells."""
    expiries = [question.expires_at for question in run.questions if question.expires_at]
    if run.wakes_at is None or any(abs(run.wakes_at - it).total_seconds() < 0.001 for it in expiries):
        return None
    return run.wakes_at


def run_data(run: StoredRun) -> dict[str, Any]:
    wakes_at = sleeps_until(run)
    return {
        "id": run.id,
        "status": run.status,
        "stop": run.stop,
        "reason": run.reason,
        "team": run.main,
        "request": request_in(run.args),
        "questions": [question_data(question) for question in run.questions],
        "error": run.error,
        "started_at": run.started_at.isoformat(),
        "updated_at": run.updated_at.isoformat(),
        **({} if run.session is None else {"session": run.session}),
        **({} if wakes_at is None else {"wakes_at": wakes_at.isoformat()}),
    }


class RunDiff(NamedTuple):
    same: bool
    total: int  # the turns that either run has
    turns: list[dict[str, Any]]  # those that differ
    ending: dict[str, dict[str, str]] | None  # both sides, if they differ
    event: Difference | None


def diff_runs(first: Transcript, second: Transcript) -> RunDiff:
    ours, theirs = _turns(first), _turns(second)
    turns = [
        {"agent": key[0], "turn": key[1], "a": ours.get(key), "b": theirs.get(key)}
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    ]
    a, b, event = _ending(first), _ending(second), first.diff(second)
    # A run of plain actors has no turns, so only its events can tell.
    same = not turns and a == b and (bool(ours) or event is None)
    return RunDiff(same, len(ours | theirs), turns, None if a == b else {"a": a, "b": b}, event)


@_reading()
def _turns(transcript: Transcript) -> Turns:
    """In the order in which they ended. An agent's are numbered by actor, which is the order of asking."""
    events = transcript.filter("turn")
    counts, numbers = Counter[str](), {}
    for event in sorted(events, key=lambda event: (len(event.actor), event.actor)):
        counts[event.data["agent"]] += 1
        numbers[event.seq] = counts[event.data["agent"]]
    return {(event.data["agent"], numbers[event.seq]): _parts(event.data) for event in events}


def _parts(turn: dict[str, Any]) -> dict[str, str]:
    results = [note for note in turn["history"] if note["kind"] in ("result", "error")]
    return {
        "persona": turn["persona"],
        "task": with_digests(turn["task"], turn),
        "instruction": turn["instruction"],
        "inputs": "\n".join(map(_note_text, turn["inputs"])),
        "tool_results": "\n".join(map(_note_text, results)),
        "reply": turn["reply"] or "",
        "error": turn["error"] or "",
    }


def _note_text(note: dict[str, Any]) -> str:
    return with_digests(f"{note['sender']}: {note['text']}", note)


def _ending(transcript: Transcript) -> dict[str, str]:
    result = ending_in(transcript)
    answer = "\n".join([answer_text(result["answer"]), *result.get("answer_attachments", ())])
    return {"stop": result["stop"], "answer": answer}
