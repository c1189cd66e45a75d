"""The sites that a pest can reach, and the origins of the travellers who carry it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError, refuse
from propagule.spread.geometry import Neighbours, distances_km, nearest_neighbours, position_faults

MOST_SITES = 100_000
MOST_ROUTES = 2**27
IDS_SHOWN = 5


@dataclass(frozen=True, repr=False, eq=False)
class Landscape:
    """Checked sites and origins. Make one with `make_landscape`; every field is plain data that can be stored."""

    site_ids: tuple[str, ...]
    xy: Floats
    """(sites, 2): kilometres east and north, or longitude and latitude."""
    geographic: bool
    size: Floats
    """With the offset added."""
    covariate_names: tuple[str, ...]
    covariates: Floats
    """(sites, covariates), as the model reads them: standardised, with gaps at the mean."""
    covariate_gaps: tuple[int, ...]
    origin_ids: tuple[str, ...]
    origin_xy: Floats | None
    travellers: Floats
    distance_offset_km: float
    road_km: Floats | None = None
    """(sites, origins), in place of straight lines."""
    trips: Floats | None = None
    """(sites, origins): measured traffic, in place of the gravity estimate."""

    def __repr__(self) -> str:
        return f"<Landscape: {self.n_sites:,} sites, {len(self.origin_ids):,} origins>"

    @property
    def n_sites(self) -> int:
        return len(self.site_ids)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the input, in plain words."""
        return tuple(
            f'"{name}" is missing at {gaps:,} of {self.n_sites:,} sites, which were given its mean.'
            for name, gaps in zip(self.covariate_names, self.covariate_gaps, strict=True)
            if gaps
        )

    def distance_km(self) -> Floats:
        """(sites, origins): sqrt(distance^2 + offset^2)."""
        if self.road_km is not None:
            return np.asarray(np.hypot(self.road_km, self.distance_offset_km))
        if self.origin_xy is None:
            raise InputError("The origins have no positions. Give their coordinates, road distances or trips.")
        return np.asarray(np.hypot(distances_km(self.xy, self.origin_xy, self.geographic), self.distance_offset_km))

    @cached_property
    def remoteness(self) -> NDArray[np.float32]:
        """(sites, origins): log distance, less each origin's least, so that no power of it overflows."""
        logs = np.log(self.distance_km())
        return np.ascontiguousarray(logs - logs.min(axis=0), dtype=np.float32)

    @cached_property
    def log_size(self) -> Floats:
        """Less that of the largest site."""
        return np.asarray(np.log(self.size / self.size.max()))

    @cached_property
    def size_score(self) -> Floats:
        """Standardised log size; zero where all sites are of one size."""
        return np.asarray((self.log_size - self.log_size.mean()) / (self.log_size.std() or 1.0))

    @cached_property
    def neighbours(self) -> Neighbours:
        return nearest_neighbours(self.xy, self.geographic)

    def index_of(self, site_ids: Sequence[str]) -> Ints:
        """The positions of these sites, with -1 for an unknown id."""
        positions = {site: index for index, site in enumerate(self.site_ids)}
        return np.array([positions.get(str(site), -1) for site in site_ids], dtype=np.intp)


def make_landscape(
    site_ids: Sequence[str],
    xy: ArrayLike,
    size: ArrayLike,
    *,
    origin_ids: Sequence[str],
    origin_xy: ArrayLike | None = None,
    travellers: ArrayLike | None = None,
    geographic: bool = False,
    covariates: Mapping[str, ArrayLike] | None = None,
    standardise: bool = True,
    size_offset: float = 0.0,
    distance_offset_km: float = 0.0,
    road_km: ArrayLike | None = None,
    trips: ArrayLike | None = None,
) -> Landscape:
    """Check sites and origins, and put them in the form that the model reads.

    Parameters
    ----------
    xy, origin_xy
        A row each: kilometres east and north, or longitude and latitude if `geographic`.
    size, size_offset
        What draws travellers to a site, such as its area, and an amount added to every size.
    travellers
        The number at each origin. Not needed with `trips`.
    covariates
        Conditions at each site. A gap (NaN) takes the mean of the other sites, and is counted.
    distance_offset_km
        Distances from origins become sqrt(distance^2 + offset^2).
    road_km, trips
        (sites, origins): distances in place of straight lines, or measured trips in place of the gravity estimate.
    """
    sites, origins = tuple(map(str, site_ids)), tuple(map(str, origin_ids))
    _check_counts(len(sites), len(origins))
    refuse([*_repeats(sites, "Site"), *_repeats(origins, "Origin")])
    routes = (len(sites), len(origins))
    measured = None if trips is None else _numbers(trips, routes, "trips")
    if measured is not None:
        travellers = measured.sum(axis=0)
    elif travellers is None:
        raise InputError("Give the number of travellers at each origin, or measured trips.")
    columns = {name: _numbers(values, routes[:1], name) for name, values in (covariates or {}).items()}
    refuse([fault for name, values in columns.items() for fault in _covariate_faults(name, values, sites)])
    filled = [_filled(values, standardise) for values in columns.values()]
    landscape = Landscape(
        site_ids=sites,
        xy=_numbers(xy, (len(sites), 2), "xy"),
        geographic=geographic,
        size=_numbers(size, routes[:1], "size") + size_offset,
        covariate_names=tuple(columns),
        covariates=np.column_stack(filled) if filled else np.empty((len(sites), 0)),
        covariate_gaps=tuple(int(np.isnan(values).sum()) for values in columns.values()),
        origin_ids=origins,
        origin_xy=None if origin_xy is None else _numbers(origin_xy, (len(origins), 2), "origin_xy"),
        travellers=_numbers(travellers, routes[1:], "travellers"),
        distance_offset_km=float(distance_offset_km),
        road_km=None if road_km is None else _numbers(road_km, routes, "road_km"),
        trips=measured,
    )
    refuse(_value_faults(landscape))
    refuse(position_faults(landscape.xy, landscape.origin_xy, geographic))
    if measured is None:
        refuse(_zero_distances(landscape))
    return landscape


