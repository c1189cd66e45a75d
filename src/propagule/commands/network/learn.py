"""`network learn`: links and tables from cases."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from propagule.commands.base import Output
from propagule.commands.network.common import AlsoAs, network_file, open_network, saved_files
from propagule.commands.settings import Argument, Listed, Seed, TableSettings
from propagule.errors import InputError
from propagule.text import listing, percent

if TYPE_CHECKING:
    from propagule.arrays import Floats
    from propagule.network import Network, Structure
    from propagule.network.evidence import Evidence
    from propagule.report.page import Report

_MOST_LINES = 12
_FOR_TABLES = ("update", "experience", "keep", "pseudo_counts", "restarts", "max_iterations")
_FOR_STRUCTURE = ("target", "required", "banned", "score", "max_parents", "arc_prior", "effort")
_WITHOUT_NETWORK = ("gaps", "bins")


class Learn(TableSettings):
    """Learn a network's links and tables from cases, or fill or update the tables of a network that you have."""

    MAIN = ("network", "method", "columns", "target")

    cases: Argument = Field(description="A table or .cas file, with a row a case and a column a variable.")
    network: Path | None = Field(
        None, description="A network whose tables to learn. With another --method, it gives only states and intervals."
    )
    method: Literal["causal", "hill_climbing", "tan", "naive", "tables"] | None = Field(
        None, description="By default tables if a network is given, and otherwise the causal search (CaMML's model)."
    )
    columns: Listed[str] = Field((), description="The variables to use, with commas between. By default, all.")
    weights: str | None = Field(None, description="The column of case weights. By default NumCases, if there is one.")
    target: str | None = Field(None, description="The class, for naive and tan.")
    tiers: Listed[str] = Field(
        (), description="Groups in order of time, such as Season,Rain+Wind,Flight. No path leads to an earlier one."
    )
    required: Listed[str] = Field(
        (), title="Required links", description='Arcs that must be present, such as "Rain->Flight,Wind->Flight".'
    )
    banned: Listed[str] = Field((), title="Banned links", description="Arcs that must be absent.")
    update: bool = Field(False, description="Add the cases to what the tables already hold, in place of starting anew.")
    experience: float | None = Field(
        None, gt=0, description="For an update, the cases that each table row is worth, where the file does not say."
    )
    keep: Listed[str] = Field((), title="Tables to keep", description="Nodes whose tables stay as they are.")
    to: AlsoAs = ()
    gaps: Listed[str] = Field((), description="Without a network: words that mark a gap, such as NA, besides *.")
    bins: int = Field(3, ge=2, le=100, description="Without a network: intervals for a column of measurements.")
    score: Literal["mml", "bic"] | None = Field(None, description="By default bic for hill_climbing, otherwise mml.")
    max_parents: int = Field(7, ge=0, description="The most parents that a search gives a node.")
    arc_prior: float | None = Field(
        None,
        gt=0,
        lt=1,
        title="Prior chance of a link",
        description="The prior chance of a link; by default estimated.",
    )
    effort: int = Field(1, ge=1, description="Multiplies the length of the chains that sample arc probabilities.")
    pseudo_counts: float = Field(0.5, ge=0, description="For tables: imaginary cases added to each entry.")
    restarts: int = Field(10, ge=1, description="For tables: random starts, if there are latent nodes.")
    max_iterations: int = Field(1000, ge=1, description="For tables: the most iterations of EM.")
    seed: Seed = 0

    @property
    def chosen_method(self) -> Literal["causal", "hill_climbing", "tan", "naive", "tables"]:
        return self.method or ("tables" if self.network else "causal")

    @model_validator(mode="after")
    def _fits_the_method(self) -> Self:
        method = self.chosen_method
        if method == "tables" and not self.network:
            raise ValueError("Tables are learnt for a network that you have. Name it with --network.")
        idle = dict.fromkeys((*_FOR_STRUCTURE, "tiers") if method == "tables" else _FOR_TABLES, f"--method {method}")
        idle |= dict.fromkeys(_WITHOUT_NETWORK if self.network else (), "--network")
        idle |= {} if self.update or method != "tables" else {"experience": "tables learnt anew (no --update)"}
        for name, cause in idle.items():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{self.flag(name)} has no effect with {cause}. Change one.")
        return self


