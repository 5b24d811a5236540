"""The scripts in local/, on trees in each corpus's layout."""

import csv
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import corpus_trees
import numpy as np
import pytest
from helpers import DEFAULTS, RATE, ROOT, changed, results, run_sh, run_stages, save, tone, write_config

from fewsound import FewsoundError, audio
from fewsound.data import kaldi_dir
from fewsound.data.splits import with_folds
from fewsound.recipe.corpus import load_corpus

TONES = [tone(200 + 50 * number, seed=number) for number in range(10)]


def listing(name, root, **settings):
    return load_corpus(ROOT, name).listing(root, changed(DEFAULTS.corpora, **settings))


def valid(clips, folder):
    kaldi_dir.write_dir(folder / "checked", with_folds(clips, None, 0))
    return kaldi_dir.validate(folder / "checked")


@pytest.mark.parametrize("layout", [["16khz"], ["48khz"], ["16khz", "48khz"], ["wav"]])
def test_rwcp(tmp_path, layout):
    root = corpus_trees.rwcp(tmp_path / "in", {"bank": TONES, "cherry1": TONES, "kara": TONES}, layout)
    if layout != ["wav"]:
        save(root / "RWCP/nospeech/drysrc/scripts/bank/16khz/050.raw", TONES[0], subtype="PCM_16")
        save(root / "RWCP/nospeech/real/bank/16khz/051.raw", TONES[0], subtype="PCM_16")
    done = subprocess.run([sys.executable, ROOT / "local/prepare_rwcp.py", root, tmp_path / "out"], capture_output=True)
    assert b"found 20 clips of 5,000 expected (a partial copy); 2 of 50 classes, without aircap" in done.stdout
    clips = kaldi_dir.validate(tmp_path / "out")
    assert Counter(clip.fold for clip in clips if clip.label == "bank") == {"train": 7, "1": 3}
    assert layout[0] in clips[0].audio
    np.testing.assert_allclose(audio.resample(*audio.read(clips[0].audio), RATE), TONES[0], atol=0.05)


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_rm(tmp_path, case):
    found = listing("rm", corpus_trees.rm(tmp_path, TONES[:3], case))
    assert [clip.id for clip in valid(found.clips, tmp_path)] == ["adg0_4-sr000", "adg0_4-sr002", "bef0_3-sr001"]
    assert found.expected == 3990


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_wsj(tmp_path, flat, case):
    root = corpus_trees.wsj(tmp_path, TONES[:3], flat, case)
    whole, small = listing("wsj", root), listing("wsj", root, wsj_set="si84")
    assert [(clip.id, clip.group) for clip in valid(whole.clips, tmp_path)] == [
        ("01ic0000", "01i"),
        ("01ic0002", "01i"),
        ("4a0c0001", "4a0"),
    ]
    assert {clip.audio[-3:] for clip in whole.clips} == {case("wv1")}
    assert (whole.expected, len(small.clips), small.expected) == (37416, 2, 7138)
    next(root.rglob(case("si_tr_s.ndx"))).unlink()
    assert "SI-284: found 2 clips of 37,416 expected (a partial copy); no wsj1/doc" in str(listing("wsj", root))


def test_one_speech_corpus_is_never_taken_for_another(tmp_path):
    root = corpus_trees.rm(tmp_path, TONES[:2])
    for name in ("wsj", "librispeech"):
        with pytest.raises(FewsoundError, match="no clips for"):
            listing(name, root)


def test_librispeech_takes_the_training_parts(tmp_path):
    for part, name in {"train-clean-5": "19-198-0001", "dev-clean-2": "84-121-0000"}.items():
        save(tmp_path.joinpath("LibriSpeech", part, *name.split("-")[:2], f"{name}.flac"), TONES[0])
    assert str(listing("librispeech", tmp_path)).startswith("LibriSpeech train-clean-5: found 1 clips of 1,519")
    assert [clip.group for clip in listing("librispeech", tmp_path, librispeech_part="dev-clean-2").clips] == ["84"]


def test_original_esc_folders(tmp_path):
    for name in ("101 - Dog/1-100032-A", "103 - Pig/2-5-B", "409 - Clock tick/3-7-A", "408 - Clock alarm/3-8-A"):
        save(tmp_path / f"{name}.ogg", TONES[0])
    assert [(clip.label, clip.fold) for clip in listing("esc10", tmp_path).clips] == [("Dog", "1"), ("Clock tick", "3")]
    assert len(listing("esc50", tmp_path).clips) == 4


@pytest.mark.slow
def test_real_esc10_and_speech(corpora, tmp_path):
    clips = valid(listing("esc10", corpora / "esc10").clips, tmp_path)
    assert Counter(Counter((clip.label, clip.fold) for clip in clips).values()) == {8: 50}
    assert len(valid(listing("librispeech", corpora / "mini-librispeech").clips, tmp_path)) == 254
    with pytest.raises(FewsoundError, match="no clips for ESC-50"):
        listing("esc50", corpora / "esc10")


