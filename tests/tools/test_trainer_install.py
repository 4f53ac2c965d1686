"""How the trainer is built against a user's PyTorch, finds it again, and describes itself.

The slow test builds the real wheel against pip's PyTorch for CUDA. The others use folders that
have only the files by which a PyTorch is recognized.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rigs.place import BUILD, ROOT, WAYPOST, WITH_RIGS, steps, wait_until
from rigs.sdk import ISOLATE, can_isolate
from rigs.training import char_lm, curve, write_text

HAS_NO_TRAINER = pytest.mark.unsanitized("that build has no trainer")
# Runs the rest of its arguments with a network that is only loopback.
LOOPBACK = "import os, sys, rigs.sdk; rigs.sdk.raise_loopback(); del os.environ['PYTHONPATH']; "
LOOPBACK += "os.execv(sys.argv[1], sys.argv[1:])"


def imitate_torch(folder, version, cuda=None, flags=""):
    files = {
        "__init__.py": "raise SystemExit('PyTorch is slow to import')",
        "include/ATen/ATen.h": "",
        "lib/libtorch_cpu.so": "",
        "share/cmake/Torch/TorchConfig.cmake": f'set(TORCH_CXX_FLAGS "{flags}")',
        "share/cmake/Torch/TorchConfigVersion.cmake": f'set(PACKAGE_VERSION "{version}")',
    }
    if cuda:
        files |= {"lib/libtorch_cuda.so": "", "lib/libc10_cuda.so": f"libcudart.so.{cuda}"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def openmp_runtimes_in_training(place, waypost, variables=None):
    """Trains for a step or more, and returns the OpenMP runtimes that the process has mapped."""
    key = "a" * 32
    job = place.spawn([waypost, *char_lm("steps=1e9", key=key)], variables)
    wait_until(lambda: job.poll() is not None or curve(place, key=key)["steps"])
    maps = Path(f"/proc/{job.pid}/maps").read_text()
    job.kill()
    return set(re.findall(r"/.*/lib(?:gomp|iomp5|omp)[-.].*", maps))


@pytest.mark.parametrize(
    ("torch", "message"),
    [
        (None, "is not a LibTorch"),
        ({"version": "2.1.0"}, "needs 2.4 or later"),
        ({"version": "2.5.0", "flags": "-D_GLIBCXX_USE_CXX11_ABI=0"}, "old C++ string ABI"),
        ({"version": "2.11.0", "cuda": 99}, "Set NCCL_ROOT"),
    ],
)
def test_a_libtorch_that_cannot_work_is_refused_and_no_other_is_taken(place, torch, message):
    if torch:
        imitate_torch(place.folder, **torch)
    variables = {
        "CMAKE_PREFIX_PATH": os.environ["CMAKE_PREFIX_PATH"],
        "WAYPOST_TORCH": place.folder,
    }
    result = place.run(["cmake", "-GNinja", "-S", ROOT, "-B", "build"], variables, status=1)
    assert message in " ".join(result.stderr.split())


@pytest.fixture
def launch(place):
    """Runs the wheel's command, as built for PyTorch 2.11.0 and CUDA 13. Its program is `env`."""
    package = place.folder / "site" / "waypost_train"
    shutil.copytree(ROOT / "trainer" / "wheel" / "waypost_train", package)
    (package / "built_for.txt").write_text("2.11.0\n13\n\n")
    (package / "bin").mkdir()
    shutil.copy("/usr/bin/env", package / "bin" / "waypost-train")
    command = [sys.executable, "-S", "-c", "import waypost_train; waypost_train.main()"]
    return lambda status, **more: place.run(command, {"PYTHONPATH": "site", **more}, status)


def test_the_wheel_finds_pytorch_and_its_cuda_wherever_they_are(place, launch):
    torch = imitate_torch(place.folder / "site" / "torch", "2.11.0", 13)
    nccl = place.folder / "site" / "nvidia" / "nccl" / "lib"
    nccl.mkdir(parents=True)
    found = launch(0, LD_LIBRARY_PATH="/module").stdout
    assert f"LD_LIBRARY_PATH={torch}/lib:{nccl}:/module\n" in found
    other = imitate_torch(place.folder / "libtorch", "2.11.0", 13)
    assert f"LD_LIBRARY_PATH={other}/lib:" in launch(0, WAYPOST_TORCH=other).stdout
    assert "which is no LibTorch" in launch(1, WAYPOST_TORCH="elsewhere").stderr


@pytest.mark.parametrize(
    ("torch", "found"),
    [
        (None, "has no PyTorch"),
        (("2.11.1", 13), "is PyTorch 2.11.1 for CUDA 13"),
        (("2.11.0", 12), "is PyTorch 2.11.0 for CUDA 12"),
        (("2.11.0", None), "is PyTorch 2.11.0 for the CPU"),
    ],
)
def test_another_pytorch_or_none_is_refused_with_the_cure(place, launch, torch, found):
    if torch:
        imitate_torch(place.folder / "site" / "torch", *torch)
    said = launch(1).stderr
    assert said.startswith("waypost: the trainer was built for PyTorch 2.11.0 for CUDA 13, but ")
    assert found in said
    assert "pip install" in said


