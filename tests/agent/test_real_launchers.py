"""One job is one launch under the real launchers. Each runs with no network but loopback."""

import base64
import importlib.util
import json
import shlex
import textwrap

import pytest

from rigs.place import KEY, PYTHON, WAYPOST, WITH_PACKAGE, WITH_RIGS
from rigs.sdk import ISOLATE, can_isolate
from rigs.slurm import run_on_slurm

pytestmark = pytest.mark.unsanitized(reason="the launchers start Python by its own path")

TORCHRUN = f"{PYTHON} -m torch.distributed.run"
LOG_RANK = """
    def train(rank, key=None):
        run = waypost.start(key=key)
        log(run, rank)

    def log(run, rank):
        run.log({"seen": rank}, step=1)
        with run.checkpoint(1, shards=2) as folder:
            (folder / f"part{rank}").touch()
"""


def launch(place, needs, source, line=f"{PYTHON} train.py", on_slurm=False):
    if importlib.util.find_spec(needs) is None:
        pytest.skip(f"{needs} is not installed")
    if not can_isolate():
        pytest.skip("`unshare -rn` is not allowed here")
    place.script("import os, sys, waypost\n" + textwrap.dedent(LOG_RANK) + textwrap.dedent(source))
    loopback = shlex.join([PYTHON, "-B", "-c", "from rigs import sdk; sdk.raise_loopback()"])
    variables = {
        **WITH_RIGS,
        "PYTHONPATH": f"{WITH_PACKAGE['PYTHONPATH']}:{WITH_RIGS['PYTHONPATH']}",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": 1,
        "HF_HUB_OFFLINE": 1,
        "HF_HUB_DISABLE_TELEMETRY": 1,
    }
    if on_slurm:
        return run_on_slurm(place, ["sh", "-ec", line], variables)
    return place.run([*ISOLATE, "sh", "-ec", f"{loopback}\n{line}"], variables)


def assert_one_launch_of_two_ranks(place):
    shown = place.only()
    seen = [(one["rank"], one["value"]) for one in place.points(key=shown["key"])]
    assert sorted(seen) == [(0, 0), (1, 1)]
    assert len({one["launch"] for one in shown["attempts"] if one["role"] == "training"}) == 1
    assert [one["step"] for one in shown["checkpoints"]] == [1]


def on_two_nodes(command):
    """Each node is a Slurm step of its own, and has its number in `$node`."""
    return f"""
        start() {{ node=$1; SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_STEP_ID=$node {command}; }}
        start 0 & start 1; wait $!
        """


@pytest.mark.parametrize("key", [None, pytest.param(KEY, marks=pytest.mark.slow)])
def test_two_torchrun_agents_keep_their_checkpoints_through_a_restart(place, key):
    source = f"""
        import pathlib, time
        def meet(name):
            pathlib.Path(f"{{name}}-{{run.rank}}").touch()
            while not os.path.exists(f"{{name}}-{{1 - run.rank}}"):
                time.sleep(0.02)

        run = waypost.start(key={key!r})
        last = run.resume()
        step = (last.step if last else 0) + 100
        meet(f"resumed{{step}}")
        with run.checkpoint(step, shards=2) as folder:
            (folder / "w").touch()
        meet(f"saved{{step}}")
        if step == 100:
            assert run.rank == 0
            time.sleep(100)
        """
    options = "--nnodes 2 --max-restarts 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:29400"
    launch(
        place,
        "torch",
        source,
        on_two_nodes(f"{TORCHRUN} {options} --local-addr 127.0.0.1 train.py"),
    )
    shown = place.only()
    assert (shown["state"], shown["checkpoints"][-1]["step"]) == ("finished", 200)
    assert [one["launch"] for one in shown["attempts"]] == [1, 1, 2, 2]


@pytest.mark.slow
def test_accelerate_on_two_nodes_with_a_wrapper_each(place):
    command = (
        f"{WAYPOST} run -- {PYTHON} -m accelerate.commands.launch --multi_gpu --num_machines 2 "
        "--num_processes 2 --machine_rank $node --main_process_ip 127.0.0.1 "
        "--main_process_port 29400 train.py"
    )
    launch(place, "accelerate", "train(int(os.environ['RANK']))", on_two_nodes(command))
    assert_one_launch_of_two_ranks(place)


@pytest.mark.slow
@pytest.mark.parametrize("starts_first", [True, False])
def test_lightnings_own_launcher(place, starts_first):
    source = f"""
        import lightning, torch
        run = waypost.start() if {starts_first} else None

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)

            def training_step(self, batch):
                log(run or waypost.start(), self.global_rank)
                return self.layer(batch).sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())

        trainer = lightning.Trainer(
            accelerator="cpu", devices=2, strategy="ddp", max_steps=1, barebones=True
        )
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 1)))
        """
    launch(place, "lightning", source)
    assert_one_launch_of_two_ranks(place)


def test_spawned_ranks_are_those_of_their_process_group(place):
    source = """
        import torch
        def work(rank):
            torch.distributed.init_process_group(
                "gloo", "tcp://127.0.0.1:29400", rank=rank, world_size=2
            )
            train(rank)
            torch.distributed.destroy_process_group()

        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, nprocs=2)
        """
    launch(place, "torch", source)
    assert_one_launch_of_two_ranks(place)


def test_submitits_tasks(place):
    source = """
        import submitit
        executor = submitit.LocalExecutor("jobs")
        executor.update_parameters(tasks_per_node=2, timeout_min=2)
        executor.submit(lambda: train(submitit.JobEnvironment().global_rank)).results()
        """
    launch(place, "submitit", source)
    assert_one_launch_of_two_ranks(place)


