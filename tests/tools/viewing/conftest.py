import json
import math
import subprocess
from types import SimpleNamespace

import pytest

from rigs.place import WAYPOST


@pytest.fixture
def sweep(place):
    """Four runs, as their keys by name. The best loss of `high` is not its last."""
    keys = {}
    for index, (name, lr, losses, state) in enumerate(
        [
            ("low", 0.001, [3.0, 2.0, 1.5], "finished"),
            ("high", 0.1, [3.0, 1.0, 2.5], "finished"),
            ("blown", 1, [3.0, 9.0, math.nan], "failed"),
            ("killed", 0.01, [3.0], None),
        ]
    ):
        keys[name] = f"{index}" * 32
        job = {"SLURM_JOB_ID": f"70{index}", "SLURM_CLUSTER_NAME": "c"}
        tags = ["sweep"] if state else []
        run = place.start(job, key=keys[name], name=name, project="lm", tags=tags)
        run.params({"lr": lr, "optimizer": {"name": "adamw" if index < 2 else "sgd"}, "amp": True})
        for step, loss in enumerate(losses, 1):
            run.log({"loss": loss, "lr": 0.0}, step=step)
            run.log({"accuracy": 1 / loss}, step=step, context="val")
        run.end(state=state, reason="out of memory" * (state == "failed")) if state else run.kill()
    return keys


@pytest.fixture
def spike(place):
    """A million points, with one far above the rest and one far below."""
    place.python("""
        import waypost
        with waypost.start(key=KEY, name="long", capture=False) as run:
            odd = {300_001: 50.0, 700_001: -30.0}
            for step in range(1_000_000):
                run.log({"loss": odd.get(step, 1.0 + step % 7 / 100)}, step=step)
        """)


@pytest.fixture
def serve(place):
    def start(*options):
        process = place.spawn(
            [WAYPOST, "ui", "--json", "--port", "0", *options], stdout=subprocess.PIPE
        )
        return SimpleNamespace(process=process, **json.loads(process.stdout.readline()))

    return start
