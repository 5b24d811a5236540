import csv
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
from helpers import ROOT, save, tone
from hypothesis import given
from hypothesis import strategies as st

from fewsound import FewsoundError
from fewsound.data import kaldi_dir, splits
from fewsound.data.caveats import caveats
from fewsound.data.clip import Clip, with_speaker_prefixes
from fewsound.data.folders import passed_over
from fewsound.data.ingest import ingest
from fewsound.data.inventory import measure
from fewsound.data.own import labelled_clips
from fewsound.data.source import Source

names = st.text("ab-!% é猫'\"$,;", min_size=1, max_size=4).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(names, names, names), min_size=1, max_size=8, unique_by=lambda row: row[0]), st.booleans())
def test_any_csv_becomes_a_valid_kaldi_directory(tmp_path_factory, rows, segmented):
    folder = tmp_path_factory.mktemp("csv")
    extra = [("start", "end"), (0.5, 1)] if segmented else [(), ()]
    with (folder / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label", "group", *extra[0]), *((*row, *extra[1]) for row in rows)])
    clips = labelled_clips(folder / "a.csv")
    kaldi_dir.write_dir(folder / "data", clips)
    assert kaldi_dir.validate(folder / "data") == sorted(clips, key=lambda clip: clip.id)
    assert [clip.audio for clip in clips] == [str(folder / row[0]) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPath,LABEL,Start,End\r\na.wav,dog,0.5,1.5\r\n,,,\r\n",
        "My clips;;;\n\npath;label;start;end\na.wav;dog;0,5;1,5",
        'label\tpath\tend\tstart\tnote\n"dog"\t a.wav \t1.5\t0.5\n',
    ],
)
def test_spreadsheet_dialects(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    (clip,) = labelled_clips(tmp_path / "a.csv")
    assert (clip.audio, clip.label, clip.segment) == (str(tmp_path / "a.wav"), "dog", (0.5, 1.5))


def test_fold_numbers_saved_as_decimals(tmp_path):
    (tmp_path / "a.csv").write_text("path;label;fold\na.wav;x;1\nb.wav;x;1.0\nc.wav;x;10,00\n")
    assert [clip.fold for clip in labelled_clips(tmp_path / "a.csv")] == ["1", "1", "10"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,class\na.wav,dog", "columns path, label"),
        (b"path,label\na.wav,", "line 2.*'label'"),
        (b"path,label\na.wav,dog,big", "line 2: more cells"),
        (b"path,label,start,end\na.wav,dog,2,1", "line 2: start and end"),
        (b"path,label\ntouch x |,dog", "cannot hold this file name"),
        (b'path,label\na.wav,"dog\nb.wav,cat\n', "line 2: a quote is opened"),
        (b'path,label,note\na.wav,dog,"5 inch\nb.wav,cat,\n', "line 2: a quote is opened"),
        (b'path,label\na.wav,"dog\nb.wav,cat"\n', "line 2: .*stray quote"),
        (b"path,label,fold,Fold\na.wav,dog,1,2", "one value for 'fold'"),
        (b"path,label,group\na.wav,dog,1\nb.wav,dog,", "line 3: 'group' is empty"),
        (b"path,label,Group ID\na.wav,dog,1", "'group id' meant as 'group'"),
        (b"path,label\na.wav,caf\xe9", "UTF-8"),
    ],
)
def test_bad_csv(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(FewsoundError, match=message):
        labelled_clips(tmp_path / "a.csv")


def test_class_folders(tmp_path):
    for name in ("dog/a.wav", "big cat/night/a.WAV", "dog/._a.wav", "__MACOSX/dog/a.wav", "dog/notes.txt"):
        save(tmp_path / name, tone(440), format="WAV")
    (tmp_path / "dog" / "loop").symlink_to(tmp_path)
    assert [clip.label for clip in labelled_clips(tmp_path)] == ["big cat", "dog"]
    assert passed_over(tmp_path) == "not taken for audio: dog/*.txt (1)"
    save(tmp_path / "stray.wav", tone(440))
    with pytest.raises(FewsoundError, match=r"stray\.wav"):
        labelled_clips(tmp_path)


def test_accents_from_macos_and_typed_ones_are_one(tmp_path):
    stored = save(tmp_path / "cafe\u0301.wav", tone(440))
    (tmp_path / "a.csv").write_text("path,label\ncaf\u00e9.wav,cafe\u0301\nb.wav,caf\u00e9", encoding="utf-8")
    first, second = labelled_clips(tmp_path / "a.csv")
    assert stored.samefile(first.audio)
    assert first.label == second.label == "caf\u00e9"


def test_a_train_may_be_a_class(tmp_path):
    for name in ("train", "car"):
        save(tmp_path / name / "a.wav", tone(440))
    assert [clip.label for clip in labelled_clips(tmp_path)] == ["car", "train"]


@pytest.mark.parametrize("folders", ["fold1 fold2", "Fold_1 Fold_2 extra", "train validation", "train_set TEST"])
def test_folds_are_not_taken_for_classes(tmp_path, folders):
    for name in folders.split():
        save(tmp_path / name / "a.wav", tone(440))
    with pytest.raises(FewsoundError, match="look like splits"):
        labelled_clips(tmp_path)


@pytest.fixture
def data_dir(tmp_path):
    save(tmp_path / "wav" / "a.wav", tone(440, 2.0))
    tables = {
        "wav.scp": f"a wav/a.wav\nb cat '{tmp_path}/wav/a.wav' |\n",
        "segments": "a-1 a 0 0.5\nb-1 b 0.5 -1\n",
        "utt2spk": "a-1 a\nb-1 b\n",
        "spk2utt": "a a-1\nb b-1\n",
        "utt2label": "a-1 door knock\nb-1 bell\n",
    }
    (tmp_path / "data").mkdir()
    for name, text in tables.items():
        (tmp_path / "data" / name).write_text(text)
    return tmp_path / "data"


def test_pipes_and_segments_are_measured_again_only_when_the_audio_changes(data_dir):
    cache = {}
    first, _ = measure(labelled_clips(data_dir), cache)
    assert [(clip.label, clip.seconds) for clip in first] == [("door knock", 0.5), ("bell", 1.5)]
    assert measure(first, {key: [entry[0], "cached", 2.0] for key, entry in cache.items()})[0] != first
    save(data_dir.parent / "wav" / "a.wav", tone(880, 3.0))
    second, _ = measure(first, cache)
    assert [clip.seconds for clip in second] == [0.5, 2.5]
    assert not {clip.digest for clip in first} & {clip.digest for clip in second}
    with pytest.raises(FewsoundError, match="past the end"):
        ingest(Source([replace(first[0], segment=(2.9, 4.0))], cache))


def test_all_unreadable_files_are_listed_at_once(tmp_path):
    with pytest.raises(FewsoundError, match=r"(?s)\(2\).*one\.wav.*two\.wav"):
        ingest(Source([Clip(name, str(tmp_path / name), name) for name in ("one.wav", "two.wav")]))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("utt2spk", "b-1 b\na-1 a\n", "not sorted in the C locale"),
        ("utt2spk", "a-1 b\nb-1 a\n", "not sorted by speaker"),
        ("utt2spk", "a-1 a\nb-1 b", "newline"),
        ("utt2label", "a-1 x\n", "no line for 'b-1'"),
        ("utt2label", "a-1 x\na-1 y\n", "repeated"),
        ("spk2utt", "a a-1 b-1\n", "inverse"),
        ("segments", "a-1 a 1 0.5\nb-1 b 0 1\n", "end after its start"),
        ("segments", "a-1 c 0 1\nb-1 b 0 1\n", "not in wav.scp"),
        ("utt2dur", "a-1 0\nb-1 1\n", "above 0"),
        ("wav.scp", "a ~/a.wav\nb b.wav\n", "begins with ~"),
    ],
)
def test_validation(data_dir, name, text, message):
    assert len(kaldi_dir.validate(data_dir)) == 2
    (data_dir / name).write_text(text)
    with pytest.raises(FewsoundError, match=message):
        kaldi_dir.validate(data_dir)


