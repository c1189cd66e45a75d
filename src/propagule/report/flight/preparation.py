"""The report on an hourly table: what it covers, what was left out, and what to check."""

from __future__ import annotations

import numpy as np
import polars as pl
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from propagule.flight.hours import USUAL_PREDICTORS
from propagule.flight.preparation import Prepared
from propagule.flight.records import WEATHER
from propagule.flight.sensors import QUANTITIES
from propagule.report.charts import BLUE, PALE, VERMILION, main_figure, new_figure, percent_ticks, styled
from propagule.report.page import Block, Chart, Report, Table
from propagule.text import percent

MOST_SITES = 40
_SUSPECTS = {
    "site": "Site",
    "hour_start": "Hour from",
    "species": "Species",
    "count": "Catch",
    "temp_max": "Maximum temperature",
    "reason": "Why it is listed",
}


@main_figure.register
@styled
def coverage_map(prepared: Prepared) -> Figure:
    """The mean coverage of each site's hours, day by day."""
    sites = prepared.hours["site"].unique(maintain_order=True).head(MOST_SITES)
    hours = prepared.hours.filter(pl.col("site").is_in(sites.to_list()))
    days = hours.group_by(pl.col("site").cast(pl.Enum(sites)).to_physical(), day=pl.col("hour_start").dt.date())
    site, dates, coverage = (column.to_numpy() for column in days.agg(pl.col("coverage").mean()))
    day = (dates - dates.min()).astype(int)
    grid = np.full((len(sites), day.max() + 1), np.nan)
    grid[site, day] = coverage
    figure = new_figure(1.3 + 0.22 * len(sites))
    axes = figure.subplots()
    axes.set_facecolor(PALE)
    colours = LinearSegmentedColormap.from_list("coverage", [VERMILION, "#f6dfab", BLUE])
    image = axes.imshow(grid, colours, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ticks = np.unique(np.linspace(0, day.max(), 5).round().astype(int))
    axes.set_xticks(ticks, [f"{(dates.min() + tick).item():%d %b %Y}" for tick in ticks])
    axes.set_yticks(range(len(sites)), [name[:24] for name in sites])
    axes.hlines(np.arange(len(sites) - 1) + 0.5, -0.5, day.max() + 0.5, color="white")
    axes.spines[:].set_visible(False)
    figure.colorbar(image, format=percent_ticks(), ticks=[0, 0.5, 1], label="Covered", aspect=8 + len(sites))
    return figure


def preparation_report(prepared: Prepared) -> Report:
    hours = prepared.hours
    cut = f" The first {MOST_SITES} sites are drawn." * (hours["site"].n_unique() > MOST_SITES)
    sites = hours.group_by(pl.col("site").alias("Site"), maintain_order=True).agg(
        pl.col("hour_start").min().alias("First hour"),
        pl.col("hour_start").max().alias("Last hour"),
        pl.len().alias("Hours"),
        (pl.col("coverage") == 0).sum().alias("Lacking a variable"),
        pl.col("coverage").mean().alias("Covered"),
        *(pl.col(name).sum().alias(f"Catch of {name}") for name in prepared.counts[:4]),
    )
    figures = {"hours": f"{len(hours):,}", "covered by weather": percent(hours["coverage"].to_numpy().mean())}
    sections: dict[str, list[Block]] = {
        "Coverage": [
            Chart(
                coverage_map(prepared),
                f"The share of each day's hours that the weather covers. Grey days are not in the table.{cut}",
            ),
            Table(sites, "The hours of each site.", {"Covered": percent}),
        ],
        "Weather": _weather(prepared),
    }
    if prepared.counts:
        figures["hours left out for trap faults"] = f"{len(prepared.faulty):,}"
        figures["catches to check"] = f"{len(prepared.suspects):,}"
        suspects = prepared.suspects.select(pl.col(k).alias(v) for k, v in _SUSPECTS.items() if k in prepared.suspects)
        sections["Catches to check"] = [
            Table(suspects, "Catches unlike the others of their species.", most=30)
            if len(suspects)
            else "No catch stands apart from the others of its species."
        ]
    return Report(
        "Hourly table for flight models",
        figures,
        sections,
        trust=[
            "Error codes and impossible values were made missing, and nothing was filled in. A sensor that drifts or "
            "sticks at a possible value is not detected, so check the lowest and highest values above.",
            "A listed catch may be real. Removing real flights in cold or bright hours would make a model call such "
            "hours safe, so remove only those that the trap's records explain.",
        ],
        method=[
            "The variables are those of Pawson, Marcot and Woodberry (2017). A record's time ends its interval, so the "
            "hour from 21:00 holds the records after 21:00, up to and including 22:00. Each hour has the maximum and "
            "range of temperature, the means of humidity, wind and light, and the sum of rain. Its coverage is the "
            "share of the hour for which its least complete variable was recorded.",
            "Minutes since sunrise and sunset run from the last such event before the hour ends, to the hour's start. "
            "The sun's position follows Meeus (1998).",
        ],
    )


def _weather(prepared: Prepared) -> list[Block]:
    hours, rows = prepared.hours, []
    for name in (name for name in WEATHER if name in hours):
        values, unit = hours[name], QUANTITIES[name.replace("range", "max")].unit_names[0]
        rows.append((USUAL_PREDICTORS[name], unit, values.min(), values.median(), values.max(), values.null_count()))
    read = prepared.sensors.group_by(
        pl.col("variable").alias("Variable"),
        pl.col("column").alias("Column"),
        pl.col("unit").fill_null("not stated").alias("Unit in the file"),
        maintain_order=True,
    ).len("Files")
    headings = ["Variable", "Unit", "Lowest", "Median", "Highest", "Hours missing"]
    return [
        Table(pl.DataFrame(rows, schema=headings, orient="row"), "The hourly values."),
        Table(read, "The columns that were read. Where no unit is stated, it is taken to be the one above."),
    ]
