"""What the commands that fit, update or use a model for each of several species share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from propagule.commands.base import Output

if TYPE_CHECKING:
    import polars as pl

    from propagule.files.tables import Column, Table
    from propagule.flight import FlightModel
    from propagule.flight.hours import Hours
    from propagule.report.page import Report


def hour_columns(
    counts: Sequence[str], predictors: Sequence[str], categories: Sequence[str], *, optional: Sequence[str] = ()
) -> list[Column]:
    """The columns of an hourly table."""
    from propagule.files.tables import Column

    numbers = [name for name in predictors if name not in categories]
    return [
        Column("site", required=False, gaps=False),
        Column("hour_start", "datetime", gaps=False),
        *(Column(name, "integer", minimum=0, required=name not in optional) for name in counts),
        *(Column(name, "number", required=name not in optional) for name in numbers),
        *(Column(name, required=name not in optional) for name in categories),
    ]


def hours_in(table: Table, count: str, **choices: Any) -> Hours:
    from propagule.flight.hours import Hours

    offsets = table.utc_offsets.get("hour_start")
    return Hours.from_frame(table.frame, count=count, utc_offsets=offsets, where=table.where, **choices)


def stored_files(model: FlightModel, training: pl.DataFrame | None) -> dict[str, Callable[[Path], object]]:
    """The model and, for later updates, the hours that it learnt from."""
    from propagule.flight.storage import MODEL_FILE, TRAINING_FILE, save

    return {MODEL_FILE: partial(save, model)} | ({} if training is None else {TRAINING_FILE: training.write_parquet})


def combined(outputs: Mapping[str, Output], title: str, compared: Sequence[Mapping[str, str]]) -> Output:
    """One output for all species: tables gain a column `species`, and each one's files go in a folder of its own.

    `compared` has a few figures of each, by heading, for the top of the report.
    """
    import polars as pl

    from propagule.flight.storage import SPECIES_FILE, SpeciesIndex, species_folders

    first, *others = outputs.values()
    if not others:
        return first
    folders = species_folders(list(outputs))
    files = {
        f"{folder}/{name}": content
        for folder, output in zip(folders, outputs.values(), strict=True)
        for name, content in output.files.items()
    }

    def stacked(name: str) -> pl.DataFrame:
        parts = [(species, output.tables[name]) for species, output in outputs.items()]
        labelled = [
            table.rename({"species": "species (input)"}, strict=False).select(
                pl.lit(species).alias("species"), pl.all()
            )
            for species, table in parts
        ]
        return pl.concat(labelled, how="diagonal_relaxed")

    def report() -> Report:
        from propagule.report.flight.species import species_report

        return species_report(title, {species: output.report() for species, output in outputs.items()}, compared)

    shared = [each for each in first.cautions if all(each in other.cautions for other in others)]
    own = [
        f"{species}: {each}" for species, output in outputs.items() for each in output.cautions if each not in shared
    ]
    return Output(
        answer="\n\n".join(f"{species}: {output.answer}" for species, output in outputs.items()),
        cautions=shared + own,
        figures={"species": {species: each.figures for species, each in outputs.items()}},
        tables={name: stacked(name) for name in first.tables},
        files=files | {SPECIES_FILE: SpeciesIndex(folders=folders).write} if files else {},
        inputs=[path for output in outputs.values() for path in output.inputs],
        report=report,
    )