def test_subset_and_validate_scripts(data_dir, tmp_path):
    def utility(name, *arguments):
        return subprocess.run([sys.executable, ROOT / "utils" / name, *arguments], capture_output=True, text=True)

    (tmp_path / "list").write_text("b-1 b\n")
    subset = ("subset_data_dir.py", "--utt-list", tmp_path / "list", data_dir, tmp_path / "part")
    assert utility(*subset).returncode == 0
    assert "valid, 1 utterances" in utility("validate_data_dir.py", tmp_path / "part").stdout
    assert "not empty" in utility(*subset).stderr


def corpus(classes, groups, takes=1):
    return [
        Clip(f"{c}-{g:03}-{t}", "", f"{c}-{g:03}", str(c))
        for c in range(classes)
        for g in range(groups)
        for t in range(takes)
    ]


def test_the_papers_split_is_63_7_30():
    clips = splits.with_folds(corpus(3, 100), 0.3, seed=0)
    draw = splits.draw(clips, "1", None, 1, 0.1, seed=0)
    assert splits.tested_folds(clips) == ["1"]
    for side, count in ((draw.fitted, 63), (draw.valid, 7), (draw.test, 30)):
        assert set(Counter(clip.label for clip in side).values()) == {count}
    assert splits.with_folds(corpus(3, 100), 0.3, seed=1) != clips


