"""Reading a command's DATA into a training set, and fitting a model to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fewsound.data.clip import Clip
from fewsound.data.findings import Finding, note
from fewsound.data.own import annotated_recordings, passed_over_in
from fewsound.data.source import Source
from fewsound.encoders.joined import JoinedEncoder
from fewsound.encoders.registry import EncoderChoice, load_encoder
from fewsound.model import bands
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.training import fit_model
from fewsound.model.training_input import read_training_set
from fewsound.model.training_set import TrainingSet
from fewsound.model.unlabelled_input import UnlabelledInput


class ReadData(NamedTuple):
    training_set: TrainingSet
    findings: list[Finding]
    skipped: list[str]


class Fitted(NamedTuple):
    model: EncoderModel
    remarks: list[Finding]
    data: ReadData


def read_data(data: Path, source: Source, encoder: JoinedEncoder, skip_bad: bool) -> ReadData:
    """Read the clips that were listed from `data`."""
    training_set, ingested = read_training_set(encoder, source, skip_bad, annotated_recordings(data))
    findings = [*map(note, filter(None, [passed_over_in(data)])), *ingested.findings]
    return ReadData(training_set, findings, ingested.screening.problems)


def fit_to_data(
    data: Path, clips: Sequence[Clip], choice: EncoderChoice, skip_bad: bool, unlabelled: UnlabelledInput | None = None
) -> Fitted:
    encoder, on_bands = bands.adapted(load_encoder(choice), source := Source(clips))
    read = read_data(data, source, encoder, skip_bad)
    read.findings.extend(on_bands)
    return Fitted(*fit_model(encoder, read.training_set, unlabelled=unlabelled), read)
