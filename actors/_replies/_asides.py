"""Tells a negative word that is only polite, or speaks of something else, from one that negates the answer."""

import re
from collections.abc import Callable

from ._text import NEGATION, SENTENCE_END, fold, key

_LONGEST = 400  # characters of a sentence; in a longer one the clauses are too far apart to judge
_HERE = r"here(?: (?:it|they))?(?: is| are|['’]s| you (?:go|are))\b"
# "But" joins two clauses only after a pause or before a subject: "any team but billing" is one.
_JOINT = re.compile(
    r"((?:[,;:(—，；：（]|\s[-–]\s)\s*(?:(?:but|so|yet|however|and)\b,?\s*)?"
    rf"|\s(?:but|so)\s(?=(?:i|we|my|here)\b)|\s(?={_HERE}|(?:because|since|without|with no|except|excluding)\b))",
    re.IGNORECASE,
)
_FAULT = (
    r"(?:problem|prob|issue|trouble|worry|worries|bother|sweat|doubt|question|complaint|concern|objection|reservation"
    r"|hesitation|error|mistake|typo|bug|fault|change|edit|comment|note|ado|delay)s?"
)
_COURTESY = re.compile(
    r"(?:(?:sure|ok|oh|that['’]s|it['’]s|that is|it is|there (?:is|are)|i (?:have|see|found)|with) )?"
    r"(?:(?:no|without(?: an?| any)?|i (?:do|did|ca|could)(?:n['’]t| ?not) (?:see|find) any)"
    rf"(?: (?!small|th|your)\w+){{0,2}} {_FAULT}|not an? (?:big )?(?:problem|issue|bother|worry|deal))"
    r"(?: at all| whatsoever| here| found| needed| about it| from me)?"
    r"|(?:don['’]?t|do not|not to|no need to) (?:worry|apologi[sz]e)|never mind|not (?:at all )?bad(?: at all)?"
    r"|sure|ok|okay|of course|certainly"  # which go with the others
    r"|no hay problema|pas de (?:proble\u0300me|souci)|kein problem|(?:нет|не) проблем[аы]?"
    r"|没有?问题|問題(?:ない|ありません)"
)
_PRESENTS = re.compile(
    rf"{_HERE}|(?:this|below) is (?:what|all|the|my)\b|(?:the|my) (?:\w+ )?(?:answer|result|rest|json|output) is\b"
    r"|i(?: have|['’]ve| did)? (?:used|left|set|omitted|assumed|filled|found|find|got|extracted)\b"
)
_TURNS = re.compile(r";|\b(?:but|so|yet|however)\b")
_CONCEDES = re.compile(r"(?:since|because|as|although|though|while|with no|without)\b")
_REASON = re.compile(r"(?:because|since)\b")
_QUALIFIES = re.compile(r"(?:without|with no|no|except|excluding|but|though|although|as|since|because) \w")
_DISOWNS = re.compile(
    r"\b(?:wrong|(?:in)?correct|right|(?:in)?valid|true|false|real|(?:in)?accurate|avoid|reject\w*|ignore|never|trust"
    r"|recommend|agree|think|believe|convinced|mean|want|good|acceptable|ready|if|unless|until|once|following|follows"
    r"|below|(?:should|must|would)(?:n['’]t| not))\b"
    r"|(?:\A|[,;:] |please |but )(?:do not|don['’]?t)\b|\b(?:this|these)(?: ones?)?\W*\Z|[?~¬❌✗✘🚫]"
)
_STAND_IN = re.compile(r"\b(?:example|sample|template|placeholder|dummy|fake|made up|invalid|incorrect|bad)\b")
_POINTS = re.compile(r"\b(?:this|these|that|it|they|them|one|answer|json|result|output|choice|verdict)\b")
_LACKS = re.compile(
    r"\b(?:find|found|ha[sv]e|had|see|list(?:ed)?|given?|provided?|include|mention(?:ed)?|specif(?:y|ied)|stated?"
    r"|contain|available|without|with no)\b"
)


def is_courtesy(clause: str) -> bool:
    return bool(_COURTESY.fullmatch(key(clause)))


def without_asides(line: str, answers: Callable[[str], object] = lambda clause: False) -> str:
    """The line without "No problem," or "I found no date, but". A clause that `answers` always stays."""
    kept: list[str] = []
    for sentence in SENTENCE_END.split(line):
        # After "Billing?", anything negative may be the reply to it.
        if len(sentence) <= _LONGEST and NEGATION.search(fold(sentence)) and not (kept and kept[-1].endswith("?")):
            sentence = _main_clauses(sentence, answers)
        kept.append(sentence)
    return " ".join(filter(None, kept))


def _main_clauses(sentence: str, answers: Callable[[str], object]) -> str:
    pieces = ["", *_JOINT.split(sentence)]
    clauses = [
        pair for pair in zip(pieces[::2], pieces[1::2], strict=True) if answers(pair[1]) or not is_courtesy(pair[1])
    ]
    at = next((at for at, (_, clause) in enumerate(clauses) if answers(clause) or _presents(clause)), None)
    if at is None:
        return _joined(clauses)
    before, (joint, main), after = clauses[:at], clauses[at], clauses[at + 1 :]
    lead = key(_joined(before))
    # After a bare comma the negation may still run on, as in "I don't suppose, though, it is billing".
    ended = _presents(main) or (len(lead.split()) > 2 and (_TURNS.search(fold(joint)) or _CONCEDES.match(lead)))
    if ended and _is_aside(_joined(before)):
        before = []
    tail = "".join(map("".join, after))
    if not any(answers(clause) for _, clause in after):
        if answers(main) and _REASON.match(key(tail)) and _is_aside(tail, may_point=True):
            after = []
        elif _presents(main) and _QUALIFIES.match(key(tail)) and tail.rstrip(" *`").endswith(":") and _is_aside(tail):
            after = [(":", "")]
    return _joined([*before, (joint, main), *after])


def _joined(clauses: list[tuple[str, str]]) -> str:
    """Each clause comes with the joint before it, which the first does not need."""
    return "".join(map("".join, clauses))[len(clauses[0][0]) :] if clauses else ""


def _presents(clause: str) -> bool:
    """As "here is the rest" does, and "here is a wrong one" does not."""
    text = key(clause)
    return bool(_PRESENTS.match(text)) and not NEGATION.search(text) and not _STAND_IN.search(text)


def _is_aside(words: str, may_point: bool = False) -> bool:
    """Whether negative words say what is lacking, and nothing against the answer."""
    text = fold(words).strip(" *_")
    if not NEGATION.search(text) or _DISOWNS.search(text) or _STAND_IN.search(text):
        return False
    return may_point or not _POINTS.search(text) or bool(_LACKS.search(text))


def explanation(found: str, shortened: list[str], lines: list[str]) -> str:
    """What a reading without asides `found` beside the answer; or the whole reply, so that no word of it is lost."""
    whole = "\n".join(lines).strip()
    return found if found and found in whole and found != "\n".join(shortened).strip() else whole


def lines_without_asides(lines: list[str], answers: Callable[[str], object]) -> list[str]:
    return [kept for line in lines if (kept := without_asides(line, answers))]
