"""What the model does not need to know about the sites, but a map does."""

from __future__ import annotations

from dataclasses import dataclass

from propagule.arrays import Floats


@dataclass(frozen=True, repr=False, eq=False)
class Places:
    names: tuple[str, ...] = ()
    """One for each site, or none at all."""
    crs: str | None = None
    """The coordinate system of x_km and y_km, if the user stated it."""
    lonlat: Floats | None = None
    """(sites, 2), if the user gave them."""
