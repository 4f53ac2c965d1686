"""Completion, in the shells themselves."""

import os
import pty
import select
import shutil

import pytest

from rigs.place import BUILD, KEY, PATIENCE

NAME = "my run $(touch made)"
SHELLS = {"bash": ["bash", "--norc", "-i"], "zsh": ["zsh", "-f", "-i"]}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_values_and_names(place, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    place.start(name=NAME, store=place.folder / "other").log({"loss": 7.0}, step=1).end()
    master, slave = pty.openpty()
    variables = {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}", "TERM": "xterm"}
    place.spawn(
        SHELLS[shell], variables, stdin=slave, stdout=slave, stderr=slave, start_new_session=True
    )
    os.close(slave)

    def enter(line, awaited):
        os.write(master, f"{line}\n".encode())
        seen = b""
        while awaited.encode() not in seen:
            assert select.select([master], [], [], PATIENCE)[0], seen
            seen += os.read(master, 4096)

    enter(f"source <(waypost completion {shell}); echo $((6 * 7))ready", "42ready")
    enter("waypost sho\t--store other my\t--js\t", f'"key":"{KEY}"')
    enter("waypost ls --store other --stat\tfini\t--sor\tlos\t--json", '"columns":{"loss":7}')
    enter(f"waypost export --store other {KEY[:4]}\t--format cs\t", "name,context,step")
    os.close(master)
    assert not (place.folder / "made").exists()
