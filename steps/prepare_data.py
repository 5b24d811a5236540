#!/usr/bin/env python3
"""Stage 0: list and check the clips, and fix the splits.

Writes a Kaldi data directory under WORK/data for the target corpus and for each pre-training source.
"""

from fewsound.recipe import stages, step

if __name__ == "__main__":
    step.main(0, stages.prepare_data, __doc__)
