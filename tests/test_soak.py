"""Everything at once: requeued writers, a faulty server, `upload --watch`, `gc` and the viewer."""

import json
import random
import re
import signal
import subprocess
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rigs.flags import FLAGS, SANITIZER
from rigs.place import KEY, PATIENCE, WAYPOST, steps
from rigs.stand_in import fault_by_chance

SECONDS = FLAGS["WAYPOST_TEST_SOAK_SECONDS"]
# Whoever has an experiment open holds a list of its output and checkpoints. So that only a leak
# makes a process grow, each job goes on to a new one after this long.
JOB_SECONDS = 7
SEALS_OFTEN = {"WAYPOST_TEST_JOURNAL_BYTES": 16_384}
# Comet gives back all of a series only up to 15,000 points.
PAUSE = max(0.1, SECONDS / 2500)


def train(run, step, until, is_terse=False):
    """Gives the last step."""
    while time.monotonic() < until:
        if is_terse:
            run.steps(step + 1, step + 5)
        else:
            run.steps(step + 1, step + 5, checkpoint_every=35).describe("stdout", f"step {step}\n")
        step += 5
        time.sleep(PAUSE if is_terse else 0.1)
    return step


def be_requeued(place, number, until):
    """Gives the last step, and how often it was killed."""
    chance = random.Random(number)
    job = {**SEALS_OFTEN, "SLURM_JOB_ID": number}
    job["WAYPOST_FILESYSTEM"] = "network" if number % 2 else "local"
    furthest = kills = 0
    while True:
        run = place.start({**job, "SLURM_RESTART_COUNT": kills}, key=f"{number:032}", online=False)
        life = chance.uniform(0.5, 3)
        step = train(run, run.resume() or 0, min(until, time.monotonic() + life))
        furthest = max(furthest, step)
        if time.monotonic() >= until:
            run.steps(step + 1, furthest + 1).end()
            return furthest + 1, kills
        run.kill()
        kills += 1


def run_jobs(place, writer, until):
    ends = {}
    while (now := time.monotonic()) < until:
        number = 1 + writer + 8 * len(ends)
        ends[f"{number:032}"] = be_requeued(place, number, min(until, now + JOB_SECONDS))
    return ends


def look(viewer):
    def get(target):
        headers = {"Authorization": f"Bearer {viewer['token']}"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{viewer['port']}{target}", None, headers
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE) as reply:
            return json.load(reply)

    listing = get("/api/experiments")
    assert listing["failures"] == []
    charted = [one["key"] for one in listing["changed"] if one["metrics"]]
    for key in sorted(charted)[-9:]:
        trace = get(f"/api/trace?key={key}&name=loss")
        assert trace["step"] == trace["value"]
    return len(charted)


def size_of(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    kibibytes, threads = (
        int(status.split(name)[1].split()[0]) for name in ("RssAnon:", "Threads:")
    )
    return kibibytes, threads, len(list(Path(f"/proc/{process.pid}/fd").iterdir()))


def assert_no_growth(name, sizes):
    """The last third against the middle one, since caches fill in the first."""
    third = len(sizes) // 3
    middle, last = (list(map(max, *part)) for part in (sizes[third:-third], sizes[-third:]))
    print(f"{name}: KiB, threads and files were at most {middle}, and then {last}")
    # A sanitizer holds on to what is freed.
    assert SANITIZER or last[0] <= middle[0] + 3072, name
    # Up to eight connections, and their files, come and go.
    assert last[1] <= middle[1] + 2, name
    assert last[2] <= middle[2] + 32, name


def test_the_stand_in_ends_with_what_the_store_has_and_no_process_grows(place, comet):
    comet.keeps_requests = False
    comet.choose_fault = fault_by_chance(random.Random(1), sound=60)
    steady = place.start(SEALS_OFTEN, online=False)
    with (place.folder / "said").open("w") as said:
        watcher = place.spawn([WAYPOST, "upload", "--watch"], stdout=said, stderr=said)
    server = place.spawn([WAYPOST, "ui", "--json", "--port", "0"], stdout=subprocess.PIPE)
    viewer = json.loads(server.stdout.readline())
    lasting = {"the watcher": watcher, "the viewer": server, "a writer": steady.process}
    sizes = {name: [] for name in lasting}
    until = time.monotonic() + SECONDS
    with ThreadPoolExecutor(9) as pool:
        jobs = [pool.submit(run_jobs, place, index, until) for index in range(8)]
        unbroken = pool.submit(train, steady, 0, until, is_terse=True)
        while time.monotonic() < until or len(sizes["a writer"]) < 6:
            place.waypost("gc")
            look(viewer)
            for name, process in lasting.items():
                sizes[name].append(size_of(process))
            time.sleep(0.5)
    ends = {key: end for job in jobs for key, end in job.result().items()}
    ends[KEY] = (unbroken.result(), 0)
    steady.end()
    last_steps, kills = zip(*ends.values(), strict=True)
    assert sum(kills) >= 8
    with comet.lock:
        assert any(one.points for one in comet.experiments.values())
    comet.heal()
    watcher.send_signal(signal.SIGINT)
    watcher.wait(PATIENCE)
    place.waypost("gc")
    result = place.waypost("upload", "--verify", status=None)
    place.waypost("doctor")
    assert look(viewer) == len(ends)

    repeats = 0
    for key, last in zip(ends, last_steps, strict=True):
        stored = [(one["step"], one["value"]) for one in place.points(key=key)]
        assert stored == [(step, step) for step in steps(1, last)]
        held = Counter((one["step"], float(one["metricValue"])) for one in comet[key].points)
        assert sorted(held) == stored
        told = re.search(rf"{key}: a repeat is possible for ([\d,]+) point", result.stderr)
        assert held.total() - len(held) <= (int(told[1].replace(",", "")) if told else 0)
        repeats += held.total() - len(held)
    assert [line for line in result.stderr.splitlines() if "repeat" not in line] == []
    assert result.returncode in ((0, 1) if repeats else (0,))
    print(
        f"{len(ends)} experiments, {sum(kills)} kills, {sum(last_steps)} points, {repeats} repeated"
    )
    for name in lasting:
        assert_no_growth(name, sizes[name])
