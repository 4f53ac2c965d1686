"""Distinct runs stay apart, and each goes in once."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from rigs.event_files import BEGAN, scalar, write_events
from rigs.place import files_in
from store.imports.logs import curves, table, write, write_launch


def state(*losses):
    history = [{"step": step, "loss": loss} for step, loss in enumerate(losses, 1)]
    return json.dumps({"max_steps": len(losses), "log_history": history})


ALIKE = {
    "the same numbers and other hyperparameters": (
        {
            "runs/a/metrics.csv": table(0.9),
            "runs/a/hparams.yaml": "lr: 0.1\n",
            "runs/b/metrics.csv": table(0.9),
            "runs/b/hparams.yaml": "lr: 0.2\n",
        },
        [[0.9], [0.9]],
    ),
    "the same numbers in numbered folders": (
        {"runs/version_0/metrics.csv": table(0.9), "runs/version_1/metrics.csv": table(0.9)},
        [[0.9], [0.9]],
    ),
    "the shorter first": (
        {
            "runs/adam/version_0/metrics.csv": table(0.9),
            "runs/sgd/version_0/metrics.csv": table(0.9, 0.5),
        },
        [[0.9], [0.9, 0.5]],
    ),
    "the longer first": (
        {
            "runs/adam/version_0/metrics.csv": table(0.9, 0.5),
            "runs/sgd/version_0/metrics.csv": table(0.9),
        },
        [[0.9], [0.9, 0.5]],
    ),
    "trainers": (
        {
            "runs/a/out/checkpoint-1/trainer_state.json": state(0.9),
            "runs/b/out/checkpoint-1/trainer_state.json": state(0.9),
            "runs/b/out/checkpoint-2/trainer_state.json": state(0.9, 0.5),
            "runs/b/out/last-checkpoint/trainer_state.json": state(0.9, 0.5),
        },
        [[0.9], [0.9, 0.5]],
    ),
}


def assert_adds_nothing(place, *paths):
    before = files_in(place.store)
    place.waypost("import", *paths)
    assert files_in(place.store) == before


@pytest.mark.parametrize("one_by_one", [False, True], ids=["together", "one by one"])
@pytest.mark.parametrize("case", ALIKE)
def test_runs_whose_numbers_agree_stay_two_also_after_a_move(place, case, one_by_one):
    files, expected = ALIKE[case]
    write(place.folder, files)
    for path in sorted((place.folder / "runs").iterdir()) if one_by_one else ["runs"]:
        said = place.waypost("import", path).stderr
    assert "kept apart" in said
    assert sorted(curves(place).values()) == expected
    assert_adds_nothing(place, "runs")
    (place.folder / "runs").rename(place.folder / "moved")
    assert_adds_nothing(place, "moved")


def test_equal_runs_that_have_moved_each_grow_their_own_curve(place):
    names = ("adam", "sgd")
    write(place.folder, {f"runs/{name}/v/metrics.csv": table(9) for name in names})
    place.waypost("import", "runs")
    (place.folder / "runs").rename(place.folder / "moved")
    write(
        place.folder,
        {
            "moved/a-new-one/v/metrics.csv": table(9),
            "moved/adam/v/metrics.csv": table(9, 1),
            "moved/sgd/v/metrics.csv": table(9, 1, 2),
        },
    )
    place.waypost("import", "moved")
    assert curves(place) == {
        "moved/a-new-one/v": [9],
        "runs/adam/v": [9, 1],
        "runs/sgd/v": [9, 1, 2],
    }


def test_a_copy_of_a_trainers_checkpoints_adds_nothing(place):
    for steps in (2, 10, 30):
        write(place.folder, {f"a/out/checkpoint-{steps}/trainer_state.json": state(*range(steps))})
    place.waypost("import", "a")
    assert_adds_nothing(place, shutil.copytree(place.folder / "a", place.folder / "copy"))


def test_a_log_that_was_renamed_to_make_room_for_the_next_goes_in_once(place):
    write(place.folder, {"run/log.csv": table(9, 8)})
    place.waypost("import", "run")
    write(place.folder, {"run/earlier.csv": table(9, 8), "run/log.csv": table(9, 7)})
    place.waypost("import", "run", "--name", "second")
    assert curves(place) == {"run/log": [9, 8], "second": [9, 7]}


def test_a_second_training_in_a_tensorboard_folder_is_its_own_experiment(place):
    folder = place.folder / "tb"
    write_launch(folder, 1, [10, 11, 12, 13])
    write_launch(folder, 2, [1, 0.5])
    assert "starts again" in place.waypost("import", "tb").stderr
    assert curves(place) == {"tb": [10, 11, 12, 13], "tb-run2": [1, 0.5]}
    resumed = write_launch(folder, 3, [0.25], first_step=2)
    place.waypost("import", "tb")
    assert curves(place) == {"tb": [10, 11, 12, 13], "tb-run2": [1, 0.5, 0.25]}
    assert_adds_nothing(place, "tb")
    assert_adds_nothing(place, resumed)


def test_a_resumed_launch_that_stops_early_does_not_end_in_the_earlier_ones_points(place):
    write_launch(place.folder / "tb", 1, [10, 11, 12, 13, 14, 15])
    write_launch(place.folder / "tb", 2, [2, 3], first_step=2)
    assert "resumes at step 2" in place.waypost("import", "tb").stderr
    assert curves(place) == {"tb": [10, 11, 2, 3]}
    assert len(place.points("--all", key=place.only()["key"])) == 8


def test_a_second_training_need_not_begin_at_the_same_step(place):
    write_launch(place.folder / "runs" / "tb", 1, [10, 11, 12])
    write_launch(place.folder / "runs" / "tb", 2, [1, 2], first_step=1)
    first = "".join(f"{step},{step}\n" for step in range(1, 11))
    write(place.folder, {"runs/a.csv": f"step,loss\n{first}0,20\n1,21\n"})
    place.waypost("import", "runs")
    assert curves(place) == {
        "runs/tb": [10, 11, 12],
        "runs/tb-run2": [1, 2],
        "runs/a": list(range(1, 11)),
        "runs/a-run2": [20, 21],
    }


def test_an_evaluation_in_a_tensorboard_folder_joins_the_training_and_hides_nothing(place):
    write_launch(place.folder / "tb", 1, [10, 11, 12], more=[scalar("hp_metric", 0, -1)])
    later = [scalar(tag, 0, -1, time=BEGAN + 9000) for tag in ("hp_metric", "test_loss")]
    write_launch(place.folder / "tb", 2, [], more=later)
    place.waypost("import", "tb")
    assert (curves(place), curves(place, "test_loss")) == ({"tb": [10, 11, 12]}, {"tb": [-1]})


def test_trainings_that_were_appended_to_one_file_are_taken_apart_as_it_grows(place):
    def training(rate, *losses):
        rows = [{"step": step, "loss": loss} for step, loss in enumerate(losses)]
        return "".join(json.dumps(row) + "\n" for row in [{"config": {"lr": rate}}, *rows])

    for more in ("", training(2, 3), training(2, 3, 2) + training(3, 3, 2, 1)):
        write(place.folder, {"log.jsonl": training(1, 3, 2) + more})
        place.waypost("import", "log.jsonl")
    assert curves(place) == {"log": [3, 2], "log-run2": [3, 2], "log-run3": [3, 2, 1]}
    rates = [place.show(key=name)["params"] for name in ("log", "log-run2", "log-run3")]
    assert rates == [{"lr": 1}, {"lr": 2}, {"lr": 3}]
    assert_adds_nothing(place, "log.jsonl")


def test_trainings_that_shared_a_writer_are_taken_apart(place):
    folds = [scalar("loss", step, fold + step / 2) for fold in (1, 2) for step in (0, 1)]
    write_events(place.folder / "tb" / "events", folds)
    place.waypost("import", "tb")
    assert curves(place) == {"tb": [1, 1.5], "tb-run2": [2, 2.5]}
    assert_adds_nothing(place, "tb")


def test_steps_that_count_within_each_epoch_are_one_run(place):
    events = []
    for epoch in range(3):
        events += [scalar("loss", 0, 1), scalar("loss", 1, 2), scalar("val", epoch, 3)]
    write_events(place.folder / "runs" / "tb" / "events", events[:-1])
    write(place.folder, {"runs/a.csv": "epoch,step,loss\n0,0,4\n0,1,3\n1,0,2\n1,1,1\n"})
    place.waypost("import", "runs")
    assert curves(place) == {"runs/a": [4, 2, 3, 1], "runs/tb": [1, 1, 1, 2, 2, 2]}


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("model,step,loss\na,1,9\na,2,8\nb,1,7\nb,2,6\n", "model"),
        ("seed,step,loss\n1,1,9\n1,2,8\n2,1,7\n2,2,6\n", "seed"),
        ("step,seed,loss\n1,1,9\n1,2,8\n2,1,7\n2,2,6\n", "seed"),
        ("fold,epoch,loss\n0,1,0.9\n1,1,0.8\n", "fold"),
        ("optimizer,epoch,loss\nadam,1,0.9\nsgd,1,0.8\n", "optimizer"),
        ("lr,step,loss\n0.1,1,9\n0.1,2,8\n0.01,1,7\n0.01,2,6\n", "lr"),
        ("step,width,loss\n1,64,9\n1,128,8\n2,64,7\n2,128,6\n", "width"),
        ("seed,step,metric,value\n1,1,a,9\n1,1,b,8\n2,1,a,7\n", "seed"),
        ("node_rank,local_rank,step,loss\n0,0,1,9\n0,1,1,8\n1,0,1,7\n", "node_rank"),
        ('{"trial":1,"step":1,"loss":9}\n{"trial":2,"step":1,"loss":8}\n', "trial"),
        ('{"config":{"a":1},"step":1,"x":9}\n{"config":{"a":2},"step":1,"x":8}\n', "config"),
    ],
)
def test_a_table_with_a_column_that_tells_runs_apart_is_refused(place, imported, content, column):
    assert imported(content, status=1) is None
    assert "several runs" in imported.stderr
    assert f"in the column '{column}'" in imported.stderr
    assert not place.store.exists()


@pytest.mark.parametrize(
    "content",
    [
        "epoch,batch,lr,eta,loss\n1,0,0.1,0:03,9\n1,1,0.2,0:02,8\n2,0,0.3,0:01,7\n2,1,0.4,0:00,6\n",
        "step,seed,loss\n1,11,9\n2,12,8\n3,13,7\n4,14,6\n",
        "step,scale,loss\n1,8,9\n2,8,8\n3,8,7\n2,4,6\n",
        "step,note,loss\n4,d,9\n3,c,8\n1,a,7\n2,b,6\n",
    ],
    ids=["batches", "a seed for each step", "resumed", "sorted by loss"],
)
def test_a_column_that_changes_within_one_run_is_no_reason_to_refuse_it(imported, content):
    assert sorted(value for name, _, value in imported(content) if name == "loss") == [6, 7, 8, 9]


RUN = "0123456789abcdef0123456789abcdef"
WANDB = ":W&B\x01"
UNREAD = {
    "mlruns": (
        "MLflow",
        f"mlruns/1/{RUN}/artifacts",
        {f"mlruns/1/{RUN}/meta.yaml": "status: 3\n", f"mlruns/1/{RUN}/metrics/loss": "17 0.9 0\n"},
    ),
    "a renamed store": (
        "MLflow",
        "tracking/1/first/artifacts",
        {"tracking/1/first/meta.yaml": "lifecycle_stage: active\n"},
    ),
    "a server's artifacts": ("MLflow", f"files/1/{RUN}/artifacts", {}),
    "an offline run": ("W&B", "offline-run-1/files", {"offline-run-1/run-1.wandb": WANDB}),
    "a run without its log": ("W&B", "first/files", {"first/files/wandb-metadata.json": "{}"}),
}


@pytest.mark.parametrize("case", UNREAD)
def test_a_tracker_that_is_not_read_is_named_and_nothing_inside_passes_for_a_run(place, case):
    tracker, inner, files = UNREAD[case]
    write(place.folder / "old", {**files, f"{inner}/results.csv": table(5)})
    for path in ("old", f"old/{inner}", f"old/{inner}/results.csv"):
        (said,) = place.waypost("import", path, status=1).stderr.splitlines()
        assert f"{tracker}'s runs cannot be imported" in said
    assert not place.store.exists()
    write(place.folder / "old", {"mine.csv": table(1)})
    place.waypost("import", "old", status=1)
    assert curves(place) == {"old/mine": [1]}


def test_a_link_does_not_lead_into_such_a_run(place):
    write(place.folder / "wandb" / "run-1", {"run-1.wandb": WANDB, "results.csv": table(5)})
    (place.folder / "wandb" / "latest-run").symlink_to("run-1")
    assert "wandb/latest-run: W&B's" in place.waypost("import", "wandb", status=1).stderr
    assert not place.store.exists()


def test_the_files_of_those_trackers_are_known_by_their_content(place):
    write(place.folder, {"old/a": WANDB})
    for name, column in (("b", "run_uuid"), ("data.db", "id")):
        with closing(sqlite3.connect(place.folder / "old" / name)) as database:
            database.execute(f"CREATE TABLE runs({column})")
    shutil.copy(place.folder / "old" / "a", place.folder / "old" / "c")
    for paths in (["old"], ["old/a", "old/b", "old/c"]):
        mlflow, wandb = place.waypost("import", *paths, status=1).stderr.splitlines()
        assert "old/b: MLflow's" in mlflow
        assert "old/a and 1 more: W&B's" in wandb
