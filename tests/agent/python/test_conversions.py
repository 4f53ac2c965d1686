"""Values are stored as they were meant, or a warning names them. The `comet_ml` layer agrees."""

import io
import json
import textwrap
import wave

import PIL.Image
import pytest

from rigs.place import KEY

STARTS = {
    "waypost": """
        import waypost
        run = waypost.start(key=KEY, quiet=True, capture=False)
        log, log_params = run.log, run.log_params
        """,
    "comet_ml": """
        import importlib.util
        # Comet's own SDK is installed too, and may run only in a network namespace.
        assert "site-packages" not in importlib.util.find_spec("comet_ml").origin
        import comet_ml
        run = comet_ml.start(experiment_key=KEY, online=False)
        log, log_params = run.log_metrics, run.log_parameters
        """,
}
through_both = pytest.mark.parametrize("package", STARTS)


def said_by(place, package, body):
    source = textwrap.dedent(STARTS[package]) + textwrap.dedent(body)
    place.variables["WAYPOST_NO_CAPTURE"] = "all"
    if package == "comet_ml":
        return place.wrapped(source, "--key", KEY, "--offline").stderr
    return place.python(source).stderr


def values(place):
    return {point["name"]: point["value"] for point in place.points()}


@through_both
def test_nested_objects_stand_for_their_public_attributes(place, package):
    said = said_by(
        place,
        package,
        """
        import enum, functools, math, numpy as np
        class Aug:
            def __init__(self, p): self.p, self._seen = p, 0
            def __call__(self, image): return image
        class Slotted:
            __slots__ = ("lr",)
            def __init__(self): self.lr = 0.1
        class Shown:
            def __repr__(self): return f"Shown(2, {self.__repr__.__func__})"
        class Config:
            class data:
                size = 5
            def __init__(self):
                self.optimizer, self.aug, self.shown = Slotted(), Aug(0.3), Shown()
                self.steps = [Aug(0.9), "crop"]
                self.make, self.act = functools.partial(Aug, 1, p=2), math.tanh
                self.wait = np.timedelta64(5, "ns")
                self.weights = {1: "int", "1": "text"}
                self.size = enum.Enum("Size", "small").small
            @property
            def width(self): return 8
            @functools.cached_property
            def corpus(self): raise SystemExit("it was loaded")
            def method(self): pass
        log_params(Config())
        log_params(Slotted())
        """,
    )
    assert place.show()["params"] == {
        "optimizer._class_": "Slotted",
        "optimizer.lr": 0.1,
        "aug._class_": "Aug",
        "aug.p": 0.3,
        "shown": "Shown(2, <function Shown.__repr__>)",
        "steps": [{"_class_": "Aug", "p": 0.9}, "crop"],
        "make._class_": "partial",
        "make.func": "__main__.Aug",
        "make.args": [1],
        "make.keywords.p": 2,
        "act": "<built-in function tanh>",
        "wait": "5 nanoseconds",
        "weights.1": "text",
        "weights.1 (int)": "int",
        "size": "small",
        "data.size": 5,
        "width": 8,
        "lr": 0.1,
    }
    assert "left out" not in said


def test_an_attribute_that_cannot_be_kept_is_named_and_costs_no_other(place):
    said = said_by(
        place,
        "waypost",
        """
        class Node:
            def __init__(self, **fields): vars(self).update(fields)
        class Broken:
            kept = 1
            @property
            def lost(self): raise OSError("no disk")
        config = Node(lr=0.1, broken=Broken(), secretive=Node(_lr=1),
                      loader=Node(rows=[[0] * 1000] * 1000))
        config.child = Node(parent=config, depth=1)
        log_params(config)
        """,
    )
    assert place.show()["params"] == {
        "lr": 0.1,
        "broken._class_": "Broken",
        "broken.kept": 1,
        "child._class_": "Node",
        "child.depth": 1,
        "loader": "__main__.Node",
        "secretive": "__main__.Node",
    }
    named = [line.split("'")[1] for line in said.splitlines()]
    assert named == ["broken.lost", "child.parent", "loader", "secretive"]


@through_both
def test_a_missing_or_inexact_number_does_not_pass_for_a_good_one(place, package):
    said = said_by(
        place,
        package,
        """
        import decimal, numpy as np
        log({"mean": np.ma.masked_invalid([np.nan]).mean(), "one": np.ma.array([3], mask=[True]),
             "shown": np.ma.array([3]), "odd": 2**53 + 1, "odd64": np.int64(2**53 + 1),
             "even": 2**60, "time": np.timedelta64(5, "ns"), "date": np.datetime64(5, "ns"),
             "vast": decimal.Decimal("1e400"), "a": {"b": 1}, "a/b": 2}, step=1)
        """,
    )
    assert values(place) == {
        "mean": "NaN",
        "one": "NaN",
        "shown": 3,
        "odd": 2**53,
        "odd64": 2**53,
        "even": 2**60,
        "a/b": 1,
    }
    named = {line.split("'")[1] for line in said.splitlines() if "metric '" in line}
    assert named == {"odd", "odd64", "time", "date", "vast", "a/b"}


