"""Made-up secrets are planted in each place, and none may be kept or sent."""

import io
import json
import zipfile

import pytest

from rigs.bundles import read_bundle
from rigs.place import KEY, WITH_PACKAGE, files_in

# In parts, so that no scanner takes this file for a leak.
SHAPED = {
    "hub": "hf" + "_" + "Qz7" * 12,
    "github": "ghp" + "_" + "Kd3" * 12,
    "aws": "AK" + "IA" + "W7XQ" * 4,
    "openai": "sk" + "-proj-" + "Vb9" * 10,
}
PLACES = ["variable", "argument", "assigned", "nested", "file", "remote", "patch", "source", "url"]
PLAIN = {place: f"{place.upper()}-x9-made-up" for place in PLACES}
SECRETS = [*SHAPED.values(), *PLAIN.values()]


def unzipped(value):
    if not isinstance(value, bytes):
        return str(value).encode()
    if not zipfile.is_zipfile(io.BytesIO(value)):
        return value
    with zipfile.ZipFile(io.BytesIO(value)) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def everything(place, comet):
    """Returns all that was kept, sent or can be printed, decoded, by where it is.

    Every command must succeed, because one that fails prints nothing, and so leaks nothing.
    """
    place.waypost("upload")
    place.waypost("bundle", "-o", "out.bundle")
    found = {
        f"request {number} {request.route}": b" ".join(map(unzipped, request.fields.values()))
        for number, request in enumerate(comet.requests)
    }
    found |= files_in(place.store)
    found["bundle"] = repr(read_bundle(place.folder / "out.bundle")).encode()
    keys = place.keys()
    for key in keys:
        found |= {one["name"]: place.file(one["name"], key) for one in place.show(key=key)["files"]}
        for words in (["show", "--json"], ["logs"], ["repro"], ["export"]):
            result = place.waypost(*words, key, text=False)
            found[words[0]] = result.stdout + result.stderr
    return found


def leaks(found, secrets):
    return [
        (where, one) for where, data in found.items() for one in secrets if one.encode() in data
    ]


@pytest.mark.parametrize("launch", ["python", "wrapped"])
def test_none_is_kept_or_sent_wherever_it_was_planted(place, comet, repository, launch):
    place.run(["git", "remote", "set-url", "origin", f"https://me:{PLAIN['remote']}@a.invalid/b"])
    (place.folder / "model.txt").write_text(f"DB_PASSWORD={PLAIN['patch']}\n{SHAPED['github']}\n")
    config = {"lr": 0.5, "hub": {"auth": {"api_key": PLAIN["file"]}}, "seen": [SHAPED["aws"]]}
    (place.folder / "config.json").write_text(json.dumps(config))
    (place.folder / "given").write_text(f"{PLAIN['nested']} {PLAIN['url']} {SHAPED['openai']}")
    script = place.script(f"""
        import os, sys, time, waypost
        password = "{PLAIN["source"]}"
        nested, url, openai = open("given").read().split()
        print(sys.argv, dict(os.environ))
        run = waypost.start(key="{KEY}", online=False)
        run.log_config("config.json")
        run.log_params({{"sinks": [{{"db": {{"password": nested}}}}], "max_new_tokens": 300}})
        run.log_params({{"uri": f"postgres://me:{{url}}@db.invalid/runs"}})
        for secret in (openai, nested, os.environ["MY_SERVICE_TOKEN"]):
            for part in ("got ", secret[:7], secret[7:], " here\\n"):
                print(part, end="", flush=True)
                time.sleep(0.05)
        raise ValueError(f"refused {{password}} and {{openai}}")
        """)
    script += ["--api-key", PLAIN["argument"], f"hub.token={PLAIN['assigned']}", "--lr", "0.5"]
    variables = {"MY_SERVICE_TOKEN": PLAIN["variable"], "HF_HOME": SHAPED["hub"], "SEED": 7}
    if launch == "wrapped":
        result = place.waypost("run", "--offline", "--", *script, variables=variables, status=1)
    else:
        result = place.run(script, {**WITH_PACKAGE, **variables}, status=1)
    assert f"got {SHAPED['openai']} here" in result.stdout

    found = everything(place, comet)
    assert leaks(found, SECRETS) == []
    assert f"got {'*' * len(PLAIN['nested'])} here" in comet[KEY].output
    assert b"ValueError: refused ****" in found["show"]
    assert json.loads(found["config.json"])["lr"] == 0.5
    assert b"+DB_PASSWORD=****" in found["git_diff.patch"]
    assert b'password = "****' in found["train.py"]
    assert b' --api-key "${SECRET_2:?}" hub.token="${SECRET_3:?}" --lr 0.5' in found["repro"]
    shown = place.show()
    assert shown["params"]["max_new_tokens"] == 300
    assert shown["details"]["launch"]["variables"].keys() - {"PYTHONPATH"} == {"HF_HOME", "SEED"}


