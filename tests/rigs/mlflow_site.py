"""The fixtures of the cases for MLflow's own server, as a pytest plugin that test_mlflow.py loads.

Each case runs on the SQL store and on the file store, through a faulty proxy, and MLflow's own
client is the judge. Import this only in MLflow's environment, and in a private network.
"""

import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from rigs.place import WAYPOST, files_in
from rigs.real_mlflow import MlflowServer, Proxy, ProxyFault
from rigs.sdk import raise_loopback

raise_loopback()

BATCH = "runs/log-batch"
LOST_REPLY = ProxyFault(arrives="now")
# What does not depend on the store is tried on one.
sql_only = pytest.mark.parametrize("store", ["sql"])


def pytest_generate_tests(metafunc):
    if not metafunc.definition.get_closest_marker("parametrize"):
        metafunc.parametrize("store", ["sql", "file"])


@pytest.fixture(scope="session")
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
