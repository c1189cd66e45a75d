"""Figures and the report of a spread fit."""

from __future__ import annotations

import math

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from propagule.arrays import Floats
from propagule.report.charts import BLUE, GREY, INK, VERMILION, main_figure, new_figure, styled
from propagule.report.page import Block, Chart, Report, Table
from propagule.report.spread.maps import chance_maps
from propagule.spread.exporting import prior_draws
from propagule.spread.places import Places
from propagule.spread.posterior import ESS_ABOVE, R_HAT_BELOW, Fit
from propagule.text import listing, percent

LIMITS = (
    "The model takes invasion to be permanent, and the routes of travel and the chance of detection to stay the same. "
    "Its intervals hold only if that is about right. Test it on your own later records with spread backtest."
)
_ACROSS, _MOST_PANELS, _TRACE_POINTS = 4, 32, 300


def model_text(fit: Fit) -> list[str]:
    """The method, in paragraphs."""
    routes = "Travellers carry the pest from invaded sites to the others that they visit. "
    if fit.landscape.trips is None:
        routes += "Their trips are estimated by a gravity model: large, near sites draw the most. "
    routes += (
        "It also spreads directly to nearby sites, which is an addition to the model of Chivers and Leung."
        if fit.model.kind == "local"
        else "This is the model of Chivers and Leung, with no direct spread between neighbours."
    )
    seen = (
        "The records are finds only, so a site that is not listed may be invaded and not yet found."
        if fit.records.presence_only
        else "A site without a survey is unknown, not clean."
    )
    return [
        routes,
        f"{seen} Every site's year of invasion is estimated with the parameters, by Markov chain Monte Carlo, and "
        "sites that are invaded unseen spread the pest too.",
    ]


@styled
def parameter_figure(fit: Fit) -> Figure:
    """Each posterior over its prior."""
    priors = dict(list(prior_draws(fit).items())[:_MOST_PANELS])
    down = math.ceil(len(priors) / _ACROSS)
    figure = new_figure(1.3 * down + 0.4, margins=(0.2, 0.3, 0.55, 0.2), gaps=(0.18, 0.75))
    for number, (name, prior) in enumerate(priors.items(), start=1):
        axes = figure.add_subplot(down, _ACROSS, number)
        _densities(axes, prior, fit.chains[name].ravel(), log=fit.priors[name].family == "lognormal")
        vague = name in fit.uninformed
        axes.set_title(
            name[: 10 if vague else 22] + ": not informed" * vague, color=VERMILION if vague else INK, size=8.5
        )
    if priors:
        figure.legend(*axes.get_legend_handles_labels(), loc="upper right", ncols=2, borderaxespad=0)
    return figure


def _densities(axes: Axes, prior: Floats, posterior: Floats, *, log: bool) -> None:
    prior, posterior = (np.log(prior), np.log(posterior)) if log else (prior, posterior)
    ends = [np.quantile(draws, [0.005, 0.995]) for draws in (prior, posterior)]
    for draws, span, colour, label in (prior, ends[0], GREY, "Prior"), (posterior, ends[1], BLUE, "Posterior"):
        heights, edges = np.histogram(draws, 20, tuple(span), density=True)
        # Each is drawn to the same height, or a sharp posterior would flatten its prior out of sight.
        edges, alpha = np.exp(edges) if log else edges, 0.3 if draws is prior else 0.8
        axes.stairs(heights / heights.max(), edges, fill=True, color=colour, alpha=alpha, label=label)
    if log:
        axes.set_xscale("log")
        ticks = np.exp(np.linspace(np.min(ends), np.max(ends), 7)[1::2])
        axes.set_xticks([float(f"{tick:.1g}") for tick in ticks])
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


