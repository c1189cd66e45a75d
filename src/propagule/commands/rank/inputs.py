"""The records that every ranking command starts from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from propagule.commands.settings import Argument, Listed, Seed, TableSettings, Workers
from propagule.errors import refuse
from propagule.text import name_key

if TYPE_CHECKING:
    from propagule.rank import Presence, Records, Tuning


class RecordSettings(TableSettings):
    """Base of the commands that read distribution records."""

    records: Argument = Field(
        title="Pest records",
        description="A table of region and species, with first_record, status and group if known; a wide table of 1 "
        "and 0; or a folder of EPPO exports, GRIIS archives or CABI-style tables.",
    )
    group: Listed[str] = Field(
        (), title="Taxon groups", description="The taxon groups to work on, with commas between; by default all."
    )
    natives: Path | None = Field(
        None,
        title="Native species",
        description="Table of species to keep off a list: region and species, or species alone with --region.",
    )
    count_status: Listed[str] = Field(
        (), title="Statuses to count", description="Further statuses that count as present, such as transient."
    )
    drop_status: Listed[str] = Field(
        (), title="Statuses to leave out", description="Further statuses to leave out, such as casual."
    )
    states: bool = Field(
        False,
        title="Use states and provinces",
        description="Where records name states or provinces, use them in place of the country.",
    )


class MethodSettings(RecordSettings):
    """Base of the commands that also run the published methods."""

    maps: int = Field(
        50,
        ge=1,
        le=10_000,
        title="Number of SOMs",
        description="SOMs to average. The paper used one, whose list is unstable.",
    )
    map_size: str | None = Field(
        None,
        pattern=r"^\d+ ?[xX×] ?\d+$",
        title="Size of the SOM",
        description="Columns and rows of the SOM, such as 12x9; by default it grows with the number of regions.",
    )
    epochs: int = Field(50, ge=1, le=10_000, description="Passes that a SOM makes through the regions.")
    last_radius: float = Field(1.0, ge=0, description="The width, in nodes, that a SOM's neighbourhood shrinks to.")
    clusters: int | None = Field(
        None, ge=1, description="Clusters to make; by default 5 for k-means, and the Davies-Bouldin choice for a tree."
    )
    seed: Seed = 0
    workers: Workers = None

    @property
    def tuning(self) -> Tuning:
        from propagule.rank import Tuning

        sides = [int(side) for side in re.findall(r"\d+", self.map_size or "")]
        given = self.model_dump(include={"maps", "epochs", "last_radius", "clusters"})
        return Tuning(map_size=(sides[0], sides[1]) if sides else None, **given)


@dataclass(frozen=True, eq=False)
class Loaded:
    records: Records
    targets: list[int]
    """The rows of the regions that were named; empty if none were."""
    cautions: Sequence[str]
    """What was dropped or mended on the way."""
    files: Sequence[Path]

    @property
    def presence(self) -> Presence:
        return self.records.presence

    def figures(self) -> dict[str, Any]:
        """The account of the input, for summary.json."""
        import numpy as np

        records, presence = self.records, self.presence
        return {
            "regions": len(presence.regions),
            "species": len(presence.species),
            "records": len(presence.years),
            "dated_records": np.isfinite(presence.years).sum(),
            "dropped_by_status": records.dropped,
            "repeated_rows": records.repeated,
            "impossible_years": len(records.impossible_years),
        }


def load(settings: RecordSettings, region: str | None = None, *, path: Path | None = None) -> Loaded:
    """Read and clean the records, and find the regions named in `region`. `path` reads another database alike."""
    from propagule.files.checklists import read_checklists, read_natives
    from propagule.rank.records import clean, without_natives

    checklist = read_checklists(path or settings.records, settings.reading, states=settings.states)
    records = clean(
        checklist.frame,
        groups=settings.group,
        count=settings.count_status,
        drop=settings.drop_status,
        where=checklist.where,
    )
    named = {name_key(name) for name in [region, *region.split(",")]} if region else set()
    refuse(
        [
            f"No species counts as present in {name}, and a list is made from the species that a region has. "
            "Add the records of more species."
            for name in records.emptied
            if name_key(name) in named
        ]
    )
    targets = [] if region is None else records.presence.find(region)
    if settings.natives:
        names = [records.presence.regions[row] for row in targets]
        records = without_natives(records, read_natives(settings.natives, names, settings.reading))
    return Loaded(records, targets, [*checklist.cautions, *records.cautions()], checklist.files)
