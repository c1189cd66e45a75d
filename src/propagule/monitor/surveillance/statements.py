"""A surveillance plan in plain words."""

from __future__ import annotations

import numpy as np

from propagule.amounts import amount
from propagule.arrays import Flags
from propagule.monitor.surveillance.plan import SurveillancePlan
from propagule.monitor.surveys.detection import achieved, stated
from propagule.text import counted, listing, percent

FEW_DRAWS = 30
"""In which a zone is invaded. With fewer, its confidence is known only to about 20 points either way."""


def headline(plan: SurveillancePlan) -> str:
    low, high = plan.finds_interval
    return (
        f"Search {counted(len(plan.sites), 'site')} with {counted(int(plan.units.sum()), 'unit')}{_when(plan)}, "
        f"for {amount(plan.own.cost)} of the budget of {amount(plan.budget)}. Expect to find the pest at "
        f"{amount(plan.expected_finds)} of them (90% interval {low:,} to {high:,})."
    )


def answer(plan: SurveillancePlan) -> str:
    return " ".join([headline(plan), _against_rules(plan), _if_nothing_is_found(plan)])


def _when(plan: SurveillancePlan) -> str:
    if plan.weeks is None:
        return ""
    weeks = plan.visits.unique("week_start").sort("week_start")["week_start"]
    days = [f"{day.day} {day:%B}" for day in weeks]
    if len(days) <= 3:
        return f" in the week{'s' * (len(days) > 1)} of {listing(days)}"
    busiest = plan.visits["week_start"].mode().sort()[0]
    return f" in {len(days)} weeks, the busiest from {busiest.day} {busiest:%B}"


def _against_rules(plan: SurveillancePlan) -> str:
    rules = listing(f"{amount(each.expected(plan.aim).value)} with {name}" for name, each in plan.rivals.items())
    if plan.aim == "finds":
        return f"The same budget would give {rules}."
    if len(plan.zones) == 1:
        chances = (f"{percent(each.expected(plan.aim).value)} with {name}" for name, each in plan.rivals.items())
        return f"A find has a chance of {percent(plan.own.expected(plan.aim).value)}, against {listing(chances)}."
    return f"Expect a find in {amount(plan.own.expected(plan.aim).value)} zones, against {rules}."


def _if_nothing_is_found(plan: SurveillancePlan) -> str:
    confidence, p_free = plan.confidence.value[-1], plan.p_free.value[:-1]
    words = []
    if not plan.known.any() and not np.isnan(confidence):
        words.append(f"If the pest is there, the chance of at least one find is {achieved(confidence)}.")
    clean = np.flatnonzero(plan.known_in_zone == 0)
    if len(plan.zones) == 1 and len(clean) and p_free[0] > 0:
        words.append(f"If nothing is found, the probability of freedom is {achieved(p_free[0])}.")
    elif len(plan.zones) > 1 and len(clean) == 1:
        words.append(
            f"Only {plan.zones[clean[0]]} has no known invasion. If nothing is found there, its probability of freedom "
            f"is {achieved(p_free[clean[0]])}."
        )
    elif len(clean) > 1:
        worst = clean[p_free[clean].argmin()]
        words.append(
            f"Of the {len(clean):,} zones with no known invasion, {int((p_free >= 0.95).sum()) or 'none'} would have a "
            "probability of freedom of 95% or more if nothing is found. "
            f"The lowest is {plan.zones[worst]} ({achieved(p_free[worst])})."
        )
    elif not len(clean):
        words.append(f"{'Every zone' if len(plan.zones) > 1 else 'The area'} has a known invasion, so is not free.")
    return " ".join(words)


def cautions(plan: SurveillancePlan) -> list[str]:
    def zones(chosen: Flags) -> str:
        return listing((plan.zones[index] for index in np.flatnonzero(chosen)), most=4)

    draws, effort, notes = plan.own.assessment.draws, plan.effort, []
    if not plan.known.any() and plan.p_present == 1 and draws.zone_invaded.any(axis=0).all():
        notes.append(
            "Every draw has the pest somewhere, so these figures take its arrival as certain, and the whole area "
            "cannot be free. If it may not have arrived, give the chance that it has (--p-present)."
        )
    if (rare := (draws.zone_invaded.sum(axis=1) < FEW_DRAWS) & (plan.known_in_zone == 0)).any():
        notes.append(
            f"Fewer than {FEW_DRAWS} of the {len(draws.invaded):,} draws that judge the plan invade {zones(rare)}. "
            "Freedom there rests on the spread model more than on the survey, and the confidence is rough or unknown."
        )
    if (spare := plan.budget - plan.own.cost) > max(0.05 * plan.budget, (effort.visit_cost + effort.unit_cost).max()):
        notes.append(
            f"{amount(spare)} is left over: every site that the draws invade has all the units allowed. "
            "Allow more units or visits, or use more draws to tell the unlikely sites apart."
        )
    if (plan.units > 1).any() and effort.detectable > 0.9999:
        surest = plan.own.assessment.search.chance.mean(axis=0).max()
        notes.append(
            f"Units at a site are taken as independent, which gives up to {percent(surest)} detection. If some invaded "
            "sites hold too few pests to find, give the share that can be found (--detectable)."
        )
    if (effort.sensitivity[plan.sites] == 1).all() and effort.detectable > 0.9999:
        notes.append(f"The sensitivity is {stated(1)}, so a search is taken never to miss. That is seldom true.")
    if (credit := plan.own.assessment.credit) is not None and credit.min() < 0.99:
        notes.append(
            "Some of these sites were searched in earlier years, and what was missed then tends to lie elsewhere. "
            "Confidence and freedom are cut for that; the expected finds are not. Other sites may add more."
        )
    if beaten := [name for name in plan.rivals if plan.gain(name).low <= 0]:
        notes.append(
            f"The plan is not clearly better than {' or '.join(beaten)}. More draws may give a better one; for a "
            "simulated pest, raise them in the simulation too."
        )
    return notes + _weather_cautions(plan)


def _weather_cautions(plan: SurveillancePlan) -> list[str]:
    if (weeks := plan.weeks) is None:
        return []
    station = plan.effort.station[plan.sites]
    site, visit = np.nonzero(plan.effort.at_visits(plan.units[plan.sites]))
    cells, notes = (station[site], plan.effort.best_weeks[station[site], visit]), []
    if weeks.borrowed is not None and (count := int(weeks.borrowed[cells].sum())):
        notes.append(
            f"For {count:,} of the {counted(len(site), 'visit')}, the site has no weather in that week. "
            "The other sites' weather stands in."
        )
    if weeks.extrapolated is not None and (count := int((weeks.extrapolated[cells] > 0.25).sum())):
        notes.append(
            f"For {count:,} of the {counted(len(site), 'visit')}, over a quarter of the week's hours are unlike any "
            "that the flight model was trained on. The sensitivity there may be far off."
        )
    return notes
