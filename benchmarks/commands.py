#!/usr/bin/env python3
"""Time and memory of each command, stage and Python call, on a tenth of ESC-10, on all, and on ten times as much."""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from timing import FEWSOUND, RUN, parser, recordings, time_and_memory

from fewsound import audio
from fewsound.program import program

FIT = """import sys, pathlib, fewsound
paths = sorted(pathlib.Path(sys.argv[1]).glob("*/*"))
fewsound.SoundClassifier().fit(paths, [path.parent.name for path in paths])"""

STREAM = 'cat "$2" | "$0" detect "$1" -'


def write_clips(paths: list[Path], count: int, folder: Path, first_round: int = 0) -> None:
    """As WAV files. Each further round of the clips plays 2% faster, so that none is a copy."""
    for number in range(count):
        turn, place = divmod(number * max(1, len(paths) // count), len(paths))
        samples, rate = audio.read(str(paths[place]))
        audio.write(
            folder / paths[place].parent.name / f"{number}.wav", samples, round(rate * 1.02 ** (first_round + turn))
        )


def write_recording(clips: Path, path: Path) -> None:
    """The clips, four seconds apart over faint noise."""
    rng = np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", 44100, 1) as file:
        for clip in recordings(clips):
            sound = np.pad(audio.read(str(clip))[0] / 2, 88200)
            file.write(sound + 1e-3 * rng.standard_normal(len(sound), np.float32))


def commands(folder: Path) -> dict[str, list[object]]:
    clips, model = folder / "clips", folder / "model"
    recipe: list[object] = [RUN, "--data", clips, "--work", folder / "work"]
    return {
        "`fewsound check`": [FEWSOUND, "check", clips],
        "`fewsound train`": [FEWSOUND, "train", clips, "--out", model],
        "`fewsound evaluate --report`": [FEWSOUND, "evaluate", clips, "--report", folder / "report.html"],
        "`fewsound classify`": [FEWSOUND, "classify", model, clips],
        "`fewsound detect`, 9 s for each clip": [FEWSOUND, "detect", model, folder / "long.wav"],
        "`fewsound detect -`, the same as a stream": ["sh", "-c", STREAM, FEWSOUND, model, folder / "long.wav"],
        "`fewsound update`, with 10 more clips": [FEWSOUND, "update", model, folder / "more"],
        "`SoundClassifier().fit`": [sys.executable, "-c", FIT, clips],
        **{f"`run.sh --data`, stage {n}": [*recipe, "--stage", n, "--stop-stage", n] for n in range(6)},
        "`run.sh --data`, with nothing to do": recipe,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--clips", type=int, nargs="+", default=[40, 400, 4000])
    arguments = options.parse_args()
    rows = defaultdict(list)
    for count in arguments.clips:
        with tempfile.TemporaryDirectory() as name:
            write_clips(recordings(arguments.corpora / "esc10"), count, Path(name) / "clips")
            write_clips(recordings(arguments.corpora / "esc10"), 10, Path(name) / "more", first_round=-1)
            write_recording(Path(name) / "clips", Path(name) / "long.wav")
            for title, command in commands(Path(name)).items():
                rows[title].append("{:.1f} s, {:,.0f} MB".format(*time_and_memory(*command)))
    header = [f"{count:,} clips" for count in arguments.clips]
    for title, cells in {"": header, "---": ["---"] * len(header), **rows}.items():
        print("|", " | ".join([title, *cells]), "|")


if __name__ == "__main__":
    with program():
        main()
