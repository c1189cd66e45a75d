"""The authors' forecast of Bythotrephes for 2010, against its known scores and those of their package rvmapp."""

import polars as pl
import pytest

from propagule.scoring import Tally
from propagule.scoring.vmapp import vmapp


@pytest.fixture(scope="module")
def authors(shared):
    table = pl.read_csv(shared / "spread/bythotrephes_2eb/authors_forecast_2010.csv", infer_schema_length=None)
    return table["observed"].to_numpy() == 1, table.select("^draw_.*$").to_numpy().T


def test_the_scores_of_the_authors_forecast(authors):
    seen, draws = authors
    scores = Tally(seen, draws.mean(axis=0)).scores()
    assert (round(scores.auc, 3), round(scores.quadratic_loss / 2, 4)) == (0.799, 0.0774)
    assert (round(draws.sum(axis=1).mean(), 1), seen.sum()) == (9.4, 10)


def test_vmapp_agrees_with_rvmapp(authors):
    found = vmapp(*authors, repeats=20_000, ties="over")
    # rvmapp's 2,000 repeats leave a standard error of 0.022 in each p-value.
    assert (found.overall_p_value, found.slope_p_value) == pytest.approx((0.975, 0.756), abs=0.06)
    # Its -0.02 is from 100 repeats with a misindexed constraint. The plain mean of p - y is -0.006.
    assert found.mean_delta == pytest.approx(-0.02, abs=0.02)
