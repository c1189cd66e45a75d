"""The command that clusters regions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from propagule.commands.base import Command, Output
from propagule.commands.rank.inputs import MethodSettings, load

if TYPE_CHECKING:
    from propagule.report.page import Report

Clusterer = Literal["som", "som-online", "kmeans", "ward", "single", "complete", "average"]


class ClusterRegions(MethodSettings):
    """Group regions by their pests, and find the likely donors to a target region."""

    MAIN = ("region", "method")

    region: str | None = Field(
        None, description="The target, or several with commas between, such as the members of a union."
    )
    method: Clusterer = Field("som", description="A self-organising map, k-means, or a tree with the named linkage.")


def clusters(settings: ClusterRegions) -> Output:
    import polars as pl

    from propagule.rank.clusters import cluster
    from propagule.rank.profiles import Map, Tree

    loaded = load(settings, settings.region)
    found = cluster(
        loaded.presence,
        settings.method,
        targets=loaded.targets,
        tuning=settings.tuning,
        seed=settings.seed,
        workers=settings.workers,
    )
    fit, tables = found.partition, {"clusters": found.to_frame()}
    figures: dict[str, Any] = {"cluster_sizes": found.sizes, "quantisation_error": found.quantisation_error}
    if isinstance(fit, Map):
        figures["map"] = {"columns": fit.grid.columns, "rows": fit.grid.rows}
    if isinstance(fit, Tree):
        indices = list(fit.davies_bouldin.items())
        tables["davies_bouldin"] = pl.DataFrame(indices, ["clusters", "davies_bouldin"], orient="row")
    if found.targets:
        tables |= {"donors": found.donors(), "donor_species": found.donor_species(), "risk": found.risk_list()}
        figures["donors"] = found.close_donors()["region"].to_list()

    def report() -> Report:
        from propagule.report.rank.clusters import clusters_report

        return clusters_report(found)

    return Output(
        answer=found.headline(),
        cautions=[*found.cautions(), *loaded.cautions],
        figures=loaded.figures() | figures,
        tables=tables,
        report=report,
        inputs=loaded.files,
    )


COMMANDS = (Command("rank clusters", ClusterRegions, clusters),)
