"""What a file names as module:function. It is imported only when it is wanted, from beside the file if it is there."""

import importlib
import importlib.util
import re
import sys
import zlib
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

IMPORT = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")


class Importable:
    def __init__(self, target: str, folder: Path) -> None:
        self._folder = str(folder)
        self._module, _, self._function = target.partition(":")
        self._top = self._module.partition(".")[0]

    def absence(self) -> str | None:
        """Why its module cannot be found, which is told without running any of it."""
        importlib.invalidate_caches()
        top = self._top
        if top in sys.modules or PathFinder.find_spec(top, [self._folder]) or importlib.util.find_spec(top):
            return None
        return f"there is no module {top} beside the file or installed"

    def load(self) -> Any:
        """Raises `ImportError` for the module, and `LookupError` for the function."""
        sys.path.insert(0, self._folder)
        try:
            module = self._import()
        except (Exception, SystemExit) as error:
            raise ImportError(f"Importing {self._module} raised {type(error).__name__}: {error}") from error
        finally:
            sys.path.remove(self._folder)
        try:
            return reduce(getattr, self._function.split("."), module)
        except AttributeError:
            raise LookupError(f"{self._module} has no {self._function}.") from None

    def _import(self) -> ModuleType:
        beside, loaded = PathFinder.find_spec(self._top, [self._folder]), sys.modules.get(self._top)
        if not (beside and beside.origin and loaded) or getattr(loaded, "__file__", None) == beside.origin:
            return importlib.import_module(self._module)
        # Another folder's module of this name is loaded already, and must not stand in for this one.
        alias = f"{self._top}_{zlib.crc32(beside.origin.encode(errors='replace')):x}"
        spec = importlib.util.spec_from_file_location(alias, beside.origin)
        if alias not in sys.modules and spec and spec.loader:
            sys.modules[alias] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[alias])
            except BaseException:
                del sys.modules[alias]
                raise
        return importlib.import_module(alias + self._module.removeprefix(self._top))
