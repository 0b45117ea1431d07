"""An agent's tools during one request: finds them, and runs the calls of each turn."""

import asyncio
from collections.abc import Iterable

from attrs import evolve

from ...runtime import now
from ...runtime._core import describe_error, fail_run, is_fatal, snapshot
from .._replies._actions import Call, Handoff, as_text
from ._budget import Account, BudgetExceeded
from ._job import Job
from ._scope import SCOPE
from ._seat import Worker
from ._tools import Tool, Toolset
from ._usage import Usage
from ._view import Note

Calls = tuple[Call | Handoff, ...]


async def find_tools(agent: str, own: Iterable[Tool | Toolset], lent: Iterable[Tool]) -> dict[str, Tool]:
    """Those of its own that the patterns above it allow, and those that its pattern has lent it."""
    allowed, tools = SCOPE.get().allowed, dict[str, Tool]()
    for source in own:
        for tool in (source,) if isinstance(source, Tool) else await source.tools():
            if tool.name in tools:
                raise ValueError(f"{agent} has two tools named {tool.name!r}. Rename or leave out one.")
            if allowed is None or tool.name in allowed:
                tools[tool.name] = tool
    return tools | {tool.name: tool for tool in lent}


class Caller:
    """Gives every call exactly one result, in the worker's history."""

    def __init__(self, tools: dict[str, Tool], targets: tuple[str, ...], job: Job, worker: Worker) -> None:
        self.tools, self.targets, self.job, self.worker = tools, targets, job, worker
        self.findings: list[list[Note]] = []  # a list for each call, which holds its result once it has one

    async def run(self, calls: Calls, more_turns: bool) -> Handoff | None:
        """Of several handoffs, the first to a known target is taken."""
        handoff = next((call for call in calls if isinstance(call, Handoff) and call.target in self.targets), None)
        if handoff is None and not more_turns:
            self.skip(calls, "Not run: no turn is left in which to read the result.")
            return None
        self.job.kept, history = self._found, self.worker.history
        tasks = [asyncio.create_task(self._run_one(call, handoff)) for call in calls]
        try:
            history += await asyncio.gather(*tasks)
        except BudgetExceeded as refusal:  # the history may be read again, and needs a result for every call
            for call, task in zip(calls, tasks, strict=True):
                ended = task.done() and not task.cancelled() and task.exception() is None
                history.append(task.result() if ended else _error(call, str(refusal)))
            raise
        finally:
            for task in tasks:
                task.cancel()
        return handoff

    def skip(self, calls: Calls, why: str) -> None:
        for call in calls:
            self.worker.history.append(note := _error(call, why))
            self._record(call, note, now(), Usage())

    def _found(self) -> str | None:
        """The tools' results, which are the work so far."""
        return "\n".join(note.text for notes in self.findings for note in notes) or None

    async def _run_one(self, call: Call | Handoff, taken: Handoff | None) -> Note:
        started, account, finding = now(), Account(self.job.account), list[Note]()
        SCOPE.set(evolve(SCOPE.get(), account=account))
        self.findings.append(finding)
        note = _error(call, "It was cancelled.")
        try:
            value = snapshot(await self._result(call, taken))
            note = evolve(note, kind="result", text=_encodable(as_text(value)), value=value)
            finding += [note] if isinstance(call, Call) else []
        except Exception as error:
            note = _error(call, _encodable(describe_error(error)))
            if is_fatal(error):
                fail_run(error)  # at once, so that no other call acts after it
            if is_fatal(error) or (isinstance(error, BudgetExceeded) and self.job.account.refusal):
                raise
        finally:
            self._record(call, note, started, self.job.own_share(account.bills))
        return note

    async def _result(self, call: Call | Handoff, taken: Handoff | None) -> object:
        if isinstance(call, Call):
            if call.name not in self.tools:
                raise LookupError(f"There is no tool {call.name!r}. The tools are: {', '.join(self.tools) or 'none'}.")
            return await self.tools[call.name]._call(self.job.name, call.arguments)
        if call is taken:
            return f"Handed off to {call.target}."
        if taken is not None:
            raise LookupError(f"Only one handoff is taken, and that was to {taken.target}.")
        raise LookupError(f"Cannot hand off to {call.target!r}. Targets: {', '.join(self.targets) or 'none'}.")

    def _record(self, call: Call | Handoff, note: Note, started: float, usage: Usage) -> None:
        cell = self.worker.ref._cell
        cell.cause = cell.kernel.record(
            cell,
            "tool",
            agent=self.job.name,
            turn=self.worker.turns,
            started=started,
            id=call.id,
            name=note.sender,
            arguments=call.arguments if isinstance(call, Call) else {"target": call.target, "note": call.note},
            ok=note.kind == "result",
            result=note.text,
            usage=usage,
        )


def numbered(calls: Calls, turn: int) -> Calls:
    """With an id of its own on every call."""
    by_id: dict[str, Call | Handoff] = {}
    for index, call in enumerate(calls, 1):
        id = call.id if call.id and call.id not in by_id else f"call_{turn}_{index}"
        by_id[id] = Call.raw(call.name, call.arguments, id) if isinstance(call, Call) else evolve(call, id=id)
    return tuple(by_id.values())


def in_words(call: Call | Handoff) -> str:
    if isinstance(call, Call):
        return f"call {call.name} {as_text(call.arguments)}"
    return f"hand off to {call.target}: {call.note}" if call.note else f"hand off to {call.target}"


def _error(call: Call | Handoff, text: str) -> Note:
    return Note(call.name if isinstance(call, Call) else "handoff", "error", text, None, call.id)


def _encodable(text: str) -> str:
    """Output that was not UTF-8 holds lone surrogates, which no request or log can carry."""
    return text.encode(errors="backslashreplace").decode()
