import numpy as np
import pytest

from propagule.spread import Fit, Model, detections, make_landscape


@pytest.fixture(scope="session")
def make_fit():
    """A fit with stated parameters on simulated sites. Two are known, and the next three may be invaded unseen."""

    def make(sites=30, *, draws=40, unseen=0.3, **given):
        random = np.random.default_rng(sites)
        ids = [f"s{site}" for site in range(sites)]
        landscape = make_landscape(
            ids,
            1000 + 100 * random.random((sites, 2)),
            random.lognormal(size=sites),
            origin_ids="abcd",
            origin_xy=1000 + 100 * random.random((4, 2)),
            travellers=[4, 3, 2, 1],
            distance_offset_km=5,
        )
        values = {"c": 1, "d": 1.5, "e": 0.8, "g": -9, "b0": -3, "s": 10, "u": 2, "kappa": 5, "v": 0.3}
        values |= {"detection": 0.8, "n_invaded": 3} | given
        chains = {name: np.full((1, draws), value) for name, value in (values | {"log_q_ref": -3.5}).items()}
        histories = np.full((draws, sites), 2, np.int16)
        histories[:, :2], histories[:, 2:5] = 0, np.where(random.random((draws, 3)) < unseen, 1, 2)
        records = detections(landscape, ids[:2], [2019, 2019], start=2019, until=2020)
        return Fit(
            landscape, records, Model(drift=0), chains, histories, np.arange(draws), (histories < 2).mean(0), {}, 0
        )

    return make
