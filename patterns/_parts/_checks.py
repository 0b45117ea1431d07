"""Refuses a bad argument in the caller, before it can fail an actor that others depend on."""

from ...actors import Ref


def check_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {type(value).__name__}.")


def check_subscriber(subscriber: object) -> None:
    if not isinstance(subscriber, Ref):
        raise TypeError(
            f"A subscriber is an actor's Ref, such as self.ref or what spawn() gives, not {type(subscriber).__name__}."
        )
