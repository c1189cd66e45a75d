"""One report for several species."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from propagule.report.page import Block, Report, Table
from propagule.text import listing


def species_report(title: str, reports: Mapping[str, Report], compared: Sequence[Mapping[str, str]]) -> Report:
    """The species side by side, and then each one's own sections."""
    rows = [
        {"Species": species} | {name[0].upper() + name[1:]: value for name, value in figures.items()}
        for species, figures in zip(reports, compared, strict=True)
    ]
    sections: dict[str, Sequence[Block]] = {"The species": [Table(pl.DataFrame(rows), "Each has a model of its own.")]}
    for species, report in reports.items():
        sections |= {f"{species}: {heading.lower()}": blocks for heading, blocks in report.sections.items()}
    trust = _named({species: report.trust for species, report in reports.items()})
    method = _named({species: report.method for species, report in reports.items()})
    return Report(f"{title}: {listing(reports, most=5)}", {}, sections, trust, method)


def _named(parts: Mapping[str, Sequence[Block]]) -> list[Block]:
    """Paragraphs that hold for all species come once. Every other block says whose it is."""
    first, *others = parts.values()
    shared = [block for block in first if isinstance(block, str) and all(block in blocks for blocks in others)]
    own = [
        f"{species}: {block}" if isinstance(block, str) else replace(block, caption=f"{species}: {block.caption}")
        for species, blocks in parts.items()
        for block in blocks
        if not (isinstance(block, str) and block in shared)
    ]
    return [*shared, *own]
