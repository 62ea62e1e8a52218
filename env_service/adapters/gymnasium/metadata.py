"""What a Gymnasium environment shows of itself, and may declare as `metadata["stepwire"]`."""

from collections.abc import Iterator
from copy import copy
from types import SimpleNamespace
from typing import Annotated, Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from pydantic import Field

from env_service.adapters.gymnasium.masking import MASK_METHOD
from env_service.adapters.gymnasium.single import Env
from env_service.adapters.gymnasium.toy_text import has_table
from env_service.adapters.gymnasium.vector import AnyVectorEnv, autoreset_mode, mask_method
from stepwire.core.arrays import Array
from stepwire.core.description import Description, Device, Spec
from stepwire.core.masks import observation_mask_leaves
from stepwire.core.outcome import MASK_KEY
from stepwire.core.spaces import Layout, Space
from stepwire.core.validation import Fields
from stepwire.errors import EnvironmentFailedError, InvalidInputError

MAX_COPIES = 4096
_MIN_TIMEOUT_PERIODS = 3
_LOCAL_KEYS = "stepwire", "autoreset_mode", "jax", "torch"
"""Metadata that is not true of the environment as a client has it."""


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


def describe(env: Env | AnyVectorEnv, metadata: EnvMetadata) -> Description:
    if isinstance(env, VectorEnv):
        observed, actions = env.single_observation_space, env.single_action_space
        time_limit = (env.spec and env.spec.max_episode_steps) or 0
        max_copies, has_method = env.num_envs, bool(mask_method(env))
        modes = {AutoresetMode.SAME_STEP, autoreset_mode(env)}
    else:
        observed, actions = env.observation_space, env.action_space
        time_limit = min(_time_limits(env), default=0)
        max_copies = 1 if metadata.exclusive else MAX_COPIES
        has_method = env.has_wrapper_attr(MASK_METHOD)
        modes = set() if metadata.device else set(AutoresetMode)
    spec = env.spec
    return Description(
        observed,
        actions,
        discount=metadata.discount,
        time_limit=time_limit,
        max_copies=max_copies,
        fixed_copies=isinstance(env, VectorEnv),
        exclusive=metadata.exclusive,
        step_seconds=metadata.step_seconds or metadata.control_period,
        has_masks=has_method or _gives_masks(env, observed, metadata),
        has_model=not isinstance(env, VectorEnv) and has_table(env),
        device=metadata.timing(),
        autoreset_modes=sorted(mode.value for mode in modes),
        unbounded_actions=not metadata.exclusive,  # else it may be real
        metadata={key: value for key, value in env.metadata.items() if key not in _LOCAL_KEYS},
        spec=Spec(spec.id, spec.reward_threshold, spec.nondeterministic) if spec else None,
    )


def _time_limits(env: Env) -> Iterator[int]:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            # Only its spec shows its limit, and it has no spec unless what it wraps has one.
            wrapper: Any = copy(env)
            wrapper.env = SimpleNamespace(spec=EnvSpec("Wrapped-v0"))
            yield wrapper.spec.max_episode_steps
        env = env.env


def _gives_masks(env: Env | AnyVectorEnv, space: Space, metadata: EnvMetadata) -> bool:
    if observation_mask_leaves(Layout(space, "observation")):
        return True
    if metadata.exclusive:  # it may be real, so it is not reset just to see its info
        return False
    result = env.reset()
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvironmentFailedError("reset must return (observation, info), as in Gymnasium")
    return result[1].get(MASK_KEY) is not None
