"""What a new user's first tries with real tables ran into."""

import numpy as np
import polars as pl
import pytest

from propagule.cli import main


@pytest.fixture
def said(tmp_path, capsys):
    def said(command, text, options="", *, status):
        (tmp_path / "t.csv").write_text(text)
        assert main([*command.split(), str(tmp_path / "t.csv"), *options.split()]) == status
        return "".join(capsys.readouterr())

    return said


def test_a_region_with_only_absences_is_not_taken_for_a_misspelling(said):
    text = "region,species,status\nFiji,a,absent\nMali,a,present\nChad,b,present"
    assert "No species counts as present in Fiji" in said("rank list", text, "--region fiji", status=2)


def test_one_count_a_visit_points_to_wider_groups(said):
    assert "--by" in said("monitor dispersion", "field,bout,count\nA,1,3\nA,2,9\nB,1,0\nB,2,4", status=2)


def test_codes_that_were_taken_as_amounts_are_named(said):
    random = np.random.default_rng(0)
    columns = {"presence": np.arange(200) // 160, "cover": random.integers(1, 6, 200), "rain": random.random(200)}
    text, options = pl.DataFrame(columns).write_csv(), "--presence presence --features l"
    assert "taken as amounts: cover." in said("riskmap niche", text, options, status=0)
    assert "taken as amounts" not in said("riskmap niche", text, f"{options} --categorical cover", status=0)


def test_percentages_are_proportions(said):
    text = "year,inspected,detections,method_sensitivity\n2024,100,0,{}"
    options = "--design-prevalence 1% --p-introduction 0.01"
    answers = {said("monitor freedom", text.format(cell), options, status=0) for cell in ("80%", "0.8")}
    assert len(answers) == 1
