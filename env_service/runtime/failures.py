"""Keeps one environment's failure from becoming the service's."""

from stepwire.core.process import log
from stepwire.errors import EnvironmentFailedError, StepwireError


def environment_failure(name: str, doing: str, error: BaseException) -> EnvironmentFailedError:
    """The client gets one sentence. The traceback goes to the service's own log."""
    log.error("%s failed while %s", name, doing, exc_info=error)
    return EnvironmentFailedError(f"{name} failed while {doing}: {cause_of(error)}")


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, StepwireError) else f"{type(error).__name__}: {error}"
