#!/bin/sh
# Run this inside, where the store is. Its argument is the stick's folder.
set -eu
stick=$1

# The receipt of the last trip tells the store what Comet already has.
if [ -e "$stick/runs.receipt" ]; then
  waypost import "$stick/runs.receipt"
fi
waypost bundle --unsent -o "$stick/runs.bundle"
