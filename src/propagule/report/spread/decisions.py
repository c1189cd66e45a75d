"""Reports on what to do about the spread: scenarios, inspection stations and survey priorities."""

from __future__ import annotations

import textwrap
from collections.abc import Callable

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from propagule.amounts import amount
from propagule.arrays import Flags, Floats, Ints
from propagule.report.charts import BLUE, GREY, INK, SKY, VERMILION, main_figure, new_figure, percent_ticks, styled
from propagule.report.page import Chart, Report, Table
from propagule.report.spread.maps import chance_bar, draw_chances, site_panels
from propagule.spread import Landscape
from propagule.spread.decisions import Comparison, Stations, SurveyPriorities
from propagule.spread.places import Places
from propagule.text import counted, percent

_FAINT = "#c9d0d7"
_MOST_LINES = 6
_MOST_BARS = 20
_MODEL = "Every figure rests on the spread model. For a fitted one, spread backtest shows how well it forecasts."


def _amounts() -> FuncFormatter:
    def short(value: float, _: object) -> str:
        size, letter = next(
            ((size, k) for size, k in ((1e9, "bn"), (1e6, "m"), (1e3, "k")) if abs(value) >= size), (1, "")
        )
        return amount(value / size) + letter

    return FuncFormatter(short)


def site_namer(landscape: Landscape, places: Places | None) -> Callable[[str], str]:
    """A site's name, if it has one, with its id."""
    names = dict(zip(landscape.site_ids, places.names if places else (), strict=False))
    return lambda site: f"{names[site]} ({site})" if names.get(site) else site


@styled
def chosen_map(
    landscape: Landscape, chosen: Ints, known: Flags, label: str, places: Places | None, p_unseen: Floats | None = None
) -> Figure:
    """The chosen sites, ringed, among all the others, which `p_unseen` colours."""
    drawn = site_panels(landscape, [""], places)
    axes, size, (x, y) = drawn.panels[0], drawn.dot, drawn.xy.T
    if p_unseen is None:
        axes.scatter(x[~known], y[~known], size, _FAINT, linewidths=0, rasterized=True)
    else:
        draw_chances(drawn, axes, np.where(known, np.nan, p_unseen))
        chance_bar(drawn, "Chance that it is invaded, unseen")
    if known.any():
        axes.scatter(x[known], y[known], size + 12, BLUE, marker="^", lw=0, rasterized=True, label="Known invaded")
    ring = np.clip(8000 / len(chosen), 5, 3 * size + 30)
    # Many rings are drawn thin, or they would hide the colours.
    line = np.clip(100 / len(chosen), 0.35, 1)
    axes.scatter(x[chosen], y[chosen], ring, "none", edgecolors=INK, lw=line, rasterized=True, label=label)
    drawn.figure.legend(loc="outside lower center", ncols=2)
    return drawn.figure


@main_figure.register
@styled
def scenario_totals(result: Comparison) -> Figure:
    table = result.to_frame().head(_MOST_BARS)
    figure, places = new_figure(1.4 + 0.36 * len(table)), np.arange(len(table))
    left, right = figure.subplots(1, 2, sharey=True)
    left.barh(places, table["expected_loss"], color=GREY, label="Expected loss")
    left.barh(places, table["cost"], left=table["expected_loss"], color=SKY, label="Cost")
    left.set_yticks(places, [textwrap.fill(name, 26, max_lines=2, placeholder="…") for name in table["scenario"]])
    left.set(title="Loss plus cost", ylim=(len(table) - 0.4, -0.6))
    right.axvline(0, color=INK, linewidth=0.8)
    right.hlines(places, table["saving_q05"], table["saving_q95"], color=BLUE, label="90% of futures")
    right.plot(table["saving"], places, "o", color=BLUE, label="Expected saving")
    right.set(title="Saving over doing nothing")
    for axes in (left, right):
        axes.xaxis.set_major_formatter(_amounts())
        axes.xaxis.set_major_locator(MaxNLocator(5))
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@styled
def _scenario_paths(result: Comparison) -> Figure:
    figure = new_figure(3)
    axes = figure.add_subplot(ylabel="Expected sites invaded")
    counts = result.p_invaded.sum(axis=2)
    lines = axes.plot(result.years, counts[0], ".--", color=GREY)
    shown = [0, *result.totals[1:].argsort()[:_MOST_LINES] + 1]
    lines += axes.plot(result.years, counts[shown[1:]].T, ".-")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:.0f}")
    figure.legend(lines, [textwrap.fill(result.names[each], 28) for each in shown], loc="outside right upper")
    return figure


