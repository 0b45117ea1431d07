"""Puts a run's questions to the person at the terminal."""

import asyncio
import os
import sys

from ...runtime import AnswerError, Question, Remote
from ...runtime._core import advice
from .._teams._launch import read_answer
from .._text import indented
from ._screen import Screen
from ._terminal import say


def can_ask() -> bool:
    # Not sys.stderr, in whose place rich has put a proxy by now.
    return os.name == "posix" and all(stream and stream.isatty() for stream in (sys.stdin, sys.__stderr__))


def wanted(question: Question) -> str:
    return {"bool": "yes or no", "str": "text"}.get(question.expects, question.expects)


class Prompter:
    """Asks one question at a time. It waits without a thread, so that Ctrl-C and an expiry end the wait."""

    def __init__(self, screen: Screen) -> None:
        self.remote, self._screen, self._turn = Remote(), screen, asyncio.Lock()

    async def ask(self, question: Question) -> None:
        async with self._turn:
            with self._screen.paused():
                say(f"Question:\n{indented(question.text)}", err=True)
                while any(it.id == question.id for it in self.remote.questions):
                    say(f"Your answer ({wanted(question)}): ", err=True, end="")
                    try:
                        self.remote.answer(question.id, read_answer(question, await _line()))
                    except AnswerError as error:
                        say(advice.field(error, "problem", str(error)), err=True)
                    finally:
                        say(err=True)


async def _line() -> str:
    loop, stdin, ready = asyncio.get_running_loop(), sys.stdin.fileno(), asyncio.Event()
    loop.add_reader(stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(stdin)
    if not (line := os.read(stdin, 65536)):
        raise EOFError
    return line.decode(sys.stdin.encoding, "replace").rstrip("\r\n")
