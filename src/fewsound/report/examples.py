"""Examples of a generator to listen to, with a sheet of their spectrograms."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fewsound import audio
from fewsound.errors import FewsoundError
from fewsound.features.filterbank import fbank
from fewsound.synthesis.generator import Generator, SynthesisSettings

SHEET = "spectrograms.png"
LOWEST_HZ = 20
SHOWN_RANGE = 20  # natural-log units below each clip's peak: 87 dB


def spectrogram(samples: audio.Samples, rate: int, bands: int = 40) -> NDArray[np.float32]:
    """Log mel power [bands, frames], for display."""
    return fbank(samples, rate, num_mel_bins=bands, low_freq=LOWEST_HZ, preemphasis_coefficient=0).T


def write_examples(generator: Generator, folder: Path, rate: int, settings: SynthesisSettings, seed: int) -> None:
    """Write a folder per class, and a sheet with the first clip of each."""
    if folder.exists() and any(folder.iterdir()):
        raise FewsoundError(f"{folder} is not empty; choose a new folder")
    generator.write(folder, rate, settings, seed)
    columns = 10 if len(generator.classes) > 20 else 5 if len(generator.classes) % 5 == 0 else 4
    rows = -(-len(generator.classes) // columns)
    figure = Figure((2 * columns, 1.5 * rows + 0.5), layout="constrained")
    figure.suptitle(
        f"{generator.name}: {settings.seconds:g} s across, 0 to {rate / 2000:g} kHz upwards on the mel scale"
    )
    firsts = [(label, path) for label, index, path in generator.files(folder, settings) if index == 0]
    for number, (label, path) in enumerate(firsts, 1):
        bands = spectrogram(*audio.read(str(path)))
        axes = figure.add_subplot(rows, columns, number, xticks=[], yticks=[])
        axes.imshow(bands, origin="lower", aspect="auto", cmap="magma", vmin=bands.max() - SHOWN_RANGE)
        axes.set_title(label, fontsize=9)
    figure.savefig(folder / SHEET, dpi=90)