def official_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("name", "classes"), [("esc50", 50), ("esc10", 10)])
def test_official_esc50_table(corpora, tmp_path, name, classes):
    shutil.copytree(corpora / "esc50-meta", tmp_path / "ESC-50-master" / "meta")
    (tmp_path / "ESC-50-master" / "audio").mkdir()
    for row in official_rows(corpora / "esc50-meta" / "esc50.csv"):
        (tmp_path / "ESC-50-master" / "audio" / row["filename"]).touch()
    clips = valid(listing(name, tmp_path).clips, tmp_path)
    assert Counter(Counter((clip.label, clip.fold) for clip in clips).values()) == {8: 5 * classes}


def test_official_urbansound8k_table(corpora, tmp_path):
    table = corpora / "urbansound8k-sample" / "metadata" / "UrbanSound8K.csv"
    shutil.copyfile(table, tmp_path / table.name)
    rows = official_rows(table)
    for row in rows:
        (tmp_path / f"fold{row['fold']}").mkdir(exist_ok=True)
        (tmp_path / f"fold{row['fold']}" / row["slice_file_name"]).touch()
    clips = valid(listing("urbansound8k", tmp_path).clips, tmp_path)
    assert {(f"{c.id}.wav", c.label, c.fold) for c in clips} == {
        (r["slice_file_name"], r["class_name"], r["fold"]) for r in rows
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", ["esc50", "urbansound8k"])
def test_a_recipe_downloads_its_corpus_and_scores_it(corpora, server, tmp_path, monkeypatch, capsys, name):
    if name == "esc50":
        files = {"ESC-50-master/meta/esc50.csv": (corpora / "esc50-meta" / "esc50.csv").read_bytes()}
        for path in [*corpora.glob("esc10/00[12]*/[12]-*-A.ogg")][::3]:
            wav = save(tmp_path / "a.wav", *audio.read(str(path)))
            files[f"ESC-50-master/audio/{path.stem}-{0 if 'Dog' in str(path) else 10}.wav"] = wav.read_bytes()
    else:
        sample = corpora / "urbansound8k-sample"
        files = {f"UrbanSound8K/{path.relative_to(sample)}": path.read_bytes() for path in sample.rglob("*.*")}
    corpus = load_corpus(ROOT, name)
    archive = server.offer(".zip" if corpus.archive(DEFAULTS.corpora).url.endswith(".zip") else ".tar.gz", files)
    monkeypatch.setattr(f"prepare_{name}.CORPUS", replace(corpus, archive=lambda settings: archive))
    monkeypatch.setenv("FEWSOUND_DOWNLOADS", str(tmp_path / "downloads"))
    for model in ("dnn", "envnet2"):
        run_stages(tmp_path, recipe=name, model=model, pretrain="none", config=write_config(tmp_path / "tiny.yaml"))
        assert sum(int(row["clips"]) for row in results(tmp_path)) == sum(path.endswith(".wav") for path in files)
    assert "a partial copy" in capsys.readouterr().out
    assert len(server.ranges) == 1


@pytest.mark.slow
def test_the_rwcp_recipe_transfers_from_wsj_and_rm(corpora, tmp_path):
    def read(pattern, count):
        return [audio.resample(*audio.read(str(path)), RATE) for path in sorted(corpora.glob(pattern))[:count]]

    folders = {"bank": "Bongos", "bowl": "Castanets", "ring": "Tambourine", "spray": "EggShaker"}
    hits = {label: read(f"percussion/samples/{folder}/*", 14) for label, folder in folders.items()}
    speech = [*read("mini-librispeech/**/*.flac", 4), *sorted(corpora.glob("sphere/123_1pc?e_shn.sph"))]
    corpus_trees.wsj(tmp_path / "speech" / "wsj", speech)
    corpus_trees.rm(tmp_path / "speech" / "rm", speech)
    arguments = ["--corpus", corpus_trees.rwcp(tmp_path / "rwcp", hits, ["16khz"]), "--speech", tmp_path / "speech"]
    arguments += [
        "--work",
        tmp_path,
        "--config",
        write_config(tmp_path / "tiny.yaml", {"dnn": {"finetune": {"min_steps": 300}}}),
    ]
    printed = run_sh(*arguments, "--pretrain", "self rm wsj", "--freeze", "0 all", script="egs/rwcp/run.sh")
    assert "WSJ SI-284: found 6 clips of 37,416" in printed
    assert "RM SI training: found 6 clips of 3,990" in printed
    assert [float(row["cer"]) < 30 for row in results(tmp_path) if row["freeze"] == "0"] == [True] * 3
    report = (tmp_path / "exp" / "RESULTS.md").read_text()
    assert all(f"{part} of Lim" in report for part in ("Table 2", "Table 3", "Figure 3"))
