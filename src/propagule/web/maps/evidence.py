"""The findings behind one cell of a risk map. If they cannot be known for sure, they are refused."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from pydantic import ValidationError

from propagule.commands.riskmap.apply import Apply, layer_sources, open_layers
from propagule.errors import InputError
from propagule.files.map_input import LayerFiles
from propagule.files.map_output import file_stem
from propagule.files.rasters import Raster
from propagule.files.tables import Column, read_table
from propagule.network import read
from propagule.network.authoring.reading import parse_toml
from propagule.riskmap.apply.layers import Binding
from propagule.riskmap.grid import Grid, Window
from propagule.text import decode, name_key, percent
from propagule.web.maps.atlas import Row
from propagule.web.maps.results import MapEntry, Result

_NO_DATA = "unknown (no data)"


def cell_evidence(result: Result, entry: MapEntry, grid: Grid, cell: Window) -> list[Row]:
    find = _from_saved_layers if result.summary.command == "riskmap run" else _from_inputs
    return list(find(result, entry, grid, cell))


def _from_saved_layers(result: Result, entry: MapEntry, grid: Grid, cell: Window) -> Iterator[Row]:
    """`riskmap run` saves each layer, once for each season and scenario that changes it."""
    columns = [Column(name) for name in ("layer", "season", "scenario", "units")]
    saved = read_table(result.file("layers.csv"), columns).frame.select(each.name for each in columns).rows()
    swaps = _swaps(result, entry.scenario) if entry.scenario else {}
    for node in entry.mapped_cells_without_data:
        key = swaps.get(name_key(node), name_key(node))
        # A layer that takes another's place is made as in the baseline.
        scenario = None if name_key(node) in swaps else entry.scenario
        fitting = [
            row
            for row in saved
            if name_key(row[0]) == key and row[1] in (None, entry.season) and row[2] in (None, scenario)
        ]
        if not fitting:
            yield Row(node, "probabilities, from a layer that is not saved with the map")
            continue
        *parts, units = max(fitting, key=lambda row: row[2] is not None)
        stem = f"layers/{file_stem('_'.join(filter(None, parts)))}"
        with Raster(result.file(f"{stem}.tif")) as values, Raster(result.file(f"{stem}_class.tif")) as classes:
            value, code = (float(each.read(cell, grid).item()) for each in (values, classes))
            state = None if np.isnan(code) else classes.legend[int(code)]
        yield Row(node, _finding(state, value, units))


def _swaps(result: Result, scenario: str) -> dict[str, str]:
    path = result.input(result.summary.settings.get("map_file", ""))
    text = decode(path.read_bytes(), source=path.name, encoding=result.summary.settings.get("encoding"))
    swaps = parse_toml(text, path.name).get("scenarios", {}).get(scenario, {}).get("layers", {})
    return {name_key(old): name_key(new) for old, new in swaps.items()}


def _from_inputs(result: Result, entry: MapEntry, grid: Grid, cell: Window) -> Iterator[Row]:
    """`riskmap apply` saves no layers, so the cell is read again just as that command read it."""
    try:
        given = Apply.model_validate(result.summary.settings)
    except ValidationError:
        raise InputError("The settings in summary.json are damaged.") from None
    found = {name: result.input(path) for name in ("network", "classes", "polygons") if (path := getattr(given, name))}
    settings = given.model_copy(update=found | {"layer": {node: result.input(at) for node, at in given.layer.items()}})
    network = read(settings.network, encoding=settings.encoding)
    with LayerFiles(crs=settings.crs, options=settings.reading, gpkg_layers=settings.gpkg_layer) as files:
        layers = open_layers(settings, network, layer_sources(settings, network, files), grid, files)
        for name in entry.mapped_cells_without_data:
            binding, states = Binding(layers[name], network[name], grid), network.states(name)
            values = binding.values(cell)
            digits, weights = binding.digits_of(values, None)
            code = int(binding.codes(digits)[0])
            if weights is not None and code >= 0:
                shares = zip(states, weights[0].tolist(), strict=True)
                yield Row(name, ", ".join(f"{state} {percent(share)}" for state, share in shares))
                continue
            value = float(np.ma.filled(values.astype(float), np.nan).flat[0])
            state = states[code] if code >= 0 else None
            # The value in a layer of classes is only a code.
            measured = binding.classes and binding.classes.ranges
            yield Row(name, state if state and not measured else _finding(state, value))


def _finding(state: str | None, value: float, units: str | None = None) -> str:
    amount = f"{value:.5g} {units or ''}".strip()
    if state is None:
        return _NO_DATA if np.isnan(value) else f"unknown ({amount} means no state)"
    return f"{state} ({amount})"
