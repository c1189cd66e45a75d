import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from propagule.monitor.surveillance.allocation import ZoneCover, most_value, most_zones


def ladders(random, sites, rungs):
    units = np.arange(rungs)
    cost = random.uniform(0, 8, (sites, 1)) * -(-units // 2) + random.uniform(0.2, 2, (sites, 1)) * units
    return cost, 1 - (1 - random.uniform(0.05, 0.8, (sites, 1))) ** units


def total(table, rungs):
    return table[np.arange(len(table)), rungs].sum(axis=-1)


@pytest.mark.parametrize("seed", range(40))
def test_most_value_is_the_best_of_all_choices(seed):
    random = np.random.default_rng(seed)
    cost, chance = ladders(random, 6, 4)
    value, budget = random.random((6, 1)) * chance, random.uniform(3, 90)
    every = np.array(list(itertools.product(range(4), repeat=6)))
    rungs, bound = most_value(cost, value, budget)
    assert total(cost, rungs) <= budget
    assert total(value, rungs) == pytest.approx(total(value, every)[total(cost, every) <= budget].max())
    assert bound == pytest.approx(total(value, rungs))


@pytest.mark.parametrize("seed", range(3))
def test_most_value_agrees_with_an_integer_programme(seed):
    random = np.random.default_rng(seed)
    cost, chance = ladders(random, 150, 7)
    value = random.beta(0.5, 4, (150, 1)) * chance
    one_rung = LinearConstraint(sparse.kron(sparse.eye(150), np.ones((1, 7))), 1, 1)
    limits = [one_rung, LinearConstraint(cost.ravel(), ub=400)]
    best = milp(-value.ravel(), constraints=limits, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0})
    assert total(value, most_value(cost, value, 400)[0]) == pytest.approx(-best.fun, abs=1e-6)  # The solver's own.


def test_rounding_at_the_last_site_never_breaks_the_budget():
    units = np.arange(11)
    cost = np.tile((100.0 + 25 * units) * (units > 0), (300, 1))
    for seed in range(100):
        value = np.random.default_rng(seed).beta(0.5, 2, (300, 1)) * 0.9 * (1 - 0.6**units)
        assert total(cost, most_value(cost, value, 12_000)[0]) <= 12_000


def test_thousands_of_equal_sites_use_the_whole_budget():
    cost, value = np.tile([0, 0.1], (5000, 1)), np.tile([0, 0.3], (5000, 1))
    rungs, bound = most_value(cost, value, 300.3)
    assert rungs.sum() == 3003
    assert bound == pytest.approx(0.3 * 3003)


def test_zone_cover_comes_close_to_the_best_of_all_choices():
    shares = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        cost, chance = ladders(random, 6, 3)
        zone, budget = random.integers(2, size=6), random.uniform(10, 35)
        invaded = 0.7 * random.random((200, 2))[:, zone] + 0.3 * random.random((200, 6)) < random.uniform(0.2, 0.5, 6)
        every = np.array(list(itertools.product(range(3), repeat=6)))
        miss = 1 - invaded * chance[np.arange(6), every][:, None, :]
        found = sum((1 - miss[:, :, zone == each].prod(axis=2)).mean(axis=1) for each in range(2))
        cover = ZoneCover(invaded, invaded.mean(axis=0), invaded.mean(axis=0), zone, cost, chance)
        rungs = most_zones(cover, cost, invaded.mean(axis=0)[:, None] * chance, budget)
        assert total(cost, rungs) <= budget
        assert cover.value(rungs) == pytest.approx(found[(every == rungs).all(axis=1)][0])
        shares.append(cover.value(rungs) / found[total(cost, every) <= budget].max())
    # The search is greedy, and these are the figures that the manual gives.
    assert min(shares) > 0.9
    assert np.mean(shares) > 0.99