def test_a_library_that_the_loader_lacks_is_named_with_the_cure(place, launch):
    imitate_torch(place.folder / "site" / "torch", "2.11.0", 13)
    place.run(["patchelf", "--add-needed", "libabsent.so", "site/waypost_train/bin/waypost-train"])
    assert "(libabsent.so => not found); load the modules" in launch(1).stderr


@HAS_NO_TRAINER
def test_doctor_names_the_libtorch_and_the_one_openmp_runtime_that_training_loads(place):
    write_text(place.folder / "text.txt")
    (runtime,) = openmp_runtimes_in_training(place, WAYPOST)
    trainer = json.loads(place.waypost("doctor", "--trainer", "--json").stdout)
    assert [Path(one).resolve() for one in trainer["openmp"]] == [Path(runtime)]
    assert Path(trainer["libtorch"]["library"]).samefile(f"{sys.prefix}/lib/libtorch_cpu.so")
    assert (trainer["error"], trainer["cuda"], trainer["gpus"]) == (None, None, [])
    assert f"LibTorch     {trainer['libtorch']['version']}, " in place.waypost("doctor").stdout


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "waypost-train is neither beside this program nor on PATH; build it"),
        ("echo 'waypost: the cause; the cure' >&2; exit 1", "the cause; the cure"),
        ("echo 'usage: of an old version' >&2; exit 2", "(usage: of an old version); install"),
    ],
)
def test_doctor_says_why_there_is_no_trainer_and_still_checks_the_store(place, script, reason):
    place.start().end()
    folder = place.folder / "bin"
    folder.mkdir()
    waypost = shutil.copy(WAYPOST, folder)
    if script:
        (folder / "waypost-train").write_text(f"#!/bin/sh\n{script}")
        (folder / "waypost-train").chmod(0o755)
    said = place.run([waypost, "doctor", "--trainer", "--json"], {"PATH": "/bin"}, status=1).stdout
    assert reason in json.loads(said)["error"]
    said = place.run([waypost, "doctor"], {"PATH": "/bin"}).stdout
    assert reason in said
    assert "all is well" in said


def has_nvcc_13():
    return shutil.which("nvcc") and "release 13." in subprocess.getoutput("nvcc --version")


def environment_with_only_pytorch(place):
    """Makes a virtual environment whose PyTorch has another path than it had for the build."""
    from devtool.gpu_pack import cuda_torch

    place.run([sys.executable, "-m", "venv", "env"])
    (site,) = place.folder.glob("env/lib/python3.??/site-packages")
    for entry in cuda_torch().parent.iterdir():
        if not entry.name.startswith("pip"):
            (site / entry.name).symlink_to(entry)
    return site


@pytest.mark.slow
@pytest.mark.skipif(not has_nvcc_13(), reason="there is no nvcc of CUDA 13")
@pytest.mark.skipif(not can_isolate(), reason="`unshare -rn` is not allowed here")
@HAS_NO_TRAINER
def test_the_trainer_builds_against_pips_pytorch_for_cuda_and_works_offline(place):
    # The build gets none of the private environment, but pip needs this machine's way to its index.
    path = f"{Path(shutil.which('nvcc')).parent}:/usr/bin:/bin"
    variables = {**os.environ, "PATH": path, "PYTHONPATH": None, "CMAKE_PREFIX_PATH": None}
    version = "{}.{}".format(*sys.version_info)
    make_pack = [sys.executable, ROOT / "tools" / "dev", "gpu-check", "--python", version]
    place.run(make_pack, variables, timeout=3600)

    site = environment_with_only_pytorch(place)
    programs = place.folder / "env" / "bin"

    def run(program, *words, **options):
        command = [*ISOLATE, sys.executable, "-B", "-c", LOOPBACK, programs / program, *words]
        return place.run(command, {"PATH": "/usr/bin:/bin", **WITH_RIGS}, **options)

    rehearsal = run("python", BUILD / "gpu-check", "--device", "cpu", timeout=1200).stdout
    assert "no part has failed" in rehearsal

    run(
        "pip", "install", "--no-index", "-f", BUILD / "gpu-check-wheels", "waypost", "waypost-train"
    )
    trainer = json.loads(run("waypost", "doctor", "--trainer", "--json").stdout)
    assert trainer["libtorch"] == {
        "version": "2.11.0",
        "library": f"{site}/torch/lib/libtorch_cpu.so",
    }
    assert (trainer["cuda"]["runtime"], trainer["cuda"]["has_kernel"]) == ("13.0", True)
    assert trainer["nccl"].startswith("2.")
    library = site / "waypost_train" / "lib" / "libwaypost_trainer.so"
    linked = place.run(["readelf", "--wide", "-S", "--dynamic", "--dyn-syms", library]).stdout
    for part in (".nv_fatbin", "ProcessGroupNCCL", "[libtorch_cuda.so]", "rpath: [$ORIGIN/../lib]"):
        assert part in linked

    write_text(place.folder / "text.txt")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    run("python", *torchrun, programs / "waypost", *char_lm("steps=5", "device=cpu"))
    assert curve(place)["steps"] == steps(1, 5)
    (runtime,) = openmp_runtimes_in_training(place, programs / "waypost", {"PATH": "/usr/bin:/bin"})
    assert Path(runtime).parent == (site / "torch" / "lib").resolve()

    (site / "torch").unlink()
    assert "has no PyTorch; install" in run("waypost", *char_lm("steps=5"), status=1).stderr
