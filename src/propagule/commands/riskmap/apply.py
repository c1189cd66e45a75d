"""`riskmap apply`: one network, its layers and a target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, Listed, Named, TableSettings, Workers
from propagule.errors import InputError, refuse
from propagule.text import counted, listing

if TYPE_CHECKING:
    from propagule.files.map_input import LayerFiles, Source
    from propagule.network import Network
    from propagule.report.page import Report
    from propagule.riskmap.apply import Layer, MapSpec, RiskMaps
    from propagule.riskmap.apply.cells import Cells
    from propagule.riskmap.features import Features


class Apply(TableSettings):
    """Map the probabilities of a network's node from GIS layers. Rasters give GeoTIFFs, and polygons a GeoPackage."""

    MAIN = ("target", "layer", "classes", "polygons", "within")

    network: Argument = Field(description="The network file, such as a Netica .dne.")
    layer: Named[Path] = Field(
        {}, title="Layers", description="A node and its raster or polygon file, such as Rain=rain.tif."
    )
    target: str = Field(title="Node to map", description="The node to map.")
    classes: Path | None = Field(
        None,
        title="Table of classes",
        description="Table of what the layers' values mean: node, state, and code or lower, upper. "
        "Not needed for nodes that carry their own levels.",
    )
    polygons: Path | None = Field(None, description="Polygons whose columns are layers, if named after nodes.")
    band: Named[str] = Field(
        {}, description="A node and the band or column of its file, such as Rain=2 or Rain=rain_mm."
    )
    variable: Named[str] = Field({}, description="A node and the variable of its NetCDF file, such as Rain=pr.")
    soft: Named[Literal["likelihood", "marginal"]] = Field(
        {},
        title="Uncertain layers",
        description="A node whose layer has a band for each state, and what they hold: Cover=marginal for its "
        "probabilities, or Cover=likelihood for weights that the network combines with its own beliefs.",
    )
    constant: Named[str] = Field(
        {}, title="Findings everywhere", description="A finding that holds everywhere, such as Season=summer."
    )
    scenario: Named[str] = Field(
        {},
        title="Scenarios",
        description="A further map to compare, by name, with its constants, such as wet=Rain:high,Urban:high.",
    )
    places: Path | None = Field(None, description="Named places to report on: points, or name, longitude, latitude.")
    place_column: str | None = Field(
        None, title="Column of place names", description='The column that names the places, if not "name".'
    )
    outlines: Listed[Path] = Field((), description="Polygons or lines to draw on the report's maps, such as borders.")
    within: Path | None = Field(
        None, title="Study area", description="The study area: polygons, or a raster that is 0 or missing outside it."
    )
    grid: Path | None = Field(None, description="A raster whose cells to map on. By default, the finest layer's.")
    crs: str | None = Field(
        None,
        title="Coordinate system",
        description="The coordinate system of files that state none, such as EPSG:4326.",
    )
    gpkg_layer: Named[str] = Field(
        {}, title="GeoPackage layer", description="The layer of a GeoPackage with several, such as farms.gpkg=plots."
    )
    values: Listed[float] = Field(
        (), title="Worth of each state", description="What each state of the target is worth, for the expected value."
    )
    at_least: str | None = Field(None, description="Also map the probability of this state or any later one.")
    missing: Literal["average", "blank"] = Field(
        "average",
        title="Missing data",
        description="Where some layers have no data: average over their states, or leave the cell blank.",
    )
    unmatched: Literal["refuse", "missing", "blank"] = Field(
        "refuse",
        title="Values with no state",
        description="Where a value means no state: stop, treat it as missing, or leave the cell blank.",
    )
    workers: Workers = None


def apply(settings: Apply) -> Output:
    from propagule.files.map_input import LayerFiles, place_names
    from propagule.files.map_output import bounded_cache
    from propagule.files.side_files import files_of
    from propagule.network import read
    from propagule.riskmap.apply import apply_network
    from propagule.riskmap.apply.cells import extent_of

    network = read(settings.network, encoding=settings.encoding)
    if settings.at_least is not None:
        network[settings.target].state_index(settings.at_least)
    with LayerFiles(crs=settings.crs, options=settings.reading, gpkg_layers=settings.gpkg_layer) as files:
        sources = layer_sources(settings, network, files)
        cells = files.raster(settings.grid).grid if settings.grid else files.cells(sources)
        outlines = [files.features(path) for path in settings.outlines]
        places = files.features(settings.places) if settings.places else None
        names = place_names(places, settings.place_column) if places else []
        if places:
            places.check_overlap(extent_of(cells))
        specs = _specs(settings, network, open_layers(settings, network, sources, cells, files))
        within = files.mask(settings.within, cells) if settings.within else None
        rules = settings.model_dump(include={"missing", "unmatched"})
        window, cache_bytes = files.reading_plan(cells)
        with bounded_cache(cache_bytes):
            maps = apply_network(network, cells, specs, within=within, window=window, workers=settings.workers, **rules)

    def report() -> Report:
        from propagule.report.mapping import Backdrop
        from propagule.report.riskmap.apply import map_report

        rule = (
            "Layers on another grid are read at the centre of each cell, but much finer measurements are averaged. "
            "A value on a break takes the class above it, unless its node says otherwise."
        )
        title = f"Map of {network[settings.target].label}"
        return map_report(maps, title=title, backdrop=Backdrop(outlines, places, names), method=[rule])

    return map_output(
        maps,
        report,
        places=places,
        names=names,
        cautions=[*network.notes, *files.cautions(cells)],
        inputs=[each for path in settings.inputs() for each in files_of(path)],
        at_least=settings.at_least,
        workers=settings.workers,
    )


