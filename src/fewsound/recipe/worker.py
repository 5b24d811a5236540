"""A worker takes jobs from a queue folder until none is left, so a grid pays for few Python start-ups."""

import logging
import sys
import time
from pathlib import Path

from fewsound.errors import FewsoundError, exit_on_error
from fewsound.files import read_json, read_text, write_text
from fewsound.recipe.job import Job
from fewsound.recipe.machine import cores, end_with, find_device
from fewsound.recipe.options import Options
from fewsound.recipe.plan import Plan

ORDER = "order.json"
PROGRESS_SECONDS = 15

log = logging.getLogger("fewsound")


class Progress(logging.Handler):
    """Shows a job's warnings, and now and then a line of its log."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.job, self.shown = name, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING or (
            record.levelno == logging.INFO and time.monotonic() - self.shown > PROGRESS_SECONDS
        ):
            self.shown = time.monotonic()
            _say(f"  {self.job}: {record.getMessage()}")


def _say(line: str) -> None:
    print(line + "\n", end="", flush=True)  # one write, so that workers' lines do not interleave


def work(queue: Path, plan: Plan | None = None) -> None:
    order = read_json(queue / ORDER)
    plan = plan or Plan(Options.parse(order["options"], queue))
    jobs = {plan.name(job): job for job in plan.jobs(order["stage"])}
    device = find_device(order["device"])
    if order["stage"] > 0:
        import torch

        torch.set_num_threads(min(order["threads"], cores()))
        if device.startswith("cuda:"):
            torch.cuda.set_device(device)
    for number, name in enumerate(order["jobs"]):
        try:
            (queue / str(number)).mkdir()  # the claim: atomic, on network file systems too
        except FileExistsError:
            continue
        started = time.monotonic()
        problem = _run(jobs[name], name, plan.exp / "log" / f"{name.removeprefix('exp/')}.log", device)
        if problem:
            write_text(queue / str(number) / "failure", problem)
        outcome = "FAILED" if problem else f"{time.monotonic() - started:.1f} s"
        _say(f"[{number + 1}/{len(order['jobs'])}] {name}: {outcome}")


def _run(job: Job, name: str, path: Path, device: str) -> str | None:
    """Run a job with a timed log in Kaldi's style; return what went wrong, if anything did."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handlers = [logging.FileHandler(path, encoding="utf-8"), Progress(name)]
    log.setLevel(logging.DEBUG)
    log.handlers += handlers
    started, problem = time.monotonic(), None
    log.debug("# %s\n# Started at %s\n#", name, time.ctime())
    try:
        job.execute(device)
    except Exception as error:
        log.exception("failed")
        reason = str(error) if isinstance(error, FewsoundError | OSError) else repr(error)
        problem = f"{reason}\n  (log: {path})"
    seconds = time.monotonic() - started
    log.debug("# Ended (code %d) at %s, elapsed time %.0f seconds", bool(problem), time.ctime(), seconds)
    for handler in handlers:
        log.removeHandler(handler)
        handler.close()
    return problem


def failure(queue: Path, number: int) -> str:
    """Why a job of the queue is not done."""
    claim = queue / str(number)
    if (claim / "failure").exists():
        return read_text(claim / "failure")
    if claim.exists():
        return "its worker was killed (if for memory, lower --nj), or its inputs changed while it ran"
    return "no worker started it"


if __name__ == "__main__":
    for parent in sys.argv[2:]:  # given to local workers only
        end_with(int(parent))
    with exit_on_error():
        work(Path(sys.argv[1]))
