"""The clock alone is the barrier: no order of the mail within an instant changes what a grid does."""

import pytest
from support.grids import alive, board, cells

from callboard.patterns import DistanceGrid, GridMap
from callboard.patterns._grid._cell import GridCell
from callboard.runtime import explore, simulate


async def moving_walls():
    floor = GridMap.parse("P....\n.#.#.\n.....\n.#..A")
    grid = DistanceGrid(floor)
    seen = [await grid.settle()]
    for add, remove in [([(1, 0), (2, 2)], [(1, 1)]), ([(0, 1)], []), ([], [(0, 1), (1, 0), (3, 1)])]:
        await grid.change_walls(add=add, remove=remove)
        seen += [await grid.advance(), await grid.settle(), await grid.path("A")]
        assert grid.verify()
    return seen


async def glider():
    grid = board(cells(".o. ..o ooo"), 1)
    return [sorted(alive(await grid.advance())) for _ in range(4)]


@pytest.mark.parametrize("main", [moving_walls, glider])
def test_every_order_gives_the_same_ticks(main):
    assert explore(main, runs=30, same_result=True).runs == 30


def test_a_cell_that_mixes_up_two_ticks_would_be_found(monkeypatch):
    expected = simulate(glider).result

    class Hasty(GridCell):
        def hear(self, message):
            self.around[message.side] = message.value
            self.plan()

    async def main():
        assert await glider() == expected

    monkeypatch.setattr("callboard.patterns.Grid._cell_class", Hasty)
    assert isinstance(explore(main, runs=30, check=False).failure.error, AssertionError)
