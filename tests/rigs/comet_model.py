"""What the stand-in knows and answers. Where Comet's behaviour is unknown, it takes the worst:
a repeated batch is stored twice, reads lag, and long series come back thinned."""

import json
import time
import uuid
from dataclasses import dataclass, field

from rigs.comet_registry import Registry

API_KEY = "stand-in-key"
POINTS_SHOWN_MAX = 15_000
POINT_FIELDS = {"metricName", "metricValue", "step", "epoch", "context", "timestamp"}
ASSET_FIELDS = (
    *("fileName", "extension", "step", "epoch", "context", "type", "groupingName", "overwrite"),
    *("figName", "figCounter", "isRemote"),
)
# By type of file: how many an experiment may have, and the code that refuses any more.
HARD_LIMITS = {
    "image": (100_000, 7000001),
    "text-sample": (500, 7000012),
    "model-element": (100, 7000014),
    "curve": (1000, 7000015),
    "video": (5000, 7000018),
}
WRITE = "/api/rest/v2/write/experiment/"
READ = "GET /api/rest/v2/experiment/"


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
    point_count: int = 0
    parameters: dict = field(default_factory=dict)
    others: dict = field(default_factory=dict)
    tags: set = field(default_factory=set)
    assets: dict = field(default_factory=dict)
    output_lines: list = field(default_factory=list)
    html: str = ""
    # By the end of their route, such as `graph`.
    details: dict = field(default_factory=dict)
    alive_reports: list = field(default_factory=list)
    crash: dict | None = None
    times: tuple | None = None
    throttle_message: str | None = None

    @property
    def points(self):
        return [point for _, point in self.arrivals]

    @property
    def output(self):
        return "".join(
            line["output"] for line in sorted(self.output_lines, key=lambda line: line["offset"])
        )

    def steps(self, name="loss"):
        return sorted(point["step"] for point in self.points if point["metricName"] == name)

    def files(self):
        return {one["fileName"] or one["figName"]: one["bytes"] for one in self.assets.values()}


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def listing(values):
    return {"values": [{"name": name, "valueCurrent": as_text(v)} for name, v in values.items()]}


def shown_name(point):
    return "_".join(filter(None, (point["context"], point["metricName"])))


def type_of(asset):
    return "image" if asset["figName"] else asset["type"] or "asset"


def joined_histograms(assets):
    """The histograms of one name are read back as one asset, with an id of its own."""
    joined = {}
    for asset in assets.values():
        if asset["type"] == "histogram3d":
            whole = {**asset, "type": "histogram_combined_3d", "step": None, "parts": []}
            parts = joined.setdefault(f"joined-{asset['fileName']}", whole)["parts"]
            parts.append({"step": asset["step"] and int(asset["step"]), "histogram": {}})
    for asset in joined.values():
        asset["bytes"] = json.dumps({"histograms": asset["parts"]}).encode()
    return {name: one for name, one in assets.items() if one["type"] != "histogram3d"} | joined


