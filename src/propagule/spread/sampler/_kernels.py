"""The sampler's loops over sites.

Years of invasion run from 0 to n_years + 1 (not yet). Row t of a pressure array is for the step from year t to t + 1.
"""

import math

import numpy as np
from numpy.typing import NDArray

from propagule.accelerate import Kernel, helper
from propagule.arrays import Floats, Ints

LEAST_PRESSURE = 1e-250
# Hazards stay within exp(+-this), so that no history has a density of exactly zero.
LOG_HAZARD_LIMIT = 200.0
SMALL_HAZARD = 0.05
# Within this relative change in pressure, a four-term series gives the change in hazard to about 1e-9 of it.
SMALL_CHANGE = 0.02


@helper
def _hazard(pressure: float, c: float) -> float:
    return math.exp(min(max(c * math.log(max(pressure, LEAST_PRESSURE)), -LOG_HAZARD_LIMIT), LOG_HAZARD_LIMIT))


@helper
def _log_chance(hazard: float) -> float:
    return math.log(-math.expm1(-hazard))


@Kernel
def local_arrivals(year: Ints, index: Ints, ring: Ints, kernel: Floats, out: Floats) -> None:
    """K for every year and site, into zeros."""
    n_years, n_sites = out.shape
    for source in range(n_sites):
        if year[source] < n_years:
            row = out[year[source]]
            for k in range(index.shape[1]):
                row[index[source, k]] += kernel[ring[source, k]]
    for t in range(1, n_years):
        for site in range(n_sites):
            out[t, site] += out[t - 1, site]


@Kernel
def ring_slopes(year: Ints, index: Ints, ring: Ints, slopes: Floats, out: Floats) -> None:
    """From slopes in each K to slopes in the kernel's value in each ring, into zeros. Overwrites `slopes`."""
    n_years, n_sites = slopes.shape
    for t in range(n_years - 2, -1, -1):
        for site in range(n_sites):
            slopes[t, site] += slopes[t + 1, site]
    for source in range(n_sites):
        if year[source] < n_years:
            row = slopes[year[source]]
            for k in range(index.shape[1]):
                out[ring[source, k]] += row[index[source, k]]


@helper
def _effect(pressure: float, change: float, c: float, invaded: bool) -> float:
    """What a change in pressure does to the log chance of a site's being invaded in a year, or of its escaping."""
    before, x = _hazard(pressure, c), change / pressure
    if abs(x) < SMALL_CHANGE:
        rise = before * c * x * (1 + (c - 1) * x / 2 * (1 + (c - 2) * x / 3 * (1 + (c - 3) * x / 4)))
        return _log_chance(before + rise) - _log_chance(before) if invaded else -rise
    after = _hazard(pressure + change, c)
    return _log_chance(after) - _log_chance(before) if invaded else before - after


@helper
def _spread_everywhere(
    site: int,
    shares: Floats,
    per_traffic: Floats,
    index: Ints,
    ring: Ints,
    kernel: Floats,
    by_traffic: Floats,
    by_local: Floats,
) -> None:
    """What one site adds to every other site's distant pressure, and to its K."""
    for other in range(len(per_traffic)):
        by_traffic[other] = by_local[other] = 0.0
    for row in shares:
        for other in range(len(row)):
            by_traffic[other] += row[site] * row[other] * per_traffic[other]
    by_traffic[site] = 0.0
    for k in range(index.shape[1]):
        by_local[index[site, k]] = kernel[ring[site, k]]


