"""The density of a whole history of invasion, and its gradient in the parameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from propagule.arrays import Flags, Floats, Ints, chance
from propagule.spread.dynamics import Singles, Traffic, linear_predictor
from propagule.spread.sampler import _kernels
from propagule.spread.sampler.target import Point


class History:
    """Years of invasion. Row t of each array is for the step from year t to t + 1."""

    def __init__(self, year: Ints, n_years: int) -> None:
        self.year, self.n_years = year, n_years
        self.sources = np.flatnonzero(year < n_years)
        self.occupied = (year[self.sources] <= np.arange(n_years)[:, None]).astype(float)
        invaded = np.flatnonzero((year > 0) & (year <= n_years))
        self.events = (year[invaded] - 1, invaded)
        self.escapes = (year > np.arange(1, n_years + 1, dtype=year.dtype)[:, None]).astype(float)


def traffic_arrivals(traffic: Traffic, sources: Ints, occupied: Floats) -> Floats:
    """(years, sites): Q, from sources that have these weights in each year."""
    carried, scale = _carried(traffic, sources, occupied)
    arrivals = (carried @ traffic.access.T).astype(float)
    arrivals *= scale * traffic.pull
    return arrivals


def _carried(traffic: Traffic, sources: Ints, occupied: Floats) -> tuple[Singles, float]:
    """(years, origins): Y in Q_i = pull_i sum_s access_is Y_s, in single precision, and the scale taken out of it."""
    visits = (occupied * traffic.pull[sources]).astype(np.float32) @ traffic.access[sources]
    carried = visits * (traffic.travellers / traffic.total**2)
    scale = carried.max() or 1.0
    return (carried / scale).astype(np.float32), scale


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
    traffic: Floats
    local: Floats
    pressure: Floats
    log_hazard: Floats
    hazard: Floats

    @classmethod
    def of(
        cls, point: Point, history: History, *, traffic: Floats | None = None, local: Floats | None = None
    ) -> Hazards:
        """`traffic` and `local` are Q and K, if they are known already."""
        dynamics = point.dynamics
        traffic = traffic_arrivals(dynamics.traffic, history.sources, history.occupied) if traffic is None else traffic
        local = local_arrivals(point, history.year) if local is None else local
        pressure = traffic * dynamics.per_traffic
        pressure += max(dynamics.background, _kernels.LEAST_PRESSURE)
        log_hazard = local * dynamics.per_local
        pressure += log_hazard
        np.log(pressure, out=log_hazard)
        log_hazard *= dynamics.c
        log_hazard.clip(-_kernels.LOG_HAZARD_LIMIT, _kernels.LOG_HAZARD_LIMIT, out=log_hazard)
        return cls(point, history, traffic, local, pressure, log_hazard, np.exp(log_hazard))

    def outcome(self, history: History | None = None) -> Outcome:
        """Of this history, or of one that differs from it only in the last year."""
        history = history or self.history
        escaped = float(np.vdot(self.hazard, history.escapes))
        return Outcome(history.year, self.local, self.hazard[history.events], escaped)

    def last_year_chances(self, unseen: Floats) -> Floats:
        """The chance that each site is invaded by the last year, given the records and all earlier years."""
        undecided = undecided_sites(self.history.year, unseen)
        odds = np.expm1(np.minimum(self.hazard[-1], 500)) * unseen[-2]
        return np.where(undecided, odds / (1 + odds), self.history.year <= self.history.n_years)


def undecided_sites(year: Ints, unseen: Floats) -> Flags:
    """Those free before the last year that may or may not have been invaded in it."""
    return np.asarray((year >= len(unseen) - 2) & (unseen[-2] > 0) & (unseen[-1] > 0))


class Conditional:
    """The log posterior of the parameters given a history and the chance of detection.

    An invasion in the last year affects no other site, so where it is in doubt it is summed out.
    """

    def __init__(self, point: Point, year: Ints, *, traffic_held: bool = False) -> None:
        """With `traffic_held`, d and e must stay as they are at `point`, which saves most of the work."""
        n_years = point.target.n_years
        self.undecided = np.flatnonzero(undecided_sites(year, point.unseen))
        self.unseen = point.unseen[-2, self.undecided]
        year = year.copy()
        year[self.undecided] = n_years + 1
        self.history = History(year, n_years)
        self.history.escapes[-1, self.undecided] = 0
        self.traffic = None
        if traffic_held or not point.target.traffic_parameters:
            self.traffic = traffic_arrivals(point.dynamics.traffic, self.history.sources, self.history.occupied)

    def __call__(self, point: Point) -> tuple[float, Floats, Hazards]:
        """The log density, its gradient in x, and the hazards behind them."""
        hazards, space = Hazards.of(point, self.history, traffic=self.traffic), point.target.space
        hazard, events = hazards.hazard, self.history.events
        last = hazard[-1, self.undecided]
        escaped = (1 - self.unseen) * np.exp(-last)
        log_density = hazards.outcome().log_density() + np.log(self.unseen + escaped).sum() + space.log_prior(point.x)
        loss = hazard * self.history.escapes
        loss[events] = -hazard[events] / np.expm1(hazard[events])
        loss[-1, self.undecided] = last * escaped / (self.unseen + escaped)
        return log_density, space.gradient(point.x, _slopes(hazards, loss, self.traffic is None)), hazards


def _slopes(hazards: Hazards, loss: Floats, with_traffic: bool) -> dict[str, float]:
    """Slopes of the log density in each parameter, from `loss`, its fall per unit of each log hazard."""
    point, target = hazards.point, hazards.point.target
    dynamics, values, landscape = point.dynamics, point.values, target.landscape
    c, z = dynamics.c, linear_predictor(landscape, values)
    slopes = {"c": -np.vdot(loss, hazards.log_hazard) / c}
    # From here on, slopes in the pressure are -c times this.
    per_pressure = np.divide(loss, hazards.pressure, out=loss)
    in_traffic = -c * dynamics.per_traffic * np.einsum("ti,ti->i", per_pressure, hazards.traffic)
    in_suitability = in_traffic
    if dynamics.local:
        in_local = -c * dynamics.per_local * np.einsum("ti,ti->i", per_pressure, hazards.local)
        in_suitability = in_traffic + in_local
        slopes |= {"kappa": in_local.sum() / values["kappa"] / c, "v": in_local @ landscape.size_score / c}
        slopes["c"] -= (slopes["kappa"] * values["kappa"] * np.log(values["kappa"]) + slopes["v"] * values["v"]) / c
        slopes |= _kernel_slopes(hazards, per_pressure * (-c * dynamics.per_local))
    if target.model.background:
        slopes["g"] = -dynamics.background * per_pressure.sum()
        slopes["c"] -= slopes["g"] * values["g"] / c
    if target.model.link == "exp":
        in_z = in_suitability / c
        slopes["c"] -= in_z @ z / c
    else:
        in_z = in_suitability * chance(z) / np.logaddexp(0, z)
    slopes["b0"] = in_z.sum()
    slopes |= {f"b_{name}": b for name, b in zip(landscape.covariate_names, in_z @ landscape.covariates, strict=True)}
    if with_traffic:
        slopes |= _traffic_slopes(hazards, per_pressure, in_traffic)
    return slopes


def _kernel_slopes(hazards: Hazards, in_arrivals: Floats) -> dict[str, float]:
    point, neighbours = hazards.point, hazards.point.target.landscape.neighbours
    in_ring = np.zeros(len(point.kernel))
    _kernels.ring_slopes(hazards.history.year, *point.target.neighbours, in_arrivals, in_ring)
    in_log = (in_ring * point.kernel)[:-1]
    in_log -= in_log.sum() * point.kernel[:-1] * neighbours.per_site
    s, u = point.values["s"], point.values["u"]
    squared = (neighbours.ring_km / s) ** 2
    return {"s": 2 * u / s * (in_log @ (squared / (1 + squared))), "u": -(in_log @ np.log1p(squared))}


def _traffic_slopes(hazards: Hazards, per_pressure: Floats, in_traffic: Floats) -> dict[str, float]:
    """d and e act on Q three times: at the receiving site, at the sources, and in each origin's total."""
    point, history = hazards.point, hazards.history
    traffic, landscape, sources = point.dynamics.traffic, point.target.landscape, history.sources
    carried, scale = _carried(traffic, sources, history.occupied)
    rows = np.empty((history.n_years + 1, landscape.n_sites), np.float32)
    np.multiply(per_pressure, -point.dynamics.c * scale * traffic.pull * point.dynamics.per_traffic, out=rows[:-1])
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
