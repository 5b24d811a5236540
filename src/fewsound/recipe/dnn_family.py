"""--model dnn: a deep belief network, one job a layer, then fine-tuning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.data.clip import Clip, class_numbers
from fewsound.data.splits import Draw
from fewsound.features import cmvn
from fewsound.features.options import FbankOptions
from fewsound.hashing import derive_seed
from fewsound.models.settings import DnnShape
from fewsound.recipe.family import Family, FineTune, History, write_history
from fewsound.recipe.feature_set import FeatureSet
from fewsound.recipe.job import Bench, Job, Workload
from fewsound.recipe.options import Options
from fewsound.recipe.settings import Settings
from fewsound.scoring.results import Run
from fewsound.training.settings import FrameSampling

if TYPE_CHECKING:
    import torch

    from fewsound.features.frames import FrameStream
    from fewsound.models.dnn import Dnn, Layer


class DnnFamily(Family):
    front_end: FbankOptions

    def __init__(self, name: str, options: Options, settings: Settings) -> None:
        super().__init__(name, options, settings)
        conf = self.conf = settings.dnn
        self.front_end = FbankOptions.read(conf.fbank)
        self.sources, self.pooling, self.valid_share = conf.sources, conf.pooling, conf.valid_share
        grid = product(options.layers or [conf.layers], options.units or [conf.units])
        self.sizes = [(f"{layers}x{units}", layers, units) for layers, units in grid]

    def shape(self, layers: int, units: int) -> DnnShape:
        return DnnShape(bands=self.front_end.columns, context=self.conf.context, layers=layers, units=units)

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        """A layer's folder does not name the depth, so stacks of all depths share it."""
        cell, own = run.cell, draw if run.cell.pretrain == "self" else None
        name = f"dbn{cell.units}_{cell.pretrain}"
        if own:
            name += f"/fold{run.fold}" + ("" if cell.shots == "all" else f"_shots{cell.shots}_repeat{run.repeat}")
        stack: list[Job] = []
        for number in range(1, cell.layers + 1):
            make = partial(RbmLayer, needs=list(stack), family=self, units=cell.units, source=source, own=own)
            stack.append(self.shared(f"{name}/layer{number}", make))
        return stack

    def settings(self, job: FineTune) -> dict[str, Any]:
        return {"shape": self.shape(job.trial.cell.layers, job.trial.cell.units), "training": self.conf.finetune}

    def fit(self, job: FineTune, bench: Bench) -> tuple[Dnn, History]:
        import torch

        from fewsound.models.dnn import Dnn
        from fewsound.training.backprop import Backprop

        cell, draw, settings = job.trial.cell, job.draw, self.conf.finetune
        dnn = Dnn(self.shape(cell.layers, cell.units), len(draw.classes))
        stats = job.features.stats(draw.train)
        hidden = _stack(job.needs, torch.device("cpu")) or dnn.random_layers(job.seed)
        dnn.initialise(hidden, *map(torch.from_numpy, cmvn.mean_and_scale(stats)))

        def stream(clips: Sequence[Clip]) -> FrameStream:
            return self.stream(job.features, clips, class_numbers(clips, draw.classes), stats, settings, bench.device)

        learner = Backprop(dnn.to(bench.device), settings, cell.frozen)
        valid = stream(draw.valid) if draw.valid else None
        return dnn, learner.train(stream(draw.fitted), valid, job.seed, bench.checkpoint)

    def stream(
        self,
        features: FeatureSet,
        clips: Sequence[Clip],
        labels: Sequence[int] | None,
        stats: cmvn.Stats,
        sampling: FrameSampling,
        device: torch.device,
    ) -> FrameStream:
        from fewsound.features.frames import FrameStream

        normalisation = cmvn.mean_and_scale(stats)
        return FrameStream(
            features.rows(clips), labels, normalisation, self.conf.context, sampling.buffer_frames, device
        )

    def frames(self, clips: Sequence[Clip]) -> int:
        return int(sum(clip.seconds for clip in clips) * 1000 / self.front_end.frame_shift)

    def workload(self, job: FineTune) -> Workload:
        cell, settings = job.trial.cell, self.conf.finetune
        shape = self.shape(cell.layers, cell.units)

        def rehearse(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.models.dnn import Dnn
            from fewsound.training.backprop import Backprop

            learner = Backprop(Dnn(shape, len(job.draw.classes)).to(device), settings, cell.frozen)
            frames = torch.randn(settings.batch, shape.inputs, device=device)
            return partial(learner.step, frames, frames.new_zeros(len(frames), dtype=torch.int64)), len(frames)

        epochs = min(settings.hold_epochs + 1 + settings.blind_halvings, settings.max_epochs)
        return Workload((shape, cell.frozen), epochs * settings.epoch_frames(self.frames(job.draw.fitted)), rehearse)


@dataclass(eq=False)
class RbmLayer(Job):
    """Stage 2: the RBM on top of those in `needs`. It hears all of `source`, or the training side of `own`."""

    stage, kind = 2, "rbm/1"

    folder: Path
    needs: Sequence[Job] = field()
    family: DnnFamily
    units: int
    source: FeatureSet
    own: Draw | None

    @property
    def clips(self) -> Sequence[Clip]:
        return self.own.train if self.own else self.source.dataset.clips

    @property
    def shape(self) -> DnnShape:
        return self.family.shape(len(self.needs) + 1, self.units)

    def inputs(self) -> dict[str, Any]:
        return {
            "front_end": self.family.front_end,
            "shape": self.shape,
            "training": self.family.conf.pretrain,
            "seed": self.family.options.seed,
            "clips": self.own.digests["train_audio"] if self.own else self.source.dataset.digest,
        }

    def run(self, bench: Bench) -> None:
        from fewsound.models.weights import save_weights
        from fewsound.training.rbm import PARAMETERS, Rbm

        settings, seed = self.family.conf.pretrain, derive_seed(self.family.options.seed, "rbm", len(self.needs))
        stats = self.source.stats(self.own.train if self.own else None)
        stream = self.family.stream(self.source, self.clips, None, stats, settings, bench.device)
        rbm = Rbm(self.shape.widths[-1], self.units, _stack(self.needs, bench.device), settings, seed, bench.device)
        write_history(bench.out, rbm.train(stream, bench.checkpoint))
        save_weights(bench.out, dict(zip(PARAMETERS, rbm.parameters, strict=True)))

    def workload(self) -> Workload:
        settings, shape = self.family.conf.pretrain, self.shape

        def rehearse(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.models.dnn import Dnn
            from fewsound.training.rbm import Rbm

            rbm = Rbm(shape.widths[-1], self.units, Dnn(shape, 1).to(device).layers[:-2], settings, 0, device)
            return partial(rbm.step, 4 * torch.randn(settings.batch, shape.inputs, device=device)), settings.batch

        return Workload(shape, settings.epochs * settings.epoch_frames(self.family.frames(self.clips)), rehearse)


def _stack(jobs: Sequence[Job], device: torch.device) -> list[Layer]:
    from fewsound.models.weights import load_weights

    rbms = [load_weights(job.folder) for job in jobs]
    return [(rbm["weight"].to(device, copy=True), rbm["hidden_bias"].to(device, copy=True)) for rbm in rbms]
