"""What a Gymnasium environment may declare about itself, as `metadata["stepwire"]`."""

from typing import Annotated, Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import Field

from stepwire.core.arrays import Array
from stepwire.core.description import Device
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError

_MIN_TIMEOUT_PERIODS = 3


class EnvMetadata(Fields):
    """Optional keys. Any of the last five makes it a device, as does `exclusive` with `stop()`."""

    discount: Annotated[float, Field(ge=0, le=1)] | None = None
    """The discount that learners use unless told otherwise."""
    step_seconds: Annotated[float, Field(gt=0)] | None = None
    """Roughly how long a step takes. Default budgets and batch sizes follow from it."""
    exclusive: bool = False
    """There is only one of it: one copy, in one session at a time. Every device is."""
    device: bool = False
    """It is real: it gets a watchdog and an operator, and its steps are recorded."""
    control_period: Annotated[float, Field(ge=0)] = 0.0
    """Steps start at least this many seconds apart."""
    command_timeout: Annotated[float, Field(gt=0)] = 0.5
    """`stop()` runs after this many seconds with no command: at least three control periods."""
    manual_reset: bool = False
    """When an episode ends it stops, and `reset()` may take as long as a person needs."""
    action_bounds: tuple[Any, Any] | None = None
    """(low, high) within its Box or Discrete space. An action beyond them is clamped."""

    @classmethod
    def of(cls, env: Any) -> Self:
        declared = cls.parse(env.metadata.get("stepwire", {}), "metadata key")
        real = declared.model_fields_set - {"discount", "step_seconds", "exclusive", "device"}
        stops = isinstance(env, gymnasium.Env) and env.has_wrapper_attr("stop")
        if declared.device or real or (declared.exclusive and stops):
            if not isinstance(env, gymnasium.Env):
                raise InvalidInputError("a device has one copy, so it must be a gymnasium.Env")
            return declared.model_copy(update={"device": True, "exclusive": True})
        return declared

    def timing(self) -> Device | None:
        timeout = max(self.command_timeout, _MIN_TIMEOUT_PERIODS * self.control_period)
        return Device(self.control_period, timeout, self.manual_reset) if self.device else None

    def bounds_in(self, space: spaces.Space[Any]) -> tuple[Array, Array] | None:
        """The bounds on actions, in the space's own shape and type."""
        if self.action_bounds is None:
            return None
        try:
            low, high = (np.full(space.shape or (), x, space.dtype) for x in self.action_bounds)
        except (TypeError, ValueError, OverflowError):
            raise InvalidInputError(f"action_bounds do not fit {space}") from None
        ordered = isinstance(space, spaces.Box | spaces.Discrete) and (low <= high).all()
        if not (ordered and space.contains(low) and space.contains(high)):
            raise InvalidInputError(f"action_bounds must be a low and a high within {space}")
        return low, high
