"""The command that joins the risk index with the user's criteria."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, Named, Seed, TableSettings
from propagule.errors import InputError, refuse
from propagule.text import listing, name_key, suggestion

if TYPE_CHECKING:
    from propagule.report.page import Report


class ScoreCriteria(TableSettings):
    """Score species on the risk index and nine criteria with your weights, and see how far the order rests on them."""

    MAIN = ("weights", "index", "region")

    criteria: Argument = Field(
        description="A table of species, with values from 0 to 1 for any of index, pathways, survival_adaptations, "
        "pathogenicity, host_range, emerging_pest, taxonomy, pathotypes, disease_complexes and knowledge."
    )
    weights: Path | None = Field(None, description="A table of criterion and weight. Weights need not sum to 1.")
    weight: Named[float] = Field(
        {}, title="Single weights", description="A weight, as pathways=3; repeat for each. It overrides the table's."
    )
    index: Path | None = Field(
        None,
        title="Index from an earlier run",
        description="Where to look up the index: risk.csv of rank clusters, or ranking.csv of a SOM's rank list.",
    )
    region: str | None = Field(None, description="The region whose index to take, if that file has several.")
    top: int | None = Field(
        None,
        ge=1,
        title="Length of the list",
        description="The length of the short list; by default 10, or half the species.",
    )
    vary: float = Field(
        2.0,
        gt=1,
        le=1000,
        title="Doubt in the weights",
        description="The factor by which each weight might be too large or small.",
    )
    seed: Seed = 0


def _weights(settings: ScoreCriteria) -> dict[str, float]:
    from propagule.files.tables import Column, read_table
    from propagule.rank.criteria import standard_names

    weights: dict[str, float] = {}
    if settings.weights:
        columns = [Column("criterion", gaps=False), Column("weight", "number", gaps=False, minimum=0, percent=True)]
        weights = standard_names(read_table(settings.weights, columns, settings.reading).frame.rows())
    if not (weights := weights | standard_names(settings.weight.items())):
        raise InputError(
            "Give the weights, as a table with --weights or as --weight pathways=3. There are no defaults."
        )
    return weights


def _looked_up(path: Path, species: list[str], settings: ScoreCriteria) -> list[float]:
    """Each species' index in a risk list."""
    from propagule.files.tables import Column, read_table

    columns = [
        Column("species", gaps=False),
        Column("index", "number", gaps=False, aliases=("score",), proportion=True),
        Column("region", required=False, gaps=False),
    ]
    frame = read_table(path, columns, settings.reading).frame
    if not frame["index"].is_between(0, 1).all():
        raise InputError(f"{path.name} has scores outside 0 to 1, so they are no risk index. Rank with --method som.")
    regions = {name_key(name): name for name in frame["region"].unique().sort()} if "region" in frame else {}
    if settings.region and regions:
        if name_key(settings.region) not in regions:
            raise InputError(
                f'{path.name} has no region "{settings.region}". {suggestion(settings.region, regions.values())}'
            )
        frame = frame.filter(region=regions[name_key(settings.region)])
    elif len(regions) > 1:
        raise InputError(f"{path.name} has the lists of {listing(regions.values(), most=3)}. Name one with --region.")
    index = {name_key(name): value for name, value in frame["species", "index"].rows()}
    if len(index) < len(frame):
        raise InputError(f"{path.name} lists a species more than once for the region. Keep one row for each.")
    if unlisted := [name for name in species if name_key(name) not in index]:
        raise InputError(
            f"{path.name} has no index for {listing(unlisted)}. Spell each as it does, or delete those that the "
            "region already has. For a species that is not in the records, enter all the indices as a column."
        )
    return [index[name_key(name)] for name in species]


def score(settings: ScoreCriteria) -> Output:
    import numpy as np

    from propagule.files.tables import Column, read_table
    from propagule.rank.criteria import ALIASES, CRITERIA, INDEX, score_criteria

    weights = _weights(settings)
    columns = [
        Column(name, "number", False, aliases=ALIASES.get(name, ()), minimum=0, maximum=1, proportion=True)
        for name in CRITERIA
    ]
    table = read_table(settings.criteria, [Column("species", gaps=False), *columns], settings.reading)
    species = table.frame["species"].to_list()
    values = {name: table.frame[name].to_numpy() for name in CRITERIA if name in table.frame}
    cautions = [f"These columns are not criteria, and were not used: {listing(table.unused)}."] * bool(table.unused)
    if path := settings.index:
        refuse(
            [f"{table.source} has an index of its own. Delete that column, or leave out --index."] * (INDEX in values)
        )
        values[INDEX] = np.array(_looked_up(path, species, settings))
    scored = score_criteria(species, values, weights, top=settings.top, vary=settings.vary, seed=settings.seed)

    def report() -> Report:
        from propagule.report.rank.criteria import criteria_report

        return criteria_report(scored)

    return Output(
        answer=scored.headline(),
        cautions=[*cautions, *scored.cautions()],
        figures={"weights": scored.weights, "top": scored.top, "share_kept": scored.kept, "species": len(species)},
        tables={"scores": scored.table, "influence": scored.influence},
        report=report,
    )


COMMANDS = (Command("rank score", ScoreCriteria, score),)
