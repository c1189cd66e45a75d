"""The report on a fitted or validated flight model: the counterparts of the paper's Tables 3-5 and Figures 3-6."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from propagule.flight import Validation
from propagule.flight.learners import TITLES
from propagule.flight.statements import interval_text, seen_text
from propagule.flight.validation import HELD_OUT, PAPER_THRESHOLDS, THRESHOLDS
from propagule.report.flight import figures
from propagule.report.flight.bunching import bunching_blocks
from propagule.report.network import sensitivity_table, tornado
from propagule.report.page import Block, Chart, Report, Table
from propagule.text import counted, listing, percent

PAPER = "Pawson, Marcot and Woodberry (2017), Predicting forest insect flight activity: a Bayesian network approach"
_PUBLISHED = (
    "Each predictor is cut into bins by the minimum description length rule of Fayyad and Irani, and left out if it "
    "earns no cut. {} Tables are learnt by counting, or by expectation maximisation where cells are missing. "
    f"This is the method of {PAPER}."
)
METHODS = {
    "tilted": "The tilted tree is a logistic regression on steps in each predictor, and on products of steps along a "
    "tree that links the predictors. Held-out days set its shrinkage and calibration. It is then rewritten, "
    f"exactly, as a tree-augmented network (TAN), the form used by {PAPER}. Missing predictors are summed out.",
    "tan": _PUBLISHED.format(
        "Flight is a parent of every predictor, and the predictors are joined by the tree that holds the most "
        "information given flight (tree-augmented naive Bayes, TAN)."
    ),
    "naive": _PUBLISHED.format("Flight is the only parent of every predictor (naive Bayes)."),
    "causal": _PUBLISHED.format("The links are those of the shortest message in a causal search, as in CaMML."),
    "base_rate": "Every hour gets the share of training hours that had flight.",
}
LIMITS = (
    "Flight here means a catch in a trap. Insects may fly and not be caught, so the chances are those of a catch. "
    "They hold for sites, seasons, traps and pest numbers like those in the training data."
)
_SCORES = {
    "log_loss": "Log loss",
    "quadratic_loss": "Quadratic loss",
    "spherical_payoff": "Spherical payoff",
    "gini": "Gini",
    "auc": "AUC",
}
_ERRORS = {"type_1": "False alarms (Type I)", "type_2": "Missed flights (Type II)", "total": "All errors"}


def assessment_report(validation: Validation, unused: Sequence[str], title: str) -> Report:
    model, threshold = validation.model, validation.model.threshold
    key_figures = {
        f"hours, {percent(model.flight_hours / model.hours)} with flight": f"{model.hours:,}",
        "AUC, held out (0.5 is chance)": f"{validation.own.mean_scores.auc:.2f}",
    }
    if threshold:
        key_figures["of hours without flight cleared"] = percent(1 - threshold.false_alarm_rate)
        key_figures["of flight hours missed"] = percent(threshold.miss_rate.value)
    return Report(
        f'{title} for "{model.count}"',
        key_figures,
        {"When it flies": _drivers(validation), "How often it is wrong": _errors(validation)},
        trust=validation_trust(validation, unused),
        method=validation_method(validation),
    )


def _drivers(validation: Validation) -> list[Block]:
    model = validation.model
    if not model.predictors:
        return ["No predictor told anything about flight, so the model gives every hour the same chance."]
    sensitivity = model.sensitivity()
    return [
        Chart(
            figures.response(validation),
            "The network's chance of flight in an hour, knowing one predictor only. Dots are the shares of hours that "
            f"had flight, in bins of at least {figures.FEWEST_HOURS} hours. The dashed line is the base rate. The "
            "influence runs and sensitivity below rest on these chances.",
        ),
        Chart(
            tornado(sensitivity.influence("yes")),
            "Influence runs: how far each predictor alone can lower (light) or raise (dark) the chance of flight. "
            "Each bar is labelled with the values that raise it most.",
        ),
        sensitivity_table(sensitivity),
        Chart(
            figures.flight_network(model),
            "The network. Blue bars and percentages show how all hours fall into bins, and orange bars how hours with "
            "flight do. Where the two differ, the predictor matters. Arrows show dependence, not cause.",
        ),
    ]


def _errors(validation: Validation) -> list[Block]:
    spread = (
        f"Bands span the {validation.repeats} repeats. The gap is the error on fitted hours less the held-out mean, "
        "in standard deviations: far below zero means overfitting."
    )
    return [
        _score_table(validation),
        _error_table(validation),
        *([_structures_table(validation)] if len(validation.methods) > 2 else []),
        Chart(
            figures.roc(validation),
            "Type II ROC. Each threshold trades hours cleared against flights missed, and the top left is best. "
            "Dots mark the P(no flight) needed to call no-flight. The dotted line is guessing.",
        ),
        Chart(figures.error_bands(validation), f"Errors at each threshold. {spread if validation.repeats > 1 else ''}"),
    ]


def _score_table(validation: Validation) -> Table:
    rows = []
    for method, each in validation.methods.items():
        for hours, found in (("held out", each.mean_scores), ("fitted", each.fitted_scores)):
            # The base rate ranks nothing, though it differs a little between folds.
            shown = found._replace(gini=np.nan, auc=np.nan) if method == "base_rate" else found
            rows.append((TITLES[method], hours, *shown))
    frame = pl.DataFrame(rows, schema=["Method", "Hours", *_SCORES.values()], orient="row")
    return Table(
        frame.sort(pl.col("Hours") == "fitted", maintain_order=True),
        "Scores of each method on the same folds. Lower losses are better, and higher is better for the rest. "
        "Judge by the held-out rows: scores on the fitted hours flatter.",
        dict.fromkeys(_SCORES.values(), "{:.4f}".format),
    )


def _error_table(validation: Validation) -> Table:
    curves = validation.own.error_curves().filter(pl.col("threshold").is_in(PAPER_THRESHOLDS))
    rows = []
    for column, hours in (("mean", "held out"), ("fitted", "fitted")):
        for error, title in _ERRORS.items():
            rows.append((title, hours, *curves.filter(pl.col("error") == error)[column]))
    headings = [f"At {threshold:.0%}" for threshold in PAPER_THRESHOLDS]
    return Table(
        pl.DataFrame(rows, schema=["Error", "Hours", *headings], orient="row"),
        f"Errors of the {TITLES[validation.model.method]} when no-flight is called at a P(no flight) of at least "
        "50, 90, 95 or 99%. A threshold of 99% does not mean that 1% of flights are missed.",
        dict.fromkeys(headings, percent),
    )


def _structures_table(validation: Validation) -> Table:
    at = np.searchsorted(THRESHOLDS, [0.5, 0.95])
    rows = [
        (TITLES[method], *each.errors.mean(axis=0)[:, at].T.ravel())
        for method, each in validation.methods.items()
        if method != "base_rate"
    ]
    headings = [f"{error} at {level}" for level in ("50%", "95%") for error in ("Type I", "Type II", "All")]
    return Table(
        pl.DataFrame(rows, schema=["Method", *headings], orient="row"),
        "The structures compared by their held-out errors, as the paper chose among them.",
        dict.fromkeys(headings, percent),
    )


def validation_trust(validation: Validation, unused: Sequence[str]) -> list[Block]:
    model, hours, skill = validation.model, validation.hours, validation.skill
    times = hours.keys["hour_start"]
    inputs = [
        (name, seen_text(model, name) if name in model.predictors else "left out", int(np.isnan(values).sum()))
        for name, values in zip(hours.predictors, hours.values, strict=True)
    ]
    threshold = (
        f" The no-flight threshold was chosen on them to miss at most {percent(validation.max_miss_rate)} of flight "
        f"hours on average; the real miss rate has the {interval_text(model.threshold.miss_rate)}."
        if model.threshold
        else ""
    )
    return [
        f"Held-out figures come from {HELD_OUT[validation.block]} that the model was not fitted to.{threshold} "
        f"The gain in log loss over the base rate is {skill.value:.1%} "
        f"(95% interval {skill.low:.1%} to {skill.high:.1%}).",
        Chart(
            figures.reliability(validation),
            "Are the chances honest? Dots on the dotted line mean that flight happened as often as was said. "
            "Bars are 95% intervals.",
        ),
        *bunching_blocks(model),
        LIMITS,
        Table(
            pl.DataFrame(inputs, schema=["Predictor", "Values seen", "Hours missing"], orient="row"),
            f"What the model learnt from: {counted(hours.keys['site'].n_unique(), 'site')} and "
            f"{counted(int(hours.days.max()) + 1, 'day')}, between {times[0]:%Y-%m-%d} and {times[-1]:%Y-%m-%d}."
            + (f" Columns not used: {listing(unused, most=30)}." if unused else ""),
        ),
    ]


def validation_method(validation: Validation) -> list[Block]:
    networks = {TITLES[method]: each.network for method, each in validation.methods.items()}
    sizes = [
        (title, len(network), len(network.links), sum(np.size(np.asarray(node.table)) for node in network))
        for title, network in networks.items()
    ]
    noon = " Days run from noon to noon, across all sites." if validation.block == "day" else ""
    return [
        METHODS[validation.model.method],
        f"The {HELD_OUT[validation.block]} were dealt at random into {validation.folds} folds, in "
        f"{counted(validation.repeats, 'repeat')}.{noon} Each fold was predicted with bins, links and tables learnt "
        "from the other folds alone. Intervals allow for hours of one block being alike.",
        Table(
            pl.DataFrame(sizes, schema=["Method", "Nodes", "Links", "Probabilities"], orient="row"),
            "The size of each method's network, fitted to all hours.",
        ),
    ]
