import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
import shapely
from pyogrio import raw
from pyproj import CRS, Transformer

from propagule import report, spread
from propagule.cli import main
from propagule.files.map_output import write_cog
from propagule.riskmap.grid import Grid
from tests.spread.simulated_invasion import LAST, START, UNTIL, landscape_of, records, region

SITES, ORIGINS = region()
SURVEYS, LIST = records(landscape_of(SITES, ORIGINS))
UTM = "EPSG:26915"
REGION = "--sites sites.csv --size area --origins origins.csv --travellers people"
QUICK = f"--start {START} --effort 0.001 --no-report --out fit"
FIT = f"fit {REGION} --surveys surveys.csv {QUICK}"
SIMULATE = f"simulate {REGION} --entry 003,004 --start 2030 --to 2032 --new-sites 0.5,2 --draws 100 --out s"


def run(line):
    return main(["spread", *line.split()])


def write(**tables):
    for name, frame in tables.items():
        frame.write_csv(f"{name}.csv")


def summary(folder):
    with folder.joinpath("summary.json").open(encoding="utf-8") as file:
        return json.load(file)


def changed(frame, column, row, value):
    return frame.with_columns(frame[column].clone().scatter(row, value))


def in_degrees(frame):
    to = Transformer.from_crs(UTM, 4326, always_xy=True)
    east, north = to.transform(1000 * frame["x_km"].to_numpy(), 1000 * frame["y_km"].to_numpy())
    return frame.drop("x_km", "y_km").with_columns(longitude=east, latitude=north)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(sites=SITES, origins=ORIGINS, surveys=SURVEYS, listed=LIST)
    return tmp_path


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spread")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        named = SITES.with_columns(name=pl.lit("=<b>$x$</b>"))
        write(sites=changed(named, "calcium", 5, None), origins=ORIGINS, surveys=SURVEYS)
        options = f"--surveys {folder}/surveys.csv --start {START} --until {UNTIL} --covariates calcium --model gravity"
        assert run(f"fit {REGION} {options} --prior c=1 --out fit") == 0
    return folder / "fit"


def test_a_fit_converges_and_says_what_it_did(fitted):
    found, page = summary(fitted), (fitted / "report.html").read_text(encoding="utf-8")
    assert (found["r_hat_max"] < 1.01, found["ess_min"] > 400, found["parameters"]["c"]["sd"]) == (True, True, 0)
    cautions = " ".join(found["cautions"])
    assert '"calcium" is missing at 1 of 120 sites' in cautions
    assert f"Records after {UNTIL}, left out: {(SURVEYS['year'] > UNTIL).sum()}" in cautions
    assert "found nothing at a site already found invaded" in cautions
    assert (page.count("<svg"), "<b>$" in page) == (4, False)
    assert fitted.parent.name not in page + (fitted / "spread.json").read_text(encoding="utf-8")


@pytest.mark.parametrize("crs", [None, UTM])
def test_a_moved_fit_gives_the_forecast_as_a_table_and_as_a_map(crs, fitted, here):
    shutil.copytree(fitted, "moved")
    assert run(f"forecast moved --to 2018 --draws 100 --out f {f'--crs {crs} --no-report' if crs else ''}") == 0
    table = pl.read_csv("f/forecast.csv", schema_overrides={"site_id": str})
    wanted = spread.forecast(spread.load(fitted), to=2018, draws=100)
    assert table.equals(wanted.to_frame())
    assert table.columns[:4] == ["site_id", "year", "p_invaded", "p_detected"]
    about, _, shapes, columns = raw.read("f/forecast.gpkg")
    mapped = dict(zip(about["fields"], columns, strict=True))
    np.testing.assert_array_equal(mapped["p_invaded_2018"], table.filter(year=2018)["p_invaded"])
    np.testing.assert_allclose(shapely.get_coordinates(shapely.from_wkb(shapes)), SITES[:, 1:3].to_numpy() * 1000)
    assert about["crs"] == crs if crs else "Undefined" in about["crs"]
    assert any("no coordinate system" in each for each in summary(here / "f")["cautions"]) == (crs is None)
    assert report.figure(wanted).axes[0].get_title("left") == "By the end of 2017"


def test_an_unconverged_fit_gives_no_forecast_unless_the_user_insists(here, capsys):
    assert run(FIT) == 0
    assert run("forecast fit --to 2021 --out f") == 2
    assert "--allow-unconverged" in capsys.readouterr().err
    assert run("forecast fit --to 2021 --draws 100 --allow-unconverged --no-report --out f") == 0
    assert "has not converged" in summary(here / "f")["cautions"][0]


