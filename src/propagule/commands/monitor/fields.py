"""The command that applies a plan to a scouting table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.monitor.plans import PlanUser, plan_figures
from propagule.commands.settings import Argument, Listed
from propagule.errors import InputError
from propagule.text import counted, listing, percent

if TYPE_CHECKING:
    import polars as pl

    from propagule.files.scouting import Scouting
    from propagule.monitor import Model, Plan
    from propagule.monitor.sequential.decisions import Decisions
    from propagule.monitor.sequential.samples import Samples
    from propagule.report.page import Report

_FIELDS_LISTED, _DOUBT_SHOWN = 12, 0.9


class ScoutingSettings(PlanUser):
    """Base of commands that read a scouting table."""

    count: Listed[str] = Field(
        (),
        title="Column of counts",
        description='The column of counts, or a wide table\'s columns; by default "count", or those that are numbered.',
    )
    field: str | None = Field(
        None, title="Column of fields", description='The column that names the fields, if not "field" or "site".'
    )


class Decide(ScoutingSettings):
    """Say for each field in a scouting table: treat, do not treat, or take so many more samples."""

    MAIN = ("plan", "count", "field", "threshold", "k")

    counts: Argument = Field(
        description="Table with field, date or bout, and count, a row a sampling unit; or with a column for each bout "
        "or unit. A column inspected gives the units or items behind each count."
    )
    inspected: int | None = Field(None, ge=1, description="The units or items behind each count, if always the same.")


def _bouts_found(settings: Decide, samples: Samples, model: Model, *, seasonal: bool) -> dict[str, Any]:
    """The usual size of a bout in the table, and whether it varies."""
    import numpy as np

    units = samples.units(model)
    sizes = samples.by_bout(units)
    distinct, times = np.unique(sizes, return_counts=True)
    size = settings.bout_size or int(distinct[times.argmax()])
    if seasonal:
        uneven = (sizes != size).any() or (samples.slot != samples.position).any()
    else:
        # Single units can be counted off into bouts of the size asked for.
        uneven = (sizes != size).any() and not (settings.bout_size and (units == 1).all())
    varying = settings.varying_bouts or (uneven and settings.method != "kiefer-weiss")
    return {"bout_size": size, "varying_bouts": bool(varying)}


def _check_proportions(scouting: Scouting, family: str) -> None:
    """Against a threshold such as 15, meant as a percentage, every field would otherwise pass as safe."""
    if family not in ("binomial", "beta_binomial"):
        raise InputError(
            f'{scouting.source} has a column "infested", but the plan is for counts of pests. Use --family binomial, '
            "with a threshold such as 0.15 for 15%. If the column does count pests, add --count infested."
        )


def _plan_and_samples(settings: Decide, scouting: Scouting) -> tuple[Plan, Samples]:
    from propagule.files.scouting import Bouts

    if settings.inspected and scouting.inspected is not None:
        raise InputError(f"{scouting.source} says how many were inspected, so leave out --inspected.")
    plan = settings.saved()
    if scouting.count_columns == ["infested"] and not settings.count:
        _check_proportions(scouting, plan.model.family if plan else settings.family)
    if plan is not None:
        names = plan.bout_names or tuple(str(bout + 1) for bout in range(len(plan.threshold)))
        season = Bouts(names, plan.bout_dates) if plan.seasonal else None
        return plan, scouting.samples(settings.inspected or plan.model.cluster_size or 1, season)
    trajectory, model = settings.read_trajectory(), settings.model()
    samples = scouting.samples(settings.inspected or model.cluster_size or 1, trajectory.bouts if trajectory else None)
    samples.check(model)
    if model.clustered and model.cluster_size is None:
        settings = settings.model_copy(update={"cluster_size": int(samples.size.max())})
    return settings.designed(trajectory, **_bouts_found(settings, samples, model, seasonal=bool(trajectory))), samples


def _field_line(row: dict[str, Any], *, contradicted: bool) -> str:
    facts, latest = [], row["p_above_last_bout"]
    if not contradicted:
        facts.append(counted(row["units_used"], "unit"))
        facts += [] if row["p_above"] is None else [f"{percent(row['p_above'])} likely to be above"]
        facts += [f"STBP score {row['stbp_posterior']:.4g}"] if "stbp_posterior" in row else []
    if latest is not None and (contradicted or abs(latest - (row["decision"] == "above")) > _DOUBT_SHOWN):
        facts.append(f"{percent(latest)} likely to be above by the last bout alone")
    return f"{row['field']}: {row['advice']}" + f" ({', '.join(facts)})" * bool(facts)


def _answer(decisions: Decisions, table: pl.DataFrame, scouting: Scouting) -> str:
    from propagule.monitor.sequential.statements import NAMES, errors_text, guarantee_text, threshold_text

    plan, lines = decisions.plan, [decisions.headline()]
    rows = zip(table.head(_FIELDS_LISTED).iter_rows(named=True), decisions.contradicted, strict=False)
    lines += [_field_line(row, contradicted=contradicted) for row, contradicted in rows]
    if len(table) > _FIELDS_LISTED:
        lines.append(f"... and {len(table) - _FIELDS_LISTED:,} more in decisions.csv.")
    lines.append(f"The test is the {NAMES[plan.method]} for {threshold_text(plan)}. {errors_text(plan)}")
    if plan.method in ("2-sprt", "trajectory", "e-process"):
        lines[-1] += f" {guarantee_text(plan)}"
    if scouting.unused:
        lines.append(
            f"Counts came from {listing(scouting.count_columns, most=4)}. Not used: {listing(scouting.unused)}."
        )
    return "\n".join(lines)


def _cautions(decisions: Decisions, scouting: Scouting, *, each_count_covers: int | None) -> list[str]:
    import numpy as np

    from propagule.monitor.sequential.statements import plan_cautions, scatter_caution

    plan, samples = decisions.plan, decisions.samples
    cautions = []
    if (contradicted := decisions.contradicted).any():
        names = listing(scouting.fields.filter(contradicted), most=6)
        cautions.append(
            f"Counts taken after the decision point the other way in {names}. "
            "The density may have changed: test the recent counts by themselves."
        )
    if len(twins := scouting.fields.filter(scouting.fields.str.to_lowercase().is_duplicated())):
        cautions.append(f"{listing(twins, most=6)} were taken as different fields. If they are not, spell them alike.")
    single = len(samples.count) == len(samples.field) and scouting.bouts is not None
    if single and scouting.inspected is None and not each_count_covers and not plan.model.proportion:
        cautions.append(
            "Each count was taken as one sampling unit. If it is the total of several, say how many with --inspected."
        )
    if not plan.seasonal and scouting.bouts and (dates := scouting.bouts.dates) and (dates[-1] - dates[0]).days > 14:
        cautions.append(
            f"The counts span {(dates[-1] - dates[0]).days} days, and the test takes each field's density as constant. "
            "If it grows over such a time, test recent counts only, or use a trajectory."
        )
    if plan.seasonal and (samples.slot != samples.position).any():
        cautions.append(
            "Some fields missed a bout. If a count is a trap's catch over two intervals, its threshold is too low for "
            "it: leave that count out."
        )
    sizes = samples.by_bout(samples.units(plan.model))
    if plan.method in ("stbp", "sprt") and (sizes != plan.bout_size).any():
        cautions.append(f"The bouts are not all of {plan.bout_size:,} units, so the real error rates differ somewhat.")
    if empty := int(np.isnan(scouting.count).sum()):
        cautions.append(f"{counted(empty, 'empty cell was', 'empty cells were')} left out, not counted as zero.")
    return cautions + scatter_caution(decisions) + plan_cautions(plan)


def decide(settings: Decide) -> Output:
    import polars as pl

    from propagule.files.scouting import read_scouting
    from propagule.monitor.sequential.statements import advice

    scouting = read_scouting(settings.counts, settings.reading, count=settings.count, field=settings.field)
    plan, samples = _plan_and_samples(settings, scouting)
    decisions = plan.decide_fields(samples)
    texts, which = advice(decisions)
    table = pl.DataFrame({"field": scouting.fields, "advice": pl.Series(texts).gather(which)}).hstack(
        decisions.to_frame()
    )

    def report() -> Report:
        from propagule.report.monitor.fields import fields_report

        return fields_report(decisions, table)

    return Output(
        answer=_answer(decisions, table, scouting),
        cautions=_cautions(decisions, scouting, each_count_covers=settings.inspected),
        figures={
            "fields": samples.fields,
            "decisions": decisions.tally,
            **plan_figures(plan),
        },
        tables={"decisions": table},
        inputs=settings.plan_files(),
        report=report,
    )


COMMANDS = (Command("monitor test", Decide, decide),)
