"""The values of the test flags, for the Python tests.

tests/flags.json defines the flags, and tools/devtool/flags.py interprets them. Importing this
module ends the process with a message if a flag is misspelled.
"""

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
