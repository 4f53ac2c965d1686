"""What an upload leaves on MLflow's own server. test_mlflow.py runs this file."""

import json
import math
import re
import shutil
import sys

import pytest

from rigs.examples import run_commands
from rigs.mlflow_site import LOST_REPLY, has_points, sql_only
from rigs.place import steps, wait_until
from rigs.real_mlflow import ProxyFault


def test_everything_arrives_where_mlflow_looks_for_it(place, site, repository):
    place.variables["USER"] = "ada"
    (place.folder / "cat.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    place.python(f"""
        import waypost
        run = waypost.start(key={site.key!r}, project={site.project!r}, name="first", online=False,
                            tags=["baseline"])
        run.log_params({{"rate": 0.1, "net": {{"deep": True, "sizes": [1, 2]}}}})
        run.log_params({{"text": "é" * 4000}})
        run.log_params({{f"many.p{{number}}": number for number in range(150)}})
        run.log_other("data", "v2")
        for step in range(1, 4):
            run.log({{"loss": 1 / step}}, step=step)
        run.log({{"loss": 7}}, step=3, context="val")
        run.log({{"sys.ram.used": 3e9, "sys.gpu.1.power_usage": 250_000, "sys.load.avg": 2}})
        run.log_file("model.txt", metadata={{"size": "large"}})
        run.log_image("cat.png", name="samples/cat", step=2)
        with run.checkpoint(3) as folder:
            (folder / "weights").write_bytes(b"w" * 300_000)
        run.end()
    """)
    site.start().describe("stdout", "1\n").describe("html", "<b>hi</b>").end()
    assert "the parameter 'rate': 0.1" in site.upload("--dry-run").stdout
    assert site.proxy.requests == []
    report = site.upload().stdout
    run, files = site.run, site.artifacts()
    assert (
        f"{site.proxy.root}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}" in report
    )
    assert site.client.get_experiment(run.info.experiment_id).name == site.project
    assert (run.info.run_name, run.info.status) == ("first", "FINISHED")
    times = [point.timestamp for point in site.client.get_metric_history(run.info.run_id, "loss")]
    assert (
        times
        == [point["time"] for point in place.points(key=site.key) if point["name"] == "loss"][:3]
    )
    assert run.info.start_time <= times[0] <= times[-1] <= run.info.end_time
    assert site.history() == [(1, 1), (2, 0.5), (3, 1 / 3)]
    assert {name: value for name, value in run.data.metrics.items() if name != "loss"} == {
        "val::loss": 7,
        "system/system_memory_usage_megabytes": 3000,
        "system/gpu_1_power_usage_watts": 250,
        "system/sys.load.avg": 2,
    }
    params = run.data.params
    assert (params["rate"], params["net.deep"], params["net.sizes"]) == ("0.1", "True", "[1,2]")
    assert [params[f"many.p{number}"] for number in range(150)] == list(map(str, range(150)))
    assert files[params["text"].split()[-1].rstrip("]")].decode() == "é" * 4000
    tags = run.data.tags
    assert (tags["baseline"], tags["data"], tags["mlflow.loggedImages"]) == ("", "v2", "True")
    assert tags["mlflow.source.git.commit"] == repository
    assert (tags["mlflow.source.git.branch"], tags["mlflow.user"]) == ("main", "ada")
    assert tags["mlflow.source.name"].endswith("train.py")
    assert "code/train.py" in files
    assert files["model.txt"] == b"large\n"
    assert files["checkpoints/step-3/weights"] == b"w" * 300_000
    assert b"+large" in files["git_diff.patch"]
    assert files["waypost/details/report.html"] == b"<b>hi</b>"
    assert site.output().endswith("1\n")
    image, preview = sorted((one for one in files if one.startswith("images/")), key=len)
    assert image.startswith("images/samples~cat+step+2+timestamp+")
    assert preview == image.replace(".png", "+compressed.webp")
    records = [
        json.loads(data) for path, data in files.items() if path.startswith("waypost/files/")
    ]
    assert [one["metadata"] for one in records if one["path"] == "model.txt"] == [{"size": "large"}]

    site.proxy.requests.clear()
    assert "up to date" in site.upload().stdout
    assert site.proxy.requests == []
    assert site.upload("--verify").stdout.endswith(" all there\n")
    shutil.rmtree(place.store / site.key / "uploads")
    site.upload()
    assert not any(map(has_points, site.proxy.requests))
    assert site.artifacts() == files


def test_distinct_names_stay_distinct(site):
    names = [
        "acc@1",
        "acc#1",
        "acc_1",
        "a",
        "a/x",
        "b/x",
        "b",
        "/a",
        "a//x",
        "../up",
        "val::é",
        "é",
    ]
    names += ["x" * 300, "x" * 301, "é" * 200, "rank1/a", "waypost.key", "mlflow.runName"]
    run = site.start()
    for number, name in enumerate(names):
        run.log({name: number}, step=1).params({name: number})
        run.do("other", name=name, json=str(number))
    run.log({"é": -1}, step=1, context="val")
    contents = {name: name.encode() for name in ("a", "a/x", "50%41#.txt", "waypost/files", "c d?")}
    for name, content in contents.items():
        site.add_file(run, name, content)
    run.end()
    notes = site.upload().stderr
    data = site.run.data
    numbers = list(range(len(names)))
    assert sorted(data.metrics.values()) == [-1, *numbers]
    assert sorted(map(int, data.params.values())) == numbers
    assert sorted(int(value) for value in data.tags.values() if value.isdigit()) == numbers
    assert (data.metrics["acc_1"], data.metrics["é"], data.metrics["val::é"]) == (2, 11, -1)
    assert ({"a", "a/x"} <= data.metrics.keys()) == (site.server.store == "sql")
    (respelled,) = (name for name, value in data.params.items() if value == "0")
    assert f"the parameter 'acc@1' is '{respelled}'" in notes
    assert set(contents.values()) <= set(site.artifacts().values())

    run = site.start()
    for number, name in reversed(list(enumerate(names))):
        run.log({name: number}, step=2)
    run.end()
    site.upload()
    assert site.run.data.metrics == data.metrics
    assert site.upload("--verify").stdout.count("equal (2 points)") == len(names)


def test_a_parameter_that_changes_keeps_every_value(site):
    for step, rate in enumerate([0.1, 0.01, 0.1, 0.1, 0.5]):
        site.start().params({"rate": rate, "seed": 1}).log({"loss": 1}, step=step).end()
        notes = site.upload().stderr if step > 0 else ""
    assert "the parameter 'rate' cannot change" in notes
    expected = {"seed": "1", "rate": "0.1", "rate::2": "0.01", "rate::3": "0.1", "rate::4": "0.5"}
    assert site.run.data.params == expected


def test_odd_points_are_found_again(site):
    run = site.start()
    for step, value in enumerate([math.nan, math.inf, -math.inf, -0.0, 5e-324]):
        run.log({"odd": value}, step=step)
    run.log([("twice", 1), ("twice", 1)], step=1).log({"plain": 3}).log({"late": 4}, epoch=2.5)
    run.log({"far": 1}, step=2**62).end()
    site.fail_points(LOST_REPLY)
    assert "repeat" not in site.upload().stderr
    largest = sys.float_info.max if site.server.store == "sql" else math.inf
    nan, *values = (value for _, value in site.history("odd"))
    assert math.isnan(nan)
    assert values == [largest, -largest, 0, 5e-324]
    assert [site.steps(name) for name in ("plain", "late", "far")] == [[0], [2], [2**62]]
    assert site.upload("--verify").stdout.endswith("metrics and files: 5 all there\n")


@sql_only
def test_text_is_reported_once_and_holds_up_nothing(site):
    run = site.start()
    for step in range(1, 61):
        run.log({"mixed": 1}, step=2 * step).describe("mixed", "warm-up", step=2 * step + 1)
    run.steps(1, 5).end()
    assert "cannot be text" in site.upload(status=1).stderr
    assert "will not take it: 60 points" in site.upload().stderr
    assert (site.steps(), site.steps("mixed")) == (steps(1, 5), list(range(2, 121, 2)))


@sql_only
def test_the_state_follows_each_launch(site):
    site.start().steps(1, 5).end(state="failed", reason="OOM")
    site.upload()
    assert (site.run.info.status, site.run.data.tags["waypost.error"]) == ("FAILED", "OOM")
    site.start().steps(6, 10).kill()
    site.upload()
    assert site.run.info.status == "KILLED"
    site.start().steps(11, 20).end(state="unknown", reason="cut short?")
    site.upload()
    assert (site.run.info.status, site.run.data.tags["waypost_state"]) == ("KILLED", "unknown")
    site.start().steps(21, 30).end()
    site.upload()
    assert (site.run.info.status, site.run.data.tags["waypost_state"]) == ("FINISHED", "finished")
    assert "waypost.error" not in site.run.data.tags


@sql_only
def test_no_file_replaces_another_unless_it_overwrites(place, site):
    for step in (1, 2):
        run = site.start()
        site.add_file(run, "table.csv", b"table %d" % step, step=step)
        site.add_file(run, "last.txt", b"last %d" % step, overwrites=True)
        site.add_file(run, "empty", b"")
        run.do("link", path="s3://bucket/data", name="data")
        run.end()
        shutil.rmtree(place.store / site.key / "uploads", ignore_errors=True)
        site.upload()
    files = site.artifacts()
    (second,) = (path for path in files if path.startswith("table.step-2."))
    assert (files["table.csv"], files[second]) == (b"table 1", b"table 2")
    assert (files["last.txt"], files["empty"]) == (b"last 2", b"")
    assert files["data.link.txt"] == b"s3://bucket/data"

    folder = site.server.folder / "files" / site.run.info.artifact_uri.partition(":/")[2]
    (folder / "table.csv").write_bytes(b"cut")
    (folder / "last.txt").unlink()
    assert "2 sent and now there" in site.upload("--verify").stdout
    assert site.artifacts() == files


@sql_only
def test_an_older_copy_does_not_overwrite_a_later_file(place, site):
    for content in (b"old", b"new"):
        shutil.rmtree(place.folder / "older", ignore_errors=True)
        if content == b"new":
            shutil.copytree(place.store, place.folder / "older")
        run = site.start()
        site.add_file(run, "best.pt", content, overwrites=True)
        run.end()
    for name in ("store", "older", "store"):
        site.upload("--store", name, "--verify")
    files = site.artifacts()
    assert (files["best.pt"], b"old" in files.values()) == (b"new", True)


@sql_only
def test_the_first_file_of_a_name_gets_it(site):
    run = site.start()
    for step in range(1, 9):
        site.add_file(run, "p.json", b"%d" % step * (9_000_000 if step == 1 else 1), step=step)
    run.end()
    site.upload()
    assert site.artifacts()["p.json"][:2] == b"11"


def save_step_again(site, content, files=("state",)):
    site.place.python(f"""
        import waypost
        run = waypost.start(key={site.key!r}, project={site.project!r}, online=False)
        run.rewind(1)
        for step in range(2, 7): run.log({{"loss": 1}}, step=step)
        with run.checkpoint(6) as folder:
            for name in {files}: (folder / name).write_text({content!r})
    """)


def checkpoints_on(site):
    """Returns the contents by path, without the hash in a folder's name."""
    return {
        re.sub(r"\.\w{8}/", "/", path.removeprefix("checkpoints/")): data
        for path, data in site.artifacts().items()
        if path.startswith("checkpoints/")
    }


def test_a_step_that_is_saved_again_replaces_the_abandoned_one(place, site):
    save_step_again(site, "old", ("state", "only old"))
    site.upload()
    shutil.copytree(place.store, place.folder / "older")
    save_step_again(site, "new", ("state", "a", "b"))
    assert "'checkpoints/step-6/' is replaced" in site.upload().stderr
    replaced = dict.fromkeys(("step-6/state", "step-6/a", "step-6/b"), b"new")
    assert checkpoints_on(site) == replaced
    for name in ("older", "store"):
        site.upload("--store", name, "--verify")
    assert checkpoints_on(site) == replaced | dict.fromkeys(
        ("step-6.attempt-1/state", "step-6.attempt-1/only old"), b"old"
    )


@pytest.mark.parametrize(
    ("store", "fault"), [("sql", ProxyFault("late")), ("sql", ProxyFault(status=403))]
)
def test_it_gets_a_folder_of_its_own_if_the_deletion_is_not_sure(site, fault):
    save_step_again(site, "old")
    site.upload()
    save_step_again(site, "new", ("state", "a"))
    site.proxy.fail("/step-6", fault)
    notes = site.upload().stderr
    site.proxy.release()
    expected = dict.fromkeys(("step-6.attempt-2/state", "step-6.attempt-2/a"), b"new")
    assert checkpoints_on(site) == expected | ({"step-6/state": b"old"} if fault.status else {})
    assert ("holds an abandoned checkpoint" in notes) == bool(fault.status)


@sql_only
def test_no_other_servers_ledger_vouches_for_the_configured_one(place, site):
    site.start().log([("twice", 1), ("twice", 1)], step=1).end()
    assert "'twice' that agree in step, millisecond and value are one" in site.upload().stderr
    chosen = {"WAYPOST_DESTINATION": "mlflow"}
    for variables, unsent in (
        (chosen, "nothing"),
        (chosen | {"MLFLOW_TRACKING_URI": None}, "nothing"),
        (chosen | {"MLFLOW_TRACKING_URI": site.proxy.root + "/other"}, "all"),
        (chosen | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}, "all"),
        ({"COMET_API_KEY": "stand-in-key", "COMET_URL_OVERRIDE": site.proxy.root}, "all"),
    ):
        assert place.show(key=site.key, variables=variables)["delivery"]["unsent"] == unsent


