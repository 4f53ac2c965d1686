"""The SDK's exceptions that programs catch, and one of Waypost's own."""

from typing import Any


class CometException(Exception):
    pass


class ExperimentNotFound(CometException):
    pass


class ExperimentAlreadyUploaded(CometException):
    pass


class InvalidExperimentMode(CometException):
    pass


class InvalidExperimentModeUnsupported(InvalidExperimentMode):
    pass


class InterruptedExperiment(KeyboardInterrupt):
    pass


class NotSupportedByWaypost(CometException, NotImplementedError):
    def __str__(self) -> str:
        what, *cure = self.args
        advice = cure[0] if cure else "use Comet's SDK for it, outside `waypost run`"
        return f"{what} is not supported by Waypost, which records offline; {advice}"


def __getattr__(name: str) -> Any:
    """The SDK's others, which stand for a server's answers: they can be caught, and never come."""
    if not name[0].isupper():
        raise AttributeError(name)
    return globals().setdefault(name, type(name, (CometException,), {"__module__": __name__}))
