"""What the network commands share: opening a network, entering findings, and saving."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from propagule.commands.settings import Argument, Listed, Named, Settings
from propagule.errors import InputError
from propagule.text import listing

if TYPE_CHECKING:
    import polars as pl

    from propagule.arrays import Flags
    from propagule.flight import FlightModel
    from propagule.network import Network, Node
    from propagule.network.overview import Case

SAVED = "network.toml"
NetworkFile = Annotated[
    Argument,
    Field(
        description="A .dne, .xdsl, .net, .bif, XMLBIF or .toml file, a flight model, or a folder of learn or elicit."
    ),
]
Format = Annotated[
    Literal["dne", "xdsl", "net", "bif", "toml"], BeforeValidator(lambda name: str(name).lower().removeprefix("."))
]
AlsoAs = Annotated[
    Listed[Format],
    Field(title="Formats", description=f"Formats to save beside {SAVED}. By default, that of the network given."),
]


class NetworkSettings(Settings):
    network: NetworkFile
    encoding: str | None = Field(None, description="Encoding of the file, such as cp1252, if accents come out wrong.")


class CaseSettings(NetworkSettings):
    """Base of commands that take findings."""

    evidence: Named[str] = Field(
        {},
        title="Findings",
        description="A finding: a state or a number, such as Rain=high. Repeat it for each node. It may be uncertain, "
        "as in a Netica case file: Rain=12+-3, Rain=[5,20] or Rain={low,mid}.",
    )
    likelihood: Named[Listed[float]] = Field(
        {},
        title="Likelihoods",
        description="How probable an observation would be under each state, such as Temp=0.2,0.8.",
    )
    saved_findings: bool = Field(False, description="Also enter the findings that are saved in the file.")


def network_file(path: Path) -> Path:
    """The file that holds a network, given it or a result folder."""
    if not path.is_dir():
        return path
    for name in (SAVED, "model.json"):
        if (path / name).is_file():
            return path / name
    raise InputError(f"{path} is a folder with no {SAVED} and no flight model. Name the network's file.")


def flight_model(path: Path) -> FlightModel | None:
    if (file := network_file(path)).suffix.lower() != ".json":
        return None
    from propagule.flight import load

    return load(file)


def outside_training(model: FlightModel, findings: pl.DataFrame) -> dict[str, Flags]:
    """For each predictor that has any, the rows whose number is far from all that the model was fitted to."""
    import polars as pl

    blank = findings.with_columns(pl.lit(None).alias(name) for name in model.predictors if name not in findings)
    numbers = blank.select(pl.col(model.predictors).cast(pl.Float64, strict=False))
    # The outer intervals take an infinite number, which a flight model itself would refuse.
    found = model.predict(numbers.select(pl.all().clip(-sys.float_info.max, sys.float_info.max))).outside
    return {name: rows for name, rows in found.items() if rows.any()}


def training_caution(model: FlightModel, name: str, value: object) -> str:
    from propagule.flight.statements import spans_text

    return (
        f"{name} = {value} is far outside the training range ({spans_text(model.seen[name])}), "
        "so the answer is an extrapolation. Check the units and the season."
    )


def open_network(path: Path, encoding: str | None) -> Network:
    if model := flight_model(path):
        return model.network
    from propagule.network import read
    from propagule.network.notes import with_current_notes

    return with_current_notes(read(network_file(path), encoding=encoding))


def title_of(network: Network, path: Path) -> str:
    """The file's name, unless it has a title of several words. One word is usually a default, such as Network1."""
    words = network.title.split()
    return " ".join(words) if len(words) > 1 else path.resolve().name


def case_of(settings: CaseSettings, network: Network, fixed: Mapping[str, str] | None = None) -> Case:
    """The findings of the settings. Those on the command line replace saved ones."""
    from propagule.network.overview import Case

    evidence: dict[str, object] = {}
    likelihoods: dict[str, Sequence[float]] = {network[name].name: each for name, each in settings.likelihood.items()}
    if len(likelihoods) < len(settings.likelihood):
        raise InputError(f"Two likelihoods among {listing(settings.likelihood)} are for one node. Keep one.")
    forced = _by_node(network, fixed or {})
    saved = network.saved_findings if settings.saved_findings else {}
    kept = {name: text for name, text in saved.items() if name not in likelihoods and name not in forced}
    for name, text in (kept | _by_node(network, settings.evidence)).items():
        finding = _finding(network[name], text)
        if not isinstance(finding, list):
            evidence[name] = finding
        elif likelihoods.setdefault(name, finding) is not finding:
            raise InputError(f'Node "{name}" has both an uncertain finding and a likelihood. Keep one.')
    return Case(evidence, likelihoods, forced)


