"""The files that GIS formats keep beside their main one."""

from pathlib import Path

_OF_SHAPEFILES = (".dbf", ".shx", ".prj", ".cpg")
_OF_OTHERS = (".prj", ".hdr", ".tfw")


def files_of(path: Path) -> list[Path]:
    """A GIS file and those beside it that are read with it, for the record of inputs."""
    suffixes = _OF_SHAPEFILES if path.suffix.lower() == ".shp" else _OF_OTHERS
    # GDAL tries both cases, and takes a coordinate system, nodata value or mask from the last two.
    spellings: list[tuple[str, ...]] = [(suffix, suffix.upper()) for suffix in suffixes]
    spellings += [
        (f"{path.suffix}.aux.xml",),
        (f"{path.suffix}.msk",),
    ]
    found = (next(filter(Path.is_file, map(path.with_suffix, each)), None) for each in spellings)
    return [path, *filter(None, found)]
