"""`flight prepare` on a simulated year of one-minute records from 20 stations, beside polars merely reading them."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import at_most, best_of, peak_megabytes, propagule, run

STATIONS, MINUTES = 20, 365 * 1440
TOA5_HEADER = (
    '"TOA5","{}","CR1000","1","CR1000.Std.32","CPU:weather.CR1","1","Minute"\r\n'
    '"TIMESTAMP","RECORD","AirTC_Avg","RH","WS_ms_Avg","PAR_Den_Avg","Rain_mm_Tot"\r\n'
    '"TS","RN","Deg C","%","meters/second","umol/s/m^2","mm"\r\n'
    '"","","Avg","Smp","Avg","Avg","Tot"\r\n'
)
READ = (
    "import sys, polars as pl; "
    "logger = int(sys.argv[1]); "
    "[pl.read_csv(path, skip_rows=logger, skip_rows_after_header=2 * logger) for path in sys.argv[2:]]"
)


def records(rng):
    minute = np.arange(1, MINUTES + 1)
    sun = -np.cos(2 * np.pi * (minute - 30) / 1440)
    times = pl.Series(np.datetime64("2024-01-01", "us") + minute * np.timedelta64(1, "m"))
    return pl.DataFrame(
        {
            "time": times.cast(pl.String).str.head(19),
            "temp": (12 + 6 * sun + rng.normal(0, 1, MINUTES)).round(2),
            "rh": rng.uniform(30, 100, MINUTES).round(1),
            "wind": rng.gamma(2, 1.5, MINUTES).round(3),
            "par": (2000 * sun).clip(0).round(1),
            "rain": 0.2 * (rng.random(MINUTES) < 0.01),
        }
    )


def write_inputs(folder):
    """The same records as a logger file a station, and as one plain table."""
    names = [f"S{number:02}" for number in range(STATIONS)]
    (folder / "loggers").mkdir()
    pl.DataFrame({"site": names, "latitude": -43.2, "longitude": 172.6, "tz": "Pacific/Auckland"}).write_csv(
        folder / "sites.csv"
    )
    with (folder / "plain.csv").open("wb") as plain:
        for number, name in enumerate(names):
            frame = records(np.random.default_rng(number))
            frame.select(pl.lit(name).alias("site"), pl.all()).write_csv(plain, include_header=not number)
            with (folder / "loggers" / f"{name}.dat").open("wb") as logger:
                logger.write(TOA5_HEADER.format(name).encode())
                logger.flush()
                frame.insert_column(1, pl.int_range(pl.len()).alias("record")).write_csv(
                    logger, include_header=False, quote_style="non_numeric", line_terminator="\r\n"
                )


def check(hours):
    """The first station's hours, against plain reshaping of its minutes."""
    minutes, own = records(np.random.default_rng(0)), hours.filter(pl.col("site") == "S00")
    assert len(hours) == STATIONS * MINUTES // 60
    for column, name, summary in (("temp_max", "temp", np.max), ("wind", "wind", np.mean), ("rain", "rain", np.sum)):
        np.testing.assert_allclose(own[column], summary(minutes[name].to_numpy().reshape(-1, 60), axis=1), atol=1e-7)


def european(folder):
    """The plain table with semicolons, decimal commas and the day first."""
    table = pl.scan_csv(folder / "plain.csv", try_parse_dates=True)
    table.sink_csv(folder / "european.csv", separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")
    command = ["flight", "prepare", "--weather", folder / "european.csv", "--sites", folder / "sites.csv"]
    command += ["--weather-tz", "UTC+12", "--workers", 1, "--out", folder / "hours"]
    ours, _ = best_of(lambda: propagule(*command))
    check(pl.read_csv(folder / "hours/hours.csv"))
    print(f"prepare, semicolons and the day first, 10.5 million rows, with its report: {ours:.3g} s")
    at_most("prepare, semicolons, memory", peak_megabytes("-m", "propagule", *command), "MB", target=2000)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder)
        for label, weather in (("20 TOA5 files", folder / "loggers"), ("one plain table", folder / "plain.csv")):
            files = sorted(weather.iterdir()) if weather.is_dir() else [weather]
            command = ["flight", "prepare", "--weather", weather, "--sites", folder / "sites.csv"]
            command += ["--weather-tz", "UTC+12", "--workers", 1, "--out", folder / "hours"]
            reading, _ = best_of(lambda: run(sys.executable, "-c", READ, int(weather.is_dir()), *files))  # noqa: B023
            ours, _ = best_of(lambda: propagule(*command))  # noqa: B023
            check(pl.read_csv(folder / "hours/hours.csv"))
            print(f"prepare, {label}, 10.5 million rows, with its report: {ours:.3g} s; polars reads {reading:.3g} s")
            at_most(f"prepare, {label}", ours / reading, "times the reading", target=3)
            at_most(f"prepare, {label}, memory", peak_megabytes("-m", "propagule", *command), "MB", target=2000)
        european(folder)


if __name__ == "__main__":
    main()
