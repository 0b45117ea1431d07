"""Reads a critic's review."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any

from ._actions import Review, as_text
from ._asides import explanation, lines_without_asides
from ._choices import fields, text_field
from ._json import NOTHING, find
from ._text import NEGATION, SENTENCE_END, Unreadable, fold, key, lines_of, quoted, split_label

_YES = ("approve", "approved", "i approve", "i approve it", "i approve this", "lgtm", "accept", "accepted")
_NO = ("revise", "reject", "rejected", "needs revision", "not approved", "disapprove")
_FLAG = {"true": True, "yes": True, "false": False, "no": False}
_DECISION = ("approved", "approve", "verdict", "final verdict", "decision", "status", "review", "answer")
_FEEDBACK = ("feedback", "comment", "comments", "critique", "reason", "reasoning")
_SCORE = ("score", "final score", "overall score", "rating")

_NUMBER = re.compile(
    r"[\s*`]*(-?\d{1,9}(?:[.,]\d{1,17})?)(?: ?(?:/|out of) ?([1-9]\d{0,8})|(%))?(?![\w/]|[.,]\d| ?(?:-|or|to) ?\d)"
)
_NO_FAULTS = re.compile(
    r"no (?:\w+ )?(?:issue|problem|change|concern|error|fault|objection|note|comment|edit|revision)"
)
_PAUSE = re.compile(r"[:：,;，。—(]|[.!](?=[\s*])|\s[-–]\s")
_REFUSAL = re.compile(
    r"(?:\bnot|n['’]t|\bcannot|\bnever|\b(?:unable|refuse) to)\W{1,4}(?:(?:yet|be)\W{1,4}){0,2}approve"
)
_CONDITION = re.compile(
    r"\b(?:if|unless|once|after|until|provided|but|only when|pending|false|maybe|means?|(?:the|a|this) word)\b|\?"
)
_APPROVAL = re.compile(r"i approve (?:of )?(?:this|the) \w+")
_DECIDES = re.compile(r"approv|accept|lgtm|revis|reject", re.IGNORECASE)
_HOW = 'Say "approve", or "revise: " and what to change.'


def read_review(reply: Any, options: Sequence[str] = ()) -> Review:
    """A score with no decision approves nothing. "8/10" and "80%" are 0.8."""
    if isinstance(reply, Enum):
        reply = as_text(reply)
    if isinstance(reply, str):
        lines = lines_of(reply)
        # Feedback may quote JSON of its own.
        opening = lines and not lines[0].lstrip().startswith(("{", "[")) and _opening(lines[0])
        data = NOTHING if opening and not opening[0] else find(reply, _is_review)
        if data is NOTHING:
            return _from_text(lines)
        reply = data
    if isinstance(reply, Review):
        reply = {"approved": reply.approved, "feedback": reply.feedback, "score": reply.score}
    elif isinstance(reply, (int, float)):
        reply = {"approved" if isinstance(reply, bool) else "score": reply}
    if not _is_review(reply):
        raise Unreadable(f"{quoted(as_text(reply))} is not a review. {_HOW}")
    decisions = [_flag(value) for value in fields(reply, _DECISION)] + [False] * len(fields(reply, ["revise"]))
    scores = [_score(value) for value in fields(reply, _SCORE)]
    return _review(decisions, text_field(reply, (*_FEEDBACK, "revise")), scores)


def _is_review(data: Any) -> bool:
    return isinstance(data, Mapping) and bool(fields(data, (*_DECISION, *_SCORE, "revise")))


def _flag(value: Any) -> bool:
    word = key(as_text(value))
    if word not in (*_FLAG, *_YES, *_NO):
        raise Unreadable(f"{quoted(value)} is not a decision. {_HOW}")
    return _FLAG.get(word, word in _YES)


def _score(value: Any) -> float:
    if isinstance(value, float) and math.isfinite(value):
        return value
    if number := _NUMBER.match(fold(as_text(value))):
        return float(number[1].replace(",", ".")) / (100 if number[3] else int(number[2] or 1))
    raise Unreadable(f"The score must be one number, not {quoted(value)}.")


def _review(decisions: list[bool], feedback: str, scores: list[float]) -> Review:
    if len(set(decisions)) > 1:
        raise Unreadable(f"The review both approves and does not. {_HOW}")
    if len(set(scores)) > 1:
        raise Unreadable("The review gives different scores. Give one.")
    if not decisions and not scores:
        raise Unreadable(f"The review gives no decision. {_HOW}")
    return Review(any(decisions), feedback, scores[0] if scores else None)


def _opening(line: str) -> tuple[bool, str] | None:
    """The decision with which a line begins, and the rest of it."""
    label, rest = split_label(line)
    if label in ("approved", "approve") and key(rest) in _FLAG:
        return _FLAG[key(rest)], ""
    if label in _DECISION and label not in _YES:
        line = rest
    pause = _PAUSE.search(line)
    head, rest = (line[: pause.start()], line[pause.end() :].lstrip("* ")) if pause else (line, "")
    if key(head) in _NO:
        return False, rest
    if key(head).startswith(("revise the ", "revise this ", "please revise")):
        return False, line
    approves = key(head) in _YES or _APPROVAL.fullmatch(key(head))
    if approves and "~~" not in head and "{" not in head and not _CONDITION.search(fold(line)):
        # "Approve: no problems" approves, and "Approve: not yet" does not.
        doubtful = NEGATION.match(key(rest)) and not _NO_FAULTS.match(key(rest))
        return None if doubtful else (True, rest)
    return None


def _take_scores(lines: list[str]) -> tuple[list[str], list[float]]:
    kept: list[str] = []
    scores: list[float] = []
    for index, line in enumerate(lines):
        label, rest = split_label(line)
        if label in ("approve", "revise") and _NUMBER.fullmatch(rest):
            kept.append(label)
            label = "score"
        if label in _SCORE and (number := _NUMBER.match(rest)):
            line = rest[number.end() :]
        elif index == 0 and (number := _NUMBER.match(line)) and _is_only_a_score(line[number.end() :]):
            line = line[number.end() :]
        else:
            kept.append(line)
            continue
        scores.append(_score(number[0]))
        if key(line):
            kept.append(line.lstrip("*`.,:;-–— "))
    return kept, scores


def _is_only_a_score(rest: str) -> bool:
    """Not the start of a numbered list, or of "3 things are wrong"."""
    return not key(rest) or rest.lstrip("*").startswith((":", " - ", " — "))


def _from_text(lines: list[str]) -> Review:
    try:
        return _from_lines(lines)
    except Unreadable:
        # Only now, so that leaving words out cannot change what a clear review says.
        if (shortened := lines_without_asides(lines, _DECIDES.search)) != lines:
            with suppress(Unreadable):
                review = _from_lines(shortened)
                return Review(review.approved, explanation(review.feedback, shortened, lines), review.score)
        raise


def _from_lines(lines: list[str]) -> Review:
    lines, scores = _take_scores(lines)
    text = "\n".join(lines).strip()
    if not lines:
        return _review([], "", scores)
    first = _opening(lines[0])
    if first is not None and not first[0]:
        if len(lines) > 1 and key(lines[-1]) in _YES:
            return _review([True, False], text, scores)
        return _review([False], "\n".join([first[1], *lines[1:]]).strip(), scores)
    decisions, feedback = ([True], "\n".join([first[1], *lines[1:]]).strip()) if first else ([], text)
    for index, line in enumerate(lines):
        found = _opening(line) if index else None
        if found and not found[0] and False not in decisions:
            decisions.append(False)
            feedback = "\n".join([*lines[:index], found[1], *lines[index + 1 :]]).strip()
        elif found and split_label(line)[0] in _DECISION:
            decisions.append(found[0])
    if _REFUSAL.search(fold(text)):
        return _review([False], text, scores)
    *before, last = (part for part in SENTENCE_END.split(text) if part.strip())
    if before and (found := _opening(last)) and not (found[0] and _introduces_a_word(before[-1])):
        decisions.append(found[0])
    if inline := re.search(r"(?i)\bscore(?: is| of|:)(?=.)", lines[0] + "\n" + lines[-1]):
        number = _NUMBER.match(inline.string, inline.end())
        scores = scores or ([_score(number[0])] if number else [])
    return _review(decisions, feedback, scores)


def _introduces_a_word(sentence: str) -> bool:
    """As in "When satisfied, I am to say:"."""
    return sentence.rstrip("* ").endswith(":") and split_label(sentence)[0] not in _DECISION
