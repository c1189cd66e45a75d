"""A checked map file at work: which maps it calls for, the layers that they read, and all that is said of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from propagule.commands.base import Output
from propagule.commands.riskmap.apply import map_output
from propagule.commands.riskmap.finishing import Finished, finish, layers_table
from propagule.commands.riskmap.making import NO_SCENARIO, Made, Maker
from propagule.commands.riskmap.map_file import BASELINE, bound_layers
from propagule.commands.riskmap.map_form import ALL_YEAR, MapForm, OutlinesForm
from propagule.commands.riskmap.niche_parts import niche_figures, niche_files
from propagule.commands.riskmap.sources import with_points
from propagule.errors import InputError, refuse
from propagule.files.class_table import ClassTable
from propagule.files.map_input import LayerFiles, Source, place_names
from propagule.files.map_output import bounded_cache, file_stem
from propagule.files.side_files import files_of
from propagule.files.vectors import read_features
from propagule.network import Network
from propagule.riskmap.apply import Classes, Difference, Layer, MapSpec, RiskMaps, apply_network
from propagule.riskmap.apply.results import area_text
from propagule.riskmap.apply.spec import by_node
from propagule.riskmap.features import Features
from propagule.riskmap.grid import Grid, Reader
from propagule.riskmap.layers.extent import cropped
from propagule.riskmap.layers.ground import Ground
from propagule.riskmap.layers.seasons import month_names
from propagule.text import listing, percent

if TYPE_CHECKING:
    from propagule.report.page import Block, Report

_MOST_ACROSS = 4


class Wanted(NamedTuple):
    """One map. Its season and scenario are empty if they cannot change it."""

    target: str
    season: str
    scenario: str
    nodes: Sequence[str]
    """Those whose layers it reads."""

    @property
    def name(self) -> str:
        return "_".join(filter(None, self[:3]))


def linked_to(network: Network, target: str, findings: Collection[str]) -> set[str]:
    """The nodes that can bear on a target when these have findings: those joined to it through their ancestors."""
    ancestors = set(network.with_ancestors([target, *findings]))
    links = [link for link in network.links if link[1] in ancestors]
    linked = {target}
    while more := {node for link in links if not linked.isdisjoint(link) for node in link} - linked:
        linked |= more
    return linked


def _change(title: str, difference: Difference) -> str:
    moves = difference.to_frame().sort("area_km2", descending=True)
    if moves.is_empty():
        return ""
    area, most = area_text(float(moves["area_km2"].sum())), moves.row(0, named=True)
    return f"in {area} under “{title}” ({'mostly ' * (len(moves) > 1)}{most['from']} to {most['to']})"


class MapStudy:
    def __init__(self, form: MapForm, network: Network, *, seed: int, workers: int | None) -> None:
        self.form, self.network, self.workers = form, network, workers
        self.bound = bound_layers(form, network)
        self.targets = list(by_node(network, dict.fromkeys(form.targets)))
        self.constants = {name: by_node(network, each.set) for name, each in form.scenarios.items()}
        replacements = {name: each.layers for name, each in form.scenarios.items()}
        self.maker = Maker(
            form.layers, form.grid, seasons=form.seasons, replacements=replacements, seed=seed, workers=workers
        )
        self.wanted = [each for target in self.targets for each in self._maps_of(target)]
        self.classes: dict[str, tuple[Classes, str]] = {}
        self._layers: dict[tuple[str, Made | str], Layer] = {}

    def _maps_of(self, target: str) -> Iterator[Wanted]:
        bound = [node for node in self.bound if node != target]
        linked = linked_to(self.network, target, {*bound, *(node for each in self.constants.values() for node in each)})
        nodes = [node for node in bound if node in linked]
        if not nodes:
            raise InputError(f"No layer bears on {target}. Name each layer after the node that it is a map of.")
        layers = [self.bound[node] for node in nodes]
        scenarios = [
            name
            for name, constants in self.constants.items()
            if linked & set(constants) or any(self.maker.is_changed(layer, name) for layer in layers)
        ]
        for season in self.form.seasons if any(map(self.maker.is_seasonal, layers)) else [ALL_YEAR]:
            yield from (Wanted(target, season, scenario, nodes) for scenario in (NO_SCENARIO, *scenarios))

    def output(self) -> Output:
        with bounded_cache(), ExitStack() as files:
            grid = self._study_grid()
            places, names = self._places(grid)
            outlines = [self._features(self.form.outlines, grid)] if self.form.outlines else []
            self._make_layers()
            maps = apply_network(
                self.network, grid, [self._spec(each, grid, files) for each in self.wanted],
                within=self._mask_on(grid), missing=self.form.missing, unmatched=self.form.unmatched,
                workers=self.workers,
            )  # fmt: skip
            layers = self._finished()
        output = map_output(
            maps,
            lambda: self._report(maps, layers, outlines, places, names),
            places=places,
            names=names,
            cautions=[*self.network.notes, *dict.fromkeys(self._cautions(layers))],
            inputs=self._inputs(),
            workers=self.workers,
        )
        return self._with_layers(replace(output, answer="\n".join(self._answer(maps))), layers)

    def _answer(self, maps: RiskMaps) -> Iterator[str]:
        """A paragraph for each target and season, since a sentence for each map would bury it."""
        if self.form.comment:
            yield " ".join(self.form.comment.split())
        for wanted in (each for each in self.wanted if not each.scenario):
            baseline = maps[wanted.name]
            parts = zip(baseline.target.states, baseline.shares, strict=True)
            shares = listing((f"{state} in {percent(share)}" for state, share in parts if share), most=6)
            season = f" in {wanted.season}" if wanted.season else ""
            expected = baseline.totals.expected_area_km2
            means = zip(baseline.target.states, expected / expected.sum(), strict=True)
            text = (
                f"{baseline.target.label}{season} is most probably {shares} of the area (mean probability: "
                f"{listing((f'{state} {percent(mean)}' for state, mean in means), most=6)})."
            )
            changes = {
                self.form.scenarios[each.scenario].title or each.scenario: Difference(maps[each.name], baseline)
                for each in self.wanted
                if each.scenario and each[:2] == wanted[:2]
            }
            moved = [said for title, each in changes.items() if (said := _change(title, each))]
            if moved:
                text += f" The class changes {'; '.join(moved)}."
            yield text + " No scenario changes a class." * bool(changes and not moved)

    def _mask_on(self, grid: Grid) -> Reader | None:
        return self.maker.make(self.form.mask).on(grid) if self.form.mask else None

    def _study_grid(self) -> Grid:
        mask = self._mask_on(self.maker.grid)
        if (grid := cropped(self.maker.grid, mask) if mask else self.maker.grid) is None:
            raise InputError(f'The mask "{self.form.mask}" holds no cell of the grid. Check that layer.')
        return grid

    def _features(self, form: OutlinesForm, grid: Grid) -> Features:
        assert form.file is not None
        features = read_features(form.file, crs=form.crs, layer=form.layer, where=form.where, options=form.reading)
        features.check_overlap(grid)
        return features

    def _places(self, grid: Grid) -> tuple[Features | None, list[str]]:
        if (form := self.form.places) is None:
            return None, []
        listed = self._features(form, grid) if form.file else None
        names = place_names(listed, form.label) if listed else []
        places = with_points(listed, form.points, source="The list of places")
        places.check_overlap(grid)
        return places, [*names, *form.points]

    def _make_layers(self) -> None:
        """Go on past a layer that fails, so that one run shows the faults of all."""
        faults: list[str] = []
        needed = {(node, each.season, each.scenario): None for each in self.wanted for node in each.nodes}
        failed, legends = set(), dict[str, object]()
        for node, season, scenario in needed:
            name = self.bound[node]
            if node in failed or self.form.layers[name].soft:
                continue
            try:
                made = self.maker.make(name, season, scenario)
                if made.source.legend and legends.setdefault(node, made.source.legend) != made.source.legend:
                    raise InputError(f'Layer "{made.label}" numbers its classes unlike the other layers of {node}.')
                if node not in self.classes:
                    self.classes[node] = self.maker.classes(name, self.network[node])
            except InputError as error:
                failed.add(node)
                faults += str(error).splitlines()
        refuse(list(dict.fromkeys(faults)))

    def _spec(self, wanted: Wanted, grid: Grid, files: ExitStack) -> MapSpec:
        target, scenario = self.network[wanted.target], self.form.scenarios.get(wanted.scenario)
        variant = [wanted.season, (scenario.title or wanted.scenario) if scenario else BASELINE]
        words = ", ".join(filter(None, variant))
        return MapSpec(
            target.name,
            {node: self._layer(node, wanted, grid, files) for node in wanted.nodes},
            self.constants.get(wanted.scenario, {}),
            name=wanted.name,
            title=words[0].upper() + words[1:],
            baseline=wanted._replace(scenario=NO_SCENARIO).name if scenario else None,
            values=by_node(self.network, self.form.values).get(target.name),
        )

    def _layer(self, node: str, wanted: Wanted, grid: Grid, files: ExitStack) -> Layer:
        """Maps that read the same values get the same object, which is then read once."""
        name = self.bound[node]
        if self.form.layers[name].soft:
            scenario = self.form.scenarios.get(wanted.scenario)
            form = self.form.layers[scenario.layers.get(name, name) if scenario else name]
            (path,) = form.file.get(ALL_YEAR) or form.file[wanted.season]
            if (key := (node, str(path))) not in self._layers:
                source = Source(self.network[node], path, soft=form.soft, variable=form.variable)
                opened = files.enter_context(LayerFiles(crs=form.crs, options=form.reading))
                self._layers[key] = opened.layer(source, grid, ClassTable(), strict=self.form.unmatched == "refuse")
            return self._layers[key]
        made = self.maker.make(name, wanted.season, wanted.scenario)
        layer = Layer(made.on(grid), self.classes[node][0], source=f'Layer "{made.name}"{made.variant}')
        return self._layers.setdefault((node, made), layer)

    def _finished(self) -> list[Finished]:
        """In the order of the map file."""
        classes = {made: self.classes[node] for node, made in self._layers if isinstance(made, Made)}
        order = list(self.form.layers)
        return [
            finish(made, classes.get(made), None if made.name == self.form.mask else self._mask_on(made.raster.grid))
            for made in sorted(self.maker.finished.values(), key=lambda made: order.index(made.name))
        ]

    def _cautions(self, layers: Sequence[Finished]) -> Iterator[str]:
        for each in layers:
            # A layer that only serves as a mask or a predictor may well be the same all over the study area.
            yield from each.cautions() if each.summary.classes else each.made.source.cautions
        read = {node for each in self.wanted for node in each.nodes}
        if idle := [name for node, name in self.bound.items() if node not in read]:
            yield f"These layers cannot bear on any target, and are not entered in the network: {listing(idle)}."
        for name, constants in self.constants.items():
            if not any(each.scenario == name for each in self.wanted):
                yield f'Scenario "{name}" changes nothing that bears on a target, so it has no maps.'
            for other in self.form.scenarios[name].layers:
                if any(self.bound.get(node) == other for node in constants):
                    yield f'Scenario "{name}" both sets and replaces {other}. The set state is used.'

    def _inputs(self) -> list[Path]:
        extras = [each.file for each in (self.form.places, self.form.outlines) if each]
        paths = [self.form.grid.like, *extras, *(path for each in self.form.layers.values() for path in each.paths)]
        return [self.form.network, *(beside for path in paths if path for beside in files_of(path))]

    def _with_layers(self, output: Output, layers: Sequence[Finished]) -> Output:
        import polars as pl

        files: list[tuple[str, Callable[[Path], object]]] = []
        for each in layers:
            files += ((f"layers/{name}", write) for name, write in each.files(workers=self.workers).items())
        tables, niches = {**output.tables, "layers": layers_table(layers)}, {}
        if classed := [each.summary.to_frame() for each in layers if each.summary.classes]:
            tables["classes"] = pl.concat(classed)
        for key, (mapped, occurrences) in self.maker.niches.items():
            stem = self.maker.finished[key].stem
            written = niche_files(mapped, self.workers)
            files += ((f"layers/{stem}_{name}", written[name]) for name in ("suitability.tif", "extrapolation.tif"))
            tables[f"{stem}_records"] = occurrences.to_frame()
            niches[stem] = niche_figures(mapped.niche, mapped, occurrences)
        if len({name.casefold() for name, _ in files}) < len(files):
            raise InputError('Two layers would be written to one file. Avoid names that end in a season or "class".')
        maps = {
            each.name: {"season": each.season or None, "scenario": each.scenario or None}
            | output.figures["maps"][each.name]
            | {"file": f"{file_stem(each.name)}.tif"}
            for each in self.wanted
        }
        figures = {**output.figures, "title": self.form.title, "maps": maps, "niches": niches}
        return replace(output, figures=figures, tables=tables, files={**output.files, **dict(files)})

    def _report(
        self,
        maps: RiskMaps,
        layers: Sequence[Finished],
        outlines: Sequence[Features],
        places: Features | None,
        names: Sequence[str],
    ) -> Report:
        from propagule.report.mapping import Backdrop
        from propagule.report.riskmap.apply import map_report
        from propagule.report.riskmap.layers import layer_sections
        from propagule.report.riskmap.niche import niche_report

        # A row for each season and a column for each scenario, if they fit.
        columns = len(self.form.scenarios) + 1
        across = columns if len(self.form.seasons) > 1 and 1 < columns <= _MOST_ACROSS else None
        backdrop = Backdrop(outlines, places, names)
        report = map_report(maps, title=self.form.title, backdrop=backdrop, across=across, method=list(self._method()))
        classed = [each.summary for each in layers if each.summary.classes]
        sections = dict(report.sections)
        with bounded_cache():
            sections["The layers"] = layer_sections(classed, layers_table(layers))
        for key, (mapped, occurrences) in self.maker.niches.items():
            if key[2] == NO_SCENARIO:
                records_file = f"{self.maker.finished[key].stem}_records.csv"
                part = niche_report(mapped.niche, mapped, occurrences, Backdrop(outlines), records_file=records_file)
                blocks = [block for section in part.sections.values() for block in section]
                sections[f"The niche {self.maker.finished[key].label}"] = [*blocks, *part.trust, *part.method]
        return replace(report, sections=sections)

    def _method(self) -> Iterator[Block]:
        form, ground = self.form, Ground(self.maker.grid)
        if form.seasons:
            yield f"The seasons are {listing(f'{name} ({month_names(each)})' for name, each in form.seasons.items())}."
        if any(each.radius_km or each.fill_km for each in form.layers.values()):
            yield (
                f"Distances are those of the projection, within {percent(np.ceil(1000 * ground.stretch) / 1000)} "
                "of the distance on the ground."
                if ground.flat
                else "Distances are measured on the ellipsoid."
            )
        for name, scenario in form.scenarios.items():
            if scenario.layers:
                swaps = listing(f"{new} takes the place of {old}" for old, new in scenario.layers.items())
                yield f'In "{scenario.title or name}", {swaps}. Tercile cuts and fitted niches stay as in the baseline.'
