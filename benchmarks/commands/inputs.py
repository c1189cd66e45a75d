"""The demo's example of each command, on data simulated afresh at any multiple of the demo's size."""

import itertools

import numpy as np
import polars as pl
import shapely

from propagule.files.map_output import write_cog
from propagule.network import sample_cases
from propagule.network.authoring import from_toml
from propagule.rank.criteria import CRITERIA
from propagule.riskmap.grid import LONLAT, Grid
from propagule.spread.fitting import MOST_ITERATIONS
from propagule.study.demo import EXAMPLES, flight, network, rank, spread, surveys, world, write_demo
from propagule.study.demo.examples import examples

SEED = 11
SHORT_RUN = 96
"""Iterations of a spread fit that is not run until it converges."""
WITHOUT_DATA = ("monitor-design",)
"""Examples that have nothing to enlarge."""


def write_examples(folder, times, *, converge):
    """Each example by name, after those that it builds on. Paths start from the folder's parent."""
    write_demo(folder)
    rng = np.random.default_rng(SEED)
    for part in (pests, maps, invasion, trap_hours, counts, monitoring, orchard):
        for name, content in part(rng, times).items():
            path = folder / "data" / f"simulated_{name}"
            if isinstance(content, pl.DataFrame):
                content.write_csv(path, datetime_format="%Y-%m-%d %H:%M")
            else:
                path.write_text(content) if isinstance(content, str) else content(path)
    for path in (folder / EXAMPLES, folder / "data/simulated_map.toml"):
        path.write_text(path.read_text("utf-8").replace("cell_km = 2", f"cell_km = {2 / times**0.5:.4f}"), "utf-8")
    found = examples(folder, called=folder.name)
    for example in () if converge else itertools.chain(*found.values()):
        if example.command in ("spread fit", "spread backtest"):
            example.given["effort"] = str(SHORT_RUN / MOST_ITERATIONS)
        elif "fit" in example.given:
            example.given["allow_unconverged"] = "true"
    return found


def pests(rng, times):
    """More species."""
    records, climate = rank.simulated_world(rng, species=400 * times)
    species = [f"Simulonema sim{number}" for number in range(12 * times)]
    criteria = {"species": species} | {name: rng.random(len(species)).round(1) for name in CRITERIA}
    return {"pest_records.csv": records, "climate.csv": climate, "criteria.csv": pl.DataFrame(criteria)}


def maps(rng, times):
    """More cells, and more records."""
    finer = times**0.5
    grid = Grid(LONLAT, -32.4, 49.9, 0.03 / finer, 0.02 / finer, round(140 * finer), round(290 * finer))
    km = world.to_km(np.stack(np.meshgrid(*grid.centres(grid.whole)), axis=-1))
    on_land = shapely.contains_xy(world.ISLAND.union(world.ABROAD).buffer(3), km[..., 0], km[..., 1])
    files = {}
    for name, true in {"celsius": world.yearly_celsius, "rain_mm": world.yearly_rain_mm}.items():
        values = np.where(on_land, true(km) * rng.normal(1, 0.01, on_land.shape), np.nan).astype(np.float32)
        blocks = [(grid.whole, values[None])]
        files[f"yearly_{name}.tif"] = lambda path, blocks=blocks: write_cog(path, grid, blocks, bands=[path.stem])
    for pest in (world.BEETLE, world.FLY):
        searched = world.scattered(rng, world.ABROAD, 500 * times)
        found = searched[rng.random(len(searched)) < pest.suitability(searched)]
        files[f"{pest.word}_records.csv"] = pl.DataFrame(world.positions(found))
    return files


def invasion(rng, times):
    """More sites and surveys, in a larger country with the same towns."""
    count, people = 400 * times, np.array([town[2] for town in world.TOWNS.values()])
    km, towns = world.scattered(rng, world.ISLAND, count) * times**0.5, world.town_km() * times**0.5
    area, ids = rng.lognormal(2.5, 0.8, count).round(1), np.array([f"O{number}" for number in range(count)])
    to_towns = world.distances(km, towns)
    visits = area[:, None] ** spread.SIZE_PULL * np.hypot(to_towns, 5) ** -spread.DISTANCE_DECAY
    visits /= visits.sum(axis=0)
    hazards = np.zeros((count, count))
    for links in (visits * people @ visits.T, (1 + (world.distances(km, km) / spread.LOCAL_KM) ** 2) ** -2.0):
        np.fill_diagonal(links, 0)
        hazards += 0.12 * links / links.sum(axis=1).mean()
    invaded = to_towns[:, 0].argsort().argsort() < 3 * times
    known, rows = invaded.copy(), [(site, spread.FIRST_YEAR, 1) for site in ids[invaded]]
    for year in range(spread.FIRST_YEAR + 1, world.THIS_YEAR + 1):
        invaded = invaded | (rng.exponential(size=count) < invaded @ hazards)
        chosen = rng.choice(np.flatnonzero(~known), 150 * times, replace=False)
        known[chosen] = invaded[chosen] & (rng.random(len(chosen)) < spread.DETECTION)
        rows += [(ids[site], year, int(known[site])) for site in chosen]
    visited = pl.DataFrame(rows, ["site_id", "year", "detected"], orient="row")
    sites = {
        "site_id": ids,
        **world.positions(km),
        "area_ha": area,
        "district": np.array(world.DISTRICTS)[to_towns[:, : len(world.DISTRICTS)].argmin(axis=1)],
        "imports": (area * np.exp(-to_towns[:, 0] / 15)).round(2),
    }
    names = {"origin_id": list(world.TOWNS), "name": list(world.TOWNS), "population": people}
    return {
        "sites.csv": pl.DataFrame(sites),
        "towns.csv": pl.DataFrame(names | world.positions(towns)),
        "beetle_surveys.csv": visited.filter(pl.col("year") < world.THIS_YEAR),
        "beetle_results_2025.csv": visited.filter(year=world.THIS_YEAR),
    }


