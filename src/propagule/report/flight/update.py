"""The report on an updated flight model."""

from __future__ import annotations

import math

import polars as pl
from matplotlib.figure import Figure

from propagule.flight import FlightModel, Update
from propagule.flight.statements import seen_text
from propagule.report.charts import BLUE, VERMILION, main_figure, new_figure, styled
from propagule.report.flight.assessment import validation_method, validation_trust
from propagule.report.flight.figures import bin_edges, label_response
from propagule.report.page import Block, Chart, Report, Table
from propagule.text import percent

MODES = {
    "relearn": "Bins, links and tables were learnt afresh from the earlier and the new hours together, with every hour "
    "counting the same.",
    "add": "The bins and links were kept, and the new hours were taken into the tables. The earlier model weighed "
    "as much as the hours that it was fitted to. Only the new hours were used in validation.",
}


def update_report(update: Update) -> Report:
    key_figures = {
        "new hours": f"{len(update.new):,}",
        "of them with flight": f"{update.new.flew.sum():,}",
        "expected by the earlier model": f"{update.forecasts[0].p_flight.sum():,.0f}",
        "of their calls changed": percent(update.calls_changed / len(update.new)),
    }
    fairness = (
        "The earlier model had seen nothing of the new season, so its figures there show best what to expect of the "
        "next one. The updated model's held-out figures are kinder, since it has seen the rest of each season."
    )
    return Report(
        f'Updated flight model for "{update.model.count}"',
        key_figures,
        {"What changed": [_models_table(update), *_predictor_blocks(update)]},
        trust=[fairness, *validation_trust(update.validation, ())],
        method=[MODES[update.mode], *validation_method(update.validation)],
    )


def _models_table(update: Update) -> Table:
    def facts(model: FlightModel, loss: float) -> dict[str, str | None]:
        threshold = model.threshold
        return {
            "Hours learnt from": f"{model.hours:,}",
            "Share with flight": percent(model.flight_hours / model.hours),
            "Log loss in the new hours": f"{loss:.4f}",
            "Highest chance called no-flight": f"{100 * (1 - threshold.p_no_flight):.3g}%" if threshold else None,
            "Hours without flight cleared": percent(1 - threshold.false_alarm_rate) if threshold else None,
            "Flight hours missed": percent(threshold.miss_rate.value) if threshold else None,
        }

    before, after = map(facts, (update.before, update.model), update.log_losses)
    frame = pl.DataFrame({"Figure": list(before), "Before": list(before.values()), "After": list(after.values())})
    return Table(frame, "The two models. A lower log loss is better. Errors are those of each one's own validation.")


def _predictor_blocks(update: Update) -> list[Block]:
    if update.to_frame().is_empty():
        return []

    def change(before: object, after: object) -> str:
        before, after = ("none" if each in (None, "") else each for each in (before, after))
        return str(after) if before == after else f"{before}\N{NO-BREAK SPACE}→\N{NO-BREAK SPACE}{after}"

    rows = []
    for each in update.to_frame().to_dicts():
        name, sides = each["predictor"], ("before", "after")
        seen = [seen_text(model, name) if name in model.predictors else None for model in (update.before, update.model)]
        shares = [None if (share := each[f"percent_{side}"]) is None else f"{share:.1f}%" for side in sides]
        bins, links = ([each[f"{kind}_{side}"] for side in sides] for kind in ("bins", "links"))
        rows.append((name, change(*shares), change(*bins), change(*links), change(*seen)))
    headings = ["Predictor", "Doubt removed", "Bins", "Linked to", "Values seen"]
    chart = "The chance of flight in an hour, knowing one predictor only, before and after the update."
    return [
        *([Chart(response_change(update), chart)] if update.model.predictors else []),
        Table(
            pl.DataFrame(rows, schema=headings, orient="row"),
            "Each predictor, before → after. Doubt removed is its mutual information with flight, as a share.",
        ),
    ]


@main_figure.register
@styled
def response_change(update: Update) -> Figure:
    """P(flight) along each predictor of the updated model, with the earlier model's over it."""
    model, bins = update.model, update.bins()
    rows = max(1, math.ceil(len(model.predictors) / 3))
    figure = new_figure(0.35 + 1.65 * rows, margins=(0.55, 0.3, 0.6, 0.1), gaps=(0.12, 0.55))
    top = 1.05 * bins["p_flight"].fill_nan(0).to_numpy().max(initial=1e-6)
    for position, name in enumerate(model.predictors):
        axes = figure.add_subplot(rows, 3, position + 1)
        before, after = (bins.filter(model=when, predictor=name) for when in ("before", "after"))
        edges = bin_edges(model, name)
        axes.stairs(after["p_flight"], edges, baseline=None, color=BLUE, linewidth=1.6, label="after")
        if name in model.categories:
            before = after.select("bin").join(before, "bin", "left", maintain_order="left")
        elif len(before):
            edges = bin_edges(update.before, name)
        if len(before):
            axes.stairs(
                before["p_flight"].to_numpy(), edges, baseline=None, color=VERMILION, linestyle="--", label="before"
            )
        label_response(axes, model, name, top, leftmost=position % 3 == 0)
    lines = {label: line for axes in figure.axes for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(list(lines.values()), list(lines), loc="upper center", ncols=2)
    return figure
