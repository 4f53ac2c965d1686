"""What the package takes, and what it gives back."""

import io
import json
import textwrap

import PIL.Image

from rigs.place import KEY, OTHER_KEY

START = "import waypost\nrun = waypost.start(key=KEY, quiet=True, capture=False)\n"


def logged(place, body, **options):
    return place.python(START + textwrap.dedent(body), **options)


def warnings_of(result):
    return [line for line in result.stderr.splitlines() if line.startswith("waypost: ")]


def test_importing_and_logging_import_no_heavy_library(place):
    result = place.python(
        """
        import sys, waypost
        run = waypost.start()
        run.log({"a": {"b": 1}}, 1)
        run.log_params({"lr": [1]})
        run.end()
        print({"torch", "numpy", "pandas"} & sys.modules.keys())
        """
    )
    assert result.stdout == "set()\n"


def test_numbers_of_every_kind_are_stored_exactly(place):
    result = logged(
        place,
        """
        import decimal, numpy as np, torch
        run.log({
            "float": 0.1, "int": 3, "bool": True, "large": 2**70,
            "f32": np.float32(0.1), "f64": np.float64(0.2), "i64": np.int64(-4),
            "decimal": decimal.Decimal("1.5"), "array": np.ones((1, 1)),
            "grad": torch.tensor(0.25, requires_grad=True), "bf16": torch.tensor([0.5]).bfloat16(),
            "nan": float("nan"), "nested": {"in": {"side": 7}}, 5: 6, "损失": 1,
        }, step=torch.tensor(9), epoch=np.float32(1.5), context="validate")
        """,
    )
    points = place.points()
    assert {point["name"]: point["value"] for point in points} == {
        "float": 0.1,
        "int": 3,
        "bool": 1,
        "large": 2.0**70,
        "decimal": 1.5,
        "f32": 0.10000000149011612,
        "f64": 0.2,
        "i64": -4,
        "array": 1,
        "grad": 0.25,
        "bf16": 0.5,
        "nan": "NaN",
        "nested/in/side": 7,
        "5": 6,
        "损失": 1,
    }
    assert {(one["step"], one["epoch"], one["context"]) for one in points} == {(9, 1.5, "validate")}
    assert result.stderr == ""


def test_a_value_that_cannot_be_stored_is_named_once_and_costs_no_other(place):
    result = logged(
        place,
        """
        import warnings, numpy as np
        warnings.simplefilter("error")
        loop = {}
        loop["again"] = loop
        for step in range(3):
            run.log({"loss": step, "none": None, "thing": object(), "vector": np.ones(3 + step),
                     "complex": 1j, "huge": 10**400, "loop": loop}, step)
            run.log({"": 1, "kept": 1}, step)
            run.log({"half \\udc80": 1}, step)
            run.log({"odd step": 1}, step + 0.5)
            run.log([1, 2], step)
            run.log(None)
            run.log_file("absent.txt")
            run.log_image(np.ones(5))
            run.log_params(7)
        """,
    )
    lines = warnings_of(result)
    for name in (
        "'none'",
        "'thing'",
        "'vector'",
        "'complex'",
        "'huge'",
        "'loop/again'",
        "absent.txt",
    ):
        assert sum(name in line for line in lines) == 1, name
    assert len(lines) == len(set(lines)) == 13
    counts = {one["name"]: one["count"] for one in place.show()["metrics"]}
    assert counts == {"loss": 3, "kept": 3, "half \\udc80": 3, "odd step": 3}
    assert place.show()["state"] == "finished"


def test_configs_of_every_kind_become_dotted_parameters(place):
    result = logged(
        place,
        """
        import argparse, collections, dataclasses, enum, pathlib, numpy as np, torch
        from omegaconf import OmegaConf
        Size = enum.Enum("Size", "small large")
        @dataclasses.dataclass
        class Model:
            layers: int = 4
            betas: tuple = (0.9, 0.99)
        class Plain:
            width = 8
        run.log_params(argparse.Namespace(model=Model(), out=pathlib.Path("/runs"),
                                          size=Size.large))
        run.log_params(OmegaConf.create({"a": 2, "b": {"c": "${a}", "d": ["${a}"]}, "e": "???"}))
        run.log_params({"dtype": torch.bfloat16, "lr": np.float32(0.1), "shape": np.arange(2),
                        "seed": 2**80,
                        "act": torch.nn.ReLU, "hook": Plain(), "set": {2, 1}, "inf": float("inf"),
                        "pair": collections.namedtuple("Pair", "x y")(1, None)})
        run.log_params(Plain())
        """,
    )
    assert place.show()["params"] == {
        "model.layers": 4,
        "model.betas": [0.9, 0.99],
        "out": "/runs",
        "size": "large",
        "a": 2,
        "b.c": 2,
        "b.d": [2],
        "e": "???",
        "dtype": "torch.bfloat16",
        "lr": 0.1,
        "shape": [0, 1],
        "seed": str(2**80),
        "act": "torch.nn.modules.activation.ReLU",
        "hook._class_": "Plain",
        "hook.width": 8,
        "set": [1, 2],
        "inf": "Infinity",
        "pair.x": 1,
        "pair.y": None,
        "width": 8,
    }
    assert result.stderr == ""


