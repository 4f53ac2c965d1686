"""Nothing that holds a secret leaves: not by upload, in a bundle, an archive or a report."""

import base64
import os
import stat

import pytest

from agent.python.test_secrets import SHAPED, unzipped
from rigs.place import KEY, OTHER_KEY, WAYPOST, WITH_PACKAGE, files_in, wait_until

FAKE = "5f3a9c1e7b2d" + "4e6f8a0c9b1d"
WITH_TOKEN = {"HF_TOKEN": FAKE}
START = "import json, os, sys, waypost\nrun = waypost.start(key=KEY, online=False)\n"
PRIVATE_KEY = f"-----BEGIN PRIVATE{' '}KEY-----\n{FAKE * 2}\n-----END PRIVATE{' '}KEY-----\n"


def job(place, *lines, **options):
    return place.python(START + "\n".join(lines), **options)


def sent(comet):
    return b" ".join(unzipped(value) for one in comet.requests for value in one.fields.values())


def all_that_leaves(place, comet, variables=None):
    """By each way out, the bytes that took it."""
    options = {"variables": variables, "status": None}
    place.waypost("bundle", "-o", "out.bundle", **options)
    place.waypost("export", KEY, "-o", "out.zip", **options)
    place.waypost("export", KEY, "-o", "out.html", **options)
    place.waypost("upload", **options)
    return {
        "upload": sent(comet),
        "bundle": (place.folder / "out.bundle").read_bytes(),
        "archive": unzipped((place.folder / "out.zip").read_bytes()),
        "report": (place.folder / "out.html").read_bytes(),
    }


def assert_none_leaves(place, comet, secret=FAKE, variables=None):
    ways = all_that_leaves(place, comet, variables)
    assert [way for way, data in ways.items() if secret.encode() in data] == []


def mode_of(file):
    return stat.S_IMODE(file.stat().st_mode)


CHECKPOINT = """
with run.checkpoint(1) as folder:
    (folder / "config.json").write_text(json.dumps({"hub": os.environ["HF_TOKEN"]}))
    (folder / "weights").write_bytes(bytes(1000))
"""


def test_a_checkpoints_file_with_a_secret_is_kept_here_and_reported_once(place, comet):
    job(place, CHECKPOINT, variables=WITH_TOKEN)
    assert "holds a secret" in place.waypost("upload", "--dry-run").stderr
    for command in (["upload"], ["bundle", "-o", "out.bundle"]):
        for status in (1, 0):
            said = place.waypost(*command, status=status).stderr
            assert "'step-1/config.json' holds a secret" in said
            assert "--send-secrets" in said
    assert FAKE.encode() not in sent(comet) + (place.folder / "out.bundle").read_bytes()
    assert comet[KEY].files().keys() == {"train.py", "step-1/weights"}
    assert place.show()["delivery"]["unsent"] == "nothing"
    job(
        place,
        "assert os.environ['HF_TOKEN'] in (run.resume().path / 'config.json').read_text()",
        variables=WITH_TOKEN,
    )
    assert "the checkpoint at step 1" in place.waypost("gc", "--delete", KEY, status=1).stderr
    place.waypost("upload", "--send-secrets")
    assert FAKE.encode() in comet[KEY].files()["step-1/config.json"]


def test_a_bundle_without_such_a_file_is_sound_and_says_what_it_lacks(place, comet):
    job(place, CHECKPOINT, "run.log_file(folder / 'config.json')", variables=WITH_TOKEN)
    place.waypost("bundle", "-o", "out.bundle", status=1)
    assert "left out of the bundle" in place.waypost("upload", "out.bundle").stderr
    assert comet[KEY].files().keys() == {"train.py", "step-1/weights"}
    copy = {"WAYPOST_STORE": place.folder / "copy"}
    place.waypost("import", "out.bundle", variables=copy)
    place.waypost("doctor", variables=copy)
    assert "--send-secrets" in job(place, "run.resume()", variables=copy, status=1).stderr
    place.waypost("bundle", "--send-secrets", "-o", "whole.bundle")
    place.waypost("import", "whole.bundle", variables=copy)
    job(place, "assert run.resume().step == 1", variables=copy)
    assert (
        FAKE.encode()
        in place.waypost("export", KEY, "--file", "config.json", variables=copy, text=False).stdout
    )


