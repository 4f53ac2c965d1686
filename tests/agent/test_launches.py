"""Which processes share an experiment, and under which ranks."""

import json
import shlex
import shutil

import pytest
import xxhash

from rigs.place import BUILD, KEY, OTHER_KEY, ROOT, RefusedError, wait_until
from rigs.second_reader import encode_document, rewrite_journal

JOB = {"SLURM_JOB_ID": 71, "SLURM_CLUSTER_NAME": "alpha", "SLURM_PROCID": 0}
TORCHRUN = {"MASTER_ADDR": "node1", "MASTER_PORT": 29500, "TORCHELASTIC_RUN_ID": "none"}


def start_together(place, all_variables, **options):
    runs = [place.driver(variables) for variables in all_variables]
    for run in runs:
        run.send("start", **options)
    for run in runs:
        run.started = run.receive()
        run.key = run.started["key"]
    return runs


@pytest.mark.parametrize("mode", ["create", "get_or_create"])
@pytest.mark.parametrize(
    ("name", "others"),
    [
        ("RANK", {**TORCHRUN, **JOB}),
        ("OMPI_COMM_WORLD_RANK", {"PMIX_NAMESPACE": "world1", **JOB}),
        ("PMI_RANK", {"PMI_SIZE": 4}),
        ("SLURM_PROCID", {**JOB, "SLURM_STEP_ID": 0}),
    ],
)
def test_ranks_share_a_key_and_are_kept_apart(place, mode, name, others):
    ranks = start_together(place, [{**others, name: rank} for rank in range(4)], key=KEY, mode=mode)
    for rank, run in enumerate(ranks):
        run.steps(1, 1, base=10 * rank).end()
    assert [(one["rank"], one["value"]) for one in place.points()] == [
        (0, 1),
        (1, 11),
        (2, 21),
        (3, 31),
    ]
    assert {attempt["launch"] for attempt in place.show()["attempts"]} == {1}


def test_keyless_ranks_make_one_experiment_each_time(place):
    keys = set()
    for _ in range(2):
        ranks = start_together(place, [{**TORCHRUN, "RANK": rank} for rank in range(8)])
        assert len({run.end().key for run in ranks}) == 1
        keys.add(ranks[0].key)
    assert len(keys) == 2


@pytest.mark.parametrize("key", [KEY, ""])
@pytest.mark.parametrize("shell", [{}, {**JOB, "SLURM_STEP_ID": 0}], ids=["plain", "salloc"])
def test_a_crash_before_a_rank_has_started_does_not_put_the_ranks_out_of_step(place, key, shell):
    place.start({**shell, **TORCHRUN, "RANK": 0}, key=key).kill()
    for step, order in ((10, (1, 0)), (20, (0, 1))):
        ranks = [place.start({**shell, **TORCHRUN, "RANK": rank}, key=key) for rank in order]
        for run in ranks:
            run.checkpoint(step, shards=2)
        assert len({run.end().key for run in ranks}) == 1
        assert place.show(key=ranks[0].key)["checkpoints"][-1]["step"] == step


def test_a_sweeps_task_with_a_key_of_its_own_is_read_and_uploaded_live(place, comet):
    place.start({**JOB, "SLURM_PROCID": 3}, online=False).steps(1, 2).end()
    assert place.read()["steps"] == [1, 2]
    place.start({**JOB, "SLURM_PROCID": 3})
    wait_until(lambda: comet.requests)


def test_a_restart_proves_the_death_only_of_what_came_before_it(place):
    def start_elsewhere(variables):
        run = place.start(variables, role="evaluator")
        with run.stopped():
            journal = max(place.store.glob("*/*.journal"))
            rewrite_journal(journal, older_by_ms=0, machine="elsewhere")
        return journal

    before = start_elsewhere(JOB)
    place.start({**JOB, "SLURM_RESTART_COUNT": 1})
    not_told_of_the_restart = start_elsewhere(JOB)
    place.waypost("gc")
    assert (before.exists(), not_told_of_the_restart.exists()) == (False, True)


def test_a_requeued_job_resumes_without_a_key(place):
    keys = set()
    for restart in range(3):
        job = {**JOB, **TORCHRUN, "SLURM_RESTART_COUNT": restart or None}
        ranks = start_together(place, [{**job, "RANK": rank} for rank in range(3)])
        keys |= {run.steps(restart, restart).kill().key for run in ranks}
    assert len(keys) == 1
    assert place.read(keys.pop())["steps"] == [0, 1, 2]


