"""`tools/dev exec`, the check of includes, and the refusal of a LibTorch that cannot work."""

import os
import subprocess

import pytest

from devtool.includes import wrong_includes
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


def test_an_include_against_the_arrows_is_found(tmp_path):
    files = {
        "store/base/a.hpp": '#include <map>\n#include "agent/b.hpp"\n#include <waypost/run.hpp>\n',
        "agent/b.hpp": '#include "store/base/a.hpp"\n # include "../uploader/c.hpp"\n',
        "agent/include/waypost/run.hpp": '#include "store/base/a.hpp"\n',
        "uploader/c.hpp": "#include <curl/curl.h>\n#include <torch/torch.h>\n",
        "store/base/d.hpp": '#include "store/read/e.hpp"\n',
        "store/read/e.hpp": '#include "store/base/d.hpp"\n',
        "store/unlisted/f.hpp": '#include "store/base/d.hpp"\n',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    faults = wrong_includes([tmp_path / name for name in files], tmp_path)
    assert [fault.split(": ")[0] for fault in faults] == [
        "store/base/a.hpp:2",
        "store/base/a.hpp:3",
        "agent/b.hpp:2",
        "agent/include/waypost/run.hpp:1",
        "uploader/c.hpp:2",
        "store/base/d.hpp:1",
        "store/unlisted/f.hpp:1",
    ]
