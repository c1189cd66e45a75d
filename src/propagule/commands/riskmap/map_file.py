"""Reading a map file, and finding all that is wrong with it before any layer is made."""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from propagule.commands.riskmap.map_form import (
    ALL_YEAR,
    GridForm,
    LayerForm,
    MapForm,
    OutlinesForm,
    PlacesForm,
    ScenarioForm,
)
from propagule.errors import InputError, refuse
from propagule.network import Network
from propagule.network.authoring.form import shown
from propagule.network.authoring.reading import parse_toml
from propagule.text import decode, listing, name_key, suggestion

Form = TypeVar("Form", bound=BaseModel)
BASELINE = "baseline"
_SECTIONS: dict[str, type[BaseModel]] = {
    "grid": GridForm,
    "layers": LayerForm,
    "scenarios": ScenarioForm,
    "places": PlacesForm,
    "outlines": OutlinesForm,
}
_WANTED = {
    "Input should be a valid tuple": "it should be a list in square brackets",
    "Input should be a valid dictionary": "it should be a [section], or keys with values as in { key = value }",
    "Input should be a valid string": "it should be text in quotes",
    "Input is not a valid path": "it should be a file name in quotes",
}


def read_document(path: Path, encoding: str | None) -> tuple[dict[str, Any], Path]:
    """A map file's keys, unchecked, and the folder that its GIS files are in."""
    document = parse_toml(decode(path.read_bytes(), source=path.name, encoding=encoding), path.name)
    return document, path.parent / str(document.get("data_folder", "")).replace("\\", "/")


def read_map_file(path: Path, *, encoding: str | None = None) -> tuple[MapForm, Network]:
    """The checked contents of a map file, with its paths made whole, and the network that it names."""
    from propagule import network

    if not path.is_file():
        raise InputError(f"There is no map file {path}. Check the name and the folder.")
    document, data = read_document(path, encoding)
    if isinstance(document.get("network"), str):
        document["network"] = str(path.parent.absolute() / document["network"])
    faults: list[str] = []
    form = _validated(MapForm, document, data, faults)
    # Layers are also checked singly, so that a fault elsewhere does not hide theirs.
    given = document["layers"] if isinstance(document.get("layers"), dict) else {}
    layers = {name: layer for name, keys in given.items() if (layer := _validated(LayerForm, keys, data, []))}
    faults += layer_faults(layers, known=list(given))
    if data.is_dir():
        faults += [f"layers.{name}: there is no file {each}." for name in layers for each in _absent(layers[name])]
    else:
        faults.append(f"data_folder: there is no folder {data}. Give the one that holds the GIS files.")
    if form is not None:
        faults += _map_faults(form)
        try:
            net = network.read(form.network)
        except InputError as error:
            faults.append(f"network: {error}")
        else:
            faults += _network_faults(form, net)
    refuse([f"{path.name}: {fault}" for fault in faults])
    assert form is not None
    return form, net


def _absent(layer: LayerForm) -> list[Path]:
    return [path for path in layer.paths if not path.is_file()]


def _validated(form: type[Form], keys: object, folder: Path, faults: list[str]) -> Form | None:
    try:
        return form.model_validate(keys, context=folder)
    except ValidationError as error:
        # Pydantic finds a list too short once it has thrown out a faulty entry.
        found = [fault for fault in error.errors() if fault["type"] != "too_short" or not _inner(fault, error)]
        faults += {_place(fault["loc"]): _fault(dict(fault)) for fault in found}.values()
        return None


def _inner(fault: Mapping[str, Any], error: ValidationError) -> bool:
    return any(other["loc"][:-1] == fault["loc"] for other in error.errors())


def _place(path: tuple[int | str, ...]) -> str:
    """The keys that lead to a fault, without pydantic's names for the kinds of value that it tried."""
    return ".".join(step for step in path if isinstance(step, str) and step and not step.startswith(_KINDS_TRIED))


_KINDS_TRIED = ("function-", "constrained-")


def _fault(fault: dict[str, Any]) -> str:
    path, place = fault["loc"], _place(fault["loc"])
    if fault["type"] == "missing":
        return f"{place} is missing. Add it."
    if fault["type"] != "extra_forbidden":
        problem = next((plain for start, plain in _WANTED.items() if fault["msg"].startswith(start)), fault["msg"])
        problem = problem.removeprefix("Value error, ").replace(" after validation", "")
        for subject in ("Input", "Value", "Tuple", "Dictionary", "String"):
            problem = problem.replace(f"{subject} should", "it should")
        return f"{place} is {shown(fault['input'])}: {problem}."
    form = MapForm if len(path) == 1 else GridForm if len(path) == 4 else _SECTIONS[path[0]]
    if path[-1] in MapForm.model_fields:
        return f'{place} is not a known key. "{path[-1]}" belongs at the top of the file, above the first [section].'
    return f"{place} is not a known key. {suggestion(path[-1], form.model_fields)}"


