"""The command that sums degree-days and sets a threshold for each bout."""

from __future__ import annotations

import datetime
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, Listed, TableSettings
from propagule.errors import InputError
from propagule.text import listing, suggestion

if TYPE_CHECKING:
    from propagule.monitor.phenology import DegreeDays, HeatModel, ThresholdTrajectory
    from propagule.report.page import Report

_NEED_CURVE = ("economic_threshold", "bout_dates", "bout_degree_days", "first_bout", "bouts", "traps_set", "timing_sd")


class SumDegreeDays(TableSettings):
    """Sum degree-days from daily weather. With --curve, set the action threshold for each sampling bout."""

    MAIN = ("unit", "pest", "lower", "upper", "biofix", "targets", "curve")

    weather: Argument = Field(
        description="Table with a row a day: date, temp_min, temp_max. Earlier years in it project the season ahead."
    )
    unit: Literal["C", "F"] = Field(
        title="Temperature unit", description="The unit of the weather, the thresholds and all degree-days."
    )
    lower: float | None = Field(
        None, title="Lower threshold", description="The lower development threshold, or base temperature."
    )
    upper: float | None = Field(
        None, title="Upper threshold", description="The upper development threshold, if the pest model has one."
    )
    pest: Literal["codling-moth", "navel-orangeworm"] | None = Field(
        None, description="Take both thresholds from this preset."
    )
    biofix: datetime.date | None = Field(
        None,
        title="First day (biofix)",
        description="The first day counted, such as 2025-04-20. For weather of one year, by default 1 January.",
    )
    method: Literal[
        "single-sine", "double-sine", "single-triangle", "double-triangle", "average", "clipped-average"
    ] = Field("single-sine", description="Use the method that the pest model names.")
    cutoff: Literal["horizontal", "intermediate", "vertical"] = Field(
        "horizontal", description="Above the upper threshold, development levels off, slows or stops."
    )
    targets: Listed[Annotated[float, Field(gt=0)]] = Field(
        (), title="Degree-day totals", description="Degree-day totals whose dates you want, with commas between."
    )
    curve: Path | None = Field(
        None,
        title="Seasonal curve",
        description="Table with degree_days and one of: threshold; abundance (the population, on any scale); "
        "emerged (the cumulative share of the season's trap catch).",
    )
    economic_threshold: float | None = Field(
        None, gt=0, description="The highest tolerable count per unit at peak abundance, or season's catch per trap."
    )
    first_bout: datetime.date | None = Field(None, description="The date of the first of evenly spaced bouts.")
    bouts: int | None = Field(None, ge=1, le=366, description="The number of evenly spaced bouts.")
    every: int = Field(7, ge=1, le=366, title="Days between bouts", description="Days between evenly spaced bouts.")
    bout_dates: Listed[datetime.date] = Field((), description="Or the date of each bout, with commas between.")
    bout_degree_days: Listed[float] = Field((), description="Or the degree-days of each bout, with commas between.")
    traps_set: datetime.date | None = Field(None, description="When traps were put out, if after emergence began.")
    timing_sd: float | None = Field(
        None,
        ge=0,
        title="Doubt in the timing",
        description="How early or late the pest may run against the curve: a standard deviation in degree-days. "
        "By default 30 (C) or 54 (F). With 0 the timing is taken as known, and a plan can have a field sheet.",
    )
    fill_gaps: int = Field(0, ge=0, description="Interpolate runs of up to this many missing days.")
    until: datetime.date | None = Field(None, description="The last day of weather to use.")
    site: str | None = Field(None, description="The site to use, if the table has several.")


def _model(settings: SumDegreeDays) -> HeatModel:
    from propagule.monitor.phenology import HeatModel

    if settings.pest and settings.lower is None and settings.upper is None:
        model = HeatModel.for_pest(settings.pest, unit=settings.unit)
    elif settings.lower is not None and not settings.pest:
        model = HeatModel(lower=settings.lower, upper=settings.upper, unit=settings.unit)
    else:
        raise InputError("Give the development thresholds one way: --lower (with any --upper), or --pest.")
    return replace(model, method=settings.method, cutoff=settings.cutoff)


