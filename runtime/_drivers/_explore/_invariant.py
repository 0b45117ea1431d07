"""A condition that must hold after every step."""

from collections.abc import Callable

from ..._kernel._kernel import current_kernel


def invariant(holds: Callable[[], object], text: str = "") -> None:
    """Fails the run, in any driver, after the first step that leaves `holds()` false.

    It is tested from now until the caller stops. `text` says what it stands for.
    """
    kernel = current_kernel("invariant()")
    if not callable(holds):
        raise TypeError(f"invariant takes a function, as in invariant(lambda: total >= 0), not {holds!r}.")
    owner, name = kernel.loop.owner, text or getattr(holds, "__name__", "").replace("<lambda>", "")

    def check() -> None:
        if owner.alive and kernel.error is None:
            try:
                if not holds():
                    raise AssertionError(f"An invariant of {owner.path} is broken{f': {name}' if name else '.'}")
            except Exception as error:
                kernel.fail(error, owner)

    kernel.invariants.append(check)
