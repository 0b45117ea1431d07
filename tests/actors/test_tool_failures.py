"""What a tool raises besides an `Exception`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from callboard.actors import Agent, Budget, Call, Scripted
from callboard.runtime import simulate


class Odd(BaseException):
    pass


def results(error, suspends):
    def at_once():
        raise error

    async def later():
        await asyncio.sleep(1)
        raise error

    async def sibling():
        await asyncio.sleep(2)
        return "fine"

    script = Scripted([[Call("later" if suspends else "at_once"), Call("sibling")], "ok"])
    run = simulate(Agent("a", script, tools=[at_once, later, sibling]), "Go")
    assert run.result.answer == "ok"
    return [(note.kind, note.text) for note in run.result.detail if note.call_id]


@pytest.mark.parametrize("suspends", [False, True])
@pytest.mark.parametrize(
    ("error", "text"),
    [
        (asyncio.CancelledError(), "CancelledError"),
        (GeneratorExit(), "GeneratorExit"),
        (Odd("no"), "Odd: no"),
        (BaseExceptionGroup("both", [Odd(), ValueError("no")]), "BaseExceptionGroup: Odd; ValueError: no"),
    ],
)
def test_it_is_an_error_for_that_call_alone(error, text, suspends):
    assert results(error, suspends) == [("error", text), ("result", "fine")]


@pytest.mark.parametrize("cls", [SystemExit, KeyboardInterrupt, pytest.fail.Exception])
def test_a_crash_or_a_failed_test_passes_through(cls):
    with pytest.raises(cls):
        results(cls("stop"), suspends=True)


def test_off_the_main_thread_an_exit_can_only_be_the_tools_own():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(results, SystemExit(2), False).result() == [("error", "SystemExit: 2"), ("result", "fine")]


def test_a_real_cancellation_still_ends_the_call():
    async def slow():
        await asyncio.sleep(9)

    run = simulate(Agent("a", Scripted([Call("slow"), "ok"]), tools=[slow], budget=Budget(seconds=1)), "Go")
    assert run.result.stop == "timeout"
    assert [it.data["result"] for it in run.transcript.filter("tool")] == ["It was cancelled."]