def test_hydras_folders_share_the_store_and_its_trials_stay_apart(place):
    source = """
        import hydra
        @hydra.main(version_base=None)
        def main(config):
            with waypost.start(key=config.get("key")) as run:
                print("resumed", run.is_resumed)
        main()
        """
    place.variables["WAYPOST_STORE"] = None
    command = f"{PYTHON} train.py hydra.job.chdir=true"
    line = f"{command} +key=k{KEY}; {command} +key=k{KEY}; SLURM_JOB_ID=7 {command} +lr=1,2 -m"
    printed = launch(place, "hydra", source, line).stdout.splitlines()
    assert [one for one in printed if one.startswith("resumed")] == [
        f"resumed {answer}" for answer in (False, True, False, False)
    ]
    assert len(place.keys()) == 3


def test_joblibs_tasks_stay_apart_inside_a_job(place):
    source = """
        import joblib
        def trial(lr):
            with waypost.start() as run:
                run.log({"lr": lr}, step=1)
        joblib.Parallel(n_jobs=2)(joblib.delayed(trial)(lr) for lr in range(4))
        """
    launch(place, "joblib", source, f"SLURM_JOB_ID=7 SLURM_PROCID=0 {PYTHON} train.py")
    keys = place.keys()
    values = [one["value"] for key in keys for one in place.points(key=key)]
    assert (len(keys), sorted(values)) == (4, [0, 1, 2, 3])


@pytest.mark.slow
def test_deepspeeds_launcher_on_two_nodes(place):
    nodes = base64.urlsafe_b64encode(b'{"a": [0], "b": [0]}').decode()
    command = f"{PYTHON} -m deepspeed.launcher.launch --world_info {nodes} --node_rank $node"
    source = "train(int(os.environ['RANK']))"
    launch(place, "deepspeed", source, on_two_nodes(f"DS_ACCELERATOR=cpu {command} train.py"))
    assert_one_launch_of_two_ranks(place)


def batch_job(command, options=""):
    return f"sbatch --parsable --wait {options} --wrap {shlex.quote(command)}"


@pytest.mark.slow
def test_sruns_tasks_are_a_sweep_unless_they_share_a_key(place):
    source = f"""
        task = int(os.environ["SLURM_PROCID"])
        waypost.start(key=waypost.key(task)).log({{"own": task}})
        waypost.start().log({{"keyless": task}})
        train(task, {KEY!r})
        """
    launch(place, "os", source, batch_job(f"srun {PYTHON} train.py", "-n 2"), on_slurm=True)
    keys = place.keys()
    ranks = {key: sorted(one["rank"] for one in place.points(key=key)) for key in keys}
    assert ranks.pop(KEY) == [0, 1]
    assert list(ranks.values()) == [[0]] * 4
    assert [one["step"] for one in place.show()["checkpoints"]] == [1]


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", ["", f"{WAYPOST} run --"])
def test_torchrun_with_each_node_as_a_slurm_step(place, wrapper):
    step = f"srun --exact -n 1 {wrapper} {TORCHRUN} --nnodes 2 --node-rank $node train.py"
    line = batch_job(f"for node in 0 1; do {step} & done; wait", "-n 2")
    launch(place, "torch", "train(int(os.environ['RANK']))", line, on_slurm=True)
    assert_one_launch_of_two_ranks(place)


def requeued_once(command):
    """Warns the job when it has made the file `ready`, and lets it start again without delay."""
    return f"""
        job=$(sbatch --parsable --wrap {shlex.quote(command)})
        until [ -e ready ]; do sleep 0.1; done
        scancel --signal=USR1 $job
        until [ "$(squeue -h -o %T)" = PENDING ]; do sleep 0.1; done
        {WAYPOST} ls --json > between.json
        scontrol update job=$job StartTime=now+3
        while [ -n "$(squeue -h)" ]; do sleep 0.1; done
        """


def assert_preempted_and_resumed(place, metric):
    between = json.loads((place.folder / "between.json").read_text())
    assert [one["state"] for one in between] == ["preempted"]
    shown = place.only()
    assert shown["state"] == "finished"
    # Lightning counts the batch in which it saved twice, and so may log one step more.
    assert place.read(shown["key"], name=metric)["steps"] in (list(range(6)), list(range(7)))


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", ["", f"{WAYPOST} run --"])
def test_a_job_that_saves_on_slurms_warning_resumes_without_a_key(place, wrapper):
    source = """
        import signal, subprocess
        def save_and_requeue(*_):
            with run.checkpoint(step) as folder:
                (folder / "w").touch()
            subprocess.call(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]])
            sys.exit(0)

        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.signal(signal.SIGUSR1, save_and_requeue)
        run = waypost.start()
        last = run.resume()
        for step in range(last.step + 1 if last else 0, 6):
            run.log({"x": step}, step=step)
            if step == 2:
                open("ready", "w").close()
                signal.pause()
        """
    launch(place, "os", source, requeued_once(f"srun {wrapper} {PYTHON} train.py"), on_slurm=True)
    assert_preempted_and_resumed(place, "x")


@pytest.mark.slow
def test_lightnings_own_requeue(place):
    source = """
        import lightning, signal, torch
        from waypost.lightning import WaypostLogger

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)

            def training_step(self, batch):
                self.log("x", 1.0)
                return self.layer(batch).sum()

            def on_train_batch_start(self, *_):
                if self.global_step == 3 and "SLURM_RESTART_COUNT" not in os.environ:
                    open("ready", "w").close()
                    while not self.trainer.received_sigterm:
                        signal.pause()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())

        trainer = lightning.Trainer(
            accelerator="cpu", max_steps=6, log_every_n_steps=1, logger=WaypostLogger()
        )
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(9, 1)))
        """
    launch(place, "lightning", source, requeued_once(f"srun {PYTHON} train.py"), on_slurm=True)
    assert_preempted_and_resumed(place, "x")
