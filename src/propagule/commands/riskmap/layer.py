"""The layer command: one step of a map file, on its own."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.riskmap.recipes import Positive, Recipe
from propagule.commands.settings import Form, Listed, Named, Workers
from propagule.errors import refuse
from propagule.text import suggestion

if TYPE_CHECKING:
    from propagule.commands.riskmap.map_form import GridForm, LayerForm
    from propagule.report.page import Report


class LayerSettings(Recipe):
    """Make one layer from a raster, points, lines or polygons, and put it in classes if asked."""

    MAIN = ("file", "kind", "radius_km", "like", "grid_crs", "cell_km", "terciles")

    file: Annotated[Path | None, Form.POSITIONAL] = Field(
        None, description="GeoTIFF, NetCDF, ESRI ASCII, shapefile, GeoPackage, GeoJSON or a table of points."
    )
    name: str | None = Field(None, description="What to call the layer and its files. By default, the file's name.")
    like: Path | None = Field(
        None, title="Raster to match", description="A raster whose grid to use. By default a raster keeps its own."
    )
    grid_crs: str | None = Field(
        None,
        title="Coordinate system of the grid",
        description="Without --like, the grid's coordinate system, such as EPSG:3577.",
    )
    cell_km: Positive | None = Field(
        None, title="Cell size (km)", description="The side of a cell, on a projected grid."
    )
    cell_degrees: Listed[Positive] = Field(
        (), title="Cell size (degrees)", description="The side of a cell, or its width and height, in degrees."
    )
    bounds: Annotated[Listed[float], Field(min_length=4, max_length=4)] | None = Field(
        None, description="In the grid's units, as --bounds=LEFT,BOTTOM,RIGHT,TOP. By default, around the mask or file."
    )
    mask: Path | None = Field(
        None, description="Keep the cells that these polygons touch, or where this raster is neither 0 nor missing."
    )
    input: Named[Path] = Field({}, description="For a formula: a raster that it names, as NAME=RASTER. Repeat it.")
    table: Path | None = Field(None, description="For regions: a table of values to join to the polygons.")
    unmatched: Literal["refuse", "missing"] = Field("refuse", description="What to do with values outside the breaks.")
    workers: Workers = None


def _spelt(key: str) -> str:
    return "FILE" if key == "file" else f"--{key.replace('_', '-')}"


def _recipes(settings: LayerSettings) -> tuple[str, dict[str, LayerForm], GridForm]:
    """The settings as a small map file: the layer's name, it and the layers that it needs, and the grid."""
    from propagule.commands.riskmap.map_form import GridForm, LayerForm, SharedCrsForm
    from propagule.files.rasters import RASTER_DRIVERS
    from propagule.files.vectors import VECTOR_SUFFIXES

    name = settings.name or (settings.file.stem if settings.file else "layer")
    forms: dict[str, LayerForm] = {
        key: SharedCrsForm.model_validate({"file": path, "crs": settings.crs}) for key, path in settings.input.items()
    }
    keys = {key: getattr(settings, key) for key in settings.model_fields_set & set(LayerForm.model_fields)}
    keys = {key: value for key, value in keys.items() if value is not None and (key != "crs" or settings.file)}
    if settings.mask:
        keys["mask"] = f"the mask {settings.mask.name}"
        kind = "raster" if settings.mask.suffix.lower() in RASTER_DRIVERS else "area"
        forms[keys["mask"]] = SharedCrsForm.model_validate({"file": settings.mask, "kind": kind, "crs": settings.crs})
    faults = [f'--name "{name}" is also an input. Choose another.'] * (name in forms)
    form = forms[name] = (SharedCrsForm if forms or settings.like else LayerForm).model_validate(keys)
    if form.kind == "niche":
        refuse(["Use `propagule riskmap niche` to fit a niche on its own."])
    if settings.file and form.kind == "raster" and settings.file.suffix.lower() in (*VECTOR_SUFFIXES, ".csv", ".xlsx"):
        refuse([f"{settings.file.name} is no raster. Say what to make of it with --kind: see --help."])
    faults += form.faults(_spelt)
    faults += ["--months is missing. Give the months of the season, such as 12,1,2."] * form.follows_seasons
    faults += [
        f'--formula names "{other}", which no --input gives. {suggestion(other, settings.input)}'
        for other in form.inputs_named
        if other not in settings.input
    ]
    faults += [f'--input "{other}" is not in a formula.' for other in settings.input if other not in form.inputs_named]
    sized = bool(settings.grid_crs or settings.cell_km or settings.cell_degrees or settings.bounds)
    own = next(iter(settings.input.values()), settings.file if form.kind == "raster" else None)
    if own and not (sized or settings.like):
        grid = GridForm.model_construct(like=own, crs=settings.crs, variable=settings.variable)
    else:
        around = keys.get("mask") or next(iter(settings.input), name)
        grid = GridForm.model_construct(
            like=settings.like, crs=settings.grid_crs or (settings.crs if settings.like else None),
            cell_km=settings.cell_km, bounds=settings.bounds,
            cell_degrees=settings.cell_degrees or None, around=None if settings.bounds or not sized else around,
        )  # fmt: skip
        faults += grid.faults(lambda key: _spelt("grid_crs" if key == "crs" else key))
    refuse(faults)
    return name, forms, grid


def layer(settings: LayerSettings) -> Output:
    from propagule.commands.riskmap.finishing import finish, layers_table
    from propagule.commands.riskmap.making import Maker
    from propagule.files.map_output import bounded_cache
    from propagule.files.side_files import files_of
    from propagule.network import Node

    name, forms, grid = _recipes(settings)
    with bounded_cache():
        maker = Maker(forms, grid, workers=settings.workers)
        made, mask = maker.make(name), forms[name].mask
        node = Node(name, maker.states_of(name))
        classes = maker.classes(name, node) if forms[name].has_classes else None
        done = finish(made, classes, maker.make(mask).on(maker.grid) if mask else None)
    summary, binding = done.summary, done.summary.binding
    if summary.missing == summary.cells:
        refuse([f'Layer "{name}" has no data anywhere on the grid. Check its files, its mask and where they lie.'])
    cautions = [caution for each in maker.finished.values() if each is not made for caution in each.source.cautions]
    cautions += [*done.cautions(), *done.gap_caution()]
    if binding:
        refuse(binding.faults(refuse_unmatched=settings.unmatched == "refuse"))
        cautions += [*binding.cautions(), *[f"{binding.unmatched()} They get no class."] * bool(binding.cells[-1])]

    def report() -> Report:
        from propagule.report.riskmap.layers import layer_report

        with bounded_cache():
            return layer_report(summary, layers_table([done]))

    return Output(
        answer=summary.headline(),
        cautions=cautions,
        figures={**done.record(), "classes": summary.to_frame().drop("layer").to_dicts()},
        tables={"classes": summary.to_frame().rename({"layer": "node"})} if binding else {},
        files=done.files(workers=settings.workers),
        inputs=[beside for path in settings.inputs() for beside in files_of(path)],
        report=report,
    )


COMMAND = Command("riskmap layer", LayerSettings, layer)
