"""Histograms, curves, confusion matrices, tables, sound, video, HTML and `watch`, up to Comet.

Importing PyTorch takes seconds, so each script tries many things.
"""

import array
import csv
import io
import json
import math
import wave

import PIL.Image
import pytest

from rigs.place import KEY

START = "import waypost; run = waypost.start(key=KEY, online=False, quiet=True, capture=False)"


def delivered(place, comet, status=0):
    """Uploads, and returns Comet's files by their type, name and step."""
    place.waypost("upload", status=status)
    return {
        (one["type"], one["fileName"], one["step"] and int(one["step"])): one["bytes"]
        for one in comet[KEY].assets.values()
    }


def counts_of(file):
    return dict(json.loads(file)["index_values"])


def bin_of(value):
    """Comet's bins grow by a tenth from 1e-12, on both sides of edge 775, which is zero."""
    distance = 1 + math.floor(math.log(abs(value) / 1e-12, 1.1))
    return 775 + distance if value > 0 else 774 - distance


def rows_of(file):
    return list(csv.reader(io.StringIO(file.decode(), newline="")))


def sound_of(file):
    with wave.open(io.BytesIO(file)) as sound:
        samples = array.array("h", sound.readframes(sound.getnframes())).tolist()
        return sound.getframerate(), sound.getnchannels(), samples


def test_plain_lists_need_no_package_and_arrive_as_comet_s_own(place, comet):
    (place.folder / "clip.mp4").write_bytes(b"frames")
    said = place.python(f"""
        import sys
        sys.modules.update(dict.fromkeys(["numpy", "PIL", "pandas", "torch"]))
        {START}
        run.log_histogram([[-3, 0.5], [0.5, None, float("nan")]], "spread", 1)
        run.log_curve(range(3), [0.5, float("inf"), 1], "roc", 2)
        run.log_confusion_matrix(["dog", "cat", "dog"], ["dog", "cat", "cat"], "pets", 3)
        run.log_table([dict(text='=1+1', n=-2), dict(text='a,"b"\\nc', more="-0.5")], "rows", 4)
        run.log_audio([[0.5, 0.0, 0.25], [-1.0, 0.0, 1.0]], "beep", 5, sample_rate=8000)
        run.log_confusion_matrix([-1, 1], [1, 1], "signs", labels=[1, -1])
        run.log_video("clip.mp4", step=6)
        run.log_html("gone")
        run.log_html("<b>a</b>", replace=True)
        run.log_html("<i>b</i>")
        run.hide_secret("swordfish-4711")
        run.log_html(" swordfish-4711")
        run.log_table([["swordfish-4711"]], "leak")
        run.log_confusion_matrix(["swordfish-4711"], ["swordfish-4711"], "leak")
        """).stderr
    assert "not logged" not in said
    files = delivered(place, comet, status=1)
    assert counts_of(files.pop(("histogram3d", "spread", 1))) == {bin_of(-3): 1, bin_of(0.5): 2}
    assert json.loads(files.pop(("curve", "roc", 2))) == {"name": "roc", "x": [0, 2], "y": [0.5, 1]}
    chart = json.loads(files.pop(("confusion-matrix", "pets", 3)))
    assert (chart["labels"], chart["matrix"]) == (["cat", "dog"], [[1, 0], [1, 1]])
    assert json.loads(files.pop(("confusion-matrix", "signs", None)))["matrix"] == [[1, 0], [1, 0]]
    assert rows_of(files.pop((None, "rows.csv", 4))) == [
        ["text", "n", "more"],
        ["'=1+1", "-2", ""],
        ['a,"b"\nc', "", "-0.5"],
    ]
    assert sound_of(files.pop(("audio", "beep", 5))) == (
        8000,
        2,
        [16384, -32768, 0, 0, 8192, 32767],
    )
    assert files == {("video", "clip.mp4", 6): b"frames"}
    assert comet[KEY].html.startswith("<b>a</b><i>b</i> ***")


