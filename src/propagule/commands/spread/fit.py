"""``spread fit`` and ``spread backtest``."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.spread.inputs import Fitting, fitted, read_records
from propagule.commands.spread.saved import sites_table

if TYPE_CHECKING:
    from propagule import spread
    from propagule.report.page import Report


class Fit(Fitting):
    """Fit a model of spread among sites to surveys or to a list of detections. Unsurveyed sites may be sources too."""

    MAIN = ("sites", "size", "origins", "travellers", "surveys", "detections", "start", "covariates")


class Backtest(Fitting):
    """Fit the earlier years and score the forecast of the later ones, beside simple baselines."""

    MAIN = ("sites", "size", "origins", "travellers", "surveys", "detections", "start", "until")

    until: int = Field(title="Last year to fit", description="The last year to fit. Later records are held out.")
    to: int | None = Field(
        None, title="Last year", description="The last year to score; by default the last with a record."
    )
    draws: int = Field(1000, ge=100, le=100_000, title="Simulations", description="Futures to simulate.")


def fit(settings: Fit) -> Output:
    from propagule.spread import export_draws, save
    from propagule.spread.statements import fit_answer, fit_cautions
    from propagule.spread.storage import HEADER_FILE

    ground, observations = read_records(settings)
    result = fitted(settings, ground.landscape, observations)

    def report() -> Report:
        from propagule.report.spread.fits import fit_report

        return fit_report(result, ground.places)

    return Output(
        answer=fit_answer(result),
        cautions=[*fit_cautions(result), *ground.notes],
        figures=_fit_figures(result),
        tables={"parameters": result.to_frame(), "sites": sites_table(result, ground.places)},
        files={
            HEADER_FILE: lambda path: save(result, path.parent, places=ground.places),
            "draws.nc": partial(export_draws, result),
        },
        report=report,
    )


def _fit_figures(result: spread.Fit) -> dict[str, Any]:
    estimates = result.to_frame().select("name", "mean", "sd", "q05", "q50", "q95")
    return {
        "basis": "fitted",
        "converged": result.converged,
        "r_hat_max": result.r_hat_max,
        "ess_min": result.ess_min,
        "iterations": result.iterations,
        "sites": result.landscape.n_sites,
        "sites_detected": result.records.detected.sum(),
        "start": result.records.start,
        "until": result.records.until,
        "parameters": {row.pop("name"): row for row in estimates.to_dicts()},
        "uninformed": result.uninformed,
    }


def backtest(settings: Backtest) -> Output:
    from propagule.spread import backtesting
    from propagule.spread.statements import backtest_answer, backtest_cautions

    ground, observations = read_records(settings)
    observations.records(ground.landscape, start=settings.start, until=settings.until)
    backtesting.held_out(ground.landscape, observations, settings.until, settings.to)
    result = fitted(settings, ground.landscape, observations)
    test = backtesting.backtest(result, observations, **settings.model_dump(include={"to", "draws", "seed", "workers"}))

    def report() -> Report:
        from propagule.report.spread.backtests import backtest_report

        return backtest_report(test, ground.places)

    return Output(
        answer=backtest_answer(test),
        cautions=[*backtest_cautions(test), *ground.notes],
        figures={
            **test.scores[backtesting.MODEL],
            "to": test.to,
            "sites_scored": len(test.sites),
            "detections": test.found.sum(),
            "expected_interval": test.total_interval,
            "scores": test.scores,
            "vmapp": {name: getattr(test.vmapp, name) for name in ("overall_p_value", "slope_p_value", "mean_delta")},
            **_fit_figures(result),
        },
        tables={
            "scores": test.to_frame(),
            "cases": test.cases(),
            "calibration": test.calibration(),
            "vmapp": test.vmapp.to_frame(),
        },
        report=report,
    )


FIT = Command("spread fit", Fit, fit, stores_model=True)
BACKTEST = Command("spread backtest", Backtest, backtest)