@through_both
def test_a_dict_that_doubles_at_each_level_is_refused_with_the_limit(place, package):
    said = said_by(
        place,
        package,
        """
        tree = {"leaf": 1}
        for _ in range(40):
            tree = {"a": tree, "b": tree}
        log({"tree": tree, "loss": 2}, step=1)
        """,
    )
    assert "'tree' is left out: one call takes 200,000 nested values at most" in said
    assert values(place) == {"loss": 2}


@through_both
def test_what_has_no_end_or_is_far_too_large_is_refused_before_it_fills_memory(place, package):
    said = said_by(
        place,
        package,
        """
        import os, resource
        log_file = getattr(run, "log_file", None) or run.log_asset
        os.mkfifo("pipe")
        tree, text = 1, "x" * 100_000_000
        for _ in range(40):
            tree = {"a" * 900: tree, "b" * 900: tree}
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        log_file("pipe")
        run.log_image("/dev/zero")
        log({"tree": tree, "text": text}, step=1)
        log({"loss": 2}, step=1)
        log_params({"text": text, text: 1, "lr": 3})
        run.log_other("map", {text: 1})
        # The engine's binding copies the metric's text once.
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 250_000
        """,
    )
    for part in (
        "pipe is a pipe",
        "/dev/zero is a device",
        "'tree' is left out: its keys make a name of over 1,024 bytes",
        "log_text_metric: the value is larger than the limit of 4",
        "parameter 'text' is left out",
        "log_other: not logged: the value is larger than the limit of 4",
    ):
        assert part in said
    assert (values(place), place.show()["params"]["lr"]) == ({"loss": 2}, 3)


@through_both
def test_an_image_s_scale_follows_from_the_kind_of_its_range(place, package):
    rows = {
        "[200.0, 200.0]": [200, 200],
        "[50, 55.0, 60]": [50, 55, 60],
        "[0.4, 0.6, 1.001]": [102, 153, 255],
        "[0.5, 0.5, -0.01]": [128, 128, 0],
        "[-3.0, 100, 258]": [0, 100, 255],
        "[True, False]": [255, 0],
        "[-1, 0, 1.0]": [0, 128, 255],
        "[1000, 1200, 2000]": [0, 51, 255],
        "[1000, 2000, np.nan, np.inf]": [0, 255, 0, 255],
        "np.ma.array([0.2, 9999], mask=[0, 1])": [51, 0],
    }
    calls = [
        f"run.log_image(np.asanyarray({row})[None], name='{number}')"
        for number, row in enumerate(rows)
    ]
    said_by(place, package, "\n".join(["import numpy as np", *calls]))
    for number, (row, expected) in enumerate(rows.items()):
        assert list(PIL.Image.open(io.BytesIO(place.file(str(number)))).tobytes()) == expected, row


def test_the_layer_s_charts_and_sound_hold_what_was_given_or_are_refused(place):
    said = said_by(
        place,
        "comet_ml",
        """
        import numpy as np
        run.log_confusion_matrix(np.array([[0], [1]]), [1.0, 1.0], file_name="column.json")
        run.log_confusion_matrix([0, 1], [0.2, 0.9], file_name="scores.json")
        run.log_table("rows.csv", [{"loss": 1}])
        run.log_histogram_3d(np.ma.array([1, 9], mask=[0, 1]), "masked.json")
        run.log_audio(np.ones((2, 50)), 8000, file_name="stereo.wav")
        run.log_audio(np.array([2**20]), 8000, "NONE", file_name="wide.wav")
        run.log_audio(np.array([np.nan, 1]), 8000, file_name="nan.wav")
        """,
    )
    assert [one["name"] for one in place.show()["files"]] == [
        "column.json",
        "masked.json",
        "stereo.wav",
    ]
    assert json.loads(place.file("column.json"))["matrix"] == [[0, 1], [0, 1]]
    assert len(json.loads(place.file("masked.json"))["index_values"]) == 1
    with wave.open(io.BytesIO(place.file("stereo.wav"))) as sound:
        assert (sound.getnchannels(), sound.getnframes()) == (2, 50)
    for cause in ("turn probabilities", "list of lists", "more than 16 bits", "not finite"):
        assert cause in said