def test_an_interrupted_fit_leaves_the_earlier_one_whole(fitted, here, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    shutil.copytree(fitted, "fit")
    monkeypatch.setattr("propagule.spread.export_draws", interrupt)
    assert run(FIT) == 1
    assert all((here / "fit" / file.name).read_bytes() == file.read_bytes() for file in fitted.iterdir())


def test_a_later_season_comes_back_as_another_file(here):
    (here / "results.csv").write_text(
        "site_id,zone,year,detection,detected\n110,n,2020,0.25,no\n111,n,2020,0.9,3\n112,n,2020,0.9,\n113,n,2020,,0\n"
    )
    assert run(FIT.replace("surveys.csv", "surveys.csv,results.csv")) == 0
    seen = spread.load("fit").records
    assert (seen.until, seen.stated_misses[-1, 110], seen.detected[111]) == (2020, 0.75, True)
    assert np.flatnonzero(seen.blanks[-1]).tolist() == [113]
    assert any("is empty in 1 row (4)" in each for each in summary(here / "fit")["cautions"])


def test_degrees_and_road_distances_give_the_distances_of_the_projection():
    straight = landscape_of(SITES, ORIGINS).distance_km()
    write(sites=in_degrees(SITES), origins=in_degrees(ORIGINS))
    assert run(SIMULATE + " --no-report") == 0
    # A sphere is within 0.4% of the ellipsoid here.
    np.testing.assert_allclose(spread.load("s").landscape.distance_km(), straight, rtol=0.004)
    assert raw.read("s/forecast.gpkg")[0]["crs"] == "EPSG:4326"
    pairs = SITES.select("site_id").join(ORIGINS.select("origin_id"), how="cross", maintain_order="left_right")
    write(origins=ORIGINS.drop("x_km", "y_km"), routes=pairs.with_columns(km=straight.ravel(), trips=1).reverse())
    assert run(SIMULATE + " --no-report --road-distances routes.csv") == 0
    np.testing.assert_allclose(spread.load("s").landscape.distance_km(), straight)
    assert run(SIMULATE.replace("--travellers people", "--trips routes.csv --no-report")) == 0
    assert spread.load("s").landscape.travellers.tolist() == [120] * 4


def test_covariates_can_be_transformed():
    assert run(f"{FIT} --covariates calcium>0,log(area)") == 0
    wanted = np.column_stack([SITES["calcium"] > 0, np.log(SITES["area"])])
    np.testing.assert_allclose(spread.load("fit").landscape.covariates, (wanted - wanted.mean(0)) / wanted.std(0))


def risk_map(path, bands, **form):
    """Four cells over the sites. The north-west has no data."""
    grid = Grid(CRS(UTM), 400_000, 5_100_000, 50_000, 50_000, 2, 2)
    high = np.array([[np.nan, 0.1], [0.4, 0.9]], dtype=np.float32)
    write_cog(path, grid, [(grid.whole, np.array([high, 1 - high][: len(bands)]))], bands=bands, **form)
    return high[(SITES["y_km"] <= 5050).cast(int), (SITES["x_km"] >= 450).cast(int)]


def test_a_risk_map_is_read_as_probabilities_with_its_gaps(here):
    high = risk_map(here / "Risk.tif", ["high", "low"])
    assert run(f"{FIT} --suitability Risk.tif --crs {UTM}") == 0
    landscape, gaps = spread.load("fit").landscape, np.isnan(high)
    assert (landscape.covariate_names, landscape.covariate_gaps) == (("P(low)",), (gaps.sum(),))
    assert np.corrcoef(landscape.covariates[~gaps, 0], high[~gaps])[0, 1] == pytest.approx(-1)
    write(sites=in_degrees(SITES), origins=in_degrees(ORIGINS))
    assert run(f"{SIMULATE} --suitability Risk.tif") == 0
    assumed = spread.load("s")
    np.testing.assert_array_equal(assumed.suitability.values[:, 0], high)
    assert assumed.state_worth == (0.75, 0.25)


@pytest.mark.parametrize(
    ("bands", "form", "options", "message"),
    [
        (["index"], {}, "", "with --crs"),
        (["index"], {}, "--crs EPSG:26912", "covers none of the sites"),
        (["index"], {}, "--crs EPSG:4326", "is in degrees"),
        (["class"], {"legend": {1: "low"}}, f"--crs {UTM}", "only the likeliest class"),
        (["oak", "ash"], {}, f"--crs {UTM}", "has the states oak and ash"),
    ],
)
def test_a_map_that_cannot_be_used_is_refused(bands, form, options, message, here, capsys):
    risk_map(here / "map.tif", bands, **form)
    assert run(f"{SIMULATE} --suitability map.tif {options}") == 2
    assert message in capsys.readouterr().err


def test_a_simulation_from_another_pest_is_labelled_and_can_be_forecast_further(fitted, here):
    assert run(SIMULATE.replace("--new-sites 0.5,2", f"--like {fitted} --no-report")) == 0
    assert run("forecast s --to 2032 --draws 100 --no-report --out f") == 0
    assert (here / "f/forecast.csv").read_bytes() == (here / "s/forecast.csv").read_bytes()
    for found in summary(here / "s"), summary(here / "f"):
        assert (found["basis"], "another pest's fit" in found["cautions"][0]) == ("assumed", True)


def test_a_backtest_scores_the_later_detections(here):
    line = f"backtest {REGION} --detections listed.csv --start {START} --until {UNTIL} --effort 0.003 --draws 100"
    assert run(f"{line} --out b") == 0
    found = summary(here / "b")
    assert (found["detections"], found["to"]) == ((LIST["year"] > UNTIL).sum(), LAST)
    assert set(found["scores"]) == {"model", "logistic", "size", "nearest", "constant"}
    assert (here / "b/report.html").read_text(encoding="utf-8").count("<svg") == 3


@pytest.mark.parametrize(
    ("tables", "line", "message"),
    [
        ({"surveys": changed(SURVEYS, "site_id", 8, "7")}, FIT, 'surveys.csv, row 10: site "7" .* Did you mean "007"'),
        ({"sites": changed(SITES, "site_id", 9, "002")}, FIT, 'sites.csv, rows 4 and 11: site_id "002" is repeated'),
        ({"origins": changed(ORIGINS, "origin_id", 1, "A")}, FIT, "origins.csv, rows 2 and 3"),
        ({"surveys": SURVEYS.with_columns(detected=0)}, FIT, "No site was found invaded"),
        ({"sites": changed(SITES, "area", [3, 6], 0)}, FIT, "row 5.*--size-offset. So too in row 8"),
        ({"origins": ORIGINS.with_columns(SITES[:4, 1:3])}, FIT, "--distance-offset-km"),
        (
            {
                name: in_degrees(t).rename({"longitude": "x_km", "latitude": "y_km"})
                for name, t in (("sites", SITES), ("origins", ORIGINS))
            },
            FIT,
            "look like degrees",
        ),
        ({"sites": in_degrees(SITES)}, FIT, "of two kinds"),
        ({"sites": changed(SITES, "y_km", 0, None)}, FIT, 'row 2, column "y_km": the coordinate is missing'),
        ({"surveys": changed(SURVEYS, "year", 8, None)}, FIT, "row 10.*the year is missing"),
        ({"surveys": changed(SURVEYS, "year", 8, 20011)}, FIT, "row 10.*above 9999"),
        ({"surveys": changed(SURVEYS, "detected", 8, -1)}, FIT, "row 10.*below 0"),
        ({"sites": changed(SITES, "calcium", 0, -9999)}, f"{FIT} --covariates calcium", "row 2.*mean no data"),
        ({}, f"{FIT} --covariates log(calcium)", r"log\(calcium\) has no value here"),
        ({}, f"{FIT} --covariates calcum", 'Did you mean "calcium"'),
        ({}, FIT.replace("--surveys", "--detections"), "Give the file as --surveys"),
        ({}, FIT.replace("surveys.csv", "surveys.csv,./surveys.csv"), "given twice"),
        ({}, FIT.replace("--surveys surveys.csv", ""), "There are no records"),
        ({}, f"{FIT} --size site_id", "holds ids"),
        ({}, f"{FIT} --start 2005", "Set --start to 2010"),
        ({}, f"{FIT} --prior d=wide", "Give a number, uniform"),
        ({"r": pl.DataFrame({"origin_id": "A", "site_id": "000", "km": 3})}, f"{FIT} --road-distances r.csv", "479 of"),
        ({}, FIT.replace("fit", "backtest", 1) + f" --until {LAST}", "nothing after 2019"),
        ({}, FIT.replace("fit", "backtest", 1) + f" --until {UNTIL} --to 2025", "the records end in 2019"),
        ({}, SIMULATE.replace("004", "400"), '--entry "400" is not a site_id'),
        ({}, "forecast sites.csv --to 2030", "not a spread model"),
    ],
)
def test_bad_input_is_named(tables, line, message, capsys):
    write(**tables)
    assert run(line) == 2
    assert re.search(message, capsys.readouterr().err)
