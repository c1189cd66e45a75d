"""A flight model on disk: model.json, described in docs/formats.md."""

from __future__ import annotations

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field, RootModel, model_validator

from propagule.arrays import Floats
from propagule.errors import InputError
from propagule.flight.exposure.checking import Bunching
from propagule.flight.hours import FLIGHT, Hours
from propagule.flight.learners import Method
from propagule.flight.model import FlightModel, Recipe, Spans
from propagule.flight.nodes import flight_node, predictor_node
from propagule.flight.threshold import Threshold
from propagule.flight.updating import GIVE_EARLIER, restored
from propagule.network import Network
from propagule.stored import Stored
from propagule.text import listing

MODEL_FILE = "model.json"
TRAINING_FILE = "training.parquet"
"""The hours that a model learnt from, which lie beside it for `flight update`."""
SPECIES_FILE = "species.json"


class _Nested(RootModel[list[float] | list["_Nested"]]):
    """A table, with a level of lists for each parent."""

    def array(self) -> Floats:
        return np.array(self.model_dump(), dtype=float)


class _Predictor(BaseModel):
    name: str
    cuts: list[float]
    seen: Spans
    parents: list[str]
    table: _Nested
    levels: list[str] = []


class SpeciesIndex(Stored):
    """The subfolders of a folder that holds a model for each of several species."""

    KIND = "set of flight models"
    MADE_BY = "propagule flight fit"

    folders: list[Annotated[str, Field(pattern=r"^[\w-]+$")]] = Field(min_length=1)


class _Saved(Stored):
    KIND = "flight model"
    MADE_BY = "propagule flight fit"

    method: Method
    count: str
    hours: int
    flight_hours: int
    threshold: Threshold | None
    flight_parents: list[str]
    flight_table: _Nested
    predictors: list[_Predictor]
    bunching: Bunching | None = None
    recipe: Recipe | None = None

    def network(self) -> Network:
        nodes = [
            predictor_node(p.name, np.array(p.cuts), p.parents, p.table.array(), p.levels) for p in self.predictors
        ]
        return Network([flight_node(self.flight_table.array(), self.flight_parents), *nodes])

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        self.network()
        if not all(predictor.seen or predictor.levels for predictor in self.predictors):
            raise ValueError("a predictor has no training range")
        return self


def save(model: FlightModel, path: str | PathLike[str]) -> None:
    """Write the model as one JSON file."""
    network = model.network
    predictors = [
        _Predictor(
            name=node.name,
            cuts=list(node.edges[1:-1]) if node.edges else [],
            seen=model.seen.get(node.name, ()),
            parents=list(node.parents),
            table=np.asarray(node.table).tolist(),
            levels=list(model.categories.get(node.name, ())),
        )
        for node in network
        if node.name != FLIGHT
    ]
    _Saved(
        method=model.method,
        count=model.count,
        hours=model.hours,
        flight_hours=model.flight_hours,
        threshold=model.threshold,
        flight_parents=list(network[FLIGHT].parents),
        flight_table=np.asarray(network[FLIGHT].table).tolist(),
        predictors=predictors,
        bunching=model.bunching,
        recipe=model.recipe,
    ).write(Path(path))


def model_file(path: str | PathLike[str]) -> Path:
    """The model's file, given it or the folder that `flight fit` wrote."""
    return Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)


def load(path: str | PathLike[str]) -> FlightModel:
    """Open a saved model, given its file or its folder."""
    file, *others = model_files(path)
    if others:
        folders = listing(each.parent for each in (file, *others))
        raise InputError(f"{path} holds models of several species. Give the folder of one: {folders}.")
    saved = _Saved.read(file)
    seen = {predictor.name: predictor.seen for predictor in saved.predictors if not predictor.levels}
    counts = saved.count, saved.hours, saved.flight_hours
    return FlightModel(saved.network(), saved.method, *counts, seen, saved.threshold, saved.bunching, saved.recipe)


def model_files(path: str | PathLike[str]) -> list[Path]:
    """The file of each species' model, given a folder of several, a folder of one, or a model's own file."""
    if (index := Path(path, SPECIES_FILE)).is_file():
        return [Path(path, folder, MODEL_FILE) for folder in SpeciesIndex.read(index).folders]
    return [model_file(path)]


def load_all(path: str | PathLike[str]) -> list[FlightModel]:
    """Open the model of each species that was fitted in one command, or the one model at this path."""
    return [load(file) for file in model_files(path)]


def load_training(path: str | PathLike[str], model: FlightModel) -> Hours:
    """The hours that were saved beside a model."""
    try:
        return restored(pl.read_parquet(Path(path).read_bytes()), model)
    except (OSError, InputError, pl.exceptions.PolarsError):
        raise InputError(f"{path} is damaged, or belongs to another model. {GIVE_EARLIER}.") from None


def species_folders(counts: Sequence[str]) -> list[str]:
    """A folder name for each species that is safe, and distinct, on any file system.

    >>> species_folders(["sp1", "H. ater", "h/ater", "../"])
    ['sp1', 'H_ater', 'h_ater-3', 'species']
    """
    folders: list[str] = []
    for position, count in enumerate(counts, start=1):
        folder = "_".join(re.findall(r"[^\W_]+", count))[:60] or "species"
        taken = [each.casefold() for each in folders]
        is_device = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", folder.casefold())
        folders.append(f"{folder}-{position}" if is_device or folder.casefold() in taken else folder)
    return folders
