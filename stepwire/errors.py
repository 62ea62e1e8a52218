"""Failures that a person can act on. A client raises the same class as its server did."""

from collections.abc import Iterable
from difflib import get_close_matches


class StepwireError(Exception):
    """A failure whose message names the cause. `status` is its gRPC status code."""

    status = "UNKNOWN"


class InvalidInputError(StepwireError, ValueError):
    """An option, setting, file or action is wrong."""

    status = "INVALID_ARGUMENT"


class NotFoundError(StepwireError):
    """There is no such environment, session or run."""

    status = "NOT_FOUND"


class NotReadyError(StepwireError):
    """The request does not fit the present state, like a step before a reset."""

    status = "FAILED_PRECONDITION"


class LimitError(StepwireError):
    """A request is past a stated limit, or the service is full."""

    status = "RESOURCE_EXHAUSTED"


class RefusedError(StepwireError):
    """The token is missing or wrong."""

    status = "UNAUTHENTICATED"


class EnvironmentFailedError(StepwireError):
    """The environment raised, or broke the contract."""

    status = "INTERNAL"


class UnreachableError(StepwireError):
    """The service cannot be reached."""

    status = "UNAVAILABLE"


class DeadlineError(StepwireError):
    """The service did not answer in time."""

    status = "DEADLINE_EXCEEDED"


def error_of(status: str, message: str, *notes: str) -> StepwireError:
    """An error that another process reported."""
    kinds = {kind.status: kind for kind in StepwireError.__subclasses__()}
    error = (kinds | {"UNKNOWN": StepwireError}).get(status, StepwireError)(message)
    for note in notes:
        error.add_note(note)
    return error


def parts_of(error: StepwireError) -> list[str]:
    """The arguments of `error_of`."""
    return [error.status, str(error), *getattr(error, "__notes__", ())]


def out_of_memory(error: MemoryError) -> str:
    return f"out of memory{f' ({error})' if str(error) else ''}; use fewer bins or copies"


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not among `known`, and suggest the nearest."""
    by_lower_case = {each.lower(): each for each in known}
    nearest = get_close_matches(name[:200].lower(), by_lower_case, n=1)
    names = list(by_lower_case.values())
    if nearest:
        advice = f"did you mean {by_lower_case[nearest[0]]!r}?"
    elif names:
        advice = f"choose from {', '.join(names[:20])}{', ...' if names[20:] else ''}"
    else:
        advice = "there are none"
    return f"unknown {kind} {name[:200]!r}; {advice}"
