"""`detect --out`: a file of detections for each recording, written once and never over a user's corrections."""

import io
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from fewsound import __version__
from fewsound.cli.event_formats import EventFormatter
from fewsound.cli.lines import tab_separated
from fewsound.cli.scanning import Scan, load_detecting_model, scan_all
from fewsound.data.annotations.scan_record import FOLDER, ScanRecord, file_digest, size_and_time
from fewsound.encoders.names import portable_name
from fewsound.engine import launch, run_lock
from fewsound.engine.job import Job, State
from fewsound.engine.job_log import log
from fewsound.engine.job_source import JobSource
from fewsound.engine.options import LaunchOptions
from fewsound.engine.queue import Queue
from fewsound.errors import FewsoundError, counted
from fewsound.files import write_bytes
from fewsound.hashing import digest

Status = Literal["to scan", "up to date", "edited", "taken"]  # taken: the output is that of another recording


def output_names(inputs: Sequence[Path], recordings: Sequence[Path], suffix: str) -> dict[Path, str]:
    """Each recording's output, as a path that mirrors the recording's own under the folder common to `inputs`."""
    root = os.path.commonpath(
        [os.path.normpath((path if path.is_dir() else path.parent).absolute()) for path in inputs]
    )
    relative = {path: Path(os.path.relpath(path, root)) for path in recordings}
    stems = Counter(str(path.with_suffix("")).casefold() for path in relative.values())
    return {
        recording: f"{path if stems[str(path.with_suffix('')).casefold()] > 1 else path.with_suffix('')}{suffix}"
        for recording, path in relative.items()
    }


@dataclass(eq=False)
class ScanJob(Job):
    """Scans one recording. Its result is a file that the user may edit, so a ScanRecord replaces the job folder."""

    kind = "scan/1"

    archive: "ArchiveScan"
    recording: Path
    name: str

    def __post_init__(self) -> None:
        self.output, self.folder = self.archive.out / self.name, self.archive.root / self.name
        self._size_and_time = size_and_time(self.recording)  # taken now, as it may still be growing

    def inputs(self) -> dict[str, Any]:
        return self.archive.settings | {"recording": self._size_and_time}

    def uses_gpu(self) -> bool:
        return False

    def status(self) -> Status:
        if not self.output.exists():
            return "to scan"
        record = ScanRecord.of(self.output)
        if record and not record.is_about(self.recording, self.output):
            return "taken"
        if not record or (content := file_digest(self.output)) not in record.digests:
            return "edited"
        return "up to date" if (record.fingerprint, record.digests[0]) == (self.fingerprint, content) else "to scan"

    def state(self) -> State:
        return "missing" if self.status() == "to scan" else "done"

    def execute(self, device: str = "cpu") -> None:
        scan = Scan(self.recording)
        scan.run(self.archive.model, self.archive.threshold, lambda scan: log.info("%.0f s read", scan.seconds))
        self.save(scan)
        if scan.fault:
            raise FewsoundError(scan.fault)

    def save(self, scan: Scan) -> None:
        """Write the events. Those of a damaged recording are kept too, but it does not count as finished."""
        if (scan.fault and not scan.seconds) or self.status() in ("edited", "taken"):
            return
        absolute = self.recording.parent.resolve() / self.recording.name
        relative = os.path.relpath(absolute, self.output.parent.resolve())
        formatter = EventFormatter(self.archive.format, self.archive.model.stream_alarm is not None)
        path = relative if self.archive.format == "csv" else absolute
        lines = [formatter.header(), *(formatter.line(event, str(path), scan.rate) for event in scan.events)]
        content = "".join(lines).encode(errors="surrogateescape")
        digests = [digest(io.BytesIO(content)), *([file_digest(self.output)] if self.output.exists() else [])]
        # The record comes first, so that a crash between the two writes cannot make the file look edited.
        finished = "" if scan.fault else self.fingerprint
        ScanRecord(str(absolute), relative, self._size_and_time, finished, digests).save(self.output)
        write_bytes(self.output, content)


class ArchiveScan(JobSource):
    """The scan of many recordings into the folder `out`. `names` maps each recording to its output's path there."""

    title = "scan"

    def __init__(
        self,
        model: Path,
        names: Mapping[Path, str],
        out: Path,
        format: str,
        threshold: float | None,
        encoder: Sequence[str] = (),
    ) -> None:
        self.model_folder, self.names, self.out, self.format, self.threshold = model, names, out, format, threshold
        self.root = out.absolute() / FOLDER
        self.log_dir = self.root / "log"
        # Before loading: if the model is replaced in between, a rerun must not take the results for the new one's.
        digests = [file_digest(path) for path in sorted([*model.glob("model.json"), *model.glob("*.safetensors")])]
        self.model, self.encoder = load_detecting_model(model, encoder=encoder), [*map(portable_name, encoder)]
        self.settings = {"model": digests, "version": __version__, "format": format, "threshold": threshold}

    def jobs(self) -> list[ScanJob]:
        return [ScanJob(self, recording, name) for recording, name in self.names.items()]

    def arguments(self) -> dict[str, Any]:
        return {
            "model": self.model_folder.absolute(),
            "names": [(recording.absolute(), name) for recording, name in self.names.items()],
            "out": self.out.absolute(),
            "format": self.format,
            "threshold": self.threshold,
            "encoder": self.encoder,
        }

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        names = {Path(recording): name for recording, name in arguments["names"]}
        options = (arguments[name] for name in ("format", "threshold", "encoder"))
        return cls(Path(arguments["model"]), names, Path(arguments["out"]), *options)

    def run(self, options: LaunchOptions) -> list[str]:
        """Scan what is not finished, print what became of each recording, and return the problems."""
        launch.make_launcher(self, options).close()  # a bad --cmd is refused before anything is written
        with run_lock.locked(self.root):
            Queue.close_abandoned(self.log_dir)
            statuses = {job: job.status() for job in self.jobs()}
            pending = [job for job, status in statuses.items() if status == "to scan"]
            problems = [
                f"{job.recording}: {job.output} holds the detections of another recording; delete it or change --out"
                for job, status in statuses.items()
                if status == "taken"
            ]
            for job in (job for job, status in statuses.items() if status == "edited"):
                print(f"{job.output}: kept, as it was edited or not written by detect", flush=True)
            if options.cmd == ("local",):
                problems += self._scan_here(pending)
            else:
                problems += self._launch(pending, options)
            scanned, before = sum(job.state() == "done" for job in pending), Counter(statuses.values())
        print(
            f"Scanned {counted(scanned, 'recording')} into {self.out}; "
            f"{before['up to date']} already up to date, {before['edited']} kept as edited"
        )
        return problems

    def _scan_here(self, jobs: Sequence[ScanJob]) -> list[str]:
        by_path, problems = {job.recording: job for job in jobs}, list[str]()
        scanning = scan_all(self.model, list(by_path), self.threshold, lambda scan: by_path[scan.path].save(scan))
        with scanning as (scans, progress):
            for number, scan in enumerate(scans, 1):
                outcome = "FAILED" if scan.fault else counted(len(scan.events), "event")
                progress.print(f"[{number}/{len(jobs)}] {tab_separated(by_path[scan.path].name)}: {outcome}\n")
                problems += filter(None, [scan.fault])
        return problems

    def _launch(self, jobs: Sequence[ScanJob], options: LaunchOptions) -> list[str]:
        try:
            launch.run_jobs(self, options, jobs)
        except FewsoundError as error:
            return [str(error)]
        return []
