"""Fixtures for the tests of importing."""

import json

import pytest


@pytest.fixture
def imported(place):
    """Imports a file, or text under a name that says nothing, and gives its experiment's points."""

    def take(content, *options, **expectations):
        file = place.folder / "file.dat"
        if isinstance(content, str | bytes):
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            file = content
        result = place.waypost("import", file, "--json", *options, **expectations)
        take.stderr = result.stderr
        if not result.stdout:
            return None
        take.key = json.loads(result.stdout.splitlines()[-1])["key"]
        take.points = place.points(key=take.key)
        return [(one["name"], one["step"], one["value"]) for one in take.points]

    return take
