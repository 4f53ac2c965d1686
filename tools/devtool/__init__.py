"""The implementation of `tools/dev`. main.py parses the command line and calls the other modules.

This package runs on the host's Python, before any environment exists, so it needs only the standard
library of Python 3.7.
"""
