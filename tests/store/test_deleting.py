"""A checkpoint goes only if a sound one continued from it, and a run only if it has a copy."""

import json
import random
import shutil
from dataclasses import dataclass

import pytest

from rigs.place import KEY, WAYPOST, RefusedError, flip_bit


def kept_steps(place, store=None):
    folders = ((store or place.store) / KEY / "checkpoints").iterdir()
    return sorted(int(folder.name.split(".step")[1].split(".")[0]) for folder in folders)


def train(place, last, variables=None, **params):
    run = place.start(variables, online=False).params(params)
    return run.steps(1, last, base=params.get("lr", 0), checkpoint_every=1)


def taken(place, *arguments):
    shutil.rmtree(place.folder / "model", ignore_errors=True)
    place.waypost("checkpoint", KEY, "-o", "model", *arguments)
    return int((place.folder / "model" / "state").read_text())


def test_a_launch_that_starts_over_prunes_nothing_of_the_one_before(place):
    train(place, 10).end()
    train(place, 4).end()
    assert kept_steps(place) == [3, 4, 9, 10]
    assert (taken(place), taken(place, "--step", 10)) == (4, 10)


def test_a_second_phase_that_counts_from_zero_is_the_newest(place):
    place.start().checkpoint(100).checkpoint(200).checkpoint(50).end()
    assert kept_steps(place) == [50, 100, 200]
    assert place.start().resume() == 50


def test_a_resume_prunes_what_it_continued_from(place):
    train(place, 5).kill()
    for way in ({"action": "resume"}, {"action": "rewind", "step": 7}):
        run = place.start()
        run.do(**way)
        last = kept_steps(place)[-1]
        run.steps(last + 1, last + 2, checkpoint_every=1).kill()
        assert kept_steps(place) == [last + 1, last + 2]


@pytest.mark.parametrize("harm", ["damaged", "removed", "left out"])
def test_a_resume_refuses_to_start_over_when_no_checkpoint_is_intact(place, harm):
    train(place, 3).end()
    if harm == "left out":
        place.waypost("bundle", "--checkpoints", "none", "-o", "out")
        shutil.rmtree(place.store)
        place.waypost("import", "out")
    for folder in (place.store / KEY).glob("checkpoints/*"):
        shutil.rmtree(folder) if harm == "removed" else flip_bit(folder / "state", 0)
    with pytest.raises(RefusedError, match=r"saved at step 3, but none .* intact.* new key"):
        place.start().resume()


def test_a_prune_from_a_copy_holds_only_once_the_later_checkpoints_are_here(place):
    train(place, 3).end()
    copy = {"WAYPOST_STORE": place.folder / "copy"}
    place.waypost("bundle", "-o", "out")
    place.waypost("import", "out", variables=copy)
    run = place.start(copy)
    run.resume()
    run.steps(4, 6, checkpoint_every=1).end()
    for choice, expected in (("none", [3]), ("all", [5, 6])):
        place.waypost("bundle", "--checkpoints", choice, "-o", "back", variables=copy)
        place.waypost("import", "back")
        place.waypost("gc")
        assert kept_steps(place) == expected
        assert taken(place) == expected[-1]


def diverge(place, name, exploded="nan", **sound):
    """Saves six steps, of which the last three log the exploded value under that name."""
    run = place.start(online=False)
    for step, value in enumerate([3.0, 2.0, 1.0, *[float(exploded)] * 3], start=1):
        run.log({name: value, **sound}, step=step).checkpoint(step)
    return run.end()


@pytest.mark.parametrize(
    ("name", "exploded"),
    [
        ("loss", "nan"),
        ("loss/train", "inf"),
        ("train_loss_step", "nan"),
        ("nll", "1e22"),
        ("d_loss", "nan"),
    ],
)
def test_an_exploded_model_takes_the_place_of_no_sound_one(place, comet, name, exploded):
    assert "has diverged" in diverge(place, name, exploded).stderr
    assert {2, 3} <= set(kept_steps(place))
    assert taken(place) == 3
    place.waypost("upload")
    assert comet[KEY].files().keys() == {"step-3/state", "step-6/state"}


def test_a_score_that_is_no_number_prunes_nothing(place):
    place.python("""
        import waypost
        run = waypost.start(key=KEY)
        for step, score in enumerate([None] * 3 + [float("nan")] * 3, start=1):
            with run.checkpoint(step, score=score) as folder:
                (folder / "state").write_text(str(step))
        """)
    assert kept_steps(place) == [2, 3, 4, 5, 6]


