"""Simulations of results and exceptions that need marks. Each returns what reached it, so a replay checks that too."""

import threading
from collections import Counter
from dataclasses import dataclass

import httpx
from promises.release_0_1_0.cast import attempt, scene
from pydantic import BaseModel, PrivateAttr, SecretStr, ValidationError
from pydantic_core import PydanticCustomError

from callboard.runtime import effect


class Pay:
    @dataclass
    class Result:
        cents: int

    class Error(Exception):
        pass


class Refund:
    @dataclass
    class Result:
        cents: int

    class Error(Exception):
        pass


class Change(BaseModel):
    city: str = "Oslo"
    active: bool = False
    _version: int = PrivateAttr(0)


class Cents(BaseModel):
    amount: int

    def model_post_init(self, context):
        self.amount *= 100


@dataclass
class Basket:
    items: list[list[str]]


class Sku(str):
    pass


@dataclass
class Parcel:
    receipt: Pay.Result | Refund.Result
    change: Change
    cents: Cents
    basket: Basket
    counts: Counter
    sku: Sku


def packed(key):
    change, basket = Change(active=True), Basket([["tea"], ["salt"]])
    change._version, basket.last, basket.lock = 7, basket.items[1], threading.Lock()
    return Parcel(Refund.Result(5), change, Cents(amount=5), basket, Counter(tea=2), Sku("T1"))


@effect
async def fetch(key: SecretStr) -> Parcel:
    raise NotImplementedError


async def marks():
    it = await fetch(SecretStr("not-for-the-record"))
    return {
        "class": type(it.receipt).__qualname__,
        "set_fields": sorted(it.change.model_fields_set),
        "state": it.change._version,
        "as_is": it.cents.amount,
        "same": it.basket.last is it.basket.items[1],
        "value": [it.counts.most_common(), type(it.sku).__name__],
    }


class Declined(Exception):
    def __init__(self, receipt, cause):
        super().__init__(receipt)
        self.cause, self.code = cause, 51


class Locked(Exception):
    def __init__(self):
        self.lock = threading.Lock()

    def __str__(self):
        return f"Locked: {self.lock.locked()}"


def invalid():
    # Pydantic's own errors have its version in their text.
    finding = {"type": PydanticCustomError("low", "Below {least}", {"least": 1}), "loc": ("cents",), "input": -5}
    return ValidationError.from_exception_data("Order", [finding])


def refused():
    request = httpx.Request("GET", "https://shop.example/orders/A17")
    return httpx.HTTPStatusError("Gone.", request=request, response=httpx.Response(410, text="No.", request=request))


# By name, what makes the error, and what its catcher looks at.
ERRORS = {
    "class": (lambda: Refund.Error("No."), lambda it: type(it).__qualname__),
    "state": (
        lambda: Declined(Change(active=True), KeyError("A17")),
        lambda it: [it.args[0].active, repr(it.cause), it.code],
    ),
    "group": (lambda: ExceptionGroup("Two.", [KeyError("A"), Pay.Error("B")]), lambda it: [*map(repr, it.exceptions)]),
    "findings": (invalid, lambda it: it.errors(include_url=False)),
    "keeps_text": (Locked, str),
    "http": (refused, lambda it: [it.response.status_code, it.response.text, str(it.request.url)]),
}


@effect(raises=(Pay.Error, Refund.Error, Declined, Locked, ValidationError, httpx.HTTPStatusError))
async def fail(name: str) -> None:
    raise NotImplementedError


def raises(name):
    raise ERRORS[name][0]()


async def errors():
    seen = {}
    for name, (_, look) in ERRORS.items():
        try:
            await fail(name)
        except Exception as error:
            seen[name] = look(error)
    return seen


class Till:
    def __init__(self, name):
        self.name = name

    @effect(identity=lambda self, cents: self.name, retries=2, repeatable=False)
    async def take(self, cents: int) -> str:
        raise NotImplementedError


async def tills():
    return [await attempt(Till(name).take(40)) for name in ("north", "south")]


SCENES = {
    "marks": scene(marks, stand_ins={fetch: packed}),
    "errors": scene(errors, stand_ins={fail: raises}),
    "identity-final": scene(tills, stand_ins={"take": ConnectionResetError("The line is down.")}),
}
