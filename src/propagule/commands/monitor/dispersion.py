"""The command that measures clumping."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.settings import Argument, Listed, TableSettings
from propagule.errors import InputError
from propagule.text import listing, name_key

if TYPE_CHECKING:
    import polars as pl

    from propagule.arrays import Floats
    from propagule.monitor.dispersion import TaylorLaw
    from propagule.report.page import Report


class FitDispersion(TableSettings):
    """Measure how clumped counts are, as k and Taylor's law. A sampling plan needs one of them."""

    MAIN = ("count", "by")

    counts: Argument = Field(
        description="A scouting table, long or wide as for `monitor test`, with one count for each sampling unit."
    )
    count: Listed[str] = Field(
        (),
        title="Column of counts",
        description='The column of counts, or several; by default "count", or those that are numbered.',
    )
    by: Listed[str] = Field(
        (),
        title="Columns that mark a group",
        description="Columns that mark a group of units with one density, with commas between. By default each field "
        "and bout is a group.",
    )


class _Counts(NamedTuple):
    values: Floats
    groups: pl.Series
    grouped_by: list[str]
    unused: list[str]


def _by_field_and_bout(settings: FitDispersion) -> _Counts:
    import polars as pl

    from propagule.files.scouting import read_scouting

    table = read_scouting(settings.counts, settings.reading, count=settings.count)
    if table.inspected is not None and (several := table.inspected > 1).any():
        raise InputError(
            f"{table.where(int(several.argmax()))} is a total over several units. Give each unit's own count."
        )
    groups, by = table.fields.gather(table.field), ["field"] * (len(table.fields) > 1)
    if table.bouts:
        groups, by = groups + ", " + pl.Series(table.bouts.names).gather(table.bout), [*by, "bout"]
    return _Counts(table.count, groups, by, table.unused)


def _by_named_columns(settings: FitDispersion) -> _Counts:
    import polars as pl

    from propagule.files.tables import Column, read_table

    by, counts = (
        list({name_key(name): name for name in names}.values()) for names in (settings.by, settings.count or ["count"])
    )
    if clash := set(map(name_key, by)) & set(map(name_key, counts)):
        raise InputError(f'--by names "{clash.pop()}", a column of counts. Name the columns that label groups.')
    columns = [*(Column(name, "integer", minimum=0) for name in counts), *(Column(name, gaps=False) for name in by)]
    frame = read_table(settings.counts, columns, settings.reading).frame
    groups = frame.select(pl.concat_str(by, separator=", ")).to_series()
    return _Counts(pl.concat(frame[name] for name in counts).to_numpy(), pl.concat([groups] * len(counts)), by, [])


def _law_figures(law: TaylorLaw | None) -> dict[str, Any] | None:
    return None if law is None else vars(law) | {"a": law.a._asdict(), "b": law.b._asdict()}


def dispersion(settings: FitDispersion) -> Output:
    from propagule.monitor.dispersion import fit_dispersion

    values, groups, by, unused = (_by_named_columns if settings.by else _by_field_and_bout)(settings)
    if by and groups.is_unique().all():
        raise InputError(
            f"Each {listing(by)} has one count, which says nothing about clumping. Give a count for each unit, or "
            "name with --by the columns that mark wider groups of one density."
        )
    fit = fit_dispersion(values, groups.str.normalize("NFKC").to_numpy())
    cautions = fit.cautions()
    if unused or not by:
        pooled = f"pooled over {listing(unused)}" if unused else "all taken as one group"
        cautions.append(
            f"Counts were {pooled}. If density differs among them, name the columns that mark its groups with --by; "
            "otherwise the pest looks more clumped than it is."
        )

    def report() -> Report:
        from propagule.report.monitor.dispersion import dispersion_report

        return dispersion_report(fit, by)

    return Output(
        answer=f"{fit.headline()} {fit.advice()}",
        cautions=cautions,
        figures={
            "k": fit.k._asdict(),
            "p_same_k": fit.p_same_k,
            "taylor": _law_figures(fit.taylor),
            "taylor_least_squares": _law_figures(fit.taylor_least_squares),
            "units": fit.units.sum(),
            "groups": len(fit.groups),
            "grouped_by": by,
        },
        tables={"groups": fit.to_frame()},
        report=report,
    )


COMMANDS = (Command("monitor dispersion", FitDispersion, dispersion),)
