"""Reads which of some names a reply gives."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import Any

from ._asides import is_courtesy
from ._text import NEGATION, SENTENCE_END, Unreadable, fold, key, quoted, split_label, undecorated

_SHORT = 200  # in a longer text, a name may turn up by chance
_COLON = re.compile("[:：]")
_PAUSE = re.compile(r"[,;(，、；（。—]|[.!](?=[\s*])|\s[-–]\s|\s(?:because|since)\s")
_DOUBT = re.compile(r"[?؟]|\b(?:if|whether|or|maybe|perhaps|might|but|however)\b")
_DISBELIEF = re.compile(r"(?:but )?(?:i (?:\w+ )?doubt(?: it| that| so)?|doubtful)|(?:maybe|perhaps|probably) not")
_DISMISSAL = re.compile(r"no|not|never|false|n/a|not (?:applicable|relevant|needed|it|this|this one)")
# A sentence must choose its name, not just hold it. NUL stands for the name.
_STATED = re.compile(r"\b(?:answer|choice|decision|route|verdict|winner)(?: is|\W?:)\W{1,6}(?:the )?\0\W*\Z")
_CHOSEN = re.compile(
    r"(?:\b(?:pick|choose|chose|select|recommend|suggest|say|think|use|vote|vote for|go with|it is|it.s)"
    r"|\b(?:send|sent|rout|go|belong|hand|forward|pass)\w{0,4}(?: \w+){0,3} (?:to|with)|(?:one|job|case|question) for"
    r"|\b(?:answer|choice|decision|route|verdict|winner|team|fit) (?:is|would be)|<answer|是|选择?)\W{0,6}(?:the )?\0"
    r"(?! (?:is|was|would|has|lost)\b)"
    r"|\0\W{0,3}(?: \w+)? (?:wins|should (?:handle|take|answer)|is (?:the )?(?:best|right|correct|winner))\b"
    r"|\ban? \0 (?:question|issue|matter|request|problem|task)\b"
    r"|\A\W*(?:\d\W+|the )?\0(?: team| department| please)?\W*\Z"
)
_STRUCK = re.compile(r"~~|\A\s*!")
_LETTER = "0-9a-z_\u00df-\u1fff"  # of scripts that put spaces between words


class Names:
    """With no options, any name will do, but it must stand by itself."""

    def __init__(self, options: Sequence[str]) -> None:
        self.options = options
        self._by_key: dict[str, list[str]] = {}
        for option in options:
            self._by_key.setdefault(key(option) or option, []).append(option)

    def exact(self, text: str) -> str | None:
        """The option that the whole text spells."""
        if text.strip() in self.options:
            return text.strip()
        if not self.options:
            return undecorated(text) or None
        matches = self._by_key.get(key(text) or text.strip(), [])
        if len(matches) > 1:
            matches = [option for option in matches if option == undecorated(text)]
        return matches[0] if len(matches) == 1 and not _STRUCK.search(text) else None

    def of(self, value: Any) -> str:
        """The option that a field of a typed reply holds."""
        if isinstance(value, (list, tuple)) and len(value) == 1:
            value = value[0]
        for spelling in (value.value, value.name) if isinstance(value, Enum) else (value,):
            if type(spelling) in (str, int, float, bool) and (name := self.exact(str(spelling))):
                return name if self.options else str(spelling).strip()
        raise self.refusal(f"{quoted(value)} is not a valid answer.")

    def refusal(self, problem: str) -> Unreadable:
        return Unreadable(f"{problem} Give exactly one of: {', '.join(self.options)}." if self.options else problem)

    def leading(self, line: str) -> tuple[str, str] | None:
        """The name with which a line begins, and the explanation after it."""
        if self.options and (name := self.exact(line)):
            return name, ""
        colon = _COLON.search(line)
        if colon and (name := self.exact(line[: colon.start()])):
            rest = split_label(line)[1] if colon.start() < 120 and "=" not in name else line[colon.end() :].strip()
            if not _DISMISSAL.fullmatch(key(rest)):
                return name, rest
        pause = _PAUSE.search(line)
        if pause and self.options and (name := self.exact(line[: pause.start()])):
            rest = line[pause.end() :].lstrip("* ")
            rest = rest.removesuffix(")") if pause[0] == "(" else rest
            doubts = NEGATION.match(key(rest)) or _DISBELIEF.fullmatch(key(rest))
            if not doubts and set(self._mentions(rest)) <= {name}:
                return name, rest
        return (name, "") if not self.options and not colon and (name := self.exact(line)) else None

    def read(self, lines: Sequence[str]) -> tuple[str, str]:
        """The one name that the lines give, and what else they say."""
        if not lines:
            raise self.refusal("The reply gives no answer.")
        found = [self.leading(line) for line in (lines if self.options else lines[:1])]
        self.only([it[0] for it in found if it])
        if first := found[0]:
            rest = "\n".join(lines[1:])
            if not first[1]:
                self.only([first[0], *self._mentions(rest)])
            if first[1] or not NEGATION.fullmatch(key(rest)):
                return first[0], f"{first[1]}\n{rest}".strip()
        elif (last := found[-1]) and not last[1] and _leads_to_answer(lines[-2]):
            return last[0], "\n".join(lines[:-1]).strip()
        text = "\n".join(lines).strip()
        return self._in_prose(text), text

    def only(self, names: Sequence[str]) -> None:
        if len(different := list(dict.fromkeys(names))) > 1:
            raise self.refusal(f"The reply names both {different[0]} and {different[1]}.")

    def are_in(self, clause: str) -> bool:
        """Whether it names an option. "No problem" does not name the option "no"."""
        return any(key(name) != "no" or not is_courtesy(clause) for name in self._mentions(clause))

    def _in_prose(self, text: str) -> str:
        names = self._mentions(text)
        if not names:
            raise self.refusal(f"{quoted(text)} is not a valid answer.")
        sentences = [sentence for sentence in SENTENCE_END.split(fold(text)) if sentence.strip()]
        pattern = self._pattern()
        if len(sentences[-1]) <= _SHORT and _STATED.search(pattern.sub("\0", sentences[-1])):
            del sentences[:-1]  # what came before it was reasoning
            names = self._mentions(sentences[0]) or names
        self.only(names)
        if sum(map(len, sentences)) <= _SHORT and not _STRUCK.search(text):
            blanks = [pattern.sub("\0", sentence) for sentence in sentences]
            # A sentence of a word or two, such as "No.", speaks of the one beside it.
            about = " ".join(blank for blank in blanks if "\0" in blank or len(blank.split()) <= 3)
            chosen = any(_CHOSEN.search(blank) or _STATED.search(blank) for blank in blanks)
            if chosen and not NEGATION.search(about) and not _DOUBT.search(about):
                return names[0]
        raise self.refusal(f"The reply does not clearly choose {names[0]}.")

    def _mentions(self, text: str) -> list[str]:
        if not self.options:
            return []
        keys = dict.fromkeys(key(it[0]) for it in self._pattern().finditer(fold(text)))
        return [option for found in keys for option in self._by_key.get(found, ())]

    def _pattern(self) -> re.Pattern[str]:
        names = (r"[\s_-]{1,3}".join(map(re.escape, it.split(" "))) for it in sorted(self._by_key, key=len)[::-1])
        before, after = rf"(?<![{_LETTER}-])(?<!\w[./])", rf"(?![{_LETTER}+#]|[-./][{_LETTER}])"
        return re.compile(f"{before}(?:{'|'.join(names)}){after}")


def _leads_to_answer(line: str) -> bool:
    line = fold(line).rstrip("* ")
    return line.endswith((".", "!", "。")) or (line.endswith(":") and not NEGATION.search(line))
