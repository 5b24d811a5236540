"""Models that earlier releases stored must keep giving the same answers. Add to tests/stored; never change it."""

import json

import pytest
from helpers import ROOT, posterior, tone

from fewsound.models.store import Model


@pytest.mark.parametrize(
    "description", sorted(ROOT.glob("tests/stored/*/*/model.json")), ids=lambda path: path.parent.name
)
def test_a_stored_model_answers_as_it_did(description):
    folder = description.parent
    model, expected = Model.load(folder), json.loads(folder.with_name("posteriors.json").read_text())[folder.name]
    assert dict(zip(model.classes, posterior(model, tone(300)), strict=True)) == pytest.approx(expected, abs=1e-3)
