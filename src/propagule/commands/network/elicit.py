"""`network elicit`: tables from expert judgement, out to a workbook and back."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from propagule.commands.base import Output
from propagule.commands.network.common import AlsoAs, NetworkFile, network_file, open_network, saved_files, title_of
from propagule.commands.settings import Listed, TableSettings
from propagule.errors import InputError
from propagule.text import counted, listing

if TYPE_CHECKING:
    from propagule.network import Network
    from propagule.network.monotonicity import Direction, Monotonicity
    from propagule.report.page import Report

WORKBOOK = "tables.xlsx"


class Elicit(TableSettings):
    """Build a network's tables from judgements, and exchange them with experts. Rows against a trend are listed."""

    MAIN = ("tables", "nodes")

    network: NetworkFile
    tables: Path | None = Field(None, description="A workbook that came back from an expert, or one table as CSV.")
    nodes: Listed[str] = Field((), description="The nodes to put in the workbook and to check. By default, all.")
    rising: Listed[str] = Field(
        (),
        title="Rising links",
        description='Links along which later states should lead to later states, such as "Rain->Risk,Host->Risk".',
    )
    falling: Listed[str] = Field(
        (), title="Falling links", description="Links along which later states should lead to earlier states."
    )
    to: AlsoAs = ()


def elicit(settings: Elicit) -> Output:
    from propagule.files.expert_layout import chosen_layouts, layouts
    from propagule.files.expert_tables import read_expert_tables, write_workbook
    from propagule.network.monotonicity import check_monotonicity
    from propagule.network.notes import with_current_notes

    network = open_network(settings.network, settings.encoding)
    returned = read_expert_tables(network, settings.tables, settings.reading) if settings.tables else None
    network = with_current_notes(returned.network) if returned else network
    nodes = settings.nodes or None
    sheets = [layout.node for layout in chosen_layouts(network, nodes)] if nodes or layouts(network) else []
    trends = check_monotonicity(network, nodes, expected=_expected(settings, network))
    files, changes = saved_files(network, settings.to, settings.network)
    blank = [node.name for node in network if node.kind != "decision" and node.table is None and not node.equation]
    filled = sum(node.table is not None for node in network)
    lines = [returned.summary()] if returned else []
    lines.append(
        f"The network has {counted(filled, 'table')}" + (f"; still to fill: {listing(blank)}." if blank else ".")
    )
    lines.append(trends.headline())
    if sheets:
        lines.append(f"{WORKBOOK} has {counted(len(sheets), 'table')} for experts.")

    def report() -> Report:
        from propagule.report.network.tables import elicitation_report

        title = title_of(network, settings.network)
        return elicitation_report(network, title, sheets, trends, returned.to_frame() if returned else None)

    return Output(
        answer="\n".join(lines),
        cautions=[*network.notes, *(returned.notes if returned else ()), *_reversed(trends), *changes],
        figures={
            "tables": filled,
            "without_table": blank,
            "tables_read": returned.read if returned else (),
            "reversals": len(trends.reversals),
        },
        tables={"reversals": trends.to_frame(), **({"changes": returned.to_frame()} if returned else {})},
        files={**files, **({WORKBOOK: partial(write_workbook, network, nodes=nodes)} if sheets else {})},
        inputs=[network_file(settings.network)],
        report=report,
    )


def _expected(settings: Elicit, network: Network) -> dict[tuple[str, str], Direction]:
    expected: dict[tuple[str, str], Direction] = {}
    given: dict[Direction, tuple[str, ...]] = {"rising": settings.rising, "falling": settings.falling}
    for direction, links in given.items():
        for link in links:
            parent, arrow, child = link.partition("->")
            if not arrow:
                raise InputError(f'--{direction} has "{link}". Write a link in quotes, as "Rain->Risk".')
            if expected.setdefault((network[parent.strip()].name, network[child.strip()].name), direction) != direction:
                raise InputError(f'The link "{link}" is given as both rising and falling. Keep one.')
    return expected


def _reversed(trends: Monotonicity) -> list[str]:
    nodes = dict.fromkeys(each.node for each in trends.reversals)
    return [
        f"Rows go against a trend in {listing(nodes)}; reversals.csv lists them. That is often a slip, but may be "
        "right where an effect peaks in the middle, and means nothing where states have no order."
    ] * bool(nodes)
