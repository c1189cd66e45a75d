"""The report of a surveillance plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter, MonthLocator
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from propagule.amounts import amount
from propagule.monitor.surveillance import SurveillancePlan, Weeks
from propagule.monitor.surveillance.plan import PLAN
from propagule.monitor.surveys.detection import achieved, stated
from propagule.report.charts import BLUE, GREY, ORANGE, PALE, SKY, main_figure, new_figure, percent_ticks, styled
from propagule.report.page import Block, Chart, Report, Table
from propagule.text import percent

_MOST_ZONES = 25
_FOUND = {"finds": "sites", "freedom": "zones"}


@main_figure.register
@styled
def plan_against_rules(plan: SurveillancePlan) -> Figure:
    figure = new_figure(2.3)
    left, right = figure.subplots(1, 2)
    values = {name: each.expected(plan.aim).value for name, each in {PLAN: plan.own, **plan.rivals}.items()}
    bars = left.barh([name.capitalize() for name in values], list(values.values()), color=[BLUE, GREY, GREY])
    left.bar_label(bars, [amount(each) for each in values.values()], padding=3)
    left.set(title="What the budget buys", xlabel=f"Expected {_FOUND[plan.aim]} with a find")
    left.invert_yaxis()
    left.margins(x=0.15)
    _find_counts(right, plan)
    return figure


def _find_counts(axes: Axes, plan: SurveillancePlan) -> None:
    chances, (low, high) = plan.find_counts, plan.finds_interval
    first, last = chances.cumsum().searchsorted([0.001, 0.999])
    width = (last - first) // 40 + 1
    starts = np.arange(first, last + 1, width)
    inside = (starts + width > low) & (starts <= high)
    heights = np.add.reduceat(chances[: starts[-1] + width], starts)
    axes.bar(starts + (width - 1) / 2, heights, 0.9 * width, color=np.where(inside, BLUE, SKY))
    axes.set(title="What this plan may find", xlabel="Sites with a find", ylabel="Chance")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(percent_ticks())


@styled
def _zone_chart(zones: pl.DataFrame) -> Figure:
    figure = new_figure(1.3 + 0.22 * len(zones))
    axes, places = figure.add_subplot(xlim=(-0.02, 1.02), xlabel="Probability of freedom"), np.arange(len(zones))
    axes.hlines(places, zones["p_free_low"], zones["p_free_high"], color=SKY, linewidth=4, label="Limits of the draws")
    axes.plot(zones["p_free_before"], places, "o", color=GREY, fillstyle="none", label="Before the survey")
    axes.plot(zones["p_free"], places, "o", color=BLUE, label="If nothing is found")
    axes.set_yticks(places, [name[:32] for name in zones["zone"]])
    axes.set_ylim(len(zones) - 0.4, -0.6)
    axes.grid(axis="y", color=PALE)
    axes.set_axisbelow(True)
    axes.xaxis.set_major_formatter(percent_ticks())
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@styled
def _calendar(plan: SurveillancePlan, weeks: Weeks) -> Figure:
    figure = new_figure(3.6)
    above, below = figure.subplots(2, sharex=True)
    starts = np.array(weeks.starts, dtype="datetime64[D]")
    # Weeks without weather stay blank.
    days, slot = np.arange(starts[0], starts[-1] + 1, 7), (starts - starts[0]).astype(int) // 7
    use = np.bincount(plan.effort.station[plan.sites], minlength=weeks.relative.shape[1]) / len(plan.sites)
    seasons = np.full((len(weeks.relative), len(days)), np.nan)
    seasons[:, slot] = use @ weeks.relative
    above.fill_between(days + 3, seasons.min(axis=0), seasons.max(axis=0), color=SKY, alpha=0.4, linewidth=0)
    above.plot(days + 3, seasons.mean(axis=0), ".-", color=BLUE)
    above.set(title="Relative sensitivity at the chosen sites", ylim=(0, None))
    above.yaxis.set_major_formatter(percent_ticks())
    units = plan.visits.group_by("week_start").agg(pl.col("units").sum()).sort("week_start")
    below.bar(units["week_start"].to_numpy() + 3, units["units"], 6, color=ORANGE)
    below.set(title="Units in each week")
    below.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    below.xaxis.set_major_locator(MonthLocator())  # type: ignore[no-untyped-call]
    below.xaxis.set_major_formatter(DateFormatter("%b"))  # type: ignore[no-untyped-call]
    return figure


def _between(row: dict[str, float | None], name: str) -> str | None:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return None if low is None or high is None or high == 0 else f"{math.floor(100 * low)}–{math.ceil(100 * high)}%"


def _zones(plan: SurveillancePlan) -> list[Block]:
    zones = plan.by_zone().sort(pl.col("known_sites") > 0, "p_free", maintain_order=True)
    shown = pl.DataFrame(
        [
            {
                "Zone": row["zone"],
                "Known invaded": row["known_sites"],
                "Searched": f"{row['sites_searched']:,} of {row['sites']:,}",
                "Expected finds": row["expected_finds"],
                "Confidence": row["confidence"],
                "Its limits": _between(row, "confidence"),
                "Freedom": row["p_free"],
                "Limits": _between(row, "p_free"),
            }
            for row in zones.iter_rows(named=True)
        ],
        infer_schema_length=None,
    )
    table = Table(
        shown,
        "Confidence is the chance of a find if the zone has an invaded site that is not yet known. Freedom is the "
        "chance that it has no invaded site at all, given that nothing is found in it. The limits (95%) show only "
        "how far the number of draws pins these down.",
        {"Expected finds": amount, "Confidence": achieved, "Freedom": achieved},
    )
    if (clean := zones.filter(known_sites=0)).is_empty():
        return [table]
    cut = f" The {_MOST_ZONES} least certain are drawn." * (len(clean) > _MOST_ZONES)
    return [Chart(_zone_chart(clean.head(_MOST_ZONES)), f"Zones with no known invasion.{cut}"), table]


def _uncertain(share: float) -> str:
    """All of the draws, or none, is still not a certainty."""
    return percent(min(max(share, 1e-9), 1 - 1e-9))


def _sites(plan: SurveillancePlan, name: Callable[[str], str]) -> Table:
    sites = plan.to_frame()
    sites.columns = ["Site", "Zone", "Visits", "Units", "Cost", "Invaded", "Found if invaded", "Chance of a find"]
    if plan.weeks:
        weeks = plan.visits.group_by(Site="site_id").agg(Weeks=pl.col("week").cast(pl.String).str.join(", "))
        sites = sites.replace_column(2, sites.join(weeks, on="Site", how="left", maintain_order="left")["Weeks"])
    return Table(
        sites.drop(["Zone"] * (len(plan.zones) == 1)),
        "The likeliest finds first. visits.csv has every visit, and results_sheet.csv is the same list to fill in.",
        dict.fromkeys(["Invaded", "Found if invaded", "Chance of a find"], _uncertain) | {"Cost": amount, "Site": name},
        most=25,
    )


def _comparison(plan: SurveillancePlan) -> Table:
    rows = plan.comparison().iter_rows(named=True)
    shown = [
        {
            "Strategy": row["strategy"].capitalize(),
            "Sites": row["sites_searched"],
            "Cost": amount(row["cost"]),
            "Sites with a find": amount(row["expected_finds"]),
            "Zones with a find": amount(row["expected_zones_with_find"]),
            f"The plan's gain in {_FOUND[plan.aim]}": None
            if row["gain"] is None
            else f"{amount(row['gain'])} ({amount(row['gain_low'])} to {amount(row['gain_high'])})",
        }
        for row in rows
    ]
    return Table(
        pl.DataFrame(shown),
        "Expected values, with 95% Monte Carlo limits. Equal effort gives every site the same units, or one unit to "
        "a random share of them. The largest sites each get the number of units that suits that rule best. Both "
        "rules skip known sites and use the best weeks, so the gain is from the choice of sites and units alone.",
    )


def surveillance_report(
    plan: SurveillancePlan, year: int, where: Sequence[Chart] = (), name: Callable[[str], str] = str
) -> Report:
    """`where` is a map of the sites, if their positions are known, and `name` gives the words for a site's id."""
    low, high = plan.finds_interval
    sections: dict[str, Sequence[Block]] = {"Where to search": [*where, _sites(plan, name)]}
    if plan.weeks:
        caption = "The band spans the seasons that the weather allows. Weeks are numbered by ISO 8601, from Monday."
        sections["When"] = [Chart(_calendar(plan, plan.weeks), caption)]
    caption = "The same budget spent in other ways, and the range of outcomes. Dark bars are the 90% interval."
    sections["What to expect"] = [Chart(plan_against_rules(plan), caption), _comparison(plan)]
    sections["If nothing is found"] = _zones(plan)
    return Report(
        f"Surveillance plan for {year}",
        {
            "sites to search": f"{len(plan.sites):,}",
            "units": f"{plan.units.sum():,}",
            "cost": amount(plan.own.cost),
            "expected finds (90% interval)": f"{amount(plan.expected_finds)} ({low:,}–{high:,})",
        },
        sections,
        trust=_trust(plan),
        method=_method(plan),
    )


