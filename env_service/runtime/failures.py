"""Turns an exception in an environment into an error for its client."""

from stepwire.core.process import log
from stepwire.errors import EnvironmentFailedError, StepwireError


def environment_failure(name: str, doing: str, error: BaseException) -> EnvironmentFailedError:
    """A one-sentence error for the client. The traceback goes to the service's log."""
    log.error("%s failed while %s", name, doing, exc_info=error)
    return EnvironmentFailedError(f"{name} failed while {doing}: {cause_of(error)}")


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, StepwireError) else f"{type(error).__name__}: {error}"
