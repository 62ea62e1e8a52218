"""Copies that are one `gymnasium.vector.VectorEnv`, in any of its autoreset modes."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from env_service.adapters.single import as_frame, as_masks, as_reward
from env_service.world import Copies
from stepwire.arrays import Array, Batch, Flags
from stepwire.description import Description
from stepwire.outcome import INTERRUPTED, MASK_KEY, TERMINATED, TRUNCATED, Endings, Info, Outcome


class VectorCopies(Copies):
    """In next-step mode, the step that only restarts a copy is reported as an interruption.

    Its action does not run, so nothing may be learned from it.
    """

    def __init__(
        self, env: VectorEnv[Any, Any, Any], description: Description, with_info: bool
    ) -> None:
        self._env, self._description, self._with_info = env, description, with_info
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._restarting = np.zeros(env.num_envs, bool)

    def reset(self, seed: int | None, options: Info) -> Outcome:
        self._restarting[:] = False
        return self._view(*self._env.reset(seed=seed, options=options or None))

    def step(self, actions: Batch) -> Outcome:
        observations, rewards, terminated, truncated, info = self._env.step(
            self._description.actions.unpack(actions)
        )
        outcome = self._view(observations, info)
        rewards = np.array(rewards, float).reshape(self._env.num_envs)
        as_reward(rewards.sum())
        reasons = np.array(terminated, bool) * TERMINATED | np.array(truncated, bool) * TRUNCATED
        reasons = reasons.reshape(self._env.num_envs)
        if self._mode is AutoresetMode.NEXT_STEP:
            ended = reasons != 0
            reasons[self._restarting] = INTERRUPTED
            self._restarting = ended
        if reasons.any():
            endings = self._endings(outcome, reasons, info)
            if self._mode is AutoresetMode.DISABLED:
                outcome = self._restart(outcome, reasons != 0)
            outcome.endings = endings
        if outcome.masks is not None:
            outcome.masks[self._restarting] = True
        outcome.rewards = rewards
        return outcome

    def render(self) -> Array | str:
        frames: Any = self._env.render()
        return as_frame(frames[0])

    def close(self) -> None:
        self._env.close()

    def _view(self, observations: Any, info: Info) -> Outcome:
        batch = self._description.observations.pack(observations, self._env.num_envs)
        return Outcome(batch, masks=self._masks(info), infos=self._infos(info))

    def _endings(self, outcome: Outcome, reasons: Any, info: Info) -> Endings:
        copies, layout = np.flatnonzero(reasons), self._description.observations
        if self._mode is AutoresetMode.SAME_STEP:
            finals = layout.stack([layout.split(info["final_obs"][copy]) for copy in copies])
            info = info.get("final_info", {})
        else:
            finals = [array[copies] for array in outcome.observations]
        masks = self._masks(info)
        infos = {copy: each for copy, each in self._infos(info).items() if reasons[copy]}
        return Endings(
            copies, reasons[copies], finals, None if masks is None else masks[copies], infos
        )

    def _restart(self, outcome: Outcome, ended: Flags) -> Outcome:
        restarted = self._view(*self._env.reset(options={"reset_mask": ended}))
        if outcome.masks is not None and restarted.masks is not None:
            restarted.masks[~ended] = outcome.masks[~ended]
        restarted.infos |= {copy: info for copy, info in outcome.infos.items() if not ended[copy]}
        return restarted

    def _masks(self, info: Info) -> Flags | None:
        if not self._description.has_masks:
            return None
        shape = self._env.num_envs, self._description.mask_width
        return as_masks(info.get(MASK_KEY, np.ones(shape)), shape[0], self._description)

    def _infos(self, info: Info) -> dict[int, Info]:
        if not self._with_info:
            return {}
        own = {key: value for key, value in info.items() if key not in ("final_obs", "final_info")}
        rows = (_row(own, copy) for copy in range(self._env.num_envs))
        return {copy: row for copy, row in enumerate(rows) if row}


def _row(info: Info, copy: int) -> Info:
    """One copy's share of a vector info, in which "_key" marks the copies that have "key"."""
    row = {}
    for key, value in info.items():
        if key.startswith("_") or (f"_{key}" in info and not info[f"_{key}"][copy]):
            continue
        if isinstance(value, dict):
            row[key] = _row(value, copy)
        else:
            row[key] = value[copy] if isinstance(value, np.ndarray | list) else value
    return row
