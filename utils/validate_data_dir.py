#!/usr/bin/env python3
"""Check a data directory against Kaldi's rules."""

import argparse
from pathlib import Path

from fewsound.data.kaldi_dir import validate
from fewsound.errors import exit_on_error

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    folder = parser.parse_args().data_dir
    with exit_on_error():
        print(f"{folder}: valid, {len(validate(folder))} utterances")
