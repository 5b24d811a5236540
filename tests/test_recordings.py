"""Files that were cut from one recording are found and kept together, and separate recordings are left apart."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import KNOCKS, RATE, knock, save, tone
from scipy.signal import fftconvolve

from fewsound import FewsoundError, audio
from fewsound.data import recordings, splits
from fewsound.data.caveats import caveats, scope
from fewsound.data.clip import Clip, grouped
from fewsound.data.ingest import ingest
from fewsound.data.kaldi_dir import read_dir
from fewsound.data.signature import SIGNATURE_SIZE, signature
from fewsound.data.source import SoundList
from fewsound.hashing import fingerprint


def ambience(seed, seconds=4.0):
    """Noise in a place of its own, which has its own level, spectral slope and resonances."""
    rng, length = np.random.default_rng(seed), round(seconds * RATE)
    response = rng.standard_normal(400) * np.exp(-np.arange(400) / 80)
    response = np.convolve(response, rng.uniform(0.8, 0.97) ** np.arange(100))
    sound = fftconvolve(rng.standard_normal(length + len(response)), response, "valid")[:length]
    return (sound / sound.std() * 10 ** -rng.uniform(1, 2.5)).astype(np.float32)


def cut(sound, count=4, step=1.0, seconds=1.0):
    return [sound[round(n * step * RATE) :][: round(seconds * RATE)] for n in range(count)]


def marked(by_class, **fields):
    """Clips for lists of sounds by label, after the search. Each field is a function of a clip's position."""
    clips, signatures = [], {}
    for label, sounds in by_class.items():
        for number, sound in enumerate(sounds):
            name = f"{label}/{number}.wav"
            clip = Clip(name, name, name, label, digest=fingerprint(name))
            clips.append(replace(clip, **{field: value(number) for field, value in fields.items()}))
            signatures[clip.digest] = signature(sound, RATE)
    found = recordings.with_sources(clips, signatures)
    shuffled = [clips[number] for number in np.random.default_rng(0).permutation(len(clips))]
    assert set(recordings.with_sources(shuffled, signatures)) == set(found)
    return found


def group_sizes(clips, label):
    members = grouped(splits.merge_related_groups(clips), "label")[label]
    return sorted(map(len, grouped(members, "group").values()))


def sessions():
    """Two classes of three recordings, each of which gives two clips that do not touch."""
    return {
        label: [part for seed in seeds for part in cut(ambience(seed), 2, step=2)]
        for label, seeds in {"fan": (1, 2, 3), "pump": (4, 5, 6)}.items()
    }


@pytest.mark.parametrize("step", [1.0, 0.5, 1.5], ids=["consecutive", "overlapping", "with gaps"])
def test_one_recording_a_class_gives_no_estimate(step):
    clips = marked({label: cut(ambience(seed, 6), step=step) for seed, label in enumerate("abc")})
    assert len(set(splits.inner_folds(clips))) == 4  # the head is still calibrated
    clips = splits.with_folds(clips, None, 0)
    with pytest.raises(FewsoundError, match="a, b, c seem to be cut from one recording a class"):
        splits.require_folds(clips)
    (warning,) = caveats(clips)
    assert "cannot be estimated" in warning.message


def test_overlap_is_found_without_a_background_and_at_any_gain():
    noise = np.random.default_rng(0).standard_normal((2, 4 * RATE)).astype(np.float32) / 10
    clips = marked({"a": [noise[0, :RATE], noise[0, 5001:] / 4, *cut(noise[1], 2, 2)], "b": [tone(300, 1)]})
    assert group_sizes(clips, "a") == [1, 1, 2]


def test_a_sweep_is_followed_across_its_cuts():
    time = np.arange(4 * RATE) / RATE
    sweep = (0.3 * np.sin(2 * np.pi * (200 * time + 431 * time**2)) + tone(0, 4) / 100).astype(np.float32)
    assert group_sizes(marked({"a": cut(sweep, 8, 0.1, 0.1)}), "a") == [8]
    assert group_sizes(marked({"a": cut(sweep, 8, 0.13, 0.1)}), "a") == [1] * 8


def test_takes_of_one_recording_share_a_fold_and_count_once():
    clips = splits.with_folds(marked(sessions()), None, 0)
    assert group_sizes(clips, "fan") == group_sizes(clips, "pump") == [2, 2, 2]
    assert all(len(grouped(same, "fold")) == 1 for same in grouped(clips, "source").values())
    assert len(set(splits.Draw([], [], clips).test_groups)) == 6
    assert scope(clips).message.startswith("Held out: 12 clips from about 6 recordings (such as fan/0.wav and fan/1")


