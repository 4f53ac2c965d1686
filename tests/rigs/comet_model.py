"""What the stand-in knows and answers. Where Comet's behaviour is unknown, it takes the worst:
a repeated batch is stored twice, reads lag, and long series come back thinned."""

import email.parser
import email.policy
import json
import time
from dataclasses import dataclass, field

API_KEY = "stand-in-key"
POINTS_SHOWN_MAX = 15_000
POINT_FIELDS = {"metricName", "metricValue", "step", "epoch", "context", "timestamp"}


class RejectionError(Exception):
    def __init__(self, status, message, code=0):
        self.status = status
        self.body = {"msg": message, "sdk_error_code": code}


@dataclass
class Experiment:
    project: str | None = None
    workspace: str | None = None
    offline: bool = False
    # Each with the moment of its arrival.
    arrivals: list = field(default_factory=list)
    parameters: dict = field(default_factory=dict)
    others: dict = field(default_factory=dict)
    tags: set = field(default_factory=set)
    assets: dict = field(default_factory=dict)
    alive_reports: list = field(default_factory=list)
    crash: dict | None = None
    times: tuple | None = None

    @property
    def points(self):
        return [point for _, point in self.arrivals]

    def steps(self, name="loss"):
        return sorted(point["step"] for point in self.points if point["metricName"] == name)

    def files(self):
        return {asset["fileName"]: asset["bytes"] for asset in self.assets.values()}


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def form_parts(content_type, body):
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    message = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + body)
    return {
        part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
        for part in message.iter_parts()
    }


class CometModel:
    def __init__(self):
        self.experiments = {}
        self.read_lag = 0.0
        self._routes = {
            "POST /clientlib/logger/add/run": self._add_run,
            "POST /clientlib/logger/get/run": self._get_run,
            "POST /clientlib/status-report/update": self._status,
            "POST /clientlib/status-report/offline-metadata": self._times,
            "POST /clientlib/batch/logger/experiment/metric": self._metrics,
            "POST /clientlib/batch/logger/experiment/parameter": self._parameters,
            "POST /clientlib/tags/add-tags-to-experiment": self._tags,
            "POST /clientlib/asset/upload": self._asset,
            "POST /api/rest/v2/write/experiment/log-other": self._other,
            "POST /api/rest/v2/write/experiment/update-status": self._crash,
            "GET /api/rest/v2/experiment/metadata": self._read_metadata,
            "GET /api/rest/v2/experiment/log-other": self._read_others,
            "GET /api/rest/v2/experiment/metrics/get-metric": self._read_metric,
            # Only the SDK calls these, and nothing of them is kept.
            "GET /clientlib/isAlive/ver": lambda _: {"version": "3.40.0"},
            "GET /clientlib/health/ping": lambda _: {},
            "POST /clientlib/asset/3d-limits": lambda _: {"maxPoints": 1000, "maxBoxes": 1000},
            "POST /clientlib/notification/experiment": lambda _: {},
            "POST /clientlib/rest/v2/write/experiment/output": lambda _: {},
        }

    def answer(self, route, fields):
        """`fields` are those of the query and the body. Raises `RejectionError`."""
        if route not in self._routes:
            raise RejectionError(404, f"no such route: {route}")
        try:
            return self._routes[route](fields) or {"msg": "Saved"}
        except KeyError as missing:
            raise RejectionError(400, f"the field {missing} is missing") from missing

    def _find(self, fields, key_field="experimentKey", has_run_id=False):
        key = fields[key_field]
        if key not in self.experiments:
            raise RejectionError(400, "no such experiment", 90210)
        if has_run_id and fields["runId"] != f"run-{key}":
            raise RejectionError(400, "no such run", 90211)
        return self.experiments[key]

    def _handshake(self, key, fields):
        if fields["apiKey"] != API_KEY or not fields["libVersion"]:
            raise RejectionError(400, "unknown API key", 90212)
        return {"runId": f"run-{key}", "project_id": "p1", "focusUrl": "http://127.0.0.1/view/"}

    def _add_run(self, fields):
        key = fields["experimentKey"]
        reply = self._handshake(key, fields)
        if key in self.experiments and not fields["getOrCreateEnabled"]:
            raise RejectionError(400, "the key exists", 90999)
        fresh = Experiment(fields["projectName"], fields["teamName"], fields["offline"])
        self.experiments.setdefault(key, fresh)
        return reply

    def _get_run(self, fields):
        self._find(fields, "previousExperiment")
        return self._handshake(fields["previousExperiment"], fields)

    def _status(self, fields):
        self._find(fields, has_run_id=True).alive_reports.append(fields["is_alive"])
        return {"is_alive_beat_duration_millis": 10_000, "gpu_monitor_interval_millis": 60_000}

    def _times(self, fields):
        times = (fields["startTimestamp"], fields["endTimestamp"])
        self._find(fields, has_run_id=True).times = times

    def _metrics(self, fields):
        points = fields["values"]
        if len(points) > 1000 or any(set(point) != POINT_FIELDS for point in points):
            raise RejectionError(400, "the batch is too large, or a point has the wrong fields")
        self._find(fields).arrivals += [(time.monotonic(), point) for point in points]

    def _parameters(self, fields):
        for entry in fields["values"]:
            self._find(fields).parameters[entry["parameterName"]] = entry

    def _tags(self, fields):
        self._find(fields).tags.update(fields["addedTags"])

    def _asset(self, fields):
        assets = self._find(fields, "experimentId", has_run_id=True).assets
        if fields["assetId"] in assets:
            raise RejectionError(400, "the asset is immutable", 7000005)
        kept = ("fileName", "extension", "step", "type", "groupingName", "overwrite")
        asset = {name: fields.get(name) for name in kept}
        assets[fields["assetId"]] = {**asset, "bytes": fields["file"]}

    def _other(self, fields):
        self._find(fields).others[fields["key"]] = fields["value"]

    def _crash(self, fields):
        self._find(fields).crash = {name: fields[name] for name in ("error", "hasCrashed")}

    def _read_metadata(self, fields):
        running = self._find(fields).alive_reports[-1:] == [True]
        return {"experimentKey": fields["experimentKey"], "running": running, "throttle": False}

    def _read_others(self, fields):
        others = self._find(fields).others.items()
        return {"values": [{"name": name, "valueCurrent": as_text(v)} for name, v in others]}

    def _read_metric(self, fields):
        visible_until = time.monotonic() - self.read_lag
        points = [
            {
                **{name: point[name] for name in ("metricName", "timestamp", "step", "epoch")},
                "metricValue": as_text(point["metricValue"]),
                "runContext": point["context"],
            }
            for arrival, point in self._find(fields).arrivals
            if point["metricName"] == fields["metricName"] and arrival <= visible_until
        ]
        count = min(len(points), POINTS_SHOWN_MAX)
        return {"metrics": [points[index * len(points) // count] for index in range(count)]}
