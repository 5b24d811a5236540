#!/usr/bin/env python3
"""Stage 4: classify the test clips, and count the errors.

Reads the models of stage 3, and writes each run's predictions, WORK/exp/results.csv and baseline.csv.
"""

from fewsound.recipe import stages, step

if __name__ == "__main__":
    step.main(4, stages.score, __doc__)
