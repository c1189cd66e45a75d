import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from propagule import flight, network
from propagule.cli import main
from propagule.commands import commands_of
from propagule.files.expert_tables import write_table_csv
from propagule.files.output import write_csv
from propagule.study.demo.flight import COUNT, simulated_trap_hours
from propagule.study.demo.network import ORCHARD

PESTS = """
[nodes.Rain]
states = ["dry", "wet"]
intervals = [0, 50.5, inf]
table = [0.8, 0.2]
[nodes.Cover]
states = ["None", "NA", "-5 to 0"]
table = [0.5, 0.3, 0.2]
[nodes.Risk]
states = ["low", "high"]
parents = ["Rain", "Cover"]
table.dry = { None = [1, 0], NA = [0.9, 0.1], "-5 to 0" = [0.8, 0.2] }
table.wet = { None = [0.6, 0.4], NA = [0.5, 0.5], "-5 to 0" = [0.3, 0.7] }
[nodes.Trap]
states = ["empty", "catch"]
parents = ["Risk"]
table = { low = [1, 0], high = [0.5, 0.5] }
"""
PATHWAY = """
[nodes.Units]
intervals = [0, 1000]
equation = { text = "Units = 100", dialect = "genie" }
[nodes.Pests]
parents = ["Units"]
states = ["none", "some"]
intervals = [0, 0.5, 1000]
equation = { text = "Pests = Binomial(Units, 0.01)", dialect = "genie" }
"""
# P(Risk = high) is 0.07 when dry and 0.49 when wet.
HIGH = 0.8 * 0.07 + 0.2 * 0.49


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"pests": PESTS, "pathway": PATHWAY, "orchard": ORCHARD}.items():
        Path(f"{name}.toml").write_text(text)


def run(line, *, report=False):
    assert main(["network", *line.split(), "--out", "out", *["--no-report"] * (not report)]) == 0
    return json.loads(Path("out/summary.json").read_text())


def refusal(capsys, line):
    assert main(["network", *line.split()]) == 2
    return capsys.readouterr().err


def predicted(text, name="cases.csv", options=""):
    Path(name).write_text(text)
    summary = run(f"predict pests.toml {name} --target Risk {options}")
    return pl.read_csv("out/predictions.csv"), summary


def cautions(summary):
    return " ".join(summary["cautions"])


def test_query_takes_states_numbers_and_likelihoods():
    def high(options):
        return run(f"query pests.toml --target risk {options}")["beliefs"]["Risk"]["high"]

    assert high("") == pytest.approx(HIGH)
    assert high("--evidence Rain=80 --evidence Cover=None") == pytest.approx(0.4)
    assert high("--evidence Rain=dry,Cover=NA") == pytest.approx(0.1)
    assert high("--evidence Rain=wet,Cover={None,NA}") == pytest.approx((0.5 * 0.4 + 0.3 * 0.5) / 0.8)
    assert high("--likelihood Rain=1,4") == pytest.approx((0.07 + 0.49) / 2)


def test_saved_findings_apply_only_when_asked():
    Path("saved.toml").write_text(PESTS + '[saved_findings]\nRain = "wet"\n')
    plain = run("query saved.toml")
    assert plain["beliefs"]["Risk"]["high"] == pytest.approx(HIGH)
    assert "--saved-findings" in cautions(plain)
    assert run("query saved.toml --saved-findings")["beliefs"]["Risk"]["high"] == pytest.approx(0.49)
    assert run("query saved.toml --saved-findings --evidence rain=dry")["findings"] == {"Rain": "dry"}


def test_forcing_a_node_says_nothing_of_its_causes():
    found = run("query pests.toml --fixed Risk=high")
    assert abs(found["beliefs"]["Rain"]["wet"] - 0.2) < 4 * found["standard_errors"]["Rain"]["wet"]


