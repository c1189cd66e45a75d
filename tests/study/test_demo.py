"""The demo's folder, and its findings against the truth of its world.

There is one world, so each finding is one trial. A bound is the finding's own stated uncertainty, widened to about
one chance in a thousand of failing, or else what a useless method would score.
"""

import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
from scipy import stats

from propagule import spread
from propagule.cli import main
from propagule.commands import TOPICS, commands_of
from propagule.study.demo import demo_folder, write_demo
from propagule.study.demo import spread as invasion
from propagule.study.demo.examples import examples
from propagule.study.demo.world import BEETLE, FLY, NEIGHBOUR
from propagule.study.pests import folder_name
from propagule.study.running import run_study

SIGMAS = 3.3


def folder(demo, pest, step):
    return demo.folder / "results/pests" / folder_name(pest.name) / step


def summary(place):
    return json.loads((place / "summary.json").read_text(encoding="utf-8"))


@pytest.fixture
def sites(demo):
    return pl.read_csv(demo.folder / "truth/sites.csv").with_columns(pl.col("beetle_invades").fill_null(9999))


def assert_expected(happened, chances):
    """For independent events."""
    assert abs(np.sum(happened) - chances.sum()) < SIGMAS * np.sqrt((chances * (1 - chances)).sum())


def assert_ranks_better_than_chance(scores, happened):
    assert stats.mannwhitneyu(scores[happened], scores[~happened], alternative="greater").pvalue < 0.001


def test_the_findings_are_printed_and_are_the_dossiers_first_page(demo):
    assert demo.printed.splitlines()[-1].replace("\\", "/") == "Dossier: demo/results/dossier.html"
    page = (demo.folder / "results/dossier.html").read_text(encoding="utf-8")
    first, study = page.partition("</header>")[0], summary(demo.folder / "results")
    assert {step["status"] for step in study["steps"]} == {"done"}
    for step in study["steps"]:
        assert step["brief"] in " ".join(demo.printed.split())
        assert step["brief"] in first
    assert (first.count("<svg"), first.count('class="plan"'), first.count("Not assessed")) == (2, 2, 0)
    assert "simulated" in first
    assert not re.search(r'<script|<link|(src|href)="(?!#|data:)', page)
    assert str(demo.folder) not in page


def test_every_hand_over_is_made(demo):
    steps = summary(demo.folder / "results")["steps"]
    read = {(step["step"], each["path"]) for step in steps for each in step["inputs"]}
    for step, source in [
        ("freedom", "@ranking/"),
        ("spread", "/risk-map/Risk_summer.tif"),
        ("incursion", "/niche/suitability.tif"),
        ("search-plan", "/spread/"),
        ("watch-plan", "/incursion/"),
        ("watch-plan", "/freedom/"),
        ("search-plan", "/flight-season/"),
        ("watch-plan", "/flight-season/"),
        ("spread", "beetle_results_2025.csv"),
        ("freedom", "fly_results_2025.csv"),
    ]:
        assert any(name == step and source in path for name, path in read), (step, source)
    freedom = summary(folder(demo, FLY, "freedom"))
    score = pl.read_csv(demo.folder / "results/ranking/ranking.csv").filter(species=FLY.name)["score"].item()
    assert freedom["p_introduction"]["value"] == pytest.approx(1 - (1 - score) ** 0.1)
    p_present = summary(folder(demo, FLY, "watch-plan"))["p_present"]
    assert p_present == pytest.approx(1 - freedom["p_all_free"] * (1 - score) ** 0.1)


def test_it_is_one_world(demo):
    records = pl.read_csv(demo.folder / "data/simulated_pest_records.csv")
    assert {BEETLE.name, FLY.name} <= set(records.filter(region=NEIGHBOUR)["species"])
    assert records.filter(region="Simland", species=BEETLE.name)["first_record"].item() == invasion.FIRST_YEAR
    assert [pest["name"] for pest in summary(demo.folder / "results")["pests"]] == [BEETLE.name, FLY.name]
    traps, past = (pl.read_csv(demo.folder / f"data/simulated_{name}.csv") for name in ("trap_hours", "past_weather"))
    assert len(traps.join(past, on=["site", "hour_start", "wind", "rain"])) == len(traps)


