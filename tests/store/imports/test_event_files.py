"""TensorBoard's event files."""

import struct

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import masked_crc32c
from tensorboard.util.tensor_util import make_tensor_proto

from rigs.event_files import BEGAN, scalar, write_events
from rigs.place import flip_bit


def losses(first, last):
    return [scalar("loss", step, step / 2) for step in range(first, last + 1)]


def points(first, last):
    return [("loss", step, step / 2) for step in range(first, last + 1)]


def test_what_pytorch_writes_is_what_tensorboard_reads(place):
    place.python("""
        import torch
        from torch.utils.tensorboard import SummaryWriter
        with SummaryWriter("runs/first") as writer:
            for step in (0, 1, 1, 2**40):
                writer.add_scalar("train/loss", 0.1 * step, step)
            writer.add_scalar("exact", 0.1, 5, new_style=True, double_precision=True)
            writer.add_text("note", "hello", 1)
            writer.add_histogram("weights", torch.arange(9.0), 1)
            settings = {"lr": 0.01, "layers": 4, "optimizer": "adam", "amp": True}
            writer.add_hparams(settings, {"best": 2.0}, run_name=".")
        """)
    said = place.waypost("import", "runs", "--project", "old", "--tag", "tb").stderr
    assert "left out 2 tags with no scalars" in said
    shown = place.only()
    assert (shown["name"], shown["project"], shown["tags"]) == ("runs/first", "old", ["tb"])
    assert shown["params"] == {"lr": 0.01, "layers": 4, "optimizer": "adam", "amp": True}
    ours = place.points(key=shown["key"])
    theirs = EventAccumulator(str(place.folder / "runs" / "first"), purge_orphaned_data=False)
    for tag in ("train/loss", "best"):
        assert [(one["step"], one["value"], one["time"]) for one in ours if one["name"] == tag] == [
            (one.step, one.value, pytest.approx(one.wall_time * 1000, abs=1))
            for one in theirs.Reload().Scalars(tag)
        ]
    assert [one["value"] for one in ours if one["name"] == "exact"] == [0.1]


def test_tensors_of_every_real_type(place, imported):
    numbers = [np.float32(-1.5), np.float64(0.1), np.int8(-3), np.int16(-300), np.int32(-70_000)]
    numbers += [np.int64(-(2**40)), np.uint8(200), np.uint16(60_000), np.bool_(True)]
    event = Event(wall_time=BEGAN, step=1)
    expected = {}
    for number in numbers:
        for form, tensor in (
            ("list", make_tensor_proto(number)),
            (
                "bytes",
                {"dtype": make_tensor_proto(number).dtype, "tensor_content": number.tobytes()},
            ),
        ):
            event.summary.value.add(tag=f"{number.dtype} {form}", tensor=tensor)
            expected[f"{number.dtype} {form}"] = float(number)
    for tag, dtype, bits, value in (
        ("half", "DT_HALF", 0xC100, -2.5),
        ("tiny half", "DT_HALF", 1, 2**-24),
        ("half NaN", "DT_HALF", 0x7E00, "NaN"),
        ("bf16", "DT_BFLOAT16", 0x3FC0, 1.5),
    ):
        event.summary.value.add(tag=tag, tensor={"dtype": dtype, "half_val": [bits]})
        expected[tag] = value
    event.summary.value.add(tag="vector", tensor=make_tensor_proto([1.0, 2.0]))
    found = imported(write_events(place.folder / "events", [event]))
    assert {name: value for name, _, value in found} == expected


def test_a_tail_torn_anywhere_loses_only_that_event_until_the_next_import(place, imported):
    file = write_events(place.folder / "events", losses(1, 3))
    whole = file.read_bytes()
    last = len(write_events(place.folder / "shorter", losses(1, 2)).read_bytes())
    for tail in (whole[last : last + 5], whole[last : last + 20], whole[last:-1], bytes(4096)):
        assert imported(whole[:last] + tail) == points(1, 2)
        assert f"incomplete from byte {last}" in imported.stderr
    assert (imported(file), imported.stderr, len(place.keys())) == (points(1, 3), "", 1)


@pytest.mark.parametrize("offset", [2, 20], ids=["length", "data"])
def test_damage_in_the_middle_is_named_and_the_rest_is_read(place, imported, offset):
    start = len(write_events(place.folder / "events", losses(1, 2)).read_bytes())
    file = write_events(place.folder / "events", losses(1, 5))
    flip_bit(file, start + offset)
    assert imported(file, status=1) == points(1, 2) + points(4, 5)
    assert f"damaged at byte {start}" in imported.stderr


def test_the_files_of_one_folder_are_the_launches_of_one_experiment(place, imported):
    write_events(place.folder / "run" / "events.out.tfevents.1.host.123", losses(1, 4))
    imported(place.folder / "run")
    later = [scalar("loss", step, 9.0, time=BEGAN + 100) for step in (3, 4, 5)]
    second = write_events(place.folder / "run" / "events.out.tfevents.2.host.456", later)
    write_events(place.folder / "run" / "events.out.tfevents.3.host.789", [])
    expected = points(1, 2) + [("loss", step, 9) for step in (3, 4, 5)]
    assert imported(place.folder / "run") == imported(second) == expected
    assert [one["attempt"] for one in place.only()["attempts"]] == [1, 2]
    assert len(place.points("--all", key=imported.key)) == 7


def test_a_purge_sets_aside_what_the_launch_before_has_from_that_step(place, imported):
    write_events(place.folder / "run" / "events.out.tfevents.1", losses(1, 9))
    purge = Event(wall_time=BEGAN + 100, step=4, session_log={"status": "START"})
    later = [purge, scalar("loss", 4, 9.0, time=BEGAN + 100)]
    write_events(place.folder / "run" / "events.out.tfevents.2", later)
    assert imported(place.folder / "run") == [*points(1, 3), ("loss", 4, 9)]


def test_runs_with_only_hyperparameters_stay_apart(place):
    place.python("""
        from torch.utils.tensorboard import SummaryWriter
        for lr in (1, 2):
            with SummaryWriter(f"runs/{lr}") as writer:
                writer.add_hparams({"lr": lr}, {}, run_name=".")
        """)
    place.waypost("import", "runs")
    keys = place.keys()
    assert sorted(place.show(key=key)["params"]["lr"] for key in keys) == [1, 2]


def test_a_huge_length_is_no_reason_to_take_memory(place, imported):
    length = struct.pack("<Q", 2**62)
    whole = write_events(place.folder / "events", losses(1, 2)).read_bytes()
    assert imported(whole + length + struct.pack("<I", masked_crc32c(length))) == points(1, 2)
    assert "more than 16 MiB" in imported.stderr
