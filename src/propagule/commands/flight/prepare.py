"""``flight prepare``."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.flight.weather import WeatherFileSettings, dates_alone, read_sites
from propagule.commands.settings import Listed, Workers
from propagule.errors import InputError
from propagule.text import counted, listing, name_key

if TYPE_CHECKING:
    from propagule.files.tables import Table
    from propagule.flight.catches import TrapLog
    from propagule.flight.preparation import Prepared
    from propagule.report.page import Report


class Prepare(WeatherFileSettings):
    """Turn logger files or weather tables, sites and trap catches into the hourly table that `flight fit` reads."""

    MAIN = ("weather", "sites", "catches", "counts")

    weather: Listed[Path] = Field(
        min_length=1,
        description="Campbell TOA5 files, or tables with site, time, temp and any of rh, wind, par and rain. Give a "
        "folder of them, or put commas between. Each time ends its record's interval.",
    )
    sites: Path = Field(description="Table with site, latitude, longitude and tz, such as Pacific/Auckland.")
    catches: Path | None = Field(
        None,
        description="Table with site, hour_start, a column of counts for each species, and perhaps hour_end, trap "
        "and fault.",
    )
    counts: Listed[str] = Field(
        (), title="Columns of catches", description="The catches' columns of counts. By default, all that hold numbers."
    )
    unlisted: Literal["untrapped", "zero"] | None = Field(
        None,
        title="Hours that are not listed",
        description="What the hours between a trap's rows were: untrapped, or zero if only catches are listed. By "
        "default they were untrapped, and you are asked if that looks doubtful.",
    )
    faults: Path | None = Field(
        None, title="Trap faults", description="Table with the site, start and end of each trap fault."
    )
    season_start: str = Field(
        "01-01",
        description="Month and day on which the season starts, such as 07-01 in the south. The day of the year then "
        "counts on past 365, and does not break on 1 January.",
    )
    keep: Listed[str] = Field(
        (), title="Columns to copy", description="Columns of the sites or catches to copy, such as region or trap_type."
    )
    min_coverage: float = Field(
        0,
        ge=0,
        le=1,
        title="Least coverage",
        description="Leave a value empty if its records cover less than this share of the hour.",
    )
    drop_suspects: bool = Field(False, description="Empty the catches that are listed as implausible.")
    workers: Workers = None


def prepare(settings: Prepare) -> Output:
    from propagule.files.tables import Column
    from propagule.files.weather import read_weather, weather_files
    from propagule.flight.preparation import prepare_hours
    from propagule.parallel import run_jobs, sent_to

    sites = read_sites(settings.sites, settings, [Column(name, required=False) for name in settings.keep])
    catches, counts, cautions = (
        (None, [*settings.counts], []) if settings.catches is None else _catches(settings.catches, settings)
    )
    faults = None if settings.faults is None else _faults(settings.faults, settings)
    others = {path.resolve() for path in (settings.sites, settings.catches, settings.faults) if path}
    files = [
        path for path in weather_files(settings.weather) if path in settings.weather or path.resolve() not in others
    ]
    read = partial(read_weather, wanted=settings.wanted(), options=settings.reading)
    # The files are on this computer, so reading them is not work for a cluster.
    with sent_to(None):
        weather = run_jobs(read, files, workers=settings.workers, label="Weather files")
    settings.check_found(weather)
    chosen = settings.model_dump(include={"keep", "unlisted", "season_start", "min_coverage", "drop_suspects"})
    prepared = prepare_hours(weather, sites, catches, counts=counts, faults=faults, workers=settings.workers, **chosen)

    def report() -> Report:
        from propagule.report.flight.preparation import preparation_report

        return preparation_report(prepared)

    hours = prepared.hours
    return Output(
        answer=_answer(prepared),
        cautions=[*cautions, *prepared.cautions],
        figures={
            "hours": len(hours),
            "sites": hours["site"].n_unique(),
            "records": prepared.records,
            "repeated_records": prepared.repeats,
            "mean_coverage": hours["coverage"].mean(),
            "hours_with_trap_fault": len(prepared.faulty),
            "suspect_catches": len(prepared.suspects),
            "catches": {name: hours[name].sum() for name in prepared.counts},
        },
        tables={"hours": prepared.to_frame(), "columns": prepared.sensors}
        | ({"suspects": prepared.suspects, "faults": prepared.faulty} if prepared.counts else {}),
        inputs=files,
        report=report,
    )


def _catches(path: Path, settings: Prepare) -> tuple[TrapLog, list[str], list[str]]:
    """The catches, their columns of counts, and cautions."""
    import polars as pl

    from propagule.files.tables import Column, read_table

    columns = [
        Column("site", required=False, gaps=False),
        Column("hour_start", "datetime", gaps=False, aliases=("start", "start_time", "time", "datetime", "timestamp")),
        Column("hour_end", "datetime", required=False, gaps=False, aliases=("end", "end_time", "emptied")),
        Column("trap", required=False, aliases=("trap_id",)),
        Column("fault", required=False, aliases=("trap_fault", "faulty")),
        *(Column(name, required=False) for name in settings.keep),
    ]
    counts, cautions = list(settings.counts), []
    if not counts:
        table = read_table(path, columns, settings.reading)
        numeric = table.cells.select(
            pl.all().cast(pl.String).str.contains(r"^[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?$").mean().fill_null(0)
        )
        counts = [
            heading for heading in table.unused if numeric[heading][0] > 0.5 and not heading.startswith("column ")
        ]
    table = read_table(path, [*columns, *(Column(name, "integer", minimum=0) for name in counts)], settings.reading)
    if any(name_key(name) == "species" and table.cells[name].drop_nulls().n_unique() > 1 for name in table.unused):
        raise InputError(f"{table.source} has several species in one column. Give each a column of counts of its own.")
    if table.unused:
        cautions.append(
            f'{table.source}: these columns were not used: {listing(table.unused)}. Trap faults go in a column "fault".'
        )
    if "start" not in name_key(heading := table.headings["hour_start"]):
        cautions.append(f'{table.source}: "{heading}" was taken as the start of each hour of trapping, not its end.')
    return _trap_log(table), counts, cautions


def _faults(path: Path, settings: Prepare) -> TrapLog:
    import polars as pl

    from propagule.files.tables import Column, read_table

    columns = [Column("site", required=False), *(Column(end, "datetime", gaps=False) for end in ("start", "end"))]
    table = read_table(path, columns, settings.reading)
    # A fault that ends on a date may have lasted all that day.
    ends = pl.col("end") + pl.duration(days=pl.lit(dates_alone(table, "end")).cast(pl.Int64))
    return _trap_log(replace(table, frame=table.frame.with_columns(ends)))


def _trap_log(table: Table) -> TrapLog:
    from propagule.flight.catches import TrapLog
    from propagule.flight.weather_tables import OFFSET

    offsets = (minutes.alias(f"{name} {OFFSET}") for name, minutes in table.utc_offsets.items())
    return TrapLog(table.frame.with_columns(offsets), table.where)


def _answer(prepared: Prepared) -> str:
    read = prepared.sensors.unique(["variable", "column", "unit"], maintain_order=True).rows()
    columns = (f'{name} from "{column}"' + f" in {unit}" * bool(unit) for _, name, column, unit in read)
    lines = [prepared.headline(), f"Read {listing(columns)}."]
    if prepared.repeats:
        lines.append(f"Downloads overlap: {counted(prepared.repeats, 'repeated record')} counted only once.")
    for name in prepared.counts:
        catch = prepared.hours[name]
        lines.append(f'"{name}": {catch.sum():,} caught, in {(catch > 0).sum():,} of {counted(catch.count(), "hour")}.')
    if len(prepared.faulty):
        lines.append(f"Left out for trap faults: {counted(len(prepared.faulty), 'hour')}.")
    return "\n".join(lines)


COMMANDS = (Command("flight prepare", Prepare, prepare),)
