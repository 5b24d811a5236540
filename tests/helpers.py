"""Small corpora and settings that the tests share."""

import csv
import glob
import signal
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import monotonic, sleep

import numpy as np
import psutil
import soundfile
import yaml

from fewsound.recipe import stages
from fewsound.recipe.checks import preflight
from fewsound.recipe.options import Options
from fewsound.recipe.plan import Plan
from fewsound.recipe.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
RATE = 16000
DEFAULTS = Settings.load(ROOT, "rwcp", None)

TINY_ENVNET = {
    "window": 2400,
    "filters": 4,
    "filter_length": 16,
    "bands": 8,
    "hop_pool": 4,
    "patch": 3,
    "band_pool": 2,
    "channels": [4, 8, 8, 8],
    "dense": 32,
    "dropout": 0.2,
}
TINY_CNN = {
    "shape": {"bands": 32, "channels": [4, 8, 8, 8, 16], "depths": [0, 0, 1, 0, 1]},
    "pretrain": {"steps": 4, "batch": 8, "pool": 16, "chunk": 4, "fresh": 2},
    "finetune": {"steps": 3, "batch": 4},
}
KNOCKS = {"low": 300, "mid": 900, "high": 2100}
TINY = {
    "models": ["dnn"],
    "synthesis": {"clips_per_class": 1, "seconds": 0.3},
    "dnn": {
        "layers": 2,
        "units": 32,
        "valid_share": 0.2,
        "pretrain": {"epochs": 1, "min_steps": 20},
        "finetune": {"hold_epochs": 1, "max_epochs": 3, "min_steps": 40, "batch": 64},
    },
    "envnet2": {
        "size": "tiny",
        "sample_rate": 8000,
        "shape": TINY_ENVNET,
        "pretrain": {"epochs": 2, "rate": 0.01},
        "finetune": {"epochs": 3, "rate": 0.01},
    },
}
# Keeps to the contract of Kaldi's launchers: options, JOB=1:N, a log, then a command for a shell.
LAUNCHER = """#!/usr/bin/env bash
while [[ $1 == --* ]]; do shift 2; done
for ((job = 1; job <= ${1#JOB=1:}; job++)); do
  command="${*:3}"
  env -i PATH="$PATH" bash -c "${command//JOB/$job}" >"${2//JOB/$job}" 2>&1 &
done
wait
"""


def kaldi_launcher(folder, name="launch.pl"):
    (path := folder / name).write_text(LAUNCHER)
    path.chmod(0o755)
    return path


def changed(config, **values):
    return type(config).parse(config.model_dump() | values, "test")


def tone(hertz, seconds=0.2, rate=RATE, seed=0):
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).standard_normal(len(time))
    return (0.3 * np.sin(2 * np.pi * hertz * time) + 0.02 * noise).astype(np.float32)


