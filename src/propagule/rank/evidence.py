"""Why each species is on a list: which like regions have it, and how fast it is spreading."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from propagule.arrays import Floats, Ints
from propagule.rank.blend import Sparse, in_blocks
from propagule.rank.hazard import HORIZON, reporting_lag
from propagule.rank.methods import PUBLISHED
from propagule.rank.presence import Presence, Runs
from propagule.rank.ranking import Ranking

_NAMED = 3
_NEAR = 300
"""The most similar regions nearly always hold enough to name, so the rest are seldom searched."""


def recent_since(presence: Presence) -> int | None:
    """The first year of the last fully reported decade; None if no record is dated."""
    if not presence.dated.any():
        return None
    return reporting_lag(presence.years, int(np.nanmax(presence.years))).complete_until + 1 - HORIZON


def reasons(ranking: Ranking, top: int = 100) -> pl.DataFrame:
    """The first `top` of each list, with the evidence for each species.

    `regions_with_it` counts them, `like_regions` names those whose species are most like the target's, and
    `recent_regions` counts first records since `recent_since`; it is empty for a species with no date at all.
    """
    presence, (lists, columns) = ranking.presence, ranking.cells(top)
    found: dict[str, Any] = {}
    if ranking.method in PUBLISHED:
        from propagule.rank.profiles import LOW_PREVALENCE_BELOW, bands

        found["band"] = bands(ranking.scores[lists, columns])
        found["low_prevalence"] = presence.prevalence[columns] < LOW_PREVALENCE_BELOW
    found["regions_with_it"] = presence.prevalence[columns]
    if (since := recent_since(presence)) is not None:
        recent, dated = (
            np.bincount(presence.pairs.columns[chosen], minlength=presence.shape[1])[columns]
            for chosen in (presence.years >= since, np.isfinite(presence.years))
        )
        found["recent_regions"] = pl.Series(recent).set(pl.Series(dated == 0), None)
    found["like_regions"] = _like_regions(ranking, top)
    if ranking.members and len(ranking.targets) > 1:
        found["in_other_targets"] = presence.present[list(ranking.targets)].sum(axis=0)[columns]
    return ranking.to_frame(top).hstack(pl.DataFrame(found))


def headed(table: pl.DataFrame, ranking: Ranking) -> pl.DataFrame:
    """A table of reasons or regions with headings for people, which say what the score is."""
    score = f"Chance in {HORIZON} years" if ranking.is_probability else "Score (not a probability)"
    headings = {
        "region": "Region",
        "rank": "Rank",
        "species": "Species",
        "score": "Risk index (not a probability)" if ranking.method in PUBLISHED else score,
        "band": "Band",
        "low_prevalence": "Rare: take care",
        "regions_with_it": "Regions with it",
        "recent_regions": f"New since {recent_since(ranking.presence)}",
        "like_regions": "Most similar regions with it",
        "in_other_targets": "Other targets with it",
        "held": "Species recorded",
        "dated": "With a date",
        "candidates": "Species ranked",
        "expected_arrivals": "Arrivals expected",
        "score_is_probability": "Scores can be read as chances",
    }
    return table.select(pl.col(name).alias(heading) for name, heading in headings.items() if name in table.columns)


def _like_regions(ranking: Ranking, top: int) -> pl.Series:
    presence = ranking.presence
    profiles, targets = Sparse.ones(presence.pairs, presence.shape), np.array(ranking.targets)
    of_species, orders = Runs(presence.pairs.columns, presence.shape[1]), iter(ranking.orders)

    def closest(among: Ints, likeness: Floats, most: int) -> Ints:
        """The most alike first, and equals in the order of their rows."""
        if len(among) > most:
            among = among[likeness[among] >= np.partition(likeness[among], -most)[-most]]
        return among[np.lexsort((among, -likeness[among]))][:most]

    def holders(likeness: Floats, columns: Ints) -> Floats:
        near = closest(np.arange(len(likeness)), likeness, _NEAR)
        held = presence.present[near][:, columns].T
        places = held.cumsum(axis=1)
        species, regions = np.nonzero(held & (places <= _NAMED))
        found = np.full((len(columns), _NAMED), np.nan)
        found[species, places[species, regions] - 1] = near[regions]
        for entry in np.flatnonzero(places[:, -1] < np.minimum(_NAMED, presence.prevalence[columns])):
            farther = closest(presence.pairs.rows[of_species.of(columns[[entry]])], likeness, _NAMED)
            found[entry, : len(farther)] = farther
        return found

    def block(rows: Ints) -> Floats:
        return np.concatenate([holders(each, next(orders)[:top]) for each in profiles.neighbours(rows)])

    names = pl.Series(presence.regions)
    places = (pl.Series(each).fill_nan(None).cast(pl.UInt32) for each in in_blocks(block, targets, len(names)).T)
    return pl.select(pl.concat_str(list(map(names.gather, places)), separator="; ", ignore_nulls=True)).to_series()


def within_set(ranking: Ranking) -> pl.DataFrame:
    """The species that some members of a set have and others lack: the risk from inside."""
    held = ranking.unpooled.present[list(ranking.members)]
    names = np.array([ranking.unpooled.regions[row] for row in ranking.members])
    columns = np.flatnonzero(held.any(axis=0) & ranking.unpooled.candidates[list(ranking.members)].any(axis=0))
    return pl.DataFrame(
        {
            "species": pl.Series(ranking.presence.species).gather(columns),
            "members_with_it": held[:, columns].sum(axis=0),
            "members": pl.Series(["; ".join(names[held[:, column]]) for column in columns], dtype=pl.String),
        }
    ).sort("members_with_it", descending=True, maintain_order=True)
