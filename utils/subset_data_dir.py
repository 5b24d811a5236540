#!/usr/bin/env python3
"""Copy some utterances of a data directory into a new one."""

from pathlib import Path

from fewsound.data.kaldi_dir import write_subset
from fewsound.files import read_text
from fewsound.program import Parser, program

if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("--utt-list", type=Path, required=True, help="a file whose lines begin with the ids to keep")
    parser.add_argument("source", type=Path)
    parser.add_argument("destination", type=Path)
    arguments = parser.parse_args()
    with program():
        keys = {line.split()[0] for line in read_text(arguments.utt_list).splitlines() if line.strip()}
        write_subset(arguments.source, keys, arguments.destination)
        print(f"{arguments.destination}: {len(keys)} utterances")
