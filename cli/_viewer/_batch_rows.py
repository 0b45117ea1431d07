"""Chooses the rows and the runs that a batch's page has room for, and turns them into its data. batch.js reads it."""

import heapq
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from attrs import frozen

from ...runtime import RecordingError, Transcript
from .._batch._folder import NOT_REACHED
from .._batch._report import Line, row_score
from .._text import clipped
from ._data import page_data

MAX_RESULTS = 20_000  # trials of the listed rows
MAX_ROW_BYTES = 5_000_000
MAX_RUN_BYTES = 8_000_000
_MAX_TEXT = 1000
_MAX_MISFITS = 20  # runs that are read in vain, before the page counts as full
_SHRINKS = 4  # a run's data is seldom smaller than its transcript by more than this
# The folders above the code or the recording that a scorer's error names.
_FOLDERS = re.compile(r"(?<= \()(?:/|\w:\\)[^\n]*[/\\](?=[^/\\]+, line \d+\))|(?<!\S)/\S*/(?=recordings/)")


class ViewedBatch(NamedTuple):
    path: Path
    label: str
    typed: str  # how a command names the folder


@frozen
class BatchRow:
    sides: Sequence[Sequence[Line]]  # each batch's trials
    gain: float = 0
    differs: bool = False
    out_of_one: bool = False  # whether 1 is known to be the best score

    @property
    def number(self) -> int:
        return int(self.sides[0][0]["row"])

    @property
    def tags(self) -> list[str]:
        """The filters that show it. Those that do not compare go by the last batch."""
        lines, score = self.sides[-1], row_score(self.sides[-1])
        tags = {
            "worse": self.gain < 0,
            "better": self.gain > 0,
            "changed": self.differs,
            "imperfect": self.out_of_one and score is not None and score < 1,
            "stopped": any(line["stop"] != "done" for line in lines),
            "unscored": any(line.get("score", 0) is None for line in lines),
        }
        return [tag for tag, applies in tags.items() if applies]

    @property
    def need(self) -> int:
        """Those with the lowest are the last to be left out."""
        lines = self.sides[-1]
        if all(line["reason"] == NOT_REACHED for line in lines):
            return 5
        needs = self.gain < 0, any(map(_went_wrong, lines)), self.differs or self.gain > 0, "imperfect" in self.tags
        return [*needs, True].index(True)

    @property
    def rank(self) -> tuple[float, ...]:
        score = row_score(self.sides[-1])
        return self.need, -abs(self.gain), score is None, score or 0, self.number

    @property
    def place(self) -> tuple[float, ...]:
        """In the list: worse, better, changed, and the rest."""
        return self.gain >= 0, -abs(self.gain), not self.differs, *self.rank

    def trial(self, index: int) -> list[Line]:
        """Trials of one number stand side by side. A batch with fewer gives its own again."""
        return [lines[index % len(lines)] for lines in self.sides]

    @property
    def trials(self) -> list[int]:
        """Their indexes, from the one that best shows what changed or went wrong."""

        def rank(index: int) -> tuple[float, ...]:
            lines = self.trial(index)
            old, new = lines[0], lines[-1]
            moved = 0 if None in (old.get("score"), new.get("score")) else new["score"] - old["score"]
            alike = (old["answer"], old["stop"]) == (new["answer"], new["stop"])
            return -moved * self.gain, new["digest"] is None, not _went_wrong(new), alike, new.get("score") or 0

        return sorted(range(max(map(len, self.sides))), key=rank)


def _went_wrong(line: Line) -> bool:
    return "score_error" in line or (line["stop"] != "done" and line["reason"] != NOT_REACHED)


