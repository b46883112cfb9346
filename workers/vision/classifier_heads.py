"""Classifier heads, which turn a backbone's feature maps into a logit for each class.

Heads that scikit-learn fits are stored as plain tensors, so that no model file holds a pickle.
"""

from inspect import get_annotations
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from workers.core.types import Array

_NEIGHBOURS = 10


def quadrant_features(maps: Tensor) -> Tensor:
    """Average the features over each quadrant, since a sperm head's front and back differ."""
    return functional.adaptive_avg_pool2d(maps, 2).flatten(1)


class Average(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.mean((2, 3)))


class Dense(nn.Module):
    """Layers of 1,024 and 256 units, each with batch normalisation and dropout."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, width in ((4 * channels, 1024), (1024, 256)):
            layers += [nn.Linear(before, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.5)]
        self.layers = nn.Sequential(*layers, nn.Linear(256, classes))

    def forward(self, maps: Tensor) -> Tensor:
        result: Tensor = self.layers(quadrant_features(maps))
        return result


class FittedHead(nn.Module):
    """A head on standardised features. Each annotated tensor is shaped by fitting or loading."""

    mean: Tensor
    std: Tensor

    def __init__(self, _channels: int = 0, _classes: int = 0) -> None:
        super().__init__()
        for name in ("mean", "std", *get_annotations(type(self))):
            self.register_buffer(name, torch.empty(0))
        self.register_load_state_dict_pre_hook(self._adopt_shapes)  # type: ignore[no-untyped-call]

    def _adopt_shapes(self, _: object, stored: dict[str, Tensor], prefix: str, *__: object) -> None:
        for name in dict(self.named_buffers()):
            if prefix + name in stored:
                self._store(name, stored[prefix + name].numpy())

    def _store(self, name: str, values: Array) -> None:
        is_real = np.issubdtype(values.dtype, np.floating)
        setattr(self, name, torch.tensor(values, dtype=torch.float32 if is_real else torch.int32))

    def fit(self, features: Array, truth: Array, seed: int) -> Self:
        """Fit to `truth`, which has a column of 0 and 1 for each class, and NaN if unknown."""
        mean, std = features.mean(0), features.std(0)
        std += 0.05 * std.mean() + 1e-4
        fitted = self._fit(((features - mean) / std).clip(-5, 5), truth, seed)
        for name, values in zip(dict(self.named_buffers()), (mean, std, *fitted), strict=True):
            self._store(name, values)
        return self

    def forward(self, maps: Tensor) -> Tensor:
        return self._logits(((quadrant_features(maps) - self.mean) / self.std).clamp(-5, 5))

    def _fit(self, features: Array, truth: Array, seed: int) -> tuple[Array, ...]:
        raise NotImplementedError

    def _logits(self, features: Tensor) -> Tensor:
        raise NotImplementedError


def _labelled_rows(truth: Array) -> list[tuple[Array, Array]]:
    """For each class, return the indices of the labelled rows and their labels."""
    return [(np.flatnonzero(~np.isnan(column)), column[~np.isnan(column)]) for column in truth.T]


class Neighbours(FittedHead):
    """k-NN that picks the class whose neighbours' centroid moves least if the cell joins it."""

    examples: Tensor
    truth: Tensor

    def _fit(self, features: Array, truth: Array, seed: int) -> tuple[Array, ...]:
        return features, truth

    def _logits(self, features: Tensor) -> Tensor:
        count = min(_NEIGHBOURS, len(self.examples))
        near = torch.cdist(features, self.examples).topk(count, largest=False).indices

        def displacement(value: int) -> Tensor:
            is_member = (self.truth[near] == value).float().transpose(1, 2)
            members = is_member.sum(2)
            centroids = is_member @ self.examples[near] / members.clamp(min=1)[..., None]
            moved = (features[:, None] - centroids).square().mean(2).sqrt() / (members + 1)
            return torch.where(members > 0, moved, 2).clamp(min=1e-4).log()

        is_single = bool((self.truth.sum(1) == 1).all())
        return -2 * (displacement(1) - (0 if is_single else displacement(0)))


class SupportVectors(FittedHead):
    """An RBF support-vector machine for each class against the rest."""

    examples: Tensor
    weight: Tensor
    bias: Tensor

    def _fit(self, features: Array, truth: Array, seed: int) -> tuple[Array, ...]:
        from sklearn.metrics.pairwise import rbf_kernel
        from sklearn.svm import SVC

        kernel = rbf_kernel(features)
        weight, bias = np.zeros(truth.T.shape), np.zeros(truth.shape[1])
        for index, (rows, labels) in enumerate(_labelled_rows(truth)):
            fit = SVC(C=10, kernel="precomputed", class_weight="balanced")
            fit.fit(kernel[np.ix_(rows, rows)], labels)
            weight[index, rows[fit.support_]], bias[index] = fit.dual_coef_[0], fit.intercept_[0]
        used = weight.any(0)
        return features[used], weight[:, used], bias

    def _logits(self, features: Tensor) -> Tensor:
        kernel = torch.exp(-torch.cdist(features, self.examples).square() / features.shape[1])
        return 2 * functional.linear(kernel, self.weight, self.bias)


class Forest(FittedHead):
    """A random forest for each class against the rest, with all nodes in one table."""

    roots: Tensor
    child_nodes: Tensor
    split_features: Tensor
    thresholds: Tensor
    leaf_values: Tensor
    importances: Tensor

    def _fit(self, features: Array, truth: Array, seed: int) -> tuple[Array, ...]:
        from sklearn.ensemble import RandomForestClassifier

        trees, importances = [], []
        for rows, labels in _labelled_rows(truth):
            forest = RandomForestClassifier(100, class_weight="balanced", random_state=seed)
            trees += [tree.tree_ for tree in forest.fit(features[rows], labels).estimators_]
            importances.append(forest.feature_importances_ * features[rows][labels == 1].mean(0))
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])
        child_nodes = np.hstack(
            [
                np.where(tree.feature < 0, -1, root + [tree.children_left, tree.children_right])
                for tree, root in zip(trees, roots[:-1], strict=True)
            ]
        )
        return (
            roots[:-1].reshape(truth.shape[1], -1),
            np.where(child_nodes < 0, np.arange(roots[-1]), child_nodes),  # a leaf leads to itself
            np.hstack([tree.feature.clip(0) for tree in trees]),
            np.hstack([tree.threshold for tree in trees]),
            np.hstack([tree.value[:, 0, -1] for tree in trees]),
            np.array(importances),
        )

    def _logits(self, features: Tensor) -> Tensor:
        nodes = self.roots.flatten().long().expand(len(features), -1)
        while True:
            values = features.gather(1, self.split_features[nodes].long())
            is_above = values > self.thresholds[nodes]
            before, nodes = nodes, self.child_nodes[is_above.long(), nodes].long()
            if torch.equal(before, nodes):
                break
        votes = self.leaf_values[nodes].reshape(len(features), *self.roots.shape).mean(2)
        # Trees have no gradient. This term is zero, but gives Grad-CAM a gradient to follow.
        surrogate = features @ self.importances.T
        return torch.logit(votes, 0.005) + surrogate - surrogate.detach()


CLASSIFIER_HEADS = {
    "average": Average,
    "dense": Dense,
    "knn": Neighbours,
    "svm": SupportVectors,
    "forest": Forest,
}
