"""Training examples for the encoder: procedural sounds, placed in scenes that are mixed as mel power."""

from typing import ClassVar

import torch
from torch import Tensor

from fewsound.encoders.procedural.augment import Augmenter, gain, uniform
from fewsound.encoders.procedural.settings import ContrastiveSettings
from fewsound.features.filterbank import filterbank
from fewsound.features.options import FbankOptions
from fewsound.hashing import derive_seed
from fewsound.synthesis.procedural.knobs import Knobs
from fewsound.synthesis.procedural.signals import SAMPLES
from fewsound.synthesis.procedural.voices import play


class Scenes:
    """A pool of patches with two takes each. Rendering costs more than a training step, so patches are reused.

    The pool is a ring of chunks. Its content at any step follows from the seed, so a checkpoint need not hold it.
    """

    TAKES: ClassVar[int] = 2

    def __init__(self, fbank: FbankOptions, settings: ContrastiveSettings, seed: int, device: torch.device) -> None:
        self.fbank, self.settings, self.seed, self.device = fbank, settings, seed, device
        self.order = [voice for voice, share in settings.voices.items() for _ in range(share)]
        self.chunks = settings.pool // settings.chunk
        shape = (self.chunks * settings.chunk, self.TAKES, SAMPLES // fbank.shift, fbank.columns)
        self.pool = torch.empty(shape, dtype=torch.bfloat16, device=device)
        self.rendered = 0
        self.augmenter = Augmenter(fbank, settings.disturbance, device)

    def advance(self, step: int) -> None:
        """Render the chunks that have entered the pool by this step."""
        size = self.settings.chunk
        wanted = self.chunks + int(step * self.settings.fresh) // size
        for number in range(max(self.rendered, wanted - self.chunks), wanted):
            generator = torch.Generator(self.device).manual_seed(derive_seed(self.seed, "chunk", number))
            sounds = play(
                self.order[number % len(self.order)], Knobs(size, self.TAKES, self.settings.spread, generator)
            )
            power = filterbank(self.fbank)(torch.cat([sounds, sounds[:, : self.fbank.length - self.fbank.shift]], 1))
            power /= power.amax((1, 2), keepdim=True).clamp_min(1e-10)
            self.pool[number % self.chunks * size :][:size] = power.unflatten(0, (size, self.TAKES))
        self.rendered = wanted

    def batch(self) -> Tensor:
        """Mel power [2 x patches, frames, bands]: one take of each patch, then the other take of each.

        Some patches are joined by a second voice in both takes, which is part of what they are. Some takes
        have a voice in the background, which is not.
        """
        settings, device = self.settings, self.device
        layered, rows = int(settings.batch * settings.layered), self.TAKES * settings.batch
        scenes = self._takes(settings.batch)
        level = uniform(-20, 0, layered, device) + uniform(-4, 4, self.TAKES * layered, device).unflatten(0, (2, -1))
        scenes[:, :layered] += self._takes(layered) * gain(level)
        scenes = scenes.flatten(0, 1)
        crowded = torch.randperm(rows, device=device)[: int(rows * settings.backgrounds)]
        patches, starts = (torch.randint(size, crowded.shape, device=device) for size in self.pool.shape[:3:2])
        others = self.augmenter.moved(self.pool.flatten(0, 1), self.TAKES * patches, starts)
        scenes[crowded] += others * gain(settings.background_db - uniform(0, 30, len(crowded), device))
        return self.augmenter.recorded(scenes)

    def _takes(self, count: int) -> Tensor:
        """Both takes of random patches, each beginning in the first half of its crop."""
        patches = torch.randperm(len(self.pool), device=self.device)[:count]
        rows = torch.cat([self.TAKES * patches + take for take in range(self.TAKES)])
        starts = -2 - torch.randint(self.settings.disturbance.frames // 2, rows.shape, device=self.device)
        return self.augmenter.moved(self.pool.flatten(0, 1), rows, starts).unflatten(0, (self.TAKES, count))
