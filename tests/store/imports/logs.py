"""Writes small logs, and reads back what a store made of them."""

import json

from rigs.event_files import BEGAN, scalar, write_events


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def table(*losses):
    return "step,loss\n" + "".join(f"{step},{loss}\n" for step, loss in enumerate(losses))


def write_launch(folder, number, losses, first_step=0, more=()):
    """The event file of a folder's launch with that number."""
    events = [
        scalar("loss", step, loss, time=BEGAN + 1000 * number + step)
        for step, loss in enumerate(losses, first_step)
    ]
    return write_events(folder / f"events.out.tfevents.{number}", [*events, *more])


def curves(place, metric="loss"):
    """The values of that metric, by the name of each experiment."""
    listed = json.loads(place.waypost("ls", "--json").stdout)
    found = {
        one["name"]: [p["value"] for p in place.points(key=one["key"]) if p["name"] == metric]
        for one in listed
    }
    assert len(found) == len(listed)
    return found
