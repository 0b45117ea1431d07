"""Says what a check before a deploy has found."""

from collections import Counter
from collections.abc import Sequence

from attrs import asdict

from ...runtime import ResumeCheck
from .._errors import accept_flags
from .._text import indented, one_line
from ._terminal import say, say_json, say_prose

_STATUSES = "resumes", "refused", "undecided"


def say_verdicts(verdicts: Sequence[ResumeCheck], quiet: bool, as_json: bool) -> None:
    counts = Counter[str](verdict.status for verdict in verdicts)
    if as_json:
        say_json({"runs": [asdict(verdict) for verdict in verdicts], **{it: counts[it] for it in _STATUSES}})
        return
    for verdict in verdicts:
        if verdict.status != "resumes":
            say(f"{one_line(verdict.run_id)}: {verdict.status}")
            say_prose(indented(verdict.reason))
        elif not quiet:
            say(f"{one_line(verdict.run_id)}: resumes")
        if verdict.ids:
            say(indented(f"To overrule it: {accept_flags(verdict.ids)}"))
    say(f"Unfinished runs: {len(verdicts)}. {counts['refused']} would be refused, and {counts['undecided']} undecided.")
