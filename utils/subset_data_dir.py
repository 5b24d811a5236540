#!/usr/bin/env python3
"""Copy some utterances of a data directory into a new one."""

import argparse
from pathlib import Path

from fewsound.data.kaldi_dir import write_subset
from fewsound.errors import exit_on_error
from fewsound.files import read_text

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utt-list", type=Path, required=True, help="a file whose lines begin with the ids to keep")
    parser.add_argument("source", type=Path)
    parser.add_argument("destination", type=Path)
    arguments = parser.parse_args()
    with exit_on_error():
        keys = {line.split()[0] for line in read_text(arguments.utt_list).splitlines() if line.strip()}
        write_subset(arguments.source, keys, arguments.destination)
        print(f"{arguments.destination}: {len(keys)} utterances")
