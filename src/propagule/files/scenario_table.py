"""Scenarios from a spreadsheet, a row an action."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
import polars as pl

from propagule.arrays import Flags
from propagule.errors import InputError, refuse
from propagule.files.tables import Column, ReadOptions, read_table
from propagule.spread import Action, Landscape
from propagule.spread.decisions import Scenario
from propagule.text import listing, name_key, suggestion

_ACTIONS = tuple(each.name for each in fields(Action))
_COLUMNS = (
    Column("scenario", gaps=False),
    Column("action", gaps=False, states=_ACTIONS),
    Column("effect", "number", gaps=False, minimum=0, proportion=True),
    Column("where", gaps=False),
    Column("cost", "number", required=False, minimum=0),
    Column("yearly_cost", "number", required=False, minimum=0),
)


def read_scenarios(
    path: Path, landscape: Landscape, known: Flags, zones: Sequence[str | None], options: ReadOptions
) -> tuple[list[Scenario], list[str]]:
    """The scenarios, and cautions. Effects at one place combine as independent: 1 - (1 - f) (1 - g)."""
    table = read_table(path, _COLUMNS, options)
    costs = [name for name in ("cost", "yearly_cost") if name in table.headings]
    if not costs:
        raise InputError(f'{table.source} has no column "cost" or "yearly_cost". Add one, with 0 for what is free.')
    sites = _places(landscape.site_ids, zones, known=np.flatnonzero(known).tolist())
    origins = _places(landscape.origin_ids, ())
    passing: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    names: dict[str, str] = {}
    spelled, faults = [], []
    for index, row in enumerate(table.frame.iter_rows(named=True)):
        places = origins if row["action"] == "traffic_cut" else sites
        name = names.setdefault(name_key(row["scenario"]).rstrip(".,;"), row["scenario"])
        spelled.append(name)
        try:
            chosen = _chosen(row["where"], places, "origin" if places is origins else "site or zone")
        except InputError as error:
            faults.append(f"{table.where(index, 'where')}: {error}")
            continue
        if row["effect"] > 1:
            faults.append(f"{table.where(index, 'effect')}: {row['effect']:g} is above 1. Write 80% as 0.8 or 80%.")
        passing[name].setdefault(row["action"], np.ones(len(places["all"][0])))[chosen] *= 1 - row["effect"]
    frame = table.frame.with_columns(scenario=pl.Series(spelled))
    paid = {name: rows.select(costs) for (name,), rows in frame.group_by("scenario", maintain_order=True)}
    if unpriced := [f'"{name}"' for name, rows in paid.items() if not any(column.count() for column in rows)]:
        faults.append(f"{table.source} gives no cost for {listing(unpriced)}. Enter one, or 0 if it is free.")
    refuse(faults)
    scenarios = [
        Scenario(
            name,
            Action(**{action: 1 - each for action, each in passing[name].items()}),
            **rows.sum().row(0, named=True),
        )
        for name, rows in paid.items()
    ]
    return scenarios, table.unused_notes()


def _places(ids: Sequence[str], zones: Sequence[str | None], **groups: list[int]) -> dict[str, list[list[int]]]:
    """Each name that a row may use, with every set of places that goes by it."""
    members: dict[str, list[int]] = defaultdict(list)
    for index, zone in enumerate(zones):
        if zone is not None:
            members[zone].append(index)
    places: dict[str, list[list[int]]] = defaultdict(list)
    alone = ((name, [index]) for index, name in enumerate(ids))
    for name, chosen in (("all", list(range(len(ids)))), *groups.items(), *members.items(), *alone):
        if chosen not in places[name]:
            places[name].append(chosen)
    return dict(places)


def _chosen(text: str, places: Mapping[str, list[list[int]]], kind: str) -> list[int]:
    chosen: set[int] = set()
    for part in [text] if text in places else filter(None, map(str.strip, text.split(";"))):
        meanings = places.get(part) or [
            each for name in places if name_key(name) == name_key(part) for each in places[name]
        ]
        if not meanings:
            raise InputError(f'"{part}" is no {kind}. Put ";" between several. {suggestion(part, places)}')
        if len(meanings) > 1:
            raise InputError(f'"{part}" names {len(meanings)} different sets of places. Rename the zone.')
        if not meanings[0]:
            raise InputError("no site is known to be invaded. Name sites or zones, or write all.")
        chosen.update(meanings[0])
    return list(chosen)
