"""Compare actions by expected loss plus cost, on the same draws of the future."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from propagule.amounts import amount, per_site
from propagule.arrays import Floats
from propagule.errors import InputError, refuse
from propagule.parallel import Workers
from propagule.result import Result
from propagule.scoring import Estimate, clustered_mean
from propagule.spread.decisions.outset import Draw, Run, discounts
from propagule.spread.forward import Action, simulate_years
from propagule.spread.incursion import Source
from propagule.spread.landscape import Landscape
from propagule.text import counted, listing, name_key, percent

if TYPE_CHECKING:
    import polars as pl

NOTHING = "do nothing"
MOST_ROWS = 5 * 10**7
"""Scenarios times years times sites."""
_BATCHES = 40


@dataclass(frozen=True, eq=False)
class Scenario:
    name: str
    action: Action = field(default_factory=Action)
    cost: float = 0.0
    """Paid once, now."""
    yearly_cost: float = 0.0


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Amounts are discounted to the present. The first scenario is to do nothing."""

    landscape: Landscape
    names: tuple[str, ...]
    years: range
    discount_rate: float
    costs: Floats
    losses: Floats
    """Draws by scenarios: the loss in one simulated future."""
    smooth_losses: Floats
    """Likewise, from each year's chances in place of its events. The mean is the same, with less noise."""
    p_invaded: Floats
    """Scenarios by years by sites."""

    @cached_property
    def totals(self) -> Floats:
        """Expected loss plus cost."""
        return np.asarray(self.smooth_losses.mean(axis=0) + self.costs)

    @property
    def best(self) -> int:
        return int(self.totals.argmin())

    @cached_property
    def p_best(self) -> Floats:
        """The share of futures in which each turns out cheapest. Equals share a future."""
        totals = self.losses + self.costs
        cheapest = np.isclose(totals, totals.min(axis=1, keepdims=True), rtol=1e-12, atol=0)
        return np.asarray((cheapest / cheapest.sum(axis=1, keepdims=True)).mean(axis=0))

    @property
    def savings(self) -> Floats:
        """Draws by scenarios: loss avoided less cost, against doing nothing in the same future."""
        return self.losses[:, :1] - self.losses - self.costs

    def advantage(self, scenario: int, over: int = 0) -> Estimate:
        """The expected saving of one scenario over another, with the 95% limits of its Monte Carlo error."""
        totals = self.smooth_losses + self.costs
        return clustered_mean(totals[:, over] - totals[:, scenario], np.arange(len(totals)) * _BATCHES // len(totals))

    def to_frame(self) -> pl.DataFrame:
        """A row for each scenario, the best first."""
        import polars as pl

        saving, low, high = np.array([self.advantage(each) for each in range(len(self.names))]).T
        q05, q95 = np.quantile(self.savings, [0.05, 0.95], axis=0)
        columns = {
            "scenario": self.names,
            "expected_loss": self.totals - self.costs,
            "cost": self.costs,
            "total": self.totals,
            "saving": saving,
            "saving_low": low,
            "saving_high": high,
            "saving_q05": q05,
            "saving_q95": q95,
            "p_saves": (self.savings > 0).mean(axis=0),
            "p_best": self.p_best,
            "sites_invaded": self.p_invaded[:, -1].sum(axis=1),
        }
        return pl.DataFrame(columns).sort("total", maintain_order=True)

    def by_site(self) -> pl.DataFrame:
        """The chance that each site is invaded by the end of each year, in each scenario."""
        import polars as pl

        keys = pl.DataFrame({"scenario": self.names})
        for more in ({"year": self.years}, {"site_id": self.landscape.site_ids}):
            keys = keys.join(pl.DataFrame(more), how="cross", maintain_order="left_right")
        return keys.select("scenario", "site_id", "year", p_invaded=pl.Series(self.p_invaded.ravel().round(6)))

    def headline(self) -> str:
        best, period = self.best, f"Over {counted(len(self.years), 'year')} to {self.years[-1]}"
        chance = f"It turns out best in {percent(self.p_best[best])} of futures."
        if best == 0:
            nearest = int(self.totals[1:].argmin()) + 1
            return (
                f"{period}, no action is expected to repay its cost. Doing nothing loses {amount(self.totals[0])}, and "
                f'"{self.names[nearest]}" comes to {amount(self.totals[nearest] - self.totals[0])} more. '
                f"Doing nothing turns out best in {percent(self.p_best[0])} of futures."
            )
        low, high = np.quantile(self.savings[:, best], [0.05, 0.95])
        return (
            f'{period}, "{self.names[best]}" has the lowest expected loss plus cost: {amount(self.totals[best])}, '
            f"against {amount(self.totals[0])} for doing nothing. It saves {amount(self.advantage(best).value)} "
            f"(90% of futures: {amount(low)} to {amount(high)}). {chance}"
        )

    def cautions(self) -> list[str]:
        notes, best = [], self.best
        others = [each for each in range(len(self.names)) if each != best]
        if close := [f'"{self.names[each]}"' for each in others if self.advantage(best, each).low <= 0]:
            notes.append(f"These draws cannot tell the best from {listing(close)}. More draws may settle it.")
        if self.p_best[likeliest := int(self.p_best.argmax())] > self.p_best[best]:
            notes.append(
                f'"{self.names[likeliest]}" turns out best more often ({percent(self.p_best[likeliest])} of futures), '
                "but loses more when it is not."
            )
        return notes


def compare_scenarios(
    source: Source,
    scenarios: Sequence[Scenario],
    *,
    loss: ArrayLike,
    years: int = 10,
    discount_rate: float = 0.03,
    draws: int = 500,
    allow_unconverged: bool = False,
    seed: int = 0,
    workers: Workers = None,
) -> Comparison:
    """Expected discounted loss plus cost for each scenario, and for doing nothing.

    A site costs `loss` in each year by whose end it is invaded. Losses and yearly costs of year t are discounted by
    (1 + rate)^-t. All scenarios share each draw's parameters, unseen invasions and thresholds, so that their
    differences come from the actions alone. This is risk as probability times consequence (Chivers and Leung).
    """
    ids = source.landscape.site_ids
    worth, losses, landscape = discounts(years, discount_rate), per_site("loss", loss, ids), source.landscape
    if not scenarios:
        raise InputError("There is no scenario to compare with doing nothing. Add one.")
    if not losses.any():
        raise InputError("The loss is 0 at every site, so no action can pay. Give what an invaded site costs a year.")
    every = [Scenario(NOTHING), *scenarios]
    if len(every) * years * landscape.n_sites > MOST_ROWS:
        raise InputError(
            f"Scenarios times years times sites is past the limit of {MOST_ROWS:,}. Compare fewer at once."
        )
    if len({name_key(each.name) for each in every}) < len(every):
        raise InputError(f'Give each scenario its own name. "{NOTHING}" is always included, so leave it out.')
    refuse([f'Scenario "{each.name}": {fault}' for each in scenarios for fault in _faults(each, landscape)])
    work = partial(_futures, [each.action for each in every], losses, worth)
    parts, p_invaded = [], np.zeros((len(every), years, landscape.n_sites))
    for amounts, chances in Run(source, draws, allow_unconverged, seed, workers).stream(work, "Comparing scenarios"):
        parts.append(amounts)
        p_invaded += chances / draws
    costs = np.array([each.cost + each.yearly_cost * worth.sum() for each in every])
    period = range(source.records.until + 1, source.records.until + years + 1)
    drawn, smooth = np.concatenate(parts).transpose(2, 0, 1)
    names = tuple(each.name for each in every)
    return Comparison(landscape, names, period, discount_rate, costs, drawn, smooth, p_invaded)


def _faults(scenario: Scenario, landscape: Landscape) -> Iterator[str]:
    if not (0 <= scenario.cost < np.inf and 0 <= scenario.yearly_cost < np.inf):
        yield "a cost is missing or negative. Give 0 or more."
    for name in (each.name for each in fields(Action)):
        effect = np.asarray(getattr(scenario.action, name), dtype=float)
        places = len(landscape.origin_ids) if name == "traffic_cut" else landscape.n_sites
        if effect.shape not in ((), (places,)) or not ((effect >= 0) & (effect <= 1)).all():
            yield f"give the {name} as a share from 0 to 1, or as {places:,} of them."


def _futures(actions: Sequence[Action], loss: Floats, worth: Floats, draws: Iterator[Draw]) -> tuple[Floats, Floats]:
    """Each draw's loss by scenario, as drawn and smoothed; and summed over draws, whether each site is invaded."""
    years = len(worth)
    # By the year of invasion, from "already" to "never": the worth of a loss in that year and every later one.
    from_year = np.concatenate([[worth.sum()], worth[::-1].cumsum()[::-1], [0]])
    amounts, invaded = [], np.zeros((len(actions), years, len(loss)))
    for draw in draws:
        for index, action in enumerate(actions):
            future = simulate_years(draw.dynamics, draw.invaded, years, luck=draw.luck, action=action)
            smooth = from_year[0] * loss[future.year == 0].sum() + from_year[1:-1] @ future.chance @ loss
            amounts.append((from_year[future.year] @ loss, smooth))
            invaded[index] += future.year <= np.arange(1, years + 1)[:, None]
    return np.reshape(amounts, (-1, len(actions), 2)), invaded
