import runpy
from asyncio import sleep
from math import inf
from random import Random

import pytest
from support.grids import ROOT, WAREHOUSE

from callboard.patterns import DistanceGrid, GridMap, MapError
from callboard.patterns._grid import _distance
from callboard.runtime import CallboardError, simulate

FLOOR = GridMap.parse(WAREHOUSE)


async def solve(floor, **options):
    grid = DistanceGrid(floor, **options)
    state = await grid.settle()
    return state, {name: await grid.path(name) for name in floor.items}, grid.verify()


def rings(floor, neighbours=4):
    """Distances by growing rings of places, which shares no code with the library's search."""
    steps = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if neighbours == 8 or not (x and y)]
    left, ring, found, distance = set(floor.free()), {floor.station}, {}, 0
    while ring:
        found |= dict.fromkeys(ring, distance)
        left -= ring
        ring, distance = {(x + dx, y + dy) for x, y in ring for dx, dy in steps} & left, distance + 1
    return found | dict.fromkeys(left, inf)


def random_map(random, largest=11):
    width, height, walls = random.randint(1, largest), random.randint(1, largest), random.random() * 0.45
    rows = tuple("".join("#" if random.random() < walls else "." for _ in range(width)) for _ in range(height))
    station = random.randrange(width), random.randrange(height)
    return GridMap(rows).with_walls(remove=[station]).with_station(station)


@pytest.mark.parametrize(("walls", "ticks", "a"), [([], 9, 4), ([(2, 5)], 15, 12)])
def test_the_warehouse(walls, ticks, a):
    state, paths, verified = simulate(solve, FLOOR.with_walls(add=walls)).result
    assert (state.ticks, state.settled, verified, paths["A"].moves, paths["B"].moves) == (ticks, True, True, a, 3)


def test_each_free_cell_is_an_actor_that_changes_once_and_hears_only_neighbours():
    transcript = simulate(solve, GridMap.parse(WAREHOUSE.translate(str.maketrans("ABCD", "    ")))).transcript
    assert [event.actor for event in transcript.filter("spawn")] == [f"main/{x},{y}" for x, y in FLOOR.free()]
    changes = [((e.data["x"], e.data["y"]), e.data["value"], e.time) for e in transcript.filter("cell")]
    assert sorted(changes) == sorted((place, value, value) for place, value in rings(FLOOR).items())
    from_outside, *between_cells = transcript.filter("message")
    assert (from_outside.data["sender"], from_outside.actor, from_outside.time) == ("main", "main/3,5", 0)
    for event in between_cells:
        (x1, y1), (x2, y2) = (map(int, path[5:].split(",")) for path in (event.actor, event.data["sender"]))
        assert abs(x1 - x2) + abs(y1 - y2) <= 1


def test_the_cells_run_though_nobody_waits_for_them():
    async def main():
        DistanceGrid(FLOOR)
        await sleep(100)

    assert len(simulate(main).transcript.filter("cell")) == 18


def test_the_wave_costs_one_message_an_edge_and_one_timer_a_cell():
    transcript = simulate(solve, GridMap.empty(10, 10, station=(0, 0))).transcript
    assert len(transcript.filter("message")) == 2 * 10 * 9 + 100


@pytest.mark.parametrize(
    ("drawing", "first_step"),
    [
        ("...\nA#P\n...", (0, 2)),  # down before up
        (".A.\n.#.\n.P.", (2, 0)),  # right before left
        (".A\nP.", (0, 0)),  # left before down
        ("P.\n.A", (0, 1)),  # left before up
        ("A.\n.P", (1, 0)),  # right before down
    ],
)
def test_ties_go_right_left_down_up(drawing, first_step):
    assert simulate(solve, GridMap.parse(drawing)).result[1]["A"].cells[1] == first_step


def test_an_item_that_is_cut_off_has_no_path():
    run = simulate(solve, GridMap.parse("P#A."))
    state, paths, verified = run.result
    assert (state.ticks, state.values[2, 0], paths["A"].cells, paths["A"].moves, verified) == (1, inf, None, None, True)
    assert [event.data for event in run.transcript.filter("path")] == [{"name": "A", "cells": None}]


@pytest.mark.parametrize("neighbours", [4, 8])
@pytest.mark.parametrize("seed", range(40))
def test_random_maps_and_wall_changes_agree_with_a_search(seed, neighbours):
    random = Random(seed)
    floor = random_map(random)
    places = [(x, y) for x in range(floor.width) for y in range(floor.height) if (x, y) != floor.station]

    async def flip_some(grid):
        chosen = random.sample(places, min(len(places), random.randint(1, 12)))
        add = [place for place in chosen if grid.map.is_free(place)]
        await grid.change_walls(add=add, remove=[place for place in chosen if place not in add])

    async def main():
        grid = DistanceGrid(floor, neighbours=neighbours)
        state = await grid.settle()
        assert state.ticks == max(value for value in state.values.values() if value != inf) + 1
        for _ in range(6):
            expected = rings(grid.map, neighbours)
            assert state.settled and state.values == expected
            assert state.ticks <= max(value for value in expected.values() if value != inf) + 1
            start = random.choice(sorted(expected))
            assert (await grid.path(start)).moves == (None if expected[start] == inf else expected[start])
            assert grid.verify()
            await flip_some(grid)
            if random.random() < 0.4:  # and again while the repair is under way
                await grid.advance(random.randint(0, 2))
                await flip_some(grid)
            state = await grid.settle(max_ticks=200)

    simulate(main)


