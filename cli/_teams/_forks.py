"""The forks that the command makes of one recording: their team and settings, their files, and what they paid."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from attrs import asdict, evolve

from ...actors import Outcome
from ...patterns import parse_script
from ...runtime import Event, Question, Run, Transcript, fork
from ...runtime._core import BY_HAND, Readings, key_of, locate
from .._errors import BadInput
from .._stored import RunSettings, recorded_settings
from ._answers import read_answer
from ._launch import recorded_call
from ._program import OnWarning, TeamProgram, new_settings
from ._recordings import check_record, is_journal
from ._results import attachments_in, request_in, usage_of_turns
from ._source import TeamSource

_MERGED = ("variables", "environment", "waive")


class Forks:
    """`given` are the settings of the command line, which go over the recorded ones."""

    def __init__(
        self,
        recorded: Transcript,
        source: TeamSource,
        given: RunSettings,
        at: str,
        answer: str | None,
        allow: Sequence[str],
        stand_ins: Sequence[tuple[str, str]],
        base_url: str | None,
        stream: bool,
        warn: OnWarning,
    ) -> None:
        self.recorded, self.allow, where = recorded, allow, int(at) if re.fullmatch("-?[0-9]{1,18}", at) else at
        try:
            self.point = locate(recorded.events, where, by_hand=answer is not None)
        except ValueError as error:
            raise BadInput(f"--at: {error}") from None
        options: dict[str, Any] = {"base_url": base_url, "on_warning": warn}
        if (settings := _settings(recorded.header["args"], given, source)) is None:
            self._main, self._args = recorded_call(source, recorded.header["args"], stream, **options)
        else:
            self._main, self._args = TeamProgram(source, settings, stream=stream, **options), (settings,)
        scripted = self._main.stand_ins if settings else {}
        if scripted and given.script is None:
            raise BadInput(
                "A hosted function's script begins at the point. Give --script, with the replies from there."
            )
        self._options: dict[str, Any] = {"at": where, "allow": allow, "check": False}
        self._options["stand_ins"] = scripted | {name: Readings(partial(_readings, text)) for name, text in stand_ins}
        if answer is not None:
            is_reply = self.point.call is None or self.point.call.name == "model"
            self._options["answer"] = _reply(answer) if is_reply else Readings(partial(_readings, answer))
        repeated = {"--tools": source.tools, "--allow": allow, "--stand-in": ["=".join(it) for it in stand_ins]}
        repeated["--base-url"] = ["URL"] * (base_url is not None)  # the real one may hold a password
        # What a command that forks one of these again must repeat.
        self.words = [source.name, *(it for flag in repeated for value in repeated[flag] for it in (flag, value))]
        self._acted: list[Run[Any]] = []

    async def make(self, record: str, on_answer: Callable[[Any], object], **listeners: Any) -> Run[Any]:
        """What one has really done is not done again by the next."""
        is_bare = not isinstance(self._main, TeamProgram)  # Python started the run
        main = self._main if is_bare else partial(self._main, on_answer=on_answer)
        options = {**self._options, **listeners, "record": record, "reuse": self._acted}
        run: Run[Any] = await fork(self.recorded, main, *self._args, **options)
        if is_bare:
            on_answer(run.result.answer if isinstance(run.result, Outcome) else run.result)
        self._acted += [run] if self.allow else []
        return run

    def paid_for(self, transcript: Transcript) -> Any:
        """The usage of a fork's turns that made a call which the recording did not answer."""

        unpaid = {*self.point.kept, *([key_of(self.point.call.start)] if self.point.call else [])}

        def is_new(call: Event) -> bool:
            return key_of(call) not in unpaid and call.data["name"] != BY_HAND

        return usage_of_turns(transcript, lambda calls: any(map(is_new, calls)))


def _settings(args: Sequence[Any], given: RunSettings, source: TeamSource) -> RunSettings | None:
    """None if Python started the run, and no option changes it."""
    today = new_settings(source, waive=given.waive)  # what a run has without any option
    variables = {name: it for name, it in given.variables.items() if it != today.variables.get(name)}
    changes = {name: it for name, it in asdict(given).items() if name not in _MERGED and it != getattr(today, name)}
    if (before := recorded_settings(args)) is None:
        if not (changes or variables or given.waive):
            return None
        if len(args) != 1 or (request := request_in(args)) is None:
            raise BadInput("The run was started from Python, with more than a request. To change it, fork it there.")
        before = RunSettings(request=request, attachments=attachments_in(args))
    if given.model is not None:  # an address and a price belong to the model for which they were given
        before = evolve(before, own_server=False, price=None)
    if before.own_server and not (given.own_server or (given.script and before.model is None)):
        raise BadInput("The run was started with --base-url, which a recording does not keep. Give it again.")
    waive = sorted({*before.waive, *given.waive})
    return evolve(
        before,
        **changes,
        variables=dict(sorted((given.variables | before.variables | variables).items())),
        environment=new_settings(source, waive=waive).environment,
        waive=waive,
    )


def _readings(text: str, question: Question | None) -> list[Any]:
    if question is not None:
        return [read_answer(question, text)]
    with suppress(ValueError, RecursionError):
        return [json.loads(text), text]
    return [text]


def _reply(text: str) -> Any:
    """Text, unless it is JSON for a script's call or handoff, or a list of those."""
    data = _readings(text, None)[0]
    if data is text and re.match(r"""[\s\[]*\{\s*["']?(call|handoff)["']?\s*:""", text):
        raise BadInput("""--answer looks like a call, but is not JSON. Write as in '{"call": "pay"}'.""")
    parts = data if isinstance(data, list) else [data]
    if parts and all(isinstance(it, dict) and it.keys() & {"call", "handoff"} for it in parts):
        return parse_script(json.dumps({"agent": [data]}, ensure_ascii=False), "--answer")["agent"].replies[0]
    return text


def files_for(times: int, record: str | None, file: str, run_id: str | None) -> list[str]:
    """Without --record, they are new files in this folder, named after the original."""
    if record is None:
        name = re.sub(r"[^\w.-]+", "_", (run_id or "run") if is_journal(file) else Path(file).stem).lstrip(".-")[:100]
        free: Iterator[str] = (it for n in count(1) if not os.path.lexists(it := f"{name}.fork-{n}.jsonl"))
        paths = [next(free) for _ in range(times)]
    else:
        stem, suffix = os.path.splitext(record)
        paths = [record] if times == 1 else [f"{stem}-{n}{suffix}" for n in range(1, times + 1)]
    for path in paths:
        check_record(path, [file])
    return paths
