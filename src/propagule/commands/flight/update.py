"""``flight update``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.flight.fit import model_figures
from propagule.commands.flight.species import combined, hour_columns, hours_in, stored_files
from propagule.commands.settings import Argument, Seed, TableSettings, Workers

if TYPE_CHECKING:
    from propagule import flight
    from propagule.files.tables import ReadOptions
    from propagule.flight.hours import Hours
    from propagule.report.page import Report


class Update(TableSettings):
    """Update a flight model with a new season, and show what changed. The saved model is left as it is."""

    MAIN = ("mode",)

    model: Argument = Field(title="Fitted model", description="The folder that `flight fit` or `flight update` wrote.")
    hours: Argument = Field(
        title="Hourly table", description="The new hours, in a table like the one that the model was fitted to."
    )
    mode: Literal["relearn", "add"] | None = Field(
        None,
        title="How to update",
        description="Relearn bins, links and tables from all seasons, or add to the tables and keep the rest. "
        "By default it relearns, if it has the earlier hours.",
    )
    earlier: Path | None = Field(
        None,
        title="Earlier hours",
        description="The table that the model was fitted to, if its folder has no training.parquet.",
    )
    max_miss_rate: float | None = Field(
        None,
        gt=0,
        lt=1,
        title="Highest miss rate",
        description="The share of flight hours that no-flight calls may miss. By default, as before.",
    )
    block: Literal["day", "week", "site", "none"] | None = Field(
        None, title="Held out together", description="What validation holds out together. By default, as before."
    )
    folds: int | None = Field(None, ge=2, description="Parts that the blocks are dealt into. By default, as before.")
    seed: Seed = 0
    workers: Workers = None


def _read(path: Path, model: flight.FlightModel, reading: ReadOptions) -> Hours:
    from propagule.files.tables import read_table
    from propagule.flight.updating import offered, recipe_of

    recipe = recipe_of(model)
    optional = [name for name in recipe.predictors if name not in model.predictors]
    table = read_table(
        path, hour_columns([model.count], recipe.predictors, recipe.categories, optional=optional), reading
    )
    return hours_in(table, model.count, need_both_kinds=False, **offered(recipe, table.frame.columns))


def update(settings: Update) -> Output:
    from propagule import flight
    from propagule.flight.statements import validation_figures
    from propagule.flight.storage import TRAINING_FILE, load_training, model_files

    outputs, compared = {}, []
    for file in model_files(settings.model):
        model, saved, inputs = flight.load(file), file.with_name(TRAINING_FILE), [file]
        new = _read(settings.hours, model, settings.reading)
        earlier = None
        if settings.earlier:
            earlier = _read(settings.earlier, model, settings.reading)
        elif saved.is_file():
            earlier, inputs = load_training(saved, model), [file, saved]
        design = settings.model_dump(include={"mode", "block", "folds", "max_miss_rate", "seed", "workers"})
        updated = flight.update(model, new, earlier=earlier, **design)
        outputs[model.count] = _output(updated, inputs)
        compared.append(validation_figures(updated.validation))
    return combined(outputs, "Updated flight models", compared)


def _output(updated: flight.Update, inputs: list[Path]) -> Output:
    from propagule.flight.exposure.checking import window_frame
    from propagule.flight.statements import update_answer, update_cautions

    def report() -> Report:
        from propagule.report.flight.update import update_report

        return update_report(updated)

    figures = {
        "mode": updated.mode,
        "new_hours": len(updated.new),
        "new_flight_hours": updated.new.flew.sum(),
        "rows_already_in_model": updated.repeated,
        "flight_hours_expected_before": updated.forecasts[0].p_flight.sum(),
        "miss_rate_before": updated.missed and updated.missed._asdict(),
        "log_loss_on_new_hours": dict(zip(("before", "after"), updated.log_losses, strict=True)),
        "mean_shift": updated.mean_shift,
        "calls_changed": updated.calls_changed,
    }
    return Output(
        answer=update_answer(updated),
        cautions=update_cautions(updated),
        figures=figures | {k: v for k, v in model_figures(updated.validation, []).items() if k != "unused_columns"},
        tables={
            "changes": updated.to_frame(),
            "bins": updated.bins(),
            "scores": updated.validation.to_frame(),
            "calibration": updated.validation.calibration(),
            "windows": window_frame(updated.model.bunching),
        },
        files=stored_files(updated.model, updated.training),
        inputs=inputs,
        report=report,
    )


COMMANDS = (Command("flight update", Update, update, stores_model=True),)
