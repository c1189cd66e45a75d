"""The check of a model's chances for whole windows of hours."""

from __future__ import annotations

import polars as pl
from matplotlib.figure import Figure

from propagule.flight import FlightModel
from propagule.flight.exposure.checking import window_frame
from propagule.report.charts import BLUE, GREY, SKY, VERMILION, new_figure, percent_ticks, styled
from propagule.report.page import Block, Chart

FEWEST_WINDOWS = 10


def bunching_blocks(model: FlightModel) -> list[Block]:
    checks = window_frame(model.bunching).filter(pl.col("windows") >= FEWEST_WINDOWS)
    if model.bunching is None:
        return []
    if checks.is_empty():
        return ["The trap record had too few unbroken windows to check the chance of any flight over several hours."]
    return [
        Chart(
            window_reliability(checks),
            "Is the chance of any flight over many hours honest? Held-out windows of the trap record are grouped by "
            "their chance. Dots on the dotted line are right, and below it the chance given was too high. Bars are "
            "95% intervals. Crosses show what taking hours as independent would have said.",
        )
    ]


@styled
def window_reliability(checks: pl.DataFrame) -> Figure:
    panels = checks.partition_by("hours")
    figure = new_figure(2.6, 1.2 + 1.7 * max(len(panels), 2), margins=(0.75, 0.6, 0.3, 0.25), gaps=(0.35, 0))
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, panel in zip(grid, panels, strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
        axes.vlines(panel["predicted"], panel["low"], panel["high"], color=SKY)
        axes.plot(panel["if_independent"], panel["observed"], "x", color=VERMILION, markersize=4.5, clip_on=False)
        axes.plot(panel["predicted"], panel["observed"], "o", color=BLUE, markersize=4.5, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.set_title(f"{panel['hours'][0]} hours", y=1)
        axes.xaxis.set_major_formatter(percent_ticks())
        axes.yaxis.set_major_formatter(percent_ticks())
    grid[0].set_ylabel("Windows with flight")
    figure.supxlabel("Chance of any flight given, held out", size=9)
    return figure
