"""Finds the secrets that bodies may have been shown before a resume.

The journal cannot say which they were: even a hash would give a short one away. So a resumed run blanks every long
secret that the process has, since no result holds one by chance, and the short ones that those bodies could reach.
"""

import asyncio
import gc
import sys
from collections.abc import Iterable
from types import CodeType, CoroutineType, FrameType, FunctionType, ModuleType

from ._secret import Secret, existing_secrets, text_of

_LONG = 16
_MOST_OBJECTS = 100_000  # past this, every secret counts as within reach
_DEAD_ENDS = (ModuleType, FrameType, CoroutineType, asyncio.Future, asyncio.AbstractEventLoop)  # they lead to all
_NOT_THE_USERS = {*sys.stdlib_module_names, __name__.partition(".")[0]}


class EarlierSecrets:
    def __init__(self, blanked: list[str]) -> None:
        self._blanked, self._newest = blanked, 0
        self._short: set[str] = set()  # not yet found within reach
        self._seen: dict[int, object] = {}
        self._packages: set[str] = set()  # of the bodies, since an application may be installed among its libraries

    def find(self, body: object, *given: object) -> None:
        """Adds to `blanked`, for one body that has run."""
        if (package := _package_of(body)) not in self._packages:
            self._packages.add(package)
            self._seen.clear()
        if new := existing_secrets(after=self._newest):
            self._newest = max(new)
            texts = set(map(text_of, new.values())) - {"", *self._blanked}
            self._blanked += [text for text in texts if len(text) >= _LONG]
            if short := {text for text in texts if len(text) < _LONG}:
                self._short |= short
                self._seen.clear()  # it may have been put in something that was searched before
        todo = [body, *given]
        while todo and self._short:
            it = todo.pop()
            if id(it) in self._seen:
                continue
            self._seen[id(it)] = it
            if len(self._seen) > _MOST_OBJECTS:
                self._blank(set(self._short))
            elif issubclass(type(it), Secret):
                self._blank({text_of(it)} & self._short)  # type: ignore[arg-type]
            else:
                todo += [part for part in self._parts(it) if gc.is_tracked(part)]

    def _blank(self, texts: set[str]) -> None:
        self._blanked += texts
        self._short -= texts

    def _parts(self, it: object) -> Iterable[object]:
        if type(it) is FunctionType:
            own = [it.__closure__, it.__defaults__, it.__kwdefaults__, vars(it)]
            return [*own, *_globals_of(it)] if self._is_the_users(it) else own
        if issubclass(type(it), _DEAD_ENDS) or (issubclass(type(it), type) and not self._is_the_users(it)):
            return ()
        return gc.get_referents(it)

    def _is_the_users(self, it: object) -> bool:
        """A library's classes and globals hold no secret of the user's, and are most of the heap."""
        package = _package_of(it)
        installed = "-packages" in str(getattr(sys.modules.get(package), "__file__", ""))  # site- or dist-
        return package not in _NOT_THE_USERS and (package in self._packages or not installed)


def _package_of(it: object) -> str:
    return str(getattr(it, "__module__", "")).partition(".")[0]


def _globals_of(function: FunctionType) -> list[object]:
    """What its code names, in its own module and in those that it names or imports."""
    codes = [function.__code__]
    for code in codes:
        codes += [it for it in code.co_consts if isinstance(it, CodeType)]
    names = {name for code in codes for name in code.co_names}
    scopes, found = [function.__globals__, sys.modules], list[object]()
    for scope in scopes:
        for it in [scope[name] for name in names if name in scope]:
            if not issubclass(type(it), ModuleType):
                found.append(it)
            elif not any(vars(it) is known for known in scopes):
                scopes.append(vars(it))
    return found