def _check_counts(sites: int, origins: int) -> None:
    if sites < 2 or origins < 1:
        raise InputError(f"There are {sites} sites and {origins} origins. Give at least two sites and one origin.")
    if sites > MOST_SITES:
        raise InputError(f"There are {sites:,} sites; the limit is {MOST_SITES:,}. Merge sites or narrow the region.")
    if sites * origins > MOST_ROUTES:
        raise InputError(
            f"{sites:,} sites and {origins:,} origins make more than {MOST_ROUTES:,} routes, which is the limit. "
            f"Merge nearby origins until there are at most {MOST_ROUTES // sites:,}."
        )


def _numbers(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    try:
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError):
        raise InputError(f'"{name}" holds something other than numbers. Give numbers only.') from None
    if array.shape != shape:
        raise InputError(f'"{name}" has the shape {array.shape}. The sites and origins call for {shape}.')
    return array


def _repeats(ids: Sequence[str], kind: str) -> list[str]:
    return [f'{kind} "{name}" is listed {n} times. Give each one row.' for name, n in Counter(ids).items() if n > 1]


def _at(bad: Flags, ids: Sequence[str], kind: str, fault: str) -> list[str]:
    """One message that names the first few places with a fault."""
    places = np.flatnonzero(bad.reshape(len(ids), -1).any(axis=1))
    if not places.size:
        return []
    names = ", ".join(f'"{ids[place]}"' for place in places[:IDS_SHOWN])
    rest = f" and {places.size - IDS_SHOWN:,} more" if places.size > IDS_SHOWN else ""
    return [f"{kind}{'s' if places.size > 1 else ''} {names}{rest}: {fault}"]


def _covariate_faults(name: str, values: Floats, sites: Sequence[str]) -> list[str]:
    if np.unique(values[~np.isnan(values)]).size < 2:
        return [f'The covariate "{name}" does not differ between sites, so it can explain nothing. Leave it out.']
    return _at(np.isinf(values), sites, "Site", f'"{name}" is infinite. Give a number or leave a gap.')


def _filled(values: Floats, standardise: bool) -> Floats:
    mean = np.nanmean(values)
    filled = np.where(np.isnan(values), mean, values)
    return np.asarray((filled - mean) / np.nanstd(values) if standardise else filled)


def _value_faults(landscape: Landscape) -> list[str]:
    sites, origins = landscape.site_ids, landscape.origin_ids
    offset = "the size is zero or less, so nobody would visit. Correct it, or add to every size with --size-offset."
    faults = [
        *_at(~np.isfinite(landscape.xy), sites, "Site", "a coordinate is missing. Fill it in."),
        *_at(~np.isfinite(landscape.size), sites, "Site", "the size is missing. Fill it in."),
        *_at(landscape.size <= 0, sites, "Site", offset),
    ]
    if landscape.origin_xy is not None:
        faults += _at(~np.isfinite(landscape.origin_xy), origins, "Origin", "a coordinate is missing. Fill it in.")
    for values, ids, kind, what in (
        (landscape.travellers, origins, "Origin", "the number of travellers"),
        (landscape.road_km, sites, "Site", "a road distance"),
        (landscape.trips, sites, "Site", "a number of trips"),
    ):
        if values is not None:
            bad = ~np.isfinite(values) | (values < 0)
            faults += _at(bad, ids, kind, f"{what} is missing or negative. Give zero or more.")
    if not landscape.travellers.any():
        faults.append("No origin has any travellers. Give the number at each.")
    if not 0 <= landscape.distance_offset_km < np.inf:
        faults.append(f"--distance-offset-km is {landscape.distance_offset_km:g}. Give zero or more.")
    return faults


def _zero_distances(landscape: Landscape) -> list[str]:
    fault = (
        "the distance to an origin is zero, which would send all its travellers there. "
        "Set --distance-offset-km to about the radius of an origin, such as 5."
    )
    # Rounding leaves a great-circle distance of a few nanometres between equal positions.
    return _at(landscape.distance_km() < 1e-6, landscape.site_ids, "Site", fault)
