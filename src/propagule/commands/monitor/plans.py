"""The settings that define a sampling plan, and the command that designs one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from propagule.commands.base import Command, Output
from propagule.commands.monitor.surveys import Share
from propagule.commands.settings import Listed, TableSettings
from propagule.errors import InputError
from propagule.text import listing

if TYPE_CHECKING:
    from propagule.files.scouting import Trajectory
    from propagule.monitor import Model, Plan
    from propagule.report.page import Report

_STBP = ("hypothesis", "prior", "lower", "upper", "lower_bound", "upper_bound", "clamp")
_DESIGN = ("threshold", "low", "high", "margin", "bout_size", "varying_bouts", "alpha", "beta", "max_units", "method")


class Design(TableSettings):
    """Design a sequential sampling plan for your error rates, with a field sheet to print."""

    MAIN = ("threshold", "k", "family", "bout_size", "trajectory")

    threshold: float | None = Field(
        None, description="The density at which to treat: a mean count a sampling unit, or a proportion infested."
    )
    k: float | None = Field(
        None, gt=0, title="Clumping (k)", description="How clumped the counts are. `monitor dispersion` fits it."
    )
    family: Literal["negative_binomial", "poisson", "binomial", "beta_binomial"] = Field(
        "negative_binomial",
        title="Kind of counts",
        description="Clumped counts, unclumped counts, items that are infested or not, or clusters of such items.",
    )
    bout_size: int | None = Field(
        None,
        ge=1,
        title="Units in a bout",
        description="Units taken between checks; by default 1, or the usual number in a scouting table.",
    )
    alpha: Share = Field(
        0.05,
        title="Risk of treating wrongly (alpha)",
        description="The acceptable chance of treating at the low density, such as 0.05 or 5%.",
    )
    beta: Share = Field(
        0.05,
        title="Risk of not treating (beta)",
        description="The acceptable chance of not treating at the high density.",
    )
    low: float | None = Field(
        None, title="Low density", description="The density under which treating is a real error."
    )
    high: float | None = Field(
        None, title="High density", description="The density over which not treating is a real error."
    )
    margin: Share = Field(0.2, description="Without --low and --high, their distance from the threshold, as a share.")
    max_units: int | None = Field(
        None, ge=1, title="Most units", description="The most units a field; by default as many as is best."
    )
    varying_bouts: bool = Field(False, description="Keep to the error rates whatever the sizes of the bouts.")
    trajectory: Path | None = Field(
        None,
        title="Thresholds through the season",
        description="In place of --threshold, a table with the columns bout and threshold, and optionally date, low "
        "and high. `monitor degree-days` writes one, as thresholds.csv.",
    )
    taylor: Listed[float] = Field(
        (), title="Taylor's law", description="In place of --k, Taylor's law as a,b, with variance = a mean^b."
    )
    theta: float | None = Field(None, gt=0, description="For beta_binomial: 1 / (correlation within clusters) - 1.")
    cluster_size: int | None = Field(None, ge=1, description="For beta_binomial: the items inspected in a cluster.")
    method: Literal["kiefer-weiss", "2-sprt", "trajectory", "e-process", "sprt", "stbp"] | None = Field(
        None,
        description="By default kiefer-weiss, or 2-sprt if bouts vary, or trajectory. e-process is for watching "
        "with no end. sprt and stbp are the published tests.",
    )
    hypothesis: Literal["above", "below", "absent"] = Field("above", description="For stbp: what is tested.")
    prior: float = Field(0.5, description="For stbp: the probability of the hypothesis before sampling.")
    lower: float = Field(
        0.01, title="Lower criterion", description="For stbp: reject the hypothesis under this posterior."
    )
    upper: float = Field(
        0.99, title="Upper criterion", description="For stbp: accept the hypothesis over this posterior."
    )
    lower_bound: float = Field(0, ge=0, description="For stbp: the lowest density that is possible.")
    upper_bound: float | None = Field(None, gt=0, description="For stbp: the highest density that is possible.")
    clamp: bool = Field(True, description="For stbp: hold the posterior within 0.001 and 0.999 between bouts.")

    @model_serializer(mode="wrap", when_used="json")
    def _only_what_applies(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A record of defaults that played no part, such as alpha beside a saved plan, would mislead."""
        return {**dump(self), **dict.fromkeys(self._idle())}

    def _idle(self) -> Iterable[str]:
        return ("alpha", "beta") if self.method == "stbp" else _STBP

    def changed(self, names: Iterable[str]) -> list[str]:
        """The flags, among these settings, that are not at their defaults."""
        return [self.flag(name) for name in names if getattr(self, name) != Design.model_fields[name].default]

    def model(self) -> Model:
        from propagule.monitor import Model, Taylor

        if self.taylor and (self.k is not None or len(self.taylor) != 2):
            raise InputError("Give either --k, or --taylor with two numbers and decimal points, such as 1.83,1.22.")
        return Model(self.family, Taylor(*self.taylor) if self.taylor else self.k, self.theta, self.cluster_size)

    def read_trajectory(self) -> Trajectory | None:
        if self.trajectory is None:
            return None
        from propagule.files.scouting import read_trajectory

        if fixed := self.changed(["threshold", "low", "high"]):
            raise InputError(
                f"--trajectory gives the densities, so leave out {listing(fixed)}. --margin still applies."
            )
        return read_trajectory(self.trajectory, self.reading)

    def designed(self, trajectory: Trajectory | None, **found: Any) -> Plan:
        """`found` holds what a scouting table shows of its bouts."""
        from propagule.monitor import Stbp, design

        if self.method != "stbp" and (stray := self.changed(_STBP)):
            raise InputError(
                f"Only --method stbp uses {listing(stray)}. Add that, or set the errors with --alpha and --beta."
            )
        if self.method == "stbp" and (stray := self.changed(["alpha", "beta"])):
            raise InputError(
                f"STBP is not tuned to {listing(stray)}. Set --lower and --upper, or use the default method."
            )
        given = self.model_dump(include=set(_DESIGN), exclude_none=True) | found | vars(self.model())
        rule = Stbp(**self.model_dump(include=set(_STBP))) if self.method == "stbp" else None
        if trajectory is None:
            return design(**given, stbp=rule)
        given |= trajectory.densities
        plan = design(**given, stbp=rule)
        return replace(plan, bout_names=trajectory.bouts.names, bout_dates=trajectory.bouts.dates)


