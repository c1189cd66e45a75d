"""The command that checks how steady a list is."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.rank.clusters import Clusterer
from propagule.commands.rank.inputs import Loaded, MethodSettings, load
from propagule.commands.settings import Listed
from propagule.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from propagule.rank.robustness import Agreement, Checks, Ranker
    from propagule.report.page import Report

Check = Literal["bootstrap", "leave-one-out", "noise", "overlap", "virtual-world"]
AnyMethod = Literal["hazard", "blend", "prevalence", Clusterer]


class CheckList(MethodSettings):
    """Check how far a region's list depends on chance, on errors in the records and on the method."""

    MAIN = ("region", "top", "expert")

    region: str = Field(description="The region whose list is checked. Several, with commas between, count as one.")
    method: AnyMethod | None = Field(None, description="The method to check; by default the one that rank list uses.")
    checks: Listed[Check] = Field(
        ("bootstrap", "leave-one-out", "noise", "overlap", "virtual-world"),
        min_length=1,
        description="The checks to run, with commas between.",
    )
    top: int = Field(100, ge=1, title="Length of the list", description="The length of the short list.")
    expert: Path | None = Field(
        None, title="Experts' list", description="A table with a column of species: a list to compare with."
    )
    second_database: Path | None = Field(None, description="Other records, to rank separately and compare with.")
    against: Listed[AnyMethod] = Field(
        ("blend", "som", "kmeans", "ward", "prevalence"),
        title="Methods to compare with",
        description="The methods to compare with.",
    )
    covariates: Path | None = Field(
        None, title="Traits of the regions", description="The covariates that the hazard was given in rank list."
    )
    trade: Path | None = Field(None, description="The trade table that the hazard was given in rank list.")
    resamples: int = Field(200, ge=40, le=10_000, description="Bootstrap resamples. The paper took 1,000.")
    leave_out: int = Field(
        120, ge=1, title="Species to hide", description="The most species to hide in turn, drawn at random."
    )
    noise: Listed[Annotated[float, Field(gt=0, lt=1)]] = Field(
        (0.05, 0.1, 0.2, 0.3), min_length=1, description="Shares of the records to alter, such as 0.05 for 5%."
    )


def _ranker(loaded: Loaded, settings: CheckList, method: AnyMethod | None) -> Ranker:
    from propagule.files.checklists.covariates import read_covariates
    from propagule.rank.robustness import ranker

    given = read_covariates(settings.covariates, settings.trade, settings.reading)
    return ranker(loaded.presence, loaded.targets, method, covariates=given, tuning=settings.tuning, seed=settings.seed)


def _methods(loaded: Loaded, settings: CheckList, ours: Ranker, cautions: list[str]) -> list[Agreement]:
    from propagule.rank.methods import TITLES
    from propagule.rank.robustness import agree

    found = []
    for method in dict.fromkeys(each for each in settings.against if each != ours.method):
        try:
            found.append(agree(ours, _ranker(loaded, settings, method), TITLES[method], top=settings.top))
        except InputError as error:
            cautions.append(f"There is no comparison with {TITLES[method]}. {error}")
    return found


def _outside_lists(settings: CheckList, ours: Ranker, cautions: list[str], files: list[Path]) -> dict[str, Agreement]:
    from propagule.files.tables import Column, read_table
    from propagule.rank.robustness import agree, agree_with_list

    found = {}
    if path := settings.expert:
        column = Column("species", gaps=False, aliases=("scientific name", "taxon", "pest"))
        species = read_table(path, [column], settings.reading).frame["species"].to_list()
        found["expert"] = agree_with_list(ours, species, path.name, top=settings.top)
    if path := settings.second_database:
        try:
            second = load(settings, settings.region, path=path)
            theirs = _ranker(second, settings, settings.method)
        except InputError as error:
            raise InputError(f"--second-database {path.name}: {error}") from None
        found["second_database"] = agree(ours, theirs, path.name, top=settings.top)
        cautions += [f"In {path.name}: {caution}" for caution in second.cautions]
        files += second.files
    return found


def _tables(checks: Checks) -> dict[str, pl.DataFrame]:
    results = {
        "bootstrap": checks.intervals,
        "leave_one_out": checks.left_out,
        "noise": checks.noise,
        "virtual_world": checks.virtual,
        **checks.outside,
    }
    tables = {name: result.to_frame() for name, result in results.items() if result}
    return tables | ({"overlap": checks.overlaps()} if checks.methods or checks.outside else {})


def _figures(checks: Checks, tables: dict[str, pl.DataFrame]) -> dict[str, Any]:
    figures: dict[str, Any] = {"region": checks.ranker.region, "method": checks.ranker.method}
    if intervals := checks.intervals:
        figures["bootstrap"] = {"share_kept": intervals.kept, "mean_rank_change": intervals.mean_change}
    if checks.left_out:
        figures["leave_one_out"] = checks.left_out.figures()
    return figures | {name: tables[name].to_dicts() for name in ("noise", "overlap", "virtual_world") if name in tables}


def robustness(settings: CheckList) -> Output:
    from propagule.rank import robustness as check

    loaded = load(settings, settings.region)
    ours, wanted = _ranker(loaded, settings, settings.method), settings.checks
    cautions, files = list(loaded.cautions), list(loaded.files)
    if (settings.covariates or settings.trade) and ours.method != "hazard":
        raise InputError("Only the arrival hazard uses --covariates and --trade. Leave them out.")
    run = settings.model_dump(include={"seed", "workers"})
    simulated = ["blend" if ours.method == "hazard" else ours.method, "prevalence"]
    checks = check.Checks(
        ours,
        # First, so that a fault in another file is found before the long checks.
        outside=_outside_lists(settings, ours, cautions, files),
        methods=_methods(loaded, settings, ours, cautions) if "overlap" in wanted else [],
        intervals=check.bootstrap(ours, resamples=settings.resamples, top=settings.top, **run)
        if "bootstrap" in wanted
        else None,
        left_out=check.leave_one_out(ours, most=settings.leave_out, top=settings.top, **run)
        if "leave-one-out" in wanted
        else None,
        noise=check.add_noise(ours, levels=settings.noise, top=settings.top, **run) if "noise" in wanted else None,
        virtual=check.virtual_trial(simulated, tuning=settings.tuning, **run) if "virtual-world" in wanted else None,
    )
    if not checks.results():
        raise InputError("\n".join(["No check could be made. Name other --checks, or methods --against.", *cautions]))
    tables = _tables(checks)

    def report() -> Report:
        from propagule.report.rank.robustness import robustness_report

        return robustness_report(checks)

    return Output(
        answer=checks.headline(),
        cautions=[*checks.cautions(), *cautions],
        figures=loaded.figures() | _figures(checks, tables),
        tables=tables,
        report=report,
        inputs=files,
    )


COMMANDS = (Command("rank robustness", CheckList, robustness),)
