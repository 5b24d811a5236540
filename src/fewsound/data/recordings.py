"""Finding the files that were cut from one recording, so that splits can keep them together.

A classifier that is tested on one part of a recording after training on another only has to recognise the recording.
Clips are linked when their samples overlap, when one continues the other, or when their backgrounds and spectra match.
Numbered file names lower the thresholds for the last two. docs/estimates.md describes the method. The thresholds were
set on the development sets of `benchmarks/recordings.py`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from fewsound.data.clip import Clip, connected_components, grouped, has_groups, natural_order
from fewsound.data.signature import (
    SIGNATURE_SIZE,
    Floats,
    Signature,
    continuity,
    shared_anchors,
    similarity,
    starts_in_mid_sound,
    texture,
)

BLOCK = 1000  # the most clips that are all compared with each other
REFERENCE_CLIPS = 300  # a sample that shows whether a background is particular to one class
SHARED_ANCHORS = 3  # clips with this many waveform hashes in common overlap
CONTINUES = 3.0  # a log likelihood ratio; a search adds the log of the number of pairs that it tries
MOST = 0.75  # a group with more than this share of a class leaves too little to train on when it is tested

# On the scale of `similarity`, where separate recordings of one class score about -5.
SAME_RECORDING, SUSPECTED, RELATED, UNRELATED = -3.0, -3.6, -4.0, -4.4
SERIES_BONUS, NEIGHBOUR_BONUS = 2.0, 1.0  # added for names in one numbered series, and for consecutive names
SETTING_WEIGHT = 3.0  # scales the penalty for clips that also match other classes, as in one room
# The margin by which the clips of one recording match each other better than they match other classes.
CONTRAST, CONTRAST_IN_ONE_SETTING = 1.0, 7.0
TEXTURE, STRONG_TEXTURE = 0.025, 0.15  # on the scale of `texture`: enough to suspect one recording, and to be sure
STEADY_FOREGROUND_DB = 5  # the most by which a steady sound rises above its own quietest part

Links = list[list[str]]  # sets of `Clip.sound`
Signatures = Mapping[str, Floats]  # by digest


def with_sources(clips: Sequence[Clip], signatures: Signatures) -> list[Clip]:
    """The clips, with `source` and `series` set for those that seem to share a recording.

    The result does not depend on the order of the clips. Clips with a group from the user are not searched, nor are
    segments of one file, which already form a group. If the user gave folds, `source` is found within each fold
    separately: fitting uses `source`, and test clips must not affect a fit.
    """
    alone = [same[0] for same in grouped(clips, "group").values() if len(same) == 1 and not has_groups(same)]
    sources = {fold: _search(same, signatures, use_names=False) for fold, same in grouped(alone, "fold").items()}
    series = _search(alone, signatures, use_names=True)
    return [
        replace(clip, source=sources.get(clip.fold, {}).get(clip.sound, ""), series=series.get(clip.sound, ""))
        for clip in clips
    ]


@dataclass(frozen=True)
class _ClassEvidence:
    """The evidence for shared recordings within one class, or within one block of a large class."""

    clips: Sequence[Clip]
    series: Sequence[list[int]]  # positions of clips with numbered names
    joins: Links  # clips that overlap or continue each other
    discounts: NDArray[np.float64]  # subtracted from each clip's similarities if it also matches other classes
    uniform: bool  # nearly all clips sound alike, as do separate recordings of one machine or instrument
    one_recording: bool  # the evidence from this class alone shows that it is one recording
    suspected: bool  # the clips share a background that other classes lack
    possible: bool  # the clips are more alike than separate recordings usually are


def _search(clips: Sequence[Clip], signatures: Signatures, use_names: bool) -> dict[str, str]:
    """Map `Clip.sound` to a recording id, for the clips that share their recording with another clip."""
    ordered = sorted(clips, key=lambda clip: (clip.digest, clip.label, clip.audio))
    distinct = list({(clip.label, clip.sound): clip for clip in ordered}.values())
    reference = distinct[:REFERENCE_CLIPS]  # in order of digest, so a random sample
    classes = [
        _examine(block, [clip for clip in reference if clip.label != label], signatures, use_names)
        for label, members in grouped(distinct, "label").items()
        for block in _blocks(members, signatures, use_names)
    ]
    # Users tend to prepare all classes in the same way, so weak evidence is accepted if many classes show it.
    certain = sum(each.one_recording for each in classes)
    suspected = sum(each.one_recording or each.suspected for each in classes)
    usual = certain >= max(2, len(classes) / 3) or suspected >= max(2, len(classes) / 2)
    links, mixed = [link for each in classes for link in each.joins], []
    for each in classes:
        if each.one_recording or (usual and each.possible):
            links.append([clip.sound for clip in each.clips])
        elif not each.uniform:
            mixed.append(each)
    for batch in _batches(mixed):
        links += _similar(batch, signatures)
    return connected_components(links)


def _unpacked(clips: Sequence[Clip], signatures: Signatures) -> Signature:
    return Signature.unpack(np.array([signatures[clip.digest] for clip in clips]).reshape(-1, SIGNATURE_SIZE))


def _blocks(clips: Sequence[Clip], signatures: Signatures, use_names: bool) -> Iterator[list[Clip]]:
    """Blocks of at most BLOCK clips, sorted by name or by background level. Consecutive blocks share one clip."""

    def order(clip: Clip) -> tuple[object, ...]:
        if use_names:
            return natural_order(clip.audio), clip.digest
        return float(Signature.unpack(signatures[clip.digest]).background.mean()), clip.digest

    ordered = sorted(clips, key=order)
    return (ordered[first : first + BLOCK] for first in range(0, len(ordered) - 1, BLOCK - 1))


def _examine(clips: Sequence[Clip], others: Sequence[Clip], signatures: Signatures, use_names: bool) -> _ClassEvidence:
    """Compare the clips of a class with each other, and with `others`, which are of other classes."""
    parts, series = _unpacked(clips, signatures), _series([clip.audio for clip in clips]) if use_names else []
    scores, most = similarity(parts, parts), MOST * len(clips)
    # How well each clip matches the closest tenth of the others. With one class, a common setting must be assumed.
    to_others = np.quantile(similarity(parts, _unpacked(others, signatures)), 0.9, 1) if others else 0 * scores[0]
    discounts = SETTING_WEIGHT * np.maximum(to_others - RELATED, 0)
    joins = _links(clips, _joins(parts, scores, discounts, series))
    clusters = _links(clips, _clusters(scores + _name_bonus(series, len(clips)), _has_background(parts)))
    uniform = _largest(joins + clusters) > most
    within, across = float(np.median(scores[np.triu_indices(len(clips), 1)])), float(np.median(to_others))
    contrast = CONTRAST if across < SUSPECTED else CONTRAST_IN_ONE_SETTING
    own_background = within > across + contrast and _are_excerpts(parts)
    own_texture = texture(parts) if own_background and len(clips) > 2 else 0  # one pair may match by chance
    return _ClassEvidence(
        clips,
        series,
        joins,
        discounts,
        uniform,
        one_recording=_largest(joins) > most or (uniform and own_texture > STRONG_TEXTURE),
        suspected=within > SUSPECTED and own_texture > TEXTURE,
        possible=within > max(UNRELATED, across),
    )


def _joins(
    parts: Signature, scores: NDArray[np.float64], discounts: NDArray[np.float64], series: Sequence[list[int]]
) -> Iterator[Sequence[int]]:
    """Pairs of clips that overlap, or of which one continues the other."""
    ratios = continuity(parts)
    yield from np.argwhere(np.triu(shared_anchors(parts) >= SHARED_ANCHORS, 1)).tolist()
    yield from np.argwhere(ratios > CONTINUES + 2 * np.log(len(ratios))).tolist()
    for members in series:
        # If most neighbours in a series continue each other, also link similar neighbours that are cut in silence.
        evidence = ratios[members[:-1], members[1:]]
        if np.logaddexp(np.log(0.25), np.log(0.75) + evidence).sum() > CONTINUES:
            support = scores[members[:-1], members[1:]] + 2 * np.maximum(evidence, 0)
            support -= discounts[members[1:]] * (evidence < -CONTINUES)  # at a clear break, only similarity counts
            yield from (pair for pair, score in zip(pairwise(members), support, strict=True) if score > RELATED)


def _batches(classes: Sequence[_ClassEvidence]) -> list[list[_ClassEvidence]]:
    """The classes, in batches of at most BLOCK clips."""
    batches: list[list[_ClassEvidence]] = []
    for each in classes:
        if not batches or sum(len(member.clips) for member in [*batches[-1], each]) > BLOCK:
            batches.append([])
        batches[-1].append(each)
    return batches


def _similar(classes: Sequence[_ClassEvidence], signatures: Signatures) -> Links:
    """Clips whose backgrounds and spectra match, whatever their classes.

    Holding out only one class's share of a recording would train the model to give that background another label.
    """
    from scipy.linalg import block_diag

    clips = [clip for each in classes for clip in each.clips]
    parts, discounts = _unpacked(clips, signatures), np.concatenate([each.discounts for each in classes])
    bonus = block_diag(*(_name_bonus(each.series, len(each.clips)) for each in classes))
    scores = similarity(parts, parts) + bonus - (discounts[:, None] + discounts) / 2
    return _links(clips, _clusters(scores, _has_background(parts)))


def _has_background(parts: Signature) -> NDArray[np.bool_]:
    """False for a short hit or syllable, whose quietest part is still the sound itself."""
    return (parts.steady_seconds[:, 0] >= 0.15) | (parts.seconds[:, 0] >= 1.2)


def _are_excerpts(parts: Signature) -> bool:
    """Whether clips look like parts of something longer. This tells them from repeated strikes of one cymbal."""
    steady = np.median((parts.spectrum - parts.background).mean(1)) < STEADY_FOREGROUND_DB
    return bool(_has_background(parts).mean() >= 0.5 and (steady or starts_in_mid_sound(parts).mean() >= 0.2))


def _clusters(scores: NDArray[np.float64], usable: NDArray[np.bool_]) -> Iterator[Sequence[int]]:
    """Clusters by average linkage, which unlike single linkage does not chain separate recordings together."""
    from scipy.cluster.hierarchy import fcluster, linkage

    members = np.flatnonzero(usable)
    if len(members) > 1:
        pairs = scores[np.ix_(members, members)][np.triu_indices(len(members), 1)]
        top = max(pairs.max(), SAME_RECORDING)
        clusters = fcluster(linkage(top - pairs, "average"), top - SAME_RECORDING, "distance")
        yield from (members[clusters == cluster].tolist() for cluster in np.unique(clusters))


def _links(clips: Sequence[Clip], sets: Iterable[Sequence[int]]) -> Links:
    return [[clips[number].sound for number in members] for members in sets if len(members) > 1]


def _largest(links: Links) -> int:
    return max(Counter(connected_components(links).values()).values(), default=1)


def _series(paths: Sequence[str]) -> list[list[int]]:
    """The positions of paths that differ only in their last counter, such as take_1 and take_2, or 17-A and 17-B."""
    backwards = [re.findall(r"\d+|[^\W\d_]+|.", re.sub(r"\.\w+$", "", path))[::-1] for path in paths]
    ending = len(list(takewhile(lambda words: len(set(words)) == 1, zip(*backwards, strict=False))))
    series = defaultdict(list)
    for number, words in enumerate(backwards):
        if len(words) > ending and re.fullmatch(r"\d+|[A-Za-z]", words[ending]):
            series[tuple(words[ending + 1 :])].append(number)
    return [members for members in series.values() if len(members) > 1]


def _name_bonus(series: Sequence[list[int]], clips: int) -> NDArray[np.float64]:
    """The bonus that file names add to the similarity of each pair of a class's clips, in the upper triangle."""
    bonus = np.zeros((clips, clips))
    for members in series:
        bonus[members[:-1], members[1:]] += NEIGHBOUR_BONUS
        if len(members) <= MOST * clips:  # names such as dog1 to dog8, for a whole class, are no evidence
            bonus[np.ix_(members, members)] += SERIES_BONUS
    return bonus
