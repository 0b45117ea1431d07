"""What every way of reading a reply needs. All of it takes time in proportion to the text."""

import re
import unicodedata
from collections.abc import Container, Sequence

from ...runtime import CallboardError


class Unreadable(CallboardError, ValueError):
    """A reply does not clearly hold what was asked for. The message is written for whoever replied."""


_THINKING = re.compile(
    r"<(/?)(?:think|thinking|thought|reasoning|scratchpad)>|\[(/?)think\]|◁(/?)think▷", re.IGNORECASE
)
_FENCE = re.compile(r"^[ \t]*```(?:[a-z]*[ \t]*\r?$)?", re.MULTILINE)
_INVISIBLE = re.compile("[\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_GAP = re.compile(r"[\s_\-\u2010-\u2015]+")
_NUMBERING = re.compile(r"\s*\d{1,3}[.)]\s")
_LABEL = re.compile("[:：=]")
SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？।؟])|\n")
NEGATION = re.compile(
    r"\b(?:no|not|never|neither|nor|none|cannot|dont|wont|cant|isnt|except|without|avoid|against|unless|wrong|unsure"
    r"|unlikely|exclud\w{1,3}|reject\w{0,2}|instead of|rather than|other than|(?:any|every)(?:thing|one|where) but"
    r"|rule[sd]? out|non|pas|nicht|keine?|nie|niet|inte|ikke|na\u0303o|не|нет|لا|ليس|לא)\b"
    r"|n['’ʼ]t\b|~~|[¬❌✗✘🚫不非没别]|!=|=\u0338|ない|ません|नहीं|" + unicodedata.normalize("NFKD", "아니|아닙|않")
)


def split_thinking(text: str) -> tuple[str, str]:
    """The reply without its reasoning blocks, and what they held."""
    said: list[str] = []
    thought: list[str] = []
    depth = position = 0
    for tag in _THINKING.finditer(text):
        (thought if depth else said).append(text[position : tag.start()])
        position = tag.end()
        if not any(tag.groups()):
            depth += 1
        elif depth:
            depth -= 1
        else:  # some chat templates open the block themselves
            thought += said
            said.clear()
    if depth:
        raise Unreadable("The reasoning block never closes, so there is no answer.")
    return "\n".join([*said, text[position:]]).strip(), "\n".join(thought).strip()


def lines_of(text: str) -> list[str]:
    """The lines that say something, without code fences."""
    return [line.rstrip() for line in _FENCE.sub("", text).splitlines() if line.strip()]


def fold(text: str) -> str:
    """One form for every letter case and Unicode form."""
    if text.isascii():
        return text.lower()
    # In pieces, since normalising a long run of combining marks takes quadratic time.
    pieces = (unicodedata.normalize("NFKD", text[start : start + 256]) for start in range(0, len(text), 256))
    return _INVISIBLE.sub("", "".join(pieces).casefold())


def _is_decoration(char: str) -> bool:
    return char in "`<>|´→➡✅✓✔\ufe0f" or unicodedata.category(char)[0] in "PZC"


def undecorated(text: str) -> str:
    """Without the padding, quotes, emphasis and punctuation around it. "C#", "A-" and "-1" keep their signs."""
    start, end = 0, len(text)
    while start < end and _is_decoration(text[start]):
        if text[start] in "-." and text[start + 1 : start + 2].isdigit():
            break
        start += 1
    while start < end and _is_decoration(text[end - 1]):
        if text[end - 1] in "#-%" and text[end - 2 : end - 1].isalnum():
            break
        end -= 1
    return text[start:end]


def key(text: str) -> str:
    """The form in which two spellings of a name are equal."""
    bare = undecorated(fold(text))
    return bare[:1] + _GAP.sub(" ", bare[1:-1]) + bare[1:][-1:]


def split_label(line: str) -> tuple[str, str]:
    """ "**Score:** 8" as ("score", "8"). The label is empty if the line has none."""
    colon = _LABEL.search(line, 0, 120)
    if colon is None:
        return "", line
    head, rest = line[: colon.start()], line[colon.end() :]
    for mark in ("**", "__", "*", "`"):
        if head.count(mark) % 2 and rest.startswith(mark):
            rest = rest[len(mark) :]
    numbering = _NUMBERING.match(head)
    return key(head[numbering.end() :] if numbering else head), rest.strip()


def sections(lines: Sequence[str], labels: Container[str]) -> list[tuple[str, list[str]]]:
    """The lines, split wherever one begins with one of these labels. The first part's label is empty."""
    parts: list[tuple[str, list[str]]] = [("", [])]
    for line in lines:
        label, rest = split_label(line)
        if label in labels:
            parts.append((label, [rest] if rest else []))
        elif line.lstrip().startswith("#") and key(line) in labels:
            parts.append((key(line), []))
        else:
            parts[-1][1].append(line)
    return parts


def quoted(text: object) -> str:
    """A piece of a reply, short enough for a message."""
    shown = str(text)
    return repr(shown if len(shown) <= 60 else shown[:57] + "...")
