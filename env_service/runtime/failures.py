"""Turns an exception in an environment into an error for its client."""

from collections.abc import Iterator
from contextlib import contextmanager

from stepwire.core.process import log
from stepwire.core.tracebacks import users_frames, users_traceback
from stepwire.errors import EnvironmentFailedError, StepwireError


def environment_failure(name: str, doing: str, error: BaseException) -> EnvironmentFailedError:
    """A one-sentence error for the client. The environment's own traceback goes to the log."""
    failure = EnvironmentFailedError(f"{name} failed while {doing}: {cause_of(error)}")
    log_failure(failure, error)
    error.__traceback__ = users_frames(error)
    return failure


@contextmanager
def being_made(name: str) -> Iterator[None]:
    try:
        yield
    except StepwireError:
        raise
    except (Exception, SystemExit) as error:
        raise environment_failure(name, "being made", error) from error


def log_failure(failure: StepwireError, cause: BaseException) -> None:
    facts = {"message": str(failure), "traceback": users_traceback(cause)}
    log.error("%s", "\n".join(filter(None, facts.values())), extra={"facts": facts})


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, StepwireError) else f"{type(error).__name__}: {error}"
