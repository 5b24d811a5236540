"""--cmd local: this process and as many others as it takes, which stay for all the waves of a stage."""

import json
import os
import subprocess
from contextlib import suppress

from fewsound.recipe import worker
from fewsound.recipe.launchers.base import WORKER, Launcher
from fewsound.recipe.plan import Plan
from fewsound.recipe.queue import Queue
from fewsound.recipe.waves import Wave


class Local(Launcher):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.others: list[subprocess.Popen[bytes]] = []

    def run(self, wave: Wave, queue: Queue) -> dict[int, str]:
        while len(self.others) < wave.workers - 1:
            self.others.append(subprocess.Popen(WORKER, bufsize=0, stdin=subprocess.PIPE))
        for process in self.others[: wave.workers - 1]:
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
