"""Small pieces of wording and layout. They print nothing, and import none of the library."""

import datetime as dt
import json
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

# Control characters other than tab and newline, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """The text with everything that a terminal would act on spelled out, as in "\\x1b"."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def indented(text: str) -> str:
    """Indented, so that nothing in it can pass for another speaker's heading."""
    return "\n".join(f"  {line}".rstrip() for line in text.strip().replace("\r\n", "\n").split("\n"))


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def shortened(value: object, width: int) -> str:
    return clipped(" ".join(str(value).split()), width)


def moment(when: dt.datetime) -> str:
    return f"{when.astimezone(dt.UTC):%Y-%m-%d %H:%M:%S} UTC"


def span(seconds: float) -> str:
    """As in "3 days" or "1.5 hours"."""
    units = ("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)
    unit, size = next((it for it in units if seconds >= it[1]), units[-1])
    return f"{seconds / size:,.4g} {unit}{'' if seconds == size else 's'}"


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


def sources(citations: Iterable[Mapping[str, str]]) -> str:
    """A line for each, however often it is quoted."""
    return "\n".join(dict.fromkeys(one_line(f"{it['url']}  {it['title']}".strip()) for it in citations))


def answer_text(answer: object) -> str:
    if answer is None:
        return ""
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False, indent=2, default=str)
