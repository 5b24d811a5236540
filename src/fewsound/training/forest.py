"""Growing the baseline's forest with scikit-learn."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor

from fewsound.models.forest import Forest
from fewsound.models.settings import FOREST_TREES, ForestShape


def grow_forest(statistics: Tensor, labels: Sequence[int], seed: int) -> Forest:
    grown = RandomForestClassifier(FOREST_TREES, random_state=seed % 2**32)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # few clips a class look like regression to it
        trees = [tree.tree_ for tree in grown.fit(statistics.numpy(), labels).estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees])
    children = np.concatenate([np.stack([tree.children_left, tree.children_right], 1) for tree in trees])
    nodes, firsts = np.arange(roots[-1]), np.repeat(roots[:-1], np.diff(roots))
    arrays = {
        "roots": roots[:-1],
        "children_of": np.where(children < 0, nodes[:, None], children + firsts[:, None]),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(min=0),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "answer": np.concatenate([tree.value[:, 0].argmax(1) for tree in trees]),
    }
    shape = ForestShape(trees=len(trees), nodes=len(nodes), depth=max(tree.max_depth for tree in trees))
    forest = Forest(shape, max(labels) + 1)
    forest.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return forest
