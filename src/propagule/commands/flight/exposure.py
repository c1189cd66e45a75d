"""``flight exposure``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.flight.species import combined
from propagule.commands.flight.weather import WeatherSettings, dates_alone, predictor_hours
from propagule.commands.settings import Argument, Listed, Named, Seed
from propagule.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from propagule import flight
    from propagule.files.tables import Table
    from propagule.flight.exposure.consignments import Weather, Written
    from propagule.flight.predictors import PredictorHours
    from propagule.report.page import Report


class Exposure(WeatherSettings):
    """Judge how much flight each consignment stood in, and how long it may stand. With costs, say what to do."""

    MAIN = ("max_risk", "latitude", "longitude", "tz", "sites")

    model: Argument = Field(title="Fitted model", description="The folder that `flight fit` or `flight update` wrote.")
    weather: Argument = Field(description="Hourly weather where the consignments stand, as for `flight predict`.")
    consignments: Argument = Field(
        description="Table with a row a consignment: site, the time harvested or treated, and the time shipped."
    )
    max_risk: float = Field(
        0.05,
        gt=0,
        lt=1,
        title="Highest acceptable risk",
        description="The highest acceptable chance of any flight while a consignment stands.",
    )
    infestation_rate: Listed[float] = Field(
        (),
        description="The share of units, such as logs, that one hour of flight infests, as in 0.001 for 0.1%. "
        "For several species, one each with commas between.",
    )
    pest_limit: float | None = Field(
        None, ge=0, lt=1, description="The largest share of infested units allowed, such as 0.005 for 0.5%."
    )
    inspected_units: int = Field(600, ge=1, description="Units in an inspection, which passes if none is infested.")
    treatment_cost: float | None = Field(None, ge=0, description="The cost of treating one consignment at shipping.")
    rejection_cost: float | None = Field(None, ge=0, description="The cost of one consignment failing inspection.")
    over_limit_cost: float | None = Field(
        None, ge=0, description="The cost of one consignment leaving over the pest limit, found or not."
    )
    efficacy: float = Field(1, ge=0, le=1, description="The share of insects that treatment kills.")
    shelter: Named[str] = Field(
        {},
        description="How shelter changes a predictor: temp_max=-3 takes off 3, and wind=x0.5 halves. May be repeated.",
    )
    shelter_cost: float | None = Field(None, ge=0, description="The cost of storing one consignment under shelter.")
    seed: Seed = 0


def _infestations(settings: Exposure, species: list[str]) -> list[flight.Infestation | None]:
    from propagule.flight import Infestation
    from propagule.text import counted, listing

    if not (rates := settings.infestation_rate):
        if settings.pest_limit is not None:
            raise InputError(
                "--pest-limit needs --infestation-rate: the share of units that an hour of flight infests."
            )
        return [None] * len(species)
    if len(rates) != len(species):
        raise InputError(
            f"--infestation-rate has {counted(len(rates), 'value')}. Give one for each species, in the order "
            f"{listing(species)}, with a point as the decimal mark."
        )
    return [Infestation(rate, settings.pest_limit, settings.inspected_units) for rate in rates]


def _costs(settings: Exposure, files: list[Path]) -> flight.Costs | None:
    from propagule.flight import Costs

    if settings.treatment_cost is None:
        if {settings.rejection_cost, settings.over_limit_cost, settings.shelter_cost} != {None}:
            raise InputError("To compare costs, also give --treatment-cost: the cost of treating one consignment.")
        return None
    if len(files) > 1:
        raise InputError(
            "Costs are compared for one species, since how species fly together is not modelled. "
            f"Give the folder of one, such as {files[0].parent}."
        )
    losses = settings.rejection_cost or 0, settings.over_limit_cost or 0
    return Costs(settings.treatment_cost, *losses, settings.shelter_cost, settings.efficacy)


def _read_consignments(settings: Exposure) -> tuple[Table, dict[str, Written]]:
    from propagule.files.tables import Column, read_table
    from propagule.flight.exposure.consignments import STARTS, Written

    columns = [
        Column("consignment", required=False, aliases=("lot", "id")),
        Column("site", required=False, gaps=False, aliases=("place",)),
        *(
            Column(name, "datetime", required=name == "shipped", aliases=(f"time {name}", f"date {name}"))
            for name in (*STARTS, "shipped")
        ),
    ]
    table = read_table(settings.consignments, columns, settings.reading)

    def written(name: str) -> Written:
        return Written(table.frame[name], table.utc_offsets.get(name), dates_alone(table, name).to_numpy())

    return table, {name: written(name) for name in (*STARTS, "shipped") if name in table.headings}


def _weather(found: PredictorHours, frame: pl.DataFrame, model: flight.FlightModel) -> Weather:
    import polars as pl

    from propagule.flight.exposure.consignments import Weather

    if found.rough is not None and "temp_max" in model.predictors:
        # One reading does not give an hour's maximum, so such an hour is no safer here than in a forecast.
        frame = frame.with_columns(pl.when(pl.Series(~found.rough)).then("temp_max"))
    utc = frame["utc"].to_numpy() if "utc" in frame.columns else None
    unsupplied = [name for name in found.unsupplied if name in model.predictors]
    return Weather.from_frame(frame, model, found.zones, utc=utc, unsupplied=unsupplied, where=found.where)


def exposure(settings: Exposure) -> Output:
    from propagule import flight
    from propagule.flight.exposure.consignments import Consignments
    from propagule.flight.exposure.statements import exposure_figures
    from propagule.flight.storage import model_files

    files, models = model_files(settings.model), flight.load_all(settings.model)
    infestations, costs = _infestations(settings, [model.count for model in models]), _costs(settings, files)
    table, times = _read_consignments(settings)
    found = predictor_hours(settings.weather, models, settings)
    cautions = [*found.cautions, *["Each species is judged alone. The risk from all is higher."] * (len(models) > 1)]
    outputs, compared = {}, []
    for model, frame, infestation in zip(models, found.frames, infestations, strict=True):
        weather = _weather(found, frame, model)
        lots = Consignments.from_frame(table.frame, weather, times=times, where=table.where)
        choices = settings.model_dump(include={"max_risk", "shelter", "seed"})
        assessed = flight.assess_exposure(model, weather, lots, infestation=infestation, costs=costs, **choices)
        outputs[model.count] = _output(assessed, table, cautions, [*files, *found.inputs])
        compared.append(exposure_figures(assessed))
    return combined(outputs, "Exposure of consignments to flight", compared)


def _output(assessed: flight.Exposure, table: Table, cautions: list[str], inputs: list[Path]) -> Output:
    from dataclasses import asdict

    from propagule.flight.exposure.checking import window_frame
    from propagule.flight.exposure.statements import exposure_answer, exposure_cautions

    def report() -> Report:
        import polars as pl

        from propagule.report.flight.exposure import exposure_report

        rows = "row " + pl.Series(table.rows).cast(pl.String)
        return exposure_report(assessed, table.frame.get_column("consignment", default=rows).fill_null(rows))

    found, bunching = assessed.to_frame(), assessed.model.bunching
    tables = {"exposure": table.beside(found), "windows": window_frame(bunching)}
    figures: dict[str, Any] = {
        "consignments": len(found),
        "verdicts": assessed.verdicts,
        "consignments_with_unknown_hours": (found["unknown_hours"] > 0).sum(),
        "highest_p_any_flight": found["p_any_flight"].max(),
        "median_safe_hours": found["safe_hours"].median(),
        "night_effect": bunching and asdict(bunching.effect),
    }
    if assessed.values is not None:
        tables |= {"options": assessed.options(), "value_of_measuring": assessed.values}
        figures |= {"least_cost": assessed.least_cost, "options": assessed.options().to_dicts()}
    return Output(
        answer=exposure_answer(assessed, table.where),
        cautions=[*cautions, *exposure_cautions(assessed, table.where)],
        figures=figures,
        tables=tables,
        inputs=inputs,
        report=report,
    )


COMMANDS = (Command("flight exposure", Exposure, exposure),)
