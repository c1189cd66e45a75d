"""Why some findings are impossible."""

from __future__ import annotations

from propagule.errors import InputError
from propagule.network.evidence import Findings
from propagule.network.inference import ImpossibleFindings
from propagule.network.model import Network


def conflict(network: Network, findings: Findings) -> list[str]:
    """Of findings that are impossible together, the nodes of some that still are, and none of which can be spared.

    Each is dropped in turn, first to last, and stays out if the rest remain impossible.
    """
    kept = dict(findings)
    for name in findings:
        rest = {other: finding for other, finding in kept.items() if other != name}
        if rest and _impossible(network, rest):
            kept = rest
    return list(kept)


def _impossible(network: Network, findings: Findings) -> bool:
    try:
        network.query(list(findings)[:1], evidence=findings)
    except InputError as error:
        # Without a decision that was entered, the rest have no probability at all, so that decision is needed.
        return isinstance(error, ImpossibleFindings)
    return False
