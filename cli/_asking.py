"""A run's questions at the terminal, and a person's words as the type that a question expects."""

import asyncio
import json
import os
import sys
from typing import Any

from ..runtime import AnswerError, Question, Remote
from ._screen import Screen
from ._story import indented
from ._terminal import say

_YES = ("y", "yes", "true", "allow", "approve")
_NO = ("n", "no", "false", "deny", "refuse")


def can_ask() -> bool:
    # Not sys.stderr, in whose place rich has put a proxy by now.
    return os.name == "posix" and all(stream and stream.isatty() for stream in (sys.stdin, sys.__stderr__))


def read_answer(question: Question, text: str) -> Any:
    word = text.strip().casefold()
    if question.expects == "bool" or (question.effect is not None and word in _YES + _NO):
        if word not in _YES + _NO:
            raise AnswerError(f"Answer yes or no, not {text!r}.")
        return word in _YES
    if question.expects == "str" or repr(text.strip()) in question.expects:  # one of a Literal's texts
        return text if question.expects == "str" else text.strip()
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def wanted(question: Question) -> str:
    return {"bool": "yes or no", "str": "text"}.get(question.expects, question.expects)


def question_data(question: Question) -> dict[str, Any]:
    expiry = question.expires_at and question.expires_at.isoformat()
    return {"id": question.id, "text": question.text, "expects": question.expects, "expires_at": expiry}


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
                        say(str(error).removeprefix(f"{question.id} "), err=True)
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
