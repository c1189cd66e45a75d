"""Where a weather file keeps its times, sites and variables, as its first lines tell."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest

import numpy as np

from propagule.errors import InputError
from propagule.flight.clocks import MINUTE, Zone
from propagule.flight.sensors import Heading, Sensor, find_sensors, names_a_variable
from propagule.text import name_key

TOA5_LINES = 4
_ZONE = r"(?:utc|gmt)(?:[+−-]\d{1,2}(?::?\d\d)?)?"
_TIME = rf"(?:(hourstart)|hourend|(?:valid|local|date)?time(?:stamp)?(?:local|start|end)?)[,(\[]?(?:{_ZONE})?[)\]]?"


@dataclass(frozen=True)
class Wanted:
    """What to take from weather files."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Headings that the user chose, by variable, or for time or site."""
    units: Mapping[str, str] = field(default_factory=dict)
    numbers: Sequence[str] = ()
    labels: Sequence[str] = ()
    """Further columns of numbers and of text, taken if they are there."""


@dataclass(frozen=True)
class Layout:
    names: list[str]
    lines: int
    """The lines above the first record."""
    time: int
    date: int | None
    site: int | None
    """Positions of columns."""
    opens: bool
    utc_offset: float | None
    """Minutes ahead of UTC, if the heading or the lines above it state them."""
    station: str | None
    """The name in a logger file's first line."""
    sensors: list[Sensor]
    numbers: dict[str, int]
    labels: dict[str, int]

    @property
    def positions(self) -> dict[str, int]:
        """Of the columns to be read, by the names that they are given."""
        site = {} if self.site is None else {"site": self.site}
        sensors = {sensor.variable: sensor.position for sensor in self.sensors}
        return {"time": self.time, **site, **sensors, **self.numbers, **self.labels}


def find_layout(head: list[list[str]], source: str, wanted: Wanted) -> Layout | None:
    """The layout, if one of these rows is a header with a time and some weather."""
    head = [[cell.strip() for cell in row] for row in head]
    chosen = {name_key(heading) for variable, heading in wanted.columns.items() if variable not in ("time", "site")}
    for index, names in enumerate(head):
        keys = [name_key(name) for name in names]
        time = _time_column(keys, wanted.columns.get("time"))
        above = next((row for row in reversed(head[:index]) if any(row)), [])
        logger = above[:1] == ["TOA5"]
        if time is None or not (logger or chosen & set(keys) or any(map(names_a_variable, names))):
            continue
        below = head[index + 1 : index + 3] if logger else head[index + 1 : index + 2]
        if logger and len(below) < 2:
            raise InputError(f"{source} ends within its {TOA5_LINES} header lines. Download it again.")
        if not logger and not (below and _states_units(below[0], time)):
            below = []
        headings = [Heading(*cells) for cells in zip_longest(names, *below, fillvalue="")]
        sites = [name_key(wanted.columns["site"])] if "site" in wanted.columns else ["site", "siteid", "station"]
        return Layout(
            names,
            lines=index + 1 + len(below),
            time=time,
            date=keys.index("date") if "date" in keys and keys.index("date") != time else None,
            site=next((keys.index(key) for key in sites if key in keys), None),
            opens=bool(re.search("start|begin", keys[time])),
            utc_offset=_stated_offset(headings[time], head[:index]),
            station=[*above, ""][1] if logger else None,
            sensors=find_sensors(headings, source=source, columns=wanted.columns, units=wanted.units),
            numbers={name: keys.index(name_key(name)) for name in wanted.numbers if name_key(name) in keys},
            labels={name: keys.index(name_key(name)) for name in wanted.labels if name_key(name) in keys},
        )
    return None


def _time_column(keys: list[str], chosen: str | None) -> int | None:
    if chosen is not None:
        return keys.index(name_key(chosen)) if name_key(chosen) in keys else None
    fits = [(match, i) for i, key in enumerate(keys) if (match := re.fullmatch(_TIME, key))]
    return min(((not match[1], i) for match, i in fits), default=(False, None))[1]


def _states_units(row: list[str], time: int) -> bool:
    """A row of units has no time, and no cell that is a number."""
    timeless = len(row) > time and not re.search(r"\d\d[-/.:]", row[time])
    return timeless and any(row) and not any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in row)


def _stated_offset(time: Heading, above: list[list[str]]) -> float | None:
    if stated := re.search(_ZONE, name_key(f"{time.text},{time.unit}")):
        return float(Zone.named(stated[0]).offsets(np.zeros(1, "M8[us]"))[0] / MINUTE)
    # Open-Meteo's downloads give their offset in a small table above the header.
    for names, values in pairwise(above):
        if re.fullmatch(r"-?\d+", seconds := dict(zip(names, values, strict=False)).get("utc_offset_seconds", "")):
            return int(seconds) / 60
    return None
