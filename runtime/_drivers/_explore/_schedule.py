"""A run, told as its departures from the default run, and the text that stands for it."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote

FAULTS = ("late", "slow", "error", "timeout", "unreadable", "cut_off", "crash", "resume")

_NUMBER = r"\d+(\.\d+)?(e[+-]\d+)?"
_DETAILS = dict.fromkeys(FAULTS, "") | {"hold": ".*", "choose": r"[1-9]\d*", "late": _NUMBER, "slow": _NUMBER}
_TERM = re.compile(r"(\w+)\(([^(),]+)(?:,([^(),]+))?\)")


class Departure(NamedTuple):
    """One thing done otherwise than by default, to the step or choice named `subject`.

    The detail of a "hold" names the step that goes first; without one, all that can do. That of
    "choose" is the alternative's index, and that of "late" and "slow" the seconds.
    """

    kind: str
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        # What is left unescaped is safe between quotes, in a shell and in Python.
        parts = (quote(part, " />:#", errors="surrogatepass") for part in (self.subject, self.detail) if part)
        return f"{self.kind}({', '.join(parts)})"


def write_schedule(seed: int, departures: Iterable[Departure]) -> str:
    return "; ".join([f"seed({seed})", *map(str, departures)])


def read_schedule(text: str) -> tuple[int, list[Departure]]:
    if not isinstance(text, str):
        raise TypeError(f"schedule must be text, such as report.failure.schedule, not a {type(text).__name__}.")
    first, *terms = (term.strip() for term in text.split(";"))
    if not (seed := re.fullmatch(r"seed\((-?\d+)\)", first)):
        raise _unreadable(first)
    departures = []
    for term in filter(None, terms):
        found = _TERM.fullmatch(term)
        if not found or found[1] not in _DETAILS:
            raise _unreadable(term)
        subject, detail = (unquote((part or "").strip(), errors="surrogatepass") for part in found.groups()[1:])
        if not re.fullmatch(_DETAILS[found[1]], detail, re.DOTALL):
            raise _unreadable(term)
        departures.append(Departure(found[1], subject, detail))
    return int(seed[1]), departures


def _unreadable(term: str) -> ValueError:
    return ValueError(
        f"Cannot read the schedule at {term!r}. Copy all of it from the report; it starts with seed(...)."
    )
