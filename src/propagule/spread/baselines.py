"""The cases of a back-test, and the simple forecasts that a spread model must beat on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from propagule.arrays import Flags, Floats, Ints, chance, ratio
from propagule.scoring.regression import logistic
from propagule.spread.forecasting import Looks
from propagule.spread.geometry import along_ground, points_km
from propagule.spread.landscape import Landscape
from propagule.spread.observations import Observations

FEWEST_TRAINED = 5
"""Sites with a find, and sites without, that a baseline's training years should hold."""
# Only enough to keep the slopes finite where the finds can be told apart perfectly.
_PENALTY = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Cases:
    """The sites without a detection by one year that were watched in the years after."""

    known: Flags
    """The sites with a detection by then."""
    sites: Ints
    found: Flags
    looks: Looks


def cases_between(landscape: Landscape, observations: Observations, until: int, to: int) -> Cases:
    """A list watches every site but those in doubt by `to`. Of surveys, only a site's first year counts.

    Whether a site is visited again depends on what was found, so later visits would bias the scores.
    """
    years, sites = np.arange(until + 1, to + 1)[:, None], landscape.n_sites
    common, stated_miss = np.zeros((len(years), sites)), np.ones((len(years), sites))
    known, found, watched = np.zeros((3, sites), dtype=bool)
    if listed := observations.listed:
        site = landscape.index_of(listed.site_id)
        known[site[listed.year <= until]] = True
        found[site[listed.year <= to]] = True
        watched[:] = observations.list_ends(to) > until
        in_doubt = np.isnan(listed.year) & ~(listed.suspected > to)
        watched[np.setdiff1d(site[in_doubt], site[~np.isnan(listed.year)])] = False
        common += (years <= observations.list_ends(to)) & watched
    if surveyed := observations.surveyed:
        site, year, seen = landscape.index_of(surveyed.site_id), surveyed.year, surveyed.detected == 1
        known[site[seen & (year <= until)]] = True
        within, first = (year > until) & (year <= to), np.full(sites, np.inf)
        np.minimum.at(first, site[within], year[within])
        used = year == first[site]
        found[site[used & seen]] = watched[site[used]] = True
        at, stated = ((year[used] - until - 1).astype(int), site[used]), surveyed.detection[used]
        np.add.at(common, at, np.isnan(stated))
        np.multiply.at(stated_miss, at, 1 - np.nan_to_num(stated))
    scored = np.flatnonzero(watched & ~known)
    return Cases(known, scored, found[scored], Looks(common, stated_miss))


def baselines(
    landscape: Landscape, observations: Observations, tested: Cases, *, start: int, until: int, to: int
) -> tuple[dict[str, Floats], int]:
    """Each baseline's chances for the tested sites, and the first year that they were trained on.

    They are logistic regressions on log size, on log(1 + km) to the nearest detection, and on both with the
    covariates. They learn from as many years before `until` as are tested after it, or more if those hold few finds.
    """
    for since in range(max(until - (to - until), start), start - 1, -1):
        trained = cases_between(landscape, observations, since, until)
        if min(trained.found.sum(), (~trained.found).sum()) >= FEWEST_TRAINED:
            break
    if not len(trained.sites):
        return {}, since + 1
    past, now = _features(landscape, trained), _features(landscape, tested)
    centre, spread = past.mean(axis=0), past.std(axis=0)
    past, now = (ratio(each - centre, spread * (spread > 1e-9), undefined=0) for each in (past, now))
    chosen = {"logistic": slice(None), "size": slice(0, 1), "nearest": slice(1, 2), "constant": slice(0)}
    return {name: _regress(past[:, used], trained.found, now[:, used]) for name, used in chosen.items()}, since + 1


def _features(landscape: Landscape, cases: Cases) -> Floats:
    from scipy.spatial import KDTree

    points = points_km(landscape.xy, landscape.geographic)
    km = along_ground(KDTree(points[cases.known]).query(points[cases.sites])[0], landscape.geographic)
    return np.column_stack([landscape.log_size[cases.sites], np.log1p(km), landscape.covariates[cases.sites]])


def _regress(past: Floats, found: Flags, now: Floats) -> Floats:
    design = np.column_stack([np.ones(len(past)), past])
    fitted = logistic(design, found, np.ones(len(past)), np.full(design.shape[1], _PENALTY), np.zeros(design.shape[1]))
    return chance(fitted[0] + now @ fitted[1:])
