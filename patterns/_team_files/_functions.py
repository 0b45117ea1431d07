"""The functions that protect a file's team: its guardrails' checks, and its approvals' rules.

A tool that is missing is only a warning. One of these that is missing never lets anything pass.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from attrs import Factory, define

from ...actors import Guardrail, Note
from .._tables._problems import At, FileReport, quoted, suggestion
from ._conditions import Comparisons, Condition, Strict
from ._imports import IMPORT, Importable
from ._kinds import Fields

Function = Callable[..., Any]


@define(kw_only=True)
class Functions:
    given: Mapping[str, Function]
    folder: Path
    report: FileReport
    unset: Callable[[At, str], None]  # an error, unless the team may be only looked at
    eager: bool
    _guardrails: dict[tuple[object, ...], Guardrail] = Factory(dict)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.given, Mapping) or not all(map(callable, self.given.values())):
            raise TypeError("checks maps names to functions, as in checks={'polite': polite}. The file says `on`.")

    def guardrails(self, *holders: Fields) -> tuple[Guardrail, ...]:
        return tuple(self._guardrail(item) for holder in holders for item in holder.get("guardrails", ()))

    def _guardrail(self, item: Fields) -> Guardrail:
        load, on = self._loader(item["check"], item.at("check")), item.get("on", "answer")

        def check(note: Note) -> Any:
            return load()(note)

        made = Guardrail(check, on, name=item.get("name") or item["check"].rpartition(":")[2])
        # One object for equal items, so that a check which is stated above and below runs once.
        return self._guardrails.setdefault((item["check"], made.on, made.name), made)

    def condition(self, gate: Fields) -> Condition:
        when = gate["when"]
        return Strict(when, self._loader(when, gate.at("when"))) if isinstance(when, str) else Comparisons.of(when)

    def _loader(self, name: str, at: At) -> Callable[[], Function]:
        if name in self.given:
            function = self.given[name]
            return lambda: function
        if not IMPORT.fullmatch(name):
            hint = suggestion(name, self.given, "Write it as module:function, or give it to build in checks.")
            self.unset(at, said := f"The function {quoted(name)} was not given. {hint}")

            def missing() -> Function:
                raise LookupError(said)

            return missing
        importable = Importable(name, self.folder)

        @cache
        def load() -> Function:
            if not callable(found := importable.load()):
                raise TypeError(f"It is a {type(found).__name__}. Name the function itself.")
            return found  # type: ignore[no-any-return]

        if absence := importable.absence():
            self.report.error(at, f"{quoted(name)} cannot be used: {absence}.")
        elif self.eager:
            try:
                load()
            except (ImportError, LookupError, TypeError) as error:
                self.report.error(at, f"{quoted(name)} cannot be used. {error}")
        return load
