"""`network show` and `network query`: beliefs for one case."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from pydantic import Field

from propagule.commands.base import Output
from propagule.commands.network.common import (
    CaseSettings,
    NetworkFile,
    case_figures,
    case_of,
    network_file,
    network_notes,
    open_network,
    title_of,
)
from propagule.commands.settings import Listed, Named, Seed
from propagule.errors import InputError
from propagule.text import counted, listing, percent

if TYPE_CHECKING:
    from pathlib import Path

    import polars as pl

    from propagule.network import Network
    from propagule.network.overview import Case, Overview
    from propagule.report.page import Report

_MOST_LINES = 40


class Show(CaseSettings):
    """Draw a network with belief bars, and list its nodes and tables."""

    MAIN = ("evidence", "nodes")

    network: NetworkFile
    nodes: Listed[str] = Field(
        (), description="Draw only these nodes and their parents. Beliefs use the whole network."
    )
    rearrange: bool = Field(False, description="Lay the nodes out afresh, in place of the file's positions.")
    svg: bool = Field(False, title="Save the drawing", description="Also save the drawing alone, as network.svg.")


class Query(CaseSettings):
    """Give beliefs for one case, or sample cases. Equations are simulated, with their Monte Carlo error."""

    MAIN = ("target", "evidence")

    network: NetworkFile
    target: Listed[str] = Field((), description="The nodes to answer for, with commas between. By default, all.")
    fixed: Named[str] = Field(
        {},
        title="What if",
        description="What if: force a node to a state or number, whatever its causes. The answer is simulated.",
    )
    cases: int | None = Field(None, ge=1, description="Also draw this many cases that fit the findings, as cases.csv.")
    missing: float = Field(0, ge=0, le=1, description="The share of the cells of those cases to leave empty.")
    samples: int = Field(100_000, ge=100, description="Samples in a simulation. Tables made from equations ignore it.")
    seed: Seed = 0


def show(settings: Show) -> Output:
    from propagule.network.overview import picture

    network = open_network(settings.network, settings.encoding)
    case = case_of(settings, network)
    chosen = [network[name].name for name in settings.nodes]
    drawn = {name for each in chosen for name in (each, *network[each].parents)} or set(network.nodes)
    found = picture(network, case)

    def report() -> Report:
        from propagule.report.network.beliefs import show_report

        return show_report(network, title_of(network, settings.network), case, found, drawn, settings.rearrange)

    def drawing(path: Path) -> None:
        from propagule.report.charts import svg
        from propagule.report.network.beliefs import case_figure

        path.write_text(svg(case_figure(network, case, found, drawn, rearrange=settings.rearrange)), encoding="utf-8")

    kinds = [node.kind for node in network]
    special = [counted(kinds.count(kind), f"{kind} node") for kind in ("decision", "utility") if kind in kinds]
    return Output(
        answer=f"{title_of(network, settings.network)} has {counted(len(network), 'node')}"
        + f", including {listing(special)}," * bool(special)
        + f" and {counted(len(network.links), 'link')}."
        + f" Findings: {case}." * bool(case.nodes),
        cautions=[*network_notes(settings, network), *found.notes],
        figures={"nodes": len(network), "links": len(network.links), **_figures(case, found)},
        tables={"nodes": _nodes(network), **_tables(found)},
        files={"network.svg": drawing} if settings.svg else {},
        inputs=[network_file(settings.network)],
        report=report,
    )


def query(settings: Query) -> Output:
    from propagule.network import sample_cases
    from propagule.network.overview import overview

    if settings.missing and not settings.cases:
        raise InputError("--missing applies to sampled cases. Add --cases, with how many.")
    if settings.fixed and settings.cases:
        raise InputError("Cases cannot be sampled with --fixed. Enter the node with --evidence, or leave out --cases.")
    network = open_network(settings.network, settings.encoding)
    case = case_of(settings, network, settings.fixed)
    found = overview(network, settings.target, case, samples=settings.samples, seed=settings.seed)
    tables, answer = _tables(found), _answer(network, case, found, asked=bool(settings.target))
    if settings.cases:
        tables["cases"] = sample_cases(
            network,
            settings.cases,
            evidence=case.evidence,
            likelihoods=case.likelihoods,
            missing=settings.missing,
            seed=settings.seed,
        )
        answer += f"\nDrew {counted(settings.cases, 'simulated case')} for cases.csv."

    def report() -> Report:
        from propagule.report.network.beliefs import query_report

        return query_report(network, title_of(network, settings.network), case, found, tables.get("cases"))

    return Output(
        answer=answer,
        cautions=[*network_notes(settings, network), *found.notes],
        figures=_figures(case, found),
        tables=tables,
        inputs=[network_file(settings.network)],
        report=report,
    )


def _answer(network: Network, case: Case, found: Overview, *, asked: bool) -> str:
    names = [name for name in network.nodes if name in found.probabilities or name in found.numbers]
    names = names if asked else [name for name in names if name not in {**case.evidence, **case.fixed}] or names
    lines = [f"Given {case}:" if case.nodes else "With no findings:"]
    lines += [f"{name}: {_line(found, name)}" for name in names[:_MOST_LINES]]
    if len(names) > _MOST_LINES:
        lines.append(f"... and {counted(len(names) - _MOST_LINES, 'more node')}. Name some with --target.")
    if found.beliefs is not None and found.beliefs.standard_errors:
        worst = max(map(max, found.beliefs.standard_errors.values()))
        lines.append(
            f"Probabilities are sampled; the largest Monte Carlo error is {100 * worst:.2g} percentage points."
        )
    return "\n".join(lines)


def _line(found: Overview, name: str) -> str:
    parts = []
    if found.simulation is not None and name in found.numbers:
        mean, error = found.simulation.mean(name)
        parts.append(f"mean {mean:.6g}" + f" (Monte Carlo error {error:.2g})" * bool(error))
    if found.beliefs is not None and name in found.probabilities:
        beliefs = list(found.beliefs[name].items())
        if len(beliefs) > 6:
            beliefs.sort(key=lambda item: -item[1])
        rest = f", and {counted(len(beliefs) - 6, 'less probable state')}" if len(beliefs) > 6 else ""
        parts.append(", ".join(f"{state} {percent(p)}" for state, p in beliefs[:6]) + rest)
    return "; ".join(parts)


def _figures(case: Case, found: Overview) -> dict[str, Any]:
    beliefs, run = found.beliefs, found.simulation
    source = run if beliefs is None else beliefs
    errors = {} if beliefs is None else beliefs.standard_errors
    return {
        **case_figures(case),
        "p_findings": None if source is None else math.exp(min(source.log_evidence, 700)),
        "beliefs": dict(beliefs or {}),
        "standard_errors": {name: dict(zip(beliefs[name], errors[name], strict=True)) for name in errors if beliefs},
        "means": {name: run.mean(name)._asdict() for name in found.numbers if run},
    }


def _tables(found: Overview) -> dict[str, pl.DataFrame]:
    tables = {} if found.beliefs is None else {"beliefs": found.beliefs.to_frame()}
    if found.numbers:
        tables["numbers"] = found.number_frame
    return tables


def _nodes(network: Network) -> pl.DataFrame:
    import polars as pl

    rows = [
        (n.name, n.title, n.kind, ", ".join(n.states), ", ".join(n.parents), n.equation and n.equation.text, n.comment)
        for n in network
    ]
    names = ["node", "title", "kind", "states", "parents", "equation", "comment"]
    return pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")
