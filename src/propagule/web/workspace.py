"""The workbench's folder: the only place that it reads or writes."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path, PurePosixPath

from propagule.errors import InputError
from propagule.web.runs import Runs

UPLOADS = "uploads"
MOST_FILES_LISTED = 5000
_LONGEST_NAME_BYTES = 200
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f<>:"\\|?*\u202a-\u202e\u2066-\u2069]')
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")


class Workspace:
    """Pages and requests name files by their path inside the folder, with forward slashes."""

    def __init__(self, root: Path) -> None:
        try:
            root.mkdir(parents=True, exist_ok=True)
            self.root = root.resolve()
            self.runs = Runs(self.path("runs"))
        except OSError as error:
            raise InputError(f"{root} cannot hold the workbench: {error.strerror}. Name another folder.") from None

    def path(self, name: str) -> Path:
        """The place that `name` stands for, which need not exist. One outside the folder is refused, links included."""
        parts = PurePosixPath(name).parts
        # Hidden files are nobody's data, and this rules out ".." too.
        if parts and not any(part.startswith((".", "/")) or re.search(r"[\0\\:]", part) for part in parts):
            place = self.root.joinpath(*parts)
            if self.holds(place):
                return place
        raise InputError(f'"{name}" is not in the workbench\'s folder. Drop the file on the page to copy it there.')

    def file(self, name: str) -> Path:
        """Like `path`, for a file that must exist."""
        place = self.path(name)
        if not os.path.isfile(place):  # noqa: PTH113 - Path.is_file raises on a name that is too long.
            raise InputError(f'There is no file "{name}" in the workbench\'s folder. Drop it on the page again.')
        return place

    def holds(self, place: str | os.PathLike[str]) -> bool:
        """Whether a place is inside, both as written and with links followed."""
        # As written first, since merely looking up a network path contacts its server.
        return all(Path(full(place)).is_relative_to(self.root) for full in (os.path.abspath, os.path.realpath))

    def name(self, place: Path) -> str:
        return place.relative_to(self.root).as_posix()

    def files(self, *suffixes: str) -> list[str]:
        """The files here, newest first; only those with one of these lower-case endings, if any is given."""
        found = (place for place in self._walk() if not suffixes or place.name.lower().endswith(suffixes))
        times = {self.name(place): place.stat().st_mtime for place in found}
        return sorted(times, key=lambda name: -times[name])[:MOST_FILES_LISTED]

    def _walk(self) -> Iterator[Path]:
        for folder, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if not name.startswith(".")]
            places = (Path(folder, name) for name in names if not name.startswith("."))
            yield from (place for place in places if place.is_file() and self.holds(place))

    def new_folder(self, parent: str = UPLOADS) -> Path:
        """A new numbered folder. Nothing is ever overwritten, so the inputs of past runs stay as they were."""
        place = self.path(parent)
        place.mkdir(parents=True, exist_ok=True)
        numbers = count(1 + max((int(each.name) for each in place.iterdir() if each.name.isdecimal()), default=0))
        while True:
            folder = place / str(next(numbers))
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            return folder

    def save(self, name: str, content: bytes, *, parent: str = "saved") -> str:
        """Keep something that was made on a page, in a new folder. Returns its name in the workspace."""
        place = self.new_folder(parent) / portable(name)
        place.write_bytes(content)
        return self.name(place)


def portable(name: str) -> str:
    """A user's file name as one that any system can store, and that cannot name another folder.

    >>> portable("../Fällen <2024>.csv"), portable("nul.csv")
    ('_Fällen _2024_.csv', '_nul.csv')
    """
    name = _UNPORTABLE.sub("_", unicodedata.normalize("NFC", name).replace("/", "_")).strip(". ")
    if not name or len(name.encode(errors="replace")) > _LONGEST_NAME_BYTES:
        raise InputError(f'"{name[:60]}" is too long or too short for a file name. Rename the file.')
    return f"_{name}" if _WINDOWS_DEVICE.match(name) else name