@given(st.integers(2, 5), st.integers(5, 20), st.integers(1, 3), st.integers(1, 3), st.integers(0, 99))
def test_draws_are_nested_balanced_and_keep_groups_apart(classes, groups, takes, shots, seed):
    clips = splits.with_folds(corpus(classes, groups, takes), None, seed)
    assert len(splits.tested_folds(clips)) == 5
    small, large, whole = (splits.draw(clips, "2", count, 1, 0.2, seed) for count in (shots, shots + 1, None))
    assert set(small.train) < set(large.train) <= set(whole.train)
    assert Counter(clip.label for clip in small.train) == dict.fromkeys(whole.classes, shots)
    sides = [{clip.group for clip in side} for side in (whole.fitted, whole.valid, whole.test)]
    assert sum(map(len, sides)) == len(set.union(*sides)) == classes * groups


def test_repeats_and_folds_draw_afresh():
    clips = splits.with_folds(corpus(10, 40), None, 0)
    draws = [splits.draw(clips, fold, 1, repeat, 0, 0).train for fold in "12345" for repeat in range(1, 11)]
    assert len({clip for draw in draws for clip in draw}) > 250  # 285 are expected of 500 independent picks


def test_copies_share_a_fold_and_the_only_group_of_a_class_is_never_tested():
    clips = [replace(clip, digest=f"{clip.label}-{number % 5}") for number, clip in enumerate(corpus(2, 20))]
    clips += [Clip(f"rare-{take}", "", "rare", "rare", digest=str(take)) for take in range(3)]
    clips = splits.with_folds(clips, None, 0)
    assert len({(clip.digest, clip.fold) for clip in clips}) == 13
    assert len(splits.tested_folds(clips)) == 5
    assert list(map(str, caveats(clips))) == [
        "Warning: trained on but never tested, as a class needs two groups for that: rare"
    ]


def test_given_folds():
    clips = [
        replace(clip, fold=fold, digest=clip.id)
        for clip, fold in zip(corpus(2, 2), ["Train", "Test", "Test", "Test"], strict=True)
    ]
    clips = splits.with_folds(clips, None, 0)
    assert splits.tested_folds(clips) == ["Test"]
    assert [caveat.message.split(", and ")[1] for caveat in caveats(clips)] == ["always wrong: 1"]


def test_a_validation_fold_beside_a_test_fold_is_remarked_on():
    clips = [replace(clip, fold=["train", "val", "test"][n % 3]) for n, clip in enumerate(corpus(2, 3))]
    assert "test and val are each tested" in next(caveats(clips)).message


