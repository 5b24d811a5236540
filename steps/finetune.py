#!/usr/bin/env python3
"""Stage 3: train a model for each condition, fold and repeat.

Starts from the networks of stage 2, and writes a model folder for each run under WORK/exp.
"""

from fewsound.recipe import stages, step

if __name__ == "__main__":
    step.main(3, stages.finetune, __doc__)
