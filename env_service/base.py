"""The interfaces that every environment implements. Nothing here imports gRPC."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from stepwire.core.arrays import Array, Batch, Integers
from stepwire.core.description import Description
from stepwire.core.masks import RESET_MASK, reset_mask
from stepwire.core.model import Model
from stepwire.core.outcome import Info, Outcome
from stepwire.errors import NotReadyError

TimeLimit = Annotated[int, Field(ge=1, le=1_000_000_000)]
Probability = Annotated[float, Field(ge=0, le=1)]

describe_built_in = partial(Description, render_modes=["rgb_array"], independent_copies=True)


class BatchedEnv(ABC):
    """The copies of an environment that one session steps together. Calls come one at a time."""

    sequence = 0
    """The number of the request that is being run. A late reward names its step by this."""

    @abstractmethod
    def reset(self, seed: int | None, options: Info) -> Outcome:
        """Start a new episode in every copy, or in those that the option `reset_mask` marks.

        With no seed, random streams carry on.
        """

    @abstractmethod
    def step(self, actions: Batch) -> Outcome:
        """Run one action in each copy, and restart those whose episodes end.

        The actions are within their space. The outcome is sent before the next call, so its
        arrays may be reused.
        """

    def render(self) -> Array | str:
        """A frame of the first copy, in the render mode that the batch was opened with."""
        raise NotImplementedError

    def render_final(self) -> Array | str:
        """As `render` or, if the last step ended that copy's episode, the state it ended on."""
        return self.render()

    def render_others(self) -> Sequence[Array | str]:
        """A frame of each copy after the first, if it draws those."""
        return ()

    def stop(self) -> None:  # noqa: B027
        """Bring a device to rest. Unlike the other calls, this one can come at any time."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the copies hold."""


class AutoresetBatch(BatchedEnv):
    """A batch whose copies restart singly: when `reset_mask` marks them, or an episode ends."""

    def __init__(self, count: int, render_mode: str = "") -> None:
        self.count, self.render_mode = count, render_mode
        self._started = False
        self._final_frame: Array | str | None = None

    @abstractmethod
    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        """Start a new episode in these copies. Give every copy's observation, and their info."""

    def reset(self, seed: int | None, options: Info) -> Outcome:
        marked = reset_mask(options, self.count)
        if not (self._started or marked.all()):
            raise NotReadyError(f"the first reset must start every copy, so drop its {RESET_MASK}")
        self._started = True
        if marked[0]:
            self._final_frame = None
        others = {key: value for key, value in options.items() if key != RESET_MASK}
        return self.restart(np.flatnonzero(marked).astype(np.uint32), seed, others)

    def keep_final_frame(self, ended: Sequence[int] | Integers) -> None:
        """Each step calls this with the copies that it ended, before it restarts them."""
        if self.render_mode:
            self._final_frame = self.render() if len(ended) and ended[0] == 0 else None

    def render_final(self) -> Array | str:
        return self.render() if self._final_frame is None else self._final_frame


class EnvFactory(ABC):
    """An environment with its options fixed, which opens batches. Sessions share it unchanged.

    A built-in one takes a single argument, `options`, whose annotation is the model of its options.
    The first line of its docstring is its summary in `stepwire list`.
    """

    description: Description
    action_bounds: tuple[Array, Array] | None = None
    """For a device: the least and the greatest action that its guard lets run."""

    @abstractmethod
    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        """Make that many copies. They may leave info out unless `with_info` is set."""

    def model(self) -> Model:
        """The exact transition table, where the description says that there is one."""
        raise NotReadyError("this environment offers no model, so it cannot be solved exactly")
