"""The values of the flags in `tests/flags.json`."""

import os

from devtool import flags

try:
    FLAGS = flags.read(os.environ)
except flags.FlagError as error:
    raise SystemExit(str(error)) from None

IS_FULL = FLAGS["WAYPOST_TEST_FULL"]
SANITIZER = None if FLAGS["WAYPOST_TEST_SANITIZER"] == "none" else FLAGS["WAYPOST_TEST_SANITIZER"]
FILESYSTEMS = [
    kind for kind in ("local", "network") if FLAGS["WAYPOST_TEST_FILESYSTEM"] in ("each", kind)
]
