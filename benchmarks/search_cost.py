#!/usr/bin/env python3
"""CPU time of the search for copies and shared recordings, on many clips that are cut from longer files."""

import argparse
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fewsound import audio
from fewsound.data.clip import Clip
from fewsound.data.own import labelled_clips
from fewsound.data.related import Traces, mark_related
from fewsound.hashing import fingerprint


def cuts(data: Path, seconds: float) -> Iterator[tuple[Clip, Traces, float]]:
    """Consecutive parts of each file, as files of their own, with their traces and the CPU time that those took."""
    for whole in sorted(labelled_clips(data), key=lambda clip: fingerprint(clip.id)):
        samples, rate = audio.read(whole.audio)
        length = round(seconds * rate)
        for number in range(len(samples) // length):
            name, start = f"{whole.id}_{number}.wav", time.process_time()
            traces = Traces.of(samples[number * length :][:length], rate)
            yield Clip(name, name, name, whole.label, digest=fingerprint(name)), traces, time.process_time() - start


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="class folders, such as LibriSpeech's train-clean-5")
    options.add_argument("--clips", type=int, nargs="+", default=[400, 4000, 20_000])
    options.add_argument("--seconds", type=float, default=0.75)
    arguments = options.parse_args()
    made = list(islice(cuts(arguments.data, arguments.seconds), max(arguments.clips)))
    traces = {clip.id: each for clip, each, _ in made}
    print("| Clips | Summaries | Search |\n|---|---|---|")
    for count in arguments.clips:
        clips, _, seconds = zip(*made[:count], strict=True)
        start = time.process_time()
        mark_related(clips, traces)
        print(f"| {len(clips):,} | {sum(seconds):.1f} s | {time.process_time() - start:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
