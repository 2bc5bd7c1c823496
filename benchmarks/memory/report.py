"""Tables and plots of the results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.memory.goals import Goal
from benchmarks.memory.libraries import OURS, UNCOUNTED
from benchmarks.memory.scenarios import LIMIT, SCENARIOS, SHAPES, MiB
from benchmarks.memory.worker import CAP, Result

HEADLINE = "cycles"
_PEER_COLOURS = ("#e69f00", "#009e73", "#cc79a7")


def _table(rows: list[list[str]]) -> str:
    head, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def _by_library(results: list[Result], cell: Callable[[Result], str]) -> str:
    runs = {(run.scenario, run.library): run for run in results if run.scenario in SCENARIOS}
    libraries = list(dict.fromkeys(library for _, library in runs))

    def show(run: Result | None) -> str:
        if run is None or run.outcome == "skipped":
            return "-"
        return "failed" if run.outcome == "failed" else cell(run)

    names = [name for name in SCENARIOS if any(name == scenario for scenario, _ in runs)]
    rows = [[name, *(show(runs.get((name, library))) for library in libraries)] for name in names]
    return _table([["scenario", *libraries], *rows])


def _peak(run: Result) -> str:
    stopped = "" if run.outcome == "done" else f" ({run.outcome} at {len(run.system)})"
    return f"{run.peak / MiB:.0f}{stopped}"


def tables(results: list[Result], goals: list[Goal]) -> str:
    ours = {run.scenario: run.median_seconds for run in results if run.library == OURS}

    def ratio(run: Result) -> str:
        return f"{run.median_seconds / ours[run.scenario]:.2f}" if ours.get(run.scenario) else "-"

    def micros(run: Result) -> str:
        return f"{run.median_seconds * 1e6 / (SHAPES if run.scenario == 'rotation' else 1):.0f}"

    verdicts = [[goal.text, "met" if goal.met else "MISSED", goal.measured] for goal in goals]
    sections = {
        f"Peak growth in MiB, by the system's count (fftgc's limit is {LIMIT // MiB})": _peak,
        "MiB left after collecting and releasing": lambda run: f"{run.left / MiB:.0f}",
        "Median time of an iteration, over fftgc's": ratio,
        "Median microseconds of an iteration (in rotation, of a call)": micros,
    }
    parts = [f"## {title}\n\n{_by_library(results, cell)}" for title, cell in sections.items()]
    return "\n\n".join([*parts, f"## Goals\n\n{_table([['goal', 'verdict', 'measured'], *verdicts])}\n"])


def _draw(axes: Any, results: list[Result], scenario: str) -> None:
    libraries = dict.fromkeys(run.library for run in results)
    peers = [library for library in libraries if library not in (OURS, UNCOUNTED)]
    colours = {OURS: "#0072b2", UNCOUNTED: "#777777", **dict(zip(peers, _PEER_COLOURS, strict=False))}
    for run in results:
        if run.scenario == scenario and run.system:
            sizes, ours = [nbytes / MiB for nbytes in run.system], run.library == OURS
            label = "fftgc, accounting off" if run.library == UNCOUNTED else run.library
            style = {"color": colours[run.library], "linewidth": 1.6 if ours else 1.1, "zorder": 2 + ours}
            axes.plot(sizes, label=label, **style)
            if run.outcome != "done":
                axes.plot(len(sizes) - 1, sizes[-1], "x", **style)
            if ours:
                axes.axhline(
                    run.figures.get("limit", LIMIT) / MiB, color="k", ls=":", lw=1, label="its limit"
                )
    axes.set_title(SCENARIOS[scenario].title, fontsize=10)
    axes.set(xlabel="iteration", ylabel="growth, MiB", ylim=(0, min(axes.get_ylim()[1], 1.08 * CAP / MiB)))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize=8, frameon=False)


def plot(results: list[Result], stem: Path) -> None:
    """Every scenario in one figure, and the headline one in a small figure of its own."""
    names = [name for name in SCENARIOS if any(run.scenario == name and run.system for run in results)]
    for chosen, suffix in (names, ""), ([name for name in names if name == HEADLINE], f"-{HEADLINE}"):
        if chosen:
            columns = min(3, len(chosen))
            rows = -(-len(chosen) // columns)
            figure = Figure((5.6 * columns, 3 * rows), layout="constrained")
            for place, name in enumerate(chosen, 1):
                _draw(figure.add_subplot(rows, columns, place), results, name)
            figure.savefig(f"{stem}{suffix}.png", dpi=110 if suffix else 80)
