"""The streaming detector: its examples, its fit, and the events that it gives."""

import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import KNOCKS, RATE, knock, tone
from hypothesis import given, settings
from hypothesis import strategies as st

from fewsound import audio
from fewsound.detection import scorers
from fewsound.detection.chunks import Chunker
from fewsound.detection.confidence import length_odds
from fewsound.detection.detector import Detector, detect_blocks
from fewsound.detection.envelopes import running_max, runs
from fewsound.detection.events import Continuation, Event
from fewsound.detection.examples import MOST_EXAMPLES, excerpts_of, make_example, usable_examples
from fewsound.detection.head import DetectorHead
from fewsound.detection.proposals import loud_runs
from fewsound.detection.training import fit_detector, undetectable_classes
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.errors import FewsoundError
from fewsound.model.encoder_model import EncoderModel
from fewsound.synthesis.noise import sloped_noise

ENCODER = ProceduralEncoder.load()
STORED = Path(__file__).parent / "stored" / "shipped-0.3.0"


def noise(seconds, level=0.002, seed=0, slope=0.5):
    return (level * sloped_noise(round(seconds * RATE), slope, np.random.default_rng(seed))).astype(np.float32)


def chirp(low, high, seconds=0.03):
    hertz = np.linspace(low, high, round(seconds * RATE))
    return (0.2 * np.sin(2 * np.pi * hertz.cumsum() / RATE) * np.hanning(len(hertz)) ** 0.3).astype(np.float32)


def scene(seconds, *planted):
    samples = noise(seconds)
    for start, sound in planted:
        samples[round(start * RATE) :][: len(sound)] += sound
    return samples


class Fitted:
    def __init__(self, clips, extra=()):
        self.classes = list(clips)
        self.examples = [(make_example(ENCODER, clip, RATE), n) for n, own in enumerate(clips.values()) for clip in own]
        self.examples += extra
        self.head = self.fit(self.examples)

    def fit(self, examples):
        groups = [str(int(example.sum())) for example, _ in examples]
        return fit_detector(ENCODER, *zip(*examples, strict=True), groups, self.classes)

    def detector(self, rate=RATE, threshold=None):
        return Detector(JoinedEncoder(ENCODER), None, self.head, self.classes, rate, threshold)

    def detect(self, samples, rate=RATE, threshold=None):
        return list(detect_blocks(self.detector(rate, threshold), [samples]))


def starts(events):
    return [(event.label, pytest.approx(event.start, abs=0.06)) for event in events]


@pytest.fixture(scope="module")
def model():
    """Short classes, lasting ones and a background."""
    clips = {label: [knock(hertz, seed) for seed in range(4)] for label, hertz in KNOCKS.items()}
    clips["drone"] = [tone(250 + 3 * seed, 3, seed=seed) for seed in range(3)]
    clips["hiss"] = [noise(3, 0.1, seed, slope=0) for seed in range(3)]
    clips["Background"] = [tone(700 + 3 * seed, 3, seed=seed) for seed in range(3)]
    return Fitted(clips)


PLANTED = [("low", 0), ("mid", 2.5), ("mid", 3.4), ("high", 5.7), ("low", 7.6)]
KNOCKING = scene(8, *((start, knock(KNOCKS[label], 100 + n)) for n, (label, start) in enumerate(PLANTED)))


@pytest.mark.parametrize("rate", [RATE, 44100])
def test_events_are_found_once_and_on_time(model, rate):
    events = model.detect(audio.resample(KNOCKING, RATE, rate), rate)
    assert starts(events) == PLANTED
    assert all(0.1 < event.end - event.start < 0.5 and event.end <= 8 for event in events)


def test_gain_and_a_constant_offset_change_nothing(model):
    assert starts(model.detect(0.02 * KNOCKING + 0.05)) == PLANTED


@settings(max_examples=6, deadline=None)
@given(st.lists(st.integers(0, 8 * 22050), max_size=30))
def test_the_sizes_of_the_blocks_change_nothing(model, cuts):
    samples = audio.resample(KNOCKING, RATE, 22050)
    events = detect_blocks(model.detector(22050, 0), np.split(samples, sorted(cuts)))
    assert list(events) == model.detect(samples, 22050, 0)


