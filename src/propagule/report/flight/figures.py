"""The figures of flight models, validations and forecasts."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, DateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from propagule.arrays import Floats
from propagule.flight import FlightModel, Forecast, Validation
from propagule.flight.hours import FLIGHT
from propagule.flight.learners import TITLES
from propagule.flight.validation import PAPER_THRESHOLDS, THRESHOLDS
from propagule.report.charts import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    main_figure,
    new_figure,
    percent_ticks,
    styled,
)
from propagule.report.network import network_figure

FEWEST_HOURS = 30
MOST_LEVELS = 10
MOST_SITES = 6
MOST_HOURS = 24 * 31


@main_figure.register
def flight_network(model: FlightModel) -> Figure:
    network = model.network
    in_flight = network.query(model.predictors, evidence={FLIGHT: "yes"})
    return network_figure(network, network.query().probabilities, contrast=in_flight.probabilities, hub=FLIGHT)


@styled
def response(validation: Validation) -> Figure:
    """P(flight) along each predictor, with the others summed out, beside the share of hours that had flight."""
    model = validation.model
    bins = validation.bins().with_columns(observed=pl.when(pl.col("hours") >= FEWEST_HOURS).then("observed"))
    names = model.predictors
    rows = math.ceil(len(names) / 3)
    figure = new_figure(1.65 * rows, margins=(0.55, 0.3, 0.25, 0.1), gaps=(0.12, 0.55))
    top = 1.05 * np.nanmax(bins["p_flight", "observed"].to_numpy())
    for position, name in enumerate(names):
        axes = figure.add_subplot(rows, 3, position + 1)
        own = bins.filter(pl.col("predictor") == name)
        edges = bin_edges(model, name)
        axes.stairs(own["p_flight"], edges, fill=True, color=SKY)
        axes.plot((edges[:-1] + edges[1:]) / 2, own["observed"].to_numpy(), "o", color=INK, markersize=1.8)
        axes.axhline(model.flight_hours / model.hours, color=ORANGE, linewidth=1, linestyle="--")
        label_response(axes, model, name, top, leftmost=position % 3 == 0)
    return figure


def bin_edges(model: FlightModel, name: str) -> Floats:
    """Where to draw a predictor's bins: within the training range, or a category's levels side by side."""
    node = model.network[name]
    if not node.edges:
        return np.arange(-0.5, len(node.states), dtype=np.float64)
    return np.array(node.edges).clip(model.seen[name][0][0], model.seen[name][-1][1])


def label_response(axes: Axes, model: FlightModel, name: str, top: float, *, leftmost: bool) -> None:
    for (_, start), (end, _) in pairwise(model.seen.get(name, ())):
        axes.axvspan(start, end, color="white", linewidth=0, zorder=1.2)
        axes.text((start + end) / 2, top / 2, "no data", ha="center", color=GREY, size=8)
    axes.set_title(model.network[name].label[:28], y=1)
    axes.set_ylim(0, top)
    if levels := model.categories.get(name):
        named = levels if len(levels) <= MOST_LEVELS else ()
        room = 36 // len(levels)
        axes.set_xticks(range(len(named)), [x if len(x) <= room else f"{x[: room - 1]}…" for x in named], size=7.5)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter(percent_ticks())
    axes.tick_params(labelleft=leftmost)


def _square(axes: Axes, x_label: str, y_label: str, end: float = 1) -> None:
    axes.plot([0, end], [0, end], color=GREY, linewidth=0.8, linestyle=":")
    axes.set(xlim=(0, end), ylim=(0, end), xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_formatter(percent_ticks())
    axes.yaxis.set_major_formatter(percent_ticks())


@styled
def roc(validation: Validation) -> Figure:
    """The paper's Type II ROC: hours rightly cleared against flights missed."""
    figure = new_figure(3.8, 5.6, margins=(0.75, 0.5, 0.1, 0.25))
    axes = figure.subplots()
    others = iter([(VERMILION, "-."), (GREEN, (0, (5, 1))), (PURPLE, (0, (3, 1, 1, 1, 1, 1)))])
    for method, assessed in validation.methods.items():
        if method != "base_rate" or assessed is validation.own:
            alarms, misses, _ = assessed.errors.mean(axis=0)
            colour, dashes = (BLUE, "-") if assessed is validation.own else next(others)
            axes.plot(misses, 1 - alarms, color=colour, linestyle=dashes, label=f"{TITLES[method]}, held out")
    alarms, misses, _ = validation.own.fitted_errors
    axes.plot(misses, 1 - alarms, color=SKY, linewidth=1, label=f"{TITLES[validation.model.method]}, fitted hours")
    alarms, misses, _ = validation.own.errors.mean(axis=0)[:, np.searchsorted(THRESHOLDS, PAPER_THRESHOLDS)]
    axes.plot(misses, 1 - alarms, "o", color=BLUE, markersize=4.5, clip_on=False)
    labelled: list[tuple[float, float]] = []
    for threshold, point in zip(PAPER_THRESHOLDS, zip(misses, 1 - alarms, strict=True), strict=True):
        if all(math.dist(point, other) > 0.05 for other in labelled):
            shift = (5 if point[0] < 0.92 else -22, -11 if point[1] > 0.06 else 4)
            axes.annotate(f"{threshold:.0%}", point, shift, textcoords="offset points", size=8)
            labelled.append(point)
    _square(axes, "Flight hours missed (Type II error)", "Hours without flight cleared")
    axes.legend(loc="lower right")
    return figure


