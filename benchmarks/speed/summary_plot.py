"""Draw the manual's plot of speed-ups from a CSV file, as a PNG file beside it.

The columns are group, kind, mean and worst. Each group gets a panel, and each kind a bar.
"""

import argparse
import csv
from pathlib import Path

from matplotlib.figure import Figure


def draw(table: Path) -> None:
    groups: dict[str, list[dict[str, str]]] = {}
    for row in csv.DictReader(table.read_text().splitlines()):
        groups.setdefault(row["group"], []).append(row)
    heights = [len(rows) for rows in groups.values()]
    figure = Figure((8, 1.2 + 0.25 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (group, rows) in zip(panels, groups.items(), strict=True):
        kinds = [row["kind"] for row in rows]
        colours = ["#0072b2" if kind == "all" else "#8fc1e3" for kind in kinds]
        bars = axes.barh(kinds, [float(row["mean"]) for row in rows], color=colours, label="geometric mean")
        axes.bar_label(bars, [row["mean"] for row in rows], padding=5)
        axes.plot([float(row["worst"]) for row in rows], kinds, "k.", label="worst case")
        axes.axvline(1, color="k", ls=":", lw=1, label="the fastest peer")
        axes.set_title(group, loc="left")
        axes.margins(x=0.08, y=0.02)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    panels[-1].set_xlabel("times faster than the fastest peer")
    figure.savefig(table.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.summary_plot", description=__doc__)
    parser.add_argument("table", type=Path)
    draw(parser.parse_args().table)
