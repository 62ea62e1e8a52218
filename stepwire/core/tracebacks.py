"""The part of a traceback that is in a user's own code."""

import traceback
from collections.abc import Callable
from functools import wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

from stepwire.errors import EnvironmentFailedError, StepwireError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_OURS = "stepwire.", "agent_service.", "env_service."
_WORLDS = "env_service.envs."  # a fault in a built-in world is that world's own
_CALLERS = "importlib.", "pkgutil.", "contextlib.", "gymnasium."


def users_frames(error: BaseException) -> TracebackType | None:
    """The frames after the last of ours, without those of the libraries that only called them."""
    theirs, frames = None, error.__traceback__
    while frames:
        module = f"{frames.tb_frame.f_globals.get('__name__')}."
        if module.startswith(_OURS) and not module.startswith(_WORLDS):
            theirs = None
        elif not (theirs or module.startswith(_CALLERS)):
            theirs = frames
        frames = frames.tb_next
    return theirs


def users_traceback(error: BaseException) -> str:
    """Those frames as Python prints them, or "". An error of ours carries them as its notes."""
    if isinstance(error, StepwireError):
        return "\n".join(getattr(error, "__notes__", ()))
    frames = users_frames(error)
    return "".join(traceback.format_exception(None, error, frames)).rstrip() if frames else ""


def hiding_our_frames(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a public function. If an environment fails, the frames that called it do not help."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except EnvironmentFailedError as error:
            error.__traceback__ = None
            raise

    return call


def with_users_traceback(ours: StepwireError, error: BaseException) -> StepwireError:
    """`ours`, with a note that shows where the user's code raised `error`."""
    if text := users_traceback(error):
        ours.add_note(text)
    return ours
