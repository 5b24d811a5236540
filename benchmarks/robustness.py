#!/usr/bin/env python3
"""How often a change of gain, silence, rate or codec changes the answer. Models have eight clips a class."""

import io
from collections import Counter
from collections.abc import Callable

import numpy as np
import sets
import soundfile

from fewsound import SoundClassifier, audio
from fewsound.data.splits import draw, tested_folds
from fewsound.synthesis.noise import sloped_noise


def coded(samples: audio.Samples, rate: int, **coding: object) -> sets.Sound:
    stored = io.BytesIO()
    soundfile.write(stored, samples.clip(-1, 1), rate, **coding)
    stored.seek(0)
    return soundfile.read(stored, dtype="float32")


def in_faint_noise(samples: audio.Samples, rate: int) -> sets.Sound:
    padded = np.pad(samples, 2 * rate)
    return padded + sloped_noise(len(padded), 0.5, np.random.default_rng(0)) * np.abs(samples).max() / 1000, rate


CHANGES: dict[str, Callable[[audio.Samples, int], sets.Sound]] = {
    "20 dB less gain, in 16 bits": lambda samples, rate: coded(samples / np.float32(10), rate, format="WAV"),
    "2 s of silence on each side": lambda samples, rate: (np.pad(samples, 2 * rate + 37), rate),
    "the same, in noise 60 dB below the peak": in_faint_noise,
    "22.05 kHz": lambda samples, rate: (audio.resample(samples, rate, 22050), 22050),
    "16 kHz": lambda samples, rate: (audio.resample(samples, rate, 16000), 16000),
    "8 kHz": lambda samples, rate: (audio.resample(samples, rate, 8000), 8000),
    "MP3 at 64 kbit/s": lambda *sound: coded(*sound, format="MP3", bitrate_mode="CONSTANT", compression_level=0.88),
    "Ogg Vorbis, lowest quality": lambda *sound: coded(*sound, format="OGG", compression_level=1),
}


def main() -> None:
    arguments = sets.parser(__doc__, sets.NAMES[:2]).parse_args()
    for name in arguments.sets:
        data = sets.load(arguments.corpora, name)
        changed, wrong, total = Counter[str](), Counter[str](), 0
        for fold in tested_folds(data.clips):
            split = draw(data.clips, fold, 8, 1, 0, 0, at_most=True)
            model = SoundClassifier(arguments.encoder).fit(data.of(split.train), [clip.label for clip in split.train])
            tests, labels = data.of(split.test), [clip.label for clip in split.test]
            before = model.predict(tests)
            total += len(tests)
            wrong["unchanged"] += sum(before != labels)
            for title, change in CHANGES.items():
                after = model.predict([change(*sound) for sound in tests])
                changed[title] += sum(after != before)
                wrong[title] += sum(after != labels)
        print(f"{name}, {total} clips: answers changed %, error %")
        for title in wrong:
            print(f"  {title:42}{100 * changed[title] / total:5.1f} {100 * wrong[title] / total:5.1f}", flush=True)


if __name__ == "__main__":
    main()
