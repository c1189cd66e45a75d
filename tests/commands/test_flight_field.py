"""`flight prepare`, and `flight predict` on raw weather."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from propagule import InputError, flight, parallel, report
from propagule.cli import main
from propagule.commands.flight.prepare import Prepare, prepare
from propagule.files import weather as weather_files
from propagule.files import weather_blocks
from propagule.flight.clocks import MINUTE, Zone
from propagule.flight.sun import Place
from propagule.flight.unsupplied import worst_case

PLACE = Place(-43.17, 172.57, Zone.named("Pacific/Auckland"))
SITES = pl.DataFrame({"site": ["A"], "latitude": -43.17, "longitude": 172.57, "tz": "Pacific/Auckland"})
HERE = ["--latitude", -43.17, "--longitude", 172.57, "--tz", "Pacific/Auckland"]
VALUES = ["temp_max", "temp_range", "rh", "wind", "par", "rain"]
TOA5 = (
    '"TOA5","A","CR1000","1","OS","CPU:w.CR1","1","Table"\r\n'
    '"TIMESTAMP","RECORD","AirTC_Avg","RH","WS_Avg","PAR_Den_Avg","Rain_mm_Tot"\r\n'
    '"TS","RN","Deg C","%","meters/second","umol/s/m^2","mm"\r\n'
    '"","","Avg","Smp","Avg","Avg","Tot"\r\n'
)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(SITES, "sites.csv")


def simulated(start="2025-07-01T12:00", days=2, step=10, zone=PLACE.zone):
    """Weather from an instant in UTC, with times on the clock of `zone`."""
    rng, count = np.random.default_rng(0), days * 1440 // step
    utc = np.datetime64(start, "us") + np.arange(1, count + 1) * step * MINUTE
    spells = np.interp(np.arange(count) * step / 1440, np.arange(days + 1), rng.normal(0, 3, days + 1))
    return pl.DataFrame(
        {
            "site": "A",
            "time": zone.clock(utc),
            "temp": (15 + 5 * np.cos(PLACE.hour_angle(utc) - 0.6) + spells + rng.normal(0, 0.3, count)).round(2),
            "rh": rng.uniform(40, 100, count).round(1),
            "wind": rng.gamma(4, 0.7, count).round(2),
            "par": (2000 * np.sin(np.radians(PLACE.elevation(utc)))).clip(0).round(),
            "rain": 0.2 * (rng.random(count) < 0.1),
        }
    )


def by_reshaping(weather, per_hour=6):
    temp, rh, wind, par, rain = (column.to_numpy().reshape(-1, per_hour) for column in weather[:, 2:])
    return np.column_stack([temp.max(1), np.ptp(temp, 1), rh.mean(1), wind.mean(1), par.mean(1), rain.sum(1)])


def write(frame, path, **options):
    frame.write_csv(path, **{"datetime_format": "%Y-%m-%d %H:%M"} | options)
    return path


def toa5(weather, header=TOA5):
    rows = weather.select(pl.col("time").dt.strftime("%F %T"), pl.int_range(pl.len()), pl.exclude("site", "time"))
    return header + rows.write_csv(include_header=False, quote_style="non_numeric", line_terminator="\r\n")


def save(text, path="a.dat"):
    Path(path).write_bytes(text.encode())
    return path


def run(*words):
    return main(["flight", *map(str, words)])


def cautions(folder="h"):
    return " ".join(json.loads(Path(folder, "summary.json").read_bytes())["cautions"])


def prepared(weather, *more):
    assert run("prepare", "--weather", weather, "--sites", "sites.csv", "--out", "h", "--no-report", *more) == 0
    return pl.read_csv("h/hours.csv")


def assert_hours(found, weather):
    # Hourly values are rounded to 8 decimals.
    np.testing.assert_allclose(found[VALUES].to_numpy(), by_reshaping(weather), atol=1e-7)


@pytest.fixture
def refused(capsys):
    def check(pattern, *words):
        assert run(*words) == 2
        assert re.search(pattern, capsys.readouterr().err, re.DOTALL)

    return check


@pytest.fixture
def unprepared(refused):
    return lambda pattern, weather, *more: refused(
        pattern, "prepare", "--weather", weather, "--sites", "sites.csv", *more
    )


def test_every_form_of_the_same_records_gives_the_same_hours(monkeypatch):
    monkeypatch.setattr(weather_blocks, "_BLOCK_BYTES", 1000)
    weather = simulated()
    plain = prepared(write(weather, "w.csv"))
    assert_hours(plain, weather)
    assert plain.select("hour_start", "day_of_year", "coverage").row(0) == ("2025-07-02 00:00", 183, 1)
    european = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M"}
    apart = weather.with_columns(date=pl.col("time").dt.date(), time=pl.col("time").dt.strftime("%H:%M"))
    in_utc = simulated(zone=Zone.named("UTC"))
    for file in (
        save(toa5(weather)),
        save(toa5(weather).replace(",", "\t").replace('"', ""), "resaved.dat"),
        save(toa5(weather).replace("\r\n", "\r\n\r\n", 1), "spaced.dat"),
        write(weather, "european.csv", **european),
        write(weather.sample(fraction=1, shuffle=True, seed=0), "shuffled.csv"),
        write(apart, "apart.csv"),
        write(in_utc, "z.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ"),
        write(in_utc.rename({"time": "Time (UTC)"}), "utc.csv"),
        write(weather.with_columns(pl.col("time") - pl.duration(minutes=10)).rename({"time": "hour_start"}), "s.csv"),
    ):
        assert_frame_equal(prepared(file), plain)


@pytest.mark.parametrize(
    "form",
    [
        {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M"},
        {"separator": "\t", "datetime_format": "%-m/%-d/%Y %-I:%M %p"},
        {"separator": ";", "datetime_format": "%Y-%m-%dT%H:%M+12:00"},
    ],
)
def test_other_separators_and_orders_of_dates_are_read_in_blocks(form, monkeypatch):
    monkeypatch.setattr(weather_blocks, "_BLOCK_BYTES", 10_000)
    monkeypatch.delattr(weather_files, "read_weather_table")
    weather = simulated(days=6)
    found = prepared(write(weather, "w.csv", **form))
    assert_hours(found, weather)
    assert found["hour_start"].gather([0, -1]).to_list() == ["2025-07-02 00:00", "2025-07-07 23:00"]


def test_a_later_block_cannot_change_the_decimal_mark_and_a_doubtful_one_is_asked_for(monkeypatch, unprepared):
    monkeypatch.setattr(weather_blocks, "_BLOCK_BYTES", 1000)
    text = simulated().write_csv(separator=";", decimal_comma=True, datetime_format="%F %R")
    unprepared("one decimal mark", save(f"{text}A;2025-07-04 00:10;1.5;50;1;0;0\n", "w.csv"))
    unprepared("--decimal", save("time;temp;wind\n2025-07-04 00:10;1;1.250\n", "w.csv"))
    unprepared("--date-order", save("time;temp\n03/04/2025 00:10;1,5\n", "w.csv"))


def test_what_a_heading_says_of_its_times_and_units_is_heeded():
    weather = simulated()
    plain, eastern = prepared(write(weather, "w.csv")), simulated(zone=Zone.named("UTC-5"))
    earlier = weather.with_columns(pl.col("time") - pl.duration(minutes=10))
    faster = weather.with_columns(pl.col("wind") * 3.6)
    for arguments in (
        [write(eastern.rename({"time": "Date Time, GMT-05:00"}), "a.csv")],
        [write(eastern.rename({"time": "Zeit (UTC-5)"}), "b.csv"), "--column", "time=Zeit (UTC-5)"],
        [save(toa5(simulated(zone=Zone.named("UTC")), TOA5.replace('"TS"', '"UTC"')))],
        [write(earlier.rename({"time": "Interval start"}), "c.csv"), "--column", "time=Interval start"],
        [write(faster.rename({"wind": "Mast speed km/h"}), "d.csv"), "--column", "wind=Mast speed km/h"],
    ):
        assert_frame_equal(prepared(*arguments), plain)


def test_rain_that_adds_up_through_each_day_is_not_added_up_again(unprepared):
    showers = simulated(days=8).with_columns(pl.col("rain") * (pl.col("time").dt.hour() > 15))
    totals = showers.with_columns(pl.col("rain").cum_sum().over(pl.col("time").dt.date()))
    unprepared("running total", write(totals, "w.csv"))


def test_python_takes_polars_and_pandas_with_or_without_a_zone():
    weather = simulated()
    zoned = pd.DataFrame(simulated(zone=Zone.named("UTC")).to_dict(as_series=False))
    zoned["time"] = zoned["time"].dt.tz_localize("UTC")
    found = flight.prepare(weather, SITES)
    assert_hours(found.to_frame(), weather)
    assert_frame_equal(flight.prepare(zoned, pd.DataFrame(SITES.to_dict(as_series=False))).hours, found.hours)
    assert report.figure(found).axes


def test_sites_are_kept_apart_whatever_the_workers():
    write(pl.concat([SITES, SITES.with_columns(site=pl.lit("Ōtaki"))]), "sites.csv")
    one, other = simulated(), simulated().with_columns(pl.col("temp") + 5, site=pl.lit("Ōtaki"))
    file = write(pl.concat([one, other]).sort("time", "site"), "w.csv")
    found = prepared(file, "--workers", 2)
    assert_hours(found, pl.concat([one, other]))
    assert_frame_equal(prepared(file, "--workers", 1), found)


def test_a_cluster_is_sent_the_sites_but_no_file_to_open():
    class Cluster(parallel.Pool):
        def starter(self, work):
            start = super().starter(work)
            return lambda job: sent.append(job) or start(job)

    sent = []
    write(pl.concat([SITES, SITES.with_columns(site=pl.lit("B"))]), "sites.csv")
    files = [write(simulated().with_columns(site=pl.lit(name)), f"{name}.csv") for name in "AB"]
    settings = Prepare(weather=files, sites="sites.csv")
    with ThreadPoolExecutor(1) as executor, parallel.sent_to(Cluster(executor, 1)):
        prepare(settings)
    assert [job.name for job in sent] == ["A", "B"]


def test_overlapping_downloads_count_once_and_a_clash_is_refused(tmp_path, unprepared):
    weather = simulated()
    (tmp_path / "logger").mkdir()
    first, second = toa5(weather[:200]), toa5(weather[100:])
    save(first, "logger/1.dat"), save(second, "logger/2.dat")
    assert_hours(prepared("logger"), weather)
    assert_hours(prepared(save(first + second)), weather)
    save(toa5(weather[100:].with_columns(pl.col("temp") + 1)), "logger/2.dat")
    unprepared("1.dat and 2.dat: two records for 2025-07-02 16:50 disagree", "logger")


def test_a_logger_s_hourly_table_does_not_double_the_rain_of_its_finer_one():
    weather = simulated()
    hourly = weather[5::6].with_columns(rain=by_reshaping(weather)[:, 5])
    assert_hours(prepared(f"{save(toa5(weather))},{save(toa5(hourly), 'b.dat')}"), weather)


def test_a_change_of_step_is_no_gap():
    found = flight.prepare(pl.concat([simulated(step=5), simulated("2025-07-03T12:00", step=15)]), SITES).hours
    # Only the day of the change, in UTC, has records of both steps.
    assert (found["coverage"] == 1).sum() >= len(found) - 12
    assert found["step_minutes"].unique().sort().to_list() == [5, 15]


@pytest.mark.parametrize("code", ['"NAN"', "-7999", "7999", "-6999", '"INF"', "-INF", ""])
@pytest.mark.parametrize("separator", ",\t")
def test_error_codes_are_missing(code, separator):
    rows = [f'"2025-07-02 0{i // 2}:{i % 2 * 3}0:00",{i},' for i in range(1, 5)]
    values = ["10,50,1,0,0.2", ",".join([code] * 5), ",".join([code] * 5), ",".join([code] * 5)]
    text = TOA5 + "".join(f"{row}{each}\r\n" for row, each in zip(rows, values, strict=True))
    found = prepared(save(text.replace(",", separator))).select("temp_max", "rh", "wind", "par", "rain", "coverage")
    assert found.rows() == [(10, 50, 1, 0, 0.2, 0.5), (None, None, None, None, None, 0)]
    assert ("error codes" in cautions()) == (code not in ('"NAN"', ""))


def test_a_gap_has_missing_rain_and_its_coverage():
    found = prepared(write(simulated().filter(~pl.int_range(pl.len()).is_between(6, 14)), "w.csv"))
    assert found["coverage"][:4].to_list() == [1, 0, 0.5, 1]
    assert found["rain"].is_null()[:4].to_list() == [False, True, False, False]
    assert prepared("w.csv", "--min-coverage", 0.6)["rain"].null_count() == 2


@pytest.mark.parametrize("lost", [3, 12, 30, 45])
def test_a_cut_off_last_line_is_left_out(lost):
    weather = simulated().with_columns(rain=pl.lit(1.25))
    found = prepared(save(toa5(weather)[:-lost]))
    assert found.select("rain", "coverage").row(-1) == (6.25, 0.8333)
    assert "cut off" in cautions()


def test_stated_units_are_converted(unprepared):
    weather = simulated()
    other = weather.with_columns(pl.col("temp") * 1.8 + 32, pl.col("wind") * 3.6, pl.col("rain") / 25.4)
    header = TOA5.replace("Deg C", "Deg F").replace("meters/second", "km/h").replace('"mm"', '"inches"')
    text = other.write_csv(datetime_format="%F %R").split("\n", 1)
    for arguments in (
        [save(toa5(other, header))],
        [write(other.rename({"temp": "Temperature (°F)", "wind": "wind_kmh", "rain": "Rain [in]"}), "named.csv")],
        [save(f"{text[0]}\n,,°F,%,km/h,,in\n{text[1]}", "row.csv")],
        [write(other, "bare.csv"), "--unit", "temp=F", "--unit", "wind=km/h", "--unit", "rain=in"],
    ):
        assert_hours(prepared(*arguments), weather)
    unprepared("too warm for degrees Celsius.*--unit temp=F", "bare.csv")
    unprepared('"furlongs" is not a unit of wind speed', save(toa5(weather, TOA5.replace("meters/second", "furlongs"))))
    unprepared("--unit rh=fraction", write(weather.with_columns(pl.col("rh") / 100), "w.csv"))


def test_no_time_zone_is_asked_for(unprepared):
    write(simulated(), "w.csv"), write(SITES.drop("tz"), "sites.csv")
    unprepared("gives no time zone", "w.csv")
    write(SITES.with_columns(tz=None), "sites.csv")
    unprepared("sites.csv, row 2: the time zone is missing", "w.csv")


@pytest.mark.parametrize(
    ("start", "clock", "message"),
    [
        ("2025-04-04T12:00", ["02:00+13:00", "02:00+12:00"], "showed 2025-04-06 02:00 twice.*--weather-tz UTC\\+12:00"),
        ("2024-09-27T12:00", ["01:00", "03:00"], "skipped.*--weather-tz UTC\\+12:00"),
    ],
)
def test_a_clock_change_gives_real_hours_or_a_question(start, clock, message, unprepared):
    weather = simulated(start)
    local = prepared(write(weather, "w.csv"))
    assert_hours(local, weather)
    assert " ".join(clock) in " ".join(local["hour_start"].str.slice(11))
    assert set(local["since_sunset"].diff()[1:].filter(local["since_sunset"][1:] > 0)) == {60}
    standard = save(toa5(simulated(start, zone=Zone.named("UTC+12"))))
    unprepared(message, standard)
    assert_frame_equal(prepared(standard, "--weather-tz", "UTC+12"), local)


def test_a_logger_on_standard_time_in_summer_is_noticed():
    file = save(toa5(simulated("2025-01-10T12:00", days=4, zone=Zone.named("UTC+12"))))
    prepared(file)
    assert re.search(r"stay on standard time.*light peaks 1.\d hours before", cautions())
    prepared(file, "--weather-tz", "UTC+12")
    assert not cautions()


def test_hours_follow_the_local_clock_in_a_zone_off_the_hour():
    sites = SITES.with_columns(latitude=27.7, longitude=85.3, tz=pl.lit("Asia/Kathmandu"))
    weather = simulated("2025-07-01T18:15", step=5, zone=Zone.named("UTC"))
    found = flight.prepare(weather, sites, weather_tz="UTC").to_frame()
    assert str(found["hour_start"][0]) == "2025-07-02 00:00:00"
    np.testing.assert_allclose(found[VALUES].to_numpy(), by_reshaping(weather, 12), atol=1e-7)


def test_hourly_readings_give_the_warmer_end_and_no_range():
    weather = simulated(step=60)
    found = flight.prepare(weather, SITES).to_frame()
    assert "temp_range" not in found.columns
    np.testing.assert_array_equal(found["temp_max"][1:], np.maximum(weather["temp"][1:], weather["temp"][:-1]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w[::144], "24 hours apart"),
        (lambda w: w.with_columns(site=pl.lit("B")), '"B" is not in the table of sites'),
        (lambda w: w.with_columns(air_temp="temp").rename({"temp": "temperature"}), "could each be the temperature"),
        (lambda w: w.drop("time"), "is a header with time"),
        (lambda w: w.clear(), "no records"),
        (lambda w: w.with_columns(temp=w["temp"].cast(str).scatter(3, "warm")), 'row 5, column "temp": "warm"'),
    ],
)
def test_unusable_weather_is_refused(change, message, unprepared):
    unprepared(message, write(change(simulated()), "w.csv"))


def test_traps_are_added_up_and_faults_left_out(unprepared):
    write(simulated(), "w.csv")
    rows = ["A,02 01:00,1,2,", "A,02 01:00,2,3,ok", "A,02 02:00,1,0,jammed", "A,02 02:00,2,7,", "A,02 03:00,1,,"]
    rows += ["A,02 03:00,2,1,", "A,02 04:00,1,0,", "A,02 05:00,1,0,", "A,09 00:00,1,4,no"]
    text = "site,hour_start,trap,sp1,fault\n" + "\n".join(rows).replace("A,", "A,2025-07-")
    faults = save("site,start,end\nA,2025-07-02 04:40,2025-07-02 05:00\n", "faults.csv")
    found = prepared("w.csv", "--catches", save(text, "traps.csv"), "--faults", faults)
    assert found.select(pl.col("hour_start").str.slice(8), "traps", "sp1", "coverage").rows() == [
        ("02 01:00", 2, 5, 1),
        ("02 03:00", 2, None, 1),
        ("02 05:00", 1, 0, 1),
        ("09 00:00", 1, 4, 0),
    ]
    assert len(pl.read_csv("h/faults.csv")) == 2
    unprepared("row 11.*given before", "w.csv", "--catches", save(f"{text}\nA,2025-07-02 05:00,1,0,", "traps.csv"))
    unprepared("not on the hour", "w.csv", "--catches", save(text.replace("05:00", "05:30"), "traps.csv"))
    unprepared("-4 is below 0", "w.csv", "--catches", save(text.replace(",4,", ",-4,"), "traps.csv"))


@pytest.fixture(scope="module")
def season():
    """A southern summer of weather, and the catches of a night flier that likes warmth."""
    weather = simulated("2024-11-30T11:00", days=80)
    hours = flight.prepare(weather, SITES).hours
    rate = np.exp(-(((hours["since_sunset"] - 60) / 120) ** 2) - ((hours["temp_max"] - 19) / 5) ** 2)
    rate *= 2 + 3 * hours["temp_range"]
    rng = np.random.default_rng(1)
    return weather, hours.select("site", "hour_start", sp1=rng.poisson(rate), sp2=rng.poisson(rate / 2))


def test_a_list_of_catches_alone_is_refused_until_its_other_hours_are_explained(season):
    weather, catches = season
    listed = catches.filter(pl.col("sp1") + pl.col("sp2") > 0)
    with pytest.raises(InputError, match=r"nearly every row has a catch.*--unlisted zero"):
        flight.prepare(weather, SITES, listed)
    assert len(flight.prepare(weather, SITES, listed, unlisted="untrapped").hours) == len(listed)
    whole = catches.filter(pl.col("hour_start").is_between(*listed["hour_start"].gather([0, -1])))
    assert_frame_equal(flight.prepare(weather, SITES, listed, unlisted="zero").hours[catches.columns], whole)


def test_a_catch_of_several_hours_is_never_taken_as_one_hour_s(season, unprepared):
    weather, catches = season
    with pytest.raises(InputError, match="hardly any two rows are an hour apart"):
        flight.prepare(weather, SITES, catches[::24])
    rows = [f"2025-07-02 {a},2025-07-02 {b},{n}" for a, b, n in [("01:00", "02:00", 1), ("02:00", "05:30", 9)]]
    text = "\n".join(["start,end,sp1", *rows, "2025-07-02 07:00,2025-07-02 08:00,2"])
    found = prepared(write(simulated(), "w.csv"), "--catches", save(text, "t.csv"), "--unlisted", "zero")
    assert found.select(pl.col("hour_start").str.slice(11), "sp1").rows() == [("01:00", 1), ("06:00", 0), ("07:00", 2)]
    assert "row 3: this catch is not of one hour" in cautions()
    unprepared("no catch is of one hour", "w.csv", "--catches", save(f"start,end,sp1\n{rows[1]}", "t.csv"))


def test_species_in_one_column_are_not_mixed(unprepared):
    text = "hour_start,species,count\n2025-07-02 01:00,ater,1\n2025-07-02 02:00,ferus,0"
    unprepared("several species in one column", write(simulated(), "w.csv"), "--catches", save(text, "t.csv"))


def test_a_fault_that_ends_on_a_date_lasts_through_it():
    weather = simulated(days=3)
    catches = write(flight.prepare(weather, SITES).hours.select("hour_start", sp1=0), "t.csv")
    faults = save("start,end\n2025-07-02,2025-07-03\n", "f.csv")
    assert (
        prepared(write(weather, "w.csv"), "--catches", catches, "--faults", faults)["hour_start"][0]
        == "2025-07-04 00:00"
    )


def test_implausible_catches_are_listed_and_kept_unless_asked(season):
    weather, catches = season
    hours = flight.prepare(weather, SITES).hours
    odd = [hours["par"].arg_max(), hours["temp_max"].arg_min()]
    assert flight.prepare(weather, SITES, catches).suspects.is_empty()
    catches = catches.with_columns(catches["sp1"].clone().scatter(odd, 1))
    found = flight.prepare(weather, SITES, catches)
    assert set(found.suspects["hour_start"]) == set(hours["hour_start"][odd])
    assert {reason[:10] for reason in found.suspects["reason"]} == {"in dayligh", "far colder"}
    assert found.hours["sp1"][odd].to_list() == [1, 1]
    assert flight.prepare(weather, SITES, catches, drop_suspects=True).hours["sp1"].null_count() == 2


@pytest.fixture(scope="module")
def fitted(season, tmp_path_factory):
    folder, (weather, catches) = tmp_path_factory.mktemp("field"), season
    tables = {"weather": weather, "sites": SITES, "catches": catches}
    flags = [word for name, table in tables.items() for word in (f"--{name}", write(table, folder / f"{name}.csv"))]
    assert run("prepare", *flags, "--season-start", "07-01", "--out", folder / "h") == 0
    assert run("fit", folder / "h/hours.csv", "--count", "sp1,sp2", "--out", folder / "both", "--no-report") == 0
    return folder


def test_raw_weather_gives_the_chances_of_its_prepared_hours(fitted):
    model, hours = flight.load(fitted / "both/sp1"), pl.read_csv(fitted / "h/hours.csv")
    assert {"day_of_year", "temp_range"} <= set(model.predictors)
    assert hours["day_of_year"].diff().min() == 0
    assert run("predict", fitted / "both/sp1", fitted / "weather.csv", *HERE, "--out", "p", "--no-report") == 0
    np.testing.assert_array_equal(pl.read_csv("p/hours.csv")["p_flight"], model.predict(hours).p_flight)
    np.testing.assert_array_equal(pl.read_csv("p/predictions.csv")["p_flight"][::6], model.predict(hours).p_flight)


def test_an_hourly_forecast_keeps_its_rows_and_marks_windows(fitted, tmp_path):
    forecast = simulated("2026-01-10T11:00", days=3, step=60).drop("site", "par").with_row_index("note")
    forecast = forecast.filter(pl.col("note") != 34).sample(fraction=1, shuffle=True, seed=0)
    assert run("predict", fitted / "both/sp1", write(forecast, "f.csv"), *HERE, "--out", "p") == 0
    rows, hours, windows = (
        pl.read_csv(f"p/{n}.csv", try_parse_dates=True) for n in ("predictions", "hours", "windows")
    )
    assert rows.columns == [*forecast.columns, "hour_start", "p_flight", "call", "caution"]
    assert rows["note"].to_list() == forecast["note"].to_list()
    assert (rows["time"] - rows["hour_start"]).dt.total_hours().unique().to_list() == [1]
    assert hours.select(pl.col("day_of_year").min(), pl.col("temp_range").count()).row(0) == (376, 0)
    assert "cannot give temp_range" in cautions("p")
    # A window holds every hour from its start to its end, so none spans the gap.
    clear = [hour for start, end in windows["start", "end"].rows() for hour in pd.date_range(start, end, freq="h")[:-1]]
    assert len(clear) > 24
    assert clear == hours.filter(pl.col("call") == "no flight")["hour_start"].to_list()
    assert "no-flight window</text>" in (tmp_path / "p/report.html").read_text(encoding="utf-8")


def test_a_no_flight_call_holds_for_every_value_of_what_the_forecast_lacks(fitted):
    model, hours = flight.load(fitted / "both/sp1"), pl.read_csv(fitted / "h/hours.csv").head(72)
    grids = (np.linspace(0, 4, 41), (0, 100, 2000))
    tried = np.max(
        [model.predict(hours.with_columns(temp_range=a, par=b)).p_flight for a, b in product(*grids)], axis=0
    )
    lacking = [name for name in ("temp_range", "par") if name in model.predictors]
    assert (worst_case(model, hours, lacking, np.ones(72, bool)) >= tried - 1e-12).all()
    weather = simulated("2026-01-10T11:00", days=10, step=60)
    found, given = (
        flight.predict_weather(model, each, SITES) for each in (weather, weather.with_columns(temp_range=3))
    )
    clear = found.calls == "no flight"
    assert model.threshold.clears(given.p_flight[clear]).all()
    assert 0 < clear.sum() < model.threshold.clears(found.p_flight).sum() - 1


def test_a_gap_in_a_forecast_is_never_called_no_flight(fitted):
    weather = simulated("2026-01-10T11:00").with_columns(pl.when(pl.int_range(pl.len()) % 6 < 3).then("temp"))
    assert "no flight" not in flight.predict_weather(flight.load(fitted / "both/sp1"), weather[:-3], SITES).calls


def test_each_site_has_its_own_windows(fitted):
    model, weather = flight.load(fitted / "both/sp1"), simulated("2026-01-10T11:00", step=60)
    tables = (pl.concat([each, each.with_columns(site=pl.lit("B"))]) for each in (weather, SITES))
    alone, both = (flight.predict_weather(model, *given).windows() for given in ((weather, SITES), tables))
    assert alone["hours"].max() > 6
    assert_frame_equal(both, pl.concat([alone, alone.with_columns(site=pl.lit("B"))]))


def test_a_forecast_that_states_its_offset_above_the_header_is_read_in_it(fitted):
    local, utc = (simulated("2026-01-10T11:00", step=60, zone=z).drop("site") for z in (PLACE.zone, Zone.named("UTC")))
    above = "latitude,longitude,utc_offset_seconds\n-43.2,172.6,0\n\n"
    files = {"p": write(local, "f.csv"), "q": save(above + utc.write_csv(datetime_format="%FT%R"), "g.csv")}
    for out, file in files.items():
        assert run("predict", fitted / "both/sp1", file, *HERE, "--out", out, "--no-report") == 0
    assert_frame_equal(pl.read_csv("p/hours.csv"), pl.read_csv("q/hours.csv"))


def test_several_species_share_one_table(fitted):
    forecast = write(simulated("2026-01-10T11:00", step=60), "f.csv")
    for model, out in (("both", "p"), ("both/sp2", "q")):
        assert run("predict", fitted / model, forecast, "--sites", "sites.csv", "--out", out, "--no-report") == 0
    assert (
        pl.read_csv("p/predictions.csv")["p_flight_sp2"].to_list()
        == pl.read_csv("q/predictions.csv")["p_flight"].to_list()
    )


def test_a_category_comes_from_the_weather_or_the_sites(fitted):
    hours = pl.read_csv(fitted / "h/hours.csv").with_columns(lure=pl.lit("new"))
    both = pl.concat([hours, hours.with_columns(site=pl.lit("B"), lure=pl.lit("old"), sp1=pl.col("sp1") // 4)])
    model, weather = flight.fit(both, count="sp1", categories=["lure"]), simulated("2026-01-10T11:00")
    new, old = (flight.predict_weather(model, weather, SITES.with_columns(lure=pl.lit(x))) for x in ("new", "old"))
    assert new.p_flight.sum() > 1.5 * old.p_flight.sum()
    own = flight.predict_weather(model, weather.with_columns(lure=pl.lit("old")), SITES)
    np.testing.assert_array_equal(own.p_flight, old.p_flight)
    with pytest.raises(InputError, match='needs "lure"'):
        flight.predict_weather(model, weather, SITES)


@pytest.mark.parametrize(
    "meaning", [pl.col("day_of_year") - 181, pl.col("since_sunset") + 60, pl.col("since_sunset") / 60]
)
def test_a_predictor_that_meant_something_else_in_training_is_not_derived(meaning, fitted, refused):
    write(pl.read_csv(fitted / "h/hours.csv").with_columns(meaning), "own.csv")
    assert run("fit", "own.csv", "--count", "sp1", "--out", "m", "--no-report") == 0
    refused("with another meaning", "predict", "m", write(simulated("2026-01-10T11:00", step=60), "f.csv"), *HERE)


def test_a_southern_season_is_not_applied_in_the_north(fitted, refused):
    model, forecast = fitted / "both/sp1", write(simulated("2026-01-10T11:00", step=60).drop("site"), "f.csv")
    refused("other side of the equator", "predict", model, forecast, "--latitude", 43.17, *HERE[2:])
    for latitude, far in ((-36, False), (-10, True)):
        assert run("predict", model, forecast, "--latitude", latitude, *HERE[2:], "--out", "p", "--no-report") == 0
        assert ("differ in length" in cautions("p")) == far


def test_a_raw_forecast_needs_its_place_and_zone(fitted, refused):
    model, forecast = fitted / "both/sp1", write(simulated(step=60), "f.csv")
    refused("Raw weather.*--latitude, --longitude and --tz", "predict", model, forecast)
    refused("time zone is never guessed", "predict", model, forecast, *HERE[:4])
    once = simulated("2025-04-04T12:00", step=60).unique("time", maintain_order=True)
    refused("showed 2025-04-06 02:00 twice", "predict", model, write(once, "f.csv"), *HERE)


def test_a_ready_table_is_taken_as_it_is_with_or_without_a_place(fitted):
    model, hours = fitted / "both/sp1", write(pl.read_csv(fitted / "h/hours.csv").head(50), "ready.csv")
    for out, place in (("p", []), ("q", HERE)):
        assert run("predict", model, hours, *place, "--out", out, "--no-report") == 0
    assert_frame_equal(pl.read_csv("p/predictions.csv"), pl.read_csv("q/predictions.csv"))


def test_a_forecast_without_times_has_no_windows_but_a_figure(fitted):
    forecast = flight.load(fitted / "both/sp1").predict(pl.read_csv(fitted / "h/hours.csv").head(30))
    assert forecast.windows().is_empty()
    keys = pl.read_csv(fitted / "h/hours.csv", try_parse_dates=True).head(30).select("hour_start")
    assert replace(forecast, keys=keys).windows()["hours"].sum() == (forecast.calls == "no flight").sum()
    assert report.figure(forecast).axes
