"""Improving a fitted classifier head with a pool of unlabelled clips.

Two clips that are each other's nearest neighbours are usually of one class, so their difference shows a way in which
a class varies. The head is fitted again with a penalty on such differences, as in Laplacian regularised least
squares. With z the directions of the clips in the head's standardised space, less a part of the pool's mean, the
weights w of each class minimise

    sum_labelled (y_i - w z_i)^2 / penalty + |w|^2 + sum_pairs link_ij (w z_i - w z_j)^2 + WHITENING sum_pool (w z_i)^2.

No unlabelled clip is ever given a class, so the pool need not be balanced, and may hold other sounds. The result is
scaled to the old head's scores and mixed with them; its share falls with more labelled clips, or a small pool.
"""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from fewsound.backend.fast_paths import gram, linear
from fewsound.data.clip import Clip, class_numbers, classes_of
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.variants import WEIGHTS
from fewsound.heads.classifier import ClassifierHead

MOST_UNLABELLED = 1000  # callers keep a pool to this size, as the time grows with its cube
MOST_LABELLED = 1000  # with more, the pool is not used

# From the development sets. n is the number of labelled clips a class.
LINK, LINK_COSINE, LINK_SHARPNESS, STRONGEST_LINK = 11.0, 0.5, 16.0, 150.0  # see `_links`
POOL_COSINE_SHARE = 0.65  # of the cosine about the mean of all clips, against that about the labelled clips' mean
WHITENING = 0.15
CENTRING = 0.8  # the part of the pool's mean that is subtracted, divided by sqrt(n); less for a small pool
FAR_MEAN = 0.45  # a mean of this length counts half: the pool is then of one class, or of other sounds
PENALTY, PENALTY_DECAY = 0.65, 0.75  # the penalty falls as this power of n
EVEN_SHARE_CLIPS = 6  # the n at which the new scores count as much as the old
NEUTRAL_CLASSES, LOGIT_SCALE_GROWTH = 12, 0.2  # with one clip a class, the logit scale grows as this power of classes


def with_unlabelled(head: ClassifierHead, variants: Embedding, clips: Sequence[Clip], pool: Tensor) -> ClassifierHead:
    """A head that has learnt from the pool; or `head` itself, for an empty pool or too many labelled clips.

    `head` was fitted on the `clips`, whose embeddings [clips, variants] are `variants`. `pool` has the embedding
    values [unlabelled clips, values]. The order of the clips and of the pool changes nothing but rounding.
    """
    if not len(pool) or len(clips) > MOST_LABELLED:
        return head
    labels = torch.tensor(class_numbers(clips, classes_of(clips)))
    classes = len(head.bias)
    shots = len(clips) / classes
    # The pool comes first, then the labelled clips, then their variants: the clips themselves are a leading block.
    rows = normalize(head.standardised(torch.cat([pool.float(), *variants.values.unbind(1)])))
    originals = rows[: len(pool) + len(clips)]
    mean = rows[: len(pool)].mean(0)
    offset = mean * CENTRING / shots**0.5 * len(pool) / (len(pool) + classes) / (1 + (mean.norm() / FAR_MEAN) ** 4)
    weight = _regress(rows, offset, labels, WEIGHTS[: variants.values.shape[1]], PENALTY / shots**PENALTY_DECAY)

    old_scores, new_scores = linear(originals, head.weight), linear(originals - offset, weight)
    weight = weight * _spread(old_scores) / _spread(new_scores).clamp_min(1e-12)
    weight -= weight.mean(0)
    share = EVEN_SHARE_CLIPS / (EVEN_SHARE_CLIPS + shots) * len(pool) / (len(pool) + classes / 2)
    adapted = copy.deepcopy(head)
    adapted.weight = head.weight.lerp(weight + head.weight.mean(0), share)
    adapted.bias = head.bias - share * weight @ offset
    growth = min(classes / NEUTRAL_CLASSES, 4) ** (LOGIT_SCALE_GROWTH / shots)
    adapted.logit_scale = head.logit_scale * growth
    return adapted


def _regress(rows: Tensor, offset: Tensor, labels: Tensor, variant_weights: Sequence[float], penalty: float) -> Tensor:
    """The minimising weights [classes, values], as a combination of the rows less `offset`."""
    unlabelled = len(rows) - len(variant_weights) * len(labels)
    nodes, products = unlabelled + len(labels), linear(rows, rows).double()
    links = _links(products[:nodes, :nodes])
    links[unlabelled:, unlabelled:] = 0  # labelled clips have their labels instead

    balance = 1 / labels.bincount()[labels]
    importance = (torch.tensor(variant_weights)[:, None] * balance / balance.mean()).flatten() / penalty
    diagonal = torch.cat([torch.full([unlabelled], WHITENING), importance]).double()
    targets = torch.zeros(len(rows), int(labels.max()) + 1).double()
    targets[unlabelled:] = one_hot(labels).repeat(len(variant_weights), 1) * importance[:, None]

    towards = (rows @ offset).double()
    kernel = products - towards[:, None] - towards + offset.square().sum()
    system = diagonal[:, None] * kernel
    system[:nodes] += (links.sum(1).diag() - links) @ kernel[:nodes]
    system.diagonal().add_(1)
    return gram(torch.linalg.solve(system, targets).float(), rows - offset)


def _links(cosines: Tensor) -> Tensor:
    """How strongly each pair of clips should get the same scores.

    A link is LINK for mutual nearest neighbours whose cosine is LINK_COSINE. It falls with the square of either clip's
    rank among the other's neighbours. It also falls with the cosine, because the nearest neighbours in a small pool
    may be of different classes.
    """
    means = cosines.mean(0)
    centred = cosines - means - means[:, None] + means.mean()
    lengths = centred.diagonal().clamp_min(1e-8).sqrt()
    centred = centred / lengths / lengths[:, None]
    ranks = 1 + centred.clone().fill_diagonal_(-2).argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    likeness = cosines.lerp(centred, POOL_COSINE_SHARE)
    links = LINK * (LINK_SHARPNESS * (likeness - LINK_COSINE)).exp() / (ranks * ranks.T).square()
    return links.clamp_max(STRONGEST_LINK).fill_diagonal_(0)


def _spread(scores: Tensor) -> Tensor:
    """The typical deviation of a clip's scores [clips, classes] from their mean."""
    return scores.var(1).mean().sqrt()