def rows_data(batches: Sequence[ViewedBatch], rows: Iterable[BatchRow], trials: int) -> dict[str, Any]:
    """`trials` is how many a row has, in all the batches together. Memory does not grow with the rows."""
    counts = Counter[str]()

    def counted() -> Iterator[BatchRow]:
        for row in rows:
            counts.update(["all", *row.tags])
            yield row

    listed: list[tuple[BatchRow, dict[str, Any]]] = []
    room = MAX_ROW_BYTES
    for row in heapq.nsmallest(max(MAX_RESULTS // trials, 1), counted(), key=lambda row: row.rank):
        data = _row_data(batches, row)
        if (room := room - _size(data)) < 0 and listed:
            break
        listed.append((row, data))
    embedded = _embed(batches, listed)
    listed.sort(key=lambda it: it[0].place)
    return {"counts": counts, "rows": [data for _, data in listed], **embedded}


def _size(data: object) -> int:
    """In the page, at most."""
    text = json.dumps(data, separators=(",", ":"))
    return len(text) + 5 * text.count("<")


def _row_data(batches: Sequence[ViewedBatch], row: BatchRow) -> dict[str, Any]:
    expected = dict.fromkeys(_text(lines[0].get("expected")) for lines in row.sides)
    return {
        "row": row.number,
        "request": _text(row.sides[0][0]["request"]),
        "expected": " → ".join(filter(None, expected)),
        "tags": row.tags,
        "scores": list(map(row_score, row.sides)),
        "telling": row.trials[0],
        "sides": [[_line_data(batch, it) for it in lines] for batch, lines in zip(batches, row.sides, strict=True)],
    }


def _line_data(batch: ViewedBatch, line: Line) -> dict[str, Any]:
    data = {
        "stop": _text(line["stop"]),
        "score": line.get("score"),
        "answer": _text(line["answer"]),
        "reason": _text(line["reason"]),
        "why": _text(line.get("score_reason")),
        "error": _text(_FOLDERS.sub("", line.get("score_error", ""))),
        "file": _typed(batch, line.get("recording")),
        "judged": [file for path in line.get("judge_recordings", ()) if (file := _typed(batch, path))],
    }
    return {name: it for name, it in data.items() if it or it == 0}


def _text(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return clipped(text, _MAX_TEXT)


def _is_inside(path: object) -> bool:
    return isinstance(path, str) and not (it := PurePosixPath(path)).is_absolute() and ".." not in it.parts


def _typed(batch: ViewedBatch, recording: object) -> str:
    return shlex.quote(f"{batch.typed}/{recording}") if _is_inside(recording) else ""


def _embed(batches: Sequence[ViewedBatch], listed: list[tuple[BatchRow, dict[str, Any]]]) -> dict[str, Any]:
    """Among rows of like need, each gets one trial before any gets a second."""
    wanted = sorted(
        (row.need, place, at, trial) for at, (row, _) in enumerate(listed) for place, trial in enumerate(row.trials)
    )
    embedded, room, misfits, left_out = {}, MAX_RUN_BYTES, 0, 0
    for *_, at, trial in wanted:
        row, data = listed[at]
        lines, shown = row.trial(trial), [side[trial % len(side)] for side in data["sides"]]
        if not any("file" in it for it in shown):
            continue
        run = _run_data(batches, lines, shown, room) if misfits < _MAX_MISFITS else None
        if run is None or (size := _size(run)) > room:
            misfits, left_out = misfits + 1, left_out + 1
        elif run:
            embedded[f"{row.number}-{trial + 1}"], room = run, room - size
    return {"embedded": embedded, "runsLeftOut": left_out}


def _run_data(
    batches: Sequence[ViewedBatch], lines: list[Line], shown: list[dict[str, Any]], room: int
) -> dict[str, Any] | None:
    """None if it is too large to be worth reading. What is wrong with a recording is noted in `shown`."""
    runs, sources = [], []
    for batch, line, data in zip(batches, lines, shown, strict=True):
        if "file" not in data:
            continue
        try:
            if (path := batch.path / line["recording"]).stat().st_size > _SHRINKS * room:
                return None
            transcript = _recording(path, line["digest"])
        except (OSError, ValueError) as error:
            missing = isinstance(error, FileNotFoundError)
            trouble = "is missing" if missing else "cannot be read, is damaged, or is not the run that gave this result"
            data["trouble"] = f"The recording {data.pop('file')} {trouble}."
            continue
        runs.append((batch.label + (f", trial {line['trial']}" if "trial" in line else ""), transcript))
        sources.append((f"{batch.typed}/{line['recording']}", None))
    return page_data(runs, sources=sources) if runs else {}


def _recording(path: Path, digest: str) -> Transcript:
    if path.is_file() and (data := path.read_bytes()).endswith(b"\n"):  # one that is cut off would be read in part
        transcript = Transcript.from_jsonl(data)
        if transcript.digest == digest:
            return transcript
    raise RecordingError(f"{path} is not the run that its result names.")
