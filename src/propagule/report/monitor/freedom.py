"""The report on pest freedom over time."""

from __future__ import annotations

import math

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from propagule.monitor.surveys import Freedom
from propagule.monitor.surveys.detection import achieved, stated
from propagule.report.charts import BLUE, GREY, PALE, VERMILION, main_figure, new_figure, percent_ticks, styled
from propagule.report.page import Chart, Report, Table

_MOST_ZONES = 12
_OTHER_PRIORS = (0.1, 0.5, 0.9)


@main_figure.register
@styled
def freedom_by_year(result: Freedom) -> Figure:
    shown = np.sort(result.p_free[:, -1].argsort(kind="stable")[:_MOST_ZONES])
    across = 2 if len(shown) == 4 else min(len(shown), 3)
    down = math.ceil(len(shown) / across)
    figure = new_figure(1.2 + 1.8 * down)
    for place, zone in enumerate(shown, start=1):
        axes = figure.add_subplot(down, across, place, ylim=(-0.04, 1.04), title=result.zones[zone][:32])
        found = result.detections[zone] > 0
        axes.bar(result.years, result.confidence[zone], color=PALE, label="Confidence of the year's surveys")
        axes.plot(result.years, result.p_free[zone], "o-", color=BLUE, markersize=4, label="Probability of freedom")
        if result.p_free_range:
            low, high = (each[zone] for each in result.p_free_range)
            axes.vlines(result.years, low, high, color=BLUE, linewidth=4, alpha=0.35, label="Its range")
        axes.axhline(result.target, color=GREY, linestyle=":", label="Target")
        if result.found.any():
            axes.plot(result.years[found], result.p_free[zone, found], "X", color=VERMILION, ms=9, label="Pest found")
        axes.xaxis.set_major_locator(MaxNLocator(12 // across, integer=True, min_n_ticks=1))
        axes.xaxis.set_major_formatter("{x:.0f}")
        axes.yaxis.set_major_formatter(percent_ticks())
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def freedom_report(result: Freedom) -> Report:
    zones, years = result.by_zone(), result.to_frame()
    ends = ["Freedom, low", "Freedom, high"] * bool(result.p_free_range)
    outlook = ["Confidence needed next year", "Long-run freedom"]
    zones.columns = ["Zone", "Freedom", "Meets target", "Finds", *outlook, *ends]
    years.columns = ["Zone", "Year", "Surveys", "Confidence", "Finds", "Chance of introduction", "Freedom", *ends]
    priors = {f"Prior {stated(each)}": result.with_prior(each).p_free[:, -1] for each in _OTHER_PRIORS}
    cut = f" The {_MOST_ZONES} zones with the lowest probability are drawn." * (len(result.zones) > _MOST_ZONES)
    lowest = "lowest probability of freedom" if len(result.zones) > 1 else "probability of freedom"
    return Report(
        f"Pest freedom after {result.years[-1]}",
        {
            lowest: achieved(result.p_free[:, -1].min()),
            f"zones at or above {stated(result.target)}": f"{result.meets_target.sum():,} of {len(result.zones):,}",
            "surveys": f"{result.surveys.sum():,}",
            "finds": f"{result.detections.sum():,}",
        },
        {
            "Where things stand": [
                Chart(
                    freedom_by_year(result),
                    f"Clean surveys raise the probability, and introductions wear it down.{cut}",
                ),
                Table(
                    zones.sort("Freedom", maintain_order=True),
                    "The confidence needed is what next year's surveys must give to reach or hold the target; "
                    "monitor survey-size turns it into units. The long run repeats the last year's surveys for ever.",
                    dict.fromkeys(["Freedom", "Long-run freedom", *ends], achieved)
                    | {"Confidence needed next year": lambda share: stated(math.ceil(1000 * share) / 1000)},
                ),
            ],
            "Year by year": [
                Table(
                    years,
                    "Each year's surveys together, and the probability of freedom after them.",
                    dict.fromkeys(["Confidence", "Freedom", *ends], achieved)
                    | {"Year": str, "Chance of introduction": lambda share: f"{100 * share:.3g}%"},
                )
            ],
        },
        trust=[
            "Freedom means that the pest is not there at the design prevalence or above. A smaller population, such "
            "as one that has just arrived, can well be missed.",
            "Surveys are taken as independent, within and between years. Returning to the same sites, or using a "
            "method with the same blind spot, gives less evidence than this. All surveys of a zone must cover the "
            "whole zone and refer to the same design prevalence.",
            Table(
                pl.DataFrame({"Zone": result.zones} | priors),
                f"How the last probability of freedom depends on the prior, which was {stated(result.prior)}.",
                dict.fromkeys(priors, achieved),
            ),
        ],
        method=[
            "A year's surveys combine as C = 1 − Π(1 − confidence). With P the probability of freedom a year before "
            "and g the chance of introduction, freedom before the surveys is q = P(1 − g), and after clean ones it is "
            "q / (1 − C(1 − q)). A find sets it to 0. Probabilities are rounded down.",
            *[
                "The visits of a surveillance plan count as one survey of their zone, whose confidence is the sum of "
                "their shares. That is the plan's own confidence if every visit was made, and errs low otherwise."
            ]
            * bool(result.planned),
        ],
    )
