"""Copies that are each a `gymnasium.Env`, taken as people write them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import psutil

from env_service.world import Copies
from stepwire import limits
from stepwire.arrays import Array, Batch, Flags
from stepwire.description import Description
from stepwire.errors import InvalidInputError, LimitError
from stepwire.outcome import (
    MASK_KEY,
    TERMINATED,
    TRUNCATED,
    Endings,
    Info,
    Outcome,
)

Env = gymnasium.Env[Any, Any]


class View(NamedTuple):
    """What one copy showed. Environments reuse buffers, so it is copied if any will run again."""

    parts: list[Array]
    mask: Array | None
    info: Info | None


class SingleCopies(Copies):
    def __init__(
        self,
        make: Callable[[], Env],
        count: int,
        description: Description,
        with_info: bool,
    ) -> None:
        self._description, self._with_info = description, with_info
        self._restarts = not description.device  # its guard decides when a device may be reset
        with ExitStack() as stack:
            self.envs = [stack.enter_context(env) for env in _within_memory(make, count)]
            self._open = stack.pop_all()

    def reset(self, seed: int | None, options: Info) -> Outcome:
        views = []
        for copy, env in enumerate(self.envs):
            keywords: Info = {} if seed is None else {"seed": seed + copy}
            if options:
                keywords["options"] = options
            views.append(self._view(env, *env.reset(**keywords)))
        observations, masks, infos = self._stack(views, range(len(views)))
        return Outcome(observations, masks=masks, infos=infos)

    def step(self, actions: Batch) -> Outcome:
        views, rewards, ended, reasons, finals = [], [], [], [], []
        for copy, action in enumerate(self._description.actions.unstack(actions)):
            env = self.envs[copy]
            observation, reward, terminated, truncated, info = env.step(action)
            rewards.append(as_reward(reward))
            over = bool(terminated or truncated)
            view = self._view(env, observation, info, copy=over or len(self.envs) > 1)
            if over:
                ended.append(copy)
                reasons.append(TERMINATED * bool(terminated) | TRUNCATED * bool(truncated))
                finals.append(view)
                if self._restarts:
                    view = self._view(env, *env.reset())
            views.append(view)
        observations, masks, infos = self._stack(views, range(len(views)))
        outcome = Outcome(observations, np.array(rewards), masks, None, infos)
        if masks is not None and not self._restarts:
            masks[ended] = True
        if ended:
            outcome.endings = Endings(
                np.array(ended), np.array(reasons), *self._stack(finals, ended)
            )
        return outcome

    def render(self) -> Array | str:
        return as_frame(self.envs[0].render())

    def stop(self) -> None:
        if self.envs[0].has_wrapper_attr("stop"):
            self.envs[0].get_wrapper_attr("stop")()

    def close(self) -> None:
        self._open.close()

    def _view(self, env: Env, observation: Any, info: Info, copy: bool = True) -> View:
        mask = None
        if self._description.has_masks:
            shown = info.get(MASK_KEY)
            if shown is None and env.has_wrapper_attr("action_masks"):
                shown = env.get_wrapper_attr("action_masks")()
            mask = np.ones(self._description.mask_width) if shown is None else np.array(shown)
        kept = deepcopy(info) if self._with_info and info else None
        return View(self._description.observations.split(observation, copy), mask, kept)

    def _stack(
        self, views: list[View], copies: Sequence[int]
    ) -> tuple[Batch, Flags | None, dict[int, Info]]:
        observations = self._description.observations.stack([view.parts for view in views])
        masks, infos = None, {}
        if self._description.has_masks:
            masks = as_masks([view.mask for view in views], len(views), self._description)
        if self._with_info:
            infos = {copy: v.info for copy, v in zip(copies, views, strict=True) if v.info}
        return observations, masks, infos


def _within_memory(make: Callable[[], Env], count: int) -> Iterator[Env]:
    """What a copy of someone else's environment needs is known only by making it."""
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
    """Any one finite number, even inside an array or a list."""
    try:
        number = float(reward if isinstance(reward, float | int) else np.asarray(reward).item())
    except (TypeError, ValueError):
        raise InvalidInputError(f"the reward must be one number, not {reward!r:.100}") from None
    if not math.isfinite(number):
        raise InvalidInputError(f"the reward is {'NaN' if math.isnan(number) else number}")
    return number


def as_masks(masks: Any, rows: int, description: Description) -> Flags:
    array = np.array(masks, bool)
    if array.shape != (rows, description.mask_width):
        raise InvalidInputError(f"an action mask must have {description.mask_width} elements")
    return array
