"""What the map beside each pest's findings shows, from the tables of its spread step and its plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from propagule.files.columns import Column
from propagule.files.output import read_summary
from propagule.study.briefs import PLAN_COMMAND, result_table

if TYPE_CHECKING:
    from propagule.report.page import Chart

_SPREAD_COMMANDS = ("spread forecast", "spread simulate", "spread fit")
_SITE = Column("site_id")


def overview_map(out: Path, steps: Sequence[Mapping[str, Any]]) -> Chart | None:
    """The map for one pest's steps, or None if no spread step has a result."""
    finished = [step for step in steps if "answer" in step]
    spread = [step for name in _SPREAD_COMMANDS for step in finished if step["command"] == name]
    for plan in (step for step in finished if step["command"] == PLAN_COMMAND):
        for source in (step for step in spread if step["folder"] in _built_on(plan)):
            # A forecast from the plan's own fit can show the year of the survey.
            shown = next((step for step in spread if source["folder"] in _built_on(step)), source)
            return _map(out / shown["folder"], out / plan["folder"])
    return _map(out / spread[0]["folder"], None) if spread else None


def _built_on(step: Mapping[str, Any]) -> set[str]:
    return {str(PurePosixPath(each["path"][1:]).parent) for each in step["inputs"] if each["path"][0] == "@"}


def _map(spread: Path, plan: Path | None) -> Chart:
    import polars as pl

    from propagule.report.dossier_map import site_map
    from propagule.report.page import Chart

    numbers = ("longitude", "latitude", "x_km", "y_km", "first_detected", "p_invaded_now")
    sites = result_table(spread / "sites.csv", _SITE, *(Column(name, "number", required=False) for name in numbers))
    summary, survey_year = read_summary(spread), plan and read_summary(plan)["year"]
    sites, year = sites.rename({"p_invaded_now": "p_invaded"}), summary.get("until")
    if year is None:
        year = min(max(survey_year or summary["to"], summary["from"] + 1), summary["to"])
        chances = result_table(spread / "forecast.csv", _SITE, Column("year", "integer"), Column("p_invaded", "number"))
        sites = sites.drop("p_invaded").join(chances.filter(year=year), on="site_id", maintain_order="left")
    chosen = result_table(plan / "sites.csv", _SITE)["site_id"].to_list() if plan else []
    sites = sites.with_columns(searched=pl.col("site_id").is_in(chosen), known=pl.col("first_detected").is_not_null())
    given = f", if the pest entered in {summary['from']}" if summary["basis"] == "assumed" else ""
    rings = f" Rings are the sites to search in {survey_year}." * bool(plan)
    return Chart(site_map(sites), f"The chance that each site is invaded by {year}{given}.{rings}")
