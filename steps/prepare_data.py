#!/usr/bin/env python3
"""Stage 0: data directories and splits. run.sh calls this with its options as name=value."""

from fewsound.recipe import stages

if __name__ == "__main__":
    stages.main(stages.prepare_data)