@sql_only
def test_one_experiment_goes_to_both_servers_also_across_an_air_gap(place, site, comet):
    inside = {"MLFLOW_TRACKING_URI": None, "WAYPOST_DESTINATION": "mlflow"}
    for first, last in ((1, 50), (51, 60)):
        site.start().params({"net": {"width": 8}}).steps(first, last).end()
        place.waypost("upload")
        assert place.show(key=site.key, variables=inside)["delivery"]["unsent"] != "nothing"
        place.waypost("bundle", "--unsent", "--to", "mlflow", "-o", "runs.bundle")
        report = site.upload("runs.bundle", "--receipt", "receipt")
        assert f"uploaded {last - first + 1} points" in report.stdout
        assert "noted what MLflow has" in place.waypost("import", "receipt").stdout
        for variables, name in ((inside, "MLflow"), ({}, "Comet")):
            status = place.show(key=site.key, variables=variables)["delivery"]["text"]
            assert status == f"{name} has acknowledged all that is due"
    assert site.steps() == comet[site.key].steps() == steps(1, 60)
    assert "bundled 0 " in place.waypost("bundle", "--unsent", "-o", "b", variables=inside).stdout


@sql_only
def test_the_commands_of_the_guide(place, site):
    site.start().steps(1, 3).end()
    run_commands(place, "how-to/mlflow.md")
    assert site.steps() == steps(1, 3)


