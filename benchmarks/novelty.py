#!/usr/bin/env python3
"""Alarms from normal sound alone, beside nearest neighbours on MFCC statistics; and the use of level.

`--machine`, `--propeller` and `--rwcp` are folders with a clips.csv of path, label and group. Background noise is
steady sound from esc40-dev, with another recording under each clip, in training and in testing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, permutations
from pathlib import Path

import numpy as np
import sets
import torch
from sklearn.metrics import roc_auc_score

from fewsound import audio
from fewsound.data.clip import Clip, grouped
from fewsound.data.label_table import labelled_csv
from fewsound.detection.anomalies import AnomalyDetector
from fewsound.detection.events import Continuation, Event
from fewsound.detection.normal import ClipSummary, NormalFit, fit_normal, summarise_clip
from fewsound.encoders.embedding import Embedding
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.heads.level import LevelRule
from fewsound.heads.ridge import Ridge
from fewsound.methods.forest.network import mfcc_statistics

RATE, DRAWS = 16_000, 20
FEWEST_FOR_A_RATE = 10  # tested normal clips
FLIGHTS, FAULTS = 18, 8  # normal flights that are watched, and flights in which a propeller breaks
BACKGROUNDS = ("airplane", "crickets", "engine", "train", "vacuum_cleaner", "washing_machine", "wind")
ENCODER = ProceduralEncoder.load()
Task = tuple[Sequence[Clip], Sequence[Clip], Sequence[Clip]]  # normal clips for training and for testing, and faults


@dataclass(frozen=True)
class Analysed:
    embedding: Embedding
    summary: ClipSummary
    mfcc: torch.Tensor


def sound_of(clip: Clip) -> audio.Samples:
    return audio.resample(*audio.read(clip.audio), RATE)


def listed(table: Path) -> list[Clip]:
    return [replace(clip, digest=clip.id) for clip in labelled_csv(table)]


def shuffled(clips: Sequence[Clip], rng: np.random.Generator) -> list[Clip]:
    return [clips[number] for number in rng.permutation(len(clips))]


class Recordings:
    """Clips under background noise at one signal-to-noise ratio, each analysed once."""

    def __init__(self, backgrounds: Sequence[audio.Samples] = (), ratio_db: float = 0) -> None:
        self.backgrounds, self.ratio_db, self.rng = backgrounds, ratio_db, np.random.default_rng(0)
        self.analysed = cache(self._analyse)

    def _analyse(self, clip: Clip) -> Analysed:
        sound = sound_of(clip)
        if self.backgrounds:
            background = self.backgrounds[int(self.rng.integers(len(self.backgrounds)))]
            noise = np.resize(np.roll(background, self.rng.integers(len(background))), len(sound))
            sound = sound + noise * (sound.std() / noise.std() * 10 ** (-self.ratio_db / 20))
        mfcc = mfcc_statistics(torch.from_numpy(sound))
        return Analysed(ENCODER.embed(sound, RATE), summarise_clip(ENCODER, sound, RATE), mfcc)

    def embeddings(self, clips: Sequence[Clip]) -> Embedding:
        return Embedding.stack([self.analysed(clip).embedding for clip in clips])

    def fit(self, clips: Sequence[Clip]) -> NormalFit:
        return fit_normal(self.embeddings(clips), [self.analysed(c).summary for c in clips], clips, ENCODER.blocks)

    def fewsound(self, fit: NormalFit, normal: Sequence[Clip], faults: Sequence[Clip]) -> list[float]:
        of_normal, of_faults = (fit.head.log_odds(self.embeddings(clips)) for clips in (normal, faults))
        return rates(of_normal, of_faults, fit.head.threshold.logit())

    def neighbours(self, task: Task) -> list[float]:
        """The threshold is the largest distance of a training clip from its nearest neighbour."""
        train, *tests = (torch.stack([self.analysed(clip).mfcc for clip in clips]) for clips in task)
        scale = train.std(0)
        of_normal, of_faults = (torch.cdist(test / scale, train / scale).amin(1) for test in tests)
        return rates(
            of_normal, of_faults, torch.cdist(train / scale, train / scale).fill_diagonal_(torch.inf).amin(1).max()
        )


CLEAN = Recordings()


def rates(normal: torch.Tensor, faults: torch.Tensor, threshold: torch.Tensor) -> list[float]:
    area = roc_auc_score([0] * len(normal) + [1] * len(faults), torch.cat([normal, faults]))
    return [area, float((faults > threshold).float().mean()), float((normal > threshold).float().mean())]


def compare(name: str, tasks: Sequence[Task], recordings: Recordings, contaminate: bool = False) -> None:
    """With `contaminate`, a fault takes the place of one training clip."""
    rows = []
    for train, normal, faults in tasks:
        if contaminate:
            train, faults = [*train[1:], replace(faults[0], group=train[0].group)], faults[1:]
        fit = recordings.fit(train)
        named = any(odd.clip == train[-1] or not contaminate for odd in fit.odd)
        measured, expected = recordings.fewsound(fit, normal, faults), fit.false_alarms
        covered = expected.low <= 100 * measured[2] <= expected.high if len(normal) >= FEWEST_FOR_A_RATE else np.nan
        said = [expected.value / 100, covered, named, fit.head.uses_level]
        rows.append(measured + said + recordings.neighbours((train, normal, faults)))
    print_means(name, rows)


def print_means(name: str, rows: Sequence[Sequence[float]]) -> None:
    parts = [part for part in np.split(100 * np.mean(rows, 0), [3, 7]) if len(part)]
    print(f"{name:32}", " | ".join(" ".join(f"{value:5.1f}" for value in part) for part in parts), flush=True)


def machine_tasks(clips: Sequence[Clip], normal: str, count: int) -> Iterator[Task]:
    """Where the normal clips have a few groups, one group is tested and the others are trained on."""
    rng = np.random.default_rng(0)
    sound, faults = ([clip for clip in clips if (clip.label == normal) == side] for side in (True, False))
    groups = sorted(grouped(sound, "group"))
    for number in range(DRAWS):
        tested = {groups[number % len(groups)]} if len(groups) < count else set()
        train = [clip for clip in shuffled(sound, rng) if clip.group not in tested][:count]
        normal_tests, fault_tests = (
            [clip for clip in shuffled(side, rng) if clip not in train and (clip.group in tested or not tested)]
            for side in (sound, faults)
        )
        yield train, normal_tests, fault_tests


def pair_tasks(clips: Sequence[Clip], draws: int) -> Iterator[Task]:
    """One class is normal, and another whose name begins with the same word is the fault."""
    rng, by_class = np.random.default_rng(0), grouped(clips, "label")
    for one, other in permutations(sorted(by_class), 2):
        if len(by_class[one]) >= 10 and re.split(r"[ \d]", one)[0] == re.split(r"[ \d]", other)[0]:
            for _ in range(draws):
                normal, count = shuffled(by_class[one], rng), min(16, len(by_class[one]) - 2)
                yield normal[:count], normal[count:], shuffled(by_class[other], rng)


def watch(fit: NormalFit, sound: audio.Samples) -> list[Event]:
    detector = AnomalyDetector(ENCODER, fit.head, fit.profile, RATE)
    return detector.push(sound) + detector.finish()


def print_alarms(name: str, fit: NormalFit, sounds: Sequence[audio.Samples]) -> None:
    found = [watch(fit, sound) for sound in sounds]
    alarms = sum(not isinstance(event, Continuation) for events in found for event in events)
    seconds, alarmed = sum(map(len, sounds)) / RATE, sum(e.end - e.start for events in found for e in events)
    print(
        f"{name}: {alarms} alarms in {seconds / 60:.0f} min, in {sum(map(bool, found))} of {len(sounds)} recordings,",
        f"for {100 * alarmed / seconds:.1f}% of the time",
        flush=True,
    )


def spliced(clips: Sequence[Clip]) -> audio.Samples:
    """The clips in a row, with 20 ms of cross-fade."""
    rising, parts = np.sin(np.linspace(0, np.pi / 2, RATE // 50, dtype=np.float32)), [sound_of(clips[0])]
    for sound in map(sound_of, clips[1:]):
        parts[-1][-len(rising) :] *= rising[::-1]
        parts[-1][-len(rising) :] += rising * sound[: len(rising)]
        parts.append(sound[len(rising) :])
    return np.concatenate(parts)


def fit_recording(sound: audio.Samples) -> NormalFit:
    embeddings, clip = ENCODER.embed(sound, RATE)[None], Clip("long", "long.wav", "long", "normal")
    return fit_normal(embeddings, [summarise_clip(ENCODER, sound, RATE)], [clip], ENCODER.blocks)


def machine_recording(clips: Sequence[Clip]) -> None:
    """Forty clips in a row stand for one recording of a minute."""
    tasks = islice(machine_tasks(clips, "ok", 40), 5)
    rows = [CLEAN.fewsound(fit_recording(spliced(train)), *tests) for train, *tests in tasks]
    print_means("machine, one recording of 60 s", rows)


def print_delays(name: str, fit: NormalFit, scenes: Sequence[audio.Samples], onset: float) -> None:
    """How long after the `onset` of a fault the stream first returns an alarm that reaches into it."""
    delays, block = [], RATE // 10
    for sound in scenes:
        detector = AnomalyDetector(ENCODER, fit.head, fit.profile, RATE)
        for end in range(block, len(sound), block):
            if any(event.end > onset for event in detector.push(sound[end - block : end])):
                delays.append(end / RATE - onset)
                break
    middle, longest = np.percentile(delays or [np.nan], [50, 100])
    print(f"{name}: {len(delays)} of {len(scenes)} caught, after {middle:.1f} s (at most {longest:.1f} s)", flush=True)


def machine_streams(clips: Sequence[Clip]) -> None:
    train, normal, faults = next(machine_tasks(clips, "ok", 16))
    fit = CLEAN.fit(train)
    print_alarms("machine, normal", fit, [spliced(normal[:160])])
    for count in (1, 3):
        scenes = [[*normal[4 * n :][:2], *faults[count * n :][:count], *normal[4 * n + 2 :][:2]] for n in range(12)]
        print_alarms(f"machine, a fault of {1.5 * count} s between 3 s of normal sound", fit, [*map(spliced, scenes)])


def propeller_streams(flights: Sequence[Clip]) -> None:
    """Training takes whole normal flights: one, then one of each mission."""
    rng = np.random.default_rng(0)
    normal = shuffled([flight for flight in flights if flight.label == "normal"], rng)
    each = [members[0] for members in grouped(normal, "group").values()]
    tests = [sound_of(flight) for flight in normal if flight not in each][:FLIGHTS]
    broken = map(sound_of, shuffled([flight for flight in flights if flight.label != "normal"], rng)[:FAULTS])
    scenes = [
        np.concatenate([before[10 * RATE : 20 * RATE], after[20 * RATE : 40 * RATE]])
        for before, after in zip(tests, broken, strict=False)
    ]
    for train in (each, each[:1]):
        fit = CLEAN.fit(train)
        print_alarms(f"propeller, from {len(train)}: normal flights", fit, tests)
    print_delays(f"propeller, from {len(each)}: broken propellers", CLEAN.fit(each), scenes, 10)


def amplified(embeddings: Embedding, decibels: torch.Tensor | float) -> Embedding:
    """Gain changes the level and leaves the values as they are."""
    statistics = embeddings.statistics
    return Embedding(embeddings.values, statistics._replace(level_db=statistics.level_db + decibels))


def level_alarms(clips: Sequence[Clip]) -> None:
    """The fault is normal sound at another level."""
    changes, rows = (-20, -12, -6, 6, 12, 20), []
    for train, normal, _ in machine_tasks(clips, "ok", 16):
        head, tests = CLEAN.fit(train).head, CLEAN.embeddings(normal[:50])
        rows.append([float((head(amplified(tests, change)) > head.threshold).float().mean()) for change in changes])
    print(
        "machine, alarms at",
        *(f"{c:+} dB: {100 * share:.0f}%" for c, share in zip(changes, np.mean(rows, 0), strict=True)),
    )


def level_classes(clips: Sequence[Clip]) -> None:
    """Normal clips, other normal clips made louder, and a fault, are three classes of eight clips."""
    rng = np.random.default_rng(0)
    by_class = grouped(shuffled(clips, rng), "label")
    chosen = [*by_class["ok"][:40], *(replace(c, label="z") for c in by_class["ok"][40:80]), *by_class["anomaly1"][:40]]
    variants, labels = Embedding.stack([ENCODER.embed_variants(sound_of(c), RATE) for c in chosen]), [1, 2, 0]
    truth = torch.tensor(labels).repeat_interleave(40)
    for decibels in (0, 6, 12, 20):
        louder, rows = amplified(variants, decibels * (truth == 2)[:, None]), []
        for fold in range(5):
            train = torch.arange(len(chosen)) % 5 == fold
            head = Ridge(louder[train], chosen[fold::5], ENCODER.blocks).fit()
            rows.append([bool(head.level.class_sets)])
            for rule in (head.level, LevelRule(len(labels))):
                head.level = rule
                rows[-1].append((head(louder[~train, 0]).argmax(1) == truth[~train]).float().mean())
        used, right, without = 100 * np.mean(rows, 0)
        print(f"a class {decibels} dB louder: level used {used:.0f}%, accuracy {right:.1f}, without {without:.1f}")


def main() -> None:
    options = sets.parser(__doc__, [])
    for name in ("machine", "propeller", "rwcp"):
        options.add_argument(f"--{name}", type=Path)
    options.add_argument("--parts", nargs="+", choices=(parts := ("clips", "streams", "level")), default=parts)
    arguments = options.parse_args()
    machine = listed(arguments.machine / "clips.csv") if arguments.machine else []
    if "clips" in arguments.parts:
        tasks = {"percussion": list(pair_tasks(sets.load(arguments.corpora, "percussion").clips, 5))}
        if machine:
            tasks["machine"] = list(machine_tasks(machine, "ok", 16))
        if arguments.propeller:
            tasks["propeller"] = list(machine_tasks(listed(arguments.propeller / "clips.csv"), "normal", 16))
        if arguments.rwcp:
            objects = grouped(listed(arguments.rwcp / "clips.csv"), "label")
            rng = np.random.default_rng(0)
            tasks["rwcp"] = list(pair_tasks([c for clips in objects.values() for c in shuffled(clips, rng)[:26]], 1))
        compare_all(tasks, sets.find(arguments.corpora, "esc40-dev"))
        if machine:
            machine_recording(machine)
    if "streams" in arguments.parts and machine:
        machine_streams(machine)
    if "streams" in arguments.parts and arguments.propeller:
        propeller_streams(listed(arguments.propeller / "flights.csv"))
    if "level" in arguments.parts and machine:
        level_alarms(machine)
        level_classes(machine)


def compare_all(tasks: dict[str, list[Task]], esc40_dev: Path) -> None:
    sounds = [sound_of(clip) for clip in listed(esc40_dev / "labels.csv") if clip.label in BACKGROUNDS]
    backgrounds = [sound for sound in sounds if (sound != 0).mean() > 0.95]
    print(
        "in %: AUROC, faults caught, false alarms | expected, covered, odd clip named, level used | MFCC: first three"
    )
    for name, draws in tasks.items():
        compare(name, draws, CLEAN)
        if name == "rwcp":
            continue
        compare(f"{name}, 8 clips", [(train[:8], normal, faults) for train, normal, faults in draws], CLEAN)
        compare(f"{name}, one fault in training", draws, CLEAN, contaminate=True)
        for ratio_db in (10, 0):
            compare(f"{name}, noise at {ratio_db} dB", draws, Recordings(backgrounds, ratio_db))


if __name__ == "__main__":
    main()
