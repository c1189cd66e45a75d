"""The command that evaluates a plan, also on the user's own counts."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.monitor.fields import ScoutingSettings
from propagule.commands.monitor.plans import plan_figures
from propagule.commands.settings import Listed, Seed
from propagule.errors import InputError
from propagule.text import listing

if TYPE_CHECKING:
    from propagule.arrays import Floats, Ints
    from propagule.files.scouting import Scouting
    from propagule.monitor import Plan
    from propagule.monitor.sequential.evaluation import Evaluation
    from propagule.report.page import Report

PLANNED = "as the plan assumes"
_FEWEST_UNITS, _MOST_GROUPS, _GROUPS_FOR_TAYLOR = 20, 200, 5


class Evaluate(ScoutingSettings):
    """Show how often a plan gives each decision, and how many samples it takes, at each true density."""

    MAIN = ("plan", "counts", "threshold", "k", "densities")

    densities: Listed[float] = Field(
        (), description="True densities, or multiples of a trajectory; by default a range about the threshold."
    )
    counts: Path | None = Field(
        None, description="Your own counts, a row a sampling unit. The plan is tried on them, and on their clumping."
    )
    true_k: Listed[float] = Field(
        (), title="True clumping (k)", description="Values of k to try, in case the plan's is wrong."
    )
    dispersion_sd: float = Field(
        0,
        ge=0,
        title="Scatter between fields",
        description="Standard deviation of ln variance between fields, such as the scatter about Taylor's law.",
    )
    runs: int | None = Field(None, ge=100, le=1_000_000, description="Fields a density, if they must be simulated.")
    seed: Seed = 0


def _own_counts(scouting: Scouting, plan: Plan) -> tuple[Floats, Ints, list[str]]:
    """The counts, the group of each, and the groups' names. A group is a bout or, if those are single, a field."""
    import numpy as np

    samples = scouting.samples(plan.model.items)
    samples.check(plan.model)
    if (pooled := samples.size != plan.model.items).any():
        raise InputError(f"{samples.where(int(pooled.argmax()))} is not one sampling unit. Give each unit's own count.")
    fields = scouting.fields.to_list()
    if len(samples.count) == len(samples.field):
        return samples.count, samples.field[samples.bout], fields
    several = np.bincount(samples.field)[samples.field] > 1
    names = [
        fields[f] + f", bout {s + 1}" * more
        for f, s, more in zip(samples.field, samples.slot, several.tolist(), strict=True)
    ]
    return samples.count, samples.bout, names


def _fitted_truths(counts: Floats, groups: Ints) -> dict[str, dict[str, Any]]:
    from propagule.monitor import Model, Taylor
    from propagule.monitor.dispersion import fit_dispersion

    fit = fit_dispersion(counts, groups)
    clumped = math.isfinite(fit.k.value)
    name, best = (f"k = {fit.k.value:.3g}", Model(k=fit.k.value)) if clumped else ("no clumping", Model("poisson"))
    truths: dict[str, dict[str, Any]] = {
        f"{name}, from your counts": {"truth": best},
        f"k = {fit.k.low:.3g}, the low end of its interval": {"truth": Model(k=fit.k.low)},
    }
    if (law := fit.taylor_least_squares) and law.groups >= _GROUPS_FOR_TAYLOR and 0 < law.b.value < 3:
        scatter = {"truth": Model(k=Taylor(law.a.value, law.b.value)), "dispersion_sd": min(law.sigma, 1.5)}
        truths["Taylor's law and its scatter, from your counts"] = scatter
    return truths


def _resampled(settings: Evaluate, plan: Plan, counts: Floats, groups: Ints, names: list[str]) -> Evaluation | None:
    """On the groups that are large enough, nearest the threshold first."""
    from dataclasses import replace

    import numpy as np

    from propagule.arrays import ratio
    from propagule.monitor import resample

    units = np.bincount(groups)
    distance = abs(ratio(np.bincount(groups, counts), units * plan.model.items) - plan.threshold[0])
    large = np.flatnonzero(units >= _FEWEST_UNITS)
    if plan.seasonal or not len(large):
        return None
    kept = np.isin(groups, large[distance[large].argsort()[:_MOST_GROUPS]])
    result = resample(plan, counts[kept], groups[kept], runs=settings.runs, seed=settings.seed)
    return replace(result, groups=[names[group] for group in result.groups or ()])


def evaluate_plan(settings: Evaluate) -> Output:
    import numpy as np
    import polars as pl

    from propagule.monitor import Model, evaluate
    from propagule.monitor.sequential.statements import plan_cautions, resampling_text, truth_text

    plan = settings.saved() or settings.designed(settings.read_trajectory())
    truths: dict[str, dict[str, Any]] = {f"k = {k:g}": {"truth": Model(k=k)} for k in settings.true_k}
    if settings.dispersion_sd:
        truths[f"ln variance scattered by {settings.dispersion_sd:g}"] = {"dispersion_sd": settings.dispersion_sd}
    resampled, cautions = None, plan_cautions(plan)
    if settings.counts:
        from propagule.files.scouting import read_scouting

        scouting = read_scouting(settings.counts, settings.reading, count=settings.count, field=settings.field)
        counts, groups, names = _own_counts(scouting, plan)
        if scouting.unused:
            cautions.append(f"Counts were grouped by field and bout only, and pooled over {listing(scouting.unused)}.")
        truths |= {} if plan.model.proportion else _fitted_truths(counts, groups)
        if (resampled := _resampled(settings, plan, counts, groups, names)) is None:
            need = "one threshold" if plan.seasonal else f"at least {_FEWEST_UNITS} units from one field and bout"
            cautions.append(f"Your counts were not resampled, because that needs {need}.")
    chance: dict[str, Any] = {"runs": settings.runs, "seed": settings.seed}
    densities, ends = settings.densities or None, np.array([plan.low, plan.threshold, plan.high])
    curves = {PLANNED: evaluate(plan, densities, **chance)}
    curves |= {name: evaluate(plan, densities, **truth, **chance) for name, truth in truths.items()}
    errors = {name: evaluate(plan, ends, **truth, **chance) for name, truth in truths.items()}
    tables = {"operating_characteristic": curves[PLANNED].to_frame()}
    if truths:
        parts = (curves[name].to_frame().insert_column(0, pl.lit(name).alias("assumption")) for name in truths)
        tables["other_assumptions"] = pl.concat(parts)
    lines = [plan.headline(), *(truth_text(name, result) for name, result in errors.items())]
    if resampled:
        tables["resampled"] = resampled.to_frame()
        lines.append(resampling_text(resampled))

    def report() -> Report:
        from propagule.report.monitor.plans import evaluation_report

        return evaluation_report(curves, errors, resampled)

    others = {
        name: {"false_alarm_rate": each.p_above[0], "miss_rate": each.p_below[2]} for name, each in errors.items()
    }
    return Output(
        answer="\n".join(lines),
        cautions=cautions,
        figures=plan_figures(plan) | {"other_assumptions": others},
        tables=tables,
        inputs=settings.plan_files(),
        report=report,
    )


COMMANDS = (Command("monitor evaluate", Evaluate, evaluate_plan),)