@sql_only
def test_an_online_run_uploads_itself(place, site):
    place.variables.update(WAYPOST_DESTINATION="mlflow", MLFLOW_EXPERIMENT_NAME=site.project)
    run = site.start(online=True, project="").steps(1, 5)
    wait_until(lambda: site.runs() and site.steps() == steps(1, 5))
    assert site.run.info.status == "RUNNING"
    run.steps(6, 9).end()
    assert site.client.get_experiment(site.run.info.experiment_id).name == site.project
    assert (site.steps(), site.run.info.status) == (steps(1, 9), "FINISHED")
    site.start(online=True, project="", mode="get", store="other", role="evaluator").log(
        {"score": 1}, step=9
    ).end()
    assert site.steps("score") == [9]


def test_edits_arrive(place, site):
    site.start(name="old", tags=["papre", "kept"]).steps(1, 2).end()
    site.upload()
    edit = ["--name", "new", "--untag", "papre", "--tag", "paper", "--note", "why", "--archive"]
    place.waypost("edit", site.key, *edit)
    site.upload("--verify")
    run = site.run
    assert (run.info.run_name, run.info.lifecycle_stage) == ("new", "active")
    tags = run.data.tags
    assert (tags["mlflow.note.content"], tags["waypost_archived"]) == ("why", "True")
    assert {"papre", "paper", "kept"} & set(tags) == {"paper", "kept"}


