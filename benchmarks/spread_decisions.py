"""Forecasts, decisions and the surveillance plan at their default draws, on 1x and 10x the sites.

Run as ``python -m benchmarks.spread_decisions [SITES]``. No peer does these jobs, so each is set beside itself.
"""

import sys

import numpy as np

from benchmarks.harness import at_most, best_of
from propagule import monitor, spread
from propagule.spread import decisions

ORIGINS = 50
# Ten times the work, and a margin for arrays that no longer fit in the processor's cache.
MOST_RATIO = 15


def invasion(sites):
    """Simulated sites, one to 25 square km, with a pest at 1 in 200 of them."""
    random, width = np.random.default_rng(0), 5 * sites**0.5
    landscape = spread.make_landscape(
        range(sites),
        1000 + width * random.random((sites, 2)),
        random.lognormal(size=sites),
        origin_ids=range(ORIGINS),
        origin_xy=1000 + width * random.random((ORIGINS, 2)),
        travellers=random.lognormal(size=ORIGINS),
        distance_offset_km=5,
    )
    entry = {"year": 2025, "introductions": sites // 200, "ranges": {"new_sites": (0.1, 0.3)}}
    return spread.simulate(landscape, landscape.size, **entry, draws=200, workers=1)


def plan(pest, aim):
    ahead = decisions.outlook(pest, 2026, workers=1)._asdict()
    return monitor.surveillance_plan(**ahead, sizes=pest.landscape.size, budget=300, sensitivity=0.8, aim=aim)


WASH = [decisions.Scenario("wash", spread.Action(inspection=0.5), yearly_cost=1)]
JOBS = {
    "forecast, 10 years": lambda pest: spread.forecast(pest, to=2035, workers=1),
    "scenarios": lambda pest: decisions.compare_scenarios(pest, WASH, loss=1, workers=1),
    "stations": lambda pest: decisions.place_stations(pest, budget=50, effectiveness=0.7, workers=1),
    "survey": lambda pest: decisions.survey_priorities(pest, budget=300, workers=1),
    "surveillance, finds": lambda pest: plan(pest, "finds"),
    "surveillance, freedom": lambda pest: plan(pest, "freedom"),
}


def main(sites=2000):
    pests = invasion(sites), invasion(10 * sites)
    for name, job in JOBS.items():
        few, many = (best_of(lambda job=job, pest=pest: job(pest), runs=1)[0] for pest in pests)
        label = f"{name}: {sites:,} sites {few:.3g} s, {10 * sites:,} sites {many:.3g} s; ratio"
        at_most(label, many / few, "x", target=MOST_RATIO)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
