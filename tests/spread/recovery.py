"""Invasions simulated from known parameters, for the tests and the benchmark."""

import numpy as np

from propagule.spread import Dynamics, Model, detections, simulate_years, surveys
from propagule.spread.dynamics import Traffic, log_reference_traffic

TRUTH = {"c": 1.2, "e": 0.8, "d": 1.5, "g": -8.0, "s": 6.0, "u": 2.0, "kappa": 8.0, "v": 0.3, "detection": 0.7}


def invasion(landscape, model, values, *, n_years, first, seed, drift=0.0):
    """Each site's year of invasion from the `first` sites, with b0 on the scale of the first year's traffic."""
    entry = np.arange(landscape.n_sites) < first
    scale = log_reference_traffic(Traffic.of(landscape, values), np.where(entry, 0, 1), 0)
    model = Model(**model.model_dump() | {"drift": drift})
    dynamics = Dynamics.of(landscape, model, values | {"log_q_ref": scale})
    return simulate_years(dynamics, entry, n_years, luck=seed).year


def surveyed(landscape, year, *, n_years, share, detection, seed):
    """Records of surveys at a share of the sites each year."""
    rng, ids = np.random.default_rng([seed, 1]), np.array(landscape.site_ids)
    when, site = np.nonzero(np.vstack([year == 0, rng.random((n_years, len(year))) < share]))
    found = (year[site] <= when) & ((rng.random(len(site)) < detection) | (when == 0))
    return surveys(landscape, ids[site], when, found, start=0, until=n_years)


def listed(landscape, year, *, n_years, detection, seed):
    """Records of a presence-only list."""
    seen = np.where(year == 0, 0, year + np.random.default_rng([seed, 1]).geometric(detection, len(year)) - 1)
    return detections(
        landscape, np.array(landscape.site_ids)[seen <= n_years], seen[seen <= n_years], start=0, until=n_years
    )
