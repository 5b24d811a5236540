"""The default classifier on a set in memory, as `fewsound train` would fit it to each draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sets

from fewsound.data.clip import Clip
from fewsound.data.splits import Draw
from fewsound.encoders.joined import JoinedEncoder
from fewsound.evaluation import validation
from fewsound.evaluation.results import Run
from fewsound.evaluation.scoring import Probabilities
from fewsound.heads.classifier import ClassifierHead
from fewsound.heads.ridge import Ridge
from fewsound.methods.cnn.conditions import condition_of
from fewsound.model.bands import clips_to_survey, with_views


@dataclass(frozen=True)
class Trainer:
    """Each draw chooses its views from its own training clips, unless `choose_views` is false."""

    encoder: JoinedEncoder
    data: sets.Set
    choose_views: bool = True

    def fit(self, clips: Sequence[Clip]) -> tuple[JoinedEncoder, ClassifierHead]:
        encoder = self.encoder
        if self.choose_views:
            rates = {clip: self.data.sounds[clip.id][1] for clip in clips}
            encoder = with_views(encoder, rates, {clip: self.data.survey(clip) for clip in clips_to_survey(clips)})
        variants = self.data.variants(encoder, clips)
        return encoder, Ridge(variants, clips, encoder.blocks_for(variants[:, 0])).fit()

    def __call__(self, draw: Draw, run: Run) -> Probabilities:
        encoder, head = self.fit(draw.train)
        return lambda clips: head(self.data.embeddings(encoder, clips)).softmax(1).numpy()


def accuracy(trainer: validation.Trainer, encoder: JoinedEncoder, data: sets.Set, shots: int, repeats: int) -> float:
    """In %, over `repeats` draws in each fold."""
    error = validation.cross_validate(data.clips, replace(condition_of(encoder), shots=shots), trainer, 0, repeats).cer
    assert error is not None
    return 100 - error.value
