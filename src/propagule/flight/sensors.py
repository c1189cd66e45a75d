"""Which columns of a weather file hold what, in which units, and which of their values cannot be true."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from propagule.arrays import Floats
from propagule.errors import InputError, refuse
from propagule.text import counted, listing, name_key, suggestion


@dataclass(frozen=True)
class Quantity:
    title: str
    names: str
    """A pattern for its headings, without their units and processing."""
    units: Mapping[str, tuple[float, float]]
    """For each unit, with its other spellings after bars: what to add, and then what to multiply by."""
    limits: tuple[float, float]
    """In the first unit, which is the one that results are in. Loggers' error codes, such as -7999, lie outside."""

    def conversion(self, unit: str) -> tuple[float, float] | None:
        key = _bare(unit)
        return next((change for names, change in self.units.items() if key in map(_bare, names.split("|"))), None)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Headings such as AirTC_Avg, max_temp, wind_speed_10m or Humidity_2."""
        units = "|".join(re.escape(_bare(unit)) for names in self.units for unit in names.split("|"))
        return re.compile(
            rf"(?P<first>max|min|mean|avg)?(?:{self.names})(?:\d+m)?(?P<unit>{units})??{_PROCESSING}"
            rf"(?P<last>{units})?(?P<sensor>\d|s?[lu])?"
        )

    @property
    def unit_names(self) -> list[str]:
        return [names.split("|")[0] for names in self.units]


_TEMPERATURE = Quantity(
    "temperature",
    r"(air|asp|ambient|outside)?temp(erature)?(air)?|airt|tair|ta|t2m",
    {
        "C|deg C|degrees C|celsius|deg celsius|degrees celsius|oC": (0, 1),
        "F|deg F|degrees F|fahrenheit|deg fahrenheit|degrees fahrenheit|oF": (-32, 5 / 9),
        "K|deg K|kelvin": (-273.15, 1),
    },
    (-90, 60),
)
QUANTITIES = {
    "temp": _TEMPERATURE,
    "temp_max": _TEMPERATURE,
    "temp_min": _TEMPERATURE,
    "rh": Quantity(
        "humidity",
        r"(air)?rh|(rel|relative)?hum(idity)?",
        {"%|percent|pct|% RH": (0, 1), "fraction": (0, 100)},
        (0, 110),
    ),
    "wind": Quantity(
        "wind speed",
        r"wind(speed|spd)?|ws|wspd",
        {
            "m/s|ms|mps|m s-1|m/sec|meters/second|metres/second|meter/second": (0, 1),
            "km/h|kmh|kph|km/hr|km h-1|kilometers/hour|kilometres/hour": (0, 1 / 3.6),
            "mph|mi/h|mp/h|miles/hour": (0, 0.44704),
            "knots|knot|kn|kt|kts": (0, 1852 / 3600),
        },
        (0, 90),
    ),
    "par": Quantity(
        "light",
        r"par(den)?|ppfd",
        {
            "umol/m2/s|umol/s/m2|umol m-2 s-1|umol photons m-2 s-1|umol|uE/m2/s": (0, 1),
            "mmol/m2/s|mmol/s/m2": (0, 1000),
        },
        (-20, 3500),
    ),
    "rain": Quantity(
        "rain",
        r"precip(itation)?|rain(fall|amount)?|prcp",
        {"mm|millimeters|millimetres": (0, 1), "in|inch|inches": (0, 25.4), "cm": (0, 10)},
        (0, 400),
    ),
}
_BRACKETS = r"\s*[(\[]([^()\[\]]*[^()\[\]\d][^()\[\]]*)[)\]]\s*$"
_PROCESSING = r"(?P<how>avg|mean|max|min|tot|total|sum|smp|s?wvt|wvc)?"
# What each variable may be, best first. A logger's sample of a rain counter is not a total.
_SUITS = {"temp_max": ["max"], "temp_min": ["min"], "rain": ["tot", "total", "sum", ""]}
_MEANS = ["avg", "mean", "", "smp", "wvc", "wvt", "swvt"]


@dataclass(frozen=True)
class Heading:
    text: str
    unit: str = ""
    processing: str = ""
    """The unit and processing are those of a logger file's third and fourth lines."""


@dataclass(frozen=True)
class Sensor:
    """A column that holds one of the QUANTITIES."""

    variable: str
    position: int
    heading: str
    unit: str
    """Empty if neither the file nor the user states it."""
    averaged: bool


def find_sensors(
    headings: Sequence[Heading], *, source: str, columns: Mapping[str, str], units: Mapping[str, str]
) -> list[Sensor]:
    """The column of each variable that the file has. `columns` and `units` are the user's own, by variable."""
    sensors: dict[str, Sensor] = {}
    faults = []
    for variable in QUANTITIES:
        fits = [
            (rank, Sensor(variable, position, heading.text, unit, heading.processing.lower() == "avg"))
            for position, heading in enumerate(headings)
            for rank, unit in [_reading(heading, variable, columns.get(variable))]
            if rank is not None
        ]
        if variable in ("temp_max", "temp_min") and "temp" in columns and variable not in columns:
            fits = [fit for fit in fits if _stem(fit[1].heading) == _stem(columns["temp"])]
        best = [sensor for rank, sensor in fits if rank == min(rank for rank, _ in fits)]
        if len(best) > 1:
            faults.append(
                f"{source}: {listing(each.heading for each in best)} could each be the {QUANTITIES[variable].title}. "
                f'Choose one, as in --column "{variable}={best[0].heading}".'
            )
        if best:
            sensors[variable] = best[0]
    refuse(faults)
    return [_with_unit(sensor, units, source) for sensor in sensors.values()]


