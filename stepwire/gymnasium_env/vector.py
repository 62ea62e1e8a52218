"""Many copies of a served environment, as a `gymnasium.vector.VectorEnv`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from stepwire.client.service import Options, Service
from stepwire.core.arrays import Array, Flags, highest
from stepwire.core.masks import RESET_MASK, reset_mask
from stepwire.core.outcome import (
    INTERRUPTED,
    MASK_KEY,
    TERMINATED,
    TRUNCATED,
    Endings,
    Info,
    Outcome,
    patched,
)
from stepwire.core.resets import check_kept
from stepwire.errors import NotReadyError
from stepwire.gymnasium_env.connection import Connection, Seed, metadata_of


class ServedVectorEnv(VectorEnv[Any, Any, Any]):
    """Many copies, as `SyncVectorEnv` in any autoreset mode. Info is as in `ServedEnv`.

    Where the service restarts a copy sooner than the mode has it, the copy is shown as it ended,
    and is restarted again when its time comes.
    """

    def __init__(
        self,
        service: Service,
        name: str,
        options: Options,
        copies: int,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode = AutoresetMode.SAME_STEP,
    ) -> None:
        self._remote = Connection(service, name, options, copies, render_mode, autoreset_mode)
        self.description, self.render_mode = self._remote.description, render_mode
        self.num_envs, self.autoreset_mode = copies, autoreset_mode
        self.metadata = metadata_of(self.description) | {"autoreset_mode": autoreset_mode}
        self.single_observation_space = self.description.observation_space
        self.single_action_space = self.description.action_space
        self.observation_space = batch_space(self.single_observation_space, copies)
        self.action_space = batch_space(self.single_action_space, copies)
        self._early: Endings | None = None
        """The endings of the copies that the service has restarted too soon."""

    def reset(self, *, seed: Seed = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed if isinstance(seed, int) else None)
        outcome = self._remote.reset(seed, options)
        marked = reset_mask(options or {}, self.num_envs)
        self._early = self._early and self._early.only(~marked[self._early.copies])
        observations, infos = self._observe(_as_ended(outcome, self._early))
        if MASK_KEY in infos:
            infos[f"_{MASK_KEY}"] &= marked
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Array, Flags, Flags, Info]:
        early = self._early
        outcome, rewards = self._restart(actions, early) if early else self._step(actions)
        endings, late = outcome.endings, self._remote.late_info(outcome)
        reasons = np.zeros(self.num_envs, np.uint8)
        if endings:
            reasons[endings.copies] = endings.reasons
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            observations, infos = self._observe(self._started(outcome))
            if endings:
                infos |= self._final_info(endings, reasons != 0)
        else:
            observations, infos = self._observe(_as_ended(outcome, endings))
            self._early = None if self._remote.mode is self.autoreset_mode else endings
        infos |= late
        if endings and highest(endings.reasons) == INTERRUPTED:
            for copy in endings.by(INTERRUPTED):
                self._put_info(infos, {"interrupted": True}, copy)
        if overrides := outcome.overrides:
            applied = self.description.actions.unstack(overrides.actions)
            for copy, action in zip(overrides.copies, applied, strict=True):
                self._put_info(infos, {"applied_action": action}, copy)
        terminated, truncated = (reasons & TERMINATED).view(bool), reasons >= TRUNCATED
        return observations, rewards, terminated, truncated, infos

    def render(self) -> Any:
        return tuple(self._remote.frames(final=bool(self._early))) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._remote.close()

    def _step(self, actions: Any) -> tuple[Outcome, Array]:
        self._remote.send(actions)
        return self._remote.session.get(), self._remote.session.rget().array()

    def _started(self, outcome: Outcome) -> Outcome:
        """The starts that follow an outcome. A device may need a reset for that."""
        return self._remote.reset() if self.description.halts(outcome.endings) else outcome

    def _restart(self, actions: Any, early: Endings) -> tuple[Outcome, Array]:
        """A step in which the copies that ended only restart. A device's action never runs."""
        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise NotReadyError(f"copy {early.copies[0]} has ended; reset it, with {RESET_MASK}")
        if len(early.copies) == self.num_envs:
            start = self._started(self._remote.session.get())
            outcome = Outcome(start.observations, masks=start.masks, infos=start.infos)
            return outcome, np.zeros(self.num_envs)
        going = patched(np.ones(self.num_envs, bool), early.copies, np.array(False))
        stepped, rewards = self._step(actions)
        outcome = self._remote.reset(options={RESET_MASK: ~going})
        check_kept(stepped.observations, outcome.observations, going)
        outcome.infos |= {copy: info for copy, info in stepped.infos.items() if going[copy]}
        outcome.endings = stepped.endings and stepped.endings.only(going[stepped.endings.copies])
        if outcome.endings and stepped.endings:
            outcome.endings.infos = {k: v for k, v in stepped.endings.infos.items() if going[k]}
        return outcome, np.where(going, rewards, 0.0)

    def _observe(self, outcome: Outcome) -> tuple[Any, Info]:
        return self._remote.batched(outcome), self._batch_infos(outcome, None)

    def _final_info(self, endings: Endings, ended: Flags) -> Info:
        finals = np.empty(self.num_envs, object)
        values = self._remote.observations.unstack(endings.observations)
        finals[ended] = np.fromiter(values, object, len(values))
        infos = self._batch_infos(endings, ended)
        return {"final_obs": finals, "_final_obs": ended, "final_info": infos, "_final_info": ended}

    def _batch_infos(self, observed: Outcome | Endings, present: Flags | None) -> Info:
        """The info of the copies that are `present`, or of all, as one dict of arrays."""
        infos: Info = {}
        for copy in sorted(observed.infos):
            self._put_info(infos, observed.infos[copy], copy)
        if (added := self._remote.added_masks(observed)) is not None:
            present = np.ones(self.num_envs, bool) if present is None else present
            masks = np.zeros((self.num_envs, added.shape[1]), np.int8)
            masks[present] = added
            infos |= {MASK_KEY: masks, f"_{MASK_KEY}": present}
        return infos

    def _put_info(self, infos: Info, info: Info, copy: int) -> None:
        """Add a copy's info as Gymnasium does: an array under each key, a mask under `_key`."""
        for key, value in info.items():
            if key not in infos:
                infos[key], infos[f"_{key}"] = self._blank(value), np.zeros(self.num_envs, bool)
            if isinstance(value, dict):
                self._put_info(infos[key], value, copy)
            else:
                infos[key][copy] = value
            infos[f"_{key}"][copy] = True

    def _blank(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.zeros((self.num_envs, *value.shape), value.dtype)
        if isinstance(value, int | float | np.number):
            return np.zeros(self.num_envs, type(value))
        return {} if isinstance(value, dict) else np.empty(self.num_envs, object)


def _as_ended(outcome: Outcome, endings: Endings | None) -> Outcome:
    """The outcome, with the copies that ended shown as they were at their ends."""
    if not endings:
        return outcome
    copies, masks = endings.copies, outcome.masks
    pairs = zip(outcome.observations, endings.observations, strict=True)
    observations = [patched(array, copies, finals) for array, finals in pairs]
    if masks is not None and endings.masks is not None:
        masks = patched(masks, copies, endings.masks)
    ended = set(copies.tolist()) if outcome.infos else ()
    infos = {copy: info for copy, info in outcome.infos.items() if copy not in ended}
    return Outcome(observations, masks=masks, infos=infos | endings.infos)
