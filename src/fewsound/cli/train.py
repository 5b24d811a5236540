"""fewsound train"""

from collections.abc import Sequence
from pathlib import Path

from fewsound.cli.training_data import fit_to_data
from fewsound.cli.training_summary import summarise_training
from fewsound.data.own import labelled_clips
from fewsound.errors import counted
from fewsound.model import saving
from fewsound.model.unlabelled_input import UnlabelledInput


def run(
    data: Path, out: Path, seed: int, encoder: Sequence[str], unlabelled: Path | None, skip_bad: bool, allow_leaks: bool
) -> None:
    """Nothing is printed until the model is saved, so a reader that stops early cannot cost the model."""
    earlier_classes = saving.replaced_classes(out)
    listed, more = labelled_clips(data), UnlabelledInput.of(unlabelled, skip_bad)
    model, remarks, read = fit_to_data(data, listed, encoder, skip_bad, more)
    lines, notes = summarise_training(model, [*read.findings, *remarks], seed, allow_leaks)
    saving.save(model, out, notes | {"skipped": read.skipped + (more.skipped if more else [])})
    print(*lines, sep="\n")
    if gone := [str(label) for label in earlier_classes if str(label) not in model.classes]:
        print(f"The model that was in {out} also had these classes, which are now gone: {', '.join(gone)}")
    clips = counted(len(read.training_set.clips), "clip")
    print(f"Saved the model, trained on all {clips}, in {out}" if model.classifier else f"Saved the model in {out}")
