"""The SDK's exceptions that programs catch, and `NotSupportedByWaypost`."""

from typing import Any


class CometException(Exception):
    """The base of the SDK's errors."""


class ExperimentNotFound(CometException):
    """The SDK's error for an unknown key, kept so that programs can catch it."""


class ExperimentAlreadyUploaded(CometException):
    """An experiment class was constructed with a key that is already taken."""


class InvalidExperimentMode(CometException):
    """The mode given to `start` does not fit the key, or lacks one."""


class InvalidExperimentModeUnsupported(InvalidExperimentMode):
    """The mode given to `start` is not `get`, `create` or `get_or_create`."""


class InterruptedExperiment(KeyboardInterrupt):
    """The SDK's signal that a run was stopped from Comet's page. It is never raised here."""


class NotSupportedByWaypost(CometException, NotImplementedError):
    """The call needs Comet's server. The arguments are its name and, optionally, what to do
    instead."""

    def __str__(self) -> str:
        what, *cure = self.args
        advice = cure[0] if cure else "use Comet's SDK for it, outside `waypost run`"
        return f"{what} is not supported by Waypost, which records offline; {advice}"


def __getattr__(name: str) -> Any:
    """Makes any other exception of the SDK on demand. Those stand for a server's answers, so they
    can be caught but are never raised."""
    if not name[0].isupper():
        raise AttributeError(name)
    return globals().setdefault(name, type(name, (CometException,), {"__module__": __name__}))
