#!/bin/sh
# Runs a torchtune recipe with Waypost's logger. The arguments are those of `tune run`.
exec tune run "$@" \
    metric_logger._component_=waypost.torchtune.WaypostLogger \
    metric_logger.project=demo \
    metric_logger.name=tuned \
    metric_logger.key="$(waypost key tuned)" \
    metric_logger.keep_checkpoints=True
