"""``flight predict``."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.flight.weather import WeatherSettings, as_given, derived, ready_table
from propagule.commands.settings import Argument
from propagule.errors import refuse
from propagule.text import counted, percent

if TYPE_CHECKING:
    import polars as pl

    from propagule.files.tables import Table
    from propagule.flight import FlightModel, Forecast
    from propagule.flight.predictors import PredictorHours
    from propagule.report.page import Report


class Predict(WeatherSettings):
    """Forecast the chance of flight, and the no-flight windows, from the weather.

    Give a weather forecast with its place and time zone, or a table that already holds the model's predictors.
    """

    MAIN = ("latitude", "longitude", "tz", "sites")

    model: Argument = Field(title="Fitted model", description="The folder that `flight fit` wrote.")
    weather: Argument = Field(
        description="A forecast with time, temp, rh, wind, par and rain, where each time ends its hour. Or a table "
        "with the model's predictors, and perhaps site and hour_start."
    )


def predict(settings: Predict) -> Output:
    import polars as pl

    from propagule.commands.flight.species import combined
    from propagule.flight.storage import load_all, model_files

    models = load_all(settings.model)
    table, hours = _read(settings, models)
    outputs, compared = {}, []
    answers: list[pl.Series] = []
    for model, frame, forecast in zip(models, hours.frames, hours.forecasts(models), strict=True):
        outputs[model.count] = _output(model, frame, forecast, hours)
        answers.extend(forecast.to_frame().select(pl.all().name.suffix(f"_{model.count}" * (len(models) > 1))))
        compared.append(
            {
                "Flight hours expected": f"{forecast.p_flight.sum():,.1f}",
                "Highest chance": percent(forecast.p_flight.max()),
                "Hours called no-flight": f"{(forecast.calls == 'no flight').sum():,}",
            }
        )
    output = combined(outputs, "Flight forecast", compared)
    return replace(
        output,
        tables={"predictions": table.beside(_by_row(pl.DataFrame(answers), hours)), **output.tables},
        inputs=[*model_files(settings.model), *hours.inputs],
    )


def _read(settings: Predict, models: list[FlightModel]) -> tuple[Table, PredictorHours]:
    import numpy as np

    from propagule.files.weather import read_weather_table
    from propagule.flight.predictors import carried

    if (table := ready_table(settings.weather, models, settings)) is not None:
        return table, as_given(table, models, settings)
    weather, table = read_weather_table(settings.weather, settings.wanted(*carried(models)), settings.reading)
    hours = derived([weather], models, settings)
    refuse(
        [
            f"{table.where(int(row), 'time')}: the clocks went back, so this time came twice. Write it with its offset "
            "from UTC, as in 02:00+13:00."
            for row in np.flatnonzero(np.asarray(hours.hour_of_row) == -1)[:3]
        ]
    )
    return table, hours


def _by_row(answers: pl.DataFrame, hours: PredictorHours) -> pl.DataFrame:
    """The answers for each input row. Rows of raw weather are also told which hour they belong to."""
    if hours.hour_of_row is None:
        return answers
    return answers.insert_column(0, hours.frames[0]["hour_start"])[hours.hour_of_row]


def _output(model: FlightModel, frame: pl.DataFrame, forecast: Forecast, hours: PredictorHours) -> Output:
    import polars as pl

    from propagule.flight.statements import forecast_cautions

    def report() -> Report:
        from propagule.report.flight.forecast import forecast_report

        return forecast_report(forecast, model, unsupplied=hours.unsupplied, raw=raw)

    raw, calls, windows = hours.hour_of_row is not None, forecast.calls, forecast.windows()
    answer, tables = forecast.headline(), {}
    if len(forecast.timeline):
        tables["windows"] = windows
    if len(windows):
        site, start, end, length, _ = windows.row(windows["hours"].arg_max() or 0)
        answer += (
            f" The longest no-flight window is {counted(length, 'hour')}, from {start:%a %d %b %H:%M} to "
            f"{end:%a %d %b %H:%M}" + f' at "{site}"' * bool(site) + "."
        )
    if raw:
        tables["hours"] = frame.drop("utc").hstack(forecast.to_frame())
    tables = {name: table.with_columns(pl.col("site").replace("", None)) for name, table in tables.items()}
    return Output(
        answer=answer,
        cautions=[*forecast_cautions(forecast, model, frame, hours.where), *hours.cautions],
        figures={
            "hours": len(calls),
            "expected_flight_hours": forecast.p_flight.sum(),
            "highest_p_flight": forecast.p_flight.max(),
            "calls": dict(calls.value_counts().sort("call").rows()),
            "hours_outside_training": {name: rows.sum() for name, rows in forecast.outside.items() if rows.any()},
            "hours_missing": {name: rows.sum() for name, rows in forecast.missing.items() if rows.any()},
            "predictors_not_supplied": [name for name in hours.unsupplied if name in model.predictors],
            "no_flight_windows": len(windows),
            "night_effect": model.bunching and asdict(model.bunching.effect),
        },
        tables=tables,
        report=report,
    )


COMMANDS = (Command("flight predict", Predict, predict),)
