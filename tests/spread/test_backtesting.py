import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from propagule import InputError, spread
from propagule.spread.baselines import cases_between
from propagule.spread.statements import backtest_cautions
from tests.spread.simulated_invasion import LAST, START, UNTIL, landscape_of, records, region

LANDSCAPE = landscape_of(*region())
SURVEYS, LIST = records(LANDSCAPE)
observed = spread.Observations.from_frames


@pytest.fixture(scope="module")
def test():
    observations = observed(detections=pd.DataFrame(LIST.to_dict(as_series=False)))
    fit = spread.fit(LANDSCAPE, observations.records(LANDSCAPE, start=START, until=UNTIL), effort=0.003)
    return spread.backtest(fit, observations, draws=100)


def test_the_scores_are_scikit_learn_s(test):
    for method, p in test.chances.items():
        peers = (score(test.found, p) for score in (metrics.roc_auc_score, metrics.brier_score_loss, metrics.log_loss))
        assert list(test.scores[method].values()) == pytest.approx([*peers, p.sum()])
    assert test.found.sum() == (LIST["year"] > UNTIL).sum()


def test_the_logistic_baseline_learns_from_as_many_years_before(test):
    year = np.full(LANDSCAPE.n_sites, 9999)
    year[LANDSCAPE.index_of(LIST["site_id"])] = LIST["year"]

    def features(by):
        km = cdist(LANDSCAPE.xy, LANDSCAPE.xy[year <= by]).min(axis=1)
        return np.column_stack([np.log(LANDSCAPE.size), np.log1p(km)])[year > by]

    since = UNTIL - (LAST - UNTIL)
    peer = LogisticRegression(C=1e8, tol=1e-9).fit(features(since), year[year > since] <= UNTIL)
    # Ours has a slight penalty.
    assert test.chances["logistic"] == pytest.approx(peer.predict_proba(features(UNTIL))[:, 1], abs=0.003)


def test_later_records_cannot_change_the_chances(test):
    other = pl.concat([LIST.filter(pl.col("year") <= UNTIL), LIST.filter(pl.col("year") > UNTIL).tail(1)])
    again = spread.backtest(test.fit, observed(detections=other), draws=100)
    assert again.found.sum() == 1
    np.testing.assert_equal(again.chances, test.chances)


def test_other_records_than_those_fitted_are_refused(test):
    with pytest.raises(InputError, match="not those that were fitted"):
        spread.backtest(test.fit, observed(detections=LIST.slice(1)))


def test_a_site_is_scored_on_its_first_surveyed_year_and_unsurveyed_sites_not_at_all():
    rows = [("000", 1, 1, None), ("000", 3, 1, None), ("001", 3, 0, None), ("001", 4, 1, None)]
    rows += [("002", 4, 0, 0.3), ("002", 4, 1, None), ("003", 2, 0, None)]
    surveys = pl.DataFrame(rows, schema=["site_id", "year", "detected", "detection"], orient="row")
    cases = cases_between(LANDSCAPE, observed(surveys=surveys), 2, 4)
    assert (cases.sites.tolist(), cases.found.tolist()) == ([1, 2], [False, True])
    assert cases.looks.common[:, 1:4].tolist() == [[1, 0, 0], [0, 1, 0]]
    assert cases.looks.stated_miss[1, 2] == 0.7


def test_a_site_listed_without_a_year_is_not_scored():
    listed = pl.DataFrame({"site_id": ["000", "001", "002"], "year": [1, None, 3]})
    assert cases_between(LANDSCAPE, observed(detections=listed), 2, 3).sites[:2].tolist() == [2, 3]


def test_a_doubt_that_arises_later_does_not_decide_what_is_scored():
    listed = pl.DataFrame({"site_id": ["000", "001", "002"], "year": [1, None, None], "suspected": [None, 4, 3]})
    assert cases_between(LANDSCAPE, observed(detections=listed), 2, 3).sites[:2].tolist() == [1, 3]


def test_rows_without_any_year_are_named_as_possible_hindsight(test):
    clean = next(site for site in LANDSCAPE.site_ids if site not in LIST["site_id"])
    listed = pl.concat([LIST, pl.DataFrame({"site_id": [clean], "year": [None]}, LIST.schema)])
    again = spread.backtest(test.fit, observed(detections=listed), draws=25)
    assert ["--suspected-column" in " ".join(backtest_cautions(each)) for each in (test, again)] == [False, True]


def test_later_surveys_do_not_make_an_old_list_say_that_nothing_was_found():
    later = pl.DataFrame({"site_id": ["119"], "year": [LAST + 1], "detected": [0]})
    both = observed(detections=LIST, surveys=later).records(LANDSCAPE, start=START)
    assert np.flatnonzero(both.blanks[-1]).tolist() == [119]
    assert both.blanks[-2].sum() == LANDSCAPE.n_sites - len(LIST)
