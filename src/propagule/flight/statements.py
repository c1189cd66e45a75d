"""What a validation or forecast means for the user, in plain sentences."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from propagule.flight.forecast import Forecast
from propagule.flight.hours import Where
from propagule.flight.model import FlightModel, Spans
from propagule.flight.threshold import Threshold, flights_needed
from propagule.flight.validation import Validation
from propagule.scoring import Estimate
from propagule.text import counted, listing, percent

FEW_FLIGHTS = 50
_LOGGER_CODES = (-99_999, -9999, -7999, -6999, -999.9, -999, -99.9, -99, 999, 999.9, 6999, 7999, 9999, 99_999)


def interval_text(estimate: Estimate) -> str:
    return f"95% interval {percent(estimate.low)} to {percent(estimate.high)}"


def spans_text(spans: Spans) -> str:
    return listing(f"{low:g} to {high:g}" if low < high else f"{low:g}" for low, high in spans)


def seen_text(model: FlightModel, name: str) -> str:
    """The values of a predictor that training covered."""
    return spans_text(model.seen[name]) if name in model.seen else listing(model.categories[name])


def threshold_text(threshold: Threshold) -> str:
    if threshold.false_alarm_rate == 1:
        return f"It can call no hour no-flight without missing over {percent(threshold.max_miss_rate)} of flight hours."
    return (
        f"Calling no-flight where the chance of flight is at most {100 * (1 - threshold.p_no_flight):.3g}% cleared "
        f"{percent(1 - threshold.false_alarm_rate)} of the hours without flight, and missed "
        f"{percent(threshold.miss_rate.value)} of the hours with flight ({interval_text(threshold.miss_rate)})."
    )


def validation_answer(validation: Validation, unused: Sequence[str]) -> str:
    model = validation.model
    lines = [validation.headline() + (f" {threshold_text(model.threshold)}" if model.threshold else "")]
    if left_out := [name for name in validation.hours.predictors if name not in model.predictors]:
        lines.append(f"Left out, as they told nothing about flight: {listing(left_out)}.")
    if unused:
        lines.append(f"Columns not used: {listing(unused, most=30)}.")
    return "\n".join(lines)


def validation_cautions(validation: Validation) -> list[str]:
    model, skill, cautions = validation.model, validation.skill, []
    if skill.value < 0:
        other = "" if model.method == "tilted" else " Try the default method."
        cautions.append(f"This model predicts worse than the base rate, so do not act on its probabilities.{other}")
    elif skill.low <= 0:
        cautions.append("The gain over the base rate could be chance: its 95% interval includes no gain at all.")
    if validation.block == "none":
        cautions.append(
            "Single hours were held out, as in the paper. Hours of one night are alike, so these error rates are "
            "lower than those on new days. Use --block day before relying on them."
        )
    if model.threshold is None:
        cautions.append(
            f"A miss rate of {percent(validation.max_miss_rate)} cannot be shown with "
            f"{counted(model.flight_hours, 'flight hour')}; it takes at least "
            f"{flights_needed(validation.max_miss_rate):,}. The model will call no hour no-flight."
        )
    elif model.flight_hours < FEW_FLIGHTS:
        cautions.append(f"Only {model.flight_hours} hours had flight, so every figure here is rough.")
    if codes := [
        f"{low:g} in {name}"
        for name, spans in model.seen.items()
        for low, high in spans
        if low == high and low in _LOGGER_CODES
    ]:
        cautions.append(
            f"These look like codes for a missing value, but were taken as measurements: {listing(codes)}. "
            "If they are, empty those cells and fit again."
        )
    if validation.hours.uncounted:
        cautions.append(f"Left out for want of a count: {counted(validation.hours.uncounted, 'row')}.")
    return cautions


def forecast_cautions(forecast: Forecast, model: FlightModel, frame: pl.DataFrame, where: Where) -> list[str]:
    cautions = []
    for name, hours in forecast.outside.items():
        if len(rows := np.flatnonzero(hours)) and name in model.categories:
            cautions.append(
                f'{where(int(rows[0]), name)}: the model has never seen "{frame[name][int(rows[0])]}", only '
                f"{seen_text(model, name)}. Such names are in {counted(len(rows), 'row')}, whose chances average over "
                "the known ones and are never called no-flight. Check the spelling, or update the model with catches."
            )
        elif len(rows):
            cautions.append(
                f"{where(int(rows[0]), name)}: {frame[name][int(rows[0])]:g} is far outside the training range "
                f"({spans_text(model.seen[name])}). Check the units and the season. This holds for "
                f"{counted(len(rows), 'row')}, whose chances are extrapolations and are never called no-flight."
            )
    if gaps := [
        f"{name} in {counted(int(rows.sum()), 'row')}" for name, rows in forecast.missing.items() if rows.any()
    ]:
        cautions.append(
            f"Values are missing: {listing(gaps)}. Those chances average over what is missing, "
            "and are never called no-flight."
        )
    if model.threshold is None:
        cautions.append("The model has no validated threshold, so no hour is called no-flight.")
    return cautions
