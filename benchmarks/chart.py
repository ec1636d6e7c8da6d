"""The README's chart: speed on a few rows, as a multiple of stock asyncio's."""

from pathlib import Path

from matplotlib.figure import Figure

from aioev.cli.errors import UsageError
from benchmarks.contenders import AIOEV, STOCK
from benchmarks.results import Results, fastest_rival
from benchmarks.rows import ROWS

PANELS = {
    "Tasks and callbacks": "switch spawn future sleep call_soon",
    "Network I/O": "echo streams sockets tls accept",
    "Real apps": "uvicorn fastapi aiohttp_server ws_echo redis",
}
BARS = {"aioev": "#0b63ce", "fastest rival on the row": "#e69f00", "uvloop": "#9aa3ad"}
BAR_HEIGHT = 0.28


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
        raise UsageError("the chart needs asyncio and aioev on the tasks, io or apps rows")
    heights = [len(rows) for rows in panels.values()]
    chart = Figure(figsize=(8.5, 0.46 * sum(heights) + 0.6 * len(panels) + 1), layout="constrained")
    grid = chart.subplots(len(panels), squeeze=False, height_ratios=heights)
    legend = {}
    for (axes,), (title, rows) in zip(grid, panels.items(), strict=True):
        for place, figures in enumerate(rows.values()):
            shown = (AIOEV, fastest_rival(figures), "uvloop")
            for offset, (label, contender) in enumerate(zip(BARS, shown, strict=True), -1):
                if contender not in figures:
                    continue
                speed = figures[STOCK].value / figures[contender].value
                bar = axes.barh(place + offset * BAR_HEIGHT, speed, BAR_HEIGHT, color=BARS[label])
                name = "" if label == contender else f" {contender}"
                axes.bar_label(bar, [f"{speed:.2f}x{name}"], padding=3, fontsize=7.5)
                legend[label] = bar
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
