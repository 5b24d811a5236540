"""Reading Audacity labels, Raven selection tables and CSVs of events, and pairing them with recordings."""

import random
from contextlib import suppress

import numpy as np
import pytest
import soundfile

from fewsound import FewsoundError
from fewsound.data import kaldi_dir, splits
from fewsound.data.own import annotated_recordings, labelled_clips, passed_over_in

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
EVENTS = [(1.0, 1.5, "owl"), (62.25, 63.0, "tree frog")]
AUDACITY = "1.000000\t1.500000\towl\n62.250000\t63.000000\ttree frog\n"


def tree(root, files):
    """Write text files, and 100 s of silence for each name whose content is None."""
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            soundfile.write(path, np.zeros(100_000, np.int16), 1000, format="WAV")
        else:
            path.write_bytes(text.encode())
    return root


def raven(column, rows=EVENTS, views=("Spectrogram 1",)):
    lines = [
        f"{number}\t{view}\t1\t{start}\t{end}\t0.0\t500.0\t{rest}"
        for number, (start, end, rest) in enumerate(rows, 1)
        for view in views
    ]
    return "\n".join([f"{RAVEN}\t{column}", *lines, ""])


def marked(data):
    return [(*clip.segment, clip.label) for clip in labelled_clips(data)]


def by_name(data):
    return {r.name: [(e.start, e.end, e.label) for e in r.events] for r in annotated_recordings(data)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", AUDACITY),
        ("a.wav.txt", "\ufeff1,0\t1,5\towl \r\n\\\t100,0\t-1,0\r\n\r\n62,25\t63\ttree  frog"),
        ("A_labels.TXT", "62.25 63 tree frog\n1 1.5 owl\n"),
        ("Labels 1.txt", AUDACITY),
        ("a.txt", '"1"\t"1.5"\t"owl"\n"62.25"\t"63"\t"tree frog"'),
        ("a.Table.1.selections.txt", raven("Annotation", views=("Waveform 1", "Spectrogram 1"))),
        ("a.Band.Limited.Energy.Detector.selections.txt", raven("Species")),
        ("a.BirdNET.selection.table.txt", raven("Common Name")),
        ("a.selections.txt", raven("Art")),
        ("a.csv", "onset_s,offset_s,label\n1,1.5,owl\n62.25,63,tree frog"),
        ("a.csv", "Night 1\nBegin;Stop;Class\n0:01;0:01,5;owl\n00:01:02,25;1:03;tree frog"),
        ("a.csv", "start,duration,tag\n1,0.5,owl\n62.25,0.75,tree frog"),
        ("meta.tsv", "filename\tonset\toffset\tevent_label\na.wav\t1\t1.5\towl\na.wav\t62.25\t63\ttree frog"),
    ],
)
def test_each_format_as_a_folder_a_recording_or_a_file(tmp_path, name, text):
    tree(tmp_path, {"a.wav": None, name: text, "README.txt": "Recorded in May."})
    for data in (tmp_path, tmp_path / "a.wav", tmp_path / name):
        assert marked(data) == EVENTS
        assert {clip.audio for clip in labelled_clips(data)} == {str(tmp_path / "a.wav")}


def test_a_raven_table_of_several_files_from_another_computer(tmp_path):
    rows = [(1, 1.5, "D:\\x\\north\\1.wav\t1\towl"), (162.25, 163, "D:\\x\\south\\1.wav\t62.25\ttree frog")]
    table = raven("Begin Path\tFile Offset (s)\tAnnotation", rows)
    tree(tmp_path, {"north/1.wav": None, "south/1.wav": None, "all.txt": table})
    assert by_name(tmp_path) == by_name(tmp_path / "all.txt") == {"north/1.wav": EVENTS[:1], "south/1.wav": EVENTS[1:]}
    (tmp_path / "south/1.wav").unlink()
    with pytest.raises(FewsoundError, match="some are missing"):
        labelled_clips(tmp_path)


def test_pairing_by_name(tmp_path):
    files = {"audio/r1.wav": None, "audio/r1_2.wav": None, "audio/r10.wav": None, "labels/r1_2.txt": AUDACITY}
    tables = {f"audio/r1.Table.{n}.selections.txt": raven("Annotation", [row]) for n, row in enumerate(EVENTS)}
    assert by_name(tree(tmp_path, files | tables)) == {"audio/r1.wav": EVENTS, "audio/r1_2.wav": EVENTS}
    assert "left out: 1, such as audio/r10.wav" in passed_over_in(tmp_path)


