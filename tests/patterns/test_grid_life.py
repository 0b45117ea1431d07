import re
from ast import literal_eval
from asyncio import sleep
from collections import Counter
from random import Random

import pytest
from support.grids import DATA, alive, board, cells, known_populations, moved, read_rle

from callboard.patterns import Grid, GridMap, MapError, life_rule
from callboard.runtime import CallboardError, simulate

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def generations(places, count, margin=5):
    async def main():
        grid = board(places, margin)
        return [alive(await grid.advance(min(generation, 1))) for generation in range(count + 1)]

    return simulate(main).result


def check_period(places, shift, populations):
    first, *between, last = generations(places, len(populations))
    assert [len(generation) for generation in (first, *between)] == populations
    assert last == moved(first, *shift)
    assert last not in between


@pytest.mark.parametrize(
    ("drawing", "shift", "populations"),
    [
        (".oo. o..o .oo.", (0, 0), [6]),  # beehive
        ("o o o", (0, 0), [3, 3]),  # blinker
        ("oo.. oo.. ..oo ..oo", (0, 0), [8, 6]),  # beacon
        (".o. ..o ooo", (1, 1), [5, 5, 5, 5]),  # glider
        (".oooo o...o ....o o..o.", (2, 0), [9, 12, 9, 12]),  # lightweight spaceship
    ],
)
def test_known_periods(drawing, shift, populations):
    check_period(cells(drawing), shift, populations)


@needs_data
@pytest.mark.parametrize("name", ["beacon", "blinker", "block", "glider", "lwss", "pentadecathlon", "pulsar", "toad"])
def test_public_periods(name):
    places, comment = read_rle(name)
    shift, populations = re.search(r"\(x,y\) (\(.*\)), populations (.*)", comment).groups()
    check_period(places, literal_eval(shift), literal_eval(populations))


@needs_data
@pytest.mark.parametrize("name", ["diehard", "gosper-glider-gun"])
def test_public_populations(name):
    places, comment = read_rle(name)
    known = known_populations(comment)
    history = generations(places, max(known), margin=30)
    assert len(known) >= 3 and {tick: len(history[tick]) for tick in known} == known


@pytest.mark.parametrize("seed", range(10))
def test_random_soups_with_moving_walls_agree_with_a_plain_sweep(seed):
    random = Random(seed)
    places = [(x, y) for x in range(9) for y in range(9)]
    floor = GridMap.empty(9, 9).with_walls(add=random.sample(places, 8))

    async def main():
        living = {place for place in floor.free() if random.random() < 0.4}
        grid = Grid(floor, life_rule, start=dict.fromkeys(living, 1))
        for _ in range(8):
            flipped = random.sample(places, 3)
            add = [place for place in flipped if grid.map.is_free(place)]
            await grid.change_walls(add=add, remove=[place for place in flipped if place not in add])
            living -= set(add)
            near = Counter((x + i, y + j) for x, y in living for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
            living = {place for place in grid.map.free() if near[place] == 3 or (near[place] == 2 and place in living)}
            assert alive(await grid.advance()) == living

    simulate(main)


def test_a_still_life_settles_and_falls_silent():
    async def main():
        state = await board(cells("oo o."), 2).settle()
        await sleep(100)
        return state

    run = simulate(main)
    assert (run.result.ticks, run.result.settled, len(alive(run.result))) == (2, True, 4)
    assert run.transcript.filter("message")[-1].time == 1
    assert run.transcript.filter("grid")[0].data["rule"] == "life"


def test_max_ticks_stops_a_grid_that_never_settles_and_says_so():
    async def main():
        grid = board(cells("ooo"), 2)
        state = await grid.settle(max_ticks=20)
        await sleep(100)
        with pytest.raises(CallboardError, match="stopped at max_ticks"):
            await grid.advance()
        return state

    run = simulate(main)
    assert (run.result.ticks, run.result.settled) == (20, False)
    assert run.transcript.filter("cell")[-1].time == 20
    assert "max_ticks=20" in run.transcript.filter("flag")[0].data["text"]
    assert not run.transcript.filter("dead_letter")


def test_a_rule_sees_its_neighbours_right_left_down_up_and_walls_as_blank():
    def spell(value, neighbours):
        return "".join(neighbours) if value == "-" else value

    async def main():
        start = {(2, 1): "r", (0, 1): "l", (1, 2): "d"}
        grid = Grid(GridMap.parse("###\n...\n#.#"), spell, start=start, blank="-", neighbours=4)
        return (await grid.settle()).values[1, 1]

    assert simulate(main).result == "rld-"


def test_a_rule_may_change_a_cell_that_has_heard_nothing():
    async def main():
        return await Grid(GridMap.empty(1, 1), lambda value, _: min(value + 1, 3)).settle()

    state = simulate(main).result
    assert (state.ticks, state.values) == (4, {(0, 0): 3})


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"neighbours": 6}, ValueError, "4 or 8"),
        ({"start": [(0, 0)]}, TypeError, "dict.fromkeys"),
        ({"start": {(5, 0): 1}}, MapError, "outside"),
        ({"rule": "life"}, TypeError, "function"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        simulate(lambda: Grid(GridMap.empty(2, 2), **{"rule": life_rule} | options))
