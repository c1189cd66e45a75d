import datetime
import itertools

import numpy as np
import polars as pl
import pytest

from propagule import InputError, monitor

SITES, ZONES = 120, 6
PLACES = np.random.default_rng(0).random((SITES, 2))
ZONE = (PLACES[:, 0] * 3).astype(int) * 2 + (PLACES[:, 1] > 0.5)
SIZE = np.random.default_rng(1).lognormal(size=SITES)
MONDAYS = tuple(datetime.date(2026, 6, 1) + datetime.timedelta(weeks=week) for week in range(3))


def invasions(count, seed):
    """Simulated: a cluster of uncertain reach around an entry site, so that neighbours fall together."""
    random = np.random.default_rng(seed)
    entry = random.choice(SITES, count, p=SIZE / SIZE.sum())
    distance = np.linalg.norm(PLACES[entry, None] - PLACES, axis=2)
    return random.random(distance.shape) < np.exp(-distance / random.uniform(0.02, 0.12, (count, 1)))


def trial(aim, seed):
    """Make a plan, and carry it out unit by unit on 10,000 fresh invasions."""
    random, trials = np.random.default_rng([seed, 1]), 10_000
    relative, stations, present, detectable = random.gamma(2, 0.4, (5, 2, 3)), np.arange(SITES) % 2, 0.7, 0.9
    effort = {"budget": 300, "sensitivity": 0.3, "visit_cost": 4, "unit_cost": 1, "max_units": 3, "max_visits": 2}
    timing = {"weeks": monitor.Weeks(MONDAYS, relative), "stations": stations}
    plan = monitor.surveillance_plan(
        invasions(2000, [seed, 2]), zones=ZONE, aim=aim, p_present=present, detectable=detectable, **effort, **timing
    )
    truth = invasions(trials, [seed, 3]) & (random.random((trials, 1)) < present)
    findable, season = truth & (random.random(truth.shape) < detectable), random.integers(5, size=trials)
    found = np.zeros_like(truth)
    for visit in plan.visits.iter_rows(named=True):
        site = int(visit["site_id"]) - 1
        each = 1 - 0.7 ** relative[season, stations[site], MONDAYS.index(visit["week_start"])]
        found[:, site] |= findable[:, site] & (random.binomial(visit["units"], each) > 0)
    return plan, truth, found


@pytest.mark.parametrize("aim", ["finds", "freedom"])
def test_stated_figures_are_borne_out_on_fresh_invasions(aim):
    stated, seen, finds = [], [], []
    for plan, truth, found in (trial(aim, seed) for seed in range(12)):
        assert 4 * len(plan.visits) + plan.visits["units"].sum() == plan.own.cost <= 300
        counts, (low, high) = found.sum(axis=1), plan.finds_interval
        finds.append((plan.expected_finds, counts.mean(), ((low <= counts) & (counts <= high)).mean()))
        for index, sites in enumerate([*(zone == ZONE for zone in range(ZONES)), ZONE >= 0]):
            invaded, clean = truth[:, sites].any(axis=1), ~found[:, sites].any(axis=1)
            stated.append([np.array(plan.confidence)[:, index], np.array(plan.p_free)[:, index]])
            seen.append([1 - clean[invaded].mean(), 1 - invaded[clean].mean()])
    (value, low, high), seen = np.moveaxis(stated, 2, 0), np.array(seen)
    expected, happened, inside = np.mean(finds, axis=0)
    # The bounds are about three standard errors of a mean over 12 plans or 84 zones.
    assert expected == pytest.approx(happened, rel=0.03)
    assert inside >= 0.9
    assert value.mean(axis=0) == pytest.approx(seen.mean(axis=0), abs=0.01)
    assert ((low < seen) & (seen < high)).mean() >= 0.9


def test_limits_cover_the_truth_when_draws_repeat_as_in_a_chain():
    """One site at 30% and sensitivity 0.5 has freedom 0.7 / 0.85. Each draw here is repeated five times."""
    covered = 0
    for seed in range(200):
        draws = (np.random.default_rng(seed).random((200, 1)) < 0.3).repeat(5, axis=0)
        _, low, high = monitor.surveillance_plan(draws, budget=1, sensitivity=0.5).p_free
        covered += low[0] < 0.7 / 0.85 < high[0]
    assert covered >= 181  # 95% of 200, less three standard errors.


