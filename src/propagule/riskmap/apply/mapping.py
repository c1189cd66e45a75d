"""Running a network over a map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from propagule.arrays import Floats, Ints
from propagule.errors import InputError, refuse
from propagule.network import Network
from propagule.network.equations.routing import with_tables
from propagule.network.evidence import Evidence
from propagule.network.node import MISSING, NO_STATE
from propagule.parallel import Fetched, Workers, stream_jobs
from propagule.riskmap.apply.cells import WINDOW, Cells, areas_km2, noun_of, windows_of
from propagule.riskmap.apply.combinations import distinct
from propagule.riskmap.apply.layers import Binding
from propagule.riskmap.apply.posteriors import Lookup, soft_posterior
from propagule.riskmap.apply.results import Fate, RiskMap, RiskMaps, Run
from propagule.riskmap.apply.spec import MapSpec
from propagule.riskmap.grid import Reader, Values, Window
from propagule.text import counted, listing, name_key

MissingRule = Literal["average", "blank"]
UnmatchedRule = Literal["refuse", "missing", "blank"]


def apply_network(
    network: Network,
    cells: Cells,
    specs: MapSpec | Sequence[MapSpec],
    *,
    within: Reader | None = None,
    missing: MissingRule = "average",
    unmatched: UnmatchedRule = "refuse",
    window: tuple[int, int] = WINDOW,
    workers: Workers = 1,
) -> RiskMaps:
    """P(target | the layers and constants) in every cell, for one map or several in one pass over the layers.

    Inference is exact. It is done once for each distinct combination of states, so the cost of a cell is that of
    reading it. A cell in which no layer has data gets no class, nor does one whose findings are impossible.

    Parameters
    ----------
    cells
        A grid, or features. For features, each layer holds one value a feature.
    within
        The study area: cells where this layer is zero or missing are left out.
    missing
        Where some layers have no data: "average" over their states as the network weighs them, or leave it "blank".
    unmatched
        Where a value means no state: "refuse" to make the map, treat it as "missing", or leave the cell "blank".
    window
        The most rows and columns to hold at once. Results do not depend on it.
    workers
        Windows to read at once. With more than one, the layers' functions must be safe to call from threads.

    Examples
    --------
    >>> from propagule.network import Node
    >>> from propagule.riskmap.apply import Layer
    >>> from propagule.riskmap.grid import LONLAT, Grid
    >>> net = Network([
    ...     Node("Rain", ("dry", "wet"), table=[0.5, 0.5], edges=(0, 50, 900)),
    ...     Node("Risk", ("low", "high"), ("Rain",), table=[[0.9, 0.1], [0.25, 0.75]]),
    ... ])
    >>> rain = Layer(np.array([[12.0, 80.0, np.nan]]))
    >>> maps = apply_network(net, Grid(LONLAT, 120, -20, 1, 1, 1, 3), MapSpec("Risk", {"Rain": rain}))
    >>> maps["Risk"].classes.to_array().tolist()
    [[[1, 2, 0]]]
    """
    checked = [spec.checked(network) for spec in ([specs] if isinstance(specs, MapSpec) else specs)]
    _check_names(checked)
    used = {name for spec in checked for name in (spec.target, *spec.layers, *spec.constants)}
    network, notes = with_tables(network, used)
    run = Run(network, cells, windows_of(cells, window))
    bindings = _bind(network, checked, cells)
    lookups: dict[tuple[str, ...], Lookup] = {}
    jobs = [_Job(network, spec, bound, lookups) for spec, bound in zip(checked, bindings, strict=True)]
    every = list(dict.fromkeys(binding for bound in bindings for binding in bound.values()))
    has_area = False
    parts = [_Part.of(window, every, within) for window in run.windows]
    work = partial(_sort_cells, cells, [binding.twin() for binding in every])
    with closing(stream_jobs(work, parts, workers=workers, label="Mapping")) as answers:
        for part, found in zip(run.windows, answers, strict=True):
            has_area = has_area or found.has_area
            codes = _store(run, part, every, found)
            weights = {binding: soft for binding, soft in zip(every, found.weights, strict=True) if soft is not None}
            for job in jobs:
                job.answer(run, part, codes, weights, missing=missing, unmatched=unmatched)
    if not has_area:
        raise InputError("The study area holds no cell of the map. Check its file and where it lies.")
    entered = list(dict.fromkeys(binding for job in jobs for binding in job.entered.values()))
    refuse([fault for each in entered for fault in each.faults(refuse_unmatched=unmatched == "refuse")])
    maps = {job.spec.name: RiskMap(job.spec, job.entered, run) for job in jobs}
    for each in maps.values():
        if not each.totals.cells.any():
            raise InputError(f"{each.spec.title}: no {noun_of(cells)} gets a class. {' '.join(each.cautions())}")
    fate = "They were treated as missing." if unmatched == "missing" else "They were left blank."
    return RiskMaps(maps, (*notes, *(f"{each.unmatched()} {fate}" for each in entered if each.cells[-1])))


def _check_names(specs: Sequence[MapSpec]) -> None:
    if not specs:
        raise InputError("There is no map to make. Name a target.")
    uses = Counter(name_key(spec.name) for spec in specs)
    if repeated := [spec.name for spec in specs if uses[name_key(spec.name)] > 1]:
        raise InputError(f"{counted(len(repeated), 'map')} have like names: {listing(repeated)}. Rename them.")
    targets = {spec.name: spec.target for spec in specs}
    refuse(
        [
            f'Map "{spec.name}" is compared with "{spec.baseline}", which is not a map of {spec.target}. Name one.'
            for spec in specs
            if spec.baseline is not None and targets.get(spec.baseline) != spec.target
        ]
    )


def _bind(network: Network, specs: Sequence[MapSpec], cells: Cells) -> list[dict[str, Binding]]:
    """Each map's bindings by node. Maps that share a layer share its binding."""
    made, faults = {}, []
    for node, layer in dict.fromkeys(pair for spec in specs for pair in spec.layers.items()):
        try:
            made[node, layer] = Binding(layer, network[node], cells)
        except InputError as error:
            faults.append(str(error))
    refuse(faults)
    return [{node: made[node, layer] for node, layer in spec.layers.items()} for spec in specs]


