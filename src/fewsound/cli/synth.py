"""fewsound synth"""

from pathlib import Path
from typing import Any

from fewsound.errors import FewsoundError, suggest
from fewsound.synthesis.generator import SynthesisSettings
from fewsound.synthesis.sources import ALL


def run(source: str, out: Path, rate: int, seed: int, **values: Any) -> None:
    if source not in ALL:
        raise FewsoundError(f"unknown source '{source}'. {suggest(source, ALL)}")
    if not 8000 <= rate <= 384000:
        raise FewsoundError(f"--rate is in Hz, from 8000 to 384000, not {rate}")
    settings, generator = SynthesisSettings.parse(values, "synth"), ALL[source]

    from fewsound.report.examples import SHEET, write_examples

    write_examples(generator, out, rate, settings, seed)
    print(f"wrote {len(generator.classes) * settings.clips_per_class} clips, and {SHEET}, to {out}")
