"""Finding the API key and the server, and `waypost login`."""

import base64
import json
import os
import pty
import subprocess

import pytest

from rigs.comet_model import API_KEY
from rigs.place import KEY, PATIENCE, files_in

NO_KEY = {"COMET_API_KEY": None}


@pytest.fixture
def recorded(place):
    return place.start(online=False).steps(1, 3).end()


def test_each_setting_comes_from_the_first_place_that_has_it(place, comet):
    named = place.folder / "named"
    named.mkdir()
    places = [
        place.folder / ".env",
        named / ".comet.config",
        place.folder / ".comet.config",
        place.home / ".comet.config",
    ]
    for index in range(5):
        place.start(key=f"{index:032}", online=False).end()
    for index in reversed(range(5)):
        variables = {**NO_KEY, "COMET_CONFIG": named}
        if index == 0:
            variables["COMET_WORKSPACE"] = "w0"
        elif index == 1:
            places[0].write_text("COMET_WORKSPACE=w1\n")
        else:
            only_in_home = f"api_key = {API_KEY}\n" if index == 4 else ""
            places[index - 1].write_text(f"[comet]\n{only_in_home}workspace = w{index}\n")
        place.waypost("upload", f"{index:032}", variables=variables)
        assert comet[f"{index:032}"].workspace == f"w{index}"


SAVED_FORMS = {
    "bom and crlf": (".comet.config", f"\ufeff[comet]\r\napi_key={API_KEY}\r\n".encode()),
    "utf-16": (".comet.config", f"[comet]\r\napi_key = {API_KEY}".encode("utf-16")),
    "colon and case": (
        ".comet.config",
        f"# é\n[Comet]\n  API_KEY: {API_KEY}  \n".encode("latin-1"),
    ),
    "quoted": (".comet.config", f'[other]\napi_key=no\n[comet]\napi_key = "{API_KEY}"\n'.encode()),
    "pasted": (".comet.config", f"[comet]\napi_key\xa0=\xa0{API_KEY}\xa0\r".encode()),
    "export": (".env", f"A=1\nexport COMET_API_KEY='{API_KEY}' # mine\n".encode()),
    "comment": (".env", f"#COMET_API_KEY=old\nCOMET_API_KEY = {API_KEY} # mine".encode()),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_settings_as_people_save_them(place, comet, recorded, form):
    name, content = SAVED_FORMS[form]
    (place.folder / name).write_bytes(content)
    assert place.waypost("upload", variables=NO_KEY).stderr == ""


def test_a_key_that_names_its_server(place, comet, recorded):
    address = base64.b64encode(json.dumps({"baseUrl": comet.root + "/ignored"}).encode()).decode()
    comet.model.api_key = f"token*{address.rstrip('=')}"
    result = place.waypost(
        "upload", variables={"COMET_API_KEY": comet.model.api_key, "COMET_URL_OVERRIDE": None}
    )
    assert comet[KEY].steps() == [1, 2, 3]
    assert "token*" not in result.stdout + result.stderr
    assert not any(b"token*" in content for content in files_in(place.folder).values())


def test_batches_follow_the_sdks_settings(place, comet, recorded):
    plain = {
        "COMET_MESSAGE_BATCH_USE_COMPRESSION": "false",
        "COMET_MESSAGE_BATCH_METRIC_MAX_SIZE": 2,
    }
    place.waypost("upload", variables=plain)
    assert ["Content-Encoding" in one.headers for one in comet.requests_to("metric")] == [False] * 2


@pytest.mark.parametrize(
    "setting",
    [
        "COMET_TIMEOUT_FILE_UPLOAD",
        "COMET_S3_MULTIPART_SIZE_THRESHOLD",
        "WAYPOST_LIVE_RATE",
        "COMET_INCLUDE_CUSTOM_CA_BUNDLE",
    ],
)
def test_a_malformed_setting_is_named(place, comet, recorded, setting):
    assert setting in place.waypost("upload", variables={setting: "much"}, status=1).stderr


def test_login_saves_a_good_key_for_its_owner_alone(place, comet, recorded):
    config = place.home / ".comet.config"
    before = "# mine\n[comet]\nAPI_KEY = old\nworkspace = lab\n[comet_start]\nmode = get\n"
    config.write_text(before)
    refused = place.waypost("login", input="wrong-secret\n", variables=NO_KEY, status=1)
    assert "wrong-secret" not in refused.stderr
    assert config.read_text() == before
    result = place.waypost("login", input=f" {API_KEY}\r\n", variables=NO_KEY, umask=0)
    assert API_KEY not in result.stdout + result.stderr
    assert config.read_text() == before.replace(
        "API_KEY = old", f"api_key = {API_KEY}\nurl_override = {comet.url}"
    )
    assert {path.name: path.stat().st_mode & 0o777 for path in place.home.iterdir()} == {
        ".comet.config": 0o600,
        ".comet.config.bak": 0o600,
    }
    place.waypost("upload", variables={**NO_KEY, "COMET_URL_OVERRIDE": None})


def test_login_on_a_terminal_does_not_show_the_key(place, comet):
    ours, theirs = pty.openpty()
    login = place.spawn(
        ["waypost", "login"], NO_KEY, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL
    )
    assert b"API key" in os.read(ours, 1000)
    os.write(ours, API_KEY.encode() + b"\n")
    assert login.wait(PATIENCE) == 0
    assert os.read(ours, 1000).strip() == b""
    os.close(ours)
    os.close(theirs)
    assert API_KEY in (place.home / ".comet.config").read_text()


def test_login_without_a_network_saves_nothing(place, no_network):
    assert "no network" in place.waypost("login", variables=no_network, input="", status=1).stderr
    assert list(place.home.iterdir()) == []


def test_a_refused_key_is_traced_to_its_place_and_a_piped_one_wins(place, comet, recorded):
    (place.folder / ".env").write_text("COMET_API_KEY=stale\n")
    assert "API key in .env" in place.waypost("upload", variables=NO_KEY, status=1).stderr
    said = place.waypost("login", input=API_KEY, variables={"COMET_API_KEY": "old"}).stderr
    assert "the key in COMET_API_KEY takes precedence" in said
