"""The published methods against R's kohonen, kmeans and hclust, and scikit-learn, on real insect profiles."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from propagule.rank.profiles import Grid, Training, fit_kmeans, fit_som, fit_tree
from propagule.rank.profiles.tree import cut, davies_bouldin, merge


@pytest.fixture(scope="module")
def read(shared):
    return lambda name: pl.read_csv(shared / "rank" / "reference" / f"{name}.csv", infer_schema_length=None)


@pytest.fixture(scope="module")
def present(read):
    return read("matrix").drop("region").to_numpy() > 0


def test_batch_map_equals_kohonen(read, present):
    fit = fit_som(present, training=Training(grid=Grid(9, 7)), start=read("som_init").to_numpy())
    np.testing.assert_allclose(fit.centres, read("som_codebook"), atol=1e-11)  # The file has 12 decimals.
    assert fit.labels.tolist() == read("som_nodes")["node"].to_list()
    np.testing.assert_allclose(fit.distances(present) ** 2, read("som_nodes")["squared_distance"])


def test_kmeans_equals_r(read, present):
    fit = fit_kmeans(present, start=present[[0, 23, 47, 70, 93, 116, 140, 163]])
    assert fit.labels.tolist() == read("kmeans_clusters")["cluster"].to_list()


def test_ward_heights_add_up_as_in_r(read, present):
    # Ties allow several trees, but in each the squared heights sum to twice the total sum of squares.
    assert (fit_tree(present).merges[:, 2] ** 2).sum() == pytest.approx((read("ward_merges")["height"] ** 2).sum())


def test_without_ties_ward_s_tree_equals_r_s(read):
    points, expected = read("som_codebook").to_numpy(), read("ward_codebook_merges")
    merges, steps = merge(points, "ward"), expected["a", "b"].to_numpy()
    np.testing.assert_array_equal(merges[:, :2], np.sort(np.where(steps < 0, -steps - 1, len(points) + steps - 1)))
    np.testing.assert_allclose(merges[:, 2], expected["height"])
    for count, index in read("ward_codebook_davies_bouldin").rows():
        assert davies_bouldin(points, cut(merges, count)) == pytest.approx(index, rel=1e-6)


def test_cuts_of_r_s_tree_and_their_indices(read, present):
    steps = read("ward_merges")["a", "b"].to_numpy()
    merges = np.where(steps < 0, -steps - 1, len(present) + steps - 1)
    for count, expected in read("ward_davies_bouldin").rows():
        labels = cut(merges, count)
        assert adjusted_rand_score(labels, read("ward_cuts")[str(count)]) == 1
        # scikit-learn expands the square, and loses digits.
        assert davies_bouldin(present.astype(float), labels) == pytest.approx(expected, rel=1e-6)
