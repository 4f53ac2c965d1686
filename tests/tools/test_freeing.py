"""`waypost du`, freeing checkpoints and files, hard links, and reading files back."""

import json
import os

import pytest

from rigs.place import KEY, OTHER_KEY, RefusedError, flip_bit

MIB = 1 << 20
TRAINING = """
    import random, sys, waypost
    run = waypost.start(key=sys.argv[1], online=False, checkpoints_kept=0)
    for step, score in (1, 3), (2, 1), (3, 2):
        run.log({"loss": score}, step=step)
        run.log_text(f"text {step}", name="gen", step=step)
        open("large.bin", "wb").write(bytes([step]) * 300_000)
        run.log_file("large.bin", step=step)
        with run.checkpoint(step, score=score, higher_is_better=False) as folder:
            (folder / "base").write_bytes(random.Random(0).randbytes(1 << 20))
            (folder / "adapter").write_bytes(bytes([step]) * 1000)
    """
RESUMING = "import waypost\nprint(waypost.start(key=KEY, online=False).resume().step)"


def usage(place, *arguments):
    return json.loads(place.waypost("du", "--json", *arguments).stdout)


def saved_steps(place):
    return [one["step"] for one in place.show()["checkpoints"]]


def test_the_same_file_is_stored_once_and_du_agrees_with_the_system(place):
    for key in (KEY, OTHER_KEY):
        place.python(TRAINING, key)
    one = usage(place, KEY)
    assert MIB < one["checkpoints"]["bytes"] < MIB + 10_000
    assert one["files"] == {"bytes": 900_000, "files": 4}
    assert "would link 3 files" in place.waypost("gc", "--dry-run").stdout
    assert usage(place)["checkpoints"]["bytes"] > 2 * MIB
    place.waypost("gc")
    assert "link" not in place.waypost("gc").stdout
    entries = [path for key in (KEY, OTHER_KEY) for path in (place.store / key).rglob("*")]
    sizes = {path.stat().st_ino: path.stat().st_size * path.is_file() for path in entries}
    assert usage(place)["total"] == {"bytes": sum(sizes.values()), "files": len(sizes) + 2}
    assert usage(place)["checkpoints"]["bytes"] < MIB + 20_000
    assert usage(place)["shared"] == {"bytes": 0, "files": 0}
    for listed in usage(place)["experiments"]:
        assert [listed] == usage(place, listed["key"])["experiments"]
        assert (listed["checkpoints"], listed["shared"]["bytes"]) == (one["checkpoints"], MIB)
    assert "1.0 MiB stay" in place.waypost("gc", "--delete", "--force", KEY).stdout
    place.waypost("doctor", OTHER_KEY)


def test_a_damaged_copy_never_replaces_a_sound_one(place):
    script = """
        import waypost
        run = waypost.start(key=KEY, checkpoints_kept=0)
        for step in 1, 2:
            with run.checkpoint(step) as folder: (folder / "base").write_bytes(b"x" * 300_000)
            if step == 1: (folder / "base").write_bytes(b"y" * 300_000)
        """
    place.python(script)
    assert "stay copies" in place.waypost("gc", status=1).stderr
    assert place.python(RESUMING).stdout == "2\n"


def test_only_what_a_server_has_shown_is_freed(place, comet):
    place.python(TRAINING, KEY)
    assert "no server has" in place.waypost("gc", "--checkpoints", "best", status=1).stderr
    place.waypost("upload")
    assert "upload --verify" in place.waypost("gc", "--verified").stderr
    place.waypost("upload", "--verify")
    before = place.show()
    assert (
        "3 checkpoints and 3 logged files" in place.waypost("gc", "--verified", "--dry-run").stdout
    )
    assert place.show() == before
    place.waypost("gc", "--verified")
    assert usage(place)["total"]["bytes"] < 200_000
    after = place.show()
    assert [one["freed"] for one in after["files"] if one["name"] == "large.bin"] == [True] * 3
    for field in ("state", "attempts", "last_seen", "metrics", "problems"):
        assert after[field] == before[field]
    assert "freed" in place.waypost("export", KEY, "--file", "large.bin", status=1).stderr
    assert place.file("gen") == b"text 3"
    for command in (
        "doctor",
        "upload --verify",
        "bundle -o out",
        "export -o a.html",
        "export -o a.zip",
    ):
        place.waypost(*command.split(), KEY)
    place.waypost("import", "out", "--store", "other")
    place.waypost("doctor", KEY, "--store", "other")
    run = place.start(online=False)
    with pytest.raises(RefusedError, match="waypost pull"):
        run.resume()
    run.end()
    place.waypost("pull", KEY)
    assert place.python(RESUMING).stdout == "3\n"


@pytest.mark.parametrize(("kept", "steps"), [("best", [2]), ("last", [3]), ("none", [])])
def test_a_rule_chooses_the_checkpoints_to_keep(place, kept, steps):
    place.python(TRAINING, KEY)
    place.waypost("bundle", "-o", "whole")
    place.waypost("gc", "--checkpoints", kept, "--force", status=2)
    place.waypost("gc", KEY, "--checkpoints", kept, "--force")
    assert saved_steps(place) == steps
    assert len(place.points()) == 3
    place.waypost("doctor", KEY)
    best = place.waypost("checkpoint", KEY, "--best", "-o", "best", status=int(kept != "best"))
    assert ("was freed" in best.stderr) == (kept != "best")
    place.waypost("import", "whole")
    place.waypost("gc")
    assert 3 in saved_steps(place)


def test_any_steps_file_and_the_best_checkpoint_can_be_read(place):
    place.python(TRAINING, KEY)
    assert place.waypost("export", KEY, "--file", "gen", "--step", "2").stdout == "text 2"
    missing = place.waypost("export", KEY, "--file", "gen", "--step", "9", status=1)
    assert "3 steps, from 1 to 3" in missing.stderr
    (line,) = [line for line in place.waypost("show", KEY).stdout.splitlines() if "gen " in line]
    assert line.split() == ["gen", "3", "1", "to", "3", "6", "B"]
    script = """
        import waypost
        one = waypost.open(KEY)
        assert [(file.step, file.size) for file in one.files("gen")] == [(1, 6), (2, 6), (3, 6)]
        assert one.read_file("gen") == b"text 3"
        assert one.read_file("large.bin", step=1) == bytes([1]) * 300_000
        best = one.best_checkpoint()
        assert (best.step, (best.path / "adapter").read_bytes()[0]) == (2, 2)
        print(best.path)
        """
    best = place.python(script).stdout.strip()
    flip_bit(place.folder / best / "adapter", 0)
    assert "DamagedError" in place.python(script, status=1).stderr
    assert os.path.samefile(f"{best}/base", f"{place.show()['checkpoints'][0]['path']}/base")
