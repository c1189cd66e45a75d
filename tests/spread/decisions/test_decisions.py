import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.stats import spearmanr

from propagule import InputError
from propagule.spread import Action, simulate, simulate_years
from propagule.spread.decisions import Scenario, compare_scenarios, outlook, place_stations, survey_priorities
from propagule.spread.posterior import Diagnostic


def traffic_matrix(fit):
    traffic = fit.dynamics(0).traffic
    return traffic.shares() * traffic.travellers @ traffic.shares().T


def exact_loss(dynamics, invaded, loss, worth, passing=1.0):
    """Sum over every course that the invasion can take."""
    if not len(worth):
        return 0.0
    chance, total = -np.expm1(-dynamics.hazard(invaded * 1.0, passing=passing))[~invaded], 0.0
    for falls in itertools.product([False, True], repeat=len(chance)):
        after = invaded.copy()
        after[~invaded] = falls
        later = exact_loss(dynamics, after, loss, worth[1:], passing)
        total += np.where(falls, chance, 1 - chance).prod() * (worth[0] * loss[after].sum() + later)
    return total


def test_expected_totals_match_enumeration(make_fit):
    fit, loss, worth = make_fit(6, unseen=0, b0=-4.5), np.arange(1.0, 7), 1.1 ** -np.arange(1, 4)
    inspection = np.array([0.9, 0.5, 0, 0, 0.3, 0])
    scenario = Scenario("inspect", Action(inspection=inspection), cost=2, yearly_cost=1)
    result = compare_scenarios(fit, [scenario], loss=loss, years=3, discount_rate=0.1, draws=2000, workers=1)
    exact = np.array([exact_loss(fit.dynamics(0), fit.invaded(0), loss, worth, each) for each in (1, 1 - inspection)])
    cost = 2 + worth.sum()
    error = result.losses.std(axis=0) / 2000**0.5
    assert (np.abs(result.totals - exact - [0, cost]) < 3 * error).all()
    assert (np.abs(result.losses.mean(axis=0) - exact) < 3 * error).all()
    assert result.advantage(1).low < exact[0] - exact[1] - cost < result.advantage(1).high
    assert np.einsum("kti,t,i->k", result.p_invaded, worth, loss) == pytest.approx(result.losses.mean(axis=0))


def test_scenarios_share_their_draws(make_fit):
    scenarios = [Scenario("idle", cost=5), Scenario("same"), Scenario("contain", Action(containment=0.5), cost=1e6)]
    result = compare_scenarios(make_fit(), scenarios, loss=1, draws=60, workers=1)
    assert result.advantage(1) == pytest.approx((-5, -5, -5))
    assert (result.losses[:, 3] <= result.losses[:, 0]).all()
    assert result.p_best.tolist() == [0.5, 0, 0.5, 0]
    assert "no action is expected to repay" in result.headline()
    assert (compare_scenarios(make_fit(), scenarios, loss=1, draws=60, workers=2).losses == result.losses).all()


def test_removing_every_source_ends_the_loss(make_fit):
    result = compare_scenarios(make_fit(g=-40), [Scenario("clear", Action(removal=1), cost=3)], loss=9, draws=40)
    assert result.totals[1] == pytest.approx(3)
    assert result.p_best.tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(8))
def test_stations_match_an_integer_programme(make_fit, seed):
    fit, random = make_fit(40 + seed), np.random.default_rng(seed)
    sites, invaded = 40 + seed, fit.histories[:20] < 2
    cost, effect, budget = random.uniform(1, 4, sites), random.uniform(0.4, 0.95, sites), 4.0 + 2 * seed
    risky = traffic_matrix(fit) * (invaded.T * 1.0 @ ~invaded) / 20
    j, i = np.nonzero(risky)
    # A trip through two stations is stopped once: y >= x_j + x_i - 1 takes the double count back.
    one, pairs = sparse.eye(sites, format="csr"), sparse.eye(len(j))
    gains = np.append(effect * (risky.sum(axis=0) + risky.sum(axis=1)), -risky[j, i] * effect[j] * effect[i])
    limits = [
        LinearConstraint(sparse.hstack([one[j] + one[i], -pairs]), ub=1),
        LinearConstraint(np.append(cost, np.zeros(len(j))), ub=budget),
    ]
    whole = np.arange(len(gains)) < sites
    best = milp(-gains / risky.sum(), constraints=limits, integrality=whole, bounds=Bounds(0, 1))
    result = place_stations(fit, budget=budget, effectiveness=effect, cost=cost, aim="trips", draws=40, workers=1)
    passing = 1 - effect * np.isin(np.arange(sites), result.sites)
    assert cost[result.sites].sum() <= budget
    assert result.adds.sum() == pytest.approx(
        1 - passing @ risky @ passing / risky.sum(), rel=1e-5
    )  # Single precision.
    assert result.adds.sum() == pytest.approx(-best.fun, rel=2e-4)  # The solver stops within 1e-4.


