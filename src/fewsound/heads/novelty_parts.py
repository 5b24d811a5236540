"""Closed-form fits of the two parts of the novelty score."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewsound.backend.fast_paths import gram, linear
from fewsound.encoders.embedding import Block
from fewsound.heads.novelty import ClassDistance, ClassMatch

VARIANCE_SHRINKAGE = 0.2  # this much of its block's mean variance is added to each value's own
DIRECTION_PENALTY = 0.1  # a direction that holds this share of one clip's variance is half left out
MOST_DIRECTIONS = 64
FOREIGN_FINE_SHARE, FOREIGN_PENALTY = 0.0, 0.15  # of the match's view that is set by generated sounds
OWN_FINE_SHARE, OWN_PENALTY, OWN_WEIGHT = 0.1, 0.3, 0.5  # of the view that is set by the training clips


def fit_distance(variants: Tensor, labels: Tensor, blocks: Sequence[Block], fine_share: float) -> ClassDistance:
    """A regularised Mahalanobis distance for embeddings [clips, variants, size] with class numbers `labels`.

    Each value is scaled by its spread, and each block by its weight. With R the clips' offsets from their class
    means, an offset q from the nearest mean leaves the residual q - q R' (R R' + penalty I)^-1 R, of which the
    leading MOST_DIRECTIONS are kept. Each variant of a class has a mean of its own.
    """
    centre, variances = _moments(variants[:, 0])
    variances = (variances + VARIANCE_SHRINKAGE * _block_means(variances, blocks)) / (1 + VARIANCE_SHRINKAGE)
    scale = _scale(variances, blocks, fine_share)
    means = (_class_means(variants, labels) - centre) * scale
    offsets = (variants[:, 0] - centre) * scale - means[0][labels.unique(return_inverse=True)[1]]
    energies, vectors = torch.linalg.eigh(linear(offsets, offsets))
    penalty = DIRECTION_PENALTY * energies.mean().clamp_min(1e-6)
    leading = (vectors / (energies.relu() + penalty).sqrt())[:, -MOST_DIRECTIONS:]
    distance = ClassDistance(0, 0, 0)
    distance.centre, distance.scale = centre, scale
    distance.means, distance.directions = means.flatten(0, 1).half(), gram(leading, offsets).half()
    return distance


def fit_match(variants: Tensor, labels: Tensor, blocks: Sequence[Block], foreign: Tensor) -> ClassMatch:
    """Two ridge regressions, to 1 for a class's clips and to 0 for all other rows.

    One is centred and scaled by the training clips. The other is centred and scaled by `foreign` [sounds, size],
    and has them as further rows; in columns where they are NaN, they count as the mean training clip.
    """
    clips, described = variants[:, 0], foreign[0].isfinite()
    members = nn.functional.one_hot(labels.unique(return_inverse=True)[1]).float()
    varied = _class_means(variants, labels)[1:]
    rows, targets = torch.cat([clips, *varied]), torch.cat([members, *[torch.eye(members.shape[1])] * len(varied)])
    centre, variances = _moments(clips)
    own_scale = _scale(_block_means(variances, blocks), blocks, OWN_FINE_SHARE)
    own_weight = OWN_WEIGHT * _ridge(rows, targets, centre, own_scale, OWN_PENALTY)

    foreign = foreign.where(described, centre)
    wide_centre, wide_variances = _moments(foreign)
    wide_scale = _scale(_block_means(wide_variances.where(described, variances), blocks), blocks, FOREIGN_FINE_SHARE)
    if described.any():
        rows = torch.cat([rows, foreign])
        targets = nn.functional.pad(targets, (0, 0, 0, len(foreign)))
    wide_weight = _ridge(rows, targets, wide_centre, wide_scale, FOREIGN_PENALTY)

    match = ClassMatch(0, 0, 0)
    match.centre = torch.stack([centre, wide_centre])[:, None]
    match.scale = torch.stack([own_scale, wide_scale])[:, None]
    match.weight = torch.stack([own_weight, wide_weight])
    return match


def _ridge(rows: Tensor, targets: Tensor, centre: Tensor, scale: Tensor, penalty: float) -> Tensor:
    """Weights [targets, size] on the directions of the standardised rows."""
    used = scale.nonzero()[:, 0]
    directions = nn.functional.normalize((rows.index_select(1, used) - centre[used]) * scale[used])
    products = linear(directions, directions)
    products.diagonal().add_(penalty)
    weight = gram(torch.linalg.solve(products, targets), directions)
    return torch.zeros(len(weight), len(scale)).index_copy(1, used, weight)


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of each column. `torch.var_mean` takes ten times as long along this axis."""
    mean = rows.mean(0)
    return mean, (rows - mean).square_().mean(0)


def _class_means(variants: Tensor, labels: Tensor) -> Tensor:
    """[variants, classes that occur, size]"""
    return torch.stack([variants[labels == label].mean(0) for label in labels.unique()], 1)


def _block_means(values: Tensor, blocks: Sequence[Block]) -> Tensor:
    """Each value replaced by the mean of its block."""
    return torch.cat([part.mean().expand_as(part) for part in values.split([block.size for block in blocks])])


def _scale(variances: Tensor, blocks: Sequence[Block], fine_share: float) -> Tensor:
    """Factors that give each block a total variance equal to its weight."""
    weights = [(1 - fine_share) * block.coarse_weight + fine_share * block.fine_weight for block in blocks]
    sizes = torch.tensor([block.size for block in blocks])
    return ((torch.tensor(weights) / sizes).repeat_interleave(sizes) / variances.clamp_min(1e-10)).sqrt()
