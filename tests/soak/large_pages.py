"""Builds the viewer's page for large runs, and prints its size, the time to open it, and its frames in a scroll."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.browser import chromium
from support.grids import DATA

from callboard.actors import Actor, Agent, Scripted, on, settle, spawn
from callboard.cli import view
from callboard.patterns import Debate, DistanceGrid, GridMap
from callboard.runtime import simulate

# Milliseconds from the start of loading until the page has been painted.
OPENED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
# The milliseconds that each frame takes while the list scrolls by 200 pixels a frame.
FRAMES = """async list => {
    const frame = () => new Promise(requestAnimationFrame), lengths = [];
    list.scrollIntoView();
    for (let n = 0, last = await frame(); n < 120; n++) {
        list.scrollTop += 200;
        const now = await frame();
        lengths.push(now - last);
        last = now;
    }
    return lengths;
}"""


def debate(rounds):
    def speaker(name):
        lines = (lambda view: f"{name} answers {view.task} in turn {view.turn}, and at some length. " * 5,)
        return Agent(name, Scripted(lines, latency=len(name), tokens=100, usd=0.001, cycle=True))

    return Debate([speaker("pro"), speaker("contra")], moderator=speaker("judge"), rounds=rounds)


async def many_debates():
    team = debate(3)
    for number in range(2130):
        await team(f"question {number}")


class Sink(Actor):
    @on
    def take(self, number: int) -> None:
        pass


async def many_messages():
    sinks = [spawn(Sink) for _ in range(100)]
    for number in range(100_000):
        sinks[number % 100].tell(number)
    await settle()


async def berlin():
    grid = DistanceGrid(GridMap.read(DATA / "movingai" / "Berlin_1_256.map").with_station((211, 124)))
    await grid.settle(max_ticks=None)
    await grid.path((142, 67))


def busy(tools):
    """The CPU seconds of the page's main thread, which other work on the machine hardly changes."""
    return next(it["value"] for it in tools.send("Performance.getMetrics")["metrics"] if it["name"] == "TaskDuration")


def measure(browser, name, file, *program):
    transcript = simulate(*program, max_steps=None).transcript
    started = time.process_time()
    view(transcript).write(file)
    built, megabytes = time.process_time() - started, file.stat().st_size / 1e6
    tab = browser.new_page(viewport={"width": 1400, "height": 900})
    tools = tab.context.new_cdp_session(tab)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    tab.goto(file.as_uri())
    opened, opening = tab.evaluate(OPENED) / 1000, busy(tools)
    frames = tab.get_by_role("listbox").evaluate(FRAMES)
    scrolling = (busy(tools) - opening) * 1000 / len(frames)
    tab.close()
    print(
        f"{name}: {len(transcript):,} events, {len(transcript.to_jsonl()) / 1e6:.1f} MB as a transcript and "
        f"{megabytes:.1f} MB as a page, built in {built:.1f} CPU s, opened in {opened:.1f} s ({opening:.1f} CPU s); "
        f"a frame takes {statistics.median(frames):.0f} ms (median; {scrolling:.1f} CPU ms)"
    )
    return megabytes < 25 and opened < 3


def main():
    runs = {
        "2,130 debates": (many_debates,),
        "100,000 messages": (many_messages,),
        "One debate of 500 rounds": (debate(500), "the question"),
        "The Berlin map": (berlin,),
    }
    if not DATA.exists():
        print(f"Skipped the Berlin map, which needs {DATA}.")
        del runs["The Berlin map"]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        missed = [name for name, run in runs.items() if not measure(browser, name, Path(folder, "run.html"), *run)]
    if missed:
        sys.exit(f"Over 25 MB or 3 s: {', '.join(missed)}")


if __name__ == "__main__":
    main()