def test_stations_that_aim_at_loss_come_close_to_the_best_set(make_fit):
    fit, loss = make_fit(12, unseen=0, c=1.3, b0=-5), np.arange(12.0) ** 2
    dynamics, invaded = fit.dynamics(0), fit.invaded(0)

    def avoided(sites):
        chances = [
            -np.expm1(-dynamics.hazard(invaded * 1.0, passing=1 - 0.7 * np.isin(range(12), x))) for x in ([], sites)
        ]
        return (chances[0] - chances[1]) @ (loss * ~invaded)

    result = place_stations(fit, budget=3, effectiveness=0.7, loss=loss, draws=40)
    assert result.comparison()["yearly_loss_avoided"][0] == pytest.approx(avoided(result.sites))
    # The choice takes the hazard as linear in traffic.
    assert avoided(result.sites) >= 0.98 * max(map(avoided, itertools.combinations(range(12), 3)))


def test_stations_for_a_pest_that_could_enter_anywhere_do_not_chase_the_draws(make_fit):
    landscape = make_fit(400).landscape
    ranges = {"new_sites": (1, 1), "d": (2, 2), "e": (1, 1)}
    incursion = simulate(landscape, landscape.size, year=2025, ranges=ranges, draws=40, workers=1)
    risky = traffic_matrix(incursion) * incursion.p_invaded[:, None] * (1 - np.eye(400))
    result = place_stations(incursion, budget=20, effectiveness=0.7, aim="trips", draws=40, workers=1)
    own, busiest = (1 - 0.7 * np.isin(range(400), sites) for sites in result.sets.values())
    assert own @ risky @ own <= busiest @ risky @ busiest
    # Each draw's own entry site is not counted as clean.
    assert result.adds.sum() == pytest.approx(1 - own @ risky @ own / risky.sum(), abs=0.01)


@pytest.mark.parametrize("c", [1, 1.3])
def test_onward_loss_is_exact_while_spread_is_slow(make_fit, c):
    fit, loss, worth = make_fit(30, unseen=0, c=c, b0=-20 * c, g=-15 * c), np.arange(1.0, 31), 1.05 ** -np.arange(2, 5)
    result = survey_priorities(fit, budget=1, loss=loss, years=4, discount_rate=0.05, draws=40, workers=1)
    dynamics, invaded, exact = fit.dynamics(0), fit.invaded(0), []
    for site in range(2, 30):
        others = ~invaded & (np.arange(30) != site)
        rise = dynamics.hazard(1.0 - others) - dynamics.hazard(invaded * 1.0)
        exact.append((rise * loss)[others].sum() * (worth @ [1, 2, 3]))
    # With c above 1, a close neighbour's pressure is not small beside the background.
    assert result.onward_loss[2:] == pytest.approx(exact, rel=0.001 if c == 1 else 0.1, abs=0)
    assert result.p_undetected == pytest.approx(~invaded * -np.expm1(-dynamics.hazard(invaded * 1.0)))


def test_onward_loss_holds_when_spread_is_fast(make_fit):
    """Against containing each site in paired futures. Close pairs here have hazards far above 1."""
    landscape = make_fit(25).landscape
    incursion = simulate(landscape, landscape.size, year=2025, ranges={"new_sites": (1, 2)}, draws=60, workers=1)
    result = survey_priorities(incursion, budget=1, years=5, discount_rate=0, draws=300, workers=1)
    saved = np.zeros(25)
    for draw in range(60):
        dynamics = incursion.dynamics(draw)
        start = simulate_years(dynamics, incursion.invaded(draw), 1, luck=draw).year <= 1
        for site, alone in enumerate(np.eye(25)):
            free, held = (
                simulate_years(dynamics, start | (alone > 0), 4, luck=(1, draw), action=Action(containment=each)).year
                for each in (0, alone)
            )
            saved[site] += (held - free).sum() / 60
    assert spearmanr(saved, result.onward_loss).statistic > 0.9
    # Sixty futures pin the total to about 10%, and one site to about 25%.
    assert result.p_undetected @ result.onward_loss == pytest.approx(result.p_undetected @ saved, rel=0.2)
    assert result.onward_loss == pytest.approx(saved, rel=0.5)


