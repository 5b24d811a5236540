#!/usr/bin/env python3
"""Stage 4: scoring. run.sh calls this with its options as name=value."""

from fewsound.recipe import stages

if __name__ == "__main__":
    stages.main(stages.score)
