"""`network sensitivity` and `network decide`: what a finding would tell, and what it would be worth."""

from __future__ import annotations

from typing import TYPE_CHECKING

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
from propagule.commands.settings import Listed

if TYPE_CHECKING:
    from propagule.network import Policy
    from propagule.report.page import Report

_MOST_RULES = 8


class Sensitivity(CaseSettings):
    """Rank the nodes by how much a finding would tell about a target, and make influence runs."""

    MAIN = ("target", "state", "evidence")

    network: NetworkFile
    target: str = Field(description="The node of interest.")
    state: str | None = Field(None, description="The target's state for the influence runs. By default, its last.")


class Decide(CaseSettings):
    """Find the policy with the highest expected utility, and the value of observing each node."""

    MAIN = ("evidence",)

    network: NetworkFile
    order: Listed[str] = Field((), description="The decisions from first to last, if the links leave it open.")
    before: str | None = Field(
        None,
        title="Observe before",
        description="Value observations made just before this decision. By default, as early as each can be.",
    )


def sensitivity(settings: Sensitivity) -> Output:
    from propagule.network import sensitivity as sensitivity_of

    network = open_network(settings.network, settings.encoding)
    case = case_of(settings, network)
    found = sensitivity_of(network, settings.target, evidence=case.evidence, likelihoods=case.likelihoods)
    influence = found.influence(settings.state or found.target.states[-1])
    ranking = found.to_frame()

    def report() -> Report:
        from propagule.report.network.sensitivity import sensitivity_report

        return sensitivity_report(influence, case)

    return Output(
        answer=f"Given {case}:\n" * bool(case.nodes) + f"{found.headline()}\n{influence.headline()}",
        cautions=[*network_notes(settings, network), *found.notes],
        figures={
            **case_figures(case),
            "target": found.target.name,
            "beliefs": dict(zip(found.target.states, found.prior, strict=True)),
            "entropy_bits": found.entropy_bits,
            "mutual_information_bits": dict(ranking.select("node", "mutual_information_bits").rows()),
        },
        tables={"sensitivity": ranking, "influence": influence.to_frame()},
        inputs=[network_file(settings.network)],
        report=report,
    )


def decide(settings: Decide) -> Output:
    from propagule.network import decide as solve
    from propagule.network import value_of_information

    network = open_network(settings.network, settings.encoding)
    case, order = case_of(settings, network), settings.order or None
    best = solve(network, evidence=case.evidence, likelihoods=case.likelihoods, order=order)
    values = value_of_information(
        network, evidence=case.evidence, likelihoods=case.likelihoods, order=order, before=settings.before
    )
    lines = [f"Given {case}:"] * bool(case.nodes) + [best.headline()]
    lines += [rule for policy in best.policies.values() for rule in _rules(policy)]
    lines += [values.headline()] * bool(best.policies)

    def report() -> Report:
        from propagule.report.network.decision import decision_report

        return decision_report(network, title_of(network, settings.network), case, best, values)

    return Output(
        answer="\n".join(lines),
        cautions=[*network_notes(settings, network), *best.notes],
        figures={
            **case_figures(case),
            "expected_utility": best.expected_utility,
            "utilities": best.utilities,
            "value_of_information": values.values,
        },
        tables={"policy": best.to_frame(), "information": values.to_frame()},
        inputs=[network_file(settings.network)],
        report=report,
    )


def _rules(policy: Policy) -> list[str]:
    """A short policy in words, unless its headline says it all."""
    rules = policy.rules()
    if rules["choice"].n_unique() == 1 or len(rules) > _MOST_RULES:
        return []
    name = policy.decision.name
    return [f"If {situation}, then {name} = {choice}." for situation, choice in rules["situation", "choice"].rows()]
