"""What the service needs from an environment. Nothing here knows about the wire."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from stepwire.arrays import Array, Batch
from stepwire.description import Description
from stepwire.errors import NotReadyError
from stepwire.outcome import Info, Outcome
from stepwire.validation import Fields

if TYPE_CHECKING:
    from stepwire.model import Model

TimeLimit = Annotated[int, Field(ge=1, le=1_000_000_000)]
Probability = Annotated[float, Field(ge=0, le=1)]


class Copies(ABC):
    """The copies of a world that one session steps. Calls come one at a time."""

    sequence = 0
    """The number of the request that is being run. A late reward names its step by this."""

    @abstractmethod
    def reset(self, seed: int | None, options: Info) -> Outcome:
        """Start a new episode in every copy. With no seed, random streams carry on."""

    @abstractmethod
    def step(self, actions: Batch) -> Outcome:
        """Run one action in each copy, and restart those whose episodes end.

        The actions are within their space. The outcome is sent before the next call, so its
        arrays may be reused.
        """

    def render(self) -> Array | str:
        """The first copy, in the mode that it was opened with."""
        raise NotImplementedError

    def render_final(self) -> Array | str:
        """As `render` or, if the last step ended that copy's episode, the state it ended on."""
        return self.render()

    def stop(self) -> None:  # noqa: B027
        """Bring a device to rest. Unlike the other calls, this one can come at any time."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the copies hold."""


class World(ABC):
    """An environment with its options fixed. Sessions share it, so it does not change.

    A built-in world is made from an instance of its `Options`. The first line of its docstring is
    its summary in `stepwire list`.
    """

    Options: ClassVar[type[Fields]]
    description: Description
    action_bounds: tuple[Array, Array] | None = None
    """For a device: the least and the greatest action that its guard lets run."""

    @abstractmethod
    def open(self, copies: int, with_info: bool, render_mode: str = "") -> Copies:
        """Make that many copies. They may leave info out unless `with_info` is set."""

    def model(self) -> "Model":
        """The exact transition table, where the description says that there is one."""
        raise NotReadyError("this environment offers no model, so it cannot be solved exactly")
