"""The novelty score, alarms from normal sound alone, and the use of level."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch

from fewsound.audio import resample
from fewsound.data.clip import Clip
from fewsound.detection.anomalies import AnomalyDetector, judge_clip
from fewsound.detection.events import Continuation
from fewsound.detection.normal import NormalProfile, fit_normal, summarise_clip
from fewsound.encoders.embedding import Block, Embedding, Statistics
from fewsound.encoders.foreign import foreign_embeddings
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.encoders.procedural.network import ConvNetwork
from fewsound.errors import FewsoundError
from fewsound.heads.classifier import NOVELTY_THRESHOLD
from fewsound.heads.novelty import NoveltyHead
from fewsound.heads.novelty_fit import fit_novelty
from fewsound.heads.novelty_one_class import fit_one_class
from fewsound.heads.ridge import Ridge

RATE, SIZE = 16000, 60
ENCODER = ProceduralEncoder.load()
BLOCKS = [Block("coarse", 40, 1, 0), Block("fine", 20, 0, 1)]
NO_FOREIGN = torch.full((1, SIZE), torch.nan)


def hum(seed, seconds=1.0, pitch=120):
    """A machine: harmonics of a pitch that varies a little, in noise."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    pitch *= 1 + 0.002 * rng.normal()
    tones = sum(np.sin(2 * np.pi * pitch * n * time + rng.uniform(0, 7)) / n for n in range(1, 7))
    return (0.03 * tones + 0.01 * rng.normal(size=len(time))).astype(np.float32)


def whine(samples, start=0.0, end=np.inf):
    time = np.arange(len(samples)) / RATE
    return (samples + 0.03 * np.sin(2 * np.pi * 3000 * time) * ((start <= time) & (time < end))).astype(np.float32)


def named(labels):
    return [Clip(f"c{n}", f"{label}/{n}.wav", f"g{n}", label, digest=f"d{n}") for n, label in enumerate(labels)]


def fitted(sounds, order=slice(None), clips=None):
    clips, sounds = (clips or named(["ok"] * len(sounds)))[order], sounds[order]
    embeddings = Embedding.stack([ENCODER.embed(sound, RATE) for sound in sounds])
    return fit_normal(embeddings, [summarise_clip(ENCODER, sound, RATE) for sound in sounds], clips, ENCODER.blocks)


@cache
def machine():
    return fitted([hum(seed) for seed in range(12)])


def judged(fit, samples):
    return judge_clip(ENCODER, fit.head, fit.profile, samples, RATE)


def detected(fit, samples, cuts=(), rate=RATE, threshold=None):
    detector = AnomalyDetector(ENCODER, fit.head, fit.profile, rate, threshold)
    return [event for block in np.split(samples, cuts) for event in detector.push(block)] + detector.finish()


def points(generator, centres, levels=0.0, level_spread=10.0):
    """Embeddings [clips, variants] around `centres`."""
    values = (centres + torch.randn(centres.shape, generator=generator))[:, None].expand(-1, 3, -1)
    level_db = (levels + level_spread * torch.randn(len(centres), generator=generator))[:, None].expand(-1, 3)
    return Embedding(values, Statistics(*[torch.ones_like(level_db)] * 3, level_db))


def same_state(one, other):
    return all(torch.equal(tensor, other.state_dict()[name]) for name, tensor in one.state_dict().items())


