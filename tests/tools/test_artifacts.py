"""Artifacts: their versions, aliases and lineage, in a store, in bundles and on Comet."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from rigs.faulty_disk import FaultyDisk
from rigs.place import KEY, OTHER_KEY, PATIENCE, WAYPOST, flip_bit
from rigs.stand_in import LOST_REPLY, Fault

DATA = {"a.txt": b"first", "deep/er/b c.bin": b"\0" * 300_000, "é.txt": b""}
TRAINING = """
    import sys, waypost
    run = waypost.start(key=KEY, name="trainer", online=False)
    used = run.use_artifact("corpus:clean")
    assert (used.path / "a.txt").read_bytes() == b"first" and used.metadata == {"rows": 3}
    run.log({"loss": 1}, step=1)
    for step, score in (1, 0.1), (2, 0.5):
        with run.checkpoint(step, score=score, higher_is_better=False) as folder:
            (folder / "weights").write_bytes(bytes([step]) * 300_000)
    """


def lay_out(place, name="data", **changes):
    for path, content in {**DATA, **changes}.items():
        (file := place.folder / name / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return place.folder / name


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def artifact(place, *arguments, **options):
    return json.loads(place.waypost("artifact", *arguments, "--json", **options).stdout)


def add_corpus(place, folder="data", *more):
    labels = ["--name", "corpus", "--alias", "clean", "--metadata", '{"rows": 3}']
    return artifact(place, "add", folder, *labels, *more)


def train_and_register(place):
    lay_out(place)
    corpus = add_corpus(place)
    place.python(TRAINING)
    return corpus, artifact(place, "add", "--from", "trainer", "--best", "--name", "tagger")


def test_lineage_leads_from_a_model_to_its_data_and_code_and_back(place, repository):
    corpus, model = train_and_register(place)
    assert (model["type"], model["metadata"]) == ("model", {"step": 1, "score": 0.1})
    assert place.show()["state"] == "finished"
    listed = {(one["action"], one["digest"]) for one in place.show()["artifacts"]}
    assert listed == {("used", corpus["digest"]), ("made", model["digest"])}
    assert "corpus:" + corpus["digest"][:12] in place.waypost("show", KEY).stdout
    (maker,) = artifact(place, "lineage", "tagger")["made_by"]
    assert (maker["key"], maker["commit"], maker["has_uncommitted_changes"]) == (
        KEY,
        repository,
        True,
    )
    assert [one["digest"] for one in maker["inputs"]] == [corpus["digest"]]
    (user,) = artifact(place, "lineage", corpus["digest"][:8])["used_by"]
    assert (user["name"], [one["name"] for one in user["outputs"]]) == ("trainer", ["tagger"])
    assert "from corpus:" in place.waypost("artifact", "lineage", "tagger:latest").stdout
    saved = Path(place.show()["checkpoints"][0]["path"]) / "weights"
    assert saved.samefile(Path(artifact(place, "show", "tagger")["path"]) / "weights")
    place.waypost("gc", KEY, "--checkpoints", "none", "--force")
    place.waypost("artifact", "get", "tagger", "-o", "out")
    assert contents(place.folder / "out") == {"weights": bytes([1]) * 300_000}
    listed = place.waypost("upload", "--dry-run", KEY, variables={"COMET_URL_OVERRIDE": None})
    assert "the artifact" in listed.stdout
    place.waypost("doctor", KEY)


def test_a_version_is_its_content_and_its_bytes_are_stored_once(place):
    first = lay_out(place)
    (first / ".git").mkdir()
    (first / ".git" / "HEAD").write_text("main")
    (place.folder / "linked").mkdir()
    for entry in first.iterdir():
        (place.folder / "linked" / entry.name).symlink_to(entry)
    lay_out(place, "changed", **{"a.txt": b"other"})
    script = """
        import waypost
        run = waypost.start()
        made = [run.log_artifact(path, "corpus") for path in ("data/", "changed", "linked")]
        assert made[0].digest == made[2].digest != made[1].digest
        assert made[0].path == made[2].path
        assert run.use_artifact("corpus").digest == made[0].digest
        one = run.log_artifact("data/a.txt", aliases="tiny")
        assert waypost.artifact("a.txt:tiny").path.read_bytes() == b"first"
        """
    for _ in range(2):
        place.python(script)
    listed = artifact(place, "ls", "corpus")
    assert [(one["aliases"], len(one["made_by"])) for one in listed] == [(["latest"], 2), ([], 2)]
    assert json.loads(place.waypost("du", "--json").stdout)["artifacts"]["bytes"] < 310_000
    place.waypost("gc", "--delete", "--force", listed[0]["made_by"][0])
    place.waypost("artifact", "get", "corpus", "-o", "out")
    assert contents(place.folder / "out") == DATA


def test_stores_that_never_met_merge_and_agree_on_an_alias(place):
    ours = add_corpus(place, lay_out(place))
    theirs = add_corpus(place, lay_out(place, "changed", more=b"x"), "--store", "other")
    place.waypost("bundle", "-o", "ours")
    place.waypost("bundle", "-o", "theirs", "--store", "other")
    place.waypost("import", "theirs")
    place.waypost("import", "ours", "--store", "other")
    for store in (place.store, "other"):
        shown = artifact(place, "show", "corpus:clean", "--store", store)
        assert shown["digest"] == theirs["digest"]
        assert shown["conflicts"] == {"clean": [ours["digest"]], "latest": [ours["digest"]]}
        assert contents(shown["path"]) == {**DATA, "more": b"x"}
    assert ours["digest"] in place.waypost("artifact", "show", "corpus").stdout
    # A move that has seen both holds, although its clock is a day behind.
    behind = {"LD_PRELOAD": WAYPOST.parents[1] / "tests" / "libshifted_clock.so"}
    behind["CLOCK_SHIFT_SECONDS"] = -86_400
    moved = artifact(place, "alias", ours["digest"], "clean", variables=behind)
    assert (moved["aliases"], moved["conflicts"]) == (["clean"], {})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: os.utime(data / "a.txt"), None),
        (lambda data: (data / "a.txt").write_bytes(b"fir5t"), "a.txt has changed"),
        (lambda data: (data / "new").touch(), "new has been added"),
        (lambda data: (data / "a.txt").unlink(), "a.txt has been removed"),
        (shutil.rmtree, "is not on this machine"),
    ],
)
def test_a_reference_copies_nothing_and_says_when_it_has_changed(place, change, words):
    data = lay_out(place)
    add_corpus(place, "data", "--reference")
    assert json.loads(place.waypost("du", "--json").stdout)["artifacts"]["bytes"] < 1000
    assert artifact(place, "show", "corpus")["path"] == str(data)
    time.sleep(0.02)  # A file's times move in steps.
    change(data)
    result = place.python(TRAINING, status=1 if words else 0)
    assert not words or words in result.stderr
    # The data of a reference need not be on every machine, and adding it again accepts a change.
    if words and data.exists():
        assert words in place.waypost("doctor", status=1).stdout
        add_corpus(place, "data", "--reference")
    place.waypost("doctor")


def test_a_stored_file_that_was_changed_is_not_used(place):
    lay_out(place)
    add_corpus(place)
    time.sleep(0.02)
    flip_bit(Path(artifact(place, "show", "corpus")["path"]) / "a.txt", 0)
    assert "DamagedError" in place.python(TRAINING, status=1).stderr
    assert "a.txt" in "".join(
        vars(place.waypost("doctor", status=1))[s] for s in ("stdout", "stderr")
    )
    add_corpus(place)
    place.python(TRAINING)


def test_bad_input_is_named_and_leaves_nothing(place):
    place.variables["COMET_API_KEY"] = "k3y-0f-twenty-characters"
    lay_out(place)
    lay_out(place, "leaky", notes=b"my key is k3y-0f-twenty-characters")
    (place.folder / "empty").mkdir()
    (lay_out(place, "looped") / "self").symlink_to(".")
    for arguments, status, words in (
        ("add absent --name x", 1, "absent"),
        ("add empty --name x", 1, "has no files"),
        ("add looped --name x", 1, "loop"),
        ("add data --name a/b", 2, "cannot name"),
        ("add data --name x --alias v1", 2, "cannot be an alias"),
        ("add data --name x --metadata 3", 2, "JSON object"),
        ("add --name x", 2, "PATH or --from"),
        ("get x", 2, "waypost artifact get --help"),
    ):
        assert words in place.waypost("artifact", *arguments.split(), status=status).stderr
    assert not place.store.exists()
    script = "import waypost\nassert waypost.start(online=False).log_artifact('leaky') is None"
    assert "holds an API key" in place.python(script).stderr
    assert list(place.store.glob("*/artifacts/*")) == []
    add_corpus(place)
    assert "'corpus:clean'" in place.waypost("artifact", "show", "corpus:claen", status=1).stderr
    refused = place.waypost("artifact", "add", "data", "--name=corpus", "--type=model", status=1)
    assert "has the type 'dataset'" in refused.stderr


def test_a_version_is_whole_or_absent_after_a_power_cut_at_any_call(place):
    lay_out(place)
    command = ["artifact", "add", "data", "--name", "corpus"]
    seen = set()
    for call in range(1, 200, 3):
        disk = FaultyDisk(place.folder / f"call{call}")
        variables = {**disk.variables(call=call, error=5, lasting=True), "WAYPOST_DISK_TIMEOUT": 0}
        status = place.waypost(*command, variables=variables, status=None).returncode
        for store in disk.stores_after_power_cut():
            shown = place.waypost(
                "artifact", "show", "corpus", "--json", "--store", store, status=None
            )
            seen.add(bool(shown.stdout))
            assert contents(json.loads(shown.stdout)["path"]) == DATA if shown.stdout else status
        if not disk.has_fired:
            break
    assert seen == {False, True}


def test_what_a_kill_leaves_is_unseen_and_removed(place):
    lay_out(place, **{f"many/{number}": b"x" for number in range(300)})
    adding = place.spawn([WAYPOST, "artifact", "add", "data", "--name", "corpus"])
    deadline = time.monotonic() + PATIENCE
    while not list(place.store.glob("*/artifacts/*/content")) and time.monotonic() < deadline:
        pass
    adding.send_signal(signal.SIGKILL)
    adding.wait()
    place.waypost("gc")
    assert len(artifact(place, "ls")) <= len(list(place.store.glob("*/artifacts/*/.waypost-m*")))
    assert len(list(place.store.glob("*/artifacts/*"))) == len(
        list(place.store.glob("*/*/*/.way*"))
    )


@pytest.mark.parametrize("way", ["store", "bundle"])
def test_each_version_reaches_comet_once(place, comet, way):
    corpus, model = train_and_register(place)
    place.python("import waypost\nwaypost.start(online=False).log_artifact('data', 'corpus')")
    newer = add_corpus(place, lay_out(place, "changed", more=b"x"), "--reference")
    place.waypost("bundle", "-o", "out")
    for more in ([], ["--verify"]):
        place.waypost(
            "upload", *(["out", "--receipt", "receipt"] if way == "bundle" else []), *more
        )
    first, second = sorted(comet.model.registry.versions.values(), key=lambda one: -len(one.files))
    assert (first.files, first.users, first.is_closed) == (DATA, {KEY}, True)
    assert first.aliases == {f"waypost-{corpus['digest']}"}
    assert second.aliases == {f"waypost-{newer['digest']}", "clean"}
    assert second.files == {"corpus": f"file://{place.folder}/changed".encode()}
    (registered,) = comet.model.registry.models
    assert registered["files"] == {"weights": bytes([1]) * 300_000}
    assert model["digest"] in registered["versionComment"]
    if way == "bundle":
        place.waypost("import", "receipt")
    assert json.loads(place.waypost("ls", "--unsent", "--json").stdout) == []
    artifact(place, "alias", corpus["digest"], "clean")
    place.waypost("bundle", "--unsent", "-o", "news")
    assert (place.folder / "news").stat().st_size < 100_000
    place.waypost("upload", *(["news"] if way == "bundle" else []))
    assert ("clean" in first.aliases, "clean" in second.aliases) == (True, False)


@pytest.mark.parametrize("route", ["artifacts/upsert", "asset/upload", "item/create"])
@pytest.mark.parametrize("fault", [LOST_REPLY, Fault(status=403)], ids=["lost", "refused"])
def test_an_upload_that_breaks_off_is_completed_without_a_second_version(
    place, comet, route, fault
):
    train_and_register(place)
    comet.fail(route, fault)
    place.waypost("upload", status=None)
    place.waypost("upload")
    closed = [one for one in comet.model.registry.versions.values() if one.is_closed]
    assert ([one.files for one in closed], len(comet.model.registry.models)) == ([DATA], 1)


def test_a_version_with_a_secret_stays_whole_and_stays_here(place, comet):
    lay_out(place, **{"secrets.toml": b"PASSWORD='correct-horse-battery'"})
    place.start(key=OTHER_KEY, online=False).steps(1, 2).end()
    (key,) = add_corpus(place)["made_by"]
    assert "is not sent" in place.waypost("upload", status=1).stderr
    assert "kept here" in "".join(vars(place.waypost("upload"))[s] for s in ("stdout", "stderr"))
    assert comet.model.registry.versions == {}
    assert "the artifact corpus" in place.waypost("gc", "--delete", key, status=1).stderr
    place.waypost("bundle", "-o", "out", status=None)
    assert b"correct-horse" not in (place.folder / "out").read_bytes()
    place.waypost("import", "out", "--store", "other")
    assert [one["is_here"] for one in artifact(place, "ls", "--store", "other")] == [False]
    place.waypost("upload", "--send-secrets")
    assert [len(one.files) for one in comet.model.registry.versions.values()] == [4]


def test_a_hidden_credential_file_is_left_out_and_named(place):
    lay_out(place, **{".env": b"A=b", ".gitattributes": b"*", "answers.key": b"1"})
    said = place.waypost("artifact", "add", "data", "--name", "corpus", "--alias", "latest").stderr
    assert ".env is a credential file" in said
    assert "answers.key seems to hold a secret" in said
    stored = contents(artifact(place, "show", "corpus")["path"])
    assert set(stored) == {*DATA, ".gitattributes", "answers.key"}


def test_a_file_of_a_private_folder_stays_private(place):
    (lay_out(place) / "deep").chmod(0o700)
    stored = Path(artifact(place, "show", add_corpus(place)["digest"])["path"])
    assert (stored / "deep/er/b c.bin").stat().st_mode & 0o077 == 0
    assert (stored / "a.txt").stat().st_mode == (
        place.folder / "data/a.txt"
    ).stat().st_mode & ~0o222
    (stored / "cache.arrow").touch()
    assert "cache.arrow has been added" in place.python(TRAINING, status=1).stderr
    assert "cache.arrow has been added" in place.waypost("doctor", status=1).stdout


def writable_files(folder):
    return {
        path.name for path in folder.rglob("*") if path.is_file() and path.stat().st_mode & 0o222
    }


def test_stored_files_are_read_only_and_copies_of_them_are_not(place):
    train_and_register(place)
    place.python("""
        import shutil, waypost
        with waypost.start(key="0" * 32, online=False).checkpoint(1) as folder:
            shutil.copy("data/deep/er/b c.bin", folder)
        """)
    assert "linked 1 file" in place.waypost("gc").stdout
    place.waypost("bundle", "-o", "bundle")
    place.waypost("import", "bundle", "--store", "other")
    for store in (place.store, place.folder / "other"):
        contents_of_versions = list(store.glob("*/artifacts/*/content"))
        assert [writable_files(one) for one in contents_of_versions] == [set(), set()]
    place.waypost("artifact", "get", "corpus", "-o", "out")
    assert writable_files(place.folder / "out") == {Path(name).name for name in DATA}


def test_many_small_files_are_stored_whole(place):
    many = {f"{index % 7}/{index}": b"%d" % index for index in range(1200)}
    add_corpus(place, lay_out(place, **many))
    assert contents(artifact(place, "show", "corpus")["path"]) == {**DATA, **many}
    assert "and 1183 more" in place.waypost("artifact", "show", "corpus").stdout


def test_a_bad_alias_costs_a_program_only_that_alias(place):
    lay_out(place)
    script = "import waypost\nwaypost.start(online=False).log_artifact('data', aliases=['v1', 'a'])"
    assert "'v1' cannot be an alias" in place.python(script).stderr
    assert artifact(place, "show", "data")["aliases"] == ["a", "latest"]


def test_content_that_is_logged_again_was_not_made_from_later_inputs(place):
    add_corpus(place, lay_out(place))
    place.python("""
        import time, waypost
        run = waypost.start(online=False)
        for _ in range(2):
            run.log_artifact("data/a.txt", "model")
            time.sleep(0.01)
            run.use_artifact("corpus")
        """)
    (maker,) = artifact(place, "lineage", "model")["made_by"]
    assert [one["is_used_after_making"] for one in maker["inputs"]] == [True]


def test_a_store_is_not_copied_into_itself(place):
    lay_out(place)
    command = ["artifact", "add", "data", "--name", "corpus", "--store", "data/runs"]
    assert "holds the store" in place.waypost(*command, status=1).stderr


def test_an_import_stores_the_same_bytes_once(place):
    lay_out(place)
    for _ in range(3):
        place.python("import waypost\nwaypost.start(online=False).log_artifact('data')")
    place.waypost("bundle", "-o", "out")
    place.waypost("import", "out", "--store", "other")
    used = json.loads(place.waypost("du", "--json", "--store", "other").stdout)
    assert 300_000 < used["artifacts"]["bytes"] < 310_000


def test_what_was_used_after_a_model_was_made_is_not_its_source(place):
    lay_out(place)
    for name in ("trainset", "testset"):
        artifact(place, "add", "data", "--name", name)
    place.python("""
        import time, waypost
        run = waypost.start(online=False)
        run.use_artifact("trainset")
        run.log_artifact("data/a.txt", "model")
        time.sleep(0.01)
        run.use_artifact("testset")
        """)
    said = place.waypost("artifact", "lineage", "model").stdout
    assert "from trainset:" in said
    assert "afterwards used testset:" in said
    assert "for model:" in place.waypost("artifact", "lineage", "trainset").stdout
    assert "before that made model:" in place.waypost("artifact", "lineage", "testset").stdout


def test_a_deletion_takes_no_alias_and_no_used_version_unasked(place, comet):
    corpus, _ = train_and_register(place)
    artifact(place, "alias", "tagger", "production")
    place.waypost("upload", "--checkpoints", "all")
    refusal = place.waypost("gc", "--delete", KEY, status=1).stderr
    assert "the alias 'production' of tagger:" in refusal
    (holder,) = corpus["made_by"]
    assert (
        "which another experiment used" in place.waypost("gc", "--delete", holder, status=1).stderr
    )
    assert "its copy of corpus:" in place.waypost("gc", "--delete", holder, "--force").stdout
    assert "not in this store" in place.waypost("artifact", "lineage", "tagger").stdout


@pytest.mark.parametrize("name", ["corpus", "tagger"])
def test_verifying_finds_a_file_that_the_server_has_lost(place, comet, name):
    train_and_register(place)
    place.waypost("upload", "--verify")
    registry = comet.model.registry
    files = registry.versions["v0"].files if name == "corpus" else registry.models[0]["files"]
    files[next(iter(files))] = b"of another size"
    for more in (["--verify"], []):
        said = place.waypost("upload", *more, status=1).stderr
        assert f"lacks 1 file of the artifact {name}:" in said
    assert len(json.loads(place.waypost("ls", "--unsent", "--json").stdout)) == 1
    if name == "corpus":
        registry.versions["v0"].aliases.clear()
    else:
        registry.models.clear()
    place.waypost("upload", "--verify")
