"""`fit` and `forecast` against brute force, and plans against invasions drawn afresh. All data are simulated."""

import shlex

import numpy as np
import polars as pl
import pytest

from propagule import monitor, spread
from propagule.cli import main
from propagule.spread.decisions import outlook
from tests.spread.simulated_invasion import landscape_of, region

IDS = ["007", "7", "008", "A", "B"]
LONGITUDE, LATITUDE = np.array([179.9, -179.9, 179.7, -179.6, 179.95]), np.array([-17, -17.1, -16.8, -17.2, -16.6])
AREA, TOWN = np.array([5, 3, 1, 2, 4]), np.radians([179.99, -17.05])
WORLDS, RATE = 200_000, 3


def worlds(random):
    """Whether each site is invaded, by world and year from 2010 to 2014, straight from the published formula."""
    east, north = np.radians([LONGITUDE, LATITUDE])
    angle = np.arccos(np.sin(north) * np.sin(TOWN[1]) + np.cos(north) * np.cos(TOWN[1]) * np.cos(east - TOWN[0]))
    visits = AREA / angle / (AREA / angle).sum()
    invaded = [np.tile(np.arange(5) == 0, (WORLDS, 1))]
    for _ in range(4):
        hazard = np.log(2) * RATE * (invaded[-1] @ visits)[:, None] * visits
        invaded.append(invaded[-1] | (random.exponential(size=hazard.shape) < hazard))
    return np.array(invaded)


@pytest.mark.parametrize("kind", ["surveys", "detections"])
def test_a_forecast_across_the_date_line_is_the_share_of_worlds_that_match_the_records(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"site_id": IDS, "longitude": LONGITUDE, "latitude": LATITUDE, "area": AREA}).write_csv("s.csv")
    (tmp_path / "o.csv").write_text(f"origin_id,longitude,latitude,n\ntown,179.99,-17.05,{RATE}\n")
    random = np.random.default_rng(0)
    invaded = worlds(random)
    seen = invaded & (random.random(invaded.shape) < random.beta(4, 1, (WORLDS, 1)))
    if kind == "surveys":
        records = "site_id,year,detected\n007,2010,1\n7,2011,0\n7,2012,1\nA,2012,0\n"
        match, detected = ~seen[1, :, 1] & seen[2, :, 1] & ~seen[2, :, 3], seen[3:]
    else:
        records, listed = "site_id,year\n007,2010\n7,2012\n", seen[1:].cumsum(axis=0) > 0
        match, detected = ~listed[0, :, 1] & listed[1, :, 1] & ~listed[1, :, 2:].any(axis=1), listed[2:]
    (tmp_path / "r.csv").write_text(records)
    fixed = "--link softplus --no-background --prior c=1 --prior d=1 --prior e=1 --prior b0=0"
    for line in (
        f"fit --sites s.csv --size area --origins o.csv --travellers n --{kind} r.csv --start 2010 --model gravity "
        f"{fixed} --prior detection=beta(4,1) --out fit",
        "forecast fit --to 2014 --out f",
    ):
        assert main(["spread", *shlex.split(line), "--workers", "1", "--no-report"]) == 0
    ours = pl.read_csv("f/forecast.csv", schema_overrides={"site_id": pl.String})
    assert ours.select("site_id", "year").rows() == [(site, year) for site in IDS for year in (2013, 2014)]
    # The known sites are certain. The tolerance is three errors of a thousand draws of a chain.
    for name, truth in (("p_invaded", invaded[3:]), ("p_detected", detected), ("p_already_unseen", invaded[[2, 2]])):
        assert ours[name][4:].to_numpy() == pytest.approx(truth[:, match, 2:].mean(axis=1).T.ravel(), abs=0.03)


@pytest.mark.parametrize("new_sites", [0.03, 2])
def test_the_same_plan_year_after_year_does_not_overstate_freedom(new_sites):
    """Taken as independent surveys, these five years would put a slow pest's freedom 0.2 too high."""
    landscape, years, yearly = landscape_of(*region(100)), 5, 0.03
    pest = spread.simulate(
        landscape, landscape.size, year=2025, ranges={"new_sites": (new_sites, new_sites)}, draws=400, workers=1
    )
    plan = monitor.surveillance_plan(
        **outlook(pest, 2026, draws=800, workers=1)._asdict(), budget=15, sensitivity=0.8, aim="freedom"
    )
    sheets = pl.concat(plan.results_sheet(2026 + year) for year in range(years)).with_columns(detections=0)
    stated = monitor.freedom(sheets, p_introduction=yearly)
    missed, random = np.zeros(years), np.random.default_rng(1)
    for draw in range(400):
        entry = np.arange(100) == random.choice(100, p=pest.p_invaded)
        falls = spread.simulate_years(pest.dynamics(draw), entry, years, luck=(1, draw)).year[plan.sites]
        missed += np.cumprod(0.2 ** (falls <= np.arange(1, years + 1)[:, None]).sum(axis=1)) / 400
    free = 0.5 * (1 - yearly) ** np.arange(years + 1)
    unseen = 0.5 * missed + np.convolve(yearly * free[:-1], missed)[:years]
    truth = free[1:] / (free[1:] + unseen)
    # Two errors of these few draws. Later years err low, since an older invasion is easier to find.
    assert stated.p_free[0, :2] == pytest.approx(truth[:2], abs=0.04)
    assert (stated.p_free[0] < truth + 0.04).all()
    assert np.isnan(stated.long_run).all()
