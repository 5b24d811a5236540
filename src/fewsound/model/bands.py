"""Fitting a model's encoder to the band in which its training sound lies. docs/bands.md describes the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from heapq import nsmallest

from fewsound import audio
from fewsound.audio.spectrum import LACKING, band_text
from fewsound.data.clip import Clip, grouped
from fewsound.data.findings import Finding, note, warning
from fewsound.data.sounds import Unreadable
from fewsound.data.source import Source
from fewsound.detection.events import is_background
from fewsound.encoders.base import Prior
from fewsound.encoders.high_band import LOWEST_TOP_HZ, HighBand
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.shared_band import PASSBAND, SharedBand, shared_band
from fewsound.encoders.survey import ClipSurvey
from fewsound.encoders.view import PLAIN, RATE, TOP_HZ, View
from fewsound.encoders.view_choice import Views, choose_views
from fewsound.errors import counted
from fewsound.model.encoder_model import EncoderModel
from fewsound.threads import clip_threads

SURVEYED, SURVEYED_OF_A_CLASS = 32, 3  # clips, at least
SHORT_SECONDS, CONTEXT_SECONDS = 2, 0.1  # such a segment is surveyed with its own length and this more on each side
HIGH_BAND_SHARE, HIGH_BAND_STEP = 0.94, 1000  # the high band ends at this share of the shared one, in steps of Hz
MUCH_NARROWER = 0.75  # a band that is cut to this share of the widest is worth a note
OTHER_SCALE = 2  # views whose slowdowns differ by more than this factor hear sound differently

Rates = Mapping[Clip, float]
Surveys = Mapping[Clip, ClipSurvey]


def adapted(encoder: JoinedEncoder, source: Source) -> tuple[JoinedEncoder, list[Finding]]:
    """A new model's encoder with the views that its training clips call for, and what the user should know."""
    rates, surveys = _survey(source)
    if not surveys:  # reading the clips will name the fault
        return encoder, []
    band, encoder = shared_band(rates, surveys), with_views(encoder, rates, surveys)
    _, heard = encoder.band(0)
    return encoder, [*_on_the_limit(band, heard), *_on_strays(rates, heard)]


