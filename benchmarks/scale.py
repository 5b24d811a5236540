#!/usr/bin/env python3
"""Time and memory of stages 0 to 2 on hours of speech. Eighty hours need 10 GB under TMPDIR."""

import tempfile
from pathlib import Path

from timing import RUN, parser, recordings, repeated, time_and_memory

from fewsound.program import program


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--hours", type=float, nargs="+", default=[1, 10, 80])
    arguments = options.parse_args()
    print("| Hours | Files | Stage 0 | Stage 1 | Stage 2 | Seconds an hour | Peak MB |", "|---" * 7 + "|", sep="\n")
    for hours in arguments.hours:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            links = repeated(recordings(arguments.corpora / "mini-librispeech"), hours, folder / "speech")
            (folder / "my.yaml").write_text("{demo: {clips_per_class: 2}, dnn: {pretrain: {epochs: 1}}}")
            command = [RUN, "--work", folder, "--config", folder / "my.yaml", "--pretrain", folder / "speech"]
            stages = [("--layers", 1, "--units", 64, "--stage", stage, "--stop-stage", stage) for stage in range(3)]
            times, sizes = zip(*(time_and_memory(*command, *stage) for stage in stages), strict=True)
            cells = [f"{hours:g}", f"{len(links):,}", *(f"{time:.1f} s" for time in times), f"{sum(times) / hours:.1f}"]
            print("|", " | ".join([*cells, f"{max(sizes):.0f}"]), "|", flush=True)


if __name__ == "__main__":
    with program():
        main()