def test_the_ranking_foresees_the_true_arrivals(demo):
    ranking = pl.read_csv(demo.folder / "results/ranking/ranking.csv")
    arrivals = pl.read_csv(demo.folder / "truth/arrivals.csv").filter(pl.col("arrives") > 2024)
    arrived, scores = ranking["species"].is_in(arrivals["species"].to_list()).to_numpy(), ranking["score"].to_numpy()
    assert_expected(arrived, scores)
    assert_expected(arrived[:30], scores[:30])
    # So few arrive that only a loose test of the order has any power.
    assert stats.mannwhitneyu(scores[arrived], scores[~arrived], alternative="greater").pvalue < 0.05


def test_the_maps_that_spread_reads_follow_the_true_suitability(demo, sites):
    niche = spread.load(folder(demo, FLY, "incursion")).suitability.values[:, 0]
    low_risk = -spread.load(folder(demo, BEETLE, "spread")).landscape.covariates.sum(axis=1)
    for mapped, true in [(niche, sites["fly_suitability"]), (-low_risk, sites["beetle_suitability"])]:
        assert_ranks_better_than_chance(mapped, true.to_numpy() > 0.5)


def test_the_spread_fit_and_forecast_hold_the_true_invasion(demo, sites):
    fit, years = spread.load(folder(demo, BEETLE, "spread")), sites["beetle_invades"].to_numpy()
    assert fit.converged
    true = {"n_invaded": (years <= 2025).sum(), "detection": invasion.DETECTION, "c": 1}
    for name, value in (true | {"d": invasion.DISTANCE_DECAY, "e": invasion.SIZE_PULL}).items():
        low, high = np.quantile(fit.chains[name], [0.0005, 0.9995])
        assert low <= value <= high, name
    unseen = ~fit.records.detected
    assert_ranks_better_than_chance(fit.p_invaded[unseen], years[unseen] <= 2025)
    ahead = summary(folder(demo, BEETLE, "forecast"))
    sd = (ahead["invaded_q95"] - ahead["invaded_q05"]) / (2 * 1.645)
    assert abs((years <= 2030).sum() - ahead["invaded_mean"]) < SIGMAS * sd


@pytest.mark.parametrize(("pest", "step"), [(BEETLE, "search-plan"), (FLY, "watch-plan")])
def test_the_plans_keep_to_the_budget_and_trap_when_the_pest_truly_flies(demo, pest, step):
    plan = summary(place := folder(demo, pest, step))
    assert plan["cost"] <= plan["settings"]["budget"]
    weeks = pl.read_csv(demo.folder / "truth/weeks.csv").rename({f"{pest.word}_p_flight": "p"})
    stations = pl.read_csv(demo.folder / "data/simulated_sites.csv").select("site_id", "weather_site")
    visits = pl.read_csv(place / "visits.csv").join(stations, on="site_id")
    any_week = visits.join(weeks, on="weather_site")["p"]
    chosen = visits.join(weeks, on=["weather_site", "week"])["p"]
    # Weather a year ahead is a matter of luck, and the beetle's season is flat. The fly's is short.
    assert chosen.mean() > (1.5 * any_week.mean() if pest is FLY else any_week.min())


def test_the_search_plan_truly_finds_what_it_expects_and_more_than_its_rivals(demo, sites):
    plan = summary(place := folder(demo, BEETLE, "search-plan"))
    there = pl.read_csv(place / "sites.csv").join(sites, on="site_id").filter(pl.col("beetle_invades") <= 2026)
    low, high = plan["finds_interval"]
    assert abs(there["detection"].sum() - plan["expected_finds"]) < SIGMAS * (high - low) / (2 * 1.645)
    known = spread.load(folder(demo, BEETLE, "spread")).records.detected
    invaded = (sites["beetle_invades"].to_numpy() <= 2026)[~known]
    assert stats.hypergeom.sf(len(there) - 1, len(invaded), invaded.sum(), plan["sites_searched"]) < 0.001
    areas = pl.read_csv(demo.folder / "data/simulated_sites.csv")["area_ha"].to_numpy()[~known]
    assert len(there) > invaded[np.argsort(-areas)[: plan["sites_searched"]]].sum()


