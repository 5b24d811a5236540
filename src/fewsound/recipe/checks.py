"""What is checked and printed before any work: missing inputs, the list of jobs, the time needed."""

from collections.abc import Mapping, Sequence

from fewsound.engine.estimate import format_duration, seconds_needed
from fewsound.engine.job import Job, State
from fewsound.engine.launch import make_launcher
from fewsound.engine.machine import find_device
from fewsound.errors import FewsoundError
from fewsound.evaluation.results import CLEAN, Run
from fewsound.recipe.plan import Plan
from fewsound.recipe.stage_jobs import StageJobs

STAGE_OUTPUTS = {1: "features", 2: "pre-trained networks", 3: "models", 4: "scores"}
STATES = {"done": "done", "stale": "redo", "missing": "to do"}


def preflight(plan: Plan) -> None:
    """Check the device, launcher and corpora before any work starts. For a dry run, list the jobs."""
    options = plan.options
    if plan.launch_options.on_this_machine and options.device != "auto":
        find_device(options.device)
    make_launcher(StageJobs(plan, options.stage), plan.launch_options)
    if options.stage == 0:
        for dataset in plan.datasets.values():
            if not dataset.generate and (root := dataset.locate()):
                clips = dataset.listing(root).clips
                for method in plan.methods.values() if dataset is plan.target else ():
                    method.check_size(len(clips))
    if options.dry_run:
        _dry_run(plan)
    elif options.stage > 0 and (stale := plan.stale_datasets):
        problem = "out of date" if stale[0].record else "missing"
        raise FewsoundError(f"{stale[0].folder} is {problem}: run from --stage 0")


def require_stage(plan: Plan, stage: int) -> None:
    """Refuse unless this stage and all before it are done, and name the first that is not."""
    for earlier in range(1, stage + 1):
        if unfinished := [job for job in plan.jobs(earlier) if job.state() != "done"]:
            raise FewsoundError(_unfinished_message(plan, earlier, unfinished))


def trained_runs(plan: Plan) -> list[Run]:
    """The runs that stage 3 has finished."""
    finished = _finished(plan, 3, {run: job.state() for run, job in plan.models.items()})
    if untrained := len(plan.runs) - len(finished):
        print(f"{untrained} of {len(plan.runs)} runs are not trained: run from --stage 2 to finish them")
    return finished


def scored_runs(plan: Plan) -> list[Run]:
    """The runs that stage 4 has finished, at each noise level. Refuses if a trained run has not been scored."""
    states = {run: job.state() for run, job in plan.scorers.items()}
    finished = _finished(plan, 4, states)
    if unscored := [job for run, job in plan.scorers.items() if states[run] != "done" and job.model.state() == "done"]:
        raise FewsoundError(_unfinished_message(plan, 4, unscored))
    return finished


def _finished(plan: Plan, stage: int, states: Mapping[Run, State]) -> list[Run]:
    """The runs whose job in `stage` is done. An interrupted grid may be scored and reported; a stale one may not."""
    finished = [run for run, state in states.items() if state == "done"]
    if not finished or "stale" in states.values():
        require_stage(plan, stage)
    require_stage(plan, 1)
    if uncached := [job for job in plan.caches(run.at(CLEAN) for run in finished) if job.state() != "done"]:
        raise FewsoundError(_unfinished_message(plan, 2, uncached))
    return finished


def _unfinished_message(plan: Plan, stage: int, jobs: Sequence[Job]) -> str:
    first = jobs[0]
    problem = "out of date" if first.state() == "stale" else "missing"
    others = f" and {len(jobs) - 1} more" if len(jobs) > 1 else ""
    return (
        f"{STAGE_OUTPUTS[stage]} are {problem} ({StageJobs(plan, stage).name(first)}{others}): run from --stage {stage}"
    )


def print_time_estimate(plan: Plan) -> None:
    """Print how long the remaining training will take, unless it runs on other machines, whose speed is unknown."""
    options = plan.options
    stages = [stage for stage in (2, 3) if options.stage <= stage <= options.stop_stage]
    todo = [batch for stage in stages for batch in StageJobs(plan, stage).batches()]
    if plan.launch_options.on_this_machine and any(batch.trains for batch in todo):
        device = next(batch.device for batch in todo if batch.trains)
        print(f"training is likely to take about {format_duration(seconds_needed(todo))} on {device}", flush=True)


def _dry_run(plan: Plan) -> None:
    prepared = not plan.stale_datasets
    if not prepared:
        plan.assume_unprepared()
    for stage in range(plan.options.stage, plan.options.stop_stage + 1):
        if stage == 5:
            rows = [("", "exp/RESULTS.md, exp/report.html")]
        elif stage == 0 or (stage == 1 and not prepared):
            sets = plan.feature_sets if stage else plan.datasets.values()
            state = "done" if prepared else "to do"
            rows = [(state, item.folder.relative_to(plan.options.work).as_posix()) for item in sets]
        else:
            jobs = StageJobs(plan, stage).jobs_by_name()
            rows = [(STATES[job.state()] if prepared else "to do", name) for name, job in jobs.items()]
        for state, name in rows:
            print(f"stage {stage}  {state:5}  {name}")
    print(f"{len(plan.jobs(2))} pre-training jobs and {len(plan.runs)} runs, under {plan.options.work}")
    if prepared:
        print_time_estimate(plan)
    else:
        print("For an estimate of the time, prepare the data first with --stop-stage 0.")
