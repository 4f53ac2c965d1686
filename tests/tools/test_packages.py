"""The ways to install, each tried elsewhere, as an ordinary user, with no conda and no network."""

import os
from pathlib import Path

import pytest

from rigs.place import BUILD, KEY, ROOT, WITH_PACKAGE, steps
from rigs.sdk import can_isolate, run_isolated

DIST = BUILD / "dist"


def test_a_build_names_the_debian_packages_that_it_lacks(place):
    (place.folder / "empty").mkdir()
    nowhere = [
        f"-DCMAKE_FIND_ROOT_PATH={place.folder / 'empty'}",
        "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
    ]
    result = place.run(["cmake", "-GNinja", *nowhere, "-S", ROOT, "-B", "build"], status=1)
    assert "apt install libboost-dev libcli11-dev" in result.stderr


def test_the_package_is_typed_for_its_users(place):
    place.script(
        """
        import waypost
        run = waypost.start("lm", mode="create")
        run.log({"loss": 1.0}, step=1)
        with run.checkpoint(1) as folder:
            (folder / "weights").touch()
        run.log({"loss": 1.0}, step="one")
        """
    )
    result = place.run(
        ["mypy", "--strict", "--cache-dir=/dev/null", "train.py"], WITH_PACKAGE, status=1
    )
    assert [line.split(":")[1] for line in result.stdout.splitlines() if ": error" in line] == ["7"]


@pytest.mark.slow
@pytest.mark.skipif(not can_isolate(), reason="`unshare -rn` is not allowed here")
def test_the_wheels_and_the_archive_work_elsewhere(tmp_path):
    assert len(list(DIST.glob("*-manylinux_2_28_x86_64.whl"))) == 3, "run `tools/dev package` first"
    held = run_isolated(Path(__file__).with_name("package_trial.py"), tmp_path)
    assert {
        "wheel 3.10",
        "wheel 3.11",
        "wheel 3.13",
        "archive layer",
        "archive trainer",
        "archive C++",
    } == held.keys()
    assert all(logged == steps(1, len(logged)) != [] for logged in held.values())


@pytest.mark.slow
@pytest.mark.skipif(
    not Path("/usr/include/zip.h").exists(), reason="Debian's -dev packages are not installed"
)
def test_pip_builds_it_from_git_with_the_systems_compiler(place):
    # pip needs this machine's way to its index.
    variables = {
        **os.environ,
        "PATH": "/usr/bin:/bin",
        "PYTHONPATH": None,
        "CMAKE_PREFIX_PATH": None,
    }
    place.run(["python3", "-m", "venv", "env"], variables)
    place.run(["env/bin/pip", "install", f"git+file://{ROOT}"], variables, timeout=1200)
    (place.folder / "train.py").write_text(
        "import comet_ml\ncomet_ml.start().log_metric('loss', 1, 1)"
    )
    place.run(["env/bin/waypost", "run", "--key", KEY, "--", "env/bin/python", "train.py"])
    assert [point["step"] for point in place.points()] == [1]
