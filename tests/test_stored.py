"""Models that earlier releases stored must keep giving the same answers. Add to tests/stored; never change it."""

import json

import numpy as np
import pytest
from helpers import RATE, ROOT, hum, knock, posterior, tone
from wideband import BAT_RATE, CALLS, bat_clip, night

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


def everyday_sounds():
    """Their rate, clips to classify, a recording to search, and the clips of a new class."""
    clips = [knock(300, 70), knock(520, 71), hum(72), hum(73, whine=0.05)]
    quiet = np.random.default_rng(0).normal(0, 1e-3, 2 * RATE)
    recording = np.concatenate([quiet, knock(300, 74), quiet, hum(75, 0, 6), hum(76, 0.05, 4)])
    return RATE, clips, recording, [knock(900, take) for take in range(2)]


def bat_sounds():
    clips = [*(bat_clip(kind, 70) for kind in CALLS), night(0.15, 71, (0.03, "noctule"), (0.1, "pipistrelle"))]
    pairs = [night(0.15, seed, (0.03, "noctule"), (0.08, "noctule")) for seed in (73, 74)]
    return BAT_RATE, clips, night(2, 72, (0.5, "noctule"), (1.4, "pipistrelle")), pairs


def behaviour(model, rate, clips, recording, new_class):
    """What a model says of new sounds, and of the same sounds after an update."""
    sounds, events = [(clip, rate) for clip in clips], model.detect((recording, rate))
    found = {"labels": [event.label for event in events], "times": [[event.start, event.end] for event in events]}
    before = np.column_stack([model.predict_proba(sounds), model.score_samples(sounds)]).tolist()
    model.partial_fit([(clip, rate) for clip in new_class], ["mid"] * 2)
    return found | {"answers": before, "updated": model.predict_proba(sounds).tolist()}


@pytest.mark.parametrize(
    ("release", "name", "sounds"),
    [("0.4.0", "detector", everyday_sounds), ("0.4.0", "alarm", everyday_sounds), ("0.5.0", "bats", bat_sounds)],
)
def test_a_model_with_its_training_set_answers_detects_and_updates_as_it_did(release, name, sounds):
    folder = ROOT / f"tests/stored/shipped-{release}"
    now = behaviour(SoundClassifier.load(folder / name), *sounds())
    then = json.loads((folder / "answers.json").read_text())[name]
    assert now["labels"] == then["labels"] != []
    for key, tolerance in {"times": 0.05, "answers": 5e-3, "updated": 5e-3}.items():
        assert np.array(now[key]) == pytest.approx(np.array(then[key]), abs=tolerance)