@pytest.mark.parametrize("encoding", ["ascii", "utf-16-le", "utf-16-be", "utf-32-be"])
@pytest.mark.parametrize("secret", [FAKE, "Zq8-Lm2x"])
def test_it_is_found_in_binary_files_across_blocks_and_in_wide_text(place, comet, encoding, secret):
    (place.folder / "model.bin").write_bytes(
        os.urandom(2**19 - 3) + secret.encode(encoding) + os.urandom(100)
    )
    (place.folder / "clean.bin").write_bytes(os.urandom(2**19))
    job(
        place,
        "run.log_file('model.bin')",
        "run.log_file('clean.bin')",
        variables={"DB_PASSWORD": secret},
    )
    assert "'model.bin' holds a secret" in place.waypost("upload", status=1).stderr
    assert comet[KEY].files().keys() == {"train.py", "clean.bin"}
    assert place.file("model.bin") == (place.folder / "model.bin").read_bytes()


def test_comets_own_key_in_a_checkpoint_never_leaves(place, comet):
    secret = comet.variables["COMET_API_KEY"]
    job(place, CHECKPOINT.replace("HF_TOKEN", "COMET_API_KEY"))
    place.waypost("bundle", "-o", "out.bundle", variables={"COMET_API_KEY": None}, status=1)
    assert secret.encode() not in (place.folder / "out.bundle").read_bytes()


def test_what_was_stored_earlier_is_searched_for_the_secrets_known_when_it_leaves(place, comet):
    (place.folder / "notes.txt").write_text(FAKE)
    job(
        place,
        "value = open('notes.txt').read()",
        "print(value); run.log_params({'a': value}); run.log_other('b', value)",
        "run.log_text(value); run.log({'c': value, value: 1}, 1); run.log_file('notes.txt')",
        "with run.checkpoint(1) as folder:",
        "    (folder / 'w').write_bytes(bytes(2**20) + value.encode())",
        "raise ValueError(value)",
        status=1,
    )
    assert_none_leaves(place, comet, variables=WITH_TOKEN)
    assert comet[KEY].parameters["a"]["parameterValue"] == "*" * len(FAKE)
    # An upload that no longer knows the secret sends nothing more.
    place.waypost("upload")
    assert FAKE.encode() not in sent(comet)
    assert "'notes.txt' holds a secret" in place.waypost("bundle", "-o", "later").stderr


def test_logged_code_and_texts_are_masked_and_credential_files_are_passed_over(place, comet):
    code = place.folder / "code"
    (code / ".ssh").mkdir(parents=True)
    for name in (".env", "conf.yaml"):
        (code / name).write_text(f"DB_PASSWORD={FAKE}\n")
    (code / ".ssh" / "deploy").write_text(PRIVATE_KEY)
    (code / "unnamed").write_text(PRIVATE_KEY)
    (code / "vocab.json").write_text('{"password": 20786, "token": "New-York", "secret": 3}')
    said = place.wrapped(
        """
        import comet_ml, os
        experiment = comet_ml.start(experiment_key=KEY, online=False)
        experiment.log_asset_folder("code", recursive=True)
        experiment.log_code(folder="code")
        experiment.log_text("with " + os.environ["HF_TOKEN"])
        experiment.log_asset_data({"a": os.environ["HF_TOKEN"]}, "data.json")
        """,
        variables={"HF_TOKEN": FAKE[::-1]},
    ).stderr
    assert "may hold credentials: .env, .ssh/deploy" in said
    assert_none_leaves(place, comet)
    assert FAKE[::-1].encode() not in sent(comet)
    files = comet[KEY].files()
    assert files["code/conf.yaml"] == f"DB_PASSWORD={'*' * len(FAKE)}\n".encode()
    assert f"with {'*' * len(FAKE)}".encode() in files.values()
    assert {"vocab.json", "conf.yaml", "unnamed", "data.json"} & files.keys() == {"vocab.json"}


