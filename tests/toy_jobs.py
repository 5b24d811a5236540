"""The smallest job source, in a module of its own so that workers can import it."""

from dataclasses import dataclass
from pathlib import Path

from fewsound.engine.job import Job
from fewsound.engine.job_source import JobSource
from fewsound.errors import FewsoundError


@dataclass(eq=False)
class Square(Job):
    kind = "square/1"

    folder: Path
    number: int

    def inputs(self):
        return {"number": self.number}

    def run(self, context):
        if self.number < 0:
            raise FewsoundError("it is negative")
        (context.out / "square.txt").write_text(str(self.number**2))


class Squares(JobSource):
    title = "squares"

    def __init__(self, root, numbers):
        self.root, self.log_dir, self.numbers = root, root / "log", list(numbers)

    def jobs(self):
        return [Square(self.root / f"job{place}", number) for place, number in enumerate(self.numbers)]

    def arguments(self):
        return {"root": self.root, "numbers": self.numbers}

    @classmethod
    def from_arguments(cls, arguments):
        return cls(Path(arguments["root"]), arguments["numbers"])