def _season(settings: SumDegreeDays) -> DegreeDays:
    import numpy as np

    from propagule.files.tables import Column, read_table
    from propagule.monitor.phenology import degree_days

    model = _model(settings)
    columns = [
        Column("date", "date", gaps=False, aliases=("day",)),
        Column("temp_min", "number", aliases=("tmin", "min_temp", "min", "minimum")),
        Column("temp_max", "number", aliases=("tmax", "max_temp", "max", "maximum")),
        Column("site", required=settings.site is not None, gaps=False, aliases=("station",)),
    ]
    table = read_table(settings.weather, columns, settings.reading)
    sites = table.frame["site"].unique(maintain_order=True).to_list() if "site" in table.frame else []
    if settings.site is None and len(sites) > 1:
        raise InputError(f"{table.source} has the sites {listing(sites)}. Choose one with --site.")
    if settings.site is not None and settings.site not in sites:
        raise InputError(f'{table.source} has no site "{settings.site}". {suggestion(settings.site, sites)}')
    rows = np.flatnonzero(table.frame["site"] == settings.site) if settings.site else np.arange(len(table.frame))
    dates, low, high = (table.frame[name].to_numpy()[rows] for name in ("date", "temp_min", "temp_max"))
    span = settings.model_dump(include={"biofix", "until", "fill_gaps"})
    return degree_days(dates, low, high, model, **span, where=lambda index: table.where(int(rows[index])))


def _bout_dates(settings: SumDegreeDays) -> tuple[datetime.date, ...]:
    first, bouts = settings.first_bout, settings.bouts
    ways = bool(first or bouts) + bool(settings.bout_dates) + bool(settings.bout_degree_days)
    if ways != 1 or bool(first) != bool(bouts):
        raise InputError(
            "Say when the bouts are, one way: --first-bout with --bouts, --bout-dates, or --bout-degree-days."
        )
    if first and bouts:
        return tuple(first + datetime.timedelta(settings.every * bout) for bout in range(bouts))
    return settings.bout_dates


def _trajectory(settings: SumDegreeDays, season: DegreeDays) -> ThresholdTrajectory | None:
    from propagule.files.tables import Column, read_table
    from propagule.monitor.phenology.thresholds import Kind, threshold_trajectory

    if settings.curve is None:
        if given := [settings.flag(name) for name in _NEED_CURVE if getattr(settings, name)]:
            raise InputError(f"Add --curve, the table that thresholds come from, or leave out {listing(given)}.")
        return None
    values = (
        Column(kind, "number", required=False, gaps=False, minimum=0, proportion=kind == "emerged")
        for kind in get_args(Kind)
    )
    heat = Column("degree_days", "number", gaps=False, minimum=0, aliases=("degree-days", "dd", "gdd"))
    table = read_table(settings.curve, [heat, *values], settings.reading)
    kinds: list[Any] = table.frame.columns[1:]
    if len(kinds) != 1:
        raise InputError(
            f"{table.source} needs exactly one of the columns {listing(get_args(Kind))}. Rename or delete."
        )
    return threshold_trajectory(
        season,
        table.frame["degree_days"].to_numpy(),
        table.frame[kinds[0]].to_numpy(),
        kind=kinds[0],
        bout_dates=_bout_dates(settings),
        **settings.model_dump(include={"economic_threshold", "bout_degree_days", "traps_set", "timing_sd"}),
    )


def sum_degree_days(settings: SumDegreeDays) -> Output:
    season = _season(settings)
    trajectory = _trajectory(settings, season)
    milestones = [season.reaching(total) for total in sorted(set(settings.targets))]
    answer = [season.headline(), *map(str, milestones)]
    cautions, tables = season.cautions(), {"degree_days": season.to_frame()}
    if trajectory:
        answer.append(trajectory.headline())
        cautions += trajectory.cautions()
        tables["thresholds"] = trajectory.to_frame()

    def report() -> Report:
        from propagule.report.monitor.degree_days import degree_days_report

        return degree_days_report(season, milestones, trajectory)

    def plain(value: object) -> object:
        return str(value) if isinstance(value, datetime.date) else value

    return Output(
        answer=" ".join(answer),
        cautions=cautions,
        figures={
            "degree_days": season.total,
            "model": vars(season.model),
            "biofix": plain(season.biofix),
            "last_day": plain(season.last_day),
            "days_interpolated": season.filled.sum(),
            "years_projected_from": len(season.outlook),
            "targets": [{name: plain(value) for name, value in each._asdict().items()} for each in milestones],
            "thresholds": trajectory and trajectory.thresholds,
            "timing_sd": trajectory and trajectory.timing_sd,
        },
        tables=tables,
        report=report,
    )


COMMANDS = (Command("monitor degree-days", SumDegreeDays, sum_degree_days),)
