"""The real recordings that the accuracy benchmarks use, in memory."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from fewsound import audio
from fewsound.data.clip import Clip, grouped
from fewsound.data.folders import class_folders
from fewsound.data.ingest import ingest
from fewsound.data.label_table import labelled_csv
from fewsound.data.source import Source
from fewsound.data.splits import shuffled, with_folds
from fewsound.encoders.base import Encoder
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.survey import ClipSurvey
from fewsound.recipe.corpus import load_corpus
from fewsound.recipe.settings import Settings
from fewsound.synthesis.noise import sloped_noise

ROOT = Path(__file__).resolve().parents[1]
DEVELOPMENT = (
    *("esc40-dev", "percussion", "noisy-percussion"),
    *("digits", "speakers", "cats", "finch", "machine", "propeller"),
)
NAMES = (*DEVELOPMENT, "esc10")
MOST_CLIPS = 480  # taken from each of the larger sets, evenly from its classes
Sound = tuple[audio.Samples, int]


@dataclass(frozen=True)
class Set:
    """Each clip is surveyed once, and embedded once by each encoder through each view."""

    clips: Sequence[Clip]
    sounds: dict[str, Sound]
    _surveys: dict[str, ClipSurvey] = field(default_factory=dict)
    _embedded: dict[str, dict[str, Embedding]] = field(default_factory=dict)  # by encoder and clip; [variants]

    def side(self, fold: str, tested: bool) -> list[Clip]:
        return [clip for clip in self.clips if (clip.fold == fold) == tested]

    def of(self, clips: Sequence[Clip]) -> list[Sound]:
        return [self.sounds[clip.id] for clip in clips]

    def survey(self, clip: Clip) -> ClipSurvey:
        if clip.id not in self._surveys:
            self._surveys[clip.id] = ClipSurvey.of(*self.sounds[clip.id])
        return self._surveys[clip.id]

    def variants(self, encoder: JoinedEncoder, clips: Sequence[Clip]) -> Embedding:
        """[clips, variants]"""
        return Embedding.join([Embedding.stack(self._of_part(part, clips, True)) for part in encoder.viewed])

    def embeddings(self, encoder: JoinedEncoder, clips: Sequence[Clip]) -> Embedding:
        """[clips]"""
        parts = ([variants[0] for variants in self._of_part(part, clips, False)] for part in encoder.viewed)
        return Embedding.join([Embedding.stack(part) for part in parts])

    def _of_part(self, part: Encoder, clips: Sequence[Clip], varied: bool) -> list[Embedding]:
        weights = [tensor.sum().item() for tensor in islice(part.parameters(), 1)]  # tells retrained ones apart
        known = self._embedded.setdefault(str((part.description(), weights)), {})
        for clip, sound in zip(clips, self.of(clips), strict=True):
            if clip.id not in known or (varied and len(known[clip.id]) == 1):
                every = varied or not part.augmented
                known[clip.id] = part.embed_variants(*sound) if every else part.embed(*sound)[None]
        return [known[clip.id] for clip in clips]


def parser(purpose: str | None, default: Sequence[str], encoder: bool = True) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=purpose)
    options.add_argument("corpora", type=Path, nargs="+", help="folders that hold the sets; see docs/development.md")
    options.add_argument("--sets", nargs="+", choices=NAMES, default=default, help="esc10 is for reporting only")
    if encoder:
        options.add_argument("--encoder", type=Path)
    return options


def find(corpora: Sequence[Path], name: str) -> Path:
    """The folder of this name in one of `corpora`."""
    for folder in corpora:
        if (folder / name).is_dir():
            return folder / name
    raise SystemExit(f"there is no folder {name} in {' or '.join(map(str, corpora))}")


def load(corpora: Sequence[Path], name: str) -> Set:
    clips = with_folds(ingest(Source(_listed(corpora, name)), trusted=True).clips, None, 0)
    sounds, rng = {clip.id: audio.read(clip.audio) for clip in clips}, np.random.default_rng(0)
    return Set(clips, {key: _roughened(*sound, rng) for key, sound in sounds.items()} if "noisy" in name else sounds)


def _listed(corpora: Sequence[Path], name: str) -> Sequence[Clip]:
    if name == "esc10":
        return load_corpus(ROOT, name).listing(find(corpora, name), Settings.load(ROOT, name, None).corpora).clips
    if name == "esc40-dev":
        return labelled_csv(find(corpora, name) / "labels.csv")
    if name.endswith("percussion"):
        return [replace(clip, label=_stroke(clip)) for clip in class_folders(find(corpora, "percussion") / "samples")]
    if name == "speakers":  # who says a digit, tested on digits that were not in training
        return [replace(clip, label=clip.group, group=clip.label) for clip in _listed(corpora, "digits")]
    by_class = grouped(shuffled(labelled_csv(find(corpora, name) / "clips.csv"), 0), "label").values()
    return [clip for members in by_class for clip in members[: MOST_CLIPS // len(by_class)]]


def _stroke(clip: Clip) -> str:
    """The fine class of a percussion hit: its instrument, and the drum or stroke that its name begins with."""
    numbered = r"|\d+" if clip.label in ("Bongos", "Maracas") else ""
    prefix = re.match(f"High|doom|pa|tak|fast|slow|soft{numbered}", Path(clip.audio).stem)
    return f"{clip.label} {prefix[0]}" if prefix else clip.label


def _roughened(samples: audio.Samples, rate: int, rng: np.random.Generator) -> Sound:
    """Up to 0.2 s of margin on each side, noise 25 to 50 dB below the peak, and up to 20 dB less gain."""
    padded = np.pad(samples, tuple(rng.integers(rate // 5, size=2)))
    floor = sloped_noise(len(padded), rng.uniform(), rng) * np.abs(samples).max() * 10 ** (-rng.uniform(25, 50) / 20)
    return ((padded + floor) * 10 ** (-rng.uniform(0, 20) / 20)).astype(np.float32), rate
