"""What a run records by itself, and the switch of each."""

import io
import zipfile

import pytest

from rigs.place import BUILD, KEY

SLURM = {"SLURM_JOB_ID": "77", "SLURM_JOB_NODELIST": "gpu[1-4]"}
UNTIL_SAMPLED = """
    import time, waypost
    waypost.start(key=KEY, capture={})
    while not waypost.open(KEY).metrics:
        time.sleep(0.1)
    """


def captured(place):
    shown = place.show()
    details, names = shown["details"], [one["name"] for one in shown["files"]]
    found = {
        "output": shown["output_pieces"],
        "command": "command" in details.get("host", {}),
        "host": "hostname" in details.get("host", {}),
        "code": "train.py" in names,
        "git": "git" in details,
        "git_patch": "git_diff.patch" in names,
        "packages": "packages" in details,
        "job": "system_info" in details,
    }
    return {name for name, is_there in found.items() if is_there}


ALL = {"output", "command", "host", "code", "git", "git_patch", "packages", "job"}


def test_all_of_it_reaches_comet(place, comet, repository):
    script = "import waypost\nwaypost.start(key=KEY, online=False)\nprint('hello')"
    place.python(script, "--lr", "0.1", variables=SLURM)
    assert captured(place) == ALL
    place.waypost("upload", "--verify")
    held = comet[KEY]
    assert held.output == "hello\n"
    assert held.files() == {"train.py": (place.folder / "train.py").read_bytes()}
    assert held.details["git/metadata"] == {
        "parent": repository,
        "branch": "refs/heads/main",
        "user": "Tester",
        "origin": "https://example.invalid/lm.git",
        "root": str(place.folder),
    }
    with zipfile.ZipFile(io.BytesIO(held.details["git-patch"]["bytes"])) as patch:
        assert patch.read("git_diff.patch").endswith(b"-small\n+large\n")
    system = held.details["system"]
    assert system["command"][-3:] == ["train.py", "--lr", "0.1"]
    assert "comet-ml==3.59.1" in system["installedPackages"]
    assert {"key": "SLURM_JOB_ID", "value": "77"} in system["logAdditionalSystemInfoList"]
    place.waypost("bundle", "--anonymize", "-o", "out.bundle")
    place.waypost("import", "out.bundle", "--store", "outside")
    assert "gpu[1-4]" not in place.waypost("show", KEY, "--json", "--store", "outside").stdout


@pytest.mark.parametrize(
    ("arguments", "variables", "left_out"),
    [
        *[(f"capture={{{name!r}: False}}", {}, {name}) for name in sorted(ALL - {"code", "git"})],
        ("log_code=False", {}, {"code", "git_patch"}),
        ("capture={'git': False}", {}, {"git", "git_patch"}),
        ("capture=False", {}, ALL),
        ("role='evaluator'", {}, ALL),
        ("", {"COMET_AUTO_LOG_ENV_DETAILS": "0"}, {"host", "packages", "job"}),
        ("", {"COMET_AUTO_LOG_OUTPUT_LOGGER": "false"}, {"output"}),
        ("capture={'job': True}", {"WAYPOST_NO_CAPTURE": "all"}, ALL - {"job"}),
    ],
)
def test_each_has_a_switch(place, repository, arguments, variables, left_out):
    script = f"import waypost\nwaypost.start(key=KEY, {arguments})\nprint('hello')"
    place.python(script, variables={**SLURM, **variables})
    assert captured(place) == ALL - left_out


def test_output_keeps_each_line_and_only_the_end_of_each_bar(place):
    result = place.python(
        """
        import logging, os, tqdm, waypost
        logging.basicConfig(format="%(message)s")
        waypost.start(key=KEY, quiet=True)
        bar = {"mininterval": 0, "bar_format": "{desc} {n}"}
        for _ in tqdm.trange(3, desc="epoch", **bar):
            for _ in tqdm.trange(200, desc="batch", leave=False, **bar):
                pass
        for number in range(3):
            logging.warning("\\x1b[31mred\\x1b[0m é %d", number)
        os.kill(os.getpid(), 9)
        """,
        status=-9,
    )
    assert result.stderr.count("batch") > 600
    lines = [line.strip() for line in place.output().splitlines() if line.strip()]
    assert lines == ["epoch 3", "red é 0", "red é 1", "red é 2"]


def test_system_metrics_have_comets_names(place):
    nvml = {"LD_LIBRARY_PATH": BUILD / "tests" / "nvml", "WAYPOST_NO_CAPTURE": None}
    place.python(UNTIL_SAMPLED, variables=nvml)
    values = {point["name"]: point["value"] for point in place.points()}
    for name in ("cpu.percent.avg", "compute.overall", "compute.utilized", "ram.percent.used"):
        assert 0 <= values[f"sys.{name}"] <= 100
    assert values["sys.ram.used"] + values["sys.ram.available"] == values["sys.ram.total"] > 2**28
    assert {"sys.load.avg", "sys.network.send_bps", "sys.disk.root.used"} < values.keys()
    assert {name[10:]: value for name, value in values.items() if "gpu.0" in name} == {
        "gpu_utilization": 90,
        "memory_utilization": 40,
        "power_usage": 250_000,
        "temperature": 61,
        "free_memory": 6000,
        "used_memory": 2000,
        "total_memory": 8000,
        "percent.used_memory": 25,
    }
    assert values["sys.gpu.1.gpu_utilization"] == 91
    assert "sys.gpu.1.power_usage" not in values
    assert [one["uuid"] for one in place.show()["details"]["gpus"]] == ["GPU-0", "GPU-1"]


def test_only_the_jobs_own_gpus_are_watched(place):
    nvml = {"LD_LIBRARY_PATH": BUILD / "tests" / "nvml", "WAYPOST_NO_CAPTURE": "cpu,disk,network"}
    place.python(UNTIL_SAMPLED, variables={**nvml, "CUDA_VISIBLE_DEVICES": "1"})
    assert {point["name"][:10] for point in place.points()} == {"sys.gpu.1."}


def test_a_cpp_run_captures_the_same(place, repository):
    place.start(SLURM, captures=True).steps(1, 1).end()
    assert captured(place) == ALL - {"code", "packages"}
    assert '{"refused":0}\n' in place.output()
