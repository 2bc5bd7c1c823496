"""A run's speed-ups as a picture. Importing this needs matplotlib."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from fftgc.cli.bench.report import Report
from fftgc.cli.bench.results import Result


def _group(result: Result) -> tuple[str, str]:
    return result.case.contest, result.case.kind or result.case.task


def draw(report: Report, path: Path) -> bool:
    """Plot each case that has a peer. Returns whether there was any."""
    results = [result for result in report.results if any(map(result.speedup, result.columns("fftgc")))]
    if not results:
        return False
    groups = list(dict.fromkeys(map(_group, results)))
    results.sort(key=lambda result: groups.index(_group(result)))
    figure = Figure(figsize=(11, 2 + 0.22 * len(results)), layout="constrained")
    axes = figure.subplots()
    for column in dict.fromkeys(column for result in results for column in result.columns("fftgc")):
        points = [(lead, row) for row, result in enumerate(results) if (lead := result.speedup(column))]
        marker = "x" if column.endswith("measure") else "o"
        axes.plot([lead for lead, _ in points], [row for _, row in points], marker, label=column)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    labels = [f"{result.case.name.removeprefix('peers: ')} ({result.fastest_peer()})" for result in results]
    axes.set_yticks(range(len(results)), labels, fontsize=8)
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.set_xlabel("times faster than the fastest peer, which is named in brackets")
    axes.grid(alpha=0.3)
    figure.suptitle(f"fftgc on {report.model}")
    figure.legend(loc="outside lower center", ncols=4, fontsize=8, frameon=False)
    figure.savefig(path, dpi=120)
    return True
