"""A forecast as a map of days by hours."""

from __future__ import annotations

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from propagule.flight import Forecast
from propagule.flight.forecast import NO_FLIGHT, UNKNOWN
from propagule.report.charts import BLUE, GREY, PALE, main_figure, new_figure, percent_ticks, styled
from propagule.report.flight.figures import MOST_SITES, forecast_lines
from propagule.report.palette import RAMP

MOST_DAYS = 31
_MARKS = {
    NO_FLIGHT: {"facecolor": "none", "edgecolor": BLUE, "linewidth": 1.8},
    UNKNOWN: {"facecolor": "none", "edgecolor": GREY, "linewidth": 0, "hatch": "////"},
}


@main_figure.register
def forecast_figure(forecast: Forecast) -> Figure:
    return heat_map(forecast) if len(forecast.timeline) else forecast_lines(forecast)


def _day_cells(forecast: Forecast) -> pl.DataFrame:
    """For the first sites, a row for each date and hour of the clock. A repeated hour shows the worse of its two."""
    hours = forecast.timeline
    hours = hours.filter(pl.col("site").is_in(hours["site"].unique(maintain_order=True).head(MOST_SITES).to_list()))
    cells = hours.group_by(
        "site", date=pl.col("hour_start").dt.date(), hour=pl.col("hour_start").dt.hour(), maintain_order=True
    )
    return cells.agg(pl.col("p_flight", "call").max()).with_columns(day=pl.col("date").rank("dense").over("site") - 1)


@styled
def heat_map(forecast: Forecast) -> Figure:
    """The chance of flight in each hour, a panel a site, with the no-flight windows boxed."""
    cells = _day_cells(forecast).filter(pl.col("day") < MOST_DAYS)
    panels = cells.partition_by("site")
    days = [panel["day"].n_unique() for panel in panels]
    heights = [max(0.24 * count, 0.4) for count in days]
    figure = new_figure(1.45 + sum(heights) + 0.5 * len(panels))
    top = max(cells["p_flight"].to_numpy().max(), 0.05)
    # The square root spreads out the small chances, on which decisions turn.
    colours = ScalarMappable(PowerNorm(0.5, 0, top), LinearSegmentedColormap.from_list("flight", RAMP))
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, panel in zip(grid, panels, strict=True):
        _panel(axes, panel, colours)
    grid[-1].set_xlabel("Hour of the day, local time")
    bar = figure.colorbar(colours, ax=grid[-1], location="bottom", fraction=0.12 / heights[-1], aspect=40, pad=0.04)
    ticks = [tick for tick in (0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75) if tick <= top]
    bar.set_ticks(ticks, labels=[percent_ticks()(tick) for tick in ticks])
    bar.set_label("Chance of flight")
    keys = [
        Patch(label="no-flight window", **_MARKS[NO_FLIGHT]),  # type: ignore[arg-type]
        Patch(label="cannot be called", **_MARKS[UNKNOWN]),  # type: ignore[arg-type]
        Patch(label="no weather", facecolor=PALE),
    ]
    figure.legend(handles=keys, loc="outside upper right", ncols=3)
    return figure


def _panel(axes: Axes, cells: pl.DataFrame, colours: ScalarMappable) -> None:
    dates = cells["date"].unique().sort()
    chances, calls = np.full((len(dates), 24), np.nan), np.full((len(dates), 24), "", dtype=object)
    chances[cells["day"], cells["hour"]], calls[cells["day"], cells["hour"]] = (
        cells["p_flight"],
        cells["call"].to_list(),
    )
    axes.set_facecolor(PALE)
    axes.pcolormesh(colours.to_rgba(chances), edgecolors="white", linewidth=0.4)
    for call, marks in _MARKS.items():
        edges = np.diff(calls == call, axis=1, prepend=False, append=False)
        for (day, start), (_, end) in np.argwhere(edges).reshape(-1, 2, 2):
            axes.add_patch(Rectangle((start, day + 0.1), end - start, 0.8, clip_on=False, **marks))  # type: ignore[arg-type]
    axes.set_yticks(np.arange(len(dates)) + 0.5, [f"{date:%a %d %b}" for date in dates])
    axes.set_xticks(range(0, 25, 3), [f"{hour:02}:00" for hour in range(0, 25, 3)])
    axes.set(xlim=(0, 24), ylim=(len(dates), 0), title=f"Site {cells['site'][0][:60]}" if cells["site"][0] else "")
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_visible(False)