def test_a_telling_word_counts_anywhere_in_a_name_and_keys_and_paths_stay(place):
    names = ["API_KEY_PROD", "HF_TOKEN_WRITE", "SECRET_KEY_BASE", "PASSWORD_DB", "DB_PW", "myKey2"]
    hidden = {name: f"{index}{FAKE}" for index, name in enumerate(names)}
    hidden |= {
        "AWS_SECRET_ACCESS_KEY_DEV": "wJalrXUtnF3MI/K7MDENG/bPxRf1CY+Zz9AMPLEKEY",
        "KEY_2": "550e8400-e29b-41d4-a716-446655440000",
        "PASSWORD_2": "Xk9#mP2$vL5n",
    }
    shown = {
        "KEY": KEY,
        "PARENT": OTHER_KEY,
        "OLDPWD": f"/tmp/{FAKE[::-1]}",
        "API_KEY_FILE": f"keys/{FAKE[::-1]}.txt",
        "MODEL_KEY": "llama3_8b_q4",
        "SECRET_NAME": "my-secret-v2",
    }
    place.start(key=OTHER_KEY).end()
    place.waypost("run", "--key", KEY, "--offline", "--", "env", variables=hidden | shown)
    lines = place.output().splitlines()
    assert [
        name for name, value in hidden.items() if f"{name}={'*' * len(value)}" not in lines
    ] == []
    assert [name for name, value in shown.items() if f"{name}={value}" not in lines] == []

    params = {name: f"{index}{FAKE}" for index, name in enumerate(["mistral_key", "pwd", "key"])}
    place.start().params(params | {"base_key": OTHER_KEY}).end()
    assert place.show()["params"] == dict.fromkeys(params, "*" * 25) | {"base_key": OTHER_KEY}


@pytest.mark.parametrize("launch", ["python", "wrapped"])
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_secret_that_is_named_late_leaves_no_earlier_record(
    place, comet, repository, launch, is_killed
):
    (place.folder / "model.txt").write_text(f"{FAKE}\n")
    (place.folder / "given").write_text(FAKE)
    script = place.script(f"""
        import os, sys, time, waypost
        run = waypost.start(key="{KEY}", online=False)
        print(sys.argv, "{FAKE}")
        run.log_params({{"arguments": sys.argv}})
        run.log_file("given")
        with run.checkpoint(1) as folder:
            (folder / "state").write_text(sys.argv[2])
        while "git_diff.patch" not in os.popen("{WAYPOST} show {KEY}").read():
            time.sleep(0.05)
        run.log_params({{"db_password": sys.argv[2]}})
        if {is_killed}:
            os.kill(os.getpid(), 9)
        """)
    wrapper = [WAYPOST, "run", "--"] if launch == "wrapped" else []
    place.run([*wrapper, *script, "-p", FAKE], WITH_PACKAGE, status=None)
    assert_none_leaves(place, comet)
    assert repr(["-p", "*" * len(FAKE)])[1:].encode() in sent(comet)
    shown = [place.file("train.py"), place.file("git_diff.patch")]
    shown.append(place.waypost("logs", KEY, text=False).stdout)
    shown.append(place.waypost("show", KEY, "--json", text=False).stdout)
    assert [b"*" * len(FAKE) in one and FAKE.encode() not in one for one in shown] == [True] * 4


def test_the_command_and_the_script_wait_for_the_first_point(place, comet):
    script = place.script(f"""
        import sys, waypost
        run = waypost.start(key="{KEY}")
        run.log_params({{"lr": 1}})
        input()
        run.hide_secret("{FAKE}")
        run.log({{"loss": 1}}, 1)
        input()
        """)
    process = place.spawn([*script, FAKE], WITH_PACKAGE, stdin=-1)
    wait_until(lambda: KEY in comet.experiments and "lr" in comet[KEY].parameters)
    process.stdin.write(b"\n")
    process.stdin.flush()
    wait_until(lambda: "train.py" in comet[KEY].files())
    process.communicate(b"\n")
    assert FAKE.encode() not in sent(comet)


