"""The classifier head with a pool of unlabelled embeddings."""

import pytest
import torch

from fewsound.data.clip import Clip
from fewsound.encoders.embedding import Block, Embedding, Statistics
from fewsound.encoders.variants import WEIGHTS
from fewsound.heads import unlabelled
from fewsound.heads.ridge import Ridge
from fewsound.heads.unlabelled import with_unlabelled

SIZE, CLASSES = 200, 5


class Task:
    """Classes that all vary strongly in a few directions, as words do with the speaker."""

    def __init__(self, seed, shots=1):
        self.generator = torch.Generator().manual_seed(seed)
        self.means, self.nuisance = self.normal(2 * CLASSES, SIZE), self.normal(3, SIZE)
        labels = torch.arange(CLASSES).repeat(shots)
        self.clips = [Clip(f"{n}", "", f"{n}", f"{label}", digest=f"{n}") for n, label in enumerate(labels.tolist())]
        self.variants = embedded(self.values(labels)[:, None].repeat(1, len(WEIGHTS), 1))
        self.head = Ridge(self.variants, self.clips, [Block("all", SIZE, 1, 1)]).fit()
        self.labels = torch.arange(CLASSES).repeat(60)
        self.tests = embedded(self.values(self.labels))

    def normal(self, *shape):
        return torch.randn(*shape, generator=self.generator)

    def values(self, labels):
        return (
            self.means[labels] + 0.8 * self.normal(len(labels), 3) @ self.nuisance + self.normal(len(labels), SIZE) / 2
        )

    def fitted(self, pool):
        return with_unlabelled(self.head, self.variants, self.clips, pool)

    def gain(self, pool_labels):
        heads = self.head, self.fitted(self.values(torch.tensor(pool_labels)))
        before, after = ((head(self.tests).argmax(1) == self.labels).float().mean() for head in heads)
        return float(after - before)


def embedded(values):
    return Embedding(values, Statistics(*torch.ones(len(Statistics._fields), *values.shape[:-1])))


@pytest.mark.parametrize(
    ("pool", "least"),
    [
        pytest.param([0, 1, 2, 3, 4] * 20, 0.1, id="same classes"),
        pytest.param([0, 1] * 40 + [2, 3, 4] * 4, 0.05, id="unbalanced"),
        pytest.param([5, 6, 7, 8, 9] * 20, 0.05, id="other classes"),
        pytest.param([0] * 50, -0.01, id="one class"),
        pytest.param([3], -0.01, id="one clip"),
    ],
)
def test_the_gain_with_one_clip_a_class(pool, least):
    assert sum(Task(seed).gain(pool) for seed in range(8)) / 8 > least


def test_the_order_of_the_pool_changes_nothing_and_the_old_head_is_kept():
    task = Task(0, shots=2)
    pool, before = task.values(torch.arange(CLASSES).repeat(10)), task.head(task.tests)
    torch.testing.assert_close(task.fitted(pool)(task.tests), task.fitted(pool.flip(0))(task.tests), atol=1e-3, rtol=0)
    assert torch.equal(task.head(task.tests), before)


def test_identical_clips_give_finite_answers():
    task = Task(0)
    for clip in (task.variants.values[0, 0], task.head.centre):
        assert task.fitted(clip.repeat(30, 1))(task.tests).isfinite().all()


def test_no_pool_or_many_labelled_clips_leave_the_head_alone(monkeypatch):
    task = Task(0)
    assert task.fitted(torch.empty(0, SIZE)) is task.head
    monkeypatch.setattr(unlabelled, "MOST_LABELLED", CLASSES - 1)
    assert task.fitted(task.tests.values) is task.head
