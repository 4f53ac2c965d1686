"""MLflow's own server on loopback, and a proxy before it that has faults to order.

The server is in the environment of mlflow.txt. Tests and benchmarks must start it inside a network
namespace that has only loopback (sdk.py).
"""

import contextlib
import http.client
import json
import os
import shlex
import signal
import socket
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from rigs.place import PATIENCE, wait_until
from rigs.stand_in import Handler, LoopbackServer, Request

# By default MLflow reports its use to its makers, fetches a catalogue of models from the internet,
# and starts processes for jobs that nobody here submits.
QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


class MlflowServer:
    """`mlflow server` with one worker and its data in `folder`. `store` is `sql` or `file`."""

    def __init__(self, python, folder, store="sql"):
        self.folder, self.store = folder, store
        folder.mkdir(parents=True, exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        backend = f"sqlite:///{folder}/mlflow.db" if store == "sql" else folder / "mlruns"
        self.command = [str(python), "-m", "mlflow", "server", "--workers=1", f"--port={self.port}"]
        self.command += [
            f"--backend-store-uri={backend}",
            f"--artifacts-destination={folder}/files",
        ]

    def __enter__(self):
        variables = {"PATH": os.defpath, "HOME": self.folder, "MLFLOW_ALLOW_FILE_STORE": "true"}
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command,
                env=variables | QUIET_MLFLOW,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

        def answers():
            assert self.process.poll() is None, log.read_text()
            with contextlib.suppress(OSError):
                return self.call("experiments/search", {"max_results": 1})
            return time.sleep(0.2)

        try:
            wait_until(answers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        """Kills the server and its worker with SIGKILL."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def shell_line(self):
        return shlex.join([*(f"{name}={v}" for name, v in QUIET_MLFLOW.items()), *self.command])

    def exchange(self, method, target, body, headers):
        """Returns the reply's status, its content's type and its body."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, target, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.getheader("Content-Type", ""), reply.read()

    def call(self, name, fields=None):
        """Makes a call of the REST API, which is a GET unless it has fields."""
        method, body = ("POST", json.dumps(fields)) if fields else ("GET", None)
        headers = {"Content-Type": "application/json"}
        status, _, reply = self.exchange(method, f"/api/2.0/mlflow/{name}", body, headers)
        assert status == 200, reply
        return json.loads(reply)

    def cpu_seconds(self):
        """Returns the CPU time that the server's living processes have used."""
        ticks = 0
        for file in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                fields = file.read_text().rpartition(")")[2].split()
                ticks += (
                    int(fields[11]) + int(fields[12]) if int(fields[2]) == self.process.pid else 0
                )
        return ticks / os.sysconf("SC_CLK_TCK")


@dataclass
class ProxyFault:
    """What happens to a request, instead of the usual."""

    # `now`, `never`, or `late`, which is when the proxy is told to `release` it.
    arrives: str = "never"
    # None closes the connection without a reply.
    status: int | None = None
    body: bytes = b"a fault"
    headers: tuple = ()
    # The connection stays open and silent until the client gives up.
    stalls: bool = False


class ProxyHandler(Handler):
    def do_POST(self):
        proxy = self.server
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError
        route = f"{self.command} {self.path.partition('?')[0]}"
        request = Request(route, self.path, dict(self.headers), {"body": body})
        with proxy.lock:
            if proxy.keeps_requests:
                proxy.requests.append(request)
            fault = proxy.choose_fault(request)
            if fault and fault.arrives == "late":
                proxy.held.append(request)
        if fault is None or fault.arrives == "now":
            time.sleep(proxy.latency)
            status, kind, body = proxy.forward(request)
        if fault is None:
            self.answer(status, body, [("Content-Type", kind)])
        elif fault.status:
            self.answer(fault.status, fault.body, fault.headers)
        else:
            if fault.stalls:
                self.rfile.read()
            self.close_connection = True

    def do_DELETE(self):
        self.do_POST()

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (("Content-Length", str(len(body))), *headers):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Proxy(LoopbackServer):
    """Passes requests on to `server`. Its `choose_fault` returns a `ProxyFault` or None."""

    def __init__(self, server, **options):
        super().__init__(**options)
        self.RequestHandlerClass = ProxyHandler
        self.server = server
        self.held = []
        # How long the server has had at least one request to work on.
        self.busy_seconds = 0.0
        self._busy_since = 0.0
        self._changed = threading.Condition()

    def forward(self, request):
        with self._changed:
            if self.under_way == 0:
                self._busy_since = time.monotonic()
            self.under_way += 1
        try:
            method = request.route.split()[0]
            body = request.fields["body"]
            return self.server.exchange(method, request.target, body, request.headers)
        except (OSError, http.client.HTTPException):
            return 502, "text/plain", b"the server is away"
        finally:
            with self._changed:
                self.under_way -= 1
                if self.under_way == 0:
                    self.busy_seconds += time.monotonic() - self._busy_since
                self._changed.notify_all()

    def release(self):
        """Lets the late requests arrive, and waits until the server has no request left."""
        while self.held:
            self.forward(self.held.pop(0))
        with self._changed:
            assert self._changed.wait_for(lambda: self.under_way == 0, PATIENCE)