def layer_faults(layers: Mapping[str, LayerForm], *, known: list[str]) -> Iterator[str]:
    uses = {}
    for name, layer in layers.items():
        yield from (f"layers.{name}: {fault}" for fault in layer.faults(str))
        try:
            uses[name] = layer.layers_named
        except InputError as error:
            yield f"layers.{name}: {error}"
            continue
        for other in uses[name]:
            if other not in known:
                yield f'layers.{name}: there is no layer "{other}". {suggestion(other, set(known) - {name})}'
            elif other in layers and layers[other].soft:
                yield f'layers.{name}: "{other}" is soft evidence, which no layer can be made from.'
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"layers: {' needs '.join(reversed(error.args[1]))}. Break the circle."


def _map_faults(form: MapForm) -> Iterator[str]:
    yield from (f"grid: {fault}" for fault in form.grid.faults(str))
    for place, name in _references(form):
        if name not in form.layers:
            yield f'{place}: there is no layer "{name}". {suggestion(name, form.layers)}'
        elif form.layers[name].soft and not place.startswith("scenarios"):
            yield f'{place}: "{name}" is soft evidence. Name another layer.'
        elif place.endswith("around") and not form.layers[name].file:
            yield f'{place}: "{name}" has no file to take an extent from. Name a layer that has.'
    for name, layer in form.layers.items():
        if layer.follows_seasons and not form.seasons:
            yield f"layers.{name} changes with the season, but there are no [seasons]. Add them, or give it months."
        elif layer.file and ALL_YEAR not in layer.file and set(layer.file) != set(form.seasons):
            yield f"layers.{name}.file is for {listing(layer.file)}, but the seasons are {listing(form.seasons)}."
    for name, months in form.seasons.items():
        if len(set(months)) < len(months):
            yield f"seasons.{name} repeats a month. Give each once."
    for name, scenario in form.scenarios.items():
        if name_key(name) == BASELINE or not (scenario.set or scenario.layers):
            yield f"scenarios.{name} must differ from the baseline, which is always made. Give it set or layers."
    sections = {"layers": list(form.layers), "seasons": list(form.seasons), "scenarios": list(form.scenarios)}
    for section, names in sections.items():
        uses = Counter(map(name_key, names))
        if alike := [f'"{name}"' for name in names if uses[name_key(name)] > 1 or not name_key(name)]:
            yield f"{section}: the names {listing(alike)} are too alike, or empty. Rename them."
    if form.places and not (form.places.file or form.places.points):
        yield "places: give a file, or points."
    if form.outlines and not form.outlines.file:
        yield "outlines.file is missing. Add it."


def _references(form: MapForm) -> Iterator[tuple[str, str]]:
    """Each place, other than in a layer's recipe, that names a layer."""
    if form.mask:
        yield "mask", form.mask
    grids = {"grid": form.grid} | {f"layers.{name}.grid": each.grid for name, each in form.layers.items() if each.grid}
    yield from ((f"{place}.around", grid.around) for place, grid in grids.items() if grid.around)
    for name, scenario in form.scenarios.items():
        yield from ((f"scenarios.{name}.layers", layer) for pair in scenario.layers.items() for layer in pair)


def bound_layers(form: MapForm, network: Network) -> dict[str, str]:
    """The layer of each node that has one: the layer with its name."""
    by_key = {name_key(name): name for name in form.layers}
    return {node: by_key[name_key(node)] for node in network.nodes if name_key(node) in by_key}


def _network_faults(form: MapForm, network: Network) -> Iterator[str]:
    checks: list[tuple[str, str, object]] = [("targets", name, None) for name in form.targets]
    checks += [("values", name, None) for name in form.values]
    checks += [(f"scenarios.{name}.set", *pair) for name, each in form.scenarios.items() for pair in each.set.items()]
    bound = bound_layers(form, network)
    for node, name in bound.items():
        layer = form.layers[name]
        checks += [(f"layers.{name}", node, state) for state in (*layer.states, *layer.codes)]
    for place, node, state in checks:
        try:
            if network[node] and state is not None:
                network[node].state_index(state)
        except InputError as error:
            yield f"{place}: {error}"
    try:
        used = {*bound.values(), *(name for _, name in _references(form))}
        used |= {name for layer in form.layers.values() for name in layer.layers_named}
    except InputError:
        return
    for name in form.layers:
        if name not in used:
            hint = suggestion(name, [node for node in network.nodes if node not in bound] or network.nodes)
            yield f"layers.{name} is not the name of a node, and nothing else uses it. {hint}"
        elif name not in bound.values() and form.layers[name].has_classes:
            yield (
                f"layers.{name} has classes, but is not the name of a node. Leave them out: other layers use its "
                "values, and in a scenario it takes the classes of the layer that it replaces."
            )
