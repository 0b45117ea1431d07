"""When a call needs a person's approval."""

import inspect
from collections.abc import Callable, Collection
from inspect import Parameter
from typing import Any

from attrs import field, frozen

from ...runtime._core import check_seconds, describe_error, is_fatal, record_event
from .. import _stored as stored


@stored.approval
@frozen
class Approval:
    """A person must allow each call. If nobody has answered in `expires` seconds, `default` stands.

    `when` is a function, plain or async. A person is then asked only if it gives a true value, or raises. It gets
    those of the tool's parameters that it names, or all as `**arguments`, with their types and their constant
    defaults. For a `Tool` that is only a schema, such as an MCP server's, it gets the JSON as the model wrote it.

    The question shows all the arguments that the policy gave, even fields that Pydantic excludes, and no defaults.
    If the tool is an effect with an `identity`, the answer holds for that identity alone.

    The answer is True, False, `{"reason": text}` or `{"arguments": {...}}`. Edited arguments are checked as a
    model's are. Wrong ones raise `AnswerError`, and the question stays open. For a `Tool` that is only a schema and
    has no `check`, just their names are checked. Guardrails check the edit too, and if one rewrites it, the person
    is asked again.

    In a simulation the stand-in "question" answers. As a function it takes the question's text, and may also take
    `tool` and `arguments`.
    """

    expires: float | None = None
    default: bool = False
    when: Callable[..., Any] | None = field(default=None, kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.expires is not None:
            check_seconds("expires", self.expires)
        if not isinstance(self.default, bool):
            raise TypeError(f"default must be True or False, not {self.default!r}.")
        if self.when is not None and not callable(self.when):
            raise TypeError(f"when is a function of the arguments, as in lambda cents: cents > 100, not {self.when!r}.")


def as_approval(approval: Approval | bool | Callable[..., Any] | None) -> Approval | None:
    if approval is None or isinstance(approval, Approval):
        return approval
    if isinstance(approval, bool):
        return Approval() if approval else None
    if not callable(approval) or isinstance(approval, type):
        raise TypeError(f"approval must be True, False, a rule on the arguments or an Approval, not {approval!r}.")
    return Approval(when=approval)


def check_rule(approval: Approval, tool: str, names: Collection[str]) -> None:
    """`names` are the tool's parameters."""
    for it in inspect.signature(approval.when).parameters.values() if approval.when else ():
        if it.kind is not Parameter.VAR_KEYWORD and it.default is it.empty and it.name not in names:
            raise TypeError(
                f"The rule for approving {tool} takes {it.name}, which {tool} does not. "
                f"Name some of its parameters ({', '.join(names) or 'it has none'}), or take **arguments."
            )


async def is_needed(rule: Callable[..., Any], tool: str, arguments: dict[str, Any]) -> bool:
    """A rule that cannot tell leaves it to the person."""
    parameters = inspect.signature(rule).parameters
    takes_all = any(it.kind is Parameter.VAR_KEYWORD for it in parameters.values())
    try:
        needed = rule(**{name: it for name, it in arguments.items() if takes_all or name in parameters})
        return bool(await needed if inspect.isawaitable(needed) else needed)
    except Exception as error:
        if is_fatal(error):
            raise
        record_event(
            stored.FLAG, f"The rule for approving {tool} failed, so a person is asked. {describe_error(error)}"
        )
        return True
