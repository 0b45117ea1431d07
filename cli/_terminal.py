"""Only the name under which a `BadInput` is pickled, so that workers of any two releases can refuse each other."""

from ._errors import BadInput

__all__ = ["BadInput"]