def test_artifacts_arrive_as_inputs_and_registered_models(place, site):
    name = site.project
    (place.folder / "data").mkdir()
    (place.folder / "data" / "a b.txt").write_text(name)
    (place.folder / "weights").write_text(f"weights of {name}")
    place.waypost("artifact", "add", "data", "--name", f"{name}-data", "--project", name)
    place.python(f"""
        import waypost
        run = waypost.start(key={site.key!r}, project={name!r}, online=False)
        run.use_artifact("{name}-data")
        run.log_artifact("weights", "{name}", "model", ["staging"])
        run.end()
    """)
    site.upload()
    place.waypost("artifact", "alias", f"{name}:staging", "production")
    verified = site.upload("--verify")
    assert ": equal (1 file)" in verified.stdout + verified.stderr
    (used,) = site.run.inputs.dataset_inputs
    digest = json.loads(place.waypost("artifact", "show", f"{name}-data", "--json").stdout)[
        "digest"
    ]
    assert (used.dataset.name, used.dataset.digest) == (f"{name}-data", digest)
    assert json.loads(used.dataset.source)["url"].endswith(f"/{name}-data/{digest[:12]}")
    (version,) = site.client.search_model_versions(f"name = '{name}'")
    assert set(site.client.get_registered_model(name).aliases) == {"staging", "production"}
    folder = version.source.partition("/artifacts/")[2]
    assert site.artifacts()[f"{folder}/weights"].decode() == f"weights of {name}"
