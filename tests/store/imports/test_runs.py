"""Transformers' and torchtune's logs, whole folders, and importing again."""

import json
import shutil

from rigs.event_files import scalar, write_events
from rigs.place import KEY, files_in
from store.imports.logs import write


def trainer_state(steps):
    history = [{"epoch": step / 4, "loss": 1 / step, "step": step} for step in range(1, steps + 1)]
    history.insert(1, {"epoch": 0.25, "eval_loss": float("nan"), "step": 1})
    state = {"global_step": steps, "log_history": history, "max_steps": 8, "trial_name": None}
    return json.dumps(state, indent=2)


def test_the_checkpoints_of_one_trainer_are_one_experiment(place, imported):
    write(
        place.folder,
        {f"out/checkpoint-{n}/trainer_state.json": trainer_state(n) for n in (2, 4, 10)},
    )
    losses = [("loss", step, 1 / step) for step in range(1, 11)]
    assert imported(place.folder / "out") == [("eval_loss", 1, "NaN"), *losses]
    shown = place.only()
    assert (shown["name"], shown["state"], shown["params"]) == ("out", "finished", {"max_steps": 8})
    assert [(one["count"], one["last"]) for one in shown["metrics"]] == [(1, "NaN"), (10, 0.1)]
    assert imported(trainer_state(3)[:-40], status=1) is None
    assert "cut off" in imported.stderr


def test_torchtunes_lines(imported):
    log = (
        "Step 1 | loss:2.5 lr:1e-05 peak memory:tensor([3.5], device='cuda:0') \n"
        "Step 1 | val:loss:nan\n"
        "Saving the model\n"
        "Step 2 | loss:tensor(1.5000, grad_fn=<Mean>) lr:None \n"
        "Step 3 | los"
    )
    assert imported(log) == [
        ("loss", 1, 2.5),
        ("loss", 2, 1.5),
        ("lr", 1, 1e-05),
        ("peak memory", 1, 3.5),
        ("val:loss", 1, "NaN"),
    ]
    assert "left out 2 lines" in imported.stderr


def test_a_folder_gives_its_logs_and_nothing_else_however_often_and_from_wherever(place):
    place.start(store=place.folder / "old" / "runs").steps(1, 2).end()
    place.waypost("bundle", "--store", "old/runs", "-o", "old/runs/carried")
    write_events(place.folder / "old" / "tb" / "anything", [scalar("loss", 1, 2)])
    write(
        place.folder,
        {
            "old/lightning_logs/version_0/metrics.csv": "step,loss\n1,2\n",
            "old/tune/log_1700000000.txt": "Step 1 | loss:2.0 \n",
            "old/mine.jsonl": '{"step":1,"loss":3}\n{"step":2,"loss":4}\n',
            "old/data/people.csv": "name,age\nA,3\n",
            "old/data/text.jsonl": '{"text":"a","id":1}\n{"text":"b","id":2}\n',
            "old/config.json": '{"step": 5, "lr": 0.1}\n',
            "old/train.py": "step, loss = train()\nprint(step)\n",
            "old/.git/metrics.csv": "step,loss\n1,5\n",
        },
    )
    shutil.make_archive(place.folder / "old" / "data" / "model", "zip", place.folder / "home")
    (place.folder / "old" / "loop").symlink_to(".")
    place.waypost("import", "old", "--dry-run")
    assert not place.store.exists()
    said = place.waypost("import", "old").stderr
    assert [line.split()[1] for line in said.splitlines()] == [
        "old/data/people.csv",
        "old/data/text.jsonl",
    ]
    listed = json.loads(place.waypost("ls", "--json").stdout)
    assert {one["name"] or one["key"] for one in listed} == {
        KEY,
        "old/lightning_logs/version_0",
        "old/mine",
        "old/tb",
        "old/tune",
    }
    before = files_in(place.store)
    shutil.copytree(
        place.folder / "old", place.folder / "moved", symlinks=True, copy_function=shutil.copy
    )
    assert place.waypost("import", "moved").stdout.count("already") == 5
    assert files_in(place.store) == before


def test_runs_that_open_alike_stay_apart_as_each_grows(place, imported):
    def table(last_values):
        return "step,loss\n" + "".join(
            f"{step},{value}\n" for step, value in enumerate([1] * 30 + last_values)
        )

    keys = []
    for last_values in ([2], [3], [3, 4], [2, 5], [3]):
        imported(table(last_values))
        keys.append(imported.key)
    assert keys == [keys[0], keys[1], keys[1], keys[0], keys[1]]
    assert [[one["value"] for one in place.points(key=key)[30:]] for key in keys[:2]] == [
        [2, 5],
        [3, 4],
    ]


def test_a_run_that_stopped_early_is_not_taken_for_its_longer_sibling(place):
    write(place.folder, {"a/metrics.csv": "step,x\n1,2\n", "b/metrics.csv": "step,x\n1,2\n2,3\n"})
    place.waypost("import", "a", "b")
    assert len(place.keys()) == 2


def test_a_trainer_that_was_resumed_for_more_steps_is_the_same_experiment(place, imported):
    imported(trainer_state(2))
    imported(trainer_state(4).replace('"max_steps": 8', '"max_steps": 16'))
    assert (place.only()["params"], len(imported.points)) == ({"max_steps": 16}, 5)


def test_one_bad_file_holds_up_no_other(place):
    write(place.folder, {"logs/a.csv": "step,loss\n1,2\n2,x\n", "logs/b.csv": "step,loss\n1,3\n"})
    result = place.waypost("import", "absent.csv", "logs", status=1)
    assert ("absent.csv" in result.stderr, "a.csv:3" in result.stderr) == (True, True)
    assert place.only()["name"] == "logs/b"


def test_an_import_that_has_grown_uploads_each_point_once(place, comet, imported):
    for rows in (2, 4):
        imported("step,loss\n" + "".join(f"{step},{step}\n" for step in range(rows)))
        place.waypost("upload")
    place.waypost("gc")
    place.waypost("upload", "--verify")
    assert [one["step"] for one in comet.model.experiments[imported.key].points] == [0, 1, 2, 3]
