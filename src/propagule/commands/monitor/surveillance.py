"""``monitor surveillance``: a spread model, and perhaps a flight forecast, become a plan."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.monitor.surveys import Share
from propagule.commands.spread.decisions import RUN, Deciding, ZoneColumn, named, share_column
from propagule.commands.spread.saved import Folder
from propagule.errors import InputError, refuse
from propagule.files.columns import Column
from propagule.text import listing, name_key, percent, suggestion

if TYPE_CHECKING:
    from propagule.files.site_values import SiteValues
    from propagule.monitor import SurveillancePlan, Weeks
    from propagule.report.page import Report
    from propagule.spread.incursion import Source

_COLUMNS = (
    Column("zone"),
    Column("visit_cost", "number", minimum=0),
    Column("unit_cost", "number", minimum=0),
    share_column("sensitivity"),
    Column("weather_site"),
    Column("accessible", "integer", minimum=0, maximum=1, states=("yes", "y", "true", "no", "n", "false")),
)
_UNITS, _VISITS = 10, 4


class PlanSurveillance(Deciding):
    """Plan which sites to search, in which weeks and with how many units, to make the most of a budget."""

    MAIN = ("budget", "sensitivity", "visit_cost", "sites", "flight")

    fit: Folder
    budget: float = Field(gt=0, description="The money to spend or, with no costs given, the number of visits.")
    sensitivity: Share | None = Field(
        None,
        description="The chance that one unit, such as a sample or a trap for a week, finds the pest at an invaded "
        "site: 0.3 or 30%. With a flight forecast, it is that of the best week at the best place.",
    )
    visit_cost: float | None = Field(
        None, ge=0, description="The cost of one visit to a site, whatever is done there; 1 if no cost is given."
    )
    unit_cost: float | None = Field(None, ge=0, description="The cost of each unit at a visit.")
    sites: Path | None = Field(
        None,
        description="Table with site_id, and any of zone, visit_cost, unit_cost, sensitivity, weather_site, and "
        "accessible (yes or no).",
    )
    zone_column: ZoneColumn = None
    flight: Path | None = Field(
        None,
        title="Flight forecast",
        description="The folder that `flight predict` wrote from a season or more of the sites' weather.",
    )
    year: int | None = Field(None, description="The year of the survey; by default the next after the model's last.")
    aim: Literal["finds", "freedom"] = Field(
        "finds", description="Find the most invaded sites, or leave the fewest invaded zones without a find."
    )
    p_present: Share = Field(
        1.0,
        title="Chance that it has arrived",
        description="For a simulated pest: the chance that it has arrived at all.",
    )
    freedom: Path | None = Field(
        None,
        title="Freedom so far",
        description="Or the folder that `monitor freedom` wrote, to work that chance out from earlier surveys.",
    )
    max_units: int | None = Field(
        None,
        ge=1,
        title="Most units",
        description=f"The most units at a visit; by default {_UNITS} if units have a cost, or else 1.",
    )
    max_visits: int | None = Field(
        None,
        ge=1,
        title="Most visits",
        description=f"The most visits to a site; by default {_VISITS} with a flight forecast, or else 1.",
    )
    detectable: Share = Field(1.0, description="The share of invaded sites at which enough effort would find the pest.")
    species: str | None = Field(None, description="The species to use, if the flight forecast has several.")
    draws: int = Field(
        2000, ge=200, le=100_000, title="Simulations", description="Invasions to simulate. Half choose, and half judge."
    )


def _effort(settings: PlanSurveillance, values: SiteValues) -> dict[str, Any]:
    unit_cost = values.numbers("unit_cost", settings.unit_cost, "--unit-cost", otherwise=0)
    return {
        "sensitivity": values.numbers("sensitivity", settings.sensitivity, "--sensitivity"),
        "visit_cost": values.numbers("visit_cost", settings.visit_cost, "--visit-cost", otherwise=not unit_cost.any()),
        "unit_cost": unit_cost,
        "accessible": values.frame["accessible"].fill_null(1).to_numpy() if "accessible" in values else True,
        "max_units": settings.max_units or (_UNITS if unit_cost.any() else 1),
        "max_visits": settings.max_visits or (_VISITS if settings.flight else 1),
    }


def _stations(weeks: Weeks, values: SiteValues) -> list[int | None]:
    """Each site's station: the one that it names, or else that has its id or its zone's name, or the only one."""
    index = {name_key(name): place for place, name in enumerate(weeks.stations)}
    stated = values.labels("weather_site")
    refuse(
        [
            f'{values.source}: the flight forecast has no site "{name}". {suggestion(name, weeks.stations)}'
            for name in dict.fromkeys(stated)
            if name and name_key(name) not in index
        ]
    )
    only = 0 if len(weeks.stations) == 1 else None
    stations = [
        next((index[key] for key in map(name_key, filter(None, names)) if key in index), only)
        for names in zip(stated, values.labels("site_id"), values.labels("zone"), strict=True)
    ]
    if all(station is None for station in stations):
        raise InputError(
            f"The flight forecast is for {listing(weeks.stations, most=4)}, which are neither sites nor zones. "
            'Give --sites with a column "weather_site" that names one of them for each site.'
        )
    return stations


def _timing(settings: PlanSurveillance, year: int, values: SiteValues) -> tuple[dict[str, Any], list[str]]:
    from propagule.files.flight_hours import read_flight_weeks

    if settings.flight is None:
        return {}, []
    weeks, notes = read_flight_weeks(settings.flight, year, settings.species, settings.reading)
    stations = [len(weeks.stations) if station is None else station for station in _stations(weeks, values)]
    return {
        "weeks": weeks.with_stand_in() if max(stations) == len(weeks.stations) else weeks,
        "stations": stations,
    }, notes


def _presence(settings: PlanSurveillance, year: int, source: Source) -> tuple[dict[str, Any], str, tuple[Path, ...]]:
    """The chance that the pest has arrived and the searches behind it, where they came from, and the files read."""
    from propagule.files.earlier_freedom import read_presence

    if source.records.detected.any() and (settings.p_present < 1 or settings.freedom):
        raise InputError(
            "The fit has sites where the pest was found, so it is present. Leave out --p-present and --freedom."
        )
    if settings.freedom is None:
        return {"p_present": settings.p_present}, "", ()
    if settings.p_present < 1:
        raise InputError("--freedom gives the chance that the pest has arrived. Leave out --p-present or --freedom.")
    found = read_presence(settings.freedom, year)
    origin = (
        f" The chance that it has arrived by {year} is {percent(found.chance)}, from the probability of freedom after "
        f"{found.surveyed} and the chance of introduction since."
    )
    searched = [found.years_searched.get(site, 0) for site in source.landscape.site_ids]
    return {"p_present": found.chance, "years_searched": searched}, origin, found.files


def _figures(plan: SurveillancePlan) -> dict[str, Any]:
    return {
        "sites_searched": len(plan.sites),
        "units": plan.units.sum(),
        "cost": plan.own.cost,
        "expected_finds": plan.expected_finds,
        "finds_interval": plan.finds_interval,
        "confidence": plan.confidence.value[-1],
        "p_all_free": plan.p_free.value[-1],
        "zone_confidence": dict(zip(plan.zones, plan.confidence.value[:-1], strict=True)),
        "p_free": dict(zip(plan.zones, plan.p_free.value[:-1], strict=True)),
        "gain": {name: plan.gain(name)._asdict() for name in plan.rivals},
    }


def plan_surveillance(settings: PlanSurveillance) -> Output:
    from propagule.files.flight_hours import PREDICTIONS
    from propagule.monitor.surveillance import surveillance_plan
    from propagule.monitor.surveillance.statements import answer
    from propagule.spread.decisions import outlook

    (source, places, files), values, cautions = settings.opened(_COLUMNS, settings.zone_column)
    year = source.records.until + 1 if settings.year is None else settings.year
    presence, origin, earlier = _presence(settings, year, source)
    effort, zones, (timing, notes) = _effort(settings, values), values.zones(), _timing(settings, year, values)
    plan = surveillance_plan(
        **outlook(source, year, **settings.model_dump(include=RUN))._asdict(),
        site_ids=source.landscape.site_ids,
        sizes=source.landscape.size,
        zones=zones,
        **effort,
        **timing,
        **presence,
        **settings.model_dump(include={"budget", "aim", "detectable", "seed"}),
    )
    tables = {
        "sites": named(plan.to_frame(), source, places),
        "visits": named(plan.visits, source, places),
        "zones": plan.by_zone(),
        "comparison": plan.comparison(),
        "results_sheet": named(plan.results_sheet(year), source, places),
    }

    def report() -> Report:
        from propagule.report.monitor.surveillance import surveillance_report
        from propagule.report.page import Chart
        from propagule.report.spread.decisions import chosen_map, site_namer

        where = chosen_map(source.landscape, plan.sites, plan.known, "To search", places, plan.p_invaded)
        return surveillance_report(
            plan,
            year,
            [Chart(where, f"The sites to search, and the chance that each is invaded in {year}.")],
            site_namer(source.landscape, places),
        )

    return Output(
        answer=answer(plan) + origin,
        cautions=[*plan.cautions(), *cautions, *notes],
        figures={"year": year, "p_present": plan.p_present, **_figures(plan)},
        tables=tables | ({"weeks": plan.weeks.to_frame()} if plan.weeks else {}),
        inputs=[*files, *earlier, *([settings.flight / PREDICTIONS] if settings.flight else [])],
        report=report,
    )


COMMANDS = (Command("monitor surveillance", PlanSurveillance, plan_surveillance),)
