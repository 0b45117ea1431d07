"""A warehouse whose floor finds the way: every free cell is an actor that knows only its neighbours."""

from math import inf

from callboard.patterns import DistanceGrid, GridMap
from callboard.runtime import simulate

WAREHOUSE = GridMap.parse("""
#######
# D   #
# ### #
#A#C# #
# # #B#
#  P  #
#######
""")
LEFT_OF_STATION = (2, 5)
RIGHT_OF_STATION = (4, 5)


async def report(title: str, grid: DistanceGrid) -> None:
    state = await grid.settle()
    paths = [await grid.path(item) for item in grid.map.items]
    ticks = "1 tick" if state.ticks == 1 else f"{state.ticks} ticks"
    print(f"{title}: stable after {ticks}, {'verified' if grid.verify() else 'NOT verified'}.")
    marks = {place: name for name, place in grid.map.items.items()} | {grid.map.check_station(): "P"}
    for y, row in enumerate(grid.map.rows):
        plan = "".join(marks.get((x, y), square) for x, square in enumerate(row))
        values = (state.values.get((x, y), "##") for x in range(len(row)))
        print(f"  {plan}    {' '.join(' -' if value == inf else f'{value:>2}' for value in values)}")
    walks = (
        f"{path.name} " + ("is cut off." if path.moves is None else f"takes {path.moves} moves.") for path in paths
    )
    print(" ", *walks, end="\n\n")


async def new_grid(title: str, floor: GridMap) -> None:
    await report(title, DistanceGrid(floor))


async def moving_walls() -> None:
    grid = DistanceGrid(WAREHOUSE)
    await grid.settle()
    await grid.change_walls(add=[LEFT_OF_STATION])
    await report("The same wall, added to the settled grid", grid)
    await grid.change_walls(add=[RIGHT_OF_STATION])
    await report("A second wall, right of P", grid)
    await grid.change_walls(remove=[LEFT_OF_STATION, RIGHT_OF_STATION])
    await report("Both walls removed", grid)


def main() -> None:
    simulate(new_grid, "The warehouse", WAREHOUSE)
    simulate(new_grid, "Built with a wall left of P", WAREHOUSE.with_walls(add=[LEFT_OF_STATION]))
    simulate(moving_walls)


if __name__ == "__main__":
    main()
