"""What the viewer needs of any result that it shows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from propagule.arrays import Ints
from propagule.errors import InputError
from propagule.text import percent
from propagule.web.maps.legends import Legend
from propagule.web.maps.surfaces import Frame, Tile


@dataclass(frozen=True)
class View:
    """One way to colour a map."""

    label: str
    legend: Legend


@dataclass(frozen=True)
class Map:
    facets: Mapping[str, str]
    """What sets it apart, by the name of the menu, such as {"Scenario": "wet"}."""
    views: Sequence[View]
    years: Sequence[int] = ()


@dataclass(frozen=True)
class Row:
    label: str
    text: str
    share: float | None = None
    """For a bar."""
    marked: bool = False

    @classmethod
    def of_chance(cls, label: str, chance: float | None, *, marked: bool = False) -> Row:
        if chance is None or chance != chance:
            return cls(label, "unknown", None, marked)
        return cls(label, percent(min(chance, 1)), chance, marked)


@dataclass(frozen=True)
class Place:
    """What is known of a cell, polygon or site."""

    title: str
    sections: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    outline: Sequence[Sequence[Sequence[float]]] = ()
    """Rings of points in the page's coordinates. A site is one ring of one point."""


class Choice(NamedTuple):
    map: int
    view: int
    year: int | None
    site: str | None = None
    """One that was asked for by name, as others may share its position."""


class Atlas(Protocol):
    title: str
    noun: str
    hint: str
    unknown: str
    """What the legend calls a place without a value."""
    frame: Frame
    maps: Sequence[Map]

    def steps(self, choice: Choice, tile: Tile) -> Ints: ...

    def place_at(self, choice: Choice, x: float, y: float, *, within: float) -> Place: ...


def check(atlas: Atlas, choice: Choice) -> None:
    chosen = atlas.maps[choice.map] if choice.map < len(atlas.maps) else Map({}, ())
    if choice.view >= len(chosen.views) or (chosen.years and choice.year not in chosen.years):
        raise InputError("The result has no such map. It may have been made again: reload the page.")


def degrees(east: float, north: float) -> str:
    """A position.

    >>> degrees(182.5, -17.25)
    '17.2500°S, 177.5000°W'
    """
    east = (float(east) + 180) % 360 - 180
    return f"{abs(north):.4f}°{'SN'[int(north >= 0)]}, {abs(east):.4f}°{'WE'[east >= 0]}"