def scenarios_report(result: Comparison) -> Report:
    rows, best = result.to_frame().to_dicts(), result.best
    shown = [
        {
            "Scenario": row["scenario"],
            "Loss": amount(row["expected_loss"]),
            "Cost": amount(row["cost"]),
            "Saving": amount(row["saving"]),
            "Its limits": f"{amount(row['saving_low'])} to {amount(row['saving_high'])}" if row["saving"] else None,
            "Pays off": percent(row["p_saves"]) if row["saving"] else None,
            "Is best": percent(row["p_best"]),
        }
        for row in rows
    ]
    return Report(
        f"Actions compared, {result.years[0]} to {result.years[-1]}",
        {
            "lowest expected loss plus cost": result.names[best],
            "expected saving over doing nothing": amount(result.advantage(best).value),
            "chance that it turns out best": percent(result.p_best[best]),
        },
        {
            "What each would cost and save": [
                Chart(
                    scenario_totals(result), f"Discounted at {percent(result.discount_rate)} a year, the best first."
                ),
                Table(
                    pl.DataFrame(shown),
                    "Expected values. The limits (95%) show how far the number of draws pins the saving down. The last "
                    "two columns are shares of futures: where it beats doing nothing, and where it beats all.",
                ),
            ],
            "How far the pest spreads": [
                Chart(_scenario_paths(result), "Seen or not. forecasts.csv has the chance for each site and year.")
            ],
        },
        trust=[
            _MODEL,
            "Effects, costs and losses are taken as given, and as lasting unchanged. They are often less certain than "
            "the spread, so add scenarios with weaker effects. Travellers do not go elsewhere to avoid an action.",
            f"Losses after {result.years[-1]} are not counted, which favours doing nothing. Actions stay where they "
            "are put, and do not follow new finds.",
        ],
        method=[
            f"Each of {len(result.losses):,} futures draws the parameters, the invasions not yet seen, and each "
            "site's luck. Every scenario meets the same futures. A site costs its loss in each year by whose end it is "
            "invaded. Losses and yearly costs are discounted from the end of their year; one-off costs are paid now."
        ],
    )


@main_figure.register
@styled
def station_returns(result: Stations) -> Figure:
    figure, table = new_figure(2.7), result.comparison()
    left, right = figure.subplots(1, 2)
    left.plot(np.append(0, result.cost[result.sites].cumsum()), np.append(0, result.adds.cumsum()), ".-", color=BLUE)
    stopped = "Risky trips stopped" if result.aim == "trips" else "Risk from traffic stopped"
    left.set(title="What each further station adds", xlabel="Spent", ylabel=stopped, ylim=(0, None))
    left.yaxis.set_major_formatter(percent_ticks())
    left.xaxis.set_major_formatter(_amounts())
    names = [textwrap.fill(name.capitalize(), 15) for name in table["strategy"]]
    bars = right.barh(names, table["invasions_avoided"], color=[BLUE, GREY, GREY])
    right.bar_label(bars, [amount(each) for each in table["invasions_avoided"]], padding=3)
    right.set(title="What the budget buys", xlabel=f"Invasions avoided in {result.year}")
    right.invert_yaxis()
    right.margins(x=0.18)
    return figure


