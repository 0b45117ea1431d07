"""What code inside a run can ask of it."""

import sys
from collections.abc import Callable
from random import Random
from typing import TYPE_CHECKING, Any

from .._stored import Fields
from .._values import snapshot
from ._interface import Owner
from ._kernel import current_kernel, whole_kernel

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

# Drivers and readers act on these kinds, so users' events cannot have them.
_RESERVED = frozenset(
    {"effect", "result", "chunk", "abandon", "send", "cancel", "end", "spawn", "stop", "message", "reply"}
    | {"dead_letter", "failure", "restart", "turn", "tool", "start", "finish"}
)


def now() -> float:
    """The seconds since the run began, by its own clock."""
    return current_kernel("now()").now / 1e9


def rng() -> Random:
    """The calling actor's own random stream, seeded by the run's seed and the actor's path.

    Python keeps only `.random()` the same from one version to the next.
    """
    kernel = whole_kernel("rng()")
    owner = kernel.current
    if owner.rng is None:
        owner.rng = Random(f"{kernel.seed}:{owner.path}")
    return owner.rng


def record(kind: str, /, **fields: Any) -> None:
    """Adds an event of your own kind to the transcript."""
    if not (isinstance(kind, str) and kind.isidentifier()) or kind in _RESERVED:
        raise ValueError(f"{kind!r} cannot be an event's kind. Use a word like 'vote' that the library does not use.")
    if odd := [name for name in fields if name.startswith("$") or not name.isprintable()]:
        raise ValueError(f"{odd[0]!r} cannot be a field's name. Put such keys in a dict.")
    record_event((kind, *fields), *fields.values())


def record_event(fields: Fields, *values: object) -> None:
    kernel = current_kernel("record()")
    kernel.record(kernel.current, fields, kernel.current.cause, tuple(map(snapshot, values)))


def logger() -> "FilteringBoundLogger":
    """A structlog logger, bound to the run, the calling actor and the present virtual time.

    The library logs dead letters and failures only once you have configured structlog.
    """
    return _bound(current_kernel("logger()").current)


def _bound(owner: Owner) -> "FilteringBoundLogger":
    import structlog

    kernel = owner.kernel
    bound: FilteringBoundLogger = structlog.get_logger("callboard").bind(
        run=kernel.name, actor=owner.path, virtual_time=kernel.now / 1e9
    )
    return bound


def warn(owner: Owner, event: str, **fields: object) -> None:
    """The library's own logging, which is silent until the application has configured structlog."""
    if "structlog" in sys.modules and sys.modules["structlog"].is_configured():
        _bound(owner).warning(event, **fields)


def fail_run(error: BaseException) -> None:
    """Fails the run with this error, whoever may catch it on the way."""
    kernel = current_kernel("fail_run()")
    kernel.fail(error, kernel.current)


def choose(label: str, count: int) -> int:
    """0, unless the run is being explored."""
    return current_kernel("choose()").choose(label, count)


def invariant(holds: Callable[[], object], text: str = "") -> None:
    """Fails the run, in any driver, after the first step that leaves `holds()` false.

    It is tested from now until the caller stops. `text` says what it stands for. It turns off the reduction of an
    exhaustive search.
    """
    kernel = whole_kernel("invariant()")
    if not callable(holds):
        raise TypeError(f"invariant takes a function, as in invariant(lambda: total >= 0), not {holds!r}.")
    owner, name = kernel.current, text or getattr(holds, "__name__", "").replace("<lambda>", "")

    def check() -> None:
        if owner.alive and kernel.error is None:
            try:
                if not holds():
                    raise AssertionError(f"An invariant of {owner.path} is broken{f': {name}' if name else '.'}")
            except Exception as error:
                kernel.fail(error, owner)

    kernel.invariants.append(check)
