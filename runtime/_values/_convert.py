"""Checks a value from outside against an annotation."""

from typing import Any


def convert(value: Any, annotation: Any) -> Any:
    """The value, checked. Plain data, as from a web form's JSON, is made into the class that is expected."""
    if type(value) is annotation or annotation is Any:
        return value
    import msgspec

    def other(cls: Any, given: Any) -> Any:
        if hasattr(cls, "model_validate"):
            return cls.model_validate(given)
        return given  # msgspec checks that it is an instance

    try:
        return msgspec.convert(value, annotation, dec_hook=other)
    except msgspec.ValidationError as error:  # which is no ValueError in its older versions
        raise ValueError(str(error)) from None
