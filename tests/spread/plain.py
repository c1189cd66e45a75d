"""A plain twin of the spread model: dense matrices, and a sum over every history. For a handful of sites only."""

import itertools

import numpy as np

from propagule.spread.landscape import make_landscape


def scattered(n_sites, n_origins=3, *, seed=0, width=60, covariates=1, **options):
    rng = np.random.default_rng(seed)
    return make_landscape(
        [f"s{i}" for i in range(n_sites)],
        1000 + rng.uniform(0, width, (n_sites, 2)),
        rng.lognormal(3, 1, n_sites),
        origin_ids=[f"o{i}" for i in range(n_origins)],
        origin_xy=1000 + rng.uniform(0, width, (n_origins, 2)),
        travellers=rng.lognormal(6, 1, n_origins),
        covariates={f"x{k}": rng.normal(size=n_sites) for k in range(covariates)},
        distance_offset_km=5,
        **options,
    )


def ring_distances(landscape):
    """(sites, sites): as the model rounds them, and infinite where there is no direct spread."""
    near, n = landscape.neighbours, landscape.n_sites
    distance = np.full((n, n), np.inf)
    np.put_along_axis(distance, near.index, np.append(near.ring_km, np.inf)[near.ring], axis=1)
    return distance


def traffic(landscape, d, e):
    """(draws, sites, sites): M."""
    shares = landscape.size[:, None] ** e[:, None, None] * landscape.distance_km() ** -d[:, None, None]
    shares /= shares.sum(axis=1, keepdims=True)
    return (shares * landscape.travellers) @ shares.transpose(0, 2, 1)


def hazard_function(landscape, values, first_seen, n_years, drift=0.0):
    """From the sites invaded to the (draws, sites) hazards of the default model, for arrays of parameter values."""
    m = traffic(landscape, values["d"], values["e"])
    later = [i for i, year in enumerate(first_seen) if 0 < year <= n_years]
    q_ref = np.exp(np.mean([np.log(m[:, first_seen < first_seen[i], i].sum(axis=1)) for i in later], axis=0))
    c, s, u, g, kappa, v = (values[name][:, None] for name in ("c", "s", "u", "g", "kappa", "v"))
    distance = ring_distances(landscape)
    kernel = (1 + (distance / s[..., None]) ** 2) ** -u[..., None]
    counted = np.maximum(distance, np.sort(distance.ravel())[landscape.n_sites - 1])
    kernel /= ((1 + (counted / s[..., None]) ** 2) ** -u[..., None]).sum(axis=2).mean(axis=1)[:, None, None]
    size = np.log(landscape.size)
    z = values["b0"][:, None] + values["b_x0"][:, None] * landscape.covariates[:, 0]
    locally = (kappa * np.exp(v * (size - size.mean()) / size.std())) ** (1 / c)

    def season(route, year):
        y = values[f"{route}_1"]
        for t in range(2, year + 1):
            y = 0.7 * y + np.sqrt(1 - 0.7**2) * values[f"{route}_{t}"]
        return np.exp((drift * y[:, None] - drift**2 / 2) / c)

    def hazard(invaded, year=None):
        far, near = (season(route, year) if year else 1 for route in ("far", "near"))
        distant = np.exp(z / c) * m[:, invaded].sum(axis=1) / q_ref[:, None] + np.exp(g / c)
        return (far * distant + near * np.exp(z / c) * locally * kernel[:, invaded].sum(axis=1)) ** c

    return hazard


def posterior_means(landscape, priors, first_seen, n_years, chance_of_records, *, drift, draws=40_000):
    """By weighting draws from the prior with their exact likelihood.

    `chance_of_records(years, detection)` is the chance of the records given one history.
    Returns the draws, their weights, and each site's chance of being invaded by the last year.
    """
    rng = np.random.default_rng(0)
    values = {name: prior.draw(rng, draws) for name, prior in priors.items()}
    hazard, known = hazard_function(landscape, values, first_seen, n_years, drift), {}
    weights, invaded = np.zeros(draws), np.zeros(len(first_seen))
    for history in itertools.product(*[range(1, seen + 1) if seen else [0] for seen in first_seen]):
        year = np.array(history)
        chance = chance_of_records(year, values["detection"])
        for t in range(1, n_years + 1):
            key = (t, *(year < t))
            if key not in known:
                known[key] = hazard(year < t, t)
            h = known[key]
            chance = chance * np.exp(-h[:, year > t].sum(axis=1)) * (-np.expm1(-h[:, year == t])).prod(axis=1)
        weights += chance
        invaded += chance.sum() * (year <= n_years)
    return values, weights / weights.sum(), invaded / weights.sum()
