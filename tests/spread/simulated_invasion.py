"""A small simulated invasion, as the tables that users hold."""

import numpy as np
import polars as pl

from propagule import spread

START, UNTIL, LAST = 2010, 2016, 2019


def region(n=120):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 100, (2, n + 4)).round(2) + np.array([[400], [5000]])
    sites = {"site_id": [f"{i:03}" for i in range(n)], "x_km": x[:n], "y_km": y[:n]}
    sites |= {"area": rng.lognormal(3, 1, n).round(1), "calcium": rng.normal(size=n).round(2)}
    origins = {"origin_id": list("ABCD"), "x_km": x[n:], "y_km": y[n:], "people": [900, 400, 2000, 150]}
    return pl.DataFrame(sites), pl.DataFrame(origins)


def landscape_of(sites, origins, **options):
    return spread.make_landscape(
        sites["site_id"],
        sites.select("x_km", "y_km"),
        sites["area"],
        origin_ids=origins["origin_id"],
        origin_xy=origins.select("x_km", "y_km"),
        travellers=origins["people"],
        **options,
    )


def records(landscape):
    """Surveys of 40% of the sites a year, which find the pest 8 times in 10; and the list of first finds."""
    rng, ids = np.random.default_rng(1), np.array(landscape.site_ids)
    entry = np.arange(len(ids)) < 6
    truth = spread.simulate(landscape, entry, year=START, introductions=6, ranges={"new_sites": (0.4, 0.4)}, draws=1)
    year = START + spread.simulate_years(truth.dynamics(0), entry, LAST - START, luck=0).year
    rows = [(site, START, 1) for site in ids[entry]]
    for now in range(START + 1, LAST + 1):
        seen = (year <= now) & (rng.random(len(ids)) < 0.8)
        rows += [(ids[i], now, int(seen[i])) for i in np.flatnonzero(rng.random(len(ids)) < 0.4)]
    surveys = pl.DataFrame(rows, schema=["site_id", "year", "detected"], orient="row")
    return surveys, surveys.filter(detected=1).unique("site_id", keep="first", maintain_order=True).drop("detected")
