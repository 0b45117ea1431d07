"""A run's events, told as a conversation."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate
from math import isfinite
from typing import Any, NamedTuple

from ...runtime import Event, Transcript
from ...runtime._core import BY_HAND, Blob, advice, is_attachment, show
from .._errors import BadInput, in_flags
from .._hosted_calls import HostedCalls, in_words, went_wrong
from .._teams._caveats import Reservations, pretended
from .._teams._labels import Labels, name_of
from .._teams._results import as_words
from .._teams._tallies import Tallies
from .._text import count, dollars, indented, moment, one_line, shortened, span

Data = dict[str, Any]

# To ask for one of these is no mistake, though the run has none.
_KINDS = (
    "turn", "tool", "guardrail", "route", "vote", "board", "flag", "retry", "failure", "effect", "result",
    "dead_letter",
)  # fmt: skip
_APPROVAL = re.compile(r"May .{1,200} call \S+ with \{")  # of a question, only the text is recorded
_RESERVED = "(A call is counted at its reservation, since the provider never said what it used.)"
_GUARDED = {"task": "its task", "call": "a tool call", "result": "a tool's result", "answer": "its answer"}
_DECISIONS = {"rewrite": "had {} rewritten", "send_back": "had {} sent back", "stop": "was stopped at {}"}


class Line(NamedTuple):
    """One entry: who spoke or acted, a remark beside the name, and the text below it."""

    who: str
    remark: str = ""
    text: str = ""
    warns: bool = False

    def plain(self) -> str:
        heading = one_line(f"{self.who}  {self.remark}".strip())
        return f"{heading}\n{indented(self.text)}" if self.text.strip() else heading


def speaker(event: Event) -> str:
    if isinstance(agent := event.data.get("agent"), str):
        return agent
    author = event.data.get("author")
    return (author if isinstance(author, str) else event.actor).rpartition("/")[2].partition("#")[0]


def _turn(who: str, data: Data) -> Line:
    usage = data["usage"]
    tokens = usage["input_tokens"] + usage["output_tokens"]
    parts = [f"turn {data['turn']}"]
    if tokens:
        parts.append(count(tokens, "token"))
    if usage["usd"]:
        parts.append(dollars(usage["usd"]))
    if data["history"] and (last := data["history"][-1])["kind"] == "correction":
        fault = "cut off" if advice.CUT_OFF in last["text"] else "unreadable"
        parts.append(f"its last reply was {'sent back' if last['sender'] == 'guardrail' else fault}")
    if data["reply"] is None:
        return Line(who, f"({', '.join(parts)}) gave no reply", in_flags(data["error"] or ""), warns=True)
    return Line(who, f"({', '.join(parts)})", data["reply"])


def _tool(who: str, data: Data) -> Line:
    verb = "got from" if data["ok"] else "got an error from"
    text = f"{data['error']}\nIt was told only: {data['result']}" if "error" in data else data["result"]
    cost = f" ({dollars(usd)})" if (usd := data.get("usage", {}).get("usd")) else ""
    return Line(who, f"{verb} {data['name']}{cost}", text, warns=not data["ok"])


def _guardrail(who: str, data: Data) -> Line | None:
    if data["decision"] == "pass":
        return None
    remark = f"{_DECISIONS[data['decision']].format(_GUARDED[data['on']])} by the guardrail {data['name']}"
    text = data["reason"] if data["text"] is None else f"{data['reason']}\nIt is now: {data['text']}".lstrip()
    return Line(who, remark, text, warns=data["decision"] != "rewrite")


def _vote(who: str, data: Data) -> Line:
    ballots = ", ".join(f"{voter}: {'no vote' if value is None else value}" for voter, value in data["ballots"])
    verdict = "no verdict" if data["verdict"] is None else data["verdict"]
    return Line(who, f"counted the votes: {verdict} ({data['reading']})", f"{ballots}\n{data['reason']}")


def _finish(who: str, data: Data) -> Line | None:
    if data["stop"] == "done":
        return None
    if (data["stop"], data["reason"]) == ("failed", advice.CANCELLED):
        return Line(who, "was cancelled", warns=True)
    return Line(who, f"stopped ({data['stop']})", in_flags(data["reason"]), warns=True)


def _effect_name(data: Data) -> str:
    return str(data["id"]).rsplit(":", 2)[1]


def _effect(who: str, data: Data) -> Line | None:
    name, given = _effect_name(data), data.get("arguments", {})
    if name == "wall_sleep":
        how_long = f"until {moment(given['until'])}" if "until" in given else f"for {span(given['seconds'])}"
        return Line(who, f"sleeps {how_long}")
    if data.get("name") == "interrupted":
        return Line(who, "asks a person, after a crash", given["text"], warns=True)
    return Line(who, "asks a person", given["text"]) if name == "question" else None


def _result(who: str, data: Data) -> Line | None:
    name = _effect_name(data)
    if name == "wall_sleep" and "error" not in data:
        return Line(who, "woke")
    if name == "previous_result" and "error" not in data:
        if data["value"] is None:
            return Line(who, "found no earlier result")
        return Line(who, "read the result of the session's last run", shortened(as_words(data["value"]), 400))
    return _answered(who, data) if name == "question" else None


def _answered(who: str, data: Data, is_approval: bool = True) -> Line:
    if "error" in data:
        return Line(who, "got no answer in time", warns=True)
    value = data["value"]
    if is_approval and isinstance(value, dict) and list(value) == ["arguments"]:
        return Line(who, "was answered: yes, with these arguments", _as_json(value["arguments"]))
    if is_approval and isinstance(value, dict) and list(value) == ["reason"]:
        return Line(who, "was answered: no", value["reason"])
    return Line(who, f"was answered: {('no', 'yes')[value] if isinstance(value, bool) else as_words(value)}")


def _reported(who: str, data: Data) -> Line:
    if data.get("value") is False:
        return Line(who, "was told that it had not happened, and does it now", warns=True)
    return Line(who, "was told that it had happened, and goes on with that person's word for its result", warns=True)


def _as_json(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


_TELLERS: dict[str, Callable[[str, Data], Line | None]] = {
    "turn": _turn,
    "tool": _tool,
    "guardrail": _guardrail,
    "vote": _vote,
    "finish": _finish,
    "route": lambda who, data: Line(who, f"{'fell back on' if data['fallback'] else 'routed to'} {data['choice']}"),
    "board": lambda who, data: Line(who, f"wrote {data['key']} on the board"),
    "flag": lambda who, data: Line(who, "raised a flag", in_flags(data["text"]), warns=True),
    "retry": lambda who, data: Line(who, f"tries again in {data['wait']:g} s", in_flags(data["reason"]), warns=True),
    "incomplete": lambda who, data: Line(who, "was cut short", data["text"], warns=True),
    "failure": lambda who, data: Line(who, "failed", as_words(data["error"]), warns=True),
    "effect": _effect,
    "result": _result,
}


def tell(event: Event) -> Line | None:
    """The event's place in the conversation, or None if it is only machinery."""
    if event.kind not in _TELLERS:
        return None
    try:
        line = _TELLERS[event.kind](speaker(event), event.data)
        return line and line._replace(text=as_words(line.text))
    except (LookupError, TypeError, ValueError, AttributeError):  # a user's own event may have a kind of ours
        return verbatim(event)


