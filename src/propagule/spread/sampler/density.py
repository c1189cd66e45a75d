"""The density of a whole history of invasion, and its gradient in the parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propagule.arrays import Flags, Floats, Ints, chance
from propagule.spread.dynamics import Singles, Traffic, linear_predictor
from propagule.spread.sampler import _kernels
from propagule.spread.sampler.target import Point
from propagule.spread.seasons import carry, surprise_names


class History:
    """Years of invasion. Row t of each array is for the step from year t to t + 1."""

    def __init__(self, year: Ints, n_years: int, *, undecided: Ints | None = None) -> None:
        """The `undecided` sites neither escape nor are invaded in the last year. Their `year` becomes that one."""
        counted = (year > 0) & (year <= n_years)
        if undecided is not None:
            year = year.copy()
            year[undecided], counted[undecided] = n_years, False
        self.year, self.n_years = year, n_years
        self.sources = np.flatnonzero(year < n_years)
        self.occupied = (year[self.sources] <= np.arange(n_years)[:, None]).astype(float)
        invaded = np.flatnonzero(counted)
        self.events = (year[invaded] - 1, invaded)


@dataclass(frozen=True, eq=False)
class Arrivals:
    """Q = scale pull_i (carried access')_ti, kept in its factors so that the large one is in single precision."""

    carried: Singles
    """(years, origins)."""
    reaching: Singles
    """(years, sites)."""
    by_site: Floats
    scale: float

    @classmethod
    def of(cls, traffic: Traffic, sources: Ints, occupied: Floats) -> Arrivals:
        """From sources that have these weights in each year."""
        visits = (occupied * traffic.pull[sources]).astype(np.float32) @ traffic.access[sources]
        carried = visits * (traffic.travellers / traffic.total**2)
        scale = carried.max() or 1.0
        carried = (carried / scale).astype(np.float32)
        return cls(carried, carried @ traffic.access.T, scale * traffic.pull, scale)


def local_arrivals(point: Point, year: Ints) -> Floats:
    """(years, sites): K."""
    out = np.zeros((point.target.n_years, len(year)))
    if point.dynamics.local:
        _kernels.local_arrivals(year, *point.target.neighbours, point.kernel, out)
    return out


@dataclass(frozen=True, eq=False)
class Outcome:
    """A history, with just what its density needs."""

    year: Ints
    traffic: Arrivals
    local: Floats
    struck: Floats
    """The hazard under which each invasion happened."""
    escaped: float
    """The sum of the hazards that sites escaped."""

    def log_density(self, factor: float = 1.0) -> float:
        """Of the history given the parameters, were every hazard multiplied by `factor`."""
        return float(np.log(-np.expm1(-factor * self.struck)).sum() - factor * self.escaped)


@dataclass(frozen=True, eq=False)
class Hazards:
    """The hazard at every site in every year of one history."""

    point: Point
    history: History
    traffic: Arrivals
    local: Floats
    hazard: Floats
    escaped: Floats
    """By site."""

    @classmethod
    def of(
        cls, point: Point, history: History, *, traffic: Arrivals | None = None, local: Floats | None = None
    ) -> Hazards:
        """`traffic` and `local` are Q and K, if they are known already."""
        traffic = traffic or Arrivals.of(point.dynamics.traffic, history.sources, history.occupied)
        local = local_arrivals(point, history.year) if local is None else local
        hazard, escaped = np.empty(local.shape), np.zeros(len(history.year))
        _kernels.hazards(*_pressures(point, traffic, local), history.year, hazard, escaped)
        return cls(point, history, traffic, local, hazard, escaped)

    def outcome(self, year: Ints | None = None) -> Outcome:
        """Of this history, or of one that settles its undecided sites."""
        history, escaped = self.history, self.escaped.sum()
        if year is not None:
            escaped += self.hazard[-1] @ (year > history.year)
            history = History(year, history.n_years)
        return Outcome(history.year, self.traffic, self.local, self.hazard[history.events], float(escaped))

    def last_year_chances(self, unseen: Floats) -> Floats:
        """The chance that each site is invaded by the last year, given the records and all earlier years."""
        undecided = undecided_sites(self.history.year, unseen)
        odds = np.expm1(np.minimum(self.hazard[-1], 500)) * unseen[-2]
        return np.where(undecided, odds / (1 + odds), self.history.year <= self.history.n_years)


def _pressures(
    point: Point, traffic: Arrivals, local: Floats
) -> tuple[Singles, Floats, Floats, Floats, float, Floats, float]:
    """The terms of the hazard, as the kernels take them."""
    dynamics = point.dynamics
    per_traffic = dynamics.per_traffic * traffic.by_site
    return (
        traffic.reaching,
        per_traffic,
        local,
        dynamics.per_local,
        dynamics.background,
        point.factors,
        float(dynamics.c),
    )


def undecided_sites(year: Ints, unseen: Floats) -> Flags:
    """Those free before the last year that may or may not have been invaded in it."""
    return np.asarray((year >= len(unseen) - 2) & (unseen[-2] > 0) & (unseen[-1] > 0))


class Conditional:
    """The log posterior of the parameters given a history and the chance of detection.

    An invasion in the last year affects no other site, so where it is in doubt it is summed out.
    """

    def __init__(self, point: Point, year: Ints, *, traffic: Arrivals | None = None) -> None:
        """With this history's `traffic`, d and e must stay as they are at `point`, which saves most of the work."""
        n_years = point.target.n_years
        self.undecided = np.flatnonzero(undecided_sites(year, point.unseen))
        self.unseen = point.unseen[-2, self.undecided]
        self.history = History(year, n_years, undecided=self.undecided)
        self.traffic = traffic
        if not traffic and not point.target.traffic_parameters:
            self.traffic = Arrivals.of(point.dynamics.traffic, self.history.sources, self.history.occupied)

    @cached_property
    def _in_hazard(self) -> Floats:
        """The slope of the log density in each hazard. Each call fills in the invasions and the last year."""
        year = self.history.year
        return np.negative(year > np.arange(1, self.history.n_years + 1, dtype=year.dtype)[:, None], dtype=float)

    def density(self, point: Point) -> tuple[float, Hazards]:
        """The log density, and the hazards behind it."""
        hazards = Hazards.of(point, self.history, traffic=self.traffic)
        last = hazards.hazard[-1].take(self.undecided)
        last_year = np.log(self.unseen + (1 - self.unseen) * np.exp(-last)).sum()
        return hazards.outcome().log_density() + last_year + point.target.space.log_prior(point.x), hazards

    def __call__(self, point: Point) -> tuple[float, Floats, Hazards]:
        """The log density, its gradient in x, and the hazards behind them."""
        log_density, hazards = self.density(point)
        hazard, events, in_hazard = hazards.hazard, self.history.events, self._in_hazard
        escaped = (1 - self.unseen) * np.exp(-hazard[-1].take(self.undecided))
        in_hazard[events] = 1 / np.expm1(hazard[events])
        in_hazard[-1][self.undecided] = -escaped / (self.unseen + escaped)
        slopes = _slopes(hazards, in_hazard, self.traffic is None)
        return log_density, point.target.space.gradient(point.x, slopes), hazards


def _slopes(hazards: Hazards, in_hazard: Floats, with_traffic: bool) -> dict[str, float]:
    """Slopes of the log density in each parameter, from those in each hazard."""
    point, target, (n_years, n_sites) = hazards.point, hazards.point.target, in_hazard.shape
    dynamics, values, landscape = point.dynamics, point.values, target.landscape
    c, z = dynamics.c, linear_predictor(landscape, values)
    # A spare row lets `_traffic_slopes` do two products in one.
    in_reaching, in_arrivals = np.empty((n_years + 1, n_sites), np.float32), np.empty(in_hazard.shape)
    by_site, by_year = np.zeros((2, n_sites)), np.empty((3, n_years))
    pressures = _pressures(point, hazards.traffic, hazards.local)
    in_c = _kernels.hazard_slopes(*pressures, hazards.hazard, in_hazard, in_reaching, in_arrivals, by_site, by_year)
    in_traffic, in_local = by_site
    # c also divides each of the terms below, as they act on the log hazard.
    slopes = {"c": in_c}
    if dynamics.local:
        slopes |= {"kappa": in_local.sum() / values["kappa"] / c, "v": np.vdot(in_local, landscape.size_score) / c}
        slopes["c"] -= (slopes["kappa"] * values["kappa"] * np.log(values["kappa"]) + slopes["v"] * values["v"]) / c
        slopes |= _kernel_slopes(hazards, in_arrivals)
    if target.model.background:
        slopes["g"] = by_year[2].sum() / c
        slopes["c"] -= slopes["g"] * values["g"] / c
    if dynamics.seasons.size:
        by_year[0] += by_year[2]
        in_seasons = by_year[:2] / c
        slopes["c"] -= np.vdot(in_seasons, dynamics.seasons) / c
        in_surprises = dynamics.drift * in_seasons @ carry(n_years)
        slopes.update(zip(surprise_names(n_years), in_surprises.ravel().tolist(), strict=True))
    if target.model.link == "exp":
        in_z = (in_traffic + in_local) / c
        slopes["c"] -= np.vdot(in_z, z) / c
    else:
        in_z = (in_traffic + in_local) * chance(z) / np.logaddexp(0, z)
    slopes["b0"] = in_z.sum()
    slopes |= {f"b_{name}": b for name, b in zip(landscape.covariate_names, in_z @ landscape.covariates, strict=True)}
    if with_traffic:
        slopes |= _traffic_slopes(hazards, in_reaching, in_traffic)
    return slopes


def _kernel_slopes(hazards: Hazards, in_arrivals: Floats) -> dict[str, float]:
    point, neighbours = hazards.point, hazards.point.target.landscape.neighbours
    in_ring = np.zeros(len(point.kernel))
    _kernels.ring_slopes(hazards.history.year, *point.target.neighbours, in_arrivals, in_ring)
    in_log = (in_ring * point.kernel)[:-1]
    in_log -= in_log.sum() * point.kernel[:-1] * neighbours.per_site
    s, u = point.values["s"], point.values["u"]
    squared = (neighbours.ring_km / s) ** 2
    return {"s": 2 * u / s * np.vdot(in_log, squared / (1 + squared)), "u": -np.vdot(in_log, np.log1p(squared))}


def _traffic_slopes(hazards: Hazards, rows: Singles, in_traffic: Floats) -> dict[str, float]:
    """d and e act on Q three times: at the receiving site, at the sources, and in each origin's total."""
    point, history = hazards.point, hazards.history
    traffic, landscape, sources = point.dynamics.traffic, point.target.landscape, history.sources
    carried, scale = hazards.traffic.carried, hazards.traffic.scale
    by_distance = traffic.access * landscape.remoteness
    rows[-1] = traffic.pull * landscape.log_size
    with_access = rows @ traffic.access
    rows[-1] = traffic.pull
    with_distance = rows @ by_distance
    in_visits = with_access[:-1] * (traffic.travellers / traffic.total**2 / scale)
    in_total = -2 * (with_access[:-1] * carried).sum(axis=0) / traffic.total
    visits = (history.occupied * traffic.pull[sources]).astype(np.float32)
    sized_visits = visits * landscape.log_size[sources].astype(np.float32)
    e = in_traffic @ landscape.log_size + np.vdot(in_visits, sized_visits @ traffic.access[sources])
    d = np.vdot(with_distance[:-1], carried) + np.vdot(in_visits, visits @ by_distance[sources])
    _, d_scale, e_scale = (
        point.target.reference(point.values) * in_traffic.sum() if point.target.reference else (0, 0, 0)
    )
    return {"d": -d - in_total @ with_distance[-1] - d_scale, "e": e + in_total @ with_access[-1] - e_scale}
