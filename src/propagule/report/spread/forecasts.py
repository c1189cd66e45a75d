"""Figures and the report of a forecast, or of an assumed invasion."""

from __future__ import annotations

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from propagule.report.charts import BLUE, VERMILION, main_figure, new_figure, styled
from propagule.report.page import Block, Chart, Report, Table
from propagule.report.spread.fits import LIMITS, model_text, site_labels
from propagule.report.spread.maps import chance_maps
from propagule.spread.forecasting import Forecast
from propagule.spread.incursion import Incursion
from propagule.spread.places import Places
from propagule.spread.statements import most_at_risk
from propagule.text import listing, percent

_MOST_MAPS = 4
_ASSUMED_METHOD = (
    "Each simulation draws the entry sites and a value for each assumption. Travellers then carry the pest from "
    "invaded sites to the others that they visit, and it also spreads to nearby sites. Nothing more arrives from "
    "outside, and nobody controls it."
)


@main_figure.register
def year_maps(forecast: Forecast, places: Places | None = None) -> Figure:
    """Up to four of the years, with the first and the last."""
    rows = np.unique(np.linspace(1, len(forecast.years) - 1, _MOST_MAPS).round().astype(int))
    chances = {f"By the end of {forecast.years[row]}": forecast.p_invaded[row] for row in rows}
    label, source = "Chance invaded" + ", on these assumptions" * forecast.assumed, forecast.source
    return chance_maps(source.landscape, chances, label=label, known=source.records.detected, places=places)


@main_figure.register
def entry_map(incursion: Incursion, places: Places | None = None) -> Figure:
    chances, known = {f"Assumed entry in {incursion.year}": incursion.p_invaded}, incursion.records.detected
    return chance_maps(incursion.landscape, chances, label="Chance of entry", known=known, places=places)


@styled
def totals_figure(forecast: Forecast) -> Figure:
    """The number of sites invaded by year, and its whole distribution in the last."""
    totals, figure = forecast.totals(), new_figure(3.1)
    course, spread = figure.subplots(1, 2, width_ratios=[3, 2])
    for low, high, label in ("05", "95", "90% of futures"), ("25", "75", "Half of them"):
        bounds, alpha = (totals[f"invaded_q{q}"] for q in (low, high)), 0.15 if low == "05" else 0.3
        course.fill_between(forecast.years, *bounds, color=VERMILION, alpha=alpha, linewidth=0, label=label)
    course.plot(forecast.years, totals["invaded_q50"], color=VERMILION, label="Median")
    if known := forecast.source.records.detected.sum():
        course.plot(forecast.years[0], known, "^", color=BLUE, label="Found so far")
    course.set(ylabel="Sites invaded", ylim=(0, None))
    course.legend(loc="upper left")
    last = forecast.invaded[:, -1]
    width = int(np.ptp(last)) // 30 + 1
    spread.hist(last, np.arange(last.min() - 0.5, last.max() + width, width).tolist(), color=VERMILION, alpha=0.6)
    spread.set(xlabel=f"Sites invaded by {forecast.years[-1]}", ylabel="Futures")
    for axis in course.xaxis, course.yaxis, spread.xaxis:
        axis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def _totals_table(forecast: Forecast) -> Table:
    totals = forecast.totals()
    titles = {"invaded": "Invaded", "newly_invaded": "Newly invaded", "newly_detected": "Newly found"}
    rows = [
        {"Year": str(row["year"])}
        | {
            title: f"{row[f'{name}_q50']:,} ({row[f'{name}_q05']:,} to {row[f'{name}_q95']:,})"
            for name, title in titles.items()
            if f"{name}_q50" in row
        }
        for row in totals.tail(-1).to_dicts()
    ]
    return Table(pl.DataFrame(rows), f"Sites: the median and 90% interval. New ones count from {forecast.years[1]}.")


def _risk_table(forecast: Forecast, places: Places) -> Table:
    sites, years = most_at_risk(forecast, 15), forecast.years
    chances = {
        "Entry" if forecast.assumed else "Already, unseen": forecast.p_already_unseen,
        f"Invaded by {years[1]}": forecast.p_invaded[1],
        f"Invaded by {years[-1]}": forecast.p_invaded[-1],
        f"Found {'by' if forecast.source.records.presence_only else 'if surveyed in'} {years[-1]}": (
            forecast.p_detected[-1]
        ),
    }
    columns = site_labels(forecast.source.landscape.site_ids, places, sites)
    return Table(
        pl.DataFrame(columns | {title: p[sites].tolist() for title, p in chances.items()}),
        "The sites most at risk, among those where the pest has not been found. forecast.csv has every site and year.",
        dict.fromkeys(chances, percent),
    )


def _assumptions(incursion: Incursion) -> list[Block]:
    rows = [
        (name, meaning, origin, f"{low:.3g}" + f" to {high:.3g}" * (low != high))
        for name, meaning, origin, low, _, high in incursion.to_frame().rows()
    ]
    table = pl.DataFrame(rows, schema=["Name", "Meaning", "From", "90% of draws"], orient="row")
    blocks: list[Block] = [
        "Nothing here is fitted to this pest. The intervals show chance and the ranges below; they do not cover "
        "the ranges being wrong. Try other assumptions, and act on what holds under all of them.",
        Table(table, "The assumptions."),
    ]
    if (suitability := incursion.suitability) is not None:
        worth = listing(f"{s} {w:.3g}" for s, w in zip(suitability.states, incursion.state_worth, strict=True))
        blocks.append(
            f"Each simulation draws every site's state from the risk map, with relative hazards of {worth}."
            if worth
            else "Each site's hazard is in proportion to its suitability on the map."
        )
    return blocks


def forecast_report(forecast: Forecast, places: Places) -> Report:
    source, last = forecast.source, forecast.totals().row(-1, named=True)
    futures = f"{len(forecast.invaded):,} futures were simulated"
    if isinstance(source, Incursion):
        title, trust, method = "Simulated spread (assumed, not fitted)", _assumptions(source), [_ASSUMED_METHOD]
        method.append(f"{futures}.")
    else:
        title, trust = "Spread forecast", [LIMITS]
        if source.uninformed:
            trust.append(f"The data say little about {listing(source.uninformed)}, so the forecast spans their priors.")
        method = [*model_text(source), f"{futures}, each from one draw of the parameters and of the invasion so far."]
        if drift := source.model.drift_sd:
            method.append(f"Good and bad years go on from the last fitted year. Their log factors have sd {drift:g}.")
    likely = (forecast.p_invaded[-1] > 0.5) & ~source.records.detected
    further = "" if forecast.assumed else "further "
    return Report(
        f"{title} to {last['year']}",
        {
            f"sites invaded by {last['year']}": f"{last['invaded_q50']:,}",
            "90% interval": f"{last['invaded_q05']:,} to {last['invaded_q95']:,}",
            f"{further}sites more likely invaded than not": f"{likely.sum():,}",
        },
        {
            "Where": [
                Chart(year_maps(forecast, places), "The chance that each site is invaded, whether or not it is found."),
                _risk_table(forecast, places),
            ],
            "How many": [
                Chart(totals_figure(forecast), "The total over all sites, with those invaded unseen."),
                _totals_table(forecast),
            ],
        },
        trust=trust,
        method=method,
    )
