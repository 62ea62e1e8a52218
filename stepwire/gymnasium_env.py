"""A served environment as Gymnasium's `Env` and `VectorEnv`."""

import weakref
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from stepwire.client.managed_session import ManagedSession
from stepwire.client.service import Service
from stepwire.core.arrays import Array, Flags, highest
from stepwire.core.description import Description
from stepwire.core.masks import observation_mask_leaves, reset_mask
from stepwire.core.outcome import (
    INTERRUPTED,
    MASK_KEY,
    TERMINATED,
    TRUNCATED,
    Endings,
    Info,
    Outcome,
)
from stepwire.errors import NotReadyError


def make(
    name: str, /, at: str | None = None, *, render_mode: str | None = None, **options: Any
) -> "ServedEnv":
    """One copy of the environment `name`, from the service `at` HOST:PORT or a private one."""
    return ServedEnv(ManagedSession(Service.connect(at), name, options, 1, render_mode))


def make_vec(
    name: str,
    /,
    copies: int,
    at: str | None = None,
    *,
    render_mode: str | None = None,
    **options: Any,
) -> "ServedVectorEnv":
    """Many copies, stepped with one message. An ended copy restarts in the same step."""
    return ServedVectorEnv(ManagedSession(Service.connect(at), name, options, copies, render_mode))


class ServedEnv(gymnasium.Env[Any, Any]):
    """Info may gain `action_mask`, `applied_action`, `interrupted` and `late_rewards`.

    An interrupted episode is reported as truncated.
    """

    def __init__(self, lease: ManagedSession) -> None:
        self._lease, self.description = lease, lease.session.description
        self.render_mode = lease.render_mode
        self.metadata = {"render_modes": list(self.description.render_modes), "render_fps": 10}
        self.observation_space = self.description.observation_space
        self.action_space = self.description.action_space
        self._restart: Outcome | None = None
        self._release = weakref.finalize(self, lease.close)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        # The service restarted the copy when its episode ended; a plain reset takes that start.
        outcome, self._restart = self._restart, None
        plain = seed is None and not options
        if not (plain and outcome) or self.description.halts(outcome.endings):
            outcome = self._lease.reset(seed, options)
        return self._view(outcome)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._restart:
            raise NotReadyError("the episode has ended; reset the environment")
        outcome = self._lease.step(action)
        observation, info = self._view(outcome.endings or outcome)
        reason = int(outcome.endings.reasons[0]) if outcome.endings else 0
        info |= self._lease.late_rewards(outcome)
        if reason:
            self._restart = outcome
        if reason & INTERRUPTED:
            info["interrupted"] = True
        if outcome.overrides:
            info["applied_action"] = self.description.actions.unstack(outcome.overrides.actions)[0]
        truncated = bool(reason & (TRUNCATED | INTERRUPTED))
        reward = float(self._lease.session.rget()[0])
        return observation, reward, bool(reason & TERMINATED), truncated, info

    def render(self) -> Any:
        return self._lease.session.render(final=bool(self._restart)) if self.render_mode else None

    def close(self) -> None:
        self._release()

    def _view(self, view: Outcome | Endings) -> tuple[Any, Info]:
        info = _as_given(view.infos.get(0, {}))
        if view.masks is not None and _gains_masks(view, view.masks, self.description):
            info[MASK_KEY] = view.masks[0].astype(np.int8)
        return self.description.observations.unstack(view.observations)[0], info


class ServedVectorEnv(VectorEnv[Any, Any, Any]):
    """Behaves as `SyncVectorEnv` does in same-step autoreset mode. Info is as in `ServedEnv`."""

    def __init__(self, lease: ManagedSession) -> None:
        self._lease, self.description = lease, lease.session.description
        self.render_mode = lease.render_mode
        self.metadata = {"render_modes": list(self.description.render_modes), "render_fps": 10}
        self.num_envs = lease.session.copies
        self.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP
        self.single_observation_space = self.description.observation_space
        self.single_action_space = self.description.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._release = weakref.finalize(self, lease.close)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        outcome = self._lease.reset(seed, options)
        observations, infos = self._view(outcome)
        if MASK_KEY in infos:
            infos[f"_{MASK_KEY}"] &= reset_mask(options or {}, self.num_envs)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Array, Flags, Flags, Info]:
        outcome = self._lease.step(actions)
        rewards, late = self._lease.session.rget().array(), self._lease.late_rewards(outcome)
        halted = self.description.halts(outcome.endings)
        observations, infos = self._view(self._lease.reset(None, None) if halted else outcome)
        infos |= late
        reasons = np.zeros(self.num_envs, np.uint8)
        if endings := outcome.endings:
            reasons[endings.copies] = endings.reasons
            infos |= self._final_infos(endings, reasons != 0)
            for copy in endings.by(INTERRUPTED) if highest(endings.reasons) == INTERRUPTED else ():
                self._add_info(infos, {"interrupted": True}, copy)
        if overrides := outcome.overrides:
            applied = self.description.actions.unstack(overrides.actions)
            for copy, action in zip(overrides.copies, applied, strict=True):
                self._add_info(infos, {"applied_action": action}, copy)
        terminated, truncated = (reasons & TERMINATED).view(bool), reasons >= TRUNCATED
        return observations, rewards, terminated, truncated, infos

    def render(self) -> Any:
        """A frame of the first copy alone."""
        return (self._lease.session.render(),) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._release()

    def _view(self, outcome: Outcome) -> tuple[Any, Info]:
        observations = self.description.observations.unpack(outcome.observations)
        return observations, self._merge(outcome, None)

    def _final_infos(self, endings: Endings, ended: Flags) -> Info:
        finals = np.empty(self.num_envs, object)
        values = self.description.observations.unstack(endings.observations)
        finals[ended] = np.fromiter(values, object, len(values))
        return {
            "final_obs": finals,
            "_final_obs": ended,
            "final_info": self._merge(endings, ended),
            "_final_info": ended,
        }

    def _merge(self, view: Outcome | Endings, present: Flags | None) -> Info:
        """The info of the copies that are `present`, or of all, as one dict of arrays."""
        infos: Info = {}
        for copy, info in sorted(view.infos.items()):
            self._add_info(infos, _as_given(info), copy)
        if view.masks is not None and _gains_masks(view, view.masks, self.description):
            present = np.ones(self.num_envs, bool) if present is None else present
            masks = np.zeros((self.num_envs, view.masks.shape[1]), np.int8)
            masks[present] = view.masks
            infos |= {MASK_KEY: masks, f"_{MASK_KEY}": present}
        return infos


def _gains_masks(view: Outcome | Endings, masks: Flags, description: Description) -> bool:
    """Whether the masks say something that neither the info nor the observations do."""
    if any(MASK_KEY in info for info in view.infos.values()):
        return False
    due = description.has_masks or not masks.all()
    return due and not observation_mask_leaves(description.observations)


def _as_given(info: Info) -> Info:
    """The wire makes lists of tuples, but `Space.sample` takes a nested mask only as tuples."""
    return info | {MASK_KEY: _tuples(info[MASK_KEY])} if MASK_KEY in info else info


def _tuples(mask: Any) -> Any:
    if isinstance(mask, dict):
        return {key: _tuples(part) for key, part in mask.items()}
    nested = isinstance(mask, list) and not all(map(np.isscalar, mask))
    return tuple(map(_tuples, mask)) if nested else mask
