"""The commands of `tools/dev`."""

import argparse
import os
import subprocess
from pathlib import Path
from typing import List, NoReturn

from devtool import environment
from devtool.build import build
from devtool.environment import BUILD, ROOT, Command, DevError
from devtool.flags import TABLE, FlagError
from devtool.lint import lint
from devtool.package import package
from devtool.testing import test


def become(command: Command) -> NoReturn:
    words = [str(word) for word in command]
    try:
        os.execvpe(words[0], words, environment.variables())
    except OSError as error:
        raise DevError(f"cannot run {words[0]}: {error.strerror}") from error


def bench(words: List[str]) -> None:
    """With no words, all that needs no model."""
    build(["waypost-bench", "waypost-trainer-bench"])
    environment.ensure_test_packages()
    scripts = ROOT / "tools" / "bench"
    variables = environment.variables()
    variables["PYTHONPATH"] += os.pathsep.join(["", str(ROOT / "tests"), str(ROOT / "tools")])
    commands: List[Command] = []
    if words[:1] not in (["python"], ["viewing"], ["upload"], ["trainer"], ["step"], ["finetune"]):
        commands.append([BUILD / "bin" / "waypost-bench", *words])
    for word, script in (("python", "from_python.py"), ("viewing", "viewing.py")):
        if words[:1] in ([], [word]):
            python = environment.side_environment(scripts / "peers.txt")
            commands.append([python, "-B", scripts / script, *words[1:]])
    if words[:1] in ([], ["upload"]):
        commands.append(["python", "-B", scripts / "upload.py", *words[1:]])
    if words[:1] in ([], ["trainer"]):
        commands.append([BUILD / "bin" / "waypost-trainer-bench", *words[1:]])
    if words[:1] in ([], ["step"]):
        commands.append(["python", "-B", scripts / "step.py", *words[1:]])
    if words[:1] == ["finetune"]:
        commands.append(["python", "-B", scripts / "finetune.py", *words[1:]])
    for command in commands:
        if subprocess.call([str(word) for word in command], env=variables) != 0:
            raise DevError("the benchmark failed; see above")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/dev",
        description="Example: tools/dev demo. Every command but exec sets up and builds first.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="train, get killed, resume and upload, on loopback")
    demo.add_argument("text_file", nargs="?", type=Path, help="else Waypost's own sources and docs")
    tests = commands.add_parser("test", help="run every test; other arguments go to pytest")
    tests.add_argument("--full", action="store_true", help="run the fault sweeps in full")
    tests.add_argument("--slow", action="store_true", help="also test torchtune and the packages")
    sanitizers = TABLE["WAYPOST_TEST_SANITIZER"]["choices"][1:]
    tests.add_argument("--sanitize", choices=sanitizers, help="test the tracker, built with it")
    tests.add_argument("--catch", nargs=argparse.REMAINDER, default=[], help="the rest, for Catch2")
    linter = commands.add_parser("lint", help="run clang-format, clang-tidy, ruff, mypy and Biome")
    linter.add_argument("--fix", action="store_true", help="format the files first")
    builder = commands.add_parser("build", help="build, and install into build/install")
    builder.add_argument("--torch", type=Path, metavar="PATH", help="your own LibTorch")
    commands.add_parser("bench", add_help=False, help="measure against baselines and peers")
    packer = commands.add_parser("package", help="make wheels and an archive, in build/dist")
    packer.add_argument("part", nargs="?", choices=["wheels"], help="only the wheels")
    commands.add_parser("exec", help="run CMD... with the built programs on PATH")
    return parser


def dispatch(words: List[str]) -> int:
    if words[:1] == ["exec"] and words[1:] not in ([], ["-h"], ["--help"]):
        if not environment.is_ready():
            raise DevError("nothing is set up yet; run `tools/dev build` first")
        become(words[1:])
    parser = make_parser()
    arguments, rest = parser.parse_known_args(words)
    if arguments.command == "exec":
        parser.error("exec needs a command, as in: tools/dev exec waypost ls")
    if rest and arguments.command not in ("test", "bench"):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if arguments.command == "test":
        given = {"FULL": arguments.full, "SLOW": arguments.slow, "SANITIZER": arguments.sanitize}
        os.environ.update({f"WAYPOST_TEST_{name}": str(one) for name, one in given.items() if one})
        return test(rest, arguments.catch)
    if arguments.command == "lint":
        return lint(arguments.fix)
    if arguments.command == "bench":
        bench(rest)
        return 0
    if arguments.command == "package":
        package(makes_archive=arguments.part is None)
        return 0
    if arguments.command == "demo":
        text = [arguments.text_file] if arguments.text_file else []
        if text and not text[0].is_file():
            raise DevError(f"there is no file {text[0]}; name a text file, or none")
        build()
        become(["python", "-B", ROOT / "tools" / "demo.py", *text])
    build(torch=arguments.torch)
    environment.say(f"built; the programs are in {BUILD / 'install' / 'bin'}")
    return 0


def main(words: List[str]) -> int:
    try:
        return dispatch(words)
    except (DevError, FlagError) as error:
        environment.say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
