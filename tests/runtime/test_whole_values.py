import abc
import collections
import dataclasses
import functools
import socket
import subprocess
import sys
import threading
import types
import typing
from collections.abc import Awaitable, Iterator
from fractions import Fraction

import attrs
import httpx
import msgspec
import pydantic
import pytest
from support.values import Case, faults

from callboard.actors import Agent, Call, Scripted
from callboard.runtime import (
    Secret,
    Transcript,
    Unrecordable,
    current_effect,
    decode,
    effect,
    encode,
    live_sync,
    question,
    replay,
    simulate,
)


@pytest.mark.parametrize("seed", range(25))
def test_no_one_can_tell_a_value_from_a_direct_calls(seed, tmp_path):
    assert faults(Case(seed), tmp_path) == []


def returned(value, annotation):
    """What the caller gets, and what is recorded. The run must replay."""

    async def give():
        return value

    give.__annotations__["return"] = annotation
    got = []

    async def main():
        got.append(await effect(give)())

    transcript = live_sync(main).transcript
    replay(Transcript.from_jsonl(transcript.to_jsonl()), main)
    return got[-1], transcript.filter("result")[0].encoded["value"]


class Change(pydantic.BaseModel):
    city: str | None = None
    active: bool = False
    _touched: list = pydantic.PrivateAttr(default_factory=list)


class Refund:
    @dataclasses.dataclass
    class Result:
        cents: int


class Pay:
    @dataclasses.dataclass
    class Result:
        cents: int


@dataclasses.dataclass
class Order:
    prices: list[int]

    def __post_init__(self):
        self.total = sum(self.prices)


class Cents(pydantic.BaseModel):
    amount: int

    def model_post_init(self, _):
        if self.amount > 100:
            raise ValueError("too much")
        self.amount *= 100


def test_a_partial_update_stays_partial_and_is_recorded_as_before():
    @effect
    def update(change: Change) -> dict:
        return change.model_dump(exclude_unset=True)

    run = live_sync(update, Change(city="Bergen"))
    assert run.result == {"city": "Bergen"}
    arguments = run.transcript.filter("effect")[0].encoded["arguments"]
    assert arguments == {"change": {"$": "Change", "city": "Bergen", "active": False}}


@pytest.mark.parametrize(
    ("value", "annotation", "gained"),
    [
        (Change(city="Oslo", active=False), Change, {}),
        (Change(active=True), Change, {"$set_fields": ["active"]}),
        (Pay.Result(5), Pay.Result | Refund.Result, {}),
        (Refund.Result(5), Pay.Result | Refund.Result, {"$class": "Refund.Result"}),
        (Order([1, 2]), Order, {"$state": {"total": 3}}),
        (Cents(amount=5), Cents, {"$as_is": True}),
    ],
)
def test_a_result_gains_a_field_only_where_it_would_be_altered(value, annotation, gained):
    got, data = returned(value, annotation)
    assert got == value and vars(got) == vars(value)
    assert data == encode(value) | gained


def test_a_cached_property_is_recorded_only_if_it_would_differ():
    @dataclasses.dataclass
    class Text:
        text: str

        @functools.cached_property
        def size(self):
            return len(self.text)

    text = Text("four")
    assert text.size == 4 and "$state" not in returned(text, Text)[1]
    text.text = ""
    assert returned(text, Text)[0].size == 4


def test_a_recording_without_marks_replays_as_it_is():
    @effect
    def fetch() -> tuple[Change, Order]:
        return Change(), Order([1])

    async def main():
        return (await fetch())[0].city

    text = live_sync(main).transcript.to_jsonl().decode()
    bare = text.replace(',"$set_fields":[]', "").replace(',"$state":{"total":1}', "")
    assert len(text) - len(bare) == 38
    assert replay(Transcript.from_jsonl(bare), main).transcript.to_jsonl().decode() == bare