def stations_report(result: Stations, places: Places | None = None) -> Report:
    stations = result.to_frame()
    stations.columns = ["Rank", "Site", "Known invaded", "Inspect", "Cost", "Effectiveness", "Adds", "So far"]
    rules = result.comparison().drop("^.*_q.5$").with_columns(pl.col("strategy").replace(_capitalised(result)))
    rules.columns = ["Strategy", "Stations", "Cost", "Risky trips stopped", "Invasions avoided", "Yearly loss avoided"]
    risk = "trips from invaded to clean sites" + ", each weighted by the loss that it may cause" * (
        result.aim == "loss"
    )
    return Report(
        f"Inspection stations for {result.year}",
        {
            "stations": f"{len(result.sites):,}",
            "of risky trips stopped": percent(rules["Risky trips stopped"][0]),
            f"invasions avoided, of {amount(result.invasions_without)}": amount(rules["Invasions avoided"][0]),
        },
        {
            "Where to inspect": [
                Chart(
                    chosen_map(result.landscape, result.sites, result.known, "Station", places), "The sites to staff."
                ),
                Table(
                    stations,
                    f"The last two columns are shares of all {risk}. Inspect says which traffic carries most of it.",
                    dict.fromkeys(["Effectiveness", "Adds", "So far"], percent)
                    | {"Cost": amount, "Site": site_namer(result.landscape, places)},
                    most=25,
                ),
            ],
            "What it achieves": [
                Chart(station_returns(result), "Returns fall with each station, as the riskiest traffic goes first."),
                Table(
                    rules,
                    "Expected values for one year, beside simple rules with the same budget.",
                    dict.fromkeys(["Cost", "Invasions avoided", "Yearly loss avoided"], amount)
                    | {"Risky trips stopped": percent},
                ),
            ],
        },
        trust=[
            _MODEL,
            "Unless trips were measured, the traffic is the gravity model's estimate. Stations do not stop local "
            "spread or arrivals from outside, and travellers are taken not to avoid them.",
            "An invasion avoided this year may only be put off. Give scenario.csv to spread scenarios to see whether "
            "the stations repay their cost over the years.",
        ],
        method=[
            f"The stations stop the most {risk}, averaged over draws of which sites are invaded. A trip through two "
            "stations is stopped only once. Sites were added by worth for cost, and then exchanged until no exchange "
            f"helped. They were chosen on one half of the draws, and judged on the other {len(result.outcomes):,}."
        ],
    )


def _capitalised(result: Stations) -> dict[str, str]:
    return {name: name.capitalize() for name in result.sets}


@main_figure.register
@styled
def risk_against_harm(result: SurveyPriorities) -> Figure:
    figure = new_figure(3.6)
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="Chance of an unseen invasion")
    axes.set_ylabel("Onward loss if invaded")
    others = np.setdiff1d(np.flatnonzero(result.value > 0), result.sites)
    for sites, colour, size, label in ((others, _FAINT, 4, "Other sites"), (result.sites, VERMILION, 5, "To survey")):
        x, y = result.p_undetected[sites], result.onward_loss[sites]
        axes.plot(x, y, "o", color=colour, markersize=size, label=label, rasterized=len(sites) > 500)
    axes.xaxis.set_major_formatter(percent_ticks())
    axes.yaxis.set_major_formatter(_amounts())
    axes.minorticks_off()
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def priorities_report(result: SurveyPriorities, places: Places | None = None) -> Report:
    sites = result.to_frame().filter("chosen").drop("chosen")
    sites.columns = ["Rank", "Site", "Invaded, unseen", "Found if invaded", "Onward loss", "Cost", "Value for cost"]
    horizon = counted(result.horizon_years, "year")
    return Report(
        f"Where to survey in {result.year}",
        {
            "sites to survey": f"{len(result.sites):,}",
            "expected finds": amount(result.expected_finds),
            "of unseen onward loss found": percent(result.share_covered),
        },
        {
            "Where to look": [
                Chart(
                    chosen_map(result.landscape, result.sites, result.known, "To survey", places, result.p_undetected),
                    "The sites to survey.",
                ),
                Table(
                    sites,
                    f"Onward loss is what the site would cause at others within {horizon}, if it is invaded "
                    "and not contained. priorities.csv ranks every site.",
                    dict.fromkeys(["Invaded, unseen", "Found if invaded"], percent)
                    | dict.fromkeys(["Onward loss", "Cost", "Value for cost"], amount)
                    | {"Site": site_namer(result.landscape, places)},
                    most=25,
                ),
            ],
            "Why these": [
                Chart(risk_against_harm(result), "A site comes first if it is both likely to be invaded and a hub.")
            ],
        },
        trust=[
            _MODEL,
            "A find saves its onward loss only if the site is then contained. Onward loss is right on average "
            "over the unseen invasions, and rough for any one site. To price an action, use spread scenarios.",
            "This list seeks to limit harm. To find most invaded sites, or to show freedom, use monitor surveillance.",
        ],
        method=[
            "Sites go by the chance of an unseen invasion, times the chance of finding it, times the onward loss, over "
            "the cost. Onward loss counts only the years by which other sites' invasions are brought forward. It is "
            "the loss at the sites that one would infect directly, raised for those that they infect in turn. Futures "
            f"with and without one unseen invasion contained make the whole {amount(result.knock_on)} times the first."
        ],
    )
