"""How jobs share the cores."""

import pytest
from helpers import options

from fewsound.engine import job_batches
from fewsound.recipe.plan import Plan
from fewsound.recipe.stage_jobs import StageJobs


@pytest.mark.parametrize(
    ("cores", "values", "expected"),
    [
        (8, {"nj": ""}, [(3, 2), (3, 2)]),
        (8, {"nj": 2}, [(2, 4), (2, 4)]),
        (2, {"nj": 16}, [(2, 1), (2, 1)]),
        (8, {"nj": "", "folds": 1}, [(1, 8), (1, 8)]),  # the quick forest takes no cores from the network
    ],
)
def test_workers_and_threads_never_pass_the_cores(experiment, tmp_path, monkeypatch, cores, values, expected):
    experiment(stop_stage=0)
    monkeypatch.setattr(job_batches, "cores", lambda: cores)
    plan = Plan(
        options(experiment.work, data=experiment.data, config=tmp_path / "tiny.yaml", pretrain="none", **values)
    )
    assert [(batch.workers, batch.threads) for batch in StageJobs(plan, 3).batches()] == expected