def test_onward_loss_never_passes_all_that_there_is_to_lose(make_fit):
    landscape = make_fit(25).landscape
    quiet = np.arange(25) == landscape.size.argmin()
    incursion = simulate(landscape, quiet, year=2025, ranges={"new_sites": (0.1, 0.3)}, draws=40, workers=1)
    result = survey_priorities(incursion, budget=1, discount_rate=0, draws=80, workers=1)
    assert result.knock_on > 2
    assert result.onward_loss.max() < 24 * 9


def test_a_survey_has_the_forecasts_chances_even_where_no_draw_enters(make_fit):
    landscape = make_fit(400).landscape
    incursion = simulate(landscape, landscape.size, year=2025, ranges={"new_sites": (1e-3, 1e-3)}, draws=40, workers=1)
    result = survey_priorities(incursion, budget=1, years=2, draws=40, workers=1)
    assert result.p_undetected == pytest.approx(incursion.p_invaded, abs=1e-3)  # The year's spread.


@pytest.mark.parametrize(
    "call",
    [
        partial(compare_scenarios, scenarios=[Scenario("a")], loss=1),
        partial(place_stations, budget=2, effectiveness=0.5),
        partial(survey_priorities, budget=2, years=2),
        partial(outlook, year=2021),
        lambda fit, **more: simulate(fit.landscape, fit.landscape.size, year=2025, like=fit, **more),
    ],
)
def test_an_unconverged_fit_decides_nothing_unless_the_user_insists(make_fit, call):
    fit = replace(make_fit(), diagnostics={"c": Diagnostic(1.2, 30, 30)})
    with pytest.raises(InputError, match="has not converged"):
        call(fit, draws=40)
    call(fit, draws=40, allow_unconverged=True)


def test_surveys_go_by_value_for_cost_and_skip_known_sites(make_fit):
    cost = np.linspace(1, 3, 30)
    result = survey_priorities(make_fit(), budget=7, cost=cost, draws=40)
    table = result.to_frame()
    assert set(table["site_id"]) == {f"s{site}" for site in range(2, 30)}
    assert table["value_per_cost"].is_sorted(descending=True)
    assert table["chosen"][0]
    assert 7 - cost[2:].max() < table.filter("chosen")["cost"].sum() <= 7


def test_an_outlook_holds_unseen_and_new_invasions(make_fit):
    fit = make_fit()
    now, later = outlook(fit, 2020, draws=80), outlook(fit, 2022, draws=2000, workers=1)
    assert (now.invaded == (fit.histories < 2).repeat(2, axis=0)).all()
    assert now.p_invaded == pytest.approx((fit.histories[:20] < 2).mean(axis=0))
    assert later.p_invaded == pytest.approx(later.invaded[:1000].mean(axis=0), abs=0.05)  # Three standard errors.
    assert (outlook(fit, 2021, draws=80).invaded == now.invaded_next).all()
    assert later.p_invaded.sum() > now.p_invaded.sum() + 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: compare_scenarios(fit, [], loss=1), "no scenario"),
        (lambda fit: compare_scenarios(fit, [Scenario("Do nothing")], loss=1), "always included"),
        (lambda fit: compare_scenarios(fit, [Scenario("a", Action(removal=80))], loss=1), "removal as a share"),
        (lambda fit: compare_scenarios(fit, [Scenario("a")], loss=1, discount_rate=3), "0.03 for 3%"),
        (lambda fit: compare_scenarios(fit, [Scenario("a")], loss=[1, 2]), "each of the 30 sites"),
        (lambda fit: place_stations(fit, budget=0.5, effectiveness=0.5), "buys no station"),
        (lambda fit: place_stations(fit, budget=5, effectiveness=0.5, cost=0), "cost is 0"),
        (lambda fit: place_stations(fit, budget=5, effectiveness=0.5, loss=0, draws=40), "No traffic"),
        (lambda fit: survey_priorities(fit, budget=5, years=1), "2 years or more"),
        (lambda fit: survey_priorities(fit, budget=0.1, draws=40), "buys no survey"),
        (lambda fit: outlook(fit, 2015), "starts from 2020"),
    ],
)
def test_bad_input(make_fit, call, message):
    with pytest.raises(InputError, match=message):
        call(make_fit())
