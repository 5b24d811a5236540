"""--cmd local: this process and as many others as it takes, which stay for all the job_batches of a stage."""

import json
import os
import subprocess
from contextlib import suppress

from fewsound.engine import worker
from fewsound.engine.job_batches import JobBatch
from fewsound.engine.launchers.base import WORKER, Launcher
from fewsound.engine.queue import Queue
from fewsound.recipe.plan import Plan


class Local(Launcher):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.others: list[subprocess.Popen[bytes]] = []

    def run(self, batch: JobBatch, queue: Queue) -> dict[int, str]:
        while len(self.others) < batch.workers - 1:
            self.others.append(subprocess.Popen(WORKER, bufsize=0, stdin=subprocess.PIPE))
        for process in self.others[: batch.workers - 1]:
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(os.fspath(queue.folder)).encode() + b"\n")
        try:
            problems = worker.work(queue, self.plan)
            queue.wait_for_workers()
        except BaseException:
            self.close()
            raise
        return problems

    def close(self) -> None:
        while self.others:
            with self.others.pop() as process:
                process.kill()
