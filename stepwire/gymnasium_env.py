"""A served environment as Gymnasium's `Env` and `VectorEnv`."""

import weakref
from contextlib import ExitStack
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from stepwire.client.service import Options, Service
from stepwire.core.arrays import Array, Flags, highest
from stepwire.core.masks import RESET_MASK, observation_mask_leaves, reset_mask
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
    return ServedEnv(Service.connect(at), name, options, render_mode)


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
    return ServedVectorEnv(Service.connect(at), name, options, copies, render_mode)


class _SessionOwner:
    """Owns a service and a session on it. If a failure closes the session, a reset reopens it."""

    def __init__(
        self, service: Service, name: str, options: Options, copies: int, render_mode: str | None
    ) -> None:
        with ExitStack() as stack:
            stack.enter_context(service)
            chosen = name, service.read_files(name, options), copies
            self._open = partial(service.open, *chosen, with_info=True, render_mode=render_mode)
            self._session_scope = stack.enter_context(ExitStack())
            self._session = self._session_scope.enter_context(self._open())
            self._release = weakref.finalize(self, stack.pop_all().close)
        self.description, self.render_mode = self._session.description, render_mode
        self.metadata = {"render_modes": list(self.description.render_modes), "render_fps": 10}

    def _reset(self, seed: int | None, options: Info | None) -> Outcome:
        """Reset the session, and wait for as long as an operator holds a device stopped."""
        if options and RESET_MASK in options:
            options = options | {RESET_MASK: reset_mask(options, self._session.copies)}
        if self._session.closed:
            self._session_scope.close()
            self._session = self._session_scope.enter_context(self._open())
        while (outcome := self._session.reset(seed, options)).endings:
            pass
        return outcome

    def _step(self, actions: Any) -> tuple[Outcome, Info]:
        """Check the actions first, since the service's refusal would close the session."""
        layout = self._session.description.actions
        batch = layout.pack(actions, self._session.copies)
        for leaf, array in zip(layout.leaves, batch, strict=True):
            if not leaf.counted:  # packing has checked the others
                leaf.check(array, bounded=True)
        self._session.send(batch)
        outcome = self._session.get()
        if not (late := outcome.late_rewards):
            return outcome, {}
        steps_ago = self._session.sequence - late.sequences.astype(np.int64)
        late_info = {"steps_ago": steps_ago, "copy": late.copies, "reward": late.rewards}
        return outcome, {"late_rewards": late_info}

    def _adds_masks(self, observed: Outcome | Endings, masks: Flags) -> bool:
        """Whether the masks say something that neither the info nor the observations do."""
        if any(MASK_KEY in info for info in observed.infos.values()):
            return False
        informative = self.description.has_masks or not masks.all()
        return informative and not observation_mask_leaves(self.description.observations)


class ServedEnv(_SessionOwner, gymnasium.Env[Any, Any]):
    """One copy of a served environment. An interrupted episode is reported as truncated.

    Info may gain `action_mask`, `applied_action`, `interrupted` and `late_rewards`.
    """

    def __init__(
        self, service: Service, name: str, options: Options, render_mode: str | None = None
    ) -> None:
        super().__init__(service, name, options, 1, render_mode)
        self.observation_space = self.description.observation_space
        self.action_space = self.description.action_space
        self._restart: Outcome | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        # The service restarted the copy when its episode ended; a plain reset takes that start.
        outcome, self._restart = self._restart, None
        plain = seed is None and not options
        if not (plain and outcome) or self.description.halts(outcome.endings):
            outcome = self._reset(seed, options)
        return self._observe(outcome)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._restart:
            raise NotReadyError("the episode has ended; reset the environment")
        outcome, late = self._step(action)
        observation, info = self._observe(outcome.endings or outcome)
        reason = int(outcome.endings.reasons[0]) if outcome.endings else 0
        info |= late
        if reason:
            self._restart = outcome
        if reason & INTERRUPTED:
            info["interrupted"] = True
        if outcome.overrides:
            info["applied_action"] = self.description.actions.unstack(outcome.overrides.actions)[0]
        truncated = bool(reason & (TRUNCATED | INTERRUPTED))
        reward = float(self._session.rget()[0])
        return observation, reward, bool(reason & TERMINATED), truncated, info

    def render(self) -> Any:
        return self._session.render(final=bool(self._restart)) if self.render_mode else None

    def close(self) -> None:
        self._release()

    def _observe(self, observed: Outcome | Endings) -> tuple[Any, Info]:
        info = _with_tuple_masks(observed.infos.get(0, {}))
        if observed.masks is not None and self._adds_masks(observed, observed.masks):
            info[MASK_KEY] = observed.masks[0].astype(np.int8)
        return self.description.observations.unstack(observed.observations)[0], info


