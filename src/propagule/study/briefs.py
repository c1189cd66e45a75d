"""Each step's finding in a sentence or two, for the dossier's first page and the terminal."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from propagule.amounts import amount
from propagule.errors import InputError
from propagule.files.columns import Column, ReadOptions
from propagule.text import listing, percent

if TYPE_CHECKING:
    import polars as pl

PLAN_COMMAND = "monitor surveillance"
# Not after an initial or an abbreviation such as "St".
_SENTENCE_END = re.compile(r"(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<=\.)\s+(?=[A-Z0-9])|(?<=\.)\n")
_TWO_SENTENCES = (
    "rank list",
    "spread stations",
    "spread survey",
    "monitor design",
    "monitor evaluate",
    "monitor freedom",
)
"""Of the other answers, the first sentence is the finding."""
_WITHOUT_DETAIL = ("riskmap run", "riskmap niche", "flight fit", "flight validate")
_PROVISOS = {
    "riskmap run": "This follows from the expert network, and is not tested on records.",
    "riskmap niche": "Suitability is not a probability.",
}
_MOST_ZONES, _LEAST_DAYS, _BULK = 3, 28, 0.75


def brief(folder: Path, summary: Mapping[str, Any]) -> str:
    """What a reader must know of the result in `folder`. It never says more than the step's own summary and tables."""
    command, sentences = summary["command"], sentences_of(summary["answer"])
    if command == PLAN_COMMAND:
        return " ".join([sentences[0], *_plan(folder, summary)])
    if command == "flight predict" and (hours := _flight_hours(folder)):
        return hours
    if summary.get("basis") == "assumed" and "invaded_q50" in summary:
        return (
            f"If it entered in {summary['from']}, about {summary['invaded_q50']:,} of {summary['sites']:,} sites would "
            f"be invaded by {summary['to']} (90% interval {summary['invaded_q05']:,} to {summary['invaded_q95']:,}). "
            "This rests on assumptions, not on records."
        )
    text = " ".join(sentences[: 1 + (command in _TWO_SENTENCES)])
    if command in _WITHOUT_DETAIL:
        text = re.sub(r"the [^,]+ predicts flight", "the model predicts flight", re.sub(r" \([^()]*\)\.$", ".", text))
    return f"{text} {_PROVISOS[command]}" if command in _PROVISOS else text


def sentences_of(text: str) -> list[str]:
    """The sentences of an answer.

    >>> sentences_of("B. dorsalis is in St. Lucia (2.5%). Act now.")
    ['B. dorsalis is in St. Lucia (2.5%).', 'Act now.']
    """
    return _SENTENCE_END.split(text)


def result_table(path: Path, *columns: Column) -> pl.DataFrame:
    """Columns of a table that a command wrote."""
    from propagule.files.tables import read_table

    return read_table(path, columns, ReadOptions(encoding="utf-8", decimal="point")).frame


def _plan(folder: Path, summary: Mapping[str, Any]) -> list[str]:
    """Where the pest is known, the finds matter. Where it is not, they are too few to, and the confidence does."""
    from propagule.monitor.surveys.detection import achieved

    numbers = (Column(name, "number") for name in ("expected_finds", "confidence"))
    own, *rivals = result_table(folder / "comparison.csv", Column("strategy"), *numbers).to_dicts()
    zones = result_table(
        folder / "zones.csv", Column("zone"), Column("known_sites", "integer"), Column("p_free", "number")
    )
    clean = zones.filter(known_sites=0).sort("p_free", maintain_order=True)
    if len(clean) < len(zones) or own["confidence"] is None:
        low, high = summary["finds_interval"]
        others = listing(f"{amount(each['expected_finds'])} with {each['strategy']}" for each in rivals)
        said = [
            f"Expect {amount(own['expected_finds'])} new finds (90% interval {low:,} to {high:,}), against {others}."
        ]
    else:
        others = listing(f"{percent(each['confidence'])} with {each['strategy']}" for each in rivals)
        said = [f"If the pest is here, the chance of finding it is {achieved(own['confidence'])}, against {others}."]
    each_zone = [f"{achieved(p_free)} in {zone}" for zone, _, p_free in clean.rows()]
    if len(each_zone) > _MOST_ZONES:
        rest = f"at least {achieved(clean['p_free'][_MOST_ZONES - 1])} in the other {len(clean) - _MOST_ZONES + 1:,}"
        each_zone[_MOST_ZONES - 1 :] = [rest]
    if len(clean) == len(zones):
        by_zone = f" ({listing(each_zone)})" * (len(zones) > 1)
        return [
            *said,
            f"If nothing is found, the probability of freedom is {achieved(summary['p_all_free'])}{by_zone}.",
        ]
    known = f"The pest is known in {len(zones) - len(clean):,} of the {len(zones):,} zones."
    freedom = f"A survey with no find would leave a probability of freedom of {listing(each_zone)}."
    return [*said, *[known] * (len(zones) > 1), *[freedom] * bool(each_zone)]


def _flight_hours(folder: Path) -> str:
    """Over a season, the time of day matters, and the count of hours does not. Empty for a short forecast."""
    import numpy as np
    import polars as pl

    columns = Column("hour_start", "datetime", required=False), Column("p_flight", "number", required=False)
    try:
        hours = result_table(folder / "predictions.csv", *columns).drop_nulls()
    except InputError:
        # The times are as the user wrote them, perhaps in a way that only the step's own settings explain.
        return ""
    if hours.width < len(columns) or hours["hour_start"].dt.date().n_unique() < _LEAST_DAYS:
        return ""
    by_hour = hours.group_by(hour=pl.col("hour_start").dt.hour()).agg(pl.col("p_flight").mean()).sort("hour")
    if len(by_hour) < 24 or not (total := by_hour["p_flight"].sum()):
        return ""
    running = np.append(0, np.tile(by_hour["p_flight"].to_numpy() / total, 2).cumsum())
    for length in range(1, 13):
        shares = running[length : length + 24] - running[:24]
        if shares[start := int(shares.argmax())] >= _BULK:
            end = (start + length - 1) % 24 + 1
            return f"On this weather, {shares[start]:.0%} of flight is from {start:02}:00 to {end:02}:00."
    return "On this weather, flight is spread through the day and night."
