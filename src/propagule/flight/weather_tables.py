"""Tables of weather and of sites, from files or from users' frames, as records and places."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from propagule.errors import InputError, refuse
from propagule.flight.clocks import FIRST_YEAR, LAST_YEAR, Times, Zone
from propagule.flight.hours import (
    Where,
    clock_times,
    column_names,
    frame_place,
    labels,
    numbers,
    require_columns,
    stated_offsets,
)
from propagule.flight.records import Records, Station, Weather
from propagule.flight.sensors import Heading, Sensor, find_sensors, measured
from propagule.flight.sun import Place
from propagule.frames import as_table
from propagule.text import listing, name_key, suggestion

OFFSET, ROW = "minutes ahead of UTC", "index of row"
SITE_COLUMNS = ("site", "latitude", "longitude", "tz", "weather_tz", "station")


@dataclass(frozen=True)
class Site:
    place: Place
    weather_zone: Zone | None = None
    """The zone of its weather records' times, if the user stated it."""
    station: str | None = None
    """Its name in weather files, if that is another."""
    traits: Mapping[str, Any] = field(default_factory=dict)
    """Its other cells in the table of sites."""

    def new_station(self) -> Station:
        return Station(self.place.zone, self.weather_zone)


def sites_of(frame: Any, *, weather_tz: str | None = None, where: Where = frame_place) -> dict[str, Site]:
    """Sites by name, from a frame with site, latitude, longitude and tz, and perhaps weather_tz and station."""
    columns = column_names(frame)
    require_columns(columns, SITE_COLUMNS[:4])
    table = polars_frame(frame, columns)
    latitudes, longitudes = numbers(table, ["latitude", "longitude"], where)
    sites, faults = {}, []
    for index, row in enumerate(table.iter_rows(named=True)):
        name, clock = str(row["site"]), row.get("weather_tz") or weather_tz
        try:
            if not row["tz"]:
                raise InputError("the time zone is missing, and is never guessed. Enter it, as in Pacific/Auckland.")
            if name in sites:
                raise InputError(f'the site "{name}" is listed twice. Keep one row for each site.')
            place = Place(float(latitudes[index]), float(longitudes[index]), Zone.named(str(row["tz"])))
            traits = {key: cell for key, cell in row.items() if key not in SITE_COLUMNS}
            station = None if row.get("station") is None else str(row["station"])
            sites[name] = Site(place, Zone.named(clock) if clock else None, station, traits)
        except InputError as error:
            faults.append(f"{where(index, None)}: {error}")
    refuse(faults)
    return sites


def site_named(name: str, sites: Mapping[str, Site]) -> str | None:
    """The site that a name in a table or a logger's file stands for."""
    if name in sites:
        return name
    fits = [own for own, site in sites.items() if name_key(name) in (name_key(own), name_key(site.station or own))]
    return fits[0] if len(fits) == 1 else None


def records_by_site(weather: Sequence[Weather], sites: Mapping[str, Site]) -> dict[str, list[Records]]:
    """Give each file's records to their site, in the order of `sites`."""
    found: dict[str, list[Records]] = {name: [] for name in sites}
    # A lone site takes files that name none, unless they come from several loggers.
    loggers = {each.names[0] for each in weather if each.records[0].logger}
    lone = next(iter(sites)) if len(sites) == 1 and len(loggers) <= 1 else None
    faults = []
    for each in weather:
        for records in each.records:
            names = each.names if records.site is None else (records.site,)
            fits = (site for name in names if (site := site_named(name, sites)) is not None)
            if (site := next(fits, lone if records.site is None else None)) is not None:
                found[site].append(records)
            elif records.site is None and not records.logger:
                faults.append(f'{records.source} does not say which site it is from. Add a column "site".')
            else:
                faults.append(
                    f'{records.source}: "{names[0]}" is not in the table of sites. Add it, or enter it in a column '
                    f'"station" beside its site. {suggestion(names[0], sites)}'
                )
    refuse(faults)
    return {name: files for name, files in found.items() if files}