def test_one_class_accepts_new_normal_clips_and_says_where_a_fault_is():
    fit = machine()
    assert sum(judged(fit, hum(seed)).novelty > fit.head.threshold for seed in range(100, 110)) <= 1
    novelty, differences = judged(fit, np.pad(whine(hum(100), 0.4, 0.7), (RATE // 2, 0)))
    assert novelty > fit.head.threshold
    first = differences[0]
    assert first.low_hz < 3000 < first.high_hz < first.low_hz + 700 and first.decibels > 10
    assert (first.start, first.end) == pytest.approx((0.9, 1.2), abs=0.12)
    assert "louder" in str(first)
    assert judged(fit, np.zeros(RATE, np.float32)).novelty == 1
    assert fit.false_alarms.low <= fit.false_alarms.value <= fit.false_alarms.high
    assert fit.profile.is_continuous and not fit.odd


def test_a_steady_level_is_used_and_an_unsteady_one_is_not():
    steady, unsteady = machine(), fitted([hum(seed) * 10 ** (-(seed % 4) / 2) for seed in range(8)])
    assert steady.head.uses_level and "level is steady" in list(steady.remarks())[1]
    louder = judged(steady, 4 * hum(100))
    assert louder.novelty > steady.head.threshold
    assert louder.differences[0].decibels == pytest.approx(12, abs=3)
    assert not unsteady.head.uses_level and "gain changes nothing" in list(unsteady.remarks())[1]
    assert judged(unsteady, 8 * hum(100)).novelty == pytest.approx(judged(unsteady, hum(100) / 64).novelty, abs=1e-3)


@pytest.mark.parametrize("fault", [whine, lambda samples: 8 * samples], ids=["whine", "level"])
def test_an_odd_clip_is_named_and_does_not_hide_its_fault(fault):
    fit = fitted([*(hum(seed) for seed in range(9)), fault(hum(9))])
    (warning,) = fit.warnings()
    assert warning.startswith("ok/9.wav is unlike")
    assert judged(fit, fault(hum(100))).novelty > fit.head.threshold


def test_the_order_and_the_names_of_normal_clips_change_nothing():
    sounds = [hum(seed, 0.3) for seed in range(6)]
    renamed = [replace(clip, id=f"x{9 - n}", group=f"y{9 - n}") for n, clip in enumerate(named(["ok"] * 6))]
    one, other = fitted(sounds), fitted(sounds, slice(None, None, -1), renamed)
    assert same_state(one.head, other.head) and same_state(one.profile, other.profile)


def test_too_little_normal_sound_is_refused():
    with pytest.raises(FewsoundError, match="at least 3 different clips"):
        fitted([hum(0), hum(1)])
    with pytest.raises(FewsoundError, match="found 1 different clip"):
        fitted([hum(0)] * 3, clips=[replace(clip, digest="same") for clip in named(["ok"] * 3)])


def knock(seed, pitch=400):
    return hum(seed, 0.5, pitch) * np.exp(-np.arange(RATE // 2, dtype="f") / 400)


def knocking(seed, pitches):
    """A knock about every 1.3 s, in faint noise."""
    rng = np.random.default_rng(seed)
    sound = np.concatenate([np.pad(knock(rng, pitch), (rng.integers(11000, 15000), 0)) for pitch in pitches])
    return (sound + 1e-4 * rng.normal(size=len(sound))).astype(np.float32)


def test_a_model_of_cut_hits_judges_clips_and_refuses_streams():
    fit = fitted([knock(seed) for seed in range(8)])
    assert judged(fit, knock(100)).novelty <= fit.head.threshold < judged(fit, knock(100, 550)).novelty
    with pytest.raises(FewsoundError, match=r"separate short sounds.*use classify"):
        detected(fit, knocking(0, [400] * 3))


@pytest.mark.slow
def test_a_recording_of_hits_teaches_their_pauses_too():
    fit = fitted([knocking(0, [400] * 45)])
    events = detected(fit, knocking(1, [400] * 10 + [550] * 3 + [400] * 5))
    assert (events[0].start, events[-1].end) == pytest.approx((13.5, 17), abs=1.5)


@pytest.mark.slow
def test_what_stands_out_in_most_recordings_is_not_left_out():
    recordings = [whine(hum(seed, 20), 18) for seed in range(3)]
    fit = fitted(recordings)
    assert not fit.odd
    assert [odd.name for odd in fitted([recordings[0], hum(1, 20), hum(2, 20)]).odd] == ["ok/0.wav at 18 to 20 s"]
    assert not any("another day" in remark for remark in fit.remarks())


def test_one_long_recording_is_enough_and_a_fault_in_it_is_placed():
    recording = hum(0, 64)
    fit = fitted([whine(recording[: 40 * RATE], 10, 12)])
    assert [example.name for example in fit.odd] == ["ok/0.wav at 10 to 12 s"]
    assert any("another day" in remark for remark in fit.remarks())
    later = recording[-20 * RATE :]
    assert judged(fit, later[: 6 * RATE]).novelty <= fit.head.threshold
    novelty, differences = judged(fit, whine(later[: 8 * RATE], 5, 5.5))
    assert novelty > fit.head.threshold and differences[0].start == pytest.approx(5, abs=0.3)


def test_block_sizes_change_nothing_in_a_stream():
    sound = resample(whine(hum(200, 7), 3, 4.5), RATE, 22050)
    (event,) = whole = detected(machine(), sound, rate=22050)
    assert (event.start, event.end) == pytest.approx((3, 4.5), abs=0.7)
    assert event.label == "unknown" and event.differences[0].low_hz < 3000 < event.differences[0].high_hz
    cuts = np.sort(np.random.default_rng(0).integers(len(sound), size=200))
    assert detected(machine(), sound, [0, 0, 1, *cuts], 22050) == whole


def test_a_lasting_fault_is_reported_while_it_lasts_in_abutting_pieces():
    detector = AnomalyDetector(ENCODER, machine().head, machine().profile, RATE)
    (first,) = detector.push(whine(hum(200, 5)))
    events = [first, *detector.push(whine(hum(201, 1.1))), *detector.finish()]
    assert [isinstance(event, Continuation) for event in events] == [False, True]
    assert (events[0].start, events[-1].end) == (0, 6.1)
    assert all(one.end == other.start for one, other in pairwise(events))
    assert detector.finish() == []


def test_a_stream_takes_integers_and_channels_and_survives_a_bad_block():
    integers = (whine(hum(200, 1.5)) * 32768).astype(np.int16)
    detector = AnomalyDetector(ENCODER, machine().head, machine().profile, RATE)
    for block in ([np.nan], np.zeros(9, np.uint8), "sound"):
        with pytest.raises(FewsoundError):
            detector.push(block)
    events = detector.push(np.stack([integers] * 2, 1)) + detector.finish()
    assert events and events == detected(machine(), integers / 32768)
    with pytest.raises(FewsoundError, match="stream is finished"):
        detector.push(integers)
    with pytest.raises(FewsoundError, match=r"rate must be .* not 16$"):
        detected(machine(), integers, rate=16)


def test_short_streams_and_extreme_thresholds():
    assert [(event.start, event.end) for event in detected(machine(), whine(hum(200, 0.5)))] == [(0, 0.5)]
    assert detected(machine(), whine(hum(200, 2)), threshold=1) == []
    assert [(event.start, event.end) for event in detected(machine(), hum(200, 2), threshold=0)] == [(0, 2)]
    for threshold in (97, np.nan, "0.9"):
        with pytest.raises(FewsoundError, match="from 0 to 1"):
            detected(machine(), hum(200), threshold=threshold)


@pytest.mark.slow
def test_minutes_of_normal_sound_raise_no_alarm():
    recording = hum(0, 360)
    assert detected(fitted([recording[: 60 * RATE]]), recording[60 * RATE :]) == []


def test_the_default_threshold_keeps_its_promise_on_average():
    generator, alarms = torch.Generator().manual_seed(0), []
    for _ in range(30):
        normal = points(generator, torch.zeros(112, SIZE))[:, 0]
        head = fit_one_class(normal[:12], torch.arange(12), BLOCKS).head
        alarms.append(head(normal[12:]) > head.threshold)
    assert 0.005 < torch.cat(alarms).float().mean() < 0.05


def test_several_classes_keep_most_known_clips_in_any_order():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(40) % 4
    centres, clips = 2 * torch.randn(8, SIZE, generator=generator), named(map(str, labels.tolist()))
    train = points(generator, centres[labels])
    head = fit_novelty(train, clips, BLOCKS, NO_FOREIGN)
    known, foreign = (head(points(generator, centres[first + labels.repeat(10)])[:, 0]) for first in (0, 4))
    assert (known <= head.threshold).float().mean() > 0.8 and (foreign > head.threshold).all()
    order = torch.randperm(40, generator=generator)
    assert same_state(head, fit_novelty(train[order], [clips[n] for n in order], BLOCKS, NO_FOREIGN))


def test_generated_sounds_are_stored_for_the_shipped_encoder_alone():
    foreign = foreign_embeddings(ENCODER)
    assert foreign[0].isfinite().sum() == sum(block.size for block in ENCODER.blocks if block.coarse_weight)
    assert foreign_embeddings(ProceduralEncoder(ConvNetwork(ENCODER.network.description).eval())).isnan().all()
    train = Embedding.stack([ENCODER.embed_variants(hum(0, 0.5, pitch), RATE) for pitch in (120, 700)])
    head = fit_novelty(train, named("ab"), ENCODER.blocks, foreign)
    click = np.random.default_rng(0).normal(size=RATE) * np.exp(-np.arange(RATE) / 300)
    tests = Embedding.stack([ENCODER.embed(sound.astype("f"), RATE) for sound in (hum(1, 0.5), click, 0 * click)])
    assert (head(tests) > head.threshold).tolist() == [False, True, True]


def test_heads_return_from_their_state_and_refuse_another():
    fit = machine()
    assert same_state(fit.head, NoveltyHead.from_state(fit.head.state_dict()))
    assert same_state(fit.profile, NormalProfile.from_state(fit.profile.state_dict()))
    for state in ({}, fit.head.state_dict() | {"distance.means": torch.zeros(())}):
        with pytest.raises(FewsoundError, match="does not fit"):
            NoveltyHead.from_state(state)


def test_a_classifier_alone_gives_a_novelty_that_agrees_with_its_threshold():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(12) % 3
    centres = torch.randn(3, SIZE, generator=generator)
    head = Ridge(points(generator, centres[labels]), named(map(str, labels.tolist())), BLOCKS).fit()
    tests = points(generator, centres[labels.repeat(9)])[:, 0]
    scores = head.in_distribution_score(tests)
    for head.threshold in (scores[0], scores[0].nextafter(torch.tensor(9.0))):
        assert torch.equal(head.novelty(tests) > NOVELTY_THRESHOLD, scores < head.threshold)


def level_task(seed, kinds, levels, level_spread):
    """A head for classes that sound like `kinds` and have `levels`, with test clips and their labels."""
    generator, labels = torch.Generator().manual_seed(seed), torch.arange(8 * len(kinds)) % len(kinds)
    centres, levels = torch.randn(len(kinds), SIZE, generator=generator)[kinds], torch.tensor(levels)
    train, test = (points(generator, centres[labels], levels[labels], level_spread) for _ in range(2))
    return Ridge(train, named(map(str, labels.tolist())), BLOCKS).fit(), test[:, 0], labels


def amplified(embeddings, decibels):
    statistics = embeddings.statistics
    return Embedding(embeddings.values, statistics._replace(level_db=statistics.level_db + decibels))


@pytest.mark.parametrize("seed", range(3))
def test_the_level_tells_apart_only_the_classes_that_need_it(seed):
    head, test, labels = level_task(seed, [0, 0, 1], [60.0, 72.0, 90.0], 1.0)
    assert head.level.class_sets == [[0, 1]]
    assert torch.equal(head(test).argmax(1)[labels < 2], labels[labels < 2])
    assert "loud is 1" in next(head.level.remarks(["soft", "loud", "other"]))
    assert torch.allclose(head(test).softmax(1)[:, 2], head(amplified(test, 20)).softmax(1)[:, 2], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kinds", "levels"), [([0, 1], [60.0, 90.0]), ([0, 0], [60.0, 62.0])])
def test_gain_changes_nothing_if_the_level_is_not_needed_or_does_not_help(seed, kinds, levels):
    head, test, _ = level_task(seed, kinds, levels, 3.0)
    assert torch.equal(head(test), head(amplified(test, 20)))


@pytest.mark.slow
def test_the_heads_export_to_onnx(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    classifier, test, labels = level_task(0, [0, 0, 1], [60.0, 72.0, 90.0], 1.0)
    train = Embedding.stack([test] * 3).packed().transpose(0, 1)
    several = fit_novelty(Embedding.from_packed(train), named(map(str, labels.tolist())), BLOCKS, NO_FOREIGN)
    one = fit_one_class(test[labels == 0], torch.arange(8), BLOCKS).head

    class Heads(torch.nn.ModuleList):
        def forward(self, packed):
            embeddings = Embedding.from_packed(packed)
            return *(head(embeddings) for head in self), self[0].novelty(embeddings)

    heads, packed = Heads([classifier, several, one]).eval(), test.packed()
    torch.onnx.export(heads, (packed[:2],), tmp_path / "heads.onnx", dynamic_shapes=({0: "batch"},), verbose=False)
    outputs = onnxruntime.InferenceSession(tmp_path / "heads.onnx").run(None, {"packed": packed.numpy()})
    for output, expected in zip(outputs, heads(packed), strict=True):
        assert output == pytest.approx(expected.numpy(), abs=1e-3)
