"""What a validation or forecast means for the user, in plain sentences."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from propagule.flight.forecast import Forecast
from propagule.flight.hours import Where
from propagule.flight.model import FlightModel, Spans
from propagule.flight.threshold import Threshold, flights_needed
from propagule.flight.updating import GIVE_EARLIER, Update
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


def validation_figures(validation: Validation) -> dict[str, str]:
    """The figures that species are compared by."""
    threshold = validation.model.threshold
    return {
        "Flight hours": f"{validation.model.flight_hours:,}",
        "Gain over base rate": f"{validation.skill.value:.1%}",
        "AUC": f"{validation.own.mean_scores.auc:.2f}",
        "Quiet hours cleared": percent(1 - threshold.false_alarm_rate) if threshold else "–",
        "Flights missed": percent(threshold.miss_rate.value) if threshold else "–",
    }


def validation_cautions(validation: Validation) -> list[str]:
    model, skill, cautions = validation.model, validation.skill, []
    flights = int(validation.hours.flew.sum())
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
            f"{counted(flights, 'flight hour')}; it takes at least "
            f"{flights_needed(validation.max_miss_rate):,}. The model will call no hour no-flight."
        )
    elif flights < FEW_FLIGHTS:
        cautions.append(f"Only {flights} hours had flight, so every figure here is rough.")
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


def update_answer(update: Update) -> str:
    before, after = update.before, update.model
    expected, losses = update.forecasts[0].p_flight.sum(), update.log_losses
    missed = f" Its no-flight threshold missed {percent(update.missed.value)} of them." if update.missed else ""
    lines = [
        update.headline(),
        f"The earlier model expected {expected:,.0f} flight hours among them, and there were "
        f"{update.new.flew.sum():,}.{missed} Its log loss there was {losses[0]:.3f}; the updated model's, held out, "
        f"is {losses[1]:.3f}.",
        f"In those hours the chance of flight moves by {100 * update.mean_shift:.2g} percentage points on average, "
        f"and the call changes in {update.calls_changed:,}.",
    ]
    for verb, one, other in (("Now used", after, before), ("No longer used", before, after)):
        if names := [name for name in one.predictors if name not in other.predictors]:
            lines.append(f"{verb}: {listing(names)}.")
    return "\n".join([*lines, *([threshold_text(after.threshold)] if after.threshold else [])])


def update_cautions(update: Update) -> list[str]:
    cautions, surplus, threshold = [], update.surplus, update.before.threshold
    if not surplus.low <= 1 <= surplus.high:
        cautions.append(
            f"The new hours had {surplus.value:.2g} times the flight that the earlier model expected (95% interval "
            f"{surplus.low:.2g} to {surplus.high:.2g}). The updated model averages over the seasons, and the next "
            "may differ as much. If traps or pest numbers have changed for good, fit to the new season alone."
        )
    if update.missed and threshold and update.missed.low > threshold.max_miss_rate:
        cautions.append(
            f"The earlier threshold missed more than the {percent(threshold.max_miss_rate)} of flight hours that it "
            f"was set for ({interval_text(update.missed)}). Review what was decided with it."
        )
    if beyond := [
        f"{name} in {counted(int(rows.sum()), 'hour')}"
        for name, rows in update.forecasts[0].outside.items()
        if rows.any()
    ]:
        added = " These stay outside training until the model is relearnt." * (update.mode == "add")
        cautions.append(f"Unlike anything in the earlier hours: {listing(beyond)}. Check units and names.{added}")
    if update.repeated:
        fate = "replaced the earlier ones" if update.mode == "relearn" else "were left out"
        cautions.append(f"The model already had {counted(update.repeated, 'row')} by site and hour. These {fate}.")
    if threshold and update.model.threshold is threshold:
        cautions.append(
            "The earlier threshold and its error rates were kept, as it is more cautious than the new hours alone "
            "would set, and rests on more flights."
        )
    if update.training is None:
        cautions.append(
            "The hours behind the earlier model were not saved with it, so any that are also in the new table now "
            f"count twice, and it is validated on the new hours alone. {GIVE_EARLIER} to relearn it from all hours."
        )
    return cautions + validation_cautions(update.validation)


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
