"""--cmd run.pl, queue.pl, slurm.pl, or any program with their interface."""

import re
import shutil
import subprocess
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from fewsound.engine.job_batches import JobBatch
from fewsound.engine.job_source import JobSource
from fewsound.engine.launchers.base import POLL_SECONDS, Launcher, write_script
from fewsound.engine.options import LaunchOptions
from fewsound.engine.queue import Queue
from fewsound.errors import FewsoundError
from fewsound.files import write_text

ON_A_CLUSTER = {"queue.pl": "queue.conf", "slurm.pl": "slurm.conf", "pbs.pl": "pbs.conf"}


class Kaldi(Launcher):
    """Starts workers as a Kaldi array job.

    Kaldi's launchers pass their arguments to a shell unquoted. So the launcher runs in the parent of the log folder,
    and is given only relative paths, which hold no text of the user's.
    """

    def __init__(self, source: JobSource, options: LaunchOptions) -> None:
        super().__init__(source, options)
        self.folder = source.log_dir.parent
        name, *words = options.cmd
        if not (program := shutil.which(name)):
            raise FewsoundError(f"--cmd: cannot find the program {name}; the built-in launchers are local and slurm")
        self.words = [str(Path(word).resolve()) if Path(word).is_file() else word for word in words]
        self.program, conf = Path(program).absolute(), ON_A_CLUSTER.get(Path(name).name)
        self.remote = conf is not None
        if conf and options.conf_dir and "--config" not in words and (path := options.conf_dir / conf).is_file():
            self.words += ["--config", str(path)]
        if conf and not re.fullmatch(r"[\w/.,+@:=-]+", str(self.folder)):
            raise FewsoundError(
                f"{name} would hand {self.folder} to a shell unquoted; choose a path without special characters"
            )
        threads = dict(pairwise(words)).get("--num-threads", "")
        self.threads = int(threads) if threads.isdecimal() else None

    def adjust(self, batch: JobBatch) -> JobBatch:
        """As in Kaldi, a job on a cluster has one core unless --num-threads asks for more."""
        if self.threads is None and not self.remote:
            return batch
        return replace(batch, threads=max(1, (self.threads or 1) // batch.processes))

    def run(self, batch: JobBatch, queue: Queue) -> dict[int, str]:
        folder, log = self.folder, f"{self.source.log_dir.name}/{self.source.title}.JOB.log"
        write_text(folder / "path.sh", "# Kaldi's launchers source this. The workers set up their own environment.\n")
        job = [f"JOB=1:{batch.workers}", log, "bash", str(write_script(queue).relative_to(folder)), log, "JOB"]
        with subprocess.Popen([self.program, *self.words, *job], cwd=folder) as process:
            try:
                while process.poll() is None:
                    queue.print_progress(len(batch.pending))
                    time.sleep(POLL_SECONDS)
            finally:
                process.kill()
        queue.wait_for_workers()  # a launcher gives up when one task is lost, though the others are still running
        queue.print_progress(len(batch.pending))
        queue.first_log = folder / log.replace("JOB", "1")
        return {}
