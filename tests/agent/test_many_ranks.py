"""Jobs with more ranks than a rank reads of the others, and the one check of their checkpoint."""

import json
import os
import shutil
from pathlib import Path

import pytest

from rigs.place import KEY, RefusedError, flip_bit, steps, wait_until

RANKS = 12
SHARD_BYTES = 2 << 20
# One process plays the ranks of a launch in turn, and runs the given code for each.
LAUNCH = """
    import json, os, sys, waypost
    restart, ranks, code = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
    bytes_read = lambda: int(open("/proc/self/io").read().split()[1])
    def log(first, last):
        for step in range(first, last + 1):
            run.log({"loss": int(restart)}, step=step)
    def save(step, shards=SHARDS, size=SHARD_BYTES):
        with run.checkpoint(step, shards=shards) as folder:
            (folder / "state").write_text(str(rank))
            (folder / "weights").write_bytes(os.urandom(size))
    def resume():
        before = bytes_read()
        found = run.resume()
        read = bytes_read() - before
        owner = found and int((found.path / "state").read_text())
        print(json.dumps({"step": found and found.step, "owner": owner, "read": read}))
    for rank in ranks:
        os.environ.update(SLURM_RESTART_COUNT=restart, SLURM_PROCID=str(rank))
        run = waypost.start(key=KEY, rank=rank)
        exec(code)
        run.end("preempted")
    """.replace("SHARDS", str(RANKS)).replace("SHARD_BYTES", str(SHARD_BYTES))
JOB = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_NTASKS": RANKS, "WAYPOST_NO_CAPTURE": "all"}


