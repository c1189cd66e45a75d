"""For the survey and degree-day examples: Simland's own orchard moth, and fruit inspected for the fly."""

from __future__ import annotations

import numpy as np
import polars as pl

from propagule.study.demo.flight import weather
from propagule.study.demo.world import Files

WEATHER, CURVE = "simulated_daily_weather.csv", "simulated_emergence.csv"
GROUPS, SURVEYS = "simulated_risk_groups.csv", "simulated_surveys.csv"
K = 2.5
"""The past trap counts in files/ were drawn from negative binomials with this k, and means from 0.5 to 15."""


def _daily_weather() -> pl.DataFrame:
    """Five whole years and the spring of a sixth at the coolest station, whose logger fails for two days."""
    date, temp = pl.col("date"), pl.col("temp_max")
    days = weather().filter(site="S3").group_by(date=pl.col("hour_start").dt.date(), maintain_order=True)
    logger_down = date.is_between(pl.date(2026, 4, 11), pl.date(2026, 4, 12))
    return days.agg(temp_min=temp.min(), temp_max=temp.max()).filter(date <= pl.date(2026, 5, 25), ~logger_down)


def _emergence() -> pl.DataFrame:
    heat = np.arange(0, 951, 25)
    return pl.DataFrame({"degree_days": heat, "emerged": (1 - np.exp(-(((heat - 110).clip(0) / 290) ** 2))).round(3)})


def inputs() -> Files:
    groups = {"group": ["Port", "Valley", "Hills"], "relative_risk": [8, 3, 1], "units": [400, 2600, 9000]}
    return {
        WEATHER: _daily_weather(),
        CURVE: _emergence(),
        GROUPS: pl.DataFrame(groups),
    }
