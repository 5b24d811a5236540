#!/usr/bin/env python3
"""Stage 1: compute the features that the chosen models read.

Reads the data directories of stage 0, and writes Kaldi archives into them.
"""

from fewsound.recipe import stages, step

if __name__ == "__main__":
    step.main(1, stages.make_features, __doc__)
