import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from propagule import InputError, network
from tests.network.formats.samples import BIF, DNE, NET, SAMPLES, WRITTEN, XDSL, XMLBIF, load


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (".dne", "probs = (0.8, 0.2);", "probs = (0.8, 0.2)", 'line 6: expected ";"'),
        (".dne", "0.55", "0.5x", 'line 17: "0.5x" in probs is not a number'),
        (".dne", '"Rain today"', '"Rain today', "line 7: .*never closed"),
        (".dne", "(Rain, Wind)", "(Rain, Wnd)", 'line 11: .*Did you mean "Wind"'),
        (".dne", ", (1, 0)", "", 'line 11: .*"Flight" has 10 entries.*need 12'),
        (".dne", "(1, 0)", "(0, 0)", "given Rain = yes and Wind = gale"),
        (".dne", "(1, 0)", "(1.5, -0.5)", "1.5 and -0.5"),
        (".dne", "(1, 0)", "(nan, 0)", "not a finite number"),
        (".dne", "node Wind", "node Rain", 'Two nodes are named "Rain"'),
        (".dne", "node Wind {", "node Wind (Base) {", "inherits from a class"),
        (".dne", "node Wind {", "node Wind { delays = (1);", '"Wind".*time-sliced'),
        (".dne", "node Wind {", "node Wind { numstates = 999999999;", "up to 32,767"),
        (".dne", "(); probs = (0.5, 0.3, 0.2);", "(Flight);", "cycle: (Wind -> Flight -> Wind|Flight -> Wind)"),
        (".net", "(0.8 0.2)", "(0,8 0,2)", "line 5: .*4 entries"),
        (".net", "node Flight", "nod Flight", 'line 4: .*found "nod"'),
        (".net", "potential (Wind)", "potential (Rain)", "line 6: .*two potentials"),
        (".bif", "(no, gale)", "(no, gail)", 'line 13: .*Did you mean "gale"'),
        (".bif", "(no, gale)", "(no, calm)", "line 13: .*twice"),
        (".bif", "(no, gale) 0.3, 0.7;", "", "lists 5 of its 6 rows"),
        (".bif", "(no, gale) 0.3, 0.7;", "property function max;", '"Flight".*function "max"'),
        (".bif", "0.55, 0.45", "0.55", "line 12: .*2 numbers"),
        (".bif", "variable Flight", "/* variable Flight", "line 4: .*never closed"),
        (".bif", "[3]", "[4]", "line 3: .*lists 3"),
        (".xdsl", "</nodes>", "</node>", "line 7: .*mismatched tag"),
        (".xdsl", 'cpt id="Wind"', 'cpt id="Wind" dynamic="plate"', '"Wind".*time-sliced'),
        (".xdsl", "0.55", "0,55", '"0,55" in the table of node "Flight"'),
        (".bifxml", "  <?xml", "\n\n<a><?xml", "line 3"),
    ],
)
def test_a_fault_is_named_with_its_place(suffix, old, new, message):
    assert old in SAMPLES[suffix]
    with pytest.raises(InputError, match=f"^moths{suffix}.*{message}"):
        load(SAMPLES[suffix].replace(old, new), suffix)


@pytest.mark.parametrize(
    ("name", "message"), [("a.NETA", r"save it as \.dne"), ("a.docx", r"\.xdsl"), ("absent.dne", "cannot be opened")]
)
def test_files_that_cannot_be_read(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        network.read(tmp_path / name)


@pytest.mark.parametrize("suffix", SAMPLES)
@pytest.mark.parametrize("data", [b"", bytes(range(256)) * 4, b"<html></html>"])
def test_files_of_something_else(tmp_path, suffix, data):
    (path := tmp_path / f"other{suffix}").write_bytes(data)
    with pytest.raises(InputError, match="other"):
        network.read(path)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.dne").open("wb") as file:
        file.truncate(201 * 10**6)
    with pytest.raises(InputError, match=r"limit .* 200 MB"):
        network.read(path)


@pytest.mark.parametrize("entity", ['"text"', 'SYSTEM "neighbour.txt"'])
def test_xml_entities_are_not_expanded(entity):
    text = XMLBIF.replace("<!ELEMENT BIF (NETWORK)*>", f"<!ENTITY e {entity}>").replace(">calm<", ">&e;<")
    with pytest.raises(InputError, match="entities"):
        load(text, ".bifxml")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".dne", "bnet N {" + "user U {" * 5000),
        (".dne", "bnet N {" + "font = font {" * 5000),
        (".dne", DNE.replace("(10, 20)", "(" * 5000)),
        (".net", NET.replace("(0.8 0.2)", "(" * 300 + "0.8 0.2" + ")" * 300)),
        (".xdsl", XDSL.replace("<node ", "<submodel>" * 5000 + "<node ")),
    ],
    ids=range(5),
)
def test_deep_nesting_is_refused(suffix, text):
    with pytest.raises(InputError, match="200 deep"):
        load(text, suffix)