def test_recordings_without_events_are_all_background(tmp_path):
    table = "filename,onset,offset,event_label\na.wav,1,2,owl\nb.wav,,,"
    tree(tmp_path, {"a.wav": None, "b.wav": None, "c.wav": None, "c.txt": "", "events.csv": table})
    assert [r.unmarked for r in annotated_recordings(tmp_path)] == [[(0, 1), (2, 100)], [(0, 100)], [(0, 100)]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": AUDACITY + "owl at 3 s"}, "line 3: expected an Audacity label"),
        ({"a.txt": AUDACITY + "1 070,5\t1 072\towl"}, "line 3: expected an Audacity label"),
        ({"a.txt": "owl at 3 s"}, "line 1: expected an Audacity label"),
        ({"a.txt": "2\t1\towl"}, "line 1: the event ends at 1 s"),
        ({"a.txt": ""}, "mark no events"),
        ({"a.csv": "onset,offset,label\n,2,owl"}, "line 2: an event needs both"),
        ({"a.csv": 'onset,offset,label\n"1,234.5",2000,owl'}, "line 2: '1,234.5' is not a time"),
        ({"a.csv": "onset (ms),offset (ms),label\n1,2,owl"}, "a header with columns such as"),
        ({"a.csv": "onset,offset,who,what\n1,2,Ann,owl"}, "which of the columns who, what"),
        ({"a_2.txt": AUDACITY}, "a_2.txt: found no recording"),
        ({"a.flac": None, "a.txt": AUDACITY}, "could belong to"),
        ({"a.txt": AUDACITY, "a_corrected.txt": "1\t2\towl"}, "a.txt and a_corrected.txt"),
        ({"t.txt": raven("Begin File", [(1, 2, "a.wav"), (101, 102, "b.wav")])}, "File Offset"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(tmp_path, files, message):
    with pytest.raises(FewsoundError, match=message):
        labelled_clips(tree(tmp_path, {"a.wav": None} | files))


def test_points_blank_labels_and_annotated_stretches(tmp_path):
    text = "0\t50\tannotated\n1\t1.5\towl\n10\t10\towl\n20\t20\tbat\n20.4\t20.4\tbat\n30\t31\t\n"
    tree(tmp_path, {"a.wav": None, "a.txt": text})
    assert marked(tmp_path) == [(1, 1.5, "owl"), (9.75, 10.25, "owl"), (19.5, 20.2, "bat"), (20.2, 20.9, "bat")]
    (recording,) = annotated_recordings(tmp_path)
    assert recording.scored == [(0, 30), (31, 50)]
    assert recording.unmarked == [(0, 1), (1.5, 9), (11, 19), (21.4, 30), (31, 50)]
    assert "1 annotation without a label" in passed_over_in(tmp_path) and "3 point labels" in passed_over_in(tmp_path)
    assert marked(tree(tmp_path, {"a.txt": "1\t2\t\n3\t4\n"})) == [(1, 2, "event"), (3, 4, "event")]


def test_class_folders_stay_class_folders_beside_a_stray_label_file(tmp_path):
    tree(tmp_path, {f"{label}/{n}.wav": None for label in ("cat", "dog") for n in range(2)} | {"dog/0.txt": AUDACITY})
    assert [clip.label for clip in labelled_clips(tmp_path)] == ["cat", "cat", "dog", "dog"]
    assert annotated_recordings(tmp_path) == []


def test_a_plain_folder_names_the_files_that_were_not_read_as_annotations(tmp_path):
    tree(tmp_path, {"a.wav": None, "b.wav": None, "marks.csv": "file,from (ms),to (ms)\na.wav,1000,2000"})
    assert annotated_recordings(tmp_path) == []
    assert passed_over_in(tmp_path).endswith("not taken for audio: *.csv (1)")


def test_a_clip_list_keeps_its_groups_and_counts_as_annotations_only_with_times(tmp_path):
    tree(tmp_path, {"a.wav": None, "a.csv": "path,label,start,end\na.wav,owl,1,2\na.wav,owl,3,"})
    assert [(c.group, c.segment) for c in labelled_clips(tmp_path / "a.csv")] == [("a.wav", (1, 2)), ("a.wav", (3, -1))]
    assert annotated_recordings(tmp_path / "a.csv")[0].unmarked == [(0, 1), (2, 3)]
    assert annotated_recordings(tree(tmp_path, {"a.csv": "path,label,start,end\na.wav,owl,,"}) / "a.csv") == []


@pytest.mark.parametrize("labels", ["a" * 5, "ab" * 10, "".join(letter * 6 for letter in "abcde")])
def test_one_recording_is_split_in_time_and_several_are_held_out_whole(tmp_path, labels):
    text = "".join(f"{number}\t{number + 0.5}\t{label}\n" for number, label in enumerate(labels))
    clips = splits.with_folds(labelled_clips(tree(tmp_path, {"a.wav": None, "a.txt": text})), None, 0)
    assert [clip.group for clip in clips] == sorted(clip.group for clip in clips)
    assert all(len({clip.fold for clip in clips if clip.label == label}) >= 3 for label in labels)
    clips = labelled_clips(tree(tmp_path, {"b.wav": None, "b.txt": text}))
    assert {clip.group for clip in clips} == {"a.wav", "b.wav"}


def test_two_classes_at_one_time_make_a_valid_kaldi_directory(tmp_path):
    clips = labelled_clips(tree(tmp_path / "in", {"my night-1.wav": None, "my night-1.txt": AUDACITY + "1\t1.5\tbat"}))
    kaldi_dir.write_dir(tmp_path / "data", clips)
    assert sorted(clip.label for clip in kaldi_dir.validate(tmp_path / "data")) == ["bat", "owl", "tree frog"]


def test_any_text_gives_sound_events_or_a_message(tmp_path):
    rng, pieces = random.Random(0), ["1", "2.5", "-", ":", ",", "\t", "\t", "\n", '"', "\\", "owl", " ", "e9", "a.wav"]
    tree(tmp_path, {"a.wav": None})
    clips = []
    for _ in range(300):
        opening = rng.choice(["", "1\t2\t", "onset,offset,label\n1,2,", f"{RAVEN}\n", "file,begin,stop\n"])
        tree(tmp_path, {"a.txt": opening + "".join(rng.choices(pieces, k=rng.randrange(8)))})
        with suppress(FewsoundError):
            clips += labelled_clips(tmp_path)
    assert len(clips) >= 10  # a parser that refuses everything must not pass
    assert all(clip.label and 0 <= clip.span[0] < clip.span[1] for clip in clips)
