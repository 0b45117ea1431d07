"""A secret that comes back as something other than text."""

import datetime as dt
import enum
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import pytest

from callboard.runtime import Secret, current_effect, effect, live_sync, replay

TOKEN = "9F8E7D6C5B4A43218765ABCDEF012345"


class Code(enum.Enum):
    DOOR = "open-sesame"


LEAKS = [
    (TOKEN, UUID),
    (TOKEN, lambda text: str(UUID(text))),
    (str(UUID(TOKEN)), UUID),
    ("4111111111111111", int),
    ("41111111111111112222", int),
    ("0042", int),
    ("86420975\n", lambda text: -int(f"1{text}")),
    ("86420975", float),
    ("8642.0975", Decimal),
    ("86420975", lambda text: Decimal(f"{text}.00")),
    ("1984-02-29", dt.date.fromisoformat),
    ("19840229", dt.date.fromisoformat),
    ("1984-02-29", dt.datetime.fromisoformat),
    ("8642", lambda text: dt.timedelta(seconds=int(text))),
    ("./vault//k3y/", Path),
    ("open-sesame", Code),
    ("k3y\udc80text", str),
]


@pytest.mark.parametrize(("text", "convert"), LEAKS)
def test_a_secret_is_blanked_in_whatever_type_it_comes_back(text, convert):
    @effect
    async def echo(key: Secret, fail: bool) -> Any | Code:
        value = convert(key.value)
        if not isinstance(value, Code):
            current_effect().emit(value)
            if fail:
                raise LookupError("No such key.", value)
        return [value, {value: (value,)}]

    async def main():
        result = await echo.stream(chunks.append, Secret(text), False)
        try:
            await echo(Secret(text), True)
        except LookupError as error:
            chunks.append(error.args[1])
        return result

    chunks = []
    run = live_sync(main)
    blank = Path("[secret]") if convert is Path else "[secret]"
    assert (run.result, chunks) == ([blank, {blank: (blank,)}], [] if convert is Code else [blank, blank])
    assert replay(run.transcript, main).transcript == run.transcript


@pytest.mark.parametrize("text", ["1", "42", "1234", "nan", "snan", "ref"])
def test_values_that_give_no_secret_away_are_left_alone(text):
    values = [
        1,
        42,
        912345,
        1.0,
        True,
        10**5000,
        Decimal("sNaN"),
        UUID(int=0x1234),
        dt.date(1234, 1, 1),
        dt.timedelta(42),
    ]

    @effect
    async def read(key: Secret, look: bool) -> list:
        return values if not look or key.value else []

    with_it, without = (live_sync(read, Secret(text), look).transcript.events[-1].encoded for look in (True, False))
    assert with_it == without
