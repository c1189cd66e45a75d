import json
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from propagule import InputError, spread
from tests.spread.simulated_invasion import START, landscape_of, records, region

SAMPLES = Path(__file__).parent / "saved_v1"
SITES, ORIGINS = region(30)


@pytest.fixture(scope="module")
def fit():
    surveys = records(landscape_of(SITES, ORIGINS))[0].with_columns(detection=pl.when(year=2012).then(0.4))
    landscape = landscape_of(SITES, ORIGINS, covariates={"Ca/Mg é": SITES["calcium"]})
    made = spread.Observations.from_frames(surveys=surveys).records(landscape, start=START)
    return spread.fit(landscape, made, effort=0.002)


@pytest.fixture(scope="module")
def incursion():
    chances = np.linspace(0, 1, len(SITES))
    mapped = spread.Suitability(np.column_stack([chances, 1 - chances]), ("low", "high"))
    options = {"ranges": {"new_sites": (0.5, 2)}, "suitability": mapped, "state_worth": (0.2, 1.0), "draws": 10}
    return spread.simulate(landscape_of(SITES, ORIGINS), chances, year=2030, **options)


def plain(value):
    if is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in fields(value) if each.name != "model"}
    return value


@pytest.mark.parametrize("kind", ["fit", "incursion"])
def test_every_field_comes_back_from_a_folder_that_was_moved(kind, request, tmp_path):
    source = request.getfixturevalue(kind)
    spread.save(source, tmp_path / "here")
    back = spread.load((tmp_path / "here").rename(tmp_path / "there"))
    np.testing.assert_equal(plain(back), plain(source))
    one, other = (spread.forecast(each, to=2032, draws=5, allow_unconverged=True) for each in (source, back))
    assert one.to_frame().equals(other.to_frame())


@pytest.mark.parametrize("name", ["fitted", "assumed"])
def test_what_version_1_saved_still_means_the_same(name):
    source, wanted = spread.load(SAMPLES / name), json.loads((SAMPLES / "hazards.json").read_text())[name]
    hazards = source.dynamics(0).hazard(np.eye(source.landscape.n_sites)[0])
    assert hazards[1:6] == pytest.approx(wanted, rel=1e-4)  # single precision


def edited(change):
    def edit(folder):
        content = json.loads((folder / "spread.json").read_bytes())
        change(content)
        (folder / "spread.json").write_text(json.dumps(content))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edited(lambda header: header.update(format_version=2)), "Upgrade Propagule"),
        (edited(lambda header: header["landscape"]["site_ids"].pop()), "does not agree"),
        (edited(lambda header: header["parameters"].pop()), "does not agree"),
        (edited(lambda header: header["fitted"]["diagnostics"].clear()), "no diagnostics"),
        (edited(lambda header: header.pop("fitted")), "neither fitted nor assumed"),
        (lambda folder: (folder / "spread.npz").write_bytes(b"PK"), "damaged, or belongs to another fit"),
        (lambda folder: (folder / "spread.npz").unlink(), "cannot be opened"),
        (lambda folder: (folder / "spread.json").write_text('{"kind": "spr'), "is damaged"),
    ],
)
def test_a_damaged_or_newer_fit_is_refused(damage, message, tmp_path):
    damage(shutil.copytree(SAMPLES / "fitted", tmp_path / "fit"))
    with pytest.raises(InputError, match=message):
        spread.load(tmp_path / "fit")


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing")
def test_arviz_opens_the_draws_and_finds_the_same_r_hat(fit, tmp_path):
    import arviz

    spread.export_draws(fit, tmp_path / "draws.nc")
    opened = arviz.from_netcdf(str(tmp_path / "draws.nc"))
    np.testing.assert_array_equal(opened.posterior["b"].sel(covariate="Ca/Mg é"), fit.chains["b_Ca/Mg é"])
    assert float(arviz.rhat(opened)["b0"]) == pytest.approx(fit.diagnostics["b0"].r_hat)
    assert float(opened.prior["b0"].mean()) == pytest.approx(fit.priors["b0"].a, abs=0.2)  # over 3 standard errors
