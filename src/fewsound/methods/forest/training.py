"""Growing the baseline's forest with scikit-learn."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor

from fewsound.methods.forest.network import Forest
from fewsound.methods.forest.settings import FOREST_TREES, ForestShape

# scikit-learn stores a count for each class at each node. To bound memory, a large forest is grown in parts.
MAX_COUNTS = 2**26


class Tree(NamedTuple):
    children: NDArray[np.int64]
    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    answer: NDArray[np.int64]
    depth: int


def _as_arrays(tree: Any) -> Tree:
    children = np.stack([tree.children_left, tree.children_right], 1)
    return Tree(children, tree.feature.copy(), tree.threshold.copy(), tree.value[:, 0].argmax(1), tree.max_depth)


def grow_forest(statistics: Tensor, labels: Sequence[int], seed: int) -> Forest:
    random, trees = np.random.RandomState(seed % 2**32), list[Tree]()
    part = max(1, MAX_COUNTS // (len(labels) * (max(labels) + 1)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about many classes with few clips each
        while missing := FOREST_TREES - len(trees):
            grown = RandomForestClassifier(min(part, missing), random_state=random).fit(statistics.numpy(), labels)
            trees += [_as_arrays(tree.tree_) for tree in grown.estimators_]
    roots = np.cumsum([0] + [len(tree.answer) for tree in trees])
    children = np.concatenate([tree.children for tree in trees])
    nodes, firsts = np.arange(roots[-1]), np.repeat(roots[:-1], np.diff(roots))
    arrays = {
        "roots": roots[:-1],
        "children_of": np.where(children < 0, nodes[:, None], children + firsts[:, None]),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(min=0),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "answer": np.concatenate([tree.answer for tree in trees]),
    }
    shape = ForestShape(trees=len(trees), nodes=len(nodes), depth=max(tree.depth for tree in trees))
    forest = Forest(shape, max(labels) + 1)
    forest.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return forest
