"""Stage 5: gathers what the report is made from."""

from collections.abc import Sequence
from typing import Any

from fewsound.hashing import fingerprint
from fewsound.recipe.estimate import spoken
from fewsound.recipe.job import Bench, Job
from fewsound.recipe.plan import Plan
from fewsound.recipe.provenance import provenance
from fewsound.recipe.settings import read_yaml
from fewsound.scoring.results import Run
from fewsound.scoring.summary import summarise


class MakeReport(Job):
    stage, kind = 5, "report/1"

    def __init__(self, plan: Plan, finished: Sequence[Run]) -> None:
        self.plan, self.folder = plan, plan.exp / "report"
        self.scorers = {run: plan.scorers[run] for run in finished}
        self.needs = list(self.scorers.values())
        self.published = read_yaml(plan.options.root / "conf" / "published.yaml").get(plan.options.recipe, {})
        self.data = [line for dataset in plan.datasets.values() for line in dataset.record["summary"]]

    def inputs(self) -> dict[str, Any]:
        planned = fingerprint(self.plan.runs, list(self.scorers), repr(self.published))
        return {"command": self.plan.options.command, "data": self.data, "runs": planned}

    def run(self, bench: Bench) -> None:
        from fewsound.report.build import Experiment, write_report

        plan = self.plan
        trained = [job.record for stage in (2, 3) for job in plan.jobs(stage)]
        versions = ", ".join(f"{name} {provenance()['versions'][name]}" for name in ("fewsound", "torch"))
        commits = ", ".join(sorted({str(record["commit"]) for record in trained if record.get("commit")}))
        folds = " ".join(dict.fromkeys(run.fold for run in plan.runs))
        facts = [
            *self.data,
            f"Folds: {folds}; repeats: {plan.options.repeats}; seed: {plan.options.seed}",
            f"Training time, summed over jobs: {spoken(sum(record.get('seconds', 0) for record in trained))}",
            versions + (f"; trained at commit {commits}" if commits else ""),
        ]
        experiment = Experiment(
            plan.options.recipe,
            plan.options.command,
            facts,
            summarise(plan.runs, {run: job.read() for run, job in self.scorers.items()}),
            {run: job.curve() for run, job in self.scorers.items()},
            self.published,
        )
        write_report(experiment, bench.out)
