"""A presence matrix in an order of its own, so that the order of the user's rows changes nothing."""

from functools import cached_property

import numpy as np

from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError


class Profiles:
    """The distinct rows of a regions by species matrix, sorted by their content.

    Attributes
    ----------
    rows
        The distinct profiles.
    copies
        How many regions have each.
    of_region
        The profile of each region.
    """

    def __init__(self, present: Flags) -> None:
        if present.ndim != 2 or present.dtype != bool or not present.size:
            raise InputError("Give a matrix of True and False, with a row for each region and a column a species.")
        packed = np.ascontiguousarray(np.packbits(present, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, inverse, copies = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        self.rows: Flags = present[first]
        self.copies: Floats = copies.astype(float)
        self.of_region: Ints = inverse

    @cached_property
    def sparse(self) -> tuple[Ints, Ints]:
        """Where each profile starts in the list of species present, and that list."""
        width = self.rows.shape[1]
        cells = np.flatnonzero(self.rows)
        return np.searchsorted(cells, width * np.arange(len(self.rows) + 1)), cells % width

    @cached_property
    def shared(self) -> Floats:
        """The number of species that each pair shares. Single precision counts exactly to 16 million."""
        numbers = self.rows.astype(np.float32)
        return (numbers @ numbers.T).astype(float)

    def sums(self, labels: Ints, size: int) -> Floats:
        """How many regions of each cluster have each species, given the cluster of each profile."""
        starts, species = self.sparse
        richness, width = np.diff(starts), self.rows.shape[1]
        cells = np.repeat(labels * width, richness) + species
        return np.bincount(cells, np.repeat(self.copies, richness), size * width).reshape(size, width).astype(float)