def test_a_region_that_is_cut_off_settles_at_once_with_the_same_actors():
    async def main():
        grid = DistanceGrid(GridMap.empty(20, 20, station=(0, 0)))
        await grid.settle()
        await grid.change_walls(add=[(5, y) for y in range(20)])
        return await grid.settle(max_ticks=50), grid.verify()

    run = simulate(main)
    state, verified = run.result
    assert (state.ticks, state.settled, verified) == (1, True, True)
    assert {place for place, value in state.values.items() if value == inf} == {p for p in state.values if p[0] > 5}
    assert len(run.transcript.filter("spawn")) == 400
    assert [event.data["value"] for event in run.transcript.filter("cell")[400:]] == [None] * 300


def test_a_wall_disturbs_only_the_cells_whose_distance_changes():
    async def main():
        grid = DistanceGrid(FLOOR)
        await grid.settle()
        await grid.change_walls(add=[(2, 5)])
        return await grid.settle(), await grid.path("A")

    run = simulate(main)
    state, path = run.result
    assert (state.ticks, path.moves) == (7, 12)
    touched = {(event.data["x"], event.data["y"]) for event in run.transcript.filter("cell")[18:]}
    assert touched == {place for place, value in rings(FLOOR).items() if state.values.get(place) != value}
    before, after = (event.data for event in run.transcript.filter("grid"))
    assert before == {"rule": "distance", "width": 7, "height": 7, "rows": FLOOR.rows, "station": (3, 5)}
    assert after["rows"][5] == "#.#...#"


@pytest.mark.parametrize("delay", [0.1, 0.5, 0.9, 1e6 + 0.3])
def test_a_grid_may_start_at_any_time_and_beside_another(delay):
    async def main():
        await sleep(delay)
        first, second = DistanceGrid(FLOOR), DistanceGrid(FLOOR.with_walls(add=[(2, 5)]))
        return (await second.settle()).ticks, (await first.settle()).ticks, first.verify(), second.verify()

    assert simulate(main).result == (15, 9, True, True)


@pytest.mark.parametrize(("limit", "settled"), [(8, False), (9, True)])
def test_max_ticks_counts_the_tick_that_changes_nothing(limit, settled):
    async def main():
        grid = DistanceGrid(FLOOR)
        state = await grid.settle(max_ticks=limit)
        return state.ticks, state.settled, grid.verify()

    assert simulate(main).result == (limit, settled, settled)


def test_a_wrong_value_is_not_verified(monkeypatch):
    monkeypatch.setattr(_distance, "distance_rule", lambda value, near: value and 2 + min(near))
    state, _, verified = simulate(solve, FLOOR).result
    assert state.settled and not verified


def test_a_wrong_path_is_not_verified(monkeypatch):
    monkeypatch.setattr(
        _distance, "GridPath", lambda name, start, cells, real=_distance.GridPath: real(name, start, None)
    )
    state, _, verified = simulate(solve, FLOOR).result
    assert state.values == rings(FLOOR) and not verified


def test_mistakes_are_named_and_leave_the_grid_as_it_was():
    async def main():
        with pytest.raises(MapError, match="no station"):
            DistanceGrid(GridMap.empty(2, 2))
        with pytest.raises(TypeError, match="GridMap.parse"):
            DistanceGrid(WAREHOUSE)
        grid = DistanceGrid(FLOOR)
        with pytest.raises(CallboardError, match="has not settled"):
            await grid.path("A")
        await grid.settle()
        for start, words in [("Z", "it has A, B, C, D"), ((0, 0), "line 1, column 1"), ((9, 9), "outside")]:
            with pytest.raises(MapError, match=words):
                await grid.path(start)
        for walls, words in [([(3, 5)], "station"), ([(1, 3)], "item A"), ([(7, 0)], "outside"), ((2, 5), "tuple")]:
            with pytest.raises(MapError, match=words):
                await grid.change_walls(add=walls)
        assert grid.map == FLOOR and grid.verify()

    simulate(main)


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "warehouse.py"), run_name="__main__")
    first, built, added, cut, reopened = capsys.readouterr().out.strip().split("\n\n")
    assert "after 9 ticks, verified" in first and "A takes 4 moves. B takes 3 moves." in first
    assert "after 15 ticks, verified" in built and "A takes 12 moves" in built
    assert "after 7 ticks, verified" in added and "A takes 12 moves" in added
    assert "after 1 tick, verified" in cut and "A is cut off" in cut
    assert reopened.splitlines()[1:] == first.splitlines()[1:]