class Story:
    """Tells events in the light of those before them, all of which it must have followed."""

    def __init__(self, earlier: Iterable[Event] = ()) -> None:
        self._agents: dict[str, str] = {}  # their names, by actor
        self._other_questions: set[str] = set()  # the ids of those that are not approvals
        self._reports: set[str] = set()  # the ids of those that ask what a crash has cut short
        self._by_hand: set[int] = set()  # the turns whose answers were put in so
        self._awaits_hand: set[str] = set()  # the actors whose next turn is one
        self._labels, self._tallies, self._reservations = Labels(), Tallies(), Reservations()
        self._pretended = pretended(earlier) if isinstance(earlier, Transcript) else set()
        self.hosted = HostedCalls()
        for event in earlier:
            self.follow(event)

    def follow(self, event: Event) -> None:
        for part in self.hosted, self._labels, self._tallies, self._reservations:
            part.follow(event)
        if event.kind == "start" and event.data.get("type") == "Agent":
            self._agents[event.actor] = speaker(event)
        elif event.kind == "effect" and event.data.get("name") == BY_HAND:
            self._awaits_hand.add(event.actor)
        elif event.kind == "turn" and event.actor in self._awaits_hand:
            self._awaits_hand.remove(event.actor)
            self._by_hand.add(event.seq)
        elif event.kind == "effect" and event.data.get("name") == "interrupted":
            self._reports.add(str(event.data.get("id")))
        elif event.kind == "effect" and event.data.get("name") == "question":
            with suppress(LookupError, TypeError, AttributeError):
                if not _APPROVAL.match(event.data["arguments"]["text"]):
                    self._other_questions.add(event.data["id"])

    def speaker(self, event: Event) -> str:
        call = self.hosted.calls.get(event.seq)
        return speaker(event) if call is None or event.kind == "turn" else call.function

    def name(self, event: Event) -> str:
        """With the agents that it works for, as in "lead > researcher", or else apart from namesakes: "chat/agent"."""
        above = accumulate(event.actor.split("/")[:-1], "{}/{}".format)
        paths = [*(path for path in above if path in self._agents), event.actor]
        names = [*(self._agents[path] for path in paths[:-1]), self.speaker(event)]
        for place, path in enumerate(paths):
            if names[place] == name_of(path):
                label = self._labels.of(path)
                names[place] = label.rpartition("/")[2] if place else label
        return " > ".join(names)

    def tell(self, event: Event) -> Line | None:
        if (call := self.hosted.calls.get(event.seq)) and call.name == "http" and event.kind == "result":
            return self.in_full(event)
        line = tell(event)
        if event.kind == "result" and "value" in event.data and str(event.data.get("id")) in self._reports:
            line = _reported(speaker(event), event.data)
        if line and event.kind == "result" and str(event.data.get("id")) in self._other_questions:
            line = _answered(line.who, event.data, is_approval=False)
        if line and event.seq in self._by_hand:
            line = line._replace(remark=f"{line.remark} an answer put in by hand")
        if line and event.seq in self._reservations.turns:
            line = line._replace(text=f"{line.text}\n{_RESERVED}")
        if line and event.seq in self._pretended:
            line = line._replace(remark=f"{line.remark} (not really done)", warns=True)
        if line and (counts := self._tallies.directions.get(event.seq)):
            counted = ", ".join(f"{direction} {votes}" for direction, votes in counts)
            line = line._replace(text=f"By direction: {counted}\n{line.text}")
        return line and line._replace(who=self.name(event))

    def before(self, event: Event) -> list[Line]:
        """What the tools of a hosted function had given it by this turn."""
        return [
            _tool(self.name(event), {"name": it["sender"], "ok": it["kind"] == "result", "result": it["text"]})
            for it in self.hosted.results.get(event.seq, ())
        ]

    def in_full(self, event: Event) -> Line:
        """For an event that has no place in the conversation. A hosted function's bodies are left to --json."""
        if (call := self.hosted.calls.get(event.seq)) is None:
            return verbatim(event)
        return Line(self.name(event), *in_words(event, call), warns=went_wrong(event))


