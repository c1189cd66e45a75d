"""``flight fit`` and ``flight validate``."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PlainSerializer

from propagule.commands.base import Command, Output
from propagule.commands.flight.species import combined, hour_columns, hours_in, stored_files
from propagule.commands.settings import Argument, Listed, Seed, TableSettings, Workers

if TYPE_CHECKING:
    from propagule.flight import Validation
    from propagule.flight.hours import Hours
    from propagule.report.page import Report


class Fit(TableSettings):
    """Fit a flight model to hourly trap counts. It is validated, to give its error rates and no-flight threshold."""

    MAIN = ("count", "predictors", "max_miss_rate")

    hours: Argument = Field(
        title="Hourly table", description="Table with a row a site and hour: site, hour_start, the count, predictors."
    )
    count: Annotated[Listed[str], PlainSerializer(",".join, str)] = Field(
        min_length=1,
        title="Column of catches",
        description="The column of catches, or one for each species with commas between. Above 0 is flight.",
    )
    predictors: Listed[str] = Field(
        (),
        description="Columns of numbers to predict from, with commas between. By default, whichever the table has of "
        "day_of_year, since_sunrise, since_sunset, temp_max, temp_range, rh, wind, par and rain.",
    )
    categories: Listed[str] = Field(
        (), description="Further columns to predict from that hold names, not numbers, such as a trap type or region."
    )
    method: Literal["tilted", "tan", "naive", "causal"] = Field(
        "tilted",
        description="The tilted tree, or the paper's tree-augmented network, naive Bayes or causal search. "
        "With causal, the report compares all three of the paper's.",
    )
    max_miss_rate: float = Field(
        0.05,
        gt=0,
        lt=1,
        title="Highest miss rate",
        description="The share of flight hours that no-flight calls may miss, such as 0.05 for 5%.",
    )
    block: Literal["day", "week", "site", "none"] = Field(
        "day", title="Held out together", description="What validation holds out together. Days run from noon to noon."
    )
    folds: int = Field(4, ge=2, description="Parts that the blocks are dealt into.")
    repeats: int = Field(1, ge=1, le=10_000, description="Shuffles of the blocks.")
    pseudo_count: float = Field(0.5, gt=0, description="Cases added to each table entry of the published methods.")
    root: str | None = Field(None, description="The root of the published tree; by default the first predictor kept.")
    seed: Seed = 0
    workers: Workers = None


class Validate(Fit):
    """Measure a method's error rates by repeated cross-validation, beside the base rate and the published TAN."""

    MAIN = ("count", "predictors", "method")

    repeats: int = Field(5, ge=1, le=10_000, description="Shuffles of the blocks. The paper used 100.")


def _read(settings: Fit) -> tuple[list[Hours], list[str]]:
    """The hours of each species, and the columns left unused."""
    from propagule.errors import refuse
    from propagule.files.tables import read_table
    from propagule.flight.hours import USUAL_PREDICTORS, check_predictors
    from propagule.text import name_key, suggestion

    # The usual predictors keep their own spelling, so that a forecast table and the titles match.
    usual = {name_key(name): name for name in USUAL_PREDICTORS}
    spelling = {name_key(name): name for name in (*settings.predictors, *settings.categories)} | usual
    named, categories = (
        list(dict.fromkeys(spelling[name_key(name)] for name in names))
        for names in (settings.predictors, settings.categories)
    )
    counts = list({name_key(name): name for name in settings.count}.values())
    for count in counts:
        check_predictors([*named, *categories], count)
    # One column's own name may have commas in it.
    whole = ", ".join(settings.count)
    either = [whole, *counts] if len(counts) > 1 else []
    optional = [*either, *(name for name in USUAL_PREDICTORS if not named and name not in categories)]
    columns = hour_columns(either or counts, named or list(USUAL_PREDICTORS), categories, optional=optional)
    table = read_table(settings.hours, columns, settings.reading)
    counts = [whole] if whole in table.headings else counts
    refuse(
        [
            f'{table.source}: there is no column "{name}". {suggestion(name, table.unused)}'
            for name in counts
            if name not in table.headings
        ]
    )
    return [hours_in(table, count, predictors=named, categories=categories) for count in counts], table.unused


def _assess(settings: Fit, *, saved: bool) -> Output:
    from propagule.flight import validate
    from propagule.flight.statements import validation_figures

    species, unused = _read(settings)
    design = {"method", "block", "folds", "repeats", "max_miss_rate", "pseudo_count", "root", "seed", "workers"}
    validations = [validate(hours, **settings.model_dump(include=design)) for hours in species]
    outputs = {each.model.count: _assessment(each, unused, saved=saved) for each in validations}
    title = "Flight models" if saved else "Validation of flight models"
    return combined(outputs, title, [validation_figures(each) for each in validations])


def _assessment(validation: Validation, unused: list[str], *, saved: bool) -> Output:
    from propagule.flight.exposure.checking import window_frame
    from propagule.flight.statements import validation_answer, validation_cautions

    model = validation.model
    sensitivity = model.sensitivity()

    def report() -> Report:
        from propagule.report.flight.assessment import assessment_report

        return assessment_report(validation, unused, "Flight model" if saved else "Validation of a flight model")

    return Output(
        answer=validation_answer(validation, unused),
        cautions=validation_cautions(validation),
        figures=model_figures(validation, unused),
        tables={
            "scores": validation.to_frame(),
            "errors": validation.error_curves(),
            "calibration": validation.calibration(),
            "bins": validation.bins(),
            "sensitivity": sensitivity.to_frame(),
            "influence": sensitivity.influence("yes").to_frame(),
            "windows": window_frame(model.bunching),
        },
        files=stored_files(model, validation.hours.to_frame()) if saved else {},
        report=report,
    )


def model_figures(validation: Validation, unused: list[str]) -> dict[str, Any]:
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
        "night_effect": model.bunching and asdict(model.bunching.effect),
        "held_out": {method: each.mean_scores._asdict() for method, each in validation.methods.items()},
        "fitted": {method: each.fitted_scores._asdict() for method, each in validation.methods.items()},
    }


COMMANDS = (
    Command("flight fit", Fit, partial(_assess, saved=True), stores_model=True),
    Command("flight validate", Validate, partial(_assess, saved=False)),
)