def test_the_plans_filled_in_are_next_years_data(demo, sites, tmp_path):
    """As the end of study.toml says to do."""
    demo.copy_to(tmp_path)
    home, rng = tmp_path / "demo", np.random.default_rng(0)
    sheet = pl.read_csv(folder(demo, BEETLE, "search-plan") / "results_sheet.csv")
    there = sheet.join(sites, on="site_id", maintain_order="left")["beetle_invades"].to_numpy() <= 2026
    found = rng.random(len(sheet)) < there * sheet["detection"].to_numpy()
    sheet.with_columns(detected=found.astype(int)).write_csv(home / "data/beetle.csv")
    clean = pl.read_csv(folder(demo, FLY, "watch-plan") / "results_sheet.csv").with_columns(detected=0)
    clean.write_csv(home / "data/fly.csv")
    text = (home / "study.toml").read_text(encoding="utf-8")
    text = text.replace('"data/{results_sheet}"]', '"data/{results_sheet}", "data/beetle.csv"]')
    text = text.replace("\n[steps.freedom]", '\n[steps.freedom]\nmore_surveys = ["data/fly.csv"]')
    text = text.replace("year = 2026", "year = 2027").replace("start = 2024", "start = 2025")
    (home / "study.toml").write_text(text, encoding="utf-8")
    study = run_study(home / "study.toml", report=False)
    assert study["complete"], [step["reason"] for step in study["steps"]]
    ran = {step["step"] for step in study["steps"] if step["status"] == "done"}
    assert ran == {"spread", "forecast", "incursion", "freedom", "search-plan", "watch-plan"}
    now, before = (
        [
            summary(root / "results/pests" / folder_name(pest.name) / step)
            for pest, step in [(BEETLE, "spread"), (FLY, "freedom")]
        ]
        for root in (home, demo.folder)
    )
    assert now[0]["sites_detected"] == before[0]["sites_detected"] + sheet.filter(found)["site_id"].n_unique()
    assert now[1]["year"] == 2026
    plan = summary(folder(demo, FLY, "watch-plan"))
    assert "takes it as exact" not in " ".join(plan["cautions"])
    assert 1 - plan["p_present"] < now[1]["p_all_free"]
    assert now[1]["p_all_free"] == pytest.approx(plan["p_all_free"], abs=0.005)  # For the draws' noise.


def test_a_second_demo_keeps_edits_and_brings_back_what_was_deleted(demo, tmp_path, capsys):
    demo.copy_to(tmp_path)
    study, forecast, records = (
        tmp_path / "demo" / name for name in ("study.toml", "data/simulated_forecast.csv", "data/simulated_sites.csv")
    )
    study.write_text(study.read_text(encoding="utf-8").replace("Orchard pests", "My pests"), encoding="utf-8")
    forecast.write_text("mine")
    records.unlink()
    assert main(["demo", str(tmp_path / "demo")]) == 0
    printed = capsys.readouterr().out
    assert "My pests" in printed
    assert "13 up to date" in printed
    assert forecast.read_text() == "mine"


def test_a_demo_without_a_study_file_is_left_alone(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "SIMULATED.txt").write_text("Everything in this folder is simulated by `propagule demo`.\n")
    write_demo(home := demo_folder(tmp_path))
    assert home == demo_folder(tmp_path) == tmp_path / "study"
    assert not any((tmp_path / "data").iterdir())
    shutil.rmtree(home / "truth")
    assert demo_folder(home) == home


def test_the_demo_does_not_write_among_other_files(tmp_path, capsys):
    (tmp_path / "thesis.docx").touch()
    for place, message in [("", "holds other files"), ("thesis.docx/demo", "cannot be written")]:
        assert main(["demo", str(tmp_path / place)]) == 2
        assert message in capsys.readouterr().err


def test_every_command_has_an_example(tmp_path):
    found = examples(tmp_path)
    for command in (command for topic in TOPICS for command in commands_of(topic).values()):
        assert found[command.name.replace(" ", "-")][-1].command == command.name
