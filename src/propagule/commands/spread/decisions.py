"""``spread scenarios``, ``spread stations`` and ``spread survey``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, Seed, TableSettings, Workers
from propagule.commands.spread.saved import Folder, Insist, open_source, sites_table
from propagule.files.columns import Column

if TYPE_CHECKING:
    from collections.abc import Sequence

    import polars as pl

    from propagule.files.site_values import SiteValues
    from propagule.report.page import Report
    from propagule.spread.incursion import Source
    from propagule.spread.places import Places
    from propagule.spread.storage import Saved

ZoneColumn = Annotated[str | None, Field(description='The column of the sites that holds the zone, if not "zone".')]
_Years = Annotated[int, Field(description="The years over which losses count.")]
_Rate = Annotated[float, Field(description="The yearly discount rate, such as 0.03 for 3%.")]
_Loss = Annotated[
    float | None,
    Field(
        ge=0,
        title="Yearly loss at a site",
        description="The yearly loss from an invaded site; 1 if none is given anywhere.",
    ),
]
_LOSS = Column("loss", "number", minimum=0)


class Deciding(TableSettings):
    """Base of the commands that decide from a spread model."""

    fit: Folder
    sites: Path | None = None
    allow_unconverged: Insist = False
    seed: Seed = 0
    workers: Workers = None

    def opened(self, columns: Sequence[Column], zone: str | None = None) -> tuple[Saved, SiteValues, list[str]]:
        """The model, the values by site, and the cautions about both."""
        from propagule.files.site_values import read_site_values
        from propagule.spread.statements import source_cautions

        saved = open_source(self.fit, allow_unconverged=self.allow_unconverged)
        values = read_site_values(self.sites, saved.source.landscape.site_ids, columns, self.reading, zone=zone)
        return saved, values, [*source_cautions(saved.source), *values.notes]


class CompareScenarios(Deciding):
    """Compare actions, and doing nothing, by expected loss plus cost."""

    MAIN = ("loss", "years", "sites")

    fit: Folder
    scenarios: Argument = Field(
        description="Table with a row an action: scenario, action (inspection, traffic_cut, containment or removal), "
        "effect (such as 0.8), where (all, known, or ids and zones with ; between), and cost or yearly_cost."
    )
    loss: float | None = Field(
        None,
        ge=0,
        title="Yearly loss at a site",
        description="The yearly loss from an invaded site, in the costs' money.",
    )
    sites: Path | None = Field(None, description="Table with site_id, and each site's own loss or zone.")
    zone_column: ZoneColumn = None
    years: _Years = 10
    discount_rate: _Rate = 0.03
    draws: int = Field(500, ge=40, le=100_000, title="Simulations", description="Futures to simulate.")


class PlaceStations(Deciding):
    """Choose where to inspect travellers next year, within a budget."""

    MAIN = ("budget", "effectiveness", "cost", "sites")

    fit: Folder
    budget: float = Field(gt=0, description="The money for a year or, with no costs given, the number of stations.")
    effectiveness: float | None = Field(
        None, ge=0, le=1, description="The share of a site's traffic that a station cleans, such as 0.7."
    )
    cost: float | None = Field(None, gt=0, description="The yearly cost of a station; 1 if none is given anywhere.")
    sites: Path | None = Field(
        None, description="Table with site_id, and each site's own station_cost, effectiveness (0 for none) or loss."
    )
    aim: Literal["loss", "trips"] = Field(
        "loss", description="Avoid the most loss, or stop the most trips from invaded to clean sites."
    )
    loss: _Loss = None
    draws: int = Field(
        400, ge=40, le=100_000, title="Simulations", description="Draws of the model. Half choose, and half judge."
    )


class RankSurveys(Deciding):
    """Choose where to look next year: where an unseen invasion is likely, and would do most harm."""

    MAIN = ("budget", "cost", "detection", "sites")

    fit: Folder
    budget: float = Field(gt=0, description="The money to spend or, with no costs given, the number of surveys.")
    cost: float | None = Field(None, gt=0, description="The cost of a survey; 1 if none is given anywhere.")
    detection: float = Field(
        0.8, gt=0, le=1, title="Chance of detection", description="The chance that a survey finds the pest where it is."
    )
    sites: Path | None = Field(
        None, description="Table with site_id, and each site's own survey_cost, detection or loss."
    )
    loss: _Loss = None
    years: _Years = 10
    discount_rate: _Rate = 0.03
    draws: int = Field(500, ge=40, le=100_000, title="Simulations", description="Futures to simulate.")


RUN = {"draws", "allow_unconverged", "seed", "workers"}
_HORIZON = {"years", "discount_rate"}


def share_column(name: str) -> Column:
    return Column(name, "number", minimum=0, maximum=1, proportion=True)


def named(table: pl.DataFrame, source: Source, places: Places) -> pl.DataFrame:
    """The table with each site's name beside its id, if the sites have names."""
    if not places.names:
        return table
    names = table["site_id"].replace_strict(source.landscape.site_ids, places.names).alias("name")
    return table.clone().insert_column(table.get_column_index("site_id") + 1, names)


