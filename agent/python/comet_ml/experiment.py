"""The module from which programs import the SDK's base class, usually for type annotations."""

from comet_ml._experiment import CometExperiment

BaseExperiment = CometExperiment

__all__ = ["BaseExperiment", "CometExperiment"]