def test_what_only_looks_like_one_stays(place):
    config = {
        "tokenizer": {"_component_": "models.llama3_tokenizer", "path": "/m/tokenizer.model"},
        "max_new_tokens": 300,
        "tokens_per_second": "1234567890.5",
        "eos_token": "<|end_of_text|>",
        "pad_token": "endoftext-1",
        "use_auth_token": True,
        "hf_token": "${oc.env:HF_TOKEN}",
        "metric_key": "validation/loss-2",
        "key": KEY,
        "author": "A. Person-Name",
        "run": "sk-learn-baseline-small-and-quick",
        "model": "mt-en-sk-transformer-big-seed42",
        "bot_token": "<|start_header_id|>",
        "credentials": "/home/me/gcp.json",
        "num_secrets": 1000,
        "sig": "0.1,0.2,0.5",
        "data": "abfss://training-datasets@account.invalid/a",
        "image": "docker://pytorch:2.4@sha256:00",
        "protein": "AKIAMKTAYIAKQRQISFVKSHF",
        "passes": "forward-2-backward",
    }
    text = json.dumps(config, indent=1)
    (place.folder / "config.json").write_text(text)
    run = place.start()
    run.do("config", path="config.json")
    run.describe("stdout", text).end()
    assert place.file("config.json").decode() == place.output() == text
    assert "****" not in json.dumps(place.show()["params"])


def test_code_loses_its_keys_however_they_are_written_and_nothing_else(place):
    lines = [
        'wandb.login(key="@")',
        "os.system('wandb login --relogin @')",
        'api_key = args.api_key or "@"',
        'api_key: Optional[str] = field(default="@")',
        'api_key = (\n    "@"\n)',
        'api_keys = ["@", "@"]',
        'os.environ["KAGGLE_KEY"] = "@"',
        'get(url, auth=("me", "@"), commit="0123456789abcdef0123")',
        'default = "${oc.env:HF_TOKEN,@}"',
        'password = getpass("Password: ")',
        'config = {"api_key_env": "OPENAI_API_KEY", "learning_rate": 0.1}',
    ]
    first, *parts = "\n".join(lines).split("@")
    source = first + "".join(f"{index:02}{'e7' * 11}{part}" for index, part in enumerate(parts))
    (place.folder / "code.py").write_text(source)
    place.python("import waypost; waypost.start(key=KEY).log_config('code.py')")
    assert place.file("code.py").decode() == "\n".join(lines).replace("@", "*" * 24)


@pytest.mark.parametrize("launch", ["python", "wrapped"])
def test_one_that_comes_after_the_start_is_masked_and_plain_words_are_not(place, launch):
    (place.folder / "given").write_text(f"{PLAIN['variable']} {PLAIN['source']}")
    script = """
        import os, waypost
        run = waypost.start(key=KEY)
        os.environ["TOGETHER_API_KEY"], nameless = open("given").read().split()
        run.hide_secret(nameless)
        print("a", os.environ["TOGETHER_API_KEY"], nameless)
        run.log_params({"db": {"password": "training"}, "training_lr": 1})
        print("Invalid credentials: FileNotFoundError in training", os.environ["CACHE_KEY"])
        """
    getattr(place, launch)(script, variables={"CACHE_KEY": "0a" * 20})
    assert [line for line in place.output().splitlines() if "waypost:" not in line] == [
        f"a {'*' * len(PLAIN['variable'])} {'*' * len(PLAIN['source'])}",
        f"Invalid credentials: FileNotFoundError in training {'0a' * 20}",
    ]
    assert place.show()["params"] == {"db.password": "********", "training_lr": 1}


def test_a_file_that_is_logged_on_purpose_is_left_alone_and_a_frameworks_config_is_not(place):
    text = f"logger:\n  api_key: {PLAIN['file']}\ntokenizer:\n  path: {SHAPED['hub']}\n"
    for name in ("notes.yaml", "torchtune_config.yaml"):
        (place.folder / name).write_text(text)
    place.wrapped("""
        import comet_ml
        experiment = comet_ml.start(experiment_key=KEY)
        experiment.log_asset("notes.yaml")
        experiment.log_asset("torchtune_config.yaml")
        """)
    assert place.file("notes.yaml").decode() == text
    for secret in (PLAIN["file"], SHAPED["hub"]):
        text = text.replace(secret, '"' + "*" * (len(secret) - 2) + '"')
    assert place.file("torchtune_config.yaml").decode() == text


def test_an_api_key_never_reaches_the_store(place, comet, repository):
    secret = comet.variables["COMET_API_KEY"]
    (place.folder / "model.txt").write_text(secret)
    # It lies across two of the blocks in which a file is read.
    (place.folder / "large.bin").write_bytes(bytes(2**20 - 5) + secret.encode())
    script = f"""
        import pickle, waypost
        run = waypost.start(key=KEY, api_key={secret!r})
        print({secret!r})
        run.log_params({{"api_key": {secret!r}}})
        run.log_file("large.bin")
        run.log_text(str(pickle.dumps(run)))
        run.log({{"loss": 1}}, 1)
        raise ValueError({secret!r})
        """
    place.wrapped(script, variables={"COMET_API_KEY": None}, status=1)
    assert comet[KEY].steps() == [1]
    kept = [place.output().encode(), place.waypost("show", KEY, "--json").stdout.encode()]
    kept += [place.file(one["name"]) for one in place.show()["files"]]
    assert all(b"*" * len(secret) in one for one in kept[:2])
    assert not any(secret.encode() in one for one in [*kept, *files_in(place.store).values()])
    assert len(place.file("large.bin")) == 2**20 - 5 + len(secret)