def test_bad_input_gets_one_warning_with_its_cure(place):
    cures = {
        "log_histogram([])": "at least one number",
        "log_histogram(['a'])": "a tensor of numbers",
        "log_curve([1], [1, 2])": "as many of each",
        "log_curve('roc', [1], [1])": "the name comes last",
        "log_confusion_matrix([0, 1], [0.2, 0.9])": "turn probabilities into classes",
        "log_confusion_matrix([0, -100], [0, 1])": "marked -100",
        "log_confusion_matrix([[3, 4], [1, 2]], [[3, 4], [1, 2]])": "flatten both",
        "log_confusion_matrix(['a'], [0])": "list all names in labels",
        "log_confusion_matrix(matrix=[[1, 2]])": "a row and a column for each class",
        "log_table([[1, 2], [3]])": "one for each column",
        "log_table([])": "name its columns",
        "log_audio([0.5])": "need a sample_rate",
        "log_video(b'what')": "give its path",
        "log_html(None)": "give HTML as text",
        "watch('model')": "give a torch.nn.Module",
    }
    lines = place.python("\n".join([START, *(f"run.{call}; run.{call}" for call in cures)])).stderr
    for (call, cure), line in zip(cures.items(), lines.splitlines(), strict=True):
        assert f"{call.partition('(')[0]}: not logged: " in line
        assert cure in line
    assert (place.show()["files"], place.show()["state"]) == ([], "finished")


def test_arrays_tensors_and_frames_are_taken_as_they_are(place, comet):
    said = place.python(f"""
        import numpy as np, pandas as pd, torch
        {START}
        nan, inf = float("nan"), float("inf")
        values = torch.tensor([[2, nan], [2, inf]], dtype=torch.bfloat16, requires_grad=True)
        run.log_histogram(values.T, "tensor")
        run.log_histogram(pd.Series([2, None, 2], dtype="Int64"), "series")
        run.log_histogram(np.full(2**20 + 5, 2, np.float16), "large")
        logits = torch.tensor([[0, 1, -1], [2, 1, 0]], dtype=torch.bfloat16, requires_grad=True)
        run.log_confusion_matrix(pd.Series(["b", "c"]), logits, labels=np.array(["a", "b", "c"]))
        run.log_confusion_matrix([0, 5000, 7], list(torch.tensor([0, 7, 7])), "many", classes_max=2)
        frame = pd.DataFrame(dict(n=[1, 2], loss=[0.5, nan]), pd.Index(["x", "y"], name="id"))
        run.log_table(frame, "frame")
        run.log_table(dict(id=np.arange(1), score=values[0, :1]), "columns", columns=["score"])
        run.log_audio(np.array([-32768, 7], np.int16), "exact", sample_rate=16000)
        run.log_audio(torch.tensor([[4.0, -2.0]], requires_grad=True), "loud", sample_rate=8000.0)
        run.log_video(torch.tensor([0.0, 1.0]).view(2, 1, 1, 1).expand(2, 3, 5, 6), "film", fps=5)
        run.log_html(frame)
        """).stderr
    assert said == ""
    files = {name: file for (_, name, _), file in delivered(place, comet).items()}
    assert counts_of(files["tensor"]) == {bin_of(2): 2, 1549: 1}
    assert counts_of(files["series"]) == {bin_of(2): 2}
    assert counts_of(files["large"]) == {bin_of(2): 2**20 + 5}
    assert json.loads(files["confusion-matrix"])["matrix"] == [[0, 0, 0], [0, 1, 0], [1, 0, 0]]
    many = json.loads(files["many"])
    assert (many["labels"], many["matrix"]) == (["7", "5000"], [[1, 0], [1, 0]])
    assert rows_of(files["frame.csv"]) == [["id", "n", "loss"], ["x", "1", "0.5"], ["y", "2", ""]]
    assert rows_of(files["columns.csv"]) == [["score"], ["2.0"]]
    assert sound_of(files["exact"]) == (16000, 1, [-32768, 7])
    assert sound_of(files["loud"]) == (8000, 1, [32767, -16384])
    with PIL.Image.open(io.BytesIO(files["film"])) as film:
        assert (film.size, film.n_frames, film.info["duration"]) == ((6, 5), 2, 200)
        film.seek(1)
        assert film.convert("L").getpixel((0, 0)) == 255
    assert "<th>loss</th>" in comet[KEY].html


