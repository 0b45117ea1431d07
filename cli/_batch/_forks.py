"""One fork made several times over, and scored as the rows of a batch are."""

import asyncio
import os
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from attrs import Factory, frozen

from .._errors import explain, in_flags
from .._teams._forks import Forks
from .._teams._recordings import check_record
from .._teams._results import ending_in, question_data, request_in
from ._matching import match
from ._report import Line
from ._scorers import FinishedRun, Scorer
from ._scoring import score_run
from ._statistics import passes

_AT_ONCE = 8


@frozen
class ForkTrials:
    forks: Forks
    paths: list[str]
    expect: str | None
    scorer: Scorer | None
    max_usd: str | None
    _ended: dict[str, FinishedRun] = Factory(dict)

    def __attrs_post_init__(self) -> None:
        for path in self.paths if self.scorer else ():
            check_record(_judges_file(path))

    async def one(self, path: str, **listeners: Any) -> Line:
        answers: list[Any] = []
        run = await self.forks.make(path, answers.append, **listeners)
        transcript, ending = run.transcript, ending_in(run.transcript)
        request = request_in(transcript.header["args"]) or ""
        self._ended[path] = FinishedRun(
            request=request,
            result=ending,
            row={"request": request},
            transcript=lambda: transcript,
            typed_answer=lambda: answers[0],
            expected=self.expect,
            trial=self.paths.index(path) + 1,
        )
        asked = {it.data["id"]: it.seq for it in transcript.filter("effect")}
        return {
            **ending,
            "reason": in_flags(ending["reason"] if run.error is None else explain(run.error)),
            "paid": self.forks.paid_for(transcript),
            "questions": [question_data(it) | {"seq": asked[it.id]} for it in run.questions],
            "recording": path,
            "digest": transcript.digest,
        }

    async def all(self, advance: Callable[[int], object]) -> list[Line]:
        """The first goes alone, since it may be refused. So does each that may act, so that the next knows of it."""
        slots = asyncio.Semaphore(1 if self.forks.allow else _AT_ONCE)

        async def trial(path: str) -> Line:
            async with slots:
                line = await self.one(path)
            advance(len(self._ended))
            return line

        first, *others = self.paths
        return [await trial(first), *await asyncio.gather(*map(trial, others))]

    def scored(self, line: Line) -> Line:
        """Outside any loop, since a scorer may start one."""
        done, path = line["stop"] == "done", line["recording"]
        if self.scorer is None and self.expect is None:
            return line | {"passed": done}
        if self.scorer is None or not done:
            scored: Line = {"score": match(line["answer"], self.expect) if done else 0.0}
        else:
            cap = None if self.max_usd is None else Decimal(self.max_usd)
            scored = score_run(self.scorer, self._ended[path], cap, _judges_file(path))
        return line | scored | {"passed": passes(scored["score"] or 0)}


def _judges_file(path: str) -> str:
    return "{}.judge{}".format(*os.path.splitext(path))
