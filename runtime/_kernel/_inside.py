"""What code inside a run can ask of it."""

import sys
from collections.abc import Hashable
from random import Random
from typing import TYPE_CHECKING, Any

from ._kernel import current_kernel
from ._owner import Owner

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

# Drivers and readers act on these kinds, so users' events cannot have them.
_RESERVED = frozenset(
    {"effect", "result", "chunk", "abandon", "send", "cancel", "end", "spawn", "stop", "message", "reply"}
    | {"dead_letter", "failure", "restart", "turn", "tool", "start", "finish"}
)


def now() -> float:
    """The seconds since the run began, by its own clock."""
    return current_kernel("now()").clock.now / 1e9


def rng() -> Random:
    """The calling actor's own random stream, seeded by the run's seed and the actor's path.

    Python keeps only `.random()` the same from one version to the next.
    """
    kernel = current_kernel("rng()")
    owner = kernel.loop.owner
    if owner.rng is None:
        owner.rng = Random(f"{kernel.seed}:{owner.path}")
    return owner.rng


def record(kind: str, /, **fields: Any) -> None:
    """Adds an event of your own kind to the transcript."""
    if not (isinstance(kind, str) and kind.isidentifier()) or kind in _RESERVED:
        raise ValueError(f"{kind!r} cannot be an event's kind. Use a word like 'vote' that the library does not use.")
    if odd := [name for name in fields if name.startswith("$") or not name.isprintable()]:
        raise ValueError(f"{odd[0]!r} cannot be a field's name. Put such keys in a dict.")
    kernel = current_kernel("record()")
    kernel.record(kernel.loop.owner, kind, **fields)


def logger() -> "FilteringBoundLogger":
    """A structlog logger, bound to the run, the calling actor and the present virtual time."""
    return _bound(current_kernel("logger()").loop.owner)


def _bound(owner: Owner) -> "FilteringBoundLogger":
    import structlog

    kernel = owner.kernel
    bound: FilteringBoundLogger = structlog.get_logger("callboard").bind(
        run=kernel.name, actor=owner.path, virtual_time=kernel.clock.now / 1e9
    )
    return bound


def warn(owner: Owner, event: str, **fields: object) -> None:
    """The library's own logging, which is silent until the application has configured structlog."""
    if "structlog" in sys.modules and sys.modules["structlog"].is_configured():
        _bound(owner).warning(event, **fields)


def fail_run(error: BaseException) -> None:
    """Fails the run with this error, whoever may catch it on the way."""
    kernel = current_kernel("fail_run()")
    kernel.fail(error, kernel.loop.owner)


def choose(label: str, count: int) -> int:
    """0, unless the run is being explored."""
    scheduler = current_kernel("choose()").scheduler
    return 0 if scheduler is None else scheduler.choose(label, count)


def fault(kind: str, label: str) -> bool:
    scheduler = current_kernel("fault()").scheduler
    return scheduler is not None and scheduler.fault(kind, label)


def touch(shared: Hashable) -> None:
    """Tells a search that the running step uses memory that other actors use too."""
    if (scheduler := current_kernel("touch()").scheduler) is not None:
        scheduler.touch(shared)
