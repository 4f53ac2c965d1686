"""A disk that fails and loses power. faulty_disk.cpp says how."""

import contextlib
import shutil

from rigs.place import BUILD


class FaultyDisk:
    def __init__(self, folder):
        self.root = folder / "disk"
        self.store = self.root / "store"
        self._shadow = folder / "shadow"
        self._image = folder / "after-the-cut"
        self.root.mkdir(parents=True)
        self._shadow.mkdir()

    def variables(self, call=0, error=0, lasting=False, short=False):
        return {
            "LD_PRELOAD": str(BUILD / "tests" / "libfaulty_disk.so"),
            "DISK_ROOT": str(self.root),
            "DISK_SHADOW": str(self._shadow),
            "DISK_FAULT": f"{call} {error} {lasting:d} {short:d}",
            "WAYPOST_STORE": str(self.store),
        }

    @property
    def has_fired(self):
        return (self._shadow / "fired").exists()

    @property
    def call_count(self):
        return (self._shadow / "calls").stat().st_size

    @contextlib.contextmanager
    def outage(self, kind):
        (self._shadow / kind).touch()
        try:
            yield
        finally:
            (self._shadow / kind).unlink()

    def stores_after_power_cut(self):
        """Only synced bytes survive: first with only the synced names, then with all names."""
        for names_of in (self._synced_names, self._current_names):
            shutil.rmtree(self._image, ignore_errors=True)
            self._restore(self._image, self.root.stat().st_ino, self.root, names_of)
            yield self._image / "store"

    def _synced(self, inode):
        file = self._shadow / str(inode)
        return file.read_bytes() if file.exists() else b""

    def _synced_names(self, inode, _folder):
        return [line.split(" ", 2) for line in self._synced(inode).decode().splitlines()]

    def _current_names(self, _inode, folder):
        return [
            ("folder" if path.is_dir() else "file", path.stat().st_ino, path.name)
            for path in folder.iterdir()
        ]

    def _restore(self, target, inode, original, names_of):
        target.mkdir()
        for kind, child, name in names_of(inode, original):
            if kind == "folder":
                self._restore(target / name, child, original / name, names_of)
            else:
                (target / name).write_bytes(self._synced(child))
