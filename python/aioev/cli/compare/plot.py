"""A comparison as a chart: one panel for each figure, a bar for each loop, a dot for each run."""

import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..text import printable
from .results import Comparison, Metric

AIOEV_COLOUR = "#2f81d6"
OTHER_COLOUR = "#b6bdc6"
NOTE_COLOUR = "#57606a"
WIDTH_INCHES = 8.5
LINE_CHARACTERS = 120


def draw(comparison: Comparison, path: Path) -> None:
    metrics, notes = comparison.metrics, footnotes(comparison)
    height = 0.6 + len(metrics) * (0.45 + 0.28 * len(comparison.names)) + 0.15 * len(notes)
    # A $ in the user's command is just a $, and text in an SVG stays text.
    style = matplotlib.rc_context(
        {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    )
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(WIDTH_INCHES, height), layout="constrained")
        title = textwrap.fill(
            printable(str(comparison.trial.program)), 70, max_lines=2, placeholder=" ..."
        )
        figure.suptitle(title, fontweight="bold")
        figure.supxlabel("\n".join(notes), fontsize=8, color=NOTE_COLOUR)
        for index, metric in enumerate(metrics, 1):
            draw_panel(figure.add_subplot(len(metrics), 1, index), comparison, metric)
        figure.savefig(path, dpi=150, facecolor="white", bbox_inches="tight", pad_inches=0.2)


def footnotes(comparison: Comparison) -> list[str]:
    traffic = comparison.trial.traffic
    notes = [f"Load: {traffic.description}"] if traffic else []
    notes += [
        f"{comparison.errors(name):,} requests failed on {name}."
        for name in comparison.names
        if comparison.errors(name)
    ]
    notes.append(f"{comparison.method()} Dots are runs. Ratios are to {comparison.names[0]}.")
    notes.append(comparison.setting())
    return [line for note in notes for line in textwrap.wrap(printable(note), LINE_CHARACTERS)]


def draw_panel(axes: Axes, comparison: Comparison, metric: Metric) -> None:
    packages = {loop.name: loop.package for loop in comparison.loops}
    for row, name in enumerate(comparison.names):
        mean, samples = comparison.mean(name, metric), comparison.samples(name, metric.key)
        colour = AIOEV_COLOUR if packages[name] == "aioev" else OTHER_COLOUR
        axes.barh(row, mean, height=0.72, color=colour)
        axes.plot(samples, [row] * len(samples), "o", markersize=3, color="black", alpha=0.45)
        beside: dict[str, Any] = {
            "xy": (1, row),
            "xycoords": axes.get_yaxis_transform(),
            "textcoords": "offset points",
            "va": "center",
        }
        axes.annotate(metric.format(mean), xytext=(58, 0), ha="right", fontweight="bold", **beside)
        if change := comparison.ratio(name, comparison.names[0], metric):
            colour = NOTE_COLOUR if change.within_noise else "black"
            axes.annotate(
                f"{change}, {metric.verdict(change)}", xytext=(68, 0), color=colour, **beside
            )
    better = "higher" if metric.higher_is_better else "lower"
    axes.set_title(f"{metric.label} ({better} is better)", loc="left", fontsize=10)
    axes.set_yticks(range(len(comparison.names)), comparison.names)
    axes.invert_yaxis()
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
