"""Points, lines and polygons from a shapefile, a GeoPackage, GeoJSON or a table of coordinates."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from propagule.errors import InputError
from propagule.files.columns import Column, ReadOptions
from propagule.files.rasters import RASTER_DRIVERS, no_crs, one_of
from propagule.riskmap.features import Features, Shapes, repaired, unwrapped
from propagule.riskmap.grid import LONLAT, parse_crs
from propagule.text import counted, decode, name_key, suggestion

VECTOR_SUFFIXES = (".shp", ".gpkg", ".geojson", ".json")
_SIGNATURES = {".shp": b"\x00\x00\x27\x0a", ".gpkg": b"SQLite format 3"}
_GEOJSON_MEMBERS = ("type", "crs", "features", "geometry", "geometries", "coordinates", "properties")
_GEOJSON_TYPES = [
    *("FeatureCollection", "Feature", "GeometryCollection"),
    *(several + shape for several in ("", "Multi") for shape in ("Point", "LineString", "Polygon")),
]
_LINKED_CRS = re.compile(r'"crs"\s*:\s*\{[^}]{0,2000}"(href|url)"\s*:', re.IGNORECASE)
LONLAT_COLUMNS = (
    Column("longitude", "number", required=False, aliases=("lon", "long", "lng", "decimalLongitude")),
    Column("latitude", "number", required=False, aliases=("lat", "decimalLatitude")),
)
_XY_COLUMNS = (
    Column("x", "number", required=False, aliases=("easting",)),
    Column("y", "number", required=False, aliases=("northing",)),
)


def read_features(
    path: str | PathLike[str],
    *,
    crs: str | None = None,
    layer: str | None = None,
    where: Mapping[str, Sequence[object]] | None = None,
    numbers: Sequence[str] = (),
    options: ReadOptions | None = None,
    name: str | None = None,
) -> Features:
    """Read features. Invalid polygons are repaired and those with no shape are left out; `notes` counts both.

    Parameters
    ----------
    path
        A table needs the columns longitude and latitude (WGS 84 unless `crs` is given), or x and y with `crs`.
    crs
        The coordinate system, if the file states none. GeoJSON is in degrees unless its coordinates cannot be.
    layer
        Which layer of a GeoPackage, if it has several.
    where
        Keep the features that have one of the listed values in each of these columns.
    numbers
        Columns of a table to read as numbers. The rest are text.
    name
        The layer that it serves as, for messages.
    """
    path, options = Path(path), options or ReadOptions()
    source = path.name if name is None else f'Layer "{name}" ({path.name})'
    if not path.is_file():
        raise InputError(f"{source}: there is no file {path}. Check the name and the folder.")
    if path.suffix.lower() in RASTER_DRIVERS:
        raise InputError(f"{source} is a raster. Give a file of points, lines or polygons here.")
    given = None if crs is None else parse_crs(crs, source=source)
    if path.suffix.lower() in VECTOR_SUFFIXES:
        features = _read_gis(path, source, given, layer, options.encoding)
    else:
        features = _read_points(path, source, given, numbers, options)
    for column, wanted in (where or {}).items():
        features = features.take(_matches(features, column, wanted))
    return _checked(features)


def label(value: object) -> str:
    """An attribute as text, so that the region 7 of a map matches the "7" of a table.

    >>> label(7.0), label("007"), label(None)
    ('7', '007', '')
    """
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value).strip()


def _matches(features: Features, column: str, wanted: Sequence[object]) -> NDArray[np.bool_]:
    labels = [label(value) for value in features.column(column)]
    keys = {text: name_key(text) for text in dict.fromkeys(labels)}
    for text in map(label, wanted):
        if name_key(text) not in keys.values():
            raise InputError(f'{features.source}: nothing has {column} "{text}". {suggestion(text, keys)}')
    chosen = {name_key(label(value)) for value in wanted}
    return np.array([keys[text] in chosen for text in labels], dtype=bool)


def _read_gis(path: Path, source: str, given: CRS | None, layer: str | None, encoding: str | None) -> Features:
    from pyogrio import list_layers, raw
    from pyogrio.errors import DataLayerError, DataSourceError

    suffix = path.suffix.lower()
    damaged = InputError(f"{source} is damaged, or is not really a {suffix} file. Export it again.")
    # GDAL goes by content, and would follow a file that points at other files or at a server.
    if suffix in _SIGNATURES:
        with path.open("rb") as stream:
            if not stream.read(16).startswith(_SIGNATURES[suffix]):
                raise damaged
        content: Path | bytes = path.resolve()
    else:
        content = _plain_geojson(decode(path.read_bytes(), source=source, encoding=encoding), source)
    if suffix == ".shp" and not any(path.with_suffix(index).is_file() for index in (".shx", ".SHX")):
        raise InputError(f"{source} needs its .shx, .dbf and .prj files beside it. Copy them all.")
    try:
        with warnings.catch_warnings():
            # GDAL warns of rings and measures that are put right below.
            warnings.simplefilter("ignore")
            if suffix == ".gpkg":
                layer = one_of([name for name, kind in list_layers(content) if kind], layer, "layer", source)
            about, _, shapes, columns = raw.read(
                content,
                layer=layer if suffix == ".gpkg" else None,
                force_2d=True,
                encoding=encoding if suffix == ".shp" else None,
                datetime_as_string=True,
            )
    except (DataSourceError, DataLayerError):
        raise damaged from None
    except UnicodeError:
        raise InputError(f"{source}: its text cannot be read. Name its encoding with --encoding.") from None
    stated = about["crs"] if about["crs"] and "Undefined" not in about["crs"] else None
    crs = parse_crs(stated, source=source) if stated else given
    if crs is None:
        raise no_crs(source)
    if shapes is None:
        raise InputError(f"{source} is a table with no shapes. Export it again with its geometry.")
    shapes = shapely.from_wkb(shapes, on_invalid="fix")
    # GDAL reports degrees for any GeoJSON that states nothing.
    if suffix not in _SIGNATURES and given and crs.is_geographic and (abs(shapely.get_coordinates(shapes)) > 360).any():
        crs = given
    return Features(source, shapes, crs, dict(zip(about["fields"], columns, strict=True)))


def _plain_geojson(text: str, source: str) -> bytes:
    """The document as UTF-8, in a form that GDAL can take for nothing else."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is damaged, or is not GeoJSON ({error}). Export it again.") from None
    if not isinstance(document, dict) or document.get("type") not in _GEOJSON_TYPES:
        raise InputError(f"{source} is JSON, but not GeoJSON. Export it as GeoJSON.")
    if _LINKED_CRS.search(text):
        raise InputError(f'{source} gives its CRS as a link, which is not followed. Delete "crs", and give the code.')
    kept = {key: document[key] for key in _GEOJSON_MEMBERS if key in document}
    return json.dumps(kept, ensure_ascii=False).replace("<", "\\u003c").encode(errors="replace")


