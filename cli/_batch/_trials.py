"""A batch deals out, stores and resumes each trial as a row of its own, under a number that says which it is.

The first trial has the row's own number, seed, id and path, so more can be added to any folder.
"""

import hashlib

STRIDE = 2**32  # between the numbers of one row's trials


def number_of(row: int, trial: int) -> int:
    return row + (trial - 1) * STRIDE


def row_and_trial(number: int) -> tuple[int, int]:
    return number % STRIDE, number // STRIDE + 1


def name_of_run(number: int, width: int = 0) -> str:
    row, trial = row_and_trial(number)
    return f"{row:0{width}}" + (f"-trial-{trial}" if trial > 1 else "")


def seed_of(seed: int, number: int) -> int:
    """Unrelated to that of any other row, trial or batch's seed, and small enough for any reader of JSON."""
    return seed if number < STRIDE else int.from_bytes(hashlib.sha256(f"{seed}:{number}".encode()).digest()[:6])
