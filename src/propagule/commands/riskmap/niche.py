"""The niche command."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, Listed, Named, Seed, TableSettings, Workers
from propagule.errors import InputError
from propagule.text import counted, listing, name_key, suggestion

if TYPE_CHECKING:
    import polars as pl

    from propagule.files.map_input import LayerFiles
    from propagule.files.tables import Table
    from propagule.report.page import Report
    from propagule.riskmap.grid import Grid, Reader
    from propagule.riskmap.niche import Niche, NicheMap, Occurrences, Sample


class NicheSettings(TableSettings):
    """Fit a MaxEnt niche to records of a species, and map where conditions suit it."""

    MAIN = ("layer", "within", "where")

    records: Argument = Field(
        title="Records of the species",
        description="Where the species was found: a table with longitude and latitude, or a GIS file of points. "
        "With --presence, a ready table of presences and background.",
    )
    layer: Named[Path] = Field(
        {}, title="Layers", description="A predictor, as NAME=RASTER. Repeat it. The first sets the grid."
    )
    categorical: Listed[str] = Field((), description="The predictors whose values are codes, with commas between.")
    where: Named[Listed[str]] = Field(
        {}, title="Keep only", description='Keep only these records, such as "species=Aedes aegypti".'
    )
    percentile: float = Field(
        0, description="The percentage of records that the threshold leaves out. 0 is the minimum training presence."
    )
    within: Path | None = Field(
        None,
        title="Study area",
        description="The study area to take records and background from: polygons, or a raster above 0 there.",
    )
    project: Named[Path] = Field(
        {},
        title="Layers to project onto",
        description="Map this raster in place of a fitted layer, as NAME=RASTER: another region or climate.",
    )
    presence: str | None = Field(
        None, description="In a ready table, the column with 1 for presence, 0 for background."
    )
    predictors: Listed[str] = Field(
        (), description="In a ready table, the columns to use. By default its numbers, but not positions or IDs."
    )
    features: str | None = Field(
        None, description="Letters from lqph: linear, quadratic, product, hinge. By default more for more records."
    )
    regularisation: float = Field(1, gt=0, description="Multiplies the penalties. Above 1 gives smoother curves.")
    replicates: int = Field(10, ge=1, le=100, description="Fits to average. Each leaves out a part of the records.")
    background: int = Field(10_000, ge=100, le=1_000_000, description="Background cells to draw.")
    folds: int = Field(5, ge=0, le=100, description="Parts that blocks are dealt into for the test. 0 skips it.")
    block_km: float | None = Field(
        None,
        ge=0.001,
        title="Block size (km)",
        description="The side of a held-out block. By default about 64 cover the study area.",
    )
    outlines: Listed[Path] = Field((), description="Polygons or lines to draw on the report's maps, such as borders.")
    places: Path | None = Field(None, description="Places to name on those maps: points, or name, longitude, latitude.")
    place_column: str | None = Field(
        None, title="Column of place names", description='The column that names the places, if not "name".'
    )
    band: Named[str] = Field({}, description="The band to use of a layer with several, as NAME=NUMBER or NAME=BAND.")
    variable: Named[str] = Field({}, description="The variable to use of a NetCDF layer, as NAME=VARIABLE.")
    crs: str | None = Field(
        None,
        title="Coordinate system",
        description="The coordinate system of files that state none, such as EPSG:4326.",
    )
    seed: Seed = 0
    workers: Workers = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.presence is None and not self.layer:
            raise ValueError("Give the predictors with --layer NAME=RASTER, or for a ready table name --presence.")
        unfit = ("predictors",) if self.presence is None else ("where", "within", "project")
        if given := [self.flag(name) for name in unfit if getattr(self, name)]:
            raise ValueError(f"{listing(given)} cannot be used {'with' if self.presence else 'without'} --presence.")
        for option in ("project", "band", "variable"):
            for name in getattr(self, option):
                if name not in self.layer:
                    raise ValueError(f'{self.flag(option)}: no layer is "{name}". {suggestion(name, self.layer)}')
        return self


def _open_layers(
    settings: NicheSettings, paths: Mapping[str, Path], files: LayerFiles
) -> tuple[dict[str, Reader], Grid, list[str]]:
    """Each layer on the grid of the first, that grid, and the layers that hold codes."""
    from propagule.files.bands import band_reader, is_much_finer

    rasters = {name: files.raster(paths[name], variable=settings.variable.get(name), name=name) for name in paths}
    grid, layers = next(iter(rasters.values())).grid, {}
    categorical = list(dict.fromkeys([*settings.categorical, *(name for name in paths if rasters[name].legend)]))
    for name, raster in rasters.items():
        if len(raster.band_names) > 1 and name not in settings.band:
            raise InputError(
                f"{raster.source} has {len(raster.band_names)} bands. Choose one with --band {name}=1, or make a "
                "seasonal layer with `riskmap layer`."
            )
        band = raster.band(settings.band.get(name, 1))
        if name in categorical:
            layers[name] = band_reader(raster, band, grid, "nearest", codes=True)
        else:
            layers[name] = band_reader(raster, band, grid, "mean" if is_much_finer(raster, grid) else "bilinear")
    return layers, grid, categorical


def _sample_records(settings: NicheSettings, files: LayerFiles) -> tuple[Occurrences, list[str]]:
    """The records and background on the layers, and cautions."""
    from propagule.commands.riskmap.niche_parts import check_one_species
    from propagule.files.vectors import read_features
    from propagule.riskmap.niche import sample_layers

    layers, grid, categorical = _open_layers(settings, settings.layer, files)
    records = read_features(settings.records, crs=settings.crs, where=settings.where, options=settings.reading)
    check_one_species(records, settings.where)
    within = files.mask(settings.within, grid) if settings.within else None
    occurrences = sample_layers(
        records, layers, grid, categorical=categorical, background=settings.background, within=within,
        seed=settings.seed,
    )  # fmt: skip
    return occurrences, [*records.notes, *occurrences.cautions()]


def _read_ready_table(settings: NicheSettings, presence: str) -> tuple[Sample, pl.DataFrame, list[str]]:
    """The sample, its rows as they were written, and cautions."""
    import numpy as np

    from propagule.files.tables import Column, read_table
    from propagule.files.vectors import LONLAT_COLUMNS
    from propagule.riskmap.niche import Sample, flattened

    declared = [Column(presence, "integer", gaps=False, minimum=0, maximum=1), *LONLAT_COLUMNS]
    names = settings.predictors or tuple(settings.layer)
    names = names or _usual_predictors(read_table(settings.records, declared, settings.reading))
    if len({name_key(name) for name in (presence, *names)}) <= len(names):
        raise InputError("--predictors names a column twice, or names the presence column. Name each once.")
    taken = set(map(name_key, names))
    declared = [each for each in declared if taken.isdisjoint(map(name_key, (each.name, *each.aliases)))]
    table = read_table(settings.records, [*declared, *(Column(name, "number") for name in names)], settings.reading)
    present, values = table.frame[presence].to_numpy() == 1, table.frame.select(names).to_numpy()
    if empty := [name for name in names if table.frame[name].is_null().all()]:
        raise InputError(f"{table.source} has no values in {listing(empty)}. Fill each, or leave it out.")
    kept = np.isfinite(values).all(axis=1)
    places, cautions = None, []
    if table.unused and not (settings.predictors or settings.layer):
        cautions.append(f"Not used as predictors: {listing(table.unused)}. Choose others with --predictors.")
    if {"longitude", "latitude"} <= set(table.frame.columns):
        longitude, latitude = table.frame.select("longitude", "latitude").to_numpy()[kept].T
        if (wrong := np.flatnonzero(~((abs(latitude) <= 90) & (abs(longitude) <= 360)))).size:
            raise InputError(
                f"{table.where(np.flatnonzero(kept)[wrong[0]])}: the position is missing or off the Earth. "
                "Are longitude and latitude swapped?"
            )
        places = flattened(longitude, latitude)
    if not kept.all():
        cautions.append(
            f"{table.source}: left out {counted(int((~kept).sum()), 'row')} with a gap in a predictor "
            f"({counted(int((present & ~kept).sum()), 'presence')})."
        )
    records = tuple(f"row {row}" for row in table.rows[kept & present])
    spelled = {name_key(name): name for name in names}
    categorical = tuple(spelled.get(name_key(name), name) for name in settings.categorical)
    return Sample(names, values[kept], present[kept], categorical, places, records), table.echo().filter(kept), cautions


def _usual_predictors(table: Table) -> tuple[str, ...]:
    """Columns of numbers. Row numbers would predict perfectly, since tables list their presences first."""
    from propagule.commands.riskmap.niche_parts import SPECIES_COLUMNS
    from propagule.riskmap.niche.occurrences import IDENTIFIERS

    def measures(cells: pl.Series) -> bool:
        whole = cells.cast(int, strict=False)
        counts_rows = not whole.has_nulls() and whole.is_sorted() and whole.is_unique().all()
        return cells.cast(str).str.contains(r"^[-+−]?[\d.,]").any() and not counts_rows

    others = {*IDENTIFIERS, *SPECIES_COLUMNS, "x", "y", "easting", "northing"}
    return tuple(name for name in table.unused if name_key(name) not in others and measures(table.cells[name]))


def niche(settings: NicheSettings) -> Output:
    from propagule.files.map_input import LayerFiles, place_names
    from propagule.files.map_output import bounded_cache
    from propagule.riskmap.niche import fit, map_niche

    options = {"features", "regularisation", "replicates", "percentile", "folds", "block_km", "seed", "workers"}
    occurrences = mapped = None
    with bounded_cache(), LayerFiles(crs=settings.crs, options=settings.reading) as files:
        outlines = [files.features(path) for path in settings.outlines]
        places = files.features(settings.places) if settings.places else None
        names = place_names(places, settings.place_column) if places else []
        if settings.presence is None:
            occurrences, cautions = _sample_records(settings, files)
            sample, rows = occurrences.sample, occurrences.to_frame()
        else:
            sample, rows, cautions = _read_ready_table(settings, settings.presence)
        fitted = fit(sample, **settings.model_dump(include=options))
        if settings.layer:
            paths = settings.project | {
                name: path for name, path in settings.layer.items() if name not in settings.project
            }
            layers, grid, _ = _open_layers(settings, paths, files)
            mapped = map_niche(fitted, layers, grid, workers=settings.workers)

    def report() -> Report:
        from propagule.report.mapping import Backdrop
        from propagule.report.riskmap.niche import niche_report

        return niche_report(fitted, mapped, occurrences, Backdrop(outlines, places, names))

    return _output(settings, fitted, mapped, occurrences, rows, cautions, report)


def _output(
    settings: NicheSettings,
    fitted: Niche,
    mapped: NicheMap | None,
    occurrences: Occurrences | None,
    rows: pl.DataFrame,
    cautions: list[str],
    report: Callable[[], Report],
) -> Output:
    import polars as pl

    from propagule.commands.riskmap.niche_parts import niche_figures, niche_files
    from propagule.files.side_files import files_of

    index = fitted.suitability(occurrences.values) if occurrences else fitted.fitted
    rows = rows.with_columns(suitability=index, suitable=pl.Series(fitted.suitable(index), nan_to_null=True).cast(int))
    test = fitted.validation
    tested = (
        f" On held-out records the AUC is {test.auc.value:.2f} ({test.auc.low:.2f} to {test.auc.high:.2f})."
        if test
        else ""
    )
    return Output(
        answer=f"{(mapped or fitted).headline()}{tested} Suitability is an index, not a probability of establishment.",
        cautions=[*cautions, *(mapped.cautions() if mapped else ()), *fitted.cautions()],
        figures=niche_figures(fitted, mapped, occurrences),
        tables={
            "records" if occurrences else "predictions": rows,
            "thresholds": mapped.to_frame() if mapped else fitted.thresholds_frame(),
            "importance": fitted.importance_frame(),
            "responses": fitted.responses_frame(),
            **({"folds": pl.DataFrame(test.folds).with_row_index("fold", 1)} if test else {}),
        },
        files=niche_files(mapped, settings.workers) if mapped else {},
        inputs=[beside for path in settings.inputs() for beside in files_of(path)],
        report=report,
    )


COMMAND = Command("riskmap niche", NicheSettings, niche)