def _trust(plan: SurveillancePlan) -> list[Block]:
    notes: list[Block] = [
        "The spread model says where the pest may be, and every figure here rests on it. A pathway that it lacks is "
        "missed by the plan too. Freedom is a probability under that model, not a survey at a design prevalence.",
        f"The sensitivity of a unit is taken as known. Invaded sites are taken as alike, except that "
        f"{stated(round(1 - plan.effort.detectable, 9))} of them cannot be found at all. A newly invaded site is often "
        "harder to find than one used to measure the sensitivity.",
        f"The plan was chosen on one half of the draws and judged on the other {len(plan.own.assessment.finds):,}. "
        "One more miss than was drawn is counted in each zone, so that few draws cannot give certainty.",
    ]
    if plan.weeks:
        notes.append(
            "A trap's effect is taken to follow the hours of flight. The figures allow for early, late, good and poor "
            "seasons as far as the weather record shows them, and for the flight model's error if it was measured."
        )
    return notes


def _method(plan: SurveillancePlan) -> list[Block]:
    if plan.shortfall is None:
        search = (
            "Units were added where they most reduce the expected number of invaded zones without a find, for their "
            "cost. The search is greedy, so a slightly better plan may exist."
        )
    else:
        better = "no plan finds more" if plan.shortfall < 1e-9 else f"none can find {percent(plan.shortfall)} more"
        search = f"Units were shared out as a multiple-choice knapsack. On the chances that chose this plan, {better}."
    return [
        "Each draw of the spread model says which sites are invaded together. Units of sensitivity s, in weeks of "
        "relative sensitivity r, find the pest at a site with chance 1 − (1 − s)^Σr, times the detectable share. "
        "A zone's freedom is its share of free draws, once each invaded draw is weighted by its chance of being "
        f"missed. The chance that the pest has arrived at all is taken as {stated(plan.p_present)}.",
        search,
        "To record results, copy results_sheet.csv and enter 1 (found) or 0 (not found) under detected. Leave the "
        "cell empty if a visit was not made, or was cut short and found nothing. Both spread fit and monitor freedom "
        "read the sheet as it is.",
    ]
