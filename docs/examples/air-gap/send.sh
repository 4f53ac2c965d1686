#!/bin/sh
# Run this outside, on any machine that can reach Comet. Its argument is the stick's folder.
set -eu
stick=$1

waypost upload "$stick/runs.bundle" --receipt "$stick/runs.receipt"
