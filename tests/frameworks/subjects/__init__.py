"""One support desk in each framework, written as that framework's users would write it.

Each module has `build(setup)`, which makes a client and gives the desk, its `PROTOCOL`, and `CUT_STREAM`, the error
that its caller gets when a stream breaks off. Where the framework has handoffs, the desk hands over to "billing".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

from callboard.actors import hosted

SUBJECTS = ("pydantic_ai", "openai_agents", "langgraph_prebuilt", "langgraph_graph", "autogen", "openai", "anthropic")


@dataclass(frozen=True)
class Setup:
    url: str
    key: str
    stream: bool
    tools: Sequence[Callable]
    billing_tools: Sequence[Callable] = ()


def load(subject):
    return import_module(f"{__name__}.with_{subject}")


def hosted_desk(subject, setup, inside=False, **options):
    """With `inside`, the client and the agents are made anew within each call, and nothing closes the client."""
    build = load(subject).build

    async def desk(task: str) -> str:
        return await build(setup, **options)(task)

    return hosted(desk if inside else build(setup, **options))
