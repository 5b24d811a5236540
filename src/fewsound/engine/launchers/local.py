"""--cmd local: this process is the first worker. The others are kept from one batch to the next."""

import json
import os
import subprocess
from contextlib import suppress

from fewsound.engine import worker
from fewsound.engine.job_batches import JobBatch
from fewsound.engine.job_source import JobSource
from fewsound.engine.launchers.base import WORKER, Launcher
from fewsound.engine.options import LaunchOptions
from fewsound.engine.queue import Queue


class Local(Launcher):
    def __init__(self, source: JobSource, options: LaunchOptions) -> None:
        super().__init__(source, options)
        self.others: list[subprocess.Popen[bytes]] = []

    def run(self, batch: JobBatch, queue: Queue) -> dict[int, str]:
        while len(self.others) < batch.workers - 1:
            command = [*WORKER, str(len(self.others) + 2)]
            self.others.append(subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE))
        for process in self.others[: batch.workers - 1]:
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(os.fspath(queue.folder)).encode() + b"\n")
        try:
            problems = worker.work(queue, 1, self.source)
            queue.wait_for_workers()
        except BaseException:
            self.close()
            raise
        return problems

    def close(self) -> None:
        while self.others:
            with self.others.pop() as process:
                process.kill()
