"""Ward's tree from the clusters' species counts, with no table of the distances between all regions."""

import numpy as np

from propagule.arrays import Flags, Floats, Ints


class _Clusters:
    """Each cluster goes by one of its regions, and keeps how many of its regions have each species."""

    def __init__(self, present: Flags) -> None:
        from scipy.sparse import csc_array

        self.records = csc_array(present, dtype=float)
        self.of_region = np.arange(len(present))
        self.sizes = np.ones(len(present))
        self.squares = present.sum(axis=1, dtype=float)
        self.species = [np.flatnonzero(row) for row in present]
        self.counts: list[Floats] = [np.ones(len(species)) for species in self.species]

    def costs(self, one: int) -> Floats:
        """Half the squared height of merging with each other cluster: |b A - a B|^2 / (a b (a + b)).

        A and B are species counts, and a and b sizes. The sums are of whole numbers, so equal costs come out equal.
        """
        shared = self.records[:, self.species[one]] @ self.counts[one]
        products, a, b = np.bincount(self.of_region, shared, len(self.sizes)), self.sizes[one], self.sizes
        both = a * b
        with np.errstate(divide="ignore", invalid="ignore"):
            costs: Floats = (b * b * self.squares[one] + a * a * self.squares - 2 * both * products) / (both * (a + b))
        costs[b == 0] = costs[one] = np.inf
        return costs

    def join(self, gone: int, kept: int) -> None:
        self.species[kept], places = np.unique(np.r_[self.species[gone], self.species[kept]], return_inverse=True)
        self.counts[kept] = counts = np.bincount(places, np.r_[self.counts[gone], self.counts[kept]]).astype(float)
        self.species[gone], self.counts[gone] = np.empty(0, int), np.empty(0)
        self.squares[kept] = counts @ counts
        self.sizes[kept], self.sizes[gone] = self.sizes[kept] + self.sizes[gone], 0
        self.of_region[self.of_region == gone] = kept


def ward_merges(present: Flags) -> Floats:
    """SciPy's linkage matrix, by following a chain of nearest neighbours until two are each other's nearest."""
    clusters = _Clusters(present)
    chain: list[int] = []
    joined: list[tuple[int, int, float]] = []
    while len(joined) < len(present) - 1:
        chain = chain or [int(clusters.sizes.nonzero()[0][0])]
        costs = clusters.costs(chain[-1])
        nearest = int(costs.argmin())
        # Rounding in very large clusters could otherwise lead the chain round in a circle.
        if len(chain) > 1 and (costs[chain[-2]] <= costs[nearest] or nearest in chain):
            cost = max(costs[chain[-2]], 0)
            gone, kept = sorted((chain.pop(), chain.pop()))
            clusters.join(gone, kept)
            joined.append((gone, kept, np.sqrt(2 * cost)))
        else:
            chain.append(nearest)
    return _numbered(sorted(joined, key=lambda merge: merge[2]))


def _numbered(joined: list[tuple[int, int, float]]) -> Floats:
    """Name each merged cluster by its step, where it was named by a region in it."""
    leaves = len(joined) + 1
    parents: Ints = np.arange(2 * leaves - 1)
    sizes, merges = np.ones(len(parents)), np.empty((len(joined), 4))

    def top(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = int(parents[node])
        return node

    for step, (one, other, height) in enumerate(joined):
        pair = sorted((top(one), top(other)))
        parents[pair], sizes[leaves + step] = leaves + step, sizes[pair].sum()
        merges[step] = *pair, height, sizes[leaves + step]
    return merges
