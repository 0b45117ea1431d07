"""What the programs in this folder share."""

from functools import partial

from callboard.actors import Agent, Scripted
from callboard.runtime import simulate


def says(name, *replies, latency=1, tokens=10, usd=0.001, cycle=False, **options):
    return Agent(name, Scripted(replies, latency=latency, tokens=tokens, usd=usd, cycle=cycle), **options)


def always(name, *replies, **options):
    return says(name, *replies, cycle=True, **options)


def broken(name):
    return always(name, ConnectionError("The line is down."))


def echo(view):
    return view.text


def scene(main, *args, **options):
    """A function that gives the `Run`, whether it fails or not."""
    return partial(simulate, main, *args, check=False, **options)


async def attempt(awaitable):
    """The result, or the error's class and text."""
    try:
        return await awaitable
    except Exception as error:
        return f"{type(error).__name__}: {error}"