def map_output(
    maps: RiskMaps,
    report: Callable[[], Report],
    *,
    places: Features | None = None,
    names: Sequence[str] = (),
    cautions: Sequence[str] = (),
    inputs: Sequence[Path] = (),
    at_least: str | None = None,
    workers: int | None = None,
) -> Output:
    """The answer, tables and files of any set of maps."""
    import polars as pl

    from propagule.files.map_output import map_files

    tables, cautions = {"areas": maps.to_frame()}, [*maps.cautions(), *cautions]
    if maps.differences:
        tables["changes"] = pl.concat(each.to_frame() for each in maps.differences)
    if places is not None:
        table = tables["places"] = maps.at(places, names)
        blank = table.head(len(names)).filter(pl.col("class").is_null())["place"]
        if len(blank):
            cautions.append(
                f"Off the map, or with no class: {counted(len(blank), 'place')} ({listing(blank, most=5)})."
            )
    return Output(
        answer=maps.headline(),
        cautions=cautions,
        figures={"maps": _figures(maps)},
        tables=tables,
        files=map_files(maps, at_least=at_least, workers=workers),
        inputs=inputs,
        report=report,
    )


def _figures(maps: RiskMaps) -> dict[str, Any]:
    from propagule.riskmap.apply.results import Fate

    return {
        name: {
            "target": each.target.name,
            "constants": each.spec.constants,
            "baseline": each.spec.baseline,
            "states": each.target.states,
            "cells_by_class": each.totals.cells,
            "area_km2": each.totals.area_km2,
            "expected_area_km2": each.totals.expected_area_km2,
            "cells": {fate.name.lower(): each.totals.fates[fate] for fate in Fate},
            "mapped_cells_without_data": each.totals.gaps,
            "tied_cells": each.totals.ties,
        }
        for name, each in maps.items()
    }


def layer_sources(settings: Apply, network: Network, files: LayerFiles) -> list[Source]:
    """Where each node's values are, by the settings."""
    from propagule.files.map_input import Source
    from propagule.riskmap.apply.spec import by_node

    target = network[settings.target].name
    paths, parts = by_node(network, settings.layer), by_node(network, settings.band)
    soft, variables = by_node(network, settings.soft), by_node(network, settings.variable)
    if settings.polygons:
        headings = files.polygons(settings.polygons).attributes
        named = {node.name: heading for heading in headings if (node := network.find(heading)) and node.states}
        named = {node: heading for node, heading in named.items() if node not in (target, *paths)}
        parts = named | parts
        if not parts and not soft:
            raise InputError(
                f"{settings.polygons.name}: no column is named after a node. Rename them, or pair them with "
                f"--band NODE=COLUMN. The columns are {listing(headings)}; the nodes are {listing(network.nodes)}."
            )
        paths = dict.fromkeys([*parts, *soft], settings.polygons) | paths
    if not paths:
        raise InputError("No layer is given. Add one for each node that has a map, such as --layer Rain=rain.tif.")
    strays = sorted({*parts, *soft, *variables} - set(paths))
    refuse([f"--band, --variable or --soft names {node}, which has no --layer." for node in strays])
    if target in paths and target not in soft:
        raise InputError(f"{target} is the target, so a layer for it would only be copied. Drop --layer {target}.")
    return [Source(network[node], paths[node], parts.get(node), soft.get(node), variables.get(node)) for node in paths]


def open_layers(
    settings: Apply, network: Network, sources: Sequence[Source], cells: Cells, files: LayerFiles
) -> dict[str, Layer]:
    """Each node's layer on these cells, with its classes."""
    from propagule.files.class_table import ClassTable, read_classes

    table = read_classes(settings.classes, network, settings.reading) if settings.classes else ClassTable()
    return {each.node.name: files.layer(each, cells, table, strict=settings.unmatched == "refuse") for each in sources}


def _specs(settings: Apply, network: Network, layers: dict[str, Layer]) -> list[MapSpec]:
    from dataclasses import replace

    from propagule.riskmap.apply import MapSpec
    from propagule.riskmap.apply.spec import by_node

    target, constants = network[settings.target], by_node(network, settings.constant)
    title = "Baseline" if settings.scenario else target.label
    baseline = MapSpec(target.name, layers, constants, title=title, values=settings.values or None)
    specs = [baseline]
    for name, text in settings.scenario.items():
        findings = [[word.strip() for word in finding.split(":", 1)] for finding in text.split(",")]
        if any(len(finding) < 2 for finding in findings) or len({node for node, *_ in findings}) < len(findings):
            raise InputError(f'--scenario {name} is "{text}". Give each node once, as in {name}=Rain:high,Urban:high.')
        stem = "_".join([target.name, *name.split()])
        changed = constants | by_node(network, {words[0]: words[1] for words in findings})
        specs.append(replace(baseline, constants=changed, name=stem, title=name, baseline=target.name))
    return specs


COMMAND = Command("riskmap apply", Apply, apply)
