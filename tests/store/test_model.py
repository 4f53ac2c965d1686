"""Random logs, kills, resumes, rewinds, seals, merges and gc, against a plain in-memory model."""

import random
import shutil
from collections import Counter
from dataclasses import dataclass

import pytest

JOURNAL_BYTES = 4096
NAMES = ("loss", "损失")
CONTEXTS = ("", "validate")


@dataclass
class Entry:
    """A point, or with no name a checkpoint."""

    launch: int
    role: str
    step: int | None
    name: str | None = None
    context: str = ""
    value: float = 0
    restarts: bool = False
    is_set_aside: bool = False

    @property
    def is_ordered(self):
        return self.step is not None and not self.restarts

    @property
    def place(self):
        return self.role, self.name, self.context, self.step


class Model:
    def __init__(self):
        self.entries = []
        self.pending_rewinds = []
        self.replays = []

    def rewind(self, launch, step):
        """To the beginning if `step` is None."""
        is_past = lambda entry: entry.is_ordered and (step is None or entry.step > step)  # noqa: E731
        earlier = [e for e in self.entries if e.role == "training" and e.launch < launch]
        self.pending_rewinds.append((launch, is_past, list(filter(is_past, earlier))))

    def replay(self, launch):
        """Points without a step after the newest checkpoint give way to their repetition."""
        saves = [i for i, e in enumerate(self.entries) if e.name is None and not e.is_set_aside]
        later = self.entries[saves[-1] :] if saves else []
        stepless = [e for e in later if e.role == "training" and e.step is None]
        self.replays.append((launch, stepless))

    def add(self, entry):
        self.entries.append(entry)
        for launch, stepless in self.replays:
            for old in stepless:
                old.is_set_aside |= entry.launch == launch and entry.place == old.place
        for launch, is_past, covered in self.pending_rewinds:
            series = {(old.name, old.context) for old in covered} | {(None, "")}
            if entry.launch == launch and is_past(entry) and (entry.name, entry.context) in series:
                for old in covered:
                    old.is_set_aside = True

    def newest_checkpoint(self):
        usable = [e for e in self.entries if e.name is None and not e.is_set_aside]
        return usable[-1].step if usable else None

    def points(self):
        points = [entry for entry in self.entries if entry.name]
        last_launch = {e.place: e.launch for e in points if e.is_ordered and not e.is_set_aside}
        return Counter(
            (
                e.name,
                e.context or None,
                e.step,
                e.value,
                e.is_set_aside or (e.is_ordered and e.launch < last_launch[e.place]),
            )
            for e in points
        )


class World:
    def __init__(self, place, seed):
        self.place = place
        self.chance = random.Random(seed)
        self.key = f"{seed:032}"
        self.model = Model()
        self.launch = 0
        self.step = 0
        self.old_copy = place.folder / f"copy-{seed}"

    def log(self, run, role):
        chance = self.chance
        self.step += chance.choice([1, 1, 1, 2, 0])
        step = self.step if chance.random() < 0.9 else None
        context = chance.choice(CONTEXTS)
        restarts = chance.random() < 0.1
        metrics = [
            (name, chance.random()) for name in chance.choices(NAMES, k=chance.randint(1, 3))
        ]
        run.log(
            metrics,
            context=context,
            steps_restart=restarts,
            **({} if step is None else {"step": step}),
        )
        for name, value in metrics:
            self.model.add(Entry(self.launch, role, step, name, context, value, restarts))

    def checkpoint(self, run, role):
        if role == "training":
            run.checkpoint(self.step)
            self.model.add(Entry(self.launch, role, self.step))

    def resume(self, run, role):
        if role == "training":
            found = run.resume()
            assert found == self.model.newest_checkpoint()
            self.model.rewind(self.launch, found)
            self.model.replay(self.launch)
            self.step = found or 0

    def rewind(self, run, role):
        self.step = self.chance.randint(0, self.step)
        run.do("rewind", step=self.step)
        if role == "training":
            self.model.rewind(self.launch, self.step)

    def seal(self, run, _role):
        """Fills the journal with what is no point."""
        (self.place.folder / "filler").write_bytes(bytes(JOURNAL_BYTES))
        run.do("file", path="filler")

    def clean(self, *_):
        self.place.waypost("gc", self.key)

    def take_copy(self, run, _role):
        with run.stopped():
            shutil.copytree(self.place.store / self.key, self.old_copy, dirs_exist_ok=True)

    def live_one_launch(self):
        self.launch += 1
        role = self.chance.choice(["training"] * 3 + ["evaluator"])
        run = self.place.start(
            {"WAYPOST_TEST_JOURNAL_BYTES": JOURNAL_BYTES}, key=self.key, role=role, keep=0
        )
        self.chance.choice([self.resume, self.resume, self.rewind, self.clean])(run, role)
        actions = {
            self.log: 40,
            self.checkpoint: 5,
            self.rewind: 1,
            self.clean: 1,
            self.take_copy: 1,
            self.seal: 3,
        }
        for action in self.chance.choices(
            list(actions), actions.values(), k=self.chance.randint(0, 25)
        ):
            action(run, role)
        run.kill() if self.chance.random() < 0.5 else run.end()
        if self.old_copy.exists() and self.chance.random() < 0.5:
            merge(self.old_copy, self.place.store / self.key)

    def stored_points(self):
        fields = ("name", "context", "step", "value", "hidden")
        points = self.place.points("--all", key=self.key)
        return Counter(tuple(point[field] for field in fields) for point in points)


def merge(source, target):
    """The union of the files; of two with one name, the longer."""
    for file in source.rglob("*"):
        twin = target / file.relative_to(source)
        if file.is_file() and (not twin.exists() or twin.stat().st_size < file.stat().st_size):
            twin.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, twin)


@pytest.mark.parametrize("group", range(4))
def test_the_store_agrees_with_the_model(place, share, group):
    for seed in share(range(group, 200, 4), quick=8):
        world = World(place, seed)
        for _ in range(8):
            world.live_one_launch()
            assert world.stored_points() == world.model.points(), f"seed {seed}"
        place.waypost("gc", "--delete", "--force", world.key)