def verbatim(event: Event) -> Line:
    return Line(speaker(event), event.kind, "\n".join(f"{name}: {show(it)}" for name, it in event.data.items()))


def events_to_show(
    run: Transcript, story: Story, agents: Sequence[str], kinds: Sequence[str], everything: bool
) -> list[Event]:
    _check(
        "agent",
        agents,
        (name for event in run for name in (story.speaker(event), story.name(event)) if " > " not in name),
    )
    _check("kind", [it for it in kinds if it not in _KINDS], (event.kind for event in run))
    events = [event for event in run if not agents or {story.speaker(event), story.name(event)} & {*agents}]
    return [event for event in events if (event.kind in kinds if kinds else everything or story.tell(event))]


def _check(what: str, wanted: Iterable[str], present: Iterable[str]) -> None:
    known = sorted(set(present))
    for name in wanted:
        if name not in known:
            raise BadInput(f"The run has no {what} {name!r}. It has: {', '.join(known[:40])}.")


def event_data(event: Event, agent: str) -> Data:
    where = {"seq": event.seq, "time": event.time, "actor": event.actor, "agent": agent}
    return {**where, "kind": event.kind, "data": _plain(event.data)}


def _plain(value: Any) -> Any:
    """As ordinary JSON, without the recording's tags."""
    if isinstance(value, Blob) or (isinstance(value, dict) and is_attachment(value)):
        return show(value)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if key != "$"}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return _plain(sorted(value, key=repr))
    if isinstance(value, (float, Decimal)):
        return float(value) if isfinite(value) else str(value)
    if isinstance(value, int) and value.bit_length() > 4096:
        return hex(value)
    return value if value is None or isinstance(value, (str, int)) else str(value)
