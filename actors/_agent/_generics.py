"""What lets a type checker follow an answer and a detail from a member to its outcome."""

from typing import TYPE_CHECKING, Any

from typing_extensions import TypeVar

__all__ = ["A", "D", "Erased", "or_none", "unstated"]

# With defaults, so that a bare `Outcome` or `Pattern` is a whole type.
A = TypeVar("A", covariant=True, default=Any)  # the answer
D = TypeVar("D", covariant=True, default=Any)  # the detail
T = TypeVar("T")


def unstated(default: object) -> Any:
    """A field's default, from which a checker is to infer nothing."""
    return default


if TYPE_CHECKING:
    from typing import Generic as Erased

    def or_none(value: T | None) -> T:
        """As a field's converter, it lets the constructor take None. There is no converter at run time."""
else:
    or_none = None

    class Erased:
        """`Generic` for checkers only. The real one would break a user's `class Mine(Generic[T], Pattern)`."""

        __slots__ = ()

        def __class_getitem__(cls, arguments: Any) -> Any:
            # Arguments that were kept would lead the reader of a recording to further classes.
            inherited = getattr(super(), "__class_getitem__", None)
            own = inherited and getattr(cls, "__parameters__", ())
            return inherited(arguments) if own else cls
