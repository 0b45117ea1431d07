import dataclasses
import email.policy
import enum
import gzip
import http.client
import io
import json
import sqlite3
import subprocess
import threading
import urllib.error

import attrs
import httpx
import pydantic
import pytest

from callboard.runtime import EffectError, Secret, Transcript, Unrecordable, effect, live_sync, replay, simulate


def caught(make, raises):
    """The error as the caller gets it live, in a replay and under a stand-in; and the recording."""
    errors = []

    @effect(raises=raises)
    async def act() -> None:
        raise make()

    async def main():
        try:
            await act()
        except Exception as error:
            errors.append(error)

    transcript = live_sync(main).transcript
    replay(Transcript.from_jsonl(transcript.to_jsonl()), main)
    simulate(main, stand_ins={act: make()})
    assert len(errors) == 3
    return errors, transcript


def raised_by(function, *args, **kwargs):
    def make():
        with pytest.raises(Exception) as raised:
            function(*args, **kwargs)
        return raised.value

    return make


class Level(enum.Enum):
    HIGH = 1


@dataclasses.dataclass
class Detail:
    level: Level


class Slotted(Exception):
    __slots__ = ("_code",)

    def __new__(cls, *, code):
        return super().__new__(cls)

    def __init__(self, *, code):
        super().__init__("refused")
        self._code = code

    code = property(lambda self: self._code)


class Detailed(Exception):
    def __init__(self, detail, status):
        super().__init__(detail)
        self.detail, self.status = detail, status


class DiskError(OSError):
    def __init__(self, path):
        super().__init__(28, "No space", path)


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    cents: int


@attrs.define
class Declined(Exception):
    cents: int


class Bank:
    class Error(Exception): ...


class Shop:
    class Error(Exception): ...


class Payment(pydantic.BaseModel):
    cents: pydantic.PositiveInt
    payee: str
    tags: list[str] = []

    @pydantic.field_validator("payee")
    @classmethod
    def known(cls, payee):
        raise ValueError("unknown payee")


def findings(error):
    return error.title, repr(error.errors())


def status_error(library=httpx, url="https://example.org/pay"):
    request = library.Request("POST", url, headers={"authorization": "Bearer hunter2"}, content="hunter2")
    headers = {"retry-after": "3", "set-cookie": "hunter2", "content-encoding": "gzip"}
    response = library.Response(429, headers=headers, content=gzip.compress(b'{"why": "busy"}'), request=request)
    return raised_by(response.raise_for_status)()


def of_response(error):
    it = error.response
    return it.status_code, it.json(), it.headers["Retry-After"], it.url, error.request.method, error.request.url


def sdk_error():
    response = status_error(pytest.importorskip("httpx2")).response
    return pytest.importorskip("openai").RateLimitError("Slow down", response=response, body={"code": "busy"})


def requests_error():
    requests = pytest.importorskip("requests")
    response = requests.Response()
    response.request = requests.Request("POST", "https://example.org/", headers={"x-key": "hunter2"}).prepare()
    response.status_code, response.url, response.raw = 429, response.request.url, io.BytesIO(b'{"why": "busy"}')
    response.headers["retry-after"] = "3"
    assert response.content
    return raised_by(response.raise_for_status)()


def urllib_error():
    headers = http.client.HTTPMessage(email.policy.HTTP)
    headers["retry-after"] = "3"
    error = urllib.error.HTTPError("https://example.org/", 429, "Busy", headers, io.BytesIO())
    error.close()
    return error


def connect_twice():
    with sqlite3.connect(":memory:") as database:
        try:
            database.executescript("create table t (a unique); insert into t values (1), (1)")
        except sqlite3.Error as error:
            found = error
    database.close()
    return found


