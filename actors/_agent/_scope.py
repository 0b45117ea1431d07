"""What a member inherits from all that is above it, also through tools and plain functions."""

import math
from contextvars import ContextVar
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from ._budget import Account
    from ._job import Job
    from ._view import Note


@frozen
class Scope:
    name: str = "main"
    account: "Account | None" = None
    job: "Job | None" = None
    allowed: frozenset[str] | None = None  # the tools that may be used; None for all
    conversation: tuple["Note", ...] = ()
    deadline: float = math.inf


SCOPE: ContextVar[Scope] = ContextVar("scope", default=Scope())  # noqa: B039 (frozen)