def test_a_recording_of_two_classes_is_held_out_whole():
    sounds = {"fan": [ambience(seed, 1) for seed in range(15)], "pump": [ambience(seed, 1) for seed in range(20, 35)]}
    sounds["fan"][0], sounds["pump"][0] = cut(ambience(0), 2, step=2)
    clips = {clip.id: clip for clip in marked(sounds)}
    assert clips["pump/0.wav"].source == clips["fan/0.wav"].source != ""


def test_names_never_affect_a_fit():
    renamed = marked(sessions(), audio=lambda number: fingerprint(number))
    assert [clip.source for clip in renamed] == [clip.source for clip in marked(sessions())]


def test_given_groups_stand():
    clips = marked(sessions(), group=lambda number: f"day{number}")
    assert not any(clip.source or clip.series for clip in clips)
    assert "12 clips in 6 given groups" in scope(splits.with_folds(clips, None, 0)).message


def test_given_folds_that_split_a_recording_are_warned_of():
    clips = marked(sessions(), fold=lambda number: str(number % 2))
    assert all(len(grouped(same, "fold")) == 1 for name, same in grouped(clips, "source").items() if name)
    assert "different folds seem to share a recording" in next(caveats(clips)).message


@pytest.mark.parametrize("make", [lambda hertz, seed: tone(hertz, 1, seed=seed), knock], ids=["tones", "knocks"])
def test_similar_sounds_are_not_one_recording(make):
    clips = marked({label: [make(hertz, hertz + n) for n in range(6)] for label, hertz in KNOCKS.items()})
    assert not any(clip.source or clip.series for clip in clips)


def test_a_class_larger_than_a_block_is_still_one_recording(monkeypatch):
    monkeypatch.setattr(recordings, "BLOCK", 4)
    clips = marked({label: cut(ambience(seed, 10), 10) for seed, label in enumerate("ab")})
    assert splits.single_recording_classes(clips) == ["a", "b"]


@pytest.mark.parametrize("length", [1, 30, 600, 1025, 5000])
@pytest.mark.parametrize("level", [0, 1e-9, 1, 2**23])
def test_any_clip_has_a_finite_signature(length, level):
    sounds = [np.full(length, level, np.float32), level * ambience(0)[:length]]
    for sound in sounds:
        values = signature(sound, 44100)
        assert values.shape == (SIGNATURE_SIZE,)
        assert np.isfinite(values).all()
    assert len(marked({"a": sounds, "b": sounds})) == 4


def test_arrays_from_python_are_searched():
    source = SoundList([(sound, RATE) for sounds in sessions().values() for sound in sounds])
    source.listed = [replace(clip, label=str(int(clip.id) // 6)) for clip in source.listed]
    folds = splits.inner_folds(ingest(source).clips)
    assert folds[::2] == folds[1::2]


def test_a_recipe_keeps_recordings_together_and_is_reused(experiment, tmp_path):
    for label, sounds in sessions().items():
        for number, sound in enumerate(sounds):
            save(tmp_path / "own" / label / f"{number}.wav", sound)
    assert experiment(data=tmp_path / "own", stop_stage=0) == {"data/own"}
    clips = read_dir(experiment.work / "data/own")
    assert [clip.fold for clip in clips[::2]] == [clip.fold for clip in clips[1::2]]
    assert group_sizes(clips, "fan") == [2, 2, 2]
    assert experiment(data=tmp_path / "own", stop_stage=0) == set()


@pytest.mark.slow
def test_real_recordings_cut_into_files_get_no_estimate_and_percussion_gets_one(command, corpora, tmp_path):
    for label in ("airplane", "church_bells", "engine", "insects", "wind"):
        samples, rate = audio.read(str(min(corpora.glob(f"esc40-dev/{label}/*.ogg"))))
        for number, part in enumerate(np.array_split(samples, 5)):
            save(tmp_path / "cuts" / label / f"{number}.wav", part, rate)
    assert "cut from one recording a class" in command("train", tmp_path / "cuts", "--out", tmp_path / "model")
    assert json.loads((tmp_path / "model/training.json").read_text())["cer"] is None
    assert "of 240 clips wrong" in command("train", corpora / "percussion/samples", "--out", tmp_path / "model")