def test_gc_keeps_the_only_copy_of_a_diverged_checkpoint(place, comet):
    place.python("""
        import waypost
        run = waypost.start(key=KEY, online=False)
        for step, score in enumerate([0.5] + [float("nan")] * 3, start=1):
            with run.checkpoint(step, score=score, higher_is_better=True) as folder:
                (folder / "state").write_text(str(step))
        """)
    assert "the checkpoint at step 3" in place.waypost("gc", "--prune", KEY, status=1).stderr
    assert kept_steps(place) == [1, 2, 3, 4]
    place.waypost("upload")
    place.waypost("gc", "--prune", KEY)
    assert kept_steps(place) == [1, 4]


def test_a_side_loss_does_not_stop_pruning_while_the_main_one_is_sound(place):
    diverge(place, "aux_loss", loss=1.0)
    assert kept_steps(place) == [5, 6]


def test_checkpoints_that_pile_up_are_pointed_out(place):
    run = place.start()
    for epoch in range(1, 15):
        run.checkpoint(100 * epoch).checkpoint(epoch)
    assert run.stderr.count("checkpoints are kept") == 1


def test_gc_prunes_what_has_piled_up_but_not_the_best_or_the_last(place, comet):
    run = place.start(online=False).steps(1, 2)
    for step, score in [(300, 3), (200, 1), (100, 2), (50, 4)]:
        run.checkpoint(step, score=score, higher_is_better=False)
    assert "stop it first" in place.waypost("gc", "--prune", "--force", KEY, status=1).stderr
    run.end(state="preempted")
    place.waypost("upload")
    (before,) = json.loads(place.waypost("ls", "--json").stdout)
    shutil.copytree(place.store, place.folder / "copy")

    assert "the checkpoint at step 300" in place.waypost("gc", "--prune", KEY, status=1).stderr
    said = place.waypost("gc", "--prune", "--force", "--dry-run", KEY).stdout
    assert ("would prune 2 checkpoints" in said, len(kept_steps(place))) == (True, 4)
    place.waypost("gc", "--prune", "--force", KEY)
    assert kept_steps(place) == [50, 200]
    assert json.loads(place.waypost("ls", "--json").stdout) == [before]
    place.waypost("doctor")
    place.waypost("upload", "--checkpoints", "all")
    assert sorted(comet[KEY].files()) == ["step-200/state", "step-50/state"]
    assert place.start(online=False).resume() == 50

    flip_bit(next((place.folder / "copy").rglob("*.step50.*/state")), 0)
    place.waypost("gc", "--prune", "--force", "--store", "copy", KEY, status=1)
    assert len(kept_steps(place, place.folder / "copy")) == 4


def test_an_evaluators_checkpoint_is_not_the_last(place, comet):
    train(place, 1).end()
    place.start(role="evaluator", online=False).checkpoint(5).end()
    place.waypost("upload")
    assert (taken(place), list(comet[KEY].files())) == (1, ["step-1/state"])


def test_a_score_with_no_direction_keeps_and_sends_the_lowest_and_the_highest(place, comet):
    run = place.start(online=False)
    for step, score in enumerate([0.1, 0.9, 0.8, 0.7, 0.6], start=1):
        run.checkpoint(step, score=score)
    run.end()
    assert kept_steps(place) == [1, 2, 4, 5]
    said = place.waypost("checkpoint", KEY, "--best", "-o", "model", status=1).stderr
    assert "lowest is at step 1 and the highest at step 2" in said
    place.waypost("upload")
    assert comet[KEY].files().keys() == {f"step-{step}/state" for step in (1, 2, 5)}


def test_the_best_is_due_and_deleting_names_what_no_server_has(place, comet):
    run = place.start(name="ck", online=False).steps(1, 4)
    for step, score in enumerate([0.1, 0.5, 0.9, 0.9], start=1):
        run.checkpoint(step, score=score, higher_is_better=False)
    run.end()
    assert "whole key or a name" in place.waypost("gc", "--delete", KEY[0], status=2).stderr
    said = place.waypost("gc", "--delete", "ck", status=1).stderr
    assert all(words in said for words in ("4 points", "the checkpoint at step 4", "--force"))

    place.waypost("upload", "--checkpoints", "last")
    assert place.show()["delivery"]["unsent"] == "1 file"
    assert "no server has the checkpoint at step 1 " in (
        place.waypost("gc", "--delete", "ck", "--dry-run", status=1).stderr
    )
    marks = [(one["step"], one["best"], one["sent"]) for one in place.show()["checkpoints"]]
    assert marks == [(1, True, False), (3, False, False), (4, False, True)]

    place.waypost("upload")
    assert place.show()["delivery"]["unsent"] == "nothing"
    assert "no server has the checkpoint at step 3" in place.waypost("gc", "--delete", "ck").stdout
    assert place.keys() == []


