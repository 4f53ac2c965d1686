"""The command line of `tools/dev`, and the commands that need only a few lines.

To add a command, give it a parser in `make_parser` and a branch in `dispatch`. To add a benchmark
script, put it in tools/bench/ and name it in `BENCHMARKS`.
"""

import argparse
import os
import shutil
import subprocess
from pathlib import Path
from typing import Dict, List, NoReturn

from devtool import environment
from devtool.build import build
from devtool.environment import BUILD, ROOT, Command, DevError
from devtool.flags import TABLE, FlagError
from devtool.gpu_pack import make_gpu_pack
from devtool.lint import lint
from devtool.package import package
from devtool.testing import test

# The program or script for each first argument of `tools/dev bench`, in the order of a full run.
# Any other argument is for the store's benchmark.
BENCHMARKS = {
    "store": "waypost-bench",
    "python": "from_python.py",
    "watch": "model_watch.py",
    "viewing": "viewing.py",
    "groups": "groups.py",
    "page": "page.py",
    "upload": "upload.py",
    "mlflow": "to_mlflow.py",
    "artifacts": "artifacts.py",
    "scale": "scale.py",
    "idle": "idle.py",
    "ledger": "ledger.py",
    "trainer": "waypost-trainer-bench",
    "step": "step.py",
    "finetune": "finetune.py",
    "lora": "lora.py",
}
NEED_A_MODEL = ("finetune", "lora")


def exec_command(command: Command, variables: Dict[str, str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status belong to the command."""
    try:
        os.execvpe(command[0], [str(argument) for argument in command], variables)
    except OSError as error:
        raise DevError(f"cannot run {command[0]}: {error.strerror}") from error


def script_variables() -> Dict[str, str]:
    """Returns the variables for the demo and the benchmarks, which import the tests' rigs."""
    variables = environment.variables()
    variables["PYTHONPATH"] += os.pathsep.join(["", str(ROOT / "tests"), str(ROOT / "tools")])
    return variables


def bench(arguments: List[str]) -> None:
    """Runs the benchmark that the first argument names, or all that need no pretrained model."""
    build(["install", "waypost-bench", "waypost-trainer-bench"])
    environment.ensure_test_packages()
    names = ["store"] if arguments else [name for name in BENCHMARKS if name not in NEED_A_MODEL]
    if arguments and arguments[0] in BENCHMARKS:
        names, arguments = arguments[:1], arguments[1:]
    scripts = ROOT / "tools" / "bench"
    for name in names:
        command = [BENCHMARKS[name]]
        if command[0].endswith(".py"):
            has_peers = name in ("python", "viewing", "groups")
            python = environment.side_environment(scripts / "peers.txt") if has_peers else "python"
            python = environment.mlflow_environment() if name == "mlflow" else python
            command = [str(python), "-B", str(scripts / command[0])]
        if subprocess.call([*command, *arguments], env=script_variables()) != 0:
            raise DevError("the benchmark failed; see above")


def build_site() -> None:
    """Builds the manual into build/site. Any warning, such as a broken link, is a failure."""
    environment.ensure()
    python = environment.side_environment(ROOT / "tools" / "devtool" / "docs.txt")
    site = BUILD / "site"
    # Sphinx checks only the pages that it reads anew, and leaves those that have been removed.
    shutil.rmtree(site, ignore_errors=True)
    environment.run([python, "-B", "-m", "sphinx", "--quiet", "--fail-on-warning", "docs", site])
    environment.say(f"built the manual; open {site / 'index.html'}")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/dev",
        description="Example: tools/dev demo. Every command but exec sets up what it needs.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="train, get killed, resume and upload, on loopback")
    demo.add_argument("text_file", nargs="?", type=Path, help="else Waypost's own sources and docs")
    demo.add_argument("--mlflow", action="store_true", help="upload to a real MLflow server")
    tests = commands.add_parser("test", help="run every test; other arguments go to pytest")
    tests.add_argument("--unit", action="store_true", help="run only the fast table tests")
    tests.add_argument("--full", action="store_true", help="run the fault sweeps in full")
    tests.add_argument("--wheel", action="store_true", help="also make one wheel, and test it")
    tests.add_argument("--slow", action="store_true", help="also test torchtune and the packages")
    sanitizers = TABLE["WAYPOST_TEST_SANITIZER"]["choices"][1:]
    tests.add_argument("--sanitize", choices=sanitizers, help="test the tracker, built with it")
    tests.add_argument(
        "--build-only", action="store_true", help="build for the tests, and run none"
    )
    tests.add_argument("--catch", nargs=argparse.REMAINDER, help="run only Catch2, with the rest")
    linter = commands.add_parser("lint", help="run clang-format, clang-tidy, ruff, mypy and Biome")
    linter.add_argument("--fix", action="store_true", help="format the files first")
    commands.add_parser("build", help="build, and install into build/install")
    commands.add_parser("docs", help="build the manual as a site, in build/site")
    commands.add_parser("bench", add_help=False, help="measure against baselines and peers")
    packer = commands.add_parser("package", help="make wheels and an archive, in build/dist")
    packer.add_argument("part", nargs="?", choices=["wheels"], help="leave out the archive")
    check = commands.add_parser("gpu-check", help="pack the checks for a machine with a GPU")
    check.add_argument("--python", default="3.12", metavar="3.N", help="that machine's Python")
    check.add_argument("--torch", type=Path, metavar="PATH", help="a PyTorch like that machine's")
    commands.add_parser("exec", help="run CMD... with the built programs on PATH")
    return parser


def dispatch(arguments: List[str]) -> int:
    """Runs one command, and returns its exit status."""
    # The arguments of `exec` belong to another program, so the parser must not see them.
    if arguments[:1] == ["exec"] and arguments[1:] not in ([], ["-h"], ["--help"]):
        if not environment.is_ready():
            raise DevError("nothing is set up yet; run `tools/dev build` first")
        exec_command(arguments[1:], environment.variables())
    parser = make_parser()
    options, rest = parser.parse_known_args(arguments)
    if options.command == "exec":
        parser.error("exec needs a command, as in: tools/dev exec waypost ls")
    if rest and options.command not in ("test", "bench"):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if options.command == "test":
        # These options are test flags, and every process of the tests reads them as variables.
        given = {"FULL": options.full, "SLOW": options.slow, "WHEEL": options.wheel}
        given["SANITIZER"] = options.sanitize
        os.environ.update({f"WAYPOST_TEST_{name}": str(one) for name, one in given.items() if one})
        catch = ["[unit]", *(options.catch or [])] if options.unit else options.catch
        return test(rest, catch, options.build_only)
    if options.command == "lint":
        return lint(options.fix)
    if options.command == "bench":
        bench(rest)
    elif options.command == "docs":
        build_site()
    elif options.command == "package":
        package(makes_archive=options.part is None)
    elif options.command == "gpu-check":
        make_gpu_pack(options.python, options.torch)
    elif options.command == "demo":
        text = [options.text_file] if options.text_file else []
        if text and not text[0].is_file():
            raise DevError(f"there is no file {text[0]}; name a text file, or none")
        build()
        server = [f"--mlflow={environment.mlflow_environment()}"] if options.mlflow else []
        exec_command(["python", "-B", ROOT / "tools/demo.py", *text, *server], script_variables())
    else:
        build()
        environment.say(f"built; the programs are in {BUILD / 'install' / 'bin'}")
    return 0


def main(arguments: List[str]) -> int:
    try:
        return dispatch(arguments)
    except (DevError, FlagError) as error:
        environment.say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
