#!/usr/bin/env python3
"""The detector's processor time, delay and memory on real recordings, and the processor time of its fit.

Run it with OMP_NUM_THREADS=1: it counts the seconds of one core.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from detection import trained
from detection_sets import RATE, Sets, read, table

from fewsound import SoundClassifier, audio
from fewsound.detection.examples import make_example
from fewsound.detection.training import fit_detector
from fewsound.encoders.procedural.encoder import ProceduralEncoder

LIVE_RATE, LIVE_BLOCKS = 48000, 20  # blocks a second


def print_speed(name: str, model: SoundClassifier, samples: audio.Samples) -> None:
    model.detect((samples[: 5 * RATE], RATE))  # the head is fitted on first use
    started = time.process_time()
    model.detect((samples, RATE))
    print(f"{name}: {len(samples) / RATE / (time.process_time() - started):.0f} times real time", flush=True)


def print_delay(model: SoundClassifier, samples: audio.Samples) -> None:
    live, stream, size = audio.resample(samples, RATE, LIVE_RATE), model.stream(LIVE_RATE), LIVE_RATE // LIVE_BLOCKS
    delays = [
        (start + size) / LIVE_RATE - event.end
        for start in range(0, len(live), size)
        for event in stream.push(live[start : start + size])
    ]
    print(f"delay after the end of {len(delays)} events: median {np.median(delays):.2f} s, most {max(delays):.2f} s")


def print_memory(model: SoundClassifier, samples: audio.Samples) -> None:
    stream = model.stream(RATE)
    for repeat in range(1, 6):
        stream.push(samples)
        if repeat in (1, 5):
            megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
            print(f"memory after {repeat * len(samples) / RATE / 60:.0f} min: {megabytes:.0f} MB")


def print_fit_times(data: Path) -> None:
    """RWCP clips. The classes of the largest case are arbitrary, which does not change the time."""
    encoder, rows = ProceduralEncoder.load(), table(data / "rwcp/clips.csv")[::8][:1000]
    examples = [make_example(encoder, read(Path(row["path"])), RATE) for row in rows]
    for classes, clips in ((5, 40), (50, 400), (1000, 1000)):
        labels, groups = [number * classes // clips for number in range(clips)], list(map(str, range(clips)))
        started = time.process_time()
        fit_detector(encoder, examples[:clips], labels, groups, range(classes))
        print(f"fit of {classes} classes, {clips} clips: {time.process_time() - started:.1f} s", flush=True)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="as for detection.py")
    data = options.parse_args().data
    sets = Sets(data, data, "test", 1)
    training, (scene, _, backgrounds, _) = next(sets.objects())
    model = trained(training)
    print_speed("steady noise", model, np.random.default_rng(0).normal(0, 0.01, 200 * RATE).astype(np.float32))
    print_speed("real backgrounds", model, backgrounds.samples)
    print_speed("an event every 2 s", model, scene.samples)
    print_delay(model, scene.samples[: 60 * RATE])
    print_memory(model, scene.samples[: 120 * RATE])
    training, songs = next(sets.finch())
    print_speed("bird song", trained(training), np.concatenate([song.samples for song in songs[:10]]))
    print_fit_times(data)


if __name__ == "__main__":
    main()
