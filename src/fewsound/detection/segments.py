"""Scoring a span as a whole: a ridge regression on its pooled features, and its likeness to each class's mean."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fewsound.backend.fast_paths import gram, linear
from fewsound.detection.features import Views

PENALTY = 0.6


class SegmentHead(NamedTuple):
    """For pooled features x, z = (x - centre) * scale, and the scores are weight @ z / |z|.

    A score is near 1 for a training example of the class, and near 0 for other sounds.
    """

    centre: Tensor
    scale: Tensor
    weight: Tensor  # [classes, values]

    def standardised(self, views: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(views), 1).sub_(self.centre).mul_(self.scale)

    def scores(self, views: Sequence[Tensor]) -> Tensor:
        """[spans, classes]"""
        rows = self.standardised(views)
        return (self.weight @ rows.T).T / rows.norm(dim=1, keepdim=True).clamp_min(1e-12)


def fit_segment_head(
    views: Sequence[Tensor], shares: Views, targets: Tensor, folds: Tensor, mean_share: float
) -> tuple[SegmentHead, Tensor]:
    """Fit `targets` [spans, classes]. Also return each span's scores from a fit without its fold, unless that is -1.

    `mean_share` of a score is the cosine to the class's mean, and the rest is the regression. The regression tells
    classes apart, and the cosine rejects sounds that are unlike anything in the fit.
    """
    centre = torch.cat([view[targets.sum(1) == 0].mean(0) for view in views])
    scales = [
        (share / ((view - view.mean(0)).square().mean(0).sum() + 1e-8)).sqrt().expand(view.shape[1])
        for view, share in zip(views, [share for stage in shares for share in stage if share], strict=True)
    ]
    head = SegmentHead(centre, torch.cat(scales), torch.empty(0))
    rows = nn.functional.normalize(head.standardised(views))
    kernel = linear(rows, rows)
    held_out = [folds == fold for fold in folds[folds >= 0].unique()]
    regression, likeness = _regression(kernel, targets, held_out), _likeness(kernel, targets, held_out)
    coefficients, scores = (torch.lerp(*pair, mean_share) for pair in zip(regression, likeness, strict=True))
    return head._replace(weight=gram(coefficients, rows)), scores


def _regression(kernel: Tensor, targets: Tensor, held_out: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The coefficient of each row for each class, and the held-out scores.

    With A the inverse of the penalised kernel and c = A @ targets, the residuals of a held-out fold f are
    solve(A[f, f], c[f]), so one inversion serves all folds.
    """
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel + PENALTY * torch.eye(len(kernel))))
    coefficients = inverse @ targets
    scores = targets - PENALTY * coefficients
    for held in held_out:
        scores[held] = targets[held] - torch.linalg.solve(inverse[held][:, held], coefficients[held])
    return coefficients, scores


def _likeness(kernel: Tensor, targets: Tensor, held_out: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """As `_regression`, for the cosine to each class's mean."""

    def unit_means(members: Tensor) -> Tensor:
        return members / (members * (kernel @ members)).sum(0).clamp_min(1e-8).sqrt()

    members = (targets == 1).float()
    coefficients = unit_means(members)
    scores = kernel @ coefficients
    for held in held_out:
        scores[held] = kernel[held] @ unit_means(members * ~held[:, None])
    return coefficients, scores