def weather_of(frame: Any, *, others: Sequence[str] = (), categories: Sequence[str] = ()) -> Weather:
    """The records of a frame with time (or hour_start), perhaps site, and any of temp, rh, wind, par and rain."""
    columns, source = column_names(frame), "The weather"
    time = "hour_start" if "hour_start" in columns else "time"
    require_columns(columns, [time])
    sensors = find_sensors([Heading(name) for name in columns], source=source, columns={}, units={})
    if not sensors or not len(frame):
        raise InputError(f"{source} needs rows with any of temp, rh, wind, par and rain. It has {listing(columns)}.")
    names = {sensor.variable: sensor.heading for sensor in sensors} | {name: name for name in others if name in columns}
    table = timed(frame, time).rename({time: "time"}).with_row_index(ROW)
    table = table.with_columns(
        *map(pl.Series, names, numbers(frame, list(names.values()), frame_place)),
        *(labels(frame, name) for name in ("site", *categories) if name in columns),
    )
    if "site" in columns and table["site"].null_count():
        raise InputError(f"{frame_place(table['site'].is_null().arg_true()[0], 'site')}: enter the site's name.")
    return split_by_site([table], sensors, source=source, opens=time == "hour_start")


def split_by_site(
    blocks: Iterable[pl.DataFrame],
    sensors: Sequence[Sensor],
    *,
    source: str,
    opens: bool,
    station: str | None = None,
    file_name: str = "",
) -> Weather:
    """Each site's records in standard units. The blocks have time, perhaps site, and a column a variable."""
    parts: dict[str | None, list[pl.DataFrame]] = {}
    for block in blocks:
        for name, part in _by_site(block):
            parts.setdefault(name and unicodedata.normalize("NFC", name).strip(), []).append(part)
    records, cautions = [], []
    averaged = any(sensor.averaged for sensor in sensors if sensor.variable == "temp")
    for site in list(parts):
        table = pl.concat(parts.pop(site), how="diagonal_relaxed")
        clock = table["time"].to_numpy()
        _check_years(clock, source)
        own = table.drop("time", OFFSET, ROW, strict=False)
        values = {column.name: column.to_numpy() for column in own if column.dtype == pl.Float64}
        for sensor in sensors:
            place = source if site is None else f'{source}, site "{site}"'
            values[sensor.variable], found = measured(values[sensor.variable], sensor, place)
            cautions += found
        offsets, rows = (table[name].to_numpy() if name in table else None for name in (OFFSET, ROW))
        text = own.drop(list(values)) if own.width > len(values) else None
        records.append(Records(source, site, clock, values, offsets, opens, station is not None, averaged, text, rows))
    return Weather(records, sensors, cautions, (file_name,) if station is None else (station, file_name))


def _by_site(block: pl.DataFrame) -> list[tuple[str | None, pl.DataFrame]]:
    if "site" not in block:
        return [(None, block)]
    if (block["site"] == block["site"][0]).all():
        return [(block["site"][0], block.drop("site"))]
    return [(rows["site"][0], rows.drop("site")) for rows in block.partition_by("site")]


def _check_years(clock: Times, source: str) -> None:
    ticks = clock.view(np.int64)
    for year in np.array([ticks.min(), ticks.max()], "M8[us]").astype("M8[Y]").astype(int) + 1970:
        if not FIRST_YEAR <= year <= LAST_YEAR:
            raise InputError(f"{source} has a record from the year {year}. Correct its time, or delete it.")


def polars_frame(frame: Any, names: Sequence[str]) -> pl.DataFrame:
    """Columns of numbers or text from a polars or pandas frame."""
    if isinstance(frame, pl.DataFrame):
        return frame.select(frame[name] for name in names)
    table = as_table(frame)
    cells = {name: zip(table[name].to_list(), table[name].is_null().to_list(), strict=True) for name in names}
    return pl.DataFrame({name: [None if gap else cell for cell, gap in cells[name]] for name in names}, strict=False)


def timed(frame: Any, name: str) -> pl.DataFrame:
    """A frame's column as times on a clock, with their offsets from UTC if it states them."""
    clock, offsets = clock_times(frame, name).dt.cast_time_unit("us"), stated_offsets(frame, name)
    if clock.null_count():
        raise InputError(
            f"{frame_place(clock.is_null().arg_true()[0], name)}: the time is missing or unreadable. "
            "Write it like 2025-03-14 21:00."
        )
    if isinstance(as_table(frame)[name][0], str):
        seconds = labels(frame, name).str.extract(r"\d:\d\d:([\d.]+)").cast(pl.Float64).fill_null(0)
        clock += (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    return pl.DataFrame([clock] if offsets is None else [clock, offsets.alias(OFFSET)])
