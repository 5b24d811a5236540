"""fewsound train"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fewsound.cli.training_summary import summarise_training
from fewsound.data.clip import Clip
from fewsound.data.findings import Finding, note
from fewsound.data.own import annotated_recordings, labelled_clips, passed_over_in
from fewsound.data.source import Source
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.errors import counted
from fewsound.model import saving
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.training import fit_model
from fewsound.model.training_input import read_training_set
from fewsound.model.training_set import TrainingSet


class ReadData(NamedTuple):
    training_set: TrainingSet
    findings: list[Finding]
    skipped: list[str]


class Fitted(NamedTuple):
    model: EncoderModel
    remarks: list[Finding]
    data: ReadData


def read_data(data: Path, clips: Sequence[Clip], encoder: ProceduralEncoder, skip_bad: bool) -> ReadData:
    """Read the `clips` that were listed from `data`."""
    training_set, ingested = read_training_set(encoder, Source(clips), skip_bad, annotated_recordings(data))
    findings = [*map(note, filter(None, [passed_over_in(data)])), *ingested.findings]
    return ReadData(training_set, findings, ingested.screening.problems)


def fit_to_data(data: Path, clips: Sequence[Clip], encoder_folder: Path | None, skip_bad: bool) -> Fitted:
    encoder = ProceduralEncoder.load(encoder_folder)
    read = read_data(data, clips, encoder, skip_bad)
    return Fitted(*fit_model(encoder, read.training_set), read)


def run(data: Path, out: Path, seed: int, encoder: Path | None, skip_bad: bool, allow_leaks: bool) -> None:
    """Nothing is printed until the model is saved, so a reader that stops early cannot cost the model."""
    earlier_classes = saving.replaced_classes(out)
    model, remarks, read = fit_to_data(data, labelled_clips(data), encoder, skip_bad)
    lines, notes = summarise_training(model, [*read.findings, *remarks], seed, allow_leaks)
    saving.save(model, out, notes | {"skipped": read.skipped})
    print(*lines, sep="\n")
    if gone := [str(label) for label in earlier_classes if str(label) not in model.classes]:
        print(f"The model that was in {out} also had these classes, which are now gone: {', '.join(gone)}")
    clips = counted(len(read.training_set.clips), "clip")
    print(f"Saved the model, trained on all {clips}, in {out}" if model.classifier else f"Saved the model in {out}")
