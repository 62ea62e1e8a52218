"""A batch made of separate `gymnasium.Env` instances."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import psutil

from env_service.adapters.gymnasium.masking import MASK_METHOD, MaskReader
from env_service.base import AutoresetBatch
from stepwire.core import limits
from stepwire.core.arrays import Array, Batch, Flags, Integers
from stepwire.core.description import Description
from stepwire.core.outcome import MASK_KEY, Endings, Info, Outcome, ending_reasons
from stepwire.errors import InvalidInputError, LimitError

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
        self._autoreset = not description.device  # its guard decides when a device may be reset
        with ExitStack() as stack:
            self.envs = [stack.enter_context(env) for env in _within_memory(make, count)]
            self._mask_methods = [_method(env, MASK_METHOD) for env in self.envs]
            self._resources = stack.pop_all()
        self._snapshots: list[Snapshot] = []

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        snapshots = {copy: each._replace(info=None) for copy, each in enumerate(self._snapshots)}
        for copy in copies.tolist():
            keywords: Info = {} if seed is None else {"seed": seed + copy}
            if options:
                keywords["options"] = options
            snapshots[copy] = self._snapshot(copy, *self.envs[copy].reset(**keywords))
        self._snapshots = list(snapshots.values())
        observations, masks, infos = self._stack(self._snapshots, range(self.count))
        return Outcome(observations, masks=masks, infos=infos)

    def step(self, actions: Batch) -> Outcome:
        snapshots, rewards, ended, reasons, finals = [], [], [], [], []
        for copy, action in enumerate(self._description.actions.unstack(actions)):
            env = self.envs[copy]
            observation, reward, terminated, truncated, info = env.step(action)
            rewards.append(as_reward(reward))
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
        observations, masks, infos = self._stack(snapshots, range(len(snapshots)))
        outcome = Outcome(observations, np.array(rewards), masks, None, infos)
        if masks is not None and not self._autoreset:
            masks[ended] = True
        if ended:
            observed = self._stack(finals, ended)
            outcome.endings = Endings(np.array(ended), np.array(reasons), *observed)
        return outcome

    def render(self) -> Array | str:
        return as_frame(self.envs[0].render())

    def stop(self) -> None:
        if stop := _method(self.envs[0], "stop"):
            stop()

    def close(self) -> None:
        self._resources.close()

    def _snapshot(self, copy: int, observation: Any, info: Info, detach: bool = True) -> Snapshot:
        mask = info.get(MASK_KEY) if info else None
        if mask is None and (method := self._mask_methods[copy]):
            mask = method()
        if mask is not None:
            mask, self._masked = self._masks.row(mask), True
        kept = deepcopy(info) if self._with_info and info else None
        return Snapshot(self._description.observations.split(observation, detach), mask, kept)

    def _stack(
        self, snapshots: list[Snapshot], copies: Sequence[int]
    ) -> tuple[Batch, Flags | None, dict[int, Info]]:
        observations = self._description.observations.stack([each.parts for each in snapshots])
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


def as_frame(frame: Any) -> Array | str:
    return frame if isinstance(frame, str) else np.asarray(frame, np.uint8)[:, :, :3]


def as_reward(reward: Any) -> float:
    """A reward as a float: any one finite number, even inside an array or a list."""
    try:
        number = float(reward if isinstance(reward, float | int) else np.asarray(reward).item())
    except (TypeError, ValueError):
        raise InvalidInputError(f"the reward must be one number, not {reward!r:.100}") from None
    if not math.isfinite(number):
        raise InvalidInputError(f"the reward is {'NaN' if math.isnan(number) else number}")
    return number
