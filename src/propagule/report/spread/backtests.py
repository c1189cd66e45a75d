"""Figures and the report of a spread back-test."""

from __future__ import annotations

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from propagule.report.charts import BLUE, GREY, SKY, main_figure, new_figure, percent_ticks, styled
from propagule.report.page import Block, Chart, Report, Table
from propagule.report.spread.fits import model_text
from propagule.report.spread.maps import chance_maps
from propagule.scoring.vmapp import Vmapp
from propagule.spread.backtesting import MODEL, Backtest
from propagule.spread.places import Places
from propagule.spread.statements import METHOD_TITLES

_CURVE_POINTS = 200


@main_figure.register
@styled
def finds_figure(test: Backtest) -> Figure:
    """The finds among the sites that each method ranks highest."""
    figure, sites = new_figure(3.3), len(test.sites)
    axes = figure.add_subplot(xlabel="Sites, from the highest chance down", ylabel="Later detections among them")
    most = min(sites, max(10 * int(test.found.sum()), 50))
    at = np.unique(np.linspace(0, most, _CURVE_POINTS).round())
    for method, p in test.chances.items():
        # Tied sites come in no order, so the curve runs straight through them.
        _, tie, size = np.unique(-p, return_inverse=True, return_counts=True)
        finds = np.interp(at, np.append(0, size.cumsum()), np.append(0, np.bincount(tie, test.found).cumsum()))
        axes.plot(
            at, finds, "-" if method == MODEL else "--", lw=2.4 if method == MODEL else 1.2, label=METHOD_TITLES[method]
        )
    axes.set(xlim=(0, most), ylim=(0, None))
    figure.legend(loc="outside right upper")
    return figure


@styled
def calibration_figure(test: Backtest) -> Figure:
    given, seen, low, high = test.calibration().select("predicted", "observed", "low", "high").to_numpy().T
    figure = new_figure(3.2)
    bands, curve = figure.subplots(1, 2)
    end = min(1, 1.25 * max(*given, *seen, 0.01))
    bands.plot([0, 1], [0, 1], ":", color=GREY)
    bands.vlines(given, low, high, color=SKY)
    bands.plot(given, seen, "o", color=BLUE, markersize=4.5, clip_on=False)
    bands.set(xlim=(0, end), ylim=(0, end), xlabel="Chance given", ylabel="Share of those sites with a find")
    at, delta, least, most = test.vmapp.to_frame().to_numpy().T
    curve.axhline(0, linestyle=":", color=GREY)
    curve.fill_between(at, least, most, color=SKY, alpha=0.4, linewidth=0)
    curve.plot(at, delta, color=BLUE)
    curve.set(xlabel="Chance given", ylabel="Too high by (VMAPP)")
    for axis in bands.xaxis, bands.yaxis, curve.xaxis, curve.yaxis:
        axis.set_major_formatter(percent_ticks())
    return figure


def _scores_table(test: Backtest) -> Table:
    rows = [
        {
            "Method": METHOD_TITLES[row["method"]],
            "AUC": row["auc"],
            "Brier": row["brier"],
            "Log loss": row["log_loss"],
            "Finds expected": row["expected"],
            "Model's gain in Brier": (
                f"{row['brier_gain_low']:+.4f} to {row['brier_gain_high']:+.4f}" if row["method"] != MODEL else None
            ),
        }
        for row in test.to_frame().to_dicts()
    ]
    return Table(
        pl.DataFrame(rows),
        "AUC is the chance that a site with a find was ranked above one without. Brier score and log loss measure "
        "the error in the chances, so lower is better. The gain is a 95% interval; above zero, the model is better.",
        {
            "AUC": "{:.3f}".format,
            "Brier": "{:.4f}".format,
            "Log loss": "{:.4f}".format,
            "Finds expected": "{:,.0f}".format,
        },
    )


def _map(test: Backtest, places: Places) -> Figure:
    landscape = test.fit.landscape
    p, found = np.full(landscape.n_sites, np.nan), np.zeros(landscape.n_sites, dtype=bool)
    p[test.sites], found[test.sites] = test.chances[MODEL], test.found
    titles = {"Forecast": p, "With the later finds": p}
    marked = np.array([np.zeros_like(found), found])
    return chance_maps(
        landscape, titles, label="Chance of a first detection", known=marked, places=places, known_label="Found later"
    )


def _vmapp_text(test: Vmapp) -> str:
    return (
        f"{test.headline()} VMAPP takes the sites to be independent. Invasions come in clusters, so it finds bias "
        "too readily; the interval of the total allows for that."
    )


def backtest_report(test: Backtest, places: Places) -> Report:
    own, (low, high), until = test.scores[MODEL], test.total_interval, test.fit.records.until
    scored = (
        "Every site without an earlier detection is scored, but for those listed without a year."
        if test.fit.records.presence_only
        else "Each site without an earlier detection is scored on the first held-out year in which it was surveyed."
    )
    method: list[Block] = [
        f"The model saw no record after {until}. {scored} The chance scored is that of a detection, which allows "
        "for misses.",
        "The baselines are logistic regressions on log size, on the log distance to the nearest detection, and on "
        f"both with the covariates. They learnt from the detections of {test.baselines_from} to {until}. Intervals "
        "treat the sites in each square of a coarse grid as one unit.",
        *model_text(test.fit),
    ]
    return Report(
        f"Back-test of spread: fitted to {until}, scored to {test.to}",
        {
            "detections": f"{test.found.sum():,}",
            "forecast, 90% interval": f"{low:,} to {high:,}",
            "AUC": f"{own['auc']:.3f}" if np.isfinite(own["auc"]) else "–",
            "Brier score": f"{own['brier']:.4f}",
        },
        {
            "Beside the baselines": [
                _scores_table(test),
                Chart(finds_figure(test), "What a search of the top-ranked sites would have found. Higher is better."),
                Chart(_map(test, places), "The scored sites."),
            ],
            "Are the chances honest?": [
                Chart(calibration_figure(test), "Honest chances lie on the dotted lines. Bars and band span 95%."),
                _vmapp_text(test.vmapp),
            ],
        },
        trust=[
            "This is one stretch of years. Detections depend on where people looked, so a change in search effort "
            "counts against every method. Choosing a model by these scores makes them look better than they will be."
        ],
        method=method,
    )