def test_a_requeued_job_may_create_its_key_again(place):
    place.start(JOB, mode="create").kill()
    assert place.start({**JOB, "SLURM_RESTART_COUNT": 1}, mode="create").started["resumed"]
    with pytest.raises(RefusedError, match="is already in"):
        place.start({**JOB, "SLURM_JOB_ID": 72, "SLURM_RESTART_COUNT": 1}, mode="create")


def test_a_loop_in_one_job_never_merges_even_after_a_requeue(place):
    keys = {place.start(JOB, key="").end().key, place.start(JOB, key="").kill().key}
    keys.add(place.start({**JOB, "SLURM_RESTART_COUNT": 1}, key="").key)
    assert len(keys) == 3


def test_a_finished_run_is_not_resumed_by_a_requeue(place):
    first = place.start(JOB, key="").end()
    assert place.start({**JOB, "SLURM_RESTART_COUNT": 1}, key="").key != first.key


def test_a_sweep_under_srun_never_merges(place):
    step = {**JOB, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 8}
    tasks = start_together(place, [{**step, "SLURM_PROCID": task} for task in range(8)])
    assert len({task.key for task in tasks}) == 8
    assert {task.started["rank"] for task in tasks} == {0}


@pytest.mark.parametrize(
    ("variables", "arguments", "options"),
    [
        ({"SLURM_ARRAY_TASK_ID": 2}, [], {}),
        ({"SLURM_CLUSTER_NAME": "beta"}, [], {}),
        ({"SLURM_JOB_ID": 72}, [], {}),
        ({}, ["--lr=2"], {}),
        ({}, [], {"project": "other"}),
        ({}, [], {"mode": "create"}),
    ],
)
def test_what_differs_from_the_killed_run_does_not_resume_it(place, variables, arguments, options):
    job = {**JOB, "SLURM_ARRAY_TASK_ID": 1}
    killed = place.start(job, key="").kill()
    requeued = {**job, "SLURM_RESTART_COUNT": 1}
    other = place.driver({**requeued, **variables}, arguments=arguments).start(**options)
    assert other.key != killed.key
    assert place.start(requeued, key="").key == killed.key


def test_a_spawned_child_shares_a_created_key(place):
    parent = place.start(mode="create")
    commands = [
        {"do": "start", "key": KEY, "mode": "create"},
        {"do": "steps", "first": 1, "last": 2},
    ]
    (place.folder / "commands").write_text("\n".join(map(json.dumps, commands)))
    parent.do("system", line=f"{shlex.quote(str(BUILD / 'tests' / 'driver'))} <commands >replies")
    assert place.read() == {**place.read(), "steps": [1, 2], "state": "running"}


def test_a_rank_that_is_no_number_is_refused(place):
    with pytest.raises(RefusedError, match="RANK is 'first'"):
        place.start({"RANK": "first"})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"MASTER_ADDR": "localhost"}, {"MASTER_ADDR": "n1"}),
        ({"SLURM_STEP_ID": 0}, {"SLURM_STEP_ID": 1}),
        ({"TORCHELASTIC_RESTART_COUNT": 0}, {"TORCHELASTIC_RESTART_COUNT": 1}),
        ({"LOCAL_SIZE": 1, "CROSS_RANK": 0}, {"LOCAL_SIZE": 1, "CROSS_RANK": 1}),
    ],
)
def test_nodes_whose_variables_differ_are_one_launch(place, first, second):
    shared = {**JOB, **TORCHRUN, "WORLD_SIZE": 2, "LOCAL_RANK": 0}
    nodes = [{**shared, **own, "RANK": rank} for rank, own in enumerate([first, second])]
    ranks = start_together(place, nodes, key=KEY, mode="create")
    for run in ranks:
        run.checkpoint(100, shards=2)
    assert not any("cannot be resumed" in run.end().stderr for run in ranks)
    assert place.start().resume() == 100


def test_python_takes_a_rank(place):
    script = """
        import sys, waypost
        run = waypost.start(key=KEY, rank=int(sys.argv[1]))
        run.log({"seen": run.rank}, step=1)
        with run.checkpoint(1, shards=2) as folder:
            (folder / "state").touch()
        """
    for rank in (0, 1):
        assert "cannot be resumed" not in place.python(script, rank).stderr
    assert [(one["rank"], one["value"]) for one in place.points()] == [(0, 0), (1, 1)]
    assert place.start().resume() == 1
    assert "give a whole number" in place.python(script, -1, status=1).stderr