ERRORS = {
    "httpx": (status_error, of_response),
    "httpx, no response": (lambda: httpx.ConnectError("No", request=status_error().request), lambda it: it.request.url),
    "openai": (sdk_error, lambda it: (of_response(it), it.status_code, it.body, it.code)),
    "requests": (requests_error, of_response),
    "urllib": (urllib_error, lambda it: (it.code, it.reason, it.headers["Retry-After"])),
    "urllib, no response": (lambda: urllib.error.URLError(OSError(111, "Refused")), lambda it: repr(it.reason)),
    "pydantic": (raised_by(Payment, cents=-1, payee="Ann"), findings),
    "pydantic, from JSON": (raised_by(Payment.model_validate_json, '{"tags": 1}'), findings),
    "subprocess": (lambda: subprocess.CalledProcessError(2, ["ls"], b"out", b"err"), lambda it: (it.stdout, it.cmd)),
    "json": (raised_by(json.loads, "[1,"), lambda it: (it.pos, it.doc, it.msg)),
    "sqlite3": (connect_twice, lambda it: it.sqlite_errorname),
    "unicode": (raised_by(b"\xff".decode), lambda it: (it.start, it.object)),
    "slots": (lambda: Slotted(code=7), lambda it: it.code),
    "classes": (
        lambda: Detailed(Detail(Level.HIGH), http.HTTPStatus.GONE),
        lambda it: repr((it.args, it.detail, it.status)),
    ),
    "OSError": (lambda: DiskError("a.txt"), lambda it: (it.errno, it.filename)),
    "frozen": (lambda: Frozen(cents=5), lambda it: it.cents),
    "attrs": (lambda: Declined(cents=5), lambda it: it.cents),
    "namesake": (lambda: Shop.Error("shut"), lambda it: it.args),
    "group": (lambda: ExceptionGroup("two", [KeyError(1), ExceptionGroup("one", [Bank.Error()])]), repr),
}


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_is_to_its_caller_what_it_was_in_the_body(name):
    make, look = ERRORS[name]
    direct = make()
    errors, transcript = caught(make, (Bank.Error, type(direct)))
    for error in errors:
        assert (type(error), str(error), look(error)) == (type(direct), str(direct), look(direct))
    assert b"hunter2" not in transcript.to_jsonl()


@pytest.mark.parametrize("name", ["subprocess", "json", "sqlite3", "unicode", "frozen"])
def test_an_error_that_needs_no_more_has_no_more_recorded(name):
    make = ERRORS[name][0]
    recorded = caught(make, type(make()))[1].filter("result")[0].encoded["error"]
    assert list(recorded) == ["type", "text", "args", "attributes"]


class Hung(Exception):
    def __init__(self):
        self.thread, self.itself = threading.main_thread(), self

    def __str__(self):
        return f"{self.thread.name} hangs"


def test_what_could_not_be_kept_says_so_when_it_is_touched():
    for error in caught(Hung, Hung)[0]:
        assert isinstance(error, Hung) and str(error) == "MainThread hangs"
        with pytest.raises(Unrecordable, match=r"Hung\.thread \(a _MainThread\) could not be recorded"):
            error.thread.join()


def test_a_key_in_a_url_or_a_hidden_input_is_not_written():
    class Login(pydantic.BaseModel, hide_input_in_errors=True):
        pin: int

    request = httpx.Request("GET", "https://example.org/?key=hunter2")
    for make in (lambda: httpx.ReadTimeout("Slow", request=request), raised_by(Login, pin="hunter2")):
        errors, transcript = caught(make, (httpx.HTTPError, ValueError))
        assert str(errors[0]) == str(make()) and b"hunter2" not in transcript.to_jsonl()


def test_a_revealed_secret_is_blanked_in_all_that_is_kept():
    @effect(raises=(httpx.HTTPError, ValueError))
    def call(key: Secret) -> None:
        invalid = raised_by(Payment, cents=key.value)()
        raise ExceptionGroup(key.value, [status_error(url=f"https://example.org/?key={key.value}"), invalid])

    run = live_sync(call, Secret("swordfish"), check=False)
    assert run.error.exceptions[0].response.status_code == 429
    assert b"swordfish" not in run.transcript.to_jsonl()


def test_a_member_of_a_group_that_is_not_listed_is_an_effect_error():
    error = caught(lambda: ExceptionGroup("two", [Bank.Error(), Shop.Error()]), Shop.Error)[0][0]
    assert [type(it) for it in error.exceptions] == [EffectError, Shop.Error]
