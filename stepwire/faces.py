"""A served environment as Gymnasium's `Env` and `VectorEnv`."""

import weakref
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from stepwire.arrays import Array, Flags
from stepwire.client.service import Service
from stepwire.client.session import Session
from stepwire.errors import NotReadyError
from stepwire.outcome import INTERRUPTED, TERMINATED, TRUNCATED, Endings, Info, Outcome


def make(name: str, /, at: str | None = None, **options: Any) -> "ServedEnv":
    """One copy of the environment `name`, from the service `at` HOST:PORT or a private one."""
    return ServedEnv(*_open(name, 1, at, options))


def make_vec(name: str, /, copies: int, at: str | None = None, **options: Any) -> "ServedVectorEnv":
    """Many copies, stepped with one message. An ended copy restarts in the same step."""
    return ServedVectorEnv(*_open(name, copies, at, options))


def _open(
    name: str, copies: int, at: str | None, options: dict[str, Any]
) -> tuple[Session, ExitStack]:
    with ExitStack() as stack:
        service = stack.enter_context(Service.connect(at))
        options = service.read_files(name, options)
        session = stack.enter_context(service.open(name, options, copies, with_info=True))
        return session, stack.pop_all()


def _step(session: Session, actions: Any) -> Outcome:
    """Check the actions here, where a mistake costs the caller nothing."""
    layout = session.description.actions
    batch = layout.pack(actions, session.copies)
    for leaf, array in zip(layout.leaves, batch, strict=True):
        leaf.check(array, bounded=True)
    session.send(batch)
    return session.get()


class ServedEnv(gymnasium.Env[Any, Any]):
    """Info gains `action_mask`, `applied_action` and `interrupted`, where they apply.

    An interrupted episode is reported as truncated.
    """

    def __init__(self, session: Session, resources: ExitStack) -> None:
        self._session, self.description = session, session.description
        self.observation_space = self.description.observation_space
        self.action_space = self.description.action_space
        self._restart: Outcome | None = None
        self._release = weakref.finalize(self, resources.close)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        # The service restarted the copy when its episode ended; a plain reset takes that start.
        outcome, self._restart = self._restart, None
        if outcome is None or seed is not None or options:
            outcome = self._session.reset(seed, options)
        return self._view(outcome)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._restart:
            raise NotReadyError("the episode has ended; reset the environment")
        outcome = _step(self._session, action)
        observation, info = self._view(outcome.endings or outcome)
        reason = int(outcome.endings.reasons[0]) if outcome.endings else 0
        if reason:
            self._restart = outcome
        if reason & INTERRUPTED:
            info["interrupted"] = True
        if outcome.overrides:
            info["applied_action"] = self.description.actions.unstack(outcome.overrides.actions)[0]
        truncated = bool(reason & (TRUNCATED | INTERRUPTED))
        reward = float(self._session.rget()[0])
        return observation, reward, bool(reason & TERMINATED), truncated, info

    def close(self) -> None:
        self._release()

    def _view(self, view: Outcome | Endings) -> tuple[Any, Info]:
        info = view.infos.get(0, {})
        if view.masks is not None:
            info["action_mask"] = view.masks[0].astype(np.int8)
        return self.description.observations.unstack(view.observations)[0], info


class ServedVectorEnv(VectorEnv[Any, Any, Any]):
    """Behaves as `SyncVectorEnv` does in same-step autoreset mode. Info is as in `ServedEnv`."""

    def __init__(self, session: Session, resources: ExitStack) -> None:
        self._session, self.description = session, session.description
        self.num_envs = session.copies
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = self.description.observation_space
        self.single_action_space = self.description.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._release = weakref.finalize(self, resources.close)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        return self._view(self._session.reset(seed, options))

    def step(self, actions: Any) -> tuple[Any, Array, Flags, Flags, Info]:
        outcome = _step(self._session, actions)
        observations, infos = self._view(outcome)
        reasons = np.zeros(self.num_envs, np.uint8)
        if endings := outcome.endings:
            reasons[endings.copies] = endings.reasons
            infos |= self._final_infos(endings, reasons != 0)
            for copy in endings.by(INTERRUPTED):
                self._add_info(infos, {"interrupted": True}, copy)
        if overrides := outcome.overrides:
            applied = self.description.actions.unstack(overrides.actions)
            for copy, action in zip(overrides.copies, applied, strict=True):
                self._add_info(infos, {"applied_action": action}, copy)
        terminated, truncated = reasons & TERMINATED != 0, reasons & (TRUNCATED | INTERRUPTED) != 0
        return observations, self._session.rget().array(), terminated, truncated, infos

    def close_extras(self, **_: Any) -> None:
        self._release()

    def _view(self, outcome: Outcome) -> tuple[Any, Info]:
        observations = self.description.observations.unpack(outcome.observations)
        return observations, self._merge(outcome, np.ones(self.num_envs, bool))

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

    def _merge(self, view: Outcome | Endings, present: Flags) -> Info:
        """Each copy's info, as one dict of arrays."""
        infos: Info = {}
        for copy, info in sorted(view.infos.items()):
            self._add_info(infos, info, copy)
        if view.masks is not None:
            masks = np.zeros((self.num_envs, view.masks.shape[1]), np.int8)
            masks[present] = view.masks
            infos |= {"action_mask": masks, "_action_mask": present}
        return infos
