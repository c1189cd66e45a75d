"""The page's script against `Plan.decide`, in a browser, for every kind of plan."""

import numpy as np
import pytest

from propagule import InputError, monitor
from propagule.monitor.sequential.models import Madden
from propagule.monitor.sequential.stbp import Stbp
from propagule.web.scouting import sheet_of

PATH = [2, 4, 7, 11, 9, 6, 4, 3]
MISTIMED = np.exp(np.outer([-3, -2, -1, 1, 2, 3], np.linspace(0.15, -0.15, len(PATH))))
COUNTS = {"threshold": 5, "k": 2.5, "bout_size": 5}
SHARES = {"threshold": 0.15, "family": "binomial", "bout_size": 10, "margin": 0.4}
CLUSTERS = SHARES | {"family": "beta_binomial", "theta": 6, "cluster_size": 10, "bout_size": 3}
SEASON = {"threshold": PATH, "k": 3, "bout_size": 8, "margin": 0.3}
PLANS = {
    "kiefer-weiss": COUNTS,
    "kiefer-weiss, binomial": SHARES,
    "kiefer-weiss, clusters": CLUSTERS,
    "2-sprt": COUNTS | {"varying_bouts": True},
    "2-sprt, binomial": SHARES | {"varying_bouts": True},
    "2-sprt, short": {"threshold": 5, "family": "poisson", "bout_size": 7, "margin": 0.3, "varying_bouts": True},
    "sprt": COUNTS | {"method": "sprt"},
    "sprt, season": SEASON | {"method": "sprt"},
    "e-process": COUNTS | {"method": "e-process", "k": monitor.Taylor(1.8, 1.4)},
    "e-process, clusters": CLUSTERS | {"method": "e-process"},
    "e-process, season": SEASON | {"method": "e-process"},
    "trajectory": SEASON,
    "trajectory, varying": SEASON | {"varying_bouts": True},
    "trajectory, timing": SEASON | {"mistimed": MISTIMED},
    "stbp": COUNTS | {"method": "stbp"},
    "stbp, poisson": {"threshold": 900, "family": "poisson", "bout_size": 20, "method": "stbp"},
    "stbp, binomial": SHARES | {"method": "stbp"},
    # One infested unit gives exactly the upper criterion, as do two clean bouts in the next.
    "stbp, ties": SHARES | {"method": "stbp", "threshold": 0.1, "bout_size": 1},
    "stbp, ties in absence": {"family": "poisson", "bout_size": 3, "stbp": Stbp("absent", upper=0.9)},
    "stbp, clusters": CLUSTERS | {"method": "stbp"},
    "stbp, madden": CLUSTERS | {"method": "stbp", "theta": Madden(9, 1.3, 10)},
    "stbp, taylor": COUNTS | {"method": "stbp", "k": monitor.Taylor(0.8, 1.6)},
    "stbp, season": SEASON | {"method": "stbp"},
    "stbp, heavy tail": COUNTS | {"method": "stbp", "k": 0.34, "bout_size": 4},
    "stbp, below": COUNTS | {"stbp": Stbp("below", 0.3, 0.05, 0.9, 1, 20)},
    "stbp, clamped": COUNTS | {"stbp": Stbp(lower=1e-4, upper=0.9999)},
    "stbp, unclamped": COUNTS | {"stbp": Stbp(lower=1e-4, upper=0.9999, clamp=False)},
    "stbp, absence": {"k": 2, "bout_size": 3, "stbp": Stbp("absent", upper=0.9999), "high": 0.05},
}
SEQUENCES = 100
DECIDE = """async ([plan, fields]) => {
  const { decide, Refusal } = await import("/static/scouting-rule.js");
  return fields.map((bouts) => {
    try {
      const found = decide(plan, bouts);
      return [found.decision, found.units, found.checks.map((check) => check.value)];
    } catch (error) {
      if (error instanceof Refusal) return ["refused", 0, []];
      throw error;
    }
  });
}"""


def random_field(plan, rng):
    """Bouts near the threshold. In half the fields some are missed, of another size or given as one total."""
    model, untidy, multiple = plan.model, rng.random() < 0.5, np.exp(rng.normal(0, 0.3))
    bouts = []
    for slot in range(rng.integers(1, len(plan.threshold) + 1 if plan.seasonal else 16)):
        size = rng.integers(0, 2 * plan.bout_size) if untidy and rng.random() < 0.3 else plan.bout_size
        mean = (0.03 if plan.absence else plan.threshold[slot * plan.seasonal]) * multiple
        if model.proportion:
            counts = rng.binomial(model.items, min(mean, 1), size)
        else:
            counts = rng.poisson(mean * rng.gamma(3, 1 / 3, size))
        total = untidy and size and not model.clustered and rng.random() < 0.3
        bouts.append([[int(counts.sum()), int(size)]] if total else [[int(count), model.items] for count in counts])
    return bouts


@pytest.mark.parametrize("kind", PLANS)
def test_the_script_decides_as_python_does(page, kind):
    plan, rng = monitor.design(**PLANS[kind]), np.random.default_rng(1)
    fields = [random_field(plan, rng) for _ in range(SEQUENCES)]
    page.goto("/scouting")
    answers = page.evaluate(DECIDE, [sheet_of(plan), fields])
    for bouts, (decision, units, values) in zip(fields, answers, strict=True):
        try:
            expected = plan.decide(bouts)
        except InputError:
            assert decision == "refused", bouts
            continue
        assert (decision, units) == (expected.decision, expected.units_used), bouts
        if isinstance(plan.rule, Stbp):
            scores = plan.rule.sign * expected.course.score[expected.course.bouts]
            # Python's own quadrature aims at 1e-5. Far past the criteria, only the side matters.
            np.testing.assert_allclose(np.clip(values, -30, 30), scores.clip(-30, 30), atol=1e-5)
    assert len({decision for decision, *_ in answers}) > 1