def test_a_checkpoint_that_cannot_count_says_why_when_it_is_saved(place):
    assert "this launch has 1 rank" in place.start(key="").checkpoint(1, shards=2).stderr
    place.start({**TORCHRUN, "RANK": 0})
    stray = place.start({**TORCHRUN, "RANK": 1, "MASTER_PORT": 1})
    assert "rank 0 is running in another launch" in stray.checkpoint(1, shards=2).stderr
    ranks = [place.start({**TORCHRUN, "RANK": rank}, key=OTHER_KEY) for rank in (2, 1, 0)]
    assert "more ranks than that" in [run.checkpoint(1, shards=2) for run in ranks][-1].stderr


def test_ranks_that_save_different_files_without_shards_are_refused(place):
    script = """
        import waypost
        run = waypost.start(key=KEY)
        with run.checkpoint(1) as folder:
            (folder / f"part{run.rank}").touch()
        """
    place.python(script, variables={**TORCHRUN, "RANK": 0})
    refused = place.python(script, variables={**TORCHRUN, "RANK": 1}, status=1)
    assert "set `shards` to the number of ranks that save" in refused.stderr


def test_ranks_that_save_the_same_files_each_resume_from_their_own(place):
    ranks = [{**TORCHRUN, "RANK": rank} for rank in (0, 1)]
    for rank, run in enumerate(start_together(place, ranks, key=KEY)):
        run.checkpoint(1, content=f"of {rank}").end()
    assert [run.do("resume") for run in start_together(place, ranks, key=KEY)] == [
        {"step": 1, "shards": 2, "content": f"of {rank}"} for rank in (0, 1)
    ]
    place.python("import waypost; assert len(waypost.open(KEY).last_checkpoint().shards) == 2")


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_requeue_resumes_a_run_that_raised_only_from_a_checkpoint(place, has_checkpoint):
    first = place.start(JOB, key="")
    if has_checkpoint:
        first.checkpoint(1)
    first.end(state="failed")
    second = place.start({**JOB, "SLURM_RESTART_COUNT": 1}, key="")
    assert (second.key == first.key) == has_checkpoint


@pytest.mark.parametrize(
    ("job", "requeue", "shown"),
    [
        (
            {"SLURM_JOB_ID": 907, "SLURM_ARRAY_JOB_ID": 900, "SLURM_ARRAY_TASK_ID": 3},
            {"SLURM_RESTART_COUNT": 1},
            "900_3",
        ),
        ({"PBS_JOBID": "12[3].head", "PBS_JOBCOOKIE": "A"}, {"PBS_JOBCOOKIE": "B"}, "12[3].head"),
        ({"LSB_JOBID": 8, "LSB_JOBINDEX": 2, "LSB_JOBINDEX_END": 4}, {"LSB_RESTART": "Y"}, "8[2]"),
    ],
)
def test_a_job_has_its_schedulers_id_and_resumes_after_a_requeue(place, job, requeue, shown):
    first = place.start(job, key="").kill()
    assert place.start({**job, **requeue}, key="").key == first.key
    assert place.waypost("ls", "--columns", "job").stdout.split()[-1] == shown


def test_each_task_of_a_sweep_is_rank_0_of_its_own_key(place):
    for restart in range(2):
        step = {**JOB, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 3, "SLURM_RESTART_COUNT": restart}
        tasks = [
            place.start({**step, "SLURM_PROCID": task}, key=f"{task:032}") for task in range(3)
        ]
        assert [task.end().started["rank"] for task in tasks] == [0, 0, 0]


def test_a_worker_that_imports_the_script_logs_for_its_parent(place):
    place.python("""
        import multiprocessing, waypost
        run = waypost.start()
        def work(step):
            run.log({"loss": step}, step=step)
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(2) as pool:
                pool.map(work, [1, 2])
        """)
    shown = place.only()
    assert (shown["state"], sorted(place.read(shown["key"])["steps"])) == ("finished", [1, 2])


def test_a_rank_that_the_script_starts_joins_its_launch(place):
    place.python("""
        import os, subprocess, sys, waypost
        run = waypost.start()
        if run.rank == 0:
            rank = {"LOCAL_RANK": "1", "NODE_RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "n1"}
            subprocess.run([sys.executable, __file__], env=os.environ | rank, check=True)
        with run.checkpoint(1, shards=2) as folder:
            (folder / "w").touch()
        """)
    shown = place.only()
    assert [(one["launch"], one["rank"]) for one in shown["attempts"]] == [(1, 0), (1, 1)]
    assert [one["step"] for one in shown["checkpoints"]] == [1]