def names_a_variable(cell: str) -> bool:
    return any(_reading(Heading(cell), variable, None)[0] is not None for variable in QUANTITIES)


def _bare(unit: str) -> str:
    return re.sub(r"[\^°.*·()]", "", name_key(unit).replace("μ", "u").replace("−", "-"))


def _stem(heading: str) -> str:
    return re.sub(r"avg|mean|max|min|smp", "", name_key(heading))


def _reading(heading: Heading, variable: str, chosen: str | None) -> tuple[tuple[int, int] | None, str]:
    """How well a heading suits a variable (lower is better, None not at all), and the unit that it states."""
    quantity = QUANTITIES[variable]
    bracketed = re.search(_BRACKETS, heading.text)
    name = name_key(re.sub(r"\(\d+\)$", "", re.sub(_BRACKETS, "", heading.text)))
    parts = quantity.pattern.fullmatch(_bare(name))
    unit = (
        heading.unit.strip("-–")
        or (bracketed[1] if bracketed else "")
        or (parts and (parts["unit"] or parts["last"]))
        or ""
    )
    if chosen is not None:
        fits = name_key(chosen) in (name_key(heading.text), name)
        return (0, 0) if fits else None, unit or _unit_among_words(heading.text, quantity)
    if parts is None:
        return None, unit
    how = heading.processing.lower() or parts["first"] or parts["how"] or ""
    suits = _SUITS.get(variable, _MEANS)
    if how not in suits:
        return None, unit
    # Of Temperature and Temperature2, the first is the main sensor.
    return (-1, 0) if name == name_key(variable) else (bool(parts["sensor"]), suits.index(how)), unit


def _unit_among_words(heading: str, quantity: Quantity) -> str:
    """The unit in a heading of no known form, such as "Mast 2 speed, km/h" or "Spd_kph_10"."""
    words = re.split(r"[\s_,;:]+", heading)[1:]
    # Before other words, these are more likely English or a sensor's letter.
    stated = (word for word in words if word is words[-1] or word.lower() not in ("in", "c", "f", "k"))
    return next((word for word in stated if quantity.conversion(word)), "")


def _with_unit(sensor: Sensor, units: Mapping[str, str], source: str) -> Sensor:
    quantity, family = QUANTITIES[sensor.variable], sensor.variable.split("_")[0]
    unit = units.get(sensor.variable, units.get(family, sensor.unit))
    # Loggers often label a light sensor with the millivolts that it gave before its multiplier.
    if unit and quantity.conversion(unit) is None and (family, _bare(unit)) != ("par", "mv"):
        raise InputError(
            f'{source}, column "{sensor.heading}": "{unit}" is not a unit of {quantity.title} that can be converted. '
            f"Say which it is, as in --unit {family}={quantity.unit_names[0]}, or leave the column out with "
            f"--column {sensor.variable}=none. {suggestion('', quantity.unit_names)}"
        )
    return replace(sensor, unit=unit)


def measured(values: Floats, sensor: Sensor, source: str) -> tuple[Floats, list[str]]:
    """The values in the standard unit, with NaN for error codes and the impossible, and cautions about them."""
    quantity, place = QUANTITIES[sensor.variable], f'{source}, column "{sensor.heading}"'
    conversion, cautions = quantity.conversion(sensor.unit), []
    shift, scale = conversion or (0, 1)
    standard = values if (shift, scale) == (0, 1) else (values + shift) * scale
    bad = (standard < quantity.limits[0]) | (standard > quantity.limits[1])
    if standard is not values:
        bad |= values <= -99
    if sensor.variable == "rain" and _only_rises(standard[:50_000][~bad[:50_000]]):
        raise InputError(
            f"{place} rises and seldom falls, like a running total. Give each record's own rain, or leave the column "
            "out with --column rain=none."
        )
    if conversion is None:
        _check_unstated(values, sensor, place)
        if sensor.unit:
            cautions.append(f"{place} is labelled {sensor.unit}, but was taken as {quantity.unit_names[0]}.")
    if bad.any():
        codes = listing((f"{value:g}" for value in np.unique(values[bad])), most=3)
        cautions.append(
            f"{place}: error codes or impossible values ({codes}) were taken as missing in "
            f"{counted(int(bad.sum()), 'record')}."
        )
        standard = np.where(bad, np.nan, standard)
    return standard, cautions


def _only_rises(rain: Floats) -> bool:
    """Showers ease as often as they build. A total falls only to nothing, when it is reset."""
    changes = np.diff(rain)[(rain[:-1] > 0) & (rain[1:] > 0)]
    return bool((changes > 0).sum() > 10 + 5 * (changes < 0).sum())


def _check_unstated(values: Floats, sensor: Sensor, place: str) -> None:
    """Refuse values that show by their size that they are not in the standard unit."""
    sample = values[:: len(values) // 20_000 + 1]
    sample = sample[(sample > -90) & (sample < 400)]
    if not len(sample):
        return
    family = sensor.variable.split("_")[0]
    if family == "temp" and (sample > 55).mean() > 0.05:
        found, unit = "too warm for degrees Celsius", "K" if np.median(sample) > 200 else "F"
    elif family == "rh" and 0 < sample.max() <= 1.1:
        found, unit = "too low for percentages", "fraction"
    else:
        return
    raise InputError(
        f"{place}: values up to {sample.max():g} are {found}. State the unit, as in --unit {family}={unit}."
    )
