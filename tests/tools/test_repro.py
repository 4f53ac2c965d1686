"""`waypost repro`, for any program. The trainer's are in `trainer/test_repeating.py`."""

import json
import shlex
import shutil

import pytest

from rigs.place import KEY, WITH_PACKAGE, files_in, steps

TRAINING = """
    import json, os, random, sys, waypost
    run = waypost.start(key=KEY, mode="create" if "--create" in sys.argv else "get_or_create")
    file = sys.argv[1] if sys.argv[1:] else "config.json"
    config = json.load(open(file))
    run.log_config(file, config)
    run.log_other("arguments", sys.argv[2:])
    saved = run.resume()
    for step in range(saved.step + 1 if saved else 1, 10):
        if step == 8 and os.path.exists("fails"):
            raise RuntimeError("NaN")
        chance = random.Random(f"{os.getenv('SEED')} {step}")
        run.log({"loss": config["lr"] * chance.random()}, step)
        if step % 3 == 0:
            with run.checkpoint(step) as folder:
                (folder / "state").touch()
    """


@pytest.fixture(autouse=True)
def config(place):
    (place.folder / "config.json").write_text('{"lr": 2}')


def repeat(place, *options, variables=None, status=0):
    """From another folder. Gives the new experiment's key, and what `repro` said."""
    before = set(place.keys())
    result = place.waypost("repro", KEY, *options, variables=variables, cwd=place.home)
    place.run(["sh", "-c", result.stdout], variables, cwd=place.home, status=status)
    (key,) = set(place.keys()) - before or {KEY}
    return key, result.stderr


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_it_takes_a_new_key_the_stored_config_and_the_variables_that_matter(place, is_wrapped):
    odd = ['it\'s "$HOME" `id`;', "", "two\nlines \x1b[31m é", "--create"]
    variables = {**WITH_PACKAGE, "SEED": 5, "UNRELATED": "private"}
    command = [*place.script(f"    KEY = {KEY!r}{TRAINING}"), "config.json", *odd]
    place.run(["waypost", "run", "--"] * is_wrapped + command, variables)
    original = place.read()
    line = place.waypost("repro", KEY).stdout
    assert ("SEED=5" in line, "private" in line, "\x1b" in line) == (True, False, False)

    (place.folder / "config.json").write_text('{"lr": 3}')
    key, said = repeat(place, variables={"SEED": 6})
    assert f"the new key is {key}" in said
    assert "config.json has changed" in said
    assert place.read(key) == place.read() == original
    assert place.show(key=key)["others"] == {"arguments": odd, "parent": KEY}
    assert len(place.show()["attempts"]) == 1 + is_wrapped


def test_a_failure_says_how_to_resume_and_how_to_repeat_and_both_work(place):
    (place.folder / "fails").touch()
    said = place.python(TRAINING, status=1).stderr.splitlines()
    resume, again = [line[line.index("waypost repro") :] for line in said if "| sh" in line]
    elsewhere = {"variables": {"WAYPOST_STORE": None}, "cwd": place.home}
    place.run(["sh", "-c", again], status=1, **elsewhere)
    assert place.waypost("ls").stdout.count("failed") == 2

    key, said = repeat(place, "--from-step", "7", status=1)
    assert "from the checkpoint at step 6" in said
    assert place.read(key)["values"] == place.read()["values"][6:]
    assert place.show(key=key)["others"].items() > {"parent": KEY, "parent_step": 6}.items()
    refusal = place.waypost("repro", KEY, "--from-step", "2", status=1)
    assert ("steps 3, 6" in refusal.stderr, refusal.stdout) == (True, "")

    (place.folder / "fails").unlink()
    place.run(["sh", "-c", resume], **elsewhere)
    assert (place.read()["steps"], place.show()["state"]) == (steps(1, 9), "finished")


def test_it_says_what_differs_here(place, repository):
    package = place.folder / "site" / "tiny-1.0.dist-info"
    package.mkdir(parents=True)
    path = {"PYTHONPATH": f"{WITH_PACKAGE['PYTHONPATH']}:{package.parent}"}
    place.python(TRAINING, variables=path)
    assert "nothing that it recorded" in place.waypost("repro", KEY).stderr

    place.run(["git", "commit", "-am", "Second"])
    shutil.move(package, package.with_name("tiny-2.0.dist-info"))
    (place.folder / "train.py").write_text("")
    said = place.waypost("repro", KEY).stderr
    for change in (f"the commit was {repository}", "tiny was 1.0, and is 2.0", "train.py has"):
        assert change in said
    place.run(["git", "checkout", repository])
    place.run(["sh", "-c", said.split("on a clean checkout: ")[1].splitlines()[0]])
    assert (place.folder / "model.txt").read_text() == "large\n"
    assert "patch" not in place.waypost("repro", KEY).stderr


