"""Models that earlier releases stored must keep giving the same answers. Add to tests/stored; never change it."""

import json

import numpy as np
import pytest
from helpers import RATE, ROOT, hum, knock, posterior, tone

from fewsound import SoundClassifier
from fewsound.model.loading import load_model


@pytest.mark.parametrize(
    "description", sorted(ROOT.glob("tests/stored/format*/*/model.json")), ids=lambda path: path.parent.name
)
def test_a_stored_model_answers_as_it_did(description):
    folder = description.parent
    model, expected = load_model(folder), json.loads(folder.with_name("posteriors.json").read_text())[folder.name]
    assert dict(zip(model.classes, posterior(model, tone(300)), strict=True)) == pytest.approx(expected, abs=1e-3)


def test_a_model_with_the_real_encoder_keeps_its_probabilities_and_unknown_answers():
    folder = ROOT / "tests/stored/shipped-0.3.0"
    model, expected = SoundClassifier.load(folder / "model"), json.loads((folder / "answers.json").read_text())
    paths = [folder / "sounds" / name for name in expected]
    for answer, probabilities in zip(expected.values(), model.predict_proba(paths), strict=True):
        assert dict(zip(model.classes_, probabilities, strict=True)) == pytest.approx(answer["probabilities"], abs=1e-3)
    assert model.is_known(paths).tolist() == [answer["known"] for answer in expected.values()]


def behaviour(model):
    """What a model of knocks and hums says of new sounds, and of the same sounds after an update."""
    sounds = [(sound, RATE) for sound in (knock(300, 70), knock(520, 71), hum(72), hum(73, whine=0.05))]
    quiet = np.random.default_rng(0).normal(0, 1e-3, 2 * RATE)
    events = model.detect((np.concatenate([quiet, knock(300, 74), quiet, hum(75, 0, 6), hum(76, 0.05, 4)]), RATE))
    found = {"labels": [event.label for event in events], "times": [[event.start, event.end] for event in events]}
    before = np.column_stack([model.predict_proba(sounds), model.score_samples(sounds)]).tolist()
    model.partial_fit([(knock(900, take), RATE) for take in range(2)], ["mid"] * 2)
    return found | {"answers": before, "updated": model.predict_proba(sounds).tolist()}


@pytest.mark.parametrize("name", ["detector", "alarm"])
def test_a_model_of_format_2_answers_detects_and_updates_as_it_did(name):
    folder = ROOT / "tests/stored/shipped-0.4.0"
    now, then = behaviour(SoundClassifier.load(folder / name)), json.loads((folder / "answers.json").read_text())[name]
    assert now["labels"] == then["labels"] != []
    for key, tolerance in {"times": 0.05, "answers": 5e-3, "updated": 5e-3}.items():
        assert np.array(now[key]) == pytest.approx(np.array(then[key]), abs=tolerance)
