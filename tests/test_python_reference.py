"""docs/python.md has every public name, with the parameters and defaults of the code."""

import ast
import inspect
import re
from dataclasses import fields

import pytest
from helpers import ROOT

import fewsound
from fewsound.detection.anomalies import Anomaly
from fewsound.detection.detector import Listener
from fewsound.detection.differences import Difference
from fewsound.encoders.function import FunctionEncoder
from fewsound.features.options import FbankOptions

PAGE = (ROOT / "docs/python.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"(?ms)^##+ (.*?)\n(.*?)(?=^##|\Z)", PAGE))


def methods(kind):
    """Its own public methods, without the set_fit_request and the like that scikit-learn adds."""
    return {name: getattr(kind, name) for name in vars(kind) if not re.fullmatch(r"_.*|set_\w+_request", name)}


def signature(name, function):
    """As the page writes it: without self or annotations."""
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    return name + str(inspect.Signature([it.replace(annotation=it.empty) for it in parameters])).replace("'", '"')


def missing(names, section):
    return [name for name in names if f"`{name}`" not in SECTIONS[section]]


CALLABLES = methods(fewsound.SoundClassifier) | {
    it.__name__: it for it in (fewsound.SoundClassifier, fewsound.fbank, FunctionEncoder)
}


def test_every_exported_name_is_listed():
    assert [name for name in fewsound.__all__ if f"`fewsound.{name}`" not in PAGE] == []


@pytest.mark.parametrize("name", CALLABLES)
def test_a_section_gives_the_signature_and_explains_each_parameter(name):
    assert signature(name, CALLABLES[name]) + "`" in SECTIONS[name]
    explained_elsewhere = {"self", "X", "options"}
    assert missing(inspect.signature(CALLABLES[name]).parameters.keys() - explained_elsewhere, name) == []


def test_attributes_events_and_the_stream_are_described():
    assert missing(re.findall(r"self\.([a-z]\w*_)\b", inspect.getsource(fewsound.SoundClassifier)), "Attributes") == []
    assert missing([field.name for kind in (Anomaly, Difference) for field in fields(kind)], "Events") == []
    assert missing([signature(*method) for method in methods(Listener).items()], "stream") == []


def test_the_options_of_fbank_have_the_defaults_shown():
    shown = dict(re.findall(r"(?m)^\| `(\w+)` \| `(.*?)` \|", SECTIONS["fbank"]))
    assert shown.keys() == FbankOptions.model_fields.keys()
    assert shown.pop("sample_frequency") == "rate"
    defaults = dict(FbankOptions(num_mel_bins=40, dither=0))
    assert [name for name, value in shown.items() if ast.literal_eval(value) != defaults[name]] == []
