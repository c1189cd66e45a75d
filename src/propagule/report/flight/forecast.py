"""The report on a flight forecast."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from propagule.flight import FlightModel, Forecast
from propagule.flight.forecast import NO_FLIGHT, POSSIBLE, UNKNOWN
from propagule.flight.statements import seen_text, threshold_text
from propagule.report.flight.assessment import LIMITS, METHODS
from propagule.report.flight.day_map import MOST_DAYS, heat_map
from propagule.report.flight.figures import MOST_HOURS, MOST_SITES, forecast_lines
from propagule.report.page import Block, Chart, Report, Table
from propagule.text import percent

DERIVED = (
    "The predictors were worked out from the weather as `flight prepare` works them out, and are in hours.csv. Each "
    "time ends its record's interval, unless its column is called hour_start. With one reading an hour, the maximum "
    "temperature is the warmer of the readings at the hour's two ends."
)
_HEADINGS = {
    "row": "Row",
    "site": "Site",
    "hour_start": "Hour from",
    "start": "From",
    "end": "To",
    "hours": "Hours",
    "p_flight": "Chance of flight",
    "highest_p_flight": "Highest chance in an hour",
    "caution": "Caution",
}


def forecast_report(forecast: Forecast, model: FlightModel, *, unsupplied: Sequence[str], raw: bool) -> Report:
    calls = {call: int((forecast.calls == call).sum()) for call in (POSSIBLE, NO_FLIGHT, UNKNOWN)}
    ranges = [
        (
            name,
            seen_text(model, name),
            int(forecast.outside[name].sum()),
            len(forecast.p_flight) if name in unsupplied else int(forecast.missing[name].sum()),
        )
        for name in model.predictors
    ]
    return Report(
        f'Flight forecast for "{model.count}"',
        {
            "hours with flight possible": f"{calls[POSSIBLE]:,}",
            "hours called no-flight": f"{calls[NO_FLIGHT]:,}",
            "hours that cannot be called": f"{calls[UNKNOWN]:,}",
            "highest chance in an hour": percent(forecast.p_flight.max()),
        },
        ({"No-flight windows": _windows(forecast)} if len(forecast.timeline) else {})
        | {"Hour by hour": _hour_by_hour(forecast)},
        trust=[
            *(
                [f"The model was tested on hours that it had not seen. {threshold_text(model.threshold)}"]
                if model.threshold
                else []
            ),
            f"{LIMITS} The weather is taken as given, so errors in a weather forecast come on top.",
            Table(
                pl.DataFrame(
                    ranges,
                    schema=["Predictor", "Values trained on", "Hours far outside", "Hours missing"],
                    orient="row",
                ),
                "How this weather compares with the training data.",
            ),
        ],
        method=[model.headline(), METHODS[model.method], *[DERIVED] * raw],
    )


def _windows(forecast: Forecast) -> list[Block]:
    days = forecast.timeline.group_by("site").agg(days=pl.col("hour_start").dt.date().n_unique())["days"]
    windows, cut = forecast.windows(), len(days) > MOST_SITES or (days > MOST_DAYS).any()
    shown = f" Up to {MOST_SITES} sites and their first {MOST_DAYS} days are drawn; predictions.csv has all." * cut
    chart = Chart(heat_map(forecast), f"The chance of flight by day and hour. Boxes are no-flight windows.{shown}")
    if windows.is_empty():
        return [chart, "No hour can be called no-flight."]
    longest = windows.with_row_index().sort("hours", descending=True, maintain_order=True).head(20).sort("index")
    return [
        chart,
        _table(longest, "The no-flight windows." if len(windows) <= 20 else "The 20 longest; windows.csv has all."),
        "In a window, each hour's chance is low enough to be called no-flight. Small chances add up over a long "
        "window: `flight exposure` gives the chance of any flight in it.",
    ]


def _hour_by_hour(forecast: Forecast) -> list[Block]:
    keys = pl.DataFrame() if forecast.keys is None else forecast.keys
    rows = forecast.to_frame().hstack(keys) if keys.width else forecast.to_frame().with_row_index("row", 1)
    per_site = rows["site"].value_counts()["count"].to_list() if "site" in rows.columns else [len(rows)]
    cut = len(per_site) > MOST_SITES or max(per_site) > MOST_HOURS
    shown = f" Up to {MOST_SITES} sites and their first {MOST_HOURS} hours are drawn; predictions.csv has all." * cut
    likeliest = rows.sort("p_flight", descending=True, maintain_order=True).head(10)
    return [
        Chart(forecast_lines(forecast, keys), f"The chance of flight in each hour.{shown}"),
        _table(likeliest, "The hours in which flight is likeliest."),
    ]


def _table(rows: pl.DataFrame, caption: str) -> Table:
    filled = [name for name in _HEADINGS if name in rows and (rows[name].cast(pl.String) != "").any()]
    formats = dict.fromkeys([_HEADINGS["p_flight"], _HEADINGS["highest_p_flight"]], percent)
    return Table(rows.select(pl.col(name).alias(_HEADINGS[name]) for name in filled), caption, formats)
