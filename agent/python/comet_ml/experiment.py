"""Where programs find the base class, for their annotations."""

from comet_ml._experiment import CometExperiment

BaseExperiment = CometExperiment

__all__ = ["BaseExperiment", "CometExperiment"]
