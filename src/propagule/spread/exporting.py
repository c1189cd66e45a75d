"""A fit's draws as the NetCDF file that ArviZ opens."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from propagule import __version__
from propagule.arrays import Floats
from propagule.spread.posterior import Fit

_PRIOR_DRAWS = 2000


def prior_draws(fit: Fit) -> dict[str, Floats]:
    """The same draws every time, from the prior of each parameter that is not fixed."""
    rng = np.random.default_rng(0)
    return {name: prior.draw(rng, _PRIOR_DRAWS) for name, prior in fit.priors.items() if name in fit.diagnostics}


def export_draws(fit: Fit, path: str | PathLike[str]) -> None:
    """Write the groups "posterior" and "prior", for ``arviz.from_netcdf``.

    Fixed parameters are left out. The effects of the covariates are one variable, b, along "covariate".
    """
    import h5netcdf

    groups = {
        "posterior": {name: fit.chains[name] for name in fit.diagnostics},
        "prior": {name: draws[None] for name, draws in prior_draws(fit).items()},
    }
    with h5netcdf.File(path, "w") as file:
        for name, chains in groups.items():
            if chains:
                _write_group(file.create_group(name), chains, fit.landscape.covariate_names)


def _write_group(group: Any, chains: Mapping[str, Floats], covariates: Sequence[str]) -> None:
    import h5py

    effects = {name: chains[f"b_{name}"] for name in covariates if f"b_{name}" in chains}
    axes = dict(zip(("chain", "draw"), next(iter(chains.values())).shape, strict=True))
    group.attrs.update(inference_library="propagule", inference_library_version=__version__)
    group.dimensions = axes | ({"covariate": len(effects)} if effects else {})
    for axis, length in axes.items():
        group.create_variable(axis, (axis,), data=np.arange(length))
    for name, draws in chains.items():
        if not name.startswith("b_"):
            group.create_variable(name, tuple(axes), data=draws)
    if effects:
        group.create_variable("covariate", ("covariate",), h5py.string_dtype(), data=np.array([*effects], object))
        group.create_variable("b", (*axes, "covariate"), data=np.stack(list(effects.values()), axis=-1))
