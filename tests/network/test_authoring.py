import math
import re
import tomllib
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from propagule import InputError, network
from propagule.network import Network, Node
from propagule.network.authoring import from_toml, to_toml
from propagule.network.elicitation import truncated_normal
from propagule.network.node import Equation
from tests.network.same import assert_same_network

MANUAL = (Path(__file__).parents[2] / "docs/network-authoring.md").read_text(encoding="utf-8")
FIRST, *ADDITIONS = re.findall(r"```toml \S+\n(.*?)```", MANUAL, re.S)
WHOLE = "\n".join([FIRST, *ADDITIONS])


def edited(*pairs):
    text = WHOLE
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new, 1)
    return text


@pytest.mark.parametrize("addition", ADDITIONS)
def test_each_example_of_the_manual_loads(addition):
    assert len(from_toml(FIRST + addition)) > 3


def test_the_python_of_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orchard.toml").write_text(FIRST, encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.S)), names)
    assert names["net"].query("Fly", evidence={"Rain": 80})["Fly"]["many"] == pytest.approx(0.244)
    assert names["check"].directions["Rain", "Fly"] == "rising"


@pytest.mark.parametrize(
    ("node", "row", "expected"),
    [
        ("Fly", (1, 0), [0.9, 0.09, 0.01]),
        ("Profit", (1, 2), 60),
        ("Establishment", (0, 1, 2), [1, 0, 0]),
        ("Establishment", (1, 0, 1), truncated_normal(3 / 7, 0.15, 3)),
        ("Damage", (1, 2), [0.05, 0.15, 0.8]),
        ("Survival", (1, 0), truncated_normal((4 * 0.25 + 0.75) / 5, 0.1, 3)),
        ("Ripening", (0, 1), [0.75, 0.25]),
        ("Rot", (1, 2), [1 - 0.95 * 0.7 * 0.3, 0.95 * 0.7 * 0.3]),
        ("Drop", (1, 1), [0.63, 0.37, 0]),
        ("Export", (1, 1), [0.95 - 0.75 * 0.35 / 0.9, 0.05 + 0.75 * 0.35 / 0.9]),
    ],
)
def test_rows_worked_by_hand(node, row, expected):
    assert from_toml(WHOLE)[node].table[row] == pytest.approx(expected, abs=1e-14)


def test_the_order_of_states_and_parents_changes_nothing():
    def backwards(keys):
        if isinstance(keys, dict):
            return {key: backwards(value) for key, value in keys.items()}
        return keys[::-1] if isinstance(keys, list) else keys

    document = tomllib.loads(WHOLE)
    turned = backwards(document)
    for name in ("Fly", "Profit", "Damage"):  # Their labels follow the order of their parents.
        turned["nodes"][name]["parents"].reverse()
    other = from_toml(tomli_w.dumps(turned))
    for node in from_toml(WHOLE):
        if node.table is not None:
            axes = [other[node.name].parents.index(parent) for parent in node.parents]
            table = np.moveaxis(np.flip(other[node.name].table), axes, range(len(axes)))
            np.testing.assert_allclose(table, node.table, rtol=1e-11)


def test_notes_on_rounding_and_on_a_floor_not_reached():
    net = from_toml(edited(("[0.2, 0.4, 0.4]", "[0.33, 0.33, 0.33]"), ("many = 0.05", "many = 0.3")))
    assert net["Fly"].table[1, 1] == pytest.approx([1 / 3] * 3)
    assert "Fly: scaled 1 rounded row" in net.notes[0]
    assert "P(accepted) = 0.258" in net.notes[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.7, 0.3]", "[.7, .3]", "line 7: Invalid value, at: table = [.7, .3]"),
        ("wet.absent ", "wet.absent\xa0", "wet.absent<no-break space>"),
        ("wet.absent ", "dry.absent ", "Give each key, row and heading once"),
        ("parents =", "parent =", 'nodes.Fly.parent is not a known key. Did you mean "parents"?'),
        ("weight = 4", "wieght = 4", 'causes.Host.wieght is not a known key. Did you mean "weight"?'),
        ('then = "low"', 'than = "low"', 'Did you mean "then"?'),
        ('blend = "min"', "vetoes = []", "It belongs to a node"),
        ('["Rain", "Host"]', '["Rian", "Host"]', 'Did you mean "Rain"?'),
        ("wet.absent ", "wet.absnet ", 'Host has no state "absnet". Did you mean "absent"?'),
        ("wet.absent ", "#", "add the 1 missing row: wet.absent."),
        ("[0.6, 0.3, 0.1]", "[0.6, 0.3, 0.2]", "nodes.Fly.table.dry.present: 0.6, 0.3 and 0.2 add up to 1.1"),
        ("[0.6, 0.3, 0.1]", "[0.6, 0.4]", "a probability for each of none, few and many"),
        ("[0.7, 0.3]", "[true, false]", "found true"),
        ("[0.7, 0.3]", '[0.7, 0.3]\nparents = ["Fly"]', "cycle"),
        ('states = ["absent", "present"]', "", "nodes.Host has no states"),
        ('outcome = "high"', 'outcome = "moderate"', "not at an end"),
        ("vetoes = [", "#", "nothing is said about the parent Host"),
        ("score.by_state.Rain", "score.by_state.Rian", "not among the node's parents"),
        ("table.2 = [5, 15, 80]", "table.2 = [5, 25, 70]", "nodes.Damage.score: The score table is not symmetric"),
        ('blend = "min"', 'blend = "mixture"', "Remove the weights"),
        ("leak = 0.05", "leak = 5", "such as 0.2 for 20%"),
        ('["yes", "no"]', '["yes", "maybe", "no"]', "two states"),
        ('["yes", "no"]', '["yes", "no"]\ntable = 1', "table and noisy_or. Keep one"),
        ("[nodes.Rain]", 'saved_findings.Host = "presnt"\n[nodes.Rain]', 'Did you mean "present"?'),
        ("[0.7, 0.3]", "[" * 5000, "levels deep"),
        ("dry.absent", "a." * 5000 + "a", "levels deep"),
    ],
    ids=lambda text: text[:20],
)
def test_faults_say_where_and_how_to_mend(old, new, message):
    with pytest.raises(InputError, match=r"^orchard\.toml") as caught:
        from_toml(edited((old, new)), source="orchard.toml")
    assert message in str(caught.value)


