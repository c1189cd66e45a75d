"""Names that look like formulas, markup or templates stay text in all that a command writes."""

import csv
import json
import re
import zipfile
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from propagule import InputError, network
from propagule.cli import main
from propagule.files.tables import Column, read_table

NAMES = ["=1+1", "<script>x</script>", "$x^2$ $\\q$", "{{7*7}}", 'O\'Neil "B"', "+A", "-12", "^a.*$", "_b & {0} %s"]


def table(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command, check what it wrote, and give the text of its report."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more, out="out"):
        assert main([*words.split(), *more, "--out", out]) == 0
        for path in Path(out).rglob("*.csv"):
            cells = [cell for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row]
            assert [cell for cell in cells if re.match(r"[=@]|[+-][^\d.]", cell)] == [], path
        for path in Path(out).rglob("*.xlsx"):
            with zipfile.ZipFile(path) as book:
                assert not any(b"<f>1+1" in book.read(part) for part in book.namelist()), path
        assert not any("script" in Page(path).tags for path in Path(out).rglob("*.html"))
        return Page(Path(out, "report.html")).text

    return run


def shows_all(text):
    return all(name in text for name in NAMES)


def test_rank(run):
    random = np.random.default_rng(0)
    species = [*NAMES, *(f"Aus b{number}" for number in range(20))]
    pairs = [(region, each) for region in NAMES[1:] for each in species if random.random() < 0.7]
    table("long.csv", ["region", "species"], [*pairs, *((NAMES[0], each) for each in species[-12:])])
    assert shows_all(run("rank list long.csv --method som --maps 2 --resamples 40", f"--region={NAMES[0]}", out="list"))
    assert set(NAMES) <= set(read_table("list/ranking.csv", [Column("species")]).frame["species"])
    table("wide.csv", ["region", *species], [(name, *random.integers(0, 4, len(species)).clip(0, 1)) for name in NAMES])
    assert shows_all(run("rank clusters wide.csv --method ward", f"--region={NAMES[2]}"))
    table("criteria.csv", ["species", "pathways"], [(name, 0.5) for name in NAMES])
    assert shows_all(run("rank score criteria.csv --index list/ranking.csv --weight index=1 --weight pathways=1"))
    assert read_table("out/scores.csv", [Column("index", "number")]).frame["index"].count() == len(NAMES)


def test_monitor(run):
    counts = np.random.default_rng(0).negative_binomial(2, 0.3, (len(NAMES), 12))
    table("counts.csv", ["field", "count"], [(name, n) for name, row in zip(NAMES, counts, strict=True) for n in row])
    assert shows_all(run("monitor test counts.csv --threshold 5 --k 2 --method sprt"))
    run("monitor dispersion counts.csv")
    table("groups.csv", ["group", "relative_risk", "units"], [(name, 2, 900) for name in NAMES])
    assert shows_all(run("monitor survey-size --design-prevalence 1% --risk-groups groups.csv"))
    table("surveys.csv", ["zone", "year", "inspected", "detections"], [(name, 2024, 90, 0) for name in NAMES])
    assert shows_all(run("monitor freedom surveys.csv --design-prevalence 1% --p-introduction 0.01"))


def write_network(target):
    lines = [f"title = {json.dumps(NAMES[1])}"]
    lines += [f"[nodes.Zone]\nstates = {json.dumps(NAMES)}\ntable = {[1 / len(NAMES)] * len(NAMES)}"]
    lines += [f"[nodes.{json.dumps(target)}]\nstates = {json.dumps(NAMES[:3])}\nparents = ['Zone']"]
    lines += [f"table.{json.dumps(name)} = [0.5, {n / 20}, {0.5 - n / 20}]" for n, name in enumerate(NAMES)]
    Path("net.toml").write_text("\n".join(lines), encoding="utf-8")


def test_network(run):
    target = "=<script>$\\q$"
    write_network(target)
    assert shows_all(run("network query net.toml --cases 200", out="query"))
    run("network predict net.toml query/cases.csv", f"--target={target}")
    run("network sensitivity net.toml", f"--target={target}")
    run("network learn query/cases.csv", out="learnt")
    assert set(network.read("learnt/network.toml").states("Zone")) == set(NAMES)
    run("network elicit net.toml", out="asked")
    run("network elicit net.toml --tables asked/tables.xlsx", out="answered")
    run("network convert net.toml --to dne,net,xdsl,bif,toml", out="converted")
    for path in Path("converted").glob("net.*"):
        nodes = sorted(network.read(path), key=lambda node: len(node.states))
        assert [len(node.states) for node in nodes] == [3, len(NAMES)], path


@pytest.mark.parametrize("pattern", ["*", "^a.*$"])
def test_a_node_may_be_named_like_a_pattern(run, pattern):
    write_network("ab")
    text = Path("net.toml").read_text(encoding="utf-8").replace("Zone]", f"'{pattern}']").replace("Zone", pattern)
    Path("net.toml").write_text(text, encoding="utf-8")
    run("network query net.toml --cases 200", out="query")
    for target in ("ab", pattern):
        run("network predict net.toml query/cases.csv", f"--target={target}")
        assert Path("out/predictions.csv").read_text(encoding="utf-8").startswith(f"{pattern},ab,P({target}=")
    run("network learn query/cases.csv", out="learnt")
    assert set(network.read("learnt/network.toml").states(pattern)) == set(NAMES)
    run("network learn query/cases.csv --network net.toml", out="learnt")
    run("network sensitivity net.toml", f"--target={pattern}")
    run("network elicit net.toml", out="asked")
    run("network elicit net.toml --tables asked/tables.xlsx", out="answered")
    Path("cases.cas").write_text(f"{pattern}\tab\n+A\t*\n")
    run("network predict net.toml cases.cas --target ab")
    assert read_table("out/predictions.csv", [Column("P(ab==1+1)", "number")]).frame.item() == pytest.approx(0.5)
    chances = network.read("net.toml").predict(pl.DataFrame({pattern: ["+A"], "also": [1]}), "ab")
    assert chances.row(0) == pytest.approx((0.5, 0.25, 0.25))


@pytest.mark.parametrize("pattern", ["*", "^a.*$"])
def test_a_heading_like_a_pattern_is_kept_or_refused_by_name(run, pattern):
    table("wide.csv", ["region", pattern, "ab", "c"], [("A", 1, 1, 0), ("B", 0, 1, 1), ("C", 1, 0, 1)])
    run("rank list wide.csv --method prevalence")
    assert read_table("out/ranking.csv", [Column("species")]).frame["species"].to_list() == ["c", pattern, "ab"]
    with pytest.raises(InputError, match="Rename that column"):
        read_table("wide.csv", [Column(pattern, "number")])


def test_riskmap(run):
    import pyogrio.raw

    def square(x):
        return {"type": "Polygon", "coordinates": [[[x, 0], [x + 1, 0], [x + 1, 1], [x, 1], [x, 0]]]}

    write_network("Risk")
    features = [{"type": "Feature", "properties": {"zone": n}, "geometry": square(x)} for x, n in enumerate(NAMES)]
    Path("zones.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    table("places.csv", ["name", "longitude", "latitude"], [(name, x + 0.5, 0.5) for x, name in enumerate(NAMES)])
    run("riskmap apply net.toml --target Risk --polygons zones.geojson", out="polygons")
    (package,) = Path("polygons").glob("*.gpkg")
    assert NAMES in [column.tolist() for column in pyogrio.raw.read(package)[3]]
    table("values.csv", ["zone", "value"], [(name, x) for x, name in enumerate(NAMES)])
    Path("map.toml").write_text(f"""
        title = {json.dumps(NAMES[1])}
        network = "net.toml"
        targets = ["Risk"]
        grid = {{ crs = "EPSG:3857", cell_km = 25, around = "Zone" }}
        places = {{ file = "places.csv" }}
        scenarios.other = {{ title = {json.dumps(NAMES[2])}, set = {{ Zone = "+A" }} }}
        [layers.Zone]
        kind = "regions"
        file = "zones.geojson"
        table = "values.csv"
        key = "zone"
        value = "value"
        breaks = {[x + 0.5 for x in range(len(NAMES) - 1)]}
        states = {json.dumps(NAMES)}
    """)
    assert shows_all(run("riskmap run map.toml"))