def learn(settings: Learn) -> Output:
    network, evidence, weights, notes = _cases(settings)
    if (method := settings.chosen_method) == "tables":
        return _tables(settings, network, evidence, weights, notes)
    from propagule.network import learn_structure

    if absent := [name for name in network.nodes if name not in evidence.codes]:
        notes.append(f"These nodes have no column in use, and were left out: {listing(absent)}.")
    found = learn_structure(
        evidence,
        method=method,
        # The old positions suit the old links.
        nodes=[replace(network[name], position=None, impossible=None) for name in evidence.codes],
        tiers=[[tier] if tier in network else [name.strip() for name in tier.split("+")] for tier in settings.tiers],
        weights=weights,
        **settings.model_dump(include={*_FOR_STRUCTURE, "seed"}),
    )

    def report() -> Report:
        from propagule.report.network.learning import structure_report

        return structure_report(found)

    files, changes = saved_files(found.network, settings.to, settings.network)
    return Output(
        answer="\n".join([found.headline(), *_link_lines(found)]),
        cautions=[*notes, *found.notes, *changes],
        figures={
            "method": method,
            "links": found.network.links,
            "score": found.score,
            "cost_nats": found.cost,
            "cases": found.cases,
            "share_missing": found.share_missing,
            "arc_probabilities_are": found.probabilities_are,
        },
        tables={"arcs": found.to_frame()},
        files=files,
        inputs=[network_file(settings.network)] if settings.network else [],
        report=report,
    )


def _link_lines(found: Structure) -> list[str]:
    arcs = found.to_frame()
    if found.arc_probabilities is None:
        lines = [f"{parent} -> {child}" for parent, child in arcs.rows()]
    else:
        lines = [
            f"{arc['parent']} -> {arc['child']}: {percent(arc['probability'])} in this direction, "
            f"{percent(arc['either_direction'])} in either"
            for arc in arcs.filter("in_network").to_dicts()
        ]
    return lines[:_MOST_LINES] + [f"... and {len(lines) - _MOST_LINES:,} more."] * (len(lines) > _MOST_LINES)


def _cases(settings: Learn) -> tuple[Network, Evidence, Floats, list[str]]:
    from propagule.files.cases import read_case_table, read_variables

    if settings.network is None:
        options = settings.model_dump(include={"columns", "weights", *_WITHOUT_NETWORK})
        return read_variables(settings.cases, settings.reading, **options)
    network = open_network(settings.network, settings.encoding)
    named = [network[name].name for name in settings.columns]
    unwanted = [name for name in network.nodes if named and name not in named]
    cases = read_case_table(settings.cases, network, settings.reading, weights=settings.weights, as_text=unwanted)
    names = named or [name for name in cases.headings if network[name].states]
    if not names:
        raise InputError(f"{cases.table.source} has no column for a node with states. Give the nodes intervals.")
    if absent := [name for name in names if name not in cases.headings]:
        raise InputError(f"{cases.table.source} has no column for {listing(absent)}. Add it, or rename one.")
    return network, cases.evidence(names), cases.weights, list(cases.notes())


def _tables(settings: Learn, network: Network, evidence: Evidence, weights: Floats, notes: list[str]) -> Output:
    from propagule.network import learn_tables
    from propagule.network.notes import with_current_notes

    assert settings.network is not None
    if not weights.any():
        raise InputError(f"Every weight in {settings.cases.name} is 0, so there is nothing to learn from.")
    learnt = learn_tables(network, evidence, weights=weights, **settings.model_dump(include={*_FOR_TABLES, "seed"}))
    support = learnt.to_frame()
    if replaced := [name for name in learnt.nodes if network[name].table is not None and not settings.update]:
        notes.append(
            f"The earlier tables of {listing(replaced)} were replaced. --update adds the cases to them instead."
        )
    if thin := int(support["thin_rows"].sum()):
        notes.append(f"{thin:,} of the {support['rows'].sum():,} table rows rest on fewer than 5 cases.")
    result = with_current_notes(learnt.network, learnt.notes)
    files, changes = saved_files(result, settings.to, settings.network)

    def report() -> Report:
        from propagule.report.network.learning import tables_report

        return tables_report(learnt, network, updated=settings.update)

    return Output(
        answer=learnt.headline(),
        cautions=[*result.notes, *notes, *changes],
        figures={
            "method": "tables",
            "cases": weights.sum(),
            "log_likelihood": learnt.log_likelihood,
            "iterations": learnt.iterations,
            "converged": learnt.converged,
            "latent": learnt.latent,
        },
        tables={"support": support},
        files=files,
        inputs=[network_file(settings.network)],
        report=report,
    )
