"""The commands for detection surveys and pest freedom."""

from __future__ import annotations

from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, Listed, TableSettings
from propagule.errors import InputError

if TYPE_CHECKING:
    from propagule.files.ranked_pest import RankedPest
    from propagule.monitor.surveys import Freedom, RiskGroup, RiskSurvey, SurveySize
    from propagule.report.page import Report
    from propagule.scoring import Estimate


def _from_percent(value: object) -> object:
    if not (isinstance(value, str) and value.endswith("%")):
        return value
    try:
        return float(Decimal(value[:-1]) / 100)
    except InvalidOperation:
        return value


Share = Annotated[float, BeforeValidator(_from_percent)]
"""A proportion, which may be written with a percent sign. The science checks its range."""
_PREVALENCE = "The share of units infested that a survey must detect (ISPM 31's level of detection): 0.01 or 1%."
_SENSITIVITY = (
    "The chance that an infested unit in the sample is recognised: sampling effectiveness times test sensitivity "
    "(ISPM 31's efficacy of detection)."
)


class SizeSurvey(TableSettings):
    """Work out how many units to inspect to detect a pest, or what confidence a clean sample gives."""

    MAIN = ("design_prevalence", "confidence", "lot_size", "method_sensitivity")

    design_prevalence: Share = Field(description=_PREVALENCE)
    confidence: Share = Field(0.95, description="The chance of at least one find at the design prevalence.")
    lot_size: int | None = Field(None, description="Units in the lot or target population; by default very many.")
    method_sensitivity: Share = Field(1.0, description=_SENSITIVITY)
    inspected: int | None = Field(None, description="A sample size already chosen, such as 600, to get its confidence.")
    risk_groups: Path | None = Field(
        None,
        description="Table with group, relative_risk, and units or population_share. "
        "Optional: sample_share, method_sensitivity, inspected.",
    )
    other_surveys: Listed[Share] = Field(
        (), description="The confidence of each other, independent survey of this population, with commas between."
    )


class ShowFreedom(TableSettings):
    """Work out the probability of pest freedom in each zone and year from survey results."""

    MAIN = ("design_prevalence", "method_sensitivity", "p_introduction", "ranking", "pest")

    surveys: Argument = Field(
        description="Table with a row a survey: year, detections, and inspected or confidence. "
        "Optional: zone, lot_size, method_sensitivity, design_prevalence. Or a surveillance plan's filled-in sheet."
    )
    p_introduction: Share | None = Field(
        None,
        title="Yearly chance of introduction",
        description="The yearly chance that the pest establishes in a zone.",
    )
    introductions: Path | None = Field(
        None,
        title="Table of introduction chances",
        description="Or a table with p_introduction, by zone, year or both.",
    )
    ranking: Path | None = Field(None, description="Or the folder that `rank list` wrote, to use its arrival hazard.")
    pest: str | None = Field(None, description="The species to look up in the ranking.")
    region: str | None = Field(None, description="The region to look it up in, if the ranking has several.")
    more_surveys: Listed[Path] = Field((), description="Further survey tables or sheets, with commas between.")
    design_prevalence: Share | None = Field(None, description=_PREVALENCE)
    method_sensitivity: Share | None = Field(None, description=_SENSITIVITY)
    prior: Share = Field(
        0.5, title="Prior chance of freedom", description="The probability of freedom before the first year."
    )
    target: Share = Field(
        0.95, title="Chance of freedom needed", description="The probability of freedom that you need."
    )
    until: int | None = Field(None, description="The last year; by default that of the last survey.")
    hazard_factor: float = Field(
        3, ge=1, description="How many times higher or lower than the ranking's the true rate of arrival may be."
    )


def _risk_groups(path: Path, settings: SizeSurvey) -> tuple[list[RiskGroup], list[str]]:
    from propagule.files.survey_results import SENSITIVITY_NAMES
    from propagule.files.tables import Column, read_table
    from propagule.monitor.surveys import RiskGroup

    if settings.lot_size is not None or settings.inspected is not None:
        raise InputError('With risk groups, give --lot-size and --inspected as the columns "units" and "inspected".')
    columns = [
        Column("group", gaps=False, aliases=("risk_group",)),
        Column("relative_risk", "number", gaps=False),
        Column("units", "integer", required=False, aliases=("lot_size", "population")),
        Column("inspected", "integer", required=False),
        Column("population_share", "number", required=False, proportion=True),
        Column("sample_share", "number", required=False, proportion=True),
        Column("method_sensitivity", "number", required=False, aliases=SENSITIVITY_NAMES, proportion=True),
    ]
    table = read_table(path, columns, settings.reading)
    return [RiskGroup(**row) for row in table.frame.rename({"group": "name"}).to_dicts()], table.unused_notes()