class ServedVectorEnv(_SessionOwner, VectorEnv[Any, Any, Any]):
    """Many copies, as `SyncVectorEnv` in same-step autoreset mode. Info is as in `ServedEnv`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.num_envs = self._session.copies
        self.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP
        self.single_observation_space = self.description.observation_space
        self.single_action_space = self.description.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        outcome = self._reset(seed, options)
        observations, infos = self._observe(outcome)
        if MASK_KEY in infos:
            infos[f"_{MASK_KEY}"] &= reset_mask(options or {}, self.num_envs)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Array, Flags, Flags, Info]:
        outcome, late = self._step(actions)
        rewards = self._session.rget().array()
        halted = self.description.halts(outcome.endings)
        observations, infos = self._observe(self._reset(None, None) if halted else outcome)
        infos |= late
        reasons = np.zeros(self.num_envs, np.uint8)
        if endings := outcome.endings:
            reasons[endings.copies] = endings.reasons
            ended, finals = reasons != 0, np.empty(self.num_envs, object)
            values = self.description.observations.unstack(endings.observations)
            finals[ended] = np.fromiter(values, object, len(values))
            infos |= {"final_obs": finals, "_final_obs": ended}
            infos |= {"final_info": self._batch_infos(endings, ended), "_final_info": ended}
            for copy in endings.by(INTERRUPTED) if highest(endings.reasons) == INTERRUPTED else ():
                self._put_info(infos, {"interrupted": True}, copy)
        if overrides := outcome.overrides:
            applied = self.description.actions.unstack(overrides.actions)
            for copy, action in zip(overrides.copies, applied, strict=True):
                self._put_info(infos, {"applied_action": action}, copy)
        terminated, truncated = (reasons & TERMINATED).view(bool), reasons >= TRUNCATED
        return observations, rewards, terminated, truncated, infos

    def render(self) -> Any:
        """A frame of the first copy alone."""
        return (self._session.render(),) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._release()

    def _observe(self, outcome: Outcome) -> tuple[Any, Info]:
        observations = self.description.observations.unpack(outcome.observations)
        return observations, self._batch_infos(outcome, None)

    def _batch_infos(self, observed: Outcome | Endings, present: Flags | None) -> Info:
        """The info of the copies that are `present`, or of all, as one dict of arrays."""
        infos: Info = {}
        for copy, info in sorted(observed.infos.items()):
            self._put_info(infos, _with_tuple_masks(info), copy)
        if observed.masks is not None and self._adds_masks(observed, observed.masks):
            present = np.ones(self.num_envs, bool) if present is None else present
            masks = np.zeros((self.num_envs, observed.masks.shape[1]), np.int8)
            masks[present] = observed.masks
            infos |= {MASK_KEY: masks, f"_{MASK_KEY}": present}
        return infos

    def _put_info(self, infos: Info, info: Info, copy: int) -> None:
        """Add a copy's info as Gymnasium does: an array under each key, a mask under `_key`."""
        for key, value in info.items():
            if isinstance(value, dict):
                self._put_info(infos.setdefault(key, {}), value, copy)
            else:
                if key not in infos:
                    numeric = isinstance(value, int | float | np.number | np.ndarray)
                    blank = np.zeros_like(value) if numeric else np.array(None)
                    infos[key] = np.repeat(blank[None], self.num_envs, axis=0)
                infos[key][copy] = value
            infos.setdefault(f"_{key}", np.zeros(self.num_envs, bool))[copy] = True


def _with_tuple_masks(info: Info) -> Info:
    """Tuples arrive as lists, but `Space.sample` takes a nested mask only as tuples."""
    return info | {MASK_KEY: _tuples(info[MASK_KEY])} if MASK_KEY in info else info


def _tuples(mask: Any) -> Any:
    if isinstance(mask, dict):
        return {key: _tuples(part) for key, part in mask.items()}
    nested = isinstance(mask, list) and not all(map(np.isscalar, mask))
    return tuple(map(_tuples, mask)) if nested else mask
