import datetime

import polars as pl
import pytest

from propagule.report.dossier_map import site_map
from propagule.study.briefs import brief

PREDICT = {"command": "flight predict", "answer": "Expect flight in 3 hours. More."}


def predictions(folder, days, flying, written="%Y-%m-%d %H:%M"):
    hours = [datetime.datetime(2025, 1, 1) + datetime.timedelta(hours=hour) for hour in range(24 * days)]
    columns = {
        "hour_start": [f"{hour:{written}}" for hour in hours],
        "p_flight": [0.5 * (h.hour in flying) for h in hours],
    }
    pl.DataFrame(columns).write_csv(folder / "predictions.csv")
    return folder


@pytest.mark.parametrize(
    ("days", "flying", "said"),
    [
        (30, (23, 0, 1), "On this weather, 100% of flight is from 23:00 to 02:00."),
        (30, (22, 23), "On this weather, 100% of flight is from 22:00 to 24:00."),
        (30, range(24), "On this weather, flight is spread through the day and night."),
        (30, (), "Expect flight in 3 hours."),
        (7, (22, 23), "Expect flight in 3 hours."),
    ],
)
def test_a_season_of_flight_is_told_by_its_time_of_day(tmp_path, days, flying, said):
    assert brief(predictions(tmp_path, days, flying), PREDICT) == said


def test_times_that_need_the_steps_own_settings_leave_its_own_answer(tmp_path):
    assert brief(predictions(tmp_path, 7, (22,), "%d/%m/%Y %H:%M"), PREDICT) == "Expect flight in 3 hours."


def test_the_date_line_does_not_split_the_map():
    columns = {"longitude": [179.5, -179.5], "latitude": [0.0, 0.0], "p_invaded": [0.1, 0.9]}
    figure = site_map(pl.DataFrame(columns).with_columns(known=False, searched=False))
    (west, _), (east, _) = figure.axes[0].collections[0].get_offsets()
    assert east - west == pytest.approx(111.2)
