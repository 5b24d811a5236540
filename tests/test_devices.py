"""How GPUs are chosen and shared. torch.cuda is mocked, so none is needed."""

import pytest
import torch
from helpers import TINY_CNN, options, write_config
from toy_jobs import Squares

from fewsound import FewsoundError
from fewsound.engine import estimate, machine, worker
from fewsound.engine.job import Workload
from fewsound.engine.job_batches import job_batches
from fewsound.engine.launch import run_jobs
from fewsound.engine.launchers.local import Local
from fewsound.engine.options import LaunchOptions
from fewsound.model.network import Network
from fewsound.recipe.plan import Plan
from fewsound.recipe.stage_jobs import StageJobs

BUILD = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120")
V100, GTX_1080, A100, RTX_4090 = (7, 0), (6, 1), (8, 0), (8, 9)


@pytest.fixture
def gpus(monkeypatch):
    """Gives the machine eight cores, and GPUs of these compute capabilities."""

    def install(*capabilities, build=BUILD):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capabilities))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", "GPU {}".format)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(build))
        monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
        monkeypatch.setattr("fewsound.engine.job_batches.cores", lambda: 8)

    return install


@pytest.mark.parametrize(
    ("capabilities", "build", "expected"),
    [
        ([], BUILD, "cpu"),
        ([V100], BUILD, "cpu"),
        ([GTX_1080, A100], BUILD, "cuda:1"),
        ([RTX_4090], BUILD, "cuda"),  # through sm_86
        ([(13, 0)], BUILD, "cuda"),  # through compute_120
        ([(11, 0)], BUILD, "cpu"),
        ([GTX_1080], ["sm_60"], "cuda"),
        ([(10, 3)], ["sm_100a"], "cpu"),
        ([(9, 4)], ["gfx942"], "cuda"),
    ],
)
def test_auto_takes_only_a_gpu_that_torch_has_kernels_for(gpus, capabilities, build, expected):
    gpus(*capabilities, build=build)
    assert machine.find_device("auto") == expected


def test_a_gpu_without_kernels_is_named(gpus, capsys):
    gpus((5, 2))
    assert machine.find_device("auto") == "cpu"
    assert "using the CPU, because torch" in capsys.readouterr().err
    with pytest.raises(FewsoundError, match=r"no kernels for GPU 0 \(compute capability 5.2\)"):
        machine.find_device("cuda")


@pytest.mark.parametrize("cmd", ["local", "utils/run.pl"])
def test_a_gpu_gets_one_worker_and_other_jobs_get_the_cores(experiment, gpus, tmp_path, cmd):
    experiment(stop_stage=0)
    gpus(A100)
    values = {"model": "dnn cnn", "config": tmp_path / "tiny.yaml", "nj": "", "device": "auto", "cmd": cmd}
    plan = Plan(options(experiment.work, data=experiment.data, repeats=3, **values))
    for stage in (3, 4):
        shares = {
            (getattr(job, "model", job).method.name, batch.device, batch.workers)
            for batch in StageJobs(plan, stage).batches()
            for job in batch.pending
            if not job.inline
        }
        assert shares == {("dnn", "cuda", 1), ("cnn", "cpu", 8), ("forest", "cpu", 8)}


@pytest.mark.parametrize(
    ("device", "number", "expected"),
    [("auto", 1, "cuda:0"), ("auto", 2, "cuda:2"), ("cuda", 3, "cuda:0"), ("cuda:2", 1, "cuda:2")],
)
def test_workers_take_the_usable_gpus_in_turn(gpus, tmp_path, monkeypatch, device, number, expected):
    gpus(A100, V100, A100)
    monkeypatch.setattr(Local, "run", lambda self, batch, queue: worker.work(queue, number))
    run_jobs(source := Squares(tmp_path, [1]), LaunchOptions(device=device, nj=3))
    assert source.jobs()[0].record["device"] == expected


def test_workers_are_spread_when_the_first_gpu_is_unusable(gpus, tmp_path, monkeypatch):
    gpus(V100, A100, A100)
    monkeypatch.setattr(Local, "run", lambda self, batch, queue: worker.work(queue, 2))
    run_jobs(source := Squares(tmp_path, [1]), LaunchOptions(device="auto", nj=2))
    assert source.jobs()[0].record["device"] == "cuda:2"


def test_the_processes_of_one_job_take_only_usable_gpus(gpus, tmp_path, monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    for name in ("init_process_group", "barrier", "destroy_process_group"):
        monkeypatch.setattr(torch.distributed, name, lambda *arguments: None)
    (job,) = Squares(tmp_path, [1]).jobs()
    gpus(V100, A100)
    with pytest.raises(FewsoundError, match="a GPU of its own, and torch can use 1"):
        job.execute_distributed(machine.find_device("auto"))
    gpus(V100, A100, A100)
    job.execute_distributed(machine.find_device("auto"))
    assert job.record["device"] == "cuda:1"


@pytest.mark.parametrize("values", [{"model": "envnet2", "pretrain": "color5"}, {"model": "cnn", "encoder": "retrain"}])
def test_the_time_estimate_runs_the_share_of_one_process(experiment, tmp_path, values):
    settings = {"cnn": TINY_CNN, "synthesis": {"clips_per_class": 2}}
    experiment(settings, stop_stage=0, **values)
    config, sizes = write_config(tmp_path / "tiny.yaml", settings), {}

    def record(module, inputs):
        sizes.setdefault(nproc, len(inputs[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        for nproc in (1, 2):
            plan = Plan(options(experiment.work, data=experiment.data, config=config, nproc=nproc, **values))
            assert estimate.seconds_needed(StageJobs(plan, 2).batches()) > 0
    assert sizes[1] == 2 * sizes[2]


def test_the_time_estimate_gives_its_gpu_memory_back(gpus, tmp_path, monkeypatch):
    gpus(A100)
    events = []

    class Step:
        def __call__(self):
            pass

        def __del__(self):
            events.append("freed")

    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: None)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: events.append("cache emptied"))
    (job,) = Squares(tmp_path, [1]).jobs()
    job.workload = lambda: Workload("kind", 10, lambda device: (Step(), 1))
    estimate.seconds_needed(job_batches([job], LaunchOptions(device="cuda")))
    assert events == ["freed", "cache emptied"]


def test_tf32_is_off_while_test_clips_are_classified(experiment, monkeypatch):
    posterior, seen = Network.posterior, set()

    def spy(*arguments):
        seen.add(torch.backends.cudnn.conv.fp32_precision)
        return posterior(*arguments)

    monkeypatch.setattr(Network, "posterior", spy)
    experiment(model="envnet2", pretrain="none", folds=1)
    assert seen == {"ieee"}
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"  # training keeps the default
