"""Runs examples/coordination_costs.py at length, prints its tables, and draws the charts of docs/patterns.md."""

import runpy
from pathlib import Path
from typing import Any

from matplotlib import pyplot, ticker
from matplotlib.axes import Axes

ROOT = Path(__file__).parent.parent
STUDY = runpy.run_path(str(ROOT / "examples" / "coordination_costs.py"))
TRIALS = 1000

# Mid-tones on no background, so that one file reads on a white page and on a black one.
INK, BLUE, ORANGE, GREEN, PURPLE = "#787f88", "#3585dd", "#d06a12", "#23975e", "#a468d8"
STYLE: Any = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
    "grid.color": INK,
    "grid.alpha": 0.2,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 11,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "savefig.transparent": True,
    "font.sans-serif": ["DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "callboard",
}
Figures = list[Any]


def plot(axes: Axes, figures: Figures, team: str, colour: str, marker: str = "o", across: str = "x") -> Figures:
    """The closed form as a line, and the runs as points, with bars of two standard errors."""
    own = [figure for figure in figures if figure.team == team]
    xs = [getattr(figure, across) for figure in own]
    axes.plot(xs, [figure.closed_form for figure in own], color=colour, linewidth=1.2)
    bars = [2 * figure.error for figure in own]
    axes.errorbar(xs, [figure.accuracy for figure in own], bars, fmt=marker, color=colour, markersize=5, label=team)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    return own


def supervisor(figures: Figures, axes: Axes) -> None:
    (alone,) = plot(axes, figures, "one agent", ORANGE, "s")
    axes.axhline(alone.closed_form, color=ORANGE, linewidth=1.2)
    own = plot(axes, figures, "supervisor", BLUE)
    axes.set(xlabel="Chance that a handoff note is faithful", ylabel="Accuracy", xticks=[figure.x for figure in own])
    axes.legend(reverse=True)


def team_size(figures: Figures, left: Axes, right: Axes) -> None:
    sizes = [figure.x for figure in plot(left, figures, "blackboard", BLUE)]
    left.set(title="Accuracy", xlabel="Searchers", xticks=sizes)
    every = range(1, max(sizes) + 1)
    right.plot(every, [STUDY["board_tokens"](size) for size in every], color=ORANGE, linewidth=1.2)
    right.plot(sizes, [figure.tokens for figure in figures], "s", color=ORANGE, markersize=5)
    right.set(title="Tokens for one task", xlabel="Searchers", xticks=sizes, ylim=(0, None))
    right.yaxis.set_major_formatter("{x:,.0f}")


def critic(figures: Figures, axes: Axes) -> None:
    plot(axes, figures, "critic", BLUE)
    own = plot(axes, figures, "no critic", ORANGE, "s")
    axes.set(xlabel="Steps that must all be right", ylabel="Accuracy", xticks=[figure.x for figure in own])
    axes.legend()


def votes(figures: Figures, axes: Axes, title: str) -> None:
    marks = {"critic": (ORANGE, "s"), "outside critic": (PURPLE, "D"), "vote": (BLUE, "o"), "debate": (GREEN, "^")}
    for team in dict.fromkeys(figure.team for figure in figures):
        for it in plot(axes, figures, team, *marks[team], across="tokens"):
            if it.x > 1:
                side = 1 if team == "vote" and it.x > 5 else -1  # clear of the other marks
                place, offset = (it.tokens, it.accuracy + side * 2 * it.error), (0, side * 8 - 4)
                axes.annotate(it.x, place, offset, textcoords="offset points", ha="center", color=marks[team][0])
    axes.set(title=title, xlabel="Tokens for one task", xscale="log", ylim=(0.68, 1), xlim=(700, 18_000))
    axes.set_xticks([1000, 3000, 10_000], ["1,000", "3,000", "10,000"])
    axes.minorticks_off()


def panels(count: int) -> Any:
    return pyplot.subplots(1, count, figsize=(5.2 if count == 1 else 7.6, 3.2), layout="constrained")[1]


def save(name: str) -> None:
    pyplot.savefig(ROOT / "docs" / "img" / f"costs-{name}.svg", metadata={"Date": None, "Creator": None})
    pyplot.close()


def draw(results: dict[str, Figures]) -> None:
    pyplot.switch_backend("svg")
    pyplot.rcParams.update(STYLE)
    supervisor(results["supervisor_or_one_agent"], panels(1))
    save("supervisor")
    team_size(results["team_size"], *panels(2))
    save("team-size")
    critic(results["chain_of_steps"], panels(1))
    save("critic")
    left, right = panels(2)
    votes(results["independent_errors"], left, "Accuracy, with independent errors")
    votes(results["shared_bias"], right, "Accuracy, with a shared bias")
    right.legend(loc="upper right", handletextpad=0.2, borderaxespad=0, labelspacing=0.3)
    save("votes")


def tabulate(results: dict[str, Figures]) -> None:
    for study, figures in results.items():
        print(f"\n{study}")
        for it in figures:
            row = f"{it.accuracy:.3f} | {it.closed_form:.3f} | {it.turns:.1f} | {it.tokens:,.0f}"
            print(f"| {it.team} | {it.x:g} | {row} |")
    gaps = [abs(it.accuracy - it.closed_form) / it.error for figures in results.values() for it in figures]
    print(
        f"\n{sum(gap < 2 for gap in gaps)} of {len(gaps)} within two standard errors; the furthest is {max(gaps):.1f}."
    )


def main() -> None:
    results = {study.__name__: list(study(TRIALS)) for study in STUDY["STUDIES"]}
    tabulate(results)
    draw(results)


if __name__ == "__main__":
    main()
