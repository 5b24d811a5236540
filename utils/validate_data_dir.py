#!/usr/bin/env python3
"""Check a data directory against Kaldi's rules."""

from pathlib import Path

from fewsound.data.kaldi_dir import segments_without_end, validate
from fewsound.program import Parser, program

if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    folder = parser.parse_args().data_dir
    with program():
        print(f"{folder}: valid, {len(validate(folder))} utterances")
        if keys := segments_without_end(folder):
            print(f"warning: Kaldi's validate_data_dir.sh rejects segments that end at -1, such as {keys[0]}")