def test_validation_keeps_a_session_of_several_classes_whole():
    clips = splits.with_folds([replace(clip, group=clip.group[2:]) for clip in corpus(3, 25)], None, 0)
    draw = splits.draw(clips, "1", None, 1, 0.1, 0)
    assert len(draw.valid) == 6
    assert not {clip.group for clip in draw.valid} & {clip.group for clip in draw.fitted}


def test_impossible_splits_are_refused():
    clips = splits.with_folds(corpus(2, 5), None, 0)
    with pytest.raises(FewsoundError, match="0 has 4"):
        splits.draw(clips, "1", 5, 1, 0, 0)


@given(st.lists(st.tuples(*[st.text("13_-!a+=", min_size=1, max_size=3)] * 2), min_size=1, unique_by=lambda r: r[0]))
def test_any_speakers_can_be_made_valid_for_kaldi(tmp_path_factory, rows):
    clips, folder = [Clip(key, "a.wav", speaker) for key, speaker in sorted(rows)], tmp_path_factory.mktemp("data")
    renamed = with_speaker_prefixes(clips)
    kaldi_dir.write_dir(folder, renamed)
    assert kaldi_dir.validate(folder) == renamed == with_speaker_prefixes(renamed)
    assert len({clip.group for clip in renamed}) == len({clip.group for clip in clips})
    assert (renamed == clips) == ([clip.group for clip in clips] == sorted(clip.group for clip in clips))


def test_stage_0_writes_ends_out_and_sorts_speakers_without_seeming_edited(experiment, tmp_path, capsys):
    own = tmp_path / "own"
    rows = [(f"{speaker}_{label}", speaker, label) for speaker in ("1", "13") for label in ("300", "900")]
    for number, (key, _, label) in enumerate(rows):
        save(own / f"{key}.wav", tone(int(label), 0.5, seed=number))
    tables = {"wav.scp": "{0}.wav", "segments": "{0} 0.1 -1", "utt2spk": "{1}", "utt2label": "{2}"}
    for name, line in tables.items():
        kaldi_dir.write_table(own / name, {row[0]: line.format(*row) for row in rows})
    folder = experiment.work / "data/own"
    experiment(data=own, stop_stage=0)
    written, clips = (folder / "segments").read_text(), kaldi_dir.validate(folder)
    assert written.startswith("1-1_300 1_300 0.1 0.5\n")
    assert {clip.digest for clip in clips} == {clip.digest for clip in measure(labelled_clips(own), {})[0]}
    assert experiment(data=own, stop_stage=0) == set()

    (folder / "segments").write_text(written.replace(" 0.5\n", " -1.0\n"))  # as earlier releases wrote it
    experiment(data=own, stop_stage=0)
    assert (folder / "segments").read_text() == written
    assert "edited" not in capsys.readouterr().out

    (folder / "segments").write_text(written.replace(" 0.5\n", " 0.3\n", 1))
    experiment(data=own, stop_stage=0)
    assert "edited" in capsys.readouterr().out
    assert [clip.seconds for clip in kaldi_dir.validate(folder)] == [0.2, 0.4, 0.4, 0.4]


def test_entries_of_a_wav_archive_are_found_and_read_again_when_it_changes(tmp_path):
    def write_archive(seconds):
        save(tmp_path / "one.wav", tone(300, seconds))
        (tmp_path / "wav.ark").write_bytes(b"a " + (tmp_path / "one.wav").read_bytes())

    write_archive(1)
    kaldi_dir.write_table(tmp_path / "data" / "wav.scp", {"a": "wav.ark:2"})
    clips, cache = kaldi_dir.read_users_dir(tmp_path / "data"), {}
    assert [clip.audio for clip in clips] == [f"{tmp_path.resolve()}/wav.ark:2"]
    assert [clip.seconds for clip in measure(clips, cache)[0]] == [1]
    write_archive(2)
    assert [clip.seconds for clip in measure(clips, cache)[0]] == [2]
