"""Stage 5: gathers what the report is made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any

from fewsound.data.splits import TRAIN_ONLY
from fewsound.engine.estimate import format_duration
from fewsound.engine.job import Job, JobContext
from fewsound.engine.provenance import provenance
from fewsound.evaluation.results import CLEAN, Condition, Run
from fewsound.evaluation.summary import Summary, summarise
from fewsound.hashing import fingerprint
from fewsound.recipe.plan import Plan
from fewsound.recipe.settings import read_yaml

if TYPE_CHECKING:
    from fewsound.report.diagnosis import Diagnosis


class MakeReport(Job):
    """Writes the report of the `finished` runs."""

    kind = "report/4"

    def __init__(self, plan: Plan, finished: Sequence[Run]) -> None:
        self.plan, self.folder = plan, plan.exp / "report"
        self.scorers = {run: plan.scorers[run] for run in finished}
        self.needs = list(self.scorers.values())
        self.published = read_yaml(plan.options.root / "conf" / "published.yaml").get(plan.options.recipe, {})
        self.data = [line for dataset in plan.datasets.values() for line in dataset.record["summary"]]

    def inputs(self) -> dict[str, Any]:
        planned = fingerprint(self.plan.scored_runs, list(self.scorers), repr(self.published))
        return {"command": self.plan.options.command, "data": self.data, "runs": planned}

    def run(self, context: JobContext) -> None:
        from fewsound.report.build import Experiment, Report

        plan = self.plan
        trained = [job.record for stage in (2, 3) for job in plan.jobs(stage)]
        versions = ", ".join(f"{name} {provenance()['versions'][name]}" for name in ("fewsound", "torch"))
        commits = ", ".join(sorted({str(record["commit"]) for record in trained if record.get("commit")}))
        folds = " ".join(dict.fromkeys(run.fold for run in plan.runs))
        one_of_each = {job.model.trial.condition: job.model for job in self.scorers.values()}
        facts = [
            *self.data,
            *self._noise_facts(),
            *dict.fromkeys(fact for job in one_of_each.values() for fact in job.method.facts(job)),
            f"Folds: {folds}; repeats: {plan.options.repeats}; seed: {plan.options.seed}",
            f"Training time, summed over jobs: {format_duration(sum(record.get('seconds', 0) for record in trained))}",
            versions + (f"; trained at commit {commits}" if commits else ""),
        ]
        summaries = summarise(plan.scored_runs, {run: job.read() for run, job in self.scorers.items()})
        experiment = Experiment(
            plan.options.recipe,
            plan.options.command,
            facts,
            summaries,
            {run: job.curve() for run, job in self.scorers.items() if run.condition.snr == CLEAN},
            self.published,
            self._diagnosis(summaries),
        )
        Report(experiment).write(context.out)

    def _noise_facts(self) -> list[str]:
        options = self.plan.options
        if not options.noise:
            return []
        levels = ", ".join(f"{snr:g}" for snr in options.snrs)
        return [f"Test clips are also scored with noise from {options.noise.name}, at SNRs of {levels} dB"]

    def _diagnosis(self, summaries: Mapping[Condition, Summary]) -> Diagnosis:
        """The error analysis of the first scored condition, at its largest --shots. Test results never choose it."""
        from fewsound.report.diagnosis import Diagnosis

        plan, scored = self.plan, [s for s in summaries.values() if s.scores and s.condition.snr == CLEAN]
        sizes = [s for s in scored if replace(s.condition, shots=scored[0].condition.shots) == scored[0].condition]
        *fewer, main = sorted(
            sizes, key=lambda summary: inf if summary.condition.shots == "all" else summary.condition.shots
        )
        job = plan.models[next(run for run in self.scorers if run.condition == main.condition)]
        folds = {fold for fold, _ in main.scores}
        clips = [clip if clip.fold in folds else replace(clip, fold=TRAIN_ONLY) for clip in plan.target.clips]
        if not fewer and main.condition.shots == "all":
            fewer = job.method.learning_curve(job, clips)
        return Diagnosis(main, fewer, clips, lambda wrong: [rows.read()[:, 0] for rows in plan.waveforms.rows(wrong)])
