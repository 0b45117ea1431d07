"""A worker's process: it says when it is ready, and stops on a signal."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import Any

from ...runtime import Journal, RecordingError, serve
from .._teams._recordings import is_away
from .._teams._served import opened_deps
from .._text import one_line
from ._terminal import say, say_json

_LAST_SECONDS = 1.0


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """Until the worker takes runs there is nothing to hand back, so a signal just ends the block."""
    with suppress(KeyboardInterrupt), _handling(signal.default_int_handler):
        yield


@contextmanager
def _handling(handler: Callable[..., object]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def work(journal: Journal, mains: Mapping[str, Any], deps: str | None, as_json: bool, limits: dict[str, Any]) -> None:
    out, signals = sys.stdout, 0

    async def serving() -> None:
        async with opened_deps(deps) as given:
            with redirect_stdout(out):
                _say_ready(journal, sorted(mains), as_json)
            with suppress(asyncio.CancelledError):  # to the deps, a stop is no error
                await serve(journal, mains, deps=given, **limits)
            task.uncancel()

    def stop(*_: object) -> None:
        nonlocal signals
        signals += 1
        if signals == 2:  # for a loop that is blocked, or a database that is away
            last = threading.Timer(_LAST_SECONDS, os._exit, [1])
            last.daemon = True
            last.start()
        loop.call_soon_threadsafe(cancel, signals == 1)

    def cancel(is_first: bool) -> None:
        if task.cancel() and is_first:
            say("Stopping, once the effects in flight have finished. A second signal stops it at once.", err=True)

    with _kept_open(journal), redirect_stdout(sys.stderr), asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(serving())
        with _handling(stop), suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
    if signals > 1:
        raise SystemExit(1)


@contextmanager
def _kept_open(journal: Journal) -> Iterator[None]:
    """A worker waits for its database for ever, at its start too."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(journal.kept_open())
                break
            except RecordingError as error:
                if not is_away(error):
                    raise
        yield


def _say_ready(journal: Journal, names: list[str], as_json: bool) -> None:
    if as_json:
        say_json({"journal": journal.path, "names": names})
    else:
        say(one_line(f"Ready: serving {', '.join(names)} from {journal.path}."))
