"""Models that earlier releases stored must keep giving the same answers. Add to tests/stored; never change it."""

import json

import pytest
from helpers import ROOT, posterior, tone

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
