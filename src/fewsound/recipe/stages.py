"""What each stage does. The scripts in steps/ call these."""

from pathlib import Path

from fewsound.errors import counted
from fewsound.evaluation.results import CLEAN
from fewsound.features.feature_set import unpublish
from fewsound.files import read_text, write_bytes
from fewsound.recipe.checks import print_time_estimate, require_stage, scored_runs, trained_runs
from fewsound.recipe.plan import Plan
from fewsound.recipe.report_job import MakeReport
from fewsound.recipe.score import write_results
from fewsound.recipe.stage_jobs import StageJobs


def prepare_data(plan: Plan) -> None:
    """Stage 0: generate or list the clips of each data set, and save the draws of training clips."""
    StageJobs(plan, 0).run()
    for dataset in plan.datasets.values():
        before = dataset.record.get("fingerprint")
        dataset.prepare()
        if dataset.record.get("fingerprint") != before:
            unpublish(dataset.folder)
    plan.save_draws()


def make_features(plan: Plan) -> None:
    """Stage 1: the features that the methods read."""
    StageJobs(plan, 1).run()
    for features in plan.feature_sets:
        features.publish()


def pretrain(plan: Plan) -> None:
    """Stage 2: pre-training, and caches of embeddings."""
    require_stage(plan, 1)
    print_time_estimate(plan)
    if not plan.jobs(2):
        print("nothing to pre-train")
    StageJobs(plan, 2).run()


def finetune(plan: Plan) -> None:
    """Stage 3: a model for each run."""
    require_stage(plan, 2)
    if plan.options.stage == 3:
        print_time_estimate(plan)
    if plan.options.stage > 0:  # otherwise stage 0 has just saved them
        plan.save_draws()
    if lost := sum(model.lost_weights() for model in plan.models.values()):
        print(f"training {counted(lost, 'finished run')} again, as the weights were not kept (see --keep-models)")
    StageJobs(plan, 3).run()
    for model in plan.models.values():
        model.store_pooling()


def score(plan: Plan) -> None:
    """Stage 4: decoding and the tables of results. Clean runs come first, then those at each noise level."""
    trained = sorted(trained_runs(plan), key=lambda run: plan.conditions.index(run.condition))
    scorers = {run.at(snr): plan.scorers[run.at(snr)] for snr in plan.noise_levels for run in trained}
    decodes = [decode for run in trained for decode in plan.models[run].decodes.values()]
    for run in trained:
        plan.models[run].store_pooling()
    StageJobs(plan, 4).run([*decodes, *scorers.values()])
    scores = {run: job.read() for run, job in scorers.items()}
    baseline = {run: scores.pop(run) for run in list(scores) if run.condition == run.condition.baseline}
    write_results(plan.exp / "baseline.csv", baseline)
    write_results(plan.exp / "results.csv", scores)
    for run, result in scores.items():
        folder = scorers[run].folder.parent if run.condition.snr == CLEAN else scorers[run].folder
        print(f"%CER {result.cer:.2f} [ {result.errors} / {len(result.labels)} ] {_shown(folder)}")


def report(plan: Plan) -> None:
    """Stage 5: the report, which is made in exp/report and copied to exp/."""
    job = MakeReport(plan, scored_runs(plan))
    if job.state() != "done":
        job.execute()
    for name in ("RESULTS.md", "report.html"):
        write_bytes(plan.exp / name, (job.folder / name).read_bytes())
    print(read_text(job.folder / "summary.txt"))
    print(f"Report: {_shown(plan.exp / 'report.html')} and {_shown(plan.exp / 'RESULTS.md')}")


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