WATCHED = """
    import copy, json, pickle, torch, waypost
    from torch import nn

    def train(model, optimizer, steps, has_closure=False):
        norms = []
        def accumulate():
            optimizer.zero_grad()
            for _ in range(2):
                model(torch.randn(4, 3)).square().mean().backward()
            norms.append([*model.parameters()][2].grad.norm().item())
        for _ in range(steps):
            optimizer.step(accumulate) if has_closure else (accumulate(), optimizer.step())
        return norms

    def make():
        torch.manual_seed(1)
        model = nn.Sequential(nn.Linear(3, 3).requires_grad_(False), nn.Linear(3, 2, bias=False))
        return model, torch.optim.SGD(model.parameters(), 0.1, 0.9, nesterov=True, foreach=True)

    def start(key):
        return waypost.start(key=key, online=False, quiet=True, capture=False)

    plain, optimizer = make()
    report = {"norms": train(plain, optimizer, 6), "weights": plain[1].weight.norm().item()}

    # The program counts epochs, and so its checkpoint has a far lower step than the optimizer.
    run = start(KEY)
    model, optimizer = make()
    meeting = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=meeting, rank=0, world_size=1)
    wrapped = nn.parallel.DistributedDataParallel(model)
    run.watch(wrapped, every=3)
    train(wrapped, optimizer, 6)
    assert torch.equal(model[1].weight, plain[1].weight)
    assert run._log_count == 0
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        train(twin, torch.optim.SGD(twin.parameters(), 0.1), 3)
    run.log({"loss": 1}, step=1)
    with run.checkpoint(1) as folder:
        (folder / "state").touch()
    optimizer = torch.optim.Adam(model.parameters())
    run.end()
    run.log({"late": 1})
    train(model, optimizer, 7)

    run = start(KEY)
    run.resume()
    run.watch(model, every=3)
    report["resumed"] = train(model, optimizer, 2, has_closure=True)
    run.log({"loss": 2}, step=2)
    run.end()

    # A watch that goes on logging does not hide that the training has crashed.
    run = start("f" * 32)
    model, optimizer = make()
    run.watch(model, every=1)
    try:
        for step in range(9):
            train(model, optimizer, 1)
            run.log({"loss": 1 / (5 - step)}, step=step)
    except ZeroDivisionError:
        pass
    train(model, optimizer, 3)
    model[1].weight.grad.fill_(float("nan"))
    model[1].key = nn.Parameter(torch.ones(1))
    run.log_weights(model, 70, name="once")
    torch.distributed.destroy_process_group()
    print(json.dumps(report))
    """


def test_watch_logs_the_true_figures_and_changes_nothing(place, comet):
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}
    result = place.python(WATCHED, variables=variables)
    assert "not logged" not in result.stderr
    report = json.loads(result.stdout)
    series = {}
    for point in place.points():
        series.setdefault(point["name"], {})[point["step"]] = point["value"]
    assert series.pop("sys.optimizer_steps") == {1: 6}
    assert series.keys() == {"loss", "late", "weight_norm/1.weight", "gradient_norm/1.weight"}
    expected = {step: report["norms"][step - 1] for step in (1, 3, 6)}
    expected |= dict(zip((8, 9), report["resumed"], strict=True))
    assert series["gradient_norm/1.weight"] == pytest.approx(expected)
    assert series["weight_norm/1.weight"][6] == pytest.approx(report["weights"])
    assert (series["loss"], place.show()["state"]) == ({1: 1, 2: 2}, "finished")

    crashed = place.show(key="f" * 32)
    assert crashed["state"] == "failed"
    assert [one["name"] for one in crashed["files"] if one["step"] == 70] == [
        "weights/once/1.weight",
        "weights/once/1.key.json",
    ]

    files = delivered(place, comet)
    del files["model-element", "step-1/state", 1]
    names = ("weights/1.weight", "gradients/1.weight")
    assert files.keys() == {("histogram3d", name, step) for name in names for step in expected}
    assert {sum(counts_of(file).values()) for file in files.values()} == {6}
    assert comet[KEY].steps("gradient_norm/1.weight") == list(expected)