def test_the_default_store_is_where_the_program_was_started(place):
    place.variables["WAYPOST_STORE"] = None
    script = "import os, tempfile, waypost\nos.chdir(tempfile.mkdtemp(dir='.'))\nwaypost.start()\n"
    for restart in (0, 1):
        job = {**JOB, "SLURM_RESTART_COUNT": restart}
        place.python(script + "os.kill(os.getpid(), 9)", variables=job, status=-9)
    assert len(place.only()["attempts"]) == 2


@pytest.mark.parametrize("visible", ["", "-1", "NoDevFiles", "MIG-1234"])
def test_a_job_with_no_card_of_its_own_records_none(place, visible):
    variables = {
        "LD_LIBRARY_PATH": BUILD / "tests" / "nvml",
        "WAYPOST_NO_CAPTURE": "disk,network",
        "CUDA_VISIBLE_DEVICES": visible,
    }
    place.start(variables, captures=True)
    names = [point["name"] for point in wait_until(place.points)]
    assert not any(name.startswith("sys.gpu") for name in names)


def test_a_rank_inside_a_wrapper_has_its_own_stderr_which_counts_once(place, comet):
    script = place.script("""
        import os, sys, waypost
        waypost.start(online=False)
        print("warning of", os.environ["RANK"], file=sys.stderr)
        """)
    ranks = f"for r in 0 1; do RANK=$r WORLD_SIZE=2 MASTER_ADDR=n {shlex.join(script)}; done"
    place.waypost("run", "--offline", "--key", KEY, "--", "sh", "-c", ranks)
    assert place.waypost("logs", KEY, "--rank", 1).stdout == "warning of 1\n"
    assert place.waypost("logs", KEY).stdout.count("warning of 1") == 1
    place.waypost("upload", "--verify")
    assert comet[KEY].output.count("warning of 1") == 1


def test_a_rank_that_cannot_be_worked_out_is_refused_with_the_cure(place):
    node = {"NODE_RANK": 1, "LOCAL_RANK": 0, "WORLD_SIZE": 8, "MASTER_ADDR": "n1"}
    with pytest.raises(RefusedError, match="set LOCAL_WORLD_SIZE"):
        place.start(node)
    assert place.start({**node, "LOCAL_WORLD_SIZE": 4}).started["rank"] == 4


@pytest.mark.parametrize(
    ("has_checkpoint", "has_raised", "resumes"),
    [(True, True, False), (False, False, False), (True, False, True)],
)
def test_a_requeue_under_another_name_resumes_only_a_stopped_run_with_a_checkpoint(
    place, has_checkpoint, has_raised, resumes
):
    first = place.start(JOB, key="", name="lr1").steps(1, 1)
    if has_checkpoint:
        first.checkpoint(1)
    first.end(state="failed" if has_raised else "preempted")
    second = place.start({**JOB, "SLURM_RESTART_COUNT": 1}, key="", name="lr2")
    assert (second.key == first.key) == resumes


def test_the_first_process_of_each_node_has_its_rank_before_it_starts_the_others(place):
    shared = {"WORLD_SIZE": 2, "MASTER_ADDR": "n1", "MASTER_PORT": 1}
    with pytest.raises(RefusedError, match="set LOCAL_WORLD_SIZE"):
        place.start({**shared, "NODE_RANK": 1})
    nodes = [{**shared, "NODE_RANK": node, "LOCAL_WORLD_SIZE": 4} for node in range(2)]
    for run in start_together(place, nodes, key=KEY):
        run.steps(1, 1).end()
    assert [point["rank"] for point in place.points()] == [0, 4]
    assert {attempt["launch"] for attempt in place.show()["attempts"]} == {1}


def test_a_requeue_finds_the_keyless_run_that_the_first_release_began(place):
    def hashed(text):
        return xxhash.xxh3_128_hexdigest(text.encode())

    # That release named a job's slots after the command as it was typed, and the current folder.
    command = f"{BUILD / 'tests' / 'driver'}\0"
    signature = ["alpha/71", 0, "", hashed(command), hashed(str(place.folder.resolve()))]
    shutil.copytree(ROOT / "tests/store/releases/version-1/store", place.store)
    slot = place.store / "joins" / hashed(json.dumps(signature, separators=",:")) / "restart0-1"
    slot.mkdir(parents=True)
    owner = {"format": 1, "key": KEY, "restart": 0, "token": "0" * 32}
    (slot / "slot.json").write_text(encode_document(owner))
    requeued = place.start({**JOB, "SLURM_RESTART_COUNT": 1}, key="")
    assert (requeued.key, requeued.started["resumed"]) == (KEY, True)