def test_sites_that_fall_together_are_not_counted_as_independent():
    together = (np.arange(2000) % 2 == 0)[:, None].repeat(3, axis=1)
    plan = monitor.surveillance_plan(together, budget=1, sensitivity=0.8)
    # Independent sites at 50% would give 0.125 / 0.6. The one extra loss accounts for the tolerance.
    assert plan.p_free.value[0] == pytest.approx(0.5 / 0.6, abs=0.002)
    assert plan.confidence.value[0] == pytest.approx(0.8, abs=0.002)


def test_aiming_at_freedom_moves_effort_to_a_zone_not_yet_covered():
    turn = np.arange(1000) % 10
    draws = np.column_stack([turn < 6, turn < 6, turn > 6])
    given = {"budget": 2, "sensitivity": 0.9, "zones": ["a", "a", "b"]}
    assert monitor.surveillance_plan(draws, **given).units.tolist() == [1, 1, 0]
    assert monitor.surveillance_plan(draws, aim="freedom", **given).units.tolist() == [1, 0, 1]


def test_luck_in_the_draws_does_not_flatter_the_plan():
    """All sites are alike, so no choice beats 20 x 2%. On the draws that chose them, 20 show over twice that."""
    plan = monitor.surveillance_plan(np.random.default_rng(0).random((400, 3000)) < 0.02, budget=20, sensitivity=1)
    assert plan.expected_finds == pytest.approx(0.4, abs=0.13)  # Three standard errors.
    assert "not clearly better than equal effort" in " ".join(plan.cautions())


def test_zones_never_invaded_or_known_or_out_of_reach():
    draws = np.tile([[1, 0, 1, 1, 1], [0, 0, 1, 0, 0]], (200, 1))
    known, accessible = [0, 0, 1, 0, 0], [1, 1, 1, 1, 0]
    plan = monitor.surveillance_plan(
        draws, budget=9, sensitivity=0.9, zones=list("abccd"), known=known, accessible=accessible
    )
    zones = plan.by_zone().rows_by_key("zone", named=True, unique=True)
    assert plan.units.tolist() == [1, 0, 0, 1, 0]
    assert zones["b"]["confidence"] is None
    assert zones["b"]["p_free_low"] < zones["b"]["p_free"] < 1
    assert zones["c"]["p_free"] == zones["c"]["p_free_high"] == 0
    assert zones["d"]["p_free"] == pytest.approx(0.5, abs=0.01)
    assert "draws that judge the plan invade b." in " ".join(plan.cautions())
    sheet = plan.results_sheet(2026).with_columns(detected=0)
    result = monitor.freedom(sheet.rename({"detected": "detections"}), p_introduction=0.01)
    assert dict(zip(result.zones, result.found, strict=True)) == {"a": False, "c": True}


def test_the_simple_rules_match_their_closed_forms():
    p = np.array([0.8, 0.4, 0.2, 0.1])
    draws = np.tile((np.arange(100) + 0.5)[:, None] / 100 < p, (4, 1))
    plan = monitor.surveillance_plan(draws, budget=6, sensitivity=0.5, unit_cost=1, max_units=2, sizes=[1, 2, 4, 3])
    rows = plan.comparison().rows_by_key("strategy", named=True, unique=True)
    assert rows["this plan"]["expected_finds"] == pytest.approx(0.75 * 1.2)
    assert rows["equal effort"]["expected_finds"] == pytest.approx(0.75 * 0.5 * p.sum())
    assert rows["largest sites first"]["expected_finds"] == pytest.approx(0.5 * 0.7)
    assert rows["largest sites first"]["gain"] == pytest.approx(0.9 - 0.35)
    assert [row["cost"] for row in rows.values()] == [6, 6, 6]


