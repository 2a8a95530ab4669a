"""Clusters of the network's embeddings of stays with ARDS."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from ...schemas.settings.ards import ExplanationSettings
from ..evaluation.cohort import distribution


def find_phenotypes(
    embeddings: np.ndarray, patients: np.ndarray, settings: ExplanationSettings, seed: int
) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Each row's cluster and principal components, and each cluster's `jaccard` overlap in every resample.

    As in Hennig (2007), patients are resampled and clustered again, and a cluster is matched to the new one that is
    most like it. There is no answer if the embeddings hardly differ.
    """
    count = settings.clusters
    if len(np.unique(embeddings, axis=0)) < 3 * count:
        return None

    def cluster(weights: np.ndarray) -> np.ndarray:
        means: Any = KMeans(count, random_state=seed).set_params(n_init=5)
        return means.fit_predict(embeddings, sample_weight=weights)

    found = cluster(np.ones(len(embeddings)))
    found = np.argsort(np.argsort(-np.bincount(found, minlength=count), kind="stable"))[found]
    random, overlaps = np.random.default_rng(seed), []
    people, person = np.unique(patients, return_inverse=True)
    for _ in range(settings.cluster_resamples):
        weights = np.bincount(random.integers(len(people), size=len(people)), minlength=len(people))[person]
        drawn = weights > 0
        shared = np.bincount(found[drawn] * count + cluster(weights)[drawn], minlength=count**2).reshape(count, count)
        either = shared.sum(0) + shared.sum(1, keepdims=True) - shared
        overlaps += [(ascii_uppercase[i], (shared[i] / either[i]).max()) for i in range(count) if shared[i].any()]
    plane = np.pad(PCA(min(2, embeddings.shape[1]), svd_solver="full").fit_transform(embeddings), ((0, 0), (0, 1)))
    places = {"cluster": [ascii_uppercase[number] for number in found], "pc1": plane[:, 0], "pc2": plane[:, 1]}
    return pl.DataFrame(places), pl.DataFrame(overlaps, ["cluster", "jaccard"], orient="row")


def profiles(rows: pl.DataFrame, kind: str, variables: Sequence[str]) -> pl.DataFrame:
    """Rows of `phenotype_profiles` for these columns of rows that have a `cluster`."""
    values = rows.select("cluster", pl.col(variables).cast(pl.Float64)).unpivot(index="cluster")
    described = values.group_by("cluster", "variable").agg(*distribution(pl.col("value")), n=pl.col("value").count())
    return described.sort("cluster", "variable").with_columns(kind=pl.lit(kind))
