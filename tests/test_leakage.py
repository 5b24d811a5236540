"""Nothing that is learnt or chosen sees test clips, and no sound lies on both sides of a split unnoticed."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import KNOCKS, RATE, knock, results, save, tone, weights

from fewsound import FewsoundError, audio
from fewsound.data import copies, splits
from fewsound.data.clip import Clip
from fewsound.data.kaldi_dir import read_table
from fewsound.data.leaks import leaks


@pytest.mark.parametrize(
    ("model", "values"),
    [
        ("dnn", {"pretrain": "none self", "freeze": "0 all"}),
        ("envnet2", {"pretrain": "none color5"}),
        ("cnn", {"pretrain": "none procedural", "shots": "2 all"}),
        ("cnn", {"freeze": "4", "settings": {"cnn": {"finetune": {"steps": 2, "batch": 4}}}}),
    ],
)
@pytest.mark.slow
def test_replacing_the_test_clips_leaves_the_weights_identical(experiment, model, values):
    """The weights hold the normalisation, the calibration and the threshold; the histories, the validation."""

    def learnt():
        experiment(model=model, folds=1, **values)
        histories = [path.read_bytes() for path in sorted(experiment.work.glob("exp/**/history.json"))]
        return weights(experiment.work, baseline=True), histories

    before = learnt()
    for number, clip in enumerate(experiment.data.parent.glob("clip?[036].wav")):
        save(clip, tone(7000, 0.4, seed=1000 + number) / 9)
    experiment.data.write_text(experiment.data.read_text().replace("clip00.wav,low", "clip00.wav,mid"))
    shutil.rmtree(experiment.work)
    assert len(before[0]) > 2
    assert learnt() == before


@pytest.mark.slow
def test_every_model_learns_tones_and_not_shuffled_labels(experiment):
    grid = {"model": "cnn dnn", "pretrain": ""}
    experiment(**grid)
    assert {row["errors"] for name in ("results", "baseline") for row in results(experiment.work, name)} == {"0"}
    lines = experiment.data.read_text().splitlines()
    labels = np.random.default_rng(0).permutation(27) % 3
    mixed = [f"{line.split(',')[0]},{label},{line[-1]}" for label, line in zip(labels, lines[1:], strict=True)]
    experiment.data.write_text("\n".join([lines[0], *mixed]))
    experiment(**grid)
    rows = results(experiment.work) + results(experiment.work, "baseline")
    for model in ("cnn", "dnn", "forest"):
        assert np.mean([float(row["cer"]) for row in rows if row["model"] == model]) > 40


@pytest.mark.slow
def test_shuffled_labels_of_real_clips_score_at_chance(command, corpora, tmp_path):
    paths = sorted(corpora.glob("esc40-dev/*/*.ogg"))[:200]
    labels = np.random.default_rng(0).permutation(len(paths)) % 4
    (tmp_path / "list.csv").write_text(
        "path,label\n" + "".join(f"{p},{n}\n" for p, n in zip(paths, labels, strict=True))
    )
    command("train", tmp_path / "list.csv", "--out", tmp_path / "model")
    cer = json.loads((tmp_path / "model/training.json").read_text())["cer"]
    # Over shuffles, the error has a deviation of 3.6 points, and the 95% interval misses 75 one time in twenty.
    assert cer["value"] == pytest.approx(75, abs=3 * 3.6)


def re_encoded(source, target):
    return save(target, np.pad(audio.resample(*audio.read(str(source)), 44100), 999) / 3, 44100, format="FLAC")


@pytest.mark.parametrize("copy", [shutil.copyfile, re_encoded])
@pytest.mark.slow
def test_a_copy_across_given_folds_is_refused_everywhere(experiment, command, tmp_path, copy):
    copy(experiment.data.with_name("clip00.wav"), experiment.data.with_name("clip01.wav"))
    named = r"one recording is on both sides of a split: clips/clip00.wav \(fold 1\) and clips/clip01.wav \(fold 2\)"
    with pytest.raises(FewsoundError, match=named):
        experiment()
    for name in ("check", "evaluate"):
        assert re.search(named, command(name, experiment.data, fails=True))
    train = ["train", experiment.data, "--out", tmp_path / "model"]
    assert re.search(f"No estimate.*\n  {named}\nSaved", command(*train))
    assert re.search("scores are optimistic.*\nCross-validated", command(*train, "--allow-leaks"))
    experiment(pretrain="none", folds=1, stop_stage=5, allow_leaks=True)
    assert re.search(f"(?s)--allow-leaks.*{named}", (experiment.work / "exp" / "RESULTS.md").read_text())


def test_a_recipe_deals_re_encoded_copies_into_one_fold(experiment, tmp_path):
    for label, hertz in KNOCKS.items():
        for take in range(5):
            first = save(tmp_path / "knocks" / label / f"{take}.wav", knock(hertz, hertz + take))
            re_encoded(first, first.with_suffix(".flac"))
    assert experiment(data=tmp_path / "knocks", stop_stage=0) == {"data/own"}
    folds = read_table(experiment.work / "data/own/utt2fold")
    assert len({(key.partition(".")[0], fold) for key, fold in folds.items()}) == 15
    assert len(set(folds.values())) == 5
    assert experiment(data=tmp_path / "knocks", stop_stage=0) == set()


def test_overlapping_segments_leak_and_neighbouring_ones_do_not():
    def parts(*spans):
        return [Clip(str(span), "a.wav", str(span), "x", str(n), "a", span, 1, str(n)) for n, span in enumerate(spans)]

    assert len(list(leaks(parts((0, 2), (1, 3))))) == 1
    assert not list(leaks(parts((0, 2), (2, 3))))


def test_segments_overlap_under_any_name_of_their_file(command, tmp_path):
    rows = ["path,label,start,end,fold"]
    for label, hertz in KNOCKS.items():
        shutil.copy(save(tmp_path / f"{label}.wav", tone(hertz, 5, seed=hertz)), tmp_path / f"{label} copy.wav")
        rows += [f"{label}.wav,{label},0,4,1", f"{label} copy.wav,{label},3,5,2"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    assert command("check", tmp_path / "a.csv", fails=True).count("\n  one recording is on both sides") == 3


def test_many_variants_of_a_recording_are_one_family():
    sound, other = (copies.excerpt(knock(500, seed), RATE) for seed in (0, 1))
    dulled = np.convolve(sound, [0.6, 0.4], "same") + 1e-4 * np.random.default_rng(0).standard_normal(len(sound))
    variants = [gain * variant for variant in (sound, dulled) for gain in (1, 0.8, 0.6, 0.4, 0.2)]
    assert copies.Excerpts([*variants, other]).components() == [0] * 10 + [10]


def test_a_seeded_test_share_keeps_copies_together():
    clips = [Clip(f"{n:02}", "", f"{n:02}", str(n % 2), digest=str(n % 20)) for n in range(40)]
    dealt = splits.with_folds(clips, 0.3, 0)
    assert sum(clip.fold == "1" for clip in dealt) == 12
    assert not list(leaks(dealt))


def test_urbansound8ks_folds_are_accepted_with_its_sources_as_groups(corpora):
    with next(corpora.glob("urbansound8k-sample/**/*.csv")).open() as file:
        clips = [
            Clip(row["slice_file_name"], "", row["fsID"], row["classID"], row["fold"]) for row in csv.DictReader(file)
        ]
    assert len({(clip.group, clip.fold) for clip in clips}) - len({clip.group for clip in clips}) >= 5
    assert not list(leaks(splits.with_folds(clips, None, 0)))
    assert list(leaks([*clips, replace(clips[0], id="moved", fold="11")]))


def test_a_folder_source_never_holds_the_targets_clips(experiment, tmp_path):
    folder = shutil.copytree(experiment.data.parent, tmp_path / "my sounds")
    re_encoded(folder / "clip00.wav", folder / "again.flac")
    with pytest.raises(FewsoundError, match="only the clips to be tested"):
        experiment(pretrain=folder)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "wav.scp").write_text(f"a {folder}/clip00.wav\n")
    (tmp_path / "parts" / "segments").write_text("a-1 a 0 0.1\n")
    with pytest.raises(FewsoundError, match="only the clips to be tested"):
        experiment(pretrain=tmp_path / "parts")
    save(folder / "deep" / "other.flac", tone(100, rate=3 * RATE), 3 * RATE)
    experiment(pretrain=f"none '{folder}'", folds=1)
    assert list(read_table(experiment.work / "data" / "folder_my_sounds" / "wav.scp")) == ["deep/other.flac"]
    assert [row["pretrain"] for row in results(experiment.work)] == ["none", "folder_my_sounds"]