@styled
def trace_figure(fit: Fit) -> Figure:
    """The chains of the three quantities that mixed most slowly."""
    slowest = sorted(fit.diagnostics, key=lambda name: fit.diagnostics[name].ess)[:3]
    figure = new_figure(2.1)
    for number, name in enumerate(slowest, start=1):
        chains, axes = fit.chains[name], figure.add_subplot(1, len(slowest), number)
        at = np.arange(0, chains.shape[1], max(chains.shape[1] // _TRACE_POINTS, 1))
        axes.plot(at, chains[:, at].T, linewidth=0.5, alpha=0.8)
        axes.set(title=f"{name[:16]}: R-hat {fit.diagnostics[name].r_hat:.3f}", xlabel="Draw")
    return figure


@styled
def history_figure(fit: Fit) -> Figure:
    """Sites invaded and sites with a detection, year by year."""
    steps = np.arange(fit.records.n_years + 1)
    invaded = np.array([(fit.histories <= step).sum(axis=1) for step in steps])
    low, middle, high = np.quantile(invaded, [0.05, 0.5, 0.95], axis=1)
    figure, years = new_figure(2.9), fit.records.start + steps
    axes = figure.add_subplot(ylabel="Sites")
    axes.fill_between(years, low, high, color=VERMILION, alpha=0.18, linewidth=0)
    axes.plot(years, middle, color=VERMILION, label="Invaded, with 90% interval")
    axes.plot(years, (fit.records.first_seen <= steps[:, None]).sum(axis=1), "^-", color=BLUE, label="Found invaded")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(bottom=0)
    axes.legend(loc="upper left")
    return figure


@styled
def season_figure(fit: Fit) -> Figure:
    """Each year's factor on the hazard, by route."""
    low, middle, high = np.exp(np.quantile(fit.seasons, [0.05, 0.5, 0.95], axis=0))
    figure, years = new_figure(2.6), fit.records.start + 1 + np.arange(fit.records.n_years)
    axes = figure.add_subplot(ylabel="Times an average year", yscale="log")
    routes = [("From afar", BLUE), ("From neighbours", VERMILION)][: 2 if fit.model.kind == "local" else 1]
    for route, (label, colour) in enumerate(routes):
        bars = [middle[route] - low[route], high[route] - middle[route]]
        axes.errorbar(years + 0.1 * route, middle[route], bars, fmt="o-", color=colour, elinewidth=0.6, label=label)
    axes.axhline(1, color=GREY, linewidth=0.8, zorder=0)
    axes.set_yticks([0.25, 0.5, 1, 2, 4], ["1/4", "1/2", "1", "2", "4"])
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper left", ncols=2)
    return figure


@main_figure.register
def unseen_map(fit: Fit, places: Places | None = None) -> Figure:
    chances = {f"End of {fit.records.until}": fit.p_invaded}
    return chance_maps(fit.landscape, chances, label="Chance invaded unseen", known=fit.records.detected, places=places)


def site_labels(ids: tuple[str, ...], places: Places, sites: list[int]) -> dict[str, list[str]]:
    """The first columns of a table of sites."""
    return {"Site": [ids[site] for site in sites]} | (
        {"Name": [places.names[i] for i in sites]} if places.names else {}
    )


def _parameter_table(fit: Fit) -> Table:
    rows = [
        {
            "Name": row["name"],
            "Meaning": row["meaning"],
            "Prior": row["prior"],
            "Median": row["q50"],
            "90% interval": f"{row['q05']:.3g} to {row['q95']:.3g}" if row["name"] in fit.diagnostics else None,
            "Learnt": row["shrinkage"],
        }
        for row in fit.to_frame().head(-1).to_dicts()
    ]
    caption = '"Learnt" is the share of the prior\'s variance that the data removed.'
    return Table(pl.DataFrame(rows), caption, {"Learnt": "{:.0%}".format, "Median": "{:.3g}".format})


def _convergence(fit: Fit) -> list[Block]:
    if not fit.diagnostics:
        return []
    rows = [(name, each.r_hat, each.ess, each.converged) for name, each in fit.diagnostics.items()]
    return [
        f"{len(fit.chains['n_invaded'])} chains ran for {fit.iterations:,} iterations each, and "
        f"{'converged' if fit.converged else 'did NOT converge'}. That needs R-hat, which compares the chains, to be "
        f"below {R_HAT_BELOW} for every quantity, and more than {ESS_ABOVE} effective draws of each.",
        Chart(trace_figure(fit), "The slowest quantities. Chains that have converged overlap, and do not drift."),
        Table(
            pl.DataFrame(rows, schema=["Name", "R-hat", "Effective draws", "Converged"], orient="row"),
            "n_invaded is the number of sites invaded. "
            + "The far and near terms make each year good or bad. " * bool(fit.seasons.size)
            + "The draws are in draws.nc, for ArviZ.",
            {"R-hat": "{:.3f}".format, "Effective draws": "{:,.0f}".format},
        ),
    ]


def fit_report(fit: Fit, places: Places) -> Report:
    records, known = fit.records, fit.records.detected
    likeliest = [int(site) for site in np.argsort(-fit.p_invaded, kind="stable") if not known[site]][:10]
    unseen = site_labels(fit.landscape.site_ids, places, likeliest) | {"Chance": fit.p_invaded[likeliest].tolist()}
    parameters: list[Block] = [_parameter_table(fit)]
    if prior_draws(fit):
        vague = f" The data say little about {listing(fit.uninformed)}." * bool(fit.uninformed)
        parameters.append(
            Chart(
                parameter_figure(fit), f"What was believed before the data and after, each drawn to one height.{vague}"
            )
        )
    if fit.seasons.size:
        caption = "Good and bad years for spread, with 90% intervals. Forecasts start from the last."
        parameters.append(Chart(season_figure(fit), caption))
    return Report(
        f"Spread from {records.start} to {records.until}",
        {
            "sites found invaded": f"{known.sum():,}",
            "more expected unseen": f"{fit.p_invaded[~known].sum():,.0f}",
            "chance of detection": percent(float(np.median(fit.chains["detection"]))),
            "chains converged": "yes" if fit.converged else "no",
        },
        {
            "Where it may be already": [
                Chart(unseen_map(fit, places), "The chance that the pest is at each site where it has not been found."),
                Table(pl.DataFrame(unseen), "The sites likeliest to be invaded unseen.", {"Chance": percent}),
                Chart(history_figure(fit), "The gap between the lines is the invasion that nobody had seen."),
            ],
            "How it spreads": parameters,
        },
        trust=[LIMITS, *_convergence(fit)],
        method=model_text(fit),
    )
