"""A fit or an assumed invasion on disk: spread.json and spread.npz, described in docs/formats.md."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel

from propagule.errors import InputError
from propagule.spread.incursion import Incursion, Source
from propagule.spread.landscape import Landscape
from propagule.spread.model import Model
from propagule.spread.places import Places
from propagule.spread.posterior import Diagnostic, Fit
from propagule.spread.records import Records
from propagule.spread.suitability import Suitability
from propagule.stored import Stored

HEADER_FILE, ARRAYS_FILE = "spread.json", "spread.npz"
_LANDSCAPE_ARRAYS = ("xy", "size", "covariates", "origin_xy", "travellers", "road_km", "trips")
_RECORDS_ARRAYS = ("first_seen", "blanks", "stated_misses")
_ASSUMED_ARRAYS = ("entries", "p_invaded")
_FIT_ARRAYS = ("histories", "history_draws", "p_invaded")


class _Landscape(BaseModel):
    site_ids: tuple[str, ...]
    geographic: bool
    covariate_names: tuple[str, ...]
    covariate_gaps: tuple[int, ...]
    origin_ids: tuple[str, ...]
    distance_offset_km: float


class _Records(BaseModel):
    start: int
    until: int
    presence_only: bool
    finds: int
    notes: tuple[str, ...]


class _Fitted(BaseModel):
    records: _Records
    model: Model
    diagnostics: dict[str, dict[str, float | None]]
    iterations: int


class _Assumed(BaseModel):
    year: int
    origins: dict[str, str]
    seed: int
    states: tuple[str, ...]
    state_worth: tuple[float, ...]


class _Header(Stored):
    KIND = "spread model"
    MADE_BY = "propagule spread fit"

    fitted: _Fitted | None = None
    assumed: _Assumed | None = None
    parameters: tuple[str, ...]
    landscape: _Landscape
    site_names: tuple[str, ...]
    crs: str | None
    arrays_sha256: str


class Saved(NamedTuple):
    source: Source
    places: Places
    files: tuple[Path, Path]


def save(source: Source, folder: str | PathLike[str], *, places: Places | None = None) -> None:
    """Write a fit or an assumed invasion into a folder. It holds all that is needed, and can be moved."""
    folder, places = Path(folder), places or Places()
    arrays = _pick(source.landscape, _LANDSCAPE_ARRAYS) | {"lonlat": places.lonlat}
    fitted = assumed = None
    if isinstance(source, Fit):
        parameters = source.chains
        arrays |= _pick(source.records, _RECORDS_ARRAYS) | _pick(source, _FIT_ARRAYS)
        fitted = _Fitted(
            records=_Records.model_validate(source.records, from_attributes=True),
            # Every default is written out, so that a later change of defaults cannot alter this fit.
            model=source.model.model_copy(update={"priors": source.priors, "drift": source.model.drift_sd}),
            diagnostics={name: _finite(asdict(each)) for name, each in source.diagnostics.items()},
            iterations=source.iterations,
        )
    else:
        parameters, suitability = source.parameters, source.suitability
        arrays |= _pick(source, _ASSUMED_ARRAYS) | {"suitability": suitability and suitability.values}
        states = suitability.states if suitability else ()
        assumed = _Assumed(**_pick(source, ("year", "origins", "seed", "state_worth")), states=states)
    arrays["parameters"] = np.stack(list(parameters.values()))
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **{name: a for name, a in arrays.items() if a is not None})
    header = _Header(
        fitted=fitted,
        assumed=assumed,
        parameters=tuple(parameters),
        landscape=_Landscape.model_validate(source.landscape, from_attributes=True),
        site_names=places.names,
        crs=places.crs,
        arrays_sha256=hashlib.sha256(packed.getvalue()).hexdigest(),
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ARRAYS_FILE).write_bytes(packed.getvalue())
    header.write(folder / HEADER_FILE)


def _pick(holder: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in names}


def _finite(values: Mapping[str, float | None]) -> dict[str, float | None]:
    """JSON has no number for the R-hat of chains that never moved."""
    return {name: value if value is not None and np.isfinite(value) else None for name, value in values.items()}


def load(folder: str | PathLike[str]) -> Source:
    """Open what `save`, `spread fit` or `spread simulate` wrote."""
    return open_saved(folder).source


def open_saved(folder: str | PathLike[str]) -> Saved:
    """As `load`, with the sites' names and map positions, and the files that were read."""
    path = Path(folder) if Path(folder).is_file() else Path(folder, HEADER_FILE)
    header, beside = _Header.read(path), path.with_name(ARRAYS_FILE)
    mend = f"Copy the whole folder again, or run `{_Header.MADE_BY}` again."
    try:
        packed = beside.read_bytes()
    except OSError as error:
        raise InputError(f"{beside} cannot be opened: {error.strerror}. {mend}") from None
    if hashlib.sha256(packed).hexdigest() != header.arrays_sha256:
        raise InputError(f"{beside} is damaged, or belongs to another fit. {mend}")
    try:
        with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
            arrays: dict[str, Any] = dict(archive)
        source = _rebuilt(header, arrays)
        _check_usable(source, header)
    except (BadZipFile, KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: it does not agree with {ARRAYS_FILE} ({error}). {mend}") from None
    return Saved(source, Places(header.site_names, header.crs, arrays.get("lonlat")), (path, beside))


def _rebuilt(header: _Header, arrays: Mapping[str, Any]) -> Source:
    def held(names: tuple[str, ...]) -> dict[str, Any]:
        return {name: arrays.get(name) for name in names}

    landscape = Landscape(**dict(header.landscape), **held(_LANDSCAPE_ARRAYS))
    parameters = dict(zip(header.parameters, arrays["parameters"], strict=True))
    if fitted := header.fitted:
        records = Records(**dict(fitted.records), **held(_RECORDS_ARRAYS))
        diagnostics = {
            name: Diagnostic(each["r_hat"] or np.inf, each["ess_bulk"] or 0, each["ess_tail"] or 0, each["shrinkage"])
            for name, each in fitted.diagnostics.items()
        }
        more: dict[str, Any] = {"diagnostics": diagnostics, "iterations": fitted.iterations}
        return Fit(landscape, records, fitted.model, parameters, **held(_FIT_ARRAYS) | more)
    if (assumed := header.assumed) is None:
        raise ValueError("it is neither fitted nor assumed")
    suitability = Suitability(arrays["suitability"], assumed.states) if "suitability" in arrays else None
    stated = assumed.model_dump(exclude={"states"}) | held(_ASSUMED_ARRAYS)
    return Incursion(landscape, parameters=parameters, suitability=suitability, **stated)


def _check_usable(source: Source, header: _Header) -> None:
    sites, records = source.landscape.n_sites, source.records
    lengths = {len(source.landscape.xy), len(source.p_invaded), len(header.site_names) or sites}
    if lengths != {sites} or records.blanks.shape != (records.n_years + 1, sites):
        raise ValueError("the sites or years differ")
    if isinstance(source, Fit):
        if any(prior.family != "fixed" and name not in source.diagnostics for name, prior in source.priors.items()):
            raise ValueError("a parameter has no diagnostics")
        if not set(source.priors) <= set(source.chains):
            raise ValueError("a parameter has no draws")
    source.dynamics(0)
