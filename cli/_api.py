"""Batches from Python. Like the command, they show their progress and warnings on standard error."""

import asyncio
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from decimal import Decimal
from numbers import Real
from typing import Any

from attrs import asdict

from ..actors import Budget, Member, Price
from ..runtime import Journal
from ..runtime._core import check_count
from ._batch._comparison import BatchComparison, compare
from ._batch._inputs import Inputs
from ._batch._job import SCORES, Bars, BatchJob
from ._batch._report import BatchReport
from ._batch._scorers import Score
from ._errors import BadInput
from ._render._terminal import progress_bar, warn
from ._teams._program import new_settings
from ._teams._source import LoadedSource, TeamSource

__all__ = ["BatchComparison", "BatchReport", "batch", "compare_batches"]

FilePath = str | os.PathLike[str]


def batch(
    team: FilePath | Member,
    inputs: Inputs,
    out: FilePath,
    *,
    column: str | None = None,
    expect: str | None = None,
    score: Score | None = None,
    trials: int = 1,
    min_score: float | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    executor: Executor | None = None,
    max_in_flight: int | None = None,
    retry_failed: bool = False,
    journal: Journal | FilePath | None = None,
    progress: Callable[[int], object] | None = None,
    model: str | None = None,
    base_url: str | None = None,
    script: FilePath | None = None,
    price: Price | None = None,
    max_usd: Decimal | float | str | None = None,
    max_tokens: int | None = None,
    max_turns: int | None = None,
    max_seconds: float | None = None,
    max_output_tokens: int | None = None,
    entry: str | None = None,
    variables: Mapping[str, str] | None = None,
    waive: Iterable[str] = (),
    tools: Iterable[str] = (),
    seed: int = 0,
) -> BatchReport:
    """Runs a team once for each row, as `callboard batch` does. The same call goes on with a batch that was stopped.

    `team` is a team file or "module:name". Without workers it may be the team itself, which a later start checks by its
    name only. `inputs` is a file, or rows that are text or mappings. A scorer finds a row that is text under "text".
    `executor` is any `Executor`, and `workers` then says how many tasks it runs at once, if it does not tell.
    `progress` is told how many runs are done. Bad input raises `ValueError`. A row that fails raises nothing, and is in
    the report.

    Each of a row's `trials`, at most 1,000, has its own recording, idempotency keys and seed. The first has `seed`. A
    simulated row has the same digest wherever it runs. Scorers run in this process, at every start. A run that a plain
    scorer starts with `live_sync` is recorded and capped like a judge's, unless it has its own `journal`, `record`,
    `run_id` or listener. A client that it calls directly is not.

    If a scorer takes `typed_answer` and the folder lacks it, the row is replayed to get it. A judge sees each part of
    its task between tags that the text cannot close. A judge that stops early is a `score_error`, even if a scorer
    called it. After a kill, only the judges' calls that were in flight are made again.

    When a worker of a pool dies, the rows on all its workers are cut off. Without a `journal`, a row that was under way
    at two deaths runs alone, and fails at a third. Also without one, a worker that does not see the folder fails a row
    before any effect with `repeatable=False`, and if it is lost, its whole share of `max_usd` counts as spent. If this
    process dies while it uses such workers, the rows that they had not yet reported run again.

    A `journal` is a file or a PostgreSQL URL, whose password is not stored in the folder. It can be added at any start,
    and shared with other runs. Simulated rows do not use it. With one:

    - A row that was under way at three deaths fails, and `retry_failed` resumes it. A row that failed by itself starts
      from the top, with the same keys, and its old run is deleted.
    - For a row that was cut off in an effect with `repeatable=False`, `retry_failed` repeats that one effect and goes
      on.
    - A frozen worker loses its row after 30 s on PostgreSQL, and never on a file.
    - A row that outgrows its share of the cap resumes with more, unless it began another effect after the refusal.
    - A call that was in flight, or waiting for a slot, counts once, at its reservation, in its row's usage and not in
      `lost_usd`. A team whose prompts differ each time pays again, and both payments count.
    - Until a row that was cut off has ended, the most that it can have spent counts against the cap. That is what it
      had reserved, or its whole share if its worker did not see the folder.
    - A row keeps its slot during `wall_sleep`. One that asks a person, or calls `receive` without `expires`, fails.
    - While it has rows to resume, the batch needs that journal, which may have been moved or copied. If it is lost,
      `retry_failed` starts them from the top.
    - Replay a row from the folder's recording. The journal's copy keeps the row's first cap, and may not replay.
    """
    counts = {"workers": workers, "max_in_flight": max_in_flight, "max_output_tokens": max_output_tokens}
    for name, count in counts.items():
        if count is not None:
            check_count(name, count)
    check_count("trials", trials)
    if min_score is not None and (isinstance(min_score, bool) or not isinstance(min_score, (Real, Decimal))):
        raise TypeError(f"min_score is a number, such as 0.8, not {min_score!r}.")
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(f"executor takes an Executor, such as a Dask client's get_executor(), not {executor!r}.")
    if price is not None and not isinstance(price, Price):
        raise TypeError(f"price is dollars for a million tokens, as in Price(input=0.15, output=0.60), not {price!r}.")
    caps = Budget(usd=max_usd, tokens=max_tokens, turns=max_turns, seconds=max_seconds)

    def bar(label: str, total: int) -> AbstractContextManager[Callable[[int], object]]:
        if progress is None:
            return progress_bar(label, total)
        return nullcontext(int if label == SCORES else progress)

    with _as_value_error():
        source = _source(team, _texts(tools), here=(workers, cluster, executor) == (None, None, None))
        settings = new_settings(
            source,
            script=None if script is None else os.fspath(script),
            variables={name: str(value) for name, value in (variables or {}).items()},
            waive=_texts(waive),
            entry=entry,
            model=model,
            own_server=base_url is not None,
            max_output_tokens=max_output_tokens,
            price=None if price is None else _rates(price),
            max_usd=None if caps.usd is None else f"{caps.usd:f}",
            max_tokens=max_tokens,
            max_turns=max_turns,
            max_seconds=None if max_seconds is None else float(max_seconds),
        )
        job = BatchJob(
            source=source,
            settings=settings,
            base_url=base_url,
            seed=seed,
            inputs=inputs,
            out=out,
            column=column,
            expect=expect,
            score=score,
            trials=trials,
            min_score=None if min_score is None else float(min_score),
            workers=workers,
            cluster=cluster,
            executor=executor,
            max_in_flight=max_in_flight,
            retry_failed=retry_failed,
            journal=None if journal is None else Journal(journal),
            on_warning=warn,
        )
        return _in_a_thread(job, bar) if _loop_is_running() else job.run(bar)


