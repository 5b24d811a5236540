"""Where jobs run, and how many at a time."""

from dataclasses import dataclass, field
from pathlib import Path

from fewsound.engine.launchers.settings import SlurmSettings


@dataclass(frozen=True)
class LaunchOptions:
    """The options --cmd, --nj, --nproc and --device, and the launchers' settings.

    Attributes:
        cmd: The words of --cmd: `local`; `slurm` and any sbatch options; or one of Kaldi's launchers and its options.
        nj: The most workers at a time. None chooses from the cores, the device and the launcher.
        nproc: The number of processes that run each `Job.distributed` job together.
        device: auto, cpu, cuda or cuda:N.
        slurm: What `slurm` requests.
        conf_dir: Where to look for the queue.conf or slurm.conf of Kaldi's launchers.
        progress_to_stderr: For a program whose standard output carries its results.
    """

    cmd: tuple[str, ...] = ("local",)
    nj: int | None = None
    nproc: int = 1
    device: str = "cpu"
    slurm: SlurmSettings = field(default_factory=SlurmSettings)
    conf_dir: Path | None = None
    progress_to_stderr: bool = False

    @property
    def on_this_machine(self) -> bool:
        """Whether the workers are known to share this machine's cores and GPUs."""
        return self.cmd == ("local",) or Path(self.cmd[0]).name == "run.pl"
