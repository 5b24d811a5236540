"""The real recordings that the accuracy benchmarks use, in memory."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewsound import audio
from fewsound.data.clip import Clip
from fewsound.data.folders import class_folders
from fewsound.data.ingest import ingest
from fewsound.data.label_table import labelled_csv
from fewsound.data.source import Source
from fewsound.data.splits import with_folds
from fewsound.recipe.corpus import load_corpus
from fewsound.recipe.settings import Settings
from fewsound.synthesis.noise import sloped_noise

ROOT = Path(__file__).resolve().parents[1]
NAMES = ("esc40-dev", "percussion", "noisy-percussion", "esc10")
Sound = tuple[audio.Samples, int]


@dataclass(frozen=True)
class Set:
    clips: Sequence[Clip]
    sounds: dict[str, Sound]

    def side(self, fold: str, tested: bool) -> list[Clip]:
        return [clip for clip in self.clips if (clip.fold == fold) == tested]

    def of(self, clips: Sequence[Clip]) -> list[Sound]:
        return [self.sounds[clip.id] for clip in clips]


def parser(purpose: str | None, default: Sequence[str]) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=purpose)
    options.add_argument("corpora", type=Path, help="a folder with esc40-dev, percussion and esc10 in it")
    options.add_argument("--sets", nargs="+", choices=NAMES, default=default, help="esc10 is for reporting only")
    options.add_argument("--encoder", type=Path)
    return options


def load(corpora: Path, name: str) -> Set:
    if name == "esc10":
        clips = load_corpus(ROOT, name).listing(corpora / name, Settings.load(ROOT, name, None).corpora).clips
    elif name == "esc40-dev":
        clips = labelled_csv(corpora / name / "labels.csv")
    else:
        clips = [replace(clip, label=_stroke(clip)) for clip in class_folders(corpora / "percussion" / "samples")]
    clips, rng = with_folds(ingest(Source(clips), trusted=True).clips, None, 0), np.random.default_rng(0)
    sounds = {clip.id: audio.read(clip.audio) for clip in clips}
    return Set(clips, {key: _roughened(*sound, rng) for key, sound in sounds.items()} if "noisy" in name else sounds)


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
