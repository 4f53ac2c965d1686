"""`waypost repro`, for any program. The trainer's are in `trainer/test_repeating.py`."""

import json
import shutil

import pytest

from rigs.place import KEY, WITH_PACKAGE, steps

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