def test_the_patch_has_only_the_names_of_credential_files_and_binary_ones(place, repository):
    values = [f"{index}{FAKE[:11]}" for index in range(7)]
    files = {
        ".netrc": f"machine db login me password {values[0]}\n",
        ".pgpass": f"db:5432:runs:me:{values[1]}\n",
        "c.yaml": f"password: |\n  {values[2]}\nlr: 1\n",
        "pod.yaml": f"env:\n- name: DB_PASSWORD\n  value: {values[3]}\n",
        "pom.xml": f"<password>{values[4]}</password>\n<secret>\n  {values[5]}\n</secret>\n",
    }
    for name, text in files.items():
        (place.folder / name).write_text(text)
    (place.folder / "wide.txt").write_text(f"A={values[6]}", encoding="utf-16")
    place.run(["git", "add", *files, "wide.txt"])
    job(place)
    patch = place.file("git_diff.patch")
    assert [value for value in values if value.encode() in patch] == []
    assert b"GIT binary patch" not in patch
    assert all(name.encode() in patch for name in (".netrc", ".pgpass", "wide.txt", "+lr: 1"))
    place.run(["git", "reset", "--hard"])
    place.run(["git", "apply"], input=patch, text=False)
    assert (place.folder / "model.txt").read_text() == "large\n"


@pytest.mark.parametrize("launch", ["python", "wrapped"])
def test_there_is_no_limit_to_the_number_of_secrets(place, launch):
    variables = {f"U{index}_PASSWORD": f"{FAKE}-{index:04}" for index in range(300)}
    getattr(place, launch)(
        """
        import os, waypost
        run = waypost.start(key=KEY)
        hidden = [os.urandom(5 + index % 9).hex() for index in range(1000)]
        for value in hidden:
            run.hide_secret(value)
        for value in hidden + [os.environ[f"U{index}_PASSWORD"] for index in range(300)]:
            print(value)
        """,
        variables=variables,
    )
    lines = [line for line in place.output().splitlines() if "waypost:" not in line]
    assert (len(lines), set("".join(lines))) == (1300, {"*"})


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_a_config_in_a_wide_encoding_is_masked(place, encoding):
    (place.folder / "wide.yaml").write_text(f"password: {FAKE}\n", encoding=encoding)
    job(place, "run.log_config('wide.yaml')")
    assert place.file("wide.yaml").decode() == 'password: "' + "*" * (len(FAKE) - 2) + '"\n'


@pytest.mark.parametrize(("name", "encoding"), [("café", "latin-1"), ("中文", "utf-16-le")])
def test_a_config_that_is_no_text_is_left_out_and_named(place, name, encoding):
    (place.folder / "odd.yaml").write_text(f"{name}: 1\npassword: {FAKE}\n", encoding=encoding)
    said = job(place, "run.log_config('odd.yaml')").stderr
    assert "'odd.yaml' is left out" in said
    assert "odd.yaml:1: this is not UTF-8 text; save" in said
    assert [one["name"] for one in place.show()["files"]] == ["train.py"]


def test_a_picture_with_a_secret_stays_out_of_a_report(place):
    picture = b"\x89PNG\r\n\x1a\n" + FAKE.encode()
    job(place, f"run.log_image(bytes.fromhex('{picture.hex()}'))", variables=WITH_TOKEN)
    said = place.waypost("export", KEY, "-o", "out.html", status=1).stderr
    assert "holds a secret" in said
    assert base64.b64encode(picture) not in (place.folder / "out.html").read_bytes()


def test_a_copy_is_never_more_open_than_its_source(place):
    private = place.folder / "private.txt"
    private.write_text("for my eyes")
    private.chmod(0o600)
    job(place, "run.log_file('private.txt')", umask=0o022)
    place.waypost("bundle", "-o", "out", umask=0o022)
    place.waypost("import", "out", "--store", "copy", umask=0o022)
    place.waypost("export", KEY, "--file", "private.txt", "-o", "again.txt", umask=0o022)
    copies = [file for file, data in files_in(place.folder).items() if b"for my eyes" in data]
    assert [mode_of(file) for file in copies] == [0o600] * 5