SWEEP = """
    import subprocess, sys, uuid, waypost
    keys = {"keyed": waypost.key, "fresh": lambda _: uuid.uuid4().hex, "keyless": lambda _: None}
    value = len(open("config.json").read())
    for name in sys.argv[2:] or "ab":
        with waypost.start(key=keys[sys.argv[1]](name), name=name) as run:
            run.log({"loss": value}, 1)
            if name == "a":
                subprocess.run([sys.executable, *sys.argv[:2], "c"], check=True)
        waypost.start(key=run.key, role="evaluator", mode="get").log({"score": value}, 1)
    """


@pytest.mark.parametrize("parent", ["a", "b"])
@pytest.mark.parametrize("keys", ["keyed", "fresh", "keyless"])
def test_a_sweep_is_repeated_run_for_run_and_no_original_is_touched(place, keys, parent):
    place.python(SWEEP, keys)
    before = files_in(place.store)
    (place.folder / "config.json").write_text("x")
    result = place.waypost("repro", parent)
    place.run(["sh", "-c", result.stdout])
    assert files_in(place.store).items() > before.items()
    key = result.stderr.split()[-1]
    assert (place.show(key=key)["name"], len(place.keys())) == (f"{parent}-{key[:4]}", 6)
    for name in "abc":
        assert [one["value"] for one in place.points(key=name)] == [9, 9]
        assert [one["value"] for one in place.points(key=f"{name}-{key[:4]}")] == [1, 1]


def test_a_wrapped_script_is_repeated_whole_and_keeps_to_itself_what_it_did(place, comet):
    python = shlex.join(place.script(f"    KEY = {KEY!r}{TRAINING}"))
    (place.folder / "job.sh").write_text(f"export SEED=4\n{python}\necho once >> done\n")
    options = ["--offline", "--no-capture", "code", "--workspace", "team", "--tag", "t"]
    place.waypost("run", *options, "--", "sh", "job.sh")
    key, _ = repeat(place)
    assert (place.folder / "done").read_text() == "once\nonce\n"
    assert place.read(key) == place.read()
    shown = place.show(key=key)
    assert (shown["workspace"], shown["tags"], comet.requests) == ("team", ["t"], [])
    assert [one["name"] for one in shown["files"]] == ["config.json"]


def test_only_the_file_that_was_the_config_is_replaced_and_it_still_parses(place):
    for name in ("conf/a.yaml", "model/a.yaml", "unnamed.yaml"):
        (place.folder / name).parent.mkdir(exist_ok=True)
        (place.folder / name).write_text(f"is: {name}\napi_key: Zq80Xk8Lm3\n")
    script = """
        import os, sys, waypost, yaml
        given = [yaml.safe_load(open(name))["is"] for name in sys.argv[1:3]]
        files = [os.path.abspath(name) for name in (sys.argv[1], "unnamed.yaml")]
        os.chdir("home")
        run = waypost.start(key=KEY)
        run.log_other("given", [*given, len(sys.argv[4]), sys.argv[5]])
        for file in files:
            run.log_config(file)
        """
    words = ["conf/a.yaml", "model/a.yaml", "--password", "abc", "*****"]
    place.python(script, *words, variables={"PWD": place.folder})
    assert "changed" not in place.waypost("repro", KEY).stderr
    for name in ("conf/a.yaml", "unnamed.yaml"):
        (place.folder / name).write_text("is: changed")
    key, said = repeat(place, variables={"SECRET_1": "abcd"})
    assert place.show(key=key)["others"]["given"] == [*words[:2], 4, "*****"]
    assert "unnamed.yaml has changed or is gone, and no argument names it" in said


def test_another_machine_is_named(place):
    recorded = {"cpu": "An old one", "cores": 999}
    place.python(f"""
        import waypost
        waypost.start(key=KEY)._set_detail("launch", {json.dumps(recorded)!r})
        """)
    said = place.waypost("repro", KEY).stderr
    assert ("the CPU was An old one" in said, "it had 999 cores" in said) == (True, True)


def test_what_has_no_command_says_so(place):
    place.waypost("log", "--key", KEY, "loss=1")
    result = place.waypost("repro", KEY, status=1)
    assert ("no record of its command" in result.stderr, result.stdout) == (True, "")
