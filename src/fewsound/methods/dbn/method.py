"""--model dnn: a deep belief network, pre-trained in one job for each layer, then fine-tuned."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.data.clip import Clip, class_numbers
from fewsound.data.splits import Draw
from fewsound.engine.job import Job, JobContext, Workload
from fewsound.errors import FewsoundError
from fewsound.evaluation.results import Run
from fewsound.features import cmvn
from fewsound.features.feature_set import FeatureSet
from fewsound.features.options import FbankOptions
from fewsound.hashing import derive_seed
from fewsound.methods.base import FineTune, History, Method, write_history
from fewsound.methods.dbn.settings import DnnShape, FrameSampling
from fewsound.methods.settings import MethodOptions, MethodSettings

if TYPE_CHECKING:
    import torch

    from fewsound.features.frames import FrameStream
    from fewsound.methods.dbn.network import Dnn, Layer


class DnnMethod(Method):
    """The method of Lim, Kim and Kim."""

    front_end: FbankOptions

    def __init__(self, name: str, options: MethodOptions, settings: MethodSettings) -> None:
        super().__init__(name, options, settings)
        conf = self.conf = settings.dnn
        self.front_end = FbankOptions.read(conf.fbank)
        self.sources, self.pooling, self.valid_share = conf.sources, conf.pooling, conf.valid_share
        grid = product(options.layers or [conf.layers], options.units or [conf.units])
        self.sizes = [(f"{layers}x{units}", layers, units) for layers, units in grid]

    @classmethod
    def implied_by(cls, options: MethodOptions) -> bool:
        return bool(options.layers or options.units)

    @classmethod
    def refuse_options(cls, options: MethodOptions) -> None:
        if cls.implied_by(options):
            raise FewsoundError("--layers and --units size the dnn; other networks take their size from --config")

    def shape(self, layers: int, units: int) -> DnnShape:
        return DnnShape(bands=self.front_end.columns, context=self.conf.context, layers=layers, units=units)

    def pretraining(self, run: Run, source: FeatureSet, draw: Draw) -> list[Job]:
        """One RBM job for each layer. Networks of different depths share the jobs of their lower layers."""
        condition, own = run.condition, draw if run.condition.pretrain == "self" else None
        name = f"dbn{condition.units}_{condition.pretrain}"
        if own:
            name += f"/fold{run.fold}" + (
                "" if condition.shots == "all" else f"_shots{condition.shots}_repeat{run.repeat}"
            )
        stack: list[Job] = []
        for number in range(1, condition.layers + 1):
            make = partial(RbmLayer, needs=list(stack), method=self, units=condition.units, source=source, draw=own)
            stack.append(self.pretraining_job(f"{name}/layer{number}", make))
        return stack

    def settings(self, job: FineTune) -> dict[str, Any]:
        return {
            "shape": self.shape(job.trial.condition.layers, job.trial.condition.units),
            "training": self.conf.finetune,
        }

    def fit(self, job: FineTune, context: JobContext) -> tuple[Dnn, History]:
        import torch

        from fewsound.methods.dbn.backprop import Backprop
        from fewsound.methods.dbn.network import Dnn

        condition, draw, settings = job.trial.condition, job.draw, self.conf.finetune
        dnn = Dnn(self.shape(condition.layers, condition.units), len(draw.classes))
        stats = job.features.stats(draw.train)
        hidden = _stack(job.needs, torch.device("cpu")) or dnn.random_layers(job.seed)
        dnn.initialise(hidden, *map(torch.from_numpy, cmvn.mean_and_scale(stats)))

        def stream(clips: Sequence[Clip]) -> FrameStream:
            return self.stream(job.features, clips, class_numbers(clips, draw.classes), stats, settings, context.device)

        learner = Backprop(dnn.to(context.device), settings, condition.frozen)
        valid = stream(draw.valid) if draw.valid else None
        return dnn, learner.train(stream(draw.fitted), valid, job.seed, context.checkpoint)

    def stream(
        self,
        features: FeatureSet,
        clips: Sequence[Clip],
        labels: Sequence[int] | None,
        stats: cmvn.Stats,
        sampling: FrameSampling,
        device: torch.device,
    ) -> FrameStream:
        """The clips' spliced frames, normalised with `stats`."""
        from fewsound.features.frames import FrameStream

        normalisation = cmvn.mean_and_scale(stats)
        return FrameStream(
            features.rows(clips), labels, normalisation, self.conf.context, sampling.buffer_frames, device
        )

    def frames(self, clips: Sequence[Clip]) -> int:
        """About how many frames the clips have."""
        return int(sum(clip.seconds for clip in clips) * 1000 / self.front_end.frame_shift)

    def workload(self, job: FineTune) -> Workload:
        condition, settings = job.trial.condition, self.conf.finetune
        shape = self.shape(condition.layers, condition.units)

        def make_step(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.methods.dbn.backprop import Backprop
            from fewsound.methods.dbn.network import Dnn

            learner = Backprop(Dnn(shape, len(job.draw.classes)).to(device), settings, condition.frozen)
            frames = torch.randn(settings.batch, shape.inputs, device=device)
            return partial(learner.step, frames, frames.new_zeros(len(frames), dtype=torch.int64)), len(frames)

        epochs = min(settings.hold_epochs + 1 + settings.blind_halvings, settings.max_epochs)
        return Workload(
            (shape, condition.frozen), epochs * settings.epoch_frames(self.frames(job.draw.fitted)), make_step
        )


@dataclass(eq=False)
class RbmLayer(Job):
    """Stage 2: the RBM on top of those in `needs`. It trains on all of `source`, or on the training clips of `draw`."""

    kind = "rbm/1"

    folder: Path
    needs: Sequence[Job] = field()
    method: DnnMethod
    units: int
    source: FeatureSet
    draw: Draw | None

    @property
    def clips(self) -> Sequence[Clip]:
        return self.draw.train if self.draw else self.source.dataset.clips

    @property
    def shape(self) -> DnnShape:
        return self.method.shape(len(self.needs) + 1, self.units)

    def inputs(self) -> dict[str, Any]:
        return {
            "front_end": self.method.front_end,
            "shape": self.shape,
            "training": self.method.conf.pretrain,
            "seed": self.method.options.seed,
            "clips": self.draw.digests["train_audio"] if self.draw else self.source.dataset.digest,
        }

    def run(self, context: JobContext) -> None:
        from fewsound.backend.weights import save_weights
        from fewsound.methods.dbn.rbm import PARAMETERS, Rbm

        settings, seed = self.method.conf.pretrain, derive_seed(self.method.options.seed, "rbm", len(self.needs))
        stats = self.source.stats(self.draw.train if self.draw else None)
        stream = self.method.stream(self.source, self.clips, None, stats, settings, context.device)
        rbm = Rbm(self.shape.widths[-1], self.units, _stack(self.needs, context.device), settings, seed, context.device)
        write_history(context.out, rbm.train(stream, context.checkpoint))
        save_weights(context.out, dict(zip(PARAMETERS, rbm.parameters, strict=True)))

    def workload(self) -> Workload:
        settings, shape = self.method.conf.pretrain, self.shape

        def make_step(device: torch.device) -> tuple[Callable[[], object], int]:
            import torch

            from fewsound.methods.dbn.network import Dnn
            from fewsound.methods.dbn.rbm import Rbm

            rbm = Rbm(shape.widths[-1], self.units, Dnn(shape, 1).to(device).layers[:-2], settings, 0, device)
            return partial(rbm.step, 4 * torch.randn(settings.batch, shape.inputs, device=device)), settings.batch

        return Workload(shape, settings.epochs * settings.epoch_frames(self.method.frames(self.clips)), make_step)


def _stack(jobs: Sequence[Job], device: torch.device) -> list[Layer]:
    """The layers that finished RbmLayer jobs have trained."""
    from fewsound.backend.weights import load_weights

    rbms = [load_weights(job.folder) for job in jobs]
    return [(rbm["weight"].to(device, copy=True), rbm["hidden_bias"].to(device, copy=True)) for rbm in rbms]
