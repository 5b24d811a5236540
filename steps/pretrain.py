#!/usr/bin/env python3
"""Stage 2: pre-train on each source, once for all the runs that can share it.

Reads the features of stage 1, and writes WORK/exp/pretrain.
"""

from fewsound.recipe import stages, step

if __name__ == "__main__":
    step.main(2, stages.pretrain, __doc__)