def _by_node(network: Network, given: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, text in (pair for first, rest in given.items() for pair in _pairs(network, first, rest)):
        node = network[name]
        if text in ("", "*"):
            raise InputError(f'No value is given for node "{node.name}". Give one, or leave the node out.')
        if found.setdefault(node.name, text) != text:
            raise InputError(f'Node "{node.name}" is given two values. Keep one.')
    return found


def _pairs(network: Network, name: str, text: str) -> Iterator[tuple[str, str]]:
    """Findings may also be listed with commas, as in Rain=high,Host=present."""
    first, *rest = [text] if text in network[name].states else re.split(r",([^,=<>]+)=", text)
    words = [word.strip() for word in (name, first, *rest)]
    return zip(words[::2], words[1::2], strict=True)


def _finding(node: Node, text: str) -> str | tuple[str, ...] | list[float]:
    """A state or number as text, a range of an equation's values, or a likelihood for each state."""
    from propagule.network.equations.tables import needs_table
    from propagule.network.formats.uncertain import finding

    if text in (*node.states, *node.state_titles) or not re.search(r"^[\[{~<>]|\+-|±", text):
        return text
    if needs_table(node) and (node.edges or not node.states):
        if match := re.fullmatch(r"\[(.*),(.*)\]", text):
            return match.groups()
        if text[0] in "<>" and not node.states:
            raise InputError(f'For node "{node.name}", give a range with both ends, such as [0,5] or [1,inf].')
    found = finding(node, text)
    return node.states[found] if isinstance(found, int) else found.tolist()


def network_notes(settings: CaseSettings, network: Network) -> list[str]:
    """The network's notes, with the one on saved findings put in terms of this run, and any on extrapolation."""
    from propagule.network.notes import SAVED_FINDINGS

    saved = [note for note in network.notes if note.startswith(SAVED_FINDINGS)]
    unused = [] if settings.saved_findings else saved
    others = [note for note in network.notes if note not in saved]
    if settings.evidence and (model := flight_model(settings.network)):
        import polars as pl

        given = _by_node(network, settings.evidence)
        others += [
            training_caution(model, name, given[name]) for name in outside_training(model, pl.DataFrame([given]))
        ]
    return [*others, *(f"{note} Add --saved-findings to enter them." for note in unused)]


def case_figures(case: Case) -> dict[str, Any]:
    return {"findings": dict(case.evidence), "likelihoods": dict(case.likelihoods)}


def exported(network: Network, formats: Sequence[str], *, seed: int = 0) -> tuple[dict[str, str], list[str]]:
    """The text for each format, and what each changed. Equations that a format cannot hold become tables."""
    from propagule.network import export
    from propagule.network.equations.conversion import with_sampled_tables

    texts, notes = {}, []
    for name in dict.fromkeys(formats):
        sampled: list[str] = []
        try:
            found = export(network, name)
        except InputError:
            if not network.has_unfilled_equations:
                raise
            tabled, sampled = with_sampled_tables(network, seed=seed)
            try:
                found = export(tabled, name)
            except InputError:
                if not (left := [node.name for node in tabled if node.equation and node.table is None]):
                    raise
                raise InputError(
                    f"A .{name} file cannot hold the equations of {listing(left)}, and no table can stand in: each "
                    "lacks intervals, or has a parent that does. Give them intervals, or save as .toml."
                ) from None
        texts[name] = found.text
        notes += [f"As .{name}: {note}" for note in (*sampled, *found.notes)]
    return texts, notes


def saved_files(network: Network, formats: Sequence[str], source: Path | None) -> tuple[dict[str, str], list[str]]:
    """A result folder's network files by name, and what the formats changed."""
    own = source.suffix.lower()[1:] if source else ""
    texts, notes = exported(network, ["toml", *(formats or [own] * (own in ("dne", "xdsl", "net", "bif")))])
    return {f"network.{name}": text for name, text in texts.items()}, notes
