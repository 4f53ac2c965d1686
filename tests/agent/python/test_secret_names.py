"""A secret in the name of a metric, or of anything else, is masked wherever it would be seen."""

import re
import shutil

import pytest

from rigs.bundles import read_bundle
from rigs.place import KEY, files_in

SECRET, OTHER = "Zq8-made-up-x41b", "Zq8-made-up-y52c"
MASK = re.compile(r"calls/\*{16}-[0-9a-f]{4}")
PREAMBLE = """
import os, waypost
run = waypost.start(key=KEY, online=False)
secret, other = os.environ["GIVEN"].split()
def log(step):
    run.log({f"calls/{secret}": 1, f"calls/{other}": 2, "a/name/as/long/as/a/secret": 3}, step)
"""
GIVEN = {"GIVEN": f"{SECRET} {OTHER}"}
KNOWN = {"A_TOKEN": SECRET, "B_TOKEN": OTHER}


def all_that_leaves(place, comet, variables=None):
    for command in (
        ["upload", "--receipt", "receipt"],
        ["bundle", "-o", "out.bundle"],
        ["export", KEY, "-o", "report.html"],
    ):
        assert SECRET not in place.waypost(*command, "--send-secrets", variables=variables).stderr
    found = {name: (place.folder / name).read_bytes() for name in ("receipt", "report.html")}
    found["bundle"] = repr(read_bundle(place.folder / "out.bundle")).encode()
    found["requests"] = repr([request.fields for request in comet.requests]).encode()
    return found


def places_of_secret(found):
    return [str(where) for where, data in found.items() if SECRET.encode() in data]


def masked_steps(place):
    names = {one["name"] for one in place.points() if MASK.fullmatch(one["name"])}
    return [[one["step"] for one in place.points() if one["name"] == name] for name in names]


@pytest.mark.parametrize("variable", ["A_TOKEN", "COMET_API_KEY"])
def test_a_known_secret_in_any_name_never_reaches_the_store(place, comet, variable):
    body = """
log(1), log(2)
run.log({"loss": 1, f"text/{secret}": "words"}, 1, context=secret)
run.log_params({secret: 1, "nested": {secret: 2}})
run.log_other(secret, 1), run.add_tags(secret), run.set_name(secret)
run.log_text("words", name=secret), run.log_file(__file__, name=secret, metadata={secret: 1})
if os.fork() == 0: log(3), os._exit(0)
os.wait()
"""
    place.python(PREAMBLE + body, variables=GIVEN | {variable: SECRET, "B_TOKEN": OTHER})
    assert masked_steps(place) == [[1, 2, 3]] * 2
    assert places_of_secret(all_that_leaves(place, comet) | files_in(place.store)) == []


@pytest.mark.parametrize(
    "launches",
    [
        ["log(1); run.hide_secret(secret); run.hide_secret(other); log(2)"],
        ["log(1); log(2); os.environ['A_TOKEN'], os.environ['B_TOKEN'] = secret, other"],
        ["log(1)", "run.hide_secret(secret); run.hide_secret(other); log(2)"],
    ],
)
def test_a_name_is_masked_once_its_secret_is_known(place, comet, launches):
    for number, body in enumerate(launches):
        if number > 0:
            place.waypost("upload")
            comet.requests.clear()
        place.python(PREAMBLE + body, variables=GIVEN)
    assert masked_steps(place) == [[1, 2]] * 2
    found = all_that_leaves(place, comet) | files_in(place.store / KEY / "uploads")
    assert places_of_secret(found) == []
    assert "up to date" in place.waypost("upload").stdout


def test_a_secret_that_only_the_sender_knows_stays_here_and_its_receipt_counts(place, comet):
    body = """
log(1)
with run.checkpoint(1) as folder: (folder / secret).write_text("weights")
"""
    place.python(PREAMBLE + body, variables=GIVEN)
    shutil.copytree(place.store, place.folder / "copy")
    assert places_of_secret(all_that_leaves(place, comet, KNOWN)) == []
    place.waypost("import", "receipt", "--store", "copy")
    assert "up to date" in place.waypost("upload", "--store", "copy").stdout
    place.waypost("import", "out.bundle", "--store", "far")
    assert "point" not in place.waypost("upload", "--store", "far").stdout


@pytest.mark.parametrize(
    ("name", "secret"),
    [
        ("https://bob:{}@host/x", SECRET),
        ("https://bob:{}@host/x", "pw-4"),
        ("{}", "hf_" + "aB3" * 11),
    ],
)
def test_a_name_with_a_secrets_shape_leaves_only_masked(place, comet, name, secret):
    body = """
for step in 1, 2: run.log({f"latency/{secret}": 1}, step)
"""
    place.python(PREAMBLE + body, variables={"GIVEN": f"{name.format(secret)} {OTHER}"})
    shutil.copytree(place.store, place.folder / "copy")
    found = all_that_leaves(place, comet)
    assert [where for where, data in found.items() if secret.encode() in data] == []
    assert f"latency/{name.format('*' * len(secret))}-".encode() in found["requests"]
    place.waypost("import", "receipt", "--store", "copy")
    for store in place.store, "copy":
        assert "up to date" in place.waypost("upload", "--store", store).stdout


def test_the_api_key_is_no_name_for_a_project(place):
    script = "import os, waypost; waypost.start(os.environ['COMET_API_KEY'], online=False)"
    errors = place.python(script, variables={"COMET_API_KEY": SECRET}, status=1).stderr
    assert "holds the API key" in errors
    assert (SECRET in errors, place.store.exists()) == (False, False)
