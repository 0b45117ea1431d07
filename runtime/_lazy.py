"""Lets a layer import its larger parts only when one of their names is first used."""

import sys
from collections.abc import Callable
from importlib import import_module


def on_first_use(package: str, *modules: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package, some of whose `__all__` is in these modules."""
    namespace = vars(sys.modules[package])

    def find(name: str) -> object:
        for module in modules if name in namespace["__all__"] else ():
            if name in (theirs := vars(import_module(module, package))):
                namespace[name] = theirs[name]
                return theirs[name]
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: sorted({*namespace, *namespace["__all__"]})
