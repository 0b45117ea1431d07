"""What `touch` can tell a search beyond "this step uses that", which would set it against every other user.

Two steps conflict if one reads what the other changes. A thing that is touched bare is both read and changed.
"""

from collections.abc import Hashable

from attrs import frozen

from ._interface import Owner


@frozen
class Use:
    shared: Hashable


class Reads(Use):
    """What the step does depends on it."""


class Changes(Use):
    """The step changes it in a way that commutes with other changes, as adding to a set does."""


class Updates(Reads, Changes):
    """Both. Unlike a bare touch, it has no say in how a failure is shrunk and told."""


@frozen
class WaitsFor:
    """The step begins a wait with no timeout, which is refused if it closes a cycle."""

    owner: Owner
    target: Owner


def life(owner: Owner) -> Hashable:
    """Whether the owner is alive. Its stop changes that, and its other steps do not."""
    return owner, "life"


BIRTHS = "the order of birth"
