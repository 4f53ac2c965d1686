"""TensorBoard's event files, written with TensorBoard's own classes."""

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

BEGAN = 1_700_000_000


def scalar(tag, step, value, time=None):
    event = Event(wall_time=time or BEGAN + step, step=step)
    event.summary.value.add(tag=tag, simple_value=value)
    return event


def write_events(file, events):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        writer = RecordWriter(stream)
        for event in [Event(wall_time=BEGAN, file_version="brain.Event:2"), *events]:
            writer.write(event.SerializeToString())
    return file