def trap_hours(rng, times):
    """More stations, and more consignments."""

    def trapped(start, days, sites):
        hours = flight.simulated_weather(rng, start=start, days=days, sites=sites * times)
        return hours.with_columns(pl.Series(flight.COUNT, rng.poisson(-np.log1p(-flight.true_p_flight(hours)))))

    logged, forecast = trapped("2025-06-19", 21, 3), trapped("2026-07-01", 7, 1).drop(flight.COUNT)
    ends = pl.col("hour_start") + pl.duration(hours=1)
    stays = {
        "same day": ("2026-07-02 09:00", "2026-07-02 12:00"),
        "overnight": ("2026-07-02 14:00", "2026-07-03 08:00"),
    }
    loads = [(f"{name} {n}", f"S{n + 1}", *stay) for n in range(times) for name, stay in stays.items()]
    stations = logged.select(pl.col("site").unique(maintain_order=True))
    return {
        "trap_hours.csv": trapped("2025-04-15", 140, 3),
        "trap_hours_2024.csv": trapped("2024-04-15", 140, 1),
        "forecast.csv": forecast,
        "consignments.csv": pl.DataFrame(loads, ["consignment", "site", "harvested", "shipped"], orient="row"),
        "stations.csv": stations.with_columns(longitude=-26.0, latitude=48.5, tz=pl.lit(world.TIME_ZONE)),
        "logger.csv": logged.select("site", "rh", "wind", "rain", time=ends, temp="temp_max"),
        "catches.csv": logged.select("site", "hour_start", flight.COUNT),
    }


def counts(rng, times):
    """More fields."""

    def sampled(fields, bouts, units):
        field, bout, _ = np.indices((fields * times, bouts, units)).reshape(3, -1)
        mean = rng.uniform(0.5, 12, fields * times)[field]
        count = rng.negative_binomial(surveys.K, surveys.K / (surveys.K + mean))
        return pl.DataFrame({"field": [f"Field {each}" for each in field], "bout": bout + 1, "count": count})

    return {
        "scouting.csv": sampled(5, 6, 5),
        "season_catches.csv": sampled(3, 5, 10),
        "past_trap_counts.csv": sampled(15, 1, 20).drop("bout"),
    }


def monitoring(rng, times):
    """More years of weather, more risk groups and more zones."""
    dates = np.arange(np.datetime64(f"{2026 - 5 * times}-01-01"), np.datetime64("2026-05-26"))
    season = np.cos(2 * np.pi * ((dates - dates.astype("M8[Y]")).astype(int) - world.WARMEST_DAY) / 365)
    mean = (world.MEAN_CELSIUS + world.SEASONAL_SWING * season + rng.normal(0, 3, len(dates))).round(1)
    zones = [f"Zone {number}" for number in range(3 * times)]
    groups = {
        "group": zones,
        "relative_risk": rng.integers(1, 9, len(zones)),
        "units": rng.integers(400, 9000, len(zones)),
    }
    inspected = [
        (zone, year, int(rng.integers(100, 300)), 0) for zone, year in itertools.product(zones, range(2020, 2026))
    ]
    return {
        "daily_weather.csv": pl.DataFrame({"date": dates, "temp_min": mean - 5, "temp_max": mean + 5}),
        "risk_groups.csv": pl.DataFrame(groups),
        "surveys.csv": pl.DataFrame(inspected, ["zone", "year", "inspected", "detections"], orient="row"),
    }


def orchard(rng, times):
    """More nodes, and more cases of the same four."""
    names, text = ["Fly"], network.ORCHARD
    for number in range(6 * (times - 1)):
        parent = str(rng.choice(names))
        rows = zip(("none", "few", "many"), rng.dirichlet([2, 2, 2], 3).tolist(), strict=True)
        text += f'\n[nodes.Sign{number}]\nstates = ["none", "few", "many"]\nparents = ["{parent}"]\n'
        text += "".join(f"table.{state} = {row}\n" for state, row in rows)
        names.append(f"Sign{number}")
    cases = sample_cases(from_toml(network.ORCHARD), 1000 * times, evidence={"Spray": "no"}, missing=0.05, seed=SEED)
    return {"orchard.toml": text, "orchard_records.csv": cases.drop("Spray", "Profit")}
