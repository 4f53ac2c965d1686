"""Faults, kills and credentials, against MLflow's own server. test_mlflow.py runs this file."""

import base64
import json
import random
import secrets
import shutil
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigs.mlflow_site import LOST_REPLY, has_points, sql_only
from rigs.place import files_in, steps, wait_until
from rigs.real_mlflow import Proxy, ProxyFault
from rigs.tls import make_identity

FAULTS = [
    LOST_REPLY,
    ProxyFault(),
    ProxyFault(status=503),
    ProxyFault(arrives="now", status=500),
    ProxyFault(status=429),
]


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
