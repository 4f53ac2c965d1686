"""Which processes share an experiment, and under which ranks."""

import json
import shlex

import pytest

from rigs.place import BUILD, KEY, RefusedError, wait_until
from rigs.second_reader import rewrite_journal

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
