"""The last step of a classifier: from a map of features to a logit for each class.

Those that scikit-learn fits are kept as plain tensors, so that no model file holds a pickle.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from workers.core.types import Array

_NEIGHBOURS = 10


def quarters(maps: Tensor) -> Tensor:
    """The features of each quarter of a crop. A head's front and back differ in meaning."""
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
        result: Tensor = self.layers(quarters(maps))
        return result


class Fitted(nn.Module):
    """Decides on standardised features. Fitting or loading gives its tensors their shapes."""

    TENSORS: tuple[str, ...]
    mean: Tensor
    spread: Tensor

    def __init__(self, _channels: int = 0, _classes: int = 0) -> None:
        super().__init__()
        for name in ("mean", "spread", *self.TENSORS):
            self.register_buffer(name, torch.empty(0))
        self.register_load_state_dict_pre_hook(self._take_shapes)  # type: ignore[no-untyped-call]

    def _take_shapes(self, _: object, stored: dict[str, Tensor], prefix: str, *__: object) -> None:
        for name in dict(self.named_buffers()):
            if prefix + name in stored:
                self._keep(name, stored[prefix + name].numpy())

    def _keep(self, name: str, values: Array) -> None:
        is_real = np.issubdtype(values.dtype, np.floating)
        setattr(self, name, torch.tensor(values, dtype=torch.float32 if is_real else torch.int32))

    def fit(self, features: Array, truth: Array, seed: int) -> Self:
        """`truth` has a column of 0 and 1 for each class, and NaN where it is not known."""
        mean, spread = features.mean(0), features.std(0)
        spread += 0.05 * spread.mean() + 1e-4
        fitted = self._fit(((features - mean) / spread).clip(-5, 5), truth, seed)
        for name, values in zip(dict(self.named_buffers()), (mean, spread, *fitted), strict=True):
            self._keep(name, values)
        return self

    def forward(self, maps: Tensor) -> Tensor:
        return self._decide(((quarters(maps) - self.mean) / self.spread).clamp(-5, 5))

    def _fit(self, features: Array, truth: Array, seed: int) -> tuple[Array, ...]:
        raise NotImplementedError

    def _decide(self, features: Tensor) -> Tensor:
        raise NotImplementedError


def _known(truth: Array) -> list[tuple[Array, Array]]:
    """For each class, the rows that are labelled, and their labels."""
    return [(np.flatnonzero(~np.isnan(column)), column[~np.isnan(column)]) for column in truth.T]


class Neighbours(Fitted):
    """k-NN by centroid displacement: the class whose neighbours' centroid the cell moves least."""

    TENSORS = ("examples", "truth")
    examples: Tensor
    truth: Tensor

    def _fit(self, features: Array, truth: Array, seed: int) -> tuple[Array, ...]:
        return features, truth

    def _decide(self, features: Tensor) -> Tensor:
        count = min(_NEIGHBOURS, len(self.examples))
        near = torch.cdist(features, self.examples).topk(count, largest=False).indices

        def displacement(value: int) -> Tensor:
            chosen = (self.truth[near] == value).float().transpose(1, 2)
            members = chosen.sum(2)
            centroids = chosen @ self.examples[near] / members.clamp(min=1)[..., None]
            moved = (features[:, None] - centroids).square().mean(2).sqrt() / (members + 1)
            return torch.where(members > 0, moved, 2).clamp(min=1e-4).log()

        is_single = bool((self.truth.sum(1) == 1).all())
        return -2 * (displacement(1) - (0 if is_single else displacement(0)))


class SupportVectors(Fitted):
    """An RBF support-vector machine for each class against the rest."""

    TENSORS = ("examples", "weight", "bias")
    examples: Tensor
    weight: Tensor
    bias: Tensor

    def _fit(self, features: Array, truth: Array, seed: int) -> tuple[Array, ...]:
        from sklearn.metrics.pairwise import rbf_kernel
        from sklearn.svm import SVC

        kernel = rbf_kernel(features)
        weight, bias = np.zeros(truth.T.shape), np.zeros(truth.shape[1])
        for index, (rows, labels) in enumerate(_known(truth)):
            fit = SVC(C=10, kernel="precomputed", class_weight="balanced")
            fit.fit(kernel[np.ix_(rows, rows)], labels)
            weight[index, rows[fit.support_]], bias[index] = fit.dual_coef_[0], fit.intercept_[0]
        used = weight.any(0)
        return features[used], weight[:, used], bias

    def _decide(self, features: Tensor) -> Tensor:
        kernel = torch.exp(-torch.cdist(features, self.examples).square() / features.shape[1])
        return 2 * functional.linear(kernel, self.weight, self.bias)


class Forest(Fitted):
    """A random forest for each class against the rest, with all nodes in one table."""

    TENSORS = ("roots", "onward", "asks", "limits", "shares", "leaning")
    roots: Tensor
    onward: Tensor
    asks: Tensor
    limits: Tensor
    shares: Tensor
    leaning: Tensor

    def _fit(self, features: Array, truth: Array, seed: int) -> tuple[Array, ...]:
        from sklearn.ensemble import RandomForestClassifier

        trees, leaning = [], []
        for rows, labels in _known(truth):
            forest = RandomForestClassifier(100, class_weight="balanced", random_state=seed)
            trees += [each.tree_ for each in forest.fit(features[rows], labels).estimators_]
            leaning.append(forest.feature_importances_ * features[rows][labels == 1].mean(0))
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])
        onward = np.hstack(
            [
                np.where(tree.feature < 0, -1, root + [tree.children_left, tree.children_right])
                for tree, root in zip(trees, roots[:-1], strict=True)
            ]
        )
        return (
            roots[:-1].reshape(truth.shape[1], -1),
            np.where(onward < 0, np.arange(roots[-1]), onward),  # a leaf leads to itself
            np.hstack([tree.feature.clip(0) for tree in trees]),
            np.hstack([tree.threshold for tree in trees]),
            np.hstack([tree.value[:, 0, -1] for tree in trees]),
            np.array(leaning),
        )

    def _decide(self, features: Tensor) -> Tensor:
        nodes = self.roots.flatten().long().expand(len(features), -1)
        while True:
            is_above = features.gather(1, self.asks[nodes].long()) > self.limits[nodes]
            before, nodes = nodes, self.onward[is_above.long(), nodes].long()
            if torch.equal(before, nodes):
                break
        votes = self.shares[nodes].reshape(len(features), *self.roots.shape).mean(2)
        # Trees have no gradient. This adds nothing, but gives Grad-CAM the features that they use.
        slope = features @ self.leaning.T
        return torch.logit(votes, 0.005) + slope - slope.detach()


DECIDERS = {
    "average": Average,
    "dense": Dense,
    "knn": Neighbours,
    "svm": SupportVectors,
    "forest": Forest,
}