def test_a_sheet_gives_the_plans_confidence_when_full_and_never_too_much_when_not():
    draws = invasions(2000, 6)[:, ZONE == 0][:, :5]
    weeks = monitor.Weeks(MONDAYS, np.array([[[0.3, 1, 0.8]]]))
    given = {"budget": 14, "sensitivity": 0.3, "unit_cost": 0.5, "max_units": 2, "max_visits": 2, "weeks": weeks}
    plan = monitor.surveillance_plan(draws, **given)
    sheet, judging = plan.results_sheet(2026), draws[1000:]
    site = sheet["site_id"].cast(int).to_numpy() - 1
    miss = 0.7 ** (sheet["units"] * plan.visits["relative_sensitivity"]).to_numpy()
    assert sheet["site_id"].is_duplicated().any()
    assert 1 - sheet["detection"].to_numpy() == pytest.approx(miss)
    for made in map(np.array, list(itertools.product([True, False], repeat=len(sheet)))[:-1:3]):
        filled = sheet.with_columns(detections=pl.Series(np.where(made, 0, np.nan)))
        result = monitor.freedom(filled, p_introduction=0)
        true = 1 - np.where(judging[:, site] & made, miss, 1).prod(axis=1)[judging.any(axis=1)].mean()
        assert result.confidence[0, 0] <= true
        assert result.unfilled == (~made).sum()
        if made.all():
            assert result.confidence[0, 0] == pytest.approx(plan.confidence.value[0], abs=1e-6)  # Eight digits kept.


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"invaded": np.full((400, 3), 0.2)}, "Chances will not do"),
        ({"invaded": np.ones((20, 3), dtype=bool)}, "20 draws are too few"),
        ({"invaded": np.zeros((400, 3), dtype=bool)}, "No site that the budget can search"),
        ({"budget": 0.5}, "one visit with one unit costs 1"),
        ({"budget": np.nan}, "The budget is nan"),
        ({"sensitivity": 80}, "sensitivity is 80"),
        ({"sensitivity": 0}, "no unit can detect"),
        ({"visit_cost": [1, np.nan, 1]}, "visit cost is nan at 2"),
        ({"visit_cost": [1, 0, 1]}, "Searching 2 costs nothing"),
        ({"unit_cost": [1, 1]}, "one for each of the 3 sites"),
        ({"known": True}, "nothing to plan"),
        ({"zones": ["North", "north", "b"]}, "look like one"),
        ({"zones": ["a"]}, "a zone for each"),
        ({"max_units": 10**7}, "past the limit"),
        ({"weeks": monitor.Weeks(MONDAYS, np.array([[[1, np.nan, 1]]]))}, "no gaps"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(InputError, match=message):
        monitor.surveillance_plan(**{"invaded": np.ones((400, 3), dtype=bool), "budget": 2, "sensitivity": 0.5} | given)


def test_a_freedom_plan_does_not_chase_the_luck_of_few_draws():
    """The pest is at one of 2,000 sites, so most are in no draw. The best plan takes the likeliest 100."""
    random = np.random.default_rng(0)
    p = np.sort(random.lognormal(size=2000))[::-1]
    p /= p.sum()
    draws = random.choice(2000, (1000, 1), p=p) == np.arange(2000)
    plan = monitor.surveillance_plan(draws, p_invaded=p, budget=100, sensitivity=0.7, aim="freedom")
    assert p[plan.sites].sum() > 0.99 * p[:100].sum()


def test_a_freedom_plan_among_many_entry_sites_does_not_chase_their_followers():
    """Entry is at one of 2,000 sites. Half of the invasions stop there, and half reach the next 6 in a ring."""
    random = np.random.default_rng(0)
    entry = random.lognormal(size=2000)
    entry /= entry.sum()
    step = (np.arange(2000) - random.choice(2000, (5000, 1), p=entry)) % 2000
    draws = step <= 6 * random.integers(2, size=(5000, 1))
    chances = entry + (draws & (step > 0))[:500].mean(axis=0)
    given = {"p_invaded": chances, "budget": 200, "sensitivity": 0.7, "aim": "freedom"}
    plain, told = (monitor.surveillance_plan(draws[:1000], p_entry=each, **given).sites for each in (None, entry))
    assert (1 - 0.3 ** draws[1000:, told].sum(axis=1)).mean() > 1.03 * (
        1 - 0.3 ** draws[1000:, plain].sum(axis=1)
    ).mean()


def test_a_repeat_is_worth_what_the_first_search_left_within_its_reach():
    """The pest is at the searched site or another. After a miss it is at the first with chance 0.2 / 1.2."""
    draws, given = np.tile([[True, False], [False, True]], (2000, 1)), {"budget": 1, "sensitivity": 0.8}
    assert monitor.surveillance_plan(draws, **given).own.repeat_worth == pytest.approx(
        [1 / 3], rel=0.002
    )  # The extra miss.
    assert monitor.surveillance_plan(draws, invaded_next=draws | True, **given).own.repeat_worth == [1]
