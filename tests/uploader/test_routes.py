"""Real TLS, and a real proxy."""

import contextlib
import socket
import sys
from pathlib import Path

import pytest

from rigs.place import KEY, steps, wait_until
from rigs.stand_in import METRICS, Fault, StandIn, Storage
from rigs.tls import make_identity

HOSTS_ROOTS = Path("/etc/ssl/certs/ca-certificates.crt")


@pytest.fixture
def recorded(place):
    return place.start(online=False).steps(1, 3000).checkpoint(1).end()


@pytest.fixture
def secure(place, recorded):
    certificate, context = make_identity(place.folder, "site")
    with StandIn(tls=context) as server:
        place.variables.update(server.variables, WAYPOST_SETTLE_TIMEOUT="0.3")
        server.certificate = certificate
        yield server


def test_an_unknown_certificate_gets_no_request(place, secure):
    other, _ = make_identity(place.folder, "other")
    for variables in ({}, {"COMET_INCLUDE_CUSTOM_CA_BUNDLE": other}):
        assert "is not trusted" in place.waypost("upload", variables=variables, status=1).stderr
    assert secure.requests == []


def test_a_certificate_for_another_address_gets_no_request(place, recorded):
    certificate, context = make_identity(place.folder, "elsewhere", "192.0.2.1")
    with StandIn(tls=context) as server:
        trusting = {**server.variables, "COMET_INCLUDE_CUSTOM_CA_BUNDLE": certificate}
        assert "is not trusted" in place.waypost("upload", variables=trusting, status=1).stderr
        assert server.requests == []


@pytest.mark.parametrize(
    "setting", ["COMET_INCLUDE_CUSTOM_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"]
)
def test_a_bundle_of_ones_own(place, secure, setting):
    secure.fail(METRICS, Fault(stores=1))
    place.waypost("upload", variables={setting: secure.certificate})
    assert secure[KEY].steps() == steps(1, 3000)


@pytest.mark.parametrize("adds_custom", [False, True])
def test_the_hosts_own_roots_count_also_beside_a_custom_bundle(place, secure, adds_custom):
    mount = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount --bind "$0" {HOSTS_ROOTS} && exec "$@"',
        secure.certificate,
    ]
    if not HOSTS_ROOTS.exists() or place.run([*mount, "true"], status=None).returncode != 0:
        pytest.skip("the host's roots cannot be replaced here, even in a private mount namespace")
    custom = make_identity(place.folder, "other")[0] if adds_custom else None
    place.run([*mount, "waypost", "upload"], {"COMET_INCLUDE_CUSTOM_CA_BUNDLE": custom})
    assert secure[KEY].steps() == steps(1, 3000)


def test_switching_the_check_off_does_not_cover_s3(place, secure):
    (place.folder / "weights").write_bytes(b"w" * 1000)
    place.start(online=False).checkpoint(2, copy="weights").end()
    unchecked = {
        "COMET_INTERNAL_CHECK_TLS_CERTIFICATE": "false",
        "COMET_S3_MULTIPART_SIZE_THRESHOLD": 1000,
    }
    with Storage(tls=make_identity(place.folder, "s3")[1]) as storage:
        secure.model.storage = storage
        assert "goes through Comet" in place.waypost("upload", variables=unchecked).stderr
        assert storage.requests == []


def takes_connections(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture
def proxy(place):
    """Its host and port. It wants a login, so nothing gets through it by chance."""
    port_file = place.folder / "port"
    options = [
        "--hostname",
        "127.0.0.1",
        "--port",
        "0",
        "--port-file",
        port_file,
        "--basic-auth",
        "me:pa55",
    ]
    modest = ["--num-workers", "1", "--num-acceptors", "1", "--threaded", "--log-level", "error"]
    process = place.spawn([sys.executable, "-m", "proxy", *options, *modest])
    port = int(wait_until(lambda: port_file.exists() and port_file.read_text().strip()))
    wait_until(lambda: takes_connections(port))
    yield f"127.0.0.1:{port}"
    process.terminate()
    process.wait()


@pytest.mark.parametrize("setting", ["HTTPS_PROXY", "https_proxy"])
def test_tls_through_a_proxy(place, secure, proxy, setting):
    trusting = {"COMET_INCLUDE_CUSTOM_CA_BUNDLE": secure.certificate}
    said = place.waypost(
        "upload", variables={**trusting, setting: f"http://me:wr0ng@{proxy}"}, status=1
    ).stderr
    assert ("the proxy wants a login" in said, "wr0ng" in said, secure.requests) == (
        True,
        False,
        [],
    )
    secure.fail(METRICS, Fault(stores=1))
    place.waypost("upload", variables={**trusting, setting: f"http://me:pa55@{proxy}"})
    assert secure[KEY].steps() == steps(1, 3000)


def test_plain_http_through_a_proxy_or_past_it(place, comet, recorded, proxy):
    assert "proxy" in place.waypost("upload", variables={"HTTP_PROXY": proxy}, status=1).stderr
    place.waypost(
        "upload", "--checkpoints", "none", variables={"HTTP_PROXY": proxy, "NO_PROXY": "127.0.0.1"}
    )
    assert not any("Via" in request.headers for request in comet.requests)
    place.waypost("upload", variables={"HTTP_PROXY": f"me:pa55@{proxy}"})
    assert any("Via" in request.headers for request in comet.requests)
    assert (comet[KEY].steps(), len(comet[KEY].assets)) == (steps(1, 3000), 1)


def test_no_proxy_may_name_a_port(place, comet, recorded, proxy):
    other_port = {"HTTP_PROXY": proxy, "NO_PROXY": "127.0.0.1:1"}
    assert "proxy" in place.waypost("upload", variables=other_port, status=1).stderr
    its_port = f"example.com, 127.0.0.1:{comet.server_port}"
    place.waypost("upload", variables={"HTTP_PROXY": proxy, "no_proxy": its_port})


def test_the_custom_bundle_may_be_a_folder(place, secure):
    folder = place.folder / "authorities"
    (folder / "old").mkdir(parents=True)
    (folder / "README").write_text("ask the admins")
    trusting = {"COMET_INCLUDE_CUSTOM_CA_BUNDLE": folder}
    assert "no file in it has" in place.waypost("upload", variables=trusting, status=1).stderr
    make_identity(folder, "other")
    secure.certificate.rename(folder / "site.crt")
    place.waypost("upload", variables=trusting)


def test_a_stale_ssl_cert_file_gets_a_warning(place, secure):
    trusting = {"COMET_INCLUDE_CUSTOM_CA_BUNDLE": secure.certificate}
    refused = place.waypost(
        "upload", variables={**trusting, "REQUESTS_CA_BUNDLE": "gone"}, status=1
    )
    assert "REQUESTS_CA_BUNDLE names gone" in refused.stderr
    said = place.waypost("upload", variables={**trusting, "SSL_CERT_FILE": "gone"}).stderr
    assert "SSL_CERT_FILE names gone" in said