class CometModel:
    def __init__(self):
        self.experiments = {}
        self.api_key = API_KEY
        self.read_lag = 0.0
        # Without this it only counts points, for a benchmark.
        self.keeps_points = True
        # Says whether a point or a parameter spoils its batch.
        self.rejects = lambda _: False
        # Some servers refuse a file as immutable if they have one of that name, whatever its id.
        self.refuses_equal_names = False
        self.hard_limits = dict(HARD_LIMITS)
        self.hard_limit_status = 429
        # More fields of the reply to creating or joining. Limits among them are enforced.
        self.handshake = {}
        self.heartbeat_ms = 10_000
        # A `Storage`, which makes large files go there.
        self.storage = None
        self._part_uploads = {}
        # When each asset arrived, by its id. The clock only counts.
        self._created = {}
        self._routes = {
            "POST /clientlib/logger/add/run": self._add_run,
            "POST /clientlib/logger/get/run": self._get_run,
            "POST /clientlib/status-report/update": self._status,
            "POST /clientlib/status-report/offline-metadata": self._times,
            "POST /clientlib/batch/logger/experiment/metric": self._metrics,
            "POST /clientlib/batch/logger/experiment/parameter": self._parameters,
            "POST /clientlib/tags/add-tags-to-experiment": self._tags,
            "POST /api/rest/v2/write/experiment/tags/delete": self._delete_tags,
            "POST /clientlib/git-patch/upload": self._git_patch,
            "POST /clientlib/asset/log-remote-model": self._remote_model,
            "POST /clientlib/rest/v2/write/experiment/output": self._output,
            "POST /clientlib/rest/v2/write/experiment/system-details": self._detail("system"),
            f"POST {WRITE}log-other": self._other,
            f"POST {WRITE}update-status": self._crash,
            f"POST {WRITE}html": self._html,
            f"PUT {WRITE}dependencies": self._detail("dependencies"),
            f"{READ}metadata": self._read_metadata,
            f"{READ}log-other": lambda fields: listing(self._find(fields).others),
            f"{READ}parameters": self._read_parameters,
            f"{READ}metrics/summary": self._read_summary,
            f"{READ}metrics/get-metric": self._read_metric,
            f"{READ}metrics/get-all": self._read_all_metrics,
            f"{READ}asset/list": self._read_assets,
            f"{READ}asset/get-asset": self._read_asset,
            f"{READ}tags": lambda fields: {"tags": sorted(self._find(fields).tags)},
            f"{READ}html": lambda fields: {"html": self._find(fields).html},
            f"{READ}output": lambda fields: {"output": self._find(fields).output},
            f"{READ}graph": lambda fields: self._find(fields).details.get("graph", {"graph": None}),
            "GET /api/rest/v2/workspaces": lambda _: {"workspaceNames": ["lab"]},
            # Only the SDK calls these, and nothing of them is kept.
            "GET /clientlib/isAlive/ver": lambda _: {"version": "3.40.0"},
            "GET /clientlib/health/ping": lambda _: {},
            "POST /clientlib/asset/3d-limits": lambda _: {"maxPoints": 1000, "maxBoxes": 1000},
            "POST /clientlib/notification/experiment": lambda _: {},
        }
        self.registry = Registry(self, RejectionError)
        self._routes.update(self.registry.routes)
        for name in ("git/metadata", "graph", "file-path", "cloud-details", "code"):
            self._routes[f"POST {WRITE}{name}"] = self._detail(name)
        for kind in ("asset", "visualizations"):
            self._routes[f"POST /clientlib/{kind}/upload"] = self._asset
            self._routes[f"POST /clientlib/{kind}/upload-start"] = self._start_parts
            self._routes[f"POST /clientlib/{kind}/upload-complete"] = self._finish_parts

    def answer(self, route, fields):
        """`fields` are those of the query and the body. Raises `RejectionError`."""
        if route.endswith("/mark-not-throttled"):
            self.experiments[route.split("/")[-2]].throttle_message = None
            return {}
        if route not in self._routes:
            raise RejectionError(404, f"no such route: {route}")
        try:
            reply = self._routes[route](fields)
        except KeyError as missing:
            raise RejectionError(400, f"the field {missing} is missing") from missing
        return {"msg": "Saved"} if reply is None else reply

    def _find(self, fields, key_field="experimentKey", has_run_id=False):
        key = fields[key_field]
        if key not in self.experiments:
            raise RejectionError(400, "no such experiment", 90210)
        if has_run_id and fields["runId"] != f"run-{key}":
            raise RejectionError(400, "no such run", 90211)
        return self.experiments[key]

    def _handshake(self, key, fields):
        if fields["apiKey"] != self.api_key or not fields["libVersion"]:
            raise RejectionError(400, "unknown API key", 90212)
        return {
            "runId": f"run-{key}",
            "project_id": "p1",
            "focusUrl": "http://127.0.0.1/view/",
            "s3DirectAccessEnabled": self.storage is not None,
            "lastOffset": len(self.experiments.get(key, Experiment()).output_lines),
            **self.handshake,
        }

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
        return {
            "is_alive_beat_duration_millis": self.heartbeat_ms,
            "gpu_monitor_interval_millis": 60_000,
        }

    def _times(self, fields):
        held = self._find(fields, has_run_id=True)
        start = fields["startTimestamp"] or (held.times and held.times[0])
        held.times = (start, fields["endTimestamp"])

    def _metrics(self, fields):
        held, points = self._find(fields), fields["values"]
        if self.keeps_points:
            if len(points) > 1000 or any(set(point) != POINT_FIELDS for point in points):
                raise RejectionError(400, "the batch is too large, or a point has the wrong fields")
            if any(map(self.rejects, points)):
                raise RejectionError(400, "a point is not welcome")
            held.arrivals += [(time.monotonic(), point) for point in points]
        held.point_count += len(points)

    def _parameters(self, fields):
        if any(map(self.rejects, fields["values"])):
            raise RejectionError(400, "a parameter is not welcome")
        for entry in fields["values"]:
            name = "_".join(filter(None, (entry["context"], entry["parameterName"])))
            self._find(fields).parameters[name] = entry

    def _delete_tags(self, fields):
        self._find(fields).tags.difference_update(fields["tags"])
        return {}

    def _tags(self, fields):
        self._find(fields).tags.update(fields["addedTags"])

    def _output(self, fields):
        lines = fields["outputLines"]
        if any(map(self.rejects, lines)):
            raise RejectionError(400, "a line is not welcome")
        self._find(fields).output_lines += lines

    def _html(self, fields):
        held = self._find(fields)
        held.html = ("" if fields["override"] else held.html) + fields["html"]

    def _detail(self, name):
        """A body may be partial, and then leaves the other fields as they are."""

        def keep(fields):
            kept = self._find(fields).details.setdefault(name, {})
            for key, value in fields.items():
                if key in ("logDependencies", "logAdditionalSystemInfoList"):
                    kept[key] = [one for one in kept.get(key, []) if one not in value] + value
                elif value is not None and key not in ("experimentKey", "timestamp"):
                    kept[key] = value

        return keep

    def _keep_asset(self, fields, content):
        if "artifactVersionId" in fields:
            self.registry.add_file(fields, content)
            return
        assets = self._find(fields, "experimentId", has_run_id=True).assets
        is_image = "imageId" in fields
        identity = fields["imageId" if is_image else "assetId"]
        asset = {
            name: None if fields.get(name) is None else str(fields[name]) for name in ASSET_FIELDS
        }
        is_name_taken = asset["overwrite"] != "True" and any(
            all(held[part] == asset[part] for part in ("fileName", "figName", "groupingName"))
            for held in assets.values()
        )
        if identity in assets or (self.refuses_equal_names and is_name_taken):
            raise RejectionError(400, "it is immutable", 7000006 if is_image else 7000005)
        self._check_limits(asset, assets)
        self._created[identity] = len(self._created) + 1
        if asset["overwrite"] == "True":
            for old in [one for one in assets if assets[one]["fileName"] == asset["fileName"]]:
                del assets[old]
        metadata = json.loads(fields.get("metadata") or "null") or None
        assets[identity] = {**asset, "metadata": metadata, "bytes": content}

    def _check_limits(self, asset, assets):
        limit = "imageNameMaxLength" if asset["figName"] else "assetNameMaxLength"
        name = asset["figName"] or asset["fileName"] or ""
        if len(name) > self.handshake.get(limit, len(name)):
            raise RejectionError(400, "the name is too long")
        most, code = self.hard_limits.get(type_of(asset), (None, 0))
        # A model counts once, however many files it has.
        others = {
            held["groupingName"] or identity
            for identity, held in assets.items()
            if most and type_of(held) == type_of(asset)
        }
        if most and len(others - {asset["groupingName"]}) >= most:
            raise RejectionError(self.hard_limit_status, "the limit is reached", code)

    def _asset(self, fields):
        self._keep_asset(fields, fields["link" if fields.get("isRemote") else "file"])

    def _remote_model(self, fields):
        key = fields["experimentKey"]
        for entity in fields["remoteEntities"]:
            said = {"type": "model-element", "groupingName": fields["modelName"], "isRemote": True}
            place = {"experimentId": key, "runId": f"run-{key}"}
            self._keep_asset({**entity, **said, **place}, entity["remoteUrl"].encode())

    def _git_patch(self, fields):
        self._find(fields, "experimentId").details["git-patch"] = {"bytes": fields["file"]}

    def _start_parts(self, fields):
        request = uuid.uuid4().hex
        self._part_uploads[request] = fields
        count = fields["startUploadParams"]["numOfFileParts"]
        urls = [f"{self.storage.root}/{request}/{number + 1}?signed=1" for number in range(count)]
        return {"requestId": request, "preSignUrl": urls}

    def _finish_parts(self, fields):
        request = fields["requestId"]
        start = self._part_uploads.pop(request)
        if not fields["succeed"]:
            return
        parts = [
            self.storage.parts[f"/{request}/{one['PartNumber']}", one["ETag"]]
            for one in fields["uploadedFileParts"]
        ]
        if sum(size for size, _ in parts) != fields["fileSize"]:
            raise RejectionError(400, "the parts do not add up to the size")
        self._keep_asset(start, b"".join(content for _, content in parts))

    def _other(self, fields):
        self._find(fields).others[fields["key"]] = fields["value"]

    def _crash(self, fields):
        self._find(fields).crash = {name: fields[name] for name in ("error", "hasCrashed")}

    def _read_metadata(self, fields):
        held = self._find(fields)
        start, end = held.times or (None, None)
        return {
            "experimentKey": fields["experimentKey"],
            "projectName": held.project,
            "workspaceName": held.workspace,
            "startTimeMillis": start,
            "endTimeMillis": end,
            "running": held.alive_reports[-1:] == [True],
            "throttle": held.throttle_message is not None,
            "throttleMessage": held.throttle_message,
        }

    def _read_parameters(self, fields):
        held = self._find(fields).parameters
        return listing({name: entry["parameterValue"] for name, entry in held.items()})

    def _read_summary(self, fields):
        return listing({shown_name(one): one["metricValue"] for one in self._find(fields).points})

    def _read_metric(self, fields):
        visible_until = time.monotonic() - self.read_lag
        points = [
            point
            for arrival, point in self._find(fields).arrivals
            if shown_name(point) == fields["metricName"] and arrival <= visible_until
        ]
        count = min(len(points), POINTS_SHOWN_MAX)
        shown = [
            {
                **{name: point[name] for name in ("timestamp", "step", "epoch")},
                "metricName": shown_name(point),
                "metricValue": as_text(point["metricValue"]),
                "runContext": point["context"],
            }
            for point in (points[index * len(points) // count] for index in range(count))
        ]
        return {"metrics": shown}

    def _read_all_metrics(self, fields):
        names = dict.fromkeys(map(shown_name, self._find(fields).points))
        replies = [self._read_metric({**fields, "metricName": name}) for name in names]
        return {"metrics": [point for reply in replies for point in reply["metrics"]]}

    def _read_asset(self, fields):
        return joined_histograms(self._find(fields).assets)[fields["assetId"]]["bytes"]

    def _read_assets(self, fields):
        assets = [
            {
                "assetId": identity,
                "fileName": asset["fileName"] or asset["figName"],
                "fileSize": len(asset["bytes"]),
                "type": type_of(asset),
                "runContext": asset["context"],
                "createdAt": self._created.get(identity),
                "dir": asset["groupingName"] and f"models/{asset['groupingName']}",
                "step": asset["step"] and int(asset["step"]),
                "metadata": asset["metadata"] and json.dumps(asset["metadata"]),
                "remote": bool(asset["isRemote"]),
            }
            for identity, asset in joined_histograms(self._find(fields).assets).items()
            if fields.get("type", "asset") in ("all", type_of(asset))
        ]
        return {"assets": assets}
