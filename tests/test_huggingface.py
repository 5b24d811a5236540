"""Hugging Face encoders: small random models in folders, a stand-in for the Hub, and the published models."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import small_models
import torch
from conftest import unavailable
from helpers import RATE, tone
from small_models import saved

from fewsound.encoders.huggingface.checkpoint import MODEL_TYPES
from fewsound.encoders.huggingface.networks import NETWORKS
from fewsound.encoders.registry import resolve, restore_part
from fewsound.errors import FewsoundError

BUILDERS = [small_models.whisper, small_models.wav2vec2, small_models.ast, small_models.clap, small_models.fused_clap]
pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filter")


def noise(length, seed=0):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, length).astype(np.float32)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="module", params=BUILDERS, ids=lambda build: build.__name__)
def small(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model, extractor = saved(request.param, folder)
    return SimpleNamespace(model=model, extractor=extractor, encoder=resolve(folder)[0], kind=request.param.__name__)


@pytest.fixture
def folder(tmp_path):
    saved(small_models.whisper, tmp_path / "whisper")
    return tmp_path / "whisper"


def test_every_supported_type_has_a_network():
    assert set(MODEL_TYPES) == set(NETWORKS)


@torch.no_grad()
def test_the_network_agrees_with_the_whole_model(small):
    network, model = small.encoder.network, small.model
    sound = noise(network.longest if small.kind == "whisper" else network.rate // 2)
    inputs = small.extractor(sound, sampling_rate=network.rate, return_tensors="pt")
    if small.kind == "whisper":
        states = model.model.encoder(**inputs, output_hidden_states=True).hidden_states
        expected, found = [states[1][0], states[2][0]], network(sound)
        found[-1] = model.model.encoder.layer_norm(found[-1])
    elif small.kind == "wav2vec2":
        states = model(**inputs, output_hidden_states=True).hidden_states
        expected, found = [states[number][0] for number in network.layers], network(sound)
    elif small.kind == "ast":
        expected, found = [model.base_model(**inputs).pooler_output], network(sound)
    else:
        features = model.get_audio_features(inputs["input_features"].float(), is_longer=torch.tensor([[False]]))
        expected, found = [features.pooler_output], network(sound)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert sum(map(torch.numel, network.parameters())) < sum(map(torch.numel, model.parameters()))


def test_clips_of_any_length_and_silence_give_finite_values(small):
    encoder = small.encoder
    longest = encoder.network.longest
    for sound in (noise(1), noise(399), np.zeros(500, "f"), noise(longest), noise(2 * longest + 1)):
        embedding = encoder.embed(sound, encoder.rate)
        assert embedding.values.shape == (encoder.size,)
        assert embedding.packed().isfinite().all()
    assert sum(block.coarse_weight for block in encoder.blocks) == pytest.approx(1)
    assert sum(block.fine_weight for block in encoder.blocks) == pytest.approx(1)


def test_the_end_of_a_long_clip_counts(small):
    encoder = small.encoder
    start = noise(encoder.network.longest)
    one, other = (encoder.embed(np.append(start, tone(pitch, 1)), encoder.rate).values for pitch in (300, 3000))
    assert not torch.allclose(one, other, atol=1e-3)


def test_gain_and_digital_silence_change_nothing(small):
    sound = noise(small.encoder.rate // 2)
    plain, changed = (small.encoder.embed(x, small.encoder.rate) for x in (sound, np.pad(sound, 999) / 1000))
    torch.testing.assert_close(changed.values, plain.values, atol=2e-3, rtol=0)
    assert plain.statistics.level_db - changed.statistics.level_db == pytest.approx(60, abs=0.01)


def test_threads_share_an_encoder(small):
    sounds = [noise(2000 + 900 * seed, seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda sound: small.encoder.embed(sound, RATE).values, sounds))
    torch.testing.assert_close(together, [small.encoder.embed(sound, RATE).values for sound in sounds])


def test_loading_prints_nothing_and_leaves_the_seed(folder, capfd):
    capfd.readouterr()
    state = torch.get_rng_state()
    resolve(folder)
    assert tuple(capfd.readouterr()) == ("", "")
    assert torch.equal(state, torch.get_rng_state())


def test_shards_give_the_same_encoder(folder, tmp_path):
    saved(small_models.whisper, tmp_path / "shards", max_shard_size="20KB")
    shards = list((tmp_path / "shards").glob("*.safetensors"))
    whole, sharded = (encoder.embed(noise(4000), RATE).values for encoder in resolve([folder, tmp_path / "shards"]))
    assert len(shards) > 1
    assert torch.equal(whole, sharded)
    shards[0].unlink()
    with pytest.raises(FewsoundError, match=f"incomplete: {shards[0].name}"):
        resolve(tmp_path / "shards")


def test_a_stored_folder_must_be_unchanged_and_may_move(folder, tmp_path):
    (encoder,) = resolve(folder)
    description = json.loads(json.dumps(encoder.description()))
    assert encoder.weights() == {}
    assert torch.equal(
        restore_part("huggingface", description, {}).embed(noise(900), RATE).values,
        encoder.embed(noise(900), RATE).values,
    )
    moved = folder.rename(tmp_path / "moved")
    with pytest.raises(FewsoundError, match="does not exist"):
        restore_part("huggingface", description, {})
    assert (
        restore_part("huggingface", description, {}, resolve(moved)).description()["revision"]
        == description["revision"]
    )
    saved(small_models.whisper, folder, seed=1)
    with pytest.raises(FewsoundError, match="has changed"):
        restore_part("huggingface", description, {})


def test_settings_that_name_code_or_other_files_are_ignored(folder):
    expected = resolve(folder)[0].embed(noise(900), RATE).values
    (folder / "custom.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    code = {"auto_map": dict.fromkeys(["AutoConfig", "AutoModel", "AutoFeatureExtractor"], "custom.Model")}
    others = {"transformers_weights": "other.bin", "quantization_config": {"quant_method": "none"}}
    edit(folder / "config.json", _attn_implementation_internal="none", **code, **others)
    edit(folder / "preprocessor_config.json", **code)
    assert torch.equal(resolve(folder)[0].embed(noise(900), RATE).values, expected)
    assert not (folder / "ran").exists()


def as_pickle(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")


def as_listed_pickle(folder):
    as_pickle(folder)
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "pytorch_model.bin"}}')


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (as_pickle, "are pickles that can run code"),
        (as_listed_pickle, "must list safetensors files"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "is damaged"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "has no preprocessor_config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json .* is damaged"),
        (lambda folder: edit(folder / "config.json", model_type="bert"), "of type 'bert'; the supported"),
        (lambda folder: edit(folder / "config.json", encoder_layers=3), "do not fit its config.json"),
        (lambda folder: edit(folder / "config.json", d_model=32), "do not fit its config.json"),
        (lambda folder: edit(folder / "preprocessor_config.json", feature_size=40), "cannot load the encoder"),
    ],
)
def test_a_bad_folder_is_explained(folder, damage, message):
    damage(folder)
    with pytest.raises(FewsoundError, match=message):
        resolve(folder)


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setattr("fewsound.encoders.huggingface.checkpoint.find_spec", lambda name: None)
    with pytest.raises(FewsoundError, match=r"needs the transformers package.*\[huggingface\]"):
        resolve("openai/whisper-base")


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """Stands in for the download of owner/model, whose files are those of `folder`, into an empty cache."""
    from huggingface_hub import errors

    state = SimpleNamespace(head="a" * 40, failure=None, asked=[], cache=tmp_path / "cache")

    def download(name, file, revision=None):
        state.asked.append(file)
        if failure := state.failure or (not (folder / file).exists() and errors.RemoteEntryNotFoundError):
            raise failure.__new__(failure)
        commit, repository = (
            state.head if revision in (None, "main") else revision,
            state.cache / "models--owner--model",
        )
        for part in (repository / "snapshots" / commit, repository / "refs"):
            part.mkdir(parents=True, exist_ok=True)
        (repository / "refs/main").write_text(state.head)
        return str(shutil.copy(folder / file, repository / "snapshots" / commit))

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(state.cache))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return state


def test_a_name_is_pinned_to_its_commit_and_then_needs_no_network(hub, folder):
    (first,) = resolve("owner/model")
    assert (first.description()["name"], first.description()["revision"]) == ("owner/model", "a" * 40)
    saved(small_models.whisper, folder, seed=1)
    hub.head = "b" * 40
    assert resolve("owner/model@main")[0].description()["revision"] == "b" * 40
    hub.asked.clear()
    restored = restore_part("huggingface", first.description(), {})
    assert torch.equal(restored.embed(noise(900), RATE).values, first.embed(noise(900), RATE).values)
    assert resolve("hf:owner/model")[0].description()["revision"] == "b" * 40
    assert hub.asked == []


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("RepositoryNotFoundError", "neither a folder nor a model"),
        ("GatedRepoError", "is gated"),
        ("RevisionNotFoundError", "has no revision c+ "),
        ("LocalEntryNotFoundError", "at revision c+ is not in the local Hugging Face cache"),
    ],
)
def test_a_failed_download_is_explained(hub, failure, message):
    from huggingface_hub import errors

    description = resolve("owner/model")[0].description() | {"revision": "c" * 40}
    hub.failure = getattr(errors, failure)
    with pytest.raises(FewsoundError, match=message):
        restore_part("huggingface", description, {})


def test_pickles_and_the_weights_of_other_architectures_are_not_downloaded(hub, folder):
    as_pickle(folder)
    with pytest.raises(FewsoundError, match="are pickles"):
        resolve("owner/model")
    assert "pytorch_model.bin" not in hub.asked
    hub.asked.clear()
    edit(folder / "config.json", model_type="bert")
    with pytest.raises(FewsoundError, match="of type 'bert'"):
        resolve("owner/model")
    assert hub.asked == ["config.json"]


def test_a_mistyped_folder_is_not_looked_up_on_the_hub(hub, folder, monkeypatch):
    monkeypatch.chdir(folder.parent.parent)
    typed = f"{folder.parent.name}/wisper"
    with pytest.raises(FewsoundError, match=f"no encoder or folder {typed}. Did you mean '.*/whisper'.*hf:{typed}"):
        resolve(typed)
    with pytest.raises(FewsoundError, match="no encoder or folder owner/model"):
        resolve(Path("owner/model"))
    assert hub.asked == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"])
def test_a_published_model_tells_tones_from_noise(name):
    small_models.library()
    try:
        (encoder,) = resolve(name)
    except FewsoundError as error:
        if "could not be downloaded" not in str(error):
            raise
        unavailable("hub")
    sounds = [tone(440, 1, seed=1), tone(450, 0.8, seed=2), noise(RATE, 1), noise(RATE * 3 // 4, 2)]
    values = torch.stack([encoder.embed(sound, RATE).values for sound in sounds])
    assert torch.cdist(values, values).argsort(1)[:, 1].tolist() == [1, 0, 3, 2]
    assert torch.equal(restore_part("huggingface", encoder.description(), {}).embed(sounds[0], RATE).values, values[0])
