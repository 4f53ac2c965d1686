"""`waypost doctor --comet` must tell what the stand-in is known to do."""

from rigs.stand_in import METRICS, Fault


def test_the_probe_tells_how_a_server_behaves(place, comet):
    comet.model.read_lag = 0.5
    comet.fail(METRICS, *[None] * 26, Fault(status=429, headers=(("Retry-After-Custom", "2.5"),)))
    said = dict(
        line.split(": ", 1) for line in place.waypost("doctor", "--comet").stdout.splitlines()
    )
    assert int(said["Reads lag behind writes"].split()[1]) >= 400
    assert said["A batch of 2 points, sent twice"] == "reads back as 4 points"
    assert said["A line of output, sent twice"] == r'reads back as "twice\ntwice\n"'
    assert '"runContext":"test"' in said["NaN, with the context test and epoch 0.5"]
    assert "7000005" in said["An asset id, sent twice"]
    assert said["One file name with two ids"] == "accepted"
    assert said["An id whose first upload broke off"] == "accepted"
    assert said["20,000 points at once, offline"] == "accepted"
    assert (
        said["20,000 points at once, after get/run"]
        == "HTTP 429 at point 3000, asking to wait 2500 ms"
    )
    assert said["A series of 20,000 points"] == "reads back as 15,000 points"
    assert {held.project for held in comet.model.experiments.values()} == {"waypost-probe"}
    assert not place.store.exists()


def test_the_probe_finds_a_server_that_refuses_equal_names(place, comet):
    comet.model.refuses_equal_names = True
    said = place.waypost("doctor", "--comet").stdout
    assert "One file name with two ids: HTTP 400, code 7000005" in said