def test_equations_are_simulated_with_their_error():
    found = run("query pathway.toml --evidence Units=200", report=True)
    assert abs(found["beliefs"]["Pests"]["none"] - 0.99**200) < 4 * found["standard_errors"]["Pests"]["none"]
    assert abs(found["means"]["Pests"]["value"] - 2) < 4 * found["means"]["Pests"]["standard_error"]
    assert "Monte Carlo error" in found["answer"]
    Path("lots.csv").write_text("lot;Units\na;50,0\nb;200\n")
    run("predict pathway.toml lots.csv --target Pests", report=True)
    # Four times the largest error of a simulated probability.
    assert list(pl.read_csv("out/predictions.csv")["P(Pests=none)"]) == pytest.approx([0.99**50, 0.99**200], abs=0.007)


def test_predict_keeps_rows_and_reads_awkward_states():
    rows, summary = predicted("id,rain,Cover,Trp\n007,wet,None,x\n2,50.5,NA,\n3,50.4,-5 to 0,\n4,NA,,\n")
    assert rows.columns == ["id", "rain", "Cover", "Trp", "P(Risk=low)", "P(Risk=high)", "caution"]
    assert list(rows["P(Risk=high)"]) == pytest.approx([0.4, 0.5, 0.2, HIGH])
    assert Path("out/predictions.csv").read_text().splitlines()[1].startswith("007,wet,None,x,")
    assert 'Is "Trp" the node "Trap"?' in cautions(summary)


def test_predict_follows_the_decimal_rules(capsys):
    rows, _ = predicted("Rain;Cover\n50,6;None\ndry;NA\n")
    assert list(rows["P(Risk=high)"]) == pytest.approx([0.4, 0.1])
    Path("cases.csv").write_text("Rain;Cover\n1.250;None\n")
    assert "--decimal" in refusal(capsys, "predict pests.toml cases.csv --target Risk")
    assert predicted("Rain;Cover\n1.250;None\n", options="--decimal comma")[0]["P(Risk=high)"][0] == pytest.approx(0.4)


def test_impossible_rows_are_flagged_and_the_target_is_only_scored():
    rows, summary = predicted("Survey,,,\nRain,Cover,Trap,Risk\nwet,None,,high\ndry,None,catch,high\ndry,NA,NA,low\n")
    assert rows["caution"].to_list() == [None, "impossible findings", None]
    assert rows["P(Risk=high)"].to_list() == [pytest.approx(0.4), None, pytest.approx(0.1)]
    assert "row 4" in cautions(summary)
    assert '"NA" is not a state of Trap' in cautions(summary)
    assert summary["check"]["accuracy"] == 0.5
    assert summary["check"]["log_loss"] == pytest.approx(-math.log(0.4 * 0.9) / 2)


def test_predict_reads_case_files():
    rows, summary = predicted("IDnum\tRain\tCover\n7\t80\t{None,NA}\n9\t*\t*\n", "cases.cas")
    assert rows["IDnum"].to_list() == [7, 9]
    assert list(rows["P(Risk=high)"]) == pytest.approx([0.35 / 0.8, HIGH])
    assert summary["gaps"] == {"Rain": 1, "Cover": 1}


def test_sampled_cases_teach_the_tables_back():
    run("query pests.toml --cases 5000 --missing 0.1")
    Path("out/cases.csv").rename("cases.csv")
    run("learn cases.csv --network pests.toml --to dne", report=True)
    # Each row of Risk has at least 150 cases, so 0.13 is over three standard errors.
    assert network.read("out/network.dne")["Risk"].table == pytest.approx(
        network.read("pests.toml")["Risk"].table, abs=0.13
    )


@pytest.mark.parametrize(
    ("name", "text"), [("c.cas", "NumCases Rain\n30 wet\n10 dry"), ("c.csv", "NumCases,Rain\n30,wet\n10,dry")]
)
def test_weights_and_updating(name, text):
    Path(name).write_text(text)
    run(f"learn {name} --network pests.toml --update --experience 10")
    assert network.read("out/network.toml")["Rain"].table == pytest.approx([18 / 50, 32 / 50])


