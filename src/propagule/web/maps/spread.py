"""The sites of a spread forecast, a simulation or a comparison of scenarios, year by year."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from propagule.arrays import Floats, Ints
from propagule.commands.spread.saved import STANDARDISED
from propagule.errors import InputError
from propagule.files.tables import Column, read_table
from propagule.riskmap.grid import LONLAT, Grid, Values
from propagule.text import listing
from propagule.web.maps import legends
from propagule.web.maps.atlas import Choice, Map, Place, Row, View, degrees
from propagule.web.maps.results import TABLES, Result
from propagule.web.maps.surfaces import Frame, Tile, dot_steps

_CHANCES = {"p_invaded": "Chance of being invaded", "p_detected": "Chance of being detected"}
_SITE_COLUMNS = (
    Column("site_id", gaps=False),
    Column("name", required=False),
    *(Column(name, "number", required=False) for name in ("x_km", "y_km", "longitude", "latitude")),
    Column("size", "number", gaps=False),
    Column("first_detected", "integer"),
    Column("p_invaded_now", "number"),
)
_KNOWN = 2
"""Stands in place of the chance at a site where the pest has been found."""
_SPACING_SAMPLE = 2000


def _chance_legend() -> legends.Legend:
    plain = legends.probabilities((0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75))
    return replace(
        plain, labels=[*plain.labels, "already found"], colours=[*plain.colours, "#0072b2"], cuts=[*plain.cuts, _KNOWN]
    )


def _frame_and_points(sites: pl.DataFrame) -> tuple[Frame, Floats]:
    """Kilometres are drawn as they are, so they need no coordinate system."""
    planar = "x_km" in sites.columns
    axes = ["x_km", "y_km"] if planar else ["longitude", "latitude"]
    if not set(axes) <= set(sites.columns) or not np.isfinite(xy := sites.select(axes).to_numpy().astype(float)).all():
        raise InputError("sites.csv lacks the positions of some sites. Run the command again.")
    if not planar and np.ptp(xy[:, 0] % 360) + 1 < np.ptp(xy[:, 0]):
        # The sites lie on both sides of the 180th meridian.
        xy[:, 0] %= 360
    (left, bottom), (right, top) = xy.min(axis=0), xy.max(axis=0)
    km = (1, 1) if planar else Grid(LONLAT, left, (bottom + top + 1) / 2, 1, 1, 1, 1).cell_sides_km()
    frame = Frame.of((left, bottom, right, top), *km)
    return frame, frame.to_page(xy)


def _standing(score: float | None) -> str:
    """The model takes a gap as the mean, so the two cannot be told apart."""
    return f"{abs(score):.2g} SD {'above' if score > 0 else 'below'}" if score else "not known, or at the mean"


class SiteMaps:
    noun = "site"
    hint = "Where sites overlap, the highest shows. Zoom in to see them all."
    unknown = "unknown"

    def __init__(self, result: Result) -> None:
        path = result.file("sites.csv")
        self._covariates = [
            name for name in read_table(path, _SITE_COLUMNS).cells.columns if name.endswith(STANDARDISED)
        ]
        self._sites = read_table(path, [*_SITE_COLUMNS, *(Column(name, "number") for name in self._covariates)]).frame
        self.frame, self._xy = _frame_and_points(self._sites)
        self._tree = KDTree(self._xy)
        some = self._xy[:: math.ceil(len(self._xy) / _SPACING_SAMPLE)]
        self._spacing = float(np.median(self._tree.query(some, k=2)[0][:, 1]))
        self._known = self._sites["first_detected"].is_not_null().to_numpy()
        self._scenarios, self._years, self._chances = self._read_chances(result)
        # A fit needs a find, and a simulation has none.
        self._assumed = not self._known.any()
        self.title = "Simulated spread, from assumptions" if self._assumed else "Spread forecast"
        views = [View(_CHANCES[name], _chance_legend()) for name in self._chances]
        change = View(f'Change from "{self._scenarios[0]}", in percentage points', legends.changes())
        self.maps: Sequence[Map] = [
            Map({"Scenario": name}, [*views, *[change] * bool(index)], self._years)
            for index, name in enumerate(self._scenarios)
        ]

    def _read_chances(self, result: Result) -> tuple[list[str], list[int], dict[str, Values]]:
        """Each kind of chance is shaped (scenarios, years, sites), with NaN where the table has none."""
        columns = [Column("site_id", gaps=False), Column("year", "integer", gaps=False)]
        columns += [Column("scenario", required=False, gaps=False)]
        columns += [Column(name, "number", required=name == "p_invaded") for name in _CHANCES]
        path = result.file(TABLES[result.summary.command])
        table, ids = read_table(path, columns).frame, self._sites["site_id"]
        if ids.is_duplicated().any() or not table["site_id"].is_in(ids.implode()).all():
            raise InputError(f"{path.name} and sites.csv do not list the same sites. Run the command again.")
        scenario = table["scenario"] if "scenario" in table.columns else pl.repeat("", len(table), eager=True)
        scenarios, years = scenario.unique(maintain_order=True), table["year"].unique().sort()
        place = (
            scenario.cast(pl.Enum(scenarios)).to_physical().to_numpy(),
            years.search_sorted(table["year"]).to_numpy(),
            table["site_id"].cast(pl.Enum(ids)).to_physical().to_numpy(),
        )
        chances: dict[str, Values] = {}
        for name in (name for name in _CHANCES if name in table.columns):
            chances[name] = np.full((len(scenarios), len(years), len(ids)), np.nan)
            chances[name][place] = table[name].to_numpy()
        return scenarios.to_list(), years.to_list(), chances

    def steps(self, choice: Choice, tile: Tile) -> Ints:
        legend, year = self.maps[choice.map].views[choice.view].legend, self._years.index(choice.year or 0)
        if choice.view < len(self._chances):
            values = np.where(self._known, _KNOWN, list(self._chances.values())[choice.view][choice.map, year])
            ranks = steps = legend.steps(values)
        else:
            invaded = self._chances["p_invaded"][:, year]
            steps = legend.steps(invaded[choice.map] - invaded[0])
            ranks = abs(steps - len(legend.labels) // 2)
        return dot_steps(self._xy, steps, ranks, tile, min(max(0.6 * self._spacing * tile.scale, 1.5), 6.4))

    def position_of(self, site: str) -> list[float]:
        return list(self._xy[self._index_of(site)])

    def _index_of(self, site: str) -> int:
        """Of the site with this id or, failing that, the only one with this name."""
        for column in (name for name in ("site_id", "name") if name in self._sites.columns):
            texts = self._sites[column]
            for found in (texts == site, texts.str.to_lowercase() == site.lower()):
                if found.sum() == 1:
                    return int(found.arg_true()[0])
        raise InputError(f'No single site has the id or name "{site}". Give its site_id.')

    def place_at(self, choice: Choice, x: float, y: float, *, within: float) -> Place:
        distance, nearest = self._tree.query([x, y], distance_upper_bound=within)
        if math.isinf(distance):
            return Place("No site here")
        nearest = self._index_of(choice.site) if choice.site else nearest
        site, year = self._sites.row(int(nearest), named=True), self._years.index(choice.year or 0)
        chances = {name: each[:, :, nearest].tolist() for name, each in self._chances.items()}
        now = [Row.of_chance(name[2:].title(), each[choice.map][year]) for name, each in chances.items()]
        sections = {f"Chances by the end of {choice.year}": now, "Evidence": self._evidence(site)}
        sections["Conditions, against the mean of all sites"] = [
            Row(name.removesuffix(STANDARDISED), _standing(site[name])) for name in self._covariates
        ]
        if len(self._scenarios) > 1:
            sections["Invaded, in each scenario"] = [
                Row.of_chance(name, chances["p_invaded"][index][year], marked=index == choice.map)
                for index, name in enumerate(self._scenarios)
            ]
        sections["Invaded, by the end of each year"] = [
            Row.of_chance(str(each), chance, marked=each == choice.year)
            for each, chance in zip(self._years, chances["p_invaded"][choice.map], strict=True)
        ]
        sharing = self._sites["site_id"].gather(self._tree.query_ball_point(self._xy[nearest], 0))
        others = sharing.filter(sharing != site["site_id"])
        notes = [f"Also at this position: {listing(others, most=5)}."] if len(others) else []
        title = f"Site {site['site_id']}" + (f": {site['name']}" if site.get("name") else "")
        return Place(title, sections, notes, [[self._xy[nearest].tolist()]])

    def _evidence(self, site: dict[str, float | None]) -> list[Row]:
        first, east, north = site["first_detected"], site.get("longitude"), site.get("latitude")
        where = (
            f"{site['x_km']:,.6g} km east, {site['y_km']:,.6g} km north"
            if east is None or north is None
            else degrees(east, north)
        )
        found = Row("First found", "not so far" if first is None else f"{first:.0f}")
        start = Row.of_chance("Enters here" if self._assumed else "Invaded already", site["p_invaded_now"])
        return [*[found] * (not self._assumed), start, Row("Size", f"{site['size']:,.6g}"), Row("Position", where)]
