"""The ways to install Waypost, each tried outside the checkout.

The test of one wheel needs `tools/dev test --wheel`, as in CI, and the others that build need
`--slow`. package_trial.py has the steps that use an installed package.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

from rigs.flags import FLAGS
from rigs.place import BUILD, KEY, ROOT, WITH_PACKAGE, steps
from rigs.sdk import can_isolate, run_isolated
from tools.package_trial import ENVIRONMENTS, try_wheel

DIST = BUILD / "dist"


def test_a_build_names_the_debian_packages_that_it_lacks(place):
    (place.folder / "empty").mkdir()
    nowhere = [
        f"-DCMAKE_FIND_ROOT_PATH={place.folder / 'empty'}",
        "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
    ]
    result = place.run(["cmake", "-GNinja", *nowhere, "-S", ROOT, "-B", "build"], status=1)
    assert "apt install libboost-dev libpcre2-dev" in result.stderr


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


@pytest.mark.skipif(not FLAGS["WAYPOST_TEST_WHEEL"], reason="it needs `tools/dev test --wheel`")
@pytest.mark.unsanitized("a wheel is built without one")
def test_a_wheel_in_a_new_environment_resumes_a_killed_run_and_uploads_each_step_once(place, comet):
    shutil.copytree(DIST, place.folder / "stick", ignore=shutil.ignore_patterns("*.tar.gz"))
    place.variables["PATH"] = "/usr/bin:/bin"
    place.run([sys.executable, "-m", "venv", "env"])
    try_wheel(place, comet, place.folder / "env" / "bin" / "python", "wheel")

    # The environments that built the wheel are still on this machine, so it could lean on them.
    (package,) = place.folder.glob("env/lib/python*/site-packages/waypost")
    loaded = place.run(["ldd", package / "bin" / "waypost", package / "_native.abi3.so"]).stdout
    assert "waypost.libs/libcurl" in loaded
    assert [one for one in (ENVIRONMENTS, ROOT, "not found") if str(one) in loaded] == []
    # One of each kind: a bundled library, a library's own dependency, headers, and embedded data.
    notices = {one.parent.name for one in package.parent.glob("waypost-*/licenses/*/ABOUT")}
    assert notices >= {
        "pcre2",
        "rapidjson",
        "libcurl",
        "libssh2",
        "nlohmann_json",
        "nanobind",
        "plotly",
    }
    assert notices.isdisjoint({"catch2", "icu", "libtorch"})


@pytest.mark.slow
@pytest.mark.skipif(not can_isolate(), reason="`unshare -rn` is not allowed here")
def test_the_wheels_and_the_archive_work_elsewhere(tmp_path):
    assert len(list(DIST.glob("waypost-*.whl"))) == 3, "run `tools/dev package` first"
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
