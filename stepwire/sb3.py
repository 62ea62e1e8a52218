"""A served environment as Stable-Baselines3's `VecEnv`. It needs the extra `sb3`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from stepwire.client.service import Service
from stepwire.core import plugins
from stepwire.core.arrays import Array, Flags
from stepwire.core.masks import RESET_MASK
from stepwire.core.outcome import INTERRUPTED, TERMINATED, Info, Outcome
from stepwire.core.own import own_by_name
from stepwire.gymnasium_env.connection import Connection, metadata_of

plugins.need("stable_baselines3", "sb3")

from stable_baselines3.common.vec_env import VecEnv  # noqa: E402

_MASK_METHOD = "action_masks"


class ServedVecEnv(VecEnv):  # type: ignore[misc]
    """Many copies, stepped with one message, as `DummyVecEnv` would step them.

    It takes the arguments of `stepwire.make_vec`. The copies' own attributes and methods stay in
    the service, except for sb3-contrib's `action_masks`.
    """

    def __init__(
        self,
        name: str,
        /,
        copies: int,
        at: str | None = None,
        *,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        service, mode = Service.connect(at, own=own_by_name(name)), AutoresetMode.SAME_STEP
        self._remote = Connection(service, name, options, copies, render_mode, mode)
        self.description, self.render_mode = self._remote.description, render_mode
        super().__init__(copies, self.description.observation_space, self.description.action_space)
        self.metadata = metadata_of(self.description)
        self._masks: Flags | None = None
        self._seeds_due: Sequence[int] | None = None
        self._options_due: list[Info] | Info | None = None

    def seed(self, seed: int | None = None) -> Sequence[int]:
        self._seeds_due = seeds = super().seed(seed)
        return seeds

    def set_options(self, options: list[Info] | Info | None = None) -> None:
        self._options_due = options

    def reset(self) -> Any:
        seeds, options = self._seeds_due, self._options_due
        self._seeds_due = self._options_due = None
        outcome = self._remote.reset(seeds, None if isinstance(options, list) else options)
        for copy, own in enumerate(options if isinstance(options, list) else ()):
            infos, alone = outcome.infos, np.arange(self.num_envs) == copy
            outcome = self._remote.reset(seeds, own | {RESET_MASK: alone})
            outcome.infos = infos | outcome.infos
        self.reset_infos = [outcome.infos.get(copy, {}) for copy in range(self.num_envs)]
        return self._observe(outcome)

    def step_async(self, actions: Array) -> None:
        self._remote.send(actions)

    def step_wait(self) -> tuple[Any, Array, Flags, list[Info]]:
        outcome, rewards = self._remote.session.get(), self._remote.session.rget().array()
        endings, overrides = outcome.endings, outcome.overrides
        if self.description.halts(endings):
            outcome = self._remote.reset()
        infos = [outcome.infos.get(copy, {}) for copy in range(self.num_envs)]
        reasons = np.zeros(self.num_envs, np.uint8)
        if endings:
            reasons[endings.copies] = endings.reasons
            finals = self._remote.observations.unstack(endings.observations)
            for copy, final in zip(endings.copies.tolist(), finals, strict=True):
                self.reset_infos[copy] = infos[copy]
                infos[copy] = endings.infos.get(copy, {}) | {"terminal_observation": final}
        for info, reason in zip(infos, reasons.tolist(), strict=True):
            info["TimeLimit.truncated"] = bool(reason) and not reason & TERMINATED
            if reason == INTERRUPTED:
                info["interrupted"] = True
        if overrides:
            applied = self.description.actions.unstack(overrides.actions)
            for copy, action in zip(overrides.copies, applied, strict=True):
                infos[copy]["applied_action"] = action
        return self._observe(outcome), rewards.astype(np.float32), reasons != 0, infos

    def get_images(self) -> list[Any]:
        return self._remote.frames()

    def close(self) -> None:
        self._remote.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name == _MASK_METHOD and self.description.has_masks:
            return [lambda copy=copy: self._mask(copy) for copy in self._copies(indices)]
        if attr_name not in ("render_mode", "metadata", "observation_space", "action_space"):
            raise _in_the_service(attr_name)
        return [getattr(self, attr_name)] * len(self._copies(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise _in_the_service(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * len(self._copies(indices))

    def _observe(self, outcome: Outcome) -> Any:
        self._masks = outcome.masks
        return self._remote.batched(outcome)

    def _mask(self, copy: int) -> Flags:
        everything = np.ones(self.description.mask_width, bool)
        return everything if self._masks is None else self._masks[copy]

    def _copies(self, indices: Any) -> Array:
        return np.arange(self.num_envs) if indices is None else np.ravel(indices)


def _in_the_service(name: str) -> AttributeError:
    return AttributeError(f"{name} cannot be reached: the copies are in the service")
