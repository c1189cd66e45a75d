"""What the commands that read a fit share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from propagule.commands.settings import Argument

if TYPE_CHECKING:
    import polars as pl

    from propagule.spread.incursion import Source
    from propagule.spread.places import Places
    from propagule.spread.storage import Saved

STANDARDISED = " (standardised)"
"""Ends the heading of each covariate in a table of sites."""
Folder = Annotated[
    Argument, Field(title="Fitted model", description="The folder that `spread fit` or `spread simulate` wrote.")
]
Insist = Annotated[
    bool,
    Field(title="Allow an unconverged fit", description="Use a fit that has not converged. Its chances may be wrong."),
]


def open_source(folder: Path, *, allow_unconverged: bool) -> Saved:
    """A fit or an assumed invasion. Show its `statements.source_cautions` with whatever comes of it."""
    from propagule.spread.incursion import check_converged
    from propagule.spread.storage import open_saved

    saved = open_saved(folder)
    check_converged(saved.source, allow_unconverged)
    return saved


def sites_table(source: Source, places: Places) -> pl.DataFrame:
    """Where each site is and what is known of it, so that a result folder can be mapped by itself."""
    import polars as pl

    landscape, records = source.landscape, source.records
    columns = {"site_id": pl.Series(landscape.site_ids)} | ({"name": pl.Series(places.names)} if places.names else {})
    lonlat = landscape.xy if landscape.geographic else places.lonlat
    for axes, xy in (
        (("x_km", "y_km"), None if landscape.geographic else landscape.xy),
        (("longitude", "latitude"), lonlat),
    ):
        if xy is not None:
            columns |= {axis: pl.Series(values) for axis, values in zip(axes, xy.T, strict=True)}
    first = pl.Series(records.first_seen).cast(pl.Int64) + records.start
    return pl.DataFrame(columns).with_columns(
        size=landscape.size,
        first_detected=pl.when(pl.Series(records.detected)).then(first),
        p_invaded_now=source.p_invaded,
        **{
            f"{name}{STANDARDISED}": z
            for name, z in zip(landscape.covariate_names, landscape.covariates.T, strict=True)
        },
    )
