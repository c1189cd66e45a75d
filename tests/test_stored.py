"""What version 1 saved, from simulated data, opens in every later release. Never rewrite the files in saved_v1/.

The samples of a single flight model, of sampling plans and of spread models lie with their topics' tests.
"""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest
import rasterio

from propagule import InputError, flight, network
from propagule.cli import main
from propagule.commands.riskmap.map_file import read_map_file
from propagule.files.ranked_pest import read_ranked_pest
from propagule.study.reading import read_study
from propagule.web.runs import Runs
from propagule.web.scouting import StoredEntries


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_samples(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "saved_v1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_learnt_network():
    net = network.read("map/network.toml")
    assert net.query("Fly", evidence={"Rain": 80, "Hygiene": "left"})["Fly"]["many"] == pytest.approx(0.7595134674)
    assert net["Rain"].experience == 1020
    assert network.export(net, ".toml").text.startswith("format_version = 1\n")


def test_a_map_file_and_a_class_raster():
    assert main(["riskmap", "run", "map/map.toml", "--out", "mapped", "--no-report"]) == 0
    with rasterio.open("mapped/Fly.tif") as raster:
        many = raster.read(3)[0]
    # The saved rows for dry and for wet, averaged over Hygiene. They are copied to five digits.
    expected = [0.69325 * 0.01896 + 0.30675 * 0.37869, 0.69325 * 0.19097 + 0.30675 * 0.75951]
    assert many == pytest.approx(expected, abs=1e-5)


def test_a_set_of_flight_models_predicts_and_is_relearnt():
    dusk = pl.DataFrame({"since_sunset": [30.0]})
    chances = {model.count: model.predict(dusk).to_frame()["p_flight"][0] for model in flight.load_all("species")}
    assert chances == pytest.approx({"early": 0.333703, "late": 0.289192}, abs=1e-6)  # As printed at the time.
    earlier = pl.read_parquet("species/early/training.parquet")
    earlier.head(240).with_columns(pl.col("hour_start").dt.offset_by("1y")).write_parquet("new.parquet")
    assert main(["flight", "update", "species/early", "new.parquet", "--out", "updated", "--no-report"]) == 0
    assert flight.load("updated").hours == 480 + 240


def test_a_ranking():
    pest = read_ranked_pest(Path("ranking"), "Inventrix sim253")
    assert (pest.region, pest.p_arrival, pest.forecast_years) == ("Simland", 0.318995645, (2025, 2034))


def test_the_workbench_s_entries_and_runs():
    assert StoredEntries.read(Path("scouting.json")).entries.fields[0].bouts[0].counts == ["3", "", "7"]
    runs = Runs(Path("runs"))
    shutil.copy("run.json", "runs/.records/1-monitor-design.json")
    assert [(run.command, run.status) for run in runs.all()] == [("monitor design", "done")]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("map/network.toml", network.read),
        ("map/map.toml", read_map_file),
        ("study.toml", read_study),
        ("species/species.json", lambda path: flight.load_all(path.parent)),
        ("ranking/summary.json", lambda path: read_ranked_pest(path.parent, "Inventrix sim253")),
        ("scouting.json", StoredEntries.read),
    ],
)
def test_a_newer_version_is_refused(name, read):
    path = Path(name)
    read(path)
    path.write_text(re.sub(r'(format_version"?\s*[:=]\s*)1', r"\g<1>2", path.read_text(encoding="utf-8")), "utf-8")
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        read(path)
