"""`tools/dev exec`, and the refusal of a LibTorch that cannot work."""

import os
import subprocess

import pytest

from rigs.place import ROOT


def test_exec_becomes_the_command_in_the_callers_folder(tmp_path):
    script = "echo $$; pwd; waypost --version; exit 7"
    command = [ROOT / "tools" / "dev", "exec", "sh", "-c", script]
    with subprocess.Popen(
        command, cwd=tmp_path, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as dev:
        pid, folder, version = dev.stdout.read().splitlines()
    assert (dev.returncode, pid, folder) == (7, str(dev.pid), str(tmp_path))
    assert version.startswith("waypost ")


@pytest.mark.parametrize(
    ("version", "flags", "message"),
    [
        ("2.1.0", "", "needs 2.4 or later"),
        ("2.5.0", "-D_GLIBCXX_USE_CXX11_ABI=0", "old C++ string ABI"),
    ],
)
def test_a_libtorch_that_cannot_work_is_refused(place, version, flags, message):
    (place.folder / "TorchConfig.cmake").write_text(f'set(TORCH_CXX_FLAGS "{flags}")')
    (place.folder / "TorchConfigVersion.cmake").write_text(f"set(PACKAGE_VERSION {version})")
    command = ["cmake", "-GNinja", f"-DTorch_DIR={place.folder}", "-S", ROOT, "-B", "build"]
    result = place.run(command, {"CMAKE_PREFIX_PATH": os.environ["CMAKE_PREFIX_PATH"]}, status=1)
    assert message in " ".join(result.stderr.split())
