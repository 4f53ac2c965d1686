"""`tools/dev exec`, and the check of includes."""

import subprocess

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