class _Part(NamedTuple):
    """A window, and its cells in each layer and in the study area."""

    window: Window
    layers: list[Fetched[NDArray[Any]]]
    within: Fetched[Values] | None

    @classmethod
    def of(cls, window: Window, bindings: Sequence[Binding], within: Reader | None) -> _Part:
        layers = [Fetched(partial(binding.values, window)) for binding in bindings]
        return cls(window, layers, None if within is None else Fetched(partial(within, window)))


class _Sorted(NamedTuple):
    """A window's distinct rows of findings. The lists have an item for each layer."""

    row_of_cell: Ints
    counts: Ints
    areas_km2: Floats
    digits: list[Ints]
    weights: list[Floats | None]
    twins: list[Binding]
    has_area: bool


def _sort_cells(cells: Cells, bindings: Sequence[Binding], part: _Part) -> _Sorted:
    window, twins = part.window, [binding.twin() for binding in bindings]
    inside = None if part.within is None else (np.nan_to_num(part.within()) != 0).ravel()
    read = [twin.digits_of(values(), inside) for twin, values in zip(twins, part.layers, strict=True)]
    digits, weights = [each for each, _ in read], [soft for _, soft in read]
    # Soft evidence gives each cell a row of its own.
    is_soft = any(soft is not None for soft in weights)
    index, examples = (np.arange(window.rows * window.columns),) * 2 if is_soft else distinct(digits)
    counts, areas = np.bincount(index), areas_km2(cells, window)
    return _Sorted(
        index.astype(np.min_scalar_type(len(counts))).reshape(window.shape),
        counts,
        np.bincount(index, areas.ravel()).astype(float) if any(areas.strides) else counts * areas[0, 0],
        [each[examples] for each in digits],
        weights,
        twins,
        inside is None or bool(inside.any()),
    )


