"""The commands that make risk lists, and test them on the past."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.rank.inputs import Loaded, MethodSettings, load
from propagule.commands.rank.robustness import AnyMethod
from propagule.commands.settings import Listed

if TYPE_CHECKING:
    from propagule.rank import Backtest, Ranking
    from propagule.report.page import Report

WORKBOOK = "ranking.xlsx"


class _Targets(MethodSettings):
    region: str | None = Field(None, description="The region, or several with commas between; by default all.")
    together: str | None = Field(
        None,
        title="Name for the regions together",
        description="A name, such as EU, under which those regions are one target.",
    )
    top: int = Field(100, ge=1, title="Length of the list", description="The length of the short list.")
    covariates: Path | None = Field(
        None,
        title="Traits of the regions",
        description="Table of region and any number columns, such as climate, for the hazard to learn from.",
    )
    trade: Path | None = Field(None, description="Table of exporter, importer and volume, likewise.")


class ListSpecies(_Targets):
    """Rank the species that a region lacks by how likely they are to come next."""

    MAIN = ("region", "top", "covariates", "trade")

    method: AnyMethod | None = Field(
        None,
        description="By default the hazard, a ten-year probability, if first-record years allow it, and otherwise the "
        "blend. The paper's methods are som, som-online, kmeans and the trees. Only the hazard gives probabilities.",
    )
    resamples: int = Field(
        100, ge=40, le=10_000, description="Resamples of the regions, for the rank intervals in one region's report."
    )


class ReplayThePast(_Targets):
    """Make the lists as they would have been in the past, and count the later arrivals that they held."""

    MAIN = ("region", "top", "cutoffs", "covariates")

    method: Listed[AnyMethod] = Field(
        (),
        description="Methods to test, with commas between; by default hazard, blend and som. A single SOM and "
        "prevalence are always added.",
    )
    cutoffs: Listed[Annotated[int, Field(ge=1000, le=9999)]] = Field(
        (),
        title="Years to rank at",
        description="Years to rank at; by default the starts of the last three fully reported decades.",
    )


def _job(settings: _Targets, loaded: Loaded) -> dict[str, Any]:
    """The arguments that a list and its back-test share."""
    from propagule.files.checklists.covariates import read_covariates

    return settings.model_dump(include={"together", "seed", "workers"}) | {
        "records": loaded.presence,
        "regions": settings.region,
        "covariates": read_covariates(settings.covariates, settings.trade, settings.reading),
        "tuning": settings.tuning,
    }


def _figures(ranking: Ranking) -> dict[str, Any]:
    import numpy as np

    from propagule.rank.hazard import HORIZON
    from propagule.rank.presence import FEW_SPECIES

    regions = np.array(ranking.regions)
    figures: dict[str, Any] = {
        "method": ranking.method,
        "score_is_probability": ranking.is_probability and not ranking.understated.all(),
        "horizon_years": HORIZON if ranking.is_probability else None,
        "forecast_years": ranking.window,
        "targets": regions,
        "targets_with_understated_probability": regions[ranking.understated],
        "targets_with_few_species": regions[ranking.presence.richness[list(ranking.targets)] <= FEW_SPECIES],
    }
    if hazard := ranking.hazard:
        figures |= {
            "arrivals_trained_on": hazard.arrivals,
            "records_complete_until": hazard.lag.complete_until,
            "recalibration_slopes": hazard.slopes and hazard.slopes._asdict(),
        }
    if ranking.clustering:
        figures["quantisation_error"] = ranking.clustering.quantisation_error
    return figures


def list_species(settings: ListSpecies) -> Output:
    from propagule.rank import rank_species
    from propagule.rank.evidence import headed, reasons, within_set
    from propagule.rank.statements import ranking_answer, ranking_cautions

    loaded = load(settings, settings.region)
    job = _job(settings, loaded)
    ranking = rank_species(method=settings.method, **job)
    answer = ranking_answer(ranking, settings.top)
    cautions = [*ranking_cautions(ranking, settings.top), *loaded.cautions]
    short_list = reasons(ranking, settings.top)
    tables = {"ranking": ranking.to_frame(), "reasons": short_list, "regions": ranking.regions_frame()}
    if settings.together:
        tables["within"] = within_set(ranking)
    if ranking.clustering:
        tables["donors"] = ranking.clustering.donors()

    def workbook(path: Path) -> None:
        from propagule.files.ranking_workbook import MOST_ROWS, write_workbook

        top = min(settings.top, MOST_ROWS // len(ranking.targets))
        lists = headed(short_list.filter(short_list["rank"] <= top), ranking)
        regions = headed(tables["regions"].rename({"species": "held"}), ranking)
        percentages = [lists.columns[3]] if ranking.is_probability else []
        sheets = {f"Top {top}": lists, "Regions": regions}
        write_workbook(path, sheets=sheets, notes=[answer, *cautions], percentages=percentages)

    def report() -> Report:
        from propagule.rank.dossier import dossier
        from propagule.report.rank.lists import list_report

        checks = {name: job[name] for name in ("covariates", "tuning", "seed", "workers")}
        return list_report(dossier(ranking, top=settings.top, resamples=settings.resamples, **checks), short_list)

    return Output(
        answer=answer,
        cautions=cautions,
        figures=_figures(ranking) | loaded.figures(),
        tables=tables,
        files={WORKBOOK: workbook},
        report=report,
        inputs=loaded.files,
    )


def _test_figures(test: Backtest) -> dict[str, Any]:
    figures = {
        "cutoffs": test.cutoffs,
        "targets": test.targets,
        "records_complete_until": test.lag.complete_until,
        "unrankable_share": test.unrankable_share(),
        "methods": test.to_frame().rows_by_key("method", named=True, unique=True),
    }
    if test.targets:
        figures["methods_in_all_regions"] = test.to_frame(everywhere=True).rows_by_key(
            "method", named=True, unique=True
        )
    return figures


def replay_the_past(settings: ReplayThePast) -> Output:
    from propagule.rank import backtest
    from propagule.rank.statements import backtest_cautions

    loaded = load(settings, settings.region)
    test = backtest(methods=settings.method, cutoffs=settings.cutoffs, top=settings.top, **_job(settings, loaded))
    tables = {
        "backtest": test.to_frame(),
        "cases": test.cases,
        "arrivals": test.arrivals_of(),
        "calibration": test.calibration(),
        "totals": test.totals(),
    }

    def report() -> Report:
        from propagule.report.rank.backtests import backtest_report

        return backtest_report(test)

    return Output(
        answer=test.headline(),
        cautions=[*backtest_cautions(test), *loaded.cautions],
        figures=_test_figures(test) | loaded.figures(),
        tables={name: table for name, table in tables.items() if table is not None},
        report=report,
        inputs=loaded.files,
    )


COMMANDS = (
    Command("rank list", ListSpecies, list_species),
    Command("rank backtest", ReplayThePast, replay_the_past),
)
