"""Real recordings for benchmarks/detection.py: what to train on, and the recordings to search, with their events.

Every task has a development part and a test part, which share no recording. The finch, the drone and the speakers of
the digits are the same in both.
"""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewsound import audio
from fewsound.detection.events import Event

RATE = 16000
Row = dict[str, str]
OUTDOORS = {"dev": ("wind", "insects", "thunderstorm"), "test": ("rain", "wind", "insects")}
BACKGROUNDS = {
    "dev": ("wind", "insects", "engine", "train", "vacuum_cleaner", "crickets"),
    "test": ("rain", "wind", "insects", "sea_waves", "washing_machine", "airplane"),
}
INDOORS = ("can_opening", "coughing", "door_wood_creaks", "door_wood_knock", "glass_breaking", "laughing", "cat")
OTHERS = ("cow", "crow", "frog", "hen", "pig", "sheep", "car_horn", "snoring", "drinking_sipping", "water_drops")


class Example(NamedTuple):
    """A training clip."""

    samples: audio.Samples
    label: str
    group: str


@dataclass(frozen=True)
class Recording:
    """If there are `spans`, only they were annotated, and only they are scored."""

    condition: str
    samples: audio.Samples
    events: Sequence[Event]
    spans: Sequence[tuple[float, float]] = field(default=())


class Trial(NamedTuple):
    """One model's training material, which is clips or one annotated recording, and its test recordings."""

    training: Sequence[Example] | Recording
    recordings: Sequence[Recording]


def read(path: Path) -> audio.Samples:
    return audio.resample(*audio.read(str(path)), RATE)


def table(path: Path) -> list[Row]:
    with path.open(newline="") as lines:
        return [row | {"path": str(path.parent / row["path"])} for row in csv.DictReader(lines)]


def rms(samples: audio.Samples) -> float:
    return float(np.sqrt(np.mean(np.square(samples, dtype=float))))


def cut(samples: audio.Samples, start: float, end: float) -> audio.Samples:
    return samples[max(0, round(start * RATE)) : round(end * RATE)]


