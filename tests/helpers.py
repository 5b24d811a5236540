"""Small corpora and settings that the tests share."""

import csv
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import yaml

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
TINY = {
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


def changed(config, **values):
    return type(config).parse(config.model_dump() | values, "test")


def tone(hertz, seconds=0.2, rate=RATE, seed=0):
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).standard_normal(len(time))
    return (0.3 * np.sin(2 * np.pi * hertz * time) + 0.02 * noise).astype(np.float32)


def save(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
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


def run_sh(*arguments, script="run.sh", ok=True, **options):
    """Run a recipe as a user does, and return all that it printed."""
    command = [ROOT / script, *map(str, arguments)]
    done = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert (done.returncode == 0) == ok, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def results(work):
    with (work / "exp" / "results.csv").open() as file:
        return list(csv.DictReader(file))