def test_a_note_on_a_missing_table_goes_once_it_is_learnt():
    Path("bare.toml").write_text('[nodes.Rain]\nstates = ["dry", "wet"]')
    Path("c.csv").write_text("Rain\nwet\n")
    assert "have no table" in cautions(run("show bare.toml", report=True))
    assert "have no table" not in cautions(run("learn c.csv --network bare.toml"))


def test_structure_from_weighted_rows_with_tiers():
    Path("c.csv").write_text("Rain,Flight,n\nNone,no,40\nNone,yes,40\nNA,no,19\nNA,yes,1\n")
    found = run("learn c.csv --weights n --tiers Rain,Flight", report=True)
    assert (found["links"], found["cases"]) == ([["Rain", "Flight"]], 100)
    assert network.read("out/network.toml").states("Rain") == ("NA", "None")
    assert "--gaps" in cautions(found)
    assert pl.read_csv("out/arcs.csv")["probability"][0] > 0.9
    assert run("learn c.csv --weights n --gaps NA")["share_missing"] == pytest.approx(0.1)


def test_measurements_are_cut_and_identifiers_left_out():
    rows = [f"s{i};{i},5;{'yes' if i >= 20 else 'no'}" for i in range(40)]
    Path("c.csv").write_text("\n".join(["site;Temp;Flight", *rows, "s40;NA;noo"]))
    found = run("learn c.csv --method tan --target Flight --bins 2")
    assert network.read("out/network.toml")["Temp"].edges == (-math.inf, 19.5, math.inf)
    assert '"site" was left out' in cautions(found)
    assert '"noo" in c.csv, row 42' in cautions(found)


def test_row_names_are_neither_header_nor_variable():
    Path("c.csv").write_text('"","Rain","Flight"\n"1","wet","no"\n"2","dry","yes"\n')
    assert run("learn c.csv")["cases"] == 2
    assert list(network.read("out/network.toml").nodes) == ["Rain", "Flight"]


def test_tables_go_out_and_come_back():
    run("elicit pests.toml")
    assert "Risk" in CalamineWorkbook.from_path("out/tables.xlsx").sheet_names
    Path("out/tables.xlsx").rename("same.xlsx")
    assert "0 rows changed" in run("elicit pests.toml --tables same.xlsx")["answer"]
    write_table_csv(network.read("pests.toml"), "Trap", "trap.csv")
    Path("trap.csv").write_text(Path("trap.csv").read_text().replace("1.0,0.0", "30%,70%"))
    found = run("elicit pests.toml --tables trap.csv --rising Risk->Trap", report=True)
    assert network.read("out/network.toml")["Trap"].table[0] == pytest.approx([0.3, 0.7])
    assert found["reversals"] == 1


def test_sensitivity_and_influence():
    run("sensitivity pests.toml --target Risk --evidence Cover=None")
    rain = pl.read_csv("out/influence.csv").filter(node="Rain")
    assert rain["lowest", "highest"].row(0) == pytest.approx((0, 0.4))


def test_decide_by_hand():
    joint = network.read("orchard.toml").query("Fly").probabilities["Fly"]
    pay, catch = [[100, 85, 20], [80, 78, 70]], [0.02, 0.4, 0.9]
    by_trap = sum(p * ((1 - c) * no + c * yes) for p, c, no, yes in zip(joint, catch, *pay, strict=True))
    perfect = sum(p * max(no, yes) for p, no, yes in zip(joint, *pay, strict=True))
    found = run("decide orchard.toml")
    assert found["expected_utility"] == pytest.approx(by_trap)
    assert found["value_of_information"]["Fly"] == pytest.approx(perfect - by_trap)
    assert "If Trap = catch, then Spray = yes." in found["answer"]