def test_force_deletes_the_only_copy_and_says_what_is_lost(place):
    train(place, 1).end()
    said = place.waypost("gc", "--delete", "--force", KEY).stdout
    assert all(words in said for words in ("1 point", "the checkpoint at step 1"))
    assert place.keys() == []


def test_a_failed_bundle_keeps_the_good_one_and_clears_what_a_killed_one_left(place):
    place.start(online=False).steps(1, 20_000, padding=3).kill()
    place.waypost("bundle", "-o", "out")
    good = (place.folder / "out").read_bytes()
    left = place.folder / ".waypost-0123456789ab.tmp"
    left.write_bytes(good)
    full = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "-"]
    result = place.run([*full, WAYPOST, "bundle", "-o", "out"], status=1)
    assert (result.stdout, "TMPDIR" in result.stderr) == ("", True)
    assert (place.folder / "out").read_bytes() == good
    assert not left.exists()


@dataclass(eq=False)
class Saved:
    step: int
    score: float | None
    parent: "Saved | None"

    def ancestors(self):
        return [self.parent, *self.parent.ancestors()] if self.parent else []


class World:
    """Two stores that exchange bundles. After each action, whatever has vanished from a store must
    have been intact, must not be the best, and must have an intact successor in that store."""

    def __init__(self, place, seed):
        self.place = place
        self.chance = random.Random(seed)
        self.key = f"{seed:032}"
        self.stores = [place.folder / f"{name}-{seed}" for name in "ab"]
        self.direction = self.chance.choice([None, False, True])
        self.saved = {}
        self.pruned = 0
        self.seen = {store: {} for store in self.stores}

    def look(self, store):
        """For each folder, the checkpoint if it is intact, and else None."""
        states = (store / self.key).glob("checkpoints/*/state")
        return {file.parent: self.saved.get(file.read_bytes()) for file in states}

    def check(self, store):
        now = self.look(store)
        intact = [one for one in now.values() if one]
        for folder, gone in self.seen[store].items():
            if folder in now:
                continue
            self.pruned += 1
            assert gone, f"the damaged {folder.name} was pruned"
            assert any(gone in one.ancestors() for one in intact), f"{folder.name} was lost"
            scores = [one.score for one in intact if one.score is not None]
            if gone.score is not None and self.direction is not True:
                assert min(scores, default=2) < gone.score, f"{folder.name} was the lowest"
            if gone.score is not None and self.direction is not False:
                assert max(scores, default=-1) > gone.score, f"{folder.name} was the highest"
        self.seen[store] = now

    def launch(self, store):
        run = self.place.start({"WAYPOST_STORE": store}, key=self.key, online=False)
        last = None
        if self.chance.random() < 0.7:
            try:
                last = self.saved.get(run.do("resume").get("content", "").encode())
            except RefusedError:
                run.kill()
                return
        self.check(store)
        for _ in range(self.chance.randint(0, 5)):
            step = last.step + 1 if last else 1
            last = Saved(step, self.chance.choice([None, self.chance.random()]), last)
            content = f"model {len(self.saved)};"
            self.saved[content.encode()] = last
            given = {"score": last.score, "higher_is_better": self.direction}
            run.steps(step, step).checkpoint(
                step, content=content, **{name: v for name, v in given.items() if v is not None}
            )
            self.check(store)
        run.kill() if self.chance.random() < 0.5 else run.end()

    def damage(self, store):
        if intact := sorted(folder for folder, one in self.look(store).items() if one):
            flip_bit(self.chance.choice(intact) / "state", 0)

    def exchange(self, store):
        (other,) = set(self.stores) - {store}
        if (other / self.key).exists():
            choice = self.chance.choice(["none", "last", "best", "all"])
            self.place.waypost(
                "bundle", "--store", other, "--checkpoints", choice, "-o", "out", status=None
            )
            self.place.waypost("import", "--store", store, "out", status=None)

    def clean(self, store):
        self.place.waypost("gc", "--store", store, status=None)

    def act(self):
        actions = {self.launch: 4, self.damage: 1, self.exchange: 3, self.clean: 2}
        store = self.chance.choice(self.stores)
        self.chance.choices(list(actions), actions.values())[0](store)
        self.check(store)


@pytest.mark.parametrize("group", range(4))
def test_only_what_has_a_sound_successor_and_is_not_the_best_is_ever_deleted(place, share, group):
    pruned = 0
    for seed in share(range(group, 400, 4), quick=6):
        world = World(place, seed)
        for _ in range(30):
            world.act()
        pruned += world.pruned
    assert pruned > 0
