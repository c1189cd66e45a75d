"""The real data sets as they are on disk, against baseline scores that were computed independently."""

import pytest

from propagule.commands.spread.fit import Backtest
from propagule.commands.spread.inputs import read_records
from propagule.scoring import auc
from propagule.spread.backtesting import held_out
from propagule.spread.baselines import baselines

MUSSEL = {"size": "area_ha", "year_column": "year_confirmed", "start": 2005, "until": 2016, "to": 2020}
MUSSEL |= {"covariates": "ramps>0,log1p(highway_km),log(lakes_within_10)", "distance_offset_km": 15}
LANTERNFLY = {"size": "largest_town", "size_offset": 500, "distance_offset_km": 20}
LANTERNFLY |= {"start": 2014, "until": 2020, "to": 2021}


@pytest.mark.parametrize(
    ("folder", "records", "options", "counts", "wanted"),
    [
        (
            "minnesota_zebra_mussel",
            "detections",
            MUSSEL,
            (110, 8947),
            {"logistic": (0.954, 0.0099), "size": (0.913, 0.0116), "nearest": (0.777, 0.0122)},
        ),
        (
            "lanternfly",
            "surveys",
            LANTERNFLY,
            (283, 1489),
            {"logistic": (0.837, 0.128), "size": (0.555, 0.154), "nearest": (0.822, 0.134)},
        ),
    ],
)
def test_the_held_out_cases_and_their_baselines(folder, records, options, counts, wanted, shared):
    files = {table: str(shared / "spread" / folder / f"{table}.csv") for table in ("sites", "origins", records)}
    settings = Backtest.parse(files | options | {"travellers": "population"})
    ground, observations = read_records(settings)
    cases, to = held_out(ground.landscape, observations, settings.until, settings.to)
    assert (cases.found.sum(), len(cases.sites)) == counts
    chances, _ = baselines(ground.landscape, observations, cases, start=settings.start, until=settings.until, to=to)
    for method, (area, brier) in wanted.items():
        # The reference is rounded to three figures.
        assert auc(cases.found, chances[method]) == pytest.approx(area, abs=0.002)
        assert ((chances[method] - cases.found) ** 2).mean() == pytest.approx(brier, rel=0.01)