def test_convert_to_a_file_never_overwrites_in_silence(capsys):
    assert main(["network", "convert", "pests.toml", "b.DNE"]) == 0
    assert "not been tried in Netica" in capsys.readouterr().out
    assert network.read("b.DNE").query("Risk")["Risk"]["high"] == pytest.approx(HIGH)
    assert "--overwrite" in refusal(capsys, "convert orchard.toml b.DNE")
    assert "itself" in refusal(capsys, "convert b.DNE b.DNE --overwrite")
    assert main(["network", "convert", "orchard.toml", "b.DNE", "--overwrite"]) == 0
    assert "Fly" in network.read("b.DNE")


def test_convert_says_when_tables_change_the_answers():
    assert "The tables change the answers" in cautions(run("convert pathway.toml --to bif"))
    assert network.read("out/pathway.bif")["Pests"].table is not None
    run("convert pathway.toml --to xdsl")
    assert network.read("out/pathway.xdsl")["Pests"].equation is not None


def test_a_flight_model_exports_to_each_format():
    write_csv(simulated_trap_hours(np.random.default_rng(0), days=30, sites=1), Path("hours.csv"))
    assert main(["flight", "fit", "hours.csv", "--count", COUNT, "--out", "model", "--no-report"]) == 0
    own = flight.load("model").network
    case = {node.name: node.edges[1] for node in own if node.edges}
    expected = own.query("flight", evidence=case)["flight"]
    run("convert model --to dne,xdsl,net,bif")
    for name in ("model/model.json", *(f"out/network.{suffix}" for suffix in ("dne", "xdsl", "net", "bif"))):
        findings = [word for node, value in case.items() for word in ("--evidence", f"{node}={value}")]
        assert main(["network", "query", name, *findings, "--out", "q", "--no-report"]) == 0
        assert json.loads(Path("q/summary.json").read_text())["beliefs"]["flight"] == pytest.approx(expected)
    name, usual = next(iter(case.items()))
    assert "training" not in cautions(run(f"query model --evidence {name}={usual}"))
    assert f"{name} = 9999 is far outside the training range" in cautions(run(f"query model --evidence {name}=9999"))
    for file in ("new.csv", "new.cas"):
        Path(file).write_text(f"IDnum,{name}\n1,{usual}\n2,9999\n3,*\n")
        assert "far outside the training range" in cautions(run(f"predict model {file} --target flight"))
        assert pl.read_csv("out/predictions.csv")["caution"].to_list() == [None, "outside training", None]


def test_convert_may_name_a_file_inside_its_result_folder():
    for _ in range(2):
        assert set(run("convert pests.toml out/x.dne --to net")["files"]) == {"x.dne", "pests.net", "summary.json"}
    assert len(network.read("out/x.dne")) == 4


def test_an_equation_that_names_a_renamed_state_is_saved_as_a_table():
    text = PESTS + '[nodes.Cold]\nstates = ["no", "yes"]\nparents = ["Cover"]\n'
    Path("cold.toml").write_text(text + "equation.text = 'Cold (Cover) = Cover == \"-5 to 0\"'")
    run("convert cold.toml cold.dne")
    assert network.read("cold.dne").query("Cold")["Cold"]["yes"] == pytest.approx(0.2)


def test_states_named_like_5_10_are_not_numbers():
    rain = network.Node("Rain", ("0_5", "5_10"), table=[0.5, 0.5], edges=(0, 5, 10))
    network.write(network.Network([rain, network.Node("Fly", ("no", "yes"), ("Rain",), np.eye(2))]), "rain.toml")
    for cells, expected in (("0_5\n5_10\n7", [0, 1, 1]), ("5\n5", [1, 1])):
        Path("rain.csv").write_text(f"Rain\n{cells}\n")
        run("predict rain.toml rain.csv --target Fly")
        assert pl.read_csv("out/predictions.csv")["P(Fly=yes)"].to_list() == expected


def test_the_demo_writes_every_report(run_examples):
    for _, out in run_examples(*(f"network-{verb}" for verb in commands_of("network"))):
        assert "<svg" in (out / "report.html").read_text(encoding="utf-8")


