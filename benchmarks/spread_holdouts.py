"""The default spread model on two real hold-outs, beside a logistic regression. Each takes minutes.

Run as ``python -m benchmarks.spread_holdouts [mussel] [lanternfly]``.
"""

import json
import sys

from benchmarks.harness import SHARED, propagule

# The folder, its records, further options, and the AUC and Brier score that must be reached and that are aimed for.
HOLDOUTS = {
    "mussel": (
        "minnesota_zebra_mussel",
        "detections",
        "--size area_ha --covariates ramps>0,log1p(highway_km),log(lakes_within_10) --year-column year_confirmed "
        "--suspected-column year_listed --distance-offset-km 15 --start 2005 --until 2016 --to 2020",
        {"floor": (0.950, 0.0105), "aim": (0.960, 0.0095)},
    ),
    "lanternfly": (
        "lanternfly",
        "surveys",
        "--size largest_town --size-offset 500 --distance-offset-km 20 --start 2014 --until 2020 --to 2021",
        {"floor": (0.850, 0.125), "aim": (0.870, 0.115)},
    ),
}


def backtest(name):
    folder, records, options, targets = HOLDOUTS[name]
    files = [f"--{table}={SHARED / 'spread' / folder / table}.csv" for table in ("sites", "origins", records)]
    found = json.loads(propagule("spread", "backtest", *files, "--travellers=population", *options.split(), "--json"))
    peer, (low, high) = found["scores"]["logistic"], found["expected_interval"]
    print(
        f"{name}: AUC {found['auc']:.4f}, Brier {found['brier']:.5f}; logistic {peer['auc']:.4f}, {peer['brier']:.5f}; "
        f"{found['detections']} detections, {found['expected']:.0f} forecast (90%: {low} to {high}, "
        f"{'inside' if low <= found['detections'] <= high else 'OUTSIDE'}); "
        f"{'converged' if found['converged'] else 'NOT CONVERGED'}"
    )
    for target, (auc, brier) in targets.items():
        verdicts = ["met" if met else "MISSED" for met in (found["auc"] >= auc, found["brier"] <= brier)]
        print(f"  {target}: AUC {auc} {verdicts[0]}, Brier {brier} {verdicts[1]}", flush=True)


if __name__ == "__main__":
    for holdout in sys.argv[1:] or HOLDOUTS:
        backtest(holdout)
