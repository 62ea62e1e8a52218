"""A batch made of one `gymnasium.vector.VectorEnv`, in any of its autoreset modes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from env_service.adapters.gymnasium.masking import MASK_METHOD, MaskReader
from env_service.adapters.gymnasium.single import as_frame, as_reward
from env_service.base import AutoresetBatch
from stepwire.core.arrays import Array, Batch, Integers
from stepwire.core.description import Description
from stepwire.core.masks import RESET_MASK
from stepwire.core.outcome import INTERRUPTED, MASK_KEY, Endings, Info, Outcome, ending_reasons
from stepwire.core.resets import SEEDS, VERBATIM, check_kept, own_options

AnyVectorEnv = VectorEnv[Any, Any, Any]


class VectorEnvBatch(AutoresetBatch):
    """Presents a `VectorEnv` as a batch that restarts each copy in the step that ends it.

    In next-step mode, a step that only restarts a copy runs no action, so it is an interruption.
    A reset may ask for the environment's own mode instead.
    """

    def __init__(
        self, env: AnyVectorEnv, description: Description, with_info: bool, render_mode: str
    ) -> None:
        super().__init__(env.num_envs, render_mode)
        self._env, self._description, self._with_info = env, description, with_info
        self._mode, self._layout = autoreset_mode(env), description.observations
        self._verbatim: str | None = None
        self._restarting = np.zeros(env.num_envs, bool)
        self._reader, self._mask_method = MaskReader(description), mask_method(env)
        self._last = Outcome(())

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        self._verbatim, it = options.get(VERBATIM), self._description
        self._layout = it.verbatim_observations if self._verbatim else it.observations
        return self._restart(copies, options.get(SEEDS, seed), own_options(options))

    def _restart(self, copies: Integers, seed: Any, options: Info) -> Outcome:
        self._restarting[copies] = False
        if len(copies) == self.count:
            self._last = self._outcome(*self._env.reset(seed=seed, options=options or None))
            return self._last
        before, kept = self._last, ~np.isin(np.arange(self.count), copies)
        if not len(copies):
            return Outcome(before.observations, masks=before.masks)
        after = self._outcome(*self._env.reset(seed=seed, options=options | {RESET_MASK: ~kept}))
        check_kept(before.observations, after.observations, kept)
        if after.masks is None and before.masks is not None:
            after.masks = np.ones_like(before.masks)
        if after.masks is not None:
            after.masks[kept] = True if before.masks is None else before.masks[kept]
        self._last = after
        return after

    def step(self, actions: Batch) -> Outcome:
        unpacked = self._description.accepted_actions.unpack(actions)
        observations, rewards, terminated, truncated, info = self._env.step(unpacked)
        outcome = self._last = self._outcome(observations, info)
        rewards = np.array(rewards, float).reshape(self.count)
        as_reward(rewards.sum(), finite=not self._verbatim)
        reasons = ending_reasons(np.array(terminated, bool), np.array(truncated, bool))
        reasons = reasons.reshape(self.count)
        waits = self._verbatim not in (None, AutoresetMode.SAME_STEP.value)
        if self._mode is AutoresetMode.NEXT_STEP and not waits:
            ended = reasons != 0
            reasons[self._restarting] = INTERRUPTED
            self._restarting = ended
        if self.render_mode and self._mode is AutoresetMode.DISABLED:
            self.keep_final_frame(np.flatnonzero(reasons))
        if reasons.any():
            endings = self._endings(outcome, reasons, info)
            if self._mode is AutoresetMode.DISABLED and not waits:
                others = {copy: each for copy, each in outcome.infos.items() if not reasons[copy]}
                outcome = self._restart(endings.copies, None, {})
                outcome.infos |= others
            outcome.endings = endings
        if outcome.masks is not None:
            outcome.masks[reasons != 0 if waits else self._restarting] = True
        outcome.rewards = rewards
        return outcome

    def render(self) -> Array | str:
        frames: Any = self._env.render()
        return as_frame(frames[0], self.render_mode)

    def render_others(self) -> Sequence[Array | str]:
        frames: Any = self._env.render()
        return [as_frame(frame, self.render_mode) for frame in frames[1:]]

    def close(self) -> None:
        self._env.close()

    def _outcome(self, observations: Any, info: Info) -> Outcome:
        batch = self._layout.pack(observations, self.count)
        given = self._given_masks(info, self._mask_method)
        return Outcome(batch, masks=self._reader.batch(given, batch), infos=self._infos(info))

    def _endings(self, outcome: Outcome, reasons: Any, info: Info) -> Endings:
        copies, layout = np.flatnonzero(reasons), self._layout
        if self._mode is AutoresetMode.SAME_STEP:
            finals = layout.stack([layout.split(info["final_obs"][copy]) for copy in copies])
            info = info.get("final_info", {})
            given = self._given_masks(info, None)
            masks = self._reader.batch(None if given is None else given[copies], finals)
        else:
            finals = [array[copies] for array in outcome.observations]
            masks = None if outcome.masks is None else outcome.masks[copies]
        infos = {copy: each for copy, each in self._infos(info).items() if reasons[copy]}
        return Endings(copies, reasons[copies], finals, masks, infos)

    def _given_masks(self, info: Info, method: Callable[[], Sequence[Any]] | None) -> Array | None:
        """Each copy's mask, from the info or else the method. One that has none allows all."""
        given, present = info.get(MASK_KEY), info.get(f"_{MASK_KEY}", True)
        if given is None and not method:
            return None
        if isinstance(given, tuple):  # a batch for each part of an action
            given = np.hstack(given)
        if isinstance(given, np.ndarray) and given.dtype != object and np.all(present):
            return given.reshape(self.count, -1)
        own = {MASK_KEY: given, f"_{MASK_KEY}": np.broadcast_to(present, self.count)}
        rows = [_info_of(own, copy).get(MASK_KEY) for copy in range(self.count)]
        if method and (asked := method()) is not None:
            rows = [each if row is None else row for row, each in zip(rows, asked, strict=True)]
        everything = np.ones(self._description.mask_width, bool)
        return np.array([everything if row is None else self._reader.row(row) for row in rows])

    def _infos(self, info: Info) -> dict[int, Info]:
        if not self._with_info:
            return {}
        own = {key: value for key, value in info.items() if key not in ("final_obs", "final_info")}
        rows = (_info_of(own, copy) for copy in range(self.count))
        return {copy: row for copy, row in enumerate(rows) if row}


def autoreset_mode(env: AnyVectorEnv) -> AutoresetMode:
    """Its mode. One copy in next-step mode counts as having none, as a reset restarts it alone."""
    mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    return AutoresetMode.DISABLED if mode is AutoresetMode.NEXT_STEP and env.num_envs == 1 else mode


def mask_method(env: AnyVectorEnv) -> Callable[[], Sequence[Any]] | None:
    """The method that gives every copy's mask: the batch's own, or that of each copy in it."""
    inner = env.unwrapped
    if own := getattr(env, MASK_METHOD, None) or getattr(inner, MASK_METHOD, None):
        return own
    if not isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        return None
    each_has_one = all(inner.call("has_wrapper_attr", MASK_METHOD))
    return partial(inner.call, MASK_METHOD) if each_has_one else None


def _info_of(info: Info, copy: int) -> Info:
    """One copy's share of a vector info, in which "_key" marks the copies that have "key"."""
    row = {}
    for key, value in info.items():
        if str(key).startswith("_") or (f"_{key}" in info and not info[f"_{key}"][copy]):
            continue
        if isinstance(value, dict):
            row[key] = _info_of(value, copy)
        else:
            row[key] = value[copy] if isinstance(value, np.ndarray | list) else value
    return row
