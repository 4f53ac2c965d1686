"""The stand-in's artifacts and model registry, by the requests of Comet's SDK.

The SDK's source shows the requests. What a real server answers is less well known, so the
stand-in assumes the worst: it numbers a new version for every request that makes one.
"""

import json
from dataclasses import dataclass, field

V2 = "/api/rest/v2/"


@dataclass
class Version:
    name: str
    type: str
    maker: str
    metadata: dict | None
    aliases: set
    is_closed: bool = False
    # The bytes of each file, or the address of a link, by its name.
    files: dict = field(default_factory=dict)
    users: set = field(default_factory=set)


def listing(files):
    return [{"fileName": name, "fileSize": len(content)} for name, content in files.items()]


class Registry:
    def __init__(self, model, rejection):
        self._model, self._rejection = model, rejection
        self.versions = {}
        self.models = []
        self.routes = {
            f"POST {V2}write/artifacts/upsert": self._upsert,
            f"POST {V2}write/artifacts/state": self._state,
            f"POST {V2}write/artifacts/version/labels": self._labels,
            f"GET {V2}artifacts/version": self._read_version,
            f"GET {V2}artifacts/version/files": self._read_files,
            f"GET {V2}registry-model/item/download-instructions": self._read_model_files,
            f"POST {V2}write/registry-model/item/create": self._register,
            f"GET {V2}registry-model/details": self._read_model,
        }

    def _give_aliases(self, version, aliases):
        for other in self.versions.values():
            if other.name == version.name:
                other.aliases -= set(aliases)
        version.aliases = set(aliases)

    def _upsert(self, fields):
        metadata = json.loads(fields["versionMetadata"] or "null")
        name, kind = fields["artifactName"], fields["artifactType"]
        version = Version(name, kind, fields["experimentKey"], metadata, set())
        self._give_aliases(version, fields["alias"])
        self.versions[identity := f"v{len(self.versions)}"] = version
        return {"artifactId": name, "artifactVersionId": identity}

    def _state(self, fields):
        self.versions[fields["artifactVersionId"]].is_closed = fields["state"] == "CLOSED"

    def _labels(self, fields):
        self._give_aliases(self.versions[fields["artifactVersionId"]], fields["alias"])

    def add_file(self, fields, content):
        version = self.versions[fields["artifactVersionId"]]
        if version.is_closed:
            raise self._rejection(400, "the version is closed")
        version.files[fields["fileName"]] = content

    def _read_version(self, fields):
        for identity, one in self.versions.items():
            if one.name == fields["artifactName"] and fields["versionOrAlias"] in one.aliases:
                if not one.is_closed:
                    raise self._rejection(400, "the version is not final", 90402)
                one.users |= {fields.get("consumerExperimentKey")} - {None}
                return {
                    "artifactVersionId": identity,
                    "artifactVersion": identity,
                    "alias": ["Latest", *one.aliases],
                }
        raise self._rejection(400, "no such version", 624523)

    def _read_files(self, fields):
        return {"files": listing(self.versions[fields["version"]].files)}

    def _read_model_files(self, fields):
        found = [one for one in self.models if one["registryModelName"] == fields["modelName"]]
        model = found[int(fields["version"].partition(".")[0]) - 1]
        return {"versions": [{"assets": listing(model["files"])}]}

    def _register(self, fields):
        assets = self._model.experiments[fields["experimentKey"]].assets.values()
        files = {
            one["fileName"]: one["bytes"]
            for one in assets
            if one["groupingName"] == fields["experimentModelName"]
        }
        if not files:
            raise self._rejection(400, "the experiment has no such model")
        self.models.append({**fields, "files": files})
        return {"registryModelItemId": str(len(self.models))}

    def _read_model(self, fields):
        found = [one for one in self.models if one["registryModelName"] == fields["modelName"]]
        if not found:
            raise self._rejection(400, "no such model")
        numbered = enumerate(found, 1)
        return {
            "versions": [
                {"version": f"{n}.0.0", "comment": v["versionComment"]} for n, v in numbered
            ]
        }
