"""SoundClassifier."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from helpers import KNOCKS, RATE, knock, knock_corpus, save, tone
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils import get_tags

from fewsound import FewsoundError, SoundClassifier, audio

pytestmark = pytest.mark.usefixtures("without_detector")


def pairs(seeds):
    return [(knock(hertz, seed), RATE) for hertz in KNOCKS.values() for seed in seeds], np.repeat(
        list(KNOCKS), len(seeds)
    )


@pytest.fixture(scope="module")
def fitted():
    return SoundClassifier().fit(*pairs(range(4)))


def test_it_works_with_scikit_learn(fitted, tmp_path):
    paths = sorted(knock_corpus(tmp_path).glob("*/*"))
    assert cross_val_score(clone(fitted), paths, [path.parent.name for path in paths], cv=2).tolist() == [1, 1]
    with pytest.raises(NotFittedError):
        clone(fitted).predict(paths)
    assert list(pickle.loads(pickle.dumps(fitted)).predict(paths[:1])) == [paths[0].parent.name]


def test_probabilities_and_embeddings(fitted):
    sounds, labels = pairs([10, 11])
    threads = torch.get_num_threads()
    probabilities = fitted.predict_proba(sounds)
    assert torch.get_num_threads() == threads
    assert probabilities.sum(1) == pytest.approx(1)
    assert list(fitted.classes_[probabilities.argmax(1)]) == list(labels) == list(fitted.predict(sounds))
    assert np.array_equal(fitted.embed(sounds), SoundClassifier().embed(sounds))
    assert fitted.predict([]).shape == (0,)
    assert fitted.embed([]).shape == (0, fitted.embed(sounds[:1]).shape[1])


def test_one_sound_in_any_form_gets_one_answer(fitted, tmp_path):
    sound = knock(KNOCKS["mid"], 20)
    wide = audio.resample(sound, RATE, 48000)
    forms = [
        (sound[:, None], RATE),
        ((sound * 32767).astype(np.int16), RATE),
        (np.stack([wide, 0 * wide]), 48000.0),
        save(tmp_path / "quiet.flac", np.pad(sound, 50000) / 10),
        str(save(tmp_path / "lossy.mp3", wide, 48000)),
        (audio.resample(sound, RATE, 8000), 8000),
        (sound[:800], RATE),
        (np.tile(np.pad(sound, 8000), 90), RATE),
    ]
    assert set(fitted.predict(forms)) == {"mid"}


def test_a_strange_sound_and_silence_are_not_known(fitted):
    silence, hiss = np.zeros(RATE), np.random.default_rng(0).uniform(-0.5, 0.5, RATE)
    sounds = [(sound, RATE) for sound in (knock(KNOCKS["low"], 30), tone(5000, 2), hiss, silence)]
    assert fitted.is_known(sounds).tolist() == [True, False, False, False]
    assert fitted.predict_proba(sounds[-1:]) == pytest.approx(1 / 3)


def test_labels_keep_their_type_through_a_moved_folder(tmp_path):
    sounds, _ = pairs([0])
    model = SoundClassifier().fit(sounds, [10, 9, 100])
    model.save(tmp_path / "model")
    loaded = SoundClassifier.load(shutil.move(tmp_path / "model", tmp_path / "moved"))
    assert loaded.predict(sounds).tolist() == [10, 9, 100]
    assert np.array_equal(loaded.predict_proba(sounds), model.predict_proba(sounds))


def test_a_saved_model_does_not_use_the_shipped_encoder(fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "model")
    monkeypatch.setattr("fewsound.encoders.procedural.encoder.SHIPPED_ENCODER", tmp_path / "gone")
    loaded, (sounds, _) = SoundClassifier.load(tmp_path / "model"), pairs([5])
    assert np.array_equal(loaded.embed(sounds), fitted.embed(sounds))


@pytest.mark.parametrize(
    "content", ["notes", json.dumps({"layers": []}), "[1]", json.dumps({"format": "layers-model"})]
)
def test_saving_replaces_only_a_model(fitted, tmp_path, content):
    (tmp_path / "model.json").write_text(content)
    for target in (tmp_path, tmp_path / "model.json"):
        with pytest.raises(FewsoundError, match="not a model"):
            fitted.save(target)
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]
    fitted.save(tmp_path / "new")
    (tmp_path / "new" / "mine.txt").write_text(content)
    fitted.save(tmp_path / "new")
    assert (tmp_path / "new" / "mine.txt").read_text() == content


@pytest.mark.parametrize(
    ("sounds", "labels", "message"),
    [
        ("a.wav", ["a"], "for one file"),
        ([tone(100), tone(200)], ["a", "b"], r"or \(samples, rate\)"),
        ([(tone(100), RATE)] * 2, ["a"], "2 sounds and 1 labels"),
        ([(tone(100), RATE)] * 2, ["a", "a"], "one class needs at least"),
        ([(tone(100), RATE)] * 2, ["a", None], "none missing"),
        (["one.wav", (tone(100), 0), ([], RATE)], ["a", "b", "c"], r"(?s)\(3\).*one.wav: no such file.*rate of 0 Hz"),
        ([], [], "no sounds"),
    ],
)
def test_bad_input_is_named(sounds, labels, message):
    with pytest.raises(FewsoundError, match=message):
        SoundClassifier().fit(sounds, labels)


def test_a_path_is_never_a_command(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "touch ran |", knock(KNOCKS["low"]), format="WAV")
    assert list(fitted.predict(["touch ran |"])) == ["low"]
    assert not (tmp_path / "ran").exists()


def test_continuous_targets_are_refused_and_the_tags_do_not_claim_numbers():
    with pytest.raises(FewsoundError, match="continuous"):
        SoundClassifier().fit([(knock(300), RATE), (knock(900), RATE)], [0.3, 0.9])
    tags = get_tags(SoundClassifier()).input_tags
    assert tags.string
    assert not tags.two_d_array


def test_fit_spells_labels_as_the_commands_do():
    sounds = [(knock(hertz, take), RATE) for hertz in (300, 2100) for take in range(2)]
    labels = ["caf\u00e9", "cafe\u0301", "door  knock", " door knock"]
    fitted = SoundClassifier().fit(sounds, labels)
    assert fitted.classes_.tolist() == ["caf\u00e9", "door knock"]
    assert fitted.score(sounds, labels) == 1


def test_fit_holds_groups_out_together():
    """Each recording has a pitch of its own, which says nothing of its class."""
    pitches = [300, 2600, 900, 450, 1900, 650, 1300, 3400]
    sounds = [(knock(hertz, 10 * hertz + take, 0.1), RATE) for hertz in pitches for take in range(3)]
    labels, groups = np.repeat(["a", "a", "a", "a", "b", "b", "b", "b"], 3), np.repeat(pitches, 3)
    apart, together = (SoundClassifier().fit(sounds, labels, given) for given in (range(len(sounds)), groups))
    assert together.model_.classifier.logit_scale < 0.7 * apart.model_.classifier.logit_scale
