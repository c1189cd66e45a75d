import json

import numpy as np
import polars as pl
import pytest
import shapely

from propagule.cli import main
from propagule.study.demo import world
from tests.riskmap.gis import DEGREES, read_raster, write_geojson, write_raster

RAIN = np.arange(24, dtype=np.float32).reshape(DEGREES.shape)
HOST = (np.arange(24).reshape(DEGREES.shape) % 2 * 10 + 1).astype(np.uint8)
NETWORK = """
nodes.Rain = { states = ["high", "medium", "low"], table = [20, 30, 50] }
nodes.Host = { states = ["crop", "bare"], table = [50, 50] }
[nodes.Presence]
states = ["no", "yes"]
parents = ["Host"]
table = { crop = [20, 80], bare = [90, 10] }
[nodes.Risk]
states = ["low", "high"]
parents = ["Presence", "Rain"]
table.no = { high = [1, 0], medium = [1, 0], low = [1, 0] }
table.yes = { high = [10, 90], medium = [50, 50], low = [80, 20] }
"""
MAP = """
network = "net.toml"
targets = ["Presence", "risk"]
data_folder = "gis"
mask = "land"
grid = { like = "host.tif" }
seasons = { wet = [12, 1], dry = [7] }
places = { points = { Town = [120.7, -20.2] } }
scenarios.soaked.set = { Rain = "high" }
scenarios.doubled.layers = { Rain = "more_rain" }

[layers]
land = { kind = "area", file = "land.geojson" }
Host = { file = "host.tif", codes = { bare = 1, crop = [11, 12] } }
Rain = { file = "rain.tif", statistic = "sum", terciles = "all" }
more_rain = { kind = "formula", formula = "2 * Rain" }
"""
P_PRESENT = np.where(HOST == 11, 0.8, 0.1)[:, :5]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the map file with some text replaced. Gives its summary, or its message if it refuses."""
    study = tmp_path / "my study"
    (study / "gis").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    (study / "net.toml").write_text(NETWORK)
    write_raster(study / "gis/rain.tif", [RAIN + month for month in range(1, 13)])
    write_raster(study / "gis/host.tif", HOST)
    write_raster(study / "gis/shares.tif", np.float32([RAIN, 100 - RAIN]), names=["bare", "crop"])
    write_geojson(study / "gis/land.geojson", [shapely.box(119, -23, 122.1, -19)])

    def with_changes(*pairs, encoding="utf-8"):
        text = MAP
        for old, new in zip(pairs[::2], pairs[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (study / "map.toml").write_text(text, encoding=encoding)
        status = main(["riskmap", "run", "my study/map.toml", "--out", "out", "--json", "--no-report"])
        printed = capsys.readouterr()
        assert status in (0, 2)
        return printed.err if status else json.loads(printed.out)

    return with_changes


def test_every_season_and_scenario_by_hand(run):
    summary = run(encoding="utf-16")
    rain = {"wet": 2 * RAIN + 13, "dry": RAIN + 7}
    cuts = np.percentile(list(rain.values()), [33, 67])
    for season, total in rain.items():
        for suffix, values in {"": total, "_doubled": 2 * total, "_soaked": total + 999}.items():
            expected = P_PRESENT * np.take([0.2, 0.5, 0.9], np.digitize(values, cuts, right=True))[:, :5]
            np.testing.assert_allclose(read_raster(f"out/Risk_{season}{suffix}.tif")[1], expected, rtol=1e-6)
    # Neither the seasons nor the scenarios can reach this target.
    assert [name for name in summary["maps"] if name.startswith("Presence")] == ["Presence"]
    assert [summary["maps"]["Risk_dry_soaked"][key] for key in ("season", "scenario")] == ["dry", "soaked"]
    assert pl.read_csv("out/places.csv")["P(Presence=yes)"][0] == pytest.approx(0.8)
    assert {"rain.tif", "land.geojson", "net.toml"} <= {each["path"].rpartition("/")[2] for each in summary["inputs"]}


def test_soft_evidence(run):
    run('file = "host.tif", codes = { bare = 1, crop = [11, 12] }', 'file = "shares.tif", soft = "marginal"')
    np.testing.assert_allclose(read_raster("out/Presence.tif")[1], 0.8 - 0.007 * RAIN[:, :5], rtol=1e-6)


def test_missing_cells_are_counted_and_a_cell_with_no_data_has_no_class(run):
    summary = run('file = "host.tif", codes', 'file = "host.tif", nodata = 1, codes')
    assert pl.read_csv("out/layers.csv").filter(layer="Host")["missing"].item() == 12
    assert (read_raster("out/Presence_class.tif") == 0).sum() == 12
    assert any("Host in 12" in caution for caution in summary["cautions"])


def test_all_faults_of_the_file_come_at_once(run):
    message = run("targets", "target", "statistic", "statistc", "2 * Rain", "2 * Rian", "land.geojson", "lands.geojson")
    for part in ['mean "targets"', "targets is missing", 'mean "statistic"', 'mean "Rain"', "lands.geojson"]:
        assert part in message


def test_faults_of_several_layers_come_at_once(run):
    message = run('"host.tif", codes', '"rain.tif", codes', '"rain.tif", statistic', '"host.tif", statistic')
    assert 'Layer "Host" (rain.tif) has 12 bands' in message
    assert 'Layer "Rain" (host.tif) has 1 band' in message


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "\nHost =",
            "\nHosts =",
            'layers.Hosts is not the name of a node, and nothing else uses it. Did you mean "Host"',
        ),
        ("[11, 12]", "12", 'Layer "Host" has codes with no state'),
        (", codes = { bare = 1, crop = [11, 12] }", "", "nothing says which of its values mean crop and bare"),
        ("bare = 1", "bear = 1", 'Did you mean "bare"'),
        ('Rain = "high"', 'Rain = "hihg"', 'Did you mean "high"'),
        ('"risk"]', '"rsk"]', 'Did you mean "Risk"'),
        ("2 * Rain", "2 * more_rain", "more_rain needs more_rain"),
        ("2 * Rain", "2 *", "cannot be read"),
        ('"2 * Rain"', '"2 * Rain", terciles = "all"', "has classes, but is not the name of a node"),
        ("seasons = { wet = [12, 1], dry = [7] }", "", "there are no [seasons]"),
        ("dry = [7]", "dry = [13]", "seasons.dry is 13: it should be less than or equal to 12"),
        ('"rain.tif"', '{ wet = "rain.tif" }', "the seasons are wet and dry"),
        ('kind = "area"', 'kind = "area", mask = "Rain"', "changes with the season"),
        ('mask = "land"', "mask = land", "line 5"),
        ('like = "host.tif"', 'crs = "EPSG:3577", cell_km = 10', "extent"),
        ('like = "host.tif"', "crs = 3577, cell_km = 10, bounds = [0, -3e6, 1e5, -2.9e6]", "does not overlap"),
        ('like = "host.tif"', 'like = "host.tif", cell_degrees = "x"', "grid.cell_degrees is 'x'"),
        ('kind = "area"', 'kind = "area", grid = { lik = 1 }', 'Did you mean "like"'),
        ("[layers]\n", '[layers]\ntitle = "x"\n', "layers.title is 'x'"),
        ("[120.7, -20.2]", "[-20.2, 120.7]", "longitude"),
        ('"gis"', '"data"', "no folder"),
        ('"net.toml"', '"nets.toml"', "nets.toml"),
        ("scenarios.soaked", "scenarios.Baseline", "always made"),
    ],
)
def test_bad_input(run, old, new, message):
    assert message in run(old, new)


def test_the_demo_finds_its_simulated_niche_and_moves_it_with_the_climate(run_examples, tmp_path):
    [(summary, out)] = run_examples("riskmap-run")
    celsius, rain, niche, warmer = (
        read_raster(out / f"layers/{name}.tif")
        for name in ("yearly_temperature", "yearly_rain", "Niche", "Niche_warmer")
    )
    best, moist = world.BEETLE.best_celsius, rain > world.BEETLE.least_rain_mm + 100
    assert niche[(abs(celsius - best) < 1) & moist].mean() > 0.9
    assert niche[celsius < best - 5].mean() < 0.05
    cool = (abs(celsius - (best - 4)) < 0.5) & moist
    assert warmer[cool].mean() > niche[cool].mean()
    assert summary["niches"]["Niche"]["threshold"] == summary["niches"]["Niche_warmer"]["threshold"]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("The layers", "The niche Niche", "Sensitivity of", "Spring, wet everywhere"))
    assert str(tmp_path) not in page
