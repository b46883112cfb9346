"""An ensemble of k-means classifiers with two clusters, each fitted on a bootstrap sample."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tracker.types import Array

VOTERS = 2000
SAMPLED = 0.8
_BLOCK = 250_000
"""Voters times tracks in one step: small enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Voters:
    """Each voter is the plane between its two centres, and says yes where its normal points."""

    normals: Array
    offsets: Array

    def share(self, features: Array) -> Array:
        blocks = np.array_split(features, 1 + len(features) // 1000)
        return np.concatenate([(rows @ self.normals.T > self.offsets).mean(1) for rows in blocks])


def fit_voters(features: Array, is_control: Array, seed: int = 0, count: int = VOTERS) -> Voters:
    """Fit the ensemble. Each voter says no for the cluster that holds most of the control."""
    rng, points = np.random.default_rng(seed), features.astype(np.float32)
    sizes = [
        len(block) for block in np.array_split(range(count), 1 + count * len(points) // _BLOCK)
    ]
    centres = np.concatenate([_two_means(points, size, rng) for size in sizes if size])
    normals, offsets = _planes(centres.astype(float))
    side = np.where((features[is_control] @ normals.T > offsets).mean(0) > 0.5, -1, 1)
    return Voters(normals * side[:, None], offsets * side)


def _planes(centres: Array) -> tuple[Array, Array]:
    normals = centres[:, 1] - centres[:, 0]
    return normals, (normals * centres.mean(1)).sum(1)


def _two_means(points: Array, count: int, rng: Generator) -> Array:
    """Run Lloyd's algorithm from k-means++ starts, with each bootstrap sample as weights."""
    total, voter = len(points), np.arange(count)
    drawn = rng.integers(total, size=(count, max(round(SAMPLED * total), 2)))
    weights = np.bincount((drawn + voter[:, None] * total).ravel(), minlength=count * total)
    weights = weights.reshape(count, total).astype(np.float32)
    first, norms = points[drawn[:, 0]], (points**2).sum(1)
    far = (weights * (norms - 2 * first @ points.T + norms[drawn[:, :1]]).clip(0)).cumsum(1)
    second = (far < rng.random((count, 1), np.float32) * far[:, -1:]).sum(1)
    centres = np.stack([first, points[second]], 1)

    counted = np.column_stack([points, np.ones(total, np.float32)])
    totals, moving = weights @ counted, voter
    for _ in range(100):
        normals, offsets = _planes(centres[moving])
        upper = (weights[moving] * (normals @ points.T > offsets[:, None])) @ counted
        sums = np.stack([totals[moving] - upper, upper], 1)
        updated = sums[..., :-1] / sums[..., -1:].clip(1)
        changed = np.abs(updated - centres[moving]).max((1, 2)) > 1e-4
        centres[moving] = updated
        if not len(moving := moving[changed]):
            break
    return centres
