"""The reference data sets as landscapes and records, for the tests and the benchmark."""

import numpy as np
import polars as pl

from propagule.spread.landscape import make_landscape
from propagule.spread.records import detections, surveys


def _landscape(folder, size, travellers, covariates=(), **options):
    sites, origins = pl.read_csv(folder / "sites.csv"), pl.read_csv(folder / "origins.csv")
    return make_landscape(
        sites["site_id"],
        sites.select("x_km", "y_km").to_numpy(),
        sites[size],
        origin_ids=origins["origin_id"],
        origin_xy=origins.select("x_km", "y_km").to_numpy(),
        travellers=origins[travellers],
        covariates=sites.select(*covariates).to_dict(),
        **options,
    )


def _surveyed(folder, landscape, start, until):
    rows = pl.read_csv(folder / "surveys.csv")
    return landscape, surveys(landscape, rows["site_id"], rows["year"], rows["detected"], start=start, until=until)


def bythotrephes(shared):
    folder = shared / "spread/bythotrephes_2eb"
    return _surveyed(folder, _landscape(folder, "area_ha", "population", distance_offset_km=5), 1989, 2009)


def simulated_1646(shared):
    folder = shared / "spread/simulated_1646"
    covariates = [pl.col(f"env_{k}").alias(str(k)) for k in range(1, 14)]
    return _surveyed(folder, _landscape(folder, "area_ha", "trips", covariates, distance_offset_km=5), 1989, 2009)


def lanternfly(shared, until=2020):
    folder = shared / "spread/lanternfly"
    landscape = _landscape(folder, "largest_town", "population", size_offset=500, distance_offset_km=20)
    return _surveyed(folder, landscape, 2014, until)


def zebra_mussel(shared, until=2016):
    folder = shared / "spread/minnesota_zebra_mussel"
    covariates = [pl.col("ramps") > 0, pl.col("highway_km").log1p(), pl.col("lakes_within_10").log()]
    landscape = _landscape(folder, "area_ha", "population", covariates, distance_offset_km=15)
    rows = pl.read_csv(folder / "detections.csv")
    years = rows["year_confirmed"].cast(float).fill_null(np.nan)
    return landscape, detections(
        landscape, rows["site_id"], years, start=2005, until=until, suspected=rows["year_listed"]
    )


def later_detections(shared, records, to):
    """The sites scored after the fit, and whether each had a detection by the year `to`."""
    if records.presence_only:
        folder = shared / "spread/minnesota_zebra_mussel"
        rows, ids = pl.read_csv(folder / "detections.csv"), pl.read_csv(folder / "sites.csv")["site_id"]
        doubted = rows.filter(pl.col("year_confirmed").is_null() & (pl.col("year_listed") <= to))
        scored, found = ~np.isin(ids, doubted["site_id"]), rows.filter(pl.col("year_confirmed") <= to)
    else:
        folder = shared / "spread/lanternfly"
        rows, ids = pl.read_csv(folder / "surveys.csv").filter(year=to), pl.read_csv(folder / "sites.csv")["site_id"]
        scored, found = np.isin(ids, rows["site_id"]), rows.filter(detected=1)
    scored &= ~records.detected
    return scored, np.isin(ids, found["site_id"])[scored]


def largest_error(result, reference):
    """Among the posterior means and quantiles, in standard errors of the two runs together."""
    errors = []
    for row in reference.filter(pl.col("name") != "c_times_e").iter_rows(named=True):
        draws, checked = result.chains[row["name"]], result.diagnostics[row["name"]]
        bulk, tail = (np.sqrt(1 / ess + 1 / row["ess"]) for ess in (checked.ess_bulk, checked.ess))
        errors.append(abs(draws.mean() - row["mean"]) / (row["sd"] * bulk))
        for level, column in (0.05, "q05"), (0.5, "q50"), (0.95, "q95"):
            # A count has ties, so any share between these two is right.
            off = max((draws < row[column]).mean() - level, level - (draws <= row[column]).mean(), 0)
            errors.append(off / (np.sqrt(level * (1 - level)) * tail))
    return max(errors)