def knock(hertz, seed=0, seconds=0.4):
    """Three damped modes and a burst of noise; every seed strikes a little differently."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    modes = [hertz * ratio * rng.normal(1, 0.01) for ratio in (1, 1.7, 2.9)]
    ring = sum(rng.uniform(0.1, 0.25) * np.sin(2 * np.pi * mode * time) for mode in modes)
    sound = (ring + 0.05 * rng.standard_normal(len(time)) * np.exp(-10 * time)) * np.exp(-rng.uniform(12, 18) * time)
    return sound.astype(np.float32)


def knocking(path, seed):
    """Save a recording with four knocks of each kind, and return its label track."""
    rng = np.random.default_rng(seed)
    samples, lines = rng.normal(0, 0.001, 25 * RATE).astype(np.float32), []
    for number, label in enumerate(rng.permutation(list(KNOCKS) * 4)):
        sound, start = knock(KNOCKS[label], 100 * seed + number), 1 + 2 * number
        samples[start * RATE : start * RATE + len(sound)] += sound
        lines.append(f"{start}\t{start + 0.25}\t{label}\n")
    save(path, samples)
    return "".join(lines)


def knock_corpus(folder):
    for label, hertz in KNOCKS.items():
        for take in range(4):
            save(folder / label / f"{take}.wav", knock(hertz, take + 100 * (hertz != KNOCKS["low"]) * hertz))
    return folder


def hum(seed, whine=0.0, seconds=1.0):
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    harmonics = sum(np.sin(2 * np.pi * 110 * n * time + rng.uniform(0, 7)) / n for n in range(1, 9))
    return (0.05 * harmonics + rng.normal(0, 0.02, len(time)) + whine * np.sin(2 * np.pi * 3000 * time)).astype("f")


def save(path, samples, rate=RATE, **coding):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **coding)
    return path


def tone_corpus(folder, per_class=9, labels=("low", "mid", "high")):
    """Tones in three folds, listed in the returned CSV."""
    rows = [("path", "label", "fold")]
    for number, label in enumerate(labels):
        for take in range(per_class):
            name = f"clip{number}{take}.wav"
            save(folder / name, tone(300 * 3**number + 5 * take, seed=100 * number + take))
            rows.append((name, label, take % 3 + 1))
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "labels.csv"


def write_config(path, *layers):
    """TINY, with each of `layers` laid over it."""

    def merged(base, extra):
        nested = {key: merged(base[key], value) for key, value in extra.items() if isinstance(base.get(key), dict)}
        return base | extra | nested

    values = TINY
    for layer in layers:
        values = merged(values, layer)
    path.write_text(yaml.safe_dump(values))
    return path


def run_sh(*arguments, script="run.sh", ok=True, **keywords):
    """Run a recipe as a user does, and return all that it printed."""
    command = [ROOT / script, *map(str, arguments)]
    done = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **keywords)
    assert (done.returncode == 0) == ok, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


@contextmanager
def started(*arguments):
    """run.sh in the background, in a process group of its own as at a terminal."""
    command = [ROOT / "run.sh", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore Ctrl-C
    with subprocess.Popen(command, **pipes, start_new_session=True, preexec_fn=interruptible) as process:
        try:
            yield process
            process.wait(60)
        finally:
            process.kill()


def wait_until(condition, seconds=90):
    deadline = monotonic() + seconds
    while not condition():
        assert monotonic() < deadline
        sleep(0.02)


def checkpoints(work):
    pattern = str(work / "exp/**/.*.partial/*.checkpoint")
    return glob.glob(pattern, recursive=True)  # noqa: PTH207 - Path.glob fails when a folder vanishes


def processes_in(work):
    """The command lines that name a work directory, or whose process has a file open in it."""
    found = []
    for process in psutil.process_iter(["cmdline", "open_files"]):
        words = [*(process.info["cmdline"] or []), *(file.path for file in process.info["open_files"] or [])]
        found += [process.info["cmdline"]] if any(str(work) in word for word in words) else []
    return found


def results(work, name="results"):
    with (work / "exp" / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def options(work, **values):
    """The options that run.sh would hand to a step, on one core and in this process."""
    given = {"root": ROOT, "work": work, "recipe": "own", "nj": 1, "device": "cpu"} | values
    return Options.parse({name: str(value) for name, value in given.items()}, "options")


def run_stages(work, **values):
    """What run.sh does, without its Python start-ups, and without the slow report unless it is asked for."""
    chosen = options(work, **{"stop_stage": 4} | values)
    preflight(Plan(chosen))
    steps = [stages.prepare_data, stages.make_features, stages.pretrain, stages.finetune, stages.score, stages.report]
    for step in [] if chosen.dry_run else steps[chosen.stage : chosen.stop_stage + 1]:
        step(Plan(chosen))


def posterior(model, samples, rate=RATE):
    """A recording's class probabilities, from nothing but a loaded model."""
    return model.answer(samples, rate).probabilities.numpy()


def weights(work, baseline=False):
    """Of every network."""
    paths = [path for name in ("weights", "encoder") for path in work.glob(f"exp/**/{name}.safetensors")]
    return {
        str(path.relative_to(work)): path.read_bytes() for path in paths if baseline or "forest_mfcc" not in path.parts
    }