def test_a_token_that_nobody_named_is_found_by_its_shape_in_a_small_binary_file(place, comet):
    (place.folder / "arguments.bin").write_bytes(b"\x80\x02X\0\0\0" + SHAPED["hub"].encode())
    job(place, "run.log_file('arguments.bin')")
    assert_none_leaves(place, comet, SHAPED["hub"])


def test_inputs_without_a_bound_are_refused_at_once(place):
    said = job(place, "run.log_file('/dev/zero')", "run.log_other('a', 'x' * 50_000_000)").stderr
    assert "/dev/zero is a device" in said
    assert "limit of" in said
    doubling = "import comet_ml\nd = []\nfor _ in range(60): d = [d, d]\n"
    said = place.wrapped(doubling + "comet_ml.start().log_asset_data(d, 'd.json')").stderr
    assert "over 200,000,000 values" in said


@pytest.mark.parametrize("offset", [0, 2**18 - 20, 2**19 + 1])
def test_a_token_is_found_by_its_shape_anywhere_in_a_large_file(place, comet, offset):
    data = os.urandom(offset) + b"\0" + SHAPED["hub"].encode() + b"\0" + os.urandom(2**19)
    (place.folder / "model.bin").write_bytes(data)
    job(place, "run.log_file('model.bin')")
    assert "'model.bin' holds a secret" in place.waypost("upload", status=1).stderr


def test_the_leader_checks_what_other_ranks_and_launches_recorded(place, comet):
    place.start(online=False).checkpoint(1, content=FAKE, score=0).end()
    launch = {"MASTER_ADDR": "node1", "SLURM_JOB_ID": 1}
    ranks = [place.start(launch | {"RANK": rank}, online=False) for rank in range(2)]
    ranks[0].params({"db_password": FAKE}).checkpoint(2, shards=2)
    ranks[1].describe("stdout", f"{FAKE}\n").checkpoint(2, shards=2, content=FAKE).end()
    ranks[0].end()
    assert_none_leaves(place, comet)
    assert comet[KEY].files().keys() == {"step-2/state"}


def test_the_values_in_a_logged_credential_file_become_known(place, comet):
    (place.folder / ".env").write_text(f"DB_PASSWORD={FAKE}\n")
    run = place.start(online=False).checkpoint(1, content=FAKE)
    run.do("file", path=".env")
    run.kill()
    assert_none_leaves(place, comet)


def test_ordinary_values_under_telling_names_keep_no_file_back(place, comet):
    (place.folder / "hparams.yaml").write_text("split_token: 'Assistant:'\n")
    job(
        place,
        "storage_key = 'state_dict'",
        "run.log_params({'trigger_token': 'sks-person', 'data': '/scratch/proj/data'})",
        "run.log_file('hparams.yaml')",
        "with run.checkpoint(1) as folder:",
        "    (folder / 'model').write_text('state_dict sks-person /scratch/proj 0.4123456789')",
        "    (folder / 'jax_random.key').write_bytes(bytes(8))",
        variables={"MY_SECRETS": "/scratch/proj", "JUPYTER_PASSWORD": "12345678"},
    )
    assert place.waypost("upload").stderr == ""
    assert place.show()["params"]["data"] == "/scratch/proj/data"


def test_a_known_password_is_masked_as_json_and_urls_spell_it(place):
    job(
        place,
        "import urllib.parse; value = os.environ['DB_PASSWORD']",
        "print(urllib.parse.quote(value, safe=''), json.dumps(value)[1:-1])",
        variables={"DB_PASSWORD": "pä/ss\\w0rd@9"},
    )
    assert set(place.output()) == {"*", " ", "\n"}


def test_output_that_went_unmasked_from_another_copy_is_not_sent_again(place, comet):
    job(place, "print(os.environ['VALUE'], 'hello')", variables={"VALUE": FAKE})
    place.waypost("bundle", "-o", "out")
    place.waypost("upload", "out")
    place.waypost("upload", variables=WITH_TOKEN)
    assert comet[KEY].output.count("hello") == 1