def test_a_short_event_comes_within_two_seconds(model):
    detector, delays = model.detector(), []
    for number, block in enumerate(np.split(np.concatenate([KNOCKING, noise(3)]), 220), 1):
        delays += [number / 20 - event.end for event in detector.push(block)]
    assert len(delays) == len(PLANTED) and max(delays) < 2
    assert detector.finish() == []
    with pytest.raises(FewsoundError, match="finished"):
        detector.push(noise(1))


def test_the_threshold_only_filters(model):
    samples = 0.1 * KNOCKING + noise(8, 0.01, 5)
    everything = model.detect(samples, threshold=0)
    middle = sorted(event.confidence for event in everything)[len(everything) // 2]
    assert model.detect(samples, threshold=middle) == [event for event in everything if event.confidence >= middle]


@pytest.mark.parametrize("threshold", [-0.1, 1.5, float("nan"), "high"])
def test_a_threshold_outside_the_range_is_refused(model, threshold):
    with pytest.raises(FewsoundError, match="from 0 to 1"):
        model.detector(threshold=threshold)


def test_overlapping_sounds_of_two_classes_give_two_events(model):
    events = model.detect(scene(4, (1.5, knock(KNOCKS["low"], 50)), (1.56, knock(KNOCKS["high"], 51))))
    assert sorted(event.label for event in events) == ["high", "low"]


DROPOUTS = np.concatenate([np.concatenate([noise(7, 0.0005, seed, slope=0), np.zeros(3 * RATE)]) for seed in range(2)])


@pytest.mark.parametrize(
    "samples", [np.zeros(0), np.zeros(1), np.zeros(5 * RATE), noise(12), DROPOUTS, tone(703, 8, seed=9)]
)
def test_silence_dropouts_and_the_background_class_give_no_event(model, samples):
    assert model.detect(samples) == []


def test_a_state_is_reported_while_it_lasts_and_is_one_event_in_a_file(model):
    samples = scene(50, (5, 0.5 * tone(253, 40, seed=9)), (20, knock(KNOCKS["high"], 70)))
    drone, hit = model.detect(samples)
    assert (drone.label, drone.start, drone.end) == ("drone", pytest.approx(5, abs=0.2), pytest.approx(45, abs=0.2))
    assert starts([hit]) == [("high", 20)]
    detector = model.detector()
    heard = [(second, e) for second, block in enumerate(np.split(samples, 50), 1) for e in detector.push(block)]
    times, pieces = zip(*((second, event) for second, event in heard if event.label == "drone"), strict=True)
    assert times[0] <= 12 and max(np.diff(times)) <= 11
    assert [isinstance(piece, Continuation) for piece in pieces] == [False] + [True] * (len(pieces) - 1)
    assert all(earlier.end == later.start for earlier, later in pairwise(pieces))
    assert (pieces[0].start, pieces[-1].end) == (drone.start, drone.end)


def test_the_events_before_a_damaged_end_come_before_the_error(model):
    def blocks():
        yield KNOCKING
        raise FewsoundError("truncated")

    events = []
    with pytest.raises(FewsoundError, match="truncated"):
        events.extend(detect_blocks(model.detector(), blocks()))
    assert starts(events) == PLANTED


def test_any_listener_s_events_are_put_in_order_and_joined():
    class Scripted:
        def push(self, events):
            return events

        def finish(self):
            return [Continuation(80, 100, "hum", 1.0)]

    pushes = [[Event(5, 6, "tap", 0.9)], [Event(0, 20, "hum", 0.5)]]
    for start in (20, 40, 60):
        pushes += [[Event(start + 5, start + 6, "tap", 0.9)], [Continuation(start, start + 20, "hum", 1.0)]]
    taps = [Event(start, start + 1, "tap", 0.9) for start in (5, 25, 45, 65)]
    assert list(detect_blocks(Scripted(), pushes)) == [Event(0, 100, "hum", pytest.approx(0.9, abs=1e-3)), *taps]


def test_a_sound_amid_continuous_sound_is_doubtful(model):
    hit, others = (2, knock(KNOCKS["mid"], 60)), [(start, noise(0.5, 0.1, 3)) for start in (1.45, 2.35)]
    (alone,) = model.detect(scene(4, hit))
    amid = [event.confidence for event in model.detect(scene(4, hit, *others), threshold=0) if event.label == "mid"]
    assert max(amid, default=0) < alone.confidence - 0.1


def test_a_span_that_is_too_long_is_more_doubtful_than_one_that_is_too_short(model):
    profiles = model.head.events.profiles
    frames = (profiles.log_frames[0] + torch.tensor([0, -2, 2]) * profiles.log_spread[0]).exp().numpy()
    usual, shorter, longer = length_odds(frames, profiles)[:, 0]
    assert usual > shorter > longer


def test_a_span_without_a_chance_is_not_scored_and_changes_no_other(model):
    scorer = scorers.HeadScorer(ENCODER, model.head)
    chunk, spans = scorer.analyse(next(Chunker(ENCODER, RATE).push(KNOCKING)))[2], [(26, 55), (20, 90)]
    both, first = (scorer.event_odds(chunk, spans, np.array([[0.0] * 3, [prior] * 3])) for prior in (2, -20))
    assert np.isfinite(both).all() and np.isneginf(first[1]).all()
    assert first[0] == pytest.approx(both[0], abs=1e-3)


def test_the_encoder_s_precision_hardly_changes_the_events(model, monkeypatch):
    samples = 0.1 * KNOCKING + noise(8, 0.002, 5)
    events = model.detect(samples)
    monkeypatch.setattr(scorers, "scanning_encoder", lambda encoder: encoder)
    exact = model.detect(samples)
    assert events and starts(events) == [(event.label, event.start) for event in exact]
    assert [event.confidence for event in events] == pytest.approx([event.confidence for event in exact], abs=0.03)


def test_loud_runs_are_proposed_apart_and_joined():
    energy = np.ones(300)
    energy[100:120] = energy[140:160] = 100
    assert dict(loud_runs(energy)) == {(99, 121): 22, (139, 161): 22, (99, 161): 44}
    assert not list(loud_runs(np.ones(300)))


def test_a_stored_head_gives_the_same_events(model):
    state = model.head.state_dict()
    detector = Detector(JoinedEncoder(ENCODER), None, DetectorHead.from_state(state), model.classes, RATE)
    assert list(detect_blocks(detector, [KNOCKING])) == model.detect(KNOCKING)
    del state["events.weight"]
    with pytest.raises(FewsoundError, match="incomplete"):
        DetectorHead.from_state(state)


def test_a_model_of_format_1_detects_with_its_classifier():
    stored, labels = EncoderModel.load(STORED / "model"), ["low", "high", "noise", "mid"]
    sounds = [audio.resample(*audio.read(str(STORED / "sounds" / f"{label}.flac")), RATE) for label in labels]
    samples = scene(14, *((1 + 3 * number, sound) for number, sound in enumerate(sounds)))
    events = detect_blocks(Detector(stored.encoder, stored.classifier, None, stored.classes, RATE), [samples])
    assert starts(events) == [("low", 1), ("high", 4), ("mid", 10)]


@pytest.mark.slow
def test_one_call_is_learnt_from_a_partly_annotated_recording():
    calls = [(1.5 + 0.7 * n, chirp(3000 + 10 * n, 4500)) for n in range(14)]
    others = [(1.8 + 0.7 * n, chirp(2500, 1200 + 10 * n)) for n in range(14)]
    samples = scene(12, *calls, *others)
    marked = [
        make_example(ENCODER, samples[round((at - 1) * RATE) :][: 2 * RATE], RATE, (1, 1.03)) for at, _ in calls[:5]
    ]
    unmarked = [make_example(ENCODER, part, RATE) for part in np.split(samples[5 * RATE :], 2)]
    model = Fitted({"call": []}, [(example, 0) for example in marked] + [(example, None) for example in unmarked])
    assert starts(model.detect(samples)) == [("call", start) for start, _ in calls]


@pytest.mark.slow
def test_syllables_of_30_ms_with_gaps_of_15_ms_are_told_apart():
    """With short classes alone, the encoder skips the steady background around the song."""
    sweeps = {"up": (2000, 3500), "down": (5000, 3000)}
    model = Fitted({label: [chirp(low + 20 * n, high) for n in range(4)] for label, (low, high) in sweeps.items()})
    song = ["up", "up", "down", "up", "down", "down", "down", "up"]
    samples = scene(6, *((1 + 0.045 * n, chirp(*sweeps[label])) for n, label in enumerate(song)))
    events = model.detect(samples, threshold=0.3)  # close neighbours make a syllable less like its lone examples
    assert events == list(detect_blocks(model.detector(threshold=0.3), np.split(samples, 60)))
    assert [event.label for event in events] == song
    assert [event.start for event in events] == pytest.approx(1 + 0.045 * np.arange(len(song)), abs=0.021)


@pytest.mark.slow
def test_the_trial_names_classes_that_cannot_be_detected_and_order_has_no_effect(model):
    assert undetectable_classes(model.head, model.classes) == {}
    clips = {label: [noise(1.2, 0.1, 10 * number + seed) for seed in range(4)] for number, label in enumerate("abc")}
    twins = Fitted(clips | {"hum": [tone(250, 1.2, seed=seed) for seed in range(4)], "mute": [np.zeros(RATE, "f")]})
    failed = set(undetectable_classes(twins.head, twins.classes))
    assert failed - set("abc") == {"mute"} and len(failed) >= 3  # one of the three noises may win all their examples
    again = twins.fit(twins.examples[::-1]).state_dict()
    assert all(torch.equal(tensor, again[key]) for key, tensor in twins.head.state_dict().items())


def test_an_example_holds_the_sound_without_the_room_around_it():
    (excerpt,) = excerpts_of(make_example(ENCODER, scene(2.3, (1, chirp(1000, 2000, 0.3))), RATE))
    assert not excerpt.lasting and excerpt.floor.any() and excerpt.frames == pytest.approx(30, abs=4)


def hum(hertz, seconds, seed=0):
    """Three harmonics, cut at a random phase without a fade."""
    angles = 2 * np.pi * (hertz * np.arange(round(seconds * RATE)) / RATE + np.random.default_rng(seed).random())
    return sum(0.2 / number * np.sin(number * angles) for number in (1, 2, 3)).astype(np.float32)


@pytest.mark.parametrize("seconds", [0.5, 1, 5])
@pytest.mark.parametrize("hertz", [100, 440, 2000])
def test_the_cuts_of_a_steady_sound_are_not_its_example(hertz, seconds):
    excerpts = excerpts_of(make_example(ENCODER, hum(hertz, seconds) + noise(seconds, 1e-4), RATE))
    assert all(excerpt.lasting == (seconds >= 1) and excerpt.frames >= 48 for excerpt in excerpts)


@pytest.mark.slow
def test_steady_tones_that_were_cut_without_a_fade_are_found():
    pitches = {"low": 300, "high": 700}
    model = Fitted({label: [hum(hertz + n, 1, n) for n in range(5)] for label, hertz in pitches.items()})
    samples = scene(13, (2, 0.5 * hum(302, 1)), (8, 0.5 * hum(702, 1)))
    assert starts(model.detect(samples)) == [("low", 2), ("high", 8)]


def test_a_click_at_the_very_start_of_a_clip_is_its_example():
    (excerpt,) = excerpts_of(make_example(ENCODER, scene(1.5, (0, chirp(1000, 4000, 0.015))), RATE))
    assert not excerpt.lasting and excerpt.frames < 8


def test_an_example_of_a_long_clip_is_small():
    example = make_example(ENCODER, noise(60, 0.1), RATE)
    assert example.nbytes < 160_000 and all(excerpt.lasting for excerpt in excerpts_of(example))


@given(st.integers(0, 80), st.integers(0, 80))
def test_an_example_that_is_left_out_stays_out_when_more_are_added(count, more):
    examples = [torch.tensor([number], dtype=torch.uint8) for number in range(count + more)]
    labels = [number % 2 for number in range(count + more)]
    before, after = usable_examples(examples[:count], labels[:count]), usable_examples(examples, labels)
    assert len(after) == min(len(examples), 2 * MOST_EXAMPLES)
    assert {index for index in after if index < count} <= set(before)


@given(st.lists(st.booleans(), max_size=60), st.integers(0, 5))
def test_runs_cover_every_active_frame_and_lie_apart(active, gap):
    spans = runs(np.array(active, bool), gap)
    assert all(any(first <= at < last for first, last in spans) for at, on in enumerate(active) if on)
    assert all(active[first] and active[last - 1] for first, last in spans)
    assert all(later[0] - earlier[1] > gap for earlier, later in pairwise(spans))


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=40), st.integers(0, 50))
def test_the_running_maximum_is_that_of_each_neighbourhood(values, reach):
    expected = [max(values[max(0, at - reach) : at + reach + 1]) for at in range(len(values))]
    assert running_max(np.array(values), reach).tolist() == expected


@pytest.mark.slow
def test_memory_does_not_grow_with_length(model):
    def peak(repeats):
        tracemalloc.start()
        assert sum(1 for _ in detect_blocks(model.detector(), [KNOCKING] * repeats)) >= 4 * repeats
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(60) < 1.2 * peak(12)