def clips_to_survey(clips: Sequence[Clip]) -> list[Clip]:
    """A sample with clips of every class. The order and the names of the clips have no effect."""
    classes = grouped({(clip.label, clip.digest): clip for clip in clips}.values(), "label").values()
    count = max(SURVEYED_OF_A_CLASS, -(-SURVEYED // max(1, len(classes))))
    sample = (clip for members in classes for clip in nsmallest(count, members, key=lambda clip: clip.digest))
    return sorted(sample, key=lambda clip: (clip.digest, clip.label))


def with_views(encoder: JoinedEncoder, rates: Rates, surveys: Surveys) -> JoinedEncoder:
    """`rates` has the sample rate of every training clip, and `surveys` has the `clips_to_survey`.

    Every part that works at the network's rate gets the primary view. More parts follow only if the procedural
    encoder takes part in classification.
    """
    band = shared_band(rates, surveys)
    chosen = _views(surveys, band) if encoder.primary.rate == RATE else Views(PLAIN, {})
    parts, priors = list(encoder.parts), list(encoder.priors)
    views = [chosen.primary if part.rate == RATE else PLAIN for part in parts]
    if encoder.priors[0].sounds:
        for view, weight in chosen.further.items():
            parts.append(encoder.primary)
            priors.append(Prior(*(weight * own for own in encoder.priors[0])))
            views.append(view)
        if (top := int(HIGH_BAND_SHARE * band.strict // HIGH_BAND_STEP * HIGH_BAND_STEP)) >= LOWEST_TOP_HZ:
            parts, priors, views = [*parts, HighBand(top)], [*priors, HighBand.prior], [*views, PLAIN]
    return JoinedEncoder(encoder.primary, *parts[1:], priors=priors, views=views, bandwidth=round(band.firm))


def revisited(model: EncoderModel, source: Source) -> tuple[EncoderModel, list[Finding]]:
    """The model to which the clips of `source` can be added, and how they differ from what it hears.

    Its views stay, as the earlier audio is gone. A part that it does not use yet is given up if the new clips lack
    that part's band, since the part would otherwise come into use to tell the recorders apart.
    """
    rates, surveys = _survey(source)
    if not surveys:
        return model, []
    band, old = shared_band(rates, surveys), model.encoder
    priors = [
        Prior(0, 0) if number in model.unused_parts and band.strict < LACKING * old.band(number)[1] else prior
        for number, prior in enumerate(old.priors)
    ]
    encoder = JoinedEncoder(old.primary, *old.parts[1:], priors=priors, views=old.views, bandwidth=old.bandwidth)
    findings = []
    if old.bandwidth and band.strict < LACKING * model.band[1]:
        findings.append(
            warning(
                f"the model hears {band_text(*model.band)}, and {band.narrowest.name} holds nothing above "
                f"{band.strict / 1000:.3g} kHz, so the model may learn the recorder instead of the sound. "
                "Record such clips again, or train on all clips together, which uses only the band that they share"
            )
        )
    elif _differs(wanted := _views(surveys, band).primary, old.views):
        findings.append(
            warning(
                f"the new clips call for {band_text(*wanted.band)}, and the model keeps to {band_text(*model.band)}. "
                "Train on all clips together to choose its band again"
            )
        )
    return replace(model, encoder=encoder), findings


def what_is_heard(model: EncoderModel) -> Finding:
    """The band that the model's answers depend on, and how its primary view brings that to the network."""
    encoder, view = model.encoder, model.encoder.view
    changes = [f"shifted down by {view.shift / 1000:.3g} kHz"] if view.shift else []
    changes += [f"slowed down {view.slowdown:g} times"] if view.slowdown > 1 else []
    text = f"The model hears {band_text(*model.band)}"
    if changes:
        text += f"; the network gets {band_text(*encoder.band(0))}, {' and '.join(changes)}"
    top = max(encoder.band(number)[1] for number, prior in enumerate(encoder.priors) if prior.sounds or not number)
    if model.classifier and top > model.band[1]:
        text += f". The sound above that, up to {top / 1000:.3g} kHz, did not help to tell the classes apart"
    return note(text)


def _survey(source: Source) -> tuple[Rates, Surveys]:
    def survey(_: Clip, samples: audio.Samples, rate: float) -> ClipSurvey:
        return ClipSurvey.of(samples, rate)

    clips, _ = source.measure()
    with clip_threads() as pool:
        sample = {_in_context(clip): clip for clip in clips_to_survey(clips)}
        outcomes = list(source.analyse(list(sample), survey, pool))
    readable = [(sample[outcome[0]], outcome[1]) for outcome in outcomes if not isinstance(outcome, Unreadable)]
    surveys = dict(sorted(readable, key=lambda pair: (pair[0].digest, pair[0].label)))
    bad = {outcome.clip_id for outcome in outcomes if isinstance(outcome, Unreadable)}
    return {clip: source.rate_of(clip) for clip in clips if clip.id not in bad}, surveys


def _in_context(clip: Clip) -> Clip:
    """A short segment with the sound around it, which shows what is the call and what the background."""
    if not clip.segment or clip.seconds > SHORT_SECONDS:
        return clip
    start, margin = clip.span[0], clip.seconds + CONTEXT_SECONDS
    return replace(clip, segment=(max(0, start - margin), start + clip.seconds + margin))


def _views(surveys: Surveys, band: SharedBand) -> Views:
    return choose_views([survey for clip, survey in surveys.items() if not is_background(clip.label)], band)


def _differs(wanted: View, views: Sequence[View]) -> bool:
    """Whether none of `views` hears the middle of the `wanted` band at about its scale."""
    middle = wanted.true_hz(TOP_HZ / 4)
    return not any(
        view.shift < middle < view.true_hz(TOP_HZ) and wanted.slowdown <= OTHER_SCALE * view.slowdown for view in views
    )


def _on_the_limit(band: SharedBand, heard: float) -> Iterator[Finding]:
    """A note if much of the band that some clips hold is given up for others."""
    if (limit := max(band.strict, heard)) < MUCH_NARROWER * band.widest:
        yield note(
            f"Note: some clips, such as {band.narrowest.name}, hold nothing above {band.strict / 1000:.3g} kHz. "
            f"Sound above {limit / 1000:.3g} kHz is left out, so that the model cannot learn the recorder"
        )


def _on_strays(rates: Rates, top: float) -> Iterator[Finding]:
    if strays := sorted(clip.name for clip, rate in rates.items() if PASSBAND * rate / 2 < LACKING * top):
        yield warning(
            f"the sample rate of {counted(len(strays), 'clip')}, such as {strays[0]}, is too low for the "
            f"{top / 1000:.3g} kHz that the others hold. Replace them if they are typical of their class"
        )
