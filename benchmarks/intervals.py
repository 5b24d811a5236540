#!/usr/bin/env python3
"""Coverage and width of the 95% intervals, by simulation, beside the uncorrected cluster-robust interval."""

import argparse
from collections.abc import Sequence

import numpy as np

from fewsound.evaluation import intervals

# The sizes of the groups, the two methods' mean error rates, and how much these vary from group to group.
SCENARIOS = {
    "3 speakers of 50 clips": ([50] * 3, 0.5, 0.2, 10),
    "6 speakers of 50 clips": ([50] * 6, 0.5, 0.2, 10),
    "6 speakers of 50 clips, no true difference": ([50] * 6, 0.3, 0.3, 10),
    "6 speakers of 5 to 150 clips": ([5, 10, 20, 40, 75, 150], 0.5, 0.2, 10),
    "6 speakers of 50 clips, rare errors": ([50] * 6, 0.04, 0.02, 30),
    "12 sessions of 8 clips": ([8] * 12, 0.3, 0.2, 4),
    "40 recordings of 2 clips": ([2] * 40, 0.3, 0.2, 2),
    "20 independent clips": ([1] * 20, 0.3, 0.2, 2),
    "400 independent clips, rare errors": ([1] * 400, 0.02, 0.01, 2),
}


def simulate(
    sizes: Sequence[int], means: Sequence[float], concentration: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """Errors of each method. A group has a beta-distributed error rate for each, and a clip has one difficulty."""
    difficulty = rng.random(sum(sizes))
    rates = [rng.beta(mean * concentration, (1 - mean) * concentration, len(sizes)) for mean in means]
    return [(difficulty < rate.repeat(sizes)).astype(float) for rate in rates]


def uncorrected(outcomes: np.ndarray, groups: np.ndarray) -> intervals.Estimate:
    """The mean plus and minus 1.96 cluster-robust standard errors."""
    mean = 100 * outcomes.mean()
    half = intervals.Z * np.linalg.norm(np.bincount(groups, 100 * outcomes - mean)) / len(outcomes)
    return intervals.Estimate(mean, mean - half, mean + half)


def cell(estimates: Sequence[intervals.Estimate], truth: float) -> str:
    covered = np.mean([estimate.low <= 100 * truth <= estimate.high for estimate in estimates])
    return f"{100 * covered:.1f} / {np.median([estimate.high - estimate.low for estimate in estimates]):.1f}"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--trials", type=int, default=2000)
    trials, rng = options.parse_args().trials, np.random.default_rng(0)
    print("Coverage % / median width in points\n\n| Test set | Difference | Uncorrected difference | Error rate |")
    print("|---|---|---|---|")
    for title, (sizes, first, second, concentration) in SCENARIOS.items():
        groups = np.arange(len(sizes)).repeat(sizes)
        names = groups.astype(str).tolist()
        pairs = [simulate(sizes, (first, second), concentration, rng) for _ in range(trials)]
        cells = [
            cell([intervals.difference([((two - one)[None], names)]) for one, two in pairs], second - first),
            cell([uncorrected(two - one, groups) for one, two in pairs], second - first),
            cell([intervals.error_rate([(one[None], names)]) for one, _ in pairs], first),
        ]
        print(f"| {' | '.join([title, *cells])} |")


if __name__ == "__main__":
    main()