@main_figure.register
@styled
def error_bands(validation: Validation) -> Figure:
    """Each error against the threshold, over the repeats, and below it the gap from the fitted hours in sd."""
    curves, spread = validation.own.error_curves(), validation.repeats > 1
    figure = new_figure(4.2 if spread else 3.1, margins=(0.7, 0.5, 0.6, 0.25), gaps=(0.2, 0.12))
    grid = figure.subplots(1 + spread, 2, squeeze=False, height_ratios=[3, 1][: 1 + spread])
    titles = {"type_1": "False alarms (Type I)", "type_2": "Missed flights (Type II)"}
    for (error, title), column in zip(titles.items(), grid.T, strict=True):
        each = {series.name: series.to_numpy() for series in curves.filter(pl.col("error") == error)[:, 2:]}
        axes, mean = column[0], each["mean"]
        if spread:
            axes.fill_between(THRESHOLDS, each["min"], each["max"], color="#f6dfab", linewidth=0, label="range")
            axes.fill_between(THRESHOLDS, mean - each["sd"], mean + each["sd"], color=SKY, linewidth=0, label="±1 sd")
            column[1].axhline(0, color=GREY, linewidth=0.6)
            column[1].plot(THRESHOLDS, each["gap_in_sd"], color=GREEN, linewidth=0.9)
            column[1].set_xlim(0, 1)
            axes.tick_params(labelbottom=False)
        axes.plot(THRESHOLDS, mean, color=INK, linewidth=1, label="held out")
        axes.plot(THRESHOLDS, each["fitted"], color=VERMILION, linewidth=1, linestyle="--", label="fitted hours")
        axes.set_title(title, y=1)
        axes.set(xlim=(0, 1), ylim=(0, 1.01))
        axes.yaxis.set_major_formatter(percent_ticks())
        column[-1].xaxis.set_major_formatter(percent_ticks())
        column[-1].set_xlabel("P(no flight) needed to call no-flight")
    if spread:
        grid[1, 0].set_ylabel("Gap in sd")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="upper center", ncols=4)
    return figure


@styled
def reliability(validation: Validation) -> Figure:
    bands = validation.calibration()
    predicted, observed, low, high = bands.select("predicted", "observed", "low", "high").to_numpy().T
    figure = new_figure(3.3, 5.6, margins=(0.75, 0.5, 0.1, 0.25))
    axes = figure.subplots()
    axes.vlines(predicted, low, high, color=SKY)
    axes.plot(predicted, observed, "o", color=BLUE, markersize=4.5, clip_on=False)
    end = min(1, 1.25 * max(*predicted, *observed))
    _square(axes, "Chance of flight given, held out", "Share of those hours with flight", end)
    return figure


@styled
def forecast_lines(forecast: Forecast, keys: pl.DataFrame | None = None) -> Figure:
    """The chance of flight through time, a panel a site. `keys` may hold site and hour_start for each row."""
    keys = pl.DataFrame() if keys is None else keys
    timed = "hour_start" in keys.columns and keys["hour_start"].null_count() == 0
    frame = pl.DataFrame({"p": forecast.p_flight, "doubtful": forecast.doubtful}).with_columns(
        at=keys["hour_start"] if timed else pl.int_range(1, pl.len() + 1),
        site=keys["site"].fill_null("") if "site" in keys.columns else pl.lit(""),
    )
    sites = frame["site"].unique(maintain_order=True).head(MOST_SITES)
    panels = [frame.filter(pl.col("site") == site).sort("at").head(MOST_HOURS) for site in sites]
    figure = new_figure(0.9 + 1.3 * len(panels))
    step = np.timedelta64(1, "h") if timed else 1
    for axes, site, panel in zip(
        figure.subplots(len(panels), sharey=True, squeeze=False)[:, 0], sites, panels, strict=True
    ):
        at, p, doubtful = (panel[name].to_numpy() for name in ("at", "p", "doubtful"))
        # Each hour is a block of its own, so that hours absent from the table stay blank.
        x = np.column_stack([at, at, at + step, at + step]).ravel()
        for rows, colour, label in ((~doubtful, BLUE, "chance of flight"), (doubtful, ORANGE, "with a caution")):
            if forecast.doubtful.any() or colour == BLUE:
                axes.fill(x, np.outer(p * rows, [0, 1, 1, 0]).ravel(), color=colour, linewidth=0, label=label)
        if forecast.threshold:
            axes.axhline(
                1 - forecast.threshold.p_no_flight, color=INK, linewidth=0.8, linestyle="--", label="no-flight limit"
            )
        axes.set_title(f"Site {site[:60]}" if site else "")
        axes.set_xmargin(0.005)
        axes.yaxis.set_major_formatter(percent_ticks())
        if timed:
            _time_axis(axes, days=np.ptp(at) / np.timedelta64(1, "D"))
    axes.set_ylim(bottom=0)
    axes.set_xlabel("" if timed else "Row")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


def _time_axis(axes: Axes, *, days: float) -> None:
    pattern = "%d %b %H:%M" if days < 3 else "%d %b" if days < 200 else "%d %b %Y"
    axes.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=8))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(DateFormatter(pattern))  # type: ignore[no-untyped-call]
