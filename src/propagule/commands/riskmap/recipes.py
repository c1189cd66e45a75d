"""How a layer is made. The keys of a layer in a map file and the flags of `riskmap layer` are declared here."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainSerializer

from propagule.commands.settings import Listed, Named, TableSettings
from propagule.text import counted, listing, name_key


def _on_earth(point: tuple[float, ...]) -> tuple[float, ...]:
    if abs(point[0]) > 360 or abs(point[1]) > 90:
        raise ValueError("it is off the Earth, so give longitude, then latitude, in degrees")
    return point


Kind = Literal["raster", "density", "within", "cover", "area", "regions", "formula", "niche"]
Month = Annotated[int, Field(ge=1, le=12)]
Positive = Annotated[float, Field(gt=0)]
Bound = Annotated[float, Field(allow_inf_nan=True), PlainSerializer(lambda x: x if math.isfinite(x) else str(x))]
Wanted = Annotated[Listed[str], BeforeValidator(lambda given: [given] if isinstance(given, int | float) else given)]
LonLat = Annotated[Listed[float], Field(min_length=2, max_length=2), AfterValidator(_on_earth)]

_FEATURES = "file crs layer where"
_NEEDS = {"density": "radius_km", "within": "radius_km", "regions": "value", "formula": "formula"}
_OWN_KEYS = {
    "raster": "file crs grid variable band months statistic years first_month resample nodata add multiply soft",
    "density": f"{_FEATURES} grid points radius_km weight",
    "within": f"{_FEATURES} grid points radius_km",
    "cover": f"{_FEATURES} grid",
    "area": f"{_FEATURES} cells",
    "regions": f"{_FEATURES} cells value table key",
    "formula": "formula",
    "niche": f"{_FEATURES} points predictors categorical study_area background features regularisation replicates "
    "percentile folds block_km",
}


class Recipe(TableSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Kind = Field(
        "raster",
        title="Kind of layer",
        description="raster: its values, or a season of them; density: of points or lines; within: 1 near features; "
        "cover: percent of each cell in polygons; area: 1 in polygons; regions: a value for each polygon; "
        "formula: from other layers. A niche is for map files; alone, use `riskmap niche`.",
    )
    radius_km: Positive | None = Field(
        None, title="Radius (km)", description="For density and within: how far each feature reaches."
    )
    months: Listed[Month] = Field((), description="The months of a season, as numbers, such as 12,1,2.")
    statistic: Literal["mean", "day_weighted_mean", "sum"] | None = Field(
        None, description="How the months of a season are combined."
    )
    formula: str | None = Field(None, description='For a formula: such as "rain >= 500 and temp > 11".')
    value: str | None = Field(None, description="For regions: the column of values, in the table or else the polygons.")
    key: str | None = Field(None, description="For regions: the column that names them in both polygons and table.")
    terciles: Literal["nonzero", "all"] | None = Field(
        None,
        description="Classes cut at percentiles 33 and 67. With nonzero, zero is a fourth class, and is not ranked.",
    )
    breaks: Listed[Bound] = Field(
        (),
        description="Fixed breaks between classes, each belonging to the class above; the outer bounds may be added.",
    )
    states: Listed[str] = Field((), description="Names of the classes, from the lowest values to the highest.")
    fill_km: Positive | None = Field(
        None, title="Fill gaps within (km)", description="Fill each missing cell from the nearest within this distance."
    )
    crs: str | None = Field(
        None,
        title="Coordinate system",
        description="The coordinate system of a file that states none, such as EPSG:4326.",
    )
    where: Named[Wanted] = Field(
        {}, title="Keep only", description="Keep only the features with one of these values, as COLUMN=A,B."
    )
    points: Named[LonLat] = Field({}, description="Points to add, as NAME=LONGITUDE,LATITUDE.")
    weight: str | None = Field(None, description="For density: the column of weights.")
    cells: Literal["touched", "centre"] = Field(
        "touched",
        description="For area and regions: every cell that a polygon touches, or those whose centre it holds.",
    )
    layer: str | None = Field(None, description="The layer of a GeoPackage that has several.")
    variable: str | None = Field(None, description="The variable of a NetCDF file that has several.")
    band: str | None = Field(None, description="The band, by name or number, of a raster that has several.")
    years: Listed[int] = Field((), description="The first and last year of a time series to use, such as 1991,2020.")
    first_month: str | None = Field(
        None, pattern=r"^\d{4}-(0[1-9]|1[0-2])$", description="Of a monthly series whose bands have no dates: 2001-01."
    )
    resample: Literal["nearest", "bilinear", "mean"] | None = Field(
        None,
        description="How a raster is read on another grid; codes need nearest. By default nearest, but mean for "
        "measurements that are much finer than the grid.",
    )
    nodata: float | None = Field(
        None, title="No-data value", description="A value that means no data, if the raster does not declare it."
    )
    multiply: float = Field(1, description="Multiplies a raster's values, to change their units.")
    add: float = Field(0, description="Is added after that: -273.15 turns kelvin into degrees Celsius.")
    units: str | None = Field(None, description="The units of the finished layer, for the report and the file.")

    def faults(self, spell: Callable[[str], str]) -> Iterator[str]:
        """Keys that do not go together. `spell` gives a key as the user writes it."""
        for key in sorted(self.model_fields_set):
            kinds = [kind for kind, keys in _OWN_KEYS.items() if key in keys.split()]
            if kinds and self.kind not in kinds:
                yield f"{spell(key)} is for {listing(kinds)} layers, but {spell('kind')} is {self.kind}. Change one."
        if (needed := _NEEDS.get(self.kind)) and getattr(self, needed) is None:
            yield f"{spell(needed)} is missing. {Recipe.model_fields[needed].description}"
        if (self.months or self.years or self.first_month) and not self.statistic:
            yield f"{spell('statistic')} is missing. Say whether the months make a mean or a sum."
        if self.statistic and self.band:
            yield f"{spell('band')} picks one band, but {spell('statistic')} combines months. Keep one."
        if len(set(self.months)) < len(self.months):
            yield f"{spell('months')} repeats a month. Give each once."
        if self.years and (len(self.years) != 2 or not 0 < self.years[0] <= self.years[1] < 10_000):
            yield f"{spell('years')} must be the first year and the last, such as 1991,2020."
        yield from self._class_faults(spell)

    def _class_faults(self, spell: Callable[[str], str]) -> Iterator[str]:
        count = len(self.states)
        if self.terciles and self.breaks:
            yield f"{spell('terciles')} and {spell('breaks')} both make classes. Keep one."
        elif self.terciles and count not in (0, wanted := 3 + (self.terciles == "nonzero")):
            yield f"{spell('states')} has {counted(count, 'name')}, but these terciles make {wanted} classes."
        elif self.breaks and count not in {len(self.breaks) + 1, len(self.breaks) - 1} - {0}:
            yield (
                f"{spell('states')} has {counted(count, 'name')} for {counted(len(self.breaks), 'break')}. Name each "
                "class, lowest first: one more than the breaks, or one fewer if they include the outer bounds."
            )
        if len(set(map(name_key, self.states))) < count:
            yield f"{spell('states')} repeats a name. Give each class its own."
        if any(map(math.isnan, self.breaks)) or not all(low < high for low, high in pairwise(self.breaks)):
            yield f"{spell('breaks')} must rise from each to the next."