def test_a_parameter_past_a_limit_costs_no_other(place):
    result = logged(
        place,
        """
        import numpy as np
        loop = [0]
        loop += [loop, loop]
        run.log_params({"long": "x" * 2_000_000, "weights": np.zeros(10**7), "loop": loop, "": 1,
                        "vocabulary": {f"word{n}": n for n in range(60_000)}})
        """,
    )
    assert [line.split("'")[1] for line in warnings_of(result)] == ["weights", "loop", "long", ""]
    assert len(place.show()["params"]) == 60_000


def test_files_images_and_text(place):
    (place.folder / "notes.txt").write_text("é")
    logged(
        place,
        """
        import numpy as np, torch, PIL.Image
        run.log_file("notes.txt", step=np.int64(2))
        run.log_text("To be", "sample", step=3)
        pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
        run.log_image(pixels, "array")
        run.log_image(PIL.Image.fromarray(pixels), "pil")
        run.log_image(torch.tensor(pixels).permute(2, 0, 1) / 255, "tensor")
        """,
    )
    for name in ("array", "pil", "tensor"):
        assert PIL.Image.open(io.BytesIO(place.file(name))).tobytes() == bytes(range(60))
    assert (place.file("notes.txt"), place.file("sample")) == ("é".encode(), b"To be")
    kinds = [(one["type"], one["step"]) for one in place.show()["files"]]
    assert kinds == [(None, 2), ("text-sample", 3), *[("image", None)] * 3]


def test_a_killed_job_resumes_from_its_last_whole_checkpoint(place):
    job = """
        import os, sys
        last = run.resume()
        first = int((last.path / "step").read_text()) + 1 if last else 1
        for step in range(first, 11):
            run.log({"loss": step + run.is_resumed / 2}, step=step)
            if step % 3 == 0:
                with run.checkpoint(step) as folder:
                    (folder / "step").write_text(str(step))
                    if step == 9 and not run.is_resumed:
                        os.kill(os.getpid(), 9)
        try:
            with run.checkpoint(10):
                raise OSError
        except OSError:
            pass
        """
    logged(place, job, status=-9)
    logged(place, job)
    result = place.python(
        """
        import waypost
        steps, values = waypost.open(KEY[:6]).series("loss")
        print(steps.dtype, steps.tolist(), values.dtype, values.tolist())
        print(waypost.open(KEY).last_checkpoint().step)
        """
    )
    values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.5, 8.5, 9.5, 10.5]
    assert result.stdout == f"int64 {list(range(1, 11))} float64 {values}\n9\n"


def test_a_frame_spans_experiments(place):
    result = place.python(
        f"""
        import waypost
        for key, rate in ((KEY, 0.1), ({OTHER_KEY!r}, 0.2)):
            with waypost.start("lm", key=key, name=f"lr {{rate}}") as run:
                run.log_params({{"optimizer": {{"lr": rate}}}})
                run.log({{"loss": rate}}, 2**60 + 1)
                run.log({{"score": 1}}, context="test")
        waypost.start("other").log({{"loss": 9}}, 1)
        table = waypost.frame(project="lm", params=["optimizer.lr"]).drop(columns=["time", "epoch"])
        print(table.to_json(orient="values"))
        assert len(waypost.frame(metrics="loss")) == 3
        """
    )
    assert json.loads(result.stdout) == [
        [KEY, "lr 0.1", "loss", None, 0, 2**60 + 1, 0.1, 0.1],
        [KEY, "lr 0.1", "test/score", "test", 0, None, 1, 0.1],
        [OTHER_KEY, "lr 0.2", "loss", None, 0, 2**60 + 1, 0.2, 0.2],
        [OTHER_KEY, "lr 0.2", "test/score", "test", 0, None, 1, 0.2],
    ]


def test_mistakes_raise_errors_that_name_the_cure(place):
    result = logged(
        place,
        """
        for mistake in (
            lambda: waypost.start(key="short"),
            lambda: waypost.start(key=KEY, mode="create"),
            lambda: waypost.start(key="f" * 32, mode="get"),
            lambda: waypost.start(mode="resume"),
            lambda: waypost.start(capture={"camera": False}),
            lambda: waypost.start(online="false"),
            lambda: waypost.start(store="train.py/store"),
            lambda: waypost.open(KEY).series("absent"),
            lambda: run.end("dead"),
        ):
            try:
                mistake()
            except waypost.Error as error:
                print(type(error).__name__, error)
        """,
    )
    kinds = [line.split("Error ")[0] for line in result.stdout.splitlines()]
    assert kinds == [
        "Invalid",
        "Exists",
        "NotFound",
        *["Invalid"] * 3,
        "Disk",
        "NotFound",
        "Invalid",
    ]
    assert place.keys() == [KEY]


def test_a_key_is_the_same_as_the_commands(place):
    result = place.python("import waypost; print(waypost.key('é 1'))")
    assert result.stdout == place.waypost("key", "é 1").stdout