def compare(settings: CompareScenarios) -> Output:
    from propagule.files.scenario_table import read_scenarios
    from propagule.spread.decisions import compare_scenarios

    (source, places, files), values, cautions = settings.opened([_LOSS, Column("zone")], settings.zone_column)
    scenarios, notes = read_scenarios(
        settings.scenarios, source.landscape, source.records.detected, values.labels("zone"), settings.reading
    )
    loss = values.numbers("loss", settings.loss, "--loss")
    result = compare_scenarios(source, scenarios, loss=loss, **settings.model_dump(include=RUN | _HORIZON))
    table = result.to_frame()

    def report() -> Report:
        from propagule.report.spread.decisions import scenarios_report

        return scenarios_report(result)

    return Output(
        answer=result.headline(),
        cautions=[*result.cautions(), *cautions, *notes],
        figures={
            "best": result.names[result.best],
            "scenarios": table.rows_by_key("scenario", named=True, unique=True),
            "crs": places.crs,
        },
        tables={"scenarios": table, "forecasts": result.by_site(), "sites": sites_table(source, places)},
        inputs=files,
        report=report,
    )


def stations(settings: PlaceStations) -> Output:
    from propagule.spread.decisions import place_stations

    columns = [Column("station_cost", "number", minimum=0), share_column("effectiveness")]
    (source, places, files), values, cautions = settings.opened([*columns, _LOSS])
    result = place_stations(
        source,
        effectiveness=values.numbers("effectiveness", settings.effectiveness, "--effectiveness"),
        cost=values.numbers("station_cost", settings.cost, "--cost", otherwise=1),
        loss=values.numbers("loss", settings.loss, "--loss", otherwise=1),
        **settings.model_dump(include=RUN | {"budget", "aim"}),
    )
    comparison = result.comparison()

    def report() -> Report:
        from propagule.report.spread.decisions import stations_report

        return stations_report(result, places)

    return Output(
        answer=result.headline(),
        cautions=[*result.cautions(), *cautions],
        figures={"year": result.year, **comparison.drop("strategy").row(0, named=True)},
        tables={
            "stations": named(result.to_frame(), source, places),
            "comparison": comparison,
            "scenario": result.as_scenario(),
        },
        inputs=files,
        report=report,
    )


def survey(settings: RankSurveys) -> Output:
    from propagule.spread.decisions import survey_priorities

    columns = [Column("survey_cost", "number", minimum=0), share_column("detection")]
    (source, places, files), values, cautions = settings.opened([*columns, _LOSS])
    result = survey_priorities(
        source,
        detection=values.numbers("detection", settings.detection, "--detection"),
        cost=values.numbers("survey_cost", settings.cost, "--cost", otherwise=1),
        loss=values.numbers("loss", settings.loss, "--loss", otherwise=1),
        **settings.model_dump(include=RUN | _HORIZON | {"budget"}),
    )

    def report() -> Report:
        from propagule.report.spread.decisions import priorities_report

        return priorities_report(result, places)

    return Output(
        answer=result.headline(),
        cautions=cautions,
        figures={
            "year": result.year,
            "sites_chosen": len(result.sites),
            "cost": result.cost[result.sites].sum(),
            "expected_finds": result.expected_finds,
            "share_of_onward_loss": result.share_covered,
        },
        tables={"priorities": named(result.to_frame(), source, places)},
        inputs=files,
        report=report,
    )


COMMANDS = (
    Command("spread scenarios", CompareScenarios, compare),
    Command("spread stations", PlaceStations, stations),
    Command("spread survey", RankSurveys, survey),
)
