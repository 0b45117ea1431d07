"""The page of a batch, or of two that are compared. Its figures are those of the batches' reports."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ...runtime import Journal, RecordingError
from .._batch._comparison import BatchComparison, compare, paired_rows
from .._batch._folder import NOT_REACHED, RESULTS, owns, peek
from .._batch._report import BatchReport, read_results, report_of, rows_of
from .._errors import BadInput
from .._text import count
from ._batch_rows import BatchRow, ViewedBatch, rows_data
from ._page import Page, assemble

_SCRIPTS = ("batch_summary", "batch_run", "batch")


def batch_folders(sources: Sequence[object]) -> list[Path]:
    """The folders of the batches that are to be viewed. Empty if the sources are runs."""
    if isinstance(first := sources[0], BatchComparison) and len(sources) == 1:
        sources = [first.first, first.second]
    if any(isinstance(source, BatchComparison) for source in sources):
        raise RecordingError("A comparison holds two batches already. View it alone.")
    folders = [folder for source in sources if (folder := _folder(source)) is not None]
    for folder in folders:
        if not (folder / RESULTS).is_file():
            fix = "Give the --out of a batch, a transcript or a journal."
            raise RecordingError(f"{folder} is not the folder of a batch: it has no {RESULTS}. {fix}")
    if folders and len(folders) < len(sources):
        other = next(source for source in sources if _folder(source) is None)
        name = other if isinstance(other, (str, Path)) else f"the {type(other).__name__}"
        raise RecordingError(f"{folders[0]} is a batch's folder, and {name} is not. Give two batches, or two runs.")
    return folders


def _folder(source: object) -> Path | None:
    if isinstance(source, BatchReport):
        return source.out.parent if source.out.is_file() else source.out
    if isinstance(source, Journal) or not isinstance(source, (str, os.PathLike)):
        return None
    return Path(source) if os.path.isdir(source) else None


def check_page_path(out: str) -> None:
    """Refuses to write a page where any batch keeps its own files, whether or not it is the one that is viewed."""
    for folder in Path(real := os.path.realpath(out)).parents:
        if os.path.isfile(folder / RESULTS) and owns(folder, real):
            raise RecordingError(f"{out} is among a batch's own files. Give -o another file.")


def batch_page(folders: Sequence[Path]) -> Page:
    try:
        return assemble(_batches_data(folders), _SCRIPTS, ["batch"])
    except BadInput as error:
        raise RecordingError(str(error)) from None


def _batches_data(folders: Sequence[Path]) -> dict[str, Any]:
    batches, where = _named(folders)
    sizes = [stored and stored.rows for stored in map(peek, folders)]
    if len(folders) == 2 and all(sizes) and sizes[0] != sizes[1]:
        both = f"{folders[0]} has {count(sizes[0] or 0, 'row')}, and {folders[1]} has {sizes[1]:,}"
        raise BadInput(f"The batches have different requests: {both}. Run both on the same inputs.")
    comparison = compare(folders[0], folders[1], 0, unfinished=True) if len(folders) == 2 else None
    reports = list(map(report_of, folders))
    out_of_one = all(report.pass_k for report in reports if report.scored)
    # A batch that is running has more rows at each reading.
    rows = islice(_rows(folders, out_of_one), (comparison.first if comparison else reports[0]).rows)
    return {
        "batches": list(map(_report_data, batches, reports, sizes)),
        "comparison": comparison and _comparison_data(comparison),
        "scored": any(report.scored or report.missing_scores for report in reports),
        "outOfOne": out_of_one,
        "where": where,
        "values": [],  # only a run has any, and the search looks there first
        "shapes": [],
        **rows_data(batches, rows, sum(report.trials for report in reports)),
    }


def _named(folders: Sequence[Path]) -> tuple[list[ViewedBatch], str]:
    """With where the page's commands work. A page may be shared, so it holds the folders' names and no more."""
    paths = [Path(os.path.abspath(folder)) for folder in folders]
    names = [path.name for path in paths]
    labels = names if len(set(names)) == len(names) else [f"First ({names[0]})", f"Second ({names[1]})"]
    if paths[0].parent == paths[-1].parent:
        typed = [f"./{name}" if name.startswith("-") else name for name in names]
        where = f"Run it in the folder that holds {' and '.join(dict.fromkeys(names))}."
    else:
        typed, where = ["FIRST", "SECOND"], "FIRST and SECOND stand for the two batches’ folders."
    return list(map(ViewedBatch, folders, labels, typed)), where


def _rows(folders: Sequence[Path], out_of_one: bool) -> Iterator[BatchRow]:
    if len(folders) == 1:
        return (BatchRow([lines], out_of_one=out_of_one) for lines in rows_of(folders[0], unfinished=True))
    pairs = paired_rows(folders[0], folders[1], unfinished=True)
    return (BatchRow([pair.old, pair.new], pair.gain or 0, pair.differs, out_of_one) for pair in pairs)


def _report_data(batch: ViewedBatch, report: BatchReport, size: int | None) -> dict[str, Any]:
    """`size` is the number of rows that it was given, if its database tells."""
    capped = read_results(batch.path, unfinished=True) if "budget" in report.stops else ()
    return {
        "label": batch.label,
        "rows": report.rows,
        "rowsToCome": None if size is None else size - report.rows,
        "trials": report.trials,
        "score": report.score,
        "scoredRows": report.scored,
        "interval": report.interval,
        "passK": report.pass_k,
        "stops": list(report.stops.items()),
        "notReached": sum(line["reason"] == NOT_REACHED for line in capped),
        "scoreErrors": report.score_errors,
        "otherMissing": report.missing_scores - report.score_errors,
        "usage": report.usage,
        "judge": report.judge_usage,
        "lost": report.lost_usd if size == report.rows else None,
        "seconds": report.seconds,
    }


def _comparison_data(comparison: BatchComparison) -> dict[str, Any]:
    names = "verdict", "difference", "interval", "paired", "worse", "better", "changed", "caution"
    return {"rows": comparison.first.rows, **{name: getattr(comparison, name) for name in names}}