def launch(place, restart, code, ranks=range(RANKS), **options):
    done = place.python(LAUNCH, restart, list(ranks), code, variables=JOB, **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


def shard(place, rank, step):
    (folder,) = (place.store / KEY / "checkpoints").glob(f"*-t{rank}-*.step{step}.*")
    return folder


def curves(place):
    by_rank = {}
    for point in place.points():
        by_rank.setdefault(point["rank"], []).append((point["step"], point["value"]))
    return by_rank


def start_rank(place, rank):
    return place.start({**JOB, "SLURM_RESTART_COUNT": 1, "SLURM_PROCID": rank})


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_job_reads_its_checkpoint_once_and_each_rank_gets_its_shard(place, is_merged):
    launch(place, 0, "log(1, 2); save(2); log(3, 6)")
    if is_merged:
        place.waypost("gc")
    found = launch(place, 1, "resume(); log(3, 4)", ranks=[7, *range(7), *range(8, RANKS)])
    assert sorted((one["step"], one["owner"]) for one in found) == [(2, n) for n in range(RANKS)]
    assert RANKS <= sum(one["read"] for one in found) / SHARD_BYTES < RANKS + 1
    assert curves(place) == {rank: [(1, 0), (2, 0), (3, 1), (4, 1)] for rank in range(RANKS)}
    assert place.show()["forks"] == []


def test_a_rank_opens_no_file_of_most_other_ranks(place):
    launch(place, 0, "log(1, 2); rank or save(2, 1)")
    for restart in (1, 2):
        launch(place, restart, "resume()")
    # Whoever opens one of these waits for ever.
    for rank in (4, 5, 6):
        file = min((place.store / KEY).glob(f"*-t{rank}-*.sqlite"))
        file.unlink()
        os.mkfifo(file)
    found = launch(place, 3, "resume(); log(3, 4); rank or save(4, 1)", ranks=[0, 9])
    assert [one["step"] for one in found] == [2, 4]


def test_the_rewind_of_one_rank_sets_aside_the_points_of_all(place):
    launch(place, 0, "log(1, 2); rank or save(2, 1); log(3, 6)")
    launch(place, 1, "rank or resume(); log(3, 3)")
    assert curves(place) == {rank: [(1, 0), (2, 0), (3, 1)] for rank in range(RANKS)}


def test_a_rewind_that_only_a_high_rank_acted_on_holds_for_all(place):
    launch(place, 0, "rank == 6 and log(1, 4); rank or (save(2, 1), save(4, 1))")
    launch(place, 1, "run.rewind(2); rank == 6 and log(3, 3)")
    assert {one["step"] for one in launch(place, 2, "resume()")} == {2}


def test_a_rewind_that_only_a_high_rank_recorded_holds_for_all(place):
    launch(place, 0, "log(1, 4); rank or (save(2, 1), save(4, 1))")
    launch(place, 1, "rank == 6 and (run.rewind(2), log(3, 3))")
    assert {one["step"] for one in launch(place, 2, "resume()")} == {2}


def test_a_rank_that_ends_late_does_not_undo_a_rewind(place):
    code = "log(1, 6); rank or (save(2, 1), save(6, 1))"
    launch(place, 0, code, ranks=[0, *range(2, RANKS)])
    late = place.start({**JOB, "SLURM_PROCID": 1})
    # Another job is no proof that the first is over.
    other_job = {**JOB, "SLURM_JOB_ID": 8}
    place.python(LAUNCH, 0, list(range(RANKS)), "run.rewind(2); log(3, 3)", variables=other_job)
    late.end(state="preempted")
    assert [step for step, _ in curves(place)[6]] == [1, 2, 3]
    assert {one["step"] for one in launch(place, 1, "resume()")} == {2}


def test_a_job_that_was_started_by_mistake_is_not_resumed(place):
    saver, logger = (place.start({**JOB, "SLURM_PROCID": rank}) for rank in (0, 6))
    logger.steps(1, 20)
    code = "rank == 6 and log(1, 4); rank or save(4, 1)"
    place.python(LAUNCH, 0, list(range(RANKS)), code, variables={**JOB, "SLURM_JOB_ID": 8})
    logger.steps(21, 50).end(state="preempted")
    saver.checkpoint(50).end(state="preempted")
    assert {one["step"] for one in launch(place, 1, "resume()")} == {50}


def test_no_rank_starts_over_if_only_a_high_rank_saved_and_that_is_lost(place):
    launch(place, 0, "log(1, 2); rank == 5 and save(2, 1)")
    shutil.rmtree(place.store / KEY / "checkpoints")
    for rank in (0, 9):
        with pytest.raises(RefusedError, match="none of its checkpoints is intact"):
            start_rank(place, rank).resume()


def test_ranks_that_resume_at_once_agree_to_pass_over_a_damaged_shard(place):
    launch(place, 0, "save(1); save(2)", ranks=reversed(range(RANKS)))
    flip_bit(shard(place, 6, 2) / "weights", 1000)
    runs = [start_rank(place, rank) for rank in range(RANKS)]
    for run in runs:
        run.send("resume")
    assert [run.receive()["step"] for run in runs] == [1] * RANKS
    assert sum("skipping the checkpoint" in run.stderr for run in runs) == 1


@pytest.mark.parametrize(("is_damaged", "step"), [(False, 2), (True, 1)])
def test_ranks_that_wait_check_their_own_large_shards(place, is_damaged, step):
    def bytes_read(run):
        return int(Path(f"/proc/{run.process.pid}/io").read_text().split()[1])

    large = 16 << 20
    launch(place, 0, f"save(1, 3); save(2, 3, {large})", ranks=range(3))
    if is_damaged:
        flip_bit(shard(place, 2, 2) / "weights", 1000)
    # This pipe holds the choosing rank up at its first shard.
    pipe = shard(place, 0, 2) / "state"
    pipe.unlink()
    os.mkfifo(pipe)
    runs = [start_rank(place, rank) for rank in range(3)]
    runs[0].send("resume")
    with pipe.open("w") as state:
        for run in runs[1:]:
            run.send("resume")
        wait_until(lambda: len(list(place.store.glob("joins/*/*/*"))) == 2 - is_damaged)
        pipe.unlink()
        pipe.write_text("0")
        state.write("0")
    assert [run.receive()["step"] for run in runs] == [step] * 3
    assert bytes_read(runs[0]) // large == 1 + is_damaged
    assert bytes_read(runs[1]) // large == 1


def test_a_shard_that_changes_after_the_check_is_not_trained_on(place):
    launch(place, 0, "save(1); save(2)", ranks=reversed(range(RANKS)))
    assert start_rank(place, 0).resume() == 2
    flip_bit(shard(place, 6, 2) / "weights", 1000)
    with pytest.raises(RefusedError, match="start the job again"):
        start_rank(place, 6).resume()
    assert {one["step"] for one in launch(place, 2, "resume()")} == {1}


def test_a_lost_shard_of_a_high_rank_is_no_reason_to_start_over(place):
    launch(place, 0, "save(1)")
    shutil.rmtree(shard(place, 6, 1))
    for rank in (0, 9):
        refused = place.python(LAUNCH, 1, [rank], "resume()", variables=JOB, status=1)
        assert "none of its checkpoints is intact" in refused.stderr


def test_the_others_go_on_if_the_rank_that_checks_is_killed(place):
    launch(place, 0, "save(1)")
    # The first rank blocks when it opens this.
    file = shard(place, 6, 1) / "weights"
    file.rename(place.folder / "weights")
    os.mkfifo(file)
    first, second = start_rank(place, 0), start_rank(place, 1)
    first.send("resume")
    wait_until(lambda: list((place.store / "joins").glob("*/worker.json")))
    with first.stopped():
        (place.folder / "weights").replace(file)
        second.send("resume")
        first.process.kill()
        first.process.wait()
    assert second.receive()["step"] == 1


def test_a_later_resume_of_a_launch_finds_its_newer_checkpoint(place):
    launch(place, 0, "rank or save(1, 1)")
    first, other = start_rank(place, 0), start_rank(place, 9)
    assert first.resume() == 1
    first.checkpoint(5)
    assert (other.resume(), first.resume()) == (5, 5)


def test_old_checkpoints_of_many_shards_are_pruned(place):
    runs = [start_rank(place, rank) for rank in reversed(range(RANKS))]
    for step in steps(1, 8):
        for run in runs:
            run.checkpoint(step, shards=RANKS, score=abs(step - 3))
    assert [one["step"] for one in place.show()["checkpoints"]] == [3, 7, 8]
    assert len(list((place.store / KEY / "checkpoints").iterdir())) == 3 * RANKS
    assert not any("cannot count" in run.stderr for run in runs)
