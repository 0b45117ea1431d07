"""Conway's Life."""

from collections.abc import Sequence


def life_rule(value: int, neighbours: Sequence[int]) -> int:
    """Conway's Life, as a rule for a `Grid`.

    1 is alive and 0 is dead. A cell is born with three live neighbours, and survives with two or three.
    """
    alive = sum(neighbours)
    return 1 if alive == 3 or (alive == 2 and value) else 0
