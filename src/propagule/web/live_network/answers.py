"""The engine's answers, as the page shows them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import propagule.network
from propagule.commands.network.common import exported
from propagule.errors import InputError
from propagule.network import Network, Node
from propagule.network.authoring.editing import Draft
from propagule.network.choices import undecided
from propagule.network.conflicts import conflict
from propagule.network.inference import ImpossibleFindings
from propagule.network.overview import Case, Overview, picture
from propagule.text import counted, listing, percent
from propagule.web.live_network.drawing import node_labels, state_labels

MOST_CELLS_EDITED = 5000
_MOST_RANKED = 12
_LEAST_PERCENT = 1e-10


def beliefs(network: Network, findings: Mapping[str, str]) -> dict[str, Any]:
    """A row of beliefs for each node, in the network's order; or else the findings that conflict."""
    try:
        found = picture(network, Case(findings))
    except ImpossibleFindings:
        return _explained(network, findings)
    rows = [found.probabilities.get(name) for name in network.nodes]
    figures, remarks = _figures(network, findings, found)
    return {
        "beliefs": rows,
        "percents": [row and [percent(1 if belief > 1 - 1e-12 else belief) for belief in row] for row in rows],
        "figures": [figures.get(name) for name in network.nodes],
        "remarks": remarks,
        "cautions": list(dict.fromkeys([*network.notes, *found.notes])),
    }


def _figures(network: Network, findings: Mapping[str, str], found: Overview) -> tuple[dict[str, str], list[str]]:
    """A line of text for each node that is a number, and sentences about the whole case."""
    figures, remarks = {}, []
    if run := found.simulation:
        figures = {name: "mean {:.4g} ± {:.2g}".format(*run.mean(name)) for name in found.numbers}
        remarks += ["Means are simulated. ± is the Monte Carlo error, not the spread."] * bool(figures)
    if found.beliefs is not None and findings:
        remarks.append(f"The probability of these findings is {_chance(found.beliefs.log_evidence)}.")
    if found.beliefs is not None and found.beliefs.standard_errors:
        worst = 100 * max(map(max, found.beliefs.standard_errors.values()))
        remarks.append(f"Beliefs are sampled. The largest Monte Carlo error is {worst:.2g} percentage points.")
    if any(node.kind == "utility" for node in network):
        # A diagram that cannot be solved has a note on what is left out.
        with suppress(InputError):
            best = propagule.network.decide(network, evidence=findings)
            figures |= {name: f"expected {value:.6g}" for name, value in best.utilities.items()}
            remarks.append(best.headline())
    return figures, remarks


def _chance(log_chance: float) -> str:
    chance = math.exp(min(log_chance, 0))
    if chance >= 0.001:
        return percent(chance)
    return f"about 1 in {float(f'{1 / chance:.2g}'):,.0f}" if chance > 1e-9 else "under 1 in 10⁹"


def _label(node: Node, state: str) -> str:
    return state_labels(node)[node.state_index(state)]


def _explained(network: Network, findings: Mapping[str, str]) -> dict[str, Any]:
    names, labels = conflict(network, findings), node_labels(network)
    *others, last = (f"{labels[name]} = {_label(network[name], findings[name])}" for name in names)
    together = f" together with {listing(others)}" if others else ""
    return {"conflict": names, "message": f"{last} is impossible{together}: the tables give that a probability of 0."}


def sensitivity(network: Network, findings: Mapping[str, str], target: str, state: str) -> dict[str, Any]:
    """The nodes that would tell most about the target, each with the range of belief in one of its states."""
    decisions, notes = {node.name for node in network if node.kind == "decision"}, []
    if target in undecided(network, findings) and (shown := picture(network, Case(findings)).beliefs) is not None:
        network = network.with_nodes(shown.network)
        notes.append("Open decisions keep to the policy that is best now. A new finding may change it.")
    found = propagule.network.sensitivity(network, target, evidence=findings)
    ranges = {row["node"]: row for row in found.influence(state).to_frame().to_dicts()}
    telling = [
        row for row in found.to_frame().to_dicts() if row["percent"] > _LEAST_PERCENT and row["node"] not in decisions
    ]
    rows = [
        {
            "node": row["node"],
            "share": row["percent"] / 100,
            "percent": percent(min(row["percent"] / 100, 1)),
            "range": " to ".join(percent(min(ranges[row["node"]][end], 1)) for end in ("lowest", "highest")),
        }
        for row in telling[:_MOST_RANKED]
    ]
    notes += found.notes
    if not telling:
        notes.append(f"No further finding would tell more about {found.target.label}.")
    elif len(telling) > len(rows):
        notes.append(f"Not listed: {counted(len(telling) - len(rows), 'node')} that would tell less.")
    return {"rows": rows, "notes": notes}


def table(draft: Draft, name: str) -> dict[str, Any]:
    """What the editor shows of a node. `rows` is None if there is no table that can be edited here."""
    network = draft.network
    node = network[name]
    about = {"comment": node.comment, "equation": node.equation and node.equation.text, "rows": None}
    shape, parents = network.table_shape(node.name), [network[parent] for parent in node.parents]
    if node.kind == "decision" or not all(shape):
        return about | {"remark": "This node has no table."}
    if (cells := math.prod(shape)) > MOST_CELLS_EDITED:
        mend = "`network elicit` writes it as a workbook."
        return about | {"remark": f"Its table has {cells:,} cells, and this page edits {MOST_CELLS_EDITED:,}. {mend}"}
    width, judgement = len(node.states) or 1, draft.judgements.get(node.name, {})
    blank = [[None] * width] * (cells // width)
    sources = ["equation"] * bool(node.equation) + ["judgements"] * bool(judgement)
    return about | {
        "remark": f"This table comes from the node's {listing(sources)}. Rows that you edit replace that."
        * bool(sources),
        "parents": _headings(network, parents),
        "labels": list(product(*map(state_labels, parents))),
        "rows": blank if node.table is None else node.table.reshape(-1, width).tolist(),
        "scores": _scores(draft, node) if node.states and parents else None,
    }


def _headings(network: Network, nodes: list[Node]) -> list[str]:
    labels = node_labels(network)
    return [labels[node.name] for node in nodes]


def _scores(draft: Draft, node: Node) -> dict[str, Any]:
    network, scores, judgement = draft.network, draft.scores(node.name), draft.judgements.get(node.name, {})
    parents = [network[parent] for parent in node.parents]
    headings = _headings(network, parents)
    if scores.by_combination:
        labels = list(product(*map(state_labels, parents)))
    else:
        labels = [(title, state) for title, each in zip(headings, parents, strict=True) for state in state_labels(each)]
        headings = ["Parent", "State"]
    given = {"headings": headings, "labels": labels, "inUse": "score" in judgement, "vetoed": "vetoes" in judgement}
    return scores._asdict() | given


def copy(draft: Draft, extension: str) -> tuple[str, list[str]]:
    """The text of a copy, and what its format changed or could not hold."""
    if extension == "toml":
        return draft.to_toml(), []
    texts, notes = exported(draft.network, [extension])
    if draft.judgements:
        notes.append(f"Scores and other judgements are saved as tables: {listing(draft.judgements)}. TOML keeps them.")
    return texts[extension], notes
