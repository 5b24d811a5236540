"""The baseline of every experiment: a random forest on MFCC statistics, fitted to the same draws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fewsound.data.clip import Clip, class_numbers
from fewsound.models.settings import CNN_FRONT_END, FOREST_TREES
from fewsound.recipe.family import Family, FineTune, History
from fewsound.recipe.job import Bench
from fewsound.recipe.options import Options
from fewsound.recipe.settings import Settings
from fewsound.scoring.results import BASELINE

if TYPE_CHECKING:
    import torch

    from fewsound.models.forest import Forest


class ForestFamily(Family):
    front_end, pooling = CNN_FRONT_END, "mean"

    def __init__(self, options: Options, settings: Settings) -> None:
        super().__init__(BASELINE.model, options, settings)
        self._known: dict[str, torch.Tensor] = {}

    def _statistics(self, job: FineTune, clips: Sequence[Clip]) -> torch.Tensor:
        """A worker computes those of each clip once."""
        import torch

        from fewsound.models.forest import mfcc_statistics

        for clip, rows in zip(clips, job.features.rows(clips), strict=True):
            if clip.id not in self._known:
                self._known[clip.id] = mfcc_statistics(torch.from_numpy(rows.read()[:, 0]))
        return torch.stack([self._known[clip.id] for clip in clips])

    def settings(self, job: FineTune) -> dict[str, Any]:
        return {"trees": FOREST_TREES}

    def fit(self, job: FineTune, bench: Bench) -> tuple[Forest, History]:
        from fewsound.training.forest import grow_forest

        clips = job.draw.train
        return grow_forest(self._statistics(job, clips), class_numbers(clips, job.draw.classes), job.seed), []

    def posteriors(self, job: FineTune, clips: Sequence[Clip], bench: Bench) -> list[list[float]]:
        from fewsound.models.store import Model

        return Model.load(job.folder).network(self._statistics(job, clips)).tolist()
