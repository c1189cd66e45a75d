"""Where the boxes and links go, by the reports' layout. Sizes are in pixels, and match live-network.css."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from propagule.commands.network.common import title_of
from propagule.errors import InputError
from propagule.network import Network, Node
from propagule.report.network.drawing import MOST_LINKS, MOST_NODES
from propagule.report.network.layers import layered_layout
from propagule.report.network.layout import Point, file_layout

_TITLE, _ROW, _BORDER, _FIGURES, _LETTER, _MARGIN = 24, 19, 2, 106, 7.2, 16
_NARROWEST, _WIDEST = 136, 260
# A row that is cut in half shows that the states scroll.
_MOST_ROWS = 10.5


def state_labels(node: Node) -> list[str]:
    return [title or state for state, title in zip(node.states, node.state_titles or node.states, strict=True)]


def node_labels(network: Network) -> dict[str, str]:
    """Titles, with the name too where several nodes share one."""
    uses = Counter(node.label for node in network)
    return {
        node.name: node.label + f" ({node.name})" * (uses[node.label] > 1 and node.label != node.name)
        for node in network
    }


def page_context(network: Network, file: str) -> dict[str, Any]:
    name, labels = Path(file), node_labels(network)
    nodes = [
        {
            "name": each.name,
            "label": labels[each.name],
            "kind": each.kind,
            "states": each.states,
            "labels": state_labels(each),
        }
        for each in network
    ]
    if not nodes:
        raise InputError(f"{name.name} has no nodes. Add some, and open it again.")
    return {
        "title": title_of(network, name),
        "file": file,
        "copy_name": f"{name.stem} copy",
        "own_format": name.suffix.lower()[1:],
        "network": {
            "file": file,
            "nodes": nodes,
            "drawing": _drawing(network, labels),
            "target": _likely_target(network),
            "savedFindings": _saved_findings(network),
        },
    }


def _likely_target(network: Network) -> str | None:
    """A classifier's class, which is a parent of every other node, or else the node furthest downstream."""
    chances = [name for name in network.order if network[name].kind == "chance" and network.states(name)]
    children = Counter(parent for parent, _ in network.links)
    classes = [name for name in chances if children[name] == len(network) - 1 > 2]
    return (classes or chances)[-1] if chances else None


def _saved_findings(network: Network) -> list[tuple[str, str]]:
    """All of them, or none if any is not a single state."""
    with suppress(InputError):
        saved = network.saved_findings.items()
        return [(name, network.states(name)[network[name].state_index(finding)]) for name, finding in saved]
    return []


def _text_width(text: str) -> float:
    return _LETTER * (len(text) + 0.3 * sum(map(str.isupper, text)))


def _size(node: Node, label: str) -> Point:
    longest = max(map(_text_width, state_labels(node)), default=0)
    width = max(
        _NARROWEST, _FIGURES + longest, 20 + 1.1 * _text_width(label + f" ({node.kind})" * (node.kind != "chance"))
    )
    return round(min(width, _WIDEST)), _BORDER + _TITLE + _ROW * min(len(node.states) or 1, _MOST_ROWS)


def _drawing(network: Network, labels: dict[str, str]) -> dict[str, Any] | None:
    """None if the network is too large to draw, and so is only listed."""
    if len(network) > MOST_NODES or len(network.links) > MOST_LINKS:
        return None
    sizes = {node.name: _size(node, labels[node.name]) for node in network}
    layout = file_layout(network, sizes) or layered_layout(network, sizes)
    centres, boxes = np.array([layout.centres[name] for name in sizes]), np.array(list(sizes.values()))
    extent = np.vstack([centres - boxes / 2, centres + boxes / 2, *layout.routes.values()])
    corner = extent.min(axis=0) - _MARGIN
    return {
        "size": (extent.max(axis=0) + _MARGIN - corner).round().tolist(),
        "boxes": np.hstack([centres - boxes / 2 - corner, boxes]).round().tolist(),
        "links": [(route - corner).round(1).tolist() for route in layout.routes.values()],
    }
