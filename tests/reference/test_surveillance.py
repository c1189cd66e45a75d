"""The surveillance plan on real detections, and the range that freedom gives a ranking's hazard."""

import numpy as np
import polars as pl
import pytest

from propagule import monitor, rank, spread
from propagule.files.checklists import read_checklists
from propagule.spread.decisions import outlook
from tests.reference.spread_data import later_detections, zebra_mussel


def test_300_lakes_chosen_in_2016_hold_most_later_detections(shared):
    landscape, records = zebra_mussel(shared)
    # Short chains: the order of the lakes settles long before the slowest parameter does.
    ahead = outlook(spread.fit(landscape, records, effort=0.04), 2017, allow_unconverged=True)
    scored, detected = later_detections(shared, records, 2020)
    plan = monitor.surveillance_plan(**ahead._asdict(), accessible=scored, budget=300, sensitivity=0.8)
    assert (len(plan.sites), detected.sum()) == (300, 110)
    assert detected[np.argsort(-landscape.size[scored], kind="stable")[:300]].sum() == 46
    assert detected[plan.units[scored] > 0].sum() >= 60


@pytest.mark.parametrize(("name", "share"), [("insects.csv", 0.99), ("plants.csv.gz", 0.97)])
def test_arrivals_seldom_pass_three_times_the_hazard(shared, name, share):
    records = rank.clean(read_checklists(shared / "rank" / name).frame).presence
    chances = rank.backtest(records, methods=["hazard"], cutoffs=(1985, 1995, 2005)).chances
    totals = chances.group_by("region", "cutoff").agg(pl.col("reported", "arrived").sum())
    busy = totals.filter(pl.col("reported") >= 10)
    assert round((busy["arrived"] <= 3 * busy["reported"]).mean(), 2) >= share
