"""The jobs of one stage, in the form that the engine runs."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from fewsound.engine.job import Job
from fewsound.engine.job_batches import JobBatch, job_batches
from fewsound.engine.job_source import JobSource
from fewsound.engine.launch import run_jobs
from fewsound.recipe.options import Options
from fewsound.recipe.plan import Plan


class StageJobs(JobSource):
    """A worker rebuilds these by making the same plan from the same options."""

    def __init__(self, plan: Plan, stage: int) -> None:
        self.plan, self.stage = plan, stage
        self.root, self.log_dir, self.title = plan.options.work, plan.exp / "log", f"stage{stage}"
        self.longest_first = stage == 2  # stage 3 keeps the order of the runs

    def jobs(self) -> list[Job]:
        return self.plan.jobs(self.stage)

    def arguments(self) -> dict[str, Any]:
        return {"options": self.plan.options, "stage": self.stage}

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(Plan(Options.parse(arguments["options"], "the queue")), arguments["stage"])

    def batches(self) -> list[JobBatch]:
        return job_batches(self.jobs(), self.plan.launch_options, self.longest_first)

    def run(self, jobs: Sequence[Job] | None = None) -> None:
        """Run the stage's unfinished jobs, or only those among `jobs`."""
        run_jobs(self, self.plan.launch_options, jobs)
