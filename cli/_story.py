"""A run's events, told as a conversation."""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from ..runtime import Event
from ..runtime._core import show
from ._advice import in_flags
from ._terminal import count

Data = dict[str, Any]


class Line(NamedTuple):
    """One entry: who spoke or acted, a remark beside the name, and the text below it."""

    who: str
    remark: str = ""
    text: str = ""
    warns: bool = False

    def plain(self) -> str:
        heading = one_line(f"{self.who}  {self.remark}".strip())
        return f"{heading}\n{indented(self.text)}" if self.text.strip() else heading


def one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def indented(text: str) -> str:
    """Indented, so that nothing in it can pass for another speaker's heading."""
    return "\n".join(f"  {line}".rstrip() for line in text.strip().replace("\r\n", "\n").split("\n"))


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def as_words(value: object) -> str:
    return value if isinstance(value, str) else show(value)


def speaker(event: Event) -> str:
    if isinstance(agent := event.data.get("agent"), str):
        return agent
    author = event.data.get("author")
    return (author if isinstance(author, str) else event.actor).rpartition("/")[2].partition("#")[0]


def dollars(usd: Decimal | float | None) -> str:
    if usd is None:
        return "price unknown"
    return f"${usd:,.2f}" if usd == 0 or usd >= 1 else f"${usd:.4f}" if usd >= 0.001 else f"${usd:.6f}"


def spent(usage: Mapping[str, Any]) -> str:
    """As in "3 turns, 3 model calls, 1,200 tokens, $0.0021"."""
    nouns = {"turns": "turn", "model_calls": "model call", "tokens": "token"}
    parts = [count(usage[key], noun) for key, noun in nouns.items() if usage[key] or key == "turns"]
    if len(parts) > 1:  # turns alone are a script's, and free
        parts.append(dollars(usage["usd"]))
    return ", ".join(parts)


class Tally:
    """The spending that the events so far report."""

    def __init__(self) -> None:
        self._sums = dict.fromkeys(("turns", "model_calls", "input_tokens", "output_tokens"), 0)
        self._usd: Decimal | None = Decimal(0)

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


def _turn(who: str, data: Data) -> Line:
    usage = data["usage"]
    tokens = usage["input_tokens"] + usage["output_tokens"]
    parts = [f"turn {data['turn']}"]
    if tokens:
        parts.append(count(tokens, "token"))
    if usage["usd"]:
        parts.append(dollars(usage["usd"]))
    if data["history"] and (last := data["history"][-1])["kind"] == "correction":
        parts.append(f"its last reply was {'cut off' if 'cut off' in last['text'] else 'unreadable'}")
    if data["reply"] is None:
        return Line(who, f"({', '.join(parts)}) gave no reply", in_flags(data["error"] or ""), warns=True)
    return Line(who, f"({', '.join(parts)})", data["reply"])


def _tool(who: str, data: Data) -> Line:
    verb = "got from" if data["ok"] else "got an error from"
    return Line(who, f"{verb} {data['name']}", data["result"], warns=not data["ok"])


def _vote(who: str, data: Data) -> Line:
    ballots = ", ".join(f"{voter}: {'no vote' if value is None else value}" for voter, value in data["ballots"])
    verdict = "no verdict" if data["verdict"] is None else data["verdict"]
    return Line(who, f"counted the votes: {verdict} ({data['reading']})", f"{ballots}\n{data['reason']}")


def _finish(who: str, data: Data) -> Line | None:
    if data["stop"] == "done":
        return None
    return Line(who, f"stopped ({data['stop']})", in_flags(data["reason"]), warns=True)


def _is_question(data: Data) -> bool:
    return str(data["id"]).rsplit(":", 2)[1] == "question"


_TELLERS: dict[str, Callable[[str, Data], Line | None]] = {
    "turn": _turn,
    "tool": _tool,
    "vote": _vote,
    "finish": _finish,
    "route": lambda who, data: Line(who, f"{'fell back on' if data['fallback'] else 'routed to'} {data['choice']}"),
    "board": lambda who, data: Line(who, f"wrote {data['key']} on the board"),
    "flag": lambda who, data: Line(who, "raised a flag", in_flags(data["text"]), warns=True),
    "retry": lambda who, data: Line(who, f"tries again in {data['wait']:g} s", in_flags(data["reason"]), warns=True),
    "incomplete": lambda who, data: Line(who, "was cut short", data["text"], warns=True),
    "failure": lambda who, data: Line(who, "failed", as_words(data["error"]), warns=True),
    "effect": lambda who, data: Line(who, "asks a person", data["arguments"]["text"]) if _is_question(data) else None,
    "result": lambda who, data: _answered(who, data) if _is_question(data) else None,
}


def _answered(who: str, data: Data) -> Line:
    if "error" in data:
        return Line(who, "got no answer in time", warns=True)
    value = data["value"]
    return Line(who, f"was answered: {('no', 'yes')[value] if isinstance(value, bool) else as_words(value)}")


def tell(event: Event) -> Line | None:
    """The event's place in the conversation, or None if it is only machinery."""
    if event.kind not in _TELLERS:
        return None
    try:
        line = _TELLERS[event.kind](speaker(event), event.data)
        return line and line._replace(text=as_words(line.text))
    except (LookupError, TypeError, ValueError, AttributeError):  # a user's own event may have a kind of ours
        return verbatim(event)


def verbatim(event: Event) -> Line:
    return Line(speaker(event), event.kind, "\n".join(f"{name}: {show(it)}" for name, it in event.data.items()))


def answer_text(answer: object) -> str:
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False, indent=2, default=str)
