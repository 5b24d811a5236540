"""fewsound update"""

from collections.abc import Sequence
from pathlib import Path

from fewsound.cli.training_data import read_data
from fewsound.cli.training_summary import summarise_training
from fewsound.data.clip import as_label
from fewsound.data.findings import Finding
from fewsound.data.own import clips_for_model
from fewsound.data.source import Source
from fewsound.errors import FewsoundError, counted
from fewsound.model import bands, saving
from fewsound.model.encoder_model import EncoderModel
from fewsound.model.training import update_model
from fewsound.model.unlabelled_input import UnlabelledInput


def run(
    model: Path,
    data: Path | None,
    remove: Sequence[str],
    seed: int,
    encoder: Sequence[str],
    unlabelled: Path | None,
    skip_bad: bool,
    allow_leaks: bool,
) -> None:
    """The folder stays locked from the load to the save, so that two updates at once both take effect."""
    if not (data or remove or unlabelled):
        raise FewsoundError("give DATA to add, a class to --remove, or --unlabelled sound")
    EncoderModel.load(model, with_training_set=True, encoder=encoder).require_training_set()  # before a lock is made
    more = UnlabelledInput.of(unlabelled, skip_bad)
    with saving.locked(model):
        old = EncoderModel.load(model, with_training_set=True, encoder=encoder)
        before = len(old.require_training_set().clips)
        earlier = [str(label) for label in old.classes]
        added, findings, skipped = None, list[Finding](), list[str]()
        if data:
            clips = clips_for_model(data, earlier, str(old.alarm.label) if old.alarm else None)
            old, on_bands = bands.revisited(old, source := Source(clips))
            added, findings, skipped = read_data(data, source, old.encoder, skip_bad)
            findings += on_bands
        new, remarks = update_model(old, added, [*map(as_label, remove)], unlabelled=more)
        lines, notes = summarise_training(new, [*findings, *remarks], seed, allow_leaks)
        saving.write(new, model, notes | {"skipped": skipped + (more.skipped if more else [])})
    print(*lines, sep="\n")
    now = {str(label) for label in new.classes}
    for change, labels in (("New classes", now - set(earlier)), ("Removed classes", set(earlier) - now)):
        if labels:
            print(f"{change}: {', '.join(sorted(labels))}")
    if new.stream_alarm and new.classifier:
        print("The model is still an alarm: `detect` reports abnormal sound, and names the faults that it knows")
    if new.alarm and new.classifier:
        print('`classify` now names the faults too, and still answers "unknown" for other abnormal sound')
    print(f"Updated the model in {model} from {before} to {counted(len(new.require_training_set().clips), 'clip')}")