def loudest_event(samples: audio.Samples) -> tuple[float, float]:
    """The stretch around the loudest moment that stays within 30 dB of it, across pauses of up to 0.3 s."""
    energy = np.square(samples[: len(samples) // 160 * 160]).reshape(-1, 160).mean(1)
    loud = np.flatnonzero(energy > energy.max() / 1000)
    run = next(run for run in np.split(loud, np.flatnonzero(np.diff(loud) > 30) + 1) if energy.argmax() in run)
    return run[0] / 100, (run[-1] + 1) / 100


def joined(parts: Sequence[tuple[audio.Samples, str | None]]) -> tuple[audio.Samples, list[Event]]:
    """The parts one after another, with an event for each that has a label."""
    edges = np.cumsum([0, *(len(samples) for samples, _ in parts)]) / RATE
    events = [Event(edges[n], edges[n + 1], label, 1) for n, (_, label) in enumerate(parts) if label]
    return np.concatenate([samples for samples, _ in parts]).astype(np.float32), events


class Sets:
    """`data` holds the corpora that have a clips.csv, and `corpora` holds percussion. Each task yields its trials."""

    def __init__(self, data: Path, corpora: Path, part: str, draws: int) -> None:
        self.data, self.corpora, self.part, self.draws = data, corpora, part, draws
        self.test, self.rng = part == "test", np.random.default_rng(0)

    @cached_property
    def esc50(self) -> list[Row]:
        """Fold 4 is for development."""
        rows = table(self.data / "esc50/clips.csv")
        return [row for row in rows if Path(row["path"]).name.startswith("4-") != self.test]

    def pick(self, rows: Sequence, count: int) -> list:
        return [rows[index] for index in self.rng.permutation(len(rows))[:count]]

    def background(self, kinds: Sequence[str], length: int) -> audio.Samples:
        """Real backgrounds with a deviation of one. Each plays for 20 s, forwards and backwards in turn."""
        parts: list[audio.Samples] = []
        while sum(map(len, parts)) < length:
            (row,) = self.pick([row for row in self.esc50 if row["label"] in kinds], 1)
            sound = audio.trimmed(read(Path(row["path"])))
            if len(sound) > 4 * RATE:
                parts.append(np.concatenate([sound, sound[::-1]] * 2) / rms(sound))
        return np.concatenate(parts)[:length]

    def over_backgrounds(self, sounds: Sequence[tuple[audio.Samples, str]], ratio_db: float = 15) -> Recording:
        """The sounds in random order, 1 to 3 s apart, each with a mean power `ratio_db` above the background's."""
        parts: list[tuple[audio.Samples, str | None]] = []
        for sound, label in self.pick(sounds, len(sounds)):
            parts += [(np.zeros(round(self.rng.uniform(1, 3) * RATE), "f"), None), (0.03 * sound / rms(sound), label)]
        samples, events = joined([*parts, (np.zeros(RATE, "f"), None)])
        noise = self.background(BACKGROUNDS[self.part], len(samples))
        return Recording(f"{ratio_db:g} dB", samples + 0.03 * 10 ** (-ratio_db / 20) * noise, events)

    def _plain(self) -> Recording:
        """Real backgrounds alone, which change every 20 s. Nothing should be reported."""
        return Recording("backgrounds", 0.02 * self.background(BACKGROUNDS[self.part], 180 * RATE), [])

    def _songs(self) -> list[Recording]:
        events, spans = (table(self.data / "finch" / name) for name in ("events.csv", "spans.csv"))
        return [
            Recording(
                "clean",
                read(Path(path)),
                [Event(float(e["start"]), float(e["end"]), e["label"], 1) for e in events if e["path"] == path],
                [(float(span["start"]), float(span["end"])) for span in spans if span["path"] == path],
            )
            for path in sorted({row["path"] for row in events})[self.test :: 2]
        ]

    def _in_noise(self, song: Recording, ratio_db: float) -> Recording:
        level = rms(np.concatenate([cut(song.samples, event.start, event.end) for event in song.events]))
        noise = level * 10 ** (-ratio_db / 20) * self.background(OUTDOORS[self.part], len(song.samples))
        return Recording(f"{ratio_db:g} dB", song.samples + noise, song.events, song.spans)

    def _syllables(self, songs: Sequence[Recording], label: str) -> list[Example]:
        marks = [(number, event) for number, song in enumerate(songs) for event in song.events if event.label == label]
        return [Example(cut(songs[n].samples, e.start, e.end), label, str(n)) for n, e in self.pick(marks, 5)]

    def finch(self) -> Iterator[Trial]:
        """Five cut examples of each of nine syllables; other recordings, clean and under real noise."""
        songs = self._songs()
        for _ in range(self.draws):
            examples = [example for n in range(9) for example in self._syllables(songs[:20], f"syl{n}")]
            tested = self.pick(songs[20:], 10)
            noisy = [self._in_noise(song, 10) for song in tested]
            yield Trial(examples, [*tested, *noisy, self._plain()])

    def _one_syllable(self, songs: Sequence[Recording], label: str) -> list[Recording]:
        return [
            Recording(song.condition, song.samples, [e for e in song.events if e.label == label], song.spans)
            for song in self.pick(songs[20:], 8)
        ]

    def partly_annotated(self) -> Iterator[Trial]:
        """Three songs in one file, in which only the first five of one syllable are marked; other songs."""
        songs = self._songs()
        for label in self.pick([f"syl{n}" for n in range(9)], 3 * self.draws):
            chosen = self.pick([song for song in songs[:20] if sum(e.label == label for e in song.events) > 2], 3)
            samples, places = joined([(song.samples, "song") for song in chosen])
            marks = [
                Event(place.start + event.start, place.start + event.end, label, 1)
                for place, song in zip(places, chosen, strict=True)
                for event in song.events
                if event.label == label
            ]
            yield Trial(Recording("training", samples, marks[:5]), self._one_syllable(songs, label))

    def _objects(self, count: int) -> dict[str, list[audio.Samples]]:
        """Up to 12 takes each of some percussion instruments (development) or RWCP objects (test)."""
        paths: dict[str, list[Path]] = {}
        if self.test:
            for row in table(self.data / "rwcp/clips.csv"):
                paths.setdefault(row["label"], []).append(Path(row["path"]))
        else:
            folders = sorted((self.corpora / "percussion/samples").iterdir())
            paths = {path.name: sorted(p for p in path.iterdir() if p.suffix in audio.SUFFIXES) for path in folders}
        labels = self.pick([label for label in sorted(paths) if len(paths[label]) >= 10], count)
        return {label: [read(path) for path in self.pick(paths[label], 12)] for label in labels}

    def hits(self) -> Iterator[Trial]:
        """Five clips of four objects, with a second of room noise at -55 dBFS on each side; then such clips joined."""
        for _ in range(self.draws):
            clips: list[list[tuple[Example, Event]]] = [[], []]
            for label, takes in self._objects(4).items():
                for number, take in enumerate(takes[:10]):
                    padded = np.pad(0.3 * take / np.abs(take).max(), RATE)
                    room = 10 ** (-55 / 20) * self.background(("washing_machine", "airplane"), len(padded))
                    event = Event(*loudest_event(padded), label, 1)
                    clips[number // 5].append((Example(padded + room, label, f"{label} {number}"), event))
            recordings = []
            for condition, chosen in zip(("same clips", "other takes"), clips, strict=True):
                order = self.pick(chosen, len(chosen))
                samples, places = joined([(example.samples, example.label) for example, _ in order])
                events = [
                    Event(place.start + event.start, place.start + event.end, event.label, 1)
                    for place, (_, event) in zip(places, order, strict=True)
                ]
                recordings.append(Recording(condition, samples, events))
            yield Trial([example for example, _ in clips[0]], recordings)

    def objects(self) -> Iterator[Trial]:
        """Eight clean clips of ten objects; other takes over real backgrounds, alone and in overlapping pairs."""
        for _ in range(self.draws):
            takes = self._objects(10)
            examples = [
                Example(take, label, f"{label} {n}") for label in takes for n, take in enumerate(takes[label][:8])
            ]
            others = [(cut(take, *loudest_event(take)), label) for label in takes for take in takes[label][8:]]
            scenes = [self.over_backgrounds(others * 2), self._overlapping(others)]
            yield Trial(examples, [*scenes, self._plain(), self._foreign(())])

    def _overlapping(self, sounds: Sequence[tuple[audio.Samples, str]]) -> Recording:
        """Pairs of two classes, of which the second starts within the first half of the first."""
        pairs = [pair for pair in (self.pick(sounds, 2) for _ in range(20)) if pair[0][1] != pair[1][1]]
        samples, events = 0.002 * self.background(BACKGROUNDS[self.part], (len(pairs) + 1) * 5 * RATE), []
        for number, pair in enumerate(pairs):
            for (sound, label), delay in zip(pair, (0, int(self.rng.integers(len(pair[0][0]) // 2))), strict=True):
                first = (5 * number + 1) * RATE + delay
                samples[first : first + len(sound)] += 0.03 * sound / rms(sound)
                events.append(Event(first / RATE, (first + len(sound)) / RATE, label, 1))
        return Recording("overlapping", samples, events)

    def _everyday(self, labels: Sequence[str]) -> Iterator[Trial]:
        events: dict[str, list[Example]] = {label: [] for label in labels}
        for row in (row for row in self.esc50 if row["label"] in labels):
            samples = read(Path(row["path"]))
            start, end = loudest_event(samples)
            end = end if self.test else min(end, start + 2.5)  # the development fold has too few short events
            if 0.3 <= end - start <= 3:
                events[row["label"]].append(Example(cut(samples, start, end), row["label"], row["group"]))
        for _ in range(self.draws):
            examples, others = [], []
            for clips in events.values():
                groups = sorted({clip.group for clip in clips})
                if len(groups) >= 3:
                    held = self.pick(groups, max(1, len(groups) // 3))
                    examples += self.pick([clip for clip in clips if clip.group not in held], 8)
                    others += self.pick([(clip.samples, clip.label) for clip in clips if clip.group in held], 8)
            scene = self.over_backgrounds(others * (1 if self.test else 2))
            yield Trial(examples, [scene, self._plain(), self._foreign(labels)])

    def _foreign(self, known: Sequence[str]) -> Recording:
        """Thirty everyday sounds of other classes over backgrounds. None should be reported."""
        rows = self.pick([row for row in self.esc50 if row["label"] not in known], 30)
        sounds = [
            cut(samples, *loudest_event(samples))[: 2 * RATE] for samples in (read(Path(r["path"])) for r in rows)
        ]
        return Recording("30 other sounds", self.over_backgrounds([(sound, "") for sound in sounds]).samples, [])

    def indoor(self) -> Iterator[Trial]:
        """ESC-50 events of 0.3 to 3 s, up to eight clips a class; those of other recordings over backgrounds."""
        yield from self._everyday(INDOORS)
        if not self.test:
            yield from self._everyday(OTHERS)

    def words(self) -> Iterator[Trial]:
        """Three digits, eight clips each by four speakers; digits between read sentences, all at 8 kHz bandwidth."""
        rows = table(self.data / "digits/clips.csv")
        readers = sorted((self.data / "libri/LibriSpeech/train-clean-5").iterdir())[self.test :: 2]
        sentences = sorted(path for reader in readers for path in reader.glob("*/*.flac"))
        for _ in range(self.draws):
            labels = self.pick("56789" if self.test else "01234", 3)
            speakers = self.pick(sorted({row["group"] for row in rows}), 6)

            def spoken(by: Sequence[str], count: int, labels: Sequence[str] = labels) -> list[Example]:
                return [
                    Example(read(Path(row["path"])), label, speaker)
                    for label in labels
                    for speaker in by
                    for row in self.pick([r for r in rows if (r["label"], r["group"]) == (label, speaker)], count)
                ]

            known = spoken(speakers[:4], 5)
            examples = [word for number, word in enumerate(known) if number % 5 < 2]
            conditions = {"known speakers": [word for number, word in enumerate(known) if number % 5 >= 2]}
            conditions["new speakers"] = spoken(speakers[4:], 6)
            yield Trial(examples, [self._among_speech(name, words, sentences) for name, words in conditions.items()])

    def _among_speech(self, condition: str, words: Sequence[Example], sentences: Sequence[Path]) -> Recording:
        parts: list[tuple[audio.Samples, str | None]] = []
        for word, path in zip(self.pick(words, len(words)), self.pick(sentences, len(words)), strict=True):
            speech = audio.resample(audio.resample(read(path)[: 6 * RATE], RATE, 8000), 8000, RATE)
            sound = cut(word.samples, *loudest_event(word.samples))
            pause = np.zeros(round(self.rng.uniform(0.3, 1) * RATE), "f")
            parts += [(0.05 * speech / rms(speech), None), (pause, None), (0.05 * sound / rms(sound), word.label)]
            parts.append((pause, None))
        samples, events = joined(parts)
        return Recording(condition, samples + 0.0005 * self.background(("airplane",), len(samples)), events)

    def flights(self) -> Iterator[Trial]:
        """Four whole flights in each of four states; flights along the other path."""
        rows = [row for row in table(self.data / "propeller/flights.csv") if row["group"].startswith("cw") == self.test]
        labels = sorted({row["label"] for row in rows})
        for _ in range(self.draws):
            examples, recordings = [], []
            for label in labels:
                for row in self.pick([r for r in rows if r["label"] == label and "square" in r["group"]], 4):
                    examples.append(Example(read(Path(row["path"])), label, row["path"]))
                for row in self.pick([r for r in rows if r["label"] == label and "f8" in r["group"]], 2):
                    samples = read(Path(row["path"]))
                    recordings.append(Recording("other path", samples, [Event(0, len(samples) / RATE, label, 1)]))
            yield Trial(examples, [*recordings, self._plain()])


TASKS: dict[str, Callable[[Sets], Iterator[Trial]]] = {
    task.__name__: task
    for task in (Sets.finch, Sets.hits, Sets.flights, Sets.indoor, Sets.words, Sets.objects, Sets.partly_annotated)
}
