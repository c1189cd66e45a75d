import re
from pathlib import Path

import numpy as np
import pytest

from propagule import InputError
from propagule.network import Network, Node
from propagule.network.authoring import from_toml
from propagule.network.authoring.editing import Draft, RowFaults
from propagule.network.conflicts import conflict

# The manual's examples use every method.
MANUAL = (Path(__file__).parents[2] / "docs" / "network-authoring.md").read_text(encoding="utf-8")
TEXT = "\n".join(re.findall(r"```toml \S+\n(.*?)```", MANUAL, re.S))


def drafted(text=TEXT):
    return Draft.of_toml(from_toml(text), text)


def assert_same_tables(one, other):
    for node in one:
        np.testing.assert_array_equal(node.table, other[node.name].table)


def test_judgements_survive_a_copy():
    draft = drafted(TEXT.replace("leak = 0.05", "leak = 0.05\nleak_included = true"))
    again = drafted(draft.to_toml())
    assert len(draft.judgements) == 7
    assert again.judgements == draft.judgements
    assert_same_tables(again.network, draft.network)


def test_new_scores_give_what_the_edited_file_would():
    draft = drafted()
    assert draft.scores("Establishment").values == [None, None, 0, 2, 0, 3, 5]
    edited = draft.with_scores("Establishment", [None, None, 0, 9, 0, 3, 5], outcome="high", sigma=0.15)
    edited = edited.with_scores("Damage", [0, 0, 1, 0, 1, 2], outcome="heavy", sigma=None)
    text = TEXT.replace("dry = 0, wet = 2", "dry = 0, wet = 9").replace("few = 0, many = 0", "few = 0, many = 1")
    assert_same_tables(edited.network, from_toml(text))
    assert_same_tables(edited.network, from_toml(edited.to_toml()))


def test_rows_replace_judgements_and_leave_the_other_rows_exact():
    draft = drafted()
    edited = draft.with_rows("Survival", {1: [10, 20, 70]})
    expected = draft.network["Survival"].table.copy()
    expected[0, 1] = [0.1, 0.2, 0.7]
    np.testing.assert_array_equal(from_toml(edited.to_toml())["Survival"].table, expected)


def test_a_node_without_a_table_needs_every_row():
    with pytest.raises(RowFaults) as refused:
        drafted().with_rows("Runoff", {0: [50, 50]})
    assert list(refused.value.by_row) == [1]


@pytest.mark.parametrize(
    ("values", "sigma", "message"),
    [([None, None, 0, None, 0, 3, 5], 0.1, "Row 4: Give a score"), ([1] * 7, 0.1, "differ"), (range(7), 0, "sigma")],
)
def test_bad_scores(values, sigma, message):
    with pytest.raises(InputError, match=message):
        drafted().with_scores("Establishment", list(values), outcome="high", sigma=sigma)


def test_a_conflict_names_only_the_findings_that_it_needs():
    coins = [Node(name, ("no", "yes"), table=[0.5, 0.5]) for name in "ABC"]
    either = Node("A or C", ("no", "yes"), ("A", "C"), table=np.eye(2)[[[0, 1], [1, 1]]])
    findings = {"A": "no", "B": "no", "C": "no", "A or C": "yes"}
    assert conflict(Network([*coins, either]), findings) == ["A", "C", "A or C"]