def test_a_marked_result_takes_a_field_added_since():
    @dataclasses.dataclass
    class Order:
        prices: list[int]
        gift: bool = False

    order = decode({"$": "Order", "prices": [1], "$state": {"total": 1}}, Order)
    assert vars(order) == {"prices": [1], "gift": False, "total": 1}


def test_a_namesake_that_the_annotation_does_not_name_is_refused():
    with pytest.raises(Unrecordable, match=r"Refund\.Result, which its annotation does not name"):
        returned(Refund.Result(5), Pay.Result)


def test_a_subclass_with_slots_is_not_taken_for_its_draft():
    @attrs.frozen
    class Animal: ...

    drafts = []

    @attrs.frozen
    @(lambda cls: drafts.append(cls) or cls)
    class Cat(Animal): ...

    assert type(returned(Cat(), Animal)[0]) is Cat is not drafts[0]


@pytest.mark.parametrize("slots", [True, False])
def test_a_cached_hash_is_not_recorded(slots):
    @attrs.frozen(cache_hash=True, slots=slots)
    class Name:
        text: str

    assert returned({Name("a")}, set[Name]) == ({Name("a")}, {"$set": [{"$": "Name", "text": "a"}]})


def test_an_answer_and_a_chunk_arrive_whole():
    chunks = []

    @effect
    async def count() -> None:
        current_effect().emit(collections.defaultdict(list))

    async def main():
        await count.stream(chunks.append)
        return (await question("Change?", Change)).model_fields_set

    assert live_sync(main, on_question=lambda _: {"city": "Oslo"}).result == {"city"}
    assert chunks[0]["new"] == []


def test_a_tool_may_return_a_counter():
    @effect
    def tally() -> dict[str, int]:
        return collections.Counter(["tea", "tea"])

    agent = Agent("a", Scripted([Call("tally"), lambda view: view.history[-1].text]), tools=[tally])
    assert live_sync(agent, "Count").result.answer == '{"tea": 2}'


def test_a_runs_own_arguments_and_result_stay_opaque_where_stored_runs_have_them_so():
    transcript = simulate(lambda it: [it], collections.Counter()).transcript
    assert transcript.header["args"] == [{"$opaque": "Counter"}]
    assert transcript.events[-1].encoded["result"] == {"$opaque": "list"}


@dataclasses.dataclass
class Guarded:
    n: int

    def __post_init__(self):
        self.lock, self.waiting = threading.Lock(), [threading.Event()]


def test_state_that_cannot_be_recorded_is_shared_with_a_body_and_says_so_in_a_result():
    own = Guarded(1)

    @effect
    def use(it: Guarded) -> Guarded:
        assert it.lock is own.lock and it.waiting.pop() is own.waiting[0]
        return it

    got = live_sync(use, own).result
    assert got.n == 1 and len(own.waiting) == 1
    with pytest.raises(Unrecordable, match=r"Guarded\.lock \(a lock\) could not be recorded"), got.lock:
        pass
    counts = returned(collections.defaultdict(lambda: 5, a=1), dict)[0]
    assert counts["a"] == 1
    with pytest.raises(Unrecordable, match="default_factory"):
        counts["b"]


def test_such_state_is_made_anew_if_the_model_makes_it_and_else_keeps_its_default_with_a_warning():
    class Account(pydantic.BaseModel):
        _lock = pydantic.PrivateAttr(default_factory=threading.Lock)
        _client = None

    got, data = returned(Account(), Account)
    assert data == {"$": "Account"} and got._lock.acquire()
    account = Account()
    account._client = threading.Event()
    with pytest.warns(UserWarning, match=r"Account\._client holds a Event"):
        assert returned(account, Account)[0]._client is None


def test_state_that_goes_round_in_circles_ends():
    order, loop = Order([1]), []
    loop += [loop, loop]
    order.loop, order.other = loop, Order([2])
    order.other.other = order.other
    got = returned(order, Order)[0]
    assert got.other.total == 2 and "not recorded" in repr(got.loop)


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


