"""The classifier head weights the parts of a joined embedding, and knows its classes in loud noise."""

import numpy as np
import pytest
import torch

from fewsound.data.clip import Clip
from fewsound.encoders.embedding import Block, Embedding, Statistics
from fewsound.encoders.variants import LOUD_NOISE_SECONDS, LOUD_NOISE_SNR, WEIGHTS, variants_of
from fewsound.heads.ridge import Ridge

SIZE, CLASSES = 30, 5


def ridge(shots, informative, shares, seed=0):
    """On two parts, of which one tells the classes apart and the other is noise."""
    generator, labels = torch.Generator().manual_seed(seed), torch.arange(CLASSES).repeat(shots)
    values = torch.randn(len(labels), 2, SIZE, generator=generator)
    values[:, informative] += 0.8 * torch.randn(CLASSES, SIZE, generator=generator)[labels]
    values = values.flatten(1)[:, None].expand(-1, len(WEIGHTS), -1)
    variants = Embedding(values, Statistics(*torch.ones(4, *values.shape[:2])))
    clips = [Clip(str(n), str(n), str(n), str(label), digest=str(n)) for n, label in enumerate(labels.tolist())]
    return Ridge(variants, clips, [Block("all", SIZE, 1, 1).in_part(*pair) for pair in enumerate(shares)])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("informative", [0, 1])
def test_held_out_clips_overrule_the_prior(informative, seed):
    prior = (0.1, 0.9) if informative == 0 else (0.9, 0.1)
    assert ridge(8, informative, prior, seed).choose().shares[informative] > 0.5


def test_the_prior_decides_with_one_clip_a_class():
    assert ridge(1, 0, (0.3, 0.7)).choose().shares.tolist() == pytest.approx([0.3, 0.7], abs=1e-4)


def test_a_part_without_a_prior_takes_no_part():
    head = ridge(8, 0, (0, 1)).fit()
    assert not head.scale[:SIZE].any()
    assert head.scale[SIZE:].all()


@pytest.mark.parametrize("seed", range(3))
def test_the_loud_copy_holds_the_loudest_part_of_a_long_clip(seed):
    rate, rng = 16_000, np.random.default_rng(seed)
    burst = rng.standard_normal(round(LOUD_NOISE_SECONDS * rate), np.float32)
    copy = variants_of(np.pad(burst, rng.integers(1, 3 * rate, 2), constant_values=1e-4), rate)[-1]
    assert LOUD_NOISE_SNR[0] <= 10 * np.log10(burst.var() / (copy - burst).var()) <= LOUD_NOISE_SNR[1]
