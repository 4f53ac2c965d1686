"""Writes offline archives as Comet's SDK does."""

import json
import zipfile

from rigs.place import KEY

START = 1_700_000_000_000


def message(kind, **payload):
    return {"type": kind, "payload": payload}


def metric(step, value=None, name="loss", time=None, **payload):
    point = {"metricName": name, "metricValue": step if value is None else value, "step": step}
    return message(
        "metric_msg", local_timestamp=time or START + int(step or 0), metric=point, **payload
    )


def upload(member, name, kind="asset", metadata=None, **parameters):
    identity, title = ("imageId", "figName") if kind == "visualization" else ("assetId", "fileName")
    given = {
        identity: f"{member:0>32}",
        title: name,
        "context": None,
        "step": None,
        "overwrite": False,
    }
    return message(
        "file_upload",
        upload_type=kind,
        file_path=member,
        local_timestamp=START,
        metadata=metadata or {},
        additional_params={**given, "runId": None, **parameters},
    )


def write_archive(file, messages, members=None, ending="", compression=zipfile.ZIP_STORED, **about):
    about = {
        "offline_id": KEY,
        "project_name": "demo",
        "workspace": None,
        "start_time": START,
        "stop_time": START + 100_000,
        "tags": [],
        "resume_strategy": "get_or_create",
        **about,
    }
    lines = "".join((one if isinstance(one, str) else json.dumps(one)) + "\n" for one in messages)
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("experiment.json", json.dumps(about))
        archive.writestr("messages.json", lines + ending)
        for name, content in (members or {}).items():
            archive.writestr(name, content)
    return file


HOST = {
    **dict.fromkeys(("machine", "os", "os_release", "os_type", "processor"), "x"),
    **dict.fromkeys(("python_version", "python_version_verbose"), "3.11"),
    "command": ["train.py"],
    "env": None,
    "hostname": "gpu17",
    "ip": "192.0.2.1",
    "pid": 7,
    "python_exe": "python",
    "user": "maya",
}
GIT = {
    "user": "maya",
    "root": "lm",
    "branch": "main",
    "parent": "abc",
    "origin": "git@example.com:lm",
}


def write_every_kind(file):
    """An archive with a message of each type that can be delivered, old forms among them."""

    def parameter(name, value, form="param", **payload):
        given = {"paramName": name, "paramValue": value, "step": 3, "source": "manual"}
        return message("parameter_msg", local_timestamp=START, **{form: given}, **payload)

    def old(**payload):
        return message("ws_msg", local_timestamp=START, context=None, **payload)

    link = {
        "assetId": "f" * 32,
        "fileName": "data.csv",
        "context": None,
        "step": 2,
        "overwrite": False,
    }
    model = {"assetId": "e" * 32, "fileName": "m.bin", "remoteUrl": "s3://bucket/m.bin"}
    messages = [
        message("log_other", key="Name", value="every kind"),
        message("log_other", key="offline_experiment", value=True),
        *[metric(step, 1 / step) for step in range(1, 6)],
        *[metric(5, word, name=word.lower()) for word in ("NaN", "Infinity", "-Infinity", "Text")],
        metric(None, 2.5, name="no step"),
        metric(6, context="test"),
        parameter("lr", 0.1),
        parameter("lr", 0.2),
        parameter("lr", 0.5, context="train"),
        parameter("net|depth", 2),
        message("log_other", key="hasNestedParams", value=True),
        parameter("layers", [8, 4], form="params"),
        message("standard_output", output="hello\n", stderr=False, local_timestamp=START),
        message("standard_output", output="oops é\n", stderr=True, local_timestamp=START),
        message("html", html="<b>gone</b>"),
        message("htmlOverride", htmlOverride="<i>a</i>"),
        message("html", html="<i>b</i>"),
        message("graph", graph="Linear(2, 1)"),
        message("file_name", file_name="train.py"),
        message("system_details", **HOST),
        message("git_metadata", git_metadata=GIT),
        message("installed_packages", installed_packages=["numpy==2.0"]),
        message("os_packages", os_packages=["bash=5.2"]),
        message(
            "gpu_static_info",
            gpu_static_info=[
                {"gpuIndex": 0, "name": "card", "powerLimit": 1, "totalMemory": 2, "uuid": "u"}
            ],
        ),
        message("system_info", system_info={"key": "rack", "value": "r1"}),
        message("log_dependency", name="libfoo", version="1.2", local_timestamp=START),
        message("cloud_details", provider="AWS", cloud_metadata={"zone": "a"}),
        upload("a", "notes.txt", metadata={"k": 1}, extension="txt", step=4),
        upload(
            "b", "w.bin", "model-element", type="model-element", groupingName="net", extension="bin"
        ),
        upload("c", "dot", "visualization", extension="png", figCounter=0),
        upload("d", "roc", "curve", type="curve", epoch=1),
        message(
            "file_upload",
            upload_type="git-patch",
            file_path="p",
            local_timestamp=START,
            additional_params=None,
        ),
        message(
            "remote_file",
            upload_type="asset",
            remote_uri="s3://bucket/data.csv",
            metadata={},
            additional_params={**link, "isRemote": True},
        ),
        message("remote_model", model_name="far", remote_assets=[model]),
        old(metric={"metricName": "old", "metricValue": 1.5, "step": 1}),
        old(param={"paramName": "old", "paramValue": "yes", "step": None}),
        old(log_other={"key": "old", "val": 3}),
        old(log_dependency={"name": "libold", "version": "0.1"}),
        old(log_system_info={"key": "row", "value": "7"}),
        old(stdout="bye\n", stderr=False),
    ]
    members = {"a": "notes", "b": bytes(range(256)) * 1200, "c": "png", "d": "{}", "p": "patch"}
    return write_archive(file, messages, members, tags=["x", "y"], workspace="lab")