def compare_batches(first: FilePath, second: FilePath, *, examples: int = 10) -> BatchComparison:
    """Compares the folders of two batches over the same requests."""
    with _as_value_error():
        return compare(first, second, examples)


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise ValueError(str(error)) from error.__cause__


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_a_thread(job: BatchJob, bar: Bars) -> BatchReport:
    """A notebook's loop is running, and rows need one of their own. An interrupt comes to this thread."""
    interrupted = False

    @contextmanager
    def watching(label: str, total: int) -> Iterator[Callable[[int], object]]:
        def advance(done: int) -> None:
            if interrupted:
                raise InterruptedError
            shown(done)

        with bar(label, total) as shown:
            yield advance

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(job.run, watching).result()
        finally:
            interrupted = True


def _texts(texts: Iterable[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def _rates(price: Price) -> dict[str, str]:
    return {name: f"{rate.normalize():f}" for name, rate in asdict(price).items() if rate is not None}


def _source(team: Any, tools: tuple[str, ...], here: bool) -> TeamSource:
    if isinstance(team, (str, os.PathLike)):
        return TeamSource.find(os.fspath(team), tools)
    if inspect.isclass(team) or not callable(team):
        raise TypeError(f"team is a team file, 'module:name', an agent, a pattern or a function, not {team!r}.")
    if not here or tools:
        raise ValueError("Workers load the team themselves, and tools= is for a file. Give 'module:name' or a file.")
    return LoadedSource(f":{getattr(team, 'name', None) or getattr(team, '__name__', 'team')}", team=team)
