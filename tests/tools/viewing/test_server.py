"""`waypost ui`, below the page."""

import contextlib
import gzip
import http.client
import json
import shutil
import signal
import socket
from pathlib import Path

import pytest

from rigs.place import KEY, OTHER_KEY, PATIENCE, files_in, flip_bit

ROUTES = [
    "/",
    "/plotly.js",
    *(f"/api/{name}" for name in ("experiments", "experiment", "trace", "output", "file")),
]


def ask(viewer, target, headers=None, method="GET", has_token=True):
    sent = {"Authorization": f"Bearer {viewer.token}"} if has_token else {}
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", viewer.port, timeout=PATIENCE)
    ) as link:
        link.request(method, target, headers={**sent, **(headers or {})})
        reply = link.getresponse()
        reply.body = reply.read()
        return reply


def test_it_listens_on_loopback_and_says_how_to_get_there(place, serve):
    place.start().end()
    viewer = serve()
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    assert [
        one[1] for one in sockets if one[3] == "0A" and one[1].endswith(f":{viewer.port:04X}")
    ] == [f"0100007F:{viewer.port:04X}"]
    assert viewer.ssh.startswith(f"ssh -N -L {viewer.port}:127.0.0.1:{viewer.port} ")
    assert viewer.token != serve().token
    assert "--port" in place.waypost("ui", "--port", viewer.port, status=1).stderr
    viewer.process.send_signal(signal.SIGINT)
    assert viewer.process.wait(PATIENCE) == 0


def test_every_route_needs_the_token_and_its_own_host_and_origin(place, serve):
    place.start(name="private").end()
    viewer = serve()
    for route in ROUTES:
        target = f"{route}?key={KEY}"
        refused = [
            ask(viewer, f"{target}&token={token}", has_token=False)
            for token in ("", viewer.token[:-1], "0" * 32)
        ]
        refused += [
            ask(viewer, target, {"Host": host})
            for host in ("stranger.example", "localhost.example:80", "127.0.0.1:1@x", "")
        ]
        refused += [
            ask(viewer, target, {"Origin": origin})
            for origin in ("null", "http://127.0.0.1:1", "http://stranger.example")
        ]
        assert {(reply.status, b"private" in reply.body) for reply in refused} == {(403, False)}
    forwarded = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert ask(viewer, f"/?token={viewer.token}", forwarded, has_token=False).status == 200
    assert ask(viewer, "/", method="POST").status == 405


def test_bad_requests_are_answered_and_hold_nobody_up(place, serve):
    place.start().steps(1, 3).end()
    viewer = serve()
    with contextlib.ExitStack() as stack:
        for sent in [b"GET / HT"] * 10 + [b"\0" * 100, b"GET /" + b"a" * 100_000]:
            link = stack.enter_context(socket.create_connection(("127.0.0.1", viewer.port)))
            with contextlib.suppress(ConnectionError):
                link.sendall(sent)
        for target, status in {
            "/../home": 404,
            "/api/experiment?key=..%2Fhome": 404,
            f"/api/file?key={KEY}&hash=..%2Fexperiment.json": 404,
            f"/api/trace?key={KEY}&name=absent%": 404,
            f"/api/trace?key={KEY}&name=loss&from=x": 400,
            f"/api/trace?key={KEY}&name=l%6Fss&buckets=0&from=9&to=-9": 200,
        }.items():
            assert ask(viewer, target).status == status, target


def test_the_list_is_sent_once_and_then_what_changes(place, serve):
    def changes(since):
        found = json.loads(ask(viewer, f"/api/experiments?since={since}").body)
        return found["generation"], found["count"], sorted(one["key"] for one in found["changed"])

    place.start(key=OTHER_KEY).end()
    run = place.start().steps(1, 2)
    viewer = serve()
    assert changes(0) == (1, 2, [KEY, OTHER_KEY])
    assert changes(1) == (2, 2, [])
    run.steps(3, 3)
    shutil.rmtree(place.store / OTHER_KEY)
    assert changes(2) == (3, 1, [KEY])
    before = files_in(place.store)
    assert json.loads(ask(viewer, f"/api/trace?key={KEY}&name=loss").body)["value"] == [1, 2, 3]
    assert files_in(place.store) == before
    packed = ask(viewer, "/plotly.js", {"Accept-Encoding": "gzip"}).body
    assert gzip.decompress(packed) == ask(viewer, "/plotly.js").body


@pytest.mark.parametrize("padding", [0, 3_000_000], ids=["in the record", "in a file"])
def test_a_stored_file_comes_whole_and_only_as_a_download(place, serve, padding):
    content = b"<html><script>alert(1)</script>" + b" " * padding
    (place.folder / "page").write_bytes(content)
    run = place.start()
    run.do("file", path=place.folder / "page", name='a"\r\nSet-Cookie: b.html')
    run.end()
    target = f"/api/file?key={KEY}&hash={place.show()['files'][0]['hash']}"
    viewer = serve()
    reply = ask(viewer, target)
    assert (reply.body, reply.getheader("Set-Cookie")) == (content, None)
    assert reply.getheader("Content-Type") == "application/octet-stream"
    assert reply.getheader("Content-Disposition").startswith("attachment;")
    assert reply.getheader("Content-Security-Policy").startswith("sandbox;")
    if padding:
        flip_bit(next((place.store / KEY / "files").iterdir()), 1000)
        assert ask(viewer, target).status == 500