REQUEUED = """
    import itertools, torch, waypost

    def launch(key, how, every_step, kind, saved, end):
        run = waypost.start(key=key, online=False)
        model = torch.nn.Linear(2, 1, bias=False)
        optimizer = kind(model.parameters(), 0.1)
        if saved:
            run.resume() if how == "resume" else run.rewind(4 // every_step)
            optimizer.load_state_dict(saved)
        run.watch(model, every=2)
        for step in range(5 if saved else 1, end + 1):
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            if step % every_step == 0:
                run.log({"loss": 1}, step=step // every_step)
            if step == 4 and how == "own":
                saved = optimizer.state_dict()
            elif step == 4:
                with run.checkpoint(step // every_step) as folder:
                    torch.save(optimizer.state_dict(), folder / "state")
                    saved = torch.load(folder / "state")
        run.end()
        return saved

    for key, *case in CASES:
        kind = getattr(torch.optim, case.pop())
        launch(key, *case, kind, launch(key, *case, kind, None, 10), 8)
    """


def test_a_resume_sets_aside_the_norms_that_came_after_its_checkpoint(place):
    ways = [
        ("resume", 1, "SGD"),
        ("resume", 2, "SGD"),
        ("resume", 2, "Adam"),
        ("rewind", 1, "Adam"),
    ]
    cases = [(str(index) * 32, *way) for index, way in enumerate(ways)]
    place.python(REQUEUED.replace("CASES", repr(cases)), variables={"OMP_NUM_THREADS": 1})
    for key, *_ in cases:
        norms = [one for one in place.points(key=key) if one["name"] == "weight_norm/weight"]
        assert [one["step"] for one in norms] == [1, 2, 4, 5, 6, 8]
        shown = {one["name"]: one["count"] for one in place.show(key=key)["metrics"]}
        assert shown["gradient_norm/weight"] == 6


def test_a_rewind_by_epochs_hides_no_norm_of_an_optimizer_without_a_count(place):
    expected = {"1" * 32: [1, 2, 4, 5, 6, 8], "2" * 32: [1, 2, 4, 6, 8, 10, 11, 12, 14]}
    cases = [(key, "own", int(key[0]), "SGD") for key in expected]
    place.python(REQUEUED.replace("CASES", repr(cases)), variables={"OMP_NUM_THREADS": 1})
    for key, steps in expected.items():
        norms = [one for one in place.points(key=key) if one["name"] == "weight_norm/weight"]
        assert [one["step"] for one in norms] == steps


def test_no_class_gets_another_s_label_and_eight_bits_are_as_loud_as_sixteen(place):
    said = place.python("""
        import numpy as np, waypost
        run = waypost.start(key=KEY, online=False)
        run.log_confusion_matrix([1, 2], [1, 1], labels=["negative", "positive"])
        run.log_audio(np.array([128, 0, 255], np.uint8), "bytes", sample_rate=8000)
        """).stderr
    assert "class 2 has no label" in said
    assert sound_of(place.file("bytes")) == (8000, 1, [0, -32768, 32512])


def test_the_command_takes_a_file_s_type(place, comet):
    (place.folder / "beep.wav").write_bytes(b"sound")
    (place.folder / "note.html").write_text("<b>é</b>")
    log = ["log", "--key", KEY, "--offline"]
    place.waypost(*log, "--step", 4, "--file", "beep.wav", "--type", "audio")
    place.waypost(*log, "--file", "note.html", "--type", "html")
    assert "add --file" in place.waypost(*log, "--type", "audio", "loss=1", status=2).stderr
    assert delivered(place, comet) == {("audio", "beep.wav", 4): b"sound"}
    assert comet[KEY].html == "<b>é</b>"
