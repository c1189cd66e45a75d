"""``flight predict``."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, TableSettings

if TYPE_CHECKING:
    from propagule.report.page import Report


class Predict(TableSettings):
    """Forecast the chance of flight for each row of a weather table."""

    model: Argument = Field(description="The folder that `flight fit` wrote.")
    weather: Argument = Field(description="Table with the model's predictors; site and hour_start are optional.")


def predict(settings: Predict) -> Output:
    from propagule.files.tables import Column, read_table
    from propagule.flight import load
    from propagule.flight.statements import forecast_cautions
    from propagule.flight.storage import model_file

    model = load(settings.model)
    columns = [
        Column("site", required=False),
        Column("hour_start", "datetime", required=False),
        *(Column(name, "number") for name in model.predictors),
    ]
    table = read_table(settings.weather, columns, settings.reading)
    forecast = model.predict(table.frame, where=table.where)

    def report() -> Report:
        from propagule.report.flight.forecast import forecast_report

        return forecast_report(forecast, model, table.frame)

    calls = forecast.calls
    return Output(
        answer=forecast.headline(),
        cautions=forecast_cautions(forecast, model, table.frame, table.where),
        figures={
            "hours": len(calls),
            "expected_flight_hours": forecast.p_flight.sum(),
            "highest_p_flight": forecast.p_flight.max(),
            "calls": dict(calls.value_counts().sort("call").rows()),
            "hours_outside_training": {name: hours.sum() for name, hours in forecast.outside.items() if hours.any()},
            "hours_missing": {name: hours.sum() for name, hours in forecast.missing.items() if hours.any()},
        },
        tables={"predictions": table.beside(forecast.to_frame())},
        inputs=[model_file(settings.model)],
        report=report,
    )


COMMANDS = (Command("flight predict", Predict, predict),)