def test_all_faults_come_at_once():
    text = edited(("title =", "titel ="), ("sigma =", "sigam ="), ("0.98", "0.5"), ("0.09", "0.5"), ("few = 70", "a=1"))
    with pytest.raises(InputError) as caught:
        from_toml(text)
    assert all(part in str(caught.value) for part in ("titel", "sigam", "dry.absent", "wet.absent", "no.few"))


@pytest.mark.parametrize(("parents", "children", "message"), [(40, 1, "nodes.Y0"), (25, 3, "in all")])
def test_oversize_tables_are_refused_before_they_are_made(parents, children, message):
    causes = {f"X{i}": {"on": 0.5} for i in range(parents)}
    child = {"states": ["off", "on"], "parents": list(causes), "noisy_or": {"outcome": "on", "causes": causes}}
    nodes = {name: {"states": ["off", "on"]} for name in causes} | {f"Y{i}": child for i in range(children)}
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        from_toml(tomli_w.dumps({"nodes": nodes}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # The smallest of these tables would take 537 MB.


words = st.text(max_size=6) | st.text("\"'\\\r\n#. \x1b\x7fa1", max_size=6)
numbers = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def networks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    nodes = {}
    for name in draw(st.lists(words, unique=True, max_size=4)):
        kind = draw(st.sampled_from(["chance", "chance", "decision", "utility"]))
        states = tuple(draw(st.lists(words, unique=True, max_size=0 if kind == "utility" else 3)))
        parents = tuple(draw(st.permutations(list(nodes)))[: draw(st.integers(0, 3))])
        rows = tuple(len(nodes[parent].states) for parent in parents)
        optional = {
            "title": draw(words),
            "comment": draw(words),
            "state_titles": tuple(draw(words) for _ in states),
            "edges": (-math.inf, *np.sort(rng.normal(size=len(states))).tolist()),
            "closed": "upper",
            "values": tuple(draw(numbers) for _ in states),
            "experience": rng.integers(0, 2, rows) * 1.5,
            "impossible": np.asarray(rng.random(rows) < 0.3),
            "position": (draw(numbers), draw(numbers)),
            "equation": Equation(draw(words), "genie", tuple(draw(words) for _ in parents), (0, math.inf)),
        }
        if states or kind == "utility":
            optional["table"] = rng.dirichlet(np.ones(len(states)), rows) if states else rng.normal(size=rows)
        kept = {key: value for key, value in optional.items() if rng.random() < 0.6}
        nodes[name] = Node(name, states, parents, kind=kind, **kept)
    return Network(
        nodes.values(),
        title=draw(words),
        comment=draw(words),
        notes=draw(st.lists(words, max_size=2)),
        constants=draw(st.dictionaries(words, numbers, max_size=2)),
        saved_findings={name: node.states[-1] for name, node in nodes.items() if node.states[-1:] == ("a",)},
    )


@settings(max_examples=150)
@given(networks())
def test_any_network_survives_the_round_trip(net):
    assert_same_network(from_toml(to_toml(net)), net)


def test_toml_is_one_of_the_file_formats(tmp_path):
    net = from_toml(WHOLE + '[saved_findings]\nRain = "wet"')
    network.write(net, tmp_path / "orchard.toml")
    assert_same_network(network.read(tmp_path / "orchard.toml"), net)


def places(keys):
    for key in list(keys) if isinstance(keys, dict) else range(len(keys)):
        yield keys, key
        if isinstance(keys[key], dict | list):
            yield from places(keys[key])


ODD = [
    None,
    0,
    -1,
    1e308,
    10**400,
    math.nan,
    math.inf,
    "",
    "Rain",
    "utility",
    True,
    [],
    [[]],
    {},
    {"x": {}},
    ["Rain"] * 2,
]


@settings(max_examples=300)
@given(st.randoms(use_true_random=False))
def test_a_mangled_file_gives_a_network_or_an_input_error(random):
    document = tomllib.loads(WHOLE)
    keys, key = random.choice(list(places(document)))
    keys[key] = random.choice(ODD)
    if keys[key] is None:
        del keys[key]
    try:
        outcome = to_toml(from_toml(tomli_w.dumps(document), source="x.toml"))
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith("x.toml") or "[nodes" in outcome
