"""Uploads and bundles work with 256 descriptors, however much they have to carry."""

import os
import shutil
import subprocess

from rigs.place import KEY, PATIENCE, WITH_PACKAGE, steps, wait_until

LIMITED = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", "waypost"]


def test_a_watcher_follows_more_runs_than_it_has_descriptors(place, comet):
    script = """
        import sys, waypost
        runs = [waypost.start(key=waypost.key(i), online=False, capture=False) for i in range(300)]
        for step, _ in enumerate(sys.stdin):
            for run in runs:
                run.log({"loss": 1}, step=step)
            print(flush=True)
        """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    training = place.spawn(place.script(script), WITH_PACKAGE, **pipes)
    training.stdin.write(b"\n")
    assert training.stdout.readline()
    said = place.folder / "said"
    with said.open("w") as errors:
        watcher = place.spawn([*LIMITED, "upload", "--watch"], stderr=errors)

    def await_points(count):
        def have_arrived():
            assert "open files" not in said.read_text()
            return sum(one.point_count for one in list(comet.experiments.values())) >= 300 * count

        wait_until(have_arrived)

    await_points(1)
    training.stdin.write(b"\n")
    await_points(2)
    watcher.terminate()
    assert watcher.wait(PATIENCE) == 0, said.read_text()
    assert [one.steps() for one in comet.experiments.values()] == [[0, 1]] * 300


def test_experiments_with_many_databases_are_uploaded_side_by_side(place, comet):
    for launch in range(34):
        place.start(online=False).steps(launch, launch).end()
    for index in range(7):
        shutil.copytree(place.store / KEY, place.store / f"{index:032}")
    place.run([*LIMITED, "upload"])
    assert [one.steps() for one in comet.experiments.values()] == [steps(0, 33)] * 8


def test_a_bundle_has_more_parts_than_there_are_descriptors(place, comet):
    data = os.urandom(300 * 1024)
    (place.folder / "data").write_bytes(data)
    run = place.start(online=False)
    run.do("file", path=place.folder / "data")
    run.end()
    place.run([*LIMITED, "bundle", "--split", "1K", "-o", "out"])
    assert len(list(place.folder.glob("out*"))) > 300
    place.run([*LIMITED, "import", "out", "--store", "elsewhere"])
    place.run([*LIMITED, "upload", "out"])
    assert comet[KEY].files() == {"data": data}
