"""Which parts of a tool's arguments were made up for one call, and so differ when the run is resumed."""

from contextvars import ContextVar

from .._run_variables import run_variable

Path = tuple[str | int, ...]  # a parameter's name, and then fields' names, lists' indexes and dicts' keys

# While a tool's function is called: that function, and what default factories filled in where the model left it out.
generated: ContextVar[tuple[object, frozenset[Path]] | None] = run_variable("generated", None)
