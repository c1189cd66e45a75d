"""Keep a job inside the workspace, also where one of its files leads on to others."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from propagule.commands.settings import Settings
from propagule.errors import InputError
from propagule.web.forms import check_text, leaves
from propagule.web.workspace import Workspace

# GDAL opens these beside a raster in whatever format they seem to be, and some formats name files and servers.
_COMPANIONS = (".msk", ".ovr", ".aux", ".rrd")
_PLAIN_FORMATS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"EHFA_HEADER_TAG\0")


def go_offline() -> None:
    """For the rest of this process, Python opens no connection, and nor do GDAL's file systems and PROJ."""

    def refuse_connections(event: str, _: tuple[object, ...]) -> None:
        if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
            raise InputError("The run tried to reach another computer, which the workbench does not allow.")

    os.environ.update(PROJ_NETWORK="OFF", CPL_VSIL_CURL_ALLOWED_FILENAME="none")
    sys.addaudithook(refuse_connections)


def check_inputs(settings: Settings, workspace: Workspace) -> None:
    """Refuse inputs that lead outside, before the command opens any of them."""
    inputs = [workspace.root / path for path in settings.inputs()]
    files = [file for path in inputs for file in (path.rglob("*") if path.is_dir() else [path])]
    if map_file := getattr(settings, "map_file", None):
        files += _named_in_map(workspace.root / map_file, getattr(settings, "encoding", None), workspace)
    check_files(files, workspace)


def check_files(files: Sequence[Path], workspace: Workspace) -> None:
    """Refuse files that lie outside, or that would lead a reader there."""
    check_inside(files, workspace)
    for file in dict.fromkeys(filter(os.path.isfile, files)):
        # A stored model is read with other files of its folder, and a GIS file with those of its own name.
        start = "" if file.suffix.lower() == ".json" else f"{file.stem.lower()}."
        beside = [other for other in file.parent.iterdir() if other.name.lower().startswith(start)]
        check_inside(beside, workspace)
        if file.suffix.lower() not in (".csv", ".xlsx", ".toml", ".json"):
            _check_raster(file, beside, workspace)


def check_inside(files: Iterable[Path], workspace: Workspace) -> None:
    for file in files:
        if not workspace.holds(file):
            raise InputError(f"{file.name} leads outside the workbench's folder. Copy the file itself into the folder.")


def _named_in_map(path: Path, encoding: str | None, workspace: Workspace) -> Iterator[Path]:
    """Every text in a map file is taken for a path, so that no key, present or future, is overlooked."""
    from propagule.commands.riskmap.map_file import read_document

    if not path.is_file():
        return
    document, data = read_document(path, encoding)
    for key, value in document.items():
        for text in (each for each in leaves(value) if isinstance(each, str)):
            check_text(text)
            folder = path.parent if key in ("network", "data_folder") else data
            for named in dict.fromkeys([folder / text.replace("\\", "/"), folder / text]):
                if "\0" in text or not workspace.holds(named):
                    raise InputError(
                        f'{path.name}: "{text}" is outside the workbench\'s folder. Keep the map file and the files '
                        "that it names in one folder, and drop that folder on the page."
                    )
                yield named


def _check_raster(file: Path, beside: list[Path], workspace: Workspace) -> None:
    from rasterio import open as open_raster
    from rasterio.errors import RasterioError

    from propagule.files.rasters import RASTER_DRIVERS

    if (driver := RASTER_DRIVERS.get(file.suffix.lower())) is None:
        return
    if driver == "netCDF" and _has_external_parts(file):
        raise InputError(f"{file.name} takes some of its data from other files. Export it again as one file.")
    opened = {file: driver}
    for companion in (other for other in beside if other.suffix.lower() in _COMPANIONS and other.is_file()):
        with companion.open("rb") as stream:
            start = stream.read(16)
        if not start.startswith(_PLAIN_FORMATS):
            raise InputError(f"{file.name} has {companion.name} beside it, which may name other files. Leave that out.")
        opened[companion] = "HFA" if start.startswith(b"EHFA") else "GTiff"
    for each, driver in opened.items():
        try:
            with warnings.catch_warnings(action="ignore"), open_raster(each, driver=driver) as dataset:
                overviews = dataset.tags(ns="OVERVIEWS")
                # An ERDAS file may name another that holds its cells.
                check_inside(map(Path, [] if overviews else dataset.files), workspace)
        except RasterioError:
            # The command says what is wrong with it.
            continue
        if overviews:
            raise InputError(f"{file.name} names another file for its overviews. Export it again without them.")


def _has_external_parts(file: Path) -> bool:
    """NetCDF-4 is HDF5, which can link to other files, keep its numbers in them, or be a view of them."""
    import h5py

    def is_external(name: str, link: object) -> bool | None:
        if isinstance(link, h5py.HardLink):
            part = content[name]
            return (isinstance(part, h5py.Dataset) and bool(part.external or part.is_virtual)) or None
        return not isinstance(link, h5py.SoftLink) or None

    if not h5py.is_hdf5(file):
        return False
    try:
        with h5py.File(file, "r", locking=False) as content:
            return bool(content.visititems_links(is_external))
    except (OSError, KeyError, TypeError, RuntimeError):
        raise InputError(f"{file.name} is damaged. Copy or export it again.") from None
