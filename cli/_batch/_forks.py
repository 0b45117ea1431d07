"""One fork made several times over, and scored as the rows of a batch are."""

import asyncio
from collections.abc import Callable
from typing import Any

from attrs import frozen

from .._errors import explain, in_flags
from .._teams._forks import Forks
from .._teams._results import ending_in, question_data
from ._matching import match
from ._statistics import passes

Line = dict[str, Any]

_AT_ONCE = 8


@frozen
class ForkTrials:
    forks: Forks
    paths: list[str]
    expect: str | None

    async def one(self, path: str, **listeners: Any) -> Line:
        run = await self.forks.make(path, lambda _: None, **listeners)
        transcript, line = run.transcript, dict(ending_in(run.transcript))
        asked = {it.data["id"]: it.seq for it in transcript.filter("effect")}
        line |= {
            "reason": in_flags(str(line["reason"]) if run.error is None else explain(run.error)),
            "paid": self.forks.paid_for(transcript),
            "questions": [question_data(it) | {"seq": asked[it.id]} for it in run.questions],
            "recording": path,
            "digest": transcript.digest,
        }
        scored: Line = {} if self.expect is None else {"score": match(line["answer"], self.expect)}
        return line | scored | {"passed": line["stop"] == "done" and passes(scored.get("score", 1) or 0)}

    async def all(self, advance: Callable[[int], object]) -> list[Line]:
        """The first goes alone, since it may be refused. So does each that may act, so that the next knows of it."""
        slots, ended = asyncio.Semaphore(1 if self.forks.allow else _AT_ONCE), list[str]()

        async def trial(path: str) -> Line:
            async with slots:
                line = await self.one(path)
            ended.append(path)
            advance(len(ended))
            return line

        first, *others = self.paths
        return [await trial(first), *await asyncio.gather(*map(trial, others))]
