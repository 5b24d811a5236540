"""The baseline of every experiment: a random forest on MFCC statistics, fitted to the same draws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fewsound.data.clip import Clip, class_numbers
from fewsound.engine.job import JobContext
from fewsound.evaluation.results import BASELINE
from fewsound.features.feature_set import FeatureSet
from fewsound.methods.base import FineTune, History, Method
from fewsound.methods.forest.settings import FOREST_TREES, FRONT_END
from fewsound.methods.settings import MethodOptions, MethodSettings

if TYPE_CHECKING:
    import torch

    from fewsound.methods.forest.network import Forest


class ForestMethod(Method):
    front_end, pooling = FRONT_END, "mean"

    def __init__(self, options: MethodOptions, settings: MethodSettings) -> None:
        super().__init__(BASELINE.model, options, settings)
        self._known: dict[FeatureSet, dict[str, torch.Tensor]] = {}

    def _statistics(self, features: FeatureSet, clips: Sequence[Clip]) -> torch.Tensor:
        """The MFCC statistics [clips, values]. A worker computes those of each clip once."""
        import torch

        from fewsound.methods.forest.network import mfcc_statistics

        known = self._known.setdefault(features, {})
        for clip, rows in zip(clips, features.rows(clips), strict=True):
            if clip.id not in known:
                known[clip.id] = mfcc_statistics(torch.from_numpy(rows.read()[:, 0]))
        return torch.stack([known[clip.id] for clip in clips])

    def settings(self, job: FineTune) -> dict[str, Any]:
        return {"trees": FOREST_TREES}

    def uses_gpu(self, job: FineTune) -> bool:
        return False

    def fit(self, job: FineTune, context: JobContext) -> tuple[Forest, History]:
        from fewsound.methods.forest.training import grow_forest

        clips = job.draw.train
        return grow_forest(self._statistics(job.features, clips), class_numbers(clips, job.draw.classes), job.seed), []

    def posteriors(
        self, job: FineTune, features: FeatureSet, clips: Sequence[Clip], context: JobContext
    ) -> list[list[float]]:
        from fewsound.model.network_model import NetworkModel

        return NetworkModel.load(job.folder).network(self._statistics(features, clips)).tolist()
