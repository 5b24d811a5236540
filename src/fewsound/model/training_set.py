"""The training clips as a model keeps them: all that its heads are fitted on, without the audio files."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from heapq import nsmallest
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fewsound import limits
from fewsound.backend.weights import tensor_bytes
from fewsound.data.annotations.recordings import with_whole_recordings
from fewsound.data.clip import Clip, classes_of, grouped
from fewsound.data.related import Traces, mark_related
from fewsound.data.shared_sound import Stretch, compact_traces
from fewsound.data.splits import merge_related_groups
from fewsound.detection.examples import MOST_EXAMPLES
from fewsound.detection.normal import ClipSummary
from fewsound.encoders.embedding import Embedding, Statistics
from fewsound.files import json_bytes
from fewsound.heads.unlabelled import MOST_LABELLED
from fewsound.model.folder import Files, StoredModel
from fewsound.model.unlabelled_set import UnlabelledClip, UnlabelledPool

CLIPS, TENSORS = "training_set.json", "training_set.safetensors"


@dataclass(frozen=True)
class EmbeddedClip:
    """What is kept of every clip. It has the precision of the stored file, so that an update equals a fresh fit."""

    variants: Embedding  # [variants], the clip's own first
    summary: ClipSummary  # for a model of normal sound
    traces: Traces  # to find copies of the clip, and other parts of its recording

    @classmethod
    def compact(cls, variants: Embedding, summary: ClipSummary, traces: Traces) -> Self:
        """Round the large arrays to 16 bits."""
        return cls(
            replace(variants, values=variants.values.half()),
            summary._replace(windows=summary.windows.half()),
            compact_traces(traces),
        )

    def tensors(self) -> dict[str, Tensor]:
        traces = {name: torch.from_numpy(array) for name, array in self.traces._asdict().items()}
        variants = {"values": self.variants.values, "statistics": self.variants.statistics.matrix()}
        return variants | self.summary._asdict() | traces

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(
            Embedding(tensors["values"], Statistics.from_matrix(tensors["statistics"])),
            ClipSummary(*(tensors[name] for name in ClipSummary._fields)),
            Traces(*(tensors[name].numpy() for name in Traces._fields)),
        )


def detector_clips(clips: Iterable[Clip]) -> list[Clip]:
    """The clips of each label that the detector learns from.

    They have the smallest digests, so a clip that is left out now is also left out when more are added.
    """
    by_label = grouped({(clip.label, clip.digest): clip for clip in clips}.values(), "label").values()
    return [clip for members in by_label for clip in nsmallest(MOST_EXAMPLES, members, key=lambda clip: clip.digest)]


@dataclass(frozen=True)
class TrainingSet:
    """Labelled clips and what is kept of them.

    Attributes:
        clips: The clips, with their relations marked.
        embedded: What is kept of each clip, by its digest.
        unmarked: Stretches of annotated recordings in which nothing was marked. Their label is empty.
        examples: What the detector needs of the `detector_clips` among both, by their digests.
        recordings: The digest of each file that segments were cut from, by the `audio` of those clips.
        annotated: The digests of the recordings that came with annotations.
        unlabelled: Clips without labels, for the classifier. Those that it leaves out are kept too, for updates.
    """

    clips: Sequence[Clip]
    embedded: Mapping[str, EmbeddedClip]
    unmarked: Sequence[Clip] = ()
    examples: Mapping[str, Tensor] = field(default_factory=dict)
    recordings: Mapping[str, str] = field(default_factory=dict)
    annotated: frozenset[str] = frozenset()
    unlabelled: Sequence[UnlabelledClip] = ()

    @cached_property
    def pool(self) -> UnlabelledPool | None:
        """The unlabelled clips that the classifier learns from; None if there are none, or many labelled ones."""
        if not self.unlabelled or len(self.clips) > MOST_LABELLED:
            return None
        stretches = {clip.id: Stretch(self.recording_of(clip), clip.span, self.traces(clip)) for clip in self.clips}
        return UnlabelledPool.beside(self.unlabelled, stretches)

    @property
    def recording_digests(self) -> set[str]:
        """The digests of all files that were trained on, whole or in part."""
        return {self.recording_of(clip) for clip in (*self.clips, *self.unmarked)}

    @property
    def has_events(self) -> bool:
        """Whether the clips are marked events. The oldest clip decides, so updates keep the kind of model."""
        return bool(self.clips[0].segment) and self.recording_of(self.clips[0]) in self.annotated

    def recording_of(self, clip: Clip) -> str:
        """The digest of the whole file that a clip is from."""
        return self.recordings[clip.audio] if clip.segment else clip.digest

    def classes_short_of_examples(self) -> list[str]:
        """Classes that lost detector examples when clips were replaced, though they have clips to spare."""
        wanted, found = (Counter(c.label for c in some) for some in (detector_clips(self.clips), self.example_clips()))
        return sorted(wanted - found)

    def traces(self, clip: Clip) -> Traces:
        traces = self.embedded[clip.digest].traces
        return traces._replace(excerpt=traces.excerpt.astype(np.float32))

    def variants(self, clips: Sequence[Clip]) -> Embedding:
        """The embeddings [clips, variants] of some of the clips. Clips from a model of format 2 have fewer variants."""
        variants = [self.embedded[clip.digest].variants for clip in clips]
        shared = min(map(len, variants))
        stacked = Embedding.stack([embeddings[:shared] for embeddings in variants])
        return replace(stacked, values=stacked.values.float())

    def example_clips(self) -> list[Clip]:
        """The clips and unmarked stretches that the detector learns from."""
        clips = merge_related_groups(self.clips, ["source"])
        return detector_clips(clip for clip in (*clips, *self.unmarked) if clip.digest in self.examples)

    def without(self, labels: Collection[str]) -> Self:
        """The set without the clips of some classes."""
        return replace(self, clips=[clip for clip in self.clips if clip.label not in labels])._tidied()

    def joined(self, new: "TrainingSet") -> Self:
        """These clips and the new ones.

        A clip that is given again replaces the old one, and so may change its label. New annotations of a recording
        replace its old annotations of the same classes.
        """
        digests, classes = {clip.digest for clip in new.clips}, {"", *classes_of(new.clips)}

        def kept(clips: Iterable[Clip]) -> list[Clip]:
            current = (c for c in clips if not (c.label in classes and self.recording_of(c) in new.annotated))
            return [clip for clip in current if clip.digest not in digests]

        old = replace(self, clips=kept(self.clips), unmarked=kept(self.unmarked))
        free = [piece for piece in new.unmarked if not old._overlaps(new.recording_of(piece), piece.span)]
        both = old._concatenated(replace(new, unmarked=free))
        limits.require_cnn_clips(len(both.clips))
        limits.require_classes(len(classes_of(both.clips)))
        return both

    def _overlaps(self, recording: str, span: tuple[float, float]) -> bool:
        spans = (clip.span for clip in self.clips if self.recording_of(clip) == recording)
        return any(start < span[1] and span[0] < end for start, end in spans)

    def _concatenated(self, new: "TrainingSet") -> Self:
        """All clips of both sets, with their relations marked afresh. The new ones come last, under new ids."""
        prefix = "+" * (1 + max((len(clip.id) - len(clip.id.lstrip("+")) for clip in self.clips), default=0))
        locations = {digest: location for location, digest in self.recordings.items()}

        def adopted(clip: Clip) -> Clip:
            group = prefix + clip.id if clip.group == clip.id else clip.group  # a user's group keeps its name
            location = locations.get(new.recording_of(clip), clip.audio) if clip.segment else clip.audio
            return replace(clip, id=prefix + clip.id, group=group, audio=location)

        clips = with_whole_recordings([*self.clips, *map(adopted, new.clips)])
        return replace(
            self,
            clips=clips if all(clip.fold for clip in clips) else [replace(clip, fold="") for clip in clips],
            embedded={**self.embedded, **new.embedded},
            unmarked=[*self.unmarked, *map(adopted, new.unmarked)],
            examples={**self.examples, **new.examples},
            recordings={**self.recordings, **new.recordings},
            annotated=self.annotated | new.annotated,
        )._tidied()

    def _tidied(self) -> Self:
        """Mark the relations afresh, and drop whatever no clip needs."""
        traces, used = {clip.id: self.traces(clip) for clip in self.clips}, self.example_clips()
        return replace(
            self,
            clips=mark_related([clip.without_relations for clip in self.clips], traces),
            embedded={clip.digest: self.embedded[clip.digest] for clip in self.clips},
            unmarked=[clip for clip in used if not clip.label],
            examples={clip.digest: self.examples[clip.digest] for clip in used},
        )

    def files(self) -> Files:
        """The stored form. Of each path, only the file's name and that of its folder are kept."""
        recordings = {}

        def row(clip: Clip) -> dict[str, Any]:
            location = replace(clip, segment=None).name
            if clip.segment:  # segments overlap only within one recording, so its name must stay unique
                location = f"{self.recording_of(clip)[:12]}/{location}"
                recordings[location] = self.recording_of(clip)
            return asdict(clip) | {"audio": location}

        content = {"clips": [*map(row, self.clips)], "unmarked": [*map(row, self.unmarked)]}
        tensors = {f"{digest}.example": example for digest, example in self.examples.items()}
        for digest, embedded in self.embedded.items():
            tensors |= {f"{digest}.{name}": tensor for name, tensor in embedded.tensors().items()}
        for unlabelled in self.unlabelled:
            tensors |= unlabelled.tensors()
        content |= {"unlabelled": [asdict(clip.piece) for clip in self.unlabelled]}
        text = json_bytes(content | {"recordings": recordings, "annotated": sorted(self.annotated)})
        return {CLIPS: text, TENSORS: tensor_bytes(tensors)}

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Self:
        content, by_digest = json.loads(stored.content(CLIPS)), defaultdict[str, dict[str, Tensor]](dict)
        for key, tensor in stored.tensors(TENSORS).items():
            digest, _, name = key.partition(".")
            by_digest[digest][name] = tensor
        clips, unmarked = (
            [Clip(**row | {"segment": row["segment"] and tuple(row["segment"])}) for row in content[part]]
            for part in ("clips", "unmarked")
        )
        embedded = {clip.digest: EmbeddedClip.from_tensors(by_digest[clip.digest]) for clip in clips}
        examples = {digest: tensors["example"] for digest, tensors in by_digest.items() if "example" in tensors}
        unlabelled = [UnlabelledClip.from_stored(row, by_digest) for row in content.get("unlabelled", [])]
        recordings, annotated = content["recordings"], frozenset(content["annotated"])
        return cls(clips, embedded, unmarked, examples, recordings, annotated, unlabelled)
