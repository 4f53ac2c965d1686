"""Takes a bundle apart and puts it together again, by docs/internals/store-format.md alone."""

import json
import struct

import xxhash

HEADER = struct.Struct("<8sIQQQ")
HEADER_BYTES = HEADER.size + 8


def document(body):
    rest = (json.dumps({**body, "format": 1})[1:] + "\n").encode()
    return b'{"checksum":"%s",' % xxhash.xxh3_128_hexdigest(rest).encode() + rest


def read_bundle(file):
    """For each key, the bytes of each member by its path."""
    data = file.read_bytes()
    _, _, total, index_bytes, _ = HEADER.unpack_from(data)
    offset = HEADER_BYTES
    experiments = {}
    for experiment in json.loads(data[total - index_bytes :])["experiments"]:
        members = experiments[experiment["key"]] = {}
        for member in experiment["members"]:
            members[member["path"]] = data[offset : offset + member["bytes"]]
            offset += member["bytes"]
    return experiments


def write_bundle(file, experiments, version=1):
    def entry(path, content):
        return {"path": path, "hash": xxhash.xxh3_128_hexdigest(content), "bytes": len(content)}

    listed = [
        {"key": key, "members": [entry(*member) for member in members.items()]}
        for key, members in experiments.items()
    ]
    index = document({"experiments": listed})
    body = b"".join(content for members in experiments.values() for content in members.values())
    total = HEADER_BYTES + len(body) + len(index)
    header = HEADER.pack(b"WAYPOSTB", version, total, len(index), total)
    file.write_bytes(header + struct.pack("<Q", xxhash.xxh3_64_intdigest(header)) + body + index)
    return file
