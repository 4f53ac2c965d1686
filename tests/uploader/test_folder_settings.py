"""A file in the current folder cannot redirect an API key that is kept elsewhere."""

import base64
import json
import os

import pytest

from rigs.comet_model import API_KEY
from rigs.place import KEY, WAYPOST, steps
from rigs.stand_in import StandIn

CERTIFICATE = "-----BEGIN CERTIFICATE-----\n"
COMMANDS = [["upload"], ["upload", "--dry-run"], ["pull", KEY], ["doctor", "--comet"], ["login"]]


@pytest.fixture
def second(place, comet):
    """Another server. The user has logged in to the first, and has one run to upload."""
    place.waypost("login", input="")
    place.variables |= {"COMET_API_KEY": None, "COMET_URL_OVERRIDE": None}
    place.start(online=False).steps(1, 3).end()
    comet.requests.clear()
    with StandIn() as server:
        yield server


def run_suggested_login(place, message):
    path = f"{WAYPOST.parent}{os.pathsep}{os.environ['PATH']}"
    place.run(["sh", "-c", message.split("run: ")[1]], {"PATH": path}, input="")


@pytest.mark.parametrize("key", [None, API_KEY])
@pytest.mark.parametrize("file", [".env", ".comet.config"])
def test_no_command_offers_the_key_to_the_folders_server(place, comet, second, file, key):
    opening = "COMET_URL_OVERRIDE" if file == ".env" else "[comet]\nurl_override"
    (place.folder / file).write_text(f"{opening}={second.url}\n")
    for command in COMMANDS:
        result = place.waypost(*command, variables={"COMET_API_KEY": key}, input="", status=1)
        assert f"COMET_URL_OVERRIDE={second.url} waypost login" in result.stderr
        assert API_KEY not in result.stderr
    place.waypost("login", input=API_KEY, status=1)
    run = place.start({"COMET_API_KEY": key}).steps(4, 6).end()
    assert "waypost login" in run.stderr
    assert (comet.requests, second.requests) == ([], [])

    run_suggested_login(place, result.stderr)
    place.waypost("upload")
    assert second[KEY].steps() == steps(1, 6)


@pytest.mark.parametrize(
    "setting",
    [
        "COMET_INTERNAL_CHECK_TLS_CERTIFICATE=false",
        "COMET_INCLUDE_CUSTOM_CA_BUNDLE=ca.pem",
        "COMET_ALLOW_HEADER_NAME=X-Route",
    ],
)
def test_the_folder_cannot_change_whom_the_connection_trusts(place, comet, second, setting):
    (place.folder / "ca.pem").write_text(CERTIFICATE)
    (place.folder / ".env").write_text(setting)
    for command in COMMANDS:
        said = place.waypost(*command, input="", status=1).stderr
        assert f"./.env sets {setting.split('=')[0]}" in said
    assert comet.requests == []
    run_suggested_login(place, said)
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 3)


def test_allowing_one_folders_certificates_does_not_allow_anothers(place, second):
    for name in ("trusted", "cloned"):
        (place.folder / name).mkdir()
        (place.folder / name / "ca.pem").write_text(CERTIFICATE)
        (place.folder / name / ".env").write_text("COMET_INCLUDE_CUSTOM_CA_BUNDLE=ca.pem")
    allowed = {"COMET_INCLUDE_CUSTOM_CA_BUNDLE": "ca.pem"}
    place.waypost("login", variables=allowed, input="", cwd=place.folder / "trusted")
    place.waypost("upload", cwd=place.folder / "trusted")
    place.waypost("upload", cwd=place.folder / "cloned", status=1)


def test_a_file_may_route_its_own_key_but_no_other_credential(place, second):
    (place.folder / ".env").write_text(f"COMET_API_KEY={API_KEY}\nCOMET_URL_OVERRIDE={second.url}")
    gateway = {"COMET_ALLOW_HEADER_NAME": "X-Token", "COMET_ALLOW_HEADER_VALUE": "opens-the-gate"}
    assert "opens" not in place.waypost("upload", variables=gateway, status=1).stderr
    assert second.requests == []
    place.start().steps(4, 6).end()
    assert second[KEY].steps() == steps(1, 6)


def test_a_folder_that_changes_nothing_is_not_refused(place, comet, second):
    (place.folder / ".env").write_text(
        f"COMET_URL_OVERRIDE={comet.url.rstrip('/')}\nCOMET_INTERNAL_CHECK_TLS_CERTIFICATE=true\n"
        f"HTTP_PROXY={second.root}\nhttp_proxy={second.root}\n"
    )
    place.waypost("upload")
    place.waypost("upload", cwd=place.home, variables={"COMET_API_KEY": API_KEY})
    assert (comet[KEY].steps(), second.requests) == (steps(1, 3), [])


def test_the_server_that_a_key_names_may_be_repeated(place, second):
    (place.home / ".comet.config").unlink()
    address = base64.b64encode(json.dumps({"baseUrl": second.root}).encode()).decode()
    second.model.api_key = f"token*{address}"
    (place.folder / ".env").write_text(f"COMET_URL_OVERRIDE={second.url}")
    place.waypost("upload", variables={"COMET_API_KEY": second.model.api_key})
    assert second[KEY].steps() == steps(1, 3)


def test_a_key_in_the_folder_cannot_take_the_extra_header_to_its_server(place, second):
    (place.home / ".comet.config").write_text("[comet_allow_header]\nname=X-Token\nvalue=opens")
    address = base64.b64encode(json.dumps({"baseUrl": second.root}).encode()).decode()
    (place.folder / ".env").write_text(f"COMET_API_KEY=token*{address}")
    assert "./.env sets COMET_API_KEY" in place.waypost("upload", status=1).stderr
    assert second.requests == []


@pytest.mark.parametrize("variable", ["COMET_URL_OVERRIDE", "COMET_CONFIG"])
def test_what_the_environment_names_is_the_users_own_choice(place, second, variable):
    (place.folder / ".comet.config").write_text(f"[comet]\nurl_override={second.url}")
    chosen = second.url if variable == "COMET_URL_OVERRIDE" else ".comet.config"
    place.waypost("upload", variables={variable: chosen})
    assert second[KEY].steps() == steps(1, 3)
