"""The embedding, the closed-form head and the forest, and their place in the recipes."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from helpers import TINY_CNN, knock, posterior, results, tone
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from fewsound import FewsoundError, SoundClassifier
from fewsound.data.clip import Clip
from fewsound.data.splits import inner_folds
from fewsound.encoders.embedding import Embedding, Statistics
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.encoders.procedural.settings import SHIPPED_ENCODER, EncoderDescription
from fewsound.heads.ridge import Ridge
from fewsound.methods.forest.settings import FOREST_TREES
from fewsound.methods.forest.training import grow_forest
from fewsound.model.loading import load_model

ENCODER = ProceduralEncoder.load()


@settings(max_examples=10)
@given(st.integers(0, 40000), st.integers(0, 40000), st.floats(-80, 20), st.sampled_from([0.05, 0.4, 3]))
def test_gain_and_silence_do_not_change_an_embedding(before, after, gain_db, seconds):
    sound = knock(700, seconds=seconds)
    moved = torch.from_numpy(np.pad(sound, (before, after)) * np.float32(10 ** (gain_db / 20)))
    with torch.no_grad():
        assert (ENCODER(moved[None]).values[0] - ENCODER.embed(sound, 16000).values).abs().max() < 1e-3


@pytest.mark.parametrize("samples", [[], [0.0] * 900, [0.5], [1e-30] * 500, [1.0] * 20000])
def test_degenerate_sounds_have_finite_embeddings(samples):
    assert ENCODER.embed(np.array(samples, np.float32), 16000).packed().isfinite().all()


def test_an_embedding_on_each_device_matches_the_plain_network_on_the_cpu(device):
    sound, plain = knock(400), ProceduralEncoder.load()
    plain.folded = plain.network  # with its batch norms, and torch's public convolution
    plain.silence_is_inactive = False  # so that the silent margins are computed in full
    fast = ProceduralEncoder.load().to(device).embed(sound, 16000).values
    assert (fast - plain.embed(sound, 16000).values).abs().max() < (1e-3 if device.type == "cpu" else 0.05)


def test_an_encoder_declares_its_blocks_and_frames():
    assert ENCODER.embed(knock(400), 16000).values.shape == (sum(block.size for block in ENCODER.blocks),)
    assert sum(block.coarse_weight for block in ENCODER.blocks) == pytest.approx(1)
    assert sum(block.fine_weight for block in ENCODER.blocks) == pytest.approx(1)
    for layer in ENCODER.frames(torch.randn(2, 2 * ENCODER.rate)):
        assert layer.values.shape[1] * layer.step_seconds == pytest.approx(2, abs=0.1)


def test_a_model_keeps_the_embedding_settings_of_its_encoder(tmp_path):
    folder = shutil.copytree(SHIPPED_ENCODER, tmp_path / "encoder")
    description = json.loads((folder / "encoder.json").read_text())
    (folder / "encoder.json").write_text(json.dumps(description | {"embedding": {"attention_power": 1}}))
    sounds = [(knock(300), 16000), (knock(900), 16000)]
    model = SoundClassifier(encoder=folder).fit(sounds, ["low", "mid"])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(SoundClassifier.load(tmp_path / "model").embed(sounds), model.embed(sounds))
    assert np.abs(model.embed(sounds) - SoundClassifier().embed(sounds)).max() > 0.01


def random_task(labels, signal, seed=0):
    """Embeddings in which classes differ by `signal` times the noise."""
    generator = torch.Generator().manual_seed(seed)
    means = torch.rand(max(labels) + 1, 1, ENCODER.size, generator=generator)
    vectors = (signal * means[labels] + torch.rand(len(labels), 1, ENCODER.size, generator=generator)).repeat(1, 3, 1)
    statistics = Statistics.from_matrix(torch.ones(len(labels), 3, 4))
    return Embedding(vectors, statistics), [
        Clip(str(n), "", str(n), str(label), digest=str(n)) for n, label in enumerate(labels)
    ]


def test_confidence_falls_when_held_out_clips_are_not_recognised():
    def logit_scale(signal):
        vectors, clips = random_task([0, 1, 2, 3] * 10, signal)
        shuffled = vectors[torch.randperm(40, generator=torch.Generator().manual_seed(1))]
        return [Ridge(given, clips, ENCODER.blocks).choose().logit_scale for given in (vectors, shuffled)]

    honest, misled = logit_scale(3)
    assert misled < honest / 2


def test_a_class_of_one_clip_is_not_swamped():
    vectors, clips = random_task([0] * 60 + [1] * 10 + [2, 2], 0.5)
    head = Ridge(vectors[:-1], clips[:-1], ENCODER.blocks).fit()
    assert head(vectors[-1:, 0]).argmax() == 2


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(0, 30)), min_size=1, max_size=30), st.randoms()
)
def test_inner_folds_keep_groups_and_copies_together_whatever_their_names(rows, random):
    names = random.sample(range(10), 10)

    def folds(name):
        return inner_folds([Clip(str(n), "", name(g), str(y), digest=str(d)) for n, (y, g, d) in enumerate(rows)])

    found = folds(str)
    assert found == folds(lambda group: str(names[group]))
    for column in (1, 2):
        assert len({(row[column], fold) for row, fold in zip(rows, found, strict=True)}) == len(
            {r[column] for r in rows}
        )


def test_the_stored_forest_votes_as_scikit_learns_does():
    points, labels = torch.randn(90, 8, generator=torch.Generator().manual_seed(0)), [0, 1, 2] * 20
    theirs = RandomForestClassifier(FOREST_TREES, random_state=5).fit(points[:60], labels).predict_proba(points[60:])
    assert grow_forest(points[:60], labels, 5)(points[60:]).numpy() == pytest.approx(theirs, abs=1e-6)


def test_the_recipe_defaults_to_the_shipped_encoder_beside_the_forest(experiment, tmp_path):
    experiment({"models": ["cnn"]}, stop_stage=5)
    exp = experiment.work / "exp"
    rows = {(row["model"], row["pretrain"], row["freeze"], row["errors"]) for row in results(experiment.work)}
    assert rows == {("cnn", "procedural", "all", "0")}
    assert (exp / "baseline.csv").read_text().count("\nforest,none,") == 3
    assert not (experiment.work / "data/own/feats.scp").exists()  # only the dnn reads filterbanks
    page = (exp / "report.html").read_text()
    assert all(words in page for words in ("forest mfcc", "Learning curve", "Confusion matrix", "Recall by class"))
    runs = sorted(exp.glob("cnn_shipped/*/fold*"))
    assert len({(run / "model/encoder.safetensors").stat().st_ino for run in runs}) == 1
    with (runs[0] / "score/predictions.csv").open() as file:
        scored = next(csv.DictReader(file))
    moved = shutil.move(runs[0] / "model", tmp_path / "moved")
    shutil.rmtree(experiment.work)
    probabilities = SoundClassifier.load(moved).predict_proba([experiment.data.with_name("clip00.wav")])
    assert probabilities.max() == pytest.approx(float(scored["confidence"]), abs=1e-3)


def test_each_source_gets_its_own_model(experiment):
    experiment(pretrain="none procedural", folds=1)
    assert [(row["model"], row["freeze"]) for row in results(experiment.work)] == [("dnn", "0"), ("cnn", "all")]


@pytest.mark.slow
def test_a_test_clip_or_another_encoder_redoes_only_what_it_must(experiment, tmp_path):
    def run(**values):
        return {job.split("/")[-1] for job in experiment(pretrain="procedural", folds=1, **values) if "cnn" in job}

    given = shutil.copytree(SHIPPED_ENCODER, tmp_path / "encoder")
    assert run(encoder=given) == {"given", "1", "model", "decode", "score"}
    shutil.copy(experiment.data.with_name("clip13.wav"), experiment.data.with_name("clip00.wav"))
    assert run(encoder=given) == {"1", "decode", "score"}
    ConvNetwork(ENCODER.network.description).save(given)
    assert run(encoder=given) == {"given", "1", "model", "decode", "score"}
    shutil.rmtree(experiment.work / "exp/pretrain/cnn_procedural/given_embeddings")
    with pytest.raises(FewsoundError, match="run from --stage 2"):
        run(encoder=given, stage=4)


@pytest.mark.slow
def test_frozen_stages_of_a_retrained_encoder_stay_as_they_are(experiment, device):
    values = {"model": "cnn", "pretrain": "procedural none", "freeze": "0 3 all", "encoder": "retrain", "folds": 1}
    experiment({"cnn": TINY_CNN}, device=device, **values)
    exp = experiment.work / "exp"
    start = ConvNetwork.load(exp / "pretrain/cnn_procedural/retrained")
    for freeze, kept in {"0": 0, "3": 3, "all": 5}.items():
        model = load_model(exp / f"cnn_retrained/procedural_freeze{freeze}_shotsall/fold1_repeat1/model")
        stages = zip(model.primary.network.stages, start.stages, strict=True)
        same = [all(map(torch.equal, mine.state_dict().values(), old.state_dict().values())) for mine, old in stages]
        assert same == [True] * kept + [False] * (5 - kept)
        assert model.classes[posterior(model, tone(900, seed=77)).argmax()] == "mid"
    assert len(results(experiment.work)) == 6


@pytest.mark.slow
def test_the_default_beats_the_forest_on_development_clips(corpora, experiment):
    experiment({"models": ["cnn"]}, data=corpora / "esc40-dev/labels.csv", shots=2, folds="1 2")
    cnn, forest = (
        np.mean([float(r["cer"]) for r in results(experiment.work, name)]) for name in ("results", "baseline")
    )
    assert cnn < 40 < 60 < forest


@pytest.mark.parametrize("depths", [None, (1, 0, 3, 0, 1)])
def test_short_margins_give_the_embedding_of_full_ones(depths):
    encoder, rng = ProceduralEncoder.load(), np.random.default_rng(0)
    if depths:
        shape = encoder.network.shape.model_copy(update={"depths": depths, "channels": (4, 4, 8, 8, 8)})
        encoder = ProceduralEncoder(ConvNetwork(EncoderDescription(shape=shape)).eval())
    sounds = [rng.standard_normal(count, np.float32) for count in (2, *rng.integers(50, 9000, 6))]
    short = [encoder.embed(sound, 16_000).packed() for sound in sounds]
    encoder.silence_is_inactive = False
    torch.testing.assert_close(short, [encoder.embed(sound, 16_000).packed() for sound in sounds], atol=1e-4, rtol=0)
