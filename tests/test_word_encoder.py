import json
from pathlib import Path

import numpy as np
import pytest
import torch

from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.torch_setup import seeded
from fewsound.encoders.registry import load_encoder
from fewsound.encoders.words.encoder import WordEncoder
from fewsound.encoders.words.finishing import finish
from fewsound.encoders.words.network import WordNetwork
from fewsound.encoders.words.settings import SHIPPED_WORDS, WordSettings
from fewsound.encoders.words.training import WordTrainer
from fewsound.errors import FewsoundError
from fewsound.model.onnx_file import _traced
from fewsound.recipe.settings import read_yaml
from fewsound.synthesis.generator import SynthesisSettings
from fewsound.synthesis.words.listening import WORDS

RATE = 16000
DEFAULTS = WordSettings.parse(read_yaml(Path(__file__).parents[1] / "conf" / "words.yaml"), "words.yaml")
SMALL = DEFAULTS.shape.model_copy(update={"channels": (8, 8, 8, 48), "depth": 1})


def word(label="word5", index=0):
    return WORDS.clip(label, index, RATE, SynthesisSettings(clips_per_class=1, seconds=1), 0)


def trainer(**changes):
    with seeded(0):
        return WordTrainer(WordNetwork(SMALL), DEFAULTS.training.model_copy(update=changes))


@pytest.fixture(scope="module")
def encoder():
    with seeded(0):
        return WordEncoder(WordNetwork(SMALL))


def test_gain_and_digital_silence_change_nothing(encoder):
    samples = torch.from_numpy(word())
    rows = [gain * torch.nn.functional.pad(samples, (lead, 50000 - lead)) for gain, lead in ((1e-4, 7), (30, 41234))]
    with torch.no_grad():
        padded = encoder(torch.stack(rows)).values
    torch.testing.assert_close(padded, encoder(samples[None]).values.expand(2, -1), atol=2e-4, rtol=0)


@pytest.mark.parametrize("samples", [1, 2, 319, 5000, 120 * RATE])
@pytest.mark.parametrize("gain", [0, 1e-12, 1])
def test_any_clip_has_a_finite_embedding(encoder, samples, gain):
    embedding = encoder.embed(gain * np.random.default_rng(0).standard_normal(samples, np.float32), RATE)
    assert embedding.values.shape == (encoder.size,)
    assert embedding.packed().isfinite().all()
    assert 0 <= encoder.word_likeness(embedding.values) <= 1


def test_the_word_is_found_in_a_long_clip(encoder):
    hiss = 1e-5 * np.random.default_rng(0).standard_normal(20 * RATE, np.float32)
    hiss[11 * RATE : 12 * RATE] += word()
    long, alone, other = (encoder.embed(samples, RATE).values for samples in (hiss, word(), word("word1")))
    assert (long - alone).norm() < 0.5 * (other - alone).norm()


def test_a_stored_encoder_answers_as_before(encoder, tmp_path):
    encoder.save(tmp_path)
    first = WordEncoder.load(tmp_path)
    second = WordEncoder.from_stored(json.loads(json.dumps(first.description())), first.weights())
    assert first.embed(word(), RATE).values.equal(second.embed(word(), RATE).values)
    with pytest.raises(FewsoundError, match="does not fit"):
        WordEncoder.from_stored(first.description() | {"depth": 2}, first.weights())


def test_the_shipped_network_was_made_with_the_default_settings_and_is_in_the_default_encoder():
    record = json.loads((SHIPPED_WORDS / "record.json").read_text())["inputs"]
    assert record == DEFAULTS.model_dump(mode="json") | {"seed": 0}
    assert load_encoder().parts[1].description() == record["shape"]


def test_the_shipped_network_knows_a_word_in_another_voice_and_from_other_sounds():
    shipped, times = WordEncoder.load(), np.arange(RATE, dtype=np.float32) / RATE
    first, second = (torch.stack([shipped.embed(word(name, n), RATE).values for name in WORDS.classes]) for n in (0, 1))
    assert (torch.cdist(first, second).argmin(1) == torch.arange(10)).sum() >= 7
    assert shipped.word_likeness(first).mean() > 0.8
    bell, hiss = np.sin(9000 * times) * np.exp(-8 * times), np.random.default_rng(0).standard_normal(RATE, np.float32)
    sentence = np.concatenate([word(name)[RATE // 3 : -RATE // 3] for name in WORDS.classes[:5]])
    for samples in (bell, hiss, 0 * hiss, np.tile(word(), 6), sentence):
        assert shipped.word_likeness(shipped.embed(samples, RATE).values) < 0.3


def test_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("fewsound.encoders.trainer.ROUND", 2)
    monkeypatch.setattr("fewsound.backend.checkpoint.SHORTEST_INTERVAL", 0)

    class Interrupted(Checkpoint):
        def save(self, tensors, state):
            super().save(tensors, state)
            raise KeyboardInterrupt

    stopped, whole, resumed = (trainer(steps=4, batch=4) for _ in range(3))
    with pytest.raises(KeyboardInterrupt):
        stopped.train(0, Interrupted(tmp_path / "state"))
    assert whole.train(0, Checkpoint()) == resumed.train(0, Checkpoint(tmp_path / "state"))
    assert all(value.equal(resumed.tensors[name]) for name, value in whole.tensors.items())


@pytest.mark.slow
def test_the_network_learns_to_pair_voices_and_to_know_a_word():
    training = trainer(steps=150, batch=16)
    history = training.train(0, Checkpoint())
    assert history[-1]["loss"] < 0.85 * history[0]["loss"]
    with seeded(0):
        finish(training.network, training.utterances, 11)
    encoder, hiss = WordEncoder(training.network), np.random.default_rng(0).standard_normal(RATE, np.float32)
    spoken, noise = (encoder.word_likeness(encoder.embed(samples, RATE).values) for samples in (word(), hiss))
    assert spoken > 0.5 > noise


@pytest.mark.slow
def test_the_exported_graph_agrees_for_any_batch_and_length(encoder):
    runtime = pytest.importorskip("onnxruntime")

    class Values(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = encoder

        def forward(self, waveforms):
            return self.encoder(waveforms).values

    proto = _traced(Values(), torch.zeros(2, RATE), ["values"], dynamic_shapes=({0: "batch", 1: "samples"},))
    session = runtime.InferenceSession(proto.SerializeToString())
    words = np.stack([word(label) for label in WORDS.classes[:3]])
    for batch in (words, np.pad(words[:1], ((0, 0), (70001, 999))), words[:, 8000:8001], 0 * words):
        expected = encoder(torch.from_numpy(batch.copy())).values.detach()
        np.testing.assert_allclose(session.run(None, {"waveform": batch})[0], expected, atol=1e-3)
