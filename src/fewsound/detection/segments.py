"""Scoring a span as a whole: a ridge regression on its pooled features."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fewsound.backend.fast_paths import gram, linear
from fewsound.detection.features import Views

PENALTY = 1.0


class SegmentHead(NamedTuple):
    """For pooled features x, z = (x - centre) * scale, and the scores are weight @ z / |z|.

    A score is near 1 for a training example of the class, and near 0 for other sounds.
    """

    centre: Tensor
    scale: Tensor
    weight: Tensor  # [classes, values]

    def directions(self, views: Sequence[Tensor]) -> Tensor:
        return nn.functional.normalize(torch.cat(list(views), 1).sub_(self.centre).mul_(self.scale))

    def scores(self, views: Sequence[Tensor]) -> Tensor:
        """[spans, classes]"""
        return self.directions(views) @ self.weight.T


def fit_segment_head(
    views: Sequence[Tensor], shares: Views, targets: Tensor, folds: Tensor
) -> tuple[SegmentHead, Tensor]:
    """Fit `targets` [spans, classes]. Also return each span's scores from a fit without its fold, unless that is -1.

    With A the inverse of the penalised kernel and c = A @ targets, the residuals of a held-out fold f are
    solve(A[f, f], c[f]), so one inversion serves all folds.
    """
    centre = torch.cat([view[targets.sum(1) == 0].mean(0) for view in views])
    scales = [
        (share / ((view - view.mean(0)).square().mean(0).sum() + 1e-8)).sqrt().expand(view.shape[1])
        for view, share in zip(views, [share for stage in shares for share in stage if share], strict=True)
    ]
    head = SegmentHead(centre, torch.cat(scales), torch.empty(0))
    rows = head.directions(views)
    kernel = linear(rows, rows)
    kernel.diagonal().add_(PENALTY)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    coefficients = inverse @ targets
    scores = targets - PENALTY * coefficients
    for fold in folds[folds >= 0].unique():
        held = (folds == fold).nonzero()[:, 0]
        scores[held] = targets[held] - torch.linalg.solve(inverse[held][:, held], coefficients[held])
    return head._replace(weight=gram(coefficients, rows)), scores
