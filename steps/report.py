#!/usr/bin/env python3
"""Stage 5: make the tables and figures.

Reads the scores of stage 4, and writes WORK/exp/RESULTS.md and report.html.
"""

from fewsound.recipe import stages, step

if __name__ == "__main__":
    step.main(5, stages.report, __doc__)
