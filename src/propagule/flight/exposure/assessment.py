"""The exposure of consignments to flight between harvest or treatment and shipping."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from propagule.arrays import Flags
from propagule.errors import InputError
from propagule.flight.clocks import HOUR, time_text
from propagule.flight.exposure.consignments import Consignments, Weather
from propagule.flight.exposure.decision import (
    SHELTER,
    SHIP,
    TREAT,
    Costs,
    Infestation,
    cheapest,
    sheltered,
    value_of_measuring,
)
from propagule.flight.exposure.nights import FEWEST_FLIGHTS
from propagule.flight.exposure.standing import Standing, usable_hours
from propagule.flight.forecast import UNKNOWN, Forecast
from propagule.flight.model import FlightModel
from propagule.flight.unsupplied import worst_case
from propagule.result import Result
from propagule.text import counted, listing, percent

WITHIN, OVER = "within risk", "over risk"
COST_COLUMNS = {SHIP: "cost_ship_untreated", TREAT: "cost_treat", SHELTER: "cost_shelter"}
REFIT = (
    "Run `propagule flight fit` again, or `propagule flight update`, with --block day, week or site and at least "
    f"{FEWEST_FLIGHTS} flight hours."
)


@dataclass(frozen=True, repr=False, eq=False)
class Exposure(Result):
    model: FlightModel
    weather: Weather
    consignments: Consignments
    forecast: Forecast
    """For each hour of the weather."""
    max_risk: float
    infestation: Infestation | None
    costs: Costs | None
    shelter: Mapping[str, str | float]
    table: pl.DataFrame
    values: pl.DataFrame | None
    """With costs, what measuring each predictor saves."""

    def to_frame(self) -> pl.DataFrame:
        """A row for each consignment, in order. docs/flight-exposure.md describes the columns."""
        return self.table

    @property
    def verdicts(self) -> dict[str, int]:
        return {each: int((self.table["verdict"] == each).sum()) for each in (WITHIN, OVER, UNKNOWN)}

    def headline(self) -> str:
        within, over, unknown = self.verdicts.values()
        undecided = f"; {unknown:,} cannot be judged" if unknown else ""
        return (
            f'The chance of any flight of "{self.model.count}" is within {percent(self.max_risk)} for {within:,} of '
            f"{counted(len(self.table), 'consignment')}, and over it for {over:,}{undecided}."
        )

    def options(self) -> pl.DataFrame:
        """With costs: the expected total if every consignment took each option, and how many it is cheapest for."""
        rows = [
            (option, self.table[column].sum(), (self.table["choice"] == option).sum())
            for option, column in COST_COLUMNS.items()
            if column in self.table.columns
        ]
        return pl.DataFrame(rows, {"option": str, "total_cost": float, "cheapest_for": int}, orient="row")

    @property
    def least_cost(self) -> float:
        """The expected total if each consignment takes its own cheapest option."""
        columns = [column for column in COST_COLUMNS.values() if column in self.table.columns]
        return float(self.table.select(pl.min_horizontal(columns).sum()).item())


def assess_exposure(
    model: FlightModel,
    weather: Any,
    consignments: Any,
    *,
    tz: str | Mapping[str, str] | None = None,
    max_risk: float = 0.05,
    infestation: Infestation | None = None,
    costs: Costs | None = None,
    shelter: Mapping[str, str | float] | None = None,
    seed: int = 0,
) -> Exposure:
    """Each consignment's hours of flight, chance of any flight and safe standing time, and what follows from them.

    Pawson et al. (2017) propose these steps under "Implications for risk management", and give no model for them.
    Hours share the effects of `NightEffect`, which are integrated out, so P(no flight) is
    E_spell[prod over nights of E_night[prod over hours of (1 - p)]]. An hour without usable weather is never safe.

    Parameters
    ----------
    weather
        Polars or pandas, a row a site and hour: site, hour_start (local clock time) and the model's predictors.
    consignments
        A row each: site, harvested or treated (exposure starts at the later), and shipped, which may be empty.
    tz
        The time zone of all sites, or of each by name.
    max_risk
        The highest acceptable chance of any flight while a consignment stands.
    shelter
        How shelter changes the weather, such as ``{"temp_max": "-3", "wind": "x0.5"}``.
    seed
        Draws the sample for the value of measuring. Nothing else is random.
    """
    _check(model, max_risk, infestation, costs, shelter)
    hours = weather if isinstance(weather, Weather) else Weather.from_frame(weather, model, tz)
    lots = consignments if isinstance(consignments, Consignments) else Consignments.from_frame(consignments, hours)
    weathers = [hours, sheltered(hours, model, shelter)] if shelter else [hours]
    forecast = model.predict(hours.predictors)
    usable = usable_hours(forecast, hours.unsupplied)
    _refuse_uncovered(hours, lots, forecast, usable)
    outside = at_worst = Standing(model, hours, lots, forecast.p_flight, usable)
    if hours.unsupplied:
        at_worst = Standing(model, hours, lots, worst_case(model, hours.predictors, hours.unsupplied, usable), usable)
    inside = Standing.under(model, weathers[1], lots) if shelter else None

    columns = _flight_columns(outside, at_worst, max_risk, bounded=model.bunching is not None)
    if inside is not None:
        columns["unknown_hours_sheltered"] = inside.unknown
        columns["p_any_flight_sheltered"] = np.where(inside.unknown, np.nan, inside.any_flight().value)
    if infestation:
        columns["expected_infestation"] = infestation.expected(outside)
        if infestation.pest_limit is not None:
            columns["p_over_limit"] = infestation.p_over_limit(outside)
        columns["p_pass_inspection"] = infestation.p_pass_inspection(outside)
        columns["basis"] = pl.Series(["estimate", "worst case"]).gather((outside.unknown > 0).astype(int))
    values = None
    if infestation and costs:
        options = costs.of_options(infestation, outside, inside)
        columns |= {COST_COLUMNS[option]: cost for option, cost in options.items()} | {"choice": cheapest(options)}
        values = value_of_measuring(model, weathers, lots, infestation, costs, seed)
    # A consignment that has not left has a safe time, and nothing else yet.
    table = pl.DataFrame(columns).fill_nan(None).select(pl.when(pl.Series(lots.left)).then(pl.all()))
    table = table.with_columns(pl.col("verdict").fill_null(UNKNOWN), **_safe_columns(hours, lots, at_worst, max_risk))
    return Exposure(model, hours, lots, forecast, max_risk, infestation, costs, shelter or {}, table, values)


def _check(
    model: FlightModel,
    max_risk: float,
    infestation: Infestation | None,
    costs: Costs | None,
    shelter: Mapping[str, str | float] | None,
) -> None:
    limited = infestation is not None and infestation.pest_limit is not None
    if not 0 < max_risk < 1:
        raise InputError(f"max_risk is {max_risk}. Give a proportion, such as 0.05 for 5%.")
    if costs and not infestation:
        raise InputError("Costs need --infestation-rate: the share of units that one hour of flight infests.")
    if costs and costs.over_limit and not limited:
        raise InputError("--over-limit-cost needs --pest-limit: the largest share of infested units allowed.")
    if costs and (costs.shelter is None) == bool(shelter):
        raise InputError("To cost shelter, give both --shelter-cost and --shelter, such as --shelter wind=x0.5.")
    if limited and model.bunching is None:
        raise InputError(
            f'The model for "{model.count}" does not record how flights bunch in nights, and without that the chance '
            f"of going over a pest limit could be far too low. {REFIT}"
        )


def _refuse_uncovered(weather: Weather, lots: Consignments, forecast: Forecast, usable: Flags) -> None:
    """Weather that says nothing about any consignment is the wrong weather."""
    first, end = lots.keys(weather)
    touched = np.searchsorted(weather.keys, first), np.searchsorted(weather.keys, np.maximum(end, first + 1))
    if not (touched[0] < touched[1]).any():
        raise InputError(
            "The weather covers none of the consignments. The first starts at "
            f"{time_text(weather.clock(lots.site, lots.start)[0])}, and its site has weather for "
            f"{weather.period(int(lots.site[0]))}. Give weather for the time that they stood."
        )
    if not usable.any():
        doubts = {"missing": forecast.missing, "outside training": forecast.outside}
        reasons = [f"{name} {why}" for why, each in doubts.items() for name, rows in each.items() if rows.any()]
        raise InputError(
            f"No hour of the weather can be used: {listing(reasons)}. Check the units and the season, or fit the model "
            "again without a predictor that you cannot supply."
        )


def _flight_columns(standing: Standing, at_worst: Standing, max_risk: float, *, bounded: bool) -> dict[str, Any]:
    """With unknown hours there is no estimate. Each interval then runs from no flight in them to flight in all."""
    gaps = standing.unknown > 0
    hours, chance = standing.flight_hours(), standing.any_flight()
    most_hours, most_chance = (
        (hours, chance) if at_worst is standing else (at_worst.flight_hours(), at_worst.any_flight())
    )
    interval = 1 if bounded else np.nan
    verdict = np.select([chance.value > max_risk, gaps | (most_chance.value > max_risk)], [1, 2], 0)
    return {
        "hours": standing.hours,
        "unknown_hours": standing.unknown,
        "expected_flight_hours": np.where(gaps, np.nan, hours.value),
        "expected_flight_hours_low": interval * hours.low,
        "expected_flight_hours_high": interval * most_hours.high + standing.unknown,
        "p_any_flight": np.where(gaps, np.nan, chance.value),
        "p_any_flight_low": interval * chance.low,
        "p_any_flight_high": np.where(gaps, 1, interval * most_chance.high),
        "verdict": pl.Series([WITHIN, OVER, UNKNOWN]).gather(verdict),
    }


def _safe_columns(weather: Weather, lots: Consignments, standing: Standing, max_risk: float) -> dict[str, pl.Series]:
    key, for_want_of_weather = standing.safe_until(max_risk)
    until = np.maximum(weather.instant(lots.site, key), lots.start)
    return {
        "safe_hours": pl.Series((until - lots.start) / HOUR),
        "safe_until": pl.Series(weather.clock(lots.site, until)),
        "safe_limited_by": pl.Series(["risk", "weather"]).gather(for_want_of_weather.astype(int)),
    }
