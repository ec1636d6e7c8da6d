"""A comparison as a chart: one panel for each figure, a bar for each loop, a dot for each run."""

import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..text import printable
from .metrics import Metric
from .report import cautions, method, setting, subject
from .results import Results

AIOEV_COLOUR = "#2f81d6"
OTHER_COLOUR = "#b6bdc6"
NOTE_COLOUR = "#57606a"
WIDTH_INCHES = 8.5
LINE_CHARACTERS = 120


def draw(results: Results, path: Path) -> None:
    metrics, notes = results.metrics, footnotes(results)
    titles = [
        line
        for title in subject(results)
        for line in textwrap.wrap(printable(title), 70, max_lines=2, placeholder=" ...")
    ]
    panels = len(metrics) * (0.45 + 0.28 * len(results.names))
    height = 0.2 + 0.2 * len(titles) + panels + 0.15 * len(notes)
    # A $ in the user's command is just a $, and text in an SVG stays text.
    style = matplotlib.rc_context(
        {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    )
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(WIDTH_INCHES, height), layout="constrained")
        figure.suptitle("\n".join(titles), fontweight="bold")
        figure.supxlabel("\n".join(notes), fontsize=8, color=NOTE_COLOUR)
        for index, metric in enumerate(metrics, 1):
            draw_panel(figure.add_subplot(len(metrics), 1, index), results, metric)
        figure.savefig(path, dpi=150, facecolor="white", bbox_inches="tight", pad_inches=0.2)


def footnotes(results: Results) -> list[str]:
    notes = [f"Load: {results.load}"] if results.load else []
    notes += [
        f"{results.errors(name):,} requests failed on {name}."
        for name in results.names
        if results.errors(name)
    ]
    notes.append(f"{method(results)} Dots are runs. Ratios are to {results.names[0]}.")
    notes += [*cautions(results), setting(results)]
    return [line for note in notes for line in textwrap.wrap(printable(note), LINE_CHARACTERS)]


def draw_panel(axes: Axes, results: Results, metric: Metric) -> None:
    packages = {each.name: each.loop and each.loop.package for each in results.contenders}
    for row, name in enumerate(results.names):
        mean, samples = results.mean(name, metric), results.samples(name, metric.key)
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
        if change := results.ratio(name, results.names[0], metric):
            colour = NOTE_COLOUR if change.within_noise else "black"
            axes.annotate(
                f"{change}, {metric.verdict(change)}", xytext=(68, 0), color=colour, **beside
            )
    better = "higher" if metric.higher_is_better else "lower"
    axes.set_title(f"{metric.label} ({better} is better)", loc="left", fontsize=10)
    axes.set_yticks(range(len(results.names)), results.names)
    axes.invert_yaxis()
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