@Kernel
def sweep(
    sites: Ints,
    uniforms: Floats,
    year: Ints,
    first_seen: Ints,
    unseen: Floats,
    occupancy: Floats,
    distant: Floats,
    local: Floats,
    per_local: Floats,
    c: float,
    index: Ints,
    ring: Ints,
    kernel: Floats,
    shares: Floats,
    per_traffic: Floats,
    scratch: Floats,
) -> float:
    """Update each site's year in turn.

    A year is proposed from the site's own hazards and records, and accepted on what it does to other sites.
    The `distant` pressure (traffic, background) follows `shares` (M = shares' shares); with none, it is frozen.
    No year is proposed much less often than in `occupancy`: the unseen founder of a colony has a tiny hazard itself.
    Updates `year` and `local`, and returns the change in that model's log density of the history.
    """
    n_years = len(distant)
    log_density, own, offered, by_traffic, by_local = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    everywhere = len(shares) > 0
    reach = len(year) if everywhere else index.shape[1]
    change = 0.0
    for turn in range(len(sites)):
        site = sites[turn]
        old, last, pick = year[site], first_seen[site], uniforms[turn, 0]
        if old > n_years:
            # Hazards only rise, so the last one shows that most free sites will propose to stay free.
            highest = _hazard(distant[n_years - 1, site] + per_local[site] * local[n_years - 1, site], c)
            if pick > n_years * highest + occupancy[n_years - 1, site]:
                continue
        first = 1
        while unseen[first, site] == 0:
            first += 1
        survived, top = 0.0, -math.inf
        for t in range(first, last + 1):
            log_density[t] = survived
            if t <= n_years:
                hazard = _hazard(distant[t - 1, site] + per_local[site] * local[t - 1, site], c)
                log_density[t] += _log_chance(hazard)
                survived -= hazard
            top = max(top, log_density[t])
        own_total, total = 0.0, 0.0
        for t in range(first, last + 1):
            own[t] = math.exp(log_density[t] - top) * unseen[t, site] + LEAST_PRESSURE
            own_total += own[t]
        for t in range(first, last + 1):
            usual = occupancy[t, site] - occupancy[t - 1, site] if t < n_years else 0.0
            offered[t] = max(own[t] / own_total, usual)
            total += offered[t]
        new, left = first, pick * total - offered[first]
        while new < last and left >= 0:
            new += 1
            left -= offered[new]
        if new == old:
            continue
        sign, early, late = (1.0, new, old) if new < old else (-1.0, old, new)
        if everywhere:
            _spread_everywhere(site, shares, per_traffic, index, ring, kernel, by_traffic, by_local)
        else:
            for k in range(reach):
                by_local[k] = kernel[ring[site, k]]
        effect = 0.0
        for t in range(early, min(late, n_years)):
            for k in range(reach):
                other = k if everywhere else index[site, k]
                if year[other] > t and by_local[k] + by_traffic[k] > 0:
                    pressure = distant[t, other] + per_local[other] * local[t, other]
                    more = sign * by_traffic[k] + per_local[other] * max(sign * by_local[k], -local[t, other])
                    effect += _effect(pressure, more, c, year[other] == t + 1)
        if math.log(uniforms[turn, 1]) < effect + math.log(own[new] / offered[new] * (offered[old] / own[old])):
            year[site] = new
            change += effect + log_density[new] - log_density[old]
            for t in range(early, min(late, n_years)):
                for k in range(reach):
                    other = k if everywhere else index[site, k]
                    local[t, other] = max(local[t, other] + sign * by_local[k], 0.0)
                    distant[t, other] = max(distant[t, other] + sign * by_traffic[k], LEAST_PRESSURE)
    return change


@helper
def _guided(hazard: float, unseen: float, ahead: float, unseen_ahead: float, unseen_never: float) -> float:
    """The hazard of invasion this year given the site's records, if hazards `ahead` times as large are to come."""
    later = -math.expm1(-hazard * ahead)
    if_free = later * unseen_ahead + (1 - later) * unseen_never
    if hazard > 30:
        return hazard + math.log(unseen / if_free + math.exp(-hazard))
    return math.log1p(math.expm1(hazard) * unseen / if_free)


