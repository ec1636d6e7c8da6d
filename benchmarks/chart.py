"""The README's chart: speed on a few rows, as a multiple of stock asyncio's."""

from pathlib import Path

from matplotlib.figure import Figure

from aioev.cli.errors import UsageError
from benchmarks.contenders import AIOEV, BATCHING, STOCK
from benchmarks.groups import GROUPS
from benchmarks.results import RIVAL, Results, resolve
from benchmarks.rows import ROWS

PANELS = {
    "Services": GROUPS["services"].row_names,
    "Apps at 32 connections": "uvicorn aiohttp_server ws_broadcast redis",
    "Tasks and callbacks": "switch spawn sleep call_soon",
    "Network I/O": "echo streams tls",
}
BARS = {
    AIOEV: ("aioev", "#0b63ce"),
    BATCHING: ("aioev's batching loop", "#7db4f5"),
    RIVAL: ("fastest rival on the row", "#e69f00"),
}
ROW_HEIGHT = 0.8


def draw(results: Results, path: Path) -> None:
    panels = {
        title: {ROWS[name].title: results.figures(ROWS[name]) for name in names.split()}
        for title, names in PANELS.items()
    }
    panels = {
        title: comparable
        for title, rows in panels.items()
        if (comparable := {row: f for row, f in rows.items() if {STOCK, AIOEV} <= f.keys()})
    }
    if not panels:
        raise UsageError("the chart needs asyncio and aioev on services, apps, tasks or io")
    heights = [len(rows) for rows in panels.values()]
    chart = Figure(figsize=(8.5, 0.42 * sum(heights) + 0.6 * len(panels) + 1), layout="constrained")
    grid = chart.subplots(len(panels), squeeze=False, height_ratios=heights)
    legend = {}
    for (axes,), (title, rows) in zip(grid, panels.items(), strict=True):
        for place, figures in enumerate(rows.values()):
            shown = [each for each in BARS if resolve(each, figures) in figures]
            height = ROW_HEIGHT / len(shown)
            for number, each in enumerate(shown):
                (label, color), contender = BARS[each], resolve(each, figures)
                speed = figures[STOCK].value / figures[contender].value
                middle = place + (number + 0.5) * height - ROW_HEIGHT / 2
                legend[label] = bar = axes.barh(middle, speed, height, color=color)
                name = f" {contender}" * (each == RIVAL)
                axes.bar_label(bar, [f"{speed:.2f}x{name}"], padding=3, fontsize=7.5)
        legend["stock asyncio"] = axes.axvline(1, color="#333333", linestyle=":", linewidth=1)
        axes.set_yticks(range(len(rows)), list(rows), fontsize=9)
        axes.set_ylim(len(rows) - 0.45, -0.55)
        axes.margins(x=0.18)
        axes.tick_params(left=False, labelsize=9)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    unit = "second beside a busy thread" if results.settings["busy_thread"] else "CPU second"
    chart.suptitle(
        f"Work per {unit}, relative to stock asyncio (Python {results.settings['python']}; "
        "longer is better)",
        fontsize=11,
    )
    chart.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4, frameon=False)
    chart.savefig(path, dpi=150)
