"""Seeded properties of the project's own parsers: what is written is read back, and junk gets a message."""

import csv
import io
import subprocess

import pytest
from helpers import ROOT
from hypothesis import example, given
from hypothesis import strategies as st

from fewsound import FewsoundError
from fewsound.data import kaldi_dir
from fewsound.data.clip import as_key, connected_components
from fewsound.data.label_table import labelled_csv
from fewsound.features.options import FbankOptions
from fewsound.recipe.settings import Settings

VALID_ROW = "a.wav,dog,0,1\n"
VALID_SEGMENTS = "u a 0 1\nv a 1 -1\n"
VALID_CONF = "--frame-length=1\n--use-energy\n"
VALID_YAML = "dnn: {layers: 1}\n"

cells = st.text("ab é猫'\",;=$#", max_size=5).map(lambda text: f"x{text}x")


def junk(*words):
    return st.lists(st.sampled_from([*words, *" \n\n\r\t\0\"',;=#é", "1", "-1", "nan", "1e999"]), max_size=25).map(
        "".join
    )


def parsed(parse, text, valid):
    """What `parse()` gives, or None if it refuses with a message, which it must not do to the `valid` text."""
    try:
        return parse()
    except FewsoundError:
        assert text != valid
        return None


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsers")

    def write(text, name="a"):
        (folder / name).write_bytes(text.encode())
        return folder / name

    return write


@given(
    rows=st.lists(st.tuples(cells, cells, st.integers(0, 999)), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    opening=st.sampled_from(["", "\ufeff", "sep=;\n", 'My "path and label list\n\n']),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    point=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_is_the_same_however_it_is_saved(file, rows, separator, ending, opening, case, point, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerow(map(case, ["path", "label", "start"]))
    for name, label, start in rows:
        writer.writerows([[name, label, str(start / 100).replace(".", point)], ["", "", ""]])
    path = file(opening + text.getvalue())
    expected = [(str(path.parent / name), " ".join(label.split()), start / 100) for name, label, start in rows]
    assert [(clip.audio, clip.label, clip.span[0]) for clip in labelled_csv(path)] == expected


@given(text=junk("a.wav,dog", ",0,1"))
@example(text=VALID_ROW)
def test_any_rows_give_whole_clips_or_a_message(file, text):
    clips = parsed(lambda: labelled_csv(file("path,label,start,end\nb.wav,cat\n" + text)), text, VALID_ROW)
    if clips is not None:
        assert clips[0].label == "cat"
        assert all(clip.label and clip.id.split() == [clip.id] and 0 <= clip.span[0] < clip.span[1] for clip in clips)


@given(table=st.dictionaries(st.text(min_size=1).map(as_key), cells, min_size=1))
def test_a_kaldi_table_is_read_back(file, table):
    kaldi_dir.write_table(path := file(""), table := {f"k{key}": value for key, value in table.items()})
    assert kaldi_dir.read_table(path) == table


@given(text=junk("u a 0 1", "v a 1 ", " a "))
@example(text=VALID_SEGMENTS)
def test_any_segments_give_ordered_spans_or_a_message(file, text):
    file("a a.wav\n", "wav.scp")
    clips = parsed(lambda: kaldi_dir.read_dir(file(text, "segments").parent), text, VALID_SEGMENTS)
    if clips is not None:
        assert clips and all(0 <= clip.span[0] < clip.span[1] for clip in clips)


@given(
    options=st.builds(
        FbankOptions,
        frame_length=st.floats(1, 99),
        dither=st.floats(0, 9),
        snip_edges=st.booleans(),
        num_mel_bins=st.integers(3, 99),
        window_type=st.sampled_from(["povey", "sine"]),
    )
)
def test_fbank_options_are_read_back(file, options):
    assert FbankOptions.read(file(options.as_conf())) == options


@given(text=junk("--dither=", "--frame-length=", "--sample-frequency=", "--use-energy", "--"))
@example(text=VALID_CONF)
def test_any_fbank_conf_gives_usable_options_or_a_message(file, text):
    options = parsed(lambda: FbankOptions.read(file(text)), text, VALID_CONF)
    if options is not None:
        assert options.fft_size >= options.length >= 2 and options.shift >= 1


@given(text=junk("dnn: ", "{", "}", "layers: ", "fbank: ", "&a ", "*a", "- ", "2001-13-45", "~x", "? "))
@example(text=VALID_YAML)
def test_any_yaml_gives_settings_or_a_message(file, text):
    settings = parsed(lambda: Settings.load(ROOT, "own", file(text)), text, VALID_YAML)
    if settings is not None:
        assert 1 <= settings.dnn.layers <= 16


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dnn: {layers: 1}\ndnn: {units: 9}", "line 2: 'dnn' is given twice"),
        ("dnn: &a {x: *a}", "unknown setting 'x'"),
        ("dnn: !!python/name:os.system", "not valid YAML"),
    ],
)
def test_yaml_that_would_lose_a_value_or_run_code_is_refused(file, text, message):
    with pytest.raises(FewsoundError, match=message):
        Settings.load(ROOT, "own", file(text))


@given(value=st.text("a -=*$()`'\"\\\n%é", max_size=9), joined=st.booleans())
def test_an_options_value_reaches_its_variable_unchanged(value, joined):
    script = '. utils/parse_options.sh; a_b=; options=(a_b); parse_options "$@"; printf %s "$a_b"'
    words = [f"--a-b={value}"] if joined or value.startswith("--") else ["--a-b", value]
    assert subprocess.check_output(["bash", "-c", script, "", *words], cwd=ROOT).decode() == value


@given(st.lists(st.sets(st.sampled_from("abcdefgh"), min_size=1, max_size=3)))
def test_linked_names_have_the_least_of_their_component(sets):
    least = {name: name for names in sets for name in names}
    for names in sets * 8:
        least |= dict.fromkeys(names, min(least[name] for name in names))
    assert connected_components(sets) == least