def _store(run: Run, window: Window, bindings: Sequence[Binding], found: _Sorted) -> dict[Binding, Ints]:
    """Keep each cell's row of findings, and give the rows."""
    run.spool["cells", window] = found.counts
    run.spool["areas", window] = found.areas_km2
    run.spool["index", window] = found.row_of_cell
    codes: dict[Binding, Ints] = {}
    for binding, twin, digits in zip(bindings, found.twins, found.digits, strict=True):
        binding.absorb(twin)
        np.add.at(binding.cells, digits, found.counts)
        run.spool[binding, window] = codes[binding] = binding.codes(digits)
    return codes


class _Job:
    """The inference for one map."""

    def __init__(
        self, network: Network, spec: MapSpec, bound: Mapping[str, Binding], lookups: dict[tuple[str, ...], Lookup]
    ) -> None:
        self.spec, self.bound = spec, bound
        self.entered = {node: binding for node, binding in bound.items() if node not in spec.constants}
        self.constants = {node: network[node].state_index(state) for node, state in spec.constants.items()}
        nodes = sorted([*self.constants, *(node for node, each in self.entered.items() if not each.layer.soft)])
        self.lookup = lookups.setdefault((spec.target, *nodes), Lookup(network, spec.target, nodes))

    def answer(
        self,
        run: Run,
        window: Window,
        codes: Mapping[Binding, Ints],
        weights: Mapping[Binding, Floats],
        *,
        missing: MissingRule,
        unmatched: UnmatchedRule,
    ) -> None:
        fates = self._fates(codes, missing, unmatched)
        rows = np.flatnonzero(fates == Fate.MAPPED)
        probabilities = np.full((len(fates), len(run.network.states(self.spec.target))), np.nan)
        if len(rows):
            probabilities[rows] = self._posterior(run.network, rows, codes, weights)
        fates[rows[np.isnan(probabilities[rows, 0])]] = Fate.IMPOSSIBLE
        run.spool["fates", self.spec.name, window] = fates
        run.spool["probabilities", self.spec.name, window] = probabilities

    def _fates(self, codes: Mapping[Binding, Ints], missing: MissingRule, unmatched: UnmatchedRule) -> Ints:
        # A layer that a constant overrides still shows where the map is, so scenarios cover the same ground.
        every = np.array([codes[binding] for binding in self.bound.values()])
        entered = every[[node in self.entered for node in self.bound]]
        fates = np.full(every.shape[1], Fate.MAPPED, dtype=np.uint8)
        if missing == "blank":
            fates[(entered < 0).any(axis=0)] = Fate.INCOMPLETE
        fates[(every < 0).all(axis=0)] = Fate.NO_DATA
        if unmatched != "missing":
            fates[(entered == NO_STATE).any(axis=0)] = Fate.UNMATCHED
        return fates

    def _posterior(
        self, network: Network, rows: Ints, codes: Mapping[Binding, Ints], weights: Mapping[Binding, Floats]
    ) -> Floats:
        found = {node: np.full(len(rows), state) for node, state in self.constants.items()}
        likelihoods, shares = {}, {}
        for node, binding in self.entered.items():
            if binding.layer.soft == "likelihood":
                likelihoods[node] = np.nan_to_num(weights[binding][rows], nan=1)
            elif binding.layer.soft == "marginal":
                shares[node] = weights[binding][rows]
            else:
                found[node] = np.maximum(codes[binding][rows], MISSING)
        if not (likelihoods or shares):
            return self.lookup(found)
        return soft_posterior(network, self.spec.target, Evidence(len(rows), found, likelihoods), shares)