def _read_points(path: Path, source: str, crs: CRS | None, numbers: Sequence[str], options: ReadOptions) -> Features:
    from propagule.files.tables import read_table

    table = read_table(path, [*LONLAT_COLUMNS, *_XY_COLUMNS, *(Column(name, "number") for name in numbers)], options)
    has = set(table.frame.columns)
    if {"x", "y"} <= has and crs is not None and not (crs.is_geographic and {"longitude", "latitude"} <= has):
        axes = "x", "y"
    elif {"longitude", "latitude"} <= has:
        axes, crs = ("longitude", "latitude"), crs if crs is not None and crs.is_geographic else LONLAT
    elif {"x", "y"} <= has:
        raise no_crs(source)
    else:
        raise InputError(f"{source} needs the columns longitude and latitude, or x and y. Add them, or rename two.")
    x, y = (table.frame[axis].to_numpy() for axis in axes)
    attributes: dict[str, NDArray[Any]] = {cells.name: cells.to_numpy() for cells in table.cells}
    attributes |= {heading: table.frame[name].to_numpy() for name, heading in table.headings.items()}
    shapes: Shapes = np.full(len(x), None, dtype=object)
    known = ~np.isnan(x + y)
    shapes[known] = shapely.points(x[known], y[known])
    return Features(source, shapes, crs, attributes)


def _checked(features: Features) -> Features:
    shapes = features.shapes
    if features.crs.is_geographic:
        _check_degrees(features)
        shapes = unwrapped(shapes)
    mended = repaired(shapes)
    present = ~(shapely.is_missing(mended) | shapely.is_empty(mended))
    if not present.any():
        raise InputError(f"{features.source} holds no points, lines or polygons. Check the file and any filter.")
    notes = []
    if count := sum(after is not before for before, after in zip(shapes[present], mended[present], strict=True)):
        notes.append(f"{features.source}: repaired {counted(count, 'invalid polygon')}.")
    if count := int((~present).sum()):
        notes.append(f"{features.source}: left out {counted(count, 'record')} with no position or shape.")
    return replace(features, shapes=mended, notes=tuple(notes)).take(present)


def _check_degrees(features: Features) -> None:
    x, y = shapely.get_coordinates(features.shapes).T
    wrong = np.flatnonzero((np.abs(y) > 90 + 1e-6) | (np.abs(x) > 360))
    if len(wrong):
        first = wrong[0]
        swapped = abs(x[first]) <= 90 and abs(y[first]) <= 360
        advice = (
            "Longitude and latitude seem to be swapped: swap them back."
            if swapped
            else "If it is in metres, give its coordinate system (CRS); otherwise correct or delete them."
        )
        raise InputError(
            f"{features.source} should be in degrees, but has {counted(len(wrong), 'position')} off the Earth, "
            f"such as longitude {x[first]:.7g}, latitude {y[first]:.7g}. {advice}"
        )
