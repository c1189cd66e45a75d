"""Commands, one module a topic. Each is a settings class and a function that reads, computes and returns an Output.

A topic's module loads for ``--help``, so it imports the science, readers and reports inside its functions.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from propagule.commands.base import Command

TOPICS = {
    "rank": "Which pests will come next? Rank species for a region, and test the list on the past.",
    "riskmap": "Where could it establish? Make risk maps from GIS layers and a network.",
    "spread": "Where will it spread? Fit and forecast an invasion among sites, and choose what to do.",
    "flight": "When is it flying? Prepare trap records, fit and update models, forecast, and judge consignments.",
    "monitor": "Is it here, or over the threshold? Design and apply sampling plans and surveys.",
    "network": "Draw, query, learn, elicit and convert Bayesian networks.",
}


def commands_of(topic: str) -> dict[str, Command[Any]]:
    return {command.verb: command for command in importlib.import_module(f"{__name__}.{topic}").COMMANDS}
