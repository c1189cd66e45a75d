"""Distances on a plane or on the globe, and each site's nearest neighbours."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propagule.arrays import Flags, Floats

EARTH_RADIUS_KM = 6371.0088
NEIGHBOURS = 256
RINGS = 255
NEAREST_RING_KM = 0.01
SITES_AT_ONCE = 4096


@dataclass(frozen=True, repr=False, eq=False)
class Neighbours:
    """The sites that each site can reach directly, with their distances in narrow rings.

    A kernel is then one short table, whatever the number of sites.
    """

    index: NDArray[np.int32]
    """(sites, neighbours)."""
    ring: NDArray[np.uint8]
    """(sites, neighbours). Ring number `RINGS` marks an entry that is not a neighbour."""
    ring_km: Floats
    per_site: Floats
    """The mean number of neighbours in each ring. The closest, up to one a site, count in the next ring out.

    A few pairs that nearly touch would otherwise set the scale of a steep kernel.
    """
    occupied: Flags


def points_km(xy: Floats, geographic: bool) -> Floats:
    """Points whose straight-line distances rank as the true ones do: on the globe, in three dimensions."""
    if not geographic:
        return xy
    longitude, latitude = np.radians(xy).T
    across = np.cos(latitude)
    on_sphere = np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])
    return np.asarray(EARTH_RADIUS_KM * on_sphere)


def along_ground(straight_km: Floats, geographic: bool) -> Floats:
    """The distance over the surface between two of `points_km`."""
    if not geographic:
        return straight_km
    return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(straight_km / (2 * EARTH_RADIUS_KM), 1)))


def distances_km(xy: Floats, other_xy: Floats, geographic: bool) -> Floats:
    """From each of the first places (rows) to each of the others.

    >>> distances_km(np.array([[179.5, 0.0]]), np.array([[-179.5, 0.0]]), geographic=True).round(1).item()
    111.2
    """
    from scipy.spatial.distance import cdist

    return along_ground(cdist(points_km(xy, geographic), points_km(other_xy, geographic)), geographic)


def nearest_neighbours(xy: Floats, geographic: bool) -> Neighbours:
    """Each site's `NEIGHBOURS` nearest others. Sites that tie for the last place are all left out."""
    from scipy.spatial import KDTree

    points = points_km(xy, geographic)
    tree, width = KDTree(points), min(NEIGHBOURS + 2, len(points))
    farthest = along_ground(tree.query(points, k=[width])[0].max(), geographic)
    edges = np.geomspace(NEAREST_RING_KM, max(float(farthest), 1.0) * 1.001, RINGS + 1)
    index, ring = np.empty((len(points), width), np.int32), np.empty((len(points), width), np.uint8)
    for first in range(0, len(points), SITES_AT_ONCE):
        rows = np.arange(first, min(first + SITES_AT_ONCE, len(points)))
        straight, index[rows] = tree.query(points[rows], k=width)
        rings = np.searchsorted(edges[1:-1], along_ground(straight, geographic))
        tied = (straight >= straight[:, -1:] * (1 - 1e-9)) & (width < len(points))
        ring[rows] = np.where(tied | (index[rows] == rows[:, None]), RINGS, rings)
    counts = np.bincount(ring.ravel(), minlength=RINGS + 1)[:RINGS]
    within = counts.cumsum()
    per_site = np.diff(within * (within >= min(len(points), within[-1])), prepend=0) / len(points)
    return Neighbours(index, ring, np.sqrt(edges[:-1] * edges[1:]), per_site, counts > 0)


def position_faults(xy: Floats, origin_xy: Floats | None, geographic: bool) -> list[str]:
    """Coordinates that are not in the units that they claim."""
    places = {"sites": xy} if origin_xy is None else {"sites": xy, "origins": origin_xy}
    if geographic:
        return [
            f"The {kind} have longitudes up to {np.abs(at[:, 0]).max():,.0f} and latitudes up to "
            f"{np.abs(at[:, 1]).max():,.0f}, which are not degrees. Swap the two if they are the wrong way round, "
            "or give projected coordinates as x_km and y_km."
            for kind, at in places.items()
            if not _could_be_degrees(at)
        ]
    everywhere = np.vstack(list(places.values()))
    if np.ptp(everywhere, axis=0).max() > 2 * np.pi * EARTH_RADIUS_KM or np.abs(everywhere).max() > 100_000:
        return ["x_km and y_km reach farther than around the Earth, so they look like metres. Divide them by 1,000."]
    # A local grid starts near zero; a study region in degrees lies far from it, beside its own width.
    suspects = [kind for kind, at in places.items() if _could_be_degrees(at) and _far_from_zero(at)]
    others_fit = all(_could_be_degrees(at) for at in places.values())
    if "sites" in suspects or (suspects and not others_fit and np.abs(xy).min(axis=0).max() > 360):
        return [
            f"x_km and y_km of the {' and '.join(suspects)} look like degrees. Name the columns longitude and "
            "latitude. If they really are kilometres, add 1,000 to every x_km, of sites and origins alike."
        ]
    return []


def _could_be_degrees(xy: Floats) -> bool:
    return bool((xy[:, 0] >= -180).all() and (xy[:, 0] <= 360).all() and (np.abs(xy[:, 1]) <= 90).all())


def _far_from_zero(xy: Floats) -> bool:
    return bool((np.abs(xy).min(axis=0) > np.maximum(0.5 * np.ptp(xy, axis=0), 3)).any())