def test_a_secret_str_reaches_the_body_and_never_the_recording():
    @effect
    def log_in(login: Login) -> int:
        return len(login.password.get_secret_value())

    @effect
    def leak() -> list[Login]:
        return [Login(password="hunter2")]

    async def main():
        with pytest.raises(Unrecordable, match="never written down"):
            await leak()
        return await log_in(Login(password="hunter2"))

    run = live_sync(main)
    assert run.result == 7 and b"hunter2" not in run.transcript.to_jsonl()


def test_a_revealed_secret_is_blanked_in_state_and_in_wrapped_values():
    @effect
    def fetch(key: Secret) -> tuple[Order, pydantic.HttpUrl, dict]:
        order = Order([])
        order.key = key.value
        return order, pydantic.HttpUrl(f"https://example.org/?key={key.value}"), collections.Counter([key.value])

    async def main():
        return (await fetch(Secret("hunter2")))[0].key

    run = live_sync(main)
    assert run.result == "[secret]" and b"hunter2" not in run.transcript.to_jsonl()


class Client: ...


class Wired(msgspec.Struct):
    client: Client
    n: int = 0


class Port(abc.ABC):
    @abc.abstractmethod
    def open(self): ...


@dataclasses.dataclass
class Spare:
    client: Client = None


NEVER = [socket.socket, Client | socket.socket, tuple[int, Client], Wired, Login, Iterator[int], Secret, type[int]]
MAYBE = [Client | None, list[Client], Spare, Port, object, typing.Any, Awaitable[int], typing.TypeVar("T"), Fraction]
MAYBE += [None, typing.Literal[1], typing.Callable, typing.SupportsInt, typing.NoReturn, pydantic.AwareDatetime]


@pytest.mark.parametrize("annotation", NEVER + MAYBE, ids=str)
def test_a_return_type_that_could_never_be_recorded_is_refused_before_the_body_runs(annotation):
    ran = []

    async def work() -> annotation:
        ran.append(True)

    run = live_sync(effect(work), check=False)
    assert ran == [True] * (annotation in MAYBE)
    assert ran or (isinstance(run.error, Unrecordable) and "work was not run" in str(run.error))
    assert replay(run.transcript, effect(work), check=False).transcript == run.transcript


def test_a_stand_in_or_a_decorator_may_give_what_the_annotation_does_not():
    def connect() -> Client: ...

    assert simulate(effect(connect), stand_ins={"connect": "fake"}).result == "fake"
    assert live_sync(effect(functools.wraps(connect)(lambda: "described"))).result == "described"


def test_pydantic_is_not_imported_by_a_program_that_does_not_use_it():
    code = """if True:
        import collections, sys
        from callboard.runtime import effect, live_sync
        @effect
        def count(items) -> dict:
            return collections.Counter(items)
        assert live_sync(count, collections.deque("aa")).result == {"a": 2} and "pydantic" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


class Envelope(pydantic.BaseModel):
    payload: pydantic.BaseModel


class Payload(pydantic.BaseModel):
    n: int = 1


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (Payload(), pydantic.BaseModel),
        (Envelope(payload=Payload()), Envelope),
        (httpx.URL("https://example.org/a%20b?c=d"), httpx.URL),
    ],
)
def test_any_model_and_a_clients_url_come_back(value, annotation):
    assert returned(value, annotation)[0] == value


def test_a_mapping_that_is_no_value_is_refused_before_the_work():
    @effect
    async def fetch() -> httpx.Headers:
        raise AssertionError

    with pytest.raises(Unrecordable, match="fetch was not run"):
        live_sync(fetch)


class Rates(msgspec.Struct):
    by_day: typing.Mapping[str, int]
    seen: list[int]

    def __post_init__(self):
        self.seen.append(len(self.seen))


def test_a_struct_that_alters_its_fields_may_hold_what_pickle_refuses():
    got, _ = returned(Rates(types.MappingProxyType({"mon": 1}), []), Rates)
    assert (type(got.by_day), dict(got.by_day), got.seen) == (types.MappingProxyType, {"mon": 1}, [0])