class PlanUser(Design):
    """Base of commands that take a saved plan, or else design one."""

    plan: Path | None = Field(
        None, description="The folder that `monitor design` wrote, in place of a plan's settings."
    )

    def _idle(self) -> Iterable[str]:
        return Design.__annotations__ if self.plan else super()._idle()

    def saved(self) -> Plan | None:
        if self.plan is None:
            return None
        from propagule.monitor import load_plan

        if stray := self.changed(Design.__annotations__):
            raise InputError(
                f"--plan is already designed, so leave out {listing(stray)}, or design it again with them."
            )
        return load_plan(self.plan)

    def plan_files(self) -> list[Path]:
        from propagule.monitor.sequential.storage import plan_file

        return [plan_file(self.plan)] if self.plan else []


def plan_figures(plan: Plan) -> dict[str, Any]:
    from propagule.monitor.sequential.evaluation import zero_drift

    real, places = plan.performance, ("low", "threshold", "high")
    return {
        "method": plan.method,
        **{name: getattr(plan, name) if plan.seasonal else getattr(plan, name)[0] for name in places},
        "bout_size": plan.bout_size,
        "max_units": plan.max_units,
        "false_alarm_rate": real.false_alarm,
        "miss_rate": real.miss,
        "mean_units": dict(zip(places, real.mean_units, strict=True)),
        "p_undecided": dict(zip(places, real.undecided, strict=True)),
        "computed": real.how,
        **({"zero_drift_density": zero_drift(plan)} if plan.method == "stbp" else {}),
    }


def design_plan(settings: Design) -> Output:
    from propagule.monitor import evaluate, save_plan
    from propagule.monitor.sequential.statements import guarantee_text, plan_cautions
    from propagule.monitor.sequential.storage import PLAN_FILE

    plan = settings.designed(settings.read_trajectory())
    curve = evaluate(plan)
    tabled = plan.stop_numbers is not None

    def sheet(path: Path) -> None:
        from propagule.report.field_sheet import field_sheet

        path.write_text(field_sheet(plan), encoding="utf-8")

    def report() -> Report:
        from propagule.report.monitor.plans import plan_report

        return plan_report(plan, curve)

    use = (
        "Print field_sheet.html for the scouts." if tabled else "It has no stop numbers: apply it with `monitor test`."
    )
    return Output(
        answer=f"{plan.headline()} {guarantee_text(plan)} {use}",
        cautions=plan_cautions(plan),
        figures=plan_figures(plan),
        tables={"operating_characteristic": curve.to_frame()} | ({"stop_numbers": plan.to_frame()} if tabled else {}),
        files={PLAN_FILE: partial(save_plan, plan), **({"field_sheet.html": sheet} if tabled else {})},
        report=report,
    )


COMMANDS = (Command("monitor design", Design, design_plan, stores_model=True),)