@pytest.mark.parametrize(("parents", "message"), [(40, r"2\^27"), (70, "70 parents")])
def test_a_short_file_cannot_ask_for_a_huge_table(parents, message):
    names = [f"P{index}" for index in range(parents)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in [*names, "C"])
    with pytest.raises(InputError, match=message):
        load(f"{text} probability (C | {', '.join(names)}) {{ default 0.5, 0.5; }}", ".bif")


RICH = [
    (
        ".dne",
        DNE.replace(
            "node Wind {",
            "node K { kind = CONSTANT; value = 1; };"
            "node U { kind = UTILITY; parents = (Rain); functable = (1, 2); };"
            "node T { discrete = FALSE; levels = (0, 1, INFINITY); parents = (Rain); functable = (#0, @imposs);"
            'numcases = (1, 2); evidence = #0; statetitles = ("a", "b"); equation = "T (Rain) = K"; }; node Wind {',
        ),
    ),
    (
        ".xdsl",
        XDSL.replace(
            "</nodes>",
            '<noisymax id="N"><state id="y"/><state id="n"/><parents>Rain</parents><strengths>1 0</strengths>'
            '<parameters>0.5 0.5 0 1 0 1</parameters><property id="propagule_edges">0 1 2</property></noisymax>'
            '<equation id="E"><definition lower="0" upper="2">E=1</definition><discretization><interval upper="1"/>'
            '<interval upper="2"/></discretization></equation></nodes>',
        ),
    ),
    (".net", NET + 'node T { states = ("" ""); subtype = interval; state_values = (0 1 2); } potential (T | Rain) {}'),
    (".bif", BIF.replace("(no, gale)", "default")),
]
CASES = [
    ("Netica", "// note\nIDnum\tNumCases\tRain\tT\n1\t2\tno\t0.5+-0.01\n2\t1\t{no 0.2, yes 1}\t[0, 0.5]\n3 1 * >2\n"),
    ("CaMML", "2 % variables\n2\nRain Wind\n2 3\n0 2\n1 1\n"),
]
PIECES = [*'(){}[];,="|\\%<>#*\n', "", "//", "/*", "-1", "0", "1e999", "1e308", "nan", "Rain", "Flight", "@imposs", "²"]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except InputError as error:
        return error


@st.composite
def mangled(draw, texts):
    """A text with a few of its tokens replaced, removed or repeated."""
    label, text = draw(st.sampled_from(texts))
    tokens = re.findall(r"[\w.]+|\s+|.", text)
    for _ in range(draw(st.integers(1, 3))):
        at, length = draw(st.integers(0, len(tokens))), draw(st.sampled_from([0, 1, 1, 1, 2, 9, 9999]))
        tokens[at : at + length] = [draw(st.sampled_from(PIECES) | st.sampled_from(tokens or [""]))]
    return label, "".join(tokens)


@settings(max_examples=1500)
@given(mangled([*SAMPLES.items(), *RICH]), st.sampled_from(WRITTEN))
def test_a_mangled_file_gives_a_network_or_an_input_error(file, target):
    suffix, text = file
    net = outcome(load, text, suffix)
    if isinstance(net, InputError):
        assert str(net).startswith(f"moths{suffix}")
    elif not isinstance(exported := outcome(network.export, net, target), InputError):
        assert len(load(exported.text, target)) == len(net)


@settings(max_examples=400)
@given(mangled(CASES))
def test_a_mangled_case_file_gives_cases_or_an_input_error(tmp_path, file):
    (path := tmp_path / "moths.cas").write_text(file[1], encoding="utf-8")
    cases = outcome(network.read_cases, path, load(RICH[0][1], ".dne"))
    if isinstance(cases, InputError):
        assert str(cases).startswith("moths.cas")
    else:
        assert cases.evidence.rows == len(cases.weights) == len(cases.to_frame())


def test_an_accent_is_one_letter_however_it_was_stored(tmp_path):
    (tmp_path / "a.cas").write_text("Place\tRain\nR\u00e9union\tlow\nRe\u0301union\tlow\n", encoding="utf-8")
    assert set(network.read_cases(tmp_path / "a.cas", encoding="utf-8").columns["Place"]) == {"R\u00e9union"}
