"""Uploads to MLflow's own server, on its SQL store and on its file store, through a faulty proxy.

MLflow's own client is the judge. test_mlflow.py runs this file in a private network.
"""

import base64
import json
import math
import random
import secrets
import shutil
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mlflow import MlflowClient

from rigs.examples import run_commands
from rigs.place import WAYPOST, files_in, steps, wait_until
from rigs.real_mlflow import MlflowServer, Proxy, ProxyFault
from rigs.sdk import raise_loopback
from rigs.tls import make_identity

raise_loopback()

BATCH = "runs/log-batch"
LOST_REPLY = ProxyFault(arrives="now")
FAULTS = [
    LOST_REPLY,
    ProxyFault(),
    ProxyFault(status=503),
    ProxyFault(arrives="now", status=500),
    ProxyFault(status=429),
]
# What does not depend on the store is tried on one.
sql_only = pytest.mark.parametrize("store", ["sql"])


def pytest_generate_tests(metafunc):
    if not metafunc.definition.get_closest_marker("parametrize"):
        metafunc.parametrize("store", ["sql", "file"])


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Returns the server of a store, which it starts at the first request for it."""
    started = {}

    def server_of(store):
        if store not in started:
            folder = tmp_path_factory.mktemp(store)
            started[store] = MlflowServer(sys.executable, folder, store).__enter__()
        return started[store]

    yield server_of
    for server in started.values():
        server.__exit__()


class Site:
    """One experiment's key and project, and what MLflow's client reads under that key."""

    def __init__(self, place, proxy):
        self.place, self.proxy, self.server = place, proxy, proxy.server
        self.client = MlflowClient(self.server.url)
        self.key, self.project = secrets.token_hex(16), secrets.token_hex(4)

    def start(self, variables=None, **options):
        options = {"online": False, "project": self.project, **options}
        return self.place.start(variables, key=self.key, **options)

    def upload(self, *arguments, **options):
        return self.place.waypost("upload", "--to", "mlflow", *arguments, **options)

    def spawn_upload(self, *arguments):
        command = [WAYPOST, "upload", "--to", "mlflow", *arguments]
        return self.place.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def runs(self):
        ids = [one.experiment_id for one in self.client.search_experiments()]
        return self.client.search_runs(ids, f"tags.`waypost.key` = '{self.key}'")

    @property
    def run(self):
        (only,) = self.runs()
        return only

    def history(self, name="loss"):
        points = self.client.get_metric_history(self.run.info.run_id, name)
        return sorted((point.step, point.value) for point in points)

    def steps(self, name="loss"):
        return [step for step, _ in self.history(name)]

    def artifacts(self):
        folder = self.place.folder / secrets.token_hex(4)
        folder.mkdir()
        root = Path(self.client.download_artifacts(self.run.info.run_id, "", str(folder)))
        return {str(path.relative_to(root)): data for path, data in files_in(root).items()}

    def output(self):
        parts = sorted(self.artifacts().items())
        return b"".join(data for path, data in parts if path.startswith("console/")).decode()

    def add_file(self, run, name, content, **options):
        (self.place.folder / "source").write_bytes(content)
        run.do("asset", path=self.place.folder / "source", name=name, **options)

    def fail_points(self, *faults):
        waiting = list(faults)
        self.proxy.choose_fault = lambda request: (
            waiting.pop(0) if waiting and has_points(request) else None
        )


def has_points(request):
    return request.route.endswith(BATCH) and b'"metrics"' in request.fields["body"]


@pytest.fixture
def site(place, servers, store, monkeypatch):
    with Proxy(servers(store)) as proxy:
        place.variables.update(MLFLOW_TRACKING_URI=proxy.root, WAYPOST_SETTLE_TIMEOUT="0.3")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.server.url)
        monkeypatch.setenv("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        yield Site(place, proxy)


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
    site.start().steps(11, 30).end()
    site.upload()
    assert site.run.info.status == "FINISHED"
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


@sql_only
def test_a_step_that_is_saved_again_gets_a_folder_of_its_own(site):
    for content in ("first", "second"):
        run = site.start()
        run.do("rewind", step=1)
        run.steps(2, 6).checkpoint(6, content=content).end()
        site.upload()
    saved = {path: data for path, data in site.artifacts().items() if path.endswith("/state")}
    assert saved.pop("checkpoints/step-6/state") == b"first"
    ((path, data),) = saved.items()
    assert (path.startswith("checkpoints/step-6.attempt-2."), data) == (True, b"second")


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


def test_every_point_arrives_once_through_faults(site):
    run = site.start().params({"rate": 0.1})
    for tenth in range(4):
        run.steps(1000 * tenth + 1, 1000 * (tenth + 1)).describe("stdout", f"part {tenth}\n")
    run.checkpoint(4000).end()
    chance, met = random.Random(1), set()
    # Every kind of request fails at its first try, and points meet each fault.
    for_points = list(FAULTS)

    def choose(request):
        if request.route.endswith("get-history"):
            site.proxy.release()
        if has_points(request):
            return for_points.pop() if for_points else None
        is_new = request.route not in met
        met.add(request.route)
        return chance.choice(FAULTS) if is_new else None

    site.proxy.choose_fault = choose
    site.upload()
    assert for_points == []
    assert site.steps() == steps(1, 4000)
    assert site.output() == "".join(f"part {tenth}\n" for tenth in range(4))
    assert site.artifacts()["checkpoints/step-4000/state"]
    assert (site.run.data.params, site.run.info.status) == ({"rate": "0.1"}, "FINISHED")


def test_a_batch_that_stalls_is_not_doubled(site):
    site.start().steps(1, 20).end()
    site.fail_points(ProxyFault(arrives="now", stalls=True))
    site.upload(variables={"MLFLOW_HTTP_REQUEST_TIMEOUT": "3"})
    assert site.steps() == steps(1, 20)


@pytest.mark.parametrize("store", ["sql", "file"])
@pytest.mark.parametrize("arrives", ["now", "never", "late"])
def test_one_run_is_made_whatever_becomes_of_its_creation(site, arrives):
    site.start().steps(1, 3).end()
    faults = [ProxyFault(arrives)]

    def choose(request):
        if has_points(request):
            site.proxy.release()
        return faults.pop() if faults and request.route.endswith("runs/create") else None

    site.proxy.choose_fault = choose
    site.upload()
    assert len(site.proxy.requests_to("runs/create")) == (1 if arrives == "now" else 2)
    assert site.steps() == steps(1, 3)


@sql_only
def test_two_uploaders_that_create_at_once_agree_on_one_run(place, site):
    site.start().steps(1, 3).end()
    shutil.copytree(place.store, place.folder / "copy")
    both = threading.Barrier(2)
    forward = site.proxy.forward

    def forward_together(request):
        reply = forward(request)
        if request.route.endswith("runs/create"):
            both.wait(60)
        return reply

    site.proxy.forward = forward_together
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: site.upload("--store", name), ["store", "copy"]))
    assert len(site.proxy.requests_to("runs/create")) == 2
    assert site.steps() == steps(1, 3)


@sql_only
def test_output_that_arrives_late_replaces_nothing(place, site):
    run = site.start().describe("stdout", "one\n")
    run.do("flush")
    site.proxy.fail(".log", None, ProxyFault("late"))
    watcher = site.spawn_upload("--watch", site.key)
    for count, line in enumerate(["two\n", "three\n"], 1):
        wait_until(lambda: len(site.proxy.requests_to(".log")) >= count)  # noqa: B023
        run.describe("stdout", line).do("flush")
    wait_until(lambda: "three" in site.output())
    assert site.run.info.status == "RUNNING"
    run.end()
    assert watcher.wait(60) == 0
    site.proxy.release()
    assert site.output() == "one\ntwo\ntwo\nthree\n"
    assert "a repeat is possible for 1 piece of output" in watcher.stdout.read().decode()
    assert site.run.info.status == "FINISHED"


def test_the_uploader_is_killed_midway(site):
    site.start().steps(1, 3000).describe("stdout", "hello\n").checkpoint(1).end()
    for is_the_moment in (
        lambda request: request.route.endswith("runs/create"),
        has_points,
        lambda request: request.route.startswith("PUT") and request.route.endswith(".log"),
        lambda request: request.route.endswith("/state"),
    ):
        stalled = threading.Event()

        def choose(request):
            if stalled.is_set() or not is_the_moment(request):  # noqa: B023
                return ProxyFault(stalls=True) if stalled.is_set() else None  # noqa: B023
            stalled.set()  # noqa: B023
            return ProxyFault("late", stalls=True)

        site.proxy.choose_fault = choose
        uploader = site.spawn_upload()
        assert stalled.wait(60)
        uploader.kill()
        uploader.wait()
        site.proxy.release()
    site.proxy.heal()
    site.upload()
    assert site.steps() == steps(1, 3000)
    assert site.output() == "hello\n"
    assert [path for path in site.artifacts() if "/state" in path] == ["checkpoints/step-1/state"]


def test_the_server_is_killed_midway(place, site):
    site.start().steps(1, 6000).checkpoint(1).end()
    place.variables["WAYPOST_GIVE_UP_TIMEOUT"] = "300"
    uploader = site.spawn_upload()
    forward, stored = site.proxy.forward, threading.Event()

    def forward_and_tell(request):
        reply = forward(request)
        if has_points(request):
            stored.set()
        return reply

    site.proxy.forward = forward_and_tell
    assert stored.wait(60)
    site.server.__exit__()
    assert uploader.poll() is None
    site.server.__enter__()
    assert uploader.wait(120) == 0, uploader.stdout.read()
    assert site.steps() == steps(1, 6000)
    assert site.run.info.status == "FINISHED"


def test_a_deleted_run_is_made_again_only_by_verify(site):
    site.start().steps(1, 3).params({"rate": 1}).end()
    site.upload()
    site.client.delete_run(site.run.info.run_id)
    site.start().steps(4, 5).end()
    assert "--verify sends a whole copy anew" in site.upload(status=1).stderr
    site.upload("--verify")
    assert (site.steps(), site.run.data.params) == (steps(1, 5), {"rate": "1"})
    site.client.delete_experiment(site.run.info.experiment_id)
    assert "is deleted there" in site.upload("--verify", status=1).stderr


@sql_only
def test_a_ledger_about_a_deleted_run_does_not_vouch_for_its_successor(place, site):
    site.start().steps(1, 2).end()
    shutil.copytree(place.store, place.folder / "older")
    site.start().steps(3, 4).end()
    site.upload()
    site.client.delete_run(site.run.info.run_id)
    site.upload("--store", "older")
    site.start().steps(5, 6).end()
    site.upload()
    assert site.steps() == steps(1, 6)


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


@sql_only
@pytest.mark.parametrize("source", ["token", "variables", "file", "address"])
def test_credentials_reach_only_the_server(place, site, source):
    secret = "s3cr3t-Qz8Lm4Xv7Rk2"
    login = base64.b64encode(f"ada:{secret}".encode()).decode()
    header = f"Bearer {secret}" if source == "token" else f"Basic {login}"
    place.variables |= {
        "token": {"MLFLOW_TRACKING_TOKEN": secret},
        "variables": {"MLFLOW_TRACKING_USERNAME": "ada", "MLFLOW_TRACKING_PASSWORD": secret},
        "file": {},
        "address": {"MLFLOW_TRACKING_URI": site.proxy.root.replace("//", f"//ada:{secret}@")},
    }[source]
    credentials = place.home / ".mlflow" / "credentials"
    if source == "file":
        credentials.parent.mkdir()
        credentials.write_text(
            f"[mlflow]\nmlflow_tracking_username = ada\nmlflow_tracking_password = {secret}\n"
        )
    site.start().steps(1, 2).params({"note": secret}).describe("stdout", f"{secret}\n").end()
    echo = json.dumps({"error_code": "PERMISSION_DENIED", "message": f"{header} {secret}"})
    site.proxy.fail("runs/create", ProxyFault(status=403, body=echo.encode()))
    results = [site.upload(status=1), site.upload("--receipt", "receipt")]
    assert "HTTP 403" in results[0].stderr
    assert {request.headers["Authorization"] for request in site.proxy.requests} == {header}
    texts = [(one.stdout + one.stderr).encode() for one in results]
    texts += [request.fields["body"] for request in site.proxy.requests]
    texts += [data for path, data in files_in(place.folder).items() if path != credentials]
    texts.append(place.output(site.key).encode())
    assert not any(word.encode() in text for text in texts for word in (secret, login))


@sql_only
def test_a_server_that_cannot_be_used_is_explained(site):
    site.start().steps(1, 2).end()
    for fault, message in (
        (ProxyFault(status=401), "does not accept the credentials"),
        (ProxyFault(status=404), "does not answer as MLflow does"),
        (ProxyFault(status=302, headers=[("Location", "/login")]), "does not answer as MLflow"),
    ):
        site.proxy.choose_fault = lambda _, fault=fault: fault
        assert message in site.upload(status=1).stderr
    site.proxy.choose_fault = lambda request: request.headers.update(Host="unlisted.invalid")
    assert "MLFLOW_SERVER_ALLOWED_HOSTS" in site.upload(status=1).stderr
    site.proxy.heal()
    missing = {"MLFLOW_EXPERIMENT_ID": "99999"}
    site.key = secrets.token_hex(16)
    site.start(project="").steps(1, 2).end()
    assert "with the id '99999'" in site.upload(site.key, variables=missing, status=1).stderr
    site.upload(site.key)
    assert site.run.info.experiment_id == "0"


@sql_only
def test_artifacts_that_the_server_does_not_serve_are_reported(place, site):
    site.client.create_experiment(site.project, artifact_location=str(place.folder / "elsewhere"))
    site.start().steps(1, 2).describe("stdout", "hello\n").checkpoint(1).end()
    errors = site.upload(status=1).stderr
    assert "console output" in errors
    assert "--serve-artifacts" in errors
    assert (site.steps(), site.run.info.status) == (steps(1, 2), "FINISHED")
    assert "kept here" in site.upload().stderr
    site.client.delete_run(site.run.info.run_id)
    site.upload(site.key, "--verify", "--project", f"{site.project}-served")
    assert site.output() == "hello\n"


@sql_only
def test_certificates_of_both_sides(place, site):
    site.start().steps(1, 2).end()
    authority, context = make_identity(place.folder, "site")
    own, _ = make_identity(place.folder, "ada")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(own)
    (place.folder / "both.pem").write_text(own.read_text() + own.with_suffix(".key").read_text())
    # A file that came with a repository has no say in whom the credentials go to.
    (place.folder / ".env").write_text("COMET_INTERNAL_CHECK_TLS_CERTIFICATE=false\n")
    with Proxy(site.server, tls=context) as secure:
        place.variables["MLFLOW_TRACKING_URI"] = secure.root
        place.variables["MLFLOW_TRACKING_CLIENT_CERT_PATH"] = "both.pem"
        assert "set MLFLOW_TRACKING_SERVER_CERT_PATH" in site.upload(status=1).stderr
        assert secure.requests == []
        site.upload(variables={"MLFLOW_TRACKING_SERVER_CERT_PATH": authority})
        site.upload("--verify", variables={"MLFLOW_TRACKING_INSECURE_TLS": "true"})
    assert site.steps() == steps(1, 2)
