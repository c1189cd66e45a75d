"""`network convert`: save a network in other formats."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from propagule.commands.base import Command, Output
from propagule.commands.network.common import (
    Format,
    NetworkFile,
    NetworkSettings,
    exported,
    network_file,
    open_network,
    title_of,
)
from propagule.commands.settings import Effect, Form, Listed, Seed
from propagule.errors import InputError
from propagule.text import counted, listing

if TYPE_CHECKING:
    from propagule.report.page import Report


class Convert(NetworkSettings):
    """Save a network for Netica, GeNIe, Hugin or others. Equations that the format cannot hold become tables."""

    MAIN = ("to",)

    network: NetworkFile
    # Text, because every Path among the settings is an input.
    file: Annotated[str | None, Form.POSITIONAL, Effect.WRITES_FILE] = Field(
        None, description="The file to write, such as model.dne. Its extension names the format."
    )
    to: Listed[Format] = Field(
        (), title="Formats", description="Formats to write into the --out folder, with commas between."
    )
    tabulate: bool = Field(False, description="Sample tables from equations even if the format could hold them.")
    overwrite: bool = Field(False, description="Replace FILE if it exists.")
    seed: Seed = 0

    @model_validator(mode="after")
    def _has_a_format(self) -> Self:
        if not (self.file or self.to):
            raise ValueError("Name the file to write, such as model.dne, or give --to dne with --out DIR.")
        return self


def convert(settings: Convert, out: Path | None = None) -> Output:
    from propagule.network.equations.conversion import with_sampled_tables
    from propagule.network.formats.source import write_text

    source, file = network_file(settings.network), Path(settings.file) if settings.file else None
    network = open_network(source, settings.encoding)
    inside = _within(file, out) if file and out else None
    if file:
        # The folder's own check protects the files in it.
        _check_file(file, source, overwrite=settings.overwrite or inside is not None)
    network, sampled = with_sampled_tables(network, seed=settings.seed) if settings.tabulate else (network, [])
    formats = ([file.suffix.lower()[1:]] if file else []) + list(settings.to)
    texts, changes = exported(network, formats, seed=settings.seed)
    stem = "network" if source.suffix.lower() == ".json" else source.stem
    files = {f"{stem}.{name}": texts[name] for name in (settings.to if inside else texts)}
    if inside:
        files[inside] = texts[formats[0]]
    elif file:
        write_text(file, texts[formats[0]])
    kinds = listing(f".{name}" for name in texts)

    def report() -> Report:
        from propagule.report.network.tables import conversion_report

        return conversion_report(network, title_of(network, settings.network), list(texts))

    return Output(
        answer=f"Converted {counted(len(network), 'node')} and {counted(len(network.links), 'link')} to {kinds}."
        + (f" Wrote {file.name}." if file else ""),
        cautions=[*network.notes, *sampled, *changes],
        figures={"nodes": len(network), "links": len(network.links), "formats": list(texts), "saved": settings.file},
        files=files,
        inputs=[source],
        report=report,
    )


def _within(file: Path, folder: Path) -> str | None:
    """The file's name inside the folder, if it lies there."""
    file, folder = file.resolve(), folder.resolve()
    return file.relative_to(folder).as_posix() if folder in file.parents else None


def _check_file(file: Path, source: Path, *, overwrite: bool) -> None:
    if not file.suffix or file.is_dir():
        raise InputError(
            f"{file} is not named as a network file. Give a name such as model.dne, or use --to and --out."
        )
    if file.exists() and file.samefile(source):
        raise InputError(f"{file} is the network itself, and converting loses its colours and fonts. Name a new file.")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists. Name a new file, or add --overwrite.")


class ConvertCommand(Command[Convert]):
    def run(self, settings: Convert, *, out: Path | None = None, report: bool = True) -> dict[str, Any]:
        """FILE may lie in the result folder, so this command alone needs to know where that is."""
        return Command(self.name, self.settings, partial(convert, out=out)).run(settings, out=out, report=report)
