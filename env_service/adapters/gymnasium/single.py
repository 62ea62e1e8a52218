"""A batch made of separate `gymnasium.Env` instances."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import psutil
from gymnasium.vector import AutoresetMode

from env_service.adapters.gymnasium.masking import MASK_METHOD, MaskReader
from env_service.base import AutoresetBatch
from stepwire.core import limits
from stepwire.core.arrays import Array, Batch, Flags, Integers
from stepwire.core.description import Description
from stepwire.core.outcome import MASK_KEY, Endings, Info, Outcome, ending_reasons
from stepwire.core.resets import SEEDS, VERBATIM, own_options
from stepwire.errors import InvalidInputError, LimitError
from stepwire.wire.values import detached

Env = gymnasium.Env[Any, Any]
MakeEnv = Callable[[], Env]


class Snapshot(NamedTuple):
    """One copy's observation, mask and info. They are copied, since environments reuse buffers."""

    parts: list[Array]
    mask: Array | None
    info: Info | None


class SingleEnvBatch(AutoresetBatch):
    """Steps its instances in turn. Copy i is seeded with seed + i, as in `SyncVectorEnv`."""

    def __init__(
        self, make: MakeEnv, description: Description, with_info: bool, render_mode: str, count: int
    ) -> None:
        super().__init__(count, render_mode)
        self._masks, self._masked = MaskReader(description), description.has_masks
        self._description, self._with_info = description, with_info
        self._choose_mode(None)
        with ExitStack() as stack:
            self.envs = [stack.enter_context(env) for env in _within_memory(make, count)]
            self._mask_methods = [_method(env, MASK_METHOD) for env in self.envs]
            self._resources = stack.pop_all()
        self._snapshots: list[Snapshot] = []
        self._restarting: set[int] = set()
        """In next-step mode, the copies that restart in place of their next action."""

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        snapshots = {copy: each._replace(info=None) for copy, each in enumerate(self._snapshots)}
        self._choose_mode(options.get(VERBATIM))
        seeds, options = options.get(SEEDS), own_options(options)
        for copy in copies.tolist():
            own = seeds[copy] if seeds else None if seed is None else seed + copy
            keywords: Info = {} if own is None else {"seed": own}
            if options:
                keywords["options"] = options
            self._restarting.discard(copy)
            snapshots[copy] = self._snapshot(copy, *self.envs[copy].reset(**keywords))
        self._snapshots = list(snapshots.values())
        observations, masks, infos = self._stack(self._snapshots, range(self.count))
        return Outcome(observations, masks=masks, infos=infos)

    def step(self, actions: Batch) -> Outcome:
        snapshots, rewards, ended, reasons, finals = [], [], [], [], []
        for copy, action in enumerate(self._description.accepted_actions.unstack(actions)):
            env = self.envs[copy]
            if copy in self._restarting:
                snapshots.append(self._snapshot(copy, *env.reset()))
                rewards.append(0.0)
                continue
            observation, reward, terminated, truncated, info = env.step(action)
            rewards.append(as_reward(reward, finite=not self._verbatim))
            done = bool(terminated or truncated)
            snapshot = self._snapshot(copy, observation, info, detach=done or self.count > 1)
            if self.render_mode and self._autoreset and copy == 0:
                self.keep_final_frame([copy] if done else [])
            if done:
                ended.append(copy)
                reasons.append(ending_reasons(bool(terminated), bool(truncated)))
                finals.append(snapshot)
                if self._autoreset:
                    snapshot = self._snapshot(copy, *env.reset())
            snapshots.append(snapshot)
        self._snapshots = snapshots
        if self._mode is AutoresetMode.NEXT_STEP:
            self._restarting = set(ended)
        observations, masks, infos = self._stack(snapshots, range(len(snapshots)))
        outcome = Outcome(observations, np.array(rewards), masks, None, infos)
        if masks is not None and not self._autoreset:
            masks[ended] = True
        if ended:
            observed = self._stack(finals, ended)
            outcome.endings = Endings(np.array(ended), np.array(reasons), *observed)
        return outcome

    def render(self) -> Array | str:
        return as_frame(self.envs[0].render(), self.render_mode)

    def render_others(self) -> Sequence[Array | str]:
        return [as_frame(env.render(), self.render_mode) for env in self.envs[1:]]

    def stop(self) -> None:
        if stop := _method(self.envs[0], "stop"):
            stop()

    def close(self) -> None:
        self._resources.close()

    def _choose_mode(self, verbatim: str | None) -> None:
        it = self._description
        usual = "Disabled" if it.device else "SameStep"  # its guard decides when a device restarts
        self._mode, self._verbatim = AutoresetMode(verbatim or usual), bool(verbatim)
        self._autoreset = self._mode is AutoresetMode.SAME_STEP
        self._layout = it.verbatim_observations if verbatim else it.observations

    def _snapshot(self, copy: int, observation: Any, info: Info, detach: bool = True) -> Snapshot:
        mask = info.get(MASK_KEY) if info else None
        if mask is None and (method := self._mask_methods[copy]):
            mask = method()
        if mask is not None:
            mask, self._masked = self._masks.row(mask), True
        kept = (detached(info) if detach else info) if self._with_info and info else None
        return Snapshot(self._layout.split(observation, detach), mask, kept)

    def _stack(
        self, snapshots: list[Snapshot], copies: Sequence[int]
    ) -> tuple[Batch, Flags | None, dict[int, Info]]:
        observations = self._layout.stack([each.parts for each in snapshots])
        masks, infos = None, {}
        if self._masked:
            masks = self._masks.stack([each.mask for each in snapshots], observations)
        if self._with_info:
            infos = {copy: s.info for copy, s in zip(copies, snapshots, strict=True) if s.info}
        return observations, masks, infos


def _method(env: Env, name: str) -> Callable[[], Any] | None:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def _within_memory(make: MakeEnv, count: int) -> Iterator[Env]:
    """Make the instances, measuring memory as it goes, since none declares what it needs."""
    process = psutil.Process()
    before = process.memory_info().rss
    for made in range(1, count + 1):
        yield make()
        if made < count and process.memory_info().rss - before > limits.SESSION_BYTES:
            raise LimitError(
                f"{made} copies already take over {limits.SESSION_BYTES >> 20} MiB, "
                f"which is the limit for a session; ask for fewer than {count}"
            )


def as_frame(frame: Any, mode: str) -> Any:
    return np.array(frame, np.uint8)[:, :, :3] if mode == "rgb_array" else frame


def as_reward(reward: Any, finite: bool = True) -> float:
    """A reward as a float: any one number, even inside an array or a list."""
    try:
        number = float(reward if isinstance(reward, float | int) else np.asarray(reward).item())
    except (TypeError, ValueError):
        raise InvalidInputError(f"the reward must be one number, not {reward!r:.100}") from None
    if finite and not math.isfinite(number):
        raise InvalidInputError(f"the reward is {'NaN' if math.isnan(number) else number}")
    return number
