"""Whether an answer equals the expected one."""

import json
import unicodedata
from contextlib import suppress
from typing import Any

_ESCAPED = str.maketrans({"＂": '\\"', "＼": "\\\\"})  # or their usual forms would end a JSON string


def match(answer: Any, expected: Any) -> float | None:
    """1 or 0, apart from letter case, spacing and Unicode form. None if nothing is expected."""
    if expected is None:
        return None
    if answer is None:
        return 0.0
    if isinstance(expected, str) and not isinstance(answer, str):  # a CSV file has only text
        for spelling in (expected, _usual_forms(expected)):
            with suppress(ValueError, RecursionError):
                expected = json.loads(spelling)
                break
    # JSON that was given as text may or may not have escaped its letters.
    return float(answer == expected or any(_plain(answer, it) == _plain(expected, it) for it in (True, False)))


def _plain(value: Any, escaped: bool) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=escaped).translate(_ESCAPED)
    return " ".join(unicodedata.normalize("NFC", _usual_forms(text).casefold()).split())


def _usual_forms(text: str) -> str:
    """As NFKD, but only where the meaning stays: "2²" is not "22", "1½" not eleven halves, "①②" not "12"."""
    if text.isascii():
        return text
    return "".join(
        char if _would_join(char, before, after) else _usual_form(char)
        for before, char, after in zip(f" {text}", text, f"{text[1:]} ", strict=False)
    )


def _would_join(char: str, before: str, after: str) -> bool:
    return unicodedata.category(char) == "No" and (before.isnumeric() or after.isnumeric())


def _usual_form(char: str) -> str:
    parts = unicodedata.decomposition(char).split()
    if not parts or parts[0] in ("<super>", "<sub>"):
        return char
    return "".join(_usual_form(chr(int(part, 16))) for part in parts if not part.startswith("<"))