def test_a_network_too_large_is_refused_but_still_drawn(capsys):
    nodes = [network.Node(f"R{i}", tuple("abcd"), table=[0.25] * 4) for i in range(16)]
    table = [[[0.5, 0.5]] * 4] * 4
    pairs = [(a.name, b.name) for i, a in enumerate(nodes) for b in nodes[:i]]
    network.write(
        network.Network([*nodes, *(network.Node(a + b, ("x", "y"), (a, b), table) for a, b in pairs)]), "big.bif"
    )
    assert "the limit is 134,217,728" in refusal(capsys, "query big.bif")
    assert "drawn without beliefs" in cautions(run("show big.bif"))


CYCLE = '[nodes.A]\nstates = ["x"]\nparents = ["B"]\n[nodes.B]\nstates = ["x"]\nparents = ["A"]'
ENTITY = '<!DOCTYPE smile [<!ENTITY a "aaaa">]><smile><nodes><cpt id="&a;"/></nodes></smile>'


@pytest.mark.parametrize(
    ("name", "text", "line", "message"),
    [
        ("a.dne", "bnet A {\nnode B {\nstates = (x, y;\n};};", "show a.dne", "line 3"),
        ("a.toml", CYCLE, "show a.toml", "A -> B -> A"),
        ("a.neta", "\0", "convert a.neta --to xdsl", "save it as .dne"),
        ("a.xdsl", ENTITY, "query a.xdsl", "entit"),
        ("a.json", "{}", "show a.json", "a.json"),
        ("c.csv", "Rain,Trap\n1,empty\n2,cach", "predict pests.toml c.csv --target Risk", 'row 3, column "Trap"'),
        ("c.csv", "Rain\n\n-4", "predict pests.toml c.csv --target Risk", 'row 3, column "Rain": -4'),
        ("c.csv", "Rain\nwett", "predict pests.toml c.csv --target Risk", 'Did you mean "wet"?'),
        ("c.csv", "Risk\nlow", "predict pests.toml c.csv --target Risk", "no findings"),
        ("c.cas", "Rain Trap\nwet catch\ndry x", "learn c.cas --network pests.toml", 'line 3, column "Trap"'),
        ("c.csv", "Rain\nwet", "learn c.csv --update", "--update has no effect"),
        ("c.csv", "", "query pests.toml --evidence Rian=wet", 'Did you mean "Rain"?'),
        ("c.csv", "", "query pests.toml --evidence Trap=cach", 'Did you mean "catch"?'),
        ("c.csv", "", "query pests.toml --evidence Rain=", "No value"),
        ("c.csv", "", "show pests.toml --evidence Risk=low,Trap=catch", "impossible"),
        ("c.csv", "", "query orchard.toml --target Profit", "network decide"),
        ("c.csv", "", "decide pests.toml", "no utility node"),
        ("c.csv", "", "convert pests.toml", "Name the file to write"),
        ("c.csv", "", "convert pests.toml b.neta", "cannot be saved"),
        ("c.csv", "", "show .", "folder"),
    ],
)
def test_bad_input_is_named(capsys, name, text, line, message):
    Path(name).write_text(text)
    assert message in refusal(capsys, line)


def test_one_number_written_two_ways_is_pointed_out(tmp_path, capsys):
    (tmp_path / "c.csv").write_text("A,B\nx,1\ny,1.0\nx,2\n")
    assert main(["network", "learn", str(tmp_path / "c.csv")]) == 0
    assert 'kept apart as states: "1" and "1.0"' in capsys.readouterr().out


def test_a_second_likelihood_never_replaces_the_first(tmp_path, capsys):
    (tmp_path / "n.toml").write_text('[nodes.A]\nstates = ["x", "y"]\ntable = [0.5, 0.5]\n')
    assert main(["network", "query", str(tmp_path / "n.toml"), "--likelihood", "A=1,2", "--likelihood", "a=2,1"]) == 2
    assert "for one node" in capsys.readouterr().err
