"""What spread results say, and what the user must know before acting on them, in plain words."""

from __future__ import annotations

import math

import numpy as np

from propagule.spread.backtesting import MODEL, Backtest
from propagule.spread.forecasting import Forecast, count_quantile
from propagule.spread.incursion import Incursion, Source
from propagule.spread.model import meaning
from propagule.spread.posterior import ESS_ABOVE, R_HAT_BELOW, Fit
from propagule.text import counted, listing, percent

METHOD_TITLES = {
    MODEL: "Spread model",
    "logistic": "Logistic regression",
    "size": "Size alone",
    "nearest": "Nearest detection",
    "constant": "Same chance everywhere",
}
FEW_FINDS = 20
# A normal covariate stays within 5 sd at a million sites.
_FAR_OUT_SD = 8


def fit_answer(fit: Fit) -> str:
    checks = f"R-hat at most {fit.r_hat_max:.3f}, at least {fit.ess_min:,.0f} effective draws"
    return fit.headline() + f" The chains converged ({checks})." * fit.converged


def source_cautions(source: Source) -> list[str]:
    """What holds for everything that is worked out from a fit or an assumed invasion."""
    if isinstance(source, Incursion):
        borrowed = any("fit" in origin for origin in source.origins.values())
        basis = "borrowed from another pest's fit" if borrowed else "drawn from stated and default ranges"
        return [f"This spread is assumed, not fitted: its parameters are {basis}. No record of this pest tests it."]
    cautions = []
    if not source.converged:
        names = [name for name, each in source.diagnostics.items() if not each.converged]
        cautions.append(
            f"The fit has not converged for {listing(names, most=6)}: R-hat is up to {source.r_hat_max:.3f} (needs "
            f"< {R_HAT_BELOW}), with {source.ess_min:,.0f} effective draws (needs > {ESS_ABOVE}). Its chances may be "
            "wrong. Fit again with a larger --effort."
        )
    records = source.records
    if (finds := int((records.detected & (records.first_seen > 0)).sum())) < FEW_FINDS:
        cautions.append(
            f"The pest was found at only {counted(finds, 'new site')} after {records.start}, "
            "so the priors weigh heavily."
        )
    return cautions


def fit_cautions(fit: Fit) -> list[str]:
    cautions, landscape = source_cautions(fit), fit.landscape
    if fit.uninformed:
        names = listing(f"{name} ({meaning(name).split(' (')[0]})" for name in fit.uninformed)
        cautions.append(f"The data say little about {names}. These mostly repeat their priors.")
    for name, values in zip(landscape.covariate_names, landscape.covariates.T, strict=True):
        if (far := abs(values).max()) > _FAR_OUT_SD and len(np.unique(values)) > 2 and not name.startswith("P("):
            cautions.append(
                f'"{name}" is up to {far:.0f} standard deviations from its mean, so a few sites can get extreme '
                f"chances. Consider log1p({name}) in its place."
            )
    return [*cautions, *fit.notes]


def forecast_answer(forecast: Forecast) -> str:
    source, answer = forecast.source, forecast.headline()
    if not forecast.assumed:
        known = int(source.records.detected.sum())
        low, middle, high = count_quantile(forecast.invaded[:, 0] - known, [0.05, 0.5, 0.95])
        answer += (
            f" By {forecast.years[0]} the pest had been found at {known:,}, and was at about {middle:,} more unseen "
            f"({low:,} to {high:,})."
        )
    if source.records.presence_only and not forecast.assumed:
        low, middle, high = count_quantile(forecast.newly_detected[:, -1], [0.05, 0.5, 0.95])
        answer += f" Expect about {middle:,} new detections ({low:,} to {high:,})."
    sites = (
        f"{source.landscape.site_ids[i]} ({percent(forecast.p_invaded[-1, i])})" for i in most_at_risk(forecast, 3)
    )
    return answer + (f" Most at risk: {named}." if (named := listing(sites)) else "")


def most_at_risk(forecast: Forecast, count: int) -> list[int]:
    """The sites without a detection that are likeliest to be invaded by the last year."""
    order = np.argsort(-forecast.p_invaded[-1], kind="stable")
    return [int(site) for site in order[~forecast.source.records.detected[order]][:count]]


def forecast_cautions(forecast: Forecast) -> list[str]:
    cautions, fitted = source_cautions(forecast.source), forecast.source.records.n_years
    if not forecast.assumed and (ahead := len(forecast.years) - 1) > fitted:
        cautions.append(
            f"The forecast runs {ahead} years on from only {counted(fitted, 'year')} of data, and takes travel, "
            "control and search effort to stay as they were."
        )
    return cautions


def backtest_answer(test: Backtest) -> str:
    def scores(method: str) -> str:
        found = test.scores[method]
        return f"AUC {found['auc']:.3f} and " * math.isfinite(found["auc"]) + f"Brier score {found['brier']:.3g}"

    answer = f"{test.headline()} It has {scores(MODEL)}"
    if "logistic" in test.chances:
        gain = test.brier_gain("logistic")
        verdict = "clearly better" if gain.low > 0 else "clearly worse" if gain.high < 0 else "not clearly different"
        answer += f"; a logistic regression has {scores('logistic')}. The model's Brier score is {verdict}"
    return f"{answer}. {test.vmapp.headline()}"


def backtest_cautions(test: Backtest) -> list[str]:
    cautions, finds = source_cautions(test.fit), int(test.found.sum())
    if not test.total_inside:
        way = "many" if finds < test.total_interval[0] else "few"
        cautions.append(f"The model forecast too {way} detections: the real number is outside its 90% interval.")
    if min(finds, len(test.found) - finds) < FEW_FINDS:
        cautions.append(
            f"With finds at {finds:,} of {len(test.found):,} sites, these scores are too rough to rank methods."
        )
    if test.undated:
        cautions.append(
            f"The fit was told that the sites of {counted(test.undated, 'undated row')} are in doubt, which may not "
            f"have been known in {test.fit.records.until}. Give the year of each doubt with --suspected-column."
        )
    # The later records were left out of the fit on purpose.
    return [*cautions, *(note for note in test.fit.notes if not note.startswith("Records after"))]