@Kernel
def unfold(
    replay: bool,
    year: Ints,
    thresholds: Floats,
    first_seen: Ints,
    unseen: Floats,
    typical: Floats,
    ahead: Floats,
    access: NDArray[np.float32],
    pull: Floats,
    per_access: Floats,
    per_traffic: Floats,
    per_local: Floats,
    background: float,
    c: float,
    index: Ints,
    ring: Ints,
    kernel: Floats,
) -> float:
    """Turn thresholds into a history that fits the records, and return its log importance weight.

    A site is invaded once its guided hazards reach its threshold. With `replay`, `year` is given instead, and
    `thresholds`, which come as fresh Exp(1) draws, are turned into a draw of those that lead to it.
    """
    n_years, n_sites = typical.shape
    work = np.zeros((5, n_sites))
    spent, traffic, local, hazards, unseen_ahead = work[0], work[1], work[2], work[3], work[4]
    carried = np.zeros(len(per_access))
    scaled = np.zeros(len(per_access), np.float32)
    for t in range(n_years):
        for site in range(n_sites):
            unseen_ahead[site] += typical[t, site] * unseen[t + 1, site]
    if not replay:
        for site in range(n_sites):
            year[site] = 0 if first_seen[site] == 0 else n_years + 1
    log_weight = 0.0
    for t in range(n_years):
        new_sources = False
        for site in range(n_sites):
            if year[site] == t:
                new_sources = True
                for origin in range(len(carried)):
                    carried[origin] += access[site, origin] * pull[site]
                for k in range(index.shape[1]):
                    local[index[site, k]] += kernel[ring[site, k]]
        if new_sources:
            scale = LEAST_PRESSURE
            for origin in range(len(carried)):
                scale = max(scale, carried[origin] * per_access[origin])
            for origin in range(len(carried)):
                scaled[origin] = carried[origin] * per_access[origin] / scale
            arrivals = np.dot(access, scaled)
            for site in range(n_sites):
                traffic[site] = per_traffic[site] * pull[site] * scale * arrivals[site]
            for site in range(n_sites):
                hazards[site] = _hazard(traffic[site] + per_local[site] * local[site] + background, c)
        for site in range(n_sites):
            if year[site] <= t:
                continue
            hazard, fit, never = hazards[site], unseen[t + 1, site], unseen[n_years + 1, site]
            if fit == 0:
                log_weight -= hazard
                continue
            unseen_ahead[site] -= typical[t, site] * fit
            if first_seen[site] == t + 1:
                guided = math.inf
            elif never == 1 and (fit == 1 or hazard * (1 + ahead[t, site]) < SMALL_HAZARD):
                guided = hazard * fit
            else:
                mean_fit = min(max(unseen_ahead[site] / (ahead[t, site] * typical[t, site] + 1e-300), fit), 1.0)
                guided = _guided(hazard, fit, ahead[t, site], mean_fit, never)
            if year[site] == t + 1 if replay else spent[site] + guided >= thresholds[site]:
                year[site] = t + 1
                log_weight += _log_chance(hazard) - _log_chance(guided) + math.log(fit)
                if replay:
                    # An exponential draw modulo a length is exponential within that length.
                    thresholds[site] %= guided
            else:
                spent[site] += guided
                log_weight += guided - hazard
    if replay:
        for site in range(n_sites):
            thresholds[site] += spent[site]
    return log_weight


@Kernel
def bend(forward: bool, given: Floats, out: Floats, means: Floats, log_sds: Floats, limit: float) -> float:
    """A triangular map between standard normal z and y: y_k = m_k + exp(l_k) z_k. Returns log |dy / dz|.

    With f = (1, earlier y held within the limit), m_k is the quadratic form f' means_k f and l_k is log_sds_k . f.
    Terms that are linear in y are not held.
    """
    y = out if forward else given
    held = np.ones(len(given) + 1)
    log_stretch = 0.0
    for k in range(len(given)):
        mean, log_sd = means[k, 0, 0], log_sds[k, 0]
        for i in range(1, k + 1):
            mean += means[k, i, 0] * y[i - 1]
            log_sd += log_sds[k, i] * held[i]
            for j in range(1, i + 1):
                mean += means[k, i, j] * held[i] * held[j]
        out[k] = mean + math.exp(log_sd) * given[k] if forward else (given[k] - mean) * math.exp(-log_sd)
        held[k + 1] = min(max(y[k], -limit), limit)
        log_stretch += log_sd
    return log_stretch
