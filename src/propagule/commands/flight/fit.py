"""``flight fit`` and ``flight validate``."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, Listed, Seed, TableSettings, Workers

if TYPE_CHECKING:
    from propagule.flight import Validation
    from propagule.report.page import Report


class Fit(TableSettings):
    """Fit a flight model to hourly trap counts. It is validated, to give its error rates and no-flight threshold."""

    hours: Argument = Field(description="Table with a row a site and hour: site, hour_start, the count, predictors.")
    count: str = Field(description="The column of catches. An hour has flight if it is above 0.")
    predictors: Listed[str] = Field(
        (),
        description="Columns to predict from, with commas between. By default, whichever the table has of day_of_year, "
        "since_sunrise, since_sunset, temp_max, temp_range, rh, wind, par and rain.",
    )
    method: Literal["tilted", "tan", "naive", "causal"] = Field(
        "tilted",
        description="The tilted tree, or the paper's tree-augmented network, naive Bayes or causal search. "
        "With causal, the report compares all three of the paper's.",
    )
    max_miss_rate: float = Field(
        0.05, gt=0, lt=1, description="The share of flight hours that no-flight calls may miss, such as 0.05 for 5%."
    )
    block: Literal["day", "week", "site", "none"] = Field(
        "day", description="What validation holds out together. Days run from noon to noon."
    )
    folds: int = Field(4, ge=2, description="Parts that the blocks are dealt into.")
    repeats: int = Field(1, ge=1, le=10_000, description="Shuffles of the blocks.")
    pseudo_count: float = Field(0.5, gt=0, description="Cases added to each table entry of the published methods.")
    root: str | None = Field(None, description="The root of the published tree; by default the first predictor kept.")
    seed: Seed = 0
    workers: Workers = None


class Validate(Fit):
    """Measure a method's error rates by repeated cross-validation, beside the base rate and the published TAN."""

    repeats: int = Field(5, ge=1, le=10_000, description="Shuffles of the blocks. The paper used 100.")


def _validated(settings: Fit) -> tuple[Validation, list[str]]:
    """The validation, and the columns that it left unused."""
    from propagule.files.tables import Column, read_table
    from propagule.flight import validate
    from propagule.flight.hours import USUAL_PREDICTORS, Hours, check_predictors
    from propagule.text import name_key

    # The usual predictors keep their own spelling, so that a forecast table and the titles match.
    usual = {name_key(name): name for name in USUAL_PREDICTORS}
    named = list({name_key(name): usual.get(name_key(name), name) for name in settings.predictors}.values())
    check_predictors(named, settings.count)
    columns = [
        Column("site", required=False, gaps=False),
        Column("hour_start", "datetime", gaps=False),
        Column(settings.count, "integer", minimum=0),
        *(Column(name, "number", required=bool(named)) for name in named or USUAL_PREDICTORS),
    ]
    table = read_table(settings.hours, columns, settings.reading)
    offsets = table.utc_offsets.get("hour_start")
    hours = Hours.from_frame(
        table.frame, count=settings.count, predictors=named, utc_offsets=offsets, where=table.where
    )
    design = {"method", "block", "folds", "repeats", "max_miss_rate", "pseudo_count", "root", "seed", "workers"}
    return validate(hours, **settings.model_dump(include=design)), table.unused


def _assessment(settings: Fit, *, saved: bool) -> Output:
    from propagule.flight import save
    from propagule.flight.statements import validation_answer, validation_cautions
    from propagule.flight.storage import MODEL_FILE

    validation, unused = _validated(settings)
    model = validation.model
    sensitivity = model.sensitivity()

    def report() -> Report:
        from propagule.report.flight.assessment import assessment_report

        return assessment_report(validation, unused, "Flight model" if saved else "Validation of a flight model")

    return Output(
        answer=validation_answer(validation, unused),
        cautions=validation_cautions(validation),
        figures=_figures(validation, unused),
        tables={
            "scores": validation.to_frame(),
            "errors": validation.error_curves(),
            "calibration": validation.calibration(),
            "bins": validation.bins(),
            "sensitivity": sensitivity.to_frame(),
            "influence": sensitivity.influence("yes").to_frame(),
        },
        files={MODEL_FILE: partial(save, model)} if saved else {},
        report=report,
    )


def _figures(validation: Validation, unused: list[str]) -> dict[str, Any]:
    model, hours = validation.model, validation.hours
    threshold = model.threshold
    return {
        "method": model.method,
        "hours": model.hours,
        "flight_hours": model.flight_hours,
        "rows_without_count": hours.uncounted,
        "predictors": model.predictors,
        "predictors_left_out": [name for name in hours.predictors if name not in model.predictors],
        "unused_columns": unused,
        **validation.own.mean_scores._asdict(),
        "base_rate_log_loss": validation.methods["base_rate"].mean_scores.log_loss,
        "skill": validation.skill._asdict(),
        "threshold": threshold and asdict(threshold) | {"miss_rate": threshold.miss_rate._asdict()},
        "held_out": {method: each.mean_scores._asdict() for method, each in validation.methods.items()},
        "fitted": {method: each.fitted_scores._asdict() for method, each in validation.methods.items()},
    }


COMMANDS = (
    Command("flight fit", Fit, partial(_assessment, saved=True), stores_model=True),
    Command("flight validate", Validate, partial(_assessment, saved=False)),
)