def size_survey(settings: SizeSurvey) -> Output:
    from propagule.monitor.surveys import risk_based_survey, survey_size

    design = settings.model_dump(include={"design_prevalence", "confidence", "method_sensitivity", "other_surveys"})
    survey: SurveySize | RiskSurvey
    if settings.risk_groups:
        groups, unused = _risk_groups(settings.risk_groups, settings)
        survey, name = risk_based_survey(groups, **design), "groups"
    else:
        survey = survey_size(lot_size=settings.lot_size, inspected=settings.inspected, **design)
        name, unused = "sizes", []

    def report() -> Report:
        from propagule.report.monitor.survey_sizes import survey_report

        return survey_report(survey)

    return Output(
        answer=survey.headline(),
        cautions=survey.cautions() + unused,
        figures={"n": survey.n, "confidence": survey.confidence, "infested_units": survey.infested_units},
        tables={name: survey.to_frame()},
        report=report,
    )


def _from_ranking(ranked: RankedPest, yearly: Estimate, result: Freedom) -> tuple[str, list[str]]:
    """Where the chance of introduction came from, and what to keep in mind about it."""
    from propagule.amounts import amount

    value, low, high = (f"{amount(100 * each)}%" for each in yearly)
    origin = (
        f" The chance of introduction is {value} a year (range {low} to {high}), from a chance of "
        f"{amount(100 * ranked.p_arrival)}% that {ranked.pest} is first recorded in {ranked.region} within "
        f"{ranked.horizon_years} years."
    )
    notes = [
        "The hazard is of a first record, which may come years after establishment. Its range is set by "
        "--hazard-factor. In back-tests, a region's arrivals were seldom more than 3 times the forecast."
    ]
    if len(result.zones) > 1:
        notes.append(f"Each zone is given the chance of all of {ranked.region}, which errs towards less freedom.")
    first, last = ranked.forecast_years
    if result.years[0] < first or result.years[-1] > last:
        notes.append(f"The hazard is a forecast for {first} to {last}, and is used here for other years too.")
    return origin, notes


def _check_introduction(settings: ShowFreedom) -> None:
    if sum(each is not None for each in (settings.p_introduction, settings.introductions, settings.ranking)) != 1:
        raise InputError(
            "Give the yearly chance that the pest is introduced, one way: --p-introduction, such as 0.02, "
            "a table as --introductions, or the result of `rank list` as --ranking."
        )
    if bool(settings.ranking) != bool(settings.pest) or (settings.region and not settings.ranking):
        raise InputError("--ranking and --pest go together, with --region if the ranking has several regions.")


def show_freedom(settings: ShowFreedom) -> Output:
    from propagule.files.ranked_pest import read_ranked_pest
    from propagule.files.survey_results import ZONE, read_survey_results
    from propagule.files.tables import Column, read_table
    from propagule.monitor.surveys import freedom, yearly_introduction

    _check_introduction(settings)
    surveys = read_survey_results([settings.surveys, *settings.more_surveys], settings.reading)
    chance: dict[str, Any] = {"p_introduction": settings.p_introduction}
    ranked = None
    if settings.introductions:
        year = Column("year", "integer", required=False, gaps=False)
        columns = [Column("p_introduction", "number", gaps=False, proportion=True), ZONE, year]
        chance = {"p_introduction": read_table(settings.introductions, columns, settings.reading).frame}
    elif settings.ranking and settings.pest:
        ranked = read_ranked_pest(settings.ranking, settings.pest, settings.region)
        yearly = yearly_introduction(ranked.p_arrival, years=ranked.horizon_years, factor=settings.hazard_factor)
        chance = {"p_introduction": yearly.value, "p_introduction_range": (yearly.low, yearly.high)}
    result = freedom(
        surveys.frame,
        where=surveys.where,
        **chance,
        **settings.model_dump(include={"design_prevalence", "method_sensitivity", "prior", "target", "until"}),
    )
    origin, notes = _from_ranking(ranked, yearly, result) if ranked else ("", [])
    # A plan's sheet has columns for the field crew and for the spread model.
    notes += [
        note for table in surveys.tables if "confidence_share" not in table.headings for note in table.unused_notes()
    ]
    searched = {"searched": surveys.searched(int(result.years[-1]))} if result.planned else {}
    ends = dict(zip(("p_free_low", "p_free_high"), result.p_free_range or (), strict=False))

    def report() -> Report:
        from propagule.report.monitor.freedom import freedom_report

        return freedom_report(result)

    return Output(
        answer=result.headline() + origin,
        cautions=result.cautions() + notes,
        figures={
            "year": result.years[-1],
            "p_free": dict(zip(result.zones, result.p_free[:, -1], strict=True)),
            "p_all_free": result.p_all_free,
            "zones_meeting_target": result.meets_target.sum(),
            "zones_with_detections": result.found.sum(),
            "visits_without_result": result.unfilled,
            **{name: dict(zip(result.zones, values[:, -1], strict=True)) for name, values in ends.items()},
            **({"p_arrival": ranked.p_arrival, "p_introduction": yearly._asdict()} if ranked else {}),
        },
        inputs=ranked.files if ranked else (),
        tables={"freedom": result.to_frame(), "zones": result.by_zone()} | searched,
        report=report,
    )


COMMANDS = (
    Command("monitor survey-size", SizeSurvey, size_survey),
    Command("monitor freedom", ShowFreedom, show_freedom),
)
