"""The procedural generator, and the encoder's training on it."""

import json

import numpy as np
import pytest
import soundfile
import torch
from helpers import DEFAULTS, TINY_CNN, changed
from hypothesis import given, settings
from hypothesis import strategies as st

from fewsound import FewsoundError
from fewsound.backend.checkpoint import Checkpoint
from fewsound.backend.torch_setup import seeded
from fewsound.cli import main
from fewsound.encoders.procedural.contrastive import ContrastiveTrainer
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.encoders.procedural.scenes import Scenes
from fewsound.encoders.procedural.settings import SHIPPED_ENCODER, EncoderDescription, EncoderShape
from fewsound.synthesis.procedural import signals
from fewsound.synthesis.procedural.knobs import Knobs
from fewsound.synthesis.procedural.listening import PROCEDURAL
from fewsound.synthesis.procedural.voices import VOICES, play

SHAPE = EncoderShape.parse(DEFAULTS.cnn.shape.model_dump() | TINY_CNN["shape"], "test")
SETTINGS = changed(DEFAULTS.cnn.pretrain, **TINY_CNN["pretrain"])


def knobs(seed, patches=2, spread=0.1, device="cpu"):
    return Knobs(patches, 2, spread, torch.Generator(device).manual_seed(seed))


@pytest.mark.parametrize("voice", PROCEDURAL.classes)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32), spread=st.floats(0, 0.25))
def test_a_voice_is_finite_audible_and_follows_its_seed(voice, seed, spread):
    sounds = play(voice, knobs(seed, spread=spread))
    assert sounds.shape == (4, signals.SAMPLES)
    assert sounds.abs().amax(1).tolist() == pytest.approx([1] * 4)
    assert sounds.equal(play(voice, knobs(seed, spread=spread)))


def test_takes_of_a_patch_are_more_alike_than_patches(device):
    assert tuple(VOICES) == PROCEDURAL.classes
    for voice in VOICES:
        drawn = knobs(0, 12, device=device)
        spectra = torch.fft.rfft(play(voice, drawn))[:, 1:].abs().square().unflatten(1, (32, -1)).mean(2).log()
        distances = torch.cdist(spectra[::2], spectra[1::2])
        assert distances.diag().mean() < 0.75 * distances.mean()
        assert (drawn.linear("any", 2, 4, 999) - 3).abs().max() <= 1


def test_the_closed_forms_equal_their_sums():
    time = torch.arange(signals.SAMPLES, dtype=torch.float64) / signals.RATE
    hertz, damping, gains = torch.tensor([[[200.0, 3100.0]], [[3.0, 40.0]], [[1.0, 0.5]]])
    modes = sum(
        g * (-d * time).exp() * (signals.TAU * f * time).sin() for f, d, g in zip(*hertz, *damping, *gains, strict=True)
    )
    assert (signals.ringing(hertz, damping, gains)[0] - modes).abs().max() < 1e-3
    pitch = torch.full((1, signals.SAMPLES), 1280.0)  # six harmonics fit
    tone = signals.harmonics(pitch, 1280 * time[None] + 0.5, torch.tensor(0.7))
    series = signals.level(sum(0.7**k * (signals.TAU * 1280 * k * time).sin() for k in range(1, 7)))
    assert (tone[0] - series).abs().max() < 1e-3


def test_the_pool_at_a_step_does_not_depend_on_the_steps_before():
    walked, jumped = (Scenes(EncoderDescription(shape=SHAPE).fbank, SETTINGS, 0, torch.device("cpu")) for _ in range(2))
    walked.advance(0)
    first = walked.pool.clone()
    for step in range(6):
        walked.advance(step)
    jumped.advance(5)
    assert walked.pool.equal(jumped.pool)
    assert not walked.pool.equal(first)


def trainer(device="cpu", **values):
    chosen = changed(SETTINGS, **values)
    with seeded(0):
        description = EncoderDescription(shape=SHAPE)
        return ContrastiveTrainer(
            ConvNetwork(description), Scenes(description.fbank, chosen, 0, torch.device(device)), chosen
        )


@pytest.mark.slow
def test_the_encoder_learns_to_pair_takes(device):
    history = trainer(device, steps=150, fresh=0, layered=0).train(0, Checkpoint())
    assert history[-1]["loss"] < 0.8 * history[0]["loss"]


def test_pretraining_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("fewsound.encoders.trainer.ROUND", 2)
    monkeypatch.setattr("fewsound.backend.checkpoint.SHORTEST_INTERVAL", 0)

    class Interrupted(Checkpoint):
        def save(self, tensors, state):
            super().save(tensors, state)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trainer(steps=6).train(0, Interrupted(tmp_path / "state"))
    whole, resumed = trainer(steps=6), trainer(steps=6)
    assert whole.train(0, Checkpoint()) == resumed.train(0, Checkpoint(tmp_path / "state"))
    assert all(value.equal(resumed.tensors[name]) for name, value in whole.tensors.items())


def test_the_shipped_encoder_was_made_with_the_default_settings():
    record = json.loads((SHIPPED_ENCODER / "record.json").read_text())["inputs"]
    assert EncoderDescription.read(SHIPPED_ENCODER).shape == DEFAULTS.cnn.shape
    assert (record["training"], record["seed"]) == (DEFAULTS.cnn.pretrain.model_dump(mode="json"), 0)
    assert sum(path.stat().st_size for path in SHIPPED_ENCODER.iterdir()) < 12e6


def test_an_unknown_voice_is_refused():
    with pytest.raises(FewsoundError, match="Did you mean 'whistle'"):
        changed(SETTINGS, voices={"wistle": 1})


def test_synth_writes_each_voice(tmp_path):
    main(["synth", "procedural", "--out", str(tmp_path), "--seconds", "3", "--rate", "22050", "--clips-per-class", "1"])
    clips = {path.parent.name: soundfile.read(path)[0] for path in tmp_path.glob("*/*.wav")}
    assert set(clips) == set(VOICES)
    assert all(len(samples) == 3 * 22050 and np.abs(samples).max() > 0.99 for samples in clips.values())
